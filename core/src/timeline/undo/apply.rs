//! Changing the project's files from one tree to another, and touching no other path.

use alloc::{collections::BTreeSet, vec::Vec};

use crate::{
    engine::{effect::Kind, hash::Hash, path::RelPath, task::Context},
    snapshot::{
        Snapshot, TreeKind,
        directory::Located,
        restore::{Displaced, Mismatch, Restore, RestoreError},
        tree::{Builder, Cursor, Diff, Difference, Editor, Entry, Node, Selection, Totals},
    },
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{Result, TimelineError},
};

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
        Err(RestoreError::TargetChanged(path)) => Err(TimelineError::Uncaptured(path)),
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
