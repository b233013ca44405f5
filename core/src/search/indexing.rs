//! Adding documents to the keyword indexes.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use bytes::Bytes;

use super::{
    Result, SearchError,
    deadline::Deadline,
    fulltext::{FullText, WriteLock, Writer, extents_of},
    library::{Document, Library, Source},
    passages::{TEXT_STRIDE, blank, make_passages, passed_over},
    reading::{self, Opened, is_lost},
    terms::Analyzer,
    turns,
};
use crate::{
    content::{
        Blob,
        text::{Blocks, TextBlock},
        view::{PassedOver, Reason, Shape, with_line_ends},
    },
    engine::{
        effect::{Inventory, Passage},
        limits::{INDEXING_SECONDS, KIB, MIB, ON_DEMAND_BYTES},
    },
    store::pack::{Content, Packs, Seek},
    timeline::{Timeline, Turn},
};

/// The clock is looked at between rounds. In one, files are read in the order of the packs.
const ROUND_BYTES: u64 = 32 * MIB as u64;

/// The small texts of an archive are indexed together, up to so many or so much.
const BATCH_TEXTS: usize = 512;
const BATCH_BYTES: usize = 256 * KIB;

pub fn has_text(inventory: &Inventory, document: &Document) -> bool {
    extents_of(inventory, document.key).iter().any(|extent| extent.length > 0)
}

/// Only a document with text gets a label, but a run that printed nothing is still found by its command.
pub fn lacks_label(passages: &Inventory, labels: &Inventory, document: &Document) -> bool {
    let is_silent_run = document.size() == Some(0) && !document.owner.title().is_empty();
    extents_of(labels, document.label_key).is_empty() && (is_silent_run || has_text(passages, document))
}

/// Under this key, the index notes that a search has spent much of its time on the document, and has not finished it.
/// It is its own inverse.
pub fn overrun_key(key: u64) -> u64 {
    !key
}

/// A document is indexed in one go, so one like this would overrun any deadline.
pub fn is_too_large(document: &Document, passages: &Inventory, deadline: &Deadline) -> bool {
    deadline.is_set()
        && !document.owner.is_promised()
        && (document.size() > Some(ON_DEMAND_BYTES)
            || !extents_of(passages, overrun_key(document.key)).is_empty())
}

pub struct Indexing {
    /// The passages that the index now holds.
    pub inventory: Inventory,
    /// Why a document could not be read. It has held up no other.
    pub loss: Option<SearchError>,
}

/// Adds what the indexes lack of `library`, in the order of its owners. Only what is promised goes on past the deadline.
pub async fn index(
    packs: &Packs,
    lock: &WriteLock,
    library: &Library,
    deadline: &Deadline,
) -> Result<Indexing> {
    let passages = FullText::passages(&packs.cx, library.project);
    let mut indexing = Indexing { inventory: passages.list_or_reset(lock).await?, loss: None };
    let missing = library.keys.iter().filter(|key| extents_of(&indexing.inventory, **key).is_empty());
    let mut missing = Vec::from_iter(missing.filter_map(|key| library.by_key(*key)));
    missing.retain(|document| !is_too_large(document, &indexing.inventory, deadline));
    missing.sort_by_key(|document| document.order);
    if !missing.is_empty() {
        let (begun, lost, loss) = Default::default();
        let mut adder = Adder {
            packs,
            writer: passages.writer(lock).await?,
            begun,
            lost,
            loss,
            deadline: Deadline::NONE,
        };
        adder.add_all(&missing, deadline).await?;
        adder.writer.commit(adder.lost, false).await?;
        indexing = Indexing { inventory: passages.list_or_reset(lock).await?, loss: adder.loss };
    }
    add_labels(packs, lock, library, &indexing.inventory).await?;
    Ok(indexing)
}

