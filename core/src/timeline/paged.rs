//! A list whose newest items are in the timeline's record, and the rest in pages in the packs. So a checkpoint costs
//! the same however long the timeline is.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::model::{Stretch, Turn, holds_of_stretches};
use crate::{
    engine::{
        effect::IoResult,
        error::{Error, ErrorKind, Result},
        hash::Hash,
        json,
        task::{Context, Window},
    },
    project::holds::Holding,
    store::pack::{Content, PackWriter, Packs, Role, Sink, Wanted},
};

const PAGE_ITEMS: usize = 32;

pub trait Item: Clone + PartialEq + Serialize + DeserializeOwned {
    fn stretches(&self) -> &[Stretch];

    /// What it expires by.
    fn time(&self) -> Timestamp;
}

/// Both lists have the oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paged<T> {
    pub pages: Vec<Hash>,
    pub recent: Vec<T>,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), recent: Vec::new() }
    }
}

impl<T: Item> Paged<T> {
    pub fn can_spill(&self, cx: &Context, kept: usize) -> bool {
        self.recent.len() >= kept + cx.tuning().batch(PAGE_ITEMS)
    }

    /// Moves whole pages out of the record, but never the newest `kept` items.
    pub async fn spill(&mut self, writer: &mut PackWriter<'_>, kept: usize) -> IoResult<()> {
        let cx = writer.packs().cx.clone();
        while self.can_spill(&cx, kept) {
            let items = Vec::from_iter(self.recent.drain(..cx.tuning().batch(PAGE_ITEMS)));
            self.pages.push(write_page(writer, &items).await?);
        }
        Ok(())
    }

    /// Has `revise` change or drop the items, a page at a time. Returns whether it has.
    pub async fn revise(
        &mut self,
        writer: &mut PackWriter<'_>,
        mut revise: impl FnMut(&mut Vec<T>),
    ) -> Result<bool> {
        let before = self.clone();
        for page in core::mem::take(&mut self.pages) {
            let items = match Holding::<Vec<T>>::read_page(writer.packs(), page).await {
                Ok(read) => read.value,
                // What it listed is lost already, and while it stays no collection can run.
                Err(Error::Damaged(_) | Error::ContentMissing(_)) => {
                    writer.packs().require_all_indexes(page)?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let mut revised = items.clone();
            revise(&mut revised);
            if revised == items {
                self.pages.push(page);
            } else if !revised.is_empty() {
                self.pages.push(write_page(writer, &revised).await?);
            }
        }
        revise(&mut self.recent);
        Ok(*self != before)
    }

    /// Oldest first.
    pub async fn all(&self, packs: &Packs) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in &self.pages {
            items.extend(Holding::<Vec<T>>::read_page(packs, *page).await?.value);
        }
        items.extend_from_slice(&self.recent);
        Ok(items)
    }

    pub fn newest_first(&self, packs: &Packs) -> NewestFirst<T> {
        NewestFirst { packs: packs.clone(), rest: self.clone() }
    }
}

async fn write_page<T: Item>(writer: &mut PackWriter<'_>, items: &[T]) -> IoResult<Hash> {
    let page = Holding { holds: holds_of_stretches(items.iter().flat_map(T::stretches)), value: items };
    writer.put_bytes(Role::Structure, json::to_string(&page).into()).await
}

pub struct NewestFirst<T> {
    packs: Packs,
    rest: Paged<T>,
}

impl<T: Item> NewestFirst<T> {
    pub async fn next(&mut self) -> Result<Option<T>> {
        while self.rest.recent.is_empty()
            && let Some(page) = self.rest.pages.pop()
        {
            self.rest.recent = Holding::read_page(&self.packs, page).await?.value;
        }
        Ok(self.rest.recent.pop())
    }

    /// The same, but it passes over a page that the store has lost.
    pub async fn next_intact(&mut self) -> Result<Option<T>> {
        loop {
            match self.next().await {
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                next => return next,
            }
        }
    }
}

impl Paged<Turn> {
    /// Of the turns in its pages, as far as those can be read. That is far quicker than reading the turns.
    pub async fn labels(&self, packs: &Packs) -> Result<BTreeMap<u64, String>> {
        #[derive(Deserialize)]
        struct Labelled {
            number: u64,
            label: String,
        }
        #[derive(Deserialize)]
        struct Page {
            value: Vec<Labelled>,
        }
        let mut pages = packs.stream_unordered(self.pages.iter().copied().map(Wanted::from));
        let (mut parsing, mut parsed) = (Window::new(&packs.cx), Vec::new());
        while let Some((_, fetched)) = pages.next().await? {
            if let Ok(Content::Whole(bytes)) = fetched.and_then(Content::from_object) {
                let job = packs.cx.compute(move || serde_json::from_slice::<Page>(&bytes).ok());
                parsed.extend(parsing.admit((), job).await?);
            }
        }
        while let Some(page) = parsing.next().await? {
            parsed.push(page);
        }
        let turns = parsed.into_iter().filter_map(|((), page)| page).flat_map(|page| page.value);
        Ok(turns.map(|turn| (turn.number, turn.label)).collect())
    }
}

/// Finds turns by their numbers, and reads few of the pages for that.
pub struct TurnFinder<'a> {
    turns: &'a Paged<Turn>,
    packs: &'a Packs,
    read: BTreeMap<usize, Vec<Turn>>,
}

impl<'a> TurnFinder<'a> {
    pub fn new(turns: &'a Paged<Turn>, packs: &'a Packs) -> Self {
        Self { turns, packs, read: BTreeMap::new() }
    }

    /// The recent turns count as the last page.
    async fn page(&mut self, index: usize) -> Result<&[Turn]> {
        let Some(page) = self.turns.pages.get(index) else { return Ok(&self.turns.recent) };
        if !self.read.contains_key(&index) {
            self.read.insert(index, Holding::read_page(self.packs, *page).await?.value);
        }
        Ok(&self.read[&index])
    }

    /// The turn with this number, or else the next that is kept.
    pub async fn at_or_after(&mut self, number: u64) -> Result<Option<&Turn>> {
        let is_recent = self.turns.recent.first().is_some_and(|first| first.number <= number);
        let (mut low, mut high) =
            (if is_recent { self.turns.pages.len() } else { 0 }, self.turns.pages.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.page(middle).await?.last().is_some_and(|last| last.number < number) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(self.page(low).await?.iter().find(|turn| turn.number >= number))
    }
}
