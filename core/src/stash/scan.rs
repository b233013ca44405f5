//! The secret scan of content that is already stored, before any of it leaves the machine.

use alloc::{sync::Arc, vec::Vec};

use bytes::Bytes;

use super::{Record, Result, records};
use crate::{
    content::{Blob, secrets::Scanner, text::Blocks},
    engine::{
        effect::{Compute, IoResult, Piece},
        task::Context,
    },
    snapshot::tree::{Cursor, Entry, Selection},
    store::pack::{Packs, Seek},
};

/// Says whether any of these whole files, or parts of one text, hold a secret.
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
        self.texts.into_iter().chain(read).any(|text| self.scanner.scan(&text).count > 0)
    }
}

pub async fn blob_holds_secret(cx: &Context, blob: &Blob) -> Result<bool> {
    if !blob.reads_as_text().await? {
        return Ok(false);
    }
    let mut blocks = Blocks::open(blob, Seek::Byte(0)).await?;
    while let Some(block) = blocks.next().await? {
        if cx.compute(HoldsSecret::new(cx, Vec::from([block.text()]))).await? {
            return Ok(true);
        }
    }
    Ok(false)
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
        for ((), hash, content) in batch.0.into_iter().filter(|(.., content)| content.is_chunked()) {
            if blob_holds_secret(cx, &Blob::packed(packs, hash, content)).await? {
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
