//! Where the paths that a tool names lead on this machine.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use super::tool::{Input, ToolUse};
use crate::{
    content::command::{self, Act, Kind},
    engine::{
        effect::Kind as FileKind,
        path::{RelPath, spell},
        task::Context,
    },
    git,
    snapshot::directory,
    timeline::{
        call::{Reach, Target},
        coverage::Coverage,
    },
};

/// What is written here is nobody's work.
const SCRATCH: [&str; 6] = ["tmp", "var/tmp", "var/folders", "private/tmp", "private/var", "dev"];
/// In the home directory, where the clients keep their own plans and notes.
const CLIENTS_OWN: [&str; 5] =
    [".claude/plans", ".claude/projects", ".gemini/tmp", ".copilot/session-state", ".cursor/plans"];

/// Directories that programs fill and can fill again.
const BY_PRODUCTS: &str = ".git node_modules bower_components target build dist out bin obj coverage htmlcov tmp temp log logs \
    .cache __pycache__ .venv venv .tox .mypy_cache .pytest_cache .ruff_cache .gradle .next .nuxt .terraform .turbo Pods";

/// What a tool call may write, whichever worktree that is in.
#[derive(Default)]
pub struct Targets {
    pub reach: Reach,
    pub all: Vec<Target>,
    /// For an edit: the position among its files of each target.
    pub edits: Vec<usize>,
    /// The directories that a command runs in.
    pub directories: Vec<RelPath>,
}

/// A write goes through a symlink, and a deletion or a replacement does not.
async fn both_ends(cx: &Context, path: &str) -> Vec<RelPath> {
    let spelling = spell(path.as_bytes());
    let followed = directory::resolve_path(cx, &spelling).await.ok();
    let mut ends =
        Vec::from_iter(followed.into_iter().chain(directory::resolve_parent(cx, &spelling).await.ok()));
    ends.dedup();
    ends
}

impl Targets {
    pub async fn of(cx: &Context, tool: Option<&ToolUse>) -> Self {
        let mut targets = Self::default();
        match tool.map(|tool| &tool.input) {
            None | Some(Input::Other(_)) => {}
            Some(Input::Cairn) => targets.reach = Reach::Nothing,
            Some(Input::Edits(edits)) => {
                targets.reach = Reach::Edit;
                for (position, edit) in edits.iter().enumerate() {
                    for path in both_ends(cx, &edit.path).await {
                        targets.all.push(Target { path, glob: None, act: Act::Writes });
                        targets.edits.push(position);
                    }
                }
            }
            Some(Input::Command { directory, command, .. }) => {
                targets.reach = match command.kind {
                    Kind::Reads => Reach::Nothing,
                    Kind::Plain => Reach::Targets,
                    Kind::Other => Reach::Anything,
                };
                for target in &command.targets {
                    targets.add(cx, target).await;
                }
                for directory in command.directories.iter().chain([directory]) {
                    targets.add_directory(cx, directory).await;
                }
            }
        }
        targets
    }

    async fn add(&mut self, cx: &Context, command::Target { path, glob, act, names }: &command::Target) {
        let mut ends = both_ends(cx, path).await;
        // Removing a link leaves what it leads to, unless it is named as a directory.
        if *act == Act::Removes && glob.is_none() && !path.ends_with('/') {
            ends.drain(..ends.len().saturating_sub(1));
        }
        for path in ends {
            let target =
                |glob: Option<&String>| Target { path: path.clone(), glob: glob.cloned(), act: *act };
            if !names.is_empty() && is_directory(cx, &path).await {
                self.all.extend(names.iter().map(|name| target(Some(name))));
            } else {
                self.all.push(target(glob.as_ref()));
            }
        }
    }

    async fn add_directory(&mut self, cx: &Context, directory: &str) {
        let Some(path) = both_ends(cx, directory).await.into_iter().next() else { return };
        // After a `cd` that fails, the rest of the line runs somewhere else.
        let is_made = self.all.iter().any(|it| it.act == Act::Makes && it.path.starts_with(&path));
        if self.reach == Reach::Targets && !is_made && !is_directory(cx, &path).await {
            self.reach = Reach::Anything;
        }
        self.directories.push(path);
    }

