//! Turning text into vectors.

#[cfg(feature = "local-embeddings")]
mod bert;
#[cfg(feature = "local-embeddings")]
mod local;
#[cfg(feature = "local-embeddings")]
mod weights;

use std::time::Duration;

use cairn_core::{
    Embedder,
    effect::{IoError, IoResult},
    internal::is_loopback,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{network::agent, trust::distrust};

pub trait Embedding: Send + Sync {
    fn embed(&self, embedder: &Embedder, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>>;
}

#[derive(Default)]
pub struct RealEmbedding {
    openai_key: Option<String>,
    #[cfg(feature = "local-embeddings")]
    local: local::Local,
}

impl RealEmbedding {
    pub fn from_environment() -> Self {
        Self {
            openai_key: std::env::var("OPENAI_API_KEY").ok(),
            #[cfg(feature = "local-embeddings")]
            local: local::Local::default(),
        }
    }
}

#[derive(Deserialize)]
struct FromOllama {
    embeddings: Vec<Vec<f32>>,
}

#[derive(Deserialize)]
struct FromOpenAi {
    data: Vec<Numbered>,
}

#[derive(Deserialize)]
struct Numbered {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedding for RealEmbedding {
    fn embed(&self, embedder: &Embedder, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>> {
        let body = |model| json!({ "model": model, "input": texts }).to_string();
        match embedder {
            Embedder::Ollama { model, url } => {
                post::<FromOllama>(&format!("{}/api/embed", url.trim_end_matches('/')), None, body(model), timeout).map(|answer| answer.embeddings)
            }
            Embedder::OpenAi { model, url } => {
                let base = url.trim_end_matches('/').trim_end_matches("/embeddings").trim_end_matches("/v1");
                let mut data = post::<FromOpenAi>(&format!("{base}/v1/embeddings"), self.openai_key.as_deref(), body(model), timeout)?.data;
                data.sort_by_key(|item| item.index);
                Ok(data.into_iter().map(|item| item.embedding).collect())
            }
            #[cfg(feature = "local-embeddings")]
            Embedder::Local { model } => self.local.embed(model, texts),
            _ => Err(IoError::Other("this cairn was built without the feature `local-embeddings`; install it with that feature, or use ollama".into())),
        }
    }
}

fn post<T: DeserializeOwned>(url: &str, key: Option<&str>, body: String, timeout: Duration) -> IoResult<T> {
    const ANSWER_BYTES: u64 = 64 << 20;
    const QUOTED_BYTES: usize = 300;
    let failed = |error: ureq::Error| {
        let unreachable = || format!("{error}; check that its server runs at the configured URL");
        IoError::Other(distrust(&error).unwrap_or_else(unreachable))
    };
    let request = agent(timeout, timeout).post(url).content_type("application/json");
    // What is meant for this machine must not leave it through a proxy.
    let request = if is_loopback(url) { request.config().proxy(None).build() } else { request };
    let request = key
        .into_iter()
        .fold(request, |request, key| request.header("authorization", format!("Bearer {key}")));
    let mut response = request.send(body).map_err(failed)?;
    let text = response
        .body_mut()
        .with_config()
        .limit(ANSWER_BYTES)
        .lossy_utf8(true)
        .read_to_string()
        .map_err(failed)?;
    let refused = || {
        IoError::Other(format!(
            "it answered {} {:?}",
            response.status(),
            &text[..text.floor_char_boundary(QUOTED_BYTES)]
        ))
    };
    serde_json::from_str(&text).ok().filter(|_| response.status().is_success()).ok_or_else(refused)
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
