//! What a turn or a step changed.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    vec::Vec,
};

use serde::Serialize;

use super::{
    Result,
    coverage::Coverage,
    model::{Checkpoint, Stretch},
};
use crate::{
    engine::{hash::Hash, path::RelPath},
    snapshot::{
        diff::{FileChange, LeftOut, Omission, Side, renames},
        tree::{Diff, Difference, Selection},
    },
    store::pack::Packs,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PathChange {
    pub path: RelPath,
    pub change: ChangeKind,
    /// The path before a rename.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<RelPath>,
}

/// One for each path, although a file that two conversations edited by turns has several changes.
pub fn by_path(files: &[FileChange]) -> Vec<PathChange> {
    let summarise = |edits: &[FileChange]| {
        let (first, last) = (edits.first()?, edits.last()?);
        let from = first.rename.as_ref().map(|rename| rename.from.clone());
        let change = match (&first.difference.old, &last.difference.new) {
            _ if from.is_some() => ChangeKind::Renamed,
            (None, Some(_)) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            (Some(_), Some(_)) => ChangeKind::Modified,
        };
        Some(PathChange { path: last.difference.path.clone(), change, from })
    };
    files.chunk_by(|a, b| a.difference.path == b.difference.path).filter_map(summarise).collect()
}

/// Compares checkpoints.
pub struct Comparer {
    pub packs: Packs,
    /// Most checkpoints have that of the one before.
    coverages: BTreeMap<Hash, Rc<Coverage>>,
}

const KEPT_COVERAGES: usize = 4;

/// How two checkpoints differ, directories included.
pub struct Compared {
    pub differences: Vec<Difference>,
    /// Where they differ only because one of them did not look, and so nothing is known.
    pub blind_spots: Vec<RelPath>,
}

impl Comparer {
    pub fn new(packs: Packs) -> Self {
        Self { packs, coverages: BTreeMap::new() }
    }

    pub fn sides(&self) -> [Side; 2] {
        [Side::Packs(self.packs.clone()), Side::Packs(self.packs.clone())]
    }

    pub async fn coverage(&mut self, checkpoint: &Checkpoint) -> Result<Rc<Coverage>> {
        if let Some(known) = self.coverages.get(&checkpoint.coverage) {
            return Ok(known.clone());
        }
        if self.coverages.len() == KEPT_COVERAGES {
            self.coverages.clear();
        }
        let coverage = Rc::new(Coverage::read(&self.packs, checkpoint.coverage).await?);
        self.coverages.insert(checkpoint.coverage, coverage.clone());
        Ok(coverage)
    }

    pub async fn compare(
        &mut self,
        old: &Checkpoint,
        new: &Checkpoint,
        selection: &Selection,
    ) -> Result<Compared> {
        let mut compared = Compared { differences: Vec::new(), blind_spots: Vec::new() };
        if old.root == new.root {
            return Ok(compared);
        }
        let coverages = [self.coverage(old).await?, self.coverage(new).await?];
        let mut diff = Diff::new(&self.packs, Some(old.root), new.root, selection.clone(), u64::MAX);
        while let Some(difference) = diff.next().await? {
            match coverages.iter().find_map(|coverage| coverage.blind_spot(&difference.path)) {
                Some(spot) if compared.blind_spots.last() == Some(spot) => {}
                Some(spot) => compared.blind_spots.push(spot.clone()),
                None => compared.differences.push(difference),
            }
        }
        Ok(compared)
    }

    /// The files that differ over these stretches, in ascending order.
    pub async fn differences(
        &mut self,
        stretches: &[Stretch],
        selection: &Selection,
    ) -> Result<Vec<Difference>> {
        let mut edits = BTreeMap::<RelPath, Vec<Difference>>::new();
        for Stretch { before, after, .. } in stretches {
            let differences = self.compare(before, after, selection).await?.differences;
            for edit in differences.into_iter().filter_map(Difference::in_files) {
                let earlier = edits.entry(edit.path.clone()).or_default();
                let continued = earlier.pop_if(|last| last.new == edit.old);
                earlier.extend(
                    Difference { old: continued.map_or(edit.old, |last| last.old), ..edit }.in_files(),
                );
            }
        }
        Ok(edits.into_values().flatten().filter(|edit| selection.holds(&edit.path)).collect())
    }

    /// The same without the files that git ignores, whose content is never shown. Also returns those.
    pub async fn shown_differences(
        &mut self,
        stretches: &[Stretch],
    ) -> Result<(Vec<Difference>, Vec<RelPath>)> {
        let (mut differences, mut ignored) =
            (self.differences(stretches, &Selection::default()).await?, Vec::new());
        for checkpoint in stretches.iter().flat_map(|stretch| [&stretch.before, &stretch.after]) {
            if !differences.is_empty() {
                let coverage = self.coverage(checkpoint).await?;
                ignored.extend(
                    differences.extract_if(.., |file| coverage.is_ignored(&file.path)).map(|file| file.path),
                );
            }
        }
        ignored.sort();
        ignored.dedup();
        Ok((differences, ignored))
    }

    /// The files that were made and deleted again over these stretches, each as it last was, but for those that git ignores.
    pub async fn passing(&mut self, stretches: &[Stretch]) -> Result<Vec<Difference>> {
        if stretches.len() < 2 {
            return Ok(Vec::new());
        }
        let (mut made, mut passing) = (BTreeSet::new(), BTreeMap::new());
        for stretch in stretches {
            for Difference { path, old, new } in
                self.shown_differences(core::slice::from_ref(stretch)).await?.0
            {
                passing.remove(&path);
                if old.is_none() {
                    made.insert(path);
                } else if new.is_none() && made.remove(&path) {
                    passing.insert(path.clone(), Difference { path, old: None, new: old });
                }
            }
        }
        Ok(passing.into_values().collect())
    }

    /// The files whose patches may be shown, with renames, and what such a patch leaves out.
    pub async fn shown_files(&mut self, stretches: &[Stretch]) -> Result<(renames::Changes, Vec<LeftOut>)> {
        let (differences, ignored) = self.shown_differences(stretches).await?;
        let mut left_out =
            Vec::from_iter(ignored.into_iter().map(|path| LeftOut { path, reason: Omission::Ignored }));
        left_out.extend(self.newly_skipped(stretches).await?);
        Ok((renames::pair(&self.packs.cx, &self.sides(), differences).await?, left_out))
    }

    /// What came to be skipped over these stretches, or ceased to be. It may have changed in any way.
    async fn newly_skipped(&mut self, stretches: &[Stretch]) -> Result<Vec<LeftOut>> {
        let mut paths = BTreeSet::new();
        for Stretch { before, after, .. } in stretches {
            let [before, after] = [self.coverage(before).await?, self.coverage(after).await?];
            for [one, other] in [[&before, &after], [&after, &before]] {
                paths.extend(one.skipped.keys().filter(|path| !other.skipped.contains_key(*path)).cloned());
            }
        }
        Ok(paths.into_iter().map(|path| LeftOut { path, reason: Omission::Skipped }).collect())
    }

    /// The files that differ, with renames.
    pub async fn files(&mut self, stretches: &[Stretch]) -> Result<renames::Changes> {
        let differences = self.differences(stretches, &Selection::default()).await?;
        Ok(renames::pair(&self.packs.cx, &self.sides(), differences).await?)
    }
}
