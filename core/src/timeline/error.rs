//! What can go wrong with a timeline.

use alloc::string::String;

use displaydoc::Display;

use super::{Point, blame::Unblamed, commit::Refusal};
use crate::{
    content::text::LineRange,
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        path::RelPath,
    },
    git::GitError,
    snapshot::{directory::FileError, restore::RestoreError, tree::TreeError},
};

pub type Result<T> = core::result::Result<T, TimelineError>;

#[derive(Debug, Display)]
pub enum TimelineError {
    #[displaydoc("{0}")]
    File(FileError),
    #[displaydoc("{0}")]
    Restore(RestoreError),
    #[displaydoc("{0}; `--files-only` takes back the files without git")]
    Git(GitError),
    #[displaydoc(
        "nothing was changed, because git's index is locked; wait for the git command that is running, or remove the `index.lock` that a killed one has left"
    )]
    GitIsBusy,
    #[displaydoc(
        "a home directory, `/` or the like is no project, and gets no checkpoints; work in a directory below it. If the project was deleted, make its directory again and run this there"
    )]
    TooWide,
    #[displaydoc(
        "this project holds cairn's store or configuration, and so gets no checkpoints; keep the store outside it"
    )]
    HoldsStore,
    #[displaydoc("the top of this project is above the granted directory; grant it with `--root DIR`")]
    TopNotGranted,
    #[displaydoc(
        "this project has no checkpoints in this store, or they have expired; `cairn init` sets them up, and `cairn checkpoint` takes one"
    )]
    NoCheckpoints,
    #[displaydoc(
        "{0:?} is no turn or step; give one as the timeline shows it: 12, 12.3, or 12^ for the time before 12"
    )]
    InvalidPoint(String),
    #[displaydoc("there is no turn {0} yet; the timeline lists them")]
    NoSuchTurn(u64),
    #[displaydoc(
        "turn {0} has expired, or has given way to `checkpoint_quota`; the timeline lists those that are kept"
    )]
    Expired(u64),
    #[displaydoc("{0} is no step that is still kept; `cairn timeline --steps` lists them")]
    NoSuchStep(Point),
    #[displaydoc("{0} is a moment, and not a change; give a turn or a step, or use `cairn rewind {0}`")]
    NotAChange(Point),
    #[displaydoc("{0} is the first checkpoint, and nothing is known of the time before it")]
    First(Point),
    #[displaydoc("no turn of an agent is left to undo; to undo another, give its number from the timeline")]
    NothingToUndo,
    #[displaydoc(
        "this conversation has nothing left to take back; to undo another's turn, give its number as `turn`. The newest are {0}"
    )]
    NotTheCallers(String),
    #[displaydoc(
        "nothing was changed, because cairn cannot tell which conversation is asking; give the number of your turn as `turn`. The newest of each are {0}"
    )]
    UnknownCaller(String),
    #[displaydoc("nothing was changed, because the undo would no longer do what was shown; look at it again")]
    Outdated,
    #[displaydoc(
        "nothing was changed, because {0:?} is in the way of a file that is to come back; undo that too, or move it"
    )]
    InTheWayOfDiscard(RelPath),
    #[displaydoc("there is no undo or rewind to take back")]
    NothingToRedo,
    #[displaydoc("turn {0} is of no agent's conversation; the timeline says whose each turn is")]
    NoConversation(u64),
    #[displaydoc("{0:?} cannot be blamed: {1}")]
    NotBlamed(RelPath, Unblamed),
    #[displaydoc("no turn has changed anything yet")]
    NothingToShow,
    #[displaydoc("no agent has had a conversation here yet")]
    NothingToRecap,
    #[displaydoc("{0} did not change {1:?}; `cairn show {0} --stat` lists what it did")]
    Untouched(Point, RelPath),
    #[displaydoc(
        "{0} has no change left in lines {2} of {1:?}, counted as the file is now; `cairn blame` shows whose each line is"
    )]
    UntouchedLines(Point, RelPath, LineRange),
    #[displaydoc("{0:?} is no text whose lines can go back one by one; give it without lines")]
    NoLines(RelPath),
    #[displaydoc(
        "lines {1} of {0:?} have replaced others as one piece, and go back only together; name them all"
    )]
    Indivisible(RelPath, LineRange),
    #[displaydoc("{0:?} is no turn or range of turns; give one such as 12, 3..9 or 3..")]
    InvalidRange(String),
    #[displaydoc(
        "{0:?} is no conversation; give the number of one of its turns, or its letters in the timeline"
    )]
    NoSuchConversation(String),
    #[displaydoc("no turn that is kept has changed something there; `cairn timeline` lists them")]
    NoneChosen,
    #[displaydoc("nothing has changed since {0}; give an earlier point as --good")]
    NothingSince(Point),
    #[displaydoc(
        "cannot run {0:?}: {1}. For a line of shell, use `-- sh -c '…'`. A copy has no build output, so have the command build, or use --in-place"
    )]
    NotStarted(String, IoError),
    #[displaydoc("the project could not be put as it was at {0}; `cairn rewind {0} --dry-run` says why")]
    NotRewound(Point),
    #[displaydoc("the project is not back at the present: {1}. `cairn rewind {0}` brings it back")]
    NotBack(Point, String),
    #[displaydoc("{0}")]
    NotCommitted(Refusal),
    #[displaydoc("{0:?} is outside the project")]
    OutsideProject(String),
    #[displaydoc(
        "nothing was changed, because git went from {from} to {to}, and a change of branch is not undone as if it were edits. Undo the agent's whole turn that switched, with its refs, or go back with `git switch`"
    )]
    Switched { from: String, to: String },
    #[displaydoc(
        "nothing was changed, because {0:?} is in the way and no checkpoint holds it as it is now; move it aside, or try again"
    )]
    Uncaptured(RelPath),
    #[displaydoc(
        "another cairn process has been at work on this project's timeline for minutes; it may be stopped"
    )]
    Busy,
}

