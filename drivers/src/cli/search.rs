//! The commands that index and search, the manual included.

use std::path::PathBuf;

use cairn_core::internal::{Analyze, Connect, Docs, DocsAction, Mode, Search};
use clap::{Args, Subcommand};

use super::{Result, Session, machine, succeed_if, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Index a stash, so that search finds what is in it
    #[command(after_help = "Example: cairn analyze latest --query timeout")]
    Analyze {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// Also search it for these words
        #[arg(long, allow_hyphen_values = true)]
        query: Option<String>,
    },
    /// Find the stash, file and line where something appears
    #[command(after_help = "Example: cairn search 'connection refused' --limit 5")]
    Search {
        /// Plain words: an error message, an identifier, a path or a question
        #[arg(required = true)]
        query: Vec<String>,
        /// Only this stash
        #[arg(long, value_name = "ID")]
        stash: Option<String>,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Rank the source files most likely at fault for a stash's evidence
    #[command(after_help = "Example: cairn connect latest ~/project")]
    Connect {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// The source code
        dir: PathBuf,
        /// Search for this instead of the stash's own text
        #[arg(long, allow_hyphen_values = true)]
        query: Option<String>,
        /// Index the source code afresh
        #[arg(long)]
        index: bool,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Read the manual
    #[command(after_help = "Example: cairn docs show getting-started")]
    Docs {
        /// list, show or site
        #[arg(default_value = "list", value_parser = terminal::parse_word::<DocsAction>)]
        action: DocsAction,
        /// The page to show
        page: Option<String>,
    },
}

#[derive(Args)]
pub struct Ranking {
    /// At most this many hits
    #[arg(long, default_value_t, hide_default_value = true)]
    limit: u32,
    /// keyword, semantic or hybrid [default: hybrid if an embedder is set]
    #[arg(long, value_parser = terminal::parse_word::<Mode>)]
    mode: Option<Mode>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Analyze { id, query } => {
                let analyzed = session.report(Analyze { stash_id: id, query: query.unwrap_or_default() })?;
                succeed_if(analyzed.indexed.embed_error.is_none())
            }
            Self::Search { query, stash, ranking: Ranking { limit, mode } } => {
                let hits = session.run(Search {
                    query: query.join(" "),
                    limit: limit.into(),
                    mode,
                    stash_id: stash.unwrap_or_default(),
                    cursor: String::new(),
                })?;
                session.tell_as(&hits.result, &hits)
            }
            Self::Connect { id, dir, query, index, ranking: Ranking { limit, mode } } => {
                let connect = Connect {
                    stash_id: id,
                    codebase_dir: machine::argument(dir)?,
                    query: query.unwrap_or_default(),
                    limit: limit.into(),
                    index,
                    mode,
                };
                session.report(connect).map(drop)
            }
            Self::Docs { action, page } => {
                session.report(Docs { action, page: page.unwrap_or_default() }).map(drop)
            }
        }
    }
}
