//! Taking a stretch back and keeping all that came after it, as `git revert` does: which files are merged, and which are
//! left alone.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    OnConflict, TakeBack,
    directories::Renamed,
    hazards,
    ignored::{Fate, Ignored, IgnoredFiles},
    lines::Overlap,
    merge::{Edit, Merge, source},
    verdict::Reason,
};
use crate::{
    content::text::LineRange,
    engine::{effect::Place, path::RelPath, task::Context},
    snapshot::{
        diff::{FileChange, renames},
        directory::by_product,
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
    /// As the file has them now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<LineRange>,
    /// The later ones that are in the way, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<u64>,
}

impl Conflict {
    pub fn new(path: RelPath, reason: Clash) -> Self {
        Self { path, reason, lines: Vec::new(), turns: Vec::new() }
    }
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
    #[serde(
        rename = "the database has later changes in its journal; close the program that has it open, or open and close it once"
    )]
    Journal,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Spared {
    /// A path from the project's top or from `/`, or one of git's refs.
    pub path: String,
    pub reason: Reason,
    /// Whether the undo is incomplete without it.
    #[serde(skip)]
    pub is_missed: bool,
}

impl Spared {
    pub fn missed(path: impl ToString, reason: Reason) -> Self {
        Self { path: path.to_string(), reason, is_missed: true }
    }
}

/// Whether it is a cache that nobody misses.
fn is_slight(path: &RelPath) -> bool {
    by_product::is_cache(path.name()) && memchr::memmem::find(path.name(), b"cache").is_some()
}

pub struct Reverter<'a> {
    pub request: &'a TakeBack,
    ignored: IgnoredFiles,
    top: Place,
    /// When the first stretch began.
    began_at: Timestamp,
    /// If it is set, uncertain changes stay unless they are deletions, and so do all changes to these files.
    pub left: Option<BTreeSet<RelPath>>,
    /// The paths that come back from a protection instead.
    pub protected: BTreeSet<RelPath>,
    /// The ignored files that it has put back so far.
    put_back: BTreeSet<RelPath>,
    /// Whether the turn has written where cairn could not see, and so may have moved a file from there.
    pub has_unseen: bool,
    /// The project as it is now, with the stretches so far taken back.
    pub goal: Checkpoint,
    pub conflicts: BTreeSet<Conflict>,
    /// Until [`Self::settle_lines`] makes them conflicts.
    pub overlaps: Vec<Overlap>,
    /// Those that are written with markers.
    pub marked: BTreeSet<Conflict>,
    pub spared: BTreeSet<Spared>,
    /// Those of the chosen paths that some stretch has changed.
    pub touched: BTreeSet<RelPath>,
    /// For the files that have been renamed since, the paths that the turn knew them by.
    pub former_paths: BTreeMap<RelPath, RelPath>,
}

impl<'a> Reverter<'a> {
    pub fn new(
        request: &'a TakeBack,
        ignored: IgnoredFiles,
        now: Checkpoint,
        (top, began_at): (Place, Timestamp),
    ) -> Self {
        Self {
            request,
            ignored,
            top,
            began_at,
            left: None,
            put_back: BTreeSet::new(),
            protected: BTreeSet::new(),
            has_unseen: false,
            goal: now,
            conflicts: BTreeSet::new(),
            overlaps: Vec::new(),
            marked: BTreeSet::new(),
            spared: BTreeSet::new(),
            touched: BTreeSet::new(),
            former_paths: BTreeMap::new(),
        }
    }

    pub fn untouched_paths(&self) -> impl Iterator<Item = &RelPath> {
        self.request.paths.0.iter().filter(|path| !path.is_empty() && !self.touched.contains(*path))
    }

    fn is_chosen(&mut self, path: &RelPath) -> bool {
        self.touched.extend(self.request.paths.0.iter().filter(|chosen| path.starts_with(chosen)).cloned());
        self.request.paths.holds(path)
    }

    fn spare(&mut self, path: &RelPath, reason: Reason, is_missed: bool) {
        self.spared.insert(Spared { is_missed, ..Spared::missed(path, reason) });
    }

