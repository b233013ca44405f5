//! Digests of one log, or of all the logs below a directory.

use alloc::{format, string::String, vec::Vec};

use super::{CasRead, Excerpt, Target, View};
use crate::{
    content::{
        Blob,
        digest::{Baseline, Digester, Offers, Pieces, render},
    },
    engine::{
        effect::{Kind, Source},
        limits::{DIGEST_BYTES, DIGEST_FILES},
        page::Page,
        path::RelPath,
        task::Context,
    },
    snapshot::tree::{Entry, Selection},
    stash::Record,
    store::pack::Packs,
    tools::{Operation, ToolError, argument},
};

/// No budget has room for more files, and each takes memory.
const COMPETING_FILES: usize = 64;
const LEGEND: &str = "Lines with + are new.\n";
/// For what is said of the files that are not shown.
const TRAILER_BYTES: usize = 72;

pub enum LogSource {
    /// The command's.
    Input,
    /// A run, a stash or a hash.
    Stored(String),
}

/// Reads the log of a passing run.
pub struct LearnBaseline(pub LogSource);

impl Operation for LearnBaseline {
    type Output = Baseline;

    async fn run(self, cx: &Context) -> Result<Baseline, ToolError> {
        let mut baseline = Baseline::default();
        let target = match self.0 {
            LogSource::Stored(argument) => Target::of_any(cx, &argument).await?,
            LogSource::Input => {
                baseline.learn(cx, Pieces::from(cx, Source::Input)).await?;
                return Ok(baseline);
            }
        };
        match target {
            Target::File(blob) => baseline.learn(cx, Pieces::of(&blob).await?).await?,
            Target::Directory(packs, record, path) => {
                for file in files(&packs, &record, path).await? {
                    let blob = Blob::in_packs(&packs, file.node.hash).await?;
                    if blob.reads_as_text().await? {
                        baseline.learn(cx, Pieces::of(&blob).await?).await?;
                    }
                }
            }
        }
        Ok(baseline)
    }
}

pub struct Digest {
    pub log: LogSource,
    /// Inside a stash.
    pub path: String,
    pub baseline: Option<Baseline>,
    pub budget: usize,
}

impl Operation for Digest {
    type Output = Excerpt;

    async fn run(self, cx: &Context) -> Result<Excerpt, ToolError> {
        let brief = Brief { cx, baseline: self.baseline, budget: self.budget };
        match self.log {
            LogSource::Input => brief.of_log(Pieces::from(cx, Source::Input)).await,
            LogSource::Stored(id) if self.path.is_empty() => brief.of(Target::of_any(cx, &id).await?).await,
            LogSource::Stored(id) => brief.of(Target::in_stash(cx, &id, &self.path).await?).await,
        }
    }
}

impl CasRead {
    pub(super) async fn digest(&self, cx: &Context, target: Target) -> Result<Excerpt, ToolError> {
        let baseline = match argument::given(self.against.clone()) {
            Some(against) => Some(LearnBaseline(LogSource::Stored(against)).run(cx).await?),
            None => None,
        };
        let budget = argument::budget(self.budget)?.unwrap_or(DIGEST_BYTES).min(Page::largest(cx).room());
        Brief { cx, baseline, budget }.of(target).await
    }
}

async fn files(packs: &Packs, record: &Record, path: RelPath) -> Result<Vec<Entry>, ToolError> {
    let (mut cursor, mut files) = (record.cursor(packs, Selection(Vec::from([path]))), Vec::new());
    while let Some(batch) = cursor.next_files().await? {
        files.extend(batch.into_iter().filter(|file| file.node.kind == Kind::File));
        if files.len() > DIGEST_FILES {
            return Err(ToolError::invalid(format!(
                "a digest reads at most {DIGEST_FILES} files; give the `path` of the logs in the stash"
            )));
        }
    }
    Ok(files)
}

struct Brief<'a> {
    cx: &'a Context,
    baseline: Option<Baseline>,
    budget: usize,
}

impl Brief<'_> {
    async fn of(&self, target: Target) -> Result<Excerpt, ToolError> {
        match target {
            Target::File(blob) => self.of_log(Pieces::of(&blob).await?).await,
            Target::Directory(packs, record, path) => {
                self.of_files(&packs, files(&packs, &record, path).await?).await
            }
        }
    }

    /// With its length. `None` if it is not text.
    async fn read(&self, pieces: Pieces) -> Result<Option<(u64, Offers)>, ToolError> {
        let digester = Digester::read(self.cx, pieces, self.baseline.clone()).await?;
        if !digester.is_text() {
            return Ok(None);
        }
        Ok(Some((digester.length, digester.finish(self.budget).await.map_err(ToolError::io)?)))
    }

    fn legend(&self, logs: &[(String, Offers)]) -> &'static str {
        match &self.baseline {
            None => "",
            Some(_) if logs.iter().any(|(_, offers)| offers.has_news()) => LEGEND,
            Some(_) => "No line is new.\n",
        }
    }

    async fn of_log(&self, pieces: Pieces) -> Result<Excerpt, ToolError> {
        let (length, offers) = self.read(pieces).await?.ok_or_else(|| {
            ToolError::invalid("this is not text, so it has no digest; unpack it, or convert it to UTF-8")
        })?;
        let (total_lines, logs) = (offers.line_count, [(String::new(), offers)]);
        let legend = self.legend(&logs);
        let digest = format!("{legend}{}", render(&logs, self.budget - legend.len()).0);
        Ok(Excerpt::new(length, View::Digest { total_lines, digest }, None))
    }

    async fn of_files(&self, packs: &Packs, files: Vec<Entry>) -> Result<Excerpt, ToolError> {
        let (mut logs, mut length, mut total_lines, mut binaries) = (Vec::<(String, Offers)>::new(), 0, 0, 0);
        for file in &files {
            let pieces = Pieces::of(&Blob::in_packs(packs, file.node.hash).await?).await?;
            let Some((size, offers)) = self.read(pieces).await? else {
                binaries += 1;
                continue;
            };
            (length, total_lines) = (length + size, total_lines + offers.line_count);
            let at = logs.partition_point(|(_, other)| other.trouble >= offers.trouble);
            logs.insert(at, (format!("== {}\n", format!("{}", file.path).escape_debug()), offers));
            logs.truncate(COMPETING_FILES);
        }
        let legend = self.legend(&logs);
        let (text, shown) = render(&logs, self.budget - legend.len() - TRAILER_BYTES);
        let trailer = match (files.len() - shown, binaries) {
            (0, _) => String::new(),
            (others, 0) => format!("Not shown: {others} of {} files.\n", files.len()),
            (others, _) => {
                format!("Not shown: {others} of {} files, {binaries} of them not text.\n", files.len())
            }
        };
        let digest = format!("{legend}{text}{trailer}");
        Ok(Excerpt::new(length, View::Digest { total_lines, digest }, None))
    }
}
