//! One request to the embedder, and when it is made again.

use alloc::{string::String, vec, vec::Vec};
use core::{cell::Cell, time::Duration};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use url::Url;

use super::{Result, SearchError, configured};
use crate::engine::{
    effect::{IoError, ask},
    settings::Embedder,
    task::Context,
};

/// A request may take this long, and more for each text, as a model on a CPU needs.
const TIMEOUT: Duration = Duration::from_secs(20);
const TIMEOUT_PER_TEXT: Duration = Duration::from_secs(2);

/// The waits before the second and third attempt, unless the server asks for more.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// For a busy embedder. A call with a time limit waits half of that.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// What the embedder's server has told this process.
#[derive(Default)]
pub struct EmbedderState {
    busy_until: Cell<Option<Timestamp>>,
    /// Its interface is not at `openai_url` itself, but below it at `/v1`.
    is_below_v1: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Always,
    /// The caller will then try again with less.
    UnlessInputIsBlamed,
}

/// Ollama and llama.cpp have answered 500 for a text that is too long.
pub fn blames_input(error: &IoError) -> bool {
    matches!(status(error), Some(400 | 413 | 422 | 500))
}

fn status(error: &IoError) -> Option<u16> {
    if let IoError::Http(failure) = error { Some(failure.status) } else { None }
}

/// Whether the embedder works at all, and then the length of its vectors.
pub async fn probe(cx: &Context) -> Result<usize> {
    Ok(request(cx, vec!["cairn".into()], Retry::Always).await?[0].len())
}

/// One vector for each text. A failure that may pass is tried again, unless it took long.
pub async fn request(cx: &Context, texts: Vec<String>, retry: Retry) -> Result<Vec<Vec<f32>>> {
    let mut pauses = PAUSES.into_iter();
    loop {
        wait_while_busy(cx).await?;
        let began = cx.now().await?;
        let error = match attempt(cx, &texts).await {
            Err(SearchError::Embedder(error)) => error,
            other => return other,
        };
        let now = cx.now().await?;
        if let Some(end) = retry_time(&error, now) {
            cx.caches().embedder.busy_until.set(Some(end));
        }
        let may_pass = matches!(status(&error), None | Some(408 | 429 | 500..));
        let is_left_to_caller = retry == Retry::UnlessInputIsBlamed && blames_input(&error);
        let was_quick = now.duration_since(began).unsigned_abs() < TIMEOUT / 3;
        match pauses.next() {
            Some(pause) if may_pass && was_quick && !is_left_to_caller => cx.sleep(pause).await?,
            _ => return Err(SearchError::Embedder(error)),
        }
    }
}

async fn wait_while_busy(cx: &Context) -> Result<()> {
    let Some(end) = cx.caches().embedder.busy_until.get() else { return Ok(()) };
    let Ok(left) = Duration::try_from(end.duration_since(cx.now().await?)) else { return Ok(()) };
    if left > cx.terms().embedding_time.map_or(LONGEST_WAIT, |time| time / 2) {
        return Err(SearchError::EmbedderBusy(left.as_secs() + 1));
    }
    Ok(cx.sleep(left).await?)
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_time(error: &IoError, now: Timestamp) -> Option<Timestamp> {
    let IoError::Http(failure) = error else { return None };
    let header = failure.retry_after.as_deref()?.trim();
    match header.parse() {
        Ok(seconds) => now.checked_add(Duration::try_from_secs_f64(seconds).ok()?).ok(),
        Err(_) => DateTimeParser::new().parse_timestamp(header).ok(),
    }
}

/// People give a gateway's URL with its `/v1` or without, so what is not found at the URL is looked for below it.
async fn attempt(cx: &Context, texts: &[String]) -> Result<Vec<Vec<f32>>> {
    let (embedder, is_below_v1) = (configured(cx)?, &cx.caches().embedder.is_below_v1);
    let Some(below) = below_v1(embedder) else { return send(cx, embedder, texts).await };
    if is_below_v1.get() {
        return send(cx, &below, texts).await;
    }
    let is_not_there = |outcome: &Result<_>| matches!(outcome, Err(SearchError::Embedder(error)) if matches!(status(error), Some(404 | 405)));
    let at_url = send(cx, embedder, texts).await;
    if !is_not_there(&at_url) {
        return at_url;
    }
    let at_v1 = send(cx, &below, texts).await;
    is_below_v1.set(at_v1.is_ok());
    if is_not_there(&at_v1) { at_url } else { at_v1 }
}

fn below_v1(embedder: &Embedder) -> Option<Embedder> {
    let Embedder::OpenAi { model, url } = embedder else { return None };
    let mut url = Url::parse(url).ok()?;
    let path = String::from(url.path().trim_end_matches('/').trim_end_matches("/embeddings"));
    if path.ends_with("/v1") || url.path() == "/" {
        return None;
    }
    url.set_path(&(path + "/v1"));
    Some(Embedder::OpenAi { model: model.clone(), url: url.into() })
}

async fn send(cx: &Context, embedder: &Embedder, texts: &[String]) -> Result<Vec<Vec<f32>>> {
    let timeout = TIMEOUT + TIMEOUT_PER_TEXT * texts.len() as u32;
    let answer = cx.ask(ask::Embed { embedder: embedder.clone(), texts: texts.into(), timeout }).await?;
    let vectors = answer.map_err(SearchError::Embedder)?;
    if vectors.len() != texts.len() || vectors.iter().any(Vec::is_empty) {
        return Err(SearchError::Embedder(IoError::Other(
            "it did not answer with one vector for each text".into(),
        )));
    }
    Ok(vectors)
}
