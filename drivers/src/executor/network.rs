//! Outgoing HTTP.

use std::{io::Read, time::Duration};

use cairn_core::effect::{IoError, IoResult};
use ureq::{Agent, config::ConfigBuilder, typestate::AgentScope};

use super::trust;

/// A response whose body is still to be read.
pub struct Fetched {
    pub status: u16,
    pub location: Option<String>,
    pub length: Option<u64>,
    pub body: Box<dyn Read + Send>,
}

pub trait Network: Send + Sync {
    fn get(&self, url: &str, stall: Duration, total: Duration) -> IoResult<Fetched>;
}

pub struct RealNetwork;

/// It follows no redirect, since the engine decides which hosts may be reached.
pub fn client() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(trust::tls())
        .user_agent(concat!("cairn/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
}

pub fn agent(stall: Duration, total: Duration) -> Agent {
    client()
        .timeout_resolve(Some(stall))
        .timeout_connect(Some(stall))
        .timeout_per_read(Some(stall))
        .timeout_global(Some(total))
        .build()
        .into()
}

pub fn explain(error: &ureq::Error) -> String {
    trust::distrust(error).unwrap_or_else(|| error.to_string())
}

impl Network for RealNetwork {
    fn get(&self, url: &str, stall: Duration, total: Duration) -> IoResult<Fetched> {
        let response =
            agent(stall, total).get(url).call().map_err(|error| IoError::Other(explain(&error)))?;
        let (head, body) = response.into_parts();
        let location =
            head.headers.get("location").map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        Ok(Fetched {
            status: head.status.as_u16(),
            location,
            length: body.content_length(),
            body: Box::new(body.into_reader()),
        })
    }
}
