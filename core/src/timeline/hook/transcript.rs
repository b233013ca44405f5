//! A client's own transcript. Its format is not documented, so it is read only for what the payloads lack.

use alloc::string::String;
use core::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    file_at,
    payload::{name, text},
};
use crate::{
    engine::{limits::KIB, task::Context},
    timeline::Client,
};

/// Codex's line about a command has up to 64 KiB of its output, twice.
const END_BYTES: u64 = 512 * KIB as u64;

pub async fn end(cx: &Context, path: &str) -> Option<Bytes> {
    let place = file_at(cx, path).await?;
    let start = cx.inspect(&place).await.ok()??.stamp.size.saturating_sub(END_BYTES);
    Some(cx.read(place.span(start, END_BYTES as usize)).await.ok()?.bytes)
}

/// What a payload tells of the model's answer.
#[derive(Debug, Default)]
pub struct Answer {
    pub reply: Option<String>,
    pub model: Option<String>,
    transcript: Option<String>,
    /// When the client says that the turn ended.
    at: Option<Timestamp>,
}

fn time_of(event: &Value) -> Option<Timestamp> {
    match &event["timestamp"] {
        Value::String(time) => time.parse().ok(),
        time => Timestamp::from_millisecond(time.as_i64()?).ok(),
    }
}

/// The lines that have `mark`, the last one first.
fn lines<'a>(transcript: &'a [u8], mark: &'a str) -> impl Iterator<Item = Value> + 'a {
    let marked = move |line: &&[u8]| memchr::memmem::find(line, mark.as_bytes()).is_some();
    transcript
        .rsplit(|byte| *byte == b'\n')
        .filter(marked)
        .filter_map(|line| serde_json::from_slice(line).ok())
}

impl Answer {
    pub fn read(payload: &Value) -> Self {
        Self {
            reply: text(payload, &["/last_assistant_message", "/prompt_response", "/text"]).map(String::from),
            model: name(payload, &["/model"]),
            transcript: text(payload, &["/transcript_path", "/transcriptPath"]).map(String::from),
            at: time_of(payload),
        }
    }

    /// Adds Copilot's reply, and the model of the clients that name none.
    pub async fn complete(&mut self, cx: &Context, client: Option<Client>) {
        let Some(path) = &self.transcript else { return };
        let mut transcript = None;
        if self.reply.is_none() && client == Some(Client::Copilot) {
            transcript = once_written(cx, path, self.at).await;
            self.reply = transcript.as_deref().and_then(copilots_reply);
        }
        if self.model.is_none() {
            let transcript = if transcript.is_some() { transcript } else { end(cx, path).await };
            self.model = transcript.as_deref().and_then(last_model);
        }
    }
}

/// The end of Copilot's transcript, once that has caught up with `at`. It is written a tenth of a second late.
async fn once_written(cx: &Context, path: &str, at: Option<Timestamp>) -> Option<Bytes> {
    const PAUSE: Duration = Duration::from_millis(20);
    const TRIES: usize = 40;
    for _ in 0..TRIES {
        let has_caught_up =
            |transcript: &Bytes| lines(transcript, "timestamp").next().and_then(|last| time_of(&last)) >= at;
        if let Some(transcript) = end(cx, path).await.filter(has_caught_up) {
            return Some(transcript);
        }
        cx.sleep(PAUSE).await.ok()?;
    }
    None
}

fn copilots_reply(transcript: &[u8]) -> Option<String> {
    let is_message = |line: &Value| line["type"] == "assistant.message" || line["type"] == "user.message";
    let last = lines(transcript, ".message\"").find(is_message)?;
    if last["type"] == "assistant.message" { text(&last, &["/data/content"]).map(String::from) } else { None }
}

/// Claude Code gives its own messages the model `<synthetic>`.
fn last_model(transcript: &[u8]) -> Option<String> {
    let mut models = lines(transcript, "\"model\"")
        .filter_map(|line| name(&line, &["/message/model", "/model", "/data/model"]));
    models.find(|model| !model.starts_with('<'))
}
