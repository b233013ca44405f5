//! Where the paths that a tool names lead on this machine.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use super::tool::{Input, ToolUse};
use crate::{
    content::command::{self, Act, GitPart, Kind},
    engine::{
        effect::Kind as FileKind,
        path::{RelPath, spell},
        task::Context,
    },
    git,
    snapshot::directory,
    timeline::{
        call::{Reach, Target},
        protection::Areas,
    },
};

/// What a tool call may write, whichever worktree that is in.
#[derive(Default)]
pub struct Targets {
    pub reach: Reach,
    pub all: Vec<Target>,
    pub git_parts: BTreeSet<GitPart>,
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
                targets.git_parts.clone_from(&command.git_parts);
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
        if act.removes() && glob.is_none() && !path.ends_with('/') {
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
        self.all.iter().filter(|target| target.act.is_named()).map(|target| &target.path)
    }

    /// The directories that it runs or writes in.
    pub async fn visited(&self, cx: &Context) -> BTreeSet<RelPath> {
        let mut visited = directories_of(cx, self.named()).await;
        visited.extend(self.directories.iter().cloned());
        visited
    }

    /// Whether it writes a file whose content no checkpoint of this worktree shows.
    pub fn is_private(&self, areas: &Areas) -> bool {
        let is_private = |path: &RelPath| match path.strip_prefix(areas.top) {
            Some(inner) => areas.coverage.is_ignored(&inner) || areas.coverage.blind_spot(&inner).is_some(),
            None => areas.is_outside(path),
        };
        self.all.iter().any(|target| {
            target.act.writes() && !target.path.name().ends_with(b".log") && is_private(&target.path)
        })
    }

    /// Those outside the worktree whose act `is_chosen` takes, and that someone may want back.
    pub fn outside(&self, areas: &Areas, is_chosen: impl Fn(Act) -> bool) -> Vec<RelPath> {
        let outside =
            self.all.iter().filter(|target| is_chosen(target.act) && areas.is_outside(&target.path));
        outside.map(|target| target.path.clone()).collect()
    }

    /// Whether it may change something in the worktree at `top` that it does not name.
    pub fn runs_in(&self, top: &RelPath) -> bool {
        let runs_git = self.all.iter().any(|target| target.act.is_of_git() && target.path.starts_with(top));
        runs_git
            || self.reach == Reach::Anything
                && self.directories.iter().any(|directory| directory.starts_with(top))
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
