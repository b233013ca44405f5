//! Working out what the project is to be, with and without the changes that may not be the turn's.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{
    Aim, Conflict, Extent, Spared, TakeBack, Uncertain,
    choice::Choice,
    git::{GitPlan, GitPlanner},
    ignored::IgnoredFiles,
    protected::{OthersTimes, ProtectedPlan},
    revert::Reverter,
    verdict::Reason,
};
use crate::{
    content::command::Lasting,
    engine::{hash::Hash, path::RelPath, task::Context},
    snapshot::{
        directory::{Located, is_in_git},
        tree::Selection,
    },
    store::{Writing, pack::Packs},
    timeline::{
        Checkpoint, Kind, Point, Result, TimelineError,
        capture::Repositories,
        changes::{Comparer, PathChange},
        model::{GitChange, ProtectedFiles, Stretch},
        protection::{Goal, Protection},
    },
};

pub struct Plan {
    /// The files that checkpoints hold, as they are to be.
    pub goal: Checkpoint,
    pub protected: Goal,
    pub git: GitPlan,
    /// If protected files within a `.git` come back, these changes to git are planned afresh after that.
    pub later_git: Vec<(usize, GitChange)>,
    /// Whether some files stay as they are, so that a stash which the turn has made must stay too.
    pub keeps_stashes: bool,
    pub conflicts: BTreeSet<Conflict>,
    /// Those that are written with markers.
    pub marked: BTreeSet<Conflict>,
    pub spared: BTreeSet<Spared>,
    /// For the files that have been renamed since, the paths that the turn knew them by.
    pub former_paths: BTreeMap<RelPath, RelPath>,
    /// What differs with whether the uncertain changes are taken back too.
    pub uncertain: Vec<String>,
    pub warnings: Vec<String>,
    /// It is the same for as long as an undo would do the same, with those changes or without.
    pub mark: Hash,
}

impl Plan {
    /// The paths, as the turn has them, of those of its `changes` that no conflict is about.
    pub fn beside_conflicts(&self, changes: &[PathChange]) -> Vec<RelPath> {
        let blocked = BTreeSet::from_iter(self.conflicts.iter().map(|conflict| &conflict.path));
        let each = changes.iter().map(|change| Vec::from_iter(change.from.iter().chain([&change.path])));
        let free = each.filter(|paths| !paths.iter().any(|path| blocked.contains(path))).flatten();
        free.map(|path| self.former_paths.get(path).unwrap_or(path).clone()).collect()
    }
}

pub struct Planner<'a> {
    pub cx: &'a Context,
    pub request: &'a TakeBack,
    pub writing: &'a Writing,
    pub top: &'a Located,
    pub choice: &'a Choice,
    pub now: &'a Checkpoint,
    pub repositories: &'a Repositories,
}

/// What the files that no checkpoint holds are to be.
struct Protected {
    goal: Goal,
    /// The repositories, by their tops, whose history is not the one that the turn began with.
    replaced: BTreeSet<RelPath>,
    /// Those that the turn has changed within the project, and the directories above them.
    paths: BTreeSet<String>,
    notes: Notes,
}

/// What the parts of a plan have to say.
struct Notes {
    spared: BTreeSet<Spared>,
    uncertain: BTreeSet<String>,
    warnings: Vec<String>,
    /// It changes when the protected files or git's state do.
    present: String,
}

/// What the files that checkpoints hold are to be.
struct Files<'a> {
    reverted: Reverter<'a>,
    uncertain: BTreeSet<RelPath>,
    /// Of both ways.
    description: String,
}

impl<'a> Planner<'a> {
    pub async fn plan(&self) -> Result<Plan> {
        let stretches = self.stretches()?;
        let Protected { goal: protected, replaced, paths: protected_paths, mut notes } =
            self.protected(&stretches).await?;
        let git_changes = self.git_changes(&stretches, &protected, &replaced, &mut notes);
        let (mut git, later_git) = if protected.keys().any(is_in_git) {
            (self.provisional_git(&git_changes).await?, git_changes)
        } else {
            (self.git(&git_changes).await?, Vec::new())
        };

        let Files { reverted, uncertain: doubted, description } =
            self.files(&stretches, &git, &protected).await?;
        let is_untouched = |path: &&RelPath| !protected_paths.contains(&path.to_string()) && git.is_empty();
        if let Some(path) = reverted.untouched_paths().find(is_untouched) {
            return Err(TimelineError::Untouched(self.choice.target.point, path.clone()));
        }
        let leaves_files = !doubted.is_empty() && self.request.uncertain != Uncertain::TakeBack;
        let keeps_stashes = leaves_files || git.brought.values().any(|paths| !paths.is_empty());
        if keeps_stashes {
            git.keep_stashes();
        }

        let Notes { mut spared, mut uncertain, warnings, present } = notes;
        let Reverter { goal, conflicts, marked, spared: files, former_paths, .. } = reverted;
        let is_protected =
            |it: &Spared| it.reason == Reason::NotCaptured && protected_paths.contains(&it.path);
        spared
            .extend(files.into_iter().filter(|it| !is_protected(it)).chain(core::mem::take(&mut git.spared)));
        uncertain.extend(doubted.iter().map(ToString::to_string));
        let effects = Vec::from_iter(stretches.iter().map(|stretch| &stretch.side_effects));
        let mark = Hash::of(format!("{description}{effects:?}{present}{:?}", self.now.head).as_bytes());
        let uncertain = uncertain.into_iter().collect();
        Ok(Plan {
            goal,
            protected,
            git,
            later_git,
            keeps_stashes,
            conflicts,
            marked,
            spared,
            former_paths,
            uncertain,
            warnings,
            mark,
        })
    }

