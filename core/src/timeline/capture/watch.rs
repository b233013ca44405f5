//! Asking a project's watcher what has changed, in place of listing every directory.
//!
//! The watcher only advises. A bookmark in the cache says up to which of its tokens the latest checkpoint goes. That token
//! is asked for before any file is read, and stored only once the checkpoint is durable and all its directories are
//! watched. So whatever fails, a change is named again rather than not at all.

use alloc::{collections::BTreeSet, format, vec::Vec};
use core::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        effect::{Change, Heard, IoError, IoResult, Place, Token, ask},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    snapshot::directory::Stamps,
    store::{self, layout, pages::read_cached, sealed},
};

const KIND: &str = "cairn bookmark 1";
const SUFFIX: &str = ".bookmark";

/// A watcher that has not answered in time is left alone this long, so that it does not hold up every hook.
const REST: SignedDuration = SignedDuration::from_secs(5);
/// The clock that stamps files lags by less than this.
const STAMP_LAG: SignedDuration = SignedDuration::from_millis(20);

/// Why a checkpoint is taken, which decides whether a watcher's word is enough.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Hook,
    /// The hook that ends a turn. A check follows in the background.
    TurnEnd,
    /// It must know of all that a turn did, so the word is enough only if the hooks' checkpoints have been checked.
    Undo,
    /// It walks, and so finds what a watcher has missed.
    Check,
}

/// Whether a walk has confirmed what the hooks were told.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Proof {
    #[default]
    Checked,
    Unchecked,
    /// It is unchecked, and a turn has ended.
    Due,
}

#[derive(Serialize, Deserialize)]
struct Bookmark {
    top: RelPath,
    /// Those of the [`Stamps`].
    circumstances: Hash,
    /// `None` until the watcher has answered.
    token: Option<Token>,
    proof: Proof,
    /// When the last walk began.
    walked_at: Timestamp,
    /// When the watcher was last asked.
    asked_at: Timestamp,
    was_silent: bool,
}

impl Bookmark {
    fn file(top: &RelPath) -> Place {
        layout::stat_caches().child(format!("{}{SUFFIX}", Hash::of(top.as_bytes())))
    }

    async fn read(cx: &Context, file: Place) -> IoResult<Option<Self>> {
        Ok(read_cached(cx, file.span(0, usize::MAX)).await?.and_then(|bytes| sealed::unseal(KIND, &bytes)))
    }
}

/// The tops of the worktrees where a turn has ended, and no walk has followed.
pub async fn due_for_check(cx: &Context) -> IoResult<Vec<RelPath>> {
    let mut tops = Vec::new();
    for name in cx.names(&layout::stat_caches()).await? {
        if name.ends_with(SUFFIX.as_bytes())
            && let Some(bookmark) = Bookmark::read(cx, layout::stat_caches().child(name)).await?
            && bookmark.proof == Proof::Due
        {
            tops.push(bookmark.top);
        }
    }
    Ok(tops)
}

/// Makes the next checkpoint of `top` a whole walk.
pub async fn forget(cx: &Context, top: &RelPath) {
    cx.apply_regardless(&[Change::Remove { place: Bookmark::file(top) }, Stamps::removal(top)]).await;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    Absent,
    Answering,
    /// It is there, and has not answered in time.
    Silent,
}

async fn ask_watcher(
    cx: &Context,
    top: &RelPath,
    token: Option<Token>,
) -> IoResult<(Watcher, Option<Heard>)> {
    match cx.ask(ask::ChangedSince { top: top.clone(), token }).await? {
        Ok(Some(heard)) => Ok((Watcher::Answering, Some(heard))),
        Ok(None) => Ok((Watcher::Absent, None)),
        Err(IoError::Cancelled) => Err(IoError::Cancelled),
        Err(_) => Ok((Watcher::Silent, None)),
    }
}

/// One checkpoint's dealings with the watcher.
pub struct Watch {
    occasion: Occasion,
    watcher: Watcher,
    last: Option<Bookmark>,
    next: Bookmark,
    /// What has changed since the last checkpoint, if the watcher knows.
    changed: Option<BTreeSet<RelPath>>,
    has_walked: bool,
}

/// What tells a change that the watcher has missed from one that is new.
pub enum Evidence {
    /// All that it has heard since the last checkpoint.
    Heard(BTreeSet<RelPath>),
    /// It can no longer say, but it had named all the changes of this time.
    Vouched(Range<Timestamp>),
}

