//! Merging two revisions: by line for text, by path and then by line for trees.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use serde::Serialize;

use super::Versioned;
use crate::{
    cas::{Blob, loose},
    effect::{IoError, Kind},
    error::Error,
    evo::{Draft, Index, Snapshot},
    hash::{Hash, Reference},
    limits::DIFF_BYTES,
    pack::{PackWriter, Packs, Role, Sink},
    path::RelPath,
    store::Writing,
    task::Context,
    text::merge::{MergeLines, Merged},
    tree::{Entry, Listing, Node, Selection, TreeError},
};

const BY_HAND: &str =
    "join them with evo_add, giving both as `parents` and the result as `content` or `snapshot`";

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("the subject has {0} heads, and a merge takes two; with more, name two in `heads`")]
    NotTwoHeads(usize),
    #[error("{0} is not a revision of this subject; evo_head gives its heads")]
    Foreign(Hash),
    #[error("the two revisions have no common ancestor to merge against; {BY_HAND}")]
    Unrelated,
    #[error("the two revisions have several nearest ancestors, which give different results; {BY_HAND}")]
    Ambiguous,
    #[error("one snapshot is a directory tree and another is not; {BY_HAND}")]
    MixedKinds,
}

impl From<IoError> for MergeError {
    fn from(error: IoError) -> Self {
        Self::Store(error.into())
    }
}

type Result<T> = core::result::Result<T, MergeError>;

#[derive(Debug, Serialize)]
pub struct Conflict {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    pub marked: Hash,
}

pub enum Merge {
    Clean { revision: Hash, snapshot: Reference },
    Conflicted(Vec<Conflict>),
}

#[derive(PartialEq)]
enum Outcome {
    Stored(Reference),
    Text(String),
    Conflicts(Vec<(Option<RelPath>, String)>),
}

pub async fn merge(cx: &Context, subject: String, heads: Vec<Hash>) -> Result<Merge> {
    let (heads, [ours, theirs], bases) = ancestry(cx, &subject, heads).await?;
    // A merged tree is alive only once its revision is stored.
    let writing = Writing::begin(cx).await?;
    let mut agreed = None;
    for base in &bases {
        match merge_snapshots(cx, &writing, [base, &ours, &theirs]).await? {
            conflicts @ Outcome::Conflicts(_) => {
                agreed = Some(conflicts);
                break;
            }
            outcome if agreed.as_ref().is_some_and(|agreed| *agreed != outcome) => {
                return Err(MergeError::Ambiguous);
            }
            outcome => agreed = Some(outcome),
        }
    }
    let snapshot = match agreed.ok_or(MergeError::Unrelated)? {
        Outcome::Stored(snapshot) => Snapshot::Spelled(snapshot.to_string()),
        Outcome::Text(text) => Snapshot::Content(text.into()),
        Outcome::Conflicts(conflicts) => {
            let marked = Vec::from_iter(
                conflicts
                    .iter()
                    .map(|(_, text)| (writing.hash.hash(text.as_bytes()), Bytes::from(text.clone()))),
            );
            loose::add_all(cx, &writing, marked.clone()).await?;
            return Ok(Merge::Conflicted(
                conflicts
                    .into_iter()
                    .zip(marked)
                    .map(|((path, _), (marked, _))| Conflict { path, marked })
                    .collect(),
            ));
        }
    };
    let parents = heads.iter().map(Hash::to_string).collect();
    let draft =
        Draft { parents, subject: Some(subject), snapshot, archived: false, lock: None, expect_heads: None };
    let (revision, stored) = draft.add(cx).await?;
    Ok(Merge::Clean { revision, snapshot: stored.snapshot })
}

/// The two revisions, their snapshots, and those of their nearest common ancestors.
async fn ancestry(
    cx: &Context,
    subject: &str,
    heads: Vec<Hash>,
) -> Result<([Hash; 2], [Reference; 2], BTreeSet<Reference>)> {
    let index = Index::open(cx).await?;
    let mut heads = if heads.is_empty() { index.heads(subject) } else { heads };
    heads.dedup();
    let [ours, theirs] = *heads.as_slice() else { return Err(MergeError::NotTwoHeads(heads.len())) };
    let subjects = index.subjects();
    let history = subjects.get(subject).ok_or(MergeError::Foreign(ours))?;
    let snapshot = |hash| {
        history.revisions.get(&hash).map(|entry| entry.snapshot.clone()).ok_or(MergeError::Foreign(hash))
    };
    let snapshots = [snapshot(ours)?, snapshot(theirs)?];
    Ok((
        [ours, theirs],
        snapshots,
        history.merge_bases(ours, theirs).into_iter().map(snapshot).collect::<Result<_>>()?,
    ))
}

/// The result, unless both sides changed it and not alike.
fn one_sided<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || ours == theirs).then_some(ours) }
}

async fn merge_snapshots(cx: &Context, writing: &Writing, snapshots: [&Reference; 3]) -> Result<Outcome> {
    if let Some(snapshot) = one_sided(snapshots) {
        return Ok(Outcome::Stored(snapshot.clone()));
    }
    let open = async |at: usize| Versioned::snapshot(cx, snapshots[at]).await;
    match [open(0).await?, open(1).await?, open(2).await?] {
        [Versioned::Tree(base), Versioned::Tree(ours), Versioned::Tree(theirs)] => {
            merge_trees(cx, writing, [base, ours, theirs]).await
        }
        [Versioned::Blob(base), Versioned::Blob(ours), Versioned::Blob(theirs)] => {
            let merged = merge_blobs(cx, [Some(base), Some(ours), Some(theirs)]).await?;
            Ok(if merged.has_conflicts {
                Outcome::Conflicts(Vec::from([(None, merged.text)]))
            } else {
                Outcome::Text(merged.text)
            })
        }
        _ => Err(MergeError::MixedKinds),
    }
}

