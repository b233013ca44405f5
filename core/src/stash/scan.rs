//! The secret scan of content that is already stored, before any of it leaves the machine.

use alloc::{sync::Arc, vec::Vec};

use bytes::Bytes;

use super::{Record, Result, records};
use crate::{
    content::{
        Blob,
        secrets::{Scanner, scan_blob},
        view::Shape,
    },
    engine::{
        effect::{Compute, IoResult, Piece},
        task::Context,
    },
    snapshot::tree::{Cursor, Entry, Selection},
    store::pack::{Content, Packs},
};

/// Says whether any of these whole files, or parts of one text, hold a secret. It opens no archive.
#[derive(Debug)]
pub struct HoldsSecret {
    scanner: Arc<Scanner>,
    texts: Vec<Bytes>,
}

impl HoldsSecret {
    pub fn new(cx: &Context, texts: Vec<Bytes>) -> Self {
        Self { scanner: Scanner::shared(cx), texts }
    }
}

impl Compute for HoldsSecret {
    type Output = bool;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> bool {
        let read = pieces.into_iter().flatten().map(|piece| piece.bytes);
        self.texts
            .into_iter()
            .chain(read)
            .any(|text| self.scanner.scan(&text).is_some_and(|findings| findings.count > 0))
    }
}

pub async fn blob_holds_secret(cx: &Context, blob: &Blob) -> Result<bool> {
    Ok(scan_blob(cx, blob.clone()).await?.count > 0)
}

pub async fn tree_holds_secret(packs: &Packs, mut tree: Cursor) -> Result<bool> {
    while let Some(files) = tree.next_files().await? {
        if files_hold_secret(packs, &files).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn files_hold_secret(packs: &Packs, files: &[Entry]) -> Result<bool> {
    let (cx, mut batches) = (&packs.cx, packs.batches(files.iter().map(|file| file.node.wanted(()))));
    while let Some(batch) = batches.next().await? {
        if cx.compute(HoldsSecret::new(cx, batch.whole_contents())).await? {
            return Ok(true);
        }
        for ((), hash, content) in batch.0 {
            let is_scanned =
                matches!(&content, Content::Whole(bytes) if !Shape::of(bytes, None).needs_opening());
            if !is_scanned && blob_holds_secret(cx, &Blob::packed(packs, hash, content)).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A stash that this store has not scanned is scanned now.
pub async fn stash_holds_secret(cx: &Context, record: &Record) -> Result<bool> {
    if record.scanned || record.has_secrets() {
        return Ok(record.has_secrets());
    }
    let packs = records::packs_of(cx, record).await?;
    tree_holds_secret(&packs, record.cursor(&packs, Selection::default())).await
}
