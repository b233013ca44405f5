//! Which packed objects are alive: all that a stash or a revision leads to.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Record, Result, Scope, StashError, StashId, records::Records};
use crate::{
    effect::Kind,
    error::Error,
    evo::{Document, Named},
    hash::Hash,
    pack::{Content, Fault, HashSet, Packs, Role, Wanted, recipe::CHUNK_MAX_BYTES},
    path::RelPath,
    store::layout,
    task::Context,
    tree::{self, Entry, TreeError},
};

/// Marking fails if anything that lists other objects cannot be read, since those might be alive.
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

    pub fn is_live(&self, hash: Hash) -> bool {
        self.live.contains(hash)
    }

    pub fn live(&self) -> impl Iterator<Item = Hash> {
        self.live.iter()
    }

    pub fn role(&self, hash: Hash) -> Role {
        let is_structure =
            [&self.listed_trees, &self.listed_recipes, &self.segments].iter().any(|set| set.contains(hash));
        if is_structure { Role::Structure } else { Role::Content }
    }

    /// Marks what all these stashes hold. Those marked before cost nothing.
    pub async fn mark_stashes(&mut self, packs: &Packs, records: &Records) -> Result<()> {
        if let Some(id) = records.damaged.first() {
            return Err(StashError::DamagedRecord(id.clone()));
        }
        let new = records.valid.iter().filter(|record| self.stashes.insert((record.id.clone(), record.root)));
        let new = Vec::from_iter(new.map(|record| &**record));
        self.mark_records(packs, &new).await
    }

    pub async fn mark_records(&mut self, packs: &Packs, records: &[&Record]) -> Result<()> {
        let lists = records.iter().filter_map(|record| match record.scope {
            Scope::Undo { created } => Some(created),
            Scope::Directory | Scope::File => None,
        });
        self.mark_content(packs, lists.collect()).await?;
        self.mark_trees(packs, records.iter().map(|record| record.root).collect()).await
    }

    /// Marks what the revisions name now.
    pub async fn mark_revisions(&mut self, cx: &Context, packs: &Packs) -> Result<()> {
        self.named.update(cx).await?;
        if let Some(hash) = self.named.damaged.first() {
            return Err(Error::MaybeRevision(*hash).into());
        }
        let mut unfollowed = Vec::from_iter(self.named.by.keys().copied());
        while let Some(hash) = unfollowed.pop() {
            if let Some(document) = self.mark_unknown(packs, hash).await? {
                unfollowed.extend(self.named.extend(hash, &document));
            }
        }
        Ok(self.named.not_loose().try_for_each(|hash| packs.holds_for_sure(hash).map(drop))?)
    }

    /// Marks a file or a tree, if the packs have it. Returns it if it is a document that names more.
    pub async fn mark_unknown(&mut self, packs: &Packs, hash: Hash) -> Result<Option<Document>> {
        if packs.locate(hash).is_none() || !self.followed.insert(hash) {
            return Ok(None);
        }
        self.mark_content(packs, Vec::from([hash])).await?;
        match self.mark_trees(packs, Vec::from([hash])).await {
            Err(StashError::Tree(TreeError::NotATree(other))) if other == hash => {}
            marked => return marked.map(|()| None),
        }
        Ok(match packs.content(hash).await? {
            Content::Whole(bytes) => Document::parse(&bytes),
            Content::Chunked(_) => None,
        })
    }

    async fn mark_trees(&mut self, packs: &Packs, mut level: Vec<Hash>) -> Result<()> {
        let mut large = Vec::new();
        while !level.is_empty() {
            level.retain(|hash| self.listed_trees.insert(*hash));
            let mut trees =
                packs.stream_unordered(level.drain(..).map(|hash| Wanted { hash, size: 0, note: hash }));
            while let Some((hash, fetched)) = trees.next().await? {
                self.live.insert(hash);
                let entries =
                    match fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash))? {
                        Content::Whole(bytes) => {
                            tree::decode(&RelPath::default(), &bytes).ok_or(TreeError::NotATree(hash))?
                        }
                        Content::Chunked(_) => {
                            large.push(hash);
                            tree::read_tree(packs, &RelPath::default(), hash).await?
                        }
                    };
                for Entry { node, .. } in entries {
                    match node.kind {
                        Kind::Directory => level.push(node.hash),
                        Kind::File if node.size > CHUNK_MAX_BYTES as u64 => large.push(node.hash),
                        Kind::File => _ = self.live.insert(node.hash),
                        Kind::Symlink(_) | Kind::Special => {}
                    }
                }
            }
        }
        self.mark_content(packs, large).await
    }

    async fn mark_content(&mut self, packs: &Packs, mut hashes: Vec<Hash>) -> Result<()> {
        hashes.retain(|hash| self.listed_recipes.insert(*hash));
        hashes.iter().for_each(|hash| _ = self.live.insert(*hash));
        let mut failure: Option<Error> = None;
        let visit = |owner, part: core::result::Result<_, Fault>| match part {
            Ok((role, hash)) => {
                self.live.insert(hash);
                if role == Role::Structure {
                    self.segments.insert(hash);
                }
            }
            Err(fault) => failure = Some(fault.about(owner)),
        };
        packs.parts(hashes, visit).await?;
        failure.map_or(Ok(()), |error| Err(error.into()))
    }
}

/// Keeps a file or tree in the packs from the collector while the result lasts. A dropped stash's
/// root may have outlived some of what it lists, and is then refused.
pub async fn keep_whole(cx: &Context, hash: Hash) -> Result<Option<Packs>> {
    if cx.inspect(&layout::blob(hash)).await?.is_some() {
        return Ok(None);
    }
    let packs = Packs::open(cx).await?;
    match Marks::of(&packs, &[hash]).await {
        Ok(marks) if marks.live().all(|part| packs.locate(part).is_some()) => Ok(Some(packs)),
        Ok(_) | Err(StashError::Store(Error::ContentMissing(_))) => {
            Err(Error::SnapshotIncomplete(hash).into())
        }
        Err(error) => Err(error),
    }
}
