//! Keeping the latest checkpoint within the quota, since that one cannot give way.

use crate::{
    engine::{
        limits::{KIB, MIB},
        task::Context,
        tuning::Retention,
    },
    snapshot::directory::{GitStatus, Seen, SkipReason},
    timeline::Timeline,
};

pub const SMALL_FILE_BYTES: u64 = 256 * KIB as u64;
/// More than is ever read and not yet written.
const IN_FLIGHT_BYTES: u64 = 16 * MIB as u64;
/// After a flood has used up the room for new files, each checkpoint still takes so many small ones.
const RESERVED_FILES: usize = 16;

/// What the last checkpoint made of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Past {
    /// It was in it, or an edit names it.
    Established,
    Refused,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Budget {
    limits: Retention,
    held_bytes: u64,
    recent_bytes: u64,
    admitted_bytes: u64,
    reserved_files: usize,
}

impl Budget {
    pub fn new(cx: &Context, timeline: &Timeline) -> Self {
        Self {
            limits: cx.tuning().retention,
            held_bytes: timeline.weighed_bytes + timeline.added_bytes,
            recent_bytes: timeline.recent_bytes,
            admitted_bytes: 0,
            reserved_files: RESERVED_FILES,
        }
    }

    /// Counts what an earlier pass of the same checkpoint has stored.
    pub fn spend(&mut self, stored_bytes: u64) {
        self.held_bytes += stored_bytes;
    }

    /// Large new files are refused first, so that a flood of them leaves room for source code and for the last day's
    /// turns.
    pub fn refusal(&mut self, file: &Seen, past: Past, stored_bytes: u64) -> Option<SkipReason> {
        let (size, status) = (file.stat().map_or(0, |stat| stat.stamp.size), file.status);
        match status {
            GitStatus::Ignored if size > self.limits.ignored_bytes => {
                return Some(SkipReason::OverIgnoredLimit);
            }
            GitStatus::Tracked | GitStatus::Untracked if size > self.limits.file_bytes => {
                return Some(SkipReason::TooLarge);
            }
            _ => {}
        }
        let is_small = size <= SMALL_FILE_BYTES;
        let (sixteenths, spared_bytes) =
            match (is_small, past == Past::Established || status == GitStatus::Tracked) {
                (true, true) => (15, 0),
                (true, false) | (false, true) => (12, 0),
                (false, false) => (10, self.recent_bytes),
            };
        let used_bytes = self.held_bytes + self.admitted_bytes.min(stored_bytes + IN_FLIGHT_BYTES) + size;
        let fits = |bytes: u64, sixteenths: u64| bytes <= self.limits.quota_bytes / 16 * sixteenths;
        if !fits(used_bytes + spared_bytes, sixteenths) {
            let is_source = is_small && past == Past::Unknown && status == GitStatus::Untracked;
            let is_slight = size <= self.limits.quota_bytes / 16 / RESERVED_FILES as u64;
            if !is_source || !is_slight || self.reserved_files == 0 || !fits(used_bytes, 14) {
                return Some(SkipReason::OverQuota);
            }
            self.reserved_files -= 1;
        }
        self.admitted_bytes += size;
        None
    }
}
