//! The commands that index and search, the manual included.

use std::{num::NonZeroUsize, path::PathBuf};

use cairn_core::internal::{Analyze, Connect, Docs, DocsAction, KeptKind, LogSource, Mode, PathKind, Search};
use clap::{Args, Subcommand};

use super::{Result, Session, machine, operand, succeed_if, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// Index all of a stash now, and embed it if an embedder is set
    #[command(after_help = "Example: cairn analyze latest --query timeout")]
    Analyze {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// Also search it for these words
        #[arg(long, allow_hyphen_values = true)]
        query: Option<String>,
    },
    /// Find words in stashes, runs, blobs, notes, and what turns said and changed
    #[command(
        after_help = "Examples:\n  cairn search 'connection refused' --since 7d\n  cairn search parse_config --kind turn --here"
    )]
    Search {
        /// Plain words: an error message, an identifier, a path or a question
        #[arg(required = true)]
        query: Vec<String>,
        #[command(flatten)]
        filters: Filters,
        /// Index everything first, however long that takes
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Find the code most likely at fault for a failed run, a trace or a report
    #[command(
        after_help = "Examples:\n  cairn connect last-run\n  cairn connect crash.log ~/project\n  cairn connect --query 'sorting loses the last row'"
    )]
    Connect {
        /// A run, a stash, a hash, a file, or - for standard input
        #[arg(required_unless_present = "query")]
        id: Option<PathBuf>,
        /// The source code [default: this project]
        dir: Option<PathBuf>,
        /// Take this text as the evidence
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
pub struct Filters {
    /// Only this stash, run or checkpoint
    #[arg(long, value_name = "ID")]
    stash: Option<String>,
    /// Only these: stash, run, blob, note or turn
    #[arg(long, value_delimiter = ',', value_parser = terminal::parse_word::<KeptKind>)]
    kind: Vec<KeptKind>,
    /// Only the project that holds this directory
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Only this project
    #[arg(long, conflicts_with = "project")]
    here: bool,
    /// Only what was made within a duration such as 24h, or since a date
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only what was made before a duration ago, or before a date
    #[arg(long, value_name = "WHEN")]
    before: Option<String>,
    /// Only files whose path has this name, directory or glob in it
    #[arg(long)]
    path: Option<String>,
}

#[derive(Args)]
pub struct Ranking {
    /// At most this many hits
    #[arg(long)]
    limit: Option<NonZeroUsize>,
    /// keyword, semantic or hybrid [default: hybrid if an embedder is set]
    #[arg(long, value_parser = terminal::parse_word::<Mode>)]
    mode: Option<Mode>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Analyze { id, query } => {
                let analyzed = session.report(Analyze { stash_id: id, query })?;
                succeed_if(analyzed.indexed.embed_error.is_none())
            }
            Self::Search { query, filters, wait, ranking: Ranking { limit, mode } } => {
                let Filters { stash, kind, project, here, since, before, path } = filters;
                let project = project.or(here.then(|| ".".into())).map(machine::argument).transpose()?;
                let hits = session.run(Search {
                    query: query.join(" "),
                    limit,
                    mode,
                    stash_id: stash,
                    cursor: None,
                    kinds: kind,
                    project,
                    since,
                    before,
                    path,
                    waits: wait,
                })?;
                session.tell_as(&hits.result, &hits)
            }
            Self::Connect { id, dir, query, index, ranking: Ranking { limit, mode } } => {
                // With --query, a lone directory is the codebase.
                let (id, dir) = match (id, dir) {
                    (Some(id), None) if query.is_some() && id.is_dir() => (None, Some(id)),
                    given => given,
                };
                let codebase_dir = dir.map(machine::argument).transpose()?;
                let connect = Connect { codebase_dir, query, limit, index, mode, ..Connect::default() };
                let Some(id) = id else { return session.report(connect).map(drop) };
                let connect = match operand::open_log(session, &id)? {
                    LogSource::Input => Connect { reads_input: true, ..connect },
                    LogSource::Stored(id) => Connect { stash_id: Some(id), ..connect },
                };
                session.report(connect).map(drop).map_err(operand::explain(&id, PathKind::File))
            }
            Self::Docs { action, page } => session.report(Docs { action, page }).map(drop),
        }
    }
}
