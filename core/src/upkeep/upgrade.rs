//! Taking a store of format 1 or 2 to format 3, in which each project has its own records.
//!
//! The marker changes first, so that earlier versions stop, and says that the upgrade is unfinished. Then each record
//! is moved into its project's directory, and none is rewritten. The collector takes a record for a root in either
//! place, and every step may be done twice, so any process can finish what a killed one began.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Result,
    gather::{self, Stray},
};
use crate::{
    engine::{
        effect::{Change, IoResult, Place},
        json,
        path::spell,
        task::Context,
    },
    git::{Lineage, find_top},
    notes::Annotation,
    project::{Fingerprint, OutsideGit, Project, ProjectId, Registry, Worktree, holds::Holding, registry},
    search,
    store::{self, Age, Lock, Writing, claims, layout, sealed::RECORD_BYTES},
    timeline::{Timeline, TimelineFile},
};

pub async fn run(cx: &Context) -> Result<()> {
    store::prepare(cx).await?;
    let _upgrading = Lock::Collector.exclusive(cx).await?;
    if store::age(cx).await? == Age::Current {
        return Ok(());
    }
    // An earlier version may be in the middle of a write, which it began before the marker changed.
    drop(Lock::Store.exclusive(cx).await?);
    cx.progress("upgrading the store", 0, 0);
    // They have the words of every project, and of files that git ignores.
    search::erase_outdated(cx).await?;
    cx.apply_regardless(
        &["head", "pages"].map(|name| Change::Remove { place: layout::catalogues().child(name) }),
    )
    .await;

    let writing = Writing::begin(cx).await?;
    move_timelines(cx).await?;
    let (mut owners, mut moves) = (Owners::default(), Vec::new());
    for stray in Stray::all(cx, ProjectId::SHARED).await? {
        // One that was pulled or imported names a directory of another machine.
        let is_from_here = !matches!(&stray, Stray::Stash(record) if !record.scanned);
        for top in stray.tops() {
            if let Some(project) = owners.of(cx, &top, is_from_here && top.is_git).await? {
                moves.push((stray, project));
                break;
            }
        }
    }
    gather::move_all(cx, ProjectId::SHARED, &moves).await?;
    copy_tombstones(cx).await?;
    claim_notes(cx, &mut owners).await?;
    Ok(store::finish_upgrade(cx, &writing).await?)
}

/// The project that a directory is now, if it is still where it was.
async fn still_there(cx: &Context, top: &Fingerprint, outside_git: OutsideGit) -> Result<Option<Worktree>> {
    let Some(path) = top.whereabouts(cx).await? else { return Ok(None) };
    let Some(worktree) = Worktree::around(cx, &path, outside_git).await? else { return Ok(None) };
    Ok(Some(worktree.register(cx).await?))
}

/// Those whose directories are there come first, so that a gone one is never taken for their former self.
async fn move_timelines(cx: &Context) -> Result<()> {
    let mut gone = Vec::new();
    for (from, record) in Holding::<Timeline>::of_timelines(cx, ProjectId::SHARED).await? {
        let Some(Holding { value: timeline, .. }) = record else { continue };
        match still_there(cx, &timeline.top, OutsideGit::Itself).await? {
            Some(worktree)
                if worktree.top.is_same_directory(&timeline.top)
                    && is_free_for(cx, &worktree.timeline_file(), &from).await? =>
            {
                worktree.timeline_file().take(cx, from).await?
            }
            _ => gone.push((from, timeline)),
        }
    }
    for (from, Timeline { top, latest, .. }) in gone {
        let lineage = Lineage { commit: latest.and_then(|latest| latest.head.commit), origin: None };
        let file = match successor(cx, &top, &lineage).await? {
            Some(clone) if clone.top.path == top.path => clone.timeline_file(),
            Some(around) => TimelineFile { worktree: spell(from.path.name()), ..around.timeline_file() },
            None => {
                let project = registry::add_absent(cx, top, lineage).await?.id;
                TimelineFile { project, worktree: Worktree::MAIN.into(), holder: 0 }
            }
        };
        // A second timeline of one directory is kept beside the first, until it expires or its project is dropped.
        let worktree = if is_free_for(cx, &file, &from).await? {
            file.worktree.clone()
        } else {
            spell(from.path.name())
        };
        TimelineFile { worktree, ..file }.take(cx, from).await?;
    }
    Ok(())
}

