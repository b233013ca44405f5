//! Each hook announces itself with an empty file, and removes that once its checkpoint is durable. So a kill or a full
//! disk leaves a trace, and hooks that run at once take their checkpoints in the order in which they were called.

use alloc::{format, string::String, vec::Vec};
use core::{ops::Range, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{Cause, Gap, Moment, Result, TimelineError};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, LockMode, Place},
        hash::Hash,
        json,
        path::RelPath,
        task::{Context, Held},
    },
    project::Worktree,
    store::{self, layout, make_directory},
};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const SILENT_WAIT: Duration = Duration::from_millis(500);

/// All of it is in the file's name, which a full disk still has room for.
#[derive(Clone)]
pub struct Attempt {
    /// The hash of the worktree's path, since its project may not be registered yet.
    place: Hash,
    pub at: Timestamp,
    pub moment: Moment,
    /// As [`mark_of`] gives it.
    pub conversation: String,
    random: String,
    pub cause: Cause,
    /// Whether another process began it. This alone is not in the name.
    pub takes_over: bool,
}

fn key(top: &RelPath) -> Hash {
    Hash::of(top.as_bytes())
}

pub fn mark_of(conversation: &str) -> String {
    format!("{:.12}", Hash::of(conversation.as_bytes()))
}

fn word(value: impl Serialize) -> String {
    json::to_string(&value).replace('"', "")
}

fn from_word<T: DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

impl Attempt {
    pub fn new(cx: &Context, worktree: &Worktree, at: Timestamp, moment: Moment, conversation: &str) -> Self {
        let (conversation, random) = (mark_of(conversation), cx.random_name());
        Self {
            place: key(&worktree.top.path),
            at,
            moment,
            conversation,
            random,
            cause: Cause::Unfinished,
            takes_over: false,
        }
    }

    fn file(&self) -> Place {
        let Self { place, at, moment, conversation, random, cause, .. } = self;
        let (at, moment, cause) = (at.as_nanosecond(), word(moment), word(cause));
        layout::attempts().child(format!("{place}.{at}.{moment}.{conversation}.{random}.{cause}"))
    }

    fn parse(name: &[u8]) -> Option<Self> {
        let parts = Vec::from_iter(str::from_utf8(name).ok()?.split('.'));
        let [place, at, moment, conversation, random, cause] = parts[..] else { return None };
        Some(Self {
            place: Hash::from_canonical(place.as_bytes())?,
            at: Timestamp::from_nanosecond(at.parse().ok()?).ok()?,
            moment: from_word(moment)?,
            conversation: conversation.into(),
            random: random.into(),
            cause: from_word(cause)?,
            takes_over: false,
        })
    }

    fn rank(&self) -> (Timestamp, &str) {
        (self.at, &self.random)
    }

    /// Whether this one goes on with what `other` began.
    pub fn continues(&self, other: &Self) -> bool {
        self.takes_over
            && self.at == other.at
            && self.conversation == other.conversation
            && self.random != other.random
    }

    pub fn gap(&self) -> Gap {
        Gap { at: self.at, moment: self.moment, cause: self.cause, count: 1 }
    }

    pub fn removal(&self) -> Change {
        Change::Remove { place: self.file() }
    }

    /// The lock says that its hook is alive. The file has it before it gets its name.
    pub async fn announce(&self, cx: &Context) -> Result<Held> {
        if store::check(cx).await?.is_none() {
            store::prepare(cx).await?;
        }
        let staged = layout::stream_file(cx);
        let lock = cx.try_lock(&staged, LockMode::Exclusive).await?.ok_or(IoError::AlreadyExists)?;
        cx.apply([make_directory(layout::attempts()), Change::Replace { from: staged, to: self.file() }])
            .await?;
        Ok(lock)
    }

    /// A hook that is interrupted within `period` of its call is handing over to another process. Until that one has
    /// announced itself, the hooks behind it would take this attempt for a failed one, and go first.
    pub async fn wait_for_successor(&self, cx: &Context, period: Range<Duration>) -> IoResult<()> {
        let is_successor = |other: Self| Self { takes_over: true, ..other }.continues(self);
        while period.contains(&cx.now().await?.duration_since(self.at).unsigned_abs())
            && !all(cx).await?.into_iter().filter(|other| other.place == self.place).any(is_successor)
        {
            cx.sleep(FIRST_PAUSE).await?;
        }
        Ok(())
    }

    pub async fn fail(&self, cx: &Context, cause: Cause) {
        cx.apply_regardless(&[Change::Replace {
            from: self.file(),
            to: Self { cause, ..self.clone() }.file(),
        }])
        .await;
    }
}

/// Of every project, oldest first.
pub async fn all(cx: &Context) -> IoResult<Vec<Attempt>> {
    let names = cx.names(&layout::attempts()).await?;
    let mut attempts = Vec::from_iter(names.iter().filter_map(|name| Attempt::parse(name)));
    attempts.sort_by(|a, b| a.rank().cmp(&b.rank()));
    Ok(attempts)
}

pub async fn of(cx: &Context, top: &RelPath) -> IoResult<Vec<Attempt>> {
    Ok(all(cx).await?.into_iter().filter(|attempt| attempt.place == key(top)).collect())
}

/// Locks the timeline once no hook that was called before `own` is still alive. Also returns those that have failed.
pub async fn wait_in_line(
    cx: &Context,
    worktree: &Worktree,
    own: &Attempt,
    patience: Duration,
) -> Result<(Held, Vec<Attempt>)> {
    let file = worktree.timeline_file().lock_file();
    let (mut waited, mut pause) = (Duration::ZERO, FIRST_PAUSE);
    loop {
        if let Some(lock) = cx.try_lock(&file, LockMode::Exclusive).await?
            && let Some(failed) = failed_before(cx, worktree, own).await?
        {
            return Ok((lock, failed));
        }
        if waited >= patience {
            return Err(TimelineError::Busy);
        }
        if waited < SILENT_WAIT && waited + pause >= SILENT_WAIT {
            cx.report_wait("waiting for another cairn process to finish a checkpoint");
        }
        cx.sleep(pause).await?;
        (waited, pause) = (waited + pause, LONGEST_PAUSE.min(pause * 2));
    }
}

/// `None` if one of them is still alive.
async fn failed_before(cx: &Context, worktree: &Worktree, own: &Attempt) -> IoResult<Option<Vec<Attempt>>> {
    let list = async || {
        let mut earlier = of(cx, &worktree.top.path).await?;
        earlier.retain(|attempt| attempt.rank() < own.rank() || own.continues(attempt));
        IoResult::Ok(earlier)
    };
    let earlier = list().await?;
    for attempt in earlier.iter().filter(|attempt| attempt.cause == Cause::Unfinished) {
        if cx.try_lock(&attempt.file(), LockMode::Shared).await?.is_none() {
            return Ok(None);
        }
    }
    // One may have handed its work over since it was listed.
    let has_successor = !earlier.is_empty() && list().await?.len() > earlier.len();
    Ok((!has_successor).then_some(earlier))
}
