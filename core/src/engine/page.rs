//! Keeping a reply within the page limit.

use alloc::vec::Vec;

use serde::Serialize;

use super::{
    json,
    limits::{PAGE_BYTES, REPLY_BYTES},
    task::Context,
};

/// Room for a result's field names, counts and cursor.
const ENVELOPE_BYTES: usize = 512;

/// The room left in a reply, measured as JSON text.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    room: usize,
    is_blank: bool,
}

impl Page {
    pub fn new(cx: &Context) -> Self {
        Self::of(cx.page_bytes() - ENVELOPE_BYTES)
    }

    /// For a call that asks for a size.
    pub fn largest(cx: &Context) -> Self {
        Self::of(cx.page_bytes().max(PAGE_BYTES) - ENVELOPE_BYTES)
    }

    pub fn of(room: usize) -> Self {
        Self { room, is_blank: true }
    }

    /// One of `parts` equal shares, for a result with several lists.
    pub fn share(self, parts: usize) -> Self {
        Self { room: self.room / parts, ..self }
    }

    /// Sets room aside for something that the reply holds in any case.
    pub fn beside(self, fixed: &impl Serialize) -> Self {
        Self { room: self.room.saturating_sub(json::to_string(fixed).len()), ..self }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// As a command's is.
    pub fn is_unlimited(&self) -> bool {
        self.room > REPLY_BYTES
    }

    /// Takes room for `item` if there is any. The first item always fits, so paging moves on.
    pub fn admits(&mut self, item: &(impl Serialize + ?Sized)) -> bool {
        if self.is_unlimited() {
            return true;
        }
        let size = json::to_string(item).len() + 1;
        let fits = size <= self.room || self.is_blank;
        *self = Self { room: if fits { self.room.saturating_sub(size) } else { 0 }, is_blank: false };
        fits
    }

    /// The leading items that fit.
    pub fn cut<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().take_while(|item| self.admits(item)).collect()
    }

    /// The leading items that fit, and whether any were left over.
    pub fn fill<T: Serialize>(&mut self, items: impl IntoIterator<Item = T>) -> (Vec<T>, bool) {
        let mut offered = 0;
        let taken = self.cut(items.into_iter().inspect(|_| offered += 1));
        let more = offered > taken.len();
        (taken, more)
    }
}
