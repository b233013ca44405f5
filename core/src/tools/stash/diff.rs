use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::text::patch::Patch,
    engine::{
        page::Page,
        path::RelPath,
        task::{Access, Context, Domain},
    },
    snapshot::{directory, tree::Difference},
    stash::{
        Record, StashError, compare, lookup,
        versions::{Cursor, PatchPage, Side},
    },
    store::pack::Packs,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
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
        let selection = argument::selection(self.paths)?;
        let mut report = Report::new(&packs, start, self.patch);
        let stored_files = if let Some(other) = other {
            compare::with_stash(&packs, [&record, &other], selection, async |found| report.add(found).await)
                .await?
        } else {
            let target = directory::locate(cx, &self.target_dir).await?.directory()?;
            report.patches.sides[1] = Side::Directory(target.place.clone());
            compare::with_directory(&packs, &record, &target, selection, async |found| {
                report.add(found).await
            })
            .await?
        };
        Ok(Compared {
            unchanged: stored_files.saturating_sub(report.lost_or_changed) as usize,
            patch: self.patch.then_some(report.patches.patch.text),
            ..report.compared
        })
    }
}

/// One page of the differences, and a count of them all.
struct Report<'a> {
    compared: Compared,
    page: Page,
    patches: PatchPage<'a>,
    has_patch: bool,
    start: Cursor,
    passed: usize,
    lost_or_changed: u64,
}

impl<'a> Report<'a> {
    fn new(packs: &'a Packs, start: Cursor, has_patch: bool) -> Self {
        let (cx, sides) = (&packs.cx, [packs, packs].map(|packs| Side::Packs(packs.clone())));
        let patches = PatchPage { cx, sides, context: 3, patch: Patch::default() };
        let page = PatchPage::reserve(Page::new(cx));
        Self { compared: Compared::default(), page, patches, has_patch, start, passed: 0, lost_or_changed: 0 }
    }

    async fn add(&mut self, difference: Difference) -> Result<(), StashError> {
        let index = self.passed;
        self.passed += 1;
        self.lost_or_changed += u64::from(difference.old.is_some() && !difference.is_in_mode_only());
        if index < self.start.index || self.compared.next_cursor.is_some() {
            return Ok(());
        }
        let offset = if index == self.start.index { self.start.offset } else { 0 };
        let stop = match offset > 0 || self.compared.list(&mut self.page, &difference) {
            false => Some(0),
            true if self.has_patch => self.patches.add(&mut self.page, &difference, offset).await?,
            true => None,
        };
        self.compared.next_cursor = stop.map(|offset| Cursor { index, offset }.spell());
        Ok(())
    }
}

impl Diff {
    /// The stash, and the other one unless a directory takes its place.
    async fn records(&self, cx: &Context) -> Result<(Record, Option<Record>), ToolError> {
        if self.target_dir.is_empty() == self.other_stash_id.is_empty() {
            return Err(ToolError::invalid_arguments("give either `target_dir` or `other_stash_id`"));
        }
        let record = lookup::named(cx, &self.stash_id).await?;
        match self.other_stash_id.as_str() {
            "" => Ok((record, None)),
            other => Ok((record, Some(lookup::named(cx, other).await?))),
        }
    }
}
