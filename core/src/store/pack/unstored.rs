//! Trees that are made only to be read. The packs yield them as if they held them, so that no reader has to know.

use alloc::collections::{BTreeMap, VecDeque};
use core::cell::RefCell;

use bytes::Bytes;

use super::Object;
use crate::engine::hash::Hash;

const KEPT_SETS: usize = 64;

#[derive(Default)]
pub struct UnstoredTrees(RefCell<VecDeque<BTreeMap<Hash, Bytes>>>);

impl UnstoredTrees {
    pub fn add(&self, trees: BTreeMap<Hash, Bytes>) {
        let mut sets = self.0.borrow_mut();
        sets.retain(|set| !set.keys().eq(trees.keys()));
        sets.truncate(KEPT_SETS - 1);
        sets.push_front(trees);
    }

    pub(super) fn get(&self, hash: Hash) -> Option<Object> {
        self.0.borrow().iter().find_map(|set| set.get(&hash)).cloned().map(Object::whole)
    }
}
