//! `evo_*`: revision histories.

mod add;
mod head;
mod list;
mod log;
mod merge;
mod revision;

pub use self::{
    add::{EvoAdd, LockArgument},
    head::EvoHead,
    list::EvoList,
    log::{EvoLog, Log},
    merge::{EvoMerge, MergeResult},
    revision::{EvoRevision, Shown as ShownRevision},
};

pub(super) const ADVICE: &str = "Documents that change, such as a plan: evo_add with `subject` and `content`. Pass \
    the result of evo_head as `parents` and `expect_heads`, so that no other agent's edit is lost. evo_merge joins a fork.";
