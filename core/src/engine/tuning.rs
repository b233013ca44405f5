//! Sizes and switches that are no part of any promise.

use alloc::{string::String, vec::Vec};
use core::fmt;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{effect::Base, path::RelPath};

/// The default is what the binary runs with, on a machine of which nothing is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Every batch holds at most this much. With it, the simulator's small trees cross the seams between batches.
    pub largest_batch: Option<usize>,
    /// Below so many directories, a walk lists many levels in one effect.
    pub lists_below_from: usize,
    /// A project with so many files and directories gets a watcher.
    pub watches_from: usize,
    /// The setting `upkeep`. Without it no watcher starts, and a call does at once what it would leave to
    /// `Effect::Upkeep`.
    pub has_upkeep: bool,
    /// The setting `shorten_output`. Without it, hooks make no runs.
    pub shortens_output: bool,
    /// The setting `keep_conversations`. Without it, no prompt or reply is stored, not even as a label.
    pub keeps_conversations: bool,
    pub machine: Machine,
    pub retention: Retention,
    /// The remotes that the driver can reach.
    pub remotes: Vec<RemoteAccess>,
    pub remote_keys: RemoteKeys,
    /// What deriving the key of a new remote takes, in place of the usual. The simulator derives thousands.
    pub key_memory_kib: Option<u32>,
    /// With it, HTTP serves the page of `cairn ui`, whose calls are the person's own.
    pub page: Option<PageAccess>,
}

/// Few trees have more levels, and those that do may have thousands.
const DEEP: usize = 16;

/// Fewer are listed in about a millisecond.
const MANY_ENTRIES: usize = 1000;

impl Default for Tuning {
    fn default() -> Self {
        Self {
            largest_batch: None,
            lists_below_from: DEEP,
            watches_from: MANY_ENTRIES,
            has_upkeep: true,
            shortens_output: true,
            keeps_conversations: true,
            machine: Machine::default(),
            retention: Retention::default(),
            remotes: Vec::new(),
            remote_keys: RemoteKeys::default(),
            key_memory_kib: None,
            page: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageAccess {
    /// It is given to the browser on a command line, which other users can see. So it buys the token only once.
    pub entry_code: String,
    /// The name and text of each file that is served.
    pub files: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteAccess {
    /// From the configuration, or else the address as it was typed.
    pub name: String,
    /// In one spelling, by which a store knows the remote again. No reply shows it.
    pub address: String,
    pub base: Base,
}

/// The keys that may open an encrypted remote, or why they could not be read. The first one makes a new remote.
#[derive(Clone, PartialEq, Eq)]
pub struct RemoteKeys(pub Result<Vec<String>, String>);

impl Default for RemoteKeys {
    fn default() -> Self {
        Self(Ok(Vec::new()))
    }
}

impl fmt::Debug for RemoteKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RemoteKeys")
    }
}

/// How much is kept of what cairn stores by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// For each project.
    pub quota_bytes: u64,
    /// For one file that git sees.
    pub file_bytes: u64,
    /// For the ignored files and the inner repositories of one checkpoint.
    pub ignored_bytes: u64,
    /// For the only copies of what a project's turns have destroyed.
    pub protected_bytes: u64,
    pub step_life: SignedDuration,
    pub turn_life: SignedDuration,
    /// Of a turn's prompt, commands and reply.
    pub text_life: SignedDuration,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |days: i64| SignedDuration::from_hours(24 * days);
        Self {
            quota_bytes: 2 << 30,
            file_bytes: 50 << 20,
            ignored_bytes: 512 << 20,
            protected_bytes: 20 << 30,
            step_life: days(7),
            turn_life: days(30),
            text_life: days(365),
        }
    }
}

/// Where the process runs. Every path starts at `/`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    /// With symlinks resolved.
    pub working_directory: Option<RelPath>,
    /// The system's and the user's, in the order in which git reads them.
    pub git_configs: Vec<RelPath>,
    /// What git takes for `core.excludesFile` unless that is set.
    pub git_ignore: Option<RelPath>,
    /// `GIT_CEILING_DIRECTORIES`, with symlinks resolved. The search for a repository does not go up into them.
    pub git_ceilings: Vec<RelPath>,
    pub store: RelPath,
    pub user: Option<String>,
    /// The directories for temporary files, the preferred one first, with symlinks resolved.
    pub temps: Vec<RelPath>,
}

impl Tuning {
    pub(crate) fn remote(&self, name: &str) -> Option<&RemoteAccess> {
        // People also give it as `list` takes it.
        self.remotes.iter().find(|remote| remote.name == name || name.strip_suffix(':') == Some(&remote.name))
    }

    pub(crate) fn batch(&self, usual: usize) -> usize {
        self.largest_batch.map_or(usual, |largest| largest.min(usual))
    }
}
