//! The documents of what is kept: each distinct pair of a label and a text, once.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Result, SearchError,
    deadline::Deadline,
    filter::PathFilter,
    fulltext::{extents_of, key_of},
    owner::Owner,
    passages::why_passed_over,
    turns,
};
use crate::{
    content::view::{Passed, PassedOver},
    engine::{
        effect::{Inventory, Kind},
        error::ErrorKind,
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    evo::Versioned,
    kept::{Ignored, What},
    project::ProjectId,
    snapshot::{
        diff::FileChange,
        tree::{Diff, Difference, Entry, Node, Selection},
    },
    stash::{BundleType, Record, custom, records, vidtrace},
    store::pack::{HashSet, Packs, Wanted},
};

pub enum Source {
    File {
        hash: Hash,
        size: u64,
    },
    /// Drawn from a bundle's JSON.
    Derived(Bytes),
    /// It may be loose.
    Blob {
        hash: Hash,
        size: u64,
    },
    /// The run or the turn that the document's owner is.
    Owner,
}

impl Source {
    fn of(node: &Node) -> Self {
        Self::File { hash: node.hash, size: node.size }
    }
}

pub struct Document {
    /// Of its text.
    pub key: u64,
    /// Of its label and its text.
    pub label_key: u64,
    /// Its path, if it has one.
    pub label: String,
    /// The first that holds it.
    pub owner: Rc<Owner>,
    /// Its place in the order of the owners.
    pub order: usize,
    pub source: Source,
}

impl Document {
    /// That of a turn is not known before it is read.
    pub fn size(&self) -> Option<u64> {
        match &self.source {
            Source::File { size, .. } | Source::Blob { size, .. } => Some(*size),
            Source::Derived(text) => Some(text.len() as u64),
            Source::Owner => self.owner.size,
        }
    }

    /// If it is a file in the packs.
    pub fn wanted<N>(&self, note: N) -> Option<Wanted<N>> {
        let Source::File { hash, size } = self.source else { return None };
        Some(Node::file(0, size, hash).wanted(note))
    }
}

/// The label and the source of each document of a stash. Some files will turn out not to be text.
pub async fn contents(packs: &Packs, record: &Record) -> Result<Vec<(String, Source)>> {
    let entries = record.cursor(packs, Selection::default()).collect().await?;
    let files = entries.iter().filter(|file| file.node.kind == Kind::File);
    let document = |Entry { path, node }: &Entry| (path.to_string(), Source::of(node));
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

/// The files of `root` that `known` does not have at the same path.
async fn new_files(
    packs: &Packs,
    known: Option<Hash>,
    root: Hash,
    entries: u64,
) -> Result<Vec<(String, Source)>> {
    let (mut diff, mut files) = (Diff::new(packs, known, root, Selection::default(), entries), Vec::new());
    while let Some(Difference { path, new, .. }) = diff.next().await? {
        files.extend(
            new.filter(|node| node.kind == Kind::File).map(|node| (path.to_string(), Source::of(&node))),
        );
    }
    Ok(files)
}

/// Reads which documents each owner adds to those before it.
struct Loader<'a> {
    packs: &'a Packs,
    path: &'a PathFilter,
    roots: HashSet,
    /// The last stash of each directory. The next one most likely differs from it in little.
    last_of: BTreeMap<Option<RelPath>, Rc<Record>>,
}

impl Loader<'_> {
    async fn documents(&mut self, owner: &Owner) -> Result<Vec<(String, Source)>> {
        let mut documents = match &owner.kept.what {
            What::Stash(record) if !record.may_hold_ignored() => self.of_stash(record).await?,
            What::Stash(_) | What::Checkpoint { .. } => {
                let snapshot = owner.kept.snapshot(&self.packs.cx, Ignored::None).await?;
                new_files(self.packs, None, snapshot.root, u64::MAX).await?
            }
            What::Run { .. } => Vec::from([(String::new(), Source::Owner)]),
            What::Blob { hash, size } => {
                Vec::from([(String::new(), Source::Blob { hash: *hash, size: *size })])
            }
            What::Note { snapshot, .. } => match Versioned::snapshot(&self.packs.cx, snapshot).await {
                Ok(Versioned::Tree(root)) => new_files(self.packs, None, root, u64::MAX).await?,
                Ok(Versioned::Blob(blob)) => {
                    Vec::from([(String::new(), Source::Blob { hash: blob.hash, size: blob.length })])
                }
                // A revision may name what this store never had.
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                Err(error) => return Err(error.into()),
            },
            What::Turn(turn, _) => {
                let is_admitted =
                    |file: &FileChange| file.paths().iter().any(|path| self.path.admits(&path.to_string()));
                let is_wanted = !self.path.is_set()
                    || turns::changed_files(self.packs, turn).await?.iter().any(is_admitted);
                return Ok(Vec::from_iter(is_wanted.then(|| (String::new(), Source::Owner))));
            }
        };
        documents.retain(|(label, _)| self.path.may_admit(label));
        Ok(documents)
    }

    async fn of_stash(&mut self, record: &Rc<Record>) -> Result<Vec<(String, Source)>> {
        if !self.roots.insert(record.root) {
            return Ok(Vec::new());
        }
        if record.bundle_type != BundleType::Generic {
            return contents(self.packs, record).await;
        }
        let last = self.last_of.remove(&record.source_path);
        let entries = record.entry_count().saturating_add(last.as_ref().map_or(0, |last| last.entry_count()));
        let files = new_files(self.packs, last.map(|last| last.root), record.root, entries).await?;
        self.last_of.insert(record.source_path.clone(), record.clone());
        Ok(files)
    }
}

