//! Keeping what a command prints, and saying in brief what it was.

use alloc::{format, string::String, vec::Vec};

use serde::Serialize;

use super::{
    Ending, Result, RunFile, RunId, last_passing,
    recording::{Recording, Start},
};
use crate::{
    content::{
        Pieces,
        digest::{Baseline, Digester, render, shown_lines},
    },
    engine::{
        effect::{Exit, IoResult, Source, ask},
        error::Error,
        task::Context,
    },
    project::Scope,
};

/// For the lines that tell most of a failure.
const CAUSE_BYTES: usize = 1000;

pub enum Output {
    /// That of the process which the driver has started.
    Process,
    /// What a client has of a command that it ran. `is_cut` says that it has left some out.
    Reported { pieces: Pieces, exit: Option<Exit>, is_cut: bool },
}

#[derive(Debug, Default, Serialize)]
pub struct Captured {
    /// `None` if nothing could be kept.
    pub id: Option<RunId>,
    #[serde(flatten)]
    pub exit: Option<Exit>,
    pub printed_bytes: u64,
    /// `None` if the output fits the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The passing run that it was compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<RunId>,
    /// Why not all of it is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Whether the run has all that was read.
    #[serde(skip)]
    is_kept: bool,
    /// It comes with the digest.
    #[serde(skip)]
    pub(crate) gist: Gist,
}

/// Less than a digest, for a reader who has some of the output already.
#[derive(Debug, Default)]
pub(crate) struct Gist {
    pub line_count: u64,
    /// How it ended, and how to read it.
    pub summary: String,
    /// The lines that explain a failure, each with its number.
    pub cause: Vec<(u64, String)>,
}

/// Reads the output to its end. Without a `budget` it makes no digest.
pub async fn capture(
    cx: &Context,
    scope: &Scope,
    start: Start,
    output: Output,
    budget: Option<usize>,
) -> Result<Captured> {
    let (mut recording, mut captured) = (Recording::begin(cx, scope, start).await, Captured::default());
    let is_running = matches!(output, Output::Process);
    let mut pieces = match output {
        Output::Process => Pieces::from(cx, Source::Process),
        Output::Reported { pieces, exit, is_cut } => {
            (captured.exit, captured.warning) = (exit, is_cut.then(|| "the client had cut it".into()));
            pieces
        }
    };
    if recording.is_ok() {
        cx.progress("keeping the output", 0, 0);
    }
    let mut digester = Digester::new(cx, None);
    while let Some(piece) = pieces.next().await? {
        captured.printed_bytes += piece.len() as u64;
        if let Ok(recording) = &mut recording {
            recording.append(cx, piece.clone()).await;
        }
        if budget.is_some() {
            digester.add(piece).await?;
        }
    }
    if is_running {
        captured.exit = Some(cx.ask(ask::AwaitExit {}).await?.map_err(Error::Input)?);
    }
    let Captured { exit, printed_bytes, .. } = captured;
    let budget = budget.filter(|budget| printed_bytes > *budget as u64);
    match &mut recording {
        Ok(recording) => {
            recording.end(cx, Ending { exit, at: cx.now().await?, printed_bytes }, budget.is_some()).await;
            (captured.id, captured.is_kept) = (Some(recording.file.id()), recording.stop.is_none());
            captured.warning = recording.warning(cx, printed_bytes).await.or(captured.warning);
            if budget.is_some() && !captured.has_passed() {
                // A passing run that cannot be read is no reason to show nothing.
                captured.against = compare(cx, scope, recording, &mut digester).await.ok().flatten();
            }
        }
        Err(error) => captured.warning = Some(format!("the output is not kept: {error}")),
    }
    if let Some(budget) = budget {
        captured.add_digest(digester, budget).await?;
    }
    Ok(captured)
}

/// The same for a run that is kept already.
pub(crate) async fn recall(cx: &Context, file: &RunFile, ending: Ending, budget: usize) -> Result<Captured> {
    let Ending { exit, printed_bytes, .. } = ending;
    let mut captured =
        Captured { id: Some(file.id()), exit, printed_bytes, is_kept: true, ..Captured::default() };
    let digester = Digester::read(cx, Pieces::of(&file.output(cx).await?).await?, None).await?;
    captured.add_digest(digester, budget).await?;
    Ok(captured)
}

/// The last run of the same work that passed, and what it printed.
pub async fn baseline_of(cx: &Context, scope: &Scope, failed: &RunFile) -> Result<Option<(RunId, Baseline)>> {
    let Some(earlier) = last_passing(cx, scope, failed).await? else { return Ok(None) };
    let mut baseline = Baseline::default();
    baseline.learn(cx, Pieces::of(&earlier.output(cx).await?).await?).await?;
    Ok(Some((earlier.id(), baseline)))
}

/// Has `digester` compare with the last run that passed, and returns that.
async fn compare(
    cx: &Context,
    scope: &Scope,
    recording: &Recording,
    digester: &mut Digester,
) -> Result<Option<RunId>> {
    let Some((earlier, baseline)) = baseline_of(cx, scope, &recording.file).await? else { return Ok(None) };
    if digester.has_sifted && recording.stop.is_none() {
        let output = Pieces::of(&recording.file.output(cx).await?).await?;
        *digester = Digester::read(cx, output, Some(baseline)).await?;
    } else {
        digester.compare_with(baseline);
    }
    Ok(Some(earlier))
}

impl Captured {
    fn has_passed(&self) -> bool {
        self.exit == Some(Exit::Status(0))
    }

    /// The digest, if the output that it leaves out can be read in the run.
    pub(crate) fn safe_digest(&self) -> Option<&str> {
        self.digest.as_deref().filter(|_| self.is_kept)
    }

    /// The last line of a digest, or with no `against` a line that can stand alone.
    fn summary(&self, extent: &str, against: Option<RunId>, is_text: bool, budget: usize) -> String {
        let exit = String::from_iter(self.exit.map(|exit| format!("{exit}, ")));
        let mut notes = Vec::from([exit + extent]);
        notes.extend(self.warning.clone());
        notes.extend(against.map(|id| format!("+ is new since {id} passed")));
        notes.extend(self.id.map(|id| match is_text {
            true => format!("more: cairn cas read {id} --grep RE, or --start-line N"),
            false => format!("all of it: cairn cas get {id} FILE"),
        }));
        let summary = format!("[cairn: {}", notes.join("; "));
        format!("{}]\n", &summary[..summary.floor_char_boundary(budget - 2)])
    }

    async fn add_digest(&mut self, digester: Digester, budget: usize) -> IoResult<()> {
        let is_text = digester.is_text();
        let mut offers = digester.finish(budget).await?;
        let extent = match is_text {
            true => format!("{} lines", offers.line_count),
            false => format!("{} bytes that are not text", self.printed_bytes),
        };
        if self.has_passed() {
            offers.calm_down();
        }
        let has_cause = is_text && !self.has_passed() && offers.cause_line.is_some();
        let cause = shown_lines(&offers, if has_cause { CAUSE_BYTES } else { 0 });
        self.gist = Gist {
            line_count: offers.line_count,
            summary: self.summary(&extent, None, is_text, budget),
            cause: cause.into_iter().map(|line| (line.n, line.text.clone())).collect(),
        };
        let trailer = self.summary(&extent, self.against, is_text, budget);
        let room = if is_text { budget - trailer.len() } else { 0 };
        self.digest = Some(render(&[(String::new(), offers)], room).0 + &trailer);
        Ok(())
    }
}
