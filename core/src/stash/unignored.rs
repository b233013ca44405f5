//! What was ignored in a directory until a restore brought back earlier rules. The next restore could not know.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    vec::Vec,
};

use jiff::Timestamp;

use super::{
    record::{from_checked_line, to_checked_line},
    records::RECORD_BYTES,
};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, Place, ask},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    snapshot::directory::Located,
    store::{self, Writing, layout, make_directory},
};

/// Each path, with the time when it lost its rule.
type Note = BTreeMap<RelPath, Timestamp>;

fn note_file(target: &Located) -> Place {
    layout::unignored().child(format!("{}", Hash::of(target.real.as_bytes())))
}

async fn read(cx: &Context, target: &Located) -> IoResult<Note> {
    let bytes = cx.read_file(&note_file(target), RECORD_BYTES).await?;
    Ok(bytes.and_then(|bytes| from_checked_line(&bytes)).unwrap_or_default())
}

/// A stash that was saved after a path lost its rule has had the chance to hold it.
pub async fn since(
    cx: &Context,
    target: &Located,
    saved_at: Option<Timestamp>,
) -> IoResult<BTreeSet<RelPath>> {
    let note = read(cx, target).await?;
    Ok(note.into_iter().filter(|(_, lost_at)| Some(*lost_at) >= saved_at).map(|(path, _)| path).collect())
}

/// Adds `paths` durably, and forgets those that are gone. The caller has its turn at `target`.
pub async fn add(cx: &Context, writing: &Writing, target: &Located, paths: &[RelPath]) -> IoResult<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let (old, now) = (read(cx, target).await?, cx.now().await?);
    let stats =
        cx.ask(ask::Inspect { places: old.keys().map(|path| target.place.join(path)).collect() }).await?;
    let kept = old.into_iter().zip(stats).filter(|(_, stat)| *stat != Err(IoError::NotFound));
    let note =
        Note::from_iter(kept.map(|(noted, _)| noted).chain(paths.iter().map(|path| (path.clone(), now))));
    cx.apply([make_directory(layout::unignored()), Change::Sync { places: Vec::from([layout::own()]) }])
        .await?;
    store::replace_file(cx, writing, note_file(target), to_checked_line(&note).into()).await
}
