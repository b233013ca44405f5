//! Reading everything in a store, and naming what damage touches.

pub mod repair;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use crate::{
    content::Blob,
    engine::{
        effect::{IoError, IoResult, Kind, Piece, Place},
        error::Error,
        hash::{Hash, HashFunction},
        limits::INLINE_BYTES,
        path::RelPath,
        task::{Context, Window},
    },
    evo::Named,
    notes,
    project::{
        ProjectId,
        holds::{Holds, Whose},
        registry,
    },
    snapshot::{
        TreeKind,
        tree::{self, Entry, TreeError},
    },
    stash::{Marks, Record, Result, StashId, records},
    store::{
        layout, listing,
        pack::{AllPacks, BlockId, recipe::CHUNK_MAX_BYTES, verify::damaged_blocks},
    },
};

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub blobs: usize,
    pub packs: usize,
    pub stashes: usize,
    pub pack_bytes: u64,
    pub damaged_blobs: Vec<Hash>,
    pub damaged_records: Vec<StashId>,
    /// Each as its file's name and what is wrong.
    pub damaged_packs: Vec<String>,
    pub damaged_stashes: Vec<Touched>,
    pub damaged_snapshots: Vec<LostSnapshot>,
    /// The projects that have lost part of a checkpoint or a run, or `None` for a record that no longer says which it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged_timelines: Vec<Option<String>>,
    /// The revisions whose time, author and message are lost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged_annotations: Vec<Hash>,
    /// Those that no longer say which directory they are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged_projects: Vec<ProjectId>,
    /// The damaged stashes and records, which a remote may have.
    #[serde(skip)]
    pub to_fetch: Vec<(ProjectId, StashId)>,
    #[serde(skip)]
    unreadable_timelines: Vec<Place>,
    #[serde(skip)]
    new_blocks: Vec<BlockId>,
    #[serde(skip)]
    lost_indexes: Vec<Hash>,
}

#[derive(Debug, Serialize)]
pub struct Touched {
    pub stash_id: StashId,
    /// What cannot be restored. A directory stands for all below it, and the empty path for everything.
    pub paths: Vec<RelPath>,
}

/// A stashed file or tree that a revision names.
#[derive(Debug, Serialize)]
pub struct LostSnapshot {
    pub hash: Hash,
    pub revision: Hash,
}

impl Verified {
    pub fn is_sound(&self) -> bool {
        self.damaged_blobs.is_empty()
            && self.damaged_records.is_empty()
            && self.damaged_packs.is_empty()
            && self.damaged_stashes.is_empty()
            && self.damaged_snapshots.is_empty()
            && self.damaged_timelines.is_empty()
            && self.damaged_annotations.is_empty()
            && self.damaged_projects.is_empty()
    }
}

pub async fn verify(cx: &Context) -> Result<Verified> {
    // A stash's packs are there before its record is, and its record goes before they do.
    let _reading = crate::store::Reading::begin(cx).await?;
    let (mut records, mut damaged_records, mut timelines) = (Vec::new(), Vec::new(), Vec::new());
    for part in registry::parts(cx).await? {
        let read = records::load_all(cx, part).await?;
        records.extend(read.valid);
        damaged_records.extend(read.damaged.into_iter().map(|id| (part, id)));
        timelines.extend(Whose::all(cx, part).await?);
    }
    let blobs = listing::all(cx).await?;
    // A blob that this cannot read is reported below.
    let named = Named::find(cx).await.unwrap_or_default();
    let packs = AllPacks::read(cx).await?;
    let (blocks, pack_bytes) = damaged_blocks(&packs).await?;
    let mut report = Verified {
        blobs: blobs.len(),
        packs: packs.list().len() + packs.unreadable().len(),
        stashes: records.len() + damaged_records.len(),
        pack_bytes,
        damaged_records: damaged_records.iter().map(|(_, id)| id.clone()).collect(),
        to_fetch: damaged_records,
        damaged_projects: registry::read_registrations(cx).await?.1,
        new_blocks: blocks.iter().copied().filter(|block| !packs.is_set_aside(block)).collect(),
        ..Verified::default()
    };
    report.damaged_packs.extend(
        report
            .new_blocks
            .iter()
            .map(|block| format!("{}.pack: block {} is damaged", block.pack, block.number)),
    );
    for (name, cause) in &packs.unreadable() {
        report.damaged_packs.push(format!(
            "{name}.pack: {}",
            cause.as_ref().map_or("its index is damaged".into(), IoError::to_string)
        ));
        report.lost_indexes.extend(cause.is_none().then_some(*name));
    }
    let mut checker = Checker {
        packs: &packs,
        damaged: blocks.into_iter().collect(),
        trees: BTreeMap::new(),
        large: BTreeMap::new(),
    };
    for (done, record) in records.iter().enumerate() {
        cx.progress("checking stashes", done as u64, records.len() as u64);
        let paths = checker.stash(record).await?;
        if !paths.is_empty() {
            report.to_fetch.push((record.project, record.id.clone()));
            report.damaged_stashes.push(Touched { stash_id: record.id.clone(), paths });
        }
    }
    report.damaged_snapshots = checker.snapshots(&named).await;
    for (file, timeline) in timelines {
        match timeline {
            Some(timeline) if checker.is_all_held(&timeline.holds).await => {}
            Some(timeline) => report.damaged_timelines.push(Some(timeline.value.top.path.absolute())),
            None => {
                report.damaged_timelines.push(None);
                report.unreadable_timelines.push(file);
            }
        }
    }
    report.damaged_blobs = damaged_blobs(cx, &blobs).await?;
    report.damaged_annotations = notes::damaged_annotations(cx, &blobs).await?;
    if cx.is_cancelled() { Err(IoError::Cancelled.into()) } else { Ok(report) }
}

