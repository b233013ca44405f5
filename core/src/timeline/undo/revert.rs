//! The three-way merge that takes a stretch back and keeps all that came after it, as `git revert` does.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    vec::Vec,
};

use bytes::Bytes;
use serde::Serialize;

use crate::{
    content::text::merge::MergeCleanly,
    engine::{effect::Kind, hash::Hash, limits::DIFF_BYTES, path::RelPath, task::Context},
    snapshot::tree::{Difference, Editor, Entry, Node, Selection},
    stash::versions::{FileChange, merge::one_sided, renames},
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{
        Result, TimelineError,
        changes::{Compared, Comparer},
        coverage::Coverage,
        model::{Checkpoint, Stretch},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Conflict {
    pub path: RelPath,
    pub reason: Clash,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Spared {
    pub path: RelPath,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    #[serde(rename = "a checkpoint skipped or ignored it")]
    NotCaptured,
    #[serde(rename = "git ignores it, so it is overwritten only if it is named as a path")]
    Ignored,
    #[serde(rename = "git ignores it, so it is never deleted")]
    IgnoredAndNew,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IgnoredFiles {
    Spared,
    Reverted,
}

pub struct Reverter<'a> {
    paths: &'a Selection,
    ignored: IgnoredFiles,
    /// The project as it is now, with the stretches so far taken back.
    pub goal: Checkpoint,
    pub conflicts: BTreeSet<Conflict>,
    pub spared: BTreeSet<Spared>,
    /// Those of `paths` that some stretch has changed.
    touched: BTreeSet<RelPath>,
}

/// What taking back one file comes to.
#[derive(Default)]
struct Edit {
    removed: Option<RelPath>,
    written: Option<Entry>,
    merged_text: Option<Bytes>,
}

type Merged<T> = core::result::Result<T, Clash>;

/// One stretch, on its way into the goal.
struct Merge {
    packs: Packs,
    editor: Editor,
    /// Before the stretch, after it, and now.
    coverages: [Rc<Coverage>; 3],
    /// Where files have been moved to since the stretch.
    moved: BTreeMap<RelPath, RelPath>,
}

impl<'a> Reverter<'a> {
    pub fn new(paths: &'a Selection, ignored: IgnoredFiles, now: Checkpoint) -> Self {
        let (conflicts, spared, touched) = Default::default();
        Self { paths, ignored, goal: now, conflicts, spared, touched }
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
        Stretch { before, after }: &Stretch,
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

        let Compared { differences, blind_spots } =
            comparer.compare(after, before, &Selection::default()).await?;
        for path in blind_spots {
            if self.is_chosen(&path) {
                self.spared.insert(Spared { path, reason: Reason::NotCaptured });
            }
        }
        let files = self.choose_files(&comparer, &mut merge, &differences).await?;
        if merge.lacks_any(&files).await? {
            let since =
                comparer.files(&[Stretch { before: after.clone(), after: self.goal.clone() }]).await?.files;
            merge.moved = since
                .into_iter()
                .filter_map(|file| Some((file.rename?.from, file.difference.path)))
                .collect();
        }
        let mut edits = Vec::new();
        for file in &files {
            match merge.file(file).await? {
                Ok(edit) => edits.push(edit),
                Err(reason) => _ = self.conflicts.insert(Conflict { path: source(file).clone(), reason }),
            }
        }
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
                    _ = self.spared.insert(Spared { path: spot.clone(), reason: Reason::NotCaptured })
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

/// The file's path after the stretch.
fn source(file: &FileChange) -> &RelPath {
    file.rename.as_ref().map_or(&file.difference.path, |rename| &rename.from)
}

/// Whether git would see no difference.
fn is_alike(a: &Node, b: &Node) -> bool {
    a.has_content_of(b) && (a.mode ^ b.mode) & 0o100 == 0
}

impl Merge {
    fn is_ignored(&self, path: &RelPath) -> bool {
        self.coverages.iter().any(|coverage| coverage.ignored.contains(path))
    }

    /// What the checkpoint of the present has not seen may be there.
    fn blind_spot(&self, path: &RelPath) -> Option<&RelPath> {
        self.coverages[2].blind_spot(path)
    }

    async fn present_file(&mut self, path: &RelPath) -> Result<Option<Node>> {
        Ok(self.editor.get(path).await?.filter(|node| !node.is_directory()))
    }

    async fn lacks_any(&mut self, files: &[FileChange]) -> Result<bool> {
        for file in files.iter().filter(|file| file.difference.old.is_some()) {
            if self.present_file(source(file)).await?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn file(&mut self, file: &FileChange) -> Result<Merged<Edit>> {
        let (Difference { path: wanted_path, old: base, new: wanted }, base_path) =
            (&file.difference, source(file));
        let present_path = self.moved.get(base_path).filter(|_| base.is_some()).unwrap_or(base_path).clone();
        let Some(present) = self.present_file(&present_path).await? else {
            let written = wanted.clone().map(|node| Entry { path: wanted_path.clone(), node });
            // A rename that has been taken back already leaves the file where it is wanted.
            let is_lost =
                base.is_some() && wanted.is_some() && self.present_file(wanted_path).await? != *wanted;
            return Ok(if is_lost { Err(Clash::Deleted) } else { Ok(Edit { written, ..Edit::default() }) });
        };
        let Some(wanted) = wanted else {
            return Ok(match base {
                _ if present_path != *base_path => Err(Clash::Renamed),
                Some(base) if is_alike(base, &present) => {
                    Ok(Edit { removed: Some(present_path), ..Edit::default() })
                }
                _ => Err(Clash::Changed),
            });
        };
        let Some(path) = one_sided([base_path, &present_path, wanted_path]).cloned() else {
            return Ok(Err(Clash::Renamed));
        };
        Ok(self.content(base.as_ref(), &present, wanted).await?.map(|(node, merged_text)| Edit {
            removed: Some(present_path),
            written: Some(Entry { path, node }),
            merged_text,
        }))
    }

    async fn content(
        &self,
        base: Option<&Node>,
        present: &Node,
        wanted: &Node,
    ) -> Result<Merged<(Node, Option<Bytes>)>> {
        let sides = [base, Some(present), Some(wanted)];
        if let Some(Some(node)) = one_sided(sides) {
            return Ok(Ok((node.clone(), None)));
        }
        let refusal = if base.is_some() { Clash::Changed } else { Clash::Occupied };
        if sides.iter().flatten().any(|node| node.kind != Kind::File) {
            return Ok(Err(refusal));
        }
        // Each permission bit that the stretch changed goes back.
        let changed_bits = base.map_or(0, |base| base.mode ^ wanted.mode);
        let mode = present.mode & !changed_bits | wanted.mode & changed_bits;
        if let Some(Some((size, hash))) = one_sided(sides.map(|node| node.map(|node| (node.size, node.hash))))
        {
            return Ok(Ok((Node::file(mode, size, hash), None)));
        }
        if sides.iter().flatten().any(|node| node.size > DIFF_BYTES as u64) {
            return Ok(Err(refusal));
        }
        let mut texts = <[Bytes; 3]>::default();
        for (text, node) in texts.iter_mut().zip(sides) {
            if let Some(node) = node {
                *text = self.packs.read_all(node.hash, node.size).await?;
            }
        }
        Ok(match self.packs.cx.compute(MergeCleanly(texts)).await? {
            Some(text) => Ok((Node::file(mode, text.len() as u64, Hash::of(&text)), Some(text))),
            None if base.is_some() => Err(Clash::Lines),
            None => Err(refusal),
        })
    }

    /// All that goes makes room before anything comes. `differences` ascend by path.
    async fn carry_out(&mut self, edits: Vec<Edit>, differences: &[&Difference]) -> Result<Vec<Conflict>> {
        let editor = &mut self.editor;
        for path in edits.iter().filter_map(|edit| edit.removed.as_ref()) {
            editor.remove(path).await?;
        }
        let mode =
            |node: &Option<Node>| node.as_ref().filter(|node| node.is_directory()).map(|node| node.mode);
        for Difference { path, old, new } in differences.iter().rev() {
            if mode(old).is_some() && mode(new).is_none() && editor.is_empty_directory(path).await? {
                editor.remove(path).await?;
            }
        }
        for Difference { path, old, new } in differences {
            let Some(wanted) = mode(new).filter(|wanted| mode(old) != Some(*wanted)) else { continue };
            let present = editor.get(path).await?;
            let is_as_it_was_left =
                mode(&present) == mode(old) && present.as_ref().is_none_or(Node::is_directory);
            if is_as_it_was_left && editor.file_above(path).await?.is_none() {
                editor.put(path, Node::directory(wanted)).await?;
            }
        }
        let mut conflicts = Vec::new();
        for Entry { path, node } in edits.into_iter().filter_map(|edit| edit.written) {
            let is_occupied = match editor.get(&path).await? {
                Some(other) if other.is_directory() => editor.holds_files(&path).await?,
                Some(other) => !is_alike(&other, &node),
                None => editor.file_above(&path).await?.is_some(),
            };
            if is_occupied {
                conflicts.push(Conflict { path, reason: Clash::Occupied });
            } else {
                editor.put(&path, node).await?;
            }
        }
        Ok(conflicts)
    }
}
