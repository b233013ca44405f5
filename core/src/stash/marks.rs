//! Which packed objects are alive: all that a stash, a timeline or a revision leads to.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};

use serde::de::IgnoredAny;

use super::{Provenance, Record, Result, StashError, StashId};
use crate::{
    engine::{effect::Kind, error::Error, hash::Hash, path::RelPath, task::Context},
    evo::{Document, Named},
    project::holds::{Holding, Holds},
    snapshot::{
        TreeKind,
        tree::{self, Entry, TreeError},
    },
    store::{
        Writing, layout,
        pack::{Content, Fault, HashSet, Packs, Role, Wanted, recipe::CHUNK_MAX_BYTES},
    },
};

/// Something that should list other objects, and does not.
#[derive(Clone, Copy)]
enum Gap {
    MissingTree(Hash),
    /// A recipe, or one of its segments.
    MissingContent(Hash),
    NotATree(Hash),
}

fn refuse(gaps: &[Gap]) -> Result<()> {
    match gaps.first().copied() {
        Some(Gap::MissingTree(hash) | Gap::MissingContent(hash)) => Err(Error::ContentMissing(hash).into()),
        Some(Gap::NotATree(hash)) => Err(TreeError::NotATree(hash).into()),
        None => Ok(()),
    }
}

/// Marking fails if anything that lists other objects cannot be read, since those might be alive. A stash may
/// lead to no gap. A revision may, since anyone can write one that names a tree of which a part is long gone. So may a
/// timeline, which expires by itself and must not keep the collector from running until then.
#[derive(Default)]
pub struct Marks {
    live: HashSet,
    /// Apart from `live`, because a file may have the very bytes of a tree.
    listed_trees: HashSet,
    listed_recipes: HashSet,
    segments: HashSet,
    stashes: BTreeSet<(StashId, Hash)>,
    named: Named,
    followed: BTreeSet<Hash>,
    /// Below the revisions and timelines.
    gaps: Vec<Gap>,
    pages: BTreeSet<Hash>,
    /// What has been marked since [`Self::take_new`] was last called, if it ever was.
    new: Option<Vec<Hash>>,
}

impl Marks {
    /// All that these files and trees lead to, as far as the packs have them.
    pub async fn of(packs: &Packs, hashes: &[Hash]) -> Result<Self> {
        let mut marks = Self::default();
        for hash in hashes {
            marks.mark_unknown(packs, *hash).await?;
        }
        Ok(marks)
    }

    fn mark(&mut self, hash: Hash) {
        if self.live.insert(hash)
            && let Some(new) = &mut self.new
        {
            new.push(hash);
        }
    }

    /// The first call starts the list, and returns nothing.
    pub fn take_new(&mut self) -> Vec<Hash> {
        self.new.replace(Vec::new()).unwrap_or_default()
    }

    pub fn is_live(&self, hash: Hash) -> bool {
        self.live.contains(hash)
    }

    pub fn live(&self) -> impl Iterator<Item = Hash> {
        self.live.iter()
    }

    pub fn objects(&self) -> impl Iterator<Item = (Role, Hash)> {
        self.live().map(|hash| (self.role(hash), hash))
    }

    pub fn role(&self, hash: Hash) -> Role {
        let is_structure =
            [&self.listed_trees, &self.listed_recipes, &self.segments].iter().any(|set| set.contains(hash));
        if is_structure { Role::Structure } else { Role::Content }
    }

    /// Marks what all these stashes hold. Those marked before cost nothing.
    pub async fn mark_stashes(&mut self, packs: &Packs, records: &[Rc<Record>]) -> Result<()> {
        let new = records.iter().filter(|record| self.stashes.insert((record.id.clone(), record.root)));
        let new = Vec::from_iter(new.map(|record| &**record));
        self.mark_records(packs, &new).await
    }

