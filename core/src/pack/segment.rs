//! One file of the index of packs: the objects of some packs, sorted by hash, to be read a page at a time.
//!
//! The pages come first, and then a sealed header. The file's name ends with the header's offset.

use alloc::{collections::BTreeMap, format, rc::Rc, vec::Vec};
use core::cell::{Cell, RefCell};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    catalog::{BlockId, Location, Pack, PackFile, StoredBlock},
    format::Frame,
};
use crate::{
    effect::{Base, Compute, IoResult, Piece, Place, ask},
    hash::Hash,
    store::{layout, pages::PageRef, sealed},
    task::Context,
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

#[derive(Debug, Default)]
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
}

impl Compute for SegmentBuilder {
    /// The pages and the header.
    type Output = [Bytes; 2];

    fn run(mut self, _: Vec<IoResult<Piece>>) -> [Bytes; 2] {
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
    blocks: Vec<SegmentBlock>,
    first_keys: Vec<u64>,
    pages: Vec<PageRef>,
    cached: RefCell<Vec<Option<Bytes>>>,
    cached_bytes: Cell<usize>,
}

struct SegmentBlock {
    first_object: u32,
    pack: usize,
    block: Rc<StoredBlock>,
}

/// A page could not be read.
pub struct Damaged;

impl Segment {
    pub fn new(file: Place, header: &[u8]) -> Option<Self> {
        let Header { packs: listed, pages } = sealed::unseal(KIND, header)?;
        let (mut packs, mut blocks, mut first_object) = (Vec::new(), Vec::new(), 0);
        for (file, frames) in listed {
            let (mut offset, first_of_pack) = (0, first_object);
            for (number, (frame, objects)) in (0..).zip(frames) {
                let id = BlockId { base: Base::Store, pack: file.name, number };
                let block = Rc::new(StoredBlock { id, offset, frame, objects });
                blocks.push(SegmentBlock { first_object, pack: packs.len(), block });
                offset += u64::from(frame.stored_length);
                first_object += objects;
            }
            packs.push((file, (first_object - first_of_pack) as usize));
        }
        let (first_keys, pages): (_, Vec<_>) =
            pages.into_iter().map(|(key, page)| (leading(&key), page)).unzip();
        let cached = RefCell::new(alloc::vec![None; pages.len()]);
        Some(Self { file, packs, blocks, first_keys, pages, cached, cached_bytes: Cell::new(0) })
    }

    pub fn object_count(&self) -> usize {
        self.packs.iter().map(|(_, objects)| objects).sum()
    }

    pub fn cached_bytes(&self) -> usize {
        self.cached_bytes.get()
    }

    pub fn forget_pages(&self) {
        self.cached.borrow_mut().fill(None);
        self.cached_bytes.set(0);
    }

    /// Shows `visit` each copy of each of `hashes`, after its position there and the number of its pack.
    pub async fn look_up(
        &self,
        cx: &Context,
        hashes: &[Hash],
        mut visit: impl FnMut(usize, usize, Location),
    ) -> IoResult<Result<(), Damaged>> {
        let mut lacking = BTreeMap::<usize, Vec<usize>>::new();
        for (at, hash) in hashes.iter().enumerate() {
            let later_pages = self.first_keys.partition_point(|first| *first <= leading(&hash.0));
            let Some(page) = later_pages.checked_sub(1) else { continue };
            match &self.cached.borrow()[page] {
                Some(bytes) => self.search(bytes, hash, |pack, location| visit(at, pack, location)),
                None => lacking.entry(page).or_default().push(at),
            }
        }
        if lacking.is_empty() {
            return Ok(Ok(()));
        }
        if self.load(cx, lacking.keys().copied().collect()).await?.is_err() {
            return Ok(Err(Damaged));
        }
        let cached = self.cached.borrow();
        for (page, asking) in lacking {
            let Some(bytes) = &cached[page] else { return Ok(Err(Damaged)) };
            for at in asking {
                self.search(bytes, &hashes[at], |pack, location| visit(at, pack, location));
            }
        }
        Ok(Ok(()))
    }

    fn search(&self, page: &[u8], hash: &Hash, mut visit: impl FnMut(usize, Location)) {
        let (entries, wanted): (&[Entry], _) = (page.as_chunks().0, leading(&hash.0));
        let alike = entries[entries.partition_point(|entry| leading(entry) < wanted)..].iter();
        for entry in alike.take_while(|entry| leading(*entry) == wanted) {
            let (key, number) = entry.split_at(KEY_BYTES);
            let number = number.first_chunk().copied().map_or(0, u32::from_le_bytes);
            let block =
                self.blocks[..self.blocks.partition_point(|block| block.first_object <= number)].last();
            if let Some(SegmentBlock { first_object, pack, block }) =
                block.filter(|_| hash.0.starts_with(key))
            {
                visit(*pack, Location { block: block.clone(), position: number - first_object });
            }
        }
    }

    async fn load(&self, cx: &Context, mut numbers: Vec<usize>) -> IoResult<Result<(), Damaged>> {
        let pieces = if numbers.len() * WHOLE_READ_SHARE >= self.pages.len() {
            numbers = (0..self.pages.len()).collect();
            let whole = self.file.span(0, self.object_count() * size_of::<Entry>());
            let whole = crate::store::pages::read_cached(cx, whole).await?.unwrap_or_default();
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