    pub async fn git(&self, changes: &[(usize, GitChange)]) -> Result<GitPlan> {
        if changes.is_empty() {
            return Ok(GitPlan::default());
        }
        let (packs, has_pushed) =
            (&Packs::open(self.cx).await?, self.choice.target.turn.lasting.contains(&Lasting::Push));
        GitPlanner { packs, top: &self.top.real, paths: &self.request.paths, has_pushed }.plan(changes).await
    }

    /// For a repository that still lacks some of its files, so that git may fail, and what seems lost may not be.
    async fn provisional_git(&self, changes: &[(usize, GitChange)]) -> Result<GitPlan> {
        match self.git(changes).await {
            Err(TimelineError::Git(_)) => Ok(GitPlan::default()),
            planned => planned.map(GitPlan::without_reasons),
        }
    }

    /// What is to be taken back, oldest first. An undo of a part of it goes with it, so that all is done afresh.
    fn stretches(&self) -> Result<Vec<Stretch>> {
        let Choice { target, earlier_undos, .. } = self.choice;
        let mut stretches = match self.request.aim {
            Aim::Rewind(_) => Vec::from([Stretch::new(target.checkpoint()?.clone(), self.now.clone())]),
            Aim::Undo(_) | Aim::Redo | Aim::Discard => target.stretches.clone(),
        };
        stretches.dedup_by(|next, last| last.join(next));
        let takes_refs = self.request.extent == Extent::All
            && self.request.paths.is_everything()
            && stretches.iter().any(|stretch| !stretch.side_effects.is_empty());
        let is_switch = |it: &&Stretch| !it.is_empty() && it.before.head.is_switch_to(&it.after.head);
        if let Some(Stretch { before, after, .. }) = stretches.iter().find(is_switch).filter(|_| !takes_refs)
        {
            return Err(TimelineError::Switched { from: before.head.describe(), to: after.head.describe() });
        }
        Ok([stretches, earlier_undos.clone()].concat())
    }

    /// Those to take back, each with the position of its stretch.
    fn git_changes(
        &self,
        stretches: &[Stretch],
        protected: &Goal,
        replaced: &BTreeSet<RelPath>,
        notes: &mut Notes,
    ) -> Vec<(usize, GitChange)> {
        if self.request.extent == Extent::FilesOnly {
            return Vec::new();
        }
        let mut changes = Vec::new();
        for (position, stretch) in stretches.iter().enumerate() {
            for change in stretch.git_changes() {
                let top = self.top.real.join(&change.repository);
                let is_going = protected.get(&top.child(".git")).is_some_and(|(_, new)| new.is_none());
                if is_going || replaced.contains(&top) {
                    continue;
                }
                notes.present += &format!("{:?}", self.repositories.state_of(&change.repository));
                if stretch.is_uncertain && self.request.paths.is_everything() {
                    notes.uncertain.insert(change.repository.child(".git").to_string());
                }
                if !stretch.is_uncertain || self.request.uncertain == Uncertain::TakeBack {
                    changes.push((position, change.clone()));
                }
            }
        }
        changes
    }

