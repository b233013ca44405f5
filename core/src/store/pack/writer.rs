//! Putting objects into new packs. None is visible until all are committed.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{
    Packs, Sink,
    blocks::{BlockMaker, MadeBlock},
    catalog::pack_file,
    format::Index,
    index::{self, Stale},
};
use crate::{
    engine::{
        effect::{Base, Change, IoError, IoResult, Place},
        hash::Hash,
        limits::MIB,
        task::{Context, Window},
    },
    store::{Writing, layout},
};

/// A pack is closed at this size. Rewriting one needs room for all that is alive in it, so it is at most a tenth of
/// any but a tiny store.
pub(super) fn pack_target_bytes(store_bytes: u64) -> u64 {
    (store_bytes / 10).clamp(2 * MIB as u64, 32 * MIB as u64)
}

pub struct Written<T> {
    pub value: T,
    /// What the store grew by.
    pub stored_bytes: u64,
    pub packs: Vec<Hash>,
}

pub struct PackWriter<'a> {
    cx: Context,
    _writing: &'a Writing,
    blocks: BlockMaker,
    open: Option<(Place, Index)>,
    /// Every staging file, and the name of its pack once that is closed.
    staged: Vec<(Place, Option<Hash>)>,
    writes: Window<(), ()>,
    syncs: Window<(), ()>,
    earlier_bytes: u64,
    stored_bytes: u64,
    stored_objects: usize,
}

impl<'a> PackWriter<'a> {
    /// Runs `fill`, then makes what it wrote durable and visible. On failure nothing is left.
    pub async fn run<T, E: From<IoError>>(
        packs: &Packs,
        writing: &'a Writing,
        fill: impl AsyncFnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Written<T>, E> {
        let mut writer = Self::new(packs, writing);
        let committed = match fill(&mut writer).await {
            Ok(value) => writer.commit().await.map(|()| value).map_err(E::from),
            failed => failed,
        };
        match committed {
            Ok(value) => {
                let (stored_bytes, packs) = writer.finish().await;
                Ok(Written { value, stored_bytes, packs })
            }
            Err(error) => {
                writer.cx.discard(writer.staged.into_iter().map(|(place, _)| place)).await;
                Err(error)
            }
        }
    }

    fn new(packs: &Packs, writing: &'a Writing) -> Self {
        Self {
            cx: packs.cx.clone(),
            _writing: writing,
            blocks: BlockMaker::new(packs),
            open: None,
            staged: Vec::new(),
            // Writes to one file take turns in the kernel, and those that wait spin.
            writes: Window::of_width(2),
            syncs: Window::of_width(4),
            earlier_bytes: packs.view.files.pack_bytes(),
            stored_bytes: 0,
            stored_objects: 0,
        }
    }

    /// So far. What is still being compressed does not count.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes + self.open.as_ref().map_or(0, |(_, index)| index.end())
    }

    /// The packs are committed. It adds them to the index if that is due.
    async fn finish(self) -> (u64, Vec<Hash>) {
        let Self { cx, blocks, staged, stored_bytes, stored_objects, .. } = self;
        let is_index_due = blocks.packs.view.uncovered().is_some_and(|(packs, objects)| {
            index::is_due(&cx, packs + staged.len(), objects + stored_objects)
        });
        drop(blocks);
        if is_index_due {
            // The packs are stored either way.
            let _ = index::update(&cx, Stale::Tolerated).await;
        }
        (stored_bytes, staged.into_iter().filter_map(|(_, name)| name).collect())
    }

    /// Writes the index, and starts a sync that overlaps with the next pack.
    async fn close(&mut self, place: Place, index: &Index) -> IoResult<()> {
        self.writes.finish().await?;
        let encoded = index.encode();
        let name = Hash::of(&encoded);
        if !self.packs().view.has_readable(name) {
            self.stored_bytes += index.end() + encoded.len() as u64;
        }
        self.stored_objects += index.objects.len();
        if let Some((_, staged)) = self.staged.last_mut() {
            *staged = Some(name);
        }
        let write =
            Change::Write { place: place.clone(), offset: index.end(), pieces: Vec::from([encoded.into()]) };
        let sync = self.cx.apply([write, Change::Sync { places: Vec::from([place]) }]);
        self.syncs.admit((), sync).await.map(drop)
    }

    async fn commit(&mut self) -> IoResult<()> {
        self.append_all().await?;
        if let Some((place, index)) = self.open.take() {
            self.close(place, &index).await?;
        }
        self.syncs.finish().await?;
        let mut changes = Vec::new();
        for (from, name) in self.staged.iter().filter_map(|(place, name)| Some((place.clone(), (*name)?))) {
            // Equal content makes an equal pack, which then mends a damaged one in place.
            changes.push(Change::Replace { from, to: pack_file(Base::Store, name) });
            changes.extend(self.packs().removals_of_notes(name));
        }
        // Even with nothing new: the packs that were reused may be from a writer that died before its sync.
        changes.push(Change::Sync { places: Vec::from([layout::packs()]) });
        self.cx.apply(changes).await
    }
}

impl Sink for PackWriter<'_> {
    fn blocks(&mut self) -> &mut BlockMaker {
        &mut self.blocks
    }

    fn packs(&self) -> &Packs {
        &self.blocks.packs
    }

    async fn append(&mut self, MadeBlock { hashes, frame, stored }: MadeBlock) -> IoResult<()> {
        let (place, mut index) = match self.open.take() {
            Some(open) => open,
            None => {
                let place = layout::staging_file(&self.cx);
                self.staged.push((place.clone(), None));
                let create =
                    Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes: Bytes::new() };
                self.cx.apply([create]).await?;
                (place, Index::default())
            }
        };
        let write = Change::Write { place: place.clone(), offset: index.end(), pieces: Vec::from([stored]) };
        self.writes.admit((), self.cx.apply([write])).await?;
        index.push(frame, hashes);
        let target_bytes = pack_target_bytes(self.earlier_bytes + self.stored_bytes);
        if index.end() + (size_of_val(&index.objects[..]) as u64) < target_bytes {
            self.open = Some((place, index));
            return Ok(());
        }
        self.close(place, &index).await
    }
}
