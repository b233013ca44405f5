//! Spooling a run. No failure to keep its output ever stops the reading.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};

use super::{
    Ending, OUTPUT_FILE, Origin, RECORD_FILE, Result, Run, RunFile, RunId, name::Name, places, top_of,
};
use crate::{
    content::{command::Work, secrets::Scanner},
    engine::{
        effect::{Base, Change, IoResult, LockMode, Place, ask},
        json,
        limits::{COMMAND_BYTES, MIB, SPARED_DISK_BYTES},
        path::RelPath,
        task::Context,
    },
    project::{self, Scope, Worktree},
    snapshot::directory::GITIGNORE,
    store::{
        self,
        layout::{self, FILE_MODE},
        make_directory,
        spool::SpoolWriter,
    },
};

/// The free space is checked each time that so much has been written.
const BYTES_BETWEEN_LOOKS: u64 = 2 * MIB as u64;

/// What is known of a run before its output is read.
#[derive(Clone)]
pub struct Start {
    pub id: RunId,
    /// As a shell would take it.
    pub command: String,
    /// Runs with the same work are compared, and those with none by their command.
    pub work: Vec<Work>,
    /// What is kept in its place, if it may hold the content of a file.
    pub label: Option<String>,
    pub at: Timestamp,
    pub origin: Option<Origin>,
}

/// A run that is being spooled.
pub struct Recording {
    pub file: RunFile,
    run: Run,
    writer: SpoolWriter,
    /// The free space that it leaves, once it has grown enough for that to matter.
    spared_bytes: Option<u64>,
    /// Why the rest is not kept.
    pub stop: Option<String>,
}

fn create(place: Place, bytes: impl Into<Bytes>) -> Change {
    Change::Create { place, mode: FILE_MODE, bytes: bytes.into() }
}

impl Start {
    /// A directory counts by its last name, since a client may tell only where the command has ended, after its `cd`.
    fn name(&self, cx: &Context, top: &RelPath) -> Name {
        let step = |work: &Work| {
            let inner = work.directory.as_deref().filter(|directory| *directory != top.absolute());
            format!("{} {}\n", inner.and_then(|path| path.rsplit('/').next()).unwrap_or_default(), work.words)
        };
        let work =
            if self.work.is_empty() { self.command.clone() } else { self.work.iter().map(step).collect() };
        Name::new(self.at, top, &Scanner::shared(cx).mask_command(&work), self.id)
    }

    fn label(&self, cx: &Context) -> String {
        let label = Scanner::shared(cx).mask_command(self.label.as_ref().unwrap_or(&self.command));
        label[..label.floor_char_boundary(COMMAND_BYTES)].into()
    }

    /// Whether that run, in the worktree at `top`, has done the same work.
    pub fn is_like(&self, cx: &Context, top: &RelPath, run: &RunFile) -> bool {
        self.name(cx, top).command == run.name.command
    }
}

impl Recording {
    /// Its error is the store's.
    pub async fn begin(cx: &Context, scope: &Scope, start: Start) -> Result<Self> {
        let top = top_of(cx, scope).await?;
        let name = start.name(cx, &top.path);
        let run = Run {
            is_masked: true,
            top,
            command: start.label(cx),
            started_at: start.at,
            ending: None,
            origin: start.origin,
        };
        let mut file = RunFile { name, project: scope.home.as_ref().and_then(Worktree::id), spool: None };
        let in_store = async {
            if store::check(cx).await?.is_none() {
                store::prepare(cx).await?;
            }
            let project = Some(project::registered(cx, scope.home.clone()).await?);
            Ok(Self::begin_in(cx, &layout::spools(), RunFile { project, ..file.clone() }, &run).await?)
        };
        let refusal = match in_store.await {
            Err(refusal) => refusal,
            begun => return begun,
        };
        for directory in places::outside(cx, scope) {
            // Each attempt comes after the last, or what a failed one leaves behind would hide the run.
            file.name.at += SignedDuration::from_nanos(1);
            if cx.apply([make_directory(directory.clone())]).await.is_ok()
                && cx.inspect(&directory).await?.is_some_and(|stat| places::is_private(&stat))
                && let Ok(begun) = Self::begin_in(cx, &directory, file.clone(), &run).await
            {
                cx.apply_regardless(&[create(directory.child(GITIGNORE), "*\n")]).await;
                return Ok(begun);
            }
        }
        Err(refusal)
    }

