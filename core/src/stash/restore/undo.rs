//! The undo stash: all that a restore is about to replace or remove, and the paths that it creates.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;
use jiff::SignedDuration;

use super::{Action, plan::Plan};
use crate::{
    cas::Blob,
    effect::{IoError, Kind, ask},
    error::Error,
    files::{FileError, Found, Located, Rules, Walked},
    hash::Hash,
    limits::TREE_BYTES,
    pack::{Content, PackWriter, Packs, Role, Sink, Wanted},
    path::RelPath,
    stash::{
        Record, Result, Scope, StashError, StashId,
        lifecycle::{self, Dropped},
        records,
        save::{OnSecrets, Snapshot, publish, take_snapshot},
        when::whole_seconds,
    },
    store::Writing,
    task::Context,
    tree::{Listing, Selection},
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
    let created = plan.steps.iter().filter(|step| step.action == Action::Create);
    let created = Bytes::from_iter(created.flat_map(|step| step.path.as_bytes().iter().copied().chain([0])));
    let old = plan.steps.iter().filter_map(|step| step.old.as_ref());
    let above = old.clone().flat_map(|found| found.path.ancestors()).filter_map(|path| plan.directory(path));
    let found = Vec::from_iter(
        BTreeMap::from_iter(old.chain(above).map(|found| (&found.path, found))).into_values().cloned(),
    );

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
        ..Record::new(StashId::new(TOOL, now, &cx.random_for(b"undo")), now, snapshot.root, &snapshot.listing)
    };
    snapshot.secrets.note_in(&mut record);
    publish(cx, &writing, &record).await?;
    let checked = check_unchanged(cx, target, &found).await;
    if checked.is_err() {
        cx.discard([record.id.record_file()]).await;
    }
    checked.map(|()| Some(record.id))
}

async fn store(
    cx: &Context,
    writing: &Writing,
    target: &Located,
    found: &[Found],
    created: &Bytes,
) -> Result<(Snapshot, Hash)> {
    let (walked, packs) =
        (Walked { found: found.into(), ..Walked::nothing(&Rules::default()) }, Packs::open(cx).await?);
    let stored = PackWriter::run(&packs, writing, async |writer| {
        let snapshot = take_snapshot(cx, writer, &target.place, walked, OnSecrets::Warn, None).await?;
        match snapshot.skipped.first() {
            Some(skipped) => Err(StashError::TargetChanged(skipped.path.clone())),
            None => Ok((snapshot, writer.put_bytes(Role::Structure, created.clone()).await?)),
        }
    });
    Ok(stored.await?.0)
}

/// Reads all of it, and fails at the end if any was damaged.
async fn read_back(cx: &Context, snapshot: &Snapshot, created: Hash) -> Result<()> {
    let packs = Packs::open(cx).await?;
    let files = snapshot.listing.files().filter(|file| file.node.kind == Kind::File).map(|file| &file.node);
    let mut objects = packs.stream_unordered(files.map(|node| Wanted {
        hash: node.hash,
        size: node.size,
        note: node.hash,
    }));
    let mut outcome = packs.read_all(created, TREE_BYTES as u64).await.map(drop);
    while let Some((hash, fetched)) = objects.next().await? {
        outcome = outcome.and(match fetched.and_then(Content::from_object) {
            Ok(content) => Blob::packed(&packs, hash, content).verify().await,
            Err(fault) => Err(fault.about(hash)),
        });
    }
    Listing::read(&packs, snapshot.root, &Selection::default(), u64::MAX).await?;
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

/// Drops the undo stashes that have expired and that nobody has tagged to keep. The one that was just
/// restored stays, since that may have been only a part of it.
pub async fn drop_expired(cx: &Context, restored: &str) -> Result<Dropped> {
    let now = cx.now().await?;
    let is_due = |record: &Record| {
        matches!(record.scope, Scope::Undo { .. })
            && record.is_expired(now)
            && !record.has_tag(crate::stash::KEEP_TAG)
    };
    let mut ids = records::ids(cx).await?;
    ids.retain(|id| id.as_str().starts_with("cairn_undo_") && id.as_str() != restored);
    let records = records::load(cx, &ids).await?.valid;
    let due = Vec::from_iter(records.iter().map(|record| &**record).filter(|record| is_due(record)));
    Ok(lifecycle::drop_many(cx, &due, is_due).await)
}
