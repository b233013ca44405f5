//! Taking back one file at a time, by a three-way merge with the present.

use alloc::{collections::BTreeMap, rc::Rc, vec::Vec};

use bytes::Bytes;

use super::{
    directories::Renamed,
    lines::Overlap,
    revert::{Clash, Conflict},
};
use crate::{
    content::text::merge::merge_bytes,
    engine::{effect::Kind, hash::Hash, limits::DIFF_BYTES, path::RelPath},
    snapshot::{
        diff::{FileChange, Side, one_sided, renames},
        tree::{Difference, Editor, Entry, Node},
    },
    store::pack::Packs,
    timeline::{Result, coverage::Coverage},
};

/// What conflict markers call the two sides.
pub static MARKER_NAMES: [&str; 2] = ["now", "undone"];

/// What taking back one file comes to.
#[derive(Default)]
pub struct Edit {
    removed: Option<RelPath>,
    written: Option<Entry>,
    pub merged_text: Option<Bytes>,
    /// The lines that it could not take back.
    pub overlap: Option<Overlap>,
}

type Merged<T> = core::result::Result<T, Clash>;

/// One stretch, on its way into the goal.
pub struct Merge {
    pub packs: Packs,
    pub editor: Editor,
    /// Before the stretch, after it, and now.
    pub coverages: [Rc<Coverage>; 3],
    /// Where files have been moved to since the stretch.
    pub moved: BTreeMap<RelPath, RelPath>,
}

/// The file's path after the stretch.
pub fn source(file: &FileChange) -> &RelPath {
    file.rename.as_ref().map_or(&file.difference.path, |rename| &rename.from)
}

/// Whether git would see no difference.
fn is_alike(a: &Node, b: &Node) -> bool {
    a.has_content_of(b) && (a.mode ^ b.mode) & 0o100 == 0
}

impl Merge {
    pub fn is_ignored(&self, path: &RelPath) -> bool {
        self.coverages.iter().any(|coverage| coverage.is_ignored(path))
    }

    /// Whether it was to be in the checkpoints, and one could not take it.
    pub fn is_skipped(&self, path: &RelPath) -> bool {
        self.coverages.iter().any(|coverage| coverage.skipped.contains_key(path))
    }

    /// What the checkpoint of the present has not seen may be there.
    pub fn blind_spot(&self, path: &RelPath) -> Option<&RelPath> {
        self.coverages[2].blind_spot(path)
    }

    async fn present_file(&mut self, path: &RelPath) -> Result<Option<Node>> {
        Ok(self.editor.get(path).await?.filter(|node| !node.is_directory()))
    }

    /// Whether a file, or the directory for one, is not where the stretch has left it.
    pub async fn lacks_any(&mut self, files: &[FileChange]) -> Result<bool> {
        for file in files {
            let directory = file.difference.path.parent();
            let is_lacking = match file.difference.old {
                Some(_) => self.present_file(source(file)).await?.is_none(),
                None => !directory.is_empty() && self.editor.get(&directory).await?.is_none(),
            };
            if is_lacking {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Pairs the files that are gone `since` with the new ones, apart from those that went with a directory.
    pub async fn find_moved(
        &mut self,
        sides: &[Side; 2],
        since: Vec<Difference>,
        renamed: &Renamed,
    ) -> Result<()> {
        let mut files = BTreeMap::<RelPath, Difference>::new();
        for mut file in since.into_iter().filter_map(Difference::in_files) {
            if file.new.is_none() {
                renamed.follow(&mut file.path);
            }
            if files.remove(&file.path).is_none() {
                files.insert(file.path.clone(), file);
            }
        }
        let paired = renames::pair(&self.packs.cx, sides, files.into_values().collect()).await?.files;
        self.moved =
            paired.into_iter().filter_map(|file| Some((file.rename?.from, file.difference.path))).collect();
        Ok(())
    }

    pub fn present_path<'a>(&'a self, file: &'a FileChange) -> &'a RelPath {
        self.moved.get(source(file)).filter(|_| file.difference.old.is_some()).unwrap_or(source(file))
    }

    /// Takes back only its content. So it keeps its name, and one that the stretch has made stays, empty.
    pub async fn lines(&mut self, file: &FileChange) -> Result<Merged<Edit>> {
        let (path, Difference { old: base, new: wanted, .. }) =
            (self.present_path(file).clone(), &file.difference);
        let Some(present) = self.present_file(&path).await? else { return Ok(Err(Clash::Deleted)) };
        let empty = Node::file(present.mode, 0, Hash::of(b""));
        let sides = [base.as_ref(), Some(&present), Some(wanted.as_ref().unwrap_or(&empty))];
        let mut edit = self.content([path.clone(), path], sides, false).await?;
        if let Ok(edit) = &mut edit {
            edit.merged_text.get_or_insert_default();
        }
        Ok(edit)
    }

    pub async fn file(&mut self, file: &FileChange, has_markers: bool) -> Result<Merged<Edit>> {
        let (Difference { path: wanted_path, old: base, new: wanted }, base_path) =
            (&file.difference, source(file));
        let present_path = self.present_path(file).clone();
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
        self.content([present_path, path], [base.as_ref(), Some(&present), Some(wanted)], has_markers).await
    }

    /// The file is as the stretch has left it, as it is now, and as it is wanted. It goes from one path to the other.
    async fn content(
        &self,
        [from, path]: [RelPath; 2],
        sides: [Option<&Node>; 3],
        has_markers: bool,
    ) -> Result<Merged<Edit>> {
        let [base, Some(present), Some(wanted)] = sides else { return Ok(Err(Clash::Deleted)) };
        let edit = |node| Edit {
            removed: Some(from.clone()),
            written: Some(Entry { path, node }),
            ..Edit::default()
        };
        if let Some(Some(node)) = one_sided(sides) {
            return Ok(Ok(edit(node.clone())));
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
            return Ok(Ok(edit(Node::file(mode, size, hash))));
        }
        if sides.iter().flatten().any(|node| node.size > DIFF_BYTES as u64) {
            return Ok(Err(refusal));
        }
        let mut texts = <[Bytes; 3]>::default();
        for (text, node) in texts.iter_mut().zip(sides) {
            if let Some(node) = node.filter(|node| node.size > 0) {
                *text = self.packs.read_all(node.hash, node.size).await?;
            }
        }
        let present_text = texts[1].clone();
        let merging = move || merge_bytes(texts, has_markers.then_some([&MARKER_NAMES[0], &MARKER_NAMES[1]]));
        let merged = self.packs.cx.compute(merging).await?;
        let Some((text, lines)) = merged.filter(|(_, lines)| lines.is_empty() || base.is_some()) else {
            return Ok(Err(refusal));
        };
        let (node, overlap) = (
            Node::file(mode, text.len() as u64, Hash::of(&text)),
            Overlap { path: from.clone(), text: present_text, lines },
        );
        Ok(Ok(Edit {
            merged_text: Some(text),
            overlap: Some(overlap).filter(|it| !it.lines.is_empty()),
            ..edit(node)
        }))
    }

    /// All that goes makes room before anything comes. `differences` ascend by path.
    pub async fn carry_out(
        &mut self,
        edits: Vec<Edit>,
        differences: &[&Difference],
    ) -> Result<Vec<Conflict>> {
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
                conflicts.push(Conflict::new(path, Clash::Occupied));
            } else {
                editor.put(&path, node).await?;
            }
        }
        Ok(conflicts)
    }
}
