//! Taking back changes that the person has chosen from all that is not committed, whichever turns made them.

use alloc::{collections::BTreeMap, vec::Vec};

use bytes::Bytes;

use super::{TakeBack, choice::Choice};
use crate::{
    engine::{effect::Kind as FileKind, hash::Hash, path::RelPath, task::Context},
    snapshot::tree::{Editor, Node},
    store::pack::{PackWriter, Packs, Role, Sink},
    timeline::{Checkpoint, Kind, Recorder, Resolved, Result, Stretch, TimelineError, Turn},
};

/// One file, without the chosen changes.
pub struct Reverted {
    /// The content that they were chosen in.
    pub shown: Option<Hash>,
    pub wanted: Option<(Node, Bytes)>,
}

pub type Discarded = BTreeMap<RelPath, Reverted>;

impl TakeBack {
    /// A made-up turn that has made just those changes, so that the rest is like any undo.
    pub(super) async fn choose_discarded(
        &self,
        cx: &Context,
        recorder: &Recorder,
        now: &Checkpoint,
    ) -> Result<Choice> {
        let packs = Packs::open(cx).await?;
        let mut before = Editor::open(&packs, now.root).await?;
        for (path, Reverted { shown, wanted }) in &self.discarded {
            if before.get(path).await?.filter(|node| !node.is_directory()).map(|node| node.hash) != *shown {
                return Err(TimelineError::Outdated);
            }
            if wanted.is_none() {
                remove(&mut before, path).await?;
            }
        }
        let wanted = self.discarded.iter().filter_map(|(path, file)| Some((path, file.wanted.as_ref()?)));
        for (path, (node, _)) in wanted.clone() {
            let is_directory = before.get(path).await?.is_some_and(|node| node.is_directory());
            if let Some(other) = before.file_above(path).await?.or(is_directory.then(|| path.clone())) {
                return Err(TimelineError::InTheWayOfDiscard(other));
            }
            before.put(path, node.clone()).await?;
        }
        let storing = PackWriter::run(&packs, &recorder.writing, async |writer| {
            for (_, (_, bytes)) in wanted.filter(|(_, (node, _))| node.kind == FileKind::File) {
                writer.put_bytes(Role::Content, bytes.clone()).await?;
            }
            Ok::<_, TimelineError>(before.finish(writer).await?)
        });
        let stretch = Stretch::new(Checkpoint { root: storing.await?.value, ..now.clone() }, now.clone());
        let turn = Turn::new(recorder.timeline().latest_turn, Kind::Outside, "", cx.now().await?, None);
        let target = Resolved::whole(Turn { stretches: Vec::from([stretch]), ..turn });
        Ok(Choice { target, is_undone: false, earlier_undos: Vec::new(), later: Vec::new() })
    }
}

/// With the directories that it leaves empty, as git does.
async fn remove(tree: &mut Editor, path: &RelPath) -> Result<()> {
    let mut path = path.clone();
    loop {
        tree.remove(&path).await?;
        path = path.parent();
        if path.is_empty() || !tree.is_empty_directory(&path).await? {
            return Ok(());
        }
    }
}
