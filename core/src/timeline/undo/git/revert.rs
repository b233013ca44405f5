//! Gathering the facts about each ref, staged path and file that one step has changed, for [`decide`].

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use super::history::{Gained, History, is_remote};
use crate::{
    content::text::merge::merge_cleanly,
    engine::path::RelPath,
    git::{GitFile, HEAD, Plumbing, Reference, References, Staged, State, differing, is_of_operation, set},
    store::pack::Packs,
    timeline::{
        Result,
        model::GitState,
        undo::verdict::{Facts, Holder, Reason, Since, Subject, Verdict, decide},
    },
};

/// While one of these is there, git is in the middle of something.
const UNDER_WAY: [&str; 6] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge/head-name",
    "rebase-apply/next",
    "BISECT_START",
];

pub struct Reverter<'a> {
    git: &'a Plumbing,
    history: History,
    pub now: State,
    /// The same, with the changes so far taken back.
    pub goal: State,
    /// The refs, paths and files that stay as they are.
    pub left: BTreeMap<RelPath, Reason>,
}

/// The names of what is as it was before the turn already, as after an undo that was killed.
#[derive(Default)]
pub struct Done {
    refs: Vec<RelPath>,
    staged: Vec<RelPath>,
}

/// What an undo does to the commit that is checked out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Head {
    /// The step has not changed it.
    Unmoved,
    GoesBack,
    Stays,
}

/// A ref that a step has changed.
struct Moved<'a> {
    name: &'a RelPath,
    old: Option<&'a Reference>,
    facts: Facts,
    gained: Gained,
}

fn has(references: &References, name: &str) -> bool {
    references.refs.contains_key(name.as_bytes()) || references.files.contains_key(name.as_bytes())
}

/// Sets what is as in `first` to its value in `last`, and returns those names.
fn set_aside<V: Clone + PartialEq>(
    now: &mut BTreeMap<RelPath, V>,
    [first, last]: [&BTreeMap<RelPath, V>; 2],
) -> Vec<RelPath> {
    let mut names = Vec::new();
    for (name, old, new) in differing(first, last) {
        if now.get(name) == old {
            set(now, name, new);
            names.push(name.clone());
        }
    }
    names
}

impl<'a> Reverter<'a> {
    pub fn new(git: &'a Plumbing, history: History, now: State) -> Self {
        Self { git, history, goal: now.clone(), now, left: BTreeMap::new() }
    }

    /// The indexes of two states, or empty ones if they are the same. All that they differ in is listed file by file.
    pub async fn indexes(&mut self, packs: &Packs, [one, other]: [GitState; 2]) -> Result<[Staged; 2]> {
        if one.index == other.index {
            return Ok(Default::default());
        }
        let [mut one, mut other] = [one.read_index(packs).await?, other.read_index(packs).await?];
        let changed = Vec::from_iter(differing(&one, &other).into_iter().map(|(path, ..)| path.clone()));
        for staged in [&mut one, &mut other, &mut self.now.staged, &mut self.goal.staged] {
            self.git.expand(staged, |directory| changed.iter().any(|path| path.overlaps(directory))).await?;
        }
        Ok([one, other])
    }

    /// Each step is judged by what the later ones have left, so what is back already is first put as the turn left it.
    /// That holds for refs only while nothing else has happened to them.
    pub fn set_aside_what_is_back(&mut self, [first, last]: [&References; 2], staged: &[Staged; 2]) -> Done {
        let now = &self.now.references.refs;
        let changed = differing(&first.refs, &last.refs).into_iter().map(|(name, ..)| name);
        let is_known = |name| [first, last].iter().any(|end| end.refs.get::<RelPath>(name) == now.get(name));
        let mut done =
            Done { staged: set_aside(&mut self.goal.staged, staged.each_ref()), ..Done::default() };
        if changed.chain(first.branch()).all(is_known) {
            done.refs = set_aside(&mut self.goal.references.refs, [&first.refs, &last.refs]);
        }
        done
    }

    /// Whatever the verdicts on them were, they stay back.
    pub fn restore(&mut self, done: &Done) {
        for name in &done.refs {
            set(&mut self.goal.references.refs, name, self.now.references.refs.get(name));
            self.left.remove(name);
        }
        for path in &done.staged {
            set(&mut self.goal.staged, path, self.now.staged.get(path));
            self.left.remove(path);
        }
    }

    fn spare(&mut self, name: &RelPath, reason: Reason) {
        let name = if is_of_operation(name) {
            RelPath::default().child("the merge or rebase")
        } else {
            name.clone()
        };
        self.left.entry(name).or_insert(reason);
    }

