//! From the timeline and from git to the uncommitted files, each with its edits.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Refusal,
    file::{File, Held, to_lines},
    weave::{Direction, Weave},
};
use crate::{
    content::text::patch::{GitMode, Version},
    engine::{effect::Kind as FileKind, hash::Hash, path::RelPath},
    git::{Draft, IndexOf, Versions},
    snapshot::tree::{Difference, Node},
    store::pack::Packs,
    timeline::{Kind, Result, Turn, changes::Comparer, coverage::Coverage, listing::in_order},
};

/// One change to one file.
struct Revision<'a> {
    turn: &'a Turn,
    /// Whether it is no plain edit of an agent, and so may bring back an earlier version.
    may_return: bool,
    difference: Difference,
}

pub struct Uncommitted {
    pub files: BTreeMap<RelPath, File>,
    /// What HEAD has of the other files that git finds changed. No kept turn has changed them.
    pub unexplained: Versions,
    /// All the paths with staged changes.
    pub staged: BTreeSet<RelPath>,
    /// For each turn, the files whose change may be someone else's.
    pub uncertain: BTreeSet<(u64, RelPath)>,
    /// What has changed, and cannot be committed from the checkpoints.
    pub left_out: BTreeSet<RelPath>,
}

fn is_same(node: Option<&Node>, version: Option<&(GitMode, Hash)>) -> bool {
    node.map(|node| (GitMode::of(&node.kind, node.mode), node.hash)).as_ref() == version
}

async fn lines_of(packs: &Packs, node: &Option<Node>) -> Result<Vec<Bytes>> {
    let Some(node) = node else { return Ok(Vec::new()) };
    let bytes = match &node.kind {
        FileKind::Symlink(target) => target.clone().into(),
        _ => packs.read_all(node.hash, node.size).await?,
    };
    Ok(to_lines(Some(&Version { mode: GitMode::of(&node.kind, node.mode), bytes })))
}

