//! Carrying out requests. All three drivers share this, and it decides nothing.

mod clock;
mod embedding;
mod index;
mod network;
mod pool;
mod process;
mod trust;
mod watcher;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use bytes::Bytes;
use cairn_core::effect::{Answer, Handle, IoError, IoResult, Program, Request, Response, Source};

#[cfg(target_os = "linux")]
pub use self::watcher::serve_as_watcher;
pub use self::{
    clock::{Clock, SystemClock},
    embedding::{Embedding, RealEmbedding, stand_in_vector},
    index::{IndexWriter, Indexes, Tantivy},
    network::{Fetched, Network, RealNetwork},
    pool::Pool,
    process::{Channel, Process, is_same_file},
    watcher::{Journal, NoWatchers, Watchers, real_watchers},
};
#[cfg(feature = "object-storage")]
pub(crate) use self::{network::client, trust::distrust};
use crate::{
    disk::{Disk, LockGuard, io_error},
    locked,
};

type Stream = Arc<Mutex<Box<dyn Read + Send>>>;

/// All that lies outside the engine, real or simulated.
#[derive(Clone)]
pub struct World {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub network: Arc<dyn Network>,
    pub indexes: Arc<dyn Indexes>,
    pub embedding: Arc<dyn Embedding>,
    pub watchers: Arc<dyn Watchers>,
}

/// Serves one engine. Dropping it releases what that engine held, as the end of a process does.
pub struct Executor {
    world: World,
    input: Stream,
    output: Mutex<Box<dyn Write + Send>>,
    process: Mutex<Option<Arc<Process>>>,
    upkeep: Option<Mutex<Command>>,
    runs_programs: bool,
    handles: AtomicU64,
    locks: Mutex<BTreeMap<Handle, LockGuard>>,
    bodies: Mutex<BTreeMap<Handle, Stream>>,
    writers: Mutex<BTreeMap<Handle, Arc<dyn IndexWriter>>>,
}

impl Executor {
    pub fn new(world: World) -> Self {
        Self {
            world,
            input: Arc::new(Mutex::new(Box::new(io::empty()))),
            output: Mutex::new(Box::new(io::sink())),
            process: Mutex::default(),
            upkeep: None,
            runs_programs: false,
            handles: AtomicU64::new(0),
            locks: Mutex::default(),
            bodies: Mutex::default(),
            writers: Mutex::default(),
        }
    }

    /// Sets what a command reads.
    pub fn set_input(&self, input: impl Read + Send + 'static) {
        *locked(&self.input) = Box::new(input);
    }

    /// Sets where a command writes.
    pub fn set_output(&self, output: impl Write + Send + 'static) {
        *locked(&self.output) = Box::new(output);
    }

    /// Sets whose output a command keeps.
    pub fn set_process(&self, process: Arc<Process>) {
        *locked(&self.process) = Some(process);
    }

    /// `command` runs the engine's upkeep in a process of its own.
    pub fn with_upkeep(self, command: Command) -> Self {
        Self { upkeep: Some(Mutex::new(command)), ..self }
    }

    /// For the command line and its page. No MCP server runs a program, whatever its engine asks.
    pub fn running_programs(self) -> Self {
        Self { runs_programs: true, ..self }
    }

    /// It goes on when this process ends. If it cannot start, the engine does the most urgent part itself in the end.
    pub fn start_upkeep(&self) {
        match self.upkeep.as_ref().map(|command| locked(command).spawn()) {
            Some(Ok(mut process)) => drop(thread::spawn(move || process.wait())),
            Some(Err(error)) => tracing::info!("cannot start upkeep: {error}"),
            None => {}
        }
    }

