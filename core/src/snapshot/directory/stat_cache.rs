//! What is known of a directory's files without reading them.
//!
//! It is read and written in step with a walk, a page at a time. A page in which anything changed is appended to the
//! file of pages, and a small table says where each one is. Once that file is mostly outdated, it is written afresh.
//!
//! A cache that is read beside a tree takes the hashes from there and holds only keys, in a quarter of the space.

use alloc::{string::ToString, vec::Vec};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Rules, UNREAD};
use crate::{
    content::secrets::Findings,
    engine::{
        effect::{Change, IoResult, Place, Stamp},
        hash::Hash,
        json,
        limits::{KIB, MIB},
        path::RelPath,
        task::Context,
    },
    snapshot::tree::Follower,
    store::{
        layout, make_directory,
        pages::{PageRef, read_cached},
        sealed,
    },
};

const KIND: &str = "cairn stat cache 4";
const PAGES_SUFFIX: &str = ".pages";
const PAGE_FILES: usize = 256;
const WRITE_BYTES: usize = MIB;

/// Outdated pages are tolerated up to the size of the current ones, and this much.
const SLACK_BYTES: u64 = 8 * KIB as u64;

const KEPT_CACHES: usize = 32;

/// That of about 350 files.
const SMALL_CACHE_BYTES: u64 = 16 * KIB as u64;

/// FAT stamps files to two seconds, and other file systems to less.
const STAMP_GRAIN_NANOSECONDS: i128 = 2_000_000_000;

/// Whether any change after `now` must give the file another stamp.
pub fn is_settled(stamp: &Stamp, now: Timestamp) -> bool {
    i128::from(stamp.modified.max(stamp.changed)) < now.as_nanosecond() - STAMP_GRAIN_NANOSECONDS
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    pub hash: Hash,
    /// `None` if it was not scanned.
    pub findings: Option<Findings>,
}

type Key = [u8; 12];

/// One file in a page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cached {
    /// The hash of its path and its stamp.
    key: Key,
    pub known: Known,
}

/// With `content`, the key also vouches for the file's hash.
fn key(path: &RelPath, stamp: &Stamp, content: Option<Hash>) -> Key {
    let numbers =
        [stamp.size, stamp.inode, stamp.modified as u64, stamp.changed as u64].map(u64::to_le_bytes);
    let content = content.as_ref().map_or(&[][..], |hash| &hash.0);
    Hash::of(&[numbers.as_flattened(), content, path.as_bytes()].concat()).prefix()
}

/// What a page holds of each file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Whole,
    KeysOnly,
}

impl Layout {
    fn encode(self, files: &[Cached]) -> Vec<u8> {
        match self {
            Self::Whole => sealed::encode(&files),
            Self::KeysOnly => files.iter().flat_map(|file| file.key).collect(),
        }
    }

