//! Gathering the facts about each entry that the tree lacks, for [`decide`].

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::{
    Restore, Result,
    goal::{Extras, directories_above},
    journals::Journals,
    survey::{Disagreement, Survey},
    verdict::{Facts, Reason, Verdict, decide},
};
use crate::{
    engine::{
        effect::Kind,
        limits::GITIGNORE_BYTES,
        path::{RelPath, covering},
    },
    snapshot::{
        directory::{GITIGNORE, Ignore, Rules, Spellings, is_git},
        tree::{self, Entry, Node},
    },
    store::pack::Packs,
};

/// Its paths are as the target spells them.
#[derive(Default)]
pub struct Spared {
    pub paths: BTreeSet<RelPath>,
    /// What stays although the caller may expect it to go.
    pub noteworthy: BTreeMap<RelPath, Reason>,
    /// What is ignored now, and no longer once the stash's `.gitignore` files are back.
    pub unignored: Vec<RelPath>,
}

impl Spared {
    /// `present` has the target's `.gitignore` files.
    pub async fn find(
        packs: &Packs,
        restore: &Restore,
        (extras, survey, journals): (&Extras, &Survey, &Journals),
        present: Ignore,
    ) -> Result<Self> {
        let mut inquiry = Inquiry::new(restore, extras, survey, journals);
        let lacking = survey.disagreements.iter().filter(|disagreement| disagreement.new.is_none());
        let (mut spared, after) = (Self::default(), inquiry.rules_after(packs, &present).await?);
        if survey.disagreements.iter().any(|file| file.path.name().eq_ignore_ascii_case(GITIGNORE)) {
            let is_unignored = |(path, is_directory): &&(RelPath, bool)| {
                present.leaves_out(path, *is_directory) && !after.leaves_out(path, *is_directory)
            };
            spared.unignored =
                survey.omitted.iter().filter(is_unignored).map(|(path, _)| path.clone()).collect();
        }
        let asked = Vec::from_iter(
            lacking.clone().map(|extra| &extra.path).filter(|path| inquiry.is_asked_to_go(path)),
        );
        if restore.snapshot.rules.gitignore && !asked.is_empty() {
            inquiry.learn_rules(packs, &asked, [present, after]).await?;
        }
        for extra in lacking {
            if let Verdict::Keep(reason) = decide(inquiry.facts(extra)) {
                spared.paths.insert(extra.path.clone());
                spared.noteworthy.extend(inquiry.source_of(reason, &extra.path).map(|top| (top, reason)));
            }
        }
        Ok(spared)
    }
}

struct Inquiry<'a> {
    restore: &'a Restore,
    extras: &'a Extras,
    survey: &'a Survey,
    journals: &'a Journals,
    /// Directories in whose place the tree has a file or link.
    in_the_way: BTreeSet<RelPath>,
    /// The tops of the repositories that the stash does not hold.
    other_repositories: BTreeSet<RelPath>,
    /// Each `.git` that is git's, and not merely a restore's copy.
    used_gits: BTreeSet<RelPath>,
    /// As they are now, and will be after the restore.
    rules: Vec<Ignore>,
    /// As they were at the save. They name paths in the stash's spelling.
    saved_rules: Ignore,
}

/// The `.git`, or other history, that is `path` or lies above it.
fn git_of(survey: &Survey, path: &RelPath) -> Option<RelPath> {
    let by_name = path.ancestors_and_self().zip(path.names()).find(|(_, name)| is_git(name));
    by_name
        .map(|(git, _)| RelPath::default().child(git))
        .or_else(|| covering(&survey.histories, path).cloned())
}

impl<'a> Inquiry<'a> {
    fn new(restore: &'a Restore, extras: &'a Extras, survey: &'a Survey, journals: &'a Journals) -> Self {
        let is_in_the_way = |Disagreement { old, new, .. }: &&Disagreement| {
            old.as_ref().is_some_and(|(_, old)| old.is_directory())
                && new.as_ref().is_some_and(|new| !new.is_directory())
        };
        let is_held = |top: &&RelPath| restore.snapshot.rules.met.repositories.contains_key(*top);
        let is_later = |Disagreement { old, .. }: &&Disagreement| {
            old.as_ref().is_some_and(|(stat, _)| {
                stat.kind == Kind::File && restore.snapshot.is_older_than(&stat.stamp)
            })
        };
        let written_since = survey.disagreements.iter().filter(is_later).map(|file| &file.path);
        Self {
            restore,
            extras,
            survey,
            journals,
            in_the_way: survey.disagreements.iter().filter(is_in_the_way).map(|it| it.path.clone()).collect(),
            other_repositories: survey.unsaved_gits.iter().filter(|top| !is_held(top)).cloned().collect(),
            used_gits: written_since
                .chain(&survey.holding_others)
                .filter_map(|path| git_of(survey, path))
                .collect(),
            rules: Vec::new(),
            saved_rules: Ignore::new(&restore.snapshot.rules),
        }
    }

    fn as_saved(&self) -> &Spellings {
        &self.survey.aliases.as_saved
    }

