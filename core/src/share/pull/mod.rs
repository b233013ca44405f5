//! Fetching what this store lacks. The remote is not trusted: every object is checked against its
//! hash, and a recipe, whose name is only a claim, is made again from its chunks.

mod blobs;
mod objects;

use alloc::collections::BTreeMap;

use super::{Choice, Depth, ROUNDS, Remote, Result, ShareError, Transfer, versions};
use crate::{
    engine::{effect::Change, task::Context},
    project::{self, ProjectId, Scope},
    snapshot::{
        TreeKind,
        tree::{Cursor, Selection},
    },
    stash::{Marks, Record, StashError, catalogue::Catalogue, check_labels, records},
    store::{
        Writing,
        pack::{AllPacks, Packs},
    },
    verify::Verified,
};

struct Pull<'a> {
    cx: &'a Context,
    there: AllPacks,
    /// `None` in a dry run.
    writing: Option<Writing>,
    /// The one that gets what is pulled.
    project: ProjectId,
    bytes: u64,
}

pub async fn pull(cx: &Context, choice: &Choice) -> Result<Transfer> {
    let mut remote = Remote::open(cx, &choice.remote, Depth::Whole).await?.existing()?;
    let mut transfer =
        Transfer { dry_run: choice.is_dry_run, encrypted: remote.is_encrypted(), ..Transfer::default() };
    for _ in 0..ROUNDS {
        transfer.failed.clear();
        pull_once(&remote, choice, &mut transfer).await?;
        if transfer.failed.is_empty() || choice.is_dry_run {
            break;
        }
        // A vacuum may have moved what could not be had.
        let later = remote.reopen(Depth::Whole).await?;
        if !later.has_moved_on_from(&remote) {
            break;
        }
        remote = later;
    }
    Ok(transfer)
}

async fn pull_once(remote: &Remote, choice: &Choice, transfer: &mut Transfer) -> Result<()> {
    let (cx, records, blobs) =
        (&remote.storage.cx, remote.records(|_| true, usize::MAX)?, remote.blobs(|_| true)?);
    let stashes = choice.stashes.iter().map(|name| remote.unqualified(name).into()).collect();
    let chosen = Choice { stashes, ..choice.clone() }.among(&records).map_err(|error| {
        match (remote.require_sound(), error) {
            (Err(damage), _) => damage,
            (_, ShareError::Stash(StashError::NotFound(name))) => ShareError::NoSuchStash(name),
            (_, error) => error,
        }
    })?;
    let groups = blobs::groups(&blobs, choice)?;
    let mut pull = Pull::start(remote, choice.is_dry_run).await?;
    remote.report_damage(transfer);
    let (scope, mut here) = (Scope::of_caller(cx).await?, BTreeMap::new());
    for part in scope.parts.iter().rev() {
        here.extend(records::ids(cx, *part).await?.into_iter().map(|id| (id, *part)));
    }
    for (record, is_named) in chosen {
        if let Some(part) = here.get(&record.id) {
            if transfer.tolerate(&record.id, pull.relabel(*part, record).await)? == Some(true) {
                transfer.relabelled.push(record.id.clone());
            }
        } else if (is_named || cx.inspect(&record.id.tombstone(pull.project)).await?.is_none())
            && transfer
                .tolerate(
                    &record.id,
                    pull.stash(pull.project, record).await.map_err(ShareError::blaming_remote),
                )?
                .is_some()
        {
            transfer.stashes.push(record.id.clone());
        }
    }
    pull.groups(&blobs, groups, transfer).await?;
    transfer.bytes += pull.bytes;
    Ok(())
}

