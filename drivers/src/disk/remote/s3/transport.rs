//! Carries object_store's requests over the HTTP client that all else uses.

use std::{io::Read, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::BodyExt;
use jiff::SignedDuration;
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use ureq::{
    Agent, Error, Proxy, Timeout,
    http::{Request, Response},
};

use super::{REQUESTS_AT_ONCE, Refusal, Variables, refusal};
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
        let config = client()
            .https_only(options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() != Some("true"))
            .timeout_connect(duration(ClientConfigKey::ConnectTimeout))
            .timeout_global(duration(ClientConfigKey::Timeout))
            .max_idle_connections(REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(REQUESTS_AT_ONCE);
        Ok(HttpClient::new(Transport { agent: config.build().into(), proxies: self.clone() }))
    }
}

#[derive(Debug)]
struct Transport {
    agent: Agent,
    proxies: Connector,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let (agent, method) = (self.agent.clone(), head.method.clone());
        let is_plain = head.uri.scheme_str() == Some("http");
        let proxy = if is_plain { self.proxies.http_proxy.clone() } else { self.proxies.https_proxy.clone() };
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let exchanged = tokio::task::spawn_blocking(move || exchange(&agent, proxy, request)).await;
        let response =
            exchanged.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?.map_err(classify)?;
        match refusal::of(&method, &response) {
            Some(refusal) => Err(HttpError::new(HttpErrorKind::Unknown, refusal)),
            None => Ok(response.map(Into::into)),
        }
    }
}

fn exchange(
    agent: &Agent,
    proxy: Option<Proxy>,
    request: Request<Bytes>,
) -> Result<Response<Vec<u8>>, Error> {
    let (head, body) = request.into_parts();
    let response = if head.method.is_safe() || head.method == "DELETE" {
        agent.run(agent.configure_request(Request::from_parts(head, ())).proxy(proxy).build())
    } else {
        agent.run(agent.configure_request(Request::from_parts(head, &body[..])).proxy(proxy).build())
    };
    let (head, body) = response?.into_parts();
    let mut bytes = Vec::with_capacity(body.content_length().unwrap_or(0).min(RESERVED_BYTES) as usize);
    body.into_reader().read_to_end(&mut bytes)?;
    Ok(Response::from_parts(head, bytes))
}

/// The kind decides whether object_store tries again.
fn classify(error: Error) -> HttpError {
    if let Some(advice) = distrust(&error) {
        return HttpError::new(HttpErrorKind::Unknown, Refusal(advice));
    }
    let kind = match error {
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::ConnectProxyFailed(_)
        | Error::Timeout(Timeout::Resolve | Timeout::Connect) => HttpErrorKind::Connect,
        Error::Timeout(_) => HttpErrorKind::Timeout,
        // No name on a remote is ever used for other content, so any request may be sent twice.
        Error::Io(_) => HttpErrorKind::Request,
        _ => HttpErrorKind::Unknown,
    };
    HttpError::new(kind, error)
}
