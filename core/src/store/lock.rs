//! Locks between processes. The kernel releases them when their holder dies.

use core::time::Duration;

use super::layout;
use crate::engine::{
    effect::{IoError, IoResult, LockMode},
    task::{Context, Held},
};

/// What a lock guards. Whoever takes several takes them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Claiming a directory to restore into. No other is taken with it.
    Restores,
    /// One collector at a time.
    Collector,
    /// Writing the search indexes and rewriting the vectors.
    Search,
    /// Shared by whoever stages a file or relies on a pack; exclusive while the collector unlinks.
    Store,
    /// The Evo index, and with it the heads.
    Evo,
    /// Adding, rewriting or removing a stash's record.
    Records,
    /// Changing which projects there are, or where.
    Projects,
}

const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const SILENT_WAIT: Duration = Duration::from_millis(500);

impl Lock {
    /// Those that a reader may need.
    pub const ALL: [Self; 5] = [Self::Collector, Self::Search, Self::Store, Self::Evo, Self::Records];

    pub async fn shared(self, cx: &Context) -> IoResult<Held> {
        self.take(cx, LockMode::Shared).await
    }

    pub async fn exclusive(self, cx: &Context) -> IoResult<Held> {
        self.take(cx, LockMode::Exclusive).await
    }

    async fn take(self, cx: &Context, mode: LockMode) -> IoResult<Held> {
        self.within(cx, mode, Duration::MAX).await?.ok_or(IoError::Cancelled)
    }

    /// Tries for about `patience`. Polling, unlike a blocking call, can be cancelled and ties up
    /// no worker.
    pub async fn within(self, cx: &Context, mode: LockMode, patience: Duration) -> IoResult<Option<Held>> {
        let place = layout::locks().child(self.file_name());
        let (mut waited, mut pause) = (Duration::ZERO, FIRST_PAUSE);
        loop {
            if let Some(held) = cx.try_lock(&place, mode).await? {
                return Ok(Some(held));
            }
            if waited >= patience {
                return Ok(None);
            }
            if waited < SILENT_WAIT && waited + pause >= SILENT_WAIT {
                cx.report_wait(self.reason_to_wait(mode));
            }
            cx.sleep(pause).await?;
            waited += pause;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn reason_to_wait(self, mode: LockMode) -> &'static str {
        match (self, mode) {
            (Self::Collector, _) => "waiting for another cairn process to finish its vacuum or upkeep",
            (Self::Restores, _) => "waiting for another cairn process to begin its restore",
            (Self::Search, _) => "waiting for another cairn process to finish indexing",
            (Self::Store, LockMode::Shared) => "waiting for another cairn process to finish removing packs",
            (Self::Store, LockMode::Exclusive) => {
                "waiting for other cairn processes to finish saving or reading"
            }
            (Self::Projects, _) => "waiting for another cairn process to register a project",
            (Self::Evo, _) => "waiting for another cairn process to finish adding a revision",
            (Self::Records, _) => "waiting for another cairn process to finish changing a stash",
        }
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Collector => "collector",
            Self::Restores => "restores",
            Self::Search => "search",
            Self::Store => "store",
            Self::Evo => "evo",
            Self::Records => "records",
            Self::Projects => "projects",
        }
    }
}
