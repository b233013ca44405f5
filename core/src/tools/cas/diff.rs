use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{
        Blob,
        detect::{Format, SAMPLE_BYTES},
        picture::{self, Comparison},
        text::patch::Patch,
    },
    engine::{json, limits::DIFF_BYTES, page::Page, task::Context},
    evo::Versioned,
    snapshot::{
        diff::{Binaries, Cursor, LeftOut, PatchPage, Side, renames},
        tree::{Diff, Difference, Node, Selection},
    },
    store::pack::Packs,
    tools::{Block, Hints, Operation, Reply, Tool, ToolError, argument},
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
    pub path: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    #[serde(skip)]
    pub binaries: Binaries,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diffed {
    pub patch: String,
    pub added: u64,
    pub removed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    /// Of two images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Reply for Diffed {
    fn content(&self) -> Vec<Block> {
        // What is only faint is mostly noise, which is not worth a model's tokens.
        let marked =
            self.image.iter().filter(|image| image.changed_pixels > 0).flat_map(|image| &image.marked);
        let images = marked.map(|marked| Block::image(marked.format.mime_type(), &marked.file));
        [Block::text(json::to_string(self))].into_iter().chain(images).collect()
    }
}

impl Tool for CasDiff {
    const NAME: &str = "cas_diff";
    const HINTS: Hints = Hints::READS;
}

impl Operation for CasDiff {
    type Output = Diffed;

    async fn run(self, cx: &Context) -> Result<Diffed, ToolError> {
        let start = argument::cursor(&self.cursor, Cursor::parse)?.unwrap_or_default();
        let from = Versioned::open(cx, argument::hash(cx, &self.from).await?).await?;
        let versions = (from, Versioned::open(cx, argument::hash(cx, &self.to).await?).await?);
        let compared = match image_files(&versions).await? {
            Some(files) => Some(
                cx.compute(move || picture::compare(&files, picture::DEFAULT_EDGE))
                    .await
                    .map_err(ToolError::io)?,
            ),
            None => None,
        };
        let image_error =
            compared.as_ref().and_then(|compared| compared.as_ref().err()).map(ToString::to_string);
        let (sides, differences) =
            Self::compare(cx, versions, self.path.as_deref().unwrap_or("blob")).await?;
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
        let Patch { text, added, removed, .. } = patches.patch;
        let (left_out, warning) = (patches.left_out, changes.warning());
        let (image, next_cursor) = (compared.and_then(Result::ok), next.map(Cursor::spell));
        Ok(Diffed { patch: text, added, removed, left_out, warning, image, image_error, next_cursor })
    }
}

/// If they are two different images, and not too large for a diff.
async fn image_files(versions: &(Versioned, Versioned)) -> Result<Option<[Bytes; 2]>, ToolError> {
    let (Versioned::Blob(from), Versioned::Blob(to)) = versions else { return Ok(None) };
    for blob in [from, to] {
        if from.hash == to.hash
            || blob.length > DIFF_BYTES as u64
            || !Format::of(&blob.range(0, SAMPLE_BYTES).await?).is_some_and(|format| format.is_image())
        {
            return Ok(None);
        }
    }
    Ok(Some([from.range(0, DIFF_BYTES).await?, to.range(0, DIFF_BYTES).await?]))
}

impl CasDiff {
    /// Two blobs are taken for versions of the file `path`.
    pub(in crate::tools) async fn compare(
        cx: &Context,
        versions: (Versioned, Versioned),
        path: &str,
    ) -> Result<([Side; 2], Vec<Difference>), ToolError> {
        match versions {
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
                let path = argument::inner_path(path)?;
                let node = |blob: Blob| Some(Node::file(0o644, blob.length, blob.hash));
                let difference = Difference { path, old: node(from), new: node(to) };
                Ok(([Side::Blobs, Side::Blobs], Vec::from_iter(difference.in_files())))
            }
            _ => Err(ToolError::invalid(
                "one is a directory tree and the other is not; give two trees or two blobs",
            )),
        }
    }
}