/// The lines with words in them that only the old version has, and those that only the new one has.
async fn lost_and_gained(
    packs: &Packs,
    Difference { old, new, .. }: &Difference,
) -> Result<[BTreeSet<Bytes>; 2]> {
    let telling = |lines: Vec<Bytes>| {
        let worded = lines
            .into_iter()
            .skip(1)
            .filter(|line| line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()));
        BTreeSet::from_iter(worded.map(|line| line.slice_ref(line.trim_ascii())))
    };
    let [old, new] = [lines_of(packs, old).await?, lines_of(packs, new).await?].map(telling);
    Ok([&old - &new, &new - &old])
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
            uncertain: BTreeSet::new(),
            left_out,
        };
        for (path, revisions) in found.revisions(&packs, turns, coverage, &in_head).await? {
            let version = in_head.remove(&path).flatten();
            let mut weave = weave(&packs, &revisions).await?;
            let (head, staged) = (
                Held::locate(&mut weave, version),
                in_index.remove(&path).map(|it| Held::locate(&mut weave, it)),
            );
            let nodes = revisions.iter().flat_map(|it| [&it.difference.old, &it.difference.new]).flatten();
            let permissions = nodes.rev().find(|node| node.kind == FileKind::File).map(|node| node.mode);
            found.files.insert(path, File { weave, head, staged, permissions });
        }
        found.unexplained = in_head;
        Ok(found)
    }

    /// Those of each file since it was last as HEAD has it, oldest first.
    async fn revisions<'a>(
        &mut self,
        packs: &Packs,
        turns: &'a [Turn],
        coverage: &Coverage,
        in_head: &Versions,
    ) -> Result<BTreeMap<RelPath, Vec<Revision<'a>>>> {
        let identify = |version: &Version| (version.mode, Hash::of(&version.bytes));
        let mut open =
            BTreeMap::from_iter(in_head.iter().map(|(path, version)| (path, version.as_ref().map(identify))));
        let (mut comparer, mut all) = (Comparer::new(packs.clone()), BTreeMap::<_, Vec<_>>::new());
        let (mut passed, mut emptied, mut last) = (BTreeSet::new(), Vec::<(u64, Difference)>::new(), 0);
        let all_stretches = in_order(turns);
        let head = all_stretches.last().map(|(_, stretch)| &stretch.after.head);
        for (turn, stretch) in all_stretches.iter().copied().rev() {
            let is_since_commit = Some(&stretch.before.head) == head;
            let is_sought = !open.is_empty() || is_since_commit && !emptied.is_empty();
            if core::mem::replace(&mut last, turn.number) != turn.number && !is_sought {
                break;
            }
            let differences =
                comparer.differences(core::slice::from_ref(stretch), &Default::default()).await?;
            let untracked =
                differences.iter().filter(|file| file.new.is_none() && !in_head.contains_key(&file.path));
            let untracked = BTreeSet::from_iter(untracked.filter_map(|file| Some(file.old.as_ref()?.hash)));
            let may_return =
                turn.kind != Kind::Agent || !stretch.writer.is_other() || stretch.may_follow_git();
            for difference in differences {
                let path = difference.path.clone();
                let Some(committed) = open.get(&path) else {
                    self.left_out.extend(
                        coverage
                            .repositories()
                            .find(|top| turn.kind == Kind::Agent && path.starts_with(top))
                            .cloned(),
                    );
                    // It is as HEAD has it, and nothing has been committed since. So what it had was never committed.
                    if turn.kind == Kind::Agent
                        && !in_head.contains_key(&path)
                        && is_since_commit
                        && !coverage.is_ignored(&path)
                    {
                        emptied.push((turn.number, difference));
                    }
                    continue;
                };
                // A stash or an undo that led to HEAD's version may have been taken back since.
                if is_same(difference.new.as_ref(), committed.as_ref())
                    && !(may_return && passed.contains(&path))
                {
                    open.remove(&path);
                    continue;
                }
                if may_return {
                    passed.insert(path.clone());
                } else if is_same(difference.old.as_ref(), committed.as_ref()) {
                    open.remove(&path);
                }
                // A stash that it has popped, or a file that it has only renamed, may be the person's.
                let is_renamed = difference.new.as_ref().is_some_and(|new| untracked.contains(&new.hash));
                if stretch.is_uncertain
                    || turn.kind == Kind::Agent && (stretch.may_follow_git() || is_renamed)
                {
                    self.uncertain.insert((turn.number, path.clone()));
                }
                all.entry(path).or_default().push(Revision { turn, may_return, difference });
            }
        }
        all.values_mut().for_each(|revisions| revisions.reverse());
        for (turn, taken) in taken_from_others(packs, emptied).await? {
            // They may be the person's, and are now nowhere else.
            for Revision { difference, .. } in all.values().flatten().filter(|it| it.turn.number == turn) {
                let [_, gained] = lost_and_gained(packs, difference).await?;
                if !gained.is_disjoint(&taken) {
                    self.uncertain.insert((turn, difference.path.clone()));
                }
            }
        }
        Ok(all)
    }
}

/// For each turn, the lines that it has removed in these agents' changes, and that no agent had thought up. The newest
/// change comes first.
async fn taken_from_others(
    packs: &Packs,
    changes: Vec<(u64, Difference)>,
) -> Result<BTreeMap<u64, BTreeSet<Bytes>>> {
    let (mut written, mut others, mut taken) =
        (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (turn, difference) in changes.into_iter().rev() {
        let [removed, gained] = lost_and_gained(packs, &difference).await?;
        let own = written.entry(difference.path).or_default();
        others.extend(removed.difference(own).cloned());
        own.extend(gained);
        for line in removed.intersection(&others) {
            taken.entry(turn).or_default().insert(line.clone());
        }
    }
    Ok(taken)
}

async fn weave(packs: &Packs, revisions: &[Revision<'_>]) -> Result<Weave> {
    let mut seen = Vec::from_iter(revisions.first().map(|first| &first.difference.old));
    let mut weave = Weave::new(&lines_of(packs, seen.first().unwrap_or(&&None)).await?);
    for Revision { turn, may_return, difference: Difference { old, new, .. } } in revisions {
        if seen.last() != Some(&old) {
            // No turn shows how it came to that, so it is no turn's to commit.
            weave.add(0, Direction::Forward, &lines_of(packs, old).await?);
        }
        let is_back = turn.kind == Kind::Undo || *may_return && seen.contains(&new);
        weave.add(
            turn.number,
            if is_back { Direction::Back } else { Direction::Forward },
            &lines_of(packs, new).await?,
        );
        seen.push(new);
    }
    Ok(weave)
}
