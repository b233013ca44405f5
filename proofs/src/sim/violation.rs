//! What the simulator checks, by name, so that a test can ask which check failed.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Each call is answered once, unless it is cancelled, and no reply holds the store's path.
    Protocol,
    /// A call fails only for a fault that struck it or a reason that the model knows.
    FailureIsExplained,
    /// A warning names a fault that struck the call, or is one that the model predicts.
    WarningIsExplained,
    /// A read gives the bytes that were stored.
    RightBytes,
    /// A stash holds each file as it was at some moment of the save, and nothing that its rules leave out.
    SaveIsTrue,
    /// A restore changes no file that it should leave, and keeps what it displaces in an undo stash.
    RestoreSpares,
    /// An acknowledged restore is complete. After any other, each file is old or new.
    RestoreIsExact,
    /// A search finds each text that a stash holds, and none of a dropped one.
    SearchFinds,
    HeadsAreCurrent,
    /// What was acknowledged is there, and what was dropped is not.
    AcknowledgedLasts,
    /// All that the store or the remote lists can be read.
    NothingIsDamaged,
    /// A process that only waits for a pipe does not keep the collector out.
    CollectorIsNotHeldOff,
    /// A quiet vacuum frees what was dropped, with no more room than one pack takes.
    SpaceIsFreed,
    /// A hook that ends well has stored the project as it is, and hooks that race leave one step.
    CheckpointIsTrue,
    /// A hook that has announced itself and taken no checkpoint shows as a gap.
    GapIsShown,
    /// No change goes to a turn that has ended.
    TurnIsRight,
    /// An undo takes back no change of anyone else's. It takes back each of the turn's, or names it if it is in doubt.
    ChangeIsWhoseItWas,
    /// An undo or a redo gives the files that the model works out, or the conflict. After a fault, each is old or new.
    UndoIsExact,
    /// What an undo changes, a checkpoint holds.
    UndoLosesNothing,
    /// No reply holds a word of another project, unless the call gave a whole id or hash of that project's.
    ProjectsAreApart,
    /// No reply holds a word of a file that git ignores.
    IgnoredStaysHidden,
    /// A project finds what it has kept, also after a move, and anybody reads that by its whole id or hash.
    OwnIsFound,
    /// Once a project is dropped, no reply and no file of the store holds a word of its runs, blobs or notes.
    ErasedIsGone,
}

#[derive(Debug)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.detail)
    }
}

impl std::error::Error for Violation {}

pub type Verdict<T = ()> = Result<T, Violation>;

impl Check {
    pub fn fails(self, detail: impl fmt::Display) -> Violation {
        Violation { check: self, detail: format!("{detail:#}") }
    }
}

/// Returns a violation of `$check` unless the condition holds.
macro_rules! require {
    ($check:ident, $condition:expr, $($detail:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::sim::Check::$check.fails(format_args!($($detail)+)));
        }
    };
}

pub(super) use require;
