//! Readings of arguments that several tools share.

use alloc::{format, rc::Rc, string::String, vec::Vec};
use core::{num::NonZeroUsize, ops::Range};

use jiff::Timestamp;

use super::ToolError;
use crate::{
    content::view::Encoding,
    engine::{
        error::Error,
        hash::{Hash, Reference},
        limits::{BUDGET_BYTES, HITS, PATHS_PER_CALL, QUERY_BYTES},
        path::RelPath,
        task::Context,
    },
    kept::{KeptError, Ref, complete_hash},
    project::{OutsideGit, Worktree},
    runs::RunFile,
    snapshot::tree::Selection,
    stash::{KEEP_TAG, Record, StashError, When},
    store::Reading,
    timeline::{TimelineError, caller::Caller},
};

/// All of one, or a start that only one has. A well-formed hash of another length is merely absent.
pub async fn hash(cx: &Context, spelling: &str) -> Result<Hash, KeptError> {
    let whole = complete_hash(cx, spelling).await?;
    let reference = Reference::from_argument(&whole).ok_or_else(|| Error::InvalidHash(spelling.into()))?;
    Ok(reference.hash().ok_or_else(|| Error::NoSuchPrefix(spelling.into()))?)
}

/// The run that an argument names, if it has the form of one and no stash goes by it.
pub async fn run(cx: &Context, argument: &str) -> Result<Option<RunFile>, KeptError> {
    let reference = Ref::parse(cx, argument);
    if !reference.is_run() {
        return Ok(None);
    }
    Ok(reference.resolve(cx, None).await?.run().cloned())
}

/// A stash, for what only a stash can have. A checkpoint or a run is made one.
pub async fn stash(cx: &Context, argument: &str) -> Result<Rc<Record>, KeptError> {
    // With the lock, a checkpoint cannot expire before it is kept.
    let _reading = Reading::begin(cx).await?;
    Ref::parse(cx, argument).resolve(cx, None).await?.keep(cx).await
}

/// The directory that is given, or else the one where the caller works.
pub fn directory(cx: &Context, given: Option<String>) -> String {
    given.or_else(|| cx.home_directory().map(RelPath::absolute)).unwrap_or_else(|| ".".into())
}

/// The project that holds the directory which is given, or else the one where the caller works.
pub async fn worktree(cx: &Context, given: Option<String>) -> Result<Worktree, TimelineError> {
    Worktree::of_argument(cx, &directory(cx, given), OutsideGit::NearestOrItself)
        .await?
        .for_recovery(cx)
        .await
}

/// The same, but an agent that has moved to another worktree of the project works there.
pub async fn workplace(cx: &Context, given: Option<String>) -> Result<Worktree, TimelineError> {
    let is_given = given.is_some();
    let mut worktree = worktree(cx, given).await?;
    if !is_given {
        worktree = Caller::moved_from(cx, &worktree).await?.unwrap_or(worktree);
    }
    worktree.locate(cx).await?;
    Ok(worktree)
}

/// The times from `since` until `before`. Each is a duration ago, or a date.
pub fn period(
    since: &Option<String>,
    before: &Option<String>,
    now: Timestamp,
) -> Result<Range<Timestamp>, StashError> {
    let time = |when: &Option<String>| {
        when.as_deref().filter(|when| !when.trim().is_empty()).map(|when| When::cutoff(when, now)).transpose()
    };
    Ok(time(since)?.unwrap_or(Timestamp::MIN)..time(before)?.unwrap_or(Timestamp::MAX))
}

pub fn cursor<T>(
    cursor: &Option<String>,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, ToolError> {
    let Some(cursor) = cursor else { return Ok(None) };
    let why = "`cursor` is not a `next_cursor` of this call; leave it out to start again";
    parse(cursor).map(Some).ok_or_else(|| ToolError::invalid_arguments(why))
}

/// A path inside a stash.
pub fn inner_path(spelling: &str) -> Result<RelPath, StashError> {
    RelPath::from_spelling(spelling).ok_or_else(|| StashError::InvalidPath(spelling.into()))
}

pub fn few(list: Vec<String>) -> Result<Vec<String>, StashError> {
    if list.len() > PATHS_PER_CALL { Err(StashError::TooManyPaths) } else { Ok(list) }
}

pub fn selection(paths: Vec<String>) -> Result<Selection, StashError> {
    few(paths)?.iter().map(|path| inner_path(path)).collect::<Result<_, _>>().map(Selection)
}

pub fn query(text: &str) -> Result<&str, ToolError> {
    if text.len() > QUERY_BYTES {
        return Err(ToolError::invalid_arguments(format!(
            "a query or pattern may have {QUERY_BYTES} bytes; keep its telling part"
        )));
    }
    Ok(text)
}

pub fn budget(bytes: Option<NonZeroUsize>) -> Result<Option<usize>, ToolError> {
    match bytes.map(NonZeroUsize::get) {
        Some(bytes) if !BUDGET_BYTES.contains(&bytes) => Err(ToolError::invalid_arguments(format!(
            "`budget` is in bytes, from {} to {}",
            BUDGET_BYTES.start(),
            BUDGET_BYTES.end()
        ))),
        budget => Ok(budget),
    }
}

pub fn keep_tag(tag: &Option<String>) -> &str {
    tag.as_deref().unwrap_or(KEEP_TAG)
}

pub fn hits(limit: Option<NonZeroUsize>, default: usize) -> usize {
    limit.map_or(default, NonZeroUsize::get).min(HITS)
}

/// By any of the labels that browsers know.
pub fn encoding(label: &Option<String>) -> Result<Option<&'static Encoding>, ToolError> {
    let Some(label) = label else { return Ok(None) };
    let spellings = [label.clone(), label.replace('_', "-"), label.replace('-', "")];
    match spellings.iter().find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes())) {
        None => Err(ToolError::invalid_arguments(format_args!(
            "{label:?} is no `encoding` that cairn knows; some are utf-16le, latin1, windows-1251, gbk, shift_jis and euc-kr"
        ))),
        encoding => Ok(encoding),
    }
}
