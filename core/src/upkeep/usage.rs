//! What takes the space in the packs, and what dropping a stash would give back.
//!
//! The figures are close but not exact, since objects are compressed together in blocks.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    string::String,
    vec::Vec,
};
use core::{cell::Cell, cmp::Reverse};

use serde::Serialize;

use crate::{
    engine::{effect::Place, error::ErrorKind, hash::Hash, path::RelPath, task::Context},
    project::{
        Project, ProjectId, Scope,
        holds::{Holding, Holds, Whose},
        registry,
    },
    runs::RunFile,
    stash::{Marks, Record, Result, StashId, records},
    store::{layout, pack::Packs},
    timeline::protection::Protection,
};

/// Hands out each object once, to the first that holds it. What is damaged holds nothing more.
pub struct Tally<'a> {
    packs: &'a Packs,
    marks: Marks,
}

impl<'a> Tally<'a> {
    pub fn new(packs: &'a Packs) -> Self {
        let mut marks = Marks::default();
        marks.take_new();
        Self { packs, marks }
    }

    fn take(&mut self, marked: Result<()>) -> Result<Vec<Hash>> {
        match marked {
            Err(error) if !matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Invalid) => Err(error),
            _ => Ok(self.marks.take_new()),
        }
    }

    async fn stashes(&mut self, records: &[&Record]) -> Result<Vec<Hash>> {
        let marked = self.marks.mark_records(self.packs, records).await;
        self.take(marked)
    }

    async fn holds(&mut self, holds: &Holds) -> Result<Vec<Hash>> {
        let marked = self.marks.mark_holds(self.packs, holds).await;
        self.take(marked)
    }

    /// About what `holds` adds to those before it.
    pub async fn add(&mut self, holds: &Holds) -> Result<u64> {
        let new = self.holds(holds).await?;
        Ok(self.packs.estimate(&new).await?.stored_bytes)
    }

    async fn revisions(&mut self) -> Result<Vec<Hash>> {
        let marked = self.marks.mark_revisions(&self.packs.cx, self.packs).await;
        self.take(marked)
    }
}

/// All that keeps something alive, at one moment.
pub struct Usage {
    packs: Packs,
    /// Newest first.
    records: Vec<Rc<Record>>,
    /// Of the timelines and the runs.
    holders: Vec<(ProjectId, Place, Holding<Whose>)>,
    block_reads: Cell<usize>,
}

/// About a tenth of a second's worth.
const BLOCK_READS: usize = 128;

