//! Indexing: keywords first and to the end, then vectors for as long as a call may take.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use super::{
    Result, SearchError,
    embed::{self, Deadline},
    fulltext::{FullText, WriteLock, Writer, extents_of},
    library::{self, Document, Library, Source},
    passages::{MakePassages, TEXT_STRIDE, blank, passed_over},
    terms::Analyzer,
    vectors::Vectors,
};
use crate::{
    content::{
        Blob,
        text::{Blocks, TextBlock},
        view::{PassedOver, Shape, with_line_ends},
    },
    engine::{
        effect::{Compute, Extent, Inventory, IoResult, Passage, Piece},
        page::Page,
        task::Context,
    },
    stash::{BundleType, Record, custom, records, scan},
    store::pack::{Content, Packs, Seek},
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
    if embed::is_guarded(cx) && scan::stash_holds_secret(cx, record).await? {
        return Err(SearchError::Guarded);
    }
    // Until the record says that it is indexed, a drop elsewhere would take these documents for garbage.
    let lock = WriteLock::take(cx).await?;
    let packs = records::packs_of(cx, record).await?;
    let mut library = Library::load(&packs, &[record]).await;
    library.failure.take().map_or(Ok(()), Err)?;
    let inventory = index(&packs, &lock, &library).await?;
    let files_indexed = library.documents.iter().filter(|document| has_text(&inventory, document)).count();
    let marks = [(custom::INDEXED, "true".into()), (custom::INDEXED_FILES, files_indexed.to_string())];
    let mark = |record: &mut Record| {
        record.custom.extend(marks.map(|(key, value)| (key.into(), value)));
        Ok(())
    };
    records::update(cx, &record.id, mark).await?;
    drop((packs, lock));

    let passed_over = library.passed_over(&inventory).within(cx, Page::new(cx).share(16).room());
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

pub fn has_text(inventory: &Inventory, document: &Document) -> bool {
    extents_of(inventory, document.key).iter().any(|extent| extent.length > 0)
}

/// Adds what the indexes lack of `library`, and returns the passages that they then hold.
pub async fn index(packs: &Packs, lock: &WriteLock, library: &Library) -> Result<Inventory> {
    let (passages, labels) = (FullText::passages(&packs.cx), FullText::labels(&packs.cx));
    let mut inventory = passages.list_or_reset(lock).await?;
    let missing = library.keys.iter().filter(|key| extents_of(&inventory, **key).is_empty());
    let missing = Vec::from_iter(missing.filter_map(|key| library.by_key(*key)));
    if !missing.is_empty() {
        let mut writer = passages.writer(lock).await?;
        add_texts(packs, &mut writer, &missing).await?;
        writer.commit(Vec::new(), false).await?;
        inventory = passages.list_or_reset(lock).await?;
    }
    let known = labels.list_or_reset(lock).await?;
    let is_missing = |document: &&Document| {
        extents_of(&known, document.label_key).is_empty() && has_text(&inventory, document)
    };
    let missing = Vec::from_iter(library.documents.iter().filter(is_missing));
    if !missing.is_empty() {
        let mut writer = labels.writer(lock).await?;
        for batch in missing.chunks(4096) {
            writer
                .add(packs.cx.compute(MakeLabels(
                    batch.iter().map(|document| (document.label_key, document.label.clone())).collect(),
                )))
                .await?;
        }
        writer.commit(Vec::new(), false).await?;
    }
    Ok(inventory)
}

async fn add_texts(packs: &Packs, writer: &mut Writer, documents: &[&Document]) -> Result<()> {
    let (cx, mut files, mut derived) = (&packs.cx, Vec::new(), Vec::new());
    for Document { key, source, .. } in documents {
        match source {
            Source::File(node) => files.push((node, *key)),
            Source::Derived(text) => derived.push((*key, TextBlock::whole(text.clone()))),
        }
    }
    writer.add(cx.compute(MakePassages(derived))).await?;
    let (mut done, total) = (0, files.iter().map(|(node, _)| node.size).fold(0, u64::saturating_add));
    let mut batches = packs.batches_unordered(files.iter().map(|(node, key)| node.wanted(*key)));
    while let Some(batch) = batches.next().await? {
        let mut small = Vec::new();
        for (key, hash, content) in batch.0 {
            done += content.size();
            match content {
                Content::Whole(bytes) if Shape::of(&bytes, None) == Shape::Text => {
                    small.push((key, TextBlock::whole(with_line_ends(bytes))))
                }
                other => add_opened(cx, writer, key, Blob::packed(packs, hash, other)).await?,
            }
        }
        writer.add(cx.compute(MakePassages(small))).await?;
        cx.progress("indexing", done, total);
    }
    Ok(())
}

async fn add_opened(cx: &Context, writer: &mut Writer, key: u64, blob: Blob) -> Result<()> {
    let (mut texts, mut passed) = (library::texts_of(blob), PassedOver::default());
    let (mut start, mut has_passages) = (0, false);
    while let Some(text) = texts.next(&mut passed).await? {
        let mut blocks = Blocks::open(&text.blob, Seek::Byte(0)).await?;
        while let Some(mut block) = blocks.next().await? {
            block.start.offset += start;
            writer.add(cx.compute(MakePassages(Vec::from([(key, block)])))).await?;
            has_passages = true;
        }
        start += TEXT_STRIDE;
    }
    let mut notes = Vec::from_iter(passed.by_reason().map(|why| passed_over(key, why)));
    if notes.is_empty() && !has_passages {
        notes.push(blank(key));
    }
    if notes.is_empty() { Ok(()) } else { writer.add_made(notes).await }
}

#[derive(Debug)]
struct MakeLabels(Vec<(u64, String)>);

impl Compute for MakeLabels {
    type Output = Vec<Passage>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Vec<Passage> {
        let mut analyzer = Analyzer::default();
        self.0
            .into_iter()
            .map(|(key, label)| Passage { terms: analyzer.terms(&label), ..blank(key) })
            .collect()
    }
}

/// The packs are let go of before each wait for the embedder.
async fn embed_passages(
    cx: &Context,
    library: &Library,
    stored_vectors: &Vectors,
    pending: &[Extent],
) -> Result<()> {
    const READ_AT_ONCE: usize = 128;
    let deadline = Deadline::start(cx).await?;
    for (round, extents) in pending.chunks(READ_AT_ONCE).enumerate() {
        cx.progress("embedding", (round * READ_AT_ONCE) as u64, pending.len() as u64);
        let passages =
            Vec::from_iter(extents.iter().filter_map(|extent| Some((library.by_key(extent.key)?, *extent))));
        let texts = library::read(&Packs::open(cx).await?, &passages).await?;
        let readable =
            passages.iter().zip(texts).filter_map(|((_, extent), text)| Some((*extent, text?.text)));
        stored_vectors.fill(readable.collect(), &deadline).await?;
        if deadline.has_passed(cx).await? {
            break;
        }
    }
    Ok(())
}
