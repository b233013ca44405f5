//! Telling the eras apart: which revision of the protocol a request speaks.

use alloc::format;

use serde_json::{Value, json};

use super::{
    message::{Code, Failure, Request},
    version::Version,
};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// The handshake of the revisions before 2026-07-28. Later requests neither read nor change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Session {
    #[default]
    New,
    Open(Version),
}

impl Session {
    /// The revision for a reply to something that names none.
    pub fn version(self) -> Version {
        match self {
            Self::New => Version::NEWEST_LEGACY,
            Self::Open(version) => version,
        }
    }

    /// The revision that `request` is served in. An `initialize` opens the session.
    pub fn admit(&mut self, request: &Request) -> Result<Version, Failure> {
        if is_modern(request) {
            return supported(claimed_version(request)?);
        }
        match (*self, request.method.as_str()) {
            (Self::New, "initialize") => {
                let offer =
                    Version::parse(request.text("protocolVersion")?).filter(|offer| offer.is_legacy());
                *self = Self::Open(offer.unwrap_or(Version::NEWEST_LEGACY));
                Ok(self.version())
            }
            (Self::Open(_), "initialize") => {
                Err(Code::InvalidRequest.because("Invalid Request: already initialized"))
            }
            (Self::Open(_), _) | (Self::New, "ping") => Ok(self.version()),
            (Self::New, _) => Err(Code::InvalidParams.because(format!(
                "Server not initialized: send `initialize` first, or put `{VERSION_KEY}` in `_meta`"
            ))),
        }
    }
}

pub fn is_modern(request: &Request) -> bool {
    request.method == "server/discover" || request.meta(VERSION_KEY).is_some()
}

/// The version in a request's `_meta`, if all that must be there is.
pub fn claimed_version(request: &Request) -> Result<&str, Failure> {
    let missing = |key| Code::InvalidParams.because(format!("Invalid params: `_meta` needs `{key}`"));
    let version = request.meta(VERSION_KEY).and_then(Value::as_str).ok_or_else(|| missing(VERSION_KEY))?;
    request
        .meta(CAPABILITIES_KEY)
        .filter(|value| value.is_object())
        .ok_or_else(|| missing(CAPABILITIES_KEY))?;
    Ok(version)
}

/// A request that carries its own version is in the stateless style, whichever date it names.
pub fn supported(requested: &str) -> Result<Version, Failure> {
    Version::parse(requested).map(|_| Version::July2026).ok_or_else(|| {
        let data = json!({ "supported": Version::ALL.map(Version::date), "requested": requested });
        Code::UnsupportedVersion.because("Unsupported protocol version").with(data)
    })
}

/// From the handshake, or from any request that needs none.
pub fn client_name(request: &Request) -> Option<&str> {
    const NAME_BYTES: usize = 40;
    let name = request.meta(CLIENT_KEY).or(request.params.get("clientInfo"))?.get("name")?.as_str()?;
    Some(&name[..name.floor_char_boundary(NAME_BYTES)])
}