/// The project of the same repository that is now at or around a directory which is gone: a new clone, or the one that
/// a removed worktree was of.
async fn successor(cx: &Context, gone: &Fingerprint, lineage: &Lineage) -> Result<Option<Worktree>> {
    match find_top(cx, &gone.path).await? {
        Some((top, _, checkout)) if lineage.is_shared_by(cx, &checkout).await? => {
            still_there(cx, &Fingerprint::of(cx, &top).await?, OutsideGit::Itself).await
        }
        _ => Ok(None),
    }
}

/// A process that was killed may have copied the record at `from` there.
async fn is_free_for(cx: &Context, file: &TimelineFile, from: &Place) -> IoResult<bool> {
    let there = cx.read_file(&file.place(), RECORD_BYTES).await?;
    Ok(there.is_none() || there == cx.read_file(from, RECORD_BYTES).await?)
}

/// The project of each directory that has been asked about.
#[derive(Default)]
struct Owners(BTreeMap<String, Option<ProjectId>>);

impl Owners {
    /// If no project is found and it `was_project`, it is registered as one that is gone.
    async fn of(&mut self, cx: &Context, top: &Fingerprint, was_project: bool) -> Result<Option<ProjectId>> {
        let key = json::to_string(&(top, was_project));
        if !self.0.contains_key(&key) {
            let mut project = find(cx, top).await?;
            if project.is_none() && was_project && !Fingerprint::is_too_wide(cx, &top.path) {
                project = Some(match still_there(cx, top, OutsideGit::Itself).await? {
                    Some(worktree) => worktree.project.id,
                    None => registry::add_absent(cx, top.clone(), Lineage::default()).await?.id,
                });
            }
            self.0.insert(key.clone(), project);
        }
        Ok(self.0[&key])
    }
}

async fn find(cx: &Context, top: &Fingerprint) -> Result<Option<ProjectId>> {
    if let Some(worktree) = still_there(cx, top, OutsideGit::Nearest).await? {
        return Ok(Some(worktree.project.id));
    }
    let registry = Registry::load(cx).await?;
    let is_itself = |project: &&Project| project.has_been(top) || project.holder.top.has_git_of(top);
    if let Some(project) = registry.projects.iter().find(is_itself) {
        return Ok(Some(project.id));
    }
    // Format 2 let a new clone have what was kept at its path, and a project what was kept in a directory of it.
    match Worktree::around(cx, &top.path, OutsideGit::Nearest).await? {
        Some(worktree) if !top.is_git || worktree.top.is_git || worktree.top.path == top.path => {
            Ok(Some(worktree.register(cx).await?.project.id))
        }
        _ => Ok(registry
            .projects
            .iter()
            .find(|project| !top.is_git && top.path.starts_with(project.path()))
            .map(|project| project.id)),
    }
}

/// A tombstone does not say whose stash it was, and no project's next pull may bring that back.
async fn copy_tombstones(cx: &Context) -> Result<()> {
    let names = cx.names(&layout::dropped(ProjectId::SHARED)).await?;
    for project in Registry::load(cx).await?.projects.iter().filter(|_| !names.is_empty()) {
        let directory = layout::dropped(project.id);
        store::make_durable_directory(cx, directory.clone()).await?;
        let files = names.iter().flat_map(|name| store::recreate_file(directory.child(name), Bytes::new()));
        cx.apply(Vec::from_iter(files.chain([Change::Sync { places: Vec::from([directory.clone()]) }])))
            .await?;
    }
    Ok(())
}

/// Each history becomes that of all the projects where it was written, with its texts.
async fn claim_notes(cx: &Context, owners: &mut Owners) -> Result<()> {
    let (mut claimed, histories) = (Vec::new(), gather::histories(cx).await?);
    for gather::Chain { subject, revisions, blobs, .. } in histories {
        let mut writers = BTreeSet::new();
        for top in
            Annotation::of_each(cx, revisions).await?.into_iter().filter_map(|annotation| annotation?.top)
        {
            // Only a project's note got its suffix.
            let was_project = subject.ends_with(&format!("@{}", Project::suffix_by_path(&top.path)));
            writers.extend(owners.of(cx, &top, was_project).await?);
        }
        claimed
            .extend(writers.into_iter().flat_map(|project| blobs.iter().map(move |hash| (*hash, project))));
    }
    Ok(claims::add(cx, claimed).await?)
}
