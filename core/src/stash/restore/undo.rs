//! The undo stash: all that a restore is about to replace or remove, and the paths that it creates.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;
use jiff::SignedDuration;

use super::{Action, goal::directories_above, plan::Plan};
use crate::{
    cas::Blob,
    effect::{IoError, Kind, ask},
    error::Error,
    files::{FileError, Found, Located, Walk},
    hash::Hash,
    limits::TREE_BYTES,
    pack::{Content, PackWriter, Packs, Role, Sink},
    path::RelPath,
    stash::{
        Record, Result, Scope, StashError, StashId,
        lifecycle::{self, Dropped},
        lookup,
        save::publish,
        snapshot::{self, Options, Snapshot},
        when::whole_seconds,
    },
    store::Writing,
    task::Context,
    tree::{Cursor, Entry, Selection},
};

const TOOL: &str = "cairn-undo";
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub fn decode_paths(bytes: &[u8]) -> BTreeSet<RelPath> {
    bytes.split(|byte| *byte == 0).filter_map(RelPath::new).filter(|path| !path.is_empty()).collect()
}

/// Filling an empty directory needs no undo.
pub async fn save(cx: &Context, target: &Located, plan: &Plan) -> Result<Option<StashId>> {
    if plan.steps.is_empty() || plan.is_target_empty {
        return Ok(None);
    }
    let (created, found) = (created_paths(plan).await?, displaced(plan));
    let writing = Writing::begin(cx).await?;
    let attempt = async || {
        let (snapshot, list) = store(cx, &writing, target, &found, &created).await?;
        read_back(cx, &snapshot, list).await.map(|()| (snapshot, list))
    };
    // If the store's copy of some file was damaged, reading it has set it aside, and it is now stored afresh.
    let (snapshot, created) = match attempt().await {
        Err(StashError::Store(Error::Damaged(_)) | StashError::Tree(_)) => attempt().await?,
        stored => stored?,
    };
    let now = cx.now().await?;
    let mut record = Record {
        source_path: Some(target.given.clone()),
        tool: TOOL.into(),
        expires_at: whole_seconds(now).checked_add(LIFE).ok(),
        scope: Scope::Undo { created },
        ..Record::new(StashId::new(TOOL, now, &cx.random_for(b"undo")), now, &snapshot.tree)
    };
    snapshot.secrets.note_in(&mut record);
    publish(cx, &writing, &record).await?;
    let checked = check_unchanged(cx, target, &found).await;
    if checked.is_err() {
        cx.discard([record.id.record_file()]).await;
    }
    checked.map(|()| Some(record.id))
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

/// What the steps replace or remove, and the directories above it.
fn displaced(plan: &Plan) -> Vec<Found> {
    let mut old =
        BTreeMap::from_iter(plan.steps.iter().filter_map(|step| Some((&step.path, step.old.as_ref()?))));
    let above = directories_above(old.keys().copied());
    old.extend(plan.directories.iter().filter(|(path, _)| above.contains(*path)));
    old.into_iter().map(|(path, stat)| Found { path: path.clone(), stat: stat.clone() }).collect()
}

async fn store(
    cx: &Context,
    writing: &Writing,
    target: &Located,
    found: &[Found],
    created: &Bytes,
) -> Result<(Snapshot, Hash)> {
    let (walk, packs) = (Walk::of(cx, target.place.clone(), found.into()), Packs::open(cx).await?);
    let stored = PackWriter::run(&packs, writing, async |writer| {
        let snapshot = snapshot::take(writer, walk, Options { scans: true, ..Options::default() }).await?;
        match snapshot.skipped.first() {
            Some(skipped) => Err(StashError::TargetChanged(skipped.path.clone())),
            None => Ok((snapshot, writer.put_bytes(Role::Structure, created.clone()).await?)),
        }
    });
    Ok(stored.await?.value)
}

/// Reads all of it, and fails at the end if any was damaged.
async fn read_back(cx: &Context, snapshot: &Snapshot, created: Hash) -> Result<()> {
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

/// What was saved must be what is about to go.
async fn check_unchanged(cx: &Context, target: &Located, found: &[Found]) -> Result<()> {
    let files = Vec::from_iter(found.iter().filter(|found| found.stat.kind != Kind::Directory));
    let stats = cx
        .ask(ask::Inspect { places: files.iter().map(|file| target.place.join(&file.path)).collect() })
        .await?;
    for (file, now) in files.iter().zip(stats) {
        match now {
            Ok(stat) if stat == file.stat => {}
            Ok(_) | Err(IoError::NotFound | IoError::WrongKind) => {
                return Err(StashError::TargetChanged(file.path.clone()));
            }
            Err(error) => return Err(FileError::Unreadable(file.path.clone(), error).into()),
        }
    }
    Ok(())
}

/// Removes the undo stashes that have expired and that nobody has tagged to keep. The one that was just
/// restored stays, since that may have been only a part of it.
pub async fn remove_expired(cx: &Context, restored: &str) -> Result<Dropped> {
    let now = cx.now().await?;
    let is_due = |record: &Record| {
        matches!(record.scope, Scope::Undo { .. })
            && record.is_expired(now)
            && !record.has_tag(crate::stash::KEEP_TAG)
    };
    let records = lookup::undo_stashes(cx).await?;
    let due = records
        .iter()
        .map(|record| &**record)
        .filter(|record| is_due(record) && record.id.as_str() != restored);
    Ok(lifecycle::remove_many(cx, &Vec::from_iter(due), is_due).await)
}
