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
    list::{KeptKind, Listing},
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
        tree::{Built, TreeError},
    },
    stash::{CHECKPOINT_TOOL, Record, StashError, StashId, custom, lookup, save::publish, source::Source},
    store::{
        Writing,
        pack::{PackWriter, Packs},
    },
    timeline::{Checkpoint, Point, TimelineError, Turn, coverage::Coverage},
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
    /// What a turn changed.
    Turn(Turn),
    /// All the files at one point of a timeline.
    Checkpoint {
        point: Point,
        label: String,
        checkpoint: Checkpoint,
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

/// Which of a checkpoint's ignored files a reader gets. They are kept only to be put back.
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
            What::Turn(turn) => Point::After(turn.number).to_string(),
            What::Checkpoint { point, .. } => point.to_string(),
            What::Note { name, .. } => name.clone(),
            What::Blob { hash, .. } => hash.to_string(),
        }
    }

    /// The files of a stash, a run or a checkpoint. The caller holds the store's lock.
    pub async fn snapshot(&self, cx: &Context, ignored: Ignored<'_>) -> Result<Snapshot> {
        let snapshot = match &self.what {
            What::Stash(record) => return Ok(record.snapshot()),
            What::Run { file, .. } => {
                let root = file.root(cx).await?;
                Snapshot {
                    kind: Some(TreeKind::File),
                    ..Snapshot::counted(&Packs::open(cx).await?, root).await?
                }
            }
            What::Checkpoint { checkpoint, .. } => self.snapshot_of(cx, checkpoint, ignored).await?,
            What::Turn(_) | What::Note { .. } | What::Blob { .. } => {
                return Err(StashError::NotFound(self.id()).into());
            }
        };
        Ok(Snapshot { saved_at: Some(self.at), ..snapshot })
    }

    async fn snapshot_of(
        &self,
        cx: &Context,
        checkpoint: &Checkpoint,
        ignored: Ignored<'_>,
    ) -> Result<Snapshot> {
        let packs = Packs::open(cx).await?;
        let coverage = Coverage::read(&packs, checkpoint.coverage).await?;
        let asked = match ignored {
            _ if coverage.ignored.is_empty() => None,
            Ignored::RestoredTo(target, _) if self.top.as_ref().is_some_and(|top| top.path == *target) => {
                None
            }
            Ignored::Asked(paths) | Ignored::RestoredTo(_, paths)
                if cx.terms().authority == Authority::Person =>
            {
                Some(paths)
            }
            _ => Some(&[][..]),
        };
        let root = match asked {
            Some(asked) => {
                coverage.without_ignored(&packs, checkpoint.root, asked).await?.finish_unstored(cx)
            }
            None => checkpoint.root,
        };
        Ok(Snapshot {
            kind: Some(TreeKind::Directory),
            rules: coverage.rules,
            skipped: coverage.skipped.into_keys().collect(),
            ..Snapshot::counted(&packs, root).await?
        })
    }

    /// Its record, or the one that [`Self::keep`] would give it, with the id that it has until then.
    pub async fn as_stash(&self, packs: &Packs, snapshot: &Snapshot) -> Result<Rc<Record>> {
        let (name, tool, custom) = match &self.what {
            What::Stash(record) => return Ok(record.clone()),
            What::Run { run, .. } => {
                let exit = run.ending.map(|ending| ("exit", ending.exit.to_string()));
                (self.id(), RUN_TOOL, [Some(("command", run.command.clone())), exit])
            }
            What::Checkpoint { point, label, checkpoint } => {
                let name = match point {
                    Point::After(number) => format!("turn {number}"),
                    Point::Before(number) => format!("before turn {number}"),
                    Point::Step(number, step) => format!("turn {number} step {step}"),
                };
                let ignored = Coverage::read(packs, checkpoint.coverage).await?.ignored.len();
                let label = (!label.is_empty()).then(|| ("label", label.clone()));
                (name, CHECKPOINT_TOOL, [label, Some((custom::IGNORED_LEFT_OUT, ignored.to_string()))])
            }
            What::Turn(_) | What::Note { .. } | What::Blob { .. } => {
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

    /// A stash, for what only a stash can have. A checkpoint or a run is made one, which outlives it.
    pub async fn keep(&self, cx: &Context) -> Result<Rc<Record>> {
        Scope::of_caller(cx).await?.check_change(self.project, self.id())?;
        if let Some(record) = self.stash() {
            return Ok(record.clone());
        }
        let writing = Writing::begin(cx).await?;
        let (snapshot, packs) = (self.snapshot(cx, Ignored::None).await?, Packs::open(cx).await?);
        let mut record = Rc::unwrap_or_clone(self.as_stash(&packs, &snapshot).await?);
        // It gets the same id each time.
        let unique = Hash::of(json::to_string(&(&record.source_path, &record.id, record.root)).as_bytes());
        record.id = StashId::new(&record.name, record.created_at, &format!("{unique:.24}"));
        if self.run().is_some_and(|run| run.project.is_none()) {
            record.project = project::home(cx).await?;
        }
        if let Some(made_earlier) = lookup::with_id(cx, &[record.project], record.id.as_str()).await? {
            return Ok(made_earlier);
        }
        if let What::Checkpoint { checkpoint, .. } = &self.what {
            let coverage = Coverage::read(&packs, checkpoint.coverage).await?;
            let tree = coverage.without_ignored(&packs, checkpoint.root, &[]).await?;
            PackWriter::run(&packs, &writing, async |writer| tree.finish(writer).await).await?;
        }
        publish(cx, &writing, &record).await?;
        Ok(record.into())
    }
}
