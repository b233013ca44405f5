//! Which packs there are at one moment, and the way to their objects.
//!
//! The listing of the packs is the truth. A segment of the index counts only for those that it shows, and the others'
//! own indexes are read.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    vec::Vec,
};
use core::{cell::RefCell, cmp::Reverse, ops::RangeInclusive};

use super::{
    catalog::{BlockId, Catalog, Location, Pack, PackFile, Unreadable, read_indexes},
    segment::{Room, Segment, header_offset},
};
use crate::{
    engine::{
        effect::{Base, Change, IoError, IoResult, Place, Stat, ask, if_present},
        hash::Hash,
        limits::MIB,
        task::{Context, Turns},
    },
    store::{layout, storage::Storage},
};

/// Pages of the index that an engine keeps in memory: those of about a million objects.
const CACHED_PAGE_BYTES: usize = 32 * MIB;
const LOOKUPS_AT_ONCE: usize = 2048;

/// What the directories of the packs and of their index hold.
#[derive(Default)]
pub struct Files {
    /// In ascending order of name.
    pub packs: Vec<PackFile>,
    pub set_aside: BTreeSet<BlockId>,
    /// Each with its size.
    pub segments: Vec<(Place, u64)>,
}

impl Files {
    pub async fn list(cx: &Context) -> IoResult<Self> {
        let (base, directories) = (Base::Store, Vec::from([layout::packs(), layout::pack_index()]));
        let (mut listings, mut files) =
            (cx.ask(ask::List { directories }).await?.into_iter(), Self::default());
        for (name, Stat { stamp, .. }) in
            if_present(listings.next().unwrap_or(Err(IoError::NotFound)))?.unwrap_or_default()
        {
            match parse_file_name(&name) {
                Some((name, None)) => {
                    files.packs.push(PackFile { name, size: stamp.size, modified: stamp.modified })
                }
                Some((pack, Some(number))) => _ = files.set_aside.insert(BlockId { base, pack, number }),
                None => {}
            }
        }
        files.packs.sort_unstable();
        let segments = listings.flatten().flatten();
        files.segments =
            segments.map(|(name, stat)| (layout::pack_index().child(name), stat.stamp.size)).collect();
        files.segments.sort_by_key(|(place, size)| Reverse((*size, place.clone())));
        Ok(files)
    }

    pub fn pack_bytes(&self) -> u64 {
        self.packs.iter().map(|pack| pack.size).sum()
    }

    /// Gives each pack to the largest sound segment that has it. Also returns the packs that none has.
    pub async fn cover(&self, cx: &Context, known: &[Rc<Segment>]) -> IoResult<(Vec<Cover>, Vec<PackFile>)> {
        let mut sound =
            BTreeMap::from_iter(known.iter().map(|segment| (segment.file.clone(), segment.clone())));
        let header = |(file, size): &(Place, u64)| {
            let offset = header_offset(file).filter(|_| !sound.contains_key(file))?;
            Some(file.span(offset, size.saturating_sub(offset) as usize))
        };
        let spans = Vec::from_iter(self.segments.iter().filter_map(header));
        if !spans.is_empty() {
            let headers = cx.ask(ask::Read { spans: spans.clone() }).await?;
            let read = spans
                .into_iter()
                .zip(headers)
                .filter_map(|(span, header)| Segment::new(span.place, &header.ok()?.bytes));
            sound.extend(read.map(|segment| (segment.file.clone(), Rc::new(segment))));
        }
        let mut uncovered = BTreeSet::from_iter(self.packs.iter().copied());
        let cover = |segment: Rc<Segment>| Cover {
            counts: segment.packs.iter().map(|(pack, _)| uncovered.remove(pack)).collect(),
            segment,
            fallback: RefCell::default(),
        };
        let covers = self.segments.iter().filter_map(|(file, _)| sound.remove(file)).map(cover).collect();
        Ok((covers, uncovered.into_iter().collect()))
    }
}

