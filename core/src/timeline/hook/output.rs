//! Keeping the output of an agent's command as a run, and having its model sent less of it.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::slice;

use serde::de::IgnoredAny;

use super::{
    Hook, Report, file_at,
    printed::{CLAUDE_FAILURE_BYTES, Leeway, Printed},
    reply,
    shell::ShellEnd,
    tool::{Input, ToolUse},
    transcript,
};
use crate::{
    content::{
        Blob, Pieces,
        command::{Command, Kind},
    },
    engine::{
        effect::{Exit, Kind as FileKind},
        hash::Hash,
        limits::{DIGEST_BYTES, KIB},
        task::Context,
    },
    project::{Scope, Worktree},
    runs::{
        self, Ending, Origin, RunFile, RunId, Start,
        capture::{Captured, Output, capture, recall},
        packing,
    },
    timeline::{
        Client, Recorder,
        call::{Call, Phase, Task},
        label,
        recorder::LITTLE_PATIENCE,
    },
};

/// So much of the start tells whether an output is data.
const SAMPLE_BYTES: usize = 16 * KIB;

/// A call of an agent, in the worktree where it works.
pub struct Ended {
    pub worktree: Worktree,
    pub call: Call,
    /// The tree of the checkpoint after it.
    pub root: Option<Hash>,
}

/// What has become of a command's output.
pub struct KeptOutput {
    pub scope: Scope,
    pub id: RunId,
    pub printed_bytes: u64,
    /// For the client, or for the file that it is about to read.
    pub reply: Option<String>,
}

struct Keeper<'a> {
    cx: &'a Context,
    scope: Scope,
    ended: &'a Ended,
    command: &'a Command,
    start: Start,
}

/// What is done to a long output on its way to the model.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    Shorten,
    /// Some of it is there to be read, and some is a report.
    Annotate,
    Leave,
}

/// Whether it is JSON, a patch or a picture, of which a digest makes no sense.
fn is_data(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let is_json = || {
        let mut values = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>();
        values.find_map(Result::err).is_none_or(|error| error.is_eof())
    };
    match start {
        [b'{' | b'[', ..] => is_json(),
        _ => [&b"diff --git "[..], b"--- a/", b"data:image/"].iter().any(|mark| start.starts_with(mark)),
    }
}

/// A file that a client has written, if it is still there.
async fn open(cx: &Context, path: &str) -> Option<Blob> {
    let place = file_at(cx, path).await?;
    cx.inspect(&place).await.ok()?.filter(|stat| stat.kind == FileKind::File)?;
    Blob::of_log(cx, place, None).await.ok()
}

impl<'a> Keeper<'a> {
    async fn new(cx: &'a Context, ended: &'a Ended, tool: &'a ToolUse) -> Option<Self> {
        let Input::Command { line, command, .. } = &tool.input else { return None };
        let scope = Scope::of_directory(cx, &ended.worktree.top.path).await.ok()?;
        let Ended { call, root, .. } = ended;
        // Its step has less of a command that may hold the content of a file.
        let is_whole = call.start.command == label::of(cx, line);
        let start = Start {
            id: RunId::from_seed(cx.random_name().as_bytes()),
            command: line.clone(),
            work: command.work.clone(),
            label: (!is_whole).then(|| call.start.command.clone()),
            at: call.began_at,
            origin: root.map(|root| Origin { root, turn: call.turn, step: call.step }),
        };
        Some(Self { cx, scope, ended, command, start })
    }

    async fn treatment(&self, output: &Blob) -> runs::Result<Treatment> {
        Ok(match self.command {
            Command { shows: true, work, .. } if work.is_empty() => Treatment::Leave,
            _ if is_data(&output.range(0, SAMPLE_BYTES).await?) => Treatment::Leave,
            Command { shows: true, .. } => Treatment::Annotate,
            _ => Treatment::Shorten,
        })
    }

    /// It comes with a digest unless the output is to be left as it is.
    async fn capture(&self, output: Blob, printed: &Printed, treatment: Treatment) -> runs::Result<Captured> {
        let exit = printed.exit.filter(|exit| !self.command.hides_status || *exit != Exit::Status(0));
        let output = Output::Reported { pieces: Pieces::of(&output).await?, exit, is_cut: printed.is_cut };
        let budget = (treatment != Treatment::Leave).then_some(DIGEST_BYTES);
        capture(self.cx, &self.scope, self.start.clone(), output, budget).await
    }

