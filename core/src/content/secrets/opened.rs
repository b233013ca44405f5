//! The scan of a file that must first be unpacked or decoded.

use bytes::Bytes;

use super::{Findings, LISTED_PER_FILE, Listed, Scan, Scanner};
use crate::{
    content::{
        Blob,
        detect::SAMPLE_BYTES,
        text::Blocks,
        view::{Item, PassedOver, Purpose, Reason, Shape, Texts},
    },
    engine::{
        effect::{IoError, IoResult},
        error::{Error, Result},
        limits::SCANNED_ARCHIVE_BYTES,
        path::RelPath,
        task::{Context, Window},
    },
    store::pack::Seek,
};

pub async fn scan_blob(cx: &Context, blob: Blob) -> Result<Findings> {
    if blob.length > SCANNED_ARCHIVE_BYTES
        && Shape::of(&blob.range(0, SAMPLE_BYTES).await?, None).needs_opening()
    {
        return Ok(Findings::passed_over(Reason::TooLarge));
    }
    let mut texts = Texts::of(Item::new(blob, RelPath::default(), Purpose::Scan));
    let (mut all, mut passed) = (Findings::default(), PassedOver::default());
    while let Some(text) = texts.next(&mut passed).await? {
        let Findings { count, listed, .. } = scan_text(cx, &text.blob).await?;
        all.count += count;
        for found in listed {
            if all.listed.len() < LISTED_PER_FILE || all.listed.iter().all(|other| other.rule != found.rule) {
                all.listed.push(Listed { member: text.path.clone(), ..found });
            }
        }
    }
    Ok(Findings { passed: passed.by_reason().collect(), ..all })
}

/// For a file that is in memory, so that only a cancellation can make it fail.
pub async fn scan_packed(cx: &Context, file: Bytes) -> IoResult<Findings> {
    match scan_blob(cx, Blob::held(cx, file)).await {
        Err(Error::Store(IoError::Cancelled)) => Err(IoError::Cancelled),
        scanned => Ok(scanned.unwrap_or_else(|_| Findings::passed_over(Reason::Damaged))),
    }
}

async fn scan_text(cx: &Context, text: &Blob) -> Result<Findings> {
    let (mut blocks, mut window, mut scan) =
        (Blocks::open(text, Seek::Byte(0)).await?, Window::new(cx), Scan::default());
    loop {
        while window.has_room()
            && let Some(block) = blocks.next().await?
        {
            let scanner = Scanner::shared(cx);
            window.push(block.start.newlines, cx.compute(move || scanner.find(&block.text())));
        }
        let Some((newlines, found)) = window.next().await? else { return Ok(scan.findings) };
        scan.add(newlines, found);
    }
}
