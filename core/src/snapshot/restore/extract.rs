//! Writing content out of packs, each block read once.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Mismatch, RestoreError, Result, Why, plan::Plan, staging::Staging};
use crate::{
    engine::{
        effect::{Change, IoError, Kind, Place, Stopped, ask},
        error::Error,
        limits::{KIB, MIB},
        path::RelPath,
        task::{Context, Window},
    },
    snapshot::tree::{Entry, Node},
    store::pack::{Chunks, Content, Packs, Wanted},
};

const BATCH_CHANGES: usize = 128;
const BATCH_BYTES: usize = MIB;

/// Files are synced this often, so that the disk works while the rest are still being written.
const SYNC_BYTES: usize = 128 * MIB;

/// Files are synced at least this often, which bounds the list of those that are not.
const SYNC_FILES: usize = 32 * 1024;

/// A run of zeros that fills one of these becomes a hole.
const HOLE_BYTES: usize = 64 * KIB;

/// Writes every new entry to its waiting place, durably, and gives up those that cannot be.
pub async fn write(packs: &Packs, staging: &mut Staging<'_>, plan: &mut Plan) -> Result<()> {
    let cx = &packs.cx;
    let mut out = Output {
        cx,
        batch: Vec::new(),
        batch_bytes: 0,
        window: Window::new(cx),
        unsynced: Vec::new(),
        unsynced_bytes: 0,
        syncs: Window::of_width(2),
        failed: Vec::new(),
        done: 0,
        total: plan.bytes_to_write,
    };
    let (mut cursor, mut filling) = (plan.written(), Vec::new());
    while let Some(mut entries) = plan.next_written(&mut cursor).await? {
        plan.give_up(staging.make_directories(&entries).await?);
        entries.retain(|entry| !plan.is_given_up(&entry.path));
        let (directories, files): (Vec<_>, _) =
            entries.into_iter().partition(|entry| entry.node.is_directory());
        let last = directories.last().into_iter().chain(files.last()).map(|entry| entry.path.clone()).max();
        out.write_files(packs, staging, files).await?;
        filling.extend(directories);
        let is_full = |directory: &mut Entry| {
            last.as_ref().is_some_and(|last| last.sorts_after_entries_of(&directory.path))
        };
        out.close_directories(staging, filling.extract_if(.., is_full).collect()).await?;
    }
    out.close_directories(staging, filling).await?;
    cx.progress("syncing", 0, 0);
    out.sync().await?;
    out.syncs.finish().await.map_err(unsyncable)?;
    plan.give_up(out.failed);
    Ok(())
}

fn unsyncable(error: IoError) -> RestoreError {
    RestoreError::Unwritable(RelPath::default(), error)
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(64).all(|line| line.iter().fold(0, |all, byte| all | byte) == 0)
}

type Batch = Vec<(RelPath, Change)>;

/// Changes on their way to the disk, in batches that run side by side.
struct Output<'a> {
    cx: &'a Context,
    batch: Batch,
    batch_bytes: usize,
    window: Window<Batch, core::result::Result<(), Stopped>>,
    /// What has had its last change.
    unsynced: Vec<Place>,
    unsynced_bytes: usize,
    syncs: Window<(), ()>,
    failed: Vec<Mismatch>,
    done: u64,
    total: u64,
}