/// Fetches again what is damaged here, as far as it is sound there.
pub async fn mend(cx: &Context, remote: &str, damage: &Verified) -> Result<Transfer> {
    let remote = Remote::open(cx, remote, Depth::Whole).await?.existing()?;
    let (records, blobs) = (remote.records(|_| true, usize::MAX)?, remote.blobs(|_| true)?);
    let (mut pull, mut transfer) = (Pull::start(&remote, false).await?, Transfer::default());
    // What is mended stays whose it was.
    pull.writing = Some(Writing::begin(cx).await?);
    for (part, id) in &damage.to_fetch {
        let mended = async {
            match (records::read(cx, *part, id).await, records.iter().find(|record| record.id == *id)) {
                (Ok(record), _) => pull.tree(&record).await,
                (Err(StashError::DamagedRecord(_)), Some(record)) => pull.stash(*part, record).await,
                (Err(error), _) => Err(error.into()),
            }
        };
        if transfer.tolerate(id, mended.await)?.is_some() {
            transfer.stashes.push(id.clone());
        }
    }
    for snapshot in &damage.damaged_snapshots {
        let both = Packs::open(cx).await?.backed_by(&pull.there);
        let mended = async { pull.objects(&Marks::of(&both, &[snapshot.hash]).await?).await };
        transfer.tolerate(snapshot.hash, mended.await)?;
    }
    for listed in damage.damaged_blobs.iter().filter_map(|name| blobs.listed.get(name)) {
        let both = Packs::open(cx).await?.backed_by(&pull.there);
        transfer.blobs +=
            transfer.tolerate(listed.name, pull.store_loose(&both, &[*listed]).await)?.map_or(0, |()| 1);
    }
    Ok(Transfer { bytes: pull.bytes, ..transfer })
}

impl<'a> Pull<'a> {
    async fn start(remote: &'a Remote, is_dry_run: bool) -> Result<Self> {
        let cx = &remote.storage.cx;
        let there = AllPacks::of_remote(remote.storage.uncached(), remote.all_packs().await?);
        if is_dry_run {
            let project =
                Scope::of_caller(cx).await?.home.as_ref().map(|home| home.project.id).unwrap_or_default();
            return Ok(Self { cx, there, writing: None, project, bytes: 0 });
        }
        let writing = Writing::for_blobs(cx, &project::claimants(cx).await?).await?;
        Ok(Self { cx, there, writing: Some(writing), project: project::home(cx).await?, bytes: 0 })
    }

    async fn relabel(&self, part: ProjectId, theirs: &Record) -> Result<bool> {
        let mut ours = records::read(self.cx, part, &theirs.id).await?;
        let has_changed = versions::unite(&mut ours, theirs)?;
        if has_changed && self.writing.is_some() {
            let unite = |ours: &mut Record| {
                let _ = versions::unite(ours, theirs);
                check_labels(&ours.tags)
            };
            records::update(self.cx, &ours, unite).await?;
        }
        Ok(has_changed)
    }

    async fn stash(&mut self, project: ProjectId, record: &Record) -> Result<()> {
        if matches!(record.kind, TreeKind::Undo { .. }) {
            return Err(ShareError::Undo);
        }
        record.check_size()?;
        self.tree(record).await?;
        let Some(writing) = &self.writing else { return Ok(()) };
        let packs = Packs::open(self.cx).await?;
        if Cursor::new(&packs, record.root, Selection::default(), 0).count().await? != record.totals() {
            return Err(ShareError::FalseRecord);
        }
        let mut pulled = Record { project, ..versions::shared(record) };
        pulled.note_arrival(self.cx).await?;
        let mut catalogue = Catalogue::lock(self.cx, project).await?;
        if records::read(self.cx, project, &record.id).await.is_err() {
            catalogue.add(writing, &pulled).await?;
        }
        Ok(self.cx.apply([Change::Remove { place: record.id.tombstone(project) }]).await?)
    }

    async fn tree(&mut self, record: &Record) -> Result<()> {
        let (both, mut marks) = (Packs::open(self.cx).await?.backed_by(&self.there), Marks::default());
        marks.mark_records(&both, &[record]).await?;
        self.objects(&marks).await
    }
}
