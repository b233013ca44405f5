//! Writing what an undo has decided for protected paths. It protects what is there first, so that it can be redone.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::ToString,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Change, FileState, Original, Protection, Shape, Threat,
    duplicate::{Job, duplicate},
    inspect_paths,
    keep::Manifest,
    place_of,
};
use crate::{
    engine::{
        effect::{self, IoError, IoResult, Place, Stat, Stopped, ask},
        hash::Hash,
        limits::{MIB, PROTECTED_COPY_BYTES},
        path::RelPath,
        task::{APPLY_BATCH, Context},
    },
    snapshot::{
        directory::is_in_git,
        restore::{Mismatch, Why, waiting_name},
    },
    store::Writing,
    timeline::model::SideEffect,
};

/// A larger file comes back as a link. That costs nothing, but the kept one then changes with it, and gzip refuses it.
pub(super) const COPIED_FILE_BYTES: u64 = 32 * MIB as u64;

/// What a path is, or is to be.
#[derive(Clone, Debug)]
pub struct Content {
    pub state: FileState,
    pub source: Source,
}

/// Where a regular file's bytes are.
#[derive(Clone, Debug)]
pub enum Source {
    File(Place),
    /// A file that has another name still, and so must not be linked.
    Shared(Place),
    Bytes(Bytes),
}

/// For each path from `/` that is to change: what is there, and what is to be.
pub type Goal = BTreeMap<RelPath, (Option<Stat>, Option<Content>)>;

/// It is the same each time, so that an undo clears what a killed one has left.
fn waiting_place(cx: &Context, path: &RelPath) -> Place {
    let digits = blake3::Hash::from_bytes(Hash::of(path.as_bytes()).0).to_hex();
    place_of(cx, &path.parent().child(waiting_name(&digits)))
}

impl Protection {
    /// Returns what could not be written. [`Self::conclude_undo`] must follow.
    pub async fn put_back(&self, writing: &Writing, goal: &Goal) -> IoResult<Vec<Mismatch>> {
        let original = |(path, (stat, _)): (&RelPath, &(Option<Stat>, _))| {
            let stat = stat.as_ref()?;
            Some(Original {
                path: path.clone(),
                state: FileState::of(stat),
                inode: stat.stamp.inode,
                threat: Threat::Unlinked,
            })
        };
        let manifest =
            Manifest { originals: goal.iter().filter_map(original).collect(), ..Manifest::default() };
        let unkept = self.fill(writing, &manifest, u64::MAX).await?.into_iter();
        let failed = unkept.map(|slot| (manifest.originals[slot].path.clone(), Why::Unreadable)).collect();
        let mut writer = Writer { cx: self.cx.shielded(), goal, failed };
        writer.run().await?;
        Ok(writer.failed.into_iter().map(|(path, why)| Mismatch { path, why }).collect())
    }

    /// The size of its files that have come back as links, and so take no space of their own.
    pub(super) async fn linked_back_bytes(&self) -> IoResult<u64> {
        let changes = self.changes().await?.unwrap_or_default().into_iter();
        let large = changes.filter_map(|change| Some((change.path, change.before?.0)));
        let large = Vec::from_iter(large.filter(|(_, state)| state.size() > Some(COPIED_FILE_BYTES)));
        let stats = inspect_paths(&self.cx, large.iter().map(|(path, _)| path)).await?;
        let present = stats.into_iter().map(|stat| stat.ok().flatten());
        let back = large
            .iter()
            .zip(present)
            .filter(|((_, state), stat)| stat.as_ref().is_some_and(|it| FileState::of(it) == *state));
        Ok(back.filter_map(|((_, state), _)| state.size()).sum())
    }

    /// Notes what the undo has made of each path.
    pub async fn conclude_undo(
        &self,
        writing: &Writing,
        top: &RelPath,
        goal: &Goal,
    ) -> IoResult<Option<SideEffect>> {
        let (mut changes, mut slots) = (Vec::new(), 0..);
        for ((path, (old, _)), new) in goal.iter().zip(inspect_paths(&self.cx, goal.keys()).await?) {
            let before = old.as_ref().and_then(|old| Some((FileState::of(old), slots.next()?)));
            let Ok(after) = new.map(|stat| stat.as_ref().map(FileState::of)) else { continue };
            if before.as_ref().map(|(state, _)| state) != after.as_ref() {
                changes.push(Change { path: path.clone(), before, after, is_uncertain: false });
            }
        }
        self.conclude(writing, &changes).await.map(|()| self.side_effect(top, &changes))
    }
}

struct Writer<'a> {
    cx: Context,
    goal: &'a Goal,
    failed: BTreeMap<RelPath, Why>,
}

