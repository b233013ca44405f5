use alloc::{boxed::Box, format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::Page,
        path::RelPath,
        task::{Access, Context, Domain},
    },
    kept::Ignored,
    snapshot::{
        diff::{
            Binaries, Cursor, FileChange, LeftOut, LineCounts, PatchPage, Side,
            compare::{self, Comparison},
            renames,
        },
        directory::{self, Located},
        tree::{Difference, Node},
    },
    stash::StashError,
    store::pack::Packs,
    tools::{Hints, Named, Operation, Reply, Tool, ToolError, argument, declaration::World},
};

/// Compare a stash with a directory, or with another stash. Use it to see what changed since a
/// checkpoint; `patch` adds the changed lines.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    pub stash_id: String,
    /// The directory to compare with. Required unless `other_stash_id` is given.
    pub target_dir: Option<String>,
    /// The stash to compare with.
    pub other_stash_id: Option<String>,
    /// Add a unified diff, from the stash to the other side.
    #[serde(default)]
    pub patch: bool,
    /// Only these files or directories.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Count each file's changed lines.
    #[serde(skip)]
    pub stat: bool,
    #[serde(skip)]
    pub binaries: Binaries,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Compared {
    pub only_in_stash: Vec<RelPath>,
    pub only_in_target: Vec<RelPath>,
    pub changed: Vec<Changed>,
    /// The two lists of files on one side have these as well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub renamed: Vec<Renamed>,
    pub unchanged: usize,
    #[serde(rename = "patch", skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(rename = "stat", skip_serializing_if = "Option::is_none")]
    pub stat: Option<Vec<LineCounts>>,
    #[serde(rename = "left_out", skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(rename = "warning", skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(rename = "next_cursor", skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Changed {
    pub path: RelPath,
    stash_size: u64,
    target_size: u64,
    #[serde(flatten)]
    pub modes: Option<Modes>,
}

/// In octal, where they differ.
#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Modes {
    pub stash_mode: String,
    pub target_mode: String,
}

impl Modes {
    fn between(old: &Node, new: &Node) -> Option<Self> {
        (old.kind == new.kind && old.mode != new.mode)
            .then(|| Self { stash_mode: format!("{:o}", old.mode), target_mode: format!("{:o}", new.mode) })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Renamed {
    pub from: RelPath,
    pub to: RelPath,
    /// In percent. It is 100 only for equal content.
    pub similarity: u64,
}

impl Compared {
    /// Returns whether the page had room.
    fn list(&mut self, page: &mut Page, FileChange { difference, rename, .. }: &FileChange) -> bool {
        let Difference { path, old, new } = difference;
        match (rename, old.as_ref().zip(new.as_ref())) {
            (Some(rename), _) => {
                let renamed =
                    Renamed { from: rename.from.clone(), to: path.clone(), similarity: rename.similarity };
                if !page.admits(&(&renamed, &rename.from, path)) {
                    return false;
                }
                self.only_in_stash.push(rename.from.clone());
                self.only_in_target.push(path.clone());
                self.renamed.push(renamed);
            }
            (None, Some((old, new))) => {
                let modes = Modes::between(old, new);
                let changed =
                    Changed { path: path.clone(), stash_size: old.size, target_size: new.size, modes };
                if !page.admits(&changed) {
                    return false;
                }
                self.changed.push(changed);
            }
            (None, None) if !page.admits(path) => return false,
            (None, None) if old.is_some() => self.only_in_stash.push(path.clone()),
            (None, None) => self.only_in_target.push(path.clone()),
        }
        true
    }
}

impl Reply for Compared {}

impl Tool for Diff {
    const NAME: &str = "fcheap_diff";
    const HINTS: Hints = Hints::READS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.reads(Domain::NamedStash).reads(Domain::Files);
}

/// What the stash is set beside.
enum Other {
    Stash(Box<Named>),
    Directory(Located),
}

impl Operation for Diff {
    type Output = Compared;

    async fn run(self, cx: &Context) -> Result<Compared, ToolError> {
        let start = argument::cursor(&self.cursor, Cursor::parse)?;
        let selection = argument::selection(self.paths.clone())?;
        let ((named, other), packs) = Packs::after(cx, self.sides(cx, Ignored::Asked(&selection.0))).await?;
        let (snapshot, mut packs) = (&named.snapshot, named.back(packs));
        let (Comparison { differences, unchanged, left_out }, side) = match other {
            Other::Stash(other) => {
                packs = other.back(packs);
                let comparison = compare::with_stash(&packs, [snapshot, &other.snapshot], selection).await?;
                (comparison, Side::Packs(packs.clone()))
            }
            Other::Directory(target) => (
                compare::with_directory(&packs, snapshot, &target, selection).await?,
                Side::Directory(target.place),
            ),
        };
        let sides = [Side::Packs(packs), side];
        let changes = renames::pair(cx, &sides, differences).await?;
        let left_out = Page::new(cx).share(8).cut(left_out.into_iter().filter(|_| start.is_none()));
        let (page, patches) = (Page::new(cx).beside(&left_out), PatchPage::new(cx, sides, 3, self.binaries));
        let mut compared = self.fill(page, patches, &changes.files, start.unwrap_or_default()).await?;
        compared.only_in_stash.sort();
        compared.left_out.extend(left_out);
        Ok(Compared { unchanged: unchanged as usize, warning: changes.warning(), ..compared })
    }
}

impl Diff {
    async fn sides(&self, cx: &Context, ignored: Ignored<'_>) -> Result<(Named, Other), ToolError> {
        match (&self.target_dir, &self.other_stash_id) {
            (None, Some(other)) => Ok((
                Named::find(cx, &self.stash_id, None, ignored).await?,
                Other::Stash(Named::find(cx, other, None, ignored).await?.into()),
            )),
            (Some(directory), None) => {
                let target = directory::locate(cx, directory).await.and_then(Located::directory);
                let named = Named::find(cx, &self.stash_id, target.as_ref().ok(), ignored).await?;
                Ok((named, Other::Directory(target?)))
            }
            _ => Err(ToolError::invalid_arguments("give either `target_dir` or `other_stash_id`")),
        }
    }

    /// One page of the changes.
    async fn fill(
        &self,
        page: Page,
        mut patches: PatchPage<'_>,
        changes: &[FileChange],
        start: Cursor,
    ) -> Result<Compared, StashError> {
        let (mut page, mut compared, mut stat) = (PatchPage::reserve(page), Compared::default(), Vec::new());
        for (index, change) in changes.iter().enumerate().skip(start.index) {
            let offset = if index == start.index { start.offset } else { 0 };
            let stop = match offset > 0 || compared.list(&mut page, change) {
                false => Some(0),
                true if self.patch => patches.add(&mut page, change, offset).await?,
                true => None,
            };
            if let Some(offset) = stop {
                compared.next_cursor = Some(Cursor { index, offset }.spell());
                break;
            }
            if self.stat {
                stat.push(patches.count(change).await?);
            }
        }
        let (patch, stat) = (self.patch.then_some(patches.patch.text), self.stat.then_some(stat));
        Ok(Compared { patch, stat, left_out: patches.left_out, ..compared })
    }
}
