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

use super::{
    Marks, Record, Result, StashId,
    holds::{Holder, Holding, Holds},
    records,
};
use crate::{
    engine::{effect::Place, error::ErrorKind, hash::Hash, path::RelPath, task::Context},
    store::{layout, pack::Packs},
};

/// Hands out each object once, to the first that holds it. What is damaged holds nothing more.
struct Claims<'a> {
    packs: &'a Packs,
    marks: Marks,
}

impl<'a> Claims<'a> {
    fn new(packs: &'a Packs) -> Self {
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
    holders: Vec<(Place, Option<Holding<Holder>>)>,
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
    Runs,
    Revisions,
    Blobs,
    Caches,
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
        let roots = async { Result::Ok((records::all(cx).await?.valid.clone(), Holder::all(cx).await?)) };
        let ((records, holders), packs) = Packs::after(cx, roots).await?;
        Ok(Self { packs, records, holders, block_reads: Cell::new(BLOCK_READS) })
    }

    async fn bytes(&self, objects: &[Hash]) -> Result<u64> {
        Ok(self.packs.weigh(objects, &self.block_reads).await?)
    }

    /// An object is one stash's alone if that is the first to claim it from either end of the list.
    pub async fn freed_by(&self, ids: BTreeSet<&StashId>) -> Result<Freed> {
        let (chosen, others): (Vec<_>, Vec<_>) =
            self.records.iter().map(|record| &**record).partition(|record| ids.contains(&record.id));
        let (mut forward, mut backward) = (Claims::new(&self.packs), Claims::new(&self.packs));
        forward.stashes(&others).await?;
        for holder in self.holders.iter().filter_map(|(_, holder)| holder.as_ref()) {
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

    /// The largest first. What several share counts once, for the kind that lasts longest.
    pub async fn portions(&self) -> Result<Vec<Portion>> {
        self.block_reads.set(BLOCK_READS);
        let (mut claims, mut sizes) = (Claims::new(&self.packs), BTreeMap::<_, u64>::new());
        let mut stashes = BTreeMap::<_, Vec<&Record>>::new();
        for record in &self.records {
            let project = record.home.as_ref().map(|home| &home.project.path).or(record.source_path.as_ref());
            let kind = if record.is_undo() { Use::UndoStashes } else { Use::Stashes };
            stashes.entry((kind, project)).or_default().push(record);
        }
        for (key, records) in stashes.iter().filter(|((kind, _), _)| *kind == Use::Stashes) {
            sizes.insert(*key, self.bytes(&claims.stashes(records).await?).await?);
        }
        sizes.insert((Use::Revisions, None), self.bytes(&claims.revisions().await?).await?);
        for (file, holder) in self.holders.iter().filter_map(|(file, holder)| Some((file, holder.as_ref()?)))
        {
            let kind = if file.parent() == layout::runs() { Use::Runs } else { Use::Checkpoints };
            let bytes = self.bytes(&claims.holds(&holder.holds).await?).await?;
            *sizes.entry((kind, Some(&holder.value.project.path))).or_default() += bytes;
        }
        for (key, records) in stashes.iter().filter(|((kind, _), _)| *kind == Use::UndoStashes) {
            sizes.insert(*key, self.bytes(&claims.stashes(records).await?).await?);
        }
        sizes.insert((Use::Other, None), self.packs.stored_bytes().saturating_sub(sizes.values().sum()));
        let portion = |((kind, project), bytes): ((Use, Option<&RelPath>), u64)| Portion {
            project: project.map(RelPath::absolute),
            kind,
            bytes,
        };
        let mut portions = Vec::from_iter(sizes.into_iter().filter(|(_, bytes)| *bytes > 0).map(portion));
        portions.sort_by_key(|portion| Reverse(portion.bytes));
        Ok(portions)
    }
}