    /// `brought` are the files that stay as the stretch has left them.
    pub async fn revert(
        &mut self,
        cx: &Context,
        writing: &Writing,
        stretch: &Stretch,
        brought: &BTreeSet<RelPath>,
    ) -> Result<()> {
        let Stretch { before, after, is_uncertain, .. } = stretch;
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
        differences.retain(|it| !self.protected.contains(&it.path));
        if let Some(left) = &self.left {
            differences.retain(|it| !left.contains(&it.path) && (!is_uncertain || it.old.is_none()));
        }
        for Difference { path, .. } in differences.extract_if(.., |it| brought.contains(&it.path)) {
            self.spare(&path, Reason::Brought, false);
        }
        let has_unseen_moved = self.has_unseen
            || hazards::has_unseen_moved(&merge.coverages[0], &merge.coverages[1], |spot| {
                blind_spots.contains(spot) || self.protected.contains(spot)
            });
        for path in blind_spots {
            if self.is_chosen(&path) && !is_slight(&path) {
                self.spare(&path, Reason::NotCaptured, merge.is_skipped(&path) && !merge.is_ignored(&path));
            }
        }
        self.note_lost_by_products(&mut merge).await?;
        let (mut files, ignored) = self.choose_files(&comparer, &merge, &differences).await?;
        let mut edits = self.merge_ignored(&mut merge, stretch, &ignored).await?;
        differences.retain(|it| self.request.paths.touches(&it.path) && merge.blind_spot(&it.path).is_none());
        if merge.lacks_any(&files).await? {
            let since = comparer.compare(after, &self.goal, &Selection::default()).await?.differences;
            let renamed = Renamed::find(&since);
            let former = Vec::from_iter(files.iter().map(|file| file.paths().map(RelPath::clone)));
            for file in &mut files {
                renamed.follow(&mut file.difference.path);
                if let Some(rename) = &mut file.rename {
                    renamed.follow(&mut rename.from);
                }
            }
            for difference in &mut differences {
                renamed.follow(&mut difference.path);
            }
            differences.sort_by(|a, b| a.path.cmp(&b.path));
            if merge.lacks_any(&files).await? {
                merge.find_moved(&comparer.sides(), since, &renamed).await?;
            }
            for (file, [from, to]) in files.iter().zip(former) {
                let now = [merge.present_path(file), &file.difference.path].map(RelPath::clone);
                self.former_paths.extend(now.into_iter().zip([from, to]).filter(|(now, then)| now != then));
            }
        }
        if has_unseen_moved {
            self.spare_old_files(cx, &mut files).await?;
        }
        edits.extend(self.merge_files(&mut merge, &files).await?);
        let directories = Vec::from_iter(&differences);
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

    /// The person may have to build or install them again.
    async fn note_lost_by_products(&mut self, merge: &mut Merge) -> Result<()> {
        let [before, after, now] = merge.coverages.clone();
        for path in before.omitted.difference(&after.omitted) {
            let is_gone = [&after, &now].iter().all(|it| it.blind_spot(path).is_none())
                && merge.editor.get(path).await?.is_none();
            if is_gone
                && self.request.paths.is_everything()
                && !self.protected.contains(path)
                && !is_slight(path)
            {
                self.spare(path, Reason::Rebuildable, false);
            }
        }
        Ok(())
    }

    async fn spare_old_files(&mut self, cx: &Context, files: &mut Vec<FileChange>) -> Result<()> {
        let deleted = files.iter().filter(|file| file.difference.new.is_none()).map(source).collect();
        let old = hazards::older_than(cx, &self.top, deleted, self.began_at).await?;
        files.retain(|file| !old.contains(source(file)));
        self.spared.extend(old.into_iter().map(|path| Spared::missed(path, Reason::MovedIntoView)));
        Ok(())
    }

    async fn merge_files(&mut self, merge: &mut Merge, files: &[FileChange]) -> Result<Vec<Edit>> {
        let (changed, mut edits) = (files.iter().map(source).collect(), Vec::new());
        for file in files {
            let live = hazards::live_database(&mut merge.editor, &merge.coverages[2], source(file), &changed);
            if let Some(path) = live.await? {
                self.conflicts.insert(Conflict::new(path, Clash::Journal));
                continue;
            }
            let path = merge.present_path(file).clone();
            let (has_chosen_lines, has_markers) =
                (self.request.lines.contains_key(&path), self.request.marks_conflicts_in(&path));
            let merged = match has_chosen_lines {
                true => merge.lines(file).await?,
                false => merge.file(file, has_markers).await?,
            };
            match merged {
                Ok(mut edit) => {
                    let overlap = edit.overlap.take();
                    if overlap.is_none() || has_chosen_lines || self.request.on_conflict != OnConflict::Refuse
                    {
                        edits.push(edit);
                    }
                    self.overlaps.extend(overlap);
                }
                Err(reason) => _ = self.conflicts.insert(Conflict::new(source(file).clone(), reason)),
            }
        }
        Ok(edits)
    }

    /// The changes to make, from the files after the stretch to those before it: to those that git sees, and to the others.
    async fn choose_files(
        &mut self,
        comparer: &Comparer,
        merge: &Merge,
        differences: &[Difference],
    ) -> Result<(Vec<FileChange>, Vec<Difference>)> {
        let (mut ordinary, mut ignored) = (Vec::new(), Vec::new());
        for file in differences.iter().cloned().filter_map(Difference::in_files) {
            match merge.blind_spot(&file.path) {
                Some(spot) if self.is_chosen(&file.path) => {
                    self.spare(spot, Reason::NotCaptured, merge.is_skipped(spot))
                }
                Some(_) => {}
                None if merge.is_ignored(&file.path) => ignored.push(file),
                None => ordinary.push(file),
            }
        }
        let mut chosen = renames::pair(&comparer.packs.cx, &comparer.sides(), ordinary).await?.files;
        chosen.retain(|file| self.is_chosen(source(file)) | self.is_chosen(&file.difference.path));
        Ok((chosen, ignored))
    }

    /// One that has changed since is left, and does not keep the rest from being taken back: programs write to them all day.
    async fn merge_ignored(
        &mut self,
        merge: &mut Merge,
        stretch: &Stretch,
        files: &[Difference],
    ) -> Result<Vec<Edit>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (mut ignored, mut chosen) =
            (Ignored::new(merge, stretch, &self.request.paths, self.ignored).await?, Vec::new());
        for path in ignored.subjects(files).await? {
            if !self.is_chosen(&path) {
                continue;
            }
            match ignored.fate(&path, self.put_back.contains(&path)).await? {
                Fate::PutBack(files) => {
                    chosen.extend(files);
                    self.put_back.insert(path);
                }
                Fate::Merge => {
                    chosen.extend(files.binary_search_by(|it| it.path.cmp(&path)).map(|at| files[at].clone()))
                }
                Fate::Leave(reason) => self.spare(&path, reason, reason == Reason::ChangedSince),
                Fate::InUse => _ = self.conflicts.insert(Conflict::new(path, Clash::Journal)),
            }
        }
        let mut edits = Vec::new();
        for file in chosen.into_iter().map(FileChange::from) {
            match merge.file(&file, false).await? {
                Ok(edit) if edit.overlap.is_none() => edits.push(edit),
                _ => self.spare(&file.difference.path, Reason::ChangedSince, true),
            }
        }
        Ok(edits)
    }
}
