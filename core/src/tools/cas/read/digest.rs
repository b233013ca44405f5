//! Digests of one log, or of all the logs below a directory.

use alloc::{format, string::String, vec::Vec};

use super::{CasRead, Excerpt, Target, View};
use crate::{
    content::{
        Blob, Pieces,
        detect::SAMPLE_BYTES,
        digest::{Baseline, Digester, Offers, render},
        view::{Encoding, Item, PassedOver, Purpose, Reason, Shape, Texts},
    },
    engine::{
        effect::Source,
        limits::{DIGEST_BYTES, DIGEST_FILES, MIB, ZIP_BYTES},
        page::Page,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        Snapshot,
        tree::{Entry, Selection},
    },
    store::pack::Packs,
    tools::{Operation, ToolError, argument, brief::plain},
};

/// No budget has room for more files, and each takes memory.
const COMPETING_FILES: usize = 64;
const LEGEND: &str = "Lines with + are new.\n";
/// For the count of the files that are not shown.
const TRAILER_BYTES: usize = 48;

pub enum LogSource {
    /// The command's.
    Input,
    /// A run, a stash or a hash.
    Stored(String),
}

enum Logs {
    /// Plain text on the command's input, which may be of any length.
    Streamed(Pieces),
    Held(Target),
}

impl Logs {
    async fn open(
        cx: &Context,
        source: LogSource,
        path: RelPath,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self, ToolError> {
        let target = match source {
            LogSource::Stored(id) if path.is_empty() => {
                return Ok(Self::Held(Target::of_any(cx, &id).await?));
            }
            LogSource::Stored(id) => return Ok(Self::Held(Target::in_stash(cx, &id, path).await?)),
            LogSource::Input => {
                let mut pieces = Pieces::from(cx, Source::Input);
                let head = pieces.peek(SAMPLE_BYTES).await?;
                if Shape::of(&head, encoding) == Shape::Text && path.is_empty() {
                    return Ok(Self::Streamed(pieces));
                }
                let file = if Shape::of(&head, encoding).needs_opening() {
                    pieces.peek(ZIP_BYTES + 1).await?
                } else {
                    head
                };
                if file.len() > ZIP_BYTES {
                    return Err(ToolError::invalid(format!(
                        "it is packed or encoded, and over {} MiB; `cairn save` it, and digest that stash",
                        ZIP_BYTES / MIB
                    )));
                }
                Target::of_blob(Blob::held(cx, file))
            }
        };
        Ok(Self::Held(target.inside(&path).await?))
    }

    /// Shows `visit` each text, with its path unless it is all that was asked for.
    async fn each(
        self,
        encoding: Option<&'static Encoding>,
        mut visit: impl AsyncFnMut(Option<RelPath>, Pieces) -> Result<(), ToolError>,
    ) -> Result<PassedOver, ToolError> {
        let mut passed = PassedOver::default();
        let mut each_in = async |file: Item, is_alone: bool| {
            let (own_path, mut texts) = (file.path.clone(), Texts::of(file.encoded(encoding)));
            while let Some(text) = texts.next(&mut passed).await? {
                let pieces = Pieces::of(&text.blob).await?;
                visit(Some(text.path).filter(|path| !is_alone || *path != own_path), pieces).await?;
            }
            Ok::<_, ToolError>(())
        };
        match self {
            Self::Streamed(pieces) => visit(None, pieces).await?,
            Self::Held(Target::File(file)) => each_in(*file, true).await?,
            Self::Held(Target::Directory(packs, snapshot, path)) => {
                for Entry { path, node } in files(&packs, &snapshot, path).await? {
                    each_in(Item::new(Blob::in_packs(&packs, node.hash).await?, path, Purpose::Read), false)
                        .await?;
                }
            }
        }
        Ok(passed)
    }
}

/// Reads the log of a passing run.
pub struct LearnBaseline {
    pub log: LogSource,
    pub encoding: Option<String>,
}

impl Operation for LearnBaseline {
    type Output = Baseline;

    async fn run(self, cx: &Context) -> Result<Baseline, ToolError> {
        let (mut baseline, encoding) = (Baseline::default(), argument::encoding(&self.encoding)?);
        let logs = Logs::open(cx, self.log, RelPath::default(), encoding).await?;
        logs.each(encoding, async |_, pieces| Ok(baseline.learn(cx, pieces).await?)).await?;
        Ok(baseline)
    }
}

pub struct Digest {
    pub log: LogSource,
    /// Inside a stash or an archive.
    pub path: Option<String>,
    pub encoding: Option<String>,
    pub baseline: Option<Baseline>,
    pub budget: usize,
}

impl Operation for Digest {
    type Output = Excerpt;