    fn is_asked_to_go(&self, path: &RelPath) -> bool {
        let saved = self.as_saved().respell(path);
        self.restore.selection.holds(&saved)
            && match self.extras {
                Extras::Go => true,
                Extras::GoIfCreated { created, .. } => created.contains(&*saved),
                Extras::Stay { .. } => covering(&self.in_the_way, path).is_some(),
            }
    }

    fn facts(&self, Disagreement { path, old, .. }: &Disagreement) -> Facts {
        let Restore { snapshot, ignored_earlier, overwrites_git, .. } = self.restore;
        let (saved, is_asked_to_go) = (self.as_saved().respell(path), self.is_asked_to_go(path));
        let is_directory = old.as_ref().is_some_and(|(_, node)| node.is_directory());
        let is_undo = matches!(self.extras, Extras::GoIfCreated { .. });
        let is_only_a_copy = |git: &RelPath| self.is_asked_to_go(git) && !self.used_gits.contains(git);
        let is_ignored = || {
            self.rules.iter().any(|rules| rules.leaves_out(path, is_directory))
                || self.saved_rules.leaves_out(&saved, is_directory)
        };
        Facts {
            is_asked_to_go,
            is_stale_journal: self.journals.stale.contains(path),
            is_special: old.as_ref().is_some_and(|(stat, _)| stat.kind == Kind::Special),
            is_contested: self.survey.aliases.contested.iter().any(|contested| path.starts_with(contested)),
            is_in_git: git_of(self.survey, path)
                .is_some_and(|git| !(is_undo && (*overwrites_git || is_only_a_copy(&git)))),
            are_rules_unknown: snapshot.kind.is_none(),
            is_in_other_repository: !is_undo && covering(&self.other_repositories, path).is_some(),
            was_skipped: covering(&snapshot.skipped, &saved).is_some(),
            is_ignored: is_asked_to_go && is_ignored(),
            was_ignored_earlier: covering(ignored_earlier, path).is_some(),
        }
    }

    /// What a report names for an entry that is kept for this reason, if anything.
    fn source_of(&self, reason: Reason, path: &RelPath) -> Option<RelPath> {
        match reason {
            Reason::Git => git_of(self.survey, path),
            Reason::Repository => covering(&self.other_repositories, path).cloned(),
            Reason::IgnoredEarlier => covering(&self.restore.ignored_earlier, path).cloned(),
            _ => None,
        }
    }

    /// As far as they bear on `paths`.
    async fn learn_rules(&mut self, packs: &Packs, paths: &[&RelPath], files: [Ignore; 2]) -> Result<()> {
        let (Restore { snapshot, target, .. }, as_saved) = (self.restore, &self.survey.aliases.as_saved);
        let above = directories_above(paths.iter().copied());
        for Entry { path, node } in &self.survey.stored_rules {
            if path.parent().is_empty() || above.contains(&path.parent()) {
                learn(packs, &mut self.saved_rules, &as_saved.respell(path), Some(node)).await?;
            }
        }
        learn_above_selection(packs, &mut self.saved_rules, self.restore).await?;
        let now = Rules::as_git_has_them_now(&packs.cx, target, &snapshot.rules).await?;
        self.rules = files.iter().map(|files| files.amid(&now)).collect();
        Ok(())
    }

    /// The rules once the stash's `.gitignore` files are back and the extra ones are gone.
    async fn rules_after(&self, packs: &Packs, present: &Ignore) -> Result<Ignore> {
        let mut after = present.clone();
        let files = self.survey.disagreements.iter().filter(|file| file.path.name() == GITIGNORE);
        for file in files.clone().filter(|file| file.new.is_some()) {
            learn(packs, &mut after, &file.path, file.new.as_ref()).await?;
        }
        let may_go = |file: &&Disagreement| file.new.is_none() && decide(self.facts(file)) == Verdict::Delete;
        let mut extra = Vec::from_iter(files.filter(may_go));
        // Whether one goes depends on those above it.
        extra.sort_by_key(|file| file.path.split().0);
        for Disagreement { path, .. } in extra {
            if !after.leaves_out(path, false) {
                after.remove_file(&path.parent());
            }
        }
        Ok(after)
    }
}

/// The stash's files above the chosen paths are not restored, but the save obeyed them.
async fn learn_above_selection(packs: &Packs, ignore: &mut Ignore, restore: &Restore) -> Result<()> {
    let Restore { snapshot, selection, .. } = restore;
    for above in BTreeSet::from_iter(selection.0.iter().flat_map(|path| path.ancestors().chain([&[][..]]))) {
        let path = RelPath::new(above).unwrap_or_default().child(GITIGNORE);
        if let Some(node) = tree::find(packs, snapshot.root, &path).await? {
            learn(packs, ignore, &path, Some(&node)).await?;
        }
    }
    Ok(())
}

/// Takes what the stash has at `path` as that directory's `.gitignore`.
async fn learn(packs: &Packs, ignore: &mut Ignore, path: &RelPath, node: Option<&Node>) -> Result<()> {
    match node.filter(|node| node.kind == Kind::File && ignore.honours_gitignore) {
        Some(node) => {
            ignore.set_file(path.parent(), &packs.read_all(node.hash, GITIGNORE_BYTES as u64).await?)
        }
        None => ignore.remove_file(&path.parent()),
    }
    Ok(())
}