struct Checker<'a> {
    packs: &'a AllPacks,
    damaged: BTreeSet<BlockId>,
    /// Whether all below a tree is sound. Stashes share most of their trees.
    trees: BTreeMap<Hash, bool>,
    large: BTreeMap<Hash, bool>,
}

impl Checker<'_> {
    async fn stash(&mut self, record: &Record) -> Result<Vec<RelPath>> {
        let (mut lost, mut visited) = (Vec::new(), Vec::new());
        if let TreeKind::Undo { created } = record.kind
            && !self.is_large_sound(created).await
        {
            lost.push(RelPath::default());
        }
        let mut level = Vec::from([(RelPath::default(), record.root)]);
        while !level.is_empty() && visited.len() as u64 <= record.directory_count {
            level.retain(|(_, hash)| self.trees.get(hash) != Some(&true));
            visited.extend(level.iter().cloned());
            let wanted = level.drain(..).map(|(path, hash)| crate::store::pack::Wanted {
                hash,
                size: 0,
                note: (path, hash),
            });
            let mut trees = self.packs.stream_unordered(wanted);
            while let Some(((directory, hash), fetched)) = trees.next().await? {
                let content = fetched
                    .and_then(crate::store::pack::Content::from_object)
                    .map_err(|fault| fault.about(hash));
                let entries = match tree::children(self.packs, &directory, hash, content).await {
                    Ok((entries, _)) => entries,
                    Err(TreeError::Io(error)) => return Err(error.into()),
                    Err(_) => {
                        lost.push(directory);
                        continue;
                    }
                };
                for Entry { path, node } in entries {
                    match node.kind {
                        Kind::Directory => level.push((path, node.hash)),
                        Kind::File if !self.is_file_sound(node.hash, node.size).await => lost.push(path),
                        _ => {}
                    }
                }
            }
        }
        lost.sort();
        let touched =
            BTreeSet::from_iter(lost.iter().flat_map(|path| path.ancestors().chain([path.as_bytes(), &[]])));
        self.trees.extend(visited.iter().map(|(path, hash)| (*hash, !touched.contains(path.as_bytes()))));
        Ok(lost)
    }

    /// Snapshots share most of their trees, so they are taken one by one only if something is wrong.
    async fn snapshots(&self, named: &Named) -> Vec<LostSnapshot> {
        let is_whole = async |hashes: &[Hash]| {
            Marks::of(self.packs, hashes)
                .await
                .is_ok_and(|marks| marks.live().all(|part| self.has_sound_copy(part)))
        };
        let (hashes, mut damaged) = (Vec::from_iter(named.not_loose()), Vec::new());
        if !is_whole(&hashes).await {
            for hash in hashes {
                damaged.extend(
                    (!is_whole(&[hash]).await).then(|| LostSnapshot { hash, revision: named.by[&hash] }),
                );
            }
        }
        damaged
    }

    async fn is_all_held(&self, holds: &Holds) -> bool {
        let mut marks = Marks::default();
        marks.mark_holds(self.packs, holds).await.is_ok()
            && marks.live().all(|part| self.has_sound_copy(part))
    }

    async fn is_file_sound(&mut self, hash: Hash, size: u64) -> bool {
        if size > CHUNK_MAX_BYTES as u64 {
            self.is_large_sound(hash).await
        } else {
            self.has_sound_copy(hash)
        }
    }

    fn has_sound_copy(&self, hash: Hash) -> bool {
        self.packs.blocks_with(hash).any(|block| !self.damaged.contains(&block))
    }

    /// Only reading all of it shows that a recipe is true.
    async fn is_large_sound(&mut self, hash: Hash) -> bool {
        if let Some(known) = self.large.get(&hash) {
            return *known;
        }
        let is_sound = async { Blob::in_packs(self.packs, hash).await?.verify().await }.await.is_ok();
        *self.large.entry(hash).or_insert(is_sound)
    }
}

async fn damaged_blobs(cx: &Context, hashes: &[Hash]) -> Result<Vec<Hash>> {
    let (mut window, mut batches, mut damaged, mut done) =
        (Window::new(cx), hashes.chunks(64), Vec::new(), 0);
    let mut start = || {
        let batch = batches.next()?;
        let spans = batch.iter().map(|hash| layout::blob(*hash).span(0, INLINE_BYTES)).collect();
        let hashes = batch.to_vec();
        Some((batch, cx.work(spans, |pieces| check_small(hashes, pieces))))
    };
    while let Some((batch, verdicts)) = window.pull(&mut start).await? {
        for (hash, _) in batch.iter().zip(verdicts).filter(|(_, is_sound)| !is_sound) {
            let checked = async {
                match Blob::loose(cx, *hash).await? {
                    Some(blob) => blob.verify().await,
                    None => Ok::<(), Error>(()),
                }
            };
            damaged.extend(checked.await.is_err().then_some(*hash));
        }
        done += batch.len() as u64;
        cx.progress("checking blobs", done, hashes.len() as u64);
    }
    Ok(damaged)
}

/// Says which blobs are small and sound. The others get a closer look.
fn check_small(hashes: Vec<Hash>, pieces: Vec<IoResult<Piece>>) -> Vec<bool> {
    let is_sound = |(hash, piece): (Hash, IoResult<Piece>)| {
        piece.is_ok_and(|piece| {
            piece.stamp.size == piece.bytes.len() as u64 && HashFunction::either_gives(hash, &piece.bytes)
        })
    };
    hashes.into_iter().zip(pieces).map(is_sound).collect()
}