/// What cannot be merged by line is a conflict between the two hashes.
async fn merge_blobs(cx: &Context, blobs: [Option<Blob>; 3]) -> Result<Merged> {
    let read = async |at: usize| match &blobs[at] {
        Some(blob) => blob.range(0, DIFF_BYTES).await,
        None => Ok(Bytes::new()),
    };
    if blobs.iter().flatten().all(|blob| blob.length <= DIFF_BYTES as u64)
        && let Some(merged) = cx
            .compute(MergeLines { base: read(0).await?, ours: read(1).await?, theirs: read(2).await? })
            .await?
    {
        return Ok(merged);
    }
    let describe = |blob: &Option<Blob>| {
        blob.iter().map(|blob| format!("(binary, or too large to merge: {})", blob.hash)).collect()
    };
    Ok(conflict(describe(&blobs[1]), describe(&blobs[2])))
}

fn conflict(ours: String, theirs: String) -> Merged {
    let mut merged = Merged::default();
    merged.conflict(&[&ours], &[&theirs]);
    merged
}

fn describe(node: Option<&Node>) -> String {
    match node.map(|node| (&node.kind, node)) {
        None => "(deleted)".into(),
        Some((Kind::Directory, _)) => "(a directory)".into(),
        Some((Kind::Symlink(target), _)) => format!("(a link to {})", crate::path::spell(target)),
        Some((_, node)) => format!("(a file with mode {:o}: {})", node.mode, node.hash),
    }
}

async fn merge_trees(cx: &Context, writing: &Writing, roots: [Hash; 3]) -> Result<Outcome> {
    let packs = Packs::open(cx).await?;
    let mut versions: BTreeMap<RelPath, [Option<Node>; 3]> = BTreeMap::new();
    for (side, root) in roots.into_iter().enumerate() {
        for Entry { path, node } in Listing::read(&packs, root, &Selection::default(), 0).await?.entries() {
            // A directory's content is merged path by path, so only its mode counts here.
            versions.entry(path.clone()).or_default()[side] =
                Some(if node.is_directory() { Node::directory(node.mode) } else { node.clone() });
        }
    }
    let (mut nodes, mut texts, mut conflicts) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for (path, sides) in &versions {
        match merge_nodes(cx, &packs, sides.each_ref().map(Option::as_ref), &mut texts).await? {
            Ok(node) => nodes.extend(node.map(|node| (path.clone(), node))),
            Err(marked) => drop(conflicts.insert(path.clone(), marked)),
        }
    }
    // One side may have added a file to a directory that the other removed, or made a file of.
    for path in Vec::from_iter(nodes.keys().cloned()) {
        for (above, [_, ours, theirs]) in path
            .ancestors()
            .filter_map(|above| versions.get_key_value(above))
            .map(|(above, sides)| (above, sides.each_ref()))
        {
            let directory = [ours, theirs].into_iter().flatten().find(|node| node.is_directory());
            if !nodes
                .entry(above.clone())
                .or_insert_with(|| directory.cloned().unwrap_or(Node::directory(0o755)))
                .is_directory()
            {
                conflicts
                    .insert(above.clone(), conflict(describe(ours.as_ref()), describe(theirs.as_ref())).text);
            }
        }
    }
    if !conflicts.is_empty() {
        return Ok(Outcome::Conflicts(
            conflicts.into_iter().map(|(path, marked)| (Some(path), marked)).collect(),
        ));
    }
    let mut listing = Listing::new(nodes.into_iter().map(|(path, node)| Entry { path, node }).collect());
    let written = PackWriter::run(&packs, writing, async |writer| {
        for text in texts {
            writer.put_bytes(Role::Content, text).await?;
        }
        listing.write(writer).await
    });
    Ok(Outcome::Stored(written.await?.0.into()))
}

/// The merged node, whose content goes to `texts` if it is new, or else the text that shows the conflict.
async fn merge_nodes(
    cx: &Context,
    packs: &Packs,
    sides: [Option<&Node>; 3],
    texts: &mut Vec<Bytes>,
) -> Result<core::result::Result<Option<Node>, String>> {
    if let Some(node) = one_sided(sides) {
        return Ok(Ok(node.cloned()));
    }
    let [base, ours, theirs] = sides.map(|node| node.filter(|node| node.kind == Kind::File));
    let mode = one_sided([base, ours, theirs].map(|node| node.map(|node| node.mode))).flatten();
    let (Some(mode), Some(_), Some(_)) = (mode, ours, theirs) else {
        return Ok(Err(conflict(describe(sides[1]), describe(sides[2])).text));
    };
    if let Some((size, hash)) =
        one_sided([base, ours, theirs].map(|node| node.map(|node| (node.size, node.hash)))).flatten()
    {
        return Ok(Ok(Some(Node::file(mode, size, hash))));
    }
    let open = async |node: Option<&Node>| match node {
        Some(node) => Blob::in_packs(packs, node.hash).await.map(Some),
        None => Ok(None),
    };
    let Merged { text, has_conflicts } =
        merge_blobs(cx, [open(base).await?, open(ours).await?, open(theirs).await?]).await?;
    if has_conflicts {
        return Ok(Err(text));
    }
    let node = Node::file(mode, text.len() as u64, Hash::of(text.as_bytes()));
    texts.push(text.into());
    Ok(Ok(Some(node)))
}
