use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{Blob, text::patch::Patch},
    engine::{limits::DIFF_BYTES, page::Page, task::Context},
    snapshot::tree::{Diff, Difference, Node, Selection},
    stash::versions::{Binaries, Cursor, LeftOut, PatchPage, Side, Versioned, renames},
    store::pack::Packs,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument},
};

/// Show how two blobs, trees or revisions differ, as a unified diff that `git apply` accepts. A
/// revision stands for its snapshot.
#[derive(Deserialize, JsonSchema)]
pub struct CasDiff {
    /// The hash of the old version.
    pub from: String,
    /// The hash of the new version.
    pub to: String,
    /// Unchanged lines around each change. Default: 3.
    pub context: Option<u32>,
    /// The file name that the patch of two blobs gives them. Default: blob.
    #[serde(default)]
    pub path: String,
    /// The `next_cursor` of the page before.
    #[serde(default)]
    pub cursor: String,
    #[serde(skip)]
    pub binaries: Binaries,
}

#[derive(Debug, Serialize)]
pub struct Diffed {
    pub patch: String,
    pub added: u64,
    pub removed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Reply for Diffed {}

impl Tool for CasDiff {
    const NAME: &str = "cas_diff";
    const HINTS: Hints = Hints::READS;
}

impl Operation for CasDiff {
    type Output = Diffed;

    async fn run(self, cx: &Context) -> Result<Diffed, ToolError> {
        let start = argument::cursor(&self.cursor, Cursor::parse)?.unwrap_or_default();
        let (sides, differences) = self.compare(cx).await?;
        let changes = renames::pair(cx, &sides, differences).await?;
        let mut patches = PatchPage::new(cx, sides, self.context.unwrap_or(3), self.binaries);
        let (mut page, mut next) = (PatchPage::reserve(Page::new(cx)), None);
        for (index, change) in changes.files.iter().enumerate().skip(start.index) {
            let offset = if index == start.index { start.offset } else { 0 };
            let stop =
                if page.room() == 0 { Some(offset) } else { patches.add(&mut page, change, offset).await? };
            if let Some(offset) = stop {
                next = Some(Cursor { index, offset });
                break;
            }
        }
        let Patch { text, added, removed } = patches.patch;
        let (left_out, warning) = (patches.left_out, changes.warning());
        Ok(Diffed { patch: text, added, removed, left_out, warning, next_cursor: next.map(Cursor::spell) })
    }
}

impl CasDiff {
    async fn compare(&self, cx: &Context) -> Result<([Side; 2], Vec<Difference>), ToolError> {
        match (
            Versioned::open(cx, argument::hash(cx, &self.from).await?).await?,
            Versioned::open(cx, argument::hash(cx, &self.to).await?).await?,
        ) {
            (Versioned::Tree(from), Versioned::Tree(to)) => {
                let packs = Packs::open(cx).await?;
                let (mut diff, mut differences) =
                    (Diff::new(&packs, Some(from), to, Selection::default(), 0), Vec::new());
                while let Some(difference) = diff.next().await? {
                    differences.extend(difference.in_files());
                }
                Ok(([Side::Packs(packs.clone()), Side::Packs(packs)], differences))
            }
            (Versioned::Blob(from), Versioned::Blob(to))
                if from.hash != to.hash && from.length.max(to.length) > DIFF_BYTES as u64 =>
            {
                Err(ToolError::invalid(format!(
                    "the two differ, and one is over the limit of {DIFF_BYTES} bytes for a diff; search them with cas_read, or write them out with `cairn cas get`"
                )))
            }
            (Versioned::Blob(from), Versioned::Blob(to)) => {
                let path = argument::inner_path(if self.path.is_empty() { "blob" } else { &self.path })?;
                let node = |blob: Blob| Some(Node::file(0o644, blob.length, blob.hash));
                Ok((
                    [Side::Blobs, Side::Blobs],
                    Vec::from_iter(Difference { path, old: node(from), new: node(to) }.in_files()),
                ))
            }
            _ => Err(ToolError::invalid(
                "one is a directory tree and the other is not; give two trees or two blobs",
            )),
        }
    }
}
