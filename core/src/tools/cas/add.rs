use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    content::download,
    engine::{
        error::Error,
        hash::Hash,
        limits::{DOWNLOAD_BYTES, INLINE_BYTES},
        settings::Settings,
        task::{Access, Context, Domain},
    },
    evo, notes, project,
    tools::{Block, Hints, Operation, Reply, Tool, ToolError, declaration::World},
};

/// Store text or bytes (up to 128 KiB) and get a hash that names them for good. Use it to keep
/// something out of your context or to hand it to another agent. For files, use fcheap_save.
#[derive(Deserialize, JsonSchema)]
pub struct CasAdd {
    /// What to store.
    pub content: String,
    /// How `content` is given. Default: text.
    #[serde(default)]
    pub r#type: Given,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Given {
    #[default]
    Text,
    Base64,
    Url,
}

#[derive(Debug, Serialize)]
pub struct Added {
    pub hash: Hash,
}

impl Reply for Added {
    fn content(&self) -> Vec<Block> {
        Vec::from([Block::text(self.hash.to_string())])
    }
}

impl Tool for CasAdd {
    const NAME: &str = "cas_add";
    const HINTS: Hints = Hints::ADDS.idempotent().reaching(World::OpenWithDownloads);
    const ACCESS: Access = Access::NONE.adds(Domain::Blobs);

    fn adjust_schema(schema: &mut Value, settings: &Settings) {
        let given = &mut schema["properties"]["type"];
        if settings.allowed_hosts.is_empty() {
            given["enum"] = json!(["text", "base64"]);
        } else {
            let hosts = settings.allowed_hosts.join(", ");
            given["description"] =
                format!("How `content` is given. Default: text. A url is downloaded, from: {hosts}.").into();
        }
    }
}

impl Operation for CasAdd {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let add = async |bytes: Vec<u8>| {
            evo::add_blob(cx, &notes::claimants_of_blob(cx, &bytes).await?, bytes.into()).await
        };
        let added = match self.r#type {
            Given::Text => add(within_limit(self.content.into())?).await,
            Given::Base64 => add(within_limit(decode(self.content)?)?).await,
            Given::Url => {
                let body = download::start(cx, &self.content).await?;
                evo::add_stream(cx, &project::claimants(cx).await?, body.source, DOWNLOAD_BYTES).await
            }
        };
        match added {
            Ok(hash) => Ok(Added { hash }),
            Err(Error::Store(cause)) => {
                Err(ToolError::of((&cause).into(), format!("failed to write the blob: {cause}")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn decode(mut base64: String) -> Result<Vec<u8>, ToolError> {
    base64.retain(|character| !character.is_ascii_whitespace());
    STANDARD_PAD_INDIFFERENT.decode(base64).map_err(|error| {
        ToolError::invalid(format!("`content` is malformed base64: {error} Use the alphabet with + and /, or leave `type` out for text"))
    })
}

pub(in crate::tools) fn within_limit(bytes: Vec<u8>) -> Result<Vec<u8>, ToolError> {
    if bytes.len() <= INLINE_BYTES {
        return Ok(bytes);
    }
    Err(ToolError::invalid(format!(
        "`content` is too large ({} bytes, limit {INLINE_BYTES} bytes); write it to a file and run `cairn cas add <path>` or call fcheap_save",
        bytes.len()
    )))
}
