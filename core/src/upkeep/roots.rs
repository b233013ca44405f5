//! What the collector must keep: all that a stash, a timeline, a run or a revision leads to.

use alloc::{rc::Rc, string::ToString, vec::Vec};

use crate::{
    engine::{
        effect::{IoError, Place, ask},
        error::{Error, ErrorKind},
        hash::Hash,
        task::Context,
    },
    project::{
        ProjectId, Scope,
        holds::{Holds, Whose},
        registry,
    },
    snapshot::directory::StatCache,
    stash::{Marks, Provenance, Record, StashError, records},
    store::{
        collect::{Effort, Roots, Stop},
        layout,
        pack::AllPacks,
    },
};

pub struct AllRoots<'a> {
    cx: &'a Context,
    parts: Vec<ProjectId>,
    records: Vec<Rc<Record>>,
    held: Vec<Holds>,
    marks: Marks,
}

impl<'a> AllRoots<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, parts: Vec::new(), records: Vec::new(), held: Vec::new(), marks: Marks::default() }
    }
}

const DAMAGED_ELSEWHERE: &str = "a record of another project is damaged; `cairn verify` names it";

fn unsure(error: StashError) -> Stop {
    if error.kind() == ErrorKind::Cancelled {
        IoError::Cancelled.into()
    } else {
        Stop::Unsure(error.to_string())
    }
}

impl Roots for AllRoots<'_> {
    async fn read(&mut self) -> Result<(), Stop> {
        self.parts = registry::parts(self.cx).await?;
        (self.records, self.held) = (Vec::new(), Vec::new());
        for part in self.parts.iter().copied() {
            let records = records::load_all(self.cx, part).await.map_err(|error| match error {
                StashError::Store(error) => Stop::Failed(error),
                other => unsure(other),
            })?;
            if let Some(id) = records.damaged.first() {
                // The id would be a key to another project's stash, once that is mended.
                let is_seen = Scope::of_caller(self.cx).await?.check_change(self.cx, part, id).is_ok();
                return Err(if is_seen {
                    unsure(StashError::DamagedRecord(id.clone()))
                } else {
                    Stop::Unsure(DAMAGED_ELSEWHERE.into())
                });
            }
            self.records.extend(records.valid);
            for (_, record) in Whose::all(self.cx, part).await? {
                self.held.push(record.ok_or_else(|| unsure(Error::DamagedLog.into()))?.holds);
            }
        }
        Ok(())
    }

    async fn mark(&mut self, packs: &AllPacks) -> Result<(), Stop> {
        self.marks.mark_stashes(packs, &core::mem::take(&mut self.records)).await.map_err(unsure)
    }

    async fn mark_rest(&mut self, packs: &AllPacks) -> Result<(), Stop> {
        for holds in &self.held {
            self.marks.mark_holds(packs, holds).await.map_err(unsure)?;
        }
        self.marks.mark_revisions(self.cx, packs).await.map_err(unsure)
    }

    fn is_live(&self, hash: Hash) -> bool {
        self.marks.is_live(hash)
    }

    async fn directories(&self) -> Result<Vec<Place>, IoError> {
        let places = Vec::from_iter(
            self.parts
                .iter()
                .flat_map(|part| [layout::stashes(*part), layout::timelines(*part), layout::runs(*part)]),
        );
        let stats = self.cx.ask(ask::Inspect { places: places.clone() }).await?;
        Ok(places.into_iter().zip(stats).filter_map(|(place, stat)| stat.is_ok().then_some(place)).collect())
    }

    async fn outdated(&self, effort: Effort) -> Result<Vec<Place>, IoError> {
        if effort == Effort::Thorough {
            StatCache::prune(self.cx, |root| self.is_live(root)).await?;
        }
        Provenance::outdated_notes(self.cx, |root| self.is_live(root)).await
    }
}
