//! Taking a stretch back and keeping all that came after it, as `git revert` does: which files are merged, and which are
//! left alone.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    hazards,
    merge::{Edit, Merge, source},
};
use crate::{
    engine::{effect::Place, path::RelPath, task::Context},
    snapshot::{
        diff::{FileChange, renames},
        tree::{Difference, Editor, Selection},
    },
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{
        Result, TimelineError,
        changes::{Compared, Comparer},
        model::{Checkpoint, Stretch},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Conflict {
    pub path: RelPath,
    pub reason: Clash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Clash {
    #[serde(rename = "the same lines have been changed since")]
    Lines,
    #[serde(rename = "it has been changed since")]
    Changed,
    #[serde(rename = "it has been deleted since")]
    Deleted,
    #[serde(rename = "it has been renamed since")]
    Renamed,
    #[serde(rename = "something else is in its place now")]
    Occupied,
    #[serde(rename = "the database has later changes in its journal; close the program that has it open")]
    Journal,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Spared {
    pub path: RelPath,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Reason {
    #[serde(rename = "a checkpoint skipped or ignored it")]
    NotCaptured,
    #[serde(rename = "git ignores it, so it is overwritten only if it is named as a path")]
    Ignored,
    #[serde(rename = "git ignores it, so it is never deleted")]
    IgnoredAndNew,
    #[serde(
        rename = "it is older than the turn, so it may have been moved here from where no checkpoint looked"
    )]
    MovedIntoView,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IgnoredFiles {
    Spared,
    Reverted,
}

pub struct Reverter<'a> {
    paths: &'a Selection,
    ignored: IgnoredFiles,
    top: Place,
    /// When the first stretch began.
    began_at: Timestamp,
    /// If it is set, uncertain changes stay unless they are deletions, and so do all changes to these files.
    pub left: Option<BTreeSet<RelPath>>,
    /// Whether it has left alone a file that git sees.
    pub is_incomplete: bool,
    /// The project as it is now, with the stretches so far taken back.
    pub goal: Checkpoint,
    pub conflicts: BTreeSet<Conflict>,
    pub spared: BTreeSet<Spared>,
    /// Those of `paths` that some stretch has changed.
    touched: BTreeSet<RelPath>,
}

impl<'a> Reverter<'a> {
    pub fn new(
        paths: &'a Selection,
        ignored: IgnoredFiles,
        now: Checkpoint,
        (top, began_at): (Place, Timestamp),
    ) -> Self {
        let (conflicts, spared, touched) = Default::default();
        Self {
            paths,
            ignored,
            top,
            began_at,
            left: None,
            is_incomplete: false,
            goal: now,
            conflicts,
            spared,
            touched,
        }
    }

    pub fn untouched_path(&self) -> Option<&RelPath> {
        self.paths.0.iter().find(|path| !path.is_empty() && !self.touched.contains(*path))
    }

    fn is_chosen(&mut self, path: &RelPath) -> bool {
        self.touched.extend(self.paths.0.iter().filter(|chosen| path.starts_with(chosen)).cloned());
        self.paths.holds(path)
    }

    pub async fn revert(
        &mut self,
        cx: &Context,
        writing: &Writing,
        Stretch { before, after, is_uncertain }: &Stretch,
    ) -> Result<()> {
        if before.root == after.root {
            return Ok(());
        }
        let mut comparer = Comparer::new(Packs::open(cx).await?);
        let coverages = [
            comparer.coverage(before).await?,
            comparer.coverage(after).await?,
            comparer.coverage(&self.goal).await?,
        ];
        let (packs, editor) = (comparer.packs.clone(), Editor::open(&comparer.packs, self.goal.root).await?);
        let mut merge = Merge { packs, editor, coverages, moved: BTreeMap::new() };

        let Compared { mut differences, blind_spots } =
            comparer.compare(after, before, &Selection::default()).await?;
        if let Some(left) = &self.left {
            differences.retain(|it| !left.contains(&it.path) && (!is_uncertain || it.old.is_none()));
        }
        let has_unseen_moved =
            hazards::has_unseen_moved(&merge.coverages[0], &merge.coverages[1], &blind_spots);
        for path in blind_spots {
            if self.is_chosen(&path) {
                self.is_incomplete |= merge.is_skipped(&path);
                self.spared.insert(Spared { path, reason: Reason::NotCaptured });
            }
        }
        let mut files = self.choose_files(&comparer, &mut merge, &differences).await?;
        if has_unseen_moved {
            self.spare_old_files(cx, &mut files).await?;
        }
        if merge.lacks_any(&files).await? {
            let since = comparer.files(&[Stretch::new(after.clone(), self.goal.clone())]).await?.files;
            merge.moved = since
                .into_iter()
                .filter_map(|file| Some((file.rename?.from, file.difference.path)))
                .collect();
        }
        let edits = self.merge_files(&mut merge, &files).await?;
        let is_wanted =
            |it: &&Difference| self.paths.touches(&it.path) && merge.blind_spot(&it.path).is_none();
        let directories = Vec::from_iter(differences.iter().filter(is_wanted));
        let texts = Vec::from_iter(edits.iter().filter_map(|edit| edit.merged_text.clone()));
        self.conflicts.extend(merge.carry_out(edits, &directories).await?);

        let writing = PackWriter::run(&comparer.packs, writing, async |writer| {
            for text in texts {
                writer.put_bytes(Role::Content, text).await?;
            }
            Ok::<_, TimelineError>(merge.editor.finish(writer).await?)
        });
        self.goal.root = writing.await?.value;
        Ok(())
    }

    async fn spare_old_files(&mut self, cx: &Context, files: &mut Vec<FileChange>) -> Result<()> {
        let deleted = files.iter().filter(|file| file.difference.new.is_none()).map(source).collect();
        let old = hazards::older_than(cx, &self.top, deleted, self.began_at).await?;
        files.retain(|file| !old.contains(source(file)));
        self.is_incomplete |= !old.is_empty();
        self.spared.extend(old.into_iter().map(|path| Spared { path, reason: Reason::MovedIntoView }));
        Ok(())
    }

    async fn merge_files(&mut self, merge: &mut Merge, files: &[FileChange]) -> Result<Vec<Edit>> {
        let (changed, mut edits) = (files.iter().map(source).collect(), Vec::new());
        for file in files {
            let is_open =
                hazards::has_live_journal(&mut merge.editor, &merge.coverages[2], source(file), &changed)
                    .await?;
            match if is_open { Err(Clash::Journal) } else { merge.file(file).await? } {
                Ok(edit) => edits.push(edit),
                Err(reason) => _ = self.conflicts.insert(Conflict { path: source(file).clone(), reason }),
            }
        }
        Ok(edits)
    }

    /// The changes to make, from the files after the stretch to those before it.
    async fn choose_files(
        &mut self,
        comparer: &Comparer,
        merge: &mut Merge,
        differences: &[Difference],
    ) -> Result<Vec<FileChange>> {
        let files = differences.iter().cloned().filter_map(Difference::in_files);
        let is_special = |file: &Difference| {
            merge.blind_spot(&file.path).is_some()
                || self.ignored == IgnoredFiles::Spared && merge.is_ignored(&file.path)
        };
        let (special, ordinary): (Vec<_>, _) = files.partition(is_special);
        let mut chosen = renames::pair(&comparer.packs.cx, &comparer.sides(), ordinary).await?.files;
        chosen.retain(|file| self.is_chosen(source(file)) | self.is_chosen(&file.difference.path));
        for file in special {
            if !self.is_chosen(&file.path) {
                continue;
            }
            let (path, present) = (file.path.clone(), merge.editor.get(&file.path).await?);
            match (merge.blind_spot(&path), &file.new) {
                (Some(spot), _) => {
                    self.is_incomplete |= merge.is_skipped(spot);
                    self.spared.insert(Spared { path: spot.clone(), reason: Reason::NotCaptured });
                }
                (None, wanted) if *wanted == present => {}
                (None, None) => _ = self.spared.insert(Spared { path, reason: Reason::IgnoredAndNew }),
                (None, Some(_)) if present.is_none() => chosen.push(Difference { old: None, ..file }.into()),
                (None, Some(_)) if self.paths.0.contains(&path) => chosen.push(file.into()),
                (None, Some(_)) => _ = self.spared.insert(Spared { path, reason: Reason::Ignored }),
            }
        }
        Ok(chosen)
    }
}
