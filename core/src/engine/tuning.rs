//! Sizes and switches that are no part of any promise.

use alloc::vec::Vec;

use super::path::RelPath;

/// The default asks of a driver only what every release has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// Every batch holds at most this much. With it, the simulator's small trees cross the seams between batches.
    pub largest_batch: Option<usize>,
    /// Below so many directories, a walk may ask for `Request::ListBelow`.
    pub lists_below_from: Option<usize>,
    /// Whether the driver obeys `Effect::Upkeep`.
    pub has_upkeep: bool,
    /// Whether the driver answers `Request::Describe` and makes `Change::SetOwner`.
    pub has_details: bool,
    /// With it, the driver also has `Base::Machine`.
    pub machine: Option<Machine>,
}

/// Where the process runs. Every path starts at `/`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// With symlinks resolved.
    pub working_directory: Option<RelPath>,
    /// The system's and the user's, in the order in which git reads them.
    pub git_configs: Vec<RelPath>,
    /// What git takes for `core.excludesFile` unless that is set.
    pub git_ignore: Option<RelPath>,
}

impl Tuning {
    pub(crate) fn batch(&self, usual: usize) -> usize {
        self.largest_batch.map_or(usual, |largest| largest.min(usual))
    }
}
