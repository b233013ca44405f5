//! Keeping the latest checkpoint within the quota, since that one cannot give way.

use crate::{
    engine::{
        limits::{CHECKPOINT_FILE_BYTES, KIB, MIB},
        task::Context,
    },
    snapshot::directory::SkipReason,
    timeline::Timeline,
};

pub const SMALL_FILE_BYTES: u64 = 256 * KIB as u64;
/// More than is ever read and not yet written.
const IN_FLIGHT_BYTES: u64 = 16 * MIB as u64;

#[derive(Clone, Copy)]
pub struct Budget {
    quota_bytes: u64,
    held_bytes: u64,
    recent_bytes: u64,
    admitted_bytes: u64,
}

impl Budget {
    pub fn new(cx: &Context, timeline: &Timeline) -> Self {
        Self {
            quota_bytes: cx.tuning().retention.quota_bytes,
            held_bytes: timeline.weighed_bytes + timeline.added_bytes,
            recent_bytes: timeline.recent_bytes,
            admitted_bytes: 0,
        }
    }

    /// Large new files are refused first, so that a flood of them leaves room for source code and for the last day's
    /// turns. A file is established if git tracks it, or it is small and was in the last checkpoint.
    pub fn refusal(&mut self, size: u64, is_established: bool, stored_bytes: u64) -> Option<SkipReason> {
        if size > CHECKPOINT_FILE_BYTES {
            return Some(SkipReason::TooLarge);
        }
        let (sixteenths, spared_bytes) = match (size <= SMALL_FILE_BYTES, is_established) {
            (true, true) => (13, 0),
            (true, false) | (false, true) => (12, 0),
            (false, false) => (10, self.recent_bytes),
        };
        let spent_bytes = self.admitted_bytes.min(stored_bytes + IN_FLIGHT_BYTES);
        if self.held_bytes + spared_bytes + spent_bytes + size > self.quota_bytes / 16 * sixteenths {
            return Some(SkipReason::OverQuota);
        }
        self.admitted_bytes += size;
        None
    }
}
