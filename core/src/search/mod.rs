//! Search: the core decides what is indexed and how hits rank, and an index behind effects scores terms.

mod analyze;
pub mod connect;
mod corpus;
mod deadline;
mod embed;
mod filter;
mod find;
mod fulltext;
mod hits;
mod indexing;
mod library;
mod owner;
mod passages;
mod reading;
mod snippet;
mod terms;
mod turns;
mod upkeep;
mod vectors;
mod words;

use alloc::string::String;

use displaydoc::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    analyze::{Indexed, analyze},
    corpus::{LastCorpora, Patience, Shortfall, Unsearched},
    embed::{EmbedderState, is_loopback, probe as probe_embedder},
    filter::{Filter, PathFilter},
    find::{SearchResult, find},
    hits::{Hit, Origin},
    turns::TurnPart,
    upkeep::{erase, erase_outdated, erase_project, forget_dropped, index_bytes, purge},
    vectors::VectorMirrors,
};
use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        task::Context,
    },
    kept::KeptError,
    runs::RunError,
    snapshot::{directory::FileError, tree::TreeError},
    stash::StashError,
    timeline::TimelineError,
};

#[derive(Debug, Display)]
pub enum SearchError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("{0}")]
    Kept(KeptError),
    #[displaydoc("the search index failed: {0}; `cairn verify --repair` resets it")]
    Index(IoError),
    #[displaydoc(
        "the search index is out of date, and a server with --read-only cannot add to it; start it without, or run `cairn search --wait WORDS` in the project"
    )]
    ReadOnly,
    #[displaydoc("no embedder is set; `cairn config set embedder local` turns one on")]
    NoEmbedder,
    #[displaydoc("nothing is embedded with this model yet; fcheap_analyze does that")]
    NoVectors,
    #[displaydoc("the embedder failed: {0}")]
    Embedder(IoError),
    #[displaydoc("the embedder's server asks for no request in the next {0} seconds; try again after that")]
    EmbedderBusy(u64),
    #[displaydoc("the query holds nothing that the model can read")]
    BlankQuery,
    #[displaydoc(
        "the secret scan flagged this content, and the embedder is on another machine, so nothing was sent; use a local embedder, or set `allow_remote_secrets`"
    )]
    Guarded,
    #[displaydoc("the evidence holds no text to search the codebase for; give a `query`")]
    NoEvidence,
    #[displaydoc("the evidence is large and not plain text; `cairn save` it, and connect that stash")]
    PackedInput,
}

wraps!(SearchError: Stash(StashError, IoError, Error, FileError, TreeError), Kept(KeptError, RunError, TimelineError));

impl SearchError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Kept(error) => error.kind(),
            Self::Index(cause) | Self::Embedder(cause) => cause.into(),
            Self::EmbedderBusy(_) => ErrorKind::Io,
            Self::BlankQuery | Self::PackedInput => ErrorKind::Invalid,
            Self::ReadOnly | Self::NoEmbedder | Self::Guarded => ErrorKind::Refused,
            Self::NoVectors | Self::NoEvidence => ErrorKind::NotFound,
        }
    }
}

type Result<T> = core::result::Result<T, SearchError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Keyword,
    Semantic,
    Hybrid,
}

pub struct Query<'a> {
    pub text: &'a str,
    pub limit: usize,
    pub mode: Option<Mode>,
}

impl Query<'_> {
    fn mode(&self, cx: &Context) -> Mode {
        self.mode.unwrap_or(if cx.settings().embedder.is_some() { Mode::Hybrid } else { Mode::Keyword })
    }
}

/// Sums of floats differ in their last digits with the order of an index's segments.
fn rounded(score: f32) -> f64 {
    (f64::from(score) * 1e4 + 0.5) as i64 as f64 / 1e4
}

/// What a place in one ranking, counted from 0, adds in reciprocal rank fusion. The first adds 1.
fn fused(rank: usize) -> f32 {
    const DAMPING: f32 = 60.0;
    (DAMPING + 1.0) / (DAMPING + 1.0 + rank as f32)
}

fn keywords_only(why: &SearchError) -> String {
    alloc::format!("Searched by keyword only, because {why}.")
}