impl Output<'_> {
    /// Writes files and links. None of their changes is still in flight afterwards.
    async fn write_files(&mut self, packs: &Packs, staging: &Staging<'_>, entries: Vec<Entry>) -> Result<()> {
        let (mut files, mut large) = (Vec::new(), Vec::new());
        for entry in entries {
            if let Kind::Symlink(target) = entry.node.kind {
                self.push(&entry.path, Change::Symlink { place: staging.place(&entry.path), target }, 0)
                    .await?;
            } else {
                files.push(Wanted {
                    hash: entry.node.hash,
                    size: entry.node.size.min(MIB as u64),
                    note: entry,
                });
            }
        }
        let mut objects = packs.stream_unordered(files);
        while let Some((Entry { path, node }, fetched)) = objects.next().await? {
            match fetched.and_then(Content::from_object) {
                Err(fault) => self.fail(&path, fault.about(node.hash))?,
                Ok(content) if content.size() != node.size => {
                    self.failed.push(Mismatch { path, why: Why::SizeMismatch })
                }
                Ok(Content::Whole(bytes)) if !bytes.chunks_exact(HOLE_BYTES).any(is_zero) => {
                    let size = bytes.len();
                    self.push(
                        &path,
                        Change::Create { place: staging.place(&path), mode: node.mode, bytes },
                        size,
                    )
                    .await?;
                }
                Ok(Content::Whole(_)) => large.push((path, node, None)),
                Ok(Content::Chunked(recipe)) => large.push((path, node, Some(recipe))),
            }
        }
        // When a path is refused, the rest of its batch is sent again, late. No large file's writes may be among that
        // rest, or they could land after the file's sync.
        self.finish().await?;
        for (path, node, recipe) in large {
            let chunks = recipe.map(|recipe| Chunks::new(packs, node.hash, recipe));
            self.write_large(packs, &path, &node, staging.place(&path), chunks).await?;
        }
        self.finish().await
    }

    /// They have all their entries, and are synced once they have their modes.
    async fn close_directories(&mut self, staging: &Staging<'_>, directories: Vec<Entry>) -> Result<()> {
        for directory in directories {
            self.push(&directory.path, staging.closing_mode(&directory), 0).await?;
        }
        self.finish().await
    }

    /// Damage costs only this file. Any other failure ends the restore.
    fn fail(&mut self, path: &RelPath, error: Error) -> Result<()> {
        let why = match error {
            Error::ContentMissing(_) => Why::Missing,
            Error::Damaged(_) => Why::HashMismatch,
            other => return Err(other.into()),
        };
        self.failed.push(Mismatch { path: path.clone(), why });
        Ok(())
    }

    fn refuse(&mut self, path: RelPath, error: IoError) -> Result<()> {
        let Some(why) = Why::of_refusal(&error) else { return Err(RestoreError::Unwritable(path, error)) };
        self.failed.push(Mismatch { path, why });
        Ok(())
    }

    /// Writes a file that is in chunks, or is whole and has holes.
    async fn write_large(
        &mut self,
        packs: &Packs,
        path: &RelPath,
        node: &Node,
        place: Place,
        mut chunks: Option<Chunks>,
    ) -> Result<()> {
        let create = [
            Change::Create { place: place.clone(), mode: 0o600, bytes: Bytes::new() },
            Change::Resize { place: place.clone(), size: node.size },
        ];
        if let Err(error) = self.cx.apply(create).await {
            return self.refuse(path.clone(), error);
        }
        let mut offset = 0;
        while offset < node.size {
            let next = match &mut chunks {
                Some(chunks) => chunks.next().await.and_then(|chunk| chunk.ok_or(Error::Damaged(node.hash))),
                None => packs.read_all(node.hash, node.size).await,
            };
            let chunk = match next {
                Ok(chunk) => chunk,
                Err(error) => {
                    self.finish().await?;
                    self.cx.discard([place]).await;
                    return self.fail(path, error);
                }
            };
            let blocks = Vec::from_iter(chunk.chunks(HOLE_BYTES).map(|block| (block.len(), is_zero(block))));
            let mut start = 0;
            for run in blocks.chunk_by(|a, b| a.1 == b.1) {
                let length = run.iter().map(|(length, _)| length).sum::<usize>();
                if !run[0].1 {
                    let pieces = Vec::from([chunk.slice(start..start + length)]);
                    self.push(
                        path,
                        Change::Write { place: place.clone(), offset: offset + start as u64, pieces },
                        length,
                    )
                    .await?;
                }
                start += length;
            }
            offset += chunk.len() as u64;
        }
        // Until its last write the file must stay writable.
        if node.mode & 0o200 == 0 {
            self.finish().await?;
        }
        self.push(path, Change::SetMode { place, mode: node.mode }, 0).await
    }

    async fn push(&mut self, path: &RelPath, change: Change, bytes: usize) -> Result<()> {
        self.batch.push((path.clone(), change));
        self.batch_bytes += bytes;
        if self.batch.len() >= BATCH_CHANGES || self.batch_bytes >= BATCH_BYTES {
            self.flush();
            while !self.window.has_room() && self.settle_one().await? {}
        }
        Ok(())
    }

    fn flush(&mut self) {
        self.done += core::mem::take(&mut self.batch_bytes) as u64;
        self.cx.progress("writing", self.done, self.total);
        let batch = core::mem::take(&mut self.batch);
        self.send(batch);
    }

    fn send(&mut self, batch: Batch) {
        let changes = batch.iter().map(|(_, change)| change.clone()).collect();
        self.window.push(batch, self.cx.ask(ask::Apply { changes }));
    }

    /// Takes the oldest answer. Returns whether there was one.
    async fn settle_one(&mut self) -> Result<bool> {
        let Some((mut batch, applied)) = self.window.next().await? else { return Ok(false) };
        let made = applied.as_ref().map_or_else(|stopped| stopped.index, |()| batch.len());
        for (_, change) in &batch[..made] {
            match change {
                Change::Create { place, bytes, .. } => {
                    self.unsynced.push(place.clone());
                    self.unsynced_bytes += bytes.len();
                }
                Change::SetMode { place, .. } => self.unsynced.push(place.clone()),
                _ => {}
            }
        }
        if self.unsynced_bytes >= SYNC_BYTES || self.unsynced.len() >= SYNC_FILES {
            self.sync().await?;
        }
        if let Err(Stopped { index, error }) = applied {
            let (path, change) = &batch[index];
            // A file that is half written must not come to light inside a new directory.
            if !matches!(change, Change::Create { .. } | Change::Symlink { .. }) {
                return Err(RestoreError::Unwritable(path.clone(), error));
            }
            self.refuse(path.clone(), error)?;
            self.send(batch.split_off(index + 1));
        }
        Ok(true)
    }

    async fn sync(&mut self) -> Result<()> {
        self.unsynced_bytes = 0;
        let sync = self.cx.apply([Change::Sync { places: core::mem::take(&mut self.unsynced) }]);
        self.syncs.admit((), sync).await.map(drop).map_err(unsyncable)
    }

    async fn finish(&mut self) -> Result<()> {
        self.flush();
        while self.settle_one().await? {}
        Ok(())
    }
}
