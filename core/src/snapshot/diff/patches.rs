//! The patches of many files, a page at a time.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use bytes::Bytes;
use serde::Serialize;

use super::Result;
use crate::{
    content::{
        Blob,
        text::{
            patch::{GitMode, Omission, Patch, PatchInput, Rename, Version, forbidden_part},
            preview::{is_document, preview},
        },
    },
    engine::{
        effect::{IoError, Kind, Place},
        hash::Hash,
        limits::{DIFF_BYTES, SHOWN_BINARY_BYTES},
        page::Page,
        path::{RelPath, covering},
        task::Context,
    },
    snapshot::{
        directory::FileError,
        tree::{Difference, Node},
    },
    store::pack::Packs,
};

/// Where one side's files are.
#[derive(Clone)]
pub enum Side {
    Blobs,
    /// In memory.
    Held(BTreeMap<Hash, Bytes>),
    Packs(Packs),
    Directory(Place),
}

pub type OrOmitted<T> = core::result::Result<T, Omission>;

impl Side {
    pub async fn content(&self, cx: &Context, path: &RelPath, node: &Node) -> Result<OrOmitted<Bytes>> {
        if let Kind::Symlink(target) = &node.kind {
            return Ok(Ok(target.clone().into()));
        }
        Ok(match self {
            _ if node.size > DIFF_BYTES as u64 => Err(Omission::TooLarge),
            Self::Blobs => Ok(Blob::require(cx, node.hash).await?.range(0, DIFF_BYTES).await?),
            Self::Held(files) => files.get(&node.hash).cloned().ok_or(Omission::Unreadable),
            Self::Packs(packs) => Ok(packs.read_all(node.hash, node.size).await?),
            Self::Directory(top) => match cx.read(top.join(path).span(0, DIFF_BYTES + 1)).await {
                Ok(piece) if piece.bytes.len() > DIFF_BYTES => Err(Omission::TooLarge),
                Ok(piece) => Ok(piece.bytes),
                Err(IoError::NotFound | IoError::WrongKind | IoError::PermissionDenied) => {
                    Err(Omission::Unreadable)
                }
                Err(error) => return Err(FileError::Unreadable(path.clone(), error)),
            },
        })
    }
}

fn git_mode(node: &Node) -> GitMode {
    GitMode::of(&node.kind, node.mode)
}

/// For a rename, the difference has the new path, and the old node of the old one.
pub struct FileChange {
    pub difference: Difference,
    pub rename: Option<Rename>,
    is_blocked: bool,
}

impl From<Difference> for FileChange {
    fn from(difference: Difference) -> Self {
        Self { difference, rename: None, is_blocked: false }
    }
}

impl FileChange {
    pub fn paths(&self) -> [&RelPath; 2] {
        [self.rename.as_ref().map_or(&self.difference.path, |rename| &rename.from), &self.difference.path]
    }

    /// A FIFO, socket or device counts as absent.
    pub fn nodes(&self) -> [Option<&Node>; 2] {
        [&self.difference.old, &self.difference.new]
            .map(|node| node.as_ref().filter(|node| node.kind != Kind::Special))
    }

    fn forbidden_part(&self) -> Option<RelPath> {
        let mut sides = self.paths().into_iter().zip(self.nodes());
        sides.find_map(|(path, node)| forbidden_part(path, git_mode(node?) == GitMode::Symlink))
    }
}

/// Git refuses a whole patch if it puts a file where a directory stays, or the other way round.
pub(super) fn mark_blocked(changes: &mut [FileChange]) {
    let stays = |change: &&FileChange| match change.nodes() {
        [Some(old), None] => old.size > DIFF_BYTES as u64 || change.forbidden_part().is_some(),
        _ => false,
    };
    let staying =
        BTreeSet::from_iter(changes.iter().filter(stays).map(|change| change.difference.path.clone()));
    let above = BTreeSet::from_iter(staying.iter().flat_map(RelPath::ancestors));
    for change in changes.iter_mut().filter(|change| change.difference.new.is_some()) {
        let path = &change.difference.path;
        change.is_blocked =
            above.contains(path.as_bytes()) || covering(&staying, path).is_some_and(|top| top != path);
    }
}

/// Which binary files a patch holds the data of.
#[derive(Clone, Copy, Debug, Default)]
pub enum Binaries {
    /// None, so they are only named.
    Named,
    #[default]
    Small,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LeftOut {
    pub path: RelPath,
    pub reason: Omission,
}

#[derive(Debug, Serialize)]
pub struct LineCounts {
    pub path: RelPath,
    /// The path before a rename.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<RelPath>,
    pub added: u64,
    pub removed: u64,
    /// What has changed, if that cannot be told in lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A difference, and how much of its patch the pages before have held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub index: usize,
    pub offset: usize,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let (index, offset) = text.split_once(':')?;
        Some(Self { index: index.parse().ok()?, offset: offset.parse().ok()? })
    }

    pub fn spell(self) -> String {
        format!("{}:{}", self.index, self.offset)
    }
}

/// The pages' patches join into one. A file's lines are counted on the page where its patch starts.
pub struct PatchPage<'a> {
    cx: &'a Context,
    sides: [Side; 2],
    context: u32,
    binaries: Binaries,
    pub patch: Patch,
    pub left_out: Vec<LeftOut>,
}

