//! Locks between processes. The kernel releases them when their holder dies.

use core::time::Duration;

use super::layout;
use crate::{
    effect::{IoResult, LockMode, ask},
    task::{Context, Held},
};

/// What a lock guards. Whoever takes several takes them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// One collector at a time.
    Collector,
    /// Writing the search indexes and rewriting the vectors.
    Search,
    /// Shared by whoever stages a file or relies on a pack; exclusive while the collector unlinks.
    Store,
    /// The Evo index, and with it the heads.
    Evo,
    /// Rewriting or removing a stash's record.
    Records,
}

const FIRST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

impl Lock {
    pub const ALL: [Self; 5] = [Self::Collector, Self::Search, Self::Store, Self::Evo, Self::Records];

    pub async fn shared(self, cx: &Context) -> IoResult<Held> {
        self.take(cx, LockMode::Shared).await
    }

    pub async fn exclusive(self, cx: &Context) -> IoResult<Held> {
        self.take(cx, LockMode::Exclusive).await
    }

    async fn take(self, cx: &Context, mode: LockMode) -> IoResult<Held> {
        loop {
            if let Some(held) = self.within(cx, mode, Duration::MAX).await? {
                return Ok(held);
            }
        }
    }

    /// Tries for about `patience`. Polling, unlike a blocking call, can be cancelled and ties up
    /// no worker.
    pub async fn within(self, cx: &Context, mode: LockMode, patience: Duration) -> IoResult<Option<Held>> {
        let place = layout::locks().child(self.file_name());
        let (mut waited, mut pause) = (Duration::ZERO, FIRST_PAUSE);
        loop {
            if let Some(handle) = cx.ask(ask::TryLock { place: place.clone(), mode }).await?? {
                return Ok(Some(cx.hold(handle)));
            }
            if waited >= patience {
                return Ok(None);
            }
            cx.sleep(pause).await?;
            waited += pause;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Collector => "collector",
            Self::Search => "search",
            Self::Store => "store",
            Self::Evo => "evo",
            Self::Records => "records",
        }
    }
}
