//! Which entries of a listed directory a walk takes, and which it enters.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};

use super::{Directory, GitStatus, Level, Presence, Seen, SkipReason, Walk, Want};
use crate::{
    engine::{
        effect::{IoError, Kind, Stat, ask},
        limits::GITIGNORE_BYTES,
        path::{RelPath, spell},
    },
    git::{GitError, Index, Repository, Standing, Tracked},
    snapshot::{
        directory::{FileError, GITIGNORE, Located, MetRules, by_product, is_git},
        tree::{Entry, Node},
    },
};

/// What a walk takes beyond what git lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// An ignored file up to this size needs no admission.
    pub small_bytes: u64,
    /// The ignored directories, the larger ignored files and the inner repositories that have been given room.
    pub admitted: BTreeSet<RelPath>,
    /// The repositories within the walk's own that are no submodules. All that they hold counts as ignored.
    pub repositories: BTreeSet<RelPath>,
}

/// What becomes of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Taken,
    Omitted,
    Refused,
}

/// What a walk knows of git's repositories, if it takes what git would list.
pub struct Tracking {
    /// The walk's top, from `/`.
    real: RelPath,
    pub met: MetRules,
}

/// The repository that a directory of the walk lies in.
pub struct WorkTree {
    index: Index,
    /// From `/`.
    top: RelPath,
}

impl Tracking {
    fn within<'a>(&self, directory: &'a Directory) -> Option<Tracked<'a>> {
        let WorkTree { index, top } = directory.work_tree.as_deref()?;
        Some(index.within(&self.real.join(&directory.path).strip_prefix(top)?))
    }

    fn standing_of_file(&self, directory: &Directory, path: &RelPath) -> Standing {
        self.within(directory).map_or(Standing::Untracked, |tracked| tracked.standing(path.name(), false))
    }
}

