//! Carries object_store's requests over the HTTP client that all else uses.

use std::{
    io::Read,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::BodyExt;
use jiff::SignedDuration;
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use ureq::{
    Agent, Error, Proxy,
    http::{Request, Response, StatusCode},
};

use super::{
    REQUESTS_AT_ONCE, Refusal, Variables,
    patience::{Next, Outdated, Server, Tries, stall},
    refusal,
};
use crate::executor::{client, distrust};

/// A server's word on a body's length reserves no more than this.
const RESERVED_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Connector {
    http_proxy: Option<Proxy>,
    https_proxy: Option<Proxy>,
}

impl Connector {
    pub fn new(variables: &Variables) -> Result<Self, Refusal> {
        Ok(Self { http_proxy: proxy(variables, "http")?, https_proxy: proxy(variables, "https")? })
    }
}

/// ureq by itself would send plain HTTP, as to a server in the office, through the proxy that is meant for HTTPS.
fn proxy(variables: &Variables, scheme: &str) -> Result<Option<Proxy>, Refusal> {
    let in_either_case = |name: &str| variables.get(name).or(variables.get(&name.to_uppercase()));
    let address = variables
        .get("AWS_PROXY_URL")
        .or(in_either_case(&format!("{scheme}_proxy")))
        .or(in_either_case("all_proxy"));
    let with_exceptions = |address| {
        let parsed = Proxy::new(address)?;
        let mut builder = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
        builder = parsed.username().into_iter().fold(builder, |builder, name| builder.username(name));
        builder = parsed.password().into_iter().fold(builder, |builder, password| builder.password(password));
        let lists = [variables.get("AWS_PROXY_EXCLUDES"), in_either_case("no_proxy")].into_iter().flatten();
        lists
            .flat_map(|list| list.split(','))
            .fold(builder, |builder, host| builder.no_proxy(host.trim()))
            .build()
    };
    let invalid = |_| {
        Refusal(format!(
            "the proxy for {scheme} is no address such as http://proxy:3128; check AWS_PROXY_URL and {}_PROXY",
            scheme.to_uppercase()
        ))
    };
    address.map(with_exceptions).transpose().map_err(invalid)
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let duration =
            |key| Duration::try_from(options.get_config_value(&key)?.parse::<SignedDuration>().ok()?).ok();
        let silence = duration(ClientConfigKey::Timeout);
        let config = client()
            .https_only(options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() != Some("true"))
            .timeout_connect(duration(ClientConfigKey::ConnectTimeout))
            .timeout_resolve(silence)
            .max_idle_connections(REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(REQUESTS_AT_ONCE);
        Ok(HttpClient::new(Transport {
            agent: config.build().into(),
            proxies: self.clone(),
            silence,
            server: Server::default(),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    agent: Agent,
    proxies: Connector,
    /// How long a request that sends nothing may hear nothing.
    silence: Option<Duration>,
    server: Server,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let (request, mut tries) =
            (Request::from_parts(head, body.collect().await?.to_bytes()), Tries::new(&self.server));
        let stall = self.silence.map(|usual| stall(usual, request.body().len()));
        let outcome = loop {
            let (began, outcome) = (Instant::now(), self.try_once(request.clone(), stall).await?);
            if !may_pass(&outcome) {
                tries.note_answer();
                break outcome;
            }
            let stalled_for = if matches!(outcome, Err(Error::Timeout(_))) {
                stall.unwrap_or_default()
            } else {
                Duration::ZERO
            };
            match tries.note_failure(began.elapsed().saturating_sub(stalled_for)) {
                Next::Wait(pause) => tokio::time::sleep(pause).await,
                Next::SignAgain => return Err(HttpError::new(HttpErrorKind::Unknown, Outdated)),
                Next::GiveUp => break outcome,
            }
        };
        let response = outcome.map_err(|error| match distrust(&error) {
            Some(advice) => HttpError::new(HttpErrorKind::Unknown, Refusal(advice)),
            None => HttpError::new(HttpErrorKind::Unknown, error),
        })?;
        match refusal::of(request.method(), &response) {
            Some(refusal) => Err(HttpError::new(HttpErrorKind::Unknown, refusal)),
            None => Ok(response.map(Into::into)),
        }
    }
}

type Outcome = Result<Response<Vec<u8>>, Error>;

impl Transport {
    async fn try_once(&self, request: Request<Bytes>, stall: Option<Duration>) -> Result<Outcome, HttpError> {
        let is_plain = request.uri().scheme_str() == Some("http");
        let proxy = if is_plain { self.proxies.http_proxy.clone() } else { self.proxies.https_proxy.clone() };
        let agent = self.agent.clone();
        let exchanged = tokio::task::spawn_blocking(move || exchange(&agent, proxy, stall, request));
        exchanged.await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}

fn exchange(
    agent: &Agent,
    proxy: Option<Proxy>,
    stall: Option<Duration>,
    request: Request<Bytes>,
) -> Outcome {
    let (head, body) = request.into_parts();
    let configured = agent.configure_request(Request::from_parts(head, ())).proxy(proxy);
    let request = configured.timeout_per_read(stall).timeout_per_write(stall).build();
    let has_body = !request.method().is_safe() && request.method() != "DELETE";
    let response = if has_body { agent.run(request.map(|()| &body[..])) } else { agent.run(request) };
    let (head, body) = response?.into_parts();
    let mut bytes = Vec::with_capacity(body.content_length().unwrap_or(0).min(RESERVED_BYTES) as usize);
    body.into_reader().read_to_end(&mut bytes)?;
    Ok(Response::from_parts(head, bytes))
}

/// Whether it is a failure that may pass. No name on a remote is ever used for other content, so any request may be sent
/// twice.
fn may_pass(outcome: &Outcome) -> bool {
    match outcome {
        Ok(response) => match response.status() {
            StatusCode::NOT_IMPLEMENTED => false,
            StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::BAD_REQUEST => {
                String::from_utf8_lossy(response.body()).contains("<Code>RequestTimeout<")
            }
            status => status.is_server_error(),
        },
        Err(error) if distrust(error).is_some() => false,
        Err(error) => matches!(
            error,
            Error::HostNotFound
                | Error::ConnectionFailed
                | Error::ConnectProxyFailed(_)
                | Error::Timeout(_)
                | Error::Io(_)
        ),
    }
}
