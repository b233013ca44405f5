//! All that a restore is about to replace or remove, and the paths that it creates. From these it can be undone.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;

use super::{Action, RestoreError, Result, goal::directories_above, plan::Plan};
use crate::{
    content::Blob,
    engine::{
        effect::{IoError, Kind, Place, Stat, ask},
        error::Error,
        hash::Hash,
        limits::TREE_BYTES,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::{
            FileError, Found, Walk,
            database::{could_be_database, journals_of},
        },
        save::{self, Options, Stored},
        tree::{Cursor, Entry, Selection},
    },
    store::{
        Writing,
        pack::{Content, PackWriter, Packs, Role, Sink},
    },
};

pub fn decode_paths(bytes: &[u8]) -> BTreeSet<RelPath> {
    bytes.split(|byte| *byte == 0).filter_map(RelPath::new).filter(|path| !path.is_empty()).collect()
}

pub struct Displaced {
    target: Place,
    found: Vec<Found>,
    created: Bytes,
    /// What is ignored only until the restore is done.
    pub unignored: Vec<RelPath>,
}

impl Displaced {
    /// Filling an empty directory needs no undo.
    pub(super) async fn by(cx: &Context, plan: &Plan, target: &Place) -> Result<Option<Self>> {
        if plan.steps.is_empty() || plan.is_target_empty {
            return Ok(None);
        }
        let (created, unignored) = (created_paths(plan).await?, plan.unignored.clone());
        let found = displaced(plan, &rest_of_databases(cx, plan, target).await?);
        Ok(Some(Self { target: target.clone(), found, created, unignored }))
    }

    /// With the directories above them.
    pub fn entries(&self) -> &[Found] {
        &self.found
    }

    /// Stores it durably and reads it back. Also returns the hash of the list of created paths.
    pub async fn store(&self, cx: &Context, writing: &Writing) -> Result<(Stored, Hash)> {
        let attempt = async || {
            let (snapshot, list) = self.write(cx, writing).await?;
            read_back(cx, &snapshot, list).await.map(|()| (snapshot, list))
        };
        // If the store's copy of some file was damaged, reading it has set it aside, and it is now stored afresh.
        match attempt().await {
            Err(RestoreError::Store(Error::Damaged(_)) | RestoreError::Tree(_)) => attempt().await,
            stored => stored,
        }
    }

    async fn write(&self, cx: &Context, writing: &Writing) -> Result<(Stored, Hash)> {
        let (walk, packs) = (Walk::of(cx, self.target.clone(), self.found.clone()), Packs::open(cx).await?);
        let stored = PackWriter::run(&packs, writing, async |writer| {
            let snapshot = save::take(writer, walk, Options { scans: true, ..Options::default() }).await?;
            match snapshot.skipped.first() {
                Some(skipped) => Err(RestoreError::TargetChanged(skipped.path.clone())),
                None => Ok((snapshot, writer.put_bytes(Role::Structure, self.created.clone()).await?)),
            }
        });
        Ok(stored.await?.value)
    }

    /// What was saved must be what is about to go.
    pub async fn check_unchanged(&self, cx: &Context) -> Result<()> {
        let files = Vec::from_iter(self.found.iter().filter(|found| found.stat.kind != Kind::Directory));
        let stats = cx
            .ask(ask::Inspect { places: files.iter().map(|file| self.target.join(&file.path)).collect() })
            .await?;
        for (file, now) in files.iter().zip(stats) {
            match now {
                Ok(stat) if stat == file.stat => {}
                Ok(_) | Err(IoError::NotFound | IoError::WrongKind) => {
                    return Err(RestoreError::TargetChanged(file.path.clone()));
                }
                Err(error) => return Err(FileError::Unreadable(file.path.clone(), error).into()),
            }
        }
        Ok(())
    }
}

/// Each ends in a NUL.
async fn created_paths(plan: &Plan) -> Result<Bytes> {
    let (mut list, mut cursor) = (Vec::new(), plan.written());
    while let Some(batch) = plan.next_written(&mut cursor).await? {
        for Entry { path, .. } in batch {
            if plan.step_at(&path).is_none_or(|step| step.action == Action::Create) {
                list.extend(path.as_bytes().iter().chain(&[0]));
            }
        }
    }
    Ok(list.into())
}

/// The files that stay, of each database that has one which changes. An undo must bring all of them back to one time.
async fn rest_of_databases(cx: &Context, plan: &Plan, target: &Place) -> Result<Vec<Found>> {
    let is_database = |old: &Stat| could_be_database(&old.kind, old.stamp.size);
    let changing =
        plan.steps.iter().filter(|step| step.old.as_ref().is_some_and(is_database)).map(|step| &step.path);
    let files = changing
        .chain(plan.databases.values())
        .flat_map(|path| journals_of(path).into_iter().chain([path.clone()]));
    let paths =
        BTreeSet::from_iter(files.filter(|path| plan.step_at(path).is_none() && !plan.is_given_up(path)));
    let stats = cx.ask(ask::Inspect { places: paths.iter().map(|path| target.join(path)).collect() }).await?;
    let mut found = Vec::new();
    for (path, stat) in paths.into_iter().zip(stats) {
        match stat {
            Ok(stat) if stat.kind == Kind::File => found.push(Found { path, stat }),
            Ok(_) | Err(IoError::NotFound | IoError::WrongKind | IoError::BadName) => {}
            Err(error) => return Err(FileError::Unreadable(path, error).into()),
        }
    }
    Ok(found)
}

/// What the steps replace or remove, `more`, and the directories above it.
fn displaced(plan: &Plan, more: &[Found]) -> Vec<Found> {
    let mut old =
        BTreeMap::from_iter(plan.steps.iter().filter_map(|step| Some((&step.path, step.old.as_ref()?))));
    old.extend(more.iter().map(|Found { path, stat }| (path, stat)));
    let above = directories_above(old.keys().copied());
    old.extend(plan.directories.iter().filter(|(path, _)| above.contains(*path)));
    old.into_iter().map(|(path, stat)| Found { path: path.clone(), stat: stat.clone() }).collect()
}

/// Reads all of it, and fails at the end if any was damaged.
async fn read_back(cx: &Context, snapshot: &Stored, created: Hash) -> Result<()> {
    let packs = Packs::open(cx).await?;
    let mut outcome = packs.read_all(created, TREE_BYTES as u64).await.map(drop);
    let mut cursor = Cursor::new(&packs, snapshot.tree.root, Selection::default(), u64::MAX);
    while let Some(files) = cursor.next_files().await? {
        let mut objects =
            packs.stream_unordered(files.iter().map(|Entry { node, .. }| node.wanted(node.hash)));
        while let Some((hash, fetched)) = objects.next().await? {
            outcome = outcome.and(match fetched.and_then(Content::from_object) {
                Ok(content) => Blob::packed(&packs, hash, content).verify().await,
                Err(fault) => Err(fault.about(hash)),
            });
        }
    }
    Ok(outcome?)
}
