//! `cairn evo …`.

use std::num::NonZeroUsize;

use cairn_core::internal::{
    EvoAdd, EvoHead, EvoList, EvoLog, EvoMerge, EvoRevision, LockArgument, MergeResult,
};
use clap::{Args, Subcommand};

use super::{Result, Session, succeed_if, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// List the subjects that have a history
    #[command(after_help = "Example: cairn evo list --archived")]
    List {
        /// The archived ones instead
        #[arg(long)]
        archived: bool,
    },
    /// Print a subject's newest revisions
    #[command(after_help = "Example: cairn evo head plan")]
    Head { subject: String },
    /// Print one revision
    #[command(after_help = "Example: cairn evo revision $(cairn evo head plan)")]
    Revision { hash: String },
    /// Add a revision, and print its hash
    #[command(
        after_help = "Examples:\n  cairn evo add --subject plan --next --content 'Ship it' -m 'Agreed today'\n  cairn evo add --parent $(cairn evo head plan) --snapshot $(cairn cas add plan.md)"
    )]
    Add(Add),
    /// Show a subject's history, newest first
    #[command(after_help = "Example: cairn evo log plan --limit 5")]
    Log {
        subject: String,
        /// At most this many
        #[arg(long)]
        limit: Option<NonZeroUsize>,
    },
    /// Merge two heads, and print the new revision or the conflicts
    #[command(after_help = "Example: cairn evo merge plan")]
    Merge {
        subject: String,
        /// One of the two revisions [default: the heads]
        #[arg(long = "head", alias = "heads", value_name = "HASH", value_delimiter = ',')]
        heads: Vec<String>,
    },
}

#[derive(Args)]
pub struct Add {
    /// A revision that this one builds on (repeatable)
    #[arg(long = "parent", alias = "parents", value_name = "HASH", value_delimiter = ',')]
    parents: Vec<String>,
    /// Build on the subject's only head, or start the subject
    #[arg(long, conflicts_with = "parents", requires = "subject")]
    next: bool,
    /// Why, for the log
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// The history's name [default: that of the only parent]
    #[arg(long)]
    subject: Option<String>,
    /// What the revision holds [default: that of the only parent]
    #[arg(long, value_name = "HASH")]
    snapshot: Option<String>,
    /// Text to store as the snapshot
    #[arg(long, value_name = "TEXT", conflicts_with = "snapshot", allow_hyphen_values = true)]
    content: Option<String>,
    /// Mark the subject as finished
    #[arg(long)]
    archived: bool,
    /// A lock blob's hash, or a JSON object of hashes
    #[arg(long, value_parser = lock)]
    lock: Option<LockArgument>,
    /// Add only if these are the heads; with no hash, only if there are none
    #[arg(long, value_name = "HASH", num_args = 0.., value_delimiter = ',')]
    expect_heads: Option<Vec<String>>,
}

fn lock(text: &str) -> serde_json::Result<LockArgument> {
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text)
    } else {
        serde_json::from_value(text.into())
    }
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::List { archived } => {
                let subjects = session.run(EvoList { archived, cursor: None })?;
                session.tell_as(&subjects.result, &subjects)
            }
            Self::Head { subject } => {
                let heads = session.run(EvoHead { subject, cursor: None })?;
                session.tell_as(&heads.result, &heads)
            }
            Self::Revision { hash } => terminal::print(&terminal::json(&session.run(EvoRevision { hash })?)?),
            Self::Add(add) => {
                let Add { subject, snapshot, content, archived, lock, expect_heads, .. } = add;
                let parents = if add.next { None } else { Some(add.parents) };
                let message = add.message.unwrap_or_default();
                let add =
                    EvoAdd { parents, snapshot, subject, archived, lock, content, expect_heads, message };
                session.report(add).map(drop)
            }
            Self::Log { subject, limit } => session.report(EvoLog { subject, limit, cursor: None }).map(drop),
            Self::Merge { subject, heads } => {
                succeed_if(matches!(session.report(EvoMerge { subject, heads })?, MergeResult::Clean { .. }))
            }
        }
    }
}
