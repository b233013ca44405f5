//! Which of the entries that the tree lacks stay nonetheless. The walk has already left out those that the target's
//! own rules name.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    Restore, Result,
    goal::Extras,
    survey::{Disagreement, Survey},
};
use crate::{
    engine::{effect::Kind, path::RelPath},
    snapshot::{
        directory::{GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, Spellings},
        tree::{self, Entry, Node},
    },
    store::pack::Packs,
};

pub struct Spared<'a> {
    restore: &'a Restore,
    extras: &'a Extras,
    survey: &'a Survey,
    /// As they are now, will be after the restore, and were at the save.
    rules: Vec<Ignore>,
    /// The stash's own, which name paths in the stash's spelling. Only where the target has another.
    in_saved_spelling: Option<Ignore>,
}

impl<'a> Spared<'a> {
    /// `present` has the target's `.gitignore` files.
    pub async fn find(
        packs: &Packs,
        restore: &'a Restore,
        extras: &'a Extras,
        survey: &'a Survey,
        present: Ignore,
    ) -> Result<BTreeSet<RelPath>> {
        let mut spared = Self { restore, extras, survey, rules: Vec::new(), in_saved_spelling: None };
        let lacking = survey.disagreements.iter().filter(|disagreement| disagreement.new.is_none());
        if lacking.clone().any(|extra| spared.is_asked_to_go(extra)) {
            spared.learn_rules(packs, present).await?;
        }
        let stays = |extra: &&Disagreement| !spared.is_asked_to_go(extra) || spared.is_ignored(extra);
        Ok(lacking.filter(stays).map(|extra| extra.path.clone()).collect())
    }

    fn as_saved(&self) -> &Spellings {
        &self.survey.aliases.as_saved
    }

    fn is_asked_to_go(&self, Disagreement { path, old, .. }: &Disagreement) -> bool {
        let saved = self.as_saved().respell(path);
        let was_skipped = self.restore.origin.skipped.iter().any(|skipped| saved.starts_with(skipped));
        // `a/file` may be the stash's `A/file`, which cannot be written back.
        let is_contested = self.survey.aliases.contested.iter().any(|contested| path.starts_with(contested));
        let is_special = old.as_ref().is_some_and(|(stat, _)| stat.kind == Kind::Special);
        self.extras.includes(&saved)
            && self.restore.selection.holds(&saved)
            && !(was_skipped || is_contested || is_special)
    }

    fn is_ignored(&self, Disagreement { path, old, .. }: &Disagreement) -> bool {
        let is_directory = old.as_ref().is_some_and(|(_, node)| node.is_directory());
        let in_saved_spelling =
            |rules: &Ignore| rules.leaves_out(&self.as_saved().respell(path), is_directory);
        self.rules.iter().any(|rules| rules.leaves_out(path, is_directory))
            || self.in_saved_spelling.as_ref().is_some_and(in_saved_spelling)
    }

    async fn learn_rules(&mut self, packs: &Packs, present: Ignore) -> Result<()> {
        let Restore { origin, target, .. } = self.restore;
        if !self.as_saved().is_empty() {
            let mut saved = Ignore::new(&origin.rules);
            for Entry { path, node } in &self.survey.stored_rules {
                learn(packs, &mut saved, &self.as_saved().respell(path), Some(node)).await?;
            }
            learn_above_selection(packs, &mut saved, self.restore).await?;
            self.in_saved_spelling = Some(saved);
        }
        if origin.rules.gitignore {
            let after = self.rules_after(packs, &present).await?;
            let mut saved = after.clone();
            learn_above_selection(packs, &mut saved, self.restore).await?;
            let outside = Rules::new(&packs.cx, target, true, Vec::new()).await?;
            self.rules = Vec::from([present.inheriting(&outside), after.inheriting(&outside), after, saved]);
        }
        Ok(())
    }

    /// The rules once the stash's `.gitignore` files are back and the extra ones are gone.
    async fn rules_after(&self, packs: &Packs, present: &Ignore) -> Result<Ignore> {
        let mut after = present.clone();
        let files = self.survey.disagreements.iter().filter(|file| file.path.name() == GITIGNORE);
        for file in files.clone().filter(|file| file.new.is_some()) {
            learn(packs, &mut after, &file.path, file.new.as_ref()).await?;
        }
        let mut extra = Vec::from_iter(files.filter(|file| file.new.is_none() && self.is_asked_to_go(file)));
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
    let Restore { origin, selection, .. } = restore;
    for above in BTreeSet::from_iter(selection.0.iter().flat_map(|path| path.ancestors().chain([&[][..]]))) {
        let path = RelPath::new(above).unwrap_or_default().child(GITIGNORE);
        learn(packs, ignore, &path, tree::find(packs, origin.root, &path).await?.as_ref()).await?;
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