    async fn run(self, cx: &Context) -> Result<Excerpt, ToolError> {
        let encoding = argument::encoding(&self.encoding)?;
        let logs =
            Logs::open(cx, self.log, argument::inner_path(&self.path.unwrap_or_default())?, encoding).await?;
        logs.digest(cx, encoding, self.baseline, self.budget).await
    }
}

impl CasRead {
    pub(super) async fn digest(&self, cx: &Context, target: Target) -> Result<Excerpt, ToolError> {
        let baseline = match self.against.clone().map(LogSource::Stored) {
            Some(log) => Some(LearnBaseline { log, encoding: self.encoding.clone() }.run(cx).await?),
            None => None,
        };
        let budget = argument::budget(self.budget)?.unwrap_or(DIGEST_BYTES).min(Page::largest(cx).room());
        Logs::Held(target).digest(cx, argument::encoding(&self.encoding)?, baseline, budget).await
    }
}

async fn files(packs: &Packs, snapshot: &Snapshot, path: RelPath) -> Result<Vec<Entry>, ToolError> {
    let (mut cursor, mut files) = (snapshot.cursor(packs, Selection(Vec::from([path]))), Vec::new());
    while let Some(batch) = cursor.next_files().await? {
        files.extend(batch);
        if files.len() > DIGEST_FILES {
            return Err(ToolError::invalid(format!(
                "a digest reads at most {DIGEST_FILES} files; give the `path` of the logs in the stash"
            )));
        }
    }
    Ok(files)
}

impl Logs {
    async fn digest(
        self,
        cx: &Context,
        encoding: Option<&'static Encoding>,
        baseline: Option<Baseline>,
        budget: usize,
    ) -> Result<Excerpt, ToolError> {
        let is_directory = matches!(self, Logs::Held(Target::Directory(..)));
        let (mut best, mut length, mut total_lines, mut titled) = (Vec::<(String, Offers)>::new(), 0, 0, 0);
        let read = async |path: Option<RelPath>, pieces| {
            let digester = Digester::read(cx, pieces, baseline.clone()).await?;
            length += digester.length;
            let offers = digester.finish(budget).await.map_err(ToolError::io)?;
            (total_lines, titled) = (total_lines + offers.line_count, titled + usize::from(path.is_some()));
            let title = path.map(|path| format!("== {}\n", format!("{path}").escape_debug()));
            best.insert(
                best.partition_point(|(_, other)| other.trouble >= offers.trouble),
                (title.unwrap_or_default(), offers),
            );
            best.truncate(COMPETING_FILES);
            Ok(())
        };
        let passed = self.each(encoding, read).await?;
        if best.is_empty() && !is_directory {
            return Err(no_text(&passed));
        }
        let legend = match baseline {
            None => "",
            Some(_) if best.iter().any(|(_, offers)| offers.has_news()) => LEGEND,
            Some(_) => "No line is new.\n",
        };
        let omissions = omissions(&passed, budget);
        let room = budget - legend.len() - omissions.len() - if titled > 0 { TRAILER_BYTES } else { 0 };
        let (text, shown) = render(&best, room);
        let trailer = match titled.saturating_sub(shown) {
            0 => String::new(),
            others => format!("Not shown: {others} of {titled} files.\n"),
        };
        let digest = format!("{legend}{text}{trailer}{omissions}");
        Ok(Excerpt::new(length, View::Digest { total_lines, digest }, None))
    }
}

/// As many names as a small part of the budget has room for.
fn omissions(passed: &PassedOver, budget: usize) -> String {
    let mut spellings = [3, 1, 0].into_iter().map(|most| plain(passed.describe(most)));
    match spellings.find(|names| names.len() <= budget / 8) {
        _ if passed.is_empty() => String::new(),
        Some(names) => format!("Passed over: {names}\n"),
        None => format!("Passed over: {}\n", passed.count()),
    }
}

fn no_text(passed: &PassedOver) -> ToolError {
    ToolError::invalid(match Vec::from_iter(passed.by_reason())[..] {
        [] => "the archive is empty, so it has no digest".into(),
        [(Reason::NotText, _)] => {
            "this is not text, so it has no digest; give its `encoding`, if it is UTF-16".into()
        }
        _ => format!("there is no text to digest in {}", passed.describe(3)),
    })
}
