//! `cairn mcp` and `cairn replay`.

use std::{
    env, fs,
    io::{self, BufWriter, Write},
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use cairn_core::{Family, HttpAccess, Settings, State};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::{
    Global, Result, about,
    config::{Config, absolute},
    machine, remotes,
    session::use_own_store,
    succeed_if, terminal,
};
use crate::{
    Transcript,
    driver::{Blocking, EventLoop, Patient},
    executor::{Executor, World},
    replay::Recorder,
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn mcp --root ~/project\n  CAIRN_TOKEN=... cairn mcp --http 8080 --read-only"
)]
pub struct Serve {
    /// fcheap's spelling, `cairn mcp serve`
    #[arg(value_parser = ["serve"], hide = true)]
    serve: Option<String>,
    /// Let tools read and write below this directory (repeatable)
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    /// Reply in short plain text, and offer only the tools of a day's work
    #[arg(long)]
    brief: bool,
    /// Offer only these families, or with --brief these as well: cas, evo, stash, timeline
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = terminal::parse_word::<Family>)]
    tools: Vec<Family>,
    /// Offer nothing that writes
    #[arg(long)]
    read_only: bool,
    /// Keep $ref, $defs and anyOf out of schemas, for clients that reject them
    #[arg(long)]
    plain_schemas: bool,
    /// Let cas_add download from this host (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_url: Vec<String>,
    /// mio overlaps calls; blocking serves one at a time
    #[arg(long, value_enum, default_value = "mio", ignore_case = true)]
    driver: Driver,
    /// Write a transcript for `cairn replay`. It holds all that is read, secrets too
    #[arg(long, value_name = "FILE", conflicts_with = "http")]
    record: Option<PathBuf>,
    /// Serve Streamable HTTP at /mcp. A bare port is on loopback
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// The file with the bearer token [default: the variable CAIRN_TOKEN]
    #[arg(long, value_name = "FILE", requires = "http")]
    token_file: Option<PathBuf>,
    /// Ask for no token; on loopback only
    #[arg(long, requires = "http", conflicts_with = "token_file")]
    no_auth: bool,
    /// Accept this name in Host and Origin (repeatable)
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Driver {
    Mio,
    Blocking,
}

fn address(text: &str) -> io::Result<SocketAddr> {
    match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Ok(([127, 0, 0, 1], port).into()),
        Err(_) => text.to_socket_addrs()?.min().ok_or(io::ErrorKind::AddrNotAvailable.into()),
    }
}

impl Serve {
    pub fn run(self, mut config: Config) -> Result {
        let roots = if self.roots.is_empty() {
            config.roots.clone()
        } else {
            self.roots.iter().map(absolute).collect::<Result<_>>()?
        };
        if let Some(root) = roots.first() {
            use_own_store(&mut config, root)?;
        }
        let config = &config;
        let (mut settings, mut world) = machine::assemble(config, &roots)?;
        // A transcript could not replay what a remote answered.
        if self.record.is_none() {
            remotes::attach(config, None, &mut settings, &mut world);
        }
        settings.brief = self.brief;
        if self.brief || !self.tools.is_empty() {
            settings.families.clone_from(&self.tools);
        }
        (settings.read_only, settings.plain_schemas) = (self.read_only, self.plain_schemas);
        settings.allowed_hosts.clone_from(&self.allow_url);
        match (self.http, &self.record, self.driver) {
            (Some(_), _, Driver::Blocking) => Err("HTTP needs the mio driver; leave out --driver".into()),
            (Some(address), ..) => {
                settings.http = self.access(address)?;
                let listener = TcpListener::bind(address)
                    .map_err(|error| format!("cannot listen on {address}: {error}"))?;
                let driver = event_loop(settings, machine::executor(config, world))?;
                // In one write, as a script may be waiting for it.
                let _ = io::stderr()
                    .write_all(format!("listening on http://{}/mcp\n", listener.local_addr()?).as_bytes());
                Ok(driver.serve_http(listener)?)
            }
            (None, Some(path), _) => record(settings, world, path),
            (None, None, Driver::Mio) => Ok(event_loop(settings, machine::executor(config, world))?
                .serve(Patient(io::stdin()), Patient(io::stdout()))?),
            (None, None, Driver::Blocking) => {
                blocking(settings, machine::seed()?, machine::executor(config, world))?
                    .serve(Patient(io::stdin()), Patient(io::stdout()));
                Ok(())
            }
        }
    }

