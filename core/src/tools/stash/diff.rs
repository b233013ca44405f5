use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    files,
    pack::Packs,
    page::Page,
    path::RelPath,
    stash::{
        Record, StashError,
        compare::{self, Difference},
        records,
    },
    task::{Access, Context, Domain},
    text::patch::Patch,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
    tree::Listing,
    versions::{Cursor, PatchPage, Side},
};

/// Compare a stash with a directory, or with another stash. Use it to see what changed since a
/// checkpoint; `patch` adds the changed lines.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    pub stash_id: String,
    /// The directory to compare with. Required unless `other_stash_id` is given.
    #[serde(default)]
    pub target_dir: String,
    /// The stash to compare with.
    #[serde(default)]
    pub other_stash_id: String,
    /// Add a unified diff, from the stash to the other side.
    #[serde(default)]
    pub patch: bool,
    /// Only these files or directories.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The `next_cursor` of the page before.
    #[serde(default)]
    pub cursor: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Compared {
    pub only_in_stash: Vec<RelPath>,
    pub only_in_target: Vec<RelPath>,
    pub changed: Vec<Changed>,
    pub unchanged: usize,
    #[serde(rename = "patch", skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(rename = "next_cursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Changed {
    pub path: RelPath,
    stash_size: u64,
    target_size: u64,
}

impl Compared {
    /// Returns whether the page had room.
    fn list(&mut self, page: &mut Page, difference: &Difference) -> bool {
        let (list, path) = (
            if difference.old.is_some() { &mut self.only_in_stash } else { &mut self.only_in_target },
            &difference.path,
        );
        match difference.old.as_ref().zip(difference.new.as_ref()) {
            _ if difference.is_in_mode_only() => page.room() > 0,
            Some((old, new)) => {
                let changed = Changed { path: path.clone(), stash_size: old.size, target_size: new.size };
                page.admits(&changed).then(|| self.changed.push(changed)).is_some()
            }
            None => page.admits(path).then(|| list.push(path.clone())).is_some(),
        }
    }
}

impl Reply for Compared {}

impl Tool for Diff {
    const NAME: &str = "fcheap_diff";
    const HINTS: Hints = Hints::READS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.reads(Domain::NamedStash).reads(Domain::Files);
}

impl Operation for Diff {
    type Output = Compared;

    async fn run(self, cx: &Context) -> Result<Compared, ToolError> {
        let start = argument::cursor(&self.cursor, Cursor::parse)?.unwrap_or_default();
        let ((record, other), packs) = Packs::after(cx, self.records(cx)).await?;
        let (side, differences, same) = self.compare(&packs, record, other).await?;
        let unchanged = same + differences.iter().filter(|difference| difference.is_in_mode_only()).count();
        let mut patches =
            PatchPage { cx, sides: [Side::Packs(packs), side], context: 3, patch: Patch::default() };
        let (mut compared, mut page) =
            (Compared { unchanged, ..Compared::default() }, PatchPage::reserve(Page::new(cx)));
        for (index, difference) in differences.iter().enumerate().skip(start.index) {
            let offset = if index == start.index { start.offset } else { 0 };
            let stop = match offset > 0 || compared.list(&mut page, difference) {
                false => Some(0),
                true if self.patch => patches.add(&mut page, difference, offset).await?,
                true => None,
            };
            if let Some(offset) = stop {
                compared.next_cursor = Some(Cursor { index, offset }.spell());
                break;
            }
        }
        Ok(Compared { patch: self.patch.then_some(patches.patch.text), ..compared })
    }
}

impl Diff {
    /// The stash, and the other one unless a directory takes its place.
    async fn records(&self, cx: &Context) -> Result<(Record, Option<Record>), ToolError> {
        if self.target_dir.is_empty() == self.other_stash_id.is_empty() {
            return Err(ToolError::invalid_arguments("give either `target_dir` or `other_stash_id`"));
        }
        let record = records::named(cx, &self.stash_id).await?;
        match self.other_stash_id.as_str() {
            "" => Ok((record, None)),
            other => Ok((record, Some(records::named(cx, other).await?))),
        }
    }

    async fn compare(
        &self,
        packs: &Packs,
        record: Record,
        other: Option<Record>,
    ) -> Result<(Side, Vec<Difference>, usize), ToolError> {
        let (cx, selection) = (&packs.cx, argument::selection(self.paths.clone())?);
        let old = Listing::read(packs, record.root, &selection, record.entry_count()).await?;
        let (side, new) = if let Some(other) = other {
            (
                Side::Packs(packs.clone()),
                Listing::read(packs, other.root, &selection, other.entry_count()).await?,
            )
        } else {
            let target = files::locate(cx, &self.target_dir).await?.directory()?;
            let present = compare::survey(cx, &target, &record, &old, &selection).await?;
            (Side::Directory(target.place), present)
        };
        if let Some(unknown) = selection
            .0
            .iter()
            .find(|path| !path.is_empty() && old.get(path.as_bytes()).or(new.get(path.as_bytes())).is_none())
        {
            return Err(StashError::NoSuchPath(unknown.clone()).into());
        }
        let (differences, same) = compare::differences(&old, &new);
        Ok((side, differences, same))
    }
}
