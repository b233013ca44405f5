//! Carrying out a plan, and touching no other path.

use alloc::{collections::BTreeSet, format, string::ToString, vec::Vec};

use jiff::Timestamp;

use super::{
    Status, TakenBack,
    plan::{Plan, Planner},
};
use crate::{
    engine::{
        effect::{Change, Kind},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        Snapshot, TreeKind,
        directory::Located,
        restore::{Displaced, Mismatch, Restore, RestoreError, is_waiting, remove_whole},
        tree::{Builder, Cursor, Diff, Difference, Editor, Entry, Node, Selection, Totals},
    },
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{
        Checkpoint, Recorder, Result, TimelineError,
        capture::watch,
        coverage::Coverage,
        model::SideEffect,
        protection::{Author, Outgrown, Protection},
    },
};

/// Removes what a killed undo or restore has left waiting. The caller holds the claim to `top`, so none is running.
pub async fn clear_leftovers(cx: &Context, top: &Located, now: &Checkpoint) -> Result<()> {
    let coverage = Coverage::read(&Packs::open(cx).await?, now.coverage).await?;
    let mut leftovers = Vec::new();
    for path in coverage.omitted.iter().filter(|path| is_waiting(path.name())) {
        let place = top.place.join(path);
        leftovers.extend(cx.inspect(&place).await?.map(|stat| (place, stat.kind)));
    }
    remove_whole(cx, leftovers).await;
    Ok(())
}

/// Writes the protected files and git's state. `protection` gets what is there.
pub async fn write_rest(
    planner: &Planner<'_>,
    mut plan: Plan,
    protection: &Protection,
    result: &mut TakenBack,
) -> Result<Option<SideEffect>> {
    if !plan.protected.is_empty() {
        let failed = protection.put_back(planner.writing, &plan.protected).await?;
        result.failed.extend(failed.iter().map(|failure| format!("/{}", failure.describe())));
        remove_emptied(planner, &plan).await?;
    }
    let git = async {
        if !plan.later_git.is_empty() {
            plan.git = planner.git(&plan.later_git).await?;
            if plan.keeps_stashes {
                plan.git.keep_stashes();
            }
            result.git = plan.git.describe();
            if result.status == Status::Done && !plan.git.spared.is_empty() {
                result.status = Status::Incomplete;
            }
            result.left_alone.extend(plan.git.spared.iter().cloned());
        }
        plan.git.carry_out(&format!("cairn: take back {}", result.of)).await
    };
    if let Err(error) = git.await {
        // Its advice of `--files-only` comes too late.
        let cause =
            if let TimelineError::Git(cause) = &error { cause.to_string() } else { error.to_string() };
        result.failed.push(format!("git's state ({cause})"));
        result.git.clear();
    }
    if plan.protected.is_empty() {
        Ok(None)
    } else {
        Ok(protection.conclude_undo(planner.writing, &planner.top.real, &plan.protected).await?)
    }
}

/// A directory that was to go has had to stay until the protected files in it were gone too.
async fn remove_emptied(Planner { cx, top, now, .. }: &Planner<'_>, plan: &Plan) -> Result<()> {
    let gone = plan.protected.iter().filter(|(_, (_, new))| new.is_none());
    let gone = Vec::from_iter(gone.filter_map(|(path, _)| path.strip_prefix(&top.real)));
    let packs = Packs::open(cx).await?;
    let (mut before, mut goal) =
        (Editor::open(&packs, now.root).await?, Editor::open(&packs, plan.goal.root).await?);
    let mut removals = Vec::new();
    for above in BTreeSet::from_iter(gone.iter().flat_map(RelPath::ancestors)).into_iter().rev() {
        let directory = RelPath::default().child(above);
        if !above.is_empty()
            && before.get(&directory).await?.is_some()
            && goal.get(&directory).await?.is_none()
        {
            removals.push(Change::RemoveDirectory { place: top.place.join(&directory) });
        }
    }
    cx.apply_regardless(&removals).await;
    Ok(())
}

