//! Merging two revisions: by line for text, by path and then by line for trees.

mod trees;

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use displaydoc::Display;
use serde::Serialize;

use super::Annotation;
use crate::{
    content::{
        Blob,
        text::merge::{Merged, merge_lines},
    },
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        hash::{Hash, Reference},
        limits::DIFF_BYTES,
        path::RelPath,
        task::Context,
    },
    evo::{Draft, Extent, Index, NewSnapshot, Versioned},
    snapshot::{diff::one_sided, tree::TreeError},
    stash::StashError,
    store::{Writing, loose},
};

const BY_HAND: &str =
    "join them with evo_add, giving both as `parents` and the result as `content` or `snapshot`";

#[derive(Debug, Display)]
pub enum MergeError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("a merge takes two heads, and there are {0}; if there are more, name two in `heads`")]
    NotTwoHeads(usize),
    #[displaydoc("{0} is not a revision of this subject; evo_head gives its heads")]
    Foreign(Hash),
    #[displaydoc("the two revisions have no common ancestor to merge against; {BY_HAND}")]
    Unrelated,
    #[displaydoc("the two revisions have several nearest ancestors, which give different results; {BY_HAND}")]
    Ambiguous,
    #[displaydoc("one snapshot is a directory tree and another is not; {BY_HAND}")]
    MixedKinds,
}

wraps!(MergeError: Stash(StashError, Error, IoError, TreeError));

impl MergeError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Foreign(_) => ErrorKind::Invalid,
            Self::NotTwoHeads(_) | Self::Unrelated | Self::Ambiguous | Self::MixedKinds => {
                ErrorKind::Conflict
            }
        }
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
    Conflicted([Hash; 2], Vec<Conflict>),
}

#[derive(PartialEq)]
enum Outcome {
    Stored(Reference),
    Text(String),
    Conflicts(Vec<(Option<RelPath>, String)>),
}

struct Merger<'a> {
    cx: &'a Context,
    /// A merged tree is alive only once its revision is stored.
    writing: Writing,
    heads: [Hash; 2],
}

pub async fn merge(cx: &Context, subject: String, heads: Vec<Hash>) -> Result<Merge> {
    let (heads, [ours, theirs], bases) = ancestry(cx, &subject, heads).await?;
    let claimants = super::claimants(cx, &subject).await?;
    let (merger, mut agreed) =
        (Merger { cx, writing: Writing::for_blobs(cx, &claimants).await?, heads }, None);
    for base in &bases {
        match merger.snapshots([base, &ours, &theirs]).await? {
            Outcome::Conflicts(conflicts) => return merger.store_conflicts(conflicts).await,
            outcome if agreed.as_ref().is_some_and(|agreed| *agreed != outcome) => {
                return Err(MergeError::Ambiguous);
            }
            outcome => agreed = Some(outcome),
        }
    }
    let snapshot = match agreed {
        Some(Outcome::Stored(snapshot)) => NewSnapshot::Spelled(snapshot.to_string()),
        Some(Outcome::Text(text)) => NewSnapshot::Content(text.into()),
        _ => return Err(MergeError::Unrelated),
    };
    let parents = heads.iter().map(Hash::to_string).collect();
    let annotation = Annotation::encode_new(cx, String::new()).await?;
    let draft = Draft {
        parents,
        subject: Some(subject),
        snapshot,
        archived: false,
        lock: None,
        expect_heads: None,
        annotation,
        claimants,
    };
    let (revision, stored) = draft.add(cx).await?;
    Ok(Merge::Clean { revision, snapshot: stored.snapshot })
}

/// The two revisions, their snapshots, and those of their nearest common ancestors.
async fn ancestry(
    cx: &Context,
    subject: &str,
    heads: Vec<Hash>,
) -> Result<([Hash; 2], [Reference; 2], BTreeSet<Reference>)> {
    let index = Index::open(cx, Extent::Whole).await?;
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

impl Merger<'_> {
    async fn snapshots(&self, snapshots: [&Reference; 3]) -> Result<Outcome> {
        if let Some(snapshot) = one_sided(snapshots) {
            return Ok(Outcome::Stored(snapshot.clone()));
        }
        let open = async |at: usize| Versioned::snapshot(self.cx, snapshots[at]).await;
        match [open(0).await?, open(1).await?, open(2).await?] {
            [Versioned::Tree(base), Versioned::Tree(ours), Versioned::Tree(theirs)] => {
                self.trees([base, ours, theirs]).await
            }
            [Versioned::Blob(base), Versioned::Blob(ours), Versioned::Blob(theirs)] => {
                let Merged { text, has_conflicts, .. } =
                    self.blobs([Some(base), Some(ours), Some(theirs)]).await?;
                Ok(if has_conflicts {
                    Outcome::Conflicts(Vec::from([(None, text)]))
                } else {
                    Outcome::Text(text)
                })
            }
            _ => Err(MergeError::MixedKinds),
        }
    }

    /// What cannot be merged by line is a conflict between the two hashes.
    async fn blobs(&self, blobs: [Option<Blob>; 3]) -> Result<Merged> {
        let read = async |at: usize| match &blobs[at] {
            Some(blob) => blob.range(0, DIFF_BYTES).await,
            None => Ok(Bytes::new()),
        };
        if blobs.iter().flatten().all(|blob| blob.length <= DIFF_BYTES as u64) {
            let (base, ours, theirs) = (read(0).await?, read(1).await?, read(2).await?);
            let names = self.heads;
            if let Some(merged) = self.cx.compute(move || merge_lines(&base, &ours, &theirs, names)).await? {
                return Ok(merged);
            }
        }
        let describe = |blob: &Option<Blob>| {
            blob.iter().map(|blob| format!("(binary, or too large to merge: {})", blob.hash)).collect()
        };
        Ok(self.conflict([describe(&blobs[1]), describe(&blobs[2])]))
    }

    fn conflict(&self, [ours, theirs]: [String; 2]) -> Merged {
        let mut merged = Merged::default();
        merged.conflict(self.heads, &[&ours], &[&theirs]);
        merged
    }

    async fn store_conflicts(&self, marked: Vec<(Option<RelPath>, String)>) -> Result<Merge> {
        let (mut conflicts, mut blobs) = (Vec::new(), Vec::new());
        for (path, text) in marked {
            let marked = self.writing.hash.hash(text.as_bytes());
            conflicts.push(Conflict { path, marked });
            blobs.push((marked, text.into()));
        }
        loose::add_all(self.cx, &self.writing, blobs).await?;
        Ok(Merge::Conflicted(self.heads, conflicts))
    }
}
