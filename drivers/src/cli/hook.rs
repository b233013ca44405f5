//! `cairn hook`, which must never get in an agent's way.
//!
//! The process that the client starts only starts a second one, and waits for it for a few seconds. So whatever befalls
//! the work, be it a stalled disk or an abort, the client hears nothing of it, and work that takes longer goes on.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, IsTerminal, Read},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    panic,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use cairn_core::internal::{HOOK_PAYLOAD_BYTES, Hook};
use clap::Args;

use super::{Global, Result, Session, config::Config, machine, terminal};

/// The promise is five seconds.
const WAIT: Duration = Duration::from_millis(4500);
/// What it takes to start the second process, and to end it.
const OVERHEAD: Duration = Duration::from_millis(100);
/// A client that is silent for this long has sent all that it will, although it has not closed the pipe.
const SILENCE: Duration = Duration::from_secs(1);
const IS_WORKER: &str = "CAIRN_HOOK_WORKER";

/// Only for the help. The arguments are read by [`Arguments`], which refuses none.
#[derive(Args)]
#[command(after_help = "Example: cairn hook claude < payload.json")]
pub struct Usage {
    /// claude, codex, gemini, copilot, cursor or opencode
    client: Option<String>,
    /// For a payload that names none
    event: Option<String>,
}

#[derive(Default)]
struct Arguments {
    global: Global,
    /// The command, the client and the event.
    words: Vec<String>,
    asks_for_help: bool,
}

impl Arguments {
    fn parse(mut arguments: impl Iterator<Item = OsString>) -> Self {
        let mut parsed = Self { global: Global { quiet: true, ..Global::default() }, ..Self::default() };
        while let Some(argument) = arguments.next() {
            match argument.as_bytes() {
                b"--store" => parsed.global.store = arguments.next().map(Into::into),
                b"--log-level" => drop(arguments.next()),
                b"--help" | b"-h" => parsed.asks_for_help = true,
                flag @ [b'-', ..] => {
                    if let Some(store) = flag.strip_prefix(b"--store=") {
                        parsed.global.store = Some(OsStr::from_bytes(store).into());
                    }
                }
                word => parsed.words.push(String::from_utf8_lossy(word).into()),
            }
        }
        parsed
    }
}

/// Returns whether the command is `hook`.
pub fn run_if_asked() -> bool {
    let arguments = Arguments::parse(env::args_os().skip(1));
    if arguments.asks_for_help || arguments.words.first().is_none_or(|command| command != "hook") {
        return false;
    }
    panic::set_hook(Box::new(|_| {}));
    if env::var_os(IS_WORKER).is_some() {
        let _ = work(&arguments);
        return true;
    }
    let (done, is_done) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        // A sandbox may forbid a second process. What is unfinished at the deadline is then lost, and shows as a gap.
        if run_worker().is_err() {
            let _ = work(&arguments);
        }
        done.send(())
    });
    let _ = is_done.recv_timeout(WAIT);
    true
}

/// It holds none of the pipes that a client waits on, and is spared when the client kills the hook's group.
fn run_worker() -> io::Result<()> {
    let input = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
    let mut worker = Command::new(env::current_exe()?);
    worker.args(env::args_os().skip(1)).env(IS_WORKER, "1").process_group(0);
    let _ = worker.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait();
    Ok(())
}

fn work(Arguments { global, words, .. }: &Arguments) -> Result {
    let (began, payload) = (Instant::now(), read_payload());
    let (config, is_misconfigured) = match Config::load(global) {
        Ok(config) => (config, false),
        Err(_) => (Config::guess(global)?, true),
    };
    Session::new(config, global).run(Hook {
        client: words.get(1).and_then(|client| terminal::parse_word(client).ok()),
        event: words.get(2).cloned(),
        payload: payload.into(),
        working_directory: machine::argument(".").unwrap_or_default(),
        project_directory: env::var_os("CLAUDE_PROJECT_DIR").and_then(|path| machine::argument(path).ok()),
        patience: WAIT.saturating_sub(OVERHEAD + began.elapsed()),
        is_misconfigured,
    })
}

fn read_payload() -> Vec<u8> {
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let (mut input, mut piece) = (io::stdin().take(HOOK_PAYLOAD_BYTES as u64), vec![0; 64 * 1024]);
        while let Ok(length @ 1..) = input.read(&mut piece) {
            let _ = sender.send(piece[..length].to_vec());
        }
    });
    let (mut payload, began) = (Vec::new(), Instant::now());
    while began.elapsed() < WAIT
        && let Ok(piece) = pieces.recv_timeout(SILENCE)
    {
        payload.extend(piece);
    }
    payload
}
