//! Walking the target beside the tree, and keeping only where they disagree.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Restore, RestoreError, Result, goal::Extras};
use crate::{
    engine::{
        effect::{Kind, Stat},
        path::{RelPath, covering},
        task::Context,
    },
    snapshot::{
        Snapshot,
        directory::{
            Aliases, Beside, Examined, GITIGNORE, Ignore, Intake, Presence, Purpose, Rules, Seen, SkipReason,
            Spellings, StatCache, UNREAD, Walk, database::database_of, is_git, is_other_history,
        },
        tree::{Entry, Node, Unmet},
    },
    store::pack::Packs,
};

/// One path, as the target spells it.
#[derive(Clone)]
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
    /// What that is, and whether it is a directory. Only where git's rules count.
    pub omitted: Vec<(RelPath, bool)>,
    /// The directories below the top with a `.git`, or the like, that the tree lacks.
    pub unsaved_gits: BTreeSet<RelPath>,
    /// Each `.git`, or other history, that both sides have.
    pub avoided_gits: BTreeSet<RelPath>,
    pub histories: BTreeSet<RelPath>,
    /// The directories that are to be restored or deleted, and cannot be listed.
    pub unreadable: Vec<RelPath>,
    /// The files that are named like a database's journal, and are not as the tree has them.
    pub journals: Vec<Disagreement>,
    /// The tree's `.gitignore` files, in the directories that the target has too.
    pub stored_rules: Vec<Entry>,
    pub aliases: Aliases,
    pub is_target_empty: bool,
    /// The directories of the tree that the target lacks, as far as entries of them may still come.
    new_directories: Vec<RelPath>,
}

/// If git's files cannot be read, those of the save will do: only a deletion needs the truth, and asks again.
async fn present_rules(
    cx: &Context,
    Restore { snapshot: Snapshot { rules: saved, .. }, target, .. }: &Restore,
) -> Rules {
    if saved.gitignore
        && let Ok(now) = Rules::as_git_has_them_now(cx, target, saved).await
    {
        return Rules { exclude: saved.exclude.clone(), ..now };
    }
    saved.clone()
}

impl Survey {
    /// Also returns the rules as the target has them now.
    pub async fn take(
        packs: &Packs,
        restore: &Restore,
        extras: &Extras,
        cache: &mut StatCache,
    ) -> Result<(Self, Ignore)> {
        let (cx, Restore { snapshot, target, selection, .. }) = (&packs.cx, restore);
        let tree = Beside {
            packs: packs.clone(),
            root: snapshot.root,
            vouched_entries: snapshot.entry_count(),
            selection: selection.clone(),
        };
        let walk = Walk::new(cx, target.place.clone(), &present_rules(cx, restore).await)
            .beside(tree, target.stat.is_some(), |path, is_displaced| extras.want(path, is_displaced))
            .avoiding_git(!restore.overwrites_git)
            .tolerant()
            .finding_aliases();
        let mut intake = Intake::new(cx, walk, Purpose::Compare, Some(cache));
        let (mut survey, mut unmet) =
            (Self { is_target_empty: true, ..Self::default() }, Unmet::new(selection));
        let no_spellings = Spellings::default();
        let may_delete = !matches!(extras, Extras::Stay { .. });
        while let Some(batch) = intake.next_batch().await? {
            let as_saved = intake.walk.spellings().unwrap_or(&no_spellings);
            for entry in batch {
                let Seen { path, presence, stored, .. } = &entry.seen;
                match presence {
                    Presence::Unlisted(SkipReason::Vanished) if may_delete || stored.is_some() => {
                        return Err(RestoreError::TargetChanged(entry.seen.path));
                    }
                    Presence::Unlisted(_) | Presence::Omitted(_) if stored.is_some() => {
                        unmet.meet_all_in(&as_saved.respell(path));
                    }
                    Presence::Found(_) if may_delete => unmet.meet(&as_saved.respell(path)),
                    _ if stored.is_some() => unmet.meet(&as_saved.respell(path)),
                    _ => {}
                }
                match covering(&intake.walk.histories, path) {
                    Some(history) if stored.is_some() && !restore.overwrites_git => {
                        survey.avoided_gits.insert(history.clone());
                        survey.holding_others.insert(path.parent());
                    }
                    _ => survey.add(entry, as_saved, restore, may_delete),
                }
            }
        }
        for path in extras.created() {
            unmet.meet(path);
        }
        unmet.finish(packs, snapshot.root).await?;
        let Walk { aliases, ignore, histories, .. } = intake.walk;
        Ok((Self { aliases: aliases.unwrap_or_default(), histories, ..survey }, ignore))
    }

    /// Where the disagreement about `path` is, or would be.
    pub fn position(&self, path: &RelPath) -> core::result::Result<usize, usize> {
        self.disagreements.binary_search_by(|disagreement| disagreement.path.cmp(path))
    }

    fn disagree(&mut self, disagreement: Disagreement) {
        let is_file = disagreement.old.as_ref().is_none_or(|(stat, _)| stat.kind == Kind::File);
        if is_file && database_of(&disagreement.path).is_some() {
            self.journals.push(disagreement.clone());
        }
        self.disagreements.push(disagreement);
    }

    fn omit(&mut self, path: RelPath, stat: Stat, restore: &Restore) {
        self.holding_others.insert(path.parent());
        if restore.snapshot.rules.gitignore {
            self.omitted.push((path.clone(), stat.kind == Kind::Directory));
        }
        if stat.kind == Kind::File && database_of(&path).is_some() {
            let node = Node::file(stat.mode, stat.stamp.size, UNREAD);
            self.journals.push(Disagreement { path, old: Some((stat, node)), new: None });
        }
    }

    fn add(&mut self, entry: Examined, as_saved: &Spellings, restore: &Restore, may_delete: bool) {
        let (present, Seen { path, presence, stored, .. }) = (entry.node(), entry.seen);
        self.is_target_empty &= matches!(presence, Presence::Absent);
        let is_history = is_git(path.name()) || is_other_history(path.name());
        if is_history && stored.is_none() && !path.parent().is_empty() {
            self.unsaved_gits.insert(path.parent());
        }
        let old = match presence {
            Presence::Found(stat) => present.map(|node| (stat, node)),
            Presence::Absent => None,
            Presence::Omitted(stat) | Presence::Refused(stat) if stored.is_none() => {
                return self.omit(path, stat, restore);
            }
            Presence::Omitted(_) | Presence::Refused(_) => {
                self.avoided_gits.insert(path);
                return;
            }
            Presence::Unlisted(reason) => {
                let was_to_go = may_delete && !restore.snapshot.skipped.contains(&path);
                if stored.is_some() || was_to_go && reason == SkipReason::Unreadable {
                    self.unreadable.push(path.clone());
                }
                self.holding_others.insert(path);
                return;
            }
        };
        let Some(new) = stored else { return self.disagree(Disagreement { path, old, new: None }) };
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
        if has_content && (is_same || !restore.selection.holds(&as_saved.respell(&path))) {
            self.unchanged += u64::from(!new.is_directory());
            return;
        }
        if new.is_directory() && !has_content {
            self.new_directories.push(path.clone());
        }
        self.disagree(Disagreement { path, old, new: Some(new) });
    }

    fn is_in_new_directory(&mut self, path: &RelPath) -> bool {
        while self.new_directories.pop_if(|directory| path.sorts_after_entries_of(directory)).is_some() {}
        self.new_directories.last().is_some_and(|directory| path.starts_with(directory))
    }
}
