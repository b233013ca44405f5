//! All that is not committed, whose each part is, and what the files would be without some of it.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Refusal, drafting,
    file::File,
    history::{Doubt, Uncommitted},
    weave::Edit,
};
use crate::{
    content::text::{
        LineRange,
        patch::{GitMode, Version},
    },
    engine::{effect::Kind as FileKind, hash::Hash, path::RelPath, task::Context},
    git::{Checkout, Draft, Listener, Plumbing},
    project::Worktree,
    snapshot::{
        diff::{FileChange, LeftOut, Omission, Side, renames},
        tree::{Difference, Editor, Node},
    },
    store::pack::Packs,
    timeline::{
        Kind, Result, Turn,
        present::Present,
        undo::{Discarded, Reverted},
    },
};

/// Whose an uncommitted change is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Whose {
    Agent,
    /// It may be the person's, although it came during an agent's turn, or no kept turn shows it.
    Uncertain,
    Person,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(JsonSchema))]
pub struct Attribution {
    /// `None` for what no kept turn has done.
    pub turn: Option<u64>,
    pub whose: Whose,
}

pub struct Review {
    /// From HEAD to the latest checkpoint.
    pub differences: Vec<Difference>,
    pub left_out: Vec<LeftOut>,
    pub turns: BTreeMap<u64, Turn>,
    pub packs: Packs,
    /// The content of what HEAD has of those files.
    committed: BTreeMap<Hash, Bytes>,
    uncommitted: Uncommitted,
    /// By their new names.
    renamed: BTreeMap<RelPath, Renamed>,
}

struct Renamed {
    file: File,
    /// The turns that have deleted it and made its successor, if both are kept.
    turns: Option<[u64; 2]>,
}

/// What taking back some of it comes to.
#[derive(Default)]
pub struct Discarding {
    pub files: Discarded,
    /// The files that keep some of what was to go, each with the turns that build on that.
    pub blocked: BTreeMap<RelPath, BTreeSet<u64>>,
    /// Of all the chosen changes, whether they go or not.
    pub whose: BTreeSet<Whose>,
    /// Whether lines beyond the chosen hunk go, since they were written with it or build on it.
    pub reaches_further: bool,
}

/// Git keeps only whether a file may be run, so the rest of its `permissions` stay.
fn node_of(Version { mode, bytes }: &Version, permissions: Option<u16>) -> Node {
    let (own, is_executable) = (permissions.unwrap_or(0o644), *mode == GitMode::Executable);
    let permissions = match (own & 0o100 != 0, is_executable) {
        (false, true) => own | (own & 0o444) >> 2,
        (true, false) => own & !0o111,
        _ => own,
    };
    match mode {
        GitMode::Symlink => Node::symlink(bytes.to_vec()),
        GitMode::Plain | GitMode::Executable => Node::file(permissions, bytes.len() as u64, Hash::of(bytes)),
    }
}

impl Review {
    /// Also returns the changed files.
    pub async fn read(cx: &Context, worktree: &Worktree) -> Result<(Self, renames::Changes)> {
        let top = worktree.locate(cx).await?.real;
        let checkout = Checkout::at(cx, &top).await?.ok_or(Refusal::NoRepository)?;
        let present = Present::read(cx, worktree).await?;
        let work = async |draft: &Draft| Self::with_draft(present, draft).await;
        let mut review = drafting(cx, Plumbing::new(cx, &top, &checkout), Listener::Caller, work).await?;
        let mut changes = renames::pair(cx, &review.sides(), review.differences.clone()).await?;
        changes.files = review.follow_renames(changes.files).await?;
        Ok((review, changes))
    }

