//! One file of the index of packs: the objects of some packs, sorted by hash, to be read a page at a time.
//!
//! The pages come first, and then a sealed header. The file's name ends with the header's offset.

use alloc::{collections::BTreeSet, format, rc::Rc, vec::Vec};
use core::{
    cell::{Cell, RefCell},
    ops::RangeInclusive,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    catalog::{BlockId, Location, Pack, PackFile, StoredBlock},
    format::Frame,
};
use crate::{
    engine::{
        effect::{Base, IoResult, Place, ask},
        hash::Hash,
        task::Context,
    },
    store::{
        layout,
        pages::{PageRef, read_cached},
        sealed,
    },
};

const KIND: &str = "cairn pack index 1";

/// Enough of a hash that nobody can make two contents share it. What is read is checked against all of it.
pub const KEY_BYTES: usize = 24;

/// A key, and the object's number among all those of the segment's packs.
type Entry = [u8; KEY_BYTES + 4];

const PAGE_ENTRIES: usize = 144;

/// Once a lookup lacks one page in so many, reading them all at once is quicker.
const WHOLE_READ_SHARE: usize = 8;

fn leading(key: &[u8]) -> u64 {
    key.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Header {
    /// Each with the frame of every block, and its number of objects.
    packs: Vec<(PackFile, Vec<(Frame, u32)>)>,
    /// Each with the start of its first key. Keys that start alike share a page.
    pages: Vec<([u8; 8], PageRef)>,
}

#[derive(Default)]
pub struct SegmentBuilder {
    header: Header,
    entries: Vec<Entry>,
}

impl SegmentBuilder {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has_packs(&self) -> bool {
        !self.header.packs.is_empty()
    }

    pub fn add(&mut self, pack: &Pack) {
        self.header
            .packs
            .push((pack.file, pack.blocks().map(|(block, _)| (block.frame, block.objects)).collect()));
        let numbered = pack.index.objects.iter().zip(self.entries.len() as u32..);
        self.entries.extend(numbered.map(|(hash, number)| {
            let mut entry: Entry = hash.prefix();
            entry[KEY_BYTES..].copy_from_slice(&number.to_le_bytes());
            entry
        }));
    }

    /// The pages and the header.
    pub fn build(mut self) -> [Bytes; 2] {
        self.entries.sort_unstable_by_key(|entry| leading(entry));
        let (mut rest, mut offset) = (self.entries.as_slice(), 0);
        while let Some(first) = rest.first() {
            let is_seam = |at: &usize| leading(&rest[at - 1]) != leading(&rest[*at]);
            let page;
            (page, rest) = rest.split_at((PAGE_ENTRIES..rest.len()).find(is_seam).unwrap_or(rest.len()));
            self.header.pages.push((leading(first).to_be_bytes(), PageRef::new(offset, page.as_flattened())));
            offset += size_of_val(page) as u64;
        }
        [self.entries.into_flattened().into(), sealed::seal(KIND, &self.header).into()]
    }
}

pub fn new_segment_file(cx: &Context, header_offset: usize) -> Place {
    layout::pack_index().child(format!("{}.{header_offset}", cx.random_name()))
}

pub fn header_offset(file: &Place) -> Option<u64> {
    str::from_utf8(file.path.name()).ok()?.split_once('.')?.1.parse().ok()
}

pub struct Segment {
    pub file: Place,
    /// Each with its number of objects.
    pub packs: Vec<(PackFile, usize)>,
    /// The number of the first object after each pack.
    pack_ends: Vec<u32>,
    /// Each after the number of its first object.
    blocks: Vec<(u32, Rc<StoredBlock>)>,
    first_keys: Vec<u64>,
    pages: Vec<PageRef>,
    cached: RefCell<Vec<Option<Bytes>>>,
    cached_bytes: Cell<usize>,
}

/// Whether the whole segment may be held in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    ForAll,
    ForSome,
}

/// A page could not be read.
pub struct Damaged;

impl Segment {
    pub fn new(file: Place, header: &[u8]) -> Option<Self> {
        let Header { packs: listed, pages } = sealed::unseal(KIND, header)?;
        let is_whole =
            |page: &PageRef| page.length > 0 && (page.length as usize).is_multiple_of(size_of::<Entry>());
        if !pages.is_sorted_by(|a, b| a.0 < b.0) || !pages.iter().all(|(_, page)| is_whole(page)) {
            return None;
        }
        let (mut packs, mut pack_ends, mut blocks, mut first_object) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for (file, frames) in listed {
            let (mut offset, first_of_pack) = (0, first_object);
            for (number, (frame, objects)) in (0..).zip(frames) {
                let id = BlockId { base: Base::Store, pack: file.name, number };
                let block = Rc::new(StoredBlock { id, offset, frame, objects });
                blocks.push((first_object, block));
                offset += u64::from(frame.stored_length);
                first_object = objects.checked_add(first_object)?;
            }
            packs.push((file, (first_object - first_of_pack) as usize));
            pack_ends.push(first_object);
        }
        let (first_keys, pages): (_, Vec<_>) =
            pages.into_iter().map(|(key, page)| (leading(&key), page)).unzip();
        let cached = RefCell::new(alloc::vec![None; pages.len()]);
        Some(Self { file, packs, pack_ends, blocks, first_keys, pages, cached, cached_bytes: Cell::new(0) })
    }

    pub fn object_count(&self) -> usize {
        self.packs.iter().map(|(_, objects)| objects).sum()
    }

