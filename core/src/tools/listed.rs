//! Results that are a bare list, one page at a time.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use super::{Block, NextStep, Reply};
use crate::{
    engine::{hash::Hash, json},
    project::Elsewhere,
};

/// One page of a list.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listed<T> {
    pub result: Vec<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// How to list those that match, and are of a kind that must be asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
    #[serde(skip)]
    pub elsewhere: Option<Elsewhere>,
}

/// How a list reads as text.
pub trait ListItem: Serialize + Sized {
    fn text(items: &[Self]) -> String {
        json::to_string(items)
    }
}

impl ListItem for String {}

impl ListItem for Hash {
    fn text(hashes: &[Self]) -> String {
        hashes.iter().map(Hash::to_string).collect::<Vec<_>>().join("\n")
    }
}

impl<T> Listed<T> {
    /// If there is `more`, the cursor names the last item.
    pub(crate) fn new((result, more): (Vec<T>, bool), cursor: impl Fn(&T) -> String) -> Self {
        Self {
            next_cursor: result.last().filter(|_| more).map(cursor),
            result,
            next: Vec::new(),
            elsewhere: None,
        }
    }
}

impl<T: ListItem> Reply for Listed<T> {
    fn content(&self) -> Vec<Block> {
        let more = self.next_cursor.as_deref().map(go_on);
        [T::text(&self.result)].into_iter().chain(more).map(Block::text).collect()
    }
}

/// The block that follows a bare list when there is more.
pub fn go_on(cursor: &str) -> String {
    let hint = "There is more: repeat the call with this value as `cursor`.";
    format!(r#"{{"next_cursor":{},"hint":"{hint}"}}"#, json::to_string(cursor))
}
