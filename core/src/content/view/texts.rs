//! Every text in an item, however deep it lies.

use alloc::vec::Vec;

use super::{Item, Members, Opened, PassedOver, Text};
use crate::engine::error::Result;

pub struct Texts {
    first: Option<Item>,
    /// The outermost first.
    archives: Vec<Members>,
    /// What the caller has been reading.
    last: Option<Text>,
}

impl Texts {
    pub fn of(item: Item) -> Self {
        Self { first: Some(item), archives: Vec::new(), last: None }
    }

    /// Each is to be read before the next is asked for. What is met on the way and cannot be read goes to `passed`.
    pub async fn next(&mut self, passed: &mut PassedOver) -> Result<Option<Text>> {
        if let Some(last) = self.last.take()
            && let Some(flaw) = last.flaw()
        {
            passed.add(last.path, flaw);
        }
        while let Some(item) = self.next_item(passed).await? {
            match item.open().await? {
                Opened::Text(text) => return Ok(Some(self.last.insert(*text).clone())),
                Opened::Archive(members) => self.archives.push(*members),
                Opened::Closed(reason) => passed.add(item.path, reason),
            }
        }
        Ok(None)
    }

    async fn next_item(&mut self, passed: &mut PassedOver) -> Result<Option<Item>> {
        while let Some(members) = self.archives.last_mut() {
            if let Some(member) = members.next().await? {
                return Ok(Some(member));
            }
            members.note_flaw(passed);
            self.archives.pop();
        }
        Ok(self.first.take())
    }
}
