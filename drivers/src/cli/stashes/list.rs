//! `cairn list` and `cairn drop`, which choose stashes by the same filters.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use cairn_core::internal::{DropMany, DropProject, DropRemote, DropStash, ErrorKind, List, Weighing, Which};
use clap::Args;

use crate::cli::{Result, Session, config::Config, machine, session, succeed_if};

#[derive(Args, Default, PartialEq)]
struct Filter {
    /// Only those with all of these tags
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// Only those from this tool. Undo stashes are from cairn-undo
    #[arg(long)]
    tool: Option<String>,
    /// Only those made within a duration, or since a date
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only those older than a duration, or made before a date
    #[arg(long, value_name = "WHEN")]
    before: Option<String>,
    /// At most this many, the newest first
    #[arg(long)]
    limit: Option<NonZeroUsize>,
    /// Also those that have expired
    #[arg(long)]
    include_expired: bool,
    /// Only those of the project that the current directory is in
    #[arg(long)]
    here: bool,
}

impl Filter {
    /// A variable that is not set must not turn `--tag "$TAG"` into "all".
    fn narrows(&self) -> bool {
        let given =
            Vec::from_iter([&self.tool, &self.since, &self.before].into_iter().flatten().chain(&self.tags));
        (self.here || !given.is_empty()) && given.iter().all(|value| !value.trim().is_empty())
    }
}

impl From<Filter> for List {
    fn from(Filter { tags, tool, since, before, limit, include_expired, here }: Filter) -> Self {
        Self { tags, tool, since, before, limit, include_expired, is_here_only: here, ..Self::default() }
    }
}

#[derive(Args)]
#[command(after_help = "Example: cairn list --tag ci --since 7d")]
pub struct Listing {
    #[command(flatten)]
    filter: Filter,
    /// Work out what dropping each would free, even in a large store or for --json
    #[arg(long, conflicts_with = "remote")]
    frees: bool,
    /// List what a remote holds
    #[arg(long)]
    remote: Option<String>,
    /// The same, spelled as in REMOTE:STASH
    #[arg(value_name = "REMOTE:", conflicts_with_all = ["remote", "frees"])]
    prefix: Option<String>,
}

impl Listing {
    pub fn run(self, session: &mut Session) -> Result {
        let remote = self.remote.or(self.prefix.map(|prefix| prefix.trim_end_matches(':').into()));
        remote.iter().try_for_each(|remote| session.use_remote(remote))?;
        let weighing = match (self.frees, session.is_json) {
            (true, _) => Weighing::Always,
            (false, true) => Weighing::Never,
            (false, false) => Weighing::IfQuick,
        };
        let list = List { weighing, remote: remote.clone(), ..self.filter.into() };
        let listed = session.run(list)?;
        session.tell_as(&listed.result, &listed)?;
        if remote.is_none() && listed.result.iter().any(|stash| stash.frees.is_none()) {
            session.remark("The store is large, so only --frees shows what dropping each would free.");
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn drop logs_20270131 --force\n  cairn drop --tag ci --before 30d\n  cairn drop run-3f2a9c01de --force\n  cairn drop --project ~/old-shop --force"
)]
pub struct Dropping {
    /// A stash's id, the start of one, or a run's id. In place of these, filters drop all that they match and that lacks the tag `keep`
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Erase all that the store has of this project: turns, runs, stashes, notes and blobs. See `cairn projects`
    #[arg(long, value_name = "DIR|ID", conflicts_with_all = ["ids", "Filter", "remote"])]
    project: Option<PathBuf>,
    /// Really delete. Without this, only show what would go
    #[arg(long)]
    force: bool,
    /// Drop them from this remote, for everyone, and not from the store
    #[arg(long)]
    remote: Option<String>,
}

/// A project with a store of its own may have older things in the usual one, so both are looked in.
fn drop_project(session: &mut Session, project: &Path, force: bool) -> Result {
    let (id, path) = (project.to_string_lossy().into(), machine::argument(project)?);
    let dropped = session.report(DropProject { id, path, force })?;
    let mut is_erased = force && dropped.warning.is_none();
    if let (Some(path), false) = (&dropped.project.path, session.config.is_store_given) {
        let mut stores = Config::usual_stores()?;
        stores.truncate(1);
        stores.extend(dropped.project.store.as_ref().map(PathBuf::from));
        for store in stores.into_iter().filter(|store| *store != session.config.store) {
            let mut other = session::start(&session.config.with_store(store.clone()), None)?;
            match other.run(DropProject { id: path.clone(), path: path.clone(), force }, drop) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => {
                    let dropped = outcome?;
                    is_erased &= dropped.warning.is_none();
                    session.remark(format!("And in the store {}:", store.display()));
                    if !session.is_json {
                        session.tell(&dropped)?;
                    }
                }
            }
        }
    }
    succeed_if(is_erased)
}

impl Dropping {
    pub fn run(self, session: &mut Session) -> Result {
        let Self { mut ids, filter, project, force, remote } = self;
        if let Some(project) = project {
            return drop_project(session, &project, force);
        }
        let filter = match (ids.len(), filter) {
            (0, filter) if filter.narrows() => Some(filter.into()),
            (0, _) => {
                return Err(
                    "give ids, or a filter that is not blank: --tag, --tool, --since, --before or --here"
                        .into(),
                );
            }
            (_, filter) if filter != Filter::default() => return Err("give ids or filters, not both".into()),
            (1, _) if remote.is_none() && force => {
                return session.attempt(DropStash { stash_id: ids.remove(0), force });
            }
            _ => None,
        };
        if let Some(remote) = remote {
            session.use_remote(&remote)?;
            let which = filter.map_or(Which::Ids(ids), Which::Listed);
            let is_undone =
                !session.report(DropRemote { remote, which, applies: force })?.stashes.is_empty() && !force;
            return if is_undone { Err("it cannot be undone, so it needs --force".into()) } else { Ok(()) };
        }
        let dropped = session.report(DropMany { ids, filter, force })?;
        succeed_if((force || dropped.is_empty()) && dropped.removal.failed.is_empty())
    }
}