    /// The runs that have ended since the call began, and that no other call has taken for its own.
    async fn unclaimed_runs(&self) -> runs::Result<Vec<(RunFile, Ending)>> {
        let mut unclaimed = Vec::new();
        for file in runs::since(self.cx, &self.scope, self.start.at).await? {
            let run = file.read(self.cx).await?.filter(|run| run.origin.is_none_or(|it| it.turn.is_none()));
            unclaimed.extend(run.and_then(|run| Some((file, run.ending?))));
        }
        Ok(unclaimed)
    }

    /// Ties runs to the call's step. One that a sandbox has kept from the store gets there now.
    async fn claim(&self, files: &[RunFile], label: Option<&String>) -> runs::Result<()> {
        if let Some(origin) = self.start.origin {
            for file in files {
                file.tie(self.cx, origin, label.cloned()).await?;
            }
        }
        let _ = packing::take_in(self.cx, &self.scope).await;
        Ok(())
    }

    /// The run that Claude Code's shell has made of this failure, if it has.
    async fn adopt_from_shell(&self, printed: &Printed) -> runs::Result<Option<KeptOutput>> {
        let (cx, is_long) = (self.cx, printed.text.len() > DIGEST_BYTES);
        if !is_long && !printed.text.contains("[cairn: ") {
            return Ok(None);
        }
        let runs = self.unclaimed_runs().await?;
        let named = runs.iter().find(|(file, _)| printed.text.contains(&file.id().to_string()));
        let alike = || {
            runs.iter()
                .rfind(|(file, _)| is_long && self.start.is_like(cx, &self.ended.worktree.top.path, file))
        };
        let Some((file, ending)) = named.or_else(alike) else { return Ok(None) };
        let mut reply = None;
        if named.is_some() {
            self.note_spared(ending.printed_bytes.min(CLAUDE_FAILURE_BYTES), printed.text.len()).await;
        } else if printed.is_cut && self.treatment(&file.output(cx).await?).await? != Treatment::Leave {
            reply =
                self.annotate(Client::Claude, printed, &recall(cx, file, *ending, DIGEST_BYTES).await?).await;
        }
        self.claim(slice::from_ref(file), self.start.label.as_ref()).await?;
        Ok(Some(self.kept(file.id(), ending.printed_bytes, reply)))
    }

    /// All of the output that the client has left anywhere, and what may be done to it.
    async fn gather(&self, printed: &mut Printed) -> runs::Result<(Blob, Treatment)> {
        if let Some(path) = &printed.transcript
            && let Some(transcript) = transcript::end(self.cx, path).await
        {
            printed.complete(&transcript, &self.ended.call.start.key);
        }
        let mut output = Blob::held(self.cx, printed.text.clone().into());
        if let Some(path) = &printed.file {
            let Some(whole) = open(self.cx, path).await else {
                // A digest of a part must not take the place of the client's own way to the whole.
                printed.is_cut = true;
                return Ok((output, Treatment::Leave));
            };
            output = whole;
        }
        let treatment = self.treatment(&output).await?;
        Ok((output, treatment))
    }

    async fn keep(self, client: Client, mut printed: Printed) -> runs::Result<Option<KeptOutput>> {
        if self.command.calls_run {
            let files = Vec::from_iter(self.unclaimed_runs().await?.into_iter().map(|(file, _)| file));
            return self.claim(&files, None).await.map(|()| None);
        }
        if client == Client::Claude
            && printed.exit.is_some_and(|exit| exit != Exit::Status(0))
            && let Some(kept) = self.adopt_from_shell(&printed).await?
        {
            return Ok(Some(kept));
        }
        // That a build has passed in silence is worth knowing. That `mv` has is not.
        if printed.text.is_empty() && self.command.kind != Kind::Other {
            return Ok(None);
        }
        let (output, treatment) = self.gather(&mut printed).await?;
        let captured = self.capture(output, &printed, treatment).await?;
        let reply = match (captured.safe_digest(), &printed.leeway, treatment) {
            (Some(digest), Leeway::Replaceable { sent_bytes, rest }, Treatment::Shorten) => {
                self.note_spared(*sent_bytes, digest.len()).await;
                reply::replacement(client, digest, rest)
            }
            (_, _, Treatment::Annotate) if printed.is_sent_whole() => None,
            _ => self.annotate(client, &printed, &captured).await,
        };
        Ok(Some(self.kept(self.start.id, captured.printed_bytes, reply)))
    }