#[derive(Debug)]
pub struct Freed {
    /// By dropping each alone.
    pub each: BTreeMap<StashId, u64>,
    /// That can be more, since they may share content.
    pub together: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Use {
    Stashes,
    #[serde(rename = "undo stashes")]
    UndoStashes,
    Checkpoints,
    #[serde(rename = "deleted files, kept for undo")]
    Protected,
    Runs,
    Revisions,
    Blobs,
    Caches,
    #[serde(rename = "other projects")]
    OtherProjects,
    #[serde(rename = "indexes, and what a vacuum frees")]
    Other,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Portion {
    pub project: Option<String>,
    pub kind: Use,
    pub bytes: u64,
}

impl Usage {
    pub async fn open(cx: &Context) -> Result<Self> {
        let roots = async {
            let (parts, mut holders) = (registry::parts(cx).await?, Vec::new());
            for part in parts.iter().copied() {
                let sound = Whose::all(cx, part)
                    .await?
                    .into_iter()
                    .filter_map(|(file, holder)| Some((part, file, holder?)));
                holders.extend(sound);
            }
            Result::Ok((records::of_parts(cx, &parts).await?.valid.clone(), holders))
        };
        let ((records, holders), packs) = Packs::after(cx, roots).await?;
        Ok(Self { packs, records, holders, block_reads: Cell::new(BLOCK_READS) })
    }

    async fn bytes(&self, objects: &[Hash]) -> Result<u64> {
        Ok(self.packs.weigh(objects, &self.block_reads).await?)
    }

    /// An object is one stash's alone if that is the first to claim it from either end of the list.
    pub async fn freed_by(&self, chosen: impl IntoIterator<Item = &Record>) -> Result<Freed> {
        let ids = BTreeSet::from_iter(chosen.into_iter().map(|record| (record.project, &record.id)));
        let (chosen, others): (Vec<_>, Vec<_>) = self
            .records
            .iter()
            .map(|record| &**record)
            .partition(|record| ids.contains(&(record.project, &record.id)));
        let (mut forward, mut backward) = (Tally::new(&self.packs), Tally::new(&self.packs));
        forward.stashes(&others).await?;
        for (.., holder) in &self.holders {
            forward.holds(&holder.holds).await?;
        }
        forward.revisions().await?;
        let (mut claimed, mut freed) = (Vec::new(), Freed { each: BTreeMap::new(), together: 0 });
        for record in &chosen {
            claimed.push(forward.stashes(&[record]).await?);
        }
        freed.together = self.bytes(&claimed.concat()).await?;
        for (record, mut objects) in chosen.into_iter().zip(claimed).rev() {
            objects.retain(|object| !backward.marks.is_live(*object));
            backward.stashes(&[record]).await?;
            freed.each.insert(record.id.clone(), self.bytes(&objects).await?);
        }
        Ok(freed)
    }

    /// What dropping these runs together would free.
    pub async fn freed_by_runs(&self, runs: &[RunFile]) -> Result<u64> {
        if runs.is_empty() {
            return Ok(0);
        }
        let (chosen, others): (Vec<_>, Vec<_>) =
            self.holders.iter().partition(|(_, file, _)| runs.iter().any(|run| run.packed_file() == *file));
        let (mut tally, mut bytes) = (Tally::new(&self.packs), 0);
        tally.stashes(&Vec::from_iter(self.records.iter().map(Rc::as_ref))).await?;
        tally.revisions().await?;
        for (.., holder) in others {
            tally.holds(&holder.holds).await?;
        }
        for (.., holder) in chosen {
            bytes += self.bytes(&tally.holds(&holder.holds).await?).await?;
        }
        for spool in runs.iter().flat_map(|run| &run.spool) {
            bytes += self.packs.cx.list(&spool.0).await?.iter().map(|(_, stat)| stat.stamp.size).sum::<u64>();
        }
        Ok(bytes)
    }

    /// What the project's things take, whether or not others share it.
    pub async fn of_project(&self, project: ProjectId) -> Result<u64> {
        let mut tally = Tally::new(&self.packs);
        let records = Vec::from_iter(
            self.records.iter().map(|record| &**record).filter(|record| record.project == project),
        );
        let mut objects = tally.stashes(&records).await?;
        for (.., holder) in self.holders.iter().filter(|(part, ..)| *part == project) {
            objects.extend(tally.holds(&holder.holds).await?);
        }
        Ok(self.bytes(&objects).await? + self.protected_bytes(project).await?)
    }

    async fn protected_bytes(&self, project: ProjectId) -> Result<u64> {
        Ok(Protection::all(&self.packs.cx, project).await?.iter().map(|(_, bytes)| bytes).sum())
    }

    /// The largest first. The projects that the caller does not see count as one. What several share counts once, for the kind that lasts longest.
    pub async fn portions(&self) -> Result<Vec<Portion>> {
        self.block_reads.set(BLOCK_READS);
        let scope = &Scope::of_caller(&self.packs.cx).await?;
        let key = |kind: Use, part: ProjectId, place: Option<&RelPath>| match scope.project(part) {
            _ if !scope.sees(part) => (Use::OtherProjects, None),
            project => (kind, project.map(Project::path).or(place).cloned()),
        };
        let (mut tally, mut sizes) = (Tally::new(&self.packs), BTreeMap::<_, u64>::new());
        let mut stashes = BTreeMap::<_, Vec<&Record>>::new();
        for record in &self.records {
            let place = record.source.as_ref().map(|source| &source.top.path).or(record.source_path.as_ref());
            let kind = if record.is_undo() { Use::UndoStashes } else { Use::Stashes };
            stashes.entry(key(kind, record.project, place)).or_default().push(record);
        }
        for (key, records) in stashes.iter().filter(|((kind, _), _)| *kind == Use::Stashes) {
            *sizes.entry(key.clone()).or_default() += self.bytes(&tally.stashes(records).await?).await?;
        }
        sizes.insert((Use::Revisions, None), self.bytes(&tally.revisions().await?).await?);
        for (part, file, holder) in &self.holders {
            let kind = if file.parent() == layout::runs(*part) { Use::Runs } else { Use::Checkpoints };
            let bytes = self.bytes(&tally.holds(&holder.holds).await?).await?;
            *sizes.entry(key(kind, *part, Some(&holder.value.top.path))).or_default() += bytes;
        }
        for (key, records) in stashes.iter().filter(|((kind, _), _)| *kind != Use::Stashes) {
            *sizes.entry(key.clone()).or_default() += self.bytes(&tally.stashes(records).await?).await?;
        }
        sizes.insert((Use::Other, None), self.packs.stored_bytes().saturating_sub(sizes.values().sum()));
        for part in BTreeSet::from_iter(self.holders.iter().map(|(part, ..)| *part)) {
            *sizes.entry(key(Use::Protected, part, None)).or_default() += self.protected_bytes(part).await?;
        }
        let portion = |((kind, project), bytes): ((Use, Option<RelPath>), u64)| Portion {
            project: project.as_ref().map(RelPath::absolute),
            kind,
            bytes,
        };
        let mut portions = Vec::from_iter(sizes.into_iter().filter(|(_, bytes)| *bytes > 0).map(portion));
        portions.sort_by_key(|portion| Reverse(portion.bytes));
        Ok(portions)
    }
}
