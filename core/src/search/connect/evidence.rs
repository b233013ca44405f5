//! Drawing the telling parts out of a stash, a run or a blob.

use alloc::{collections::BTreeSet, rc::Rc, string::String, vec::Vec};

use crate::{
    content::{
        Blob, Pieces,
        digest::{Digester, Offers, best_lines},
        text::Style,
        view::{Shape, with_line_ends},
    },
    engine::{
        effect::Source as Stream,
        limits::{QUERY_BYTES, ZIP_BYTES},
        task::Context,
    },
    runs,
    search::{
        Result, SearchError,
        library::{self, Source},
        passages::legible,
        reading::texts_of,
    },
    stash::Record,
    store::pack::Packs,
};

/// A text of this size was most likely written by a person, and is taken whole.
const REPORT_BYTES: usize = QUERY_BYTES;

/// What is taken of a log. More would add more noise than clues.
const LOG_BYTES: usize = 4096;

/// Of the long texts, those with the most telling errors compete for that room.
const COMPETING_LOGS: usize = 16;

pub enum Evidence {
    Stash(Rc<Record>, Packs),
    Run(runs::RunFile),
    Blob(Blob),
    /// The command's.
    Input,
}

#[derive(Default)]
struct Gathered {
    reports: String,
    seen: BTreeSet<String>,
    logs: Vec<Offers>,
}

impl Gathered {
    fn add_report(&mut self, text: &str) {
        // What stays on a screen is in many frames of a video.
        let new = Vec::from_iter(text.lines().filter(|line| !self.seen.contains(*line)));
        for line in new {
            if self.reports.len() < QUERY_BYTES {
                self.reports.extend([&line[..line.floor_char_boundary(QUERY_BYTES / 4)], "\n"]);
                self.seen.insert(line.into());
            }
        }
    }

    /// A text of more than `whole_bytes` is taken for a log.
    async fn add(&mut self, cx: &Context, mut pieces: Pieces, whole_bytes: usize) -> Result<()> {
        let start = pieces.peek(whole_bytes + 1).await?;
        if start.len() <= whole_bytes {
            self.add_report(&legible(
                &Style { drops_timestamps: true, ..Style::default() }.apply(&with_line_ends(start)),
            ));
            return Ok(());
        }
        self.logs.push(Digester::read(cx, pieces, None).await?.finish(LOG_BYTES).await?);
        self.logs.sort_by(|a, b| b.trouble.total_cmp(&a.trouble));
        self.logs.truncate(COMPETING_LOGS);
        Ok(())
    }

    async fn add_blob(&mut self, cx: &Context, blob: Blob, whole_bytes: usize) -> Result<()> {
        let mut texts = texts_of(blob);
        while let Some(text) = texts.next(&mut Default::default()).await? {
            let has_room = self.reports.len() < QUERY_BYTES / 2;
            self.add(cx, Pieces::of(&text.blob).await?, if has_room { whole_bytes } else { 0 }).await?;
        }
        Ok(())
    }

    /// Only plain text can be read as it comes.
    async fn add_input(&mut self, cx: &Context) -> Result<()> {
        let mut pieces = Pieces::from(cx, Stream::Input);
        if Shape::of(&pieces.peek(REPORT_BYTES + 1).await?, None) == Shape::Text {
            return self.add(cx, pieces, REPORT_BYTES).await;
        }
        match pieces.peek(ZIP_BYTES + 1).await? {
            whole if whole.len() <= ZIP_BYTES => self.add_blob(cx, Blob::held(cx, whole), REPORT_BYTES).await,
            _ => Err(SearchError::PackedInput),
        }
    }

    async fn add_stash(&mut self, packs: &Packs, record: &Record) -> Result<()> {
        for (_, source) in library::contents(packs, record).await? {
            match source {
                Source::Derived(text) => self.add_report(&legible(&text)),
                Source::File { hash, .. } => {
                    self.add_blob(&packs.cx, Blob::in_packs(packs, hash).await?, REPORT_BYTES).await?
                }
                Source::Blob { .. } | Source::Owner => {}
            }
        }
        Ok(())
    }
}

impl Evidence {
    /// Short texts whole, while they fill half the room, and then the digest of the others.
    pub async fn text(&self, cx: &Context) -> Result<String> {
        let mut gathered = Gathered::default();
        match self {
            Self::Stash(record, packs) => gathered.add_stash(packs, record).await?,
            Self::Run(run) => gathered.add_blob(cx, run.output(cx).await?, LOG_BYTES).await?,
            Self::Blob(blob) => gathered.add_blob(cx, blob.clone(), REPORT_BYTES).await?,
            Self::Input => gathered.add_input(cx).await?,
        }
        // The first line counts as the title. That of a log is its most telling one.
        let cause = gathered.logs.first().and_then(|log| log.offers.first()?.lines.first());
        if let Some(cause) = cause.filter(|_| gathered.reports.is_empty()) {
            gathered.reports = alloc::format!("{}\n", cause.words);
        }
        let text = gathered.reports + &best_lines(&gathered.logs, LOG_BYTES);
        if text.trim().is_empty() { Err(SearchError::NoEvidence) } else { Ok(text) }
    }
}
