//! Reading git's files wherever they lie, and through symlinks, as the files in a home directory often are.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{GitError, Result};
use crate::engine::{
    effect::{IoError, IoResult, Stat},
    grants::{anywhere, resolve},
    limits::GITIGNORE_BYTES,
    path::RelPath,
    task::Context,
};

/// Git, too, goes on without a file that it may not read.
pub fn means_absent(error: &IoError) -> bool {
    matches!(error, IoError::NotFound | IoError::WrongKind | IoError::PermissionDenied | IoError::BadName)
}

pub fn unless_absent<T>(outcome: IoResult<Option<T>>) -> IoResult<Option<T>> {
    outcome.or_else(|error| if means_absent(&error) { Ok(None) } else { Err(error) })
}

/// Where `path` leads from the directory `start`.
pub async fn follow(cx: &Context, start: &RelPath, path: &[u8]) -> IoResult<Option<RelPath>> {
    if path.is_empty() || path.contains(&0) {
        return Ok(None);
    }
    let start = if path.starts_with(b"/") { &[] } else { start.as_bytes() };
    unless_absent(resolve(cx, &[start, b"/", path].concat(), anywhere).await)
}

pub fn expand_home(cx: &Context, path: &[u8]) -> Vec<u8> {
    match path.strip_prefix(b"~/").zip(cx.settings().home.as_ref()) {
        Some((rest, home)) => [b"/", home.as_bytes(), b"/", rest].concat(),
        None => path.into(),
    }
}

pub async fn inspect(cx: &Context, real: &RelPath) -> IoResult<Option<Stat>> {
    let Some(place) = anywhere(cx, real) else { return Ok(None) };
    unless_absent(cx.inspect(&place).await)
}

pub async fn exists(cx: &Context, real: &RelPath) -> IoResult<bool> {
    Ok(inspect(cx, real).await?.is_some())
}

/// The first `limit` bytes. It fails if the file is there and may not be read.
pub async fn read_strictly(cx: &Context, file: &RelPath, limit: usize) -> IoResult<Option<Bytes>> {
    let Some(place) = anywhere(cx, file) else { return Ok(None) };
    match cx.read_file(&place, limit).await {
        Err(IoError::WrongKind) => {}
        direct => return direct,
    }
    let real = follow(cx, &RelPath::default(), file.as_bytes()).await?;
    let Some(place) = real.and_then(|real| anywhere(cx, &real)) else { return Ok(None) };
    match cx.read_file(&place, limit).await {
        Err(IoError::WrongKind) => Ok(None),
        followed => followed,
    }
}

pub async fn read(cx: &Context, file: &RelPath, limit: usize) -> IoResult<Option<Bytes>> {
    unless_absent(read_strictly(cx, file, limit).await)
}

/// A file of ignore rules or of settings, which is of no use in part.
pub async fn read_rules(cx: &Context, file: &RelPath) -> Result<Option<Bytes>> {
    match read(cx, file, GITIGNORE_BYTES + 1).await? {
        Some(text) if text.len() > GITIGNORE_BYTES => Err(GitError::TooLarge),
        text => Ok(text),
    }
}
