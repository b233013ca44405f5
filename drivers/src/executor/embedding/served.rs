//! Embedders behind HTTP.

use std::time::Duration;

use cairn_core::{
    effect::{HttpFailure, IoError, IoResult},
    internal::is_loopback,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::executor::{network::agent, trust::distrust};

const ANSWER_BYTES: u64 = 64 << 20;
const QUOTED_BYTES: usize = 300;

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

pub fn ollama(url: &str, model: &str, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>> {
    // By default it drops the end of a long text without a word.
    let body = json!({ "model": model, "input": texts, "truncate": false });
    let url = format!("{}/api/embed", url.trim_end_matches('/'));
    Ok(post::<FromOllama>(&url, None, &body, timeout)?.embeddings)
}

pub fn openai(
    url: &str,
    key: Option<&str>,
    model: &str,
    texts: &[String],
    timeout: Duration,
) -> IoResult<Vec<Vec<f32>>> {
    let body = json!({ "model": model, "input": texts });
    let mut data = post::<FromOpenAi>(&openai_endpoint(url), key, &body, timeout)?.data;
    data.sort_by_key(|item| item.index);
    Ok(data.into_iter().map(|item| item.embedding).collect())
}

/// `url` is a bare host, a base as OpenAI's own clients take it, or the endpoint. Its query is kept.
fn openai_endpoint(url: &str) -> String {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let base = base.trim_end_matches('/');
    let rest = match base.splitn(4, '/').nth(3) {
        None => "/v1/embeddings",
        Some(path) if path.rsplit('/').next() == Some("embeddings") => "",
        Some(_) => "/embeddings",
    };
    format!("{base}{rest}{query}")
}

fn post<T: DeserializeOwned>(url: &str, key: Option<&str>, body: &Value, timeout: Duration) -> IoResult<T> {
    let failed = |error: ureq::Error| {
        let unreachable = || format!("{error}; check that its server runs at the configured URL");
        IoError::Other(distrust(&error).unwrap_or_else(unreachable))
    };
    let mut request = agent(timeout, timeout).post(url).content_type("application/json");
    if is_loopback(url) {
        // What is meant for this machine must not leave it through a proxy.
        request = request.config().proxy(None).build();
    }
    if let Some(key) = key {
        request = request.header("authorization", format!("Bearer {key}"));
    }
    let (head, body) = request.send(body.to_string()).map_err(failed)?.into_parts();
    let text =
        body.into_with_config().limit(ANSWER_BYTES).lossy_utf8(true).read_to_string().map_err(failed)?;
    let message =
        format!("it answered {} {:?}", head.status, &text[..text.floor_char_boundary(QUOTED_BYTES)]);
    if head.status.is_success() {
        return serde_json::from_str(&text).map_err(|_| IoError::Other(message));
    }
    let retry_after = head.headers.get("retry-after").and_then(|value| value.to_str().ok()).map(String::from);
    Err(IoError::Http(Box::new(HttpFailure { status: head.status.as_u16(), retry_after, message })))
}
