//! `cairn evo …`.

use cairn_core::internal::{
    EvoAdd, EvoHead, EvoList, EvoLog, EvoMerge, EvoRevision, LockArgument, MergeResult,
};
use clap::{Args, Subcommand};

use super::{
    Result, Session, succeed_if,
    terminal::{self, lines, table},
};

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
        after_help = "Example: cairn evo add --parent $(cairn evo head plan) --snapshot $(cairn cas add plan.md)"
    )]
    Add(Add),
    /// Show a subject's history, newest first
    #[command(after_help = "Example: cairn evo log plan --limit 5")]
    Log {
        subject: String,
        /// At most this many
        #[arg(long, default_value_t, hide_default_value = true)]
        limit: u32,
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
        let cursor = String::new();
        match self {
            Self::List { archived } => {
                let subjects = session.run(EvoList { archived, cursor })?.result;
                session.show(&subjects, |subjects| lines(subjects))
            }
            Self::Head { subject } => {
                let heads = session.run(EvoHead { subject, cursor })?.result;
                session.show(&heads, |heads| lines(heads))
            }
            Self::Revision { hash } => terminal::print(&terminal::json(&session.run(EvoRevision { hash })?)?),
            Self::Add(Add { parents, subject, snapshot, content, archived, lock, expect_heads }) => session
                .present(
                    EvoAdd { parents, snapshot, subject, archived, lock, content, expect_heads },
                    |added| lines([added.hash]),
                )
                .map(drop),
            Self::Log { subject, limit } => {
                let log = session.run(EvoLog { subject, limit: limit.into(), cursor })?;
                let rows = log.revisions.iter().map(|revision| {
                    let marks = [
                        (log.heads.contains(&revision.hash), "head"),
                        (revision.parents.len() > 1, "merge"),
                        (revision.archived, "archived"),
                    ];
                    let marks = Vec::from_iter(
                        marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)),
                    );
                    [
                        revision.generation.to_string(),
                        revision.hash.to_string(),
                        revision.snapshot.to_string(),
                        marks.join(", "),
                    ]
                });
                session.show(&log, |_| table(["GEN", "REVISION", "SNAPSHOT", ""], rows))
            }
            Self::Merge { subject, heads } => {
                let result = session.present(EvoMerge { subject, heads }, |result| match result {
                    MergeResult::Clean { revision, .. } => lines([revision]),
                    MergeResult::Conflicted { conflicts, .. } => table(
                        ["CONFLICT IN", "MARKED TEXT"],
                        conflicts.iter().map(|conflict| {
                            [
                                conflict.path.as_ref().map_or("the text".into(), ToString::to_string),
                                conflict.marked.to_string(),
                            ]
                        }),
                    ),
                })?;
                succeed_if(matches!(result, MergeResult::Clean { .. }))
            }
        }
    }
}
