//! From the timeline and from git to the uncommitted files, each with its edits.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use super::{
    Refusal,
    file::File,
    moves,
    revision::{Revision, joined},
};
use crate::{
    content::text::patch::{GitMode, Version},
    engine::{hash::Hash, path::RelPath},
    git::{Draft, IndexOf, Plumbing, Versions},
    snapshot::tree::{Difference, Node},
    store::pack::Packs,
    timeline::{Kind, Result, Turn, changes::Comparer, coverage::Coverage, listing::in_order},
};

/// Why an agent's change may be someone else's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Someone else may have written, or the change has come from a stash.
    Writer,
    /// It has lines that an agent took from someone else. If the turn has deleted a file that had them all, that is named.
    Lines(Option<RelPath>),
}

pub struct Uncommitted {
    pub files: BTreeMap<RelPath, File>,
    /// What HEAD has of the other files that git finds changed. No kept turn has changed them.
    pub unexplained: Versions,
    /// All the paths with staged changes.
    pub staged: BTreeSet<RelPath>,
    /// About each turn's change to each file.
    pub doubts: BTreeMap<(u64, RelPath), BTreeSet<Doubt>>,
    /// What has changed, and cannot be committed from the checkpoints.
    pub left_out: BTreeSet<RelPath>,
}

fn is_same(node: Option<&Node>, version: Option<&(GitMode, Hash)>) -> bool {
    node.map(|node| (GitMode::of(&node.kind, node.mode), node.hash)).as_ref() == version
}

/// Which paths have been committed since an earlier commit.
struct CommittedSince<'a> {
    git: &'a Plumbing,
    head: Option<&'a String>,
    known: BTreeMap<Option<&'a String>, Option<BTreeSet<RelPath>>>,
}

impl<'a> CommittedSince<'a> {
    /// If git has lost that commit, all count as committed.
    async fn has(&mut self, commit: Option<&'a String>, path: &RelPath) -> bool {
        if !self.known.contains_key(&commit) {
            self.known.insert(commit, self.git.paths_between([commit, self.head]).await.ok());
        }
        self.known[&commit].as_ref().is_none_or(|paths| paths.contains(path))
    }
}

impl Uncommitted {
    /// The draft has HEAD. The coverage is the present one.
    pub async fn find(packs: Packs, turns: &[Turn], coverage: &Coverage, draft: &Draft) -> Result<Self> {
        let dirty = draft.git.uncommitted([].iter()).await.map_err(Refusal::Git)?;
        let staged = draft.staged().await.map_err(Refusal::Git)?;
        let mut in_head = draft.read(IndexOf::Draft, &dirty).await.map_err(Refusal::Git)?;
        let mut in_index = draft.read(IndexOf::Person, &(&dirty & &staged)).await.map_err(Refusal::Git)?;
        let left_out = coverage.too_large().filter(|path| dirty.contains(*path)).cloned().collect();
        let mut found = Self {
            files: BTreeMap::new(),
            unexplained: Versions::new(),
            staged,
            doubts: BTreeMap::new(),
            left_out,
        };
        for (path, revisions) in found.revisions(&packs, turns, coverage, &in_head, &draft.git).await? {
            let file = File::read(&packs, revisions, in_head.remove(&path).flatten(), in_index.remove(&path));
            found.files.insert(path, file.await?);
        }
        found.unexplained = in_head;
        Ok(found)
    }

    /// A renamed file with the edits under both its names. `None` if the turns show no such rename.
    pub async fn renamed(&self, packs: &Packs, paths: [&RelPath; 2]) -> Result<Option<File>> {
        let [former, later] = paths.map(|path| self.files.get(path).map_or(&[][..], |file| &file.revisions));
        let Some(revisions) = joined(former, later) else { return Ok(None) };
        let version =
            self.files.get(paths[0]).map(|file| &file.head.version).or(self.unexplained.get(paths[0]));
        File::read(packs, revisions, version.cloned().flatten(), None).await.map(Some)
    }

    fn doubt(&mut self, turn: u64, path: &RelPath, doubt: Doubt) {
        self.doubts.entry((turn, path.clone())).or_default().insert(doubt);
    }

