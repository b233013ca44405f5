//! `cairn hook`, which must never get in an agent's way.
//!
//! The work runs on a thread, so that neither a panic nor a stalled disk keeps this process from ending well and in time.
//! Work that takes long is handed to a second process, which can go on after this one has ended.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom, Write},
    mem::ManuallyDrop,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use cairn_core::{
    Input,
    internal::{Hook, HookExtent, HookOutcome, PrunedPayload, ShellEnd, ShellEvent},
};
use clap::Args;
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::{Global, Result, config::Config, machine, session, terminal};
use crate::driver::Mailbox;

/// The promise is five seconds.
const WAIT: Duration = Duration::from_millis(4500);
/// No client limits the time at the end of a shell, and the digest of some gibibytes takes this long.
const SHELL_WAIT: Duration = Duration::from_secs(20);
/// The second process begins anew, so this is both what it may waste, and what a checkpoint must take to need it.
const OWN_TIME: Duration = Duration::from_millis(1200);
/// A client that is silent for this long has sent all that it will, although it has not closed the pipe.
const SILENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// Most hooks are over by then.
const USUAL_TIME: Duration = Duration::from_millis(10);
/// How often a hook that waits for its work looks for a signal. A thread for that would slow every hook.
const SIGNAL_PAUSE: Duration = Duration::from_millis(20);
/// The second process is told when the first was called.
const CALLED_AT: &str = "CAIRN_HOOK_CALLED_AT";

/// Only for the help. The arguments are read by [`Arguments`], which refuses none.
#[derive(Args)]
#[command(after_help = "Example: cairn hook claude < payload.json")]
pub struct Usage {
    /// claude, codex, gemini, copilot, cursor or opencode
    client: Option<String>,
    /// For a payload that names none
    event: Option<String>,
    /// Only in projects that have checkpoints already
    #[arg(long)]
    when_on: bool,
    /// In those, and in every git repository
    #[arg(long)]
    everywhere: bool,
}

#[derive(Default)]
struct Arguments {
    global: Global,
    /// The command, the client and the event.
    words: Vec<String>,
    extent: HookExtent,
    asks_for_help: bool,
    /// What Claude Code's shell says when it ends: its status, the directory that it began in, and its script.
    shell_end: Option<Vec<String>>,
}

impl Arguments {
    fn parse(mut arguments: impl Iterator<Item = OsString>) -> Self {
        let mut parsed = Self { global: Global { quiet: true, ..Global::default() }, ..Self::default() };
        while let Some(argument) = arguments.next() {
            match argument.as_bytes() {
                b"--store" => parsed.global.store = arguments.next().map(Into::into),
                b"--when-on" => parsed.extent = HookExtent::Projects,
                b"--everywhere" => parsed.extent = HookExtent::Repositories,
                b"--shell-ended" => {
                    parsed.shell_end =
                        Some(arguments.by_ref().map(|word| word.to_string_lossy().into()).collect())
                }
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

    fn shell(&self) -> Option<ShellEvent> {
        match self.shell_end.as_deref() {
            Some([status, directory, script]) => Some(ShellEvent::Ended(ShellEnd {
                status: status.parse().ok()?,
                directory: directory.clone(),
                script: script.clone(),
                output: machine::output_path()?,
            })),
            Some(_) => None,
            None => {
                let environment_file = env::var("CLAUDE_ENV_FILE").ok()?;
                // A shell does not have the variable that hooks have.
                let project = shlex::try_quote(&env::var("CLAUDE_PROJECT_DIR").ok()?).ok()?.into_owned();
                let words = [env::current_exe().ok()?.into()].into_iter().chain(env::args_os().skip(1));
                let words = words.map(|word| word.into_string().ok()).collect::<Option<Vec<_>>>()?;
                let words = shlex::try_join(words.iter().map(String::as_str)).ok()?;
                Some(ShellEvent::Starts {
                    environment_file,
                    hook: format!("CLAUDE_PROJECT_DIR={project} {words}"),
                })
            }
        }
    }
}

/// If the command is `hook`, this runs it and ends the process.
pub fn run_if_asked() {
    let arguments = Arguments::parse(env::args_os().skip(1));
    if arguments.asks_for_help || arguments.words.first().is_none_or(|command| command != "hook") {
        return;
    }
    let (began, inherited) = (Instant::now(), env::var(CALLED_AT).ok().and_then(|time| time.parse().ok()));
    let _ = File::create("/dev/null").map(rustix::stdio::dup2_stderr);
    // A limit on the size of files then fails a write, and does not end the process.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    let call = Call {
        arguments,
        called_at: inherited.unwrap_or_else(Timestamp::now),
        takes_over: inherited.is_some(),
        payload: read_payload(began).into(),
    };
    let _ = if call.takes_over {
        call.work(|mailbox| drop(mailbox.post_signals()))
    } else if call.arguments.shell_end.is_some() {
        call.work_for_shell()
    } else {
        call.work_until(began + WAIT)
    };
    let _ = io::stdout().flush();
    // The allocator would hand back its memory page by page, while the agent waits.
    signal_hook::low_level::exit(0)
}

struct Call {
    arguments: Arguments,
    called_at: Timestamp,
    takes_over: bool,
    payload: Bytes,
}

/// The receiver is disconnected when `work` has ended, in whatever way.
fn start<T>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<mpsc::Receiver<()>> {
    let (sender, ended) = mpsc::channel();
    thread::Builder::new().stack_size(8 << 20).spawn(move || drop((work(), sender)))?;
    Ok(ended)
}

impl Call {
    /// A second process would not have the shell's output.
    fn work_for_shell(self) -> Result {
        if self.arguments.shell().is_some() {
            let _ = start(move || self.work(drop))?.recv_timeout(SHELL_WAIT);
        }
        Ok(())
    }

    fn work_until(self, deadline: Instant) -> Result {
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let (called_at, payload, (sender, mailbox)) = (self.called_at, self.payload.clone(), mpsc::channel());
        let is_signalled = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, is_signalled.clone())?;
        }
        let ended = start(move || self.work(|mailbox| drop(sender.send(mailbox))))?;
        let interrupt = || mailbox.try_iter().for_each(|mailbox| mailbox.post(Input::Interrupt));
        let own_deadline = deadline.min(Instant::now() + OWN_TIME);
        while Instant::now() < own_deadline {
            if ended.recv_timeout(SIGNAL_PAUSE) != Err(mpsc::RecvTimeoutError::Timeout) {
                return Ok(());
            }
            if is_signalled.load(Relaxed) {
                interrupt();
            }
        }
        // It holds none of the pipes that a client waits on, and is spared when the client kills the hook's group.
        let mut second = Command::new(env::current_exe().unwrap_or_default());
        second.args(env::args_os().skip(1)).env(CALLED_AT, called_at.to_string()).process_group(0);
        // A sandbox may forbid it. What is unfinished at the deadline is then lost, and shows as a gap.
        if let Ok(mut second) =
            second.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
        {
            interrupt();
            let second_ended = start(move || {
                let _ = second.stdin.take().map(|mut input| input.write_all(&payload));
                io::stdout().write_all(&second.wait_with_output()?.stdout).and_then(|()| io::stdout().flush())
            })?;
            let _ = second_ended.recv_timeout(time_left());
        }
        // If this one has taken its checkpoint after all, it goes on to keep a command's output.
        let _ = ended.recv_timeout(time_left());
        Ok(())
    }

