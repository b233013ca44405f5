//! Sizes and switches that are no part of any promise.

/// The default asks of a driver only what every release has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// Every batch holds at most this much. With it, the simulator's small trees cross the seams between batches.
    pub largest_batch: Option<usize>,
    /// Below so many directories, a walk may ask for `Request::ListBelow`.
    pub lists_below_from: Option<usize>,
    /// Whether the driver obeys `Effect::Upkeep`.
    pub has_upkeep: bool,
}

impl Tuning {
    pub(crate) fn batch(&self, usual: usize) -> usize {
        self.largest_batch.map_or(usual, |largest| largest.min(usual))
    }
}
