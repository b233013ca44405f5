//! Moving the output of runs from their spools into the packs.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;
use jiff::SignedDuration;

use super::{OUTPUT_FILE, RECORD_FILE, Result, Run, RunError, RunFile, places, spooled_in};
use crate::{
    engine::{
        effect::{Base, Change, IoResult, LockMode, Place, ask},
        task::Context,
    },
    project::{
        OutsideGit, ProjectId, Scope, Worktree,
        holds::{Holding, Holds},
    },
    snapshot::{
        directory::GITIGNORE,
        save::{self, Options, walk_file},
    },
    store::{
        self, Writing, layout,
        pack::{PackWriter, Packs},
        sealed::to_checked_line,
        spool::Spool,
    },
};

/// A spool without a record may just be beginning.
const BEGINNING: SignedDuration = SignedDuration::from_mins(1);

/// The runs that are spooled in `directory`, newest first, each with the size of its output.
pub async fn with_sizes(cx: &Context, directory: &Place) -> IoResult<Vec<(RunFile, u64)>> {
    let mut runs = spooled_in(cx, directory).await?;
    runs.sort_by(|a, b| b.name.cmp(&a.name));
    let places = runs.iter().flat_map(|run| &run.spool).map(|spool| spool.0.child(OUTPUT_FILE)).collect();
    let stats = cx.ask(ask::Inspect { places }).await?;
    Ok(runs.into_iter().zip(stats.into_iter().map(|stat| stat.map_or(0, |stat| stat.stamp.size))).collect())
}

/// Packs the store's spools that have ended.
pub async fn pack_all(cx: &Context) -> Result<()> {
    let (spooled, mut idle) = (with_sizes(cx, &layout::spools()).await?, Vec::new());
    // Until a spool is removed it is there twice, which must not fill the disk either.
    let free = cx.ask(ask::FreeSpace { place: layout::own() }).await?;
    let mut room = free.map_or(u64::MAX, |free| free / 2);
    for (run, size) in spooled {
        if size <= room && run.read_spooled(cx).await?.is_some() && !run.is_in_use(cx).await {
            room -= size;
            idle.push(run);
        }
    }
    if !idle.is_empty() {
        pack(cx, idle).await?;
    }
    Ok(())
}

/// Packs the project's runs that a sandbox has kept from the store, and clears away what held them.
pub async fn take_in(cx: &Context, scope: &Scope) -> Result<()> {
    for directory in
        places::existing(cx, scope).await?.iter().filter(|place| matches!(place.base, Base::Root(_)))
    {
        let mut idle = Vec::new();
        for mut run in spooled_in(cx, directory).await? {
            if run.is_in(scope, &Vec::from_iter(scope.own())) && !run.is_in_use(cx).await {
                idle.push(run);
            }
        }
        if !idle.is_empty() {
            pack(cx, idle).await?;
        }
        if cx.names(directory).await? == [GITIGNORE] {
            let place = directory.clone();
            cx.apply_regardless(&[
                Change::Remove { place: place.child(GITIGNORE) },
                Change::RemoveDirectory { place },
            ])
            .await;
        }
    }
    Ok(())
}

/// None of them is still running. Returns them, each with its project.
pub async fn pack(cx: &Context, mut runs: Vec<RunFile>) -> Result<Vec<RunFile>> {
    let writing = Writing::begin(cx).await?;
    for run in &mut runs {
        run.project = Some(owner(cx, run).await?);
    }
    let packs = Packs::open(cx).await?;
    let records = PackWriter::run(&packs, &writing, async |writer| {
        let mut records = Vec::new();
        for run in &runs {
            let Some(spool) = &run.spool else { continue };
            // Another process may have packed it, and would otherwise remove it halfway through. A drop has to wait too.
            let Ok(Some(lock)) = spool.lock(cx, LockMode::Shared).await else { continue };
            let (Some(value), None) = (run.read_spooled(cx).await?, cx.inspect(&run.packed_file()).await?)
            else {
                continue;
            };
            let output = spool.0.child(OUTPUT_FILE);
            // A power failure may leave the record without it.
            cx.apply_regardless(&[Change::Create {
                place: output.clone(),
                mode: layout::FILE_MODE,
                bytes: Bytes::new(),
            }])
            .await;
            let walk = walk_file(cx, &output).await?;
            let trees = Vec::from([save::take(writer, walk, Options::default()).await?.tree.root]);
            let holds = Holds { trees, ..Holds::default() };
            records.push((run.packed_file(), to_checked_line(&Holding { holds, value }), lock));
        }
        Ok::<_, RunError>(records)
    });
    let records = records.await?.value;
    let directories = BTreeSet::from_iter(runs.iter().map(|run| layout::runs(run.part())));
    for directory in &directories {
        store::make_durable_directory(cx, directory.clone()).await?;
    }
    for (file, record, _lock) in records {
        store::replace_file(cx, &writing, file, record.into()).await?;
    }
    // A record that was there already may be from a process that died before its sync.
    cx.apply([Change::Sync { places: directories.into_iter().collect() }]).await?;
    for run in &runs {
        if let Some(spool) = run.spool.as_ref().filter(|spool| spool.0.base != Base::Machine)
            && cx.inspect(&run.packed_file()).await?.is_some()
        {
            let _ = spool.remove(cx).await;
        }
    }
    Ok(runs)
}

/// A spool may name no project, or one that has been dropped since.
async fn owner(cx: &Context, run: &RunFile) -> Result<ProjectId> {
    if let Some(project) = run.project
        && (project.is_shared() || cx.inspect(&layout::part(project)).await?.is_some())
    {
        return Ok(project);
    }
    let Some(Run { top, .. }) = run.read_spooled(cx).await? else { return Ok(ProjectId::SHARED) };
    let path = top.whereabouts(cx).await?.unwrap_or(top.path);
    Ok(match Worktree::around(cx, &path, OutsideGit::Nearest).await? {
        Some(worktree) => worktree.register(cx).await?.project.id,
        None => ProjectId::SHARED,
    })
}

/// The spools of `cairn save -` and of runs that never got a record.
pub async fn clear_leftovers(cx: &Context) -> IoResult<()> {
    let settled = (cx.now().await? - BEGINNING).as_nanosecond();
    for (name, stat) in cx.list(&layout::spools()).await? {
        let spool = Spool(layout::spools().child(name));
        if i128::from(stat.stamp.modified) < settled
            && cx.inspect(&spool.0.child(RECORD_FILE)).await?.is_none()
        {
            let _ = spool.remove(cx).await;
        }
    }
    Ok(())
}
