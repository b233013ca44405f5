//! JSON-RPC 2.0: reading messages and writing replies.

use alloc::{
    borrow::Cow,
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde_json::{Map, Value, json, value::RawValue};

use super::{framing::Frame, version::Version};
use crate::engine::{
    json,
    limits::{JSON_DEPTH, REPLY_BYTES, REQUEST_BYTES},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    LegacyResourceNotFound = -32002,
    HeaderMismatch = -32020,
    UnsupportedVersion = -32022,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), data: None }
    }
}

/// A protocol error.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub data: Option<Value>,
}

impl Failure {
    pub fn with(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }
}

/// How a request went.
pub type Served = Result<Value, Failure>;

/// A request's id: a string or a number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id(pub Value);

impl Id {
    pub fn new(value: Value) -> Option<Self> {
        (value.is_string() || value.is_number()).then_some(Self(value))
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::new(serde_json::from_slice(text).ok()?)
    }
}

#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub params: Map<String, Value>,
    /// Whether half a surrogate pair in `params` had to be replaced.
    pub was_mended: bool,
}

impl Request {
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.params.get("_meta")?.get(key).filter(|value| !value.is_null())
    }

    pub fn text(&self, key: &str) -> Result<&str, Failure> {
        let missing = || Code::InvalidParams.because(format!("Invalid params: `{key}` must be a string"));
        self.params.get(key).and_then(Value::as_str).ok_or_else(missing)
    }
}

#[derive(Debug)]
pub enum Message {
    Request(Id, Request),
    Notification(Request),
    /// A response, which this server never asks for, or a notification that cannot be read.
    Ignored,
    Invalid(Option<Id>, Failure),
}

/// What a line or a body holds.
pub enum Packet {
    Blank,
    Single(Message),
    Batch(Vec<Message>),
}

impl Packet {
    pub fn parse(frame: &Frame) -> Self {
        let bytes = match frame {
            Frame::Whole(bytes) => bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii(),
            Frame::Oversized { head, tail } => return Self::Single(oversized(head, tail)),
        };
        let unreadable =
            |why| Self::Single(Message::Invalid(None, Code::Parse.because(format!("Parse error: {why}"))));
        let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
            return unreadable("the message is not valid UTF-8; send binary content as base64".to_string());
        };
        let parsed = match bytes.first() {
            None => return Self::Blank,
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)
                .map(|items| Self::Batch(items.into_iter().map(Message::read).collect())),
            Some(_) => serde_json::from_str(text).map(Message::read).map(Self::Single),
        };
        parsed.unwrap_or_else(|error| unreadable(error.to_string()))
    }
}

impl Message {
    fn read(raw: &RawValue) -> Self {
        let invalid = |id, why: &str| {
            Self::Invalid(id, Code::InvalidRequest.because(format!("Invalid Request: {why}")))
        };
        let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(raw.get()) else {
            return invalid(None, "a message is a JSON object");
        };
        let field = |name: &str| fields.get(name).map(|raw| raw.get());
        let string = |name| serde_json::from_str::<String>(field(name)?).ok();
        if field("method").is_none() && field("result").or(field("error")).is_some() {
            return Self::Ignored;
        }
        let id = match field("id").map(|id| Id::parse(id.as_bytes())) {
            Some(None) => return invalid(None, "`id` must be a string or a number"),
            id => id.flatten(),
        };
        let (Some("2.0"), Some(method)) = (string("jsonrpc").as_deref(), string("method")) else {
            return invalid(id, "a message needs `\"jsonrpc\":\"2.0\"` and a string `method`");
        };
        match (id, Request::read(method, field("params").unwrap_or("null"))) {
            (Some(id), Ok(request)) => Self::Request(id, request),
            (None, Ok(request)) => Self::Notification(request),
            (None, Err(_)) => Self::Ignored,
            (id, Err(failure)) => Self::Invalid(id, failure),
        }
    }
}

impl Request {
    fn read(method: String, params: &str) -> Result<Self, Failure> {
        if json::depth(params.as_bytes()) >= JSON_DEPTH {
            let why =
                format!("Invalid Request: JSON may nest {JSON_DEPTH} levels; store deeper data as text");
            return Err(Code::InvalidRequest.because(why));
        }
        let mended = json::mend_surrogates(params);
        let params = serde_json::from_str::<Option<_>>(&mended).map_err(|_| {
            Code::InvalidParams.because("Invalid params: `params` must be an object of plain JSON")
        })?;
        Ok(Self { method, params: params.unwrap_or_default(), was_mended: matches!(mended, Cow::Owned(_)) })
    }
}

/// A client waits for ever on an error without its id. Clients put the id before or after `params`.
fn oversized(head: &[u8], tail: &[u8]) -> Message {
    const SCALAR: &str = r#"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*"#;
    const ID: &str = r#""id"\s*:\s*("[^"\\]*"|-?\d+)\s*"#;
    let find =
        |pattern: String, bytes| Id::parse(&regex::bytes::Regex::new(&pattern).ok()?.captures(bytes)?[1]);
    let id = find(format!(r#"^\s*\{{\s*(?:"\w+"{SCALAR},\s*)*{ID},"#), head)
        .or_else(|| find(format!(r#",\s*{ID}(?:,\s*"\w+"{SCALAR})*\}}\s*$"#), tail));
    let why = format!(
        "Invalid Request: the message is over the limit of {REQUEST_BYTES} bytes; store large content with `cairn cas add <path>` or fcheap_save"
    );
    Message::Invalid(id, Code::InvalidRequest.because(why))
}

/// One reply, without its newline.
pub fn encode_reply(id: Option<&Id>, version: Version, served: Served) -> String {
    let mut reply = Map::from_iter([("jsonrpc".into(), "2.0".into())]);
    if id.is_some() || !version.omits_unknown_id() {
        reply.insert("id".into(), id.map_or(Value::Null, |id| id.0.clone()));
    }
    let is_result = served.is_ok();
    match served {
        Ok(result) => reply.insert("result".into(), result),
        Err(Failure { code, message, data }) => {
            let mut error = json!({ "code": code as i32, "message": json::abridge(message) });
            data.into_iter().for_each(|data| error["data"] = data);
            reply.insert("error".into(), error)
        }
    };
    let text = json::to_string(&reply);
    if text.len() > REPLY_BYTES && is_result {
        return encode_reply(id, version, Err(reply_too_large()));
    }
    text
}

pub fn reply_too_large() -> Failure {
    Code::Internal
        .because(format!("Internal error: the reply is over the limit of {REPLY_BYTES} bytes; ask for less"))
}
