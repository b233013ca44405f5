//! The secret scan of content that is already stored, before any of it leaves the machine.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Record, Result};
use crate::{
    content::{
        Blob,
        secrets::{Scanner, scan_blob},
        view::Shape,
    },
    engine::{
        effect::Span,
        task::{Context, Pending},
    },
    snapshot::tree::{Cursor, Entry, Selection},
    store::pack::{Content, Packs},
};

/// Says whether any of these whole files, or parts of one text, hold a secret. It opens no archive.
pub fn texts_hold_secret(cx: &Context, texts: Vec<Bytes>) -> Pending<bool> {
    let scanner = Scanner::shared(cx);
    cx.compute(move || texts.iter().any(|text| finds_secret(&scanner, text)))
}

/// The same for files on disk. Those that cannot be read hold none.
pub fn spans_hold_secret(cx: &Context, spans: Vec<Span>) -> Pending<bool> {
    let scanner = Scanner::shared(cx);
    cx.work(spans, move |pieces| pieces.iter().flatten().any(|piece| finds_secret(&scanner, &piece.bytes)))
}

fn finds_secret(scanner: &Scanner, text: &Bytes) -> bool {
    scanner.scan(text).is_some_and(|findings| findings.count > 0)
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
        if texts_hold_secret(cx, batch.whole_contents()).await? {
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
pub async fn stash_holds_secret(packs: &Packs, record: &Record) -> Result<bool> {
    if record.scanned || record.has_secrets() {
        return Ok(record.has_secrets());
    }
    tree_holds_secret(packs, record.cursor(packs, Selection::default())).await
}