impl Writer<'_> {
    async fn run(&mut self) -> IoResult<()> {
        let (cx, goal) = (&self.cx.clone(), self.goal);
        let at = |path: &RelPath| place_of(cx, path);
        let (mut removals, mut directories, mut modes) = (Vec::new(), Vec::new(), Vec::new());
        for (path, (old, new)) in goal {
            let was_directory = old.as_ref().map(|old| old.kind == effect::Kind::Directory);
            let directory = new.as_ref().filter(|new| new.state.is_directory());
            match was_directory {
                Some(true) if directory.is_none() => {
                    removals.push((path, effect::Change::RemoveDirectory { place: at(path) }))
                }
                Some(false) if new.is_none() || directory.is_some() => {
                    removals.push((path, effect::Change::Remove { place: at(path) }))
                }
                _ => {}
            }
            if let Some(directory) = directory {
                directories.push((path, effect::Change::MakeDirectory { place: at(path), mode: 0o700 }));
                modes.push((path, effect::Change::SetMode { place: at(path), mode: directory.state.mode }));
            }
        }
        removals.reverse();
        modes.reverse();
        self.apply(removals).await?;
        // The directory that they lay in may have gone since, or with them.
        let parents =
            BTreeSet::from_iter(goal.iter().filter(|(_, it)| it.1.is_some()).map(|(path, _)| path.parent()));
        let parents = parents.iter().filter(|parent| !goal.contains_key(*parent));
        let making = parents.map(|parent| effect::Change::MakeDirectory { place: at(parent), mode: 0o777 });
        cx.apply_regardless(&Vec::from_iter(making)).await;
        self.apply(directories).await?;
        self.write_files().await?;
        self.apply(modes).await?;
        // A directory that was only to go, and holds something else by now, just stays.
        self.failed.retain(|path, why| *why != Why::Occupied || goal[path].1.is_some());
        let parents = BTreeSet::from_iter(goal.keys().map(RelPath::parent));
        let parents = parents.iter().filter(|parent| goal.get(*parent).is_none_or(|(_, new)| new.is_some()));
        cx.apply_regardless(&[effect::Change::Sync { places: parents.map(at).collect() }]).await;
        Ok(())
    }

    /// Each is made beside its place, and then takes that in one step.
    async fn write_files(&mut self) -> IoResult<()> {
        let (cx, goal) = (&self.cx.clone(), self.goal);
        let files = goal.iter().filter_map(|(path, (old, new))| Some((path, old, new.as_ref()?)));
        let files = Vec::from_iter(
            files.filter(|(path, _, new)| !new.state.is_directory() && !self.failed.contains_key(*path)),
        );
        let clearing = Vec::from_iter(
            files.iter().map(|(path, ..)| effect::Change::Remove { place: waiting_place(cx, path) }),
        );
        cx.apply_regardless(&clearing).await;
        let mut room = PROTECTED_COPY_BYTES;
        let (mut made, mut jobs, mut duplicated) = (Vec::new(), Vec::new(), Vec::new());
        for (path, _, Content { state, source }) in &files {
            let place = waiting_place(cx, path);
            match (&state.shape, source) {
                (Shape::Symlink(target), _) => {
                    made.push((*path, effect::Change::Symlink { place, target: target.clone() }))
                }
                (_, Source::Bytes(bytes)) => {
                    made.push((
                        *path,
                        effect::Change::Create {
                            place: place.clone(),
                            mode: state.mode,
                            bytes: bytes.clone(),
                        },
                    ));
                    made.push((*path, effect::Change::Sync { places: Vec::from([place]) }));
                }
                (_, Source::File(from) | Source::Shared(from)) => {
                    let size = state.size().unwrap_or(0);
                    let is_cheap = size <= COPIED_FILE_BYTES && size <= room && !is_in_git(path);
                    room -= if is_cheap { size } else { 0 };
                    let is_copied = is_cheap || matches!(source, Source::Shared(_));
                    let threat = if is_copied { Threat::Overwritten } else { Threat::Unlinked };
                    jobs.push(Job { from: from.clone(), to: place, size, threat });
                    duplicated.push(*path);
                }
            }
        }
        self.apply(made).await?;
        for at in duplicate(cx, &jobs, u64::MAX).await? {
            self.failed.insert(
                duplicated[at].clone(),
                Why::Unwritable("its directory is gone, closed or full".into()),
            );
        }
        let take_place = |(path, old, _): &(&RelPath, &Option<Stat>, _)| {
            let (from, to) = (waiting_place(cx, path), place_of(cx, path));
            if old.is_some() {
                effect::Change::Replace { from, to }
            } else {
                effect::Change::Rename { from, to }
            }
        };
        self.apply(files.iter().map(|file| (file.0, take_place(file))).collect()).await?;
        let left = files.iter().filter(|(path, ..)| self.failed.contains_key(*path));
        cx.apply_regardless(&Vec::from_iter(
            left.map(|(path, ..)| effect::Change::Remove { place: waiting_place(cx, path) }),
        ))
        .await;
        Ok(())
    }

    /// It goes on after a change that fails, and makes none for a path that has failed before.
    async fn apply(&mut self, mut changes: Vec<(&RelPath, effect::Change)>) -> IoResult<()> {
        changes.retain(|(path, _)| !self.failed.contains_key(*path));
        let mut rest = changes.as_slice();
        while !rest.is_empty() {
            let batch = &rest[..rest.len().min(APPLY_BATCH)];
            let request = ask::Apply { changes: batch.iter().map(|(_, change)| change.clone()).collect() };
            let mut done = batch.len();
            if let Err(Stopped { index, error }) = self.cx.ask(request).await? {
                let why = if error == IoError::NotEmpty {
                    Why::Occupied
                } else {
                    Why::Unwritable(error.to_string())
                };
                self.failed.entry(batch[index].0.clone()).or_insert(why);
                done = index + 1;
            }
            rest = &rest[done..];
        }
        Ok(())
    }
}