impl Watch {
    /// Call it before anything of the project is read.
    pub async fn begin(
        cx: &Context,
        top: &RelPath,
        circumstances: Hash,
        occasion: Occasion,
    ) -> IoResult<Self> {
        let (last, now) = (Bookmark::read(cx, Bookmark::file(top)).await?, cx.now().await?);
        let mut asked_at = now;
        let (watcher, heard) = match &last {
            Some(last) if last.was_silent && now.duration_since(last.asked_at).abs() < REST => {
                asked_at = last.asked_at;
                (Watcher::Silent, None)
            }
            Some(last) if cx.tuning().has_upkeep => {
                ask_watcher(cx, top, last.token.filter(|_| last.circumstances == circumstances)).await?
            }
            _ => (Watcher::Absent, None),
        };
        let next = Bookmark {
            top: top.clone(),
            circumstances,
            token: heard.as_ref().map(|heard| heard.token),
            proof: Proof::Checked,
            walked_at: now,
            asked_at,
            was_silent: watcher == Watcher::Silent,
        };
        Ok(Self {
            occasion,
            watcher,
            last,
            next,
            changed: heard.and_then(|heard| heard.paths),
            has_walked: true,
        })
    }

    fn last_proof(&self) -> Proof {
        self.last.as_ref().map(|last| last.proof).unwrap_or_default()
    }

    /// Whether a hook has taken the watcher's word since the last walk.
    fn was_relied_on(&self) -> bool {
        self.last_proof() != Proof::Checked
    }

    fn is_enough(&self) -> bool {
        match self.occasion {
            Occasion::Hook | Occasion::TurnEnd => true,
            Occasion::Undo => !self.was_relied_on(),
            Occasion::Check => false,
        }
    }

    /// All that has changed, if a walk can be spared.
    pub fn advice(&self) -> Option<&BTreeSet<RelPath>> {
        if self.is_enough() { self.changed.as_ref() } else { None }
    }

    /// Notes that the checkpoint was taken on its advice.
    pub fn rely(&mut self) {
        self.has_walked = false;
        if let Some(last) = &self.last {
            self.next.walked_at = last.walked_at;
        }
        self.next.proof = self.last_proof().max(match self.occasion {
            Occasion::Hook => Proof::Unchecked,
            Occasion::TurnEnd => Proof::Due,
            Occasion::Undo | Occasion::Check => Proof::Checked,
        });
    }

    /// Call it after the checkpoint has been taken. `None` if that cannot have found anything that the watcher missed.
    pub async fn evidence(&self, cx: &Context) -> IoResult<Option<Evidence>> {
        let (Some(last), true) = (&self.last, self.has_walked) else { return Ok(None) };
        if self.changed.is_some()
            && let Some(paths) = ask_watcher(cx, &last.top, last.token).await?.1.and_then(|heard| heard.paths)
        {
            return Ok(Some(Evidence::Heard(paths)));
        }
        let until = last.asked_at.checked_sub(STAMP_LAG).unwrap_or_default();
        Ok(self.was_relied_on().then_some(Evidence::Vouched(last.walked_at..until)))
    }

    /// Call it once the checkpoint is durable. Without `stamps`, it has the directories of the one before. `refused` are
    /// the paths that it has left out, and would take if they changed.
    pub async fn finish(mut self, cx: &Context, stamps: Option<&Stamps>, refused: Vec<RelPath>) {
        let mut is_watched = self.watcher == Watcher::Answering;
        if let Some(stamps) = stamps.filter(|stamps| self.wants_watcher(cx, stamps)) {
            let directories = stamps.entered().cloned().chain(refused).collect();
            is_watched = cx.ask(ask::Watch { top: self.next.top.clone(), directories }).await == Ok(Ok(()));
        }
        let file = Bookmark::file(&self.next.top);
        if !is_watched {
            self.next.token = None;
        }
        if !is_watched && self.watcher != Watcher::Silent {
            cx.apply_regardless(&Vec::from_iter(self.last.map(|_| Change::Remove { place: file }))).await;
            return;
        }
        store::write_cache(cx, file, sealed::seal(KIND, &self.next).into()).await;
        if self.occasion == Occasion::TurnEnd && self.next.proof == Proof::Due {
            cx.request_upkeep();
        }
    }

    fn wants_watcher(&self, cx: &Context, stamps: &Stamps) -> bool {
        match self.watcher {
            Watcher::Answering => true,
            Watcher::Silent => false,
            Watcher::Absent => {
                matches!(self.occasion, Occasion::Hook | Occasion::TurnEnd)
                    && cx.tuning().has_upkeep
                    && stamps.entry_count() >= cx.tuning().watches_from
            }
        }
    }
}
