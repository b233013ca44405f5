//! The commands that make, read and label stashes.

pub mod diff;
mod restore;
mod save;

use cairn_core::internal::{DropStash, Info, List, ListRemote, Manifest, Summary, Tag, Ttl};
use clap::{Args, Subcommand};

use super::{
    Result, Session, succeed_if,
    terminal::{count, lines, size, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Snapshot a file or directory as a stash
    Save(save::Save),
    /// List stashes, newest first
    #[command(after_help = "Example: cairn list --tag ci --since 7d")]
    List(Filter),
    /// Show a stash and its files
    #[command(after_help = "Example: cairn info latest --prefix src/")]
    Info {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// Only the paths that begin so
        #[arg(long)]
        prefix: Option<String>,
    },
    /// Compare a stash with a directory or another stash
    Diff(diff::Compare),
    /// Write a stash's files into a directory
    Restore(restore::Restore),
    /// Add tags to a stash or remove them
    #[command(after_help = "Example: cairn tag latest --add keep")]
    Tag {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// Tags to add
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        add: Vec<String>,
        /// Tags to remove
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        remove: Vec<String>,
    },
    /// Set or clear when a stash expires
    #[command(after_help = "Example: cairn ttl latest 30d")]
    Ttl {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// A duration from when it was saved, or a date. None clears it
        #[arg(allow_hyphen_values = true)]
        ttl: Option<String>,
    },
    /// Delete a stash for good
    #[command(after_help = "Example: cairn drop logs_20270131 --force")]
    Drop {
        /// An id, or the start of one
        id: String,
        /// Confirm it
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only those with all of these tags
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// Only those from this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only those made within a duration, or since a date
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// At most this many
    #[arg(long, default_value_t, hide_default_value = true)]
    limit: u32,
    /// Also those that have expired
    #[arg(long)]
    include_expired: bool,
    /// Only those of the project that the current directory is in
    #[arg(long)]
    here: bool,
    /// List what a remote holds
    #[arg(long)]
    remote: Option<String>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Save(save) => save.run(session),
            Self::List(filter) => filter.run(session),
            Self::Info { id, prefix } => session
                .present(
                    Info { stash_id: id, prefix: prefix.unwrap_or_default(), cursor: String::new() },
                    describe,
                )
                .map(drop),
            Self::Diff(compare) => compare.run(session),
            Self::Restore(restore) => restore.run(session),
            Self::Tag { id, add, remove } => {
                session.present(Tag { stash_id: id, add, remove }, |result| lines(&result.tags)).map(drop)
            }
            Self::Ttl { id, ttl } => {
                let expiry = session.run(Ttl { stash_id: id, ttl: ttl.unwrap_or_default() })?;
                let when = if expiry.expires_at.is_empty() {
                    "never expires".into()
                } else {
                    format!("expires at {}", expiry.expires_at)
                };
                session.show(&expiry, |expiry| lines([format!("{} {when}", expiry.stash_id)]))
            }
            Self::Drop { id, force } => {
                let result = session.present(DropStash { stash_id: id, force }, |result| {
                    lines([format!("Dropped {}, and freed {}.", result.stash_id, size(result.freed_bytes))])
                })?;
                result.failed.iter().for_each(|failure| session.warn(&failure.error));
                succeed_if(result.failed.is_empty())
            }
        }
    }
}

fn describe(manifest: &Manifest) -> String {
    let fields = [
        ("id", manifest.id.to_string()),
        ("name", manifest.name.clone()),
        ("created", manifest.created_at.to_string()),
        ("expires", manifest.expires_at.map(|at| at.to_string()).unwrap_or_default()),
        ("path", manifest.source_path.clone().unwrap_or_default()),
        ("tool", manifest.tool.clone()),
        ("tags", manifest.tags.join(", ")),
        ("content", format!("{}, {}", count(manifest.file_count, "file"), size(manifest.total_size))),
        ("tree", manifest.content_hash.to_string()),
    ];
    let custom = manifest.custom.iter().map(|(key, value)| (key.as_str(), value.clone()));
    let fields = fields
        .into_iter()
        .chain(custom)
        .chain(manifest.skipped.iter().map(|path| ("skipped", path.to_string())))
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| [key.into(), value]);
    let files = manifest.files.iter().map(|file| {
        format!(
            "{:>11}  {}{}",
            size(file.size),
            file.path,
            file.link.iter().map(|link| format!(" -> {link}")).collect::<String>()
        )
    });
    format!("{}\n{}", table(["", ""], fields), lines(files))
}

impl Filter {
    fn run(self, session: &mut Session) -> Result {
        let Self { tags, tool, since, limit, include_expired, here, remote } = self;
        let list = List {
            tags,
            tool: tool.unwrap_or_default(),
            since: since.unwrap_or_default(),
            limit: limit.into(),
            include_expired,
            is_here_only: here,
            ..List::default()
        };
        let summaries = match remote {
            Some(remote) => session.use_remote(&remote).and_then(|()| session.run(ListRemote(list))),
            None => session.run(list),
        }?
        .result;
        let row = |stash: &Summary| {
            let expiry = stash.expires_at.map(|at| format!("expires {}", at.strftime("%F")));
            let notes = [
                Some(stash.tags.join(",")),
                expiry,
                stash.secrets_found.as_ref().map(|found| format!("secrets: {found}")),
            ];
            let notes =
                Vec::from_iter(notes.into_iter().flatten().filter(|note| !note.is_empty())).join("; ");
            [
                stash.id.to_string(),
                stash.created_at.strftime("%F %H:%M").to_string(),
                stash.file_count.to_string(),
                size(stash.total_size),
                stash.source_path.clone().unwrap_or_default(),
                notes,
            ]
        };
        if summaries.is_empty() {
            session.remark("No stashes.");
        }
        session.show(&summaries, |summaries| {
            table(["ID", "SAVED (UTC)", "FILES", "SIZE", "FROM", "TAGS"], summaries.iter().map(row))
        })
    }
}
