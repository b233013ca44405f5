//! KeptList all that is kept in a scope.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kept, KeptError, Result, What};
use crate::{
    engine::{
        effect::{IoResult, Stat, ask},
        error::ErrorKind,
        hash::Hash,
        task::Context,
    },
    evo::{Extent, Index},
    notes::{self, Annotation},
    project::{
        ProjectId, Scope,
        holds::{Holds, Whose},
    },
    runs,
    stash::{Marks, records},
    store::{layout, listing::LooseCursor, pack::Packs},
    timeline::{Kind, TimelineFile},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeptKind {
    #[serde(alias = "stashes")]
    Stash,
    #[serde(alias = "runs")]
    Run,
    #[serde(alias = "blobs")]
    Blob,
    #[serde(alias = "notes", alias = "plan", alias = "plans")]
    Note,
    #[serde(alias = "turns")]
    Turn,
}

impl KeptKind {
    pub const ALL: [Self; 5] = [Self::Stash, Self::Run, Self::Blob, Self::Note, Self::Turn];
}

#[derive(Default)]
pub struct KeptList {
    pub kept: Vec<Kept>,
    /// Why some could not be listed.
    pub failure: Option<KeptError>,
}

impl KeptList {
    /// Turns from before `since` are left out, and with more than `most_blobs` the rest of those are.
    pub async fn of(
        cx: &Context,
        scope: &Scope,
        kinds: &[KeptKind],
        since: Timestamp,
        most_blobs: usize,
    ) -> Result<Self> {
        let mut listing = Self::default();
        if kinds.contains(&KeptKind::Stash) {
            listing
                .kept
                .extend(records::of_parts(cx, &scope.parts).await?.valid.iter().cloned().map(Kept::from));
        }
        for kind in kinds {
            let outcome = match kind {
                KeptKind::Stash => Ok(()),
                KeptKind::Run => listing.add_runs(cx, scope).await,
                KeptKind::Blob => listing.add_blobs(cx, scope, most_blobs).await,
                KeptKind::Note => listing.add_notes(cx, scope).await,
                KeptKind::Turn => listing.add_turns(cx, scope, since).await,
            };
            match outcome {
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                outcome => listing.failure = listing.failure.or(outcome.err()),
            }
        }
        Ok(listing)
    }

    async fn add_runs(&mut self, cx: &Context, scope: &Scope) -> Result<()> {
        for file in runs::in_scope(cx, scope).await? {
            self.kept.extend(Kept::of_run(cx, file).await?);
        }
        Ok(())
    }

    async fn add_notes(&mut self, cx: &Context, scope: &Scope) -> Result<()> {
        let (notes, _) = notes::in_scope(cx, scope).await?;
        let (index, mut heads) = (Index::open(cx, Extent::Recent).await?, Vec::new());
        for note in &notes {
            let (subjects, project) = (index.subjects(), scope.part_of(&note.claims).unwrap_or_default());
            let revisions = note
                .heads
                .iter()
                .filter_map(|head| subjects.get(&note.subject)?.revisions.get_key_value(head));
            heads.extend(
                revisions.map(|(hash, entry)| (*hash, project, note.name.clone(), entry.snapshot.clone())),
            );
        }
        drop(index);
        let hashes = Vec::from_iter(heads.iter().map(|(hash, ..)| *hash));
        let annotations = Annotation::of_each(cx, hashes.iter().copied()).await?;
        let known = annotations.into_iter().zip(written(cx, &hashes).await?);
        for ((_, project, name, snapshot), (annotation, written)) in heads.into_iter().zip(known) {
            let at = annotation.map(|annotation| annotation.credit.at).or(written.map(|(at, _)| at));
            self.kept.push(Kept {
                project,
                at: at.unwrap_or_default(),
                top: None,
                what: What::Note { name, snapshot },
            });
        }
        Ok(())
    }

    /// A blob that is a revision, or some version of a note, is not listed as a blob.
    async fn add_blobs(&mut self, cx: &Context, scope: &Scope, most: usize) -> Result<()> {
        let (index, mut versions) = (Index::open(cx, Extent::Whole).await?, BTreeSet::new());
        for (hash, entry) in index.subjects().values().flat_map(|history| &history.revisions) {
            versions.extend([*hash].into_iter().chain(entry.snapshot.hash()));
        }
        drop(index);
        let (mut cursor, mut count) = (LooseCursor::among(cx, scope.candidates(cx).await?, None).await?, 0);
        while let Some(blobs) = cursor.next().await? {
            if count >= most {
                return Err(KeptError::ManyBlobs);
            }
            let seen = blobs.iter().filter_map(|(hash, claims)| Some((*hash, scope.part_of(claims)?)));
            let (hashes, projects): (Vec<_>, Vec<_>) =
                seen.filter(|(hash, _)| !versions.contains(hash)).unzip();
            count += hashes.len();
            for ((written, hash), project) in
                written(cx, &hashes).await?.into_iter().zip(hashes).zip(projects)
            {
                self.kept.extend(written.map(|(at, size)| Kept {
                    project,
                    at,
                    top: None,
                    what: What::Blob { hash, size },
                }));
            }
        }
        Ok(())
    }

    async fn add_turns(&mut self, cx: &Context, scope: &Scope, since: Timestamp) -> Result<()> {
        let mut outcome = Ok(());
        let timelines = async {
            let mut timelines = Vec::new();
            for project in scope.parts.iter().filter_map(|part| scope.project(*part)) {
                for file in TimelineFile::current(cx, project).await? {
                    match file.read(cx).await {
                        Ok(timeline) => timelines.extend(timeline.map(|timeline| (file, timeline))),
                        Err(error) => outcome = Err(error.into()),
                    }
                }
            }
            Result::Ok(timelines)
        };
        let (timelines, packs) = Packs::after(cx, timelines).await?;
        for (file, timeline) in timelines {
            // The record has the path of the last checkpoint, from before any move.
            let home = scope
                .home
                .as_ref()
                .filter(|home| home.project.id == file.project && home.name == file.worktree);
            let (timeline, mut turns) = (Rc::new(timeline), Vec::new());
            let (top, mut newest) =
                (home.map_or(&timeline.top, |home| &home.top), timeline.turns.newest_first(&packs));
            while let Some(turn) = newest.next().await?.filter(|turn| turn.until >= since) {
                turns.push(turn);
            }
            turns.extend(timeline.journal.open(&packs).await?.expired_turns(0..=u64::MAX).await?);
            for turn in turns
                .into_iter()
                .filter(|turn| turn.until >= since && (turn.kind == Kind::Agent || !turn.is_idle()))
            {
                let (project, at) = (file.project, turn.until);
                self.kept.push(Kept {
                    project,
                    at,
                    top: Some(top.clone()),
                    what: What::Turn(turn, timeline.clone()),
                });
            }
        }
        outcome
    }
}

/// When each loose blob was written, and its size.
async fn written(cx: &Context, hashes: &[Hash]) -> IoResult<Vec<Option<(Timestamp, u64)>>> {
    let stats = cx.ask(ask::Inspect { places: hashes.iter().copied().map(layout::blob).collect() }).await?;
    let written =
        |Stat { stamp, .. }| Some((Timestamp::from_nanosecond(stamp.modified.into()).ok()?, stamp.size));
    Ok(stats.into_iter().map(|stat| written(stat.ok()?)).collect())
}

/// Those of these packed objects that something in `scope` holds. It looks at the newest first, and stops when it has all.
pub(super) async fn held_in_scope(
    cx: &Context,
    scope: &Scope,
    mut sought: BTreeSet<Hash>,
) -> Result<BTreeSet<Hash>> {
    let others = scope.others();
    if sought.is_empty()
        || others.is_empty()
        || others == [ProjectId::SHARED] && is_empty(cx, ProjectId::SHARED).await?
    {
        return Ok(sought);
    }
    let (records, packs) = Packs::after(cx, records::of_parts(cx, &scope.parts)).await?;
    let mut held = BTreeSet::from_iter(
        records.valid.iter().map(|record| record.root).filter(|root| sought.remove(root)),
    );
    let mut holds = Vec::from_iter(
        records.valid.iter().map(|record| Holds { trees: Vec::from([record.root]), ..Holds::default() }),
    );
    if !sought.is_empty() {
        for part in &scope.parts {
            holds.extend(
                Whose::all(cx, *part).await?.into_iter().filter_map(|(_, holding)| Some(holding?.holds)),
            );
        }
    }
    let mut marks = Marks::default();
    for holds in holds {
        if sought.is_empty() {
            break;
        }
        marks.mark_holds(&packs, &holds).await?;
        held.extend(sought.extract_if(.., |hash| marks.is_live(*hash)));
    }
    if !sought.is_empty() {
        let marks = Marks::of(&packs, &named_by_notes(cx, scope).await?).await?;
        held.extend(sought.into_iter().filter(|hash| marks.is_live(*hash)));
    }
    Ok(held)
}

async fn is_empty(cx: &Context, part: ProjectId) -> IoResult<bool> {
    let listings =
        cx.ask(ask::Names { directories: Vec::from([layout::stashes(part), layout::runs(part)]) }).await?;
    Ok(listings.iter().flatten().all(Vec::is_empty))
}

async fn named_by_notes(cx: &Context, scope: &Scope) -> Result<Vec<Hash>> {
    let (notes, _) = notes::in_scope(cx, scope).await?;
    let index = Index::open(cx, Extent::Whole).await?;
    let subjects = index.subjects();
    let revisions = notes
        .iter()
        .filter_map(|note| subjects.get(&note.subject))
        .flat_map(|history| history.revisions.values());
    Ok(revisions.filter_map(|entry| entry.snapshot.hash()).collect())
}
