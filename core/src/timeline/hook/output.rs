//! Keeping the output of an agent's command as a run, and having its model sent less of it.

use alloc::{format, string::String, vec::Vec};

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::{
    Hook, Report, file_at,
    printed::{CLAUDE_FAILURE_BYTES, Delivery, Printed},
    reply,
    shell::ShellEnd,
    tool::{Input, ToolUse},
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
        self, Origin, RunId, Start,
        capture::{Captured, Output, capture},
        packing,
    },
    timeline::{
        Client, Recorder,
        call::{Call, Phase, Task},
        history,
        recorder::LITTLE_PATIENCE,
    },
};

/// So much of the start tells whether an output is data.
const SAMPLE_BYTES: usize = 16 * KIB;
/// Codex's line about a command has up to 64 KiB of its output, twice.
const TRANSCRIPT_END_BYTES: u64 = 512 * KIB as u64;

/// A call of an agent, in the worktree where it works.
pub struct Ended {
    pub worktree: Worktree,
    pub call: Call,
    /// The tree of the checkpoint after it.
    pub root: Option<Hash>,
}

/// What has become of a command's output.
pub struct Kept {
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
    line: &'a str,
    command: &'a Command,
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

async fn end_of_transcript(cx: &Context, path: &str) -> Option<Bytes> {
    let place = file_at(cx, path).await?;
    let start = cx.inspect(&place).await.ok()??.stamp.size.saturating_sub(TRANSCRIPT_END_BYTES);
    Some(cx.read(place.span(start, TRANSCRIPT_END_BYTES as usize)).await.ok()?.bytes)
}

impl<'a> Keeper<'a> {
    async fn new(cx: &'a Context, ended: &'a Ended, tool: &'a ToolUse) -> Option<Self> {
        let Input::Command { line, command, .. } = &tool.input else { return None };
        let scope = Scope::of_directory(cx, &ended.worktree.top.path).await.ok()?;
        Some(Self { cx, scope, ended, line, command })
    }

    /// The shell and the hook after it come to the same one.
    fn id(&self) -> RunId {
        let Call { conversation, start, began_at, .. } = &self.ended.call;
        RunId::from_seed(format!("{conversation} {} {began_at}", start.key).as_bytes())
    }

    fn origin(&self) -> Option<Origin> {
        let Ended { call, root, .. } = self.ended;
        Some(Origin { root: (*root)?, turn: call.turn, step: call.step })
    }

    async fn capture(
        &self,
        output: Blob,
        exit: Option<Exit>,
        is_cut: bool,
        may_shorten: bool,
    ) -> runs::Result<Captured> {
        let call = &self.ended.call;
        // Its step has less of a command that may hold the content of a file.
        let is_whole = call.start.command == history::label(self.cx, self.line);
        let label = (!is_whole).then(|| call.start.command.clone());
        let start = Start {
            id: self.id(),
            command: self.line.into(),
            label,
            at: call.began_at,
            origin: self.origin(),
        };
        let is_report = may_shorten && !self.command.shows && !is_data(&output.range(0, SAMPLE_BYTES).await?);
        // After `make | tail`, a status of 0 says nothing of `make`.
        let exit = exit.filter(|exit| !self.command.shows || *exit != Exit::Status(0));
        let output = Output::Reported { pieces: Pieces::of(&output).await?, exit, is_cut };
        capture(self.cx, &self.scope, start, output, is_report.then_some(DIGEST_BYTES)).await
    }

    /// Gives the call the runs that were made while it ran, by its shell or by `cairn run`. Returns the shell's size.
    async fn claim_runs(&self) -> runs::Result<Option<u64>> {
        let mut of_shell = None;
        for file in runs::since(self.cx, &self.scope, self.ended.call.began_at).await? {
            let Some(run) = file.read(self.cx).await? else { continue };
            if file.id() == self.id() {
                of_shell = run.ending.map(|ending| ending.printed_bytes);
            } else if !self.command.calls_run || run.origin.is_some_and(|origin| origin.turn.is_some()) {
                continue;
            }
            if let Some(origin) = self.origin() {
                file.tie(self.cx, origin).await?;
            }
        }
        let _ = packing::take_in(self.cx, &self.scope).await;
        Ok(of_shell)
    }