    fn access(&self, address: SocketAddr) -> Result<HttpAccess> {
        let mut access = HttpAccess::default();
        access.hosts.clone_from(&self.allow_host);
        access.hosts.extend((!address.ip().is_unspecified()).then(|| address.ip().to_string()));
        if self.no_auth {
            return if address.ip().is_loopback() {
                Ok(access)
            } else {
                Err("--no-auth works on loopback only; set CAIRN_TOKEN instead".into())
            };
        }
        let token = match &self.token_file {
            Some(path) => fs::read_to_string(absolute(path)?).map_err(about(path))?,
            None => env::var("CAIRN_TOKEN").unwrap_or_default(),
        };
        let token = token.trim_start_matches('\u{feff}').trim();
        if token.is_empty() {
            return Err(
                "--http needs a token: set CAIRN_TOKEN or give --token-file, or on loopback --no-auth".into(),
            );
        }
        access.token = Some(token.into());
        Ok(access)
    }
}

pub(super) fn event_loop(settings: Settings, executor: Executor) -> Result<EventLoop> {
    let driver = EventLoop::new(State::new(settings, machine::seed()?), executor)?;
    driver.mailbox().post_signals()?;
    Ok(driver)
}

fn blocking(mut settings: Settings, seed: [u8; 32], executor: Executor) -> Result<Blocking> {
    settings.concurrent_requests = 1;
    let driver = Blocking::new(State::new(settings, seed), executor);
    driver.mailbox().post_signals()?;
    Ok(driver)
}

/// One call at a time, and with no process started for upkeep, since that is how a transcript replays.
fn record(mut settings: Settings, world: World, path: &Path) -> Result {
    // A transcript is made to be passed on, and the user's git configuration may hold tokens.
    settings.tuning.machine.git_configs.clear();
    let file = fs::OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(absolute(path)?)
        .map_err(about(path))?;
    let seed = blake3::Hash::from(machine::seed()?).to_string();
    let (recorder, seed) = Recorder::start(world, &settings, seed, BufWriter::new(file));
    blocking(settings, seed, Executor::new(recorder.world()))?
        .serve(recorder.tap_input(Patient(io::stdin())), recorder.tap_output(Patient(io::stdout())));
    recorder.flush().map_err(about(path))
}

#[derive(Args)]
#[command(after_help = "Example: cairn replay fixtures/transcripts/*.jsonl")]
pub struct Replay {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Rewrite the expectations to what the replies are now
    #[arg(long)]
    update: bool,
}

impl Replay {
    pub fn run(self, global: &Global) -> Result {
        let outcomes = Vec::from_iter(self.files.iter().map(|file| {
            (file.display().to_string(), self.replay(file).err().map(|error| error.to_string()))
        }));
        let line = |(file, error): &(String, Option<String>)| match error {
            Some(error) => {
                format!("FAILED {}: {}\n", terminal::plain(file), terminal::plain_lines(error.trim_end()))
            }
            None if global.quiet => String::new(),
            None => format!("{} {}\n", if self.update { "updated" } else { "ok" }, terminal::plain(file)),
        };
        let results =
            Vec::from_iter(outcomes.iter().map(|(file, error)| json!({ "file": file, "error": error })));
        terminal::print(&if global.json {
            terminal::json(&json!({ "transcripts": results }))?
        } else {
            outcomes.iter().map(line).collect()
        })?;
        succeed_if(outcomes.iter().all(|(_, error)| error.is_none()))
    }

    fn replay(&self, file: &Path) -> std::result::Result<(), Box<dyn std::error::Error>> {
        let transcript: Transcript = fs::read_to_string(file)?.parse()?;
        if self.update {
            Ok(fs::write(file, transcript.updated()?.to_string())?)
        } else {
            Ok(transcript.replay()?)
        }
    }
}
