//! Reaching a URL, on the hosts that the person has allowed and no others.

use alloc::string::{String, ToString};
use core::time::Duration;

use displaydoc::Display;
use url::Url;

use crate::engine::{
    effect::{IoError, Source, ask},
    error::{Error, ErrorKind, wraps},
    limits::{DOWNLOAD_BYTES, DOWNLOAD_REDIRECTS, DOWNLOAD_SECONDS, DOWNLOAD_STALL_SECONDS},
    task::{Context, Held},
};

#[derive(Debug, Display)]
pub enum DownloadError {
    #[displaydoc("invalid arguments: `type` url is off; start the server with `--allow-url HOST`")]
    Off,
    #[displaydoc("not an http or https URL: {0}")]
    InvalidUrl(String),
    #[displaydoc("{0} is not an allowed host; start the server with `--allow-url {0}`")]
    HostNotAllowed(String),
    #[displaydoc("the download failed: {0}")]
    Failed(IoError),
    #[displaydoc("the download failed: the server answered with status {0}")]
    Status(u16),
    #[displaydoc("the download failed: more than {DOWNLOAD_REDIRECTS} redirects")]
    TooManyRedirects,
    #[displaydoc("{0}")]
    TooLarge(Error),
}

wraps!(DownloadError: Failed(IoError));

impl DownloadError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Failed(cause) => cause.into(),
            Self::Status(_) | Self::TooManyRedirects => ErrorKind::Io,
            Self::Off | Self::HostNotAllowed(_) => ErrorKind::Refused,
            Self::InvalidUrl(_) | Self::TooLarge(_) => ErrorKind::Invalid,
        }
    }
}

/// A response's body, which is closed when this is dropped.
pub struct Body {
    pub source: Source,
    _open: Held,
}

pub async fn start(cx: &Context, url: &str) -> Result<Body, DownloadError> {
    let allowed = &cx.settings().allowed_hosts;
    if allowed.is_empty() {
        return Err(DownloadError::Off);
    }
    let mut url = Url::parse(url.trim()).map_err(|_| DownloadError::InvalidUrl(url.into()))?;
    let began = cx.now().await?;
    for _ in 0..=DOWNLOAD_REDIRECTS {
        check(&url, allowed)?;
        let spent = Duration::try_from(cx.now().await?.duration_since(began)).unwrap_or_default();
        let total = Duration::from_secs(DOWNLOAD_SECONDS).saturating_sub(spent);
        let stall = Duration::from_secs(DOWNLOAD_STALL_SECONDS);
        let response = cx.ask(ask::Download { url: url.to_string(), stall, total }).await??;
        let body = Body { source: Source::Body(response.body), _open: cx.hold(response.body) };
        match (response.status, response.location) {
            (200, _) if response.length > Some(DOWNLOAD_BYTES) => {
                return Err(DownloadError::TooLarge(Error::DownloadTooLarge));
            }
            (200, _) => return Ok(body),
            (301..=303 | 307 | 308, Some(next)) => {
                url = url.join(&next).map_err(|_| DownloadError::InvalidUrl(next))?
            }
            (status, _) => return Err(DownloadError::Status(status)),
        }
    }
    Err(DownloadError::TooManyRedirects)
}

/// An allowed `host` has any port, and `host:port` only that one.
fn check(url: &Url, allowed: &[String]) -> Result<(), DownloadError> {
    let ("http" | "https", Some(host), Some(port)) =
        (url.scheme(), url.host_str(), url.port_or_known_default())
    else {
        return Err(DownloadError::InvalidUrl(url.to_string()));
    };
    let with_port = alloc::format!("{host}:{port}");
    let is_allowed =
        allowed.iter().any(|name| name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&with_port));
    if is_allowed { Ok(()) } else { Err(DownloadError::HostNotAllowed(host.into())) }
}
