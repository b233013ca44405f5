//! Which project a stash belongs to. A project is a scope for names, not a guard.

use alloc::{collections::BTreeSet, vec::Vec};

use serde::{Deserialize, Serialize};

use super::{Record, Result, catalogue::Entry, lookup::Query};
use crate::{
    engine::{
        effect::{IoResult, Kind},
        hash::Hash,
        json,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::{Located, Project},
        scope::Scope,
    },
};

/// Where a stash was saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    /// That of its source.
    pub project: Project,
    /// From there to the directory that its paths start at.
    pub directory: RelPath,
    /// Those where the command or server ran, if they are others.
    pub ran_in: Vec<Project>,
}

impl Home {
    pub async fn of(cx: &Context, source: &Located) -> IoResult<Self> {
        let is_file = source.stat.as_ref().is_some_and(|stat| stat.kind != Kind::Directory);
        let directory = if is_file { source.real.parent() } else { source.real.clone() };
        let project = Project::of(cx, &directory).await?;
        // The command line's root is `/`, which is no project.
        let roots = cx.settings().roots.iter().map(|root| &root.real);
        let granted = roots.filter(|root| !root.is_empty() && directory.starts_with(root)).max();
        let mut ran_in = Vec::new();
        for place in
            cx.tuning().working_directory().into_iter().chain(granted).filter(|place| **place != directory)
        {
            let other = Project::of(cx, place).await?;
            if other != project && !ran_in.contains(&other) {
                ran_in.push(other);
            }
        }
        Ok(Self { directory: directory.strip_prefix(&project.path).unwrap_or_default(), project, ran_in })
    }

    fn projects(&self) -> impl Iterator<Item = &Project> {
        [&self.project].into_iter().chain(&self.ran_in)
    }

    /// For the catalogue.
    pub fn keys(&self) -> Vec<Key> {
        self.projects().flat_map(keys).collect()
    }
}

/// The start of the hash of something that a project is known by.
pub type Key = [u8; 4];

fn keys(Project { path, identity, git_made_at, .. }: &Project) -> impl Iterator<Item = Key> + use<> {
    let marks = [
        Some(path.absolute()),
        identity.as_ref().map(json::to_string),
        git_made_at.as_ref().map(json::to_string),
    ];
    marks.into_iter().flatten().map(|mark| Hash::of(mark.as_bytes()).prefix())
}

/// A project as it is now, to tell its stashes by.
pub struct Here {
    project: Project,
    keys: Vec<Key>,
    /// Where it was before it moved to another file system.
    former_paths: BTreeSet<RelPath>,
}

impl From<Project> for Here {
    fn from(project: Project) -> Self {
        Self { keys: keys(&project).collect(), project, former_paths: BTreeSet::new() }
    }
}

impl Here {
    pub async fn at(cx: &Context, directory: &RelPath) -> IoResult<Self> {
        Ok(Project::of(cx, directory).await?.into())
    }

    /// The one where the caller works.
    pub async fn current(cx: &Context) -> IoResult<Option<Self>> {
        let Some(directory) = cx.home_directory() else { return Ok(None) };
        Ok(Some(Self::at(cx, directory).await?))
    }

    /// It reads the records of all of the project's stashes.
    pub async fn learn_former_paths(&mut self, cx: &Context) -> Result<()> {
        let is_moved_or_copied =
            |then: &&Project| then.has_git_of(&self.project) && then.path != self.project.path;
        let is_wanted = &|record: &Record| {
            record.home.iter().flat_map(Home::projects).any(|then| is_moved_or_copied(&then))
        };
        let records = Query { is_candidate: &|entry| self.may_hold(entry), is_wanted, most: usize::MAX }
            .run(cx)
            .await?;
        let (mut seen, mut former_paths) = (BTreeSet::new(), BTreeSet::new());
        for then in
            records.iter().flat_map(|record| &record.home).flat_map(Home::projects).filter(is_moved_or_copied)
        {
            if seen.insert(&then.path) && then.has_become(cx, &self.project).await? {
                former_paths.insert(then.path.clone());
            }
        }
        self.former_paths = former_paths;
        Ok(())
    }

    pub fn may_hold(&self, entry: &Entry) -> bool {
        entry.projects.is_empty() || entry.projects.iter().any(|key| self.keys.contains(key))
    }

    /// Whether the stash was saved in this very directory, under whatever name.
    pub fn holds(&self, record: &Record) -> bool {
        let Some(home) = &record.home else { return self.holds_source(record) };
        let has_moved =
            |then: &Project| then.has_git_of(&self.project) && self.former_paths.contains(&then.path);
        home.projects().any(|then| then.is_same_directory(&self.project) || has_moved(then))
    }

    /// The same, or in one that had its path before it, as an earlier clone had.
    pub fn holds_or_inherits(&self, record: &Record) -> bool {
        self.holds(record)
            || record.home.iter().flat_map(Home::projects).any(|then| then.path == self.project.path)
    }

    /// For a stash whose record names no project.
    fn holds_source(&self, record: &Record) -> bool {
        let below = source_directory(record).and_then(|source| source.strip_prefix(&self.project.path));
        below.is_some_and(|below| below.is_empty() || self.project.is_git)
    }
}

fn source_directory(record: &Record) -> Option<RelPath> {
    let source = record.source_path.as_ref()?;
    Some(if record.scope == Scope::File { source.parent() } else { source.clone() })
}

/// Whether a restore that was given only a name may overwrite and delete files in `target`. It may where the stash
/// came from. If the stash is this project's, it also may in a directory that is nobody's work.
pub async fn may_overwrite(cx: &Context, record: &Record, target: &Located) -> Result<bool> {
    let there = Here::at(cx, &target.real).await?;
    let directory = target.real.strip_prefix(&there.project.path).unwrap_or_default();
    let (source, is_same_project) = match &record.home {
        Some(home) => {
            (home.project.path.join(&home.directory), home.project.has_become(cx, &there.project).await?)
        }
        None => (source_directory(record).unwrap_or_default(), there.holds_source(record)),
    };
    let is_source_of = |record: &Record| match &record.home {
        Some(home) => home.directory == directory && home.project.is_same_directory(&there.project),
        None => {
            source_directory(record).is_some_and(|source| source == target.real || source == target.given)
        }
    };
    if is_source_of(record)
        || is_same_project && record.home.as_ref().is_some_and(|home| home.directory == directory)
    {
        return Ok(true);
    }
    let is_own = Here::current(cx).await?.is_some_and(|here| here.holds(record));
    let is_in_other_work_tree = there.project.is_git && (directory.is_empty() || !is_same_project);
    // As when `--to .` is typed in a subdirectory.
    let is_part_of_source = target.real.starts_with(&source)
        && cx.tuning().working_directory().is_some_and(|here| here.starts_with(&target.real));
    if !is_own || is_in_other_work_tree || is_part_of_source || source.starts_with(&target.real) {
        return Ok(false);
    }
    let is_candidate = &|entry: &Entry| !entry.is_undo && there.may_hold(entry);
    let is_wanted = &|record: &Record| {
        let is_saved_there = if there.project.is_git { is_source_of(record) } else { there.holds(record) };
        !record.is_undo() && is_saved_there
    };
    Ok(Query { is_candidate, is_wanted, most: 1 }.run(cx).await?.is_empty())
}
