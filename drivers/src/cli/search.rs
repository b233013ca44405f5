//! The commands that index and search, the manual included.

use std::path::PathBuf;

use cairn_core::internal::{Analyze, Connect, Docs, DocsAction, Hit, Manual, Mode, Search};
use clap::{Args, Subcommand};

use super::{
    Result, Session, machine, succeed_if,
    terminal::{self, count, lines, plain},
};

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
                let analyzed = session
                    .present(Analyze { stash_id: id, query: query.unwrap_or_default() }, |analyzed| {
                        listed(analyzed.search_results.iter().flatten(), false)
                    })?;
                session.remark(format!("Indexed {}.", count(analyzed.indexed.files_indexed, "document")));
                analyzed
                    .indexed
                    .embed_error
                    .iter()
                    .chain(&analyzed.search_error)
                    .for_each(|warning| session.warn(warning));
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
                match &hits.warning {
                    Some(warning) => session.warn(warning),
                    None if hits.result.is_empty() => session.remark("Nothing found."),
                    None => {}
                }
                session.show(&hits.result, |hits| listed(hits, true))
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
                session
                    .present(connect, |connected| listed(&connected.matches, false))?
                    .warning
                    .iter()
                    .for_each(|warning| session.warn(warning));
                Ok(())
            }
            Self::Docs { action, page } => {
                let shown =
                    session.present(Docs { action, page: page.unwrap_or_default() }, |manual| match manual {
                        Manual::Pages { pages, .. } => lines(pages),
                        Manual::Page { content, .. } => (*content).into(),
                        Manual::Site { url, local, local_requirement } => {
                            format!("`{local}` serves it at {url}. That needs {local_requirement}.\n")
                        }
                    });
                shown.map(drop)
            }
        }
    }
}

fn listed<'a>(hits: impl IntoIterator<Item = &'a Hit>, names_stash: bool) -> String {
    let entry = |hit: &Hit| {
        let line: String = hit.line.iter().map(|line| format!(":{line}")).collect();
        let stash = if names_stash { format!("  in {}", hit.stash_id) } else { String::new() };
        let text = Vec::from_iter(hit.text.split_whitespace()).join(" ");
        format!(
            "{}\n    {}\n",
            plain(format_args!("{}{line}  ({:.2}){stash}", hit.file, hit.score)),
            plain(text)
        )
    };
    hits.into_iter().map(entry).collect()
}