impl Walk<'_> {
    /// If its rules honour git's, it takes what `git ls-files --cached --others --exclude-standard` lists, and the
    /// same in each submodule.
    pub async fn seeing_as_git(mut self, top: &Located) -> Result<Self, FileError> {
        if !self.ignore.honours_gitignore {
            return Ok(self);
        }
        let work_tree = async {
            let Some(repository) = Repository::around(&self.cx, &top.real).await? else { return Ok(None) };
            Ok(Some(Rc::new(WorkTree { index: repository.index(&self.cx).await?, top: repository.top })))
        };
        let work_tree = work_tree.await.map_err(|error| FileError::Git(top.given.absolute(), error))?;
        if let Some(root) = self.descent.first_unread() {
            root.work_tree = work_tree;
        }
        Ok(Self { tracking: Some(Tracking { real: top.real.clone(), met: MetRules::default() }), ..self })
    }

    /// Git enters a submodule, and no other repository within its own. Outside of any, each one is entered.
    pub(super) async fn meet_repository(
        &mut self,
        directory: &mut Directory,
        level: &Level,
    ) -> Result<(), GitError> {
        let Some(real) = self.tracking.as_ref().map(|tracking| tracking.real.join(&level.path)) else {
            return Ok(());
        };
        if level.path.is_empty() || directory.standing == Standing::Tracked {
            return Ok(());
        }
        let git = level.names.iter().find(|(name, _)| name == b".git");
        // One whose `.git` is a file is a worktree, which has a timeline of its own.
        let has_own_git = git.is_some_and(|(_, stat)| stat.kind == Kind::Directory);
        let is_submodule = directory.standing == Standing::Submodule;
        if self.extras.is_some() && directory.is_ignored && has_own_git && !is_submodule {
            return Ok(());
        }
        let repository = if git.is_some() { Repository::at(&self.cx, real).await? } else { None };
        match repository {
            Some(repository) if is_submodule || directory.work_tree.is_none() && !directory.is_ignored => {
                let (excludes, index) =
                    (repository.excludes(&self.cx).await?, repository.index(&self.cx).await?);
                self.ignore.set_repository(level.path.clone(), &excludes);
                if let Some(tracking) = &mut self.tracking {
                    tracking.met.repositories.insert(level.path.clone(), excludes);
                }
                directory.work_tree = Some(Rc::new(WorkTree { index, top: repository.top }));
                directory.is_ignored = false;
            }
            None if !is_submodule || level.names.is_empty() => {}
            Some(_) | None => {
                directory.is_ignored = true;
                directory.unlisted = Some(SkipReason::Repository);
            }
        }
        Ok(())
    }

    pub(super) async fn learn_rules(
        &mut self,
        directories: &mut [Directory],
        levels: &[Level],
    ) -> Result<(), FileError> {
        if !self.ignore.honours_gitignore {
            return Ok(());
        }
        let mut with_rules = Vec::new();
        for (directory, level) in directories.iter_mut().zip(levels) {
            let met = self.meet_repository(directory, level).await;
            met.map_err(|error| FileError::Git(spell(level.path.as_bytes()), error))?;
            if self.extras.is_some() && !level.path.is_empty() {
                directory.is_rebuildable |= level.names.iter().any(|(name, _)| by_product::is_tag(name));
            }
            if level.names.iter().any(|(name, stat)| name == GITIGNORE && stat.kind == Kind::File) {
                with_rules.push((level.path.child(GITIGNORE), directory));
            }
        }
        if with_rules.is_empty() {
            return Ok(());
        }
        let spans =
            with_rules.iter().map(|(path, _)| self.top.join(path).span(0, GITIGNORE_BYTES + 1)).collect();
        for ((path, directory), text) in with_rules.into_iter().zip(self.cx.ask(ask::Read { spans }).await?) {
            match text {
                Ok(text) if text.bytes.len() > GITIGNORE_BYTES => return Err(FileError::RulesTooLarge(path)),
                Ok(text) => {
                    self.ignore.set_file(path.parent(), &text.bytes);
                    if let Some(tracking) = &mut self.tracking
                        && !directory.is_ignored
                        && self.ignore.names(&path, false)
                        && tracking.standing_of_file(directory, &path) == Standing::Untracked
                    {
                        tracking.met.ignored_files.insert(path.parent(), spell(&text.bytes));
                    }
                }
                Err(IoError::NotFound) => {}
                // Git goes on without it. A restore cannot know what it spares, and so must spare all.
                Err(IoError::PermissionDenied) if self.is_tolerant => {
                    directory.is_ignored |= self.tracking.is_none()
                }
                Err(error) => return Err(FileError::Unreadable(path, error)),
            }
        }
        Ok(())
    }

    /// The entries of both sides in ascending order, each with a [`Directory`] if it is to be entered.
    pub(super) fn pair(&self, parent: &Directory, level: Level) -> Vec<(Seen, Option<Directory>)> {
        let mut entries = Vec::with_capacity(level.names.len());
        if let Some(reason) = parent.unlisted {
            let stored = parent.tree.map(|_| Node::directory(0));
            entries.push((Seen::new(level.path.clone(), Presence::Unlisted(reason), stored), None));
            if reason == SkipReason::Unreadable || parent.tree.is_none() {
                return entries;
            }
        }
        let tracked = self.tracking.as_ref().and_then(|tracking| tracking.within(parent));
        let judge = |path, stat, stored| self.judge(parent, tracked, path, stat, stored);
        let mut stored = level.stored.into_iter().peekable();
        for (name, stat) in level.names {
            let path = level.path.child(name);
            while let Some(Entry { path, node }) = stored.next_if(|entry| entry.path < path) {
                entries.push(judge(path, None, Some(node)));
            }
            let node = stored.next_if(|entry| entry.path == path).map(|entry| entry.node);
            entries.push(judge(path, Some(stat), node));
        }
        entries.extend(stored.map(|Entry { path, node }| judge(path, None, Some(node))));
        entries
    }

    fn judge(
        &self,
        parent: &Directory,
        tracked: Option<Tracked>,
        path: RelPath,
        stat: Option<Stat>,
        stored: Option<Node>,
    ) -> (Seen, Option<Directory>) {
        let tree = stored.as_ref().and_then(Node::tree);
        let Some(stat) = stat else {
            let directory = tree.map(|_| Directory { path: path.clone(), tree, ..Directory::default() });
            return (Seen::new(path, Presence::Absent, stored), directory);
        };
        if self.avoids_git && stored.is_some() && is_git(path.name()) {
            return (Seen::new(path, Presence::Omitted(stat), stored), None);
        }
        let is_directory = stat.kind == Kind::Directory;
        let standing = tracked
            .filter(|_| !self.ignore.excludes(&path, is_directory))
            .map_or(Standing::Untracked, |tracked| tracked.standing(path.name(), is_directory));
        let is_listed_anyway = standing != Standing::Untracked;
        let is_repository = |extras: &Extras| !is_listed_anyway && extras.repositories.contains(&path);
        // Most entries are files that are tracked or stored, for which no rule need be tried.
        let is_ignored = (is_directory || !is_listed_anyway && stored.is_none())
            && (parent.is_ignored
                || self.ignore.names(&path, is_directory)
                || self.extras.as_ref().is_some_and(is_repository));
        let want = |path: &RelPath| match self.selection.touches(path) {
            true => (self.want)(path, parent.is_displaced),
            false => Want::Never,
        };
        let fate = match stored.is_none().then(|| self.with_saved_spelling(&path, want)) {
            Some(Want::Never) => Fate::Omitted,
            Some(Want::UnlessIgnored) if is_ignored && !is_listed_anyway => {
                self.fate_of_ignored(parent, &path, &stat)
            }
            _ => Fate::Taken,
        };
        let is_on_disk = is_directory && fate == Fate::Taken;
        let directory = (is_on_disk || tree.is_some()).then(|| Directory {
            path: path.clone(),
            is_on_disk,
            tree,
            is_ignored: is_ignored && !self.ignore.is_repository(&path),
            is_rebuildable: parent.is_rebuildable || by_product::is_rebuildable(path.name(), &stat.kind),
            is_displaced: parent.is_displaced || stored.is_some() && tree.is_none(),
            standing,
            work_tree: parent.work_tree.clone(),
            unlisted: None,
        });
        let presence = match fate {
            Fate::Taken => Presence::Found(stat),
            Fate::Omitted => Presence::Omitted(stat),
            Fate::Refused => Presence::Refused(stat),
        };
        let status = match (is_listed_anyway, is_ignored) {
            (true, _) => GitStatus::Tracked,
            (false, false) => GitStatus::Untracked,
            (false, true) => GitStatus::Ignored,
        };
        (Seen { path, presence, stored, status }, directory)
    }

    fn fate_of_ignored(&self, parent: &Directory, path: &RelPath, stat: &Stat) -> Fate {
        let Some(extras) = &self.extras else { return Fate::Omitted };
        let is_directory = stat.kind == Kind::Directory;
        let is_rebuildable = parent.is_rebuildable
            || by_product::is_rebuildable(path.name(), &stat.kind)
            || is_directory && by_product::is_build(path.name()) && self.ignore.names(path, true);
        if is_rebuildable
            || stat.kind == Kind::Special
            || is_git(path.name())
            || self.ignore.excludes(path, is_directory)
        {
            return Fate::Omitted;
        }
        let is_small = !is_directory && stat.stamp.size <= extras.small_bytes;
        // The parent has been admitted, unless it is entered only for the tracked files in it.
        let is_within_admitted = parent.is_ignored && parent.standing == Standing::Untracked;
        if is_small || is_within_admitted || extras.admitted.contains(path) {
            Fate::Taken
        } else {
            Fate::Refused
        }
    }
}
