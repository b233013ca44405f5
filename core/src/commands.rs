//! The operations that the command line runs.

use crate::{
    boundary::Command,
    share::{Push, VacuumRemote},
    timeline::{commit::CommitTurns, hook::Hook},
    tools::{Operation, cas::*, evo::*, projects::*, remote::*, stash::*, store::*, timeline::*},
};

/// [`Command::new`] is generic, so a crate that calls it compiles all of the operation again. This does not.
pub trait BuiltIn: Operation {
    fn into_command(self) -> Command;
}

macro_rules! built_in {
    ($($operation:ty),* $(,)?) => {$(
        impl BuiltIn for $operation {
            #[inline(never)]
            fn into_command(self) -> Command {
                Command::new(self)
            }
        }
    )*};
}

built_in! {
    AddInput, Digest, LearnBaseline, CasDiff, CasGet, CasList, CasRead, RemoveBlob, WriteBlob,
    EvoAdd, EvoHead, EvoList, EvoLog, EvoMerge, EvoRevision,
    Analyze, Cleanup, Connect, Diff, Docs, DropMany, DropStash, Info, List, RestoreStash, SaveInput, SaveStash, Search, Sweep, Tag, Ttl, Vacuum,
    Bisect, ClearTimeline, CommitTurns, FindProject, ForgetText, Hook, IsOnElsewhere, SwitchHooks, KeepRun, ListRuns, FinishRun, Rewind, ShowTurns, TakeCheckpoint, TimelineBlame, TimelineList, TimelineShow, TimelineStatus, TimelineUndo,
    DropProject, FindStore, ListProjects, RememberStore,
Doctor, DropRemote, Import, Pull, Push, Upkeep, VacuumRemote, Verify,
}