    /// Takes back all but the index. If `HEAD` stays, it returns the paths that others' commits have brought.
    pub async fn revert_references(
        &mut self,
        number: usize,
        ends: &[References; 2],
    ) -> Result<BTreeSet<RelPath>> {
        let [before, after] = ends;
        let mut moved = self.moved(number, ends).await?;
        let head = self.head(&moved, ends);
        if head != Head::GoesBack {
            for moved in &mut moved {
                self.note_what_stays(moved, head, before.commit()).await?;
            }
        }
        let is_head_elsewhere = head != Head::GoesBack && self.goal.references.commit() != before.commit();
        for Moved { name, old, mut facts, .. } in moved {
            facts.is_head_elsewhere |= facts.subject == Subject::Operation && is_head_elsewhere;
            match decide(facts) {
                Verdict::PutBack => set(&mut self.goal.references.refs, name, old),
                Verdict::Leave(reason) => self.spare(name, reason),
                Verdict::Merge | Verdict::Pass => {}
            }
        }
        self.revert_files(ends, is_head_elsewhere, self.left.values().any(|it| *it == Reason::Pushed));
        self.revert_stashes(ends).await?;
        if head == Head::Stays && is_head_elsewhere {
            return self.history.brought(self.git, number, [before.commit(), after.commit()]).await;
        }
        Ok(BTreeSet::new())
    }

    /// `HEAD` and the branches that it named go back together, or not at all.
    fn head(&self, moved: &[Moved], ends @ [before, after]: &[References; 2]) -> Head {
        if before.refs.get(HEAD) == after.refs.get(HEAD) && before.commit() == after.commit() {
            return Head::Unmoved;
        }
        let head = RelPath::default().child(HEAD);
        let checkout = Vec::from_iter([Some(&head), before.branch(), after.branch()].into_iter().flatten());
        let is_stuck =
            |it: &Moved| checkout.contains(&it.name) && matches!(decide(it.facts), Verdict::Leave(_));
        if self.is_as_left(&checkout, ends) && !moved.iter().any(is_stuck) {
            Head::GoesBack
        } else {
            Head::Stays
        }
    }

    /// Adds the facts that follow from the present commit staying checked out.
    async fn note_what_stays(
        &self,
        Moved { name, facts, gained, .. }: &mut Moved<'_>,
        head: Head,
        earlier_commit: Option<&String>,
    ) -> Result<()> {
        let is_current_branch = self.goal.references.branch() == Some(*name);
        let is_checked_out = is_current_branch || name.as_bytes() == HEAD;
        // That it has the turn's commits says nothing while it is just where the turn left it.
        let is_where_it_was_left = is_checked_out && facts.since == Since::Untouched;
        if !facts.is_pushed && !is_where_it_was_left {
            let commit = Vec::from_iter(self.goal.references.commit().cloned());
            // What was checked out before the step is an earlier step's to answer for.
            let made = gained.beyond(self.git, earlier_commit).await?;
            facts.is_built_upon = made.is_reached_by(self.git, &commit).await?;
        }
        facts.is_head_elsewhere = is_checked_out && head == Head::Stays;
        if is_current_branch {
            facts.holder = Holder::ThisWorktree;
        }
        Ok(())
    }