    fn decode(self, page: &[u8]) -> Vec<Cached> {
        let hashless = |key: &Key| Cached { key: *key, known: Known { hash: UNREAD, findings: None } };
        match self {
            Self::Whole => postcard::from_bytes(page).unwrap_or_default(),
            Self::KeysOnly => page.as_chunks().0.iter().map(hashless).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Page {
    /// It covers the paths from this one up to the next page's.
    first_path: Vec<u8>,
    files: usize,
    at: PageRef,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Table {
    /// The tree that all the hashes are from. The cache goes when that does.
    root: Option<Hash>,
    pages: Vec<Page>,
    /// Of the file of pages.
    length: u64,
}

impl Table {
    async fn read(cx: &Context, place: &Place) -> IoResult<Self> {
        let bytes = read_cached(cx, place.span(0, usize::MAX)).await?.unwrap_or_default();
        Ok(sealed::unseal(KIND, &bytes).unwrap_or_default())
    }

    fn current_bytes(&self) -> u64 {
        self.pages.iter().map(|page| u64::from(page.at.length)).sum()
    }

    /// The page for `path`, which is page `from` or a later one.
    fn page_for(&self, path: &RelPath, from: usize) -> usize {
        let later = self.pages.iter().skip(from + 1);
        from + later.take_while(|page| page.first_path.as_slice() <= path.as_bytes()).count()
    }
}

fn pages_file(table: &Place) -> Place {
    layout::stat_caches().child([table.path.name(), PAGES_SUFFIX.as_bytes()].concat())
}

/// Files are recalled in ascending order of path, and are then kept or learned in the same order.
pub struct StatCache {
    cx: Context,
    place: Place,
    /// When the walk began.
    began: Timestamp,
    old: Table,
    /// The number of the page that was read last, its files, and the one that is likely to be asked for next.
    reading: Option<(usize, Vec<Cached>, usize)>,
    /// `None` if the cache is only read.
    output: Option<Output>,
    has_learned: bool,
    layout: Layout,
    /// Where the hashes of a cache of keys come from.
    tree: Option<Follower>,
}

impl StatCache {
    /// Call it before the walk.
    pub async fn open(cx: &Context, directory: &RelPath, rules: &Rules) -> IoResult<Self> {
        Self::named(cx, &json::to_string(&(directory, rules.gitignore, &rules.exclude))).await
    }

    /// One that recalls a file only if it is as `tree` has it. Its files are never scanned.
    pub async fn beside(cx: &Context, directory: &RelPath, tree: Option<Follower>) -> IoResult<Self> {
        Ok(Self { layout: Layout::KeysOnly, tree, ..Self::named(cx, &json::to_string(directory)).await? })
    }

    async fn named(cx: &Context, name: &str) -> IoResult<Self> {
        let place = layout::stat_caches().child(Hash::of(name.as_bytes()).to_string());
        let (began, old) = (cx.now().await?, Table::read(cx, &place).await?);
        let (reading, output, has_learned, tree) = Default::default();
        Ok(Self {
            cx: cx.clone(),
            place,
            began,
            old,
            reading,
            output,
            has_learned,
            layout: Layout::Whole,
            tree,
        })
    }

    /// It recalls nothing, for files whose stamps do not show every change.
    pub fn emptied(self) -> Self {
        Self { old: Table::default(), ..self }
    }

    /// The same, to be ended by [`Self::store`] or [`Self::abandon`].
    pub fn for_update(self) -> Self {
        let appends =
            !self.old.pages.is_empty() && self.old.length <= 2 * self.old.current_bytes() + SLACK_BYTES;
        let output =
            if appends { Output::appending(&self.place, &self.old) } else { Output::afresh(&self.cx) };
        Self { output: Some(Output { layout: self.layout, ..output }), ..self }
    }

    /// Whether the tree beside it has this path, with any content.
    pub async fn is_in_tree(&mut self, path: &RelPath) -> bool {
        self.hash_in_tree(path).await.is_some()
    }

    async fn hash_in_tree(&mut self, path: &RelPath) -> Option<Hash> {
        self.tree.as_mut()?.hash_at(path).await
    }

    pub async fn recall(&mut self, path: &RelPath, stamp: &Stamp) -> IoResult<Option<Cached>> {
        let content = self.hash_in_tree(path).await;
        let last = self.reading.as_ref().map(|(number, ..)| *number);
        let number = self.old.page_for(path, last.unwrap_or(0));
        let Some(page) = self.old.pages.get(number) else { return Ok(None) };
        let (_, files, next) = match &mut self.reading {
            Some(reading) if reading.0 == number => reading,
            reading => {
                let bytes = page.at.read(&self.cx, &pages_file(&self.place)).await?.unwrap_or_default();
                reading.insert((number, self.layout.decode(&bytes), 0))
            }
        };
        let key = key(path, stamp, content);
        let Some(at) = (*next..files.len()).find(|at| files[*at].key == key) else { return Ok(None) };
        *next = at + 1;
        let known = content.map_or_else(|| files[at].known.clone(), |hash| Known { hash, findings: None });
        Ok(Some(Cached { key, known }))
    }

    /// Keeps what was recalled for the next time.
    pub fn keep(&mut self, path: &RelPath, file: Cached) {
        if let Some(output) = &mut self.output {
            output.add(&self.old, path, file);
            output.recalled += 1;
        }
    }

    pub fn learn(&mut self, path: &RelPath, stamp: &Stamp, known: &Known) {
        if let Some(output) = self.output.as_mut().filter(|_| is_settled(stamp, self.began)) {
            let content = (self.layout == Layout::KeysOnly).then_some(known.hash);
            output.add(&self.old, path, Cached { key: key(path, stamp, content), known: known.clone() });
            self.has_learned = true;
        }
    }

    pub fn has_learned(&self) -> bool {
        self.has_learned
    }

    /// Call it now and then, so that new pages do not pile up.
    pub async fn write_some(&mut self) {
        let limit = self.cx.tuning().batch(WRITE_BYTES);
        if let Some(output) = self.output.as_mut().filter(|output| output.unwritten.len() >= limit)
            && self.cx.apply(output.take_writes()).await.is_err()
        {
            self.abandon().await;
        }
    }

    /// All that was kept or learned is in the tree `root`. A failure costs only time.
    pub async fn store(mut self, root: Hash) {
        let Some(output) = &mut self.output else { return };
        output.close_page(&self.old);
        let is_unchanged = !self.has_learned && self.old.root.is_none_or(|old| old == root);
        if is_unchanged || output.publish(&self.cx, &self.place, root).await.is_err() {
            self.abandon().await;
        }
    }

    pub async fn abandon(&mut self) {
        if let Some(output) = self.output.take().filter(|output| output.is_staged && output.exists) {
            self.cx.discard([output.file]).await;
        }
    }

    /// Removes the small caches of all but the directories that were saved last.
    pub async fn evict(cx: &Context) -> IoResult<()> {
        let mut files = cx.list(&layout::stat_caches()).await?;
        files.retain(|(name, _)| name.ends_with(PAGES_SUFFIX.as_bytes()));
        files.sort_by_key(|(_, stat)| core::cmp::Reverse(stat.stamp.modified));
        let small = files.iter().skip(KEPT_CACHES).filter(|(_, stat)| stat.stamp.size <= SMALL_CACHE_BYTES);
        let names = small.flat_map(|(name, _)| [&name[..name.len() - PAGES_SUFFIX.len()], name]);
        cx.apply(Vec::from_iter(
            names.map(|name| Change::Remove { place: layout::stat_caches().child(name) }),
        ))
        .await
    }

    /// Removes the caches of trees that are gone, those that cannot be read, and the outdated pages of the others.
    pub async fn prune(cx: &Context, is_alive: impl Fn(Hash) -> bool) -> IoResult<()> {
        let names = cx.names(&layout::stat_caches()).await?;
        let mut tables = Vec::from_iter(
            names.iter().map(|name| name.strip_suffix(PAGES_SUFFIX.as_bytes()).unwrap_or(name)),
        );
        tables.dedup();
        for place in tables.into_iter().map(|name| layout::stat_caches().child(name)) {
            let table = Table::read(cx, &place).await?;
            let stays = match table.root.filter(|root| is_alive(*root)) {
                Some(root) => {
                    table.length == table.current_bytes() || compact(cx, &place, &table, root).await?
                }
                None => false,
            };
            if !stays {
                cx.apply([Change::Remove { place: pages_file(&place) }, Change::Remove { place }]).await?;
            }
        }
        Ok(())
    }
}

/// Returns whether it could be done.
async fn compact(cx: &Context, place: &Place, table: &Table, root: Hash) -> IoResult<bool> {
    let mut output = Output::afresh(cx);
    for page in &table.pages {
        if let Some(bytes) = page.at.read(cx, &pages_file(place)).await? {
            output.append(page.first_path.clone(), page.files, &bytes);
        }
    }
    let is_done = output.publish(cx, place, root).await.is_ok();
    if !is_done {
        cx.discard([output.file]).await;
    }
    Ok(is_done)
}

/// The next version of a cache. Two processes that append at once spoil each other's pages, as the checksums show.
struct Output {
    file: Place,
    /// Whether `file` is a new one, to which unchanged pages are copied.
    is_staged: bool,
    layout: Layout,
    exists: bool,
    table: Table,
    /// The end of the file.
    unwritten: Vec<u8>,
    /// The old page whose paths are passing.
    old_page: usize,
    first_path: Vec<u8>,
    files: Vec<Cached>,
    /// How many of `files` are from that page.
    recalled: usize,
}

impl Output {
    fn afresh(cx: &Context) -> Self {
        Self::at(layout::staging_file(cx))
    }

    fn at(file: Place) -> Self {
        let (table, unwritten, first_path, files) = Default::default();
        Self {
            file,
            is_staged: true,
            layout: Layout::Whole,
            exists: false,
            table,
            unwritten,
            old_page: 0,
            first_path,
            files,
            recalled: 0,
        }
    }

    fn appending(place: &Place, old: &Table) -> Self {
        let table = Table { length: old.length, ..Table::default() };
        Self { is_staged: false, exists: true, table, ..Self::at(pages_file(place)) }
    }

    fn add(&mut self, old: &Table, path: &RelPath, file: Cached) {
        let old_page = old.page_for(path, self.old_page);
        if self.files.len() >= PAGE_FILES || old_page != self.old_page && !self.is_staged {
            self.close_page(old);
        }
        if self.files.is_empty() {
            self.first_path = path.as_bytes().into();
        }
        self.old_page = old_page;
        self.files.push(file);
    }

    fn close_page(&mut self, old: &Table) {
        let (files, recalled) = (core::mem::take(&mut self.files), core::mem::take(&mut self.recalled));
        let is_same = |page: &&Page| !self.is_staged && page.files == recalled && files.len() == recalled;
        if let Some(page) = old.pages.get(self.old_page).filter(is_same) {
            self.table.pages.push(page.clone());
        } else if !files.is_empty() {
            let first_path = core::mem::take(&mut self.first_path);
            self.append(first_path, files.len(), &self.layout.encode(&files));
        }
    }

    fn append(&mut self, first_path: Vec<u8>, files: usize, bytes: &[u8]) {
        self.table.pages.push(Page { first_path, files, at: PageRef::new(self.table.length, bytes) });
        self.table.length += bytes.len() as u64;
        self.unwritten.extend_from_slice(bytes);
    }

    fn take_writes(&mut self) -> [Change; 1] {
        let (place, bytes) = (self.file.clone(), Bytes::from(core::mem::take(&mut self.unwritten)));
        if core::mem::replace(&mut self.exists, true) {
            let offset = self.table.length - bytes.len() as u64;
            [Change::Write { place, offset, pieces: Vec::from([bytes]) }]
        } else {
            [Change::Create { place, mode: layout::FILE_MODE, bytes }]
        }
    }

    async fn publish(&mut self, cx: &Context, place: &Place, root: Hash) -> IoResult<()> {
        self.table.root = Some(root);
        let (staged, bytes) = (layout::staging_file(cx), sealed::seal(KIND, &self.table).into());
        let mut changes = Vec::from([make_directory(layout::cache()), make_directory(layout::stat_caches())]);
        changes.extend(self.take_writes());
        changes.push(Change::Create { place: staged.clone(), mode: layout::FILE_MODE, bytes });
        if self.is_staged {
            changes.push(Change::Replace { from: self.file.clone(), to: pages_file(place) });
        }
        changes.push(Change::Replace { from: staged.clone(), to: place.clone() });
        let outcome = cx.apply(changes).await;
        if outcome.is_err() {
            // If the pages are what is missing, a table that stays would make every later save fail here too.
            cx.discard([staged, place.clone()]).await;
        }
        outcome
    }
}
