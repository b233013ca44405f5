//! What checkpoints and runs take in the packs.

use super::Result;
use crate::{
    engine::error::ErrorKind,
    stash::{Marks, holds::Holds},
    store::pack::Packs,
};

/// It counts what they share once.
pub struct Scales<'a> {
    packs: &'a Packs,
    marks: Marks,
    bytes: u64,
}

impl<'a> Scales<'a> {
    pub fn new(packs: &'a Packs) -> Self {
        let mut marks = Marks::default();
        marks.take_new();
        Self { packs, marks, bytes: 0 }
    }

    /// Returns the sum so far. What is damaged weighs nothing, so that it cannot keep the rest from expiring.
    pub async fn add(&mut self, holds: &Holds) -> Result<u64> {
        match self.marks.mark_holds(self.packs, holds).await {
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error.into()),
            _ => self.bytes += self.packs.estimate(&self.marks.take_new()).await?.stored_bytes,
        }
        Ok(self.bytes)
    }
}