wraps!(TimelineError: File(FileError, Error, IoError, TreeError), Restore(RestoreError), Git(GitError), NotCommitted(Refusal));

impl TimelineError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::File(error) => error.kind(),
            Self::Restore(error) => error.kind(),
            Self::Git(GitError::Unreadable(error)) => error.into(),
            Self::Git(_) | Self::NotStarted(..) | Self::NotBack(..) | Self::NotRewound(_) => ErrorKind::Io,
            Self::TooWide | Self::HoldsStore | Self::TopNotGranted | Self::Switched { .. } => {
                ErrorKind::Refused
            }
            Self::InvalidPoint(_)
            | Self::UnknownCaller(_)
            | Self::NotAChange(_)
            | Self::First(_)
            | Self::NoConversation(_)
            | Self::NotBlamed(..)
            | Self::NothingSince(_)
            | Self::Indivisible(..)
            | Self::NoLines(_)
            | Self::InvalidRange(_)
            | Self::OutsideProject(_) => ErrorKind::Invalid,
            Self::NoCheckpoints
            | Self::NoSuchTurn(_)
            | Self::Expired(_)
            | Self::NoSuchStep(_)
            | Self::NothingToUndo
            | Self::NotTheCallers(_)
            | Self::NothingToRedo
            | Self::NothingToShow
            | Self::NothingToRecap
            | Self::NoSuchConversation(_)
            | Self::NoneChosen
            | Self::UntouchedLines(..)
            | Self::Untouched(..) => ErrorKind::NotFound,
            Self::NotCommitted(_)
            | Self::Uncaptured(_)
            | Self::GitIsBusy
            | Self::Outdated
            | Self::InTheWayOfDiscard(_)
            | Self::Busy => ErrorKind::Conflict,
        }
    }
}

/// What the store has lost counts as not there, since a checkpoint must be possible without the one before it.
pub(super) fn unless_damaged<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    outcome.or_else(|error| if error.kind() == ErrorKind::Damaged { Ok(None) } else { Err(error) })
}
