//! What the person who starts the engine has decided.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use super::{hash::HashFunction, limits::REQUESTS_IN_FLIGHT, path::RelPath, tuning::Tuning};

/// The engine's configuration. Every path in it starts at `/`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The function for a store that does not exist yet.
    pub hash: HashFunction,
    /// The directories that path arguments may name. Root `n` is [`Base::Root(n)`](crate::effect::Base).
    pub roots: Vec<Root>,
    /// Directories that no path argument may name, enter or contain: the store and the configuration.
    pub protected: Vec<RelPath>,
    /// Where [`Base::Temp`](crate::effect::Base) is.
    pub temp: RelPath,
    /// What a leading `~/` stands for.
    pub home: Option<RelPath>,
    /// The families of tools on offer.
    pub families: Vec<Family>,
    /// Offer nothing that writes, and leave the store untouched.
    pub read_only: bool,
    /// Keep `$ref`, `$defs` and `anyOf` out of schemas.
    pub plain_schemas: bool,
    /// Reply in short plain text, and offer the tools of a day's work beside those of `families`.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub brief: bool,
    /// Let lists, searches and names reach every project of the store.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub all_projects: bool,
    /// The hosts that `cas_add` may download from.
    pub allowed_hosts: Vec<String>,
    /// What turns text into vectors, for semantic search.
    pub embedder: Option<Embedder>,
    /// Send content to an embedder on another machine even if the secret scan has flagged it.
    pub allow_remote_secrets: bool,
    /// Who may use the HTTP transport.
    #[serde(skip)]
    pub http: HttpAccess,
    /// Requests served at once on one connection.
    #[serde(skip)]
    pub concurrent_requests: usize,
    /// Threads that carry out bulk effects, which sets how many are kept in flight.
    #[serde(skip)]
    pub workers: usize,
    #[doc(hidden)]
    #[serde(skip)]
    pub tuning: Tuning,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hash: HashFunction::default(),
            roots: Vec::new(),
            protected: Vec::new(),
            temp: RelPath::default().child("tmp"),
            home: None,
            families: Vec::from([Family::Cas, Family::Evo, Family::Stash, Family::Timeline]),
            read_only: false,
            plain_schemas: false,
            brief: false,
            all_projects: false,
            allowed_hosts: Vec::new(),
            embedder: None,
            allow_remote_secrets: false,
            http: HttpAccess::default(),
            concurrent_requests: REQUESTS_IN_FLIGHT,
            workers: 2,
            tuning: Tuning::default(),
        }
    }
}

/// A granted directory, under both of its spellings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// As the person gave it.
    pub given: RelPath,
    /// With symlinks resolved.
    pub real: RelPath,
}

/// A group of tools that is switched on or off together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// `cas_*`: blobs.
    Cas,
    /// `evo_*`: revision histories.
    Evo,
    /// `fcheap_*`: directory snapshots.
    Stash,
    /// `timeline_*`: what each turn changed, and taking it back.
    Timeline,
}

/// The checks on an HTTP request. Loopback names are always allowed as hosts and origins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpAccess {
    /// The bearer token. Without one, every request is let in.
    pub token: Option<String>,
    /// Further names that the `Host` and `Origin` headers may hold.
    pub hosts: Vec<String>,
}

/// A model that turns text into vectors, and where it runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "provider", rename_all = "lowercase")]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Embedder {
    /// In this process. `model` is a name on the Hugging Face hub, or a folder.
    Local { model: String },
    /// An Ollama server, by its base URL.
    Ollama { model: String, url: String },
    /// A server with OpenAI's interface, by its base URL.
    OpenAi { model: String, url: String },
}
