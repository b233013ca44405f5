//! Cache files that are read a page at a time. A sealed table elsewhere says where each page is, and its checksum.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::engine::{
    effect::{IoError, IoResult, Place, Span},
    hash::Hash,
    task::Context,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageRef {
    pub offset: u64,
    pub length: u32,
    checksum: [u8; 8],
}

impl PageRef {
    pub fn new(offset: u64, page: &[u8]) -> Self {
        Self { offset, length: page.len() as u32, checksum: Hash::of(page).prefix() }
    }

    pub fn span(self, file: &Place) -> Span {
        file.span(self.offset, self.length as usize)
    }

    pub fn matches(self, page: &[u8]) -> bool {
        Self::new(self.offset, page) == self
    }

    /// `None` if it is missing, unreadable or damaged. It fails only if the call is cancelled.
    pub async fn read(self, cx: &Context, file: &Place) -> IoResult<Option<Bytes>> {
        Ok(read_cached(cx, self.span(file)).await?.filter(|page| self.matches(page)))
    }
}

/// What cannot be read of a cache is merely not known.
pub async fn read_cached(cx: &Context, span: Span) -> IoResult<Option<Bytes>> {
    match cx.read(span).await {
        Err(IoError::Cancelled) => Err(IoError::Cancelled),
        piece => Ok(piece.ok().map(|piece| piece.bytes)),
    }
}
