mod grep;
mod window;

use alloc::{boxed::Box, format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{
        Blob,
        detect::{Format, SAMPLE_BYTES},
        picture::{Fit, Picture, PictureError},
        text::Line,
    },
    engine::{
        effect::Kind,
        json,
        limits::IMAGE_FILE_BYTES,
        path::{RelPath, spell},
        task::Context,
    },
    snapshot::tree,
    stash::Record,
    store::pack::Packs,
    timeline::stand_in,
    tools::{Block, Hints, Operation, Reply, Tool, ToolError, argument, declaration::Body},
};

/// Read part of a blob or stashed file of any size: a window of lines, the tail, the lines that
/// match `grep`, a byte range, or an image to look at. Name it by `hash`, or by `stash_id` and
/// `path`. With `grep`, a directory's path or none searches every text file below it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CasRead {
    pub hash: String,
    pub stash_id: String,
    /// A path inside the stash.
    pub path: String,
    /// The first line to show, counted from 1.
    pub start_line: i64,
    /// Default: 200.
    pub line_count: i64,
    /// Show this many last lines.
    pub tail: i64,
    /// A regular expression.
    pub grep: String,
    pub ignore_case: bool,
    /// Lines to show around each match.
    pub context: i64,
    pub max_matches: i64,
    /// The first byte to show.
    pub offset: Option<u64>,
    pub byte_count: i64,
    /// Scale an image to at most this many pixels. Default: 1568.
    pub max_edge: i64,
    /// Keep colour codes.
    pub raw: bool,
    /// The `next_cursor` of the page before.
    pub cursor: String,
}

#[derive(Debug, Serialize)]
pub struct Excerpt {
    pub length: u64,
    #[serde(flatten)]
    pub view: View,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum View {
    Lines {
        #[serde(skip_serializing_if = "Option::is_none")]
        total_lines: Option<u64>,
        lines: Vec<Line>,
    },
    Bytes {
        offset: u64,
        #[serde(flatten)]
        body: Body,
    },
    Image {
        #[serde(rename = "mimeType")]
        mime_type: &'static str,
        width: u32,
        height: u32,
        scaled: bool,
        #[serde(skip)]
        image: Block,
    },
}

impl Reply for Excerpt {
    fn content(&self) -> Vec<Block> {
        let mut blocks = Vec::from([Block::text(json::to_string(self))]);
        if let View::Image { image, .. } = &self.view {
            blocks.push(image.clone());
        }
        blocks
    }
}

impl Tool for CasRead {
    const NAME: &str = "cas_read";
    const HINTS: Hints = Hints::READS;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Window,
    Tail,
    Grep,
    Bytes,
}

enum Target {
    File(Blob),
    Directory(Packs, Box<Record>, RelPath),
}

const DEFAULT_EDGE: u32 = 1568;

impl Operation for CasRead {
    type Output = Excerpt;

