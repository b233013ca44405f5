//! Comparing what an edit tool says with the files that the checkpoints have.

use alloc::{string::String, vec::Vec};

use super::{targets::Targets, tool::FileEdit};
use crate::{
    engine::{effect::Kind, hash::Hash, limits::HOOK_TEXT_BYTES, path::RelPath},
    snapshot::tree::{self, Node},
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{
        Checkpoint, Result, TimelineError,
        call::{Edited, Version},
        error::unless_damaged,
        protection::Protection,
        whose::edit::{Description, Division, Versions},
    },
};

/// The files of one edit that lie in one worktree.
pub struct Edits<'a> {
    packs: Packs,
    top: &'a RelPath,
    /// Each with its path from the top.
    files: Vec<(RelPath, &'a FileEdit)>,
    /// Those elsewhere too, with their paths from `/`.
    all: Vec<(RelPath, &'a FileEdit)>,
}

impl<'a> Edits<'a> {
    pub fn new(packs: Packs, top: &'a RelPath, targets: &Targets, edits: &'a [FileEdit]) -> Self {
        let all = Vec::from_iter(
            targets.all.iter().zip(&targets.edits).map(|(it, at)| (it.path.clone(), &edits[*at])),
        );
        let files = all.iter().filter_map(|(path, edit)| Some((path.strip_prefix(top)?, *edit))).collect();
        Self { packs, top, files, all }
    }

    /// `None` if that is no text of a size to compare, or is lost. A file that is absent is empty.
    async fn text(&self, checkpoint: &Checkpoint, path: &RelPath) -> Result<Option<String>> {
        let read = async {
            Ok::<_, TimelineError>(match self.node(checkpoint, path).await? {
                None => Some(String::new()),
                Some(node) if node.kind != Kind::File || node.size > HOOK_TEXT_BYTES as u64 => None,
                Some(node) => String::from_utf8(self.packs.read_all(node.hash, node.size).await?.into()).ok(),
            })
        };
        unless_damaged(read.await)
    }

    async fn node(&self, checkpoint: &Checkpoint, path: &RelPath) -> Result<Option<Node>> {
        Ok(tree::find(&self.packs, checkpoint.root, path).await?)
    }

    /// What the tool will make of each file, if it is allowed to.
    pub async fn expected(&self, now: &Checkpoint) -> Result<Vec<Edited>> {
        let mut edited = Vec::new();
        for (path, edit) in &self.files {
            let result = match (&edit.description, self.text(now, path).await?) {
                (Description::Deletion, _) => Version::Absent,
                (description, Some(text)) => description
                    .apply(&text)
                    .map_or(Version::Unknown, |text| Version::Content(Hash::of(text.as_bytes()))),
                (_, None) => Version::Unknown,
            };
            edited.push(Edited { path: self.top.join(path), result, over: None });
        }
        Ok(edited)
    }

    /// Tells the edit from others' changes in the files that no checkpoint holds.
    pub async fn divide_protected(
        &self,
        writing: &Writing,
        protection: &Protection,
        is_brief: bool,
    ) -> Result<()> {
        for (path, FileEdit { description, original, .. }) in &self.all {
            let original = original.as_deref();
            let divide = |before: &str, after: &str| {
                description.divide(Versions { before, original, after }, is_brief)
            };
            protection.divide_edit(writing, path, divide).await?;
        }
        Ok(())
    }

    /// What it has made of each. A version that only the others' changes make is stored.
    pub async fn done(
        &self,
        writing: &Writing,
        [from, now]: [&Checkpoint; 2],
        is_brief: bool,
    ) -> Result<Vec<Edited>> {
        let mut edited = Vec::new();
        for (path, FileEdit { description, original, .. }) in &self.files {
            let mut division = Division::AllTheTools;
            if (!is_brief || original.is_some())
                && let Some(before) = &self.text(from, path).await?
                && let Some(after) = &self.text(now, path).await?
            {
                division =
                    description.divide(Versions { before, original: original.as_deref(), after }, is_brief);
            }
            let result =
                self.node(now, path).await?.map_or(Version::Absent, |node| Version::Content(node.hash));
            let (result, over) = match division {
                Division::AllTheTools => (result, None),
                Division::Uncertain => (Version::Unknown, None),
                Division::Over(text) => {
                    let size = text.len() as u64;
                    let storing = PackWriter::run(&self.packs, writing, async |writer| {
                        writer.put_bytes(Role::Content, text).await
                    });
                    (result, Some((size, storing.await?.value)))
                }
            };
            edited.push(Edited { path: self.top.join(path), result, over });
        }
        Ok(edited)
    }
}
