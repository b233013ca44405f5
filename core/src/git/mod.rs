//! Git's own files, read as git reads them. Only `plumbing` runs git, and only a `draft`, which a person asks for, runs
//! what a repository configures.

mod authors;
mod checkout;
mod config;
mod draft;
mod files;
mod index;
mod lineage;
mod parts;
mod plumbing;
mod put_back;
mod state;

use alloc::{string::String, vec::Vec};

use displaydoc::Display;

pub use self::{
    authors::{Commit, HeadLog},
    checkout::{Checkout, GitHead},
    draft::{Draft, IndexOf, Listener, Versions},
    files::{inspect, unless_absent},
    index::{Index, Staged, Standing, Tracked},
    lineage::Lineage,
    parts::Transition,
    plumbing::Plumbing,
    put_back::State,
    state::{GitFile, HEAD, Marks, Reference, References, Stash, differing, is_of_operation, set},
};
use self::{
    config::Config,
    files::{follow, read, read_rules},
};
use crate::engine::{
    effect::{Exit, IoError, IoResult, Kind, Stat, ask},
    error::wraps,
    grants::anywhere,
    limits::KIB,
    path::{RelPath, spell},
    task::Context,
};

/// A file that holds one path.
const POINTER_BYTES: usize = 8 * KIB;

/// It names no path, since these files may lie outside the grants.
#[derive(Debug, Display)]
pub enum GitError {
    #[displaydoc("one of git's files cannot be read: {0}")]
    Unreadable(IoError),
    #[displaydoc("git's index is damaged")]
    DamagedIndex,
    #[displaydoc("git's configuration has a line that cannot be parsed, or includes itself")]
    MalformedConfig,
    #[displaydoc("one of git's files of settings or ignore rules is too large")]
    TooLarge,
    #[displaydoc("git is not installed, or is not on the PATH")]
    NotInstalled,
    #[displaydoc("git says: {0}")]
    Failed(String),
    #[displaydoc("another commit was made meanwhile; try again")]
    HeadMoved,
    #[displaydoc("`git {0}` has ended with {1}{2}")]
    Ended(&'static str, Exit, String),
}

wraps!(GitError: Unreadable(IoError));

impl GitError {
    pub fn is_cancellation(&self) -> bool {
        matches!(self, Self::Unreadable(IoError::Cancelled))
    }
}

type Result<T> = core::result::Result<T, GitError>;

/// The top of the work tree that holds `real`, the status of its `.git`, and where that leads. As git does, it passes over a `.git`
/// that is no repository.
pub async fn find_top(cx: &Context, real: &RelPath) -> IoResult<Option<(RelPath, Stat, Checkout)>> {
    for (top, git) in possible_tops(cx, real).await? {
        let checkout = directories(cx, &top, &git).await?;
        if checkout.is_whole(cx).await? {
            return Ok(Some((top, git, checkout)));
        }
    }
    Ok(None)
}

/// The directories from `real` up to a ceiling that have a `.git`, each with its status.
async fn possible_tops(cx: &Context, real: &RelPath) -> IoResult<Vec<(RelPath, Stat)>> {
    let ceilings = &cx.tuning().machine.git_ceilings;
    let upwards = core::iter::successors(Some(real.clone()), |at| {
        (!at.is_empty() && !ceilings.contains(&at.parent())).then(|| at.parent())
    });
    let (tops, places): (Vec<_>, _) =
        upwards.map_while(|top| anywhere(cx, &top.child(".git")).map(|place| (top, place))).unzip();
    let mut found = Vec::new();
    for (top, stat) in tops.into_iter().zip(cx.ask(ask::Inspect { places }).await?) {
        match stat {
            Ok(git) => found.push((top, git)),
            Err(error) if files::means_absent(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// All its paths start at `/`, and are resolved.
pub struct Repository {
    pub top: RelPath,
    checkout: Checkout,
    config: Config,
}

impl Repository {
    /// The one whose work tree holds `real`. Failing that, a damaged one still says what is not to be saved.
    pub async fn around(cx: &Context, real: &RelPath) -> Result<Option<Self>> {
        let mut damaged = None;
        for (top, git) in possible_tops(cx, real).await? {
            let checkout = directories(cx, &top, &git).await?;
            if checkout.is_whole(cx).await? {
                return Self::open(cx, top, checkout).await.map(Some);
            }
            if damaged.is_none() && (git.kind != Kind::Directory || checkout.has_remains(cx).await?) {
                damaged = Some((top, checkout));
            }
        }
        let Some((top, checkout)) = damaged else { return Ok(None) };
        Self::open(cx, top, checkout).await.map(Some)
    }

    /// The one whose top this is.
    pub async fn at(cx: &Context, top: RelPath) -> Result<Option<Self>> {
        let Some(checkout) = Checkout::at(cx, &top).await? else { return Ok(None) };
        Self::open(cx, top, checkout).await.map(Some)
    }

    async fn open(cx: &Context, top: RelPath, checkout: Checkout) -> Result<Self> {
        Ok(Self { top, config: Config::load(cx, &checkout).await?, checkout })
    }

    pub fn ignores_case(&self) -> bool {
        self.config.ignores_case
    }

    /// The rules that rank below every `.gitignore`: those of `core.excludesFile`, then of `info/exclude`.
    pub async fn excludes(&self, cx: &Context) -> Result<String> {
        let global = match &self.config.excludes_file {
            Some(path) => follow(cx, &self.top, &files::expand_home(cx, path)).await?,
            None => cx.tuning().machine.git_ignore.clone(),
        };
        let mut rules = String::new();
        for file in global.into_iter().chain([self.checkout.exclude_file()]) {
            let text = read_rules(cx, &file).await?.unwrap_or_default();
            let lines = spell(&text);
            let is_rule = |line: &&str| !line.is_empty() && !line.starts_with('#');
            rules.extend(
                lines
                    .trim_start_matches('\u{feff}')
                    .split('\n')
                    .filter(is_rule)
                    .flat_map(|line| [line, "\n"]),
            );
        }
        Ok(rules)
    }

    pub async fn index(&self, cx: &Context) -> Result<Index> {
        Index::load(cx, &self.checkout.own, &self.config).await
    }
}

async fn directories(cx: &Context, top: &RelPath, git: &Stat) -> IoResult<Checkout> {
    let mut own = top.child(".git");
    if git.kind != Kind::Directory {
        let elsewhere =
            match pointer(cx, &own).await?.as_ref().and_then(|text| text.strip_prefix(b"gitdir: ")) {
                Some(target) => follow(cx, top, target).await?,
                None => follow(cx, top, b".git").await?,
            };
        own = elsewhere.unwrap_or(own);
    }
    let common = match pointer(cx, &own.child("commondir")).await? {
        Some(target) => follow(cx, &own, &target).await?,
        None => None,
    };
    Ok(Checkout { common: common.unwrap_or_else(|| own.clone()), own })
}

async fn pointer(cx: &Context, file: &RelPath) -> IoResult<Option<Vec<u8>>> {
    Ok(read(cx, file, POINTER_BYTES).await?.map(|text| text.trim_ascii_end().into()))
}