#[derive(Default)]
pub struct Library {
    /// The one whose index has them.
    pub project: ProjectId,
    /// Ascending by key, and then in the order of their owners.
    pub documents: Vec<Document>,
    /// Distinct and ascending, as are the other keys.
    pub keys: Arc<[u64]>,
    pub label_keys: Arc<[u64]>,
    /// The document of each label key.
    labelled: Vec<usize>,
    /// Those for which there was no time.
    pub unread: Vec<Rc<Owner>>,
    /// Why an owner was left out.
    pub failure: Option<SearchError>,
}

impl Library {
    /// It leaves out the stashes that have been dropped since they were listed. The packs hold all the rest.
    pub async fn open(
        cx: &Context,
        project: ProjectId,
        owners: &[Rc<Owner>],
        path: &PathFilter,
        deadline: &Deadline,
    ) -> Result<(Self, Packs)> {
        let (ids, packs) = Packs::after(cx, records::ids(cx, project)).await?;
        let ids = BTreeSet::from_iter(ids);
        let is_dropped = |owner: &Owner| owner.kept.stash().is_some_and(|record| !ids.contains(&record.id));
        let present = Vec::from_iter(owners.iter().filter(|owner| !is_dropped(owner)).cloned());
        Ok((Self::load(&packs, project, &present, path, deadline).await?, packs))
    }

    pub async fn load(
        packs: &Packs,
        project: ProjectId,
        owners: &[Rc<Owner>],
        path: &PathFilter,
        deadline: &Deadline,
    ) -> Result<Self> {
        let (mut library, mut seen) = (Self { project, ..Self::default() }, HashSet::default());
        let mut loader = Loader { packs, path, roots: HashSet::default(), last_of: BTreeMap::new() };
        for owner in owners {
            if !owner.is_promised() && (!library.unread.is_empty() || deadline.has_passed(&packs.cx).await?) {
                library.unread.push(owner.clone());
                continue;
            }
            let documents = loader.documents(owner).await.map_err(|error| library.failure = Some(error));
            for (label, source) in documents.unwrap_or_default() {
                let hash = match &source {
                    Source::File { hash, .. } | Source::Blob { hash, .. } => *hash,
                    Source::Derived(text) => Hash::of(text),
                    Source::Owner => owner.version(),
                };
                let labelled = Hash::of(&[&hash.0, owner.title().as_bytes(), label.as_bytes()].concat());
                if seen.insert(labelled) {
                    let (key, label_key, order) = (key_of(hash), key_of(labelled), library.documents.len());
                    library.documents.push(Document {
                        key,
                        label_key,
                        label,
                        owner: owner.clone(),
                        order,
                        source,
                    });
                }
            }
        }
        let documents = &mut library.documents;
        documents.sort_unstable_by_key(|document| (document.key, document.order));
        let firsts = documents.chunk_by(|a, b| a.key == b.key).map(|same| &same[0]);
        library.keys = firsts.map(|first| first.key).collect();
        library.labelled = (0..documents.len()).collect();
        library.labelled.sort_by_key(|at| documents[*at].label_key);
        library.label_keys = library.labelled.iter().map(|at| documents[*at].label_key).collect();
        Ok(library)
    }

    /// What indexing could not read of the documents.
    pub fn passed_over(&self, inventory: &Inventory) -> PassedOver {
        let mut passed = PassedOver::default();
        for document in &self.documents {
            for (reason, members) in extents_of(inventory, document.key).iter().filter_map(why_passed_over) {
                let name = if document.label.is_empty() { &document.owner.name() } else { &document.label };
                let path = RelPath::from_spelling(name).unwrap_or_default();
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
