//! Erasing the text of turns at the person's wish, wherever it is kept. Their checkpoints stay.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use jiff::Timestamp;

use super::Result;
use crate::{
    engine::task::Context,
    project::{Scope, Worktree},
    runs, search,
    store::pack::{PackWriter, Packs},
    timeline::{Erasure, Kind, PATIENCE, Recorder, Timeline, TimelineError, TimelineFile, Turn},
};

/// A turn that goes on in another worktree has another number there, and the same conversation and time.
fn identity(turn: &Turn) -> Option<(String, Timestamp)> {
    turn.conversation.clone().filter(|_| turn.kind == Kind::Agent).zip(Some(turn.at))
}

/// Forgets these turns of a worktree, or else all the turns of its project.
pub async fn forget_turns(cx: &Context, worktree: &Worktree, turns: Option<BTreeSet<u64>>) -> Result<()> {
    let (own, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
    let own = own.ok_or(TimelineError::NoCheckpoints)?;
    if let Some(turn) = turns.iter().flatten().find(|turn| **turn > own.last_turn) {
        return Err(TimelineError::NoSuchTurn(*turn).into());
    }
    let identities = own.look_up(&packs, turns.clone().unwrap_or_default(), identity).await?;
    let identities = Vec::from_iter(identities.into_values().flatten());
    drop(packs);
    for file in TimelineFile::all(cx, worktree.project.id).await? {
        let Some(mut recorder) = Recorder::of_file(cx, &file, PATIENCE).await? else { continue };
        let (timeline, packs) = (recorder.timeline(), Packs::open(cx).await?);
        let all = BTreeSet::from_iter(0..=timeline.last_turn);
        let texts = match &turns {
            None => all,
            Some(turns) if file.worktree == worktree.name => turns.clone(),
            Some(_) => {
                let is_same = |turn: &Turn| identity(turn).is_some_and(|it| identities.contains(&it));
                let same =
                    timeline.look_up(&packs, all, is_same).await?.into_iter().filter(|(_, is_same)| *is_same);
                same.map(|(number, _)| number).collect()
            }
        };
        if texts.is_empty() {
            continue;
        }
        let ((settled, writing), erasure) = (recorder.settled(), Erasure { texts, ..Erasure::default() });
        PackWriter::run(&packs, writing, async |writer| settled.erase(writer, &erasure).await).await?;
        recorder.commit().await?;
        drop((packs, recorder));
        drop_runs(cx, worktree, &timeline, &erasure.texts).await?;
    }
    // The next search makes it anew.
    Ok(search::erase_project(cx, worktree.project.id).await?)
}

/// The runs of these turns of a timeline have their commands too.
async fn drop_runs(
    cx: &Context,
    worktree: &Worktree,
    timeline: &Timeline,
    turns: &BTreeSet<u64>,
) -> Result<()> {
    let scope = Scope::of_directory(cx, &worktree.top.path).await?;
    for file in runs::of_parts(cx, &scope, &[worktree.project.id]).await? {
        let run = file.read(cx).await?.filter(|run| run.top.path == timeline.top.path);
        if run.and_then(|run| run.origin?.turn).is_some_and(|turn| turns.contains(&turn)) {
            file.remove(cx).await?;
        }
    }
    Ok(())
}