/// Keeps, for a redo, those of the `written` files that have outgrown the checkpoints with the undo.
pub async fn protect_outgrown(
    cx: &Context,
    recorder: &Recorder,
    top: &Located,
    ends: [&Checkpoint; 2],
    began_at: Timestamp,
    written: &BTreeSet<RelPath>,
) -> Result<Option<SideEffect>> {
    let packs = Packs::open(cx).await?;
    let Some(outgrown) = Outgrown::between(&packs, &top.real, ends).await? else { return Ok(None) };
    let written = BTreeSet::from_iter(written.iter().map(|path| top.real.join(path)));
    let author =
        |path: &RelPath, _: Option<&_>| if written.contains(path) { Author::Tool } else { Author::Person };
    let protection = recorder.protection(began_at, &cx.random_name());
    let named = written.iter().cloned().collect();
    outgrown.protect((&protection, &recorder.writing), began_at, named, author).await
}

/// `now` is a durable checkpoint's tree. Returns what could not be written.
pub async fn write(
    cx: &Context,
    writing: &Writing,
    top: &Located,
    [now, goal]: [Hash; 2],
) -> Result<Vec<Mismatch>> {
    if now == goal {
        return Ok(Vec::new());
    }
    let restore = Restore {
        snapshot: store_changes(cx, writing, [now, goal]).await?,
        target: top.clone(),
        selection: Selection::default(),
        deletes: false,
        may_displace: true,
        overwrites_git: false,
        ignored_earlier: BTreeSet::new(),
        is_dry_run: false,
        listed_changes: 0,
    };
    let keep = async |displaced| check_captured(cx, writing, now, displaced).await;
    match restore.run(Packs::open(cx).await?, keep).await {
        Err(RestoreError::TargetChanged(path)) => {
            // If a watcher has missed the change, the next try must not ask it again.
            watch::forget(cx, &top.real).await;
            Err(TimelineError::Uncaptured(path))
        }
        restored => Ok(restored?.mismatches),
    }
}

/// As an undo stash has them: a tree of what is to be written, and a list of what is to go.
async fn store_changes(cx: &Context, writing: &Writing, [now, goal]: [Hash; 2]) -> Result<Snapshot> {
    let packs = Packs::open(cx).await?;
    let written = PackWriter::run(&packs, writing, async |writer| {
        let mut diff = Diff::new(&packs, Some(now), goal, Selection::default(), u64::MAX);
        let (mut builder, mut gone) = (Builder::default(), Vec::new());
        while let Some(Difference { path, new, .. }) = diff.next().await? {
            match new {
                Some(node) if node.is_directory() => {
                    builder.add(Entry { path, node: Node::directory(node.mode) })
                }
                Some(node) => builder.add(Entry { path, node }),
                None => gone.extend(path.as_bytes().iter().chain(&[0])),
            }
        }
        Ok::<_, TimelineError>((
            builder.finish(writer).await?.root,
            writer.put_bytes(Role::Structure, gone.into()).await?,
        ))
    });
    let (root, created) = written.await?.value;
    // It comes of two checkpoints, so it may be as large as it likes.
    let totals = Totals { files: u64::MAX, ..Totals::default() };
    Ok(Snapshot { totals, kind: Some(TreeKind::Undo { created }), ..Snapshot::of_tree(root) })
}

/// Each file that is about to go must be in the checkpoint as it is on the disk, and must read back from the store.
async fn check_captured(
    cx: &Context,
    writing: &Writing,
    checkpoint: Hash,
    displaced: Displaced,
) -> core::result::Result<(), RestoreError> {
    let mut held = Editor::open(&Packs::open(cx).await?, checkpoint).await?;
    let mut check = async |path: &RelPath, is_same: &dyn Fn(Node) -> bool| match held
        .get(path)
        .await?
        .is_some_and(is_same)
    {
        true => Ok(()),
        false => Err(RestoreError::TargetChanged(path.clone())),
    };
    // This comes first, so that a huge file is refused without being read.
    for file in displaced.entries().iter().filter(|entry| entry.stat.kind == Kind::File) {
        check(&file.path, &|node| node.size == file.stat.stamp.size).await?;
    }
    let (snapshot, _) = displaced.store(cx, writing).await?;
    let mut on_disk =
        Cursor::new(&Packs::open(cx).await?, snapshot.tree.root, Selection::default(), u64::MAX);
    while let Some(Entry { path, node }) = on_disk.next().await? {
        check(&path, &|held| held.has_content_of(&node)).await?;
    }
    displaced.check_unchanged(cx).await
}
