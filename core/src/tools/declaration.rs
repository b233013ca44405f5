//! What it takes to declare a tool, a resource or a prompt.

use alloc::{string::String, vec::Vec};

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::ToolError;
use crate::engine::{
    json,
    settings::Settings,
    task::{Access, Context},
};

/// Typed work that a tool call or a command runs. The value is its arguments.
pub trait Operation: Send + 'static {
    /// Its result.
    type Output: 'static;

    /// Whether the store is made ready for it first, which may mean an upgrade.
    #[doc(hidden)]
    const USES_STORE: bool = true;

    /// Does the work, awaiting nothing but `cx`.
    fn run(self, cx: &Context) -> impl Future<Output = Result<Self::Output, ToolError>>;

    /// The same work, less the details of its result that plain text does not show.
    #[must_use]
    fn abridged(self) -> Self
    where
        Self: Sized,
    {
        self
    }
}

/// An operation that clients can call. The type gives the schema and the parser, and its doc
/// comment is the description that a model reads.
pub trait Tool: Operation<Output: Reply> + DeserializeOwned + JsonSchema {
    /// The name that clients call it by.
    const NAME: &'static str;
    /// What it does to the world.
    const HINTS: Hints;
    /// Which earlier calls on its connection it waits for.
    const ACCESS: Access = Access::NONE;
    /// Whether `""` is a value. Otherwise it stands for an optional argument that is not given, as in fcheap, and so
    /// does 0 for a number that cannot be 0.
    const KEEPS_BLANKS: bool = false;
    /// The arguments that keep a call from doing harm. A near miss of one is refused, and never ignored.
    const GUARDS: &'static [&'static str] = &[];

    /// Fits the schema to the settings.
    fn adjust_schema(_schema: &mut Value, _settings: &Settings) {}

    /// Holds a call to what the tool's contract says beyond its type, before it is parsed.
    fn adapt_call(_arguments: &mut Arguments, _settings: &Settings) -> Result<(), ToolError> {
        Ok(())
    }
}

/// A call's arguments, as JSON.
pub type Arguments = Map<String, Value>;

/// MCP's annotations. `--read-only` offers only the tools that read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints {
    pub(super) impact: Impact,
    pub(super) is_idempotent: bool,
    pub(super) world: World,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Impact {
    Reads,
    Adds,
    Destroys,
}

/// Whether a tool reaches beyond the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum World {
    Closed,
    Open,
    OpenWithDownloads,
    OpenWithEmbedder,
    OpenWithRemote,
}

impl Hints {
    /// It changes nothing.
    pub const READS: Self = Self { impact: Impact::Reads, is_idempotent: true, world: World::Closed };
    /// It writes, and loses nothing.
    pub const ADDS: Self = Self { impact: Impact::Adds, is_idempotent: false, world: World::Closed };
    /// It may remove or replace.
    pub const DESTROYS: Self = Self { impact: Impact::Destroys, is_idempotent: false, world: World::Closed };

    /// A second equal call has no further effect.
    #[must_use]
    pub const fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    pub(crate) const fn reaching(self, world: World) -> Self {
        Self { world, ..self }
    }
}

/// A tool's result. Its JSON is also sent as `structuredContent`, a list under `result`.
pub trait Reply: Serialize {
    /// What a model reads: by default the JSON, as text.
    fn content(&self) -> Vec<Block> {
        Vec::from([Block::text(json::to_string(self))])
    }

    /// Whether the work failed in part.
    fn is_error(&self) -> bool {
        false
    }
}

/// One of MCP's content blocks, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Block(pub Value);

impl Block {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        let mut block = json!({ "type": "text" });
        block["text"] = text.into().into();
        Self(block)
    }

    /// An image block.
    pub fn image(mime_type: &str, bytes: &[u8]) -> Self {
        Self(json!({ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type }))
    }
}

/// Something that clients read by URI.
pub trait Resource: 'static {
    /// The URI, or a template with one `{variable}`.
    const URI: &'static str;
    /// A short name.
    const NAME: &'static str;
    /// What it holds.
    const DESCRIPTION: &'static str;
    /// Its type, if that is always the same.
    const MIME_TYPE: Option<&'static str>;
    /// Which earlier calls on its connection a read waits for.
    const ACCESS: Access = Access::NONE;

    /// Reads it, given the variable's value. `None` means that it does not exist.
    fn read(variable: String, cx: &Context) -> impl Future<Output = Result<Option<Contents>, ToolError>>;
}

/// What a resource holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    mime_type: &'static str,
    body: Body,
    pub(crate) is_immutable: bool,
}

/// Content inside a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Body {
    Text(String),
    /// In base64.
    Blob(String),
}

impl Body {
    pub fn blob(bytes: &[u8]) -> Self {
        Self::Blob(BASE64_STANDARD.encode(bytes))
    }
}

impl Contents {
    /// Text that may change.
    pub fn text(mime_type: &'static str, text: String) -> Self {
        Self { mime_type, body: Body::Text(text), is_immutable: false }
    }

    /// Bytes that may change.
    pub fn blob(mime_type: &'static str, bytes: &[u8]) -> Self {
        Self { mime_type, body: Body::blob(bytes), is_immutable: false }
    }

    pub(crate) fn immutable(mime_type: &'static str, body: Body) -> Self {
        Self { mime_type, body, is_immutable: true }
    }

    pub(crate) fn at(self, uri: &str) -> Value {
        match self.body {
            Body::Text(text) => json!({ "uri": uri, "mimeType": self.mime_type, "text": text }),
            Body::Blob(blob) => json!({ "uri": uri, "mimeType": self.mime_type, "blob": blob }),
        }
    }
}

/// A prompt. As for a [`Tool`], the type gives its arguments and its doc comment describes it.
pub trait Prompt: DeserializeOwned + JsonSchema + 'static {
    /// The name that clients ask for.
    const NAME: &'static str;

    /// One user message for each block.
    fn messages(self) -> Vec<Block>;
}