/// A pack's name, and a block's number if the file is a damage note.
fn parse_file_name(file: &[u8]) -> Option<(Hash, Option<u32>)> {
    let (pack, rest) = str::from_utf8(file).ok()?.split_once('.')?;
    let number = if rest == "pack" { None } else { Some(rest.strip_suffix(".damaged")?.parse().ok()?) };
    Some((Hash::from_canonical(pack.as_bytes())?, number))
}

/// A segment, and for which of its packs it counts.
pub struct Cover {
    pub segment: Rc<Segment>,
    counts: Vec<bool>,
    /// Those packs' own indexes, once the segment has failed.
    fallback: RefCell<Option<Rc<Catalog>>>,
}

impl Cover {
    /// Each with its number of objects.
    pub fn packs(&self) -> impl Iterator<Item = (PackFile, usize)> {
        self.segment.packs.iter().zip(&self.counts).filter(|(_, counts)| **counts).map(|(pack, _)| *pack)
    }

    pub fn object_count(&self) -> usize {
        self.packs().map(|(_, objects)| objects).sum()
    }
}

/// What this engine read for its last view, which the next one mostly shares. Saves keep the number of objects that no
/// segment covers small, and [`CACHED_PAGE_BYTES`] bounds the rest.
#[derive(Default)]
pub struct LastView {
    parts: RefCell<(Rc<Catalog>, Vec<Rc<Segment>>)>,
    /// Calls that overlap would otherwise each read, and hold, the same indexes.
    turns: Turns,
}

/// It is shown the position of a hash, and a way to find out where one copy of it is.
pub type Visit<'a> = dyn FnMut(usize, &dyn Fn() -> Location) + 'a;

pub struct View {
    pub storage: Storage,
    pub files: Files,
    /// The packs that no segment covers.
    pub catalog: Rc<Catalog>,
    /// `None` if the index is not used.
    covers: Option<Vec<Cover>>,
    pub unreadable: RefCell<Unreadable>,
    /// It grows as reads find damage.
    pub set_aside: RefCell<BTreeSet<BlockId>>,
}

impl View {
    /// The caller holds the store's lock, so none of these packs goes.
    pub async fn through_index(cx: &Context) -> IoResult<Self> {
        let last = &cx.caches().packs;
        let _turn = cx.take_turn(&last.turns).await?;
        let (files, (catalog, segments)) = (Files::list(cx).await?, last.parts.borrow().clone());
        let (mut covers, uncovered) = files.cover(cx, &segments).await?;
        covers.retain(|cover| cover.packs().next().is_some());
        let view = Self::reading(cx, files, &uncovered, &catalog).await?;
        last.parts
            .replace((view.catalog.clone(), covers.iter().map(|cover| cover.segment.clone()).collect()));
        Ok(Self { covers: Some(covers), ..view })
    }

    /// It takes nothing from a cache.
    pub async fn of_own_indexes(cx: &Context, earlier: &Rc<Catalog>) -> IoResult<Self> {
        let files = Files::list(cx).await?;
        let all = files.packs.clone();
        Self::reading(cx, files, &all, earlier).await
    }

    pub fn of_remote(storage: Storage, packs: Vec<Rc<Pack>>) -> Self {
        let (files, unreadable, set_aside) = Default::default();
        Self { storage, files, catalog: Rc::new(Catalog::new(packs)), covers: None, unreadable, set_aside }
    }

    async fn reading(
        cx: &Context,
        files: Files,
        packs: &[PackFile],
        earlier: &Rc<Catalog>,
    ) -> IoResult<Self> {
        let (storage, mut unreadable) = (Storage::local(cx), Unreadable::new());
        let catalog = Catalog::of(&storage, packs, earlier, &mut unreadable).await?;
        let set_aside = RefCell::new(files.set_aside.clone());
        Ok(Self { storage, files, catalog, covers: None, unreadable: unreadable.into(), set_aside })
    }

    /// The packs and the objects that the index lacks, if it is used.
    pub fn uncovered(&self) -> Option<(usize, usize)> {
        self.covers.as_ref().map(|_| (self.catalog.packs().len(), self.catalog.object_count()))
    }