    /// A count that is missed does no harm.
    async fn note_spared(&self, sent_alone: u64, sent: usize) {
        let file = self.ended.worktree.timeline_file();
        if let Ok(Some(mut recorder)) = Recorder::of_file(self.cx, &file, LITTLE_PATIENCE).await {
            recorder.note_spared(sent_alone as i64 - sent as i64);
            let _ = recorder.commit().await;
        }
    }

    fn kept(self, printed_bytes: u64, reply: Option<String>) -> Kept {
        Kept { id: self.id(), scope: self.scope, printed_bytes, reply }
    }

    async fn keep(self, client: Client, mut printed: Printed) -> runs::Result<Option<Kept>> {
        let (cx, is_long) = (self.cx, printed.text.len() > DIGEST_BYTES);
        let has_failed = printed.exit.is_some_and(|exit| exit != Exit::Status(0));
        let is_from_shell = client == Client::Claude
            && has_failed
            && (is_long || printed.text.contains(&format!("{}", self.id())));
        if self.command.calls_run || is_from_shell {
            if let Some(printed_bytes) = self.claim_runs().await? {
                if !is_long {
                    self.note_spared(printed_bytes.min(CLAUDE_FAILURE_BYTES), printed.text.len()).await;
                }
                return Ok(Some(self.kept(printed_bytes, None)));
            }
            if self.command.calls_run {
                return Ok(None);
            }
        }
        // That a build has passed in silence is worth knowing. That `mv` has is not.
        if printed.text.is_empty() && self.command.kind != Kind::Other {
            return Ok(None);
        }
        if let Some(path) = &printed.transcript
            && let Some(transcript) = end_of_transcript(cx, path).await
        {
            printed.complete(&transcript, &self.ended.call.start.key);
        }
        let whole = match &printed.file {
            Some(path) => open(cx, path).await,
            None => None,
        };
        // A digest of a part must not take the place of the client's own way to the whole.
        let lacks_file = printed.file.is_some() && whole.is_none();
        let output = whole.unwrap_or_else(|| Blob::held(cx, core::mem::take(&mut printed.text).into()));
        let captured = self.capture(output, printed.exit, printed.is_cut || lacks_file, !lacks_file).await?;
        let reply = self.reply(client, printed.delivery, &captured).await;
        Ok(Some(self.kept(captured.printed_bytes, reply)))
    }

    async fn reply(&self, client: Client, delivery: Delivery, captured: &Captured) -> Option<String> {
        let digest = captured.safe_digest()?;
        match delivery {
            Delivery::Replaceable { sent_bytes, rest } => {
                self.note_spared(sent_bytes, digest.len()).await;
                reply::replacement(client, digest, rest)
            }
            Delivery::Fixed { seen_lines } => {
                let gist = &captured.gist;
                let unseen = seen_lines
                    .map_or(0..0, |[first, last]| first + 1..(gist.line_count + 1).saturating_sub(last));
                let cut_off = Vec::from_iter(gist.cause.iter().filter(|(number, _)| unseen.contains(number)));
                let note = reply::note(&gist.summary, &cut_off);
                self.note_spared(0, note.len()).await;
                reply::addition(client, &note)
            }
            Delivery::Unknown => None,
        }
    }
}

/// `None` if there was nothing to keep, or it could not be kept. The model then gets what the client sends it.
pub async fn keep(cx: &Context, report: &mut Report, ended: &Ended) -> Option<Kept> {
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
    ) -> Option<Kept> {
        let ended = self.call_of_shell(cx, report, &end.output).await?;
        let (keeper, output) = (Keeper::new(cx, &ended, report.tool()?).await?, open(cx, &end.output).await?);
        // The model reads the file of a background command as it likes, and no hook follows.
        let is_in_background = ended.call.phase == Phase::Background;
        if keeper.command.calls_run || output.length <= DIGEST_BYTES as u64 && !is_in_background {
            return None;
        }
        let captured =
            keeper.capture(output, Some(Exit::Status(end.status)), false, !is_in_background).await.ok()?;
        Some(keeper.kept(captured.printed_bytes, captured.safe_digest().map(String::from)))
    }
}
