//! Who wrote a revision, when and why.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        effect::{Change, IoError, IoResult, ask},
        error::Result,
        hash::Hash,
        limits::{KIB, MESSAGE_BYTES},
        task::Context,
        time::whole_seconds,
    },
    project::Fingerprint,
    stash::source,
    store::{
        Lock, layout,
        sealed::{from_checked_line, to_checked_line},
    },
};

/// Room for a message and a path in their longest spellings.
const ANNOTATION_BYTES: usize = 6 * MESSAGE_BYTES + 32 * KIB;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Annotation {
    #[serde(flatten)]
    pub credit: Credit,
    /// Where it was written, in case that turns out to be another project. `None` for a server with no root.
    #[serde(rename = "project")]
    pub top: Option<Fingerprint>,
}

/// The part of an annotation that replies show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Credit {
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Annotation {
    /// For a revision that the caller makes now.
    pub async fn encode_new(cx: &Context, message: String) -> Result<Bytes> {
        let credit = Credit {
            at: whole_seconds(cx.now().await?),
            by: cx.terms().author.as_deref().map(String::from),
            message,
        };
        let top = if cx.settings().roots.is_empty() { None } else { source::here(cx).await? };
        Ok(Self { credit, top }.encode())
    }

    pub fn encode(&self) -> Bytes {
        to_checked_line(self).into()
    }

    /// A revision that fjs made, or that was stored in format 1, has none.
    pub async fn of_each(
        cx: &Context,
        revisions: impl IntoIterator<Item = Hash>,
    ) -> IoResult<Vec<Option<Self>>> {
        let spans = revisions.into_iter().map(|hash| layout::annotation(hash).span(0, ANNOTATION_BYTES));
        let pieces = cx.ask(ask::Read { spans: spans.collect() }).await?;
        Ok(pieces.into_iter().map(|piece| from_checked_line(&piece.ok()?.bytes)).collect())
    }
}

/// Removes those whose revision never came, as after a kill. No project leads to them, so no drop would erase them.
pub async fn clear_orphans(cx: &Context) -> IoResult<()> {
    let names = cx.names(&layout::annotations()).await?;
    let orphans =
        without_revision(cx, names.iter().filter_map(|name| Hash::from_canonical(name)).collect()).await?;
    if orphans.is_empty() {
        return Ok(());
    }
    // A writer holds the store's lock from the annotation to the revision.
    let _alone = Lock::Store.exclusive(cx).await?;
    let removal = |hash| Change::Remove { place: layout::annotation(hash) };
    let mut changes = Vec::from_iter(without_revision(cx, orphans).await?.into_iter().map(removal));
    changes.push(Change::Sync { places: Vec::from([layout::annotations()]) });
    cx.apply(changes).await
}

async fn without_revision(cx: &Context, hashes: Vec<Hash>) -> IoResult<Vec<Hash>> {
    let stats = cx.ask(ask::Inspect { places: hashes.iter().copied().map(layout::blob).collect() }).await?;
    let absent = hashes.into_iter().zip(stats).filter(|(_, stat)| *stat == Err(IoError::NotFound));
    Ok(absent.map(|(hash, _)| hash).collect())
}

/// The revisions, among `blobs`, whose annotation is there and cannot be read.
pub async fn damaged_annotations(cx: &Context, blobs: &[Hash]) -> IoResult<Vec<Hash>> {
    const READ_AT_ONCE: usize = 256;
    let names = cx.names(&layout::annotations()).await?;
    let annotated = BTreeSet::from_iter(names.iter().filter_map(|name| Hash::from_canonical(name)));
    let mut damaged = Vec::new();
    for batch in
        Vec::from_iter(blobs.iter().copied().filter(|hash| annotated.contains(hash))).chunks(READ_AT_ONCE)
    {
        let read = Annotation::of_each(cx, batch.iter().copied()).await?;
        damaged.extend(
            batch.iter().zip(read).filter_map(|(hash, annotation)| annotation.is_none().then_some(*hash)),
        );
    }
    Ok(damaged)
}
