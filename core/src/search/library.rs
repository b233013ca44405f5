//! The documents of some stashes: each distinct pair of a label and a text, once.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Result,
    fulltext::{extents_of, key_of},
    passages::{TEXT_STRIDE, legible, why_passed_over},
};
use crate::{
    content::{
        Blob,
        view::{Item, Passed, PassedOver, Purpose, Texts},
    },
    engine::{
        effect::{Extent, Inventory, Kind},
        error::{Error, ErrorKind},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    snapshot::tree::{Entry, Node, Selection},
    stash::{BundleType, Record, StashId, custom, records, vidtrace},
    store::pack::{Content, HashSet, Packs},
};

pub enum Source {
    File(Node),
    /// Drawn from a bundle's JSON.
    Derived(Bytes),
}

pub struct Document {
    /// Of its text.
    pub key: u64,
    /// Of its label and its text.
    pub label_key: u64,
    pub label: String,
    /// The newest that holds it.
    pub stash: Rc<StashId>,
    pub source: Source,
}

/// The label and the source of each document of a stash. Some files will turn out not to be text.
pub async fn contents(packs: &Packs, record: &Record) -> Result<Vec<(String, Source)>> {
    let entries = record.cursor(packs, Selection::default()).collect().await?;
    let files = entries.iter().filter(|file| file.node.kind == Kind::File);
    let document = |Entry { path, node }: &Entry| (path.to_string(), Source::File(node.clone()));
    if record.bundle_type == BundleType::Generic {
        return Ok(files.map(document).collect());
    }
    let derived = |(label, text): (String, String)| (label, Source::Derived(text.into()));
    let moments = vidtrace::moments(packs, &entries).await?;
    if !moments.is_empty() {
        return Ok(moments.into_iter().map(derived).collect());
    }
    let is_words = |file: &&Entry| {
        [&b"ocr/"[..], b"transcript/"].iter().any(|folder| file.path.as_bytes().starts_with(folder))
    };
    let video = record
        .custom
        .get(custom::SOURCE_VIDEO)
        .map(|video| derived(("vidtrace:derived".into(), video.clone())));
    Ok(files.filter(is_words).map(document).chain(video).collect())
}

#[derive(Default)]
pub struct Library {
    /// Ascending by key, and then newest first.
    pub documents: Vec<Document>,
    /// Distinct and ascending, as are the label keys.
    pub keys: Arc<[u64]>,
    pub label_keys: Arc<[u64]>,
    /// The document of each label key.
    labelled: Vec<usize>,
    /// Why a stash was left out.
    pub failure: Option<super::SearchError>,
}

impl Library {
    /// The library of those of `records` that have not been dropped since they were read, and packs that hold it.
    pub async fn open(cx: &Context, records: &[&Record]) -> Result<(Self, Packs)> {
        let (ids, packs) = Packs::after(cx, records::ids(cx)).await?;
        let ids = BTreeSet::from_iter(ids);
        let present = Vec::from_iter(records.iter().copied().filter(|record| ids.contains(&record.id)));
        Ok((Self::load(&packs, &present).await, packs))
    }

    /// `records` come newest first.
    pub async fn load(packs: &Packs, records: &[&Record]) -> Self {
        let (mut library, mut roots, mut seen) = (Self::default(), HashSet::default(), HashSet::default());
        for record in records.iter().filter(|record| roots.insert(record.root)) {
            let stash = Rc::new(record.id.clone());
            let contents = contents(packs, record).await.map_err(|error| library.failure = Some(error));
            for (label, source) in contents.unwrap_or_default() {
                let hash = match &source {
                    Source::File(node) => node.hash,
                    Source::Derived(text) => Hash::of(text),
                };
                let labelled = Hash::of(&[&hash.0, label.as_bytes()].concat());
                if seen.insert(labelled) {
                    library.documents.push(Document {
                        key: key_of(hash),
                        label_key: key_of(labelled),
                        label,
                        stash: stash.clone(),
                        source,
                    });
                }
            }
        }
        let documents = &mut library.documents;
        documents.sort_by_key(|document| document.key);
        library.keys = documents.chunk_by(|a, b| a.key == b.key).map(|same| same[0].key).collect();
        library.labelled = (0..documents.len()).collect();
        library.labelled.sort_by_key(|at| documents[*at].label_key);
        library.label_keys = library.labelled.iter().map(|at| documents[*at].label_key).collect();
        library
    }

    /// What indexing could not read of the documents.
    pub fn passed_over(&self, inventory: &Inventory) -> PassedOver {
        let mut passed = PassedOver::default();
        for document in &self.documents {
            for (reason, members) in extents_of(inventory, document.key).iter().filter_map(why_passed_over) {
                let path = RelPath::from_spelling(&document.label).unwrap_or_default();
                passed.add_entry(Passed { path, reason, members });
            }
        }
        passed
    }

    pub fn by_key(&self, key: u64) -> Option<&Document> {
        self.documents
            .get(self.documents.partition_point(|document| document.key < key))
            .filter(|document| document.key == key)
    }

    pub fn by_label_key(&self, key: u64) -> Option<&Document> {
        self.label_keys.binary_search(&key).ok().map(|at| &self.documents[self.labelled[at]])
    }
}

pub fn texts_of(file: Blob) -> Texts {
    Texts::of(Item::new(file, RelPath::default(), Purpose::Index))
}

#[derive(Clone)]
pub struct PassageText {
    /// Empty unless it is in an archive.
    pub member: RelPath,
    pub text: String,
}

/// Each passage, or `None` where the content is damaged or has been collected.
pub async fn read(packs: &Packs, passages: &[(&Document, Extent)]) -> Result<Vec<Option<PassageText>>> {
    let (mut found, mut files) = (alloc::vec![None; passages.len()], BTreeMap::new());
    for (at, (document, extent)) in passages.iter().enumerate() {
        match &document.source {
            Source::File(node) => files.entry(node.hash).or_insert((node, Vec::new())).1.push((*extent, at)),
            Source::Derived(text) => {
                let text = text.get(extent.offset as usize..(extent.offset + extent.length) as usize);
                found[at] = text.map(|text| PassageText { member: RelPath::default(), text: legible(text) });
            }
        }
    }
    let wanted = files.into_iter().map(|(hash, (node, extents))| node.wanted((hash, extents)));
    let mut objects = packs.stream_unordered(wanted);
    while let Some(((hash, mut extents), fetched)) = objects.next().await? {
        extents.sort_unstable();
        let read = async {
            let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash))?;
            let (mut texts, mut extents) =
                (texts_of(Blob::packed(packs, hash, content)), extents.iter().peekable());
            let mut end = 0;
            while extents.peek().is_some()
                && let Some(text) = texts.next(&mut PassedOver::default()).await?
            {
                end += TEXT_STRIDE;
                while let Some((extent, at)) = extents.next_if(|(extent, _)| extent.offset < end) {
                    let bytes = text.blob.range(extent.offset % TEXT_STRIDE, extent.length as usize).await?;
                    found[*at] = Some(PassageText { member: text.path.clone(), text: legible(&bytes) });
                }
            }
            Ok::<_, Error>(())
        };
        if let Some(error) = read.await.err().filter(|error| error.kind() != ErrorKind::Damaged) {
            return Err(error.into());
        }
    }
    Ok(found)
}
