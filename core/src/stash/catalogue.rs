//! An index of a project's stashes, so that finding the newest few does not mean reading them all.
//!
//! It may list a stash that is gone, and never lacks one: a new entry is durable before its record appears.
//! A store of an earlier format has none, since a program that knows only that format adds records without it.
//!
//! The head is a small file with the latest entries. The rest are in a file of pages, newest first.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Record, Result, StashId, records,
    source::{Key, Source, keys},
};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, Place},
        hash::Hash,
        limits::KIB,
        task::{Context, Held},
    },
    project::{Fingerprint, ProjectId},
    store::{
        self, Age, Lock, Writing, layout, make_directory,
        pages::{PageRef, read_cached},
        sealed,
    },
};

const KIND: &str = "cairn stash catalogue 4";
const HEAD_BYTES: usize = 256 * KIB;
const PAGE_ENTRIES: usize = 128;

/// After so many changes, upkeep moves the head's entries to the pages. After four times as many, a writer does.
const CHANGES_BEFORE_SORTING: usize = 96;

fn head_file(project: ProjectId) -> Place {
    layout::catalogue(project).child("head")
}

fn pages_file(project: ProjectId) -> Place {
    layout::catalogue(project).child("pages")
}

/// What never changes of a stash. Entries sort from the oldest to the newest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    created_at: (i64, i32),
    pub id: StashId,
    name: [u8; 4],
    root: [u8; 4],
    pub is_undo: bool,
    /// Of the directories that it was saved in and of. None if the record names none.
    tops: Vec<Key>,
}

fn as_numbers(time: Timestamp) -> (i64, i32) {
    (time.as_second(), time.subsec_nanosecond())
}

impl From<&Record> for Entry {
    fn from(record: &Record) -> Self {
        Self {
            created_at: as_numbers(record.created_at),
            id: record.id.clone(),
            name: Hash::of(record.name.as_bytes()).prefix(),
            root: record.root.prefix(),
            is_undo: record.is_undo(),
            tops: record.source.iter().flat_map(Source::tops).flat_map(keys).collect(),
        }
    }
}

impl Entry {
    pub fn is_before(&self, time: Timestamp, id: &StashId) -> bool {
        (self.created_at, &self.id) < (as_numbers(time), id)
    }

    pub fn is_since(&self, time: Timestamp) -> bool {
        self.created_at >= as_numbers(time)
    }

    /// It takes the hash of the name.
    pub fn may_be_named(&self, name: Hash) -> bool {
        self.name == name.prefix()
    }

    pub fn may_be_saved_in(&self, top: &Fingerprint) -> bool {
        self.tops.is_empty() || keys(top).any(|key| self.tops.contains(&key))
    }

    pub fn may_have_root(&self, root: Hash) -> bool {
        self.root == root.prefix()
    }
}

/// How much a collection would have to do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// About how many there are.
    pub stashes: usize,
    /// Since the last collection.
    pub dropped: usize,
    pub dropped_bytes: u64,
    /// When that was, in Unix seconds.
    pub collected_at: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    #[serde(skip)]
    project: ProjectId,
    /// Whether some record could not be read. If it is mended in place, nothing shows that.
    lacks_some: bool,
    /// Oldest first.
    recent: Vec<Entry>,
    pages: Vec<PageRef>,
    changes: usize,
    pub backlog: Backlog,
}

impl Head {
    /// `None` if it is missing or damaged.
    pub async fn current(cx: &Context, project: ProjectId) -> IoResult<Option<Self>> {
        let bytes = read_cached(cx, head_file(project).span(0, HEAD_BYTES)).await?.unwrap_or_default();
        let sealed = || {
            let (length, rest) = bytes.split_first_chunk()?;
            sealed::unseal(KIND, rest.get(..u32::from_le_bytes(*length) as usize)?)
        };
        Ok(sealed().map(|head| Self { project, ..head }))
    }

    /// The file is written in place, and keeps its size where it was longer.
    fn write(&self) -> Change {
        let sealed = Bytes::from(sealed::seal(KIND, self));
        let length = Bytes::copy_from_slice(&(sealed.len() as u32).to_le_bytes());
        Change::Write {
            place: head_file(self.project),
            offset: 0,
            pieces: Vec::from([[length, sealed].concat().into()]),
        }
    }

