//! A list whose newest items are in the timeline's record, and the rest in pages in the packs. So a checkpoint costs
//! the same however long the timeline is.

use alloc::vec::Vec;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::model::{Stretch, holds_of_stretches};
use crate::{
    engine::{
        effect::IoResult,
        error::{Error, Result},
        hash::Hash,
        json,
        task::Context,
    },
    project::holds::Holding,
    store::pack::{PackWriter, Packs, Role, Sink},
};

const PAGE_ITEMS: usize = 32;

pub trait Item: Clone + Serialize + DeserializeOwned {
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

    /// Drops the items that `has_expired` takes. Returns whether there were any.
    pub async fn expire(
        &mut self,
        writer: &mut PackWriter<'_>,
        has_expired: impl Fn(&T) -> bool,
    ) -> Result<bool> {
        let before = (self.recent.len(), core::mem::take(&mut self.pages));
        self.recent.retain(|item| !has_expired(item));
        for page in before.1.iter().copied() {
            let mut items = match Holding::<Vec<T>>::read_page(writer.packs(), page).await {
                Ok(read) => read.value,
                // What it listed is lost already, and while it stays no collection can run.
                Err(Error::Damaged(_) | Error::ContentMissing(_)) => {
                    writer.packs().require_all_indexes(page)?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            if items.extract_if(.., |item| has_expired(item)).count() == 0 {
                self.pages.push(page);
            } else if !items.is_empty() {
                self.pages.push(write_page(writer, &items).await?);
            }
        }
        Ok(before.0 != self.recent.len() || before.1 != self.pages)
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
}
