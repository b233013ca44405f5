//! Walking the target beside the tree, and keeping only where they disagree.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Restore, RestoreError, Result, goal::Extras};
use crate::{
    engine::{effect::Stat, path::RelPath},
    snapshot::{
        directory::{
            Aliases, Beside, Examined, GITIGNORE, Ignore, Intake, Presence, Purpose, Seen, Spellings,
            StatCache, Walk,
        },
        tree::{Entry, Node, Selection, Unmet},
    },
    store::pack::Packs,
};

/// One path, as the target spells it.
pub struct Disagreement {
    pub path: RelPath,
    pub old: Option<(Stat, Node)>,
    pub new: Option<Node>,
}

#[derive(Default)]
pub struct Survey {
    /// In ascending order of path. A directory that the target lacks stands for all below it.
    pub disagreements: Vec<Disagreement>,
    /// The selected files of the tree.
    pub file_count: u64,
    pub unchanged: u64,
    /// The bytes of the files that are not as the tree has them.
    pub differing_bytes: u64,
    /// The directories that hold something which the restore is not about.
    pub holding_others: BTreeSet<RelPath>,
    /// The tree's `.gitignore` files, in the directories that the target has too.
    pub stored_rules: Vec<Entry>,
    pub aliases: Aliases,
    pub is_target_empty: bool,
    /// The directories of the tree that the target lacks, as far as entries of them may still come.
    new_directories: Vec<RelPath>,
}

impl Survey {
    /// Also returns the rules as the target has them now.
    pub async fn take(
        packs: &Packs,
        restore: &Restore,
        extras: &Extras,
        cache: &mut StatCache,
    ) -> Result<(Self, Ignore)> {
        let (cx, Restore { origin, target, selection, .. }) = (&packs.cx, restore);
        let tree = Beside {
            packs: packs.clone(),
            root: origin.root,
            vouched_entries: origin.vouched_entries,
            selection: selection.clone(),
        };
        let walk = Walk::new(cx, target.place.clone(), &origin.rules)
            .beside(tree, target.stat.is_some(), |extra| extras.want(extra))
            .finding_aliases();
        let mut intake = Intake::new(cx, walk, Purpose::Compare, Some(cache));
        let (mut survey, mut unmet) =
            (Self { is_target_empty: true, ..Self::default() }, Unmet::new(selection));
        let no_spellings = Spellings::default();
        while let Some(batch) = intake.next_batch().await? {
            let as_saved = intake.walk.spellings().unwrap_or(&no_spellings);
            for entry in batch {
                if matches!(entry.seen.presence, Presence::Vanished) {
                    return Err(RestoreError::TargetChanged(entry.seen.path));
                }
                if entry.seen.stored.is_some() || entry.seen.stat().is_some() {
                    unmet.meet(&as_saved.respell(&entry.seen.path));
                }
                survey.add(entry, as_saved, selection);
            }
        }
        for path in extras.created() {
            unmet.meet(path);
        }
        unmet.finish()?;
        let Walk { aliases, ignore, .. } = intake.walk;
        Ok((Self { aliases: aliases.unwrap_or_default(), ..survey }, ignore))
    }

    fn add(&mut self, entry: Examined, as_saved: &Spellings, selection: &Selection) {
        let (present, Seen { path, presence, stored }) = (entry.node(), entry.seen);
        self.is_target_empty &= matches!(presence, Presence::Absent);
        let old = match presence {
            Presence::Found(stat) => present.map(|node| (stat, node)),
            Presence::Absent | Presence::Vanished => None,
            Presence::Omitted => {
                self.holding_others.insert(path.parent());
                return;
            }
        };
        let Some(new) = stored else { return self.disagreements.push(Disagreement { path, old, new: None }) };
        self.file_count += u64::from(!new.is_directory());
        let has_content = old.as_ref().is_some_and(|(_, old)| old.has_content_of(&new));
        if !has_content && !new.is_directory() {
            self.differing_bytes = self.differing_bytes.saturating_add(new.size);
        }
        if self.is_in_new_directory(&path) {
            return;
        }
        if as_saved.name(&path).unwrap_or(path.name()) == GITIGNORE {
            self.stored_rules.push(Entry { path: path.clone(), node: new.clone() });
        }
        let is_same =
            old.as_ref().is_some_and(|(_, old)| old.mode == new.mode) && as_saved.name(&path).is_none();
        // What is only on the way to the selection keeps its mode and its spelling.
        if has_content && (is_same || !selection.holds(&as_saved.respell(&path))) {
            self.unchanged += u64::from(!new.is_directory());
            return;
        }
        if new.is_directory() && !has_content {
            self.new_directories.push(path.clone());
        }
        self.disagreements.push(Disagreement { path, old, new: Some(new) });
    }

    fn is_in_new_directory(&mut self, path: &RelPath) -> bool {
        while self.new_directories.pop_if(|directory| path.sorts_after_entries_of(directory)).is_some() {}
        self.new_directories.last().is_some_and(|directory| path.starts_with(directory))
    }
}
