//! What a turn changed, or how two things differ, a few files at a time.

use alloc::{format, string::String, vec::Vec};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    content::{
        detect::Format,
        text::{
            aligned::{Aligned, align},
            patch::Omission,
        },
    },
    engine::{
        hash::{Hash, Reference},
        limits::KIB,
        page::Page,
        task::Context,
    },
    evo::Versioned,
    kept::Ignored,
    snapshot::{
        diff::{FileChange, LeftOut, Side, compare, renames},
        tree::Selection,
    },
    store::pack::Packs,
    timeline::{
        Point, TimelineError,
        changes::{Comparer, PathChange, by_path},
    },
    tools::{Named, Operation, ToolError, argument, cas::CasDiff},
};

const FILES_AT_ONCE: usize = 10;
const NAMED_FILES: usize = 200;
/// Of a file among others, and of one by itself.
const FIRST_ROWS: usize = 200;
const MORE_ROWS: usize = 1000;
const BYTES_PER_FILE: usize = 256 * KIB;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageChanges {
    /// A turn or a step. Otherwise `from` and `to` are two stashes or checkpoints, or two hashes.
    turn: String,
    from: String,
    to: String,
    /// Only the file with this path, or else those whose paths hold it.
    filter: String,
    first_file: usize,
    /// With it, only the rest of `first_file`.
    first_row: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Changes {
    file_count: usize,
    /// The first ones.
    names: Vec<PathChange>,
    files: Vec<ChangedFile>,
    left_out: Vec<LeftOut>,
    warning: Option<&'static str>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct ChangedFile {
    #[serde(flatten)]
    change: PathChange,
    old: Option<Version>,
    new: Option<Version>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Version {
    hash: Hash,
    size: u64,
    /// In octal.
    mode: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "content", rename_all = "lowercase")]
enum Content {
    Text(Aligned),
    Image,
    Binary,
    Omitted { reason: Omission },
}

page_tool!(PageChanges => Changes, "page_changes", READS);

struct Found {
    sides: [Side; 2],
    changes: renames::Changes,
    left_out: Vec<LeftOut>,
}

impl Operation for PageChanges {
    type Output = Changes;

    async fn run(self, cx: &Context) -> Result<Changes, ToolError> {
        let Found { sides, changes, left_out } =
            if self.turn.is_empty() { self.between(cx).await? } else { self.of_turn(cx).await? };
        let (warning, files) = (changes.warning(), self.narrow(changes.files));
        let count = if self.first_row > 0 { 1 } else { FILES_AT_ONCE };
        let rows = if self.first_row > 0 || files.len() == 1 { MORE_ROWS } else { FIRST_ROWS };
        let mut shown = Vec::new();
        for file in files.iter().skip(self.first_file).take(count) {
            shown
                .push(describe(cx, &sides, file, self.first_row..self.first_row.saturating_add(rows)).await?);
        }
        let names = by_path(&files[..files.len().min(NAMED_FILES)]);
        let left_out = Page::new(cx).share(16).cut(left_out);
        Ok(Changes { file_count: files.len(), names, files: shown, left_out, warning })
    }
}

impl PageChanges {
    async fn of_turn(&self, cx: &Context) -> Result<Found, ToolError> {
        let (point, worktree) = (self.turn.parse::<Point>()?, argument::worktree(cx, None).await?);
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let resolved =
            timeline.ok_or(TimelineError::NoCheckpoints)?.resolve(&packs, point).await?.change()?;
        let mut comparer = Comparer::new(packs);
        let (changes, left_out) = comparer.shown_files(&resolved.stretches).await?;
        Ok(Found { sides: comparer.sides(), changes, left_out })
    }

    async fn between(&self, cx: &Context) -> Result<Found, ToolError> {
        let hashes = [&self.from, &self.to].map(|side| Reference::from_argument(side)?.hash());
        let (sides, differences, left_out) = match hashes {
            [Some(from), Some(to)] => {
                let versions = (Versioned::open(cx, from).await?, Versioned::open(cx, to).await?);
                let (sides, differences) = CasDiff::compare(cx, versions, "content").await?;
                (sides, differences, Vec::new())
            }
            _ => {
                let both = async {
                    let from = Named::find(cx, &self.from, None, Ignored::None).await?;
                    Ok::<_, ToolError>([from, Named::find(cx, &self.to, None, Ignored::None).await?])
                };
                let ([from, to], packs) = Packs::after(cx, both).await?;
                let packs = to.back(from.back(packs));
                let compared =
                    compare::with_stash(&packs, [&from.snapshot, &to.snapshot], Selection::default()).await?;
                ([Side::Packs(packs.clone()), Side::Packs(packs)], compared.differences, compared.left_out)
            }
        };
        Ok(Found { changes: renames::pair(cx, &sides, differences).await?, sides, left_out })
    }

    fn narrow(&self, mut files: Vec<FileChange>) -> Vec<FileChange> {
        if self.filter.is_empty() {
            return files;
        }
        let paths = |file: &FileChange| file.paths().map(|path| format!("{path}"));
        let (is_exact, part) =
            (|file: &FileChange| paths(file).contains(&self.filter), self.filter.trim().to_lowercase());
        if files.iter().any(is_exact) {
            files.retain(is_exact);
        } else {
            files.retain(|file| paths(file).iter().any(|path| path.to_lowercase().contains(&part)));
        }
        files
    }
}

async fn describe(
    cx: &Context,
    sides: &[Side; 2],
    file: &FileChange,
    rows: core::ops::Range<usize>,
) -> Result<ChangedFile, ToolError> {
    let (mut texts, mut omission) = ([Bytes::new(), Bytes::new()], None);
    for (side, (path, node)) in file.paths().into_iter().zip(file.nodes()).enumerate() {
        let Some(node) = node else { continue };
        match sides[side].content(cx, path, node).await? {
            Ok(bytes) => texts[side] = bytes,
            Err(reason) => omission = Some(reason),
        }
    }
    let is_image = |bytes: &Bytes| Format::of(bytes).is_some_and(Format::is_image);
    let content = match omission {
        Some(reason) => Content::Omitted { reason },
        None if texts.iter().any(is_image) => Content::Image,
        None => cx
            .compute(move || align(&texts, rows, BYTES_PER_FILE))
            .await
            .map_err(ToolError::io)?
            .map_or(Content::Binary, Content::Text),
    };
    let [old, new] = file.nodes().map(|node| {
        node.map(|node| Version { hash: node.hash, size: node.size, mode: format!("{:o}", node.mode) })
    });
    Ok(ChangedFile { change: by_path(core::slice::from_ref(file)).remove(0), old, new, content })
}