    pub async fn mark_records(&mut self, packs: &Packs, records: &[&Record]) -> Result<()> {
        let lists = records.iter().filter_map(|record| match record.kind {
            TreeKind::Undo { created } => Some(created),
            TreeKind::Directory | TreeKind::File => None,
        });
        refuse(&self.mark_content(packs, lists.collect()).await?)?;
        refuse(&self.mark_trees(packs, records.iter().map(|record| record.root).collect()).await?)
    }

    /// Marks these files, none of which may have a gap.
    pub async fn mark_files(&mut self, packs: &Packs, files: Vec<Hash>) -> Result<()> {
        refuse(&self.mark_content(packs, files).await?)
    }

    pub async fn mark_holds(&mut self, packs: &Packs, holds: &Holds) -> Result<()> {
        let (mut trees, mut files) = (holds.trees.clone(), holds.files.clone());
        for page in holds.pages.iter().copied() {
            if self.pages.insert(page) {
                let holds = Holding::<IgnoredAny>::read_page(packs, page).await?.holds;
                trees.extend(holds.trees);
                files.extend(holds.files.into_iter().chain([page]));
            }
        }
        let gaps = [self.mark_content(packs, files).await?, self.mark_trees(packs, trees).await?];
        self.gaps.extend(gaps.concat());
        Ok(())
    }

    /// Marks what the revisions name now.
    pub async fn mark_revisions(&mut self, cx: &Context, packs: &Packs) -> Result<()> {
        self.named.update(cx).await?;
        if let Some(hash) = self.named.damaged.first() {
            return Err(Error::MaybeRevision(*hash).into());
        }
        self.look_into_gaps(packs).await?;
        let mut unfollowed = Vec::from_iter(self.named.by.keys().copied());
        while let Some(hash) = unfollowed.pop() {
            let (document, gaps) = self.follow(packs, hash).await?;
            self.gaps.extend(gaps);
            if let Some(document) = document {
                unfollowed.extend(self.named.extend(hash, &document));
            }
        }
        // What seems to be missing may lie in a pack whose index is damaged.
        let missing = self.gaps.iter().filter_map(|gap| match *gap {
            Gap::MissingTree(hash) | Gap::MissingContent(hash) => Some(hash),
            Gap::NotATree(_) => None,
        });
        for hash in missing {
            packs.require_all_indexes(hash)?;
        }
        for hash in self.named.not_loose() {
            packs.have_for_sure(hash).await?;
        }
        Ok(())
    }

    /// A save may have filled a gap since the last marking, and relies on old packs for what lies below it. The
    /// trees above the gap count as marked, so nothing else would lead there.
    async fn look_into_gaps(&mut self, packs: &Packs) -> Result<()> {
        let (mut trees, mut contents) = (Vec::new(), Vec::new());
        for gap in core::mem::take(&mut self.gaps) {
            match gap {
                Gap::MissingTree(hash) => trees.push(hash),
                Gap::MissingContent(hash) => contents.push(hash),
                Gap::NotATree(_) => {}
            }
        }
        self.gaps =
            [self.list_trees(packs, trees).await?, self.list_content(packs, contents).await?].concat();
        Ok(())
    }

    /// Marks a file or a tree, if the packs have it. Returns it if it is a document that names more.
    pub async fn mark_unknown(&mut self, packs: &Packs, hash: Hash) -> Result<Option<Document>> {
        let (document, gaps) = self.follow(packs, hash).await?;
        refuse(&gaps).map(|()| document)
    }

    async fn follow(&mut self, packs: &Packs, hash: Hash) -> Result<(Option<Document>, Vec<Gap>)> {
        if self.followed.contains(&hash) || !packs.have_all(&[hash]).await? {
            return Ok((None, Vec::new()));
        }
        self.followed.insert(hash);
        let mut gaps = self.mark_content(packs, Vec::from([hash])).await?;
        let below = self.mark_trees(packs, Vec::from([hash])).await?;
        if !matches!(below[..], [Gap::NotATree(other)] if other == hash) {
            gaps.extend(below);
            return Ok((None, gaps));
        }
        Ok(match packs.content(hash).await? {
            Content::Whole(bytes) => (Document::parse(&bytes), gaps),
            Content::Chunked(_) => (None, gaps),
        })
    }