    /// Two files that are alike, and whose turns show no rename, are taken apart again.
    async fn follow_renames(&mut self, paired: Vec<FileChange>) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for change in paired {
            let [from, to] = change.paths();
            if from == to
                || !self.uncommitted.files.contains_key(from) && !self.uncommitted.files.contains_key(to)
            {
                changes.push(change);
            } else if let Some(file) = self.uncommitted.renamed(&self.packs, [from, to]).await? {
                let [deleter, maker] =
                    [from, to].map(|path| self.uncommitted.files.get(path)?.maker_or_deleter());
                self.renamed.insert(to.clone(), Renamed { file, turns: deleter.zip(maker).map(Into::into) });
                changes.push(change);
            } else {
                changes
                    .push(Difference { path: from.clone(), new: None, ..change.difference.clone() }.into());
                changes.push(Difference { old: None, ..change.difference }.into());
            }
        }
        changes.sort_by(|a, b| a.difference.path.cmp(&b.difference.path));
        Ok(changes)
    }

    async fn with_draft(Present { timeline, packs, root, coverage }: Present, draft: &Draft) -> Result<Self> {
        let turns = timeline.turns.all(&packs).await?;
        draft.look_at(draft.head().await.as_deref()).await.map_err(Refusal::Git)?;
        let uncommitted = Uncommitted::find(packs.clone(), &turns, &coverage, draft).await?;
        let mut in_head = uncommitted.unexplained.clone();
        in_head.extend(uncommitted.files.iter().map(|(path, file)| (path.clone(), file.committed())));
        let (mut differences, mut left_out, mut committed) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut now = Editor::open(&packs, root).await?;
        for (path, version) in in_head {
            let new = now.get(&path).await?;
            if coverage.is_ignored(&path) {
                left_out.push(LeftOut { path, reason: Omission::Ignored });
            } else if coverage.repositories().any(|top| path.starts_with(top)) {
                left_out.push(LeftOut { path, reason: Omission::Repository });
            } else if coverage.blind_spot(&path).is_some() {
                left_out.push(LeftOut { path, reason: Omission::Skipped });
            } else {
                let permissions =
                    new.as_ref().filter(|node| node.kind == FileKind::File).map(|node| node.mode);
                let old = version.as_ref().map(|version| node_of(version, permissions));
                committed.extend(
                    old.as_ref().zip(version.as_ref()).map(|(node, it)| (node.hash, it.bytes.clone())),
                );
                differences.extend(Difference { path, old, new }.in_files());
            }
        }
        let turns = turns.into_iter().map(|turn| (turn.number, turn)).collect();
        Ok(Self { differences, left_out, turns, packs, committed, uncommitted, renamed: BTreeMap::new() })
    }

    /// The paths where git's index is not as HEAD.
    pub fn staged(&self) -> &BTreeSet<RelPath> {
        &self.uncommitted.staged
    }

    pub fn sides(&self) -> [Side; 2] {
        [Side::Held(self.committed.clone()), Side::Packs(self.packs.clone())]
    }

    fn file(&self, change: &FileChange) -> Option<&File> {
        match change.rename {
            Some(_) => Some(&self.renamed.get(&change.difference.path)?.file),
            None => self.uncommitted.files.get(&change.difference.path),
        }
    }

    fn attribution(&self, turn: u64, change: &FileChange) -> Attribution {
        let kind = self.turns.get(&turn).map(|turn| turn.kind);
        // Lines that came with a renamed file are still known to be theirs who wrote them.
        let renaming = change.rename.as_ref().filter(|_| self.renamers(change) == Some([turn; 2]));
        let former = renaming.map(|rename| Doubt::Lines(Some(rename.from.clone())));
        let doubts =
            change.paths().into_iter().filter_map(|path| self.uncommitted.doubts.get(&(turn, path.clone())));
        let whose = match kind {
            Some(Kind::Agent) if doubts.flatten().any(|doubt| Some(doubt) != former.as_ref()) => {
                Whose::Uncertain
            }
            Some(Kind::Agent) => Whose::Agent,
            Some(_) => Whose::Person,
            None => Whose::Uncertain,
        };
        Attribution { turn: kind.map(|_| turn), whose }
    }

    /// Whose the changes to these files are.
    pub fn attributions(&self, changes: &[&FileChange]) -> Vec<Attribution> {
        let mut attributions = BTreeSet::new();
        for (change, path) in changes
            .iter()
            .flat_map(|it| BTreeSet::from_iter(it.paths()).into_iter().map(move |path| (it, path)))
        {
            let file = self.uncommitted.files.get(path);
            let turns = file.into_iter().flat_map(|it| it.uncommitted().map(|edit| it.weave.turn_of(edit)));
            attributions.extend(turns.map(|turn| self.attribution(turn, change)));
            if !file.is_some_and(|file| file.head.is_exact) {
                attributions.insert(Attribution { turn: None, whose: Whose::Uncertain });
            }
        }
        attributions.into_iter().collect()
    }

    /// Whose its removed and its added lines are, as the first and the last of each run.
    pub fn line_attributions(&self, change: &FileChange) -> [Vec<(usize, usize, Attribution)>; 2] {
        let Some(file) = self.file(change) else { return Default::default() };
        [file.removed_lines(), file.written_lines()].map(|lines| {
            let of_line = |(line, edit)| (line, self.attribution(file.weave.turn_of(edit), change));
            let lines = Vec::from_iter(lines.into_iter().map(of_line));
            let runs = lines.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
            runs.map(|run| (run[0].0, run[run.len() - 1].0, run[0].1)).collect()
        })
    }

    /// `hunk` has the old and the new lines that are meant. `whose` says which of their changes go.
    pub fn discard(
        &self,
        changes: &[FileChange],
        hunk: Option<[LineRange; 2]>,
        whose: &BTreeSet<Whose>,
    ) -> Discarding {
        let mut all = Discarding::default();
        changes.iter().for_each(|change| self.discard_in(change, hunk, whose, &mut all));
        all
    }

    fn renamers(&self, change: &FileChange) -> Option<[u64; 2]> {
        self.renamed.get(&change.difference.path)?.turns
    }

    fn discard_in(
        &self,
        change: &FileChange,
        hunk: Option<[LineRange; 2]>,
        whose: &BTreeSet<Whose>,
        into: &mut Discarding,
    ) {
        let (Some(file), [from, path]) = (self.file(change), change.paths()) else { return };
        let whose_edit = |edit: &Edit| self.attribution(file.weave.turn_of(*edit), change).whose;
        // Each edited line, and whether it is in the hunk.
        let lines = hunk.map(|ranges| {
            let sides = [file.removed_lines(), file.written_lines()].into_iter().zip(ranges);
            Vec::from_iter(sides.flat_map(|(lines, range)| {
                lines.into_iter().map(move |(line, edit)| (edit, (range.first..=range.last).contains(&line)))
            }))
        });
        let mut edits: BTreeSet<Edit> = match &lines {
            None => file.uncommitted().collect(),
            Some(lines) => {
                let within = lines.iter().filter_map(|(edit, is_in)| is_in.then_some(*edit));
                file.tangle(within.collect(), |edit| whose_edit(&edit) == Whose::Agent)
            }
        };
        let renamers = self.renamers(change).filter(|_| hunk.is_none());
        let renamers = renamers.map(|both| both.map(|turn| self.attribution(turn, change).whose));
        into.whose.extend(edits.iter().map(whose_edit).chain(renamers.into_iter().flatten()));
        edits.retain(|edit| whose.contains(&whose_edit(edit)));
        let blockers = file.spare_needed(&mut edits);
        if !blockers.is_empty() {
            into.blocked.insert(path.clone(), blockers);
        }
        into.reaches_further |= lines.iter().flatten().any(|(edit, is_in)| !is_in && edits.contains(edit));
        let [shown, wanted] = [&BTreeSet::new(), &edits].map(|edits| file.without(edits));
        let is_changed = wanted != shown;
        let shown = shown.map(|version| node_of(&version, None).hash);
        let wanted = wanted.map(|version| (node_of(&version, file.permissions()), version.bytes));
        if renamers.is_some_and(|both| both.iter().all(|renamer| whose.contains(renamer))) {
            into.files.insert(path.clone(), Reverted { shown, wanted: None });
            into.files.insert(from.clone(), Reverted { shown: None, wanted });
        } else if is_changed {
            into.files.insert(path.clone(), Reverted { shown, wanted });
        }
    }
}
