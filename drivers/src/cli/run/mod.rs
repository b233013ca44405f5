//! `cairn run`, which must end as its command does whatever befalls the store, and `cairn runs`.

mod relay;
mod ticker;

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Write},
    process::Command,
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::Duration,
};

use cairn_core::{
    effect::Exit,
    internal::{Captured, DIGEST_BYTES, FinishRun, KeepRun, ListRuns, RunId},
};
use clap::Args;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::emulate_default_handler,
};

use self::{relay::Relay, ticker::Ticker};
use super::{
    Failure, Global, Result, Session,
    config::Config,
    digest::budget,
    machine, succeed_if,
    terminal::{self, plain},
};
use crate::{executor::Process, locked};

/// The signal that ended the command may reach this process a little later.
const SIGNAL_ECHO: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn run -- cargo test\n  cairn run --budget 2000 -- sh -c 'make && make check'"
)]
pub struct Run {
    /// The most bytes of a digest. Output that fits is printed unchanged, and so is any that goes to a file
    #[arg(long, value_name = "N", default_value_t = DIGEST_BYTES, value_parser = budget)]
    budget: usize,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, global: &Global) -> Result {
        let relay = Arc::new(Mutex::new(Relay::new(self.budget, global.json)));
        let process = self.start(relay.clone())?;
        let kept = self.keep(global, &process, &relay);
        let shown = match &kept {
            Ok((session, captured)) => show(session, captured, &mut locked(&relay)),
            Err(failure) => {
                if let Failure::Error(why) = failure {
                    let _ = writeln!(
                        io::stderr(),
                        "warning: the output is not kept: {}",
                        terminal::plain_lines(why)
                    );
                }
                locked(&relay).pass_through();
                while process.read(1 << 20).is_ok_and(|bytes| !bytes.is_empty()) {}
                Ok(())
            }
        };
        for (channel, pipe) in process.take_left_pipes() {
            relay::read_on(channel, pipe);
        }
        if let Ok((mut session, Captured { id: Some(id), .. })) = kept {
            let _ = session.run(FinishRun(id));
        }
        let failure = match shown {
            Err(Failure::Error(why)) => Some(why),
            _ => locked(&relay).failure.take().map(|error| error.to_string()),
        };
        if let Some(why) = &failure {
            let _ = writeln!(
                io::stderr(),
                "error: cannot write the output: {why}; `cairn runs` lists what is kept"
            );
        }
        match process.wait() {
            Exit::Status(0) => succeed_if(failure.is_none()),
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

    fn start(&self, relay: Arc<Mutex<Relay>>) -> Result<Arc<Process>> {
        let (program, mut signals) = (&self.command[0], SignalsInfo::<WithOrigin>::new([SIGINT, SIGTERM])?);
        let mut command = Command::new(program);
        command.args(&self.command[1..]);
        let listener = Box::new(move |channel, bytes: &[u8]| locked(&relay).hear(channel, bytes));
        let process = Arc::new(Process::start(command, listener).map_err(|error| {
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

    fn keep(
        &self,
        global: &Global,
        process: &Arc<Process>,
        relay: &Arc<Mutex<Relay>>,
    ) -> Result<(Session, Captured)> {
        let mut session = Session::new(Config::load(global)?, global);
        session.is_interrupted_by_signals = false;
        let driver = session.driver()?;
        driver.executor().set_process(process.clone());
        let (id, kept_id) = (RunId::from_seed(&machine::seed()?), Arc::new(OnceLock::new()));
        let budget = locked(relay).has_reader().then_some(self.budget);
        let ticker = (!global.quiet).then(|| Ticker::start(relay.clone(), kept_id.clone()));
        let keeping = KeepRun { id, command: shell_line(&self.command), budget };
        let captured = driver.run(keeping, |_| _ = kept_id.set(id));
        if let Some(ticker) = ticker {
            ticker.finish();
        }
        Ok((session, captured?))
    }
}

/// As a shell would take it.
pub fn shell_line(words: &[OsString]) -> String {
    let words = words.iter().map(|word| word.to_string_lossy());
    Vec::from_iter(words.map(|word| shlex::try_quote(&word).map_or_else(|_| word.to_string(), String::from)))
        .join(" ")
}

fn show(session: &Session, captured: &Captured, relay: &mut Relay) -> Result {
    if !session.is_json {
        relay.finish(captured);
        return Ok(());
    }
    let mut result = serde_json::to_value(captured)?;
    if captured.digest.is_none() {
        let output = Vec::from_iter(relay.take_held().into_iter().flat_map(|(_, bytes)| bytes));
        result["output"] = String::from_utf8_lossy(&output).into();
    }
    session.show(&result, |_| String::new())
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