    /// Adds the run's id to what the client sends, and the cause if the client has cut that off.
    async fn annotate(&self, client: Client, printed: &Printed, captured: &Captured) -> Option<String> {
        let gist = captured.safe_digest().map(|_| &captured.gist)?;
        let unseen = match printed.leeway {
            Leeway::Fixed { seen_lines: Some([first, last]) } => {
                first + 1..(gist.line_count + 1).saturating_sub(last)
            }
            Leeway::Fixed { seen_lines: None } => 0..0,
            Leeway::Replaceable { .. } => 0..u64::MAX,
            Leeway::Unknown => return None,
        };
        let cut_off = Vec::from_iter(gist.cause.iter().filter(|(number, _)| unseen.contains(number)));
        let note = reply::note(&gist.summary, &cut_off);
        self.note_spared(0, note.len()).await;
        reply::addition(client, &note, printed)
    }

    /// A count that is missed does no harm.
    async fn note_spared(&self, sent_alone: u64, sent: usize) {
        let file = self.ended.worktree.timeline_file();
        if let Ok(Some(mut recorder)) = Recorder::of_file(self.cx, &file, LITTLE_PATIENCE).await {
            recorder.note_spared(sent_alone as i64 - sent as i64);
            let _ = recorder.commit().await;
        }
    }

    fn kept(&self, id: RunId, printed_bytes: u64, reply: Option<String>) -> KeptOutput {
        KeptOutput { id, scope: self.scope.clone(), printed_bytes, reply }
    }
}

/// `None` if there was nothing to keep, or it could not be kept. The model then gets what the client sends it.
pub async fn keep(cx: &Context, report: &mut Report, ended: &Ended) -> Option<KeptOutput> {
    let (client, printed) = (report.speaker.client?, report.printed.take()?);
    let tool = report.tool().filter(|tool| !matches!(tool.task, Some(Task::Tracked(_))))?;
    Keeper::new(cx, ended, tool).await?.keep(client, printed).await.ok()?
}

impl Hook {
    /// The call whose shell has ended. A command that the person typed, or that a skill holds, is none.
    async fn call_of_shell(&self, cx: &Context, report: &Report, output: &str) -> Option<Ended> {
        let Input::Command { line, .. } = &report.tool()?.input else { return None };
        let (worktree, _) = self.workplaces(cx, report).await.ok()?.into_iter().next()?;
        let calls = worktree.timeline(cx).await.ok()??.calls;
        let in_background = calls
            .iter()
            .find(|call| call.task().is_some_and(|task| output.ends_with(&format!("/{task}.output"))));
        let is_running = |call: &&Call| call.is_awaited() && call.start.is_of_command(cx, line);
        let call = in_background.or(calls.iter().rfind(is_running))?.clone();
        Some(Ended { worktree, call, root: None })
    }

    /// Keeps what a command that failed has written to Claude Code's file, if the hook after it would not get all of that.
    pub(crate) async fn keep_from_shell(
        &self,
        cx: &Context,
        report: &Report,
        end: &ShellEnd,
    ) -> Option<KeptOutput> {
        let ended = self.call_of_shell(cx, report, &end.output).await?;
        let (keeper, output) = (Keeper::new(cx, &ended, report.tool()?).await?, open(cx, &end.output).await?);
        // The model reads the file of a background command as it likes, and no hook follows.
        let is_in_background = ended.call.start.is_detached || ended.call.phase == Phase::Background;
        if keeper.command.calls_run || output.length <= DIGEST_BYTES as u64 && !is_in_background {
            return None;
        }
        let treatment = match keeper.treatment(&output).await.ok()? {
            Treatment::Shorten if !is_in_background => Treatment::Shorten,
            _ => Treatment::Leave,
        };
        let printed = Printed { exit: Some(Exit::Status(end.status)), ..Printed::default() };
        let captured = keeper.capture(output, &printed, treatment).await.ok()?;
        Some(keeper.kept(keeper.start.id, captured.printed_bytes, captured.safe_digest().map(String::from)))
    }
}
