//! Anything that is kept: a stash, a run, a turn, a checkpoint, a note or a blob.

mod list;
mod reference;

use alloc::{
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use displaydoc::Display;
use jiff::Timestamp;

pub use self::{
    list::{KeptKind, KeptList},
    reference::{Ref, complete_hash},
};
use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        hash::{Hash, Reference},
        json,
        limits::SEARCHED_BLOBS,
        path::RelPath,
        task::{Authority, Context},
    },
    project::{self, Fingerprint, ProjectId, Scope},
    runs::{Run, RunError, RunFile},
    snapshot::{
        Snapshot, TreeKind,
        directory::FileError,
        tree::{Built, Totals, TreeError},
    },
    stash::{CHECKPOINT_TOOL, Record, StashError, StashId, custom, lookup, save::publish, source::Source},
    store::{
        Writing,
        pack::{PackWriter, Packs},
    },
    timeline::{Checkpoint, Point, Timeline, TimelineError, Turn, coverage::Coverage},
};

#[derive(Debug, Display)]
pub enum KeptError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("{0}")]
    Run(RunError),
    #[displaydoc("{0}")]
    Timeline(TimelineError),
    #[displaydoc(
        "the store has over {SEARCHED_BLOBS} blobs; a search for the kind `blob` alone covers them all"
    )]
    ManyBlobs,
}

wraps!(KeptError: Stash(StashError, Error, FileError, IoError, TreeError), Run(RunError), Timeline(TimelineError));

impl KeptError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Run(error) => error.kind(),
            Self::Timeline(error) => error.kind(),
            Self::ManyBlobs => ErrorKind::Invalid,
        }
    }
}

pub type Result<T> = core::result::Result<T, KeptError>;

const RUN_TOOL: &str = "cairn-run";

pub struct Kept {
    pub project: ProjectId,
    pub at: Timestamp,
    /// The top of the worktree, or else the directory, that it is of.
    pub top: Option<Fingerprint>,
    pub what: What,
}

pub enum What {
    Stash(Rc<Record>),
    Run {
        file: RunFile,
        run: Run,
    },
    /// What was said and changed in a turn, and the timeline that has it.
    Turn(Turn, Rc<Timeline>),
    /// All the files at one point of a timeline.
    Checkpoint {
        point: Point,
        /// What the person has called it. A prompt is no part of a checkpoint, which may be pushed.
        label: String,
        checkpoint: Checkpoint,
        latest: Option<Checkpoint>,
    },
    /// One head of a subject. `name` is what the caller can ask for it by.
    Note {
        name: String,
        snapshot: Reference,
    },
    Blob {
        hash: Hash,
        size: u64,
    },
}

/// Which of a snapshot's ignored files a reader gets. They are kept only to be put back.
#[derive(Clone, Copy)]
pub enum Ignored<'a> {
    None,
    /// Those of these paths that a person asks for. A client gets none.
    Asked(&'a [RelPath]),
    /// All, if they go back to where they came from, and otherwise those that are asked for.
    RestoredTo(&'a RelPath, &'a [RelPath]),
}

impl From<Rc<Record>> for Kept {
    fn from(record: Rc<Record>) -> Self {
        let top = record.source.as_ref().map(|source| source.top.clone());
        Self { project: record.project, at: record.created_at, top, what: What::Stash(record) }
    }
}

impl Kept {
    /// `None` if it has gone.
    pub async fn of_run(cx: &Context, file: RunFile) -> Result<Option<Self>> {
        let kept = |run: Run| Self {
            project: file.part(),
            at: run.started_at,
            top: Some(run.top.clone()),
            what: What::Run { file: file.clone(), run },
        };
        Ok(file.read(cx).await?.map(kept))
    }

    pub fn stash(&self) -> Option<&Rc<Record>> {
        if let What::Stash(record) = &self.what { Some(record) } else { None }
    }

    pub fn run(&self) -> Option<&RunFile> {
        if let What::Run { file, .. } = &self.what { Some(file) } else { None }
    }

    /// What a reply calls it where it has the place of a stash.
    pub fn id(&self) -> String {
        match &self.what {
            What::Stash(record) => record.id.to_string(),
            What::Run { file, .. } => file.id().to_string(),
            What::Turn(turn, _) => Point::After(turn.number).to_string(),
            What::Checkpoint { point, .. } => point.to_string(),
            What::Note { name, .. } => name.clone(),
            What::Blob { hash, .. } => hash.to_string(),
        }
    }

    /// The files of a stash, a run or a checkpoint. The caller holds the store's lock.
    pub async fn snapshot(&self, cx: &Context, ignored: Ignored<'_>) -> Result<Snapshot> {
        let mut snapshot = self.whole_snapshot(cx).await?;
        if snapshot.ignored.is_empty() && self.stash().is_some() {
            return Ok(snapshot);
        }
        let asked = match ignored {
            _ if snapshot.ignored.is_empty() => None,
            Ignored::RestoredTo(target, _) if self.is_of(cx, target).await? => None,
            Ignored::Asked(paths) | Ignored::RestoredTo(_, paths)
                if cx.terms().authority == Authority::Person =>
            {
                Some(paths)
            }
            _ => Some(&[][..]),
        };
        let packs = Packs::open(cx).await?;
        if let Some(asked) = asked {
            snapshot.root = snapshot.without_ignored(&packs, asked).await?.finish_unstored(cx);
        }
        let totals = Snapshot::counted(&packs, snapshot.root).await?.totals;
        Ok(Snapshot { totals, saved_at: Some(self.at), ..snapshot })
    }

