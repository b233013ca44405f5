//! Readings of arguments that several tools share.

use alloc::string::String;

use super::ToolError;
use crate::{
    error::Error,
    hash::{Hash, Reference},
};

/// A well-formed hash of another length is merely absent.
pub fn hash(spelling: &str) -> Result<Hash, Error> {
    let reference = Reference::from_argument(spelling).ok_or_else(|| Error::InvalidHash(spelling.into()))?;
    reference.hash().ok_or_else(|| Error::NoSuchHash(spelling.into()))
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
