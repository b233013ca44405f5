//! The patches of many files, a page at a time.

use alloc::{format, string::String};

use bytes::Bytes;

use crate::{
    content::{
        Blob,
        text::patch::{GitMode, MakePatch, Patch, Version},
    },
    engine::{
        effect::{Kind, Place},
        limits::DIFF_BYTES,
        page::Page,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::FileError,
        tree::{Difference, Node},
    },
    stash::Result,
    store::pack::Packs,
};

/// Where one side's files are.
pub enum Side {
    Blobs,
    Packs(Packs),
    Directory(Place),
}

impl Side {
    async fn version(&self, cx: &Context, path: &RelPath, node: Option<&Node>) -> Result<Option<Version>> {
        let Some(node) = node.filter(|node| node.kind != Kind::Special) else { return Ok(None) };
        if let Kind::Symlink(target) = &node.kind {
            return Ok(Some(Version { mode: GitMode::Symlink, bytes: Some(target.clone().into()) }));
        }
        let bytes = match self {
            _ if node.size > DIFF_BYTES as u64 => None,
            Self::Blobs => Some(Blob::require(cx, node.hash).await?.range(0, DIFF_BYTES).await?),
            Self::Packs(packs) => Some(packs.read_all(node.hash, node.size).await?),
            Self::Directory(top) => {
                let read = cx.read_file(&top.join(path), DIFF_BYTES).await;
                read.map_err(|error| FileError::Unreadable(path.clone(), error))?
            }
        };
        Ok(Some(Version { mode: git_mode(node), bytes }))
    }
}

fn git_mode(node: &Node) -> GitMode {
    if node.mode & 0o100 == 0 { GitMode::Plain } else { GitMode::Executable }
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
    pub cx: &'a Context,
    pub sides: [Side; 2],
    pub context: u32,
    pub patch: Patch,
}

impl PatchPage<'_> {
    /// Adds a file's patch from `offset` on. Returns where to go on if it does not all fit.
    pub async fn add(
        &mut self,
        page: &mut Page,
        difference: &Difference,
        offset: usize,
    ) -> Result<Option<usize>> {
        let Difference { path, old, new } = difference;
        let (old, new) = match old.as_ref().zip(new.as_ref()) {
            Some((old, new)) if difference.is_in_mode_only() => [old, new]
                .map(|node| Some(Version { mode: git_mode(node), bytes: Some(Bytes::new()) }))
                .into(),
            _ => (
                self.sides[0].version(self.cx, path, old.as_ref()).await?,
                self.sides[1].version(self.cx, path, new.as_ref()).await?,
            ),
        };
        let made = self.cx.compute(MakePatch { path: path.clone(), old, new, context: self.context }).await?;
        if offset == 0 {
            self.patch.added += made.added;
            self.patch.removed += made.removed;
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