    async fn run(self, cx: &Context) -> Result<Excerpt, ToolError> {
        let mode = self.mode()?;
        let blob = match (self.target(cx).await?, mode) {
            (Target::File(blob), _) => blob,
            (Target::Directory(packs, record, path), Some(Mode::Grep)) => {
                return self.grep_directory(cx, &packs, &record, path).await;
            }
            (Target::Directory(.., path), _) => {
                return Err(ToolError::invalid(format!(
                    "{:?} is a directory; give a file's `path`, or `grep`. fcheap_info lists the files",
                    path.absolute()
                )));
            }
        };
        let head = blob.range(0, SAMPLE_BYTES).await?;
        match (
            mode,
            Format::of(&head).filter(|format| format.is_image()),
            crate::content::detect::reads_as_text(&head),
        ) {
            (None, Some(format), _) => self.look(cx, &blob, format).await,
            (Some(Mode::Bytes), ..) | (None, _, false) => self.read_bytes(cx, &blob).await,
            (Some(_), _, false) => Err(ToolError::invalid(
                "this is not text, so it has no lines; read it with `offset` and `byte_count`, or with no other argument if it is an image",
            )),
            (Some(Mode::Grep), ..) => self.grep_blob(cx, &blob).await,
            (Some(Mode::Window | Mode::Tail) | None, ..) => self.read_lines(cx, &blob, mode.is_none()).await,
        }
    }
}

impl CasRead {
    fn mode(&self) -> Result<Option<Mode>, ToolError> {
        if [
            self.start_line,
            self.line_count,
            self.tail,
            self.context,
            self.max_matches,
            self.byte_count,
            self.max_edge,
        ]
        .iter()
        .any(|number| *number < 0)
        {
            return Err(ToolError::invalid_arguments(
                "no number may be negative; `tail` counts from the end",
            ));
        }
        let asked = [
            (Mode::Window, self.start_line > 0 || self.line_count > 0),
            (Mode::Tail, self.tail > 0),
            (Mode::Grep, !self.grep.is_empty()),
            (Mode::Bytes, self.offset > Some(0) || self.byte_count > 0),
        ];
        let mut modes = asked.into_iter().filter_map(|(mode, is_asked)| is_asked.then_some(mode));
        match (modes.next(), modes.next()) {
            (mode, None) => Ok(mode.or(self.offset.map(|_| Mode::Bytes))),
            _ => Err(ToolError::invalid_arguments(
                "give only one of `start_line` with `line_count`, `tail`, `grep`, and `offset` with `byte_count`",
            )),
        }
    }

    async fn target(&self, cx: &Context) -> Result<Target, ToolError> {
        match (self.hash.is_empty(), self.stash_id.is_empty(), self.path.is_empty()) {
            (false, true, true) => {
                return Ok(Target::File(Blob::require(cx, argument::hash(&self.hash)?).await?));
            }
            (true, false, _) => {}
            _ => return Err(ToolError::invalid_arguments("give either `hash`, or `stash_id` and `path`")),
        }
        let (record, packs) = Packs::after(cx, stand_in::named(cx, &self.stash_id)).await?;
        let mut path = argument::inner_path(&self.path)?;
        // A stash of one file needs no path, unless the lines are to carry theirs.
        if path.is_empty() && self.grep.is_empty() && record.entry_count() == 1 {
            path = tree::read_tree(&packs, &path, record.root).await?.pop().map_or(path, |entry| entry.path);
        }
        let node = tree::find(&packs, record.root, &path)
            .await?
            .ok_or_else(|| tree::TreeError::NoSuchPath(path.clone()))?;
        match node.kind {
            Kind::Directory => Ok(Target::Directory(packs, record.into(), path)),
            Kind::Symlink(target) => Err(ToolError::invalid(format!(
                "{path:?} is a symlink to {:?}; give the path of a file",
                spell(&target)
            ))),
            Kind::File | Kind::Special => Ok(Target::File(Blob::in_packs(&packs, node.hash).await?)),
        }
    }

    async fn look(&self, cx: &Context, blob: &Blob, format: Format) -> Result<Excerpt, ToolError> {
        if blob.length > IMAGE_FILE_BYTES as u64 {
            return Err(PictureError::FileTooLarge(blob.length).into());
        }
        let max_edge =
            argument::count(self.max_edge).map_or(DEFAULT_EDGE, |edge| edge.try_into().unwrap_or(u32::MAX));
        let fit = Fit { format, file: blob.range(0, IMAGE_FILE_BYTES).await?, max_edge };
        let Picture { size: (width, height), is_scaled, format: sent, file } =
            cx.compute(fit).await.map_err(ToolError::io)??;
        let image = Block::image(sent.mime_type(), &file);
        let view = View::Image { mime_type: format.mime_type(), width, height, scaled: is_scaled, image };
        Ok(Excerpt { length: blob.length, view, next_cursor: None })
    }
}
