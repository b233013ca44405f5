//! Streamable HTTP: who is let in, and which headers must agree with the body.

use alloc::{format, string::String};

use base64::{Engine, prelude::BASE64_STANDARD};
use subtle::ConstantTimeEq;
use url::Url;

use super::{
    message::{Code, Failure, Request},
    session,
    version::Version,
};
use crate::{
    boundary::HttpHead,
    engine::{hash::Hash, limits::REQUEST_BYTES, settings::HttpAccess},
    search::is_loopback,
};

pub const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";

/// A status code, and the error that goes in the body.
pub struct Refusal(pub u16, pub Failure);

pub fn refuse(status: u16, why: impl Into<String>) -> Refusal {
    Refusal(status, Code::InvalidRequest.because(why))
}

impl HttpHead {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.trim())
    }

    pub(super) fn accepts(&self, media_type: &str) -> bool {
        let family = media_type.split('/').next().unwrap_or_default();
        let ranges =
            self.headers.iter().filter(|(name, _)| name == "accept").flat_map(|(_, value)| value.split(','));
        let matches =
            |range: &str| [media_type, &format!("{family}/*"), "*/*"].contains(&essence(range).as_str());
        self.header("accept").is_none() || ranges.into_iter().any(matches)
    }

    /// A version header that is no legacy date makes the request modern, whatever its body says.
    pub(super) fn claims_modern(&self) -> bool {
        self.header(VERSION_HEADER).is_some_and(|date| !Version::parse(date).is_some_and(Version::is_legacy))
    }
}

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The checks that need no body.
pub fn check_head(head: &HttpHead, access: &HttpAccess) -> Result<(), Refusal> {
    let is_allowed = |host: &str| access.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host));
    let is_ours = |url: &str| {
        is_loopback(url) || Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_allowed))
    };
    if !head.header("host").is_some_and(|host| is_ours(&format!("http://{host}"))) {
        return Err(refuse(403, "Forbidden: unknown Host; start the server with `--allow-host NAME`"));
    }
    if !head.header("origin").is_none_or(is_ours) {
        return Err(refuse(403, "Forbidden: foreign Origin; start the server with `--allow-host NAME`"));
    }
    if access.token.as_ref().is_some_and(|token| !bears(head, token)) {
        return Err(refuse(401, "Unauthorized: send the server's token as `Authorization: Bearer <token>`"));
    }
    if head.path.trim_end_matches('/') != "/mcp" {
        return Err(refuse(404, "Not found: the endpoint is /mcp"));
    }
    let length = head.header("content-length").and_then(|length| length.parse::<u64>().ok());
    match head.method.as_str() {
        "DELETE" if !head.claims_modern() => Ok(()),
        "POST" if length > Some(REQUEST_BYTES as u64) => Err(refuse(
            413,
            format!(
                "Too large: a body may hold {REQUEST_BYTES} bytes; store large content with `cairn cas add <path>`"
            ),
        )),
        "POST" if head.header("content-type").map(essence).as_deref() != Some("application/json") => {
            Err(refuse(415, "Unsupported media type: send `Content-Type: application/json`"))
        }
        "POST" if !head.accepts("application/json") => {
            Err(refuse(406, "Not acceptable: send `Accept: application/json, text/event-stream`"))
        }
        "POST" => Ok(()),
        _ => Err(refuse(405, "Method not allowed: send messages by POST")),
    }
}

/// Comparing hashes keeps the token's length secret too.
pub fn bears(head: &HttpHead, token: &str) -> bool {
    let (scheme, given) =
        head.header("authorization").and_then(|value| value.split_once(' ')).unwrap_or_default();
    let is_equal = Hash::of(given.trim().as_bytes()).0.ct_eq(&Hash::of(token.as_bytes()).0);
    scheme.eq_ignore_ascii_case("bearer") && is_equal.into()
}

/// From 2026-07-28 on, headers repeat parts of the body for proxies to route by.
pub fn check_modern(head: &HttpHead, request: &Request) -> Result<(), Failure> {
    let expect = |name: &str, body: &str| match head.header(&name.to_ascii_lowercase()) {
        Some(header) if decode_header(header).as_deref() == Some(body) => Ok(()),
        _ => Err(Code::HeaderMismatch
            .because(format!("Header mismatch: `{name}` must be present and equal the body's `{body}`"))),
    };
    let version = session::claimed_version(request)?;
    expect("MCP-Protocol-Version", version)?;
    session::supported(version)?;
    expect("Mcp-Method", &request.method)?;
    match request.method.as_str() {
        "tools/call" | "prompts/get" => expect("Mcp-Name", request.text("name")?),
        "resources/read" => expect("Mcp-Name", request.text("uri")?),
        _ => Ok(()),
    }
}

fn decode_header(value: &str) -> Option<String> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.into()),
    }
}