    async fn moved<'r>(&self, number: usize, [before, after]: &'r [References; 2]) -> Result<Vec<Moved<'r>>> {
        let (changed, mut moved) = (differing(&before.refs, &after.refs), Vec::new());
        let missing =
            self.git.missing(changed.iter().filter_map(|(_, old, _)| (*old)?.object()).collect()).await?;
        for (name, old, new) in changed {
            let subject = match name {
                _ if is_remote(name) => Subject::RemoteReference,
                _ if is_of_operation(name) => Subject::Operation,
                _ => Subject::Reference,
            };
            let ends = [old, new].map(|value| value?.object());
            let mut gained = Gained::default();
            if name.as_bytes() == HEAD || name.as_bytes().starts_with(b"refs/heads/") {
                gained = self.history.gained(self.git, number, ends).await?;
            }
            // No reflog tells whether a push took a tag along, or deleted a branch.
            let may_be_pushed =
                if new.is_some() { name.as_bytes().starts_with(b"refs/tags/") } else { is_remote(name) };
            let facts = Facts {
                subject,
                since: Since::of(old, new, self.goal.references.refs.get(name)),
                is_new: old.is_none(),
                is_absent: !self.goal.references.refs.contains_key(name),
                is_lost: ends[0].is_some_and(|object| missing.contains(object)),
                is_pushed: may_be_pushed && self.history.has_pushed
                    || self.history.pushed(number).contains(name)
                    || self.history.is_pushed(self.git, &gained).await?,
                holder: if self.history.elsewhere.contains(name) {
                    Holder::AnotherWorktree
                } else {
                    Holder::Nobody
                },
                ..Facts::default()
            };
            moved.push(Moved { name, old, facts, gained });
        }
        Ok(moved)
    }

    /// Whether what is checked out is as the step has left it, or as an undo has that was killed.
    fn is_as_left(&self, checkout: &[&RelPath], [before, after]: &[References; 2]) -> bool {
        let goal = &self.goal.references;
        let is_known =
            |name: &&RelPath| [before, after].iter().any(|end| end.refs.get(*name) == goal.refs.get(*name));
        let has_begun = |name: &&str| has(goal, name) && !has(before, name) && !has(after, name);
        checkout.iter().all(is_known)
            && !UNDER_WAY.iter().any(has_begun)
            && before.branch().is_none_or(|branch| !self.history.elsewhere.contains(branch))
    }

    fn revert_files(&mut self, [before, after]: &[References; 2], is_head_elsewhere: bool, has_pushed: bool) {
        for (name, old, new) in differing(&before.files, &after.files) {
            let now = self.goal.references.files.get(name);
            let facts = Facts {
                subject: if is_of_operation(name) { Subject::Operation } else { Subject::Setting },
                since: Since::of(old, new, now),
                is_new: old.is_none(),
                is_pushed: has_pushed && name.as_bytes() == b"config",
                is_head_elsewhere,
                ..Facts::default()
            };
            let place = if is_of_operation(name) {
                name.clone()
            } else {
                RelPath::default().child(".git").join(name)
            };
            match decide(facts) {
                Verdict::PutBack => set(&mut self.goal.references.files, name, old),
                Verdict::Merge => match merge([new, now, old]) {
                    Some(merged) => set(&mut self.goal.references.files, name, Some(&merged)),
                    None => self.spare(&place, Reason::GitHasGoneOn),
                },
                Verdict::Leave(reason) => self.spare(&place, reason),
                Verdict::Pass => {}
            }
        }
    }

    async fn revert_stashes(&mut self, [before, after]: &[References; 2]) -> Result<()> {
        let mut seen = Vec::new();
        // An undo that was killed may have left some twice.
        for stash in core::mem::take(&mut self.goal.references.stashes) {
            if before.stashes.contains(&stash) == after.stashes.contains(&stash) && !seen.contains(&stash) {
                seen.push(stash);
            }
        }
        self.goal.references.stashes = seen;
        let dropped = before.stashes.iter().enumerate().filter(|(_, stash)| !after.stashes.contains(stash));
        let missing = self.git.missing(dropped.clone().map(|(_, stash)| &stash.commit).collect()).await?;
        for (position, stash) in dropped {
            let stashes = &mut self.goal.references.stashes;
            if missing.contains(&stash.commit) {
                self.spare(&RelPath::default().child("refs/stash"), Reason::Pruned);
            } else {
                stashes.insert(position.min(stashes.len()), stash.clone());
            }
        }
        Ok(())
    }

    /// `commit` was checked out before the step.
    pub async fn revert_index(
        &mut self,
        commit: Option<&String>,
        [before, after]: &[Staged; 2],
        is_chosen: impl Fn(&RelPath) -> bool,
    ) -> Result<()> {
        let mut changed = differing(before, after);
        changed.retain(|(path, ..)| is_chosen(path));
        if changed.is_empty() {
            return Ok(());
        }
        let stages = changed.iter().flat_map(|(_, old, _)| old.iter().copied().flatten());
        let objects = stages.filter(|stage| stage.needs_object()).map(|stage| &stage.object);
        let missing = self.git.missing(objects.chain(commit).collect()).await?;
        if commit.is_some_and(|commit| missing.contains(commit)) {
            return Ok(());
        }
        let committed = self.git.paths_between([commit, self.goal.references.commit()]).await?;
        for (path, old, new) in changed {
            let facts = Facts {
                subject: Subject::Staged,
                since: Since::of(old, new, self.goal.staged.get(path)),
                is_lost: old
                    .into_iter()
                    .flatten()
                    .any(|stage| missing.contains(&stage.object) && stage.needs_object()),
                is_head_elsewhere: committed.contains(path),
                ..Facts::default()
            };
            match decide(facts) {
                Verdict::PutBack => set(&mut self.goal.staged, path, old),
                Verdict::Leave(reason) => _ = self.left.entry(path.clone()).or_insert(reason),
                Verdict::Merge | Verdict::Pass => {}
            }
        }
        Ok(())
    }
}

/// The base, the present and what is wanted.
fn merge(versions: [Option<&GitFile>; 3]) -> Option<GitFile> {
    let [base, present, wanted] = versions.map(|file| match file? {
        GitFile::Regular { mode, content } => Some((*mode, content.clone().into())),
        GitFile::Symlink(_) => None,
    });
    let (mode, present) = present?;
    Some(GitFile::Regular { mode, content: merge_cleanly([base?.1, present, wanted?.1])?.into() })
}
