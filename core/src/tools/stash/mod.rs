//! `fcheap_*`: directory snapshots.

mod analyze;
mod cleanup;
mod connect;
mod diff;
mod docs;
mod drop;
mod info;
mod label;
mod list;
mod manifest;
mod prompts;
mod restore;
mod save;
mod search;
mod sweep;
mod vacuum;

pub(super) use self::list::ID_COMPLETER;
pub use self::{
    analyze::{Analyze, Analyzed},
    cleanup::{Cleaned, Cleanup, Judged},
    connect::{Connect, Connected},
    diff::{Compared, Diff},
    docs::{Docs, DocsAction, Manual},
    drop::{DropMany, DropResult, DropStash, DroppedMany},
    info::{Info, StashResource},
    label::{Expiry, Tag, Tags, Ttl},
    list::{List, StashesResource, Summary, Weighing},
    manifest::Manifest,
    prompts::{FindAcrossStashes, InvestigateStash},
    restore::{RestoreResult, RestoreStash},
    save::{SaveInput, SaveResult, SaveStash},
    search::{Hits, Search},
    sweep::{Removal, Sweep, Swept},
    vacuum::{Vacuum, Vacuumed},
};

pub(super) const ADVICE: &str = "Files and directories: fcheap_save takes a snapshot. For a checkpoint before a risky \
    edit pass `gitignore`; fcheap_diff then shows what changed, and fcheap_restore rolls back and can itself be undone. \
    Save evidence with `index`, so that fcheap_search finds a line in it later and fcheap_connect the code behind it.";