    /// `share` is given the way to interrupt it.
    fn work(self, share: impl Fn(Mailbox)) -> Result {
        let shell = self.arguments.shell();
        let Self { arguments: Arguments { global, words, extent, .. }, called_at, takes_over, payload } =
            self;
        let (config, is_misconfigured) = match Config::load(&global) {
            Ok(config) => (config, false),
            Err(_) => (Config::guess(&global)?, true),
        };
        let hook = Hook {
            extent,
            is_store_given: config.is_store_given,
            client: words.get(1).and_then(|client| terminal::parse_word(client).ok()),
            event: words.get(2).cloned(),
            payload,
            working_directory: machine::argument(".").unwrap_or_default(),
            project_directory: env::var_os("CLAUDE_PROJECT_DIR")
                .and_then(|path| machine::argument(path).ok()),
            called_at,
            takes_over,
            own_time: OWN_TIME,
            patience: WAIT,
            is_misconfigured,
            shell,
        };
        let run = |config: &Config, hook| {
            let driver = session::start(config, None)?.threadless_for(USUAL_TIME);
            share(driver.mailbox());
            Result::Ok(ManuallyDrop::new(driver).run(hook, drop)?)
        };
        let mut outcome = run(&config, hook.clone())?;
        if let HookOutcome::OtherStore(own) = outcome {
            outcome = run(&config.with_store(machine::to_path(&own)), Hook { is_store_given: true, ..hook })?;
        }
        match outcome {
            HookOutcome::Reply(reply) => writeln!(io::stdout(), "{reply}")?,
            HookOutcome::Replace { printed_bytes, digest } => replace_output(printed_bytes, &digest)?,
            HookOutcome::Done | HookOutcome::OtherStore(_) => {}
        }
        Ok(())
    }
}

/// What a job in the background has written since is in no run, so it stays, after the digest. A line that it writes
/// during the change itself may be lost.
fn replace_output(printed_bytes: u64, digest: &str) -> Result {
    let mut later = Vec::new();
    let mut whole = File::open(machine::output_path().ok_or("the output is no file")?)?;
    whole.seek(SeekFrom::Start(printed_bytes))?;
    whole.read_to_end(&mut later)?;
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.set_len(0)?;
    output.rewind()?;
    Ok(output.write_all(&[digest.as_bytes(), &later].concat())?)
}

fn read_payload(began: Instant) -> Vec<u8> {
    let (input, mut payload, mut piece) = (io::stdin(), PrunedPayload::default(), vec![0; 64 * 1024]);
    let is_ready =
        || poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&SILENCE)).is_ok_and(|ready| ready > 0);
    while !input.is_terminal()
        && began.elapsed() < WAIT - 2 * OWN_TIME
        && is_ready()
        && let Ok(length @ 1..) = input.lock().read(&mut piece)
    {
        payload.feed(&piece[..length]);
    }
    payload.finish()
}