    pub fn wants_sorting(&self, cx: &Context) -> bool {
        self.changes >= cx.tuning().batch(CHANGES_BEFORE_SORTING)
    }

    pub fn into_entries(self) -> Option<Entries> {
        (!self.lacks_some).then(|| Entries::of(self))
    }
}

/// A page could not be read.
pub struct Damaged;

/// The entries, newest first.
pub struct Entries {
    project: ProjectId,
    /// Each of these has its next at the end.
    recent: Vec<Entry>,
    page: Vec<Entry>,
    pages: Vec<PageRef>,
}

impl Entries {
    fn of(Head { project, recent, mut pages, .. }: Head) -> Self {
        pages.reverse();
        Self { project, recent, page: Vec::new(), pages }
    }

    pub async fn next(&mut self, cx: &Context) -> IoResult<core::result::Result<Option<Entry>, Damaged>> {
        if self.page.is_empty()
            && let Some(page) = self.pages.pop()
        {
            let bytes = page.read(cx, &pages_file(self.project)).await?;
            let Some(entries) = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()) else {
                return Ok(Err(Damaged));
            };
            self.page = entries;
        }
        // A stash that was dropped and pulled again is in both.
        self.page.pop_if(|entry| Some(&*entry) == self.recent.last());
        Ok(Ok(if self.recent.last() > self.page.last() { self.recent.pop() } else { self.page.pop() }))
    }
}

/// The right to add, change and remove records.
pub struct Catalogue {
    cx: Context,
    project: ProjectId,
    /// `None` if it could not be made, and the file is known to vouch for nothing.
    head: Option<Head>,
    _lock: Held,
}

impl Catalogue {
    pub async fn lock(cx: &Context, project: ProjectId) -> IoResult<Self> {
        Self::with_lock(cx, project, Lock::Records.exclusive(cx).await?).await
    }

    pub async fn with_lock(cx: &Context, project: ProjectId, lock: Held) -> IoResult<Self> {
        let mut catalogue =
            Self { cx: cx.clone(), project, head: Head::current(cx, project).await?, _lock: lock };
        if catalogue.head.as_ref().is_none_or(|head| head.changes >= 4 * CHANGES_BEFORE_SORTING) {
            catalogue.rebuild().await?;
        }
        Ok(catalogue)
    }

    pub fn into_head(self) -> Option<Head> {
        self.head
    }

    /// Makes it agree with the directory, and leaves nothing of the stashes that are gone.
    pub async fn rebuild(&mut self) -> IoResult<()> {
        self.head = None;
        match self.write_afresh().await {
            Ok(head) => self.head = head,
            Err(_) => self.erase().await?,
        }
        Ok(())
    }

    async fn write_afresh(&self) -> Result<Option<Head>> {
        let (cx, project) = (&self.cx, self.project);
        if store::age(cx).await? != Age::Current {
            return Ok(None);
        }
        // A removal or an upgrade that this sees must not be undone by a power failure.
        let seen = Vec::from([layout::stashes(project), layout::part(project), layout::own()]);
        cx.apply([make_directory(layout::stashes(project)), Change::Sync { places: seen }]).await?;
        let old = Head::current(cx, project).await?;
        let fresh = Backlog { collected_at: cx.now().await?.as_second(), ..Backlog::default() };
        let backlog = old.as_ref().map_or(fresh, |old| old.backlog);
        let (mut entries, lacks_some) = self.list_entries(old.unwrap_or_default()).await?;
        entries.sort_unstable_by(|a, b| b.cmp(a));
        let (mut bytes, mut pages) = (Vec::new(), Vec::new());
        for page in entries.chunks(cx.tuning().batch(PAGE_ENTRIES)) {
            let page = sealed::encode(&Vec::from_iter(page.iter().rev()));
            pages.push(PageRef::new(bytes.len() as u64, &page));
            bytes.extend(page);
        }
        let backlog = Backlog { stashes: entries.len(), ..backlog };
        let head = Head { project, lacks_some, pages, backlog, ..Head::default() };
        let directories = [layout::cache(), layout::catalogues(), layout::catalogue(project)];
        let mut changes = Vec::from(directories.clone().map(make_directory));
        changes.extend(store::recreate_file(head_file(self.project), Bytes::new()));
        changes.extend(store::recreate_file(pages_file(self.project), bytes.into()));
        // Once this head is valid, no power failure may bring back an older one.
        changes.extend([
            Change::Sync { places: directories.into_iter().chain([layout::own()]).collect() },
            head.write(),
        ]);
        cx.apply(changes).await?;
        Ok(Some(head))
    }

