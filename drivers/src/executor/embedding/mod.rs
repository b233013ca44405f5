//! Turning text into vectors.

#[cfg(feature = "local-embeddings")]
mod local;
mod served;

use std::{env, time::Duration};

use cairn_core::{
    Embedder,
    effect::{IoResult, Tokens},
};

#[cfg(not(feature = "local-embeddings"))]
const NOT_BUILT: &str = "this cairn was built without the feature `local-embeddings`; install it with that feature, or use ollama";

pub trait Embedding: Send + Sync {
    fn embed(&self, embedder: &Embedder, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>>;
    fn tokenize(&self, embedder: &Embedder, texts: &[String]) -> IoResult<Vec<Option<Tokens>>>;
}

#[derive(Default)]
pub struct RealEmbedding {
    #[cfg(feature = "local-embeddings")]
    local: local::Local,
}

impl Embedding for RealEmbedding {
    fn embed(&self, embedder: &Embedder, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>> {
        match embedder {
            Embedder::Ollama { model, url } => served::ollama(url, model, texts, timeout),
            Embedder::OpenAi { model, url } => {
                served::openai(url, env::var("OPENAI_API_KEY").ok().as_deref(), model, texts, timeout)
            }
            #[cfg(feature = "local-embeddings")]
            Embedder::Local { model } => self.local.embed(model, texts),
            #[cfg(not(feature = "local-embeddings"))]
            Embedder::Local { .. } => Err(cairn_core::effect::IoError::Other(NOT_BUILT.into())),
        }
    }

    fn tokenize(&self, embedder: &Embedder, texts: &[String]) -> IoResult<Vec<Option<Tokens>>> {
        match embedder {
            #[cfg(feature = "local-embeddings")]
            Embedder::Local { model } => self.local.tokenize(model, texts),
            _ => Ok(vec![None; texts.len()]),
        }
    }
}

/// For replay: texts are near each other if they share runs of three letters.
pub fn stand_in_vector(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; 64];
    for run in text.to_lowercase().as_bytes().windows(3) {
        let [place, sign, ..] = *blake3::hash(run).as_bytes();
        vector[usize::from(place) % 64] += if sign % 2 == 0 { 1.0 } else { -1.0 };
    }
    vector
}