    /// The paths that it names as written or removed.
    pub fn named(&self) -> impl Iterator<Item = &RelPath> {
        self.all
            .iter()
            .filter(|target| matches!(target.act, Act::Writes | Act::Removes))
            .map(|target| &target.path)
    }

    /// The directories that it runs or writes in.
    pub async fn visited(&self, cx: &Context) -> BTreeSet<RelPath> {
        let mut visited = directories_of(cx, self.named()).await;
        visited.extend(self.directories.iter().cloned());
        visited
    }

    /// Those that lie where a checkpoint of the worktree at `top` does not look, and that cannot simply be made again.
    pub fn unseen(&self, top: &RelPath, coverage: &Coverage) -> Vec<RelPath> {
        let mut unseen = Vec::new();
        for target in self.all.iter().filter(|target| matches!(target.act, Act::Writes | Act::Removes)) {
            let inner = target.path.strip_prefix(top);
            if inner.is_some_and(|inner| coverage.blind_spot(&inner).is_some()) {
                unseen.push(target.path.clone());
            } else if target.act == Act::Removes {
                let spots = coverage.omitted.iter().chain(coverage.skipped.keys()).map(|spot| top.join(spot));
                unseen.extend(spots.filter(|spot| target.covers(spot)));
            }
        }
        let is_by_product = |name: &[u8]| {
            name.ends_with(b".log") || BY_PRODUCTS.split_whitespace().any(|it| it.as_bytes() == name)
        };
        // An edit is deliberate, wherever it is.
        unseen.retain(|path| {
            self.reach == Reach::Edit
                || !path.strip_prefix(top).is_some_and(|it| it.names().any(is_by_product))
        });
        unseen
    }

    /// Whether it writes a file whose content no checkpoint of the worktree at `top` shows.
    pub fn is_private(&self, cx: &Context, top: &RelPath, coverage: &Coverage) -> bool {
        let is_private = |path: &RelPath| match path.strip_prefix(top) {
            Some(inner) => coverage.ignored.contains(&inner) || coverage.blind_spot(&inner).is_some(),
            None => !is_scratch(cx, path, top),
        };
        self.all.iter().any(|target| {
            target.act == Act::Writes && !target.path.name().ends_with(b".log") && is_private(&target.path)
        })
    }

    /// Those that are outside the worktree at `top`, and that someone may want back.
    pub fn outside(&self, cx: &Context, top: &RelPath) -> Vec<RelPath> {
        self.named().filter(|path| !path.starts_with(top) && !is_scratch(cx, path, top)).cloned().collect()
    }
}

/// Each path, or if that is no directory the one that it is in.
pub async fn directories_of(cx: &Context, paths: impl IntoIterator<Item = &RelPath>) -> BTreeSet<RelPath> {
    let mut directories = BTreeSet::new();
    for path in paths {
        directories.insert(if is_directory(cx, path).await { path.clone() } else { path.parent() });
    }
    directories
}

async fn is_directory(cx: &Context, path: &RelPath) -> bool {
    git::inspect(cx, path).await.is_ok_and(|stat| stat.is_some_and(|stat| stat.kind == FileKind::Directory))
}

fn is_scratch(cx: &Context, path: &RelPath, top: &RelPath) -> bool {
    let (root, home) = (RelPath::default(), cx.settings().home.clone().unwrap_or_default());
    // A home or a project's neighbours may themselves lie in a temporary directory.
    let is_near = |scratch: &RelPath| {
        [&home, &top.parent()]
            .into_iter()
            .any(|near| near.below(scratch).is_some_and(|rest| !rest.is_empty()) && path.starts_with(near))
    };
    SCRATCH
        .iter()
        .map(|name| root.child(name))
        .any(|scratch| path.starts_with(&scratch) && !is_near(&scratch))
        || CLIENTS_OWN.iter().any(|name| path.starts_with(&home.child(name)))
}
