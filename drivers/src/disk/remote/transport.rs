//! Carries object_store's requests over the HTTP client that all else uses.

use std::{env, io::Read, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::BodyExt;
use jiff::SignedDuration;
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use ureq::{Agent, Error, Timeout, http::Request};

use super::REQUESTS_AT_ONCE;
use crate::executor::{client, distrust};

/// A server's word on a body's length reserves no more than this.
const RESERVED_BYTES: u64 = 64 << 20;

/// A failure that waiting does not mend. It names its own way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untrusted(String);

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let duration =
            |key| Duration::try_from(options.get_config_value(&key)?.parse::<SignedDuration>().ok()?).ok();
        let config = client()
            .https_only(options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() != Some("true"))
            .timeout_connect(duration(ClientConfigKey::ConnectTimeout))
            .timeout_global(duration(ClientConfigKey::Timeout))
            .max_idle_connections(REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(REQUESTS_AT_ONCE);
        Ok(HttpClient::new(Transport(config.build().into())))
    }
}

#[derive(Debug)]
struct Transport(Agent);

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let (agent, request) = (self.0.clone(), Request::from_parts(head, body.collect().await?.to_bytes()));
        let exchanged = tokio::task::spawn_blocking(move || exchange(&agent, request)).await;
        exchanged.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?.map_err(classify)
    }
}

fn exchange(agent: &Agent, request: Request<Bytes>) -> Result<HttpResponse, Error> {
    let (head, body) = request.into_parts();
    let proxy =
        agent.config().proxy().filter(|_| has_proxy(head.uri.scheme_str().unwrap_or_default())).cloned();
    let response = if head.method.is_safe() {
        agent.run(agent.configure_request(Request::from_parts(head, ())).proxy(proxy).build())
    } else {
        agent.run(agent.configure_request(Request::from_parts(head, &body[..])).proxy(proxy).build())
    };
    let (head, body) = response?.into_parts();
    let mut bytes = Vec::with_capacity(body.content_length().unwrap_or(0).min(RESERVED_BYTES) as usize);
    body.into_reader().read_to_end(&mut bytes)?;
    Ok(HttpResponse::from_parts(head, bytes.into()))
}

/// ureq would send plain HTTP, as to a server in the office, through the proxy that is meant for HTTPS.
fn has_proxy(scheme: &str) -> bool {
    let names = [format!("{scheme}_proxy"), "all_proxy".into()];
    names.iter().any(|name| env::var_os(name).or_else(|| env::var_os(name.to_uppercase())).is_some())
}

/// The kind decides whether object_store tries again.
fn classify(error: Error) -> HttpError {
    if let Some(advice) = distrust(&error) {
        return HttpError::new(HttpErrorKind::Unknown, Untrusted(advice));
    }
    let kind = match error {
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::ConnectProxyFailed(_)
        | Error::Timeout(Timeout::Resolve | Timeout::Connect) => HttpErrorKind::Connect,
        Error::Timeout(_) => HttpErrorKind::Timeout,
        // Nothing on a remote is ever changed, so any request may be sent twice.
        Error::Io(_) => HttpErrorKind::Request,
        _ => HttpErrorKind::Unknown,
    };
    HttpError::new(kind, error)
}