    pub fn page_bytes(&self) -> usize {
        self.object_count() * size_of::<Entry>()
    }

    pub fn cached_bytes(&self) -> usize {
        self.cached_bytes.get()
    }

    pub fn forget_pages(&self) {
        self.cached.borrow_mut().fill(None);
        self.cached_bytes.set(0);
    }

    /// Shows `visit` each copy of each of `hashes`: the position of the hash, and the number of the object.
    pub async fn look_up(
        &self,
        cx: &Context,
        hashes: &[Hash],
        room: Room,
        mut visit: impl FnMut(usize, u32),
    ) -> IoResult<Result<(), Damaged>> {
        let mut lacking = Vec::new();
        for (at, hash) in hashes.iter().enumerate() {
            let later_pages = self.first_keys.partition_point(|first| *first <= leading(&hash.0));
            if let Some(page) = later_pages.checked_sub(1)
                && !self.search(page, hash, |object| visit(at, object))
            {
                lacking.push((page, at));
            }
        }
        if lacking.is_empty() {
            return Ok(Ok(()));
        }
        let pages = BTreeSet::from_iter(lacking.iter().map(|(page, _)| *page));
        let is_found = self.load(cx, pages.into_iter().collect(), room).await?.is_ok()
            && lacking
                .into_iter()
                .all(|(page, at)| self.search(page, &hashes[at], |object| visit(at, object)));
        Ok(if is_found { Ok(()) } else { Err(Damaged) })
    }

    /// The positions in [`Self::packs`] of those that may have an object in `range`.
    pub async fn packs_with(
        &self,
        cx: &Context,
        range: &RangeInclusive<Hash>,
    ) -> IoResult<Result<BTreeSet<usize>, Damaged>> {
        let keys = leading(&range.start().0)..=leading(&range.end().0);
        let pages_up_to = |key: &u64| self.first_keys.partition_point(|first| first <= key);
        let pages = pages_up_to(keys.start()).saturating_sub(1)..pages_up_to(keys.end());
        if let Err(damaged) = self.load(cx, pages.clone().collect(), Room::ForSome).await? {
            return Ok(Err(damaged));
        }
        let cached = self.cached.borrow();
        let entries =
            cached[pages].iter().flatten().flat_map(|page| page.as_chunks::<{ size_of::<Entry>() }>().0);
        let numbers =
            entries.filter(|entry| keys.contains(&leading(*entry))).filter_map(|entry| entry.last_chunk());
        Ok(Ok(numbers.map(|number| self.pack_of(u32::from_le_bytes(*number))).collect()))
    }

    /// Returns whether the page is in memory.
    fn search(&self, page: usize, hash: &Hash, mut visit: impl FnMut(u32)) -> bool {
        let Some(bytes) = &self.cached.borrow()[page] else { return false };
        let (entries, wanted): (&[Entry], _) = (bytes.as_chunks().0, leading(&hash.0));
        // Hashes are spread evenly, so a guess is a few entries off. That touches less memory than halving does.
        let (first, end) =
            (self.first_keys[page], self.first_keys.get(page + 1).copied().unwrap_or(u64::MAX));
        let guess = ((wanted - first) / ((end - first) / entries.len() as u64).saturating_add(1)) as usize;
        let earlier = entries[..guess].iter().rposition(|entry| leading(entry) < wanted);
        let from_there = entries[earlier.map_or(0, |at| at + 1)..].iter();
        for entry in from_there.take_while(|entry| leading(*entry) <= wanted) {
            if let Some((key, number)) = entry.split_last_chunk()
                && leading(key) == wanted
                && hash.0.starts_with(key)
                && Some(&u32::from_le_bytes(*number)) < self.pack_ends.last()
            {
                visit(u32::from_le_bytes(*number));
            }
        }
        true
    }

    /// Its position in [`Self::packs`].
    pub fn pack_of(&self, object: u32) -> usize {
        self.pack_ends.partition_point(|end| *end <= object)
    }

    pub fn locate(&self, object: u32) -> Location {
        let (first_object, block) =
            &self.blocks[self.blocks.partition_point(|(first, _)| *first <= object) - 1];
        Location { block: block.clone(), position: object - first_object }
    }

    async fn load(&self, cx: &Context, mut numbers: Vec<usize>, room: Room) -> IoResult<Result<(), Damaged>> {
        let pieces = if room == Room::ForAll && numbers.len() * WHOLE_READ_SHARE >= self.pages.len() {
            numbers = (0..self.pages.len()).collect();
            let whole = self.file.span(0, self.page_bytes());
            let whole = read_cached(cx, whole).await?.unwrap_or_default();
            let part = |page: &PageRef| whole.get(page.offset as usize..)?.get(..page.length as usize);
            Vec::from_iter(self.pages.iter().map(|page| part(page).map(|part| whole.slice_ref(part))))
        } else {
            let spans = numbers.iter().map(|number| self.pages[*number].span(&self.file)).collect();
            Vec::from_iter(
                cx.ask(ask::Read { spans }).await?.into_iter().map(|piece| Some(piece.ok()?.bytes)),
            )
        };
        let mut cached = self.cached.borrow_mut();
        for (number, bytes) in numbers.into_iter().zip(pieces) {
            let Some(bytes) = bytes.filter(|bytes| self.pages[number].matches(bytes)) else {
                return Ok(Err(Damaged));
            };
            let length = bytes.len();
            if cached[number].replace(bytes).is_none() {
                self.cached_bytes.update(|total| total + length);
            }
        }
        Ok(Ok(()))
    }
}
