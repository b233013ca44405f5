//! Serving the files of `cairn ui`. They hold nothing of the store: that comes through calls, which need the token.

use alloc::{format, string::String, vec::Vec};

use bytes::Bytes;

use super::http::{Refusal, bears, refuse};
use crate::{
    boundary::HttpHead,
    engine::{settings::Settings, tuning::PageAccess},
    search::is_loopback,
};

/// Only these files can run or style anything, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub struct Document {
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

impl Document {
    fn new(media_type: &str, body: Bytes) -> Self {
        let fixed = [
            ("content-security-policy", POLICY),
            ("x-content-type-options", "nosniff"),
            ("referrer-policy", "no-referrer"),
            ("cross-origin-resource-policy", "same-origin"),
            ("cross-origin-opener-policy", "same-origin"),
            ("cache-control", "no-store"),
        ];
        let own = [
            ("content-type", format!("{media_type}; charset=utf-8")),
            ("content-length", format!("{}", body.len())),
        ];
        Self {
            headers: fixed.into_iter().map(|(name, value)| (name, value.into())).chain(own).collect(),
            body,
        }
    }
}

#[derive(Default)]
pub struct Page {
    is_code_spent: bool,
}

impl Page {
    /// `None` if the request is a call.
    pub fn serve(
        &mut self,
        head: &HttpHead,
        settings: &Settings,
        access: &PageAccess,
    ) -> Result<Option<Document>, Refusal> {
        let own_origin = format!("http://{}", head.header("host").unwrap_or_default());
        if !is_loopback(&own_origin) {
            return Err(refuse(403, "Forbidden: open the address that `cairn ui` printed"));
        }
        // Another port of this machine is another site.
        if head.header("origin").is_some_and(|origin| !origin.eq_ignore_ascii_case(&own_origin)) {
            return Err(refuse(403, "Forbidden: foreign Origin"));
        }
        match (head.method.as_str(), head.path.trim_start_matches('/')) {
            ("POST", "mcp") => Ok(None),
            ("POST", "enter") if !self.is_code_spent && bears(head, &access.entry_code) => {
                self.is_code_spent = true;
                Ok(Some(Document::new("text/plain", settings.http.token.clone().unwrap_or_default().into())))
            }
            ("POST", "enter") => Err(refuse(401, "Unauthorized: open the address that `cairn ui` printed")),
            ("GET", name) => file(access, if name.is_empty() { "index.html" } else { name }).map(Some),
            _ => Err(refuse(404, "Not found")),
        }
    }
}

fn file(access: &PageAccess, name: &str) -> Result<Document, Refusal> {
    let (_, text) = access
        .files
        .iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| refuse(404, "Not found: the page is at /"))?;
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    Ok(Document::new(media_type, Bytes::from_static(text.as_bytes())))
}