    async fn mark_trees(&mut self, packs: &Packs, mut trees: Vec<Hash>) -> Result<Vec<Gap>> {
        trees.retain(|hash| self.listed_trees.insert(*hash));
        self.list_trees(packs, trees).await
    }

    async fn list_trees(&mut self, packs: &Packs, mut level: Vec<Hash>) -> Result<Vec<Gap>> {
        let (mut large, mut gaps) = (Vec::new(), Vec::new());
        while !level.is_empty() {
            let mut trees = packs.stream_unordered(level.drain(..).map(Wanted::from));
            while let Some((hash, fetched)) = trees.next().await? {
                self.mark(hash);
                let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash));
                if content.as_ref().is_ok_and(Content::is_chunked) {
                    large.push(hash);
                }
                let entries = match tree::children(packs, &RelPath::default(), hash, content).await {
                    Ok((entries, _)) => entries,
                    Err(error) => {
                        gaps.push(as_gap(hash, error)?);
                        continue;
                    }
                };
                for Entry { node, .. } in entries {
                    match node.kind {
                        Kind::Directory if self.listed_trees.insert(node.hash) => level.push(node.hash),
                        Kind::File if node.size > CHUNK_MAX_BYTES as u64 => large.push(node.hash),
                        Kind::File => self.mark(node.hash),
                        Kind::Directory | Kind::Symlink(_) | Kind::Special => {}
                    }
                }
            }
        }
        gaps.extend(self.mark_content(packs, large).await?);
        Ok(gaps)
    }

    async fn mark_content(&mut self, packs: &Packs, mut hashes: Vec<Hash>) -> Result<Vec<Gap>> {
        hashes.retain(|hash| self.listed_recipes.insert(*hash));
        self.list_content(packs, hashes).await
    }

    async fn list_content(&mut self, packs: &Packs, hashes: Vec<Hash>) -> Result<Vec<Gap>> {
        for hash in &hashes {
            self.mark(*hash);
        }
        let (mut gaps, mut failure) = (Vec::new(), None);
        let visit = |owner, part: core::result::Result<_, Fault>| match part {
            Ok((role, hash)) => {
                self.mark(hash);
                if role == Role::Structure {
                    self.segments.insert(hash);
                }
            }
            Err(Fault::Missing) => gaps.push(Gap::MissingContent(owner)),
            Err(fault) => failure = Some(fault.about(owner)),
        };
        packs.parts(hashes, visit).await?;
        failure.map_or(Ok(gaps), |error| Err(error.into()))
    }
}

fn as_gap(tree: Hash, error: TreeError) -> Result<Gap> {
    match error {
        TreeError::NotATree(_) => Ok(Gap::NotATree(tree)),
        TreeError::Unreadable { cause: Error::ContentMissing(_), .. } => Ok(Gap::MissingTree(tree)),
        TreeError::Unreadable { cause, .. } => Err(cause.into()),
        other => Err(other.into()),
    }
}

/// Keeps a file or tree in the packs from the collector while the result lasts. A dropped stash's
/// root may have outlived some of what it lists, and is then refused. A tree's rules are noted beside it.
pub async fn keep_whole(cx: &Context, hash: Hash) -> Result<Option<Packs>> {
    if cx.inspect(&layout::blob(hash)).await?.is_some() {
        return Ok(None);
    }
    let packs = Packs::open(cx).await?;
    match Marks::of(&packs, &[hash]).await {
        Ok(marks) if packs.have_all(&Vec::from_iter(marks.live())).await? => {
            if let (Some(provenance), Some(_)) = Provenance::of(cx, hash).await? {
                provenance.note(cx, &Writing::begin(cx).await?, hash).await?;
            }
            Ok(Some(packs))
        }
        Ok(_) | Err(StashError::Store(Error::ContentMissing(_))) => {
            packs.require_all_indexes(hash)?;
            Err(Error::SnapshotIncomplete(hash).into())
        }
        Err(error) => Err(error),
    }
}