    /// Those of each file since it was last as HEAD has it, oldest first.
    async fn revisions(
        &mut self,
        packs: &Packs,
        turns: &[Turn],
        coverage: &Coverage,
        in_head: &Versions,
        git: &Plumbing,
    ) -> Result<BTreeMap<RelPath, Vec<Revision>>> {
        let identify = |version: &Version| (version.mode, Hash::of(&version.bytes));
        let committed =
            BTreeMap::from_iter(in_head.iter().map(|(path, version)| (path, version.as_ref().map(identify))));
        let (mut comparer, mut all) = (Comparer::new(packs.clone()), BTreeMap::<_, Vec<Revision>>::new());
        let (mut open, mut changes, stretches) = (committed.clone(), Vec::new(), in_order(turns));
        let head = stretches.last().and_then(|(_, stretch)| stretch.after.head.commit.as_ref());
        let (mut since, mut last) = (CommittedSince { git, head, known: BTreeMap::new() }, 0);
        for (turn, stretch) in stretches.iter().copied().rev() {
            let commit = stretch.before.head.commit.as_ref();
            // Lines may have been cut some turns before they were pasted.
            let is_sought = !open.is_empty() || commit == head && !all.is_empty();
            if core::mem::replace(&mut last, turn.number) != turn.number && !is_sought {
                break;
            }
            let differences =
                comparer.differences(core::slice::from_ref(stretch), &Default::default()).await?;
            let ignored =
                differences.iter().filter(|file| file.new.is_none() && coverage.is_ignored(&file.path));
            let ignored = BTreeSet::from_iter(ignored.filter_map(|file| Some(file.old.as_ref()?.hash)));
            let is_agents = turn.kind == Kind::Agent;
            let may_return = !is_agents || !stretch.writer.is_other() || stretch.may_follow_git();
            for difference in differences {
                let Difference { path, old, new } = &difference;
                if is_agents && !coverage.is_ignored(path) {
                    let starts_as_committed =
                        committed.get(path).is_some_and(|it| is_same(old.as_ref(), it.as_ref()));
                    let (turn, commit) = (turn.number, commit.map(String::as_str));
                    changes.push(moves::Change {
                        turn,
                        difference: difference.clone(),
                        commit,
                        starts_as_committed,
                    });
                }
                let Some(version) = open.get(path) else {
                    self.left_out.extend(
                        coverage.repositories().find(|top| is_agents && path.starts_with(top)).cloned(),
                    );
                    continue;
                };
                if is_same(new.as_ref(), version.as_ref()) {
                    // What led back to HEAD's version may have been taken back since, as a stash is by its pop.
                    let later = all.get(path).map_or(&[][..], Vec::as_slice);
                    let may_be_taken_back = may_return && later.iter().any(|it| it.may_return)
                        || later.iter().any(|it| it.kind == Kind::Undo) && !since.has(commit, path).await;
                    if !may_be_taken_back {
                        open.remove(path);
                        continue;
                    }
                }
                if !may_return && is_same(old.as_ref(), version.as_ref()) {
                    open.remove(path);
                }
                // A stash that it has popped, or an ignored file that it has only renamed, may be the person's.
                let is_renamed = new.as_ref().is_some_and(|new| ignored.contains(&new.hash));
                if stretch.is_uncertain || is_agents && (stretch.may_follow_git() || is_renamed) {
                    self.doubt(turn.number, path, Doubt::Writer);
                }
                let Difference { path, old, new } = difference;
                all.entry(path).or_default().push(Revision {
                    turn: turn.number,
                    kind: turn.kind,
                    may_return,
                    old,
                    new,
                });
            }
        }
        all.values_mut().for_each(|revisions| revisions.reverse());
        changes.reverse();
        // To read all that was ever committed would take long. Of turns that are wholly in, only the deletions are read.
        let open_turns = BTreeSet::from_iter(all.values().flatten().map(|revision| revision.turn));
        changes.retain(|it| {
            it.commit == head.map(String::as_str)
                || open_turns.contains(&it.turn)
                || it.difference.new.is_none()
        });
        for (change, source) in moves::find(packs, git, &changes, in_head).await? {
            self.doubt(change.turn, &change.difference.path, Doubt::Lines(source.cloned()));
        }
        Ok(all)
    }
}
