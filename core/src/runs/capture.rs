//! Keeping what a command prints, and saying in brief what it was. No failure to keep it ever stops the reading.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use serde::Serialize;

use super::{
    Ending, OUTPUT_FILE, RECORD_FILE, Result, Run, RunFile, RunId, last_passing, name::Name, places, top_of,
};
use crate::{
    content::{
        Pieces,
        digest::{Baseline, Digester, render},
        secrets::Scanner,
    },
    engine::{
        effect::{Base, Change, Exit, IoResult, Place, Source, ask},
        error::Error,
        json,
        limits::{KIB, MIB, SPARED_DISK_BYTES},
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

const COMMAND_BYTES: usize = 2 * KIB;
/// The free space is checked each time that so much has been written.
const BYTES_BETWEEN_LOOKS: u64 = 2 * MIB as u64;

#[derive(Debug, Serialize)]
pub struct Captured {
    /// `None` if nothing could be kept.
    pub id: Option<RunId>,
    #[serde(flatten)]
    pub exit: Exit,
    pub printed_bytes: u64,
    /// `None` if the output fits the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The passing run that it was compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<RunId>,
    /// Why not all of it is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// A run that is being spooled.
struct Recording {
    file: RunFile,
    run: Run,
    writer: SpoolWriter,
    /// The free space that it leaves, once it has grown enough for that to matter.
    spared_bytes: Option<u64>,
    /// Why the rest is not kept.
    stop: Option<String>,
}

fn create(place: Place, bytes: impl Into<Bytes>) -> Change {
    Change::Create { place, mode: FILE_MODE, bytes: bytes.into() }
}

impl Recording {
    /// Its error is the store's.
    async fn begin(cx: &Context, command: &str) -> Result<Self> {
        let scope = match Scope::of_caller(cx).await {
            Ok(scope) => scope,
            Err(_) => Scope::without_store(cx).await?.into(),
        };
        let (started_at, top) = (cx.now().await?, top_of(cx, &scope).await?);
        let command = Scanner::shared(cx).mask_command(command);
        // Each attempt has a name of its own, or what a failed one leaves behind would hide the run.
        let new_file =
            |project| RunFile { name: Name::new(cx, started_at, &top.path, &command), project, spool: None };
        let shown = command[..command.floor_char_boundary(COMMAND_BYTES)].into();
        let run = Run { is_masked: true, top: top.clone(), command: shown, started_at, ending: None };
        let in_store = async {
            if store::check(cx).await?.is_none() {
                store::prepare(cx).await?;
            }
            let file = new_file(Some(project::home(cx).await?));
            Ok(Self::begin_in(cx, &layout::spools(), file, &run).await?)
        };
        let refusal = match in_store.await {
            Err(refusal) => refusal,
            begun => return begun,
        };
        let project = scope.home.as_ref().and_then(Worktree::id);
        for directory in places::outside(cx, &scope) {
            if cx.apply([make_directory(directory.clone())]).await.is_ok()
                && cx.inspect(&directory).await?.is_some_and(|stat| places::is_private(&stat))
                && let Ok(begun) = Self::begin_in(cx, &directory, new_file(project), &run).await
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

    async fn append(&mut self, cx: &Context, piece: Bytes) {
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
    async fn end(&mut self, cx: &Context, ending: Ending, is_shown: bool) {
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

    async fn last_passing(&self, cx: &Context) -> Result<Option<(RunId, Baseline)>> {
        let Some(earlier) = last_passing(cx, Some(&self.file)).await? else {
            return Ok(None);
        };
        let mut baseline = Baseline::default();
        baseline.learn(cx, Pieces::of(&earlier.output(cx).await?).await?).await?;
        Ok(Some((earlier.id(), baseline)))
    }

    /// Returns the run that `digester` now compares with, if there is one.
    async fn compare(&self, cx: &Context, digester: &mut Digester) -> Result<Option<RunId>> {
        let Some((id, baseline)) = self.last_passing(cx).await? else { return Ok(None) };
        if digester.has_sifted && self.stop.is_none() {
            *digester =
                Digester::read(cx, Pieces::of(&self.file.output(cx).await?).await?, Some(baseline)).await?;
        } else {
            digester.compare_with(baseline);
        }
        Ok(Some(id))
    }

    async fn warning(&self, cx: &Context, printed_bytes: u64) -> Option<String> {
        let (why, stat) = (self.stop.as_ref()?, cx.inspect(&self.writer.file).await.ok().flatten());
        let kept_bytes = stat.map_or(0, |stat| stat.stamp.size);
        Some(format!("only {kept_bytes} of {printed_bytes} bytes are kept: {why}"))
    }
}

/// Reads the process's output to its end. `command` is as a shell would take it.
pub async fn capture(cx: &Context, command: &str, budget: usize) -> Result<Captured> {
    let mut recording = Recording::begin(cx, command).await;
    let (mut pieces, mut digester) = (Pieces::from(cx, Source::Process), Digester::new(cx, None));
    while let Some(piece) = pieces.next().await? {
        if let Ok(recording) = &mut recording {
            recording.append(cx, piece.clone()).await;
        }
        digester.add(piece).await?;
    }
    let exit = cx.ask(ask::AwaitExit {}).await?.map_err(Error::Input)?;
    let (printed_bytes, fits) = (digester.length, digester.length <= budget as u64);
    let mut captured = Captured { id: None, exit, printed_bytes, digest: None, against: None, warning: None };
    match &mut recording {
        Ok(recording) => {
            recording.end(cx, Ending { exit, at: cx.now().await?, printed_bytes }, !fits).await;
            (captured.id, captured.warning) =
                (Some(recording.file.id()), recording.warning(cx, printed_bytes).await);
            if !fits && exit != Exit::Status(0) {
                // A passing run that cannot be read is no reason to show nothing.
                captured.against = recording.compare(cx, &mut digester).await.ok().flatten();
            }
        }
        Err(error) => captured.warning = Some(format!("the output is not kept: {error}")),
    }
    if !fits {
        captured.digest = Some(captured.brief(digester, budget).await?);
    }
    Ok(captured)
}

impl Captured {
    async fn brief(&self, digester: Digester, budget: usize) -> IoResult<String> {
        let is_text = digester.is_text();
        let mut offers = digester.finish(budget).await?;
        let extent = match is_text {
            true => format!("{} lines", offers.line_count),
            false => format!("{} bytes that are not text", self.printed_bytes),
        };
        let mut notes = Vec::from([format!("{}, {extent}", self.exit)]);
        notes.extend(self.warning.clone());
        notes.extend(self.against.map(|id| format!("+ is new since {id} passed")));
        notes.extend(self.id.map(|id| match is_text {
            true => format!("more: cairn cas read {id} --grep RE, or --start-line N"),
            false => format!("all of it: cairn cas get {id} FILE"),
        }));
        let mut trailer = format!("[cairn: {}", notes.join("; "));
        trailer.truncate(trailer.floor_char_boundary(budget - 2));
        trailer += "]\n";
        if self.exit == Exit::Status(0) {
            offers.calm_down();
        }
        let room = if is_text { budget - trailer.len() } else { 0 };
        Ok(render(&[(String::new(), offers)], room).0 + &trailer)
    }
}
