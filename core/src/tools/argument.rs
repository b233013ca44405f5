//! Readings of arguments that several tools share.

use alloc::{format, string::String, vec::Vec};

use super::ToolError;
use crate::{
    content::view::Encoding,
    engine::{
        error::Error,
        hash::{Hash, Reference},
        limits::{BUDGET_BYTES, PATHS_PER_CALL, QUERY_BYTES},
        path::RelPath,
        task::Context,
    },
    snapshot::tree::Selection,
    stash::StashError,
    store::prefix,
};

/// All of one, or a start that only one has. A well-formed hash of another length is merely absent.
pub async fn hash(cx: &Context, spelling: &str) -> Result<Hash, Error> {
    let whole = prefix::complete(cx, spelling).await?;
    let reference = Reference::from_argument(&whole).ok_or_else(|| Error::InvalidHash(spelling.into()))?;
    reference.hash().ok_or_else(|| Error::NoSuchPrefix(spelling.into()))
}

/// Zero and below mean "not given".
pub fn count(number: i64) -> Option<usize> {
    usize::try_from(number).ok().filter(|count| *count > 0)
}

/// An empty string means "not given".
pub fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn cursor<T>(cursor: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, ToolError> {
    if cursor.is_empty() {
        return Ok(None);
    }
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

/// In bytes. Zero means "not given".
pub fn budget(bytes: i64) -> Result<Option<usize>, ToolError> {
    match count(bytes) {
        Some(bytes) if !BUDGET_BYTES.contains(&bytes) => Err(ToolError::invalid_arguments(format!(
            "`budget` is in bytes, from {} to {}",
            BUDGET_BYTES.start(),
            BUDGET_BYTES.end()
        ))),
        budget => Ok(budget),
    }
}

pub fn keep_tag(tag: &str) -> &str {
    if tag.is_empty() { crate::stash::KEEP_TAG } else { tag }
}

pub fn hits(limit: i64, default: usize) -> usize {
    count(limit).unwrap_or(default).min(crate::engine::limits::HITS)
}

/// By any of the labels that browsers know.
pub fn encoding(label: &str) -> Result<Option<&'static Encoding>, ToolError> {
    let spellings = [label.into(), label.replace('_', "-"), label.replace('-', "")];
    match spellings.iter().find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes())) {
        None if !label.is_empty() => Err(ToolError::invalid_arguments(format_args!(
            "{label:?} is no `encoding` that cairn knows; some are utf-16le, latin1, windows-1251, gbk, shift_jis and euc-kr"
        ))),
        encoding => Ok(encoding),
    }
}
