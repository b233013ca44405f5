//! Asking the embedder, and what it must not be sent.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use jiff::{SignedDuration, Timestamp};
use url::{Host, Url};

use super::{Result, SearchError};
use crate::engine::{
    effect::{IoError, ask},
    limits::EMBEDDING_SECONDS,
    settings::Embedder,
    task::{Caller, Context},
};

/// A request may take this long, and more for each text, as a model on a CPU needs.
const TIMEOUT: Duration = Duration::from_secs(20);
const TIMEOUT_PER_TEXT: Duration = Duration::from_secs(2);

/// The waits before the second and third attempt.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

pub fn is_loopback(url: &str) -> bool {
    match Url::parse(url).ok().as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether flagged content must be kept from the embedder. What is not known to be local is remote.
pub fn is_guarded(cx: &Context) -> bool {
    let is_remote = match &cx.settings().embedder {
        None | Some(Embedder::Local { .. }) => false,
        Some(Embedder::Ollama { url, .. }) => !is_loopback(url),
        Some(Embedder::OpenAi { .. }) => true,
    };
    is_remote && !cx.settings().allow_remote_secrets
}

/// One vector for each text. A failure is tried again unless it took long.
pub async fn embed(cx: &Context, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    let embedder = cx.settings().embedder.as_ref().ok_or(SearchError::NoEmbedder)?;
    let timeout = TIMEOUT + TIMEOUT_PER_TEXT * texts.len() as u32;
    let (mut pauses, began) = (PAUSES.into_iter(), cx.now().await?);
    loop {
        let error =
            match cx.ask(ask::Embed { embedder: embedder.clone(), texts: texts.clone(), timeout }).await? {
                Ok(vectors)
                    if vectors.len() == texts.len() && vectors.iter().all(|vector| !vector.is_empty()) =>
                {
                    return Ok(vectors);
                }
                Ok(_) => IoError::Other("it did not answer with one vector for each text".into()),
                Err(error) => error,
            };
        match pauses.next() {
            Some(pause) if cx.now().await?.duration_since(began).unsigned_abs() < TIMEOUT / 3 => {
                cx.sleep(pause).await?
            }
            _ => return Err(SearchError::Embedder(error)),
        }
    }
}

/// When a client's call stops embedding. A person's command runs to the end.
pub struct Deadline(Option<Timestamp>);

impl Deadline {
    pub async fn start(cx: &Context) -> Result<Self> {
        let end = cx.now().await?.checked_add(SignedDuration::from_secs(EMBEDDING_SECONDS)).ok();
        Ok(Self(end.filter(|_| cx.caller() == Caller::Client)))
    }

    pub async fn has_passed(&self, cx: &Context) -> Result<bool> {
        let now = cx.now().await?;
        Ok(self.0.is_some_and(|end| now >= end))
    }
}