    pub fn has_readable(&self, pack: Hash) -> bool {
        self.files.packs.iter().any(|file| file.name == pack) && !self.unreadable.borrow().contains_key(&pack)
    }

    pub fn is_set_aside(&self, block: &BlockId) -> bool {
        self.set_aside.borrow().contains(block)
    }

    /// Shows `visit` each copy of each of `hashes`, after its position there. It may show one twice.
    pub async fn copies(&self, cx: &Context, hashes: &[Hash], visit: &mut Visit<'_>) -> IoResult<()> {
        copies_in(&self.catalog, hashes, visit);
        let covers = self.covers.as_deref().unwrap_or_default();
        let total =
            |bytes: fn(&Segment) -> usize| covers.iter().map(|cover| bytes(&cover.segment)).sum::<usize>();
        let room = if total(Segment::page_bytes) <= CACHED_PAGE_BYTES { Room::ForAll } else { Room::ForSome };
        for (first, batch) in (0..).step_by(LOOKUPS_AT_ONCE).zip(hashes.chunks(LOOKUPS_AT_ONCE)) {
            for cover in covers {
                if total(Segment::cached_bytes) > CACHED_PAGE_BYTES {
                    covers.iter().for_each(|cover| cover.segment.forget_pages());
                }
                self.copies_in_cover(cx, cover, batch, room, &mut |at, locate| visit(first + at, locate))
                    .await?;
            }
        }
        Ok(())
    }

    /// The index has only the start of each hash, so the packs that it names are asked for the rest.
    pub async fn hashes_in(&self, cx: &Context, range: &RangeInclusive<Hash>) -> IoResult<BTreeSet<Hash>> {
        let (mut files, mut found) = (Vec::new(), BTreeSet::new());
        for cover in self.covers.iter().flatten() {
            let likely = cover.segment.packs_with(cx, range).await?.ok();
            let is_likely =
                |at: &usize| cover.counts[*at] && likely.as_ref().is_none_or(|likely| likely.contains(at));
            files.extend((0..cover.counts.len()).filter(is_likely).map(|at| cover.segment.packs[at].0));
        }
        let mut search =
            |pack: &Pack| found.extend(pack.index.objects.iter().filter(|hash| range.contains(hash)));
        self.catalog.packs().iter().for_each(|pack| search(pack));
        read_indexes(&self.storage, &files, |pack| search(&pack)).await?;
        Ok(found)
    }

    async fn copies_in_cover(
        &self,
        cx: &Context,
        cover: &Cover,
        hashes: &[Hash],
        room: Room,
        visit: &mut Visit<'_>,
    ) -> IoResult<()> {
        if cover.fallback.borrow().is_none() {
            let visit_if_there = |at, object| {
                if cover.counts[cover.segment.pack_of(object)] {
                    visit(at, &|| cover.segment.locate(object));
                }
            };
            if cover.segment.look_up(cx, hashes, room, visit_if_there).await?.is_ok() {
                return Ok(());
            }
            self.fall_back(cx, cover).await?;
        }
        if let Some(catalog) = &*cover.fallback.borrow() {
            copies_in(catalog, hashes, visit);
        }
        Ok(())
    }

    /// The segment is damaged, or has been merged into another. Without its file, the next save covers its packs.
    async fn fall_back(&self, cx: &Context, cover: &Cover) -> IoResult<()> {
        let (packs, mut unreadable) =
            (Vec::from_iter(cover.packs().map(|(pack, _)| pack)), Unreadable::new());
        let catalog = Catalog::of(&self.storage, &packs, &Rc::default(), &mut unreadable).await?;
        cover.fallback.replace(Some(catalog));
        self.unreadable.borrow_mut().append(&mut unreadable);
        if !cx.settings().read_only {
            let _ = cx.apply([Change::Remove { place: cover.segment.file.clone() }]).await;
        }
        Ok(())
    }
}

fn copies_in(catalog: &Catalog, hashes: &[Hash], visit: &mut Visit<'_>) {
    for (at, hash) in hashes.iter().enumerate() {
        for location in catalog.copies(*hash) {
            visit(at, &|| location.clone());
        }
    }
}
