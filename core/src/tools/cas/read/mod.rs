mod digest;
mod file;
mod grep;
mod search;
mod subject;
mod target;
mod window;

use alloc::{format, string::String, vec::Vec};
use core::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::digest::{Digest, LearnBaseline, LogSource};
pub(in crate::tools) use self::target::Target;
use self::{file::Member, subject::Head};
use crate::{
    content::{
        picture::Region,
        text::{Line, Style},
        view::PassedOver,
    },
    engine::{hash::Hash, json, page::Page, path::RelPath, settings::Settings, task::Context},
    tools::{
        Arguments, Block, Hints, NextStep, Operation, Reply, Tool, ToolError, argument,
        declaration::{Body, World},
    },
};

/// Read part of a blob or stashed file of any size: a window of lines, the tail, the lines that
/// match `grep`, a byte range, or an image to look at. Name it by `hash`, or by `stash_id` and
/// `path`. With `grep`, a directory's path or none searches every text file below it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CasRead {
    pub hash: Option<String>,
    /// Also the id of a run.
    pub stash_id: Option<String>,
    /// A plan or note: read its newest text, and get the `head` to expect.
    pub subject: Option<String>,
    /// A path inside the stash. It may go on into an archive or a PDF: logs.zip/build/3.txt, a.pdf/page-2.
    pub path: Option<String>,
    /// The first line to show, counted from 1.
    pub start_line: Option<NonZeroU64>,
    /// Default: 200.
    pub line_count: Option<NonZeroU64>,
    /// Show this many last lines.
    pub tail: Option<NonZeroU64>,
    /// A regular expression.
    pub grep: Option<String>,
    pub ignore_case: bool,
    /// Lines to show around each match.
    pub context: u64,
    pub max_matches: Option<NonZeroUsize>,
    /// Show only this many last matches.
    pub last_matches: Option<NonZeroUsize>,
    /// Only count the matching lines.
    pub count: bool,
    /// Show in brief what went wrong in a long log, or in a stash of logs. Try this first.
    pub digest: bool,
    /// For `digest`: a passing run's id, stash or hash. What that lacks comes first.
    pub against: Option<String>,
    /// The most bytes to reply with. Default for `digest`: 4096.
    pub budget: Option<NonZeroUsize>,
    /// Leave out the time at the start of each line.
    pub no_timestamps: bool,
    /// The first byte to show.
    pub offset: Option<u64>,
    pub byte_count: Option<NonZeroUsize>,
    /// Scale an image to at most this many pixels. Default: 1568.
    pub max_edge: Option<NonZeroU32>,
    /// Show only this part of an image, in pixels of the original, to read its small print.
    pub region: Option<Region>,
    /// Keep colour codes, and what carriage returns draw over.
    pub raw: bool,
    /// Read all text that has no byte order mark as this, such as gbk or latin1.
    pub encoding: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    #[serde(skip)]
    pub keeps_colours: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Excerpt {
    pub length: u64,
    /// Of the subject that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<Hash>,
    #[serde(flatten)]
    pub view: View,
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub passed_over: PassedOver,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum View {
    Lines {
        #[serde(skip_serializing_if = "Option::is_none")]
        total_lines: Option<u64>,
        lines: Vec<Line>,
        /// Whether earlier ones of the last lines or matches gave way to the budget.
        #[serde(skip_serializing_if = "core::ops::Not::not")]
        omits_earlier: bool,
    },
    Members {
        members: Vec<Member>,
    },
    Fork {
        heads: Vec<Head>,
        head_count: usize,
        next: Vec<NextStep>,
    },
    Count {
        count: u64,
        /// The files that have a match, as far as they fit.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        files: Vec<FileCount>,
        #[serde(skip_serializing_if = "Option::is_none")]
        file_count: Option<usize>,
    },
    Digest {
        total_lines: u64,
        digest: String,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        region: Option<Region>,
        #[serde(skip)]
        image: Block,
    },
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileCount {
    pub path: RelPath,
    pub count: u64,
}

/// The last of `lines` that fit, and whether there were more.
fn last_that_fit(mut page: Page, lines: impl DoubleEndedIterator<Item = Line>) -> (Vec<Line>, bool) {
    let (mut lines, omits_earlier) = page.fill(lines.rev());
    lines.reverse();
    (lines, omits_earlier)
}

impl Excerpt {
    fn new(length: u64, view: View, next_cursor: Option<String>) -> Self {
        Self { length, head: None, view, passed_over: PassedOver::default(), warning: None, next_cursor }
    }
}

impl Reply for Excerpt {
    fn content(&self) -> Vec<Block> {
        if let View::Digest { digest, .. } = &self.view {
            return Vec::from([Block::text(digest)]);
        }
        let mut blocks = Vec::from([Block::text(json::to_string(self))]);
        if let View::Image { image, .. } = &self.view {
            blocks.push(image.clone());
        }
        blocks
    }
}

impl Tool for CasRead {
    const NAME: &str = "cas_read";
    const HINTS: Hints = Hints::READS.reaching(World::OpenWithRemote);

    fn adapt_call(arguments: &mut Arguments, _: &Settings) -> Result<(), ToolError> {
        if arguments.values().any(|value| value.as_i64().is_some_and(i64::is_negative)) {
            return Err(ToolError::invalid_arguments(
                "no number may be negative; `tail` counts from the end",
            ));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Window,
    Tail,
    Grep,
    Bytes,
    Digest,
}

/// The fields around the lines of a reply.
const ENVELOPE_BYTES: usize = 112;

impl Operation for CasRead {
    type Output = Excerpt;

    async fn run(self, cx: &Context) -> Result<Excerpt, ToolError> {
        let mode = self.mode()?;
        argument::budget(self.budget)?;
        match self.subject.clone() {
            Some(subject) => self.read_subject(cx, subject, mode).await,
            None => self.read(cx, self.target(cx).await?, mode).await,
        }
    }
}

impl CasRead {
    /// For a caller that has found what to read in its own way.
    pub(in crate::tools) async fn read_target(
        &self,
        cx: &Context,
        target: Target,
    ) -> Result<Excerpt, ToolError> {
        self.read(cx, target, self.mode()?).await
    }

    async fn read(&self, cx: &Context, target: Target, mode: Option<Mode>) -> Result<Excerpt, ToolError> {
        match (target, mode) {
            (target, Some(Mode::Digest)) => self.digest(cx, target).await,
            (Target::File(file), _) => {
                self.read_file(cx, file.encoded(argument::encoding(&self.encoding)?), mode).await
            }
            (target, Some(Mode::Grep)) => self.grep(cx, &target).await,
            (Target::Directory(.., path), _) => Err(ToolError::invalid(format!(
                "{:?} is a directory; give a file's `path`, or `grep`. fcheap_info lists the files",
                path.absolute()
            ))),
        }
    }

    fn mode(&self) -> Result<Option<Mode>, ToolError> {
        if self.grep.is_none() && (self.count || self.last_matches.is_some()) {
            return Err(ToolError::invalid_arguments("`count` and `last_matches` need `grep`"));
        }
        if self.max_matches.is_some() && self.last_matches.is_some() {
            return Err(ToolError::invalid_arguments(
                "give `max_matches` for the first matches, or `last_matches`",
            ));
        }
        let is_digest = self.digest || self.against.is_some();
        let asked = [
            (Mode::Digest, is_digest),
            (Mode::Window, self.start_line.is_some() || self.line_count.is_some()),
            (Mode::Tail, self.tail.is_some()),
            (Mode::Grep, self.grep.is_some()),
            (Mode::Bytes, self.offset > Some(0) || self.byte_count.is_some()),
        ];
        let mut modes = asked.into_iter().filter_map(|(mode, is_asked)| is_asked.then_some(mode));
        match (modes.next(), modes.next()) {
            (Some(_), _) if self.region.is_some() => Err(ToolError::invalid_arguments(
                "`region` goes only with `max_edge`, since an image has no lines",
            )),
            (mode, None) => Ok(mode.or(self.offset.filter(|_| self.region.is_none()).map(|_| Mode::Bytes))),
            _ if is_digest => Err(ToolError::invalid_arguments(
                "`digest` chooses its own lines; read others in a second call",
            )),
            _ => Err(ToolError::invalid_arguments(
                "give only one of `start_line` with `line_count`, `tail`, `grep`, and `offset` with `byte_count`",
            )),
        }
    }

    async fn target(&self, cx: &Context) -> Result<Target, ToolError> {
        match (&self.hash, &self.stash_id) {
            (Some(hash), None) => Target::of_hash(cx, hash).await?.inside(&self.inner_path()?).await,
            // A stash of one file needs no path, unless the lines are to carry theirs.
            (None, Some(stash)) if self.grep.is_none() => {
                Target::in_stash(cx, stash, self.inner_path()?).await?.narrowed().await
            }
            (None, Some(stash)) => Target::in_stash(cx, stash, self.inner_path()?).await,
            _ => Err(ToolError::invalid_arguments("give `hash`, `subject`, or `stash_id` and `path`")),
        }
    }

    fn inner_path(&self) -> Result<RelPath, ToolError> {
        Ok(argument::inner_path(self.path.as_deref().unwrap_or_default())?)
    }

    fn style(&self) -> Style {
        Style { is_raw: self.raw, keeps_colours: self.keeps_colours, drops_timestamps: self.no_timestamps }
    }

    fn page(&self, cx: &Context) -> Result<Page, ToolError> {
        Ok(argument::budget(self.budget)?
            .map_or(Page::new(cx), |budget| Page::of(Page::largest(cx).room().min(budget - ENVELOPE_BYTES))))
    }

    /// A page takes its first line whatever the size, so that line must be within the budget.
    fn within_budget(&self, mut line: Line) -> Line {
        let room = self.budget.map_or(usize::MAX, |budget| budget.get() - ENVELOPE_BYTES);
        while room < usize::MAX && !line.text.is_empty() && json::to_string(&line).len() > room {
            line.text.truncate(line.text.floor_char_boundary(line.text.len() * 7 / 8));
            line.truncated = true;
        }
        line
    }
}