async fn add_labels(packs: &Packs, lock: &WriteLock, library: &Library, passages: &Inventory) -> Result<()> {
    let labels = FullText::labels(&packs.cx, library.project);
    let known = labels.list_or_reset(lock).await?;
    let is_missing = |document: &&Document| lacks_label(passages, &known, document);
    let missing = Vec::from_iter(library.documents.iter().filter(is_missing));
    if missing.is_empty() {
        return Ok(());
    }
    let mut writer = labels.writer(lock).await?;
    for batch in missing.chunks(4096) {
        let label = |document: &&Document| {
            (document.label_key, format!("{} {}", document.owner.title(), document.label))
        };
        let batch = batch.iter().map(label).collect();
        writer.add(packs.cx.compute(move || make_labels(batch))).await?;
    }
    writer.commit(Vec::new(), false).await
}

struct Adder<'a> {
    packs: &'a Packs,
    writer: Writer,
    /// The files of this round that have been dealt with.
    begun: BTreeSet<u64>,
    /// The documents that could not be read to their end, whose passages must go again.
    lost: Vec<u64>,
    loss: Option<SearchError>,
    /// For the documents of this round.
    deadline: Deadline,
}

impl Adder<'_> {
    async fn add_all(&mut self, mut documents: &[&Document], deadline: &Deadline) -> Result<()> {
        let cx = &self.packs.cx;
        let (mut done, total) =
            (0, documents.iter().filter_map(|document| document.size()).fold(0, u64::saturating_add));
        let mut is_late = false;
        while let Some(first) = documents.first() {
            let mut bytes = first.size().unwrap_or(0);
            let joins = |next: &&&Document| {
                let fits = bytes < ROUND_BYTES && next.owner.is_promised() == first.owner.is_promised();
                let joins = fits && [first, *next].iter().all(|it| matches!(it.source, Source::File { .. }));
                bytes = bytes.saturating_add(next.size().filter(|_| joins).unwrap_or(0));
                joins
            };
            let round;
            (round, documents) = documents.split_at(1 + documents[1..].iter().take_while(joins).count());
            if !is_late || first.owner.is_promised() {
                self.deadline = if first.owner.is_promised() { Deadline::NONE } else { *deadline };
                self.add_round(round).await?;
                is_late = deadline.has_passed(cx).await?;
            }
            done = bytes.saturating_add(done);
            cx.progress("indexing", done, total);
        }
        Ok(())
    }

    /// If one of several files is lost, the others are read singly.
    async fn add_round(&mut self, round: &[&Document]) -> Result<()> {
        self.begun.clear();
        if round.len() > 1 {
            match self.add_files(round).await {
                Err(error) if is_lost(&error) => {}
                outcome => return outcome,
            }
        }
        for document in round {
            if !self.begun.contains(&document.key) {
                let outcome = self.add_one(document).await;
                self.note(document.key, outcome)?;
            }
        }
        Ok(())
    }

    fn note(&mut self, key: u64, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if is_lost(&error) => {
                self.lost.push(key);
                self.loss = Some(error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn add_files(&mut self, files: &[&Document]) -> Result<()> {
        let mut batches = self.packs.batches_unordered(files.iter().filter_map(|file| file.wanted(file.key)));
        while let Some(batch) = batches.next().await? {
            let mut small = Vec::new();
            for (key, hash, content) in batch.0 {
                self.begun.insert(key);
                match content {
                    Content::Whole(bytes) if Shape::of(&bytes, None) == Shape::Text => {
                        small.push((key, TextBlock::whole(with_line_ends(bytes))))
                    }
                    other => {
                        let outcome = self.add_blob(key, Blob::packed(self.packs, hash, other)).await;
                        self.note(key, outcome)?;
                    }
                }
            }
            self.add_blocks(small).await?;
        }
        Ok(())
    }

    async fn add_one(&mut self, document: &Document) -> Result<()> {
        if let Source::Derived(text) = &document.source {
            return self.add_blocks(Vec::from([(document.key, TextBlock::whole(text.clone()))])).await;
        }
        match reading::open(self.packs, document).await? {
            Opened::Blob(blob) => self.add_blob(document.key, *blob).await,
            Opened::Turn(turn, timeline) => self.add_turn(document.key, turn, timeline).await,
        }
    }

    async fn add_blocks(&mut self, blocks: Vec<(u64, TextBlock)>) -> Result<()> {
        self.writer.add(self.packs.cx.compute(move || make_passages(blocks))).await
    }

    async fn add_blob(&mut self, key: u64, blob: Blob) -> Result<()> {
        let (mut texts, mut passed) = (reading::texts_of(blob), PassedOver::default());
        let (mut start, mut has_passages, mut own_time) = (0, false, None);
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while let Some(text) = texts.next(&mut passed).await? {
            let mut blocks = Blocks::open(&text.blob, Seek::Byte(0)).await?;
            while let Some(mut block) = blocks.next().await? {
                if batch.len() >= BATCH_TEXTS || batch_bytes >= BATCH_BYTES {
                    if self.gives_up(key, &mut own_time).await? {
                        return Ok(());
                    }
                    self.add_blocks(core::mem::take(&mut batch)).await?;
                    batch_bytes = 0;
                }
                block.start.offset += start;
                batch_bytes += block.length();
                batch.push((key, block));
                has_passages = true;
            }
            start += TEXT_STRIDE;
        }
        if has_passages {
            self.add_blocks(batch).await?;
        }
        let mut notes = Vec::from_iter(passed.by_reason().map(|why| passed_over(key, why)));
        if notes.is_empty() && !has_passages {
            notes.push(blank(key));
        }
        if notes.is_empty() { Ok(()) } else { self.writer.add_made(notes).await }
    }

    /// How far an archive expands shows only while it is read. At the deadline, what is indexed of it goes again.
    async fn gives_up(&mut self, key: u64, own_time: &mut Option<Deadline>) -> Result<bool> {
        let cx = &self.packs.cx;
        if !self.deadline.is_set() {
            return Ok(false);
        }
        let own_time = match own_time {
            Some(begun) => begun,
            None => own_time.insert(Deadline::after(cx, INDEXING_SECONDS / 2).await?),
        };
        if !self.deadline.has_passed(cx).await? {
            return Ok(false);
        }
        self.lost.push(key);
        if own_time.has_passed(cx).await? {
            self.writer.add_made(Vec::from([blank(overrun_key(key))])).await?;
        }
        Ok(true)
    }

    /// `first` is the number of the first of them in its document.
    async fn add_texts(
        &mut self,
        key: u64,
        first: u64,
        texts: impl IntoIterator<Item = Bytes>,
    ) -> Result<()> {
        let mut blocks = Vec::new();
        for (number, text) in (first..).zip(texts).filter(|(_, text)| !text.trim_ascii().is_empty()) {
            let mut block = TextBlock::whole(text);
            block.start.offset = number * TEXT_STRIDE;
            blocks.push((key, block));
        }
        self.add_blocks(blocks).await
    }

    async fn add_turn(&mut self, key: u64, turn: &Turn, timeline: &Timeline) -> Result<()> {
        self.writer.add_made(Vec::from([blank(key)])).await?;
        self.add_texts(key, 0, turns::said(self.packs, turn, timeline).await?).await?;
        let (mut passed, mut bytes) = (PassedOver::default(), 0);
        let files = turns::changed_files(self.packs, turn).await?.into_iter().map(|file| file.difference);
        for (number, file) in files.enumerate() {
            if bytes >= ON_DEMAND_BYTES {
                passed.add(file.path, Reason::TooLarge);
                continue;
            }
            match turns::changed_lines(self.packs, &file).await? {
                Ok(texts) => {
                    bytes += texts.iter().map(|text| text.len() as u64).sum::<u64>();
                    self.add_texts(key, turns::first_text(number), texts).await?;
                }
                Err(reason) => passed.add(file.path, reason),
            }
        }
        self.writer.add_made(passed.by_reason().map(|why| passed_over(key, why)).collect()).await
    }
}

fn make_labels(labels: Vec<(u64, String)>) -> Vec<Passage> {
    let mut analyzer = Analyzer::default();
    labels.into_iter().map(|(key, label)| Passage { terms: analyzer.terms(&label), ..blank(key) }).collect()
}