impl<'a> PatchPage<'a> {
    pub fn new(cx: &'a Context, sides: [Side; 2], context: u32, binaries: Binaries) -> Self {
        Self { cx, sides, context, binaries, patch: Patch::default(), left_out: Vec::new() }
    }

    /// With the changed lines of a file that git takes for binary. Archives are opened for that only if `unpacks`.
    async fn make(
        &self,
        change: &FileChange,
        binary_bytes: usize,
        unpacks: bool,
    ) -> Result<(OrOmitted<Patch>, Option<Patch>)> {
        let mut versions = [None, None];
        for (at, (path, node)) in change.paths().into_iter().zip(change.nodes()).enumerate() {
            let Some(node) = node else { continue };
            let content = match change.difference.is_in_mode_only() {
                true => Ok(Bytes::new()),
                false => self.sides[at].content(self.cx, path, node).await?,
            };
            match content {
                Ok(bytes) => versions[at] = Some(Version { mode: git_mode(node), bytes }),
                Err(omission) => return Ok((Err(omission), None)),
            }
        }
        let sides = versions.clone().map(|version| Some(version?.bytes));
        let ([old, new], path, rename) = (versions, change.difference.path.clone(), change.rename.clone());
        let input = PatchInput { path, rename, old, new, context: self.context, binary_bytes };
        let made = self.cx.compute(move || input.patch()).await?;
        let is_binary =
            made.as_ref().map_or_else(|omission| *omission == Omission::Binary, |patch| patch.is_binary);
        // All the text of a new archive would bury the rest of the patch.
        let is_wanted = unpacks && sides.iter().all(Option::is_some)
            || sides.iter().flatten().all(|side| is_document(side));
        if is_binary && is_wanted {
            return Ok((made, preview(self.cx, &change.difference.path, sides, self.context).await?));
        }
        Ok((made, None))
    }

    pub async fn count(&self, change: &FileChange) -> Result<LineCounts> {
        let ((made, preview), [old, new]) = (self.make(change, 0, false).await?, change.nodes());
        let made = preview.map_or(made, Ok);
        let (added, removed) = made.as_ref().map_or((0, 0), |patch| (patch.added, patch.removed));
        let [old_size, new_size] = [old, new].map(|node| node.map_or(0, |node| node.size));
        let note = match old.zip(new) {
            Some((old, new)) if old.has_content_of(new) && old.mode != new.mode => {
                Some(format!("mode {:o} -> {:o}", old.mode, new.mode))
            }
            _ => made.err().map(|_| format!("{old_size} -> {new_size} bytes")),
        };
        let from = change.rename.as_ref().map(|rename| rename.from.clone());
        Ok(LineCounts { path: change.difference.path.clone(), from, added, removed, note })
    }

    /// Adds a file's patch from `offset` on. Returns where to go on if it does not all fit.
    pub async fn add(
        &mut self,
        page: &mut Page,
        change: &FileChange,
        offset: usize,
    ) -> Result<Option<usize>> {
        let binary_bytes = match self.binaries {
            Binaries::Named => 0,
            Binaries::Small => SHOWN_BINARY_BYTES,
            Binaries::All => usize::MAX,
        };
        let (path, (made, preview)) = match change.forbidden_part() {
            Some(path) => (path, (Err(Omission::ForbiddenPath), None)),
            None if change.is_blocked => (change.difference.path.clone(), (Err(Omission::Blocked), None)),
            None => (change.difference.path.clone(), self.make(change, binary_bytes, true).await?),
        };
        let made = made.unwrap_or_else(|reason| {
            let left_out = LeftOut { path, reason };
            if offset == 0 && self.left_out.last() != Some(&left_out) {
                // Like the first piece of a patch, it is taken in any case.
                page.admits(&left_out);
                self.left_out.push(left_out);
            }
            Patch::default()
        });
        let made = match preview {
            Some(preview) => Patch { text: preview.text + &made.text, ..preview },
            None => made,
        };
        if offset == 0 {
            self.patch.added += made.added;
            self.patch.removed += made.removed;
        }
        if offset == 0 && page.is_unlimited() {
            self.patch.text += &made.text;
            return Ok(None);
        }
        let mut at = made.text.floor_char_boundary(offset);
        for piece in pieces(&made.text[at..]) {
            // The first piece is taken in any case, so that a file is begun on one page only.
            if !page.admits(piece) && at > 0 {
                return Ok(Some(at));
            }
            self.patch.text += piece;
            at += piece.len();
        }
        Ok(None)
    }

    /// Sets aside the room that the first piece of a patch may take beyond the page's.
    pub fn reserve(page: Page) -> Page {
        page.beside(&"\0".repeat(PIECE_BYTES))
    }
}

const PIECE_BYTES: usize = 256;

/// Lines, with the long ones cut.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    core::iter::from_fn(move || {
        let most = text.floor_char_boundary(PIECE_BYTES);
        let piece;
        (piece, text) = text.split_at(text[..most].find('\n').map_or(most, |newline| newline + 1));
        (!piece.is_empty()).then_some(piece)
    })
}
