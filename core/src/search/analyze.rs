//! Indexing a stash on request: keywords first and to the end, then vectors for as long as a call may take.

use alloc::{
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use super::{
    Result, SearchError,
    deadline::Deadline,
    embed,
    filter::PathFilter,
    fulltext::{WriteLock, extents_of},
    indexing::{Indexing, has_text, index},
    library::Library,
    owner::Owner,
    reading,
    vectors::Vectors,
};
use crate::{
    content::view::PassedOver,
    engine::{effect::Extent, page::Page, task::Context},
    stash::{BundleType, Record, custom, records, scan},
    store::pack::Packs,
};

#[derive(Debug, Serialize)]
pub struct Indexed {
    bundle_type: BundleType,
    pub files_indexed: usize,
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub passed_over: PassedOver,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vectors_pending: Option<usize>,
    /// Why vectors are pending, if not for lack of time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embed_error: Option<String>,
    /// What the embedder refused, and will not be asked again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embed_warning: Option<String>,
}

pub async fn analyze(cx: &Context, record: &Record) -> Result<Indexed> {
    if embed::is_guarded(cx)
        && scan::stash_holds_secret(&records::packs_of(cx, record).await?, record).await?
    {
        return Err(SearchError::Guarded);
    }
    let lock = WriteLock::take(cx).await?;
    let packs = records::packs_of(cx, record).await?;
    let owners = [Rc::new(Owner { kept: Rc::new(record.clone()).into(), is_own: false, size: None })];
    let mut library =
        Library::load(&packs, record.project, &owners, &PathFilter::default(), &Deadline::NONE).await?;
    library.failure.take().map_or(Ok(()), Err)?;
    let Indexing { inventory, loss } = index(&packs, &lock, &library, &Deadline::NONE).await?;
    loss.map_or(Ok(()), Err)?;
    let files_indexed = library.documents.iter().filter(|document| has_text(&inventory, document)).count();
    let marks = [(custom::INDEXED, "true".into()), (custom::INDEXED_FILES, files_indexed.to_string())];
    let mark = |record: &mut Record| {
        record.custom.extend(marks.map(|(key, value)| (key.into(), value)));
        Ok(())
    };
    records::update(cx, record, mark).await?;
    drop((packs, lock));

    let passed_over = library.passed_over(&inventory).within(Page::new(cx).share(16).room());
    let mut indexed = Indexed {
        bundle_type: record.bundle_type,
        files_indexed,
        passed_over,
        vectors_pending: None,
        embed_error: None,
        embed_warning: None,
    };
    if cx.settings().embedder.is_some() {
        let stored_vectors = Vectors::of_stashes(cx).await?;
        let extents = library
            .keys
            .iter()
            .flat_map(|key| extents_of(&inventory, *key))
            .filter(|extent| extent.length > 0);
        let pending =
            || Vec::from_iter(extents.clone().filter(|extent| !stored_vectors.holds(**extent)).copied());
        indexed.embed_error = embed_passages(cx, &library, &stored_vectors, &pending())
            .await
            .err()
            .map(|error| error.to_string());
        indexed.vectors_pending = Some(pending().len());
        indexed.embed_warning = stored_vectors.warning();
    }
    Ok(indexed)
}

/// The packs are let go of before each wait for the embedder.
async fn embed_passages(
    cx: &Context,
    library: &Library,
    stored_vectors: &Vectors,
    pending: &[Extent],
) -> Result<()> {
    const READ_AT_ONCE: usize = 128;
    let deadline = embed::deadline(cx).await?;
    for (round, extents) in pending.chunks(READ_AT_ONCE).enumerate() {
        cx.progress("embedding", (round * READ_AT_ONCE) as u64, pending.len() as u64);
        let passages =
            Vec::from_iter(extents.iter().filter_map(|extent| Some((library.by_key(extent.key)?, *extent))));
        let texts = reading::read(&Packs::open(cx).await?, &passages).await?;
        let readable =
            passages.iter().zip(texts).filter_map(|((_, extent), text)| Some((*extent, text?.text)));
        stored_vectors.fill(readable.collect(), &deadline).await?;
        if deadline.has_passed(cx).await? {
            break;
        }
    }
    Ok(())
}