    /// With its ignored files. Only a stash's has its totals.
    async fn whole_snapshot(&self, cx: &Context) -> Result<Snapshot> {
        match &self.what {
            What::Stash(record) if record.has_unlisted_ignored() => {
                record.snapshot().finding_ignored(&Packs::open(cx).await?).await
            }
            What::Stash(record) => Ok(record.snapshot()),
            What::Run { file, .. } => {
                Ok(Snapshot { kind: Some(TreeKind::File), ..Snapshot::of_tree(file.root(cx).await?) })
            }
            What::Checkpoint { checkpoint, latest, .. } => {
                let packs = Packs::open(cx).await?;
                let mut coverage = Coverage::read(&packs, checkpoint.coverage).await?;
                coverage.ignored.extend(Coverage::ignored_in(&packs, latest.as_ref()).await?);
                Ok(coverage.into_snapshot(checkpoint.root))
            }
            What::Turn(_, _) | What::Note { .. } | What::Blob { .. } => {
                Err(StashError::NotFound(self.id()).into())
            }
        }
    }

    /// Whether its files came from `directory`, wherever that was then.
    pub async fn is_of(&self, cx: &Context, directory: &RelPath) -> Result<bool> {
        Ok(match self.stash() {
            Some(record) => {
                record.source_directory().as_ref() == Some(directory)
                    || record.is_of_directory(&Fingerprint::of(cx, directory).await?, directory)
            }
            None => self.top.as_ref().is_some_and(|top| top.path == *directory),
        })
    }

    /// Its record, or the one that [`Self::keep`] would give it, with the id that it has until then.
    pub fn as_stash(&self, snapshot: &Snapshot) -> Result<Rc<Record>> {
        let (name, tool, custom) = match &self.what {
            What::Stash(record) if record.root == snapshot.root => return Ok(record.clone()),
            What::Stash(record) => {
                let Totals { files: file_count, bytes: total_size, .. } = snapshot.totals;
                return Ok(
                    Record { root: snapshot.root, file_count, total_size, ..Record::clone(record) }.into()
                );
            }
            What::Run { run, .. } => {
                let exit = run.exit().map(|exit| ("exit", exit.to_string()));
                (self.id(), RUN_TOOL, [Some(("command", run.command.clone())), exit])
            }
            What::Checkpoint { point, label, .. } => {
                let name = match point {
                    Point::After(number) => format!("turn {number}"),
                    Point::Before(number) => format!("before turn {number}"),
                    Point::Step(number, step) => format!("turn {number} step {step}"),
                };
                let label = (!label.is_empty()).then(|| ("label", label.clone()));
                (
                    name,
                    CHECKPOINT_TOOL,
                    [label, Some((custom::IGNORED_LEFT_OUT, snapshot.ignored.len().to_string()))],
                )
            }
            What::Turn(_, _) | What::Note { .. } | What::Blob { .. } => {
                return Err(StashError::NotFound(self.id()).into());
            }
        };
        let tree = Built { root: snapshot.root, top: Vec::new(), totals: snapshot.totals };
        Ok(Rc::new(Record {
            name,
            tool: tool.into(),
            custom: custom.into_iter().flatten().map(|(key, value)| (key.into(), value)).collect(),
            kind: snapshot.kind.unwrap_or(TreeKind::Directory),
            rules: snapshot.rules.clone(),
            skipped: snapshot.skipped.iter().cloned().collect(),
            source_path: self.top.as_ref().filter(|_| self.run().is_none()).map(|top| top.path.clone()),
            source: self.top.clone().map(Source::at),
            project: self.project,
            ..Record::new(self.id().try_into()?, self.at, &tree)
        }))
    }

    /// Stores its tree as readers see it, so that its hash names something. It lasts only if something comes to hold it.
    pub async fn store_tree(&self, cx: &Context, writing: &Writing, packs: &Packs) -> Result<()> {
        let whole = self.whole_snapshot(cx).await?;
        if !whole.ignored.is_empty() {
            let tree = whole.without_ignored(packs, &[]).await?;
            PackWriter::run(packs, writing, async |writer| tree.finish(writer).await).await?;
        }
        Ok(())
    }

    /// A stash, for what only a stash can have. A checkpoint or a run is made one, which outlives it.
    pub async fn keep(&self, cx: &Context) -> Result<Rc<Record>> {
        Scope::of_caller(cx).await?.check_change(cx, self.project, self.id())?;
        if let Some(record) = self.stash() {
            return Ok(record.clone());
        }
        let writing = Writing::begin(cx).await?;
        let (snapshot, packs) = (self.snapshot(cx, Ignored::None).await?, Packs::open(cx).await?);
        let mut record = Rc::unwrap_or_clone(self.as_stash(&snapshot)?);
        // It gets the same id each time.
        let unique = Hash::of(json::to_string(&(&record.source_path, &record.id, record.root)).as_bytes());
        record.id = StashId::new(&record.name, record.created_at, &format!("{unique:.24}"));
        if self.run().is_some_and(|run| run.project.is_none()) {
            record.project = project::home(cx).await?;
        }
        if let Some(made_earlier) = lookup::with_id(cx, &[record.project], record.id.as_str()).await? {
            return Ok(made_earlier);
        }
        self.store_tree(cx, &writing, &packs).await?;
        publish(cx, &writing, &record).await?;
        Ok(record.into())
    }
}
