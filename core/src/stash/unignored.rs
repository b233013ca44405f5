//! What was ignored in a directory until a restore brought back earlier rules. The next restore could not know.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    vec::Vec,
};

use jiff::Timestamp;

use crate::{
    engine::{
        effect::{IoError, IoResult, Place, ask},
        hash::Hash,
        json,
        path::RelPath,
        task::Context,
    },
    project::Fingerprint,
    snapshot::directory::Located,
    store::{
        self, Lock, Writing, layout,
        sealed::{RECORD_BYTES, from_checked_line, to_checked_line},
    },
};

/// Each path, from the top of its project, with the time when it lost its rule.
type Note = BTreeMap<RelPath, Timestamp>;

/// A project has the same note under its path and under its identity, since either may change.
struct Notes {
    files: Vec<Place>,
    /// The way from the project's top to the target.
    directory: RelPath,
    note: Note,
}

pub fn files_of(Fingerprint { path, identity, .. }: &Fingerprint) -> Vec<Place> {
    let keys = [path.absolute()].into_iter().chain(identity.as_ref().map(json::to_string));
    keys.map(|key| layout::unignored().child(format!("{}", Hash::of(key.as_bytes())))).collect()
}

impl Notes {
    async fn read(cx: &Context, target: &Located) -> IoResult<Self> {
        let top = Fingerprint::of(cx, &target.real).await?;
        let files = files_of(&top);
        let mut note = Note::new();
        for file in &files {
            let bytes = cx.read_file(file, RECORD_BYTES).await?;
            note.append(&mut bytes.and_then(|bytes| from_checked_line(&bytes)).unwrap_or_default());
        }
        Ok(Self { files, directory: target.real.strip_prefix(&top.path).unwrap_or_default(), note })
    }
}

/// A stash that was saved after a path lost its rule has had the chance to hold it.
pub async fn since(
    cx: &Context,
    target: &Located,
    saved_at: Option<Timestamp>,
) -> IoResult<BTreeSet<RelPath>> {
    let Notes { directory, note, .. } = Notes::read(cx, target).await?;
    let later = note.iter().filter(|(_, lost_at)| Some(**lost_at) >= saved_at);
    Ok(later.filter_map(|(path, _)| path.strip_prefix(&directory)).collect())
}

/// Adds `paths` durably, and forgets those in `target` that are gone. The caller has its turn there.
pub async fn add(cx: &Context, writing: &Writing, target: &Located, paths: &[RelPath]) -> IoResult<()> {
    if paths.is_empty() {
        return Ok(());
    }
    // Another restore may be at work elsewhere in the project.
    let _lock = Lock::Records.exclusive(cx).await?;
    let (Notes { files, directory, mut note }, now) = (Notes::read(cx, target).await?, cx.now().await?);
    let noted = Vec::from_iter(note.keys().filter_map(|path| path.strip_prefix(&directory)));
    let stats =
        cx.ask(ask::Inspect { places: noted.iter().map(|path| target.place.join(path)).collect() }).await?;
    for (gone, _) in noted.iter().zip(stats).filter(|(_, stat)| *stat == Err(IoError::NotFound)) {
        note.remove(&directory.join(gone));
    }
    note.extend(paths.iter().map(|path| (directory.join(path), now)));
    store::make_durable_directory(cx, layout::unignored()).await?;
    for file in files {
        store::replace_file(cx, writing, file, to_checked_line(&note).into()).await?;
    }
    Ok(())
}