    async fn protected(&self, stretches: &[Stretch]) -> Result<Protected> {
        let is_rewind = matches!(self.request.aim, Aim::Rewind(_));
        let turn = &self.choice.target.turn;
        let mut plan = ProtectedPlan::new(self.cx, &self.top.real, &self.request.paths, turn.at..turn.until);
        plan.takes_git = self.request.extent == Extent::All;
        plan.takes_outside = !is_rewind;
        plan.takes_uncertain = is_rewind || self.request.uncertain == Uncertain::TakeBack;
        let stretches = if is_rewind { &self.choice.later } else { stretches };
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        for (position, stretch) in stretches.iter().enumerate().rev() {
            for ProtectedFiles { id, count, .. } in stretch.protected().rev() {
                let later = if is_rewind { &[] } else { &stretches[position..] };
                let others = OthersTimes::after(&mut comparer, later, self.now).await?;
                let protection = Protection::new(self.cx, self.request.worktree.project.id, id.clone());
                plan.revert(&protection, *count, &others).await?;
            }
            if self.is_judged() {
                plan.revert_outgrown(&mut comparer, stretch, self.now).await?;
            }
        }
        plan.keep_databases_whole().await?;
        let notes = Notes {
            uncertain: plan.uncertain.iter().filter(|_| !is_rewind).map(|path| plan.spell(path)).collect(),
            spared: core::mem::take(&mut plan.spared),
            warnings: core::mem::take(&mut plan.warnings),
            present: plan.describe_present(),
        };
        Ok(Protected {
            replaced: plan.replaced.clone(),
            paths: plan.inner_paths(),
            notes,
            goal: plan.into_goal(),
        })
    }

    /// Whether its changes to ignored files are known to be its tools' own.
    fn is_judged(&self) -> bool {
        matches!(self.choice.target.turn.kind, Kind::Agent | Kind::Undo)
            && !matches!(self.request.aim, Aim::Rewind(_))
    }

    async fn files(&self, stretches: &[Stretch], git: &GitPlan, protected: &Goal) -> Result<Files<'a>> {
        let all = self.revert(stretches, git, protected, None).await?;
        let doubted =
            Vec::from_iter(stretches.iter().filter(|it| it.is_uncertain && !it.is_empty()).cloned());
        if doubted.is_empty() {
            return Ok(Files {
                description: self.describe(&[&all]).await?,
                reverted: all,
                uncertain: BTreeSet::new(),
            });
        }
        // If an uncertain change is in the way of a certain one, its file is left as it is.
        let mut certain = self.revert(stretches, git, protected, Some(BTreeSet::new())).await?;
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let doubted = comparer.differences(&doubted, &Selection::default()).await?;
        let mut uncertain = BTreeSet::from_iter(doubted.into_iter().map(|file| file.path));
        uncertain.retain(|path| certain.conflicts.iter().any(|conflict| conflict.path == *path));
        if !uncertain.is_empty() {
            certain = self.revert(stretches, git, protected, Some(uncertain.clone())).await?;
        }
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let between = [Stretch::new(certain.goal.clone(), all.goal.clone())];
        uncertain.extend(
            comparer.differences(&between, &Selection::default()).await?.into_iter().map(|it| it.path),
        );
        uncertain.extend(all.conflicts.difference(&certain.conflicts).map(|conflict| conflict.path.clone()));
        let description = self.describe(&[&all, &certain]).await?;
        certain.touched.clone_from(&all.touched);
        let reverted = if self.request.uncertain == Uncertain::TakeBack { all } else { certain };
        Ok(Files { reverted, uncertain, description })
    }

    /// With `left`, it takes back only what is certain or destroys nothing, and nothing in those files.
    async fn revert(
        &self,
        stretches: &[Stretch],
        git: &GitPlan,
        protected: &Goal,
        left: Option<BTreeSet<RelPath>>,
    ) -> Result<Reverter<'a>> {
        let (aim, turn) = (self.request.aim, &self.choice.target.turn);
        let is_judged = self.is_judged();
        let ignored = if is_judged { IgnoredFiles::Judged } else { IgnoredFiles::Unjudged };
        let began_at = if matches!(aim, Aim::Rewind(Point::After(_))) { turn.until } else { turn.at };
        let mut reverter =
            Reverter::new(self.request, ignored, self.now.clone(), (self.top.place.clone(), began_at));
        (reverter.left, reverter.has_unseen) = (left, is_judged && !turn.unseen.is_empty());
        let coming = protected.iter().filter(|(_, (_, new))| new.is_some());
        reverter.protected = coming.filter_map(|(path, _)| path.strip_prefix(&self.top.real)).collect();
        let nothing = BTreeSet::new();
        for (position, stretch) in stretches.iter().enumerate().rev() {
            reverter
                .revert(self.cx, self.writing, stretch, git.brought.get(&position).unwrap_or(&nothing))
                .await?;
        }
        reverter.settle_lines(self.cx, self.writing, self.now.root, self.choice.target.point).await?;
        Ok(reverter)
    }

    async fn describe(&self, ways: &[&Reverter<'_>]) -> Result<String> {
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let mut text = self.choice.target.point.to_string();
        for way in ways {
            let way = [Stretch::new(self.now.clone(), way.goal.clone())];
            for file in comparer.differences(&way, &Selection::default()).await? {
                let [old, new] = [file.old, file.new].map(|node| node.map(|node| (node.hash, node.mode)));
                text += &format!("\n{:?} {old:?} {new:?}", file.path);
            }
        }
        Ok(text)
    }
}