    pub fn perform(&self, request: Request) -> Answer {
        let World { disk, clock, network, indexes, embedding, watchers } = &self.world;
        match request {
            Request::Now {} => Answer::Now(clock.now()),
            Request::Sleep { duration } => {
                clock.sleep(duration);
                Answer::Sleep(())
            }
            Request::Names { directories } => Answer::Names(disk.names(&directories)),
            Request::List { directories } => Answer::List(disk.list(&directories)),
            Request::ListBelow { directories, most_entries } => {
                Answer::ListBelow(disk.list_below(directories, most_entries))
            }
            Request::Inspect { places } => Answer::Inspect(disk.inspect(&places)),
            Request::Describe { places } => Answer::Describe(disk.describe(&places)),
            Request::FreeSpace { place } => Answer::FreeSpace(disk.free_space(&place)),
            Request::Watch { top, directories } => Answer::Watch(watchers.watch(&top, directories)),
            Request::ChangedSince { top, token } => Answer::ChangedSince(watchers.changed_since(&top, token)),
            Request::Read { spans } => Answer::Read(disk.read(&spans)),
            Request::Work { spans, job } => Answer::Work(job.run(disk.read(&spans))),
            Request::Apply { changes } => Answer::Apply(disk.apply(&changes)),
            Request::TryLock { place, mode } => Answer::TryLock(
                disk.try_lock(&place, mode).map(|lock| lock.map(|lock| self.keep(&self.locks, lock))),
            ),
            Request::Release { handle } => {
                locked(&self.locks).remove(&handle);
                locked(&self.bodies).remove(&handle);
                locked(&self.writers).remove(&handle);
                Answer::Release(())
            }
            Request::Receive { source, length } => Answer::Receive(self.receive(source, length)),
            Request::AwaitExit {} => Answer::AwaitExit(self.process().map(|process| process.wait())),
            Request::Start { program } => Answer::Start(self.command(program).and_then(|command| {
                self.set_process(Process::start_unattended(command).map_err(io_error)?.into());
                Ok(())
            })),
            Request::EndProcess {} => {
                if let Ok(process) = self.process() {
                    process.end();
                }
                Answer::EndProcess(())
            }
            Request::Attend { program } => Answer::Attend(self.command(program).and_then(|mut command| {
                Ok(process::exit_of(command.stdout(io::stderr()).status().map_err(io_error)?))
            })),
            Request::Git { call } => Answer::Git(disk.git(call)),
            Request::Emit { bytes } => Answer::Emit(locked(&self.output).write_all(&bytes).map_err(io_error)),
            Request::Download { url, stall, total } => Answer::Download(network.get(&url, stall, total).map(
                |Fetched { status, location, length, body }| Response {
                    status,
                    location,
                    length,
                    body: self.keep(&self.bodies, Arc::new(Mutex::new(body))),
                },
            )),
            Request::ListIndex { index, unless } => Answer::ListIndex(indexes.list(&index, unless)),
            Request::OpenIndex { index } => {
                Answer::OpenIndex(indexes.open(&index).map(|writer| self.keep(&self.writers, writer)))
            }
            Request::AddPassages { writer, passages } => {
                Answer::AddPassages(self.writer(writer).and_then(|writer| writer.add(passages)))
            }
            Request::CommitIndex { writer, remove, scrubs } => {
                Answer::CommitIndex(self.writer(writer).and_then(|writer| writer.commit(&remove, scrubs)))
            }
            Request::EraseIndexes { prefix } => Answer::EraseIndexes(indexes.erase(&prefix)),
            Request::Score { index, terms, among, limit } => {
                Answer::Score(indexes.score(&index, &terms, &among, limit))
            }
            Request::Embed { embedder, texts, timeout } => {
                Answer::Embed(embedding.embed(&embedder, &texts, timeout))
            }
            Request::Tokenize { embedder, texts } => Answer::Tokenize(embedding.tokenize(&embedder, &texts)),
        }
    }

    fn keep<T>(&self, table: &Mutex<BTreeMap<Handle, T>>, value: T) -> Handle {
        let handle = Handle(self.handles.fetch_add(1, Ordering::Relaxed));
        locked(table).insert(handle, value);
        handle
    }

    fn writer(&self, handle: Handle) -> IoResult<Arc<dyn IndexWriter>> {
        locked(&self.writers).get(&handle).cloned().ok_or(IoError::Cancelled)
    }

    fn command(&self, Program { words, directory, variables }: Program) -> IoResult<Command> {
        let (name, arguments) =
            words.split_first().filter(|_| self.runs_programs).ok_or(IoError::PermissionDenied)?;
        let directory = Path::new("/").join(OsStr::from_bytes(directory.as_bytes()));
        let mut command = Command::new(OsStr::from_bytes(name));
        command
            .args(arguments.iter().map(|word| OsStr::from_bytes(word)))
            .env("PWD", &directory)
            .current_dir(directory);
        command.envs(variables.iter().map(|(name, value)| (name, OsStr::from_bytes(value))));
        Ok(command)
    }

    fn process(&self) -> IoResult<Arc<Process>> {
        locked(&self.process).clone().ok_or(IoError::NotFound)
    }

    fn receive(&self, source: Source, length: usize) -> IoResult<Bytes> {
        let stream = match source {
            Source::Body(handle) => locked(&self.bodies).get(&handle).cloned().ok_or(IoError::Cancelled)?,
            Source::Process => return self.process()?.read(length).map_err(io_error),
            _ => self.input.clone(),
        };
        let mut bytes = Vec::with_capacity(length);
        locked(&stream).by_ref().take(length as u64).read_to_end(&mut bytes).map_err(io_error)?;
        Ok(bytes.into())
    }
}
