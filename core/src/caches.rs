//! All that an engine remembers from one call to the next. Each layer has its own part, and `step` ties them together.

use alloc::{rc::Rc, string::String, sync::Arc};
use core::cell::{Cell, OnceCell};

use crate::{
    content::{CheckedBlobs, secrets::Scanner},
    engine::{
        grants::RestoreDirectories,
        hash::HashFunction,
        task::{PerCall, Turns},
    },
    evo::IndexState,
    project::LastProjects,
    search::{EmbedderState, LastCorpora, VectorMirrors},
    share::DerivedKeys,
    stash::records::RememberedRecords,
    store::{
        loose::AddQueue,
        pack::{LastView, UnstoredTrees},
    },
};

#[derive(Default)]
pub struct Caches {
    /// Whether this engine has made sure that the store's directories are there and durable.
    pub is_store_prepared: Cell<bool>,
    /// Whether it has found the store upgraded, and its project's things gathered.
    pub is_store_settled: Cell<bool>,
    /// Calls that arrive together wait for the first to settle it.
    pub settling: Turns,
    /// Commits from the page wait for each other's git.
    pub listening: Turns,
    /// Why it could not be settled, if that may have left the caller's things in another part.
    pub unsettled: PerCall<String>,
    /// Whether the last try failed because the disk is full. Calls then go on, so that they can make room.
    pub lacks_room_to_settle: Cell<bool>,
    /// Set only if the store has today's format.
    pub store_hash: PerCall<HashFunction>,
    /// No store goes back to an earlier format.
    pub is_store_current: Cell<bool>,
    /// One copy of the registry, and what the caller sees of it.
    pub projects: LastProjects,
    /// Those of the last 64 checkpoints that were read without their ignored files.
    pub unstored_trees: UnstoredTrees,
    /// One blob for each call in flight.
    pub add_queue: AddQueue,
    /// At most 32 MiB of the index of packs, and the few packs that it lacks.
    pub packs: LastView,
    /// At most 12 MiB.
    pub checked_blobs: CheckedBlobs,
    pub scanner: OnceCell<Arc<Scanner>>,
    /// The last 4,096.
    pub restore_directories: RestoreDirectories,
    /// One copy of the store's index of revisions.
    pub evo_index: Rc<IndexState>,
    /// A few pages of the list, and one copy of the records once a call has needed them all.
    pub records: RememberedRecords,
    /// The documents of the last two searches.
    pub corpora: LastCorpora,
    /// One copy of the vectors of the configured model.
    pub vectors: VectorMirrors,
    pub embedder: EmbedderState,
    /// One for each encrypted remote.
    pub remote_keys: DerivedKeys,
}
