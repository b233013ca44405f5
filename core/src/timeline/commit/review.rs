//! All that is not committed, whose each part is, and what the files would be without some of it.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Refusal, drafting, file::File, history::Uncommitted, weave::Edit};
use crate::{
    content::text::{
        LineRange,
        patch::{GitMode, Version},
    },
    engine::{effect::Kind as FileKind, hash::Hash, path::RelPath, task::Context},
    git::{Checkout, Draft, Listener, Plumbing},
    project::Worktree,
    snapshot::{
        diff::{FileChange, LeftOut, Omission, Side},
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
    pub async fn read(cx: &Context, worktree: &Worktree) -> Result<Self> {
        let top = worktree.locate(cx).await?.real;
        let checkout = Checkout::at(cx, &top).await?.ok_or(Refusal::NoRepository)?;
        let present = Present::read(cx, worktree).await?;
        let work = async |draft: &Draft| Self::with_draft(present, draft).await;
        drafting(cx, Plumbing::new(cx, &top, &checkout), Listener::Caller, work).await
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
        Ok(Self { differences, left_out, turns, packs, committed, uncommitted })
    }

    /// The paths where git's index is not as HEAD.
    pub fn staged(&self) -> &BTreeSet<RelPath> {
        &self.uncommitted.staged
    }

    pub fn sides(&self) -> [Side; 2] {
        [Side::Held(self.committed.clone()), Side::Packs(self.packs.clone())]
    }

    fn attribution(&self, turn: u64, path: &RelPath) -> Attribution {
        let kind = self.turns.get(&turn).map(|turn| turn.kind);
        let whose = match kind {
            Some(Kind::Agent) if self.uncommitted.uncertain.contains(&(turn, path.clone())) => {
                Whose::Uncertain
            }
            Some(Kind::Agent) => Whose::Agent,
            Some(_) => Whose::Person,
            None => Whose::Uncertain,
        };
        Attribution { turn: kind.map(|_| turn), whose }
    }

    /// Whose the changes to these files are.
    pub fn attributions(&self, files: &[&FileChange]) -> Vec<Attribution> {
        let mut attributions = BTreeSet::new();
        for path in files.iter().flat_map(|file| BTreeSet::from_iter(file.paths())) {
            let file = self.uncommitted.files.get(path);
            let turns = file.into_iter().flat_map(|it| it.uncommitted().map(|edit| it.weave.turn_of(edit)));
            attributions.extend(turns.map(|turn| self.attribution(turn, path)));
            if !file.is_some_and(|file| file.head.is_exact) {
                attributions.insert(Attribution { turn: None, whose: Whose::Uncertain });
            }
        }
        attributions.into_iter().collect()
    }

    /// Whose its removed and its added lines are, as the first and the last of each run.
    pub fn line_attributions(&self, change: &FileChange) -> [Vec<(usize, usize, Attribution)>; 2] {
        [0, 1].map(|side| {
            let path = change.paths()[side];
            let Some(file) = self.uncommitted.files.get(path) else { return Vec::new() };
            // A renamed file is all new, but its lines are still theirs who wrote them under the old name.
            let former = change.rename.as_ref().filter(|_| side == 1).map(|rename| &rename.from);
            let former =
                former.and_then(|from| Some((from, self.uncommitted.files.get(from)?, file.present_lines())));
            let of_line = |(line, edit): &(usize, Edit)| {
                let earlier = former.as_ref().and_then(|(from, old, texts)| {
                    Some(self.attribution(old.weave.turn_of(old.weave.writer_of(&texts[*line])?), from))
                });
                (*line, earlier.unwrap_or_else(|| self.attribution(file.weave.turn_of(*edit), path)))
            };
            let lines =
                Vec::from_iter([File::removed_lines, File::written_lines][side](file).iter().map(of_line));
            let runs = lines.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
            runs.map(|run| (run[0].0, run[run.len() - 1].0, run[0].1)).collect()
        })
    }

    /// `hunk` has the old and the new lines that are meant. `whose` says which of their changes go.
    pub fn discard(
        &self,
        files: &[FileChange],
        hunk: Option<[LineRange; 2]>,
        whose: &BTreeSet<Whose>,
    ) -> Discarding {
        let mut all = Discarding::default();
        for change in files {
            let mut own = Discarding::default();
            for path in BTreeSet::from_iter(change.paths()) {
                self.discard_in(path, hunk, whose, &mut own);
            }
            // Half of a rename would lose the file, or double it.
            let is_gone = |path| own.files.get(path).map(|file| file.wanted.is_none());
            if change.rename.is_some()
                && !matches!(change.paths().map(is_gone), [Some(false), Some(true)] | [None, Some(false)])
            {
                own.files.clear();
            }
            all.reaches_further |= own.reaches_further;
            all.files.append(&mut own.files);
            all.blocked.append(&mut own.blocked);
            all.whose.append(&mut own.whose);
        }
        all
    }

    fn discard_in(
        &self,
        path: &RelPath,
        hunk: Option<[LineRange; 2]>,
        whose: &BTreeSet<Whose>,
        into: &mut Discarding,
    ) {
        let Some(file) = self.uncommitted.files.get(path) else { return };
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
                file.tangle(lines.iter().filter_map(|(edit, is_in)| is_in.then_some(*edit)).collect())
            }
        };
        let whose_edit = |edit: &Edit| self.attribution(file.weave.turn_of(*edit), path).whose;
        into.whose.extend(edits.iter().map(whose_edit));
        edits.retain(|edit| whose.contains(&whose_edit(edit)));
        let blockers = file.spare_needed(&mut edits);
        if !blockers.is_empty() {
            into.blocked.insert(path.clone(), blockers);
        }
        into.reaches_further |= lines.iter().flatten().any(|(edit, is_in)| !is_in && edits.contains(edit));
        let [shown, wanted] = [&BTreeSet::new(), &edits].map(|edits| file.without(edits));
        if wanted != shown {
            let shown = shown.map(|version| node_of(&version, None).hash);
            let wanted = wanted.map(|version| (node_of(&version, file.permissions), version.bytes));
            into.files.insert(path.clone(), Reverted { shown, wanted });
        }
    }
}