    /// It reads only the records that `old` lacks. Also returns whether any is damaged.
    async fn list_entries(&self, old: Head) -> Result<(Vec<Entry>, bool)> {
        let (mut unknown, mut entries) =
            (BTreeSet::from_iter(records::ids(&self.cx, self.project).await?), Vec::new());
        let mut old = Entries::of(old);
        while let Ok(Some(entry)) = old.next(&self.cx).await? {
            if unknown.remove(&entry.id) {
                entries.push(entry);
            }
        }
        let read = records::load(&self.cx, self.project, &Vec::from_iter(unknown)).await?;
        entries.extend(read.valid.iter().map(|record| Entry::from(&**record)));
        Ok((entries, !read.damaged.is_empty()))
    }

    /// It needs no room on the disk.
    pub async fn erase(&mut self) -> IoResult<()> {
        self.head = None;
        erase(&self.cx, self.project).await
    }

    /// Writes the record of a new stash. All that it refers to must be durable.
    pub async fn add(&mut self, writing: &Writing, record: &Record) -> IoResult<()> {
        if let Some(head) = &mut self.head {
            let entry = Entry::from(record);
            if let Err(at) = head.recent.binary_search(&entry) {
                head.recent.insert(at, entry);
            }
            head.changes += 1;
            head.backlog.stashes += 1;
            if self
                .cx
                .apply([head.write(), Change::Sync { places: Vec::from([head_file(self.project)]) }])
                .await
                .is_err()
            {
                self.erase().await?;
            }
        }
        self.replace(writing, record).await
    }

    pub async fn replace(&mut self, writing: &Writing, record: &Record) -> IoResult<()> {
        store::replace_file(&self.cx, writing, record.id.record_file(self.project), record.encode().into())
            .await
    }

    pub async fn remove(&mut self, id: &StashId, total_size: u64) -> IoResult<()> {
        let sync = Change::Sync { places: Vec::from([layout::stashes(self.project)]) };
        self.cx.apply([Change::Remove { place: id.record_file(self.project) }, sync]).await?;
        if let Some(head) = &mut self.head {
            head.changes += 1;
            head.backlog.stashes = head.backlog.stashes.saturating_sub(1);
            head.backlog.dropped += 1;
            head.backlog.dropped_bytes = head.backlog.dropped_bytes.saturating_add(total_size);
            let _ = self.cx.apply([head.write()]).await;
        }
        if self.head.as_ref().is_some_and(|head| head.lacks_some) {
            // That may have been the damaged one. The stash is gone either way.
            let _ = self.rebuild().await;
        }
        Ok(())
    }

    /// A collection that began at `now` has dealt with `done`.
    pub async fn note_collection(&mut self, done: Backlog, now: Timestamp) {
        let Some(head) = &mut self.head else { return };
        head.backlog.dropped = head.backlog.dropped.saturating_sub(done.dropped);
        head.backlog.dropped_bytes = head.backlog.dropped_bytes.saturating_sub(done.dropped_bytes);
        head.backlog.collected_at = now.as_second();
        let _ = self.cx.apply([head.write()]).await;
    }
}

/// Leaves nothing of a project's catalogue, and needs no room on the disk. The caller holds the lock of the records.
pub async fn erase(cx: &Context, project: ProjectId) -> IoResult<()> {
    let emptied = [
        Change::Resize { place: head_file(project), size: 0 },
        Change::Sync { places: Vec::from([head_file(project)]) },
        Change::Remove { place: pages_file(project) },
    ];
    match cx.apply(emptied).await {
        Err(IoError::NotFound | IoError::WrongKind) => Ok(()),
        outcome => outcome,
    }
}
