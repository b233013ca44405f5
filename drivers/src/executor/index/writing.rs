//! Writing an index.

use std::sync::{PoisonError, RwLock};

use cairn_core::effect::{Extent, IoResult, Passage};
use tantivy::{
    Index, TantivyDocument, Term,
    indexer::{IndexWriterOptions, NoMergePolicy},
    schema::Field,
};

use super::{
    IndexWriter, guarded,
    schema::{GivenTerms, KEY, TERMS, TOKENIZER},
};

const MEMORY_PER_THREAD: usize = 28 << 20;
const MOST_THREADS: usize = 3;

/// Each segment costs every search a lookup of each term. Beyond this many, the smaller half is merged.
const MOST_SEGMENTS: usize = 56;

pub struct Writer(RwLock<tantivy::IndexWriter>);

impl Writer {
    pub fn new(index: &Index, threads: usize) -> tantivy::Result<Self> {
        index.tokenizers().register(TOKENIZER, GivenTerms::default());
        let options =
            IndexWriterOptions::builder().memory_budget_per_thread(MEMORY_PER_THREAD).num_merge_threads(1);
        let writer =
            index.writer_with_options(options.num_worker_threads(threads.min(MOST_THREADS)).build())?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        Ok(Self(RwLock::new(writer)))
    }
}

impl IndexWriter for Writer {
    fn add(&self, passages: Vec<Passage>) -> IoResult<()> {
        let writer = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let add = |Passage { extent: Extent { key, offset, length, line }, terms }| {
            let mut document = TantivyDocument::with_capacity(terms.len() + 64);
            document.add_text(TERMS, terms);
            for (field, number) in (KEY.field_id()..).zip([key, offset, length, line]) {
                document.add_u64(Field::from_field_id(field), number);
            }
            writer.add_document(document).map(drop)
        };
        guarded(|| passages.into_iter().try_for_each(add))
    }

    fn commit(&self, remove: &[u64], scrubs: bool) -> IoResult<()> {
        let mut writer = self.0.write().unwrap_or_else(PoisonError::into_inner);
        guarded(|| {
            for key in remove {
                writer.delete_term(Term::from_field_u64(KEY, *key));
            }
            writer.commit()?;
            let mut segments = writer.index().searchable_segment_metas()?;
            segments.sort_by_key(tantivy::SegmentMeta::num_docs);
            let merged = if segments.len() > MOST_SEGMENTS { segments.len() - MOST_SEGMENTS / 2 } else { 0 };
            let chosen = segments
                .into_iter()
                .enumerate()
                .filter(|(place, segment)| *place < merged || scrubs && segment.has_deletes());
            let chosen = Vec::from_iter(chosen.map(|(_, segment)| segment.id()));
            if !chosen.is_empty() {
                writer.merge(&chosen).wait()?;
            }
            writer.garbage_collect_files().wait().map(drop)
        })
    }
}
