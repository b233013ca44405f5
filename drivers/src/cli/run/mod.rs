//! `cairn run`, which must end as its command does whatever befalls the store, and `cairn runs`.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, IsTerminal, Write},
    process::Command,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use cairn_core::{
    effect::Exit,
    internal::{DIGEST_BYTES, KeepRun, ListRuns, TidyRuns, strip_colours},
};
use clap::Args;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::emulate_default_handler,
};

use super::{
    Failure, Global, Result, Session,
    config::Config,
    digest::budget,
    terminal::{self, plain},
};
use crate::{
    driver::Patient,
    executor::{Channel, Process},
};

/// The signal that ended the command may reach this process a little later.
const SIGNAL_ECHO: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(150);
const CLEAR: &str = "\r\x1b[K";
/// A line that wrapped could not be cleared.
const TICKER_WIDTH: usize = 68;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn run -- cargo test\n  cairn run --budget 2000 -- sh -c 'make && make check'"
)]
pub struct Run {
    /// The most bytes to print. Output that fits is printed unchanged
    #[arg(long, value_name = "N", default_value_t = DIGEST_BYTES, value_parser = budget)]
    budget: usize,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, global: &Global) -> Result {
        let process = self.start()?;
        let session = self.keep(global, &process).inspect_err(|failure| {
            if let Failure::Error(why) = failure {
                let _ =
                    writeln!(io::stderr(), "warning: the output is not kept: {}", terminal::plain_lines(why));
                pass_through(&process);
            }
        });
        if let Ok(mut session) = session {
            let _ = session.run(TidyRuns);
        }
        match process.wait() {
            Exit::Status(0) => Ok(()),
            Exit::Status(status) => Err(Failure::Status(status as u8)),
            Exit::Signal(signal) => {
                // The others would have this process dump its core.
                if [SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2].contains(&signal) {
                    let _ = emulate_default_handler(signal);
                }
                Err(Failure::Status(128 + signal as u8))
            }
        }
    }

    fn start(&self) -> Result<Arc<Process>> {
        let (program, mut signals) = (&self.command[0], SignalsInfo::<WithOrigin>::new([SIGINT, SIGTERM])?);
        let mut command = Command::new(program);
        command.args(&self.command[1..]);
        let process = Arc::new(Process::start(command, self.budget).map_err(|error| {
            let is_missing = error.kind() == ErrorKind::NotFound;
            let advice = match program.to_string_lossy().contains([' ', '=']) {
                true => "; for a line of shell, use `cairn run -- sh -c '…'`",
                false => "",
            };
            let _ = writeln!(io::stderr(), "error: cannot run {}: {error}{advice}", plain(program.display()));
            // As a shell has it.
            Failure::Status(if is_missing { 127 } else { 126 })
        })?);
        // Only now, so that the command still ignores what `nohup` has made this process ignore.
        for signal in [SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2] {
            let _ = signals.add_signal(signal);
        }
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
        let child = process.clone();
        thread::spawn(move || {
            for origin in signals.forever() {
                match child.ended_at() {
                    Some(at) if at.elapsed() > SIGNAL_ECHO => drop(emulate_default_handler(origin.signal)),
                    // The terminal has sent it to the command too.
                    _ if origin.process.is_none() && origin.signal != SIGHUP => {}
                    _ => child.signal(origin.signal),
                }
            }
        });
        Ok(process)
    }

    fn keep(&self, global: &Global, process: &Arc<Process>) -> Result<Session> {
        let mut session = Session::new(Config::load(global)?, global);
        session.is_interrupted_by_signals = false;
        session.driver()?.executor().set_process(process.clone());
        let words = self.command.iter().map(|word| word.to_string_lossy());
        let quoted =
            words.map(|word| shlex::try_quote(&word).map_or_else(|_| word.to_string(), String::from));
        let ticker = (!global.quiet && io::stderr().is_terminal()).then(|| Ticker::start(process.clone()));
        let captured =
            session.run(KeepRun { command: Vec::from_iter(quoted).join(" "), budget: self.budget });
        if let Some(ticker) = ticker {
            ticker.finish();
        }
        let captured = captured?;
        // The command's status stands even if nobody reads what it printed.
        let _ = match (&captured.digest, session.is_json) {
            (Some(digest), _) => session.show(&captured, |_| digest.clone()),
            (None, false) => {
                replay(process);
                Ok(())
            }
            (None, true) => {
                let output = Vec::from_iter(process.first_output().into_iter().flat_map(|(_, bytes)| bytes));
                let mut result = serde_json::to_value(&captured)?;
                result["output"] = String::from_utf8_lossy(&output).into();
                session.show(&result, |_| String::new())
            }
        };
        Ok(session)
    }
}

fn replay(process: &Process) {
    for (channel, bytes) in process.first_output() {
        let _ = match channel {
            Channel::Output => Patient(io::stdout()).write_all(&bytes),
            Channel::Errors => Patient(io::stderr()).write_all(&bytes),
        };
    }
}

fn pass_through(process: &Process) {
    replay(process);
    while let Some(bytes) = process.read(1 << 20).ok().filter(|bytes| !bytes.is_empty()) {
        let _ = Patient(io::stdout()).write_all(&bytes);
    }
}

/// The latest line of output, on a terminal. It is drawn again only when there is more, so that a prompt and what is
/// typed after it stay as they are.
struct Ticker {
    stop: mpsc::Sender<()>,
    drawing: thread::JoinHandle<()>,
}

impl Ticker {
    fn start(process: Arc<Process>) -> Self {
        let ((stop, stopped), began) = (mpsc::channel(), Instant::now());
        let drawing = thread::spawn(move || {
            let mut drawn_bytes = 0;
            while stopped.recv_timeout(REDRAW) == Err(mpsc::RecvTimeoutError::Timeout) {
                let (bytes, latest) = process.latest_output();
                if std::mem::replace(&mut drawn_bytes, bytes) < bytes {
                    let text = String::from_utf8_lossy(&strip_colours(&latest)).replace('\t', " ");
                    let line =
                        text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default();
                    let seconds = began.elapsed().as_secs();
                    let _ = write!(io::stderr(), "{CLEAR}[{seconds}s] {:.TICKER_WIDTH$}", plain(line));
                }
            }
            if drawn_bytes > 0 {
                let _ = write!(io::stderr(), "{CLEAR}");
            }
        });
        Self { stop, drawing }
    }

    fn finish(self) {
        drop(self.stop);
        let _ = self.drawing.join();
    }
}

#[derive(Args)]
#[command(after_help = "Example: cairn runs -n 5")]
pub struct List {
    /// At most this many
    #[arg(short = 'n', long, default_value_t = 20)]
    limit: usize,
}

impl List {
    pub fn run(self, session: &mut Session) -> Result {
        session.report(ListRuns { limit: self.limit }).map(drop)
    }
}
