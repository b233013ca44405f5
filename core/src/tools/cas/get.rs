use alloc::{format, string::String};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{Blob, detect::Verdict},
    engine::{error::Error, limits::INLINE_BYTES, task::Context},
    evo::Document,
    tools::{Contents, Hints, Operation, Reply, Resource, Tool, ToolError, argument, declaration::Body},
};

/// Get a blob's length and type by its hash, and with `content` all of it (up to 128 KiB). To see
/// only part of a blob, or an image, use cas_read.
#[derive(Deserialize, JsonSchema)]
pub struct CasGet {
    /// The hash of a blob or of a stashed file.
    pub hash: String,
    /// Also return the content, as `text` or as base64 `blob`.
    #[serde(default)]
    pub content: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    pub length: u64,
    pub mime_type: &'static str,
    r#type: Encoding,
    uri: String,
    #[serde(flatten)]
    pub body: Option<Body>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Text,
    Base64,
}

impl Reply for Described {}

impl Tool for CasGet {
    const NAME: &str = "cas_get";
    const HINTS: Hints = Hints::READS;
}

impl Operation for CasGet {
    type Output = Described;

    async fn run(self, cx: &Context) -> Result<Described, ToolError> {
        let blob = Blob::open(cx, argument::hash(cx, &self.hash).await?)
            .await?
            .ok_or(Error::NoSuchHash(self.hash))?;
        if self.content { with_content(&blob).await } else { Ok(describe(&blob).await?) }
    }
}

async fn describe(blob: &Blob) -> Result<Described, Error> {
    let verdict = blob.verdict().await?;
    let document =
        blob.inline().filter(|_| verdict == Verdict::Text).and_then(|bytes| Document::parse(bytes));
    Ok(Described {
        length: blob.length,
        mime_type: document.as_ref().map_or(verdict.mime_type(), Document::mime_type),
        r#type: if verdict == Verdict::Text { Encoding::Text } else { Encoding::Base64 },
        uri: format!("cas:{}", blob.hash),
        body: None,
    })
}

async fn with_content(blob: &Blob) -> Result<Described, ToolError> {
    let Some(bytes) = blob.inline() else {
        return Err(ToolError::invalid(format!(
            "blob too large to fetch inline ({} bytes, limit {INLINE_BYTES} bytes); read part of it with cas_read, \
             leave `content` out for its metadata, or run `cairn cas get {} <path>` on the server's machine and account",
            blob.length, blob.hash
        )));
    };
    let described = describe(blob).await?;
    let body = match described.r#type {
        Encoding::Text => Body::Text(String::from_utf8_lossy(bytes).into()),
        Encoding::Base64 => Body::blob(bytes),
    };
    Ok(Described { body: Some(body), ..described })
}

pub struct BlobResource;

impl Resource for BlobResource {
    const URI: &str = "cas:{hash}";
    const NAME: &str = "blob";
    const DESCRIPTION: &str = "A blob or a stashed file of up to 128 KiB, by its hash.";
    const MIME_TYPE: Option<&str> = None;

    async fn read(hash: String, cx: &Context) -> Result<Option<Contents>, ToolError> {
        let Ok(hash) = argument::hash(cx, &hash).await else { return Ok(None) };
        let Some(blob) = Blob::open(cx, hash).await? else { return Ok(None) };
        let Described { mime_type, body, .. } = with_content(&blob).await?;
        Ok(body.map(|body| Contents::immutable(mime_type, body)))
    }
}