    async fn begin_in(cx: &Context, directory: &Place, file: RunFile, run: &Run) -> IoResult<Self> {
        let spool = file.spool_in(directory);
        let writer = spool.create(cx, OUTPUT_FILE).await?;
        cx.apply([create(spool.0.child(RECORD_FILE), json::to_string(run))]).await?;
        Ok(Self {
            file: RunFile { spool: Some(spool), ..file },
            run: run.clone(),
            writer,
            spared_bytes: None,
            stop: None,
        })
    }

    pub async fn append(&mut self, cx: &Context, piece: Bytes) {
        if self.stop.is_some() {
            return;
        }
        if self.would_fill_disk(cx, piece.len() as u64).await {
            self.stop = Some("the disk is nearly full, and checkpoints need the rest".into());
            return;
        }
        let room = cx.tuning().retention.quota_bytes - self.writer.length;
        self.stop = match self.writer.append(piece.slice(..room.min(piece.len() as u64) as usize)).await {
            Ok(()) if piece.len() as u64 > room => Some("it is larger than `checkpoint_quota`".into()),
            written => written.err().map(|error| error.to_string()),
        };
    }

    async fn would_fill_disk(&mut self, cx: &Context, more: u64) -> bool {
        if (self.writer.length + more) / BYTES_BETWEEN_LOOKS == self.writer.length / BYTES_BETWEEN_LOOKS {
            return false;
        }
        let Ok(Some(free)) = cx.ask(ask::FreeSpace { place: self.writer.file.parent() }).await else {
            return false;
        };
        let spared = self
            .spared_bytes
            .get_or_insert((free / 2).clamp(*SPARED_DISK_BYTES.start(), *SPARED_DISK_BYTES.end()));
        free < *spared + more + BYTES_BETWEEN_LOOKS
    }

    /// An id that is shown must outlast a crash. One that is not shown is not worth the wait.
    pub async fn end(&mut self, cx: &Context, ending: Ending, is_shown: bool) {
        let (output, flushed) = (self.writer.file.clone(), self.writer.flush().await);
        let (directory, run) = (output.parent(), Run { ending: Some(ending), ..self.run.clone() });
        let (new, record) = (directory.child("new"), directory.child(RECORD_FILE));
        let sync = |places: Vec<Place>| is_shown.then_some(Change::Sync { places });
        let above = [directory.parent().parent()].into_iter().filter(|place| place.base == Base::Store);
        let changes = [
            Some(create(new.clone(), json::to_string(&run))),
            sync(Vec::from([output, new.clone()])),
            Some(Change::Replace { from: new, to: record }),
            sync(above.chain([directory.parent(), directory]).collect()),
        ];
        let ended = cx.apply(Vec::from_iter(changes.into_iter().flatten())).await;
        self.stop = self.stop.take().or(flushed.and(ended).err().map(|error| error.to_string()));
    }

    pub async fn warning(&self, cx: &Context, printed_bytes: u64) -> Option<String> {
        let (why, stat) = (self.stop.as_ref()?, cx.inspect(&self.writer.file).await.ok().flatten());
        let kept_bytes = stat.map_or(0, |stat| stat.stamp.size);
        Some(format!("only {kept_bytes} of {printed_bytes} bytes are kept: {why}"))
    }
}

impl RunFile {
    /// Notes where in a timeline a run belongs that has ended. Once it is packed, that is too late.
    /// `label` takes the place of a command that has turned out to hold the content of a file.
    pub async fn tie(&self, cx: &Context, origin: Origin, label: Option<String>) -> IoResult<()> {
        let Some(spool) = &self.spool else { return Ok(()) };
        let _lock = spool.lock(cx, LockMode::Shared).await?;
        let Some(run) = self.read_spooled(cx).await?.filter(|run| run.ending.is_some()) else {
            return Ok(());
        };
        let (new, command) = (spool.0.child(cx.random_name()), label.unwrap_or(run.command));
        cx.apply([
            create(new.clone(), json::to_string(&Run { origin: Some(origin), command, ..run })),
            Change::Sync { places: Vec::from([new.clone()]) },
            Change::Replace { from: new, to: spool.0.child(RECORD_FILE) },
        ])
        .await
    }
}
