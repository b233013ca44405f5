//! Turning texts into vectors, and what the embedder must not be sent.

mod pieces;
mod prefixes;
mod request;

use alloc::{format, vec, vec::Vec};

use url::{Host, Url};

use self::request::{Retry, blames_input, request};
pub use self::{
    prefixes::Prefixes,
    request::{EmbedderState, probe},
};
use super::{Result, SearchError, deadline::Deadline};
use crate::engine::{effect::IoError, settings::Embedder, task::Context};

/// More than any piece holds.
const QUERY_BYTES: usize = 4096;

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

pub fn configured(cx: &Context) -> Result<&Embedder> {
    cx.settings().embedder.as_ref().ok_or(SearchError::NoEmbedder)
}

#[derive(Clone, Default)]
pub struct Embedded {
    /// One for each piece of the text, with the length of that piece.
    pub vectors: Vec<(Vec<f32>, usize)>,
    /// Why the embedder would not take some part of it.
    pub refusal: Option<IoError>,
}

pub async fn embed_passages(cx: &Context, texts: &[&str]) -> Result<Vec<Embedded>> {
    let prefix = Prefixes::of(configured(cx)?).document;
    embed_pieces(cx, prefix, pieces::of(cx, prefix, texts).await?).await
}

/// The vector of as much of the query's start as the model reads.
pub async fn embed_query(cx: &Context, query: &str) -> Result<Vec<f32>> {
    let prefix = Prefixes::of(configured(cx)?).query;
    let mut pieces = pieces::of(cx, prefix, &[&query[..query.floor_char_boundary(QUERY_BYTES)]]).await?;
    pieces[0].truncate(1);
    let Embedded { vectors, refusal } = embed_pieces(cx, prefix, pieces).await?.swap_remove(0);
    vectors
        .into_iter()
        .map(|(vector, _)| vector)
        .next()
        .ok_or(refusal.map_or(SearchError::BlankQuery, SearchError::Embedder))
}

/// A server refuses a whole request for one text that is too long for its model, or that it dislikes. So a refused
/// request is sent again a piece at a time, and a refused piece in halves, until the part at fault is small.
async fn embed_pieces(cx: &Context, prefix: &str, texts: Vec<Vec<&str>>) -> Result<Vec<Embedded>> {
    let mut embedded = vec![Embedded::default(); texts.len()];
    let numbered = texts.iter().enumerate();
    let all = numbered.flat_map(|(number, pieces)| pieces.iter().map(move |piece| (number, *piece)));
    let (mut batches, mut is_probed) = (vec![Vec::from_iter(all)], false);
    while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
        let smaller = match batch[..] {
            [(number, piece)] => {
                pieces::halves(piece).map(|halves| halves.map(|half| (number, half)).to_vec())
            }
            _ => Some(batch.clone()),
        };
        let retry = if smaller.is_some() { Retry::UnlessInputIsBlamed } else { Retry::Always };
        match request(cx, batch.iter().map(|(_, piece)| format!("{prefix}{piece}")).collect(), retry).await {
            Ok(vectors) => {
                for ((number, piece), vector) in batch.iter().zip(vectors) {
                    embedded[*number].vectors.push((vector, piece.len()));
                }
            }
            Err(SearchError::Embedder(error)) if blames_input(&error) => {
                // A server that refuses everything, as some do for an unknown model, has no quarrel with this text.
                if !is_probed || smaller.is_none() {
                    probe(cx).await?;
                    is_probed = true;
                }
                match smaller {
                    Some(pieces) => batches.extend(pieces.into_iter().rev().map(|piece| vec![piece])),
                    None => embedded[batch[0].0].refusal = Some(error),
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(embedded)
}

/// When the call stops embedding.
pub async fn deadline(cx: &Context) -> Result<Deadline> {
    match cx.terms().embedding_time {
        Some(time) => Deadline::after(cx, time.as_secs() as i64).await,
        None => Ok(Deadline::NONE),
    }
}
