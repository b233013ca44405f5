//! From the origins of a file's lines to their turns, steps and commits.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    vec::Vec,
};
use core::{ops::Range, slice};

use displaydoc::Display;

use super::{Result, Step, Timeline, authorship::Origin, changes::Comparer};
use crate::{
    content::text::trace::{self, Line, Print, Trace},
    engine::{effect::Kind, limits::TURN_FILE_BYTES, path::RelPath},
    git::{Commit, GitError, Plumbing},
    snapshot::tree::{Node, Selection},
    store::pack::Packs,
};

/// With lines from more commits and paths than this, one look at HEAD is quicker than one at each.
const ASKED_COMMITS: usize = 4;
const HEAD: &str = "HEAD";

#[derive(Clone, Copy, Debug, Display)]
pub enum Unblamed {
    #[displaydoc("it is no file")]
    NoFile,
    #[displaydoc("it is not text")]
    NotText,
    #[displaydoc("it has over 4 MiB; `git blame` has no such limit")]
    TooLarge,
    #[displaydoc(
        "git ignores it, so nothing is kept of its lines; the timeline lists the turns that changed it"
    )]
    Ignored,
    #[displaydoc("it ends with line {0}")]
    TooShort(usize),
}

async fn copies(packs: &Packs, node: &Option<Node>, print: Print) -> Result<usize> {
    let Some(node) = node.as_ref().filter(|node| node.kind == Kind::File && node.size <= TURN_FILE_BYTES)
    else {
        return Ok(0);
    };
    let text = packs.read_all(node.hash, node.size).await?;
    Ok(trace::split(&text).into_iter().filter(|line| Print::of(line).has_text_of(print)).count())
}

/// The step of a turn that wrote this line, if the steps are still kept and one of them stands out.
pub async fn step_of(
    timeline: &Timeline,
    packs: &Packs,
    turn: u64,
    path: &RelPath,
    line: &[u8],
) -> Result<Option<Step>> {
    const COMPARED_FILES: usize = 64;
    let (mut all, mut steps) = (timeline.steps.newest_first(packs), Vec::new());
    while let Some(step) = all.next_intact().await? {
        let is_first = (step.turn, step.number, step.continues) == (turn, 1, false);
        steps.extend((step.turn == turn).then_some(step));
        if is_first {
            break;
        }
    }
    let (mut comparer, mut at_path) = (Comparer::new(packs.clone()), Vec::new());
    // The file may have had another name then.
    for selection in [Selection(Vec::from([path.clone()])), Selection::default()] {
        for step in &steps {
            let files = comparer.differences(slice::from_ref(&step.stretch), &selection).await?;
            for file in files.iter().take(COMPARED_FILES) {
                if copies(packs, &file.new, Print::of(line)).await?
                    > copies(packs, &file.old, Print::of(line)).await?
                {
                    return Ok(Some(step.clone()));
                }
            }
            at_path.extend((!files.is_empty() && !selection.is_everything()).then_some(step));
        }
    }
    Ok(match (&at_path[..], &steps[..]) {
        (&[only], _) | (_, [only]) => Some(only.clone()),
        _ => None,
    })
}

/// A file's text, and the repository that has it.
pub struct InGit<'a> {
    pub git: &'a Plumbing,
    /// From the worktree's top to the repository's.
    pub prefix: &'a RelPath,
    pub path: &'a RelPath,
    pub text: &'a [u8],
}

impl InGit<'_> {
    /// The commits of those of the `asked` lines that are no turn's. One that was never committed has none.
    pub async fn commits(
        &self,
        origins: &[Arc<Origin>],
        asked: Range<usize>,
    ) -> core::result::Result<BTreeMap<usize, Commit>, GitError> {
        let mut by_source = BTreeMap::<_, Vec<usize>>::new();
        for line in asked {
            if let Origin::Git { commit, path } = &*origins[line] {
                // The commit is one of the worktree's own repository.
                let commit = commit.as_deref().filter(|_| self.prefix.is_empty());
                by_source.entry((commit.unwrap_or(HEAD), path)).or_default().push(line);
            }
        }
        // Git is much quicker from an early commit, but after a rebase that leads to commits which are gone.
        let mut found = BTreeMap::new();
        let mut later = Vec::new();
        for ((commit, path), lines) in &by_source {
            if by_source.len() <= ASKED_COMMITS && *commit != HEAD && self.git.is_in_history(commit).await {
                self.ask(commit, path, lines, &mut found).await?;
            } else if (*commit, *path) != (HEAD, self.path) {
                later.push((commit, path, lines));
            }
        }
        self.ask(HEAD, self.path, &Vec::from_iter(by_source.values().flatten().copied()), &mut found).await?;
        for (commit, path, lines) in later.into_iter().take(ASKED_COMMITS) {
            self.ask(commit, path, lines, &mut found).await?;
        }
        Ok(found)
    }

    /// Adds those of `lines` that are not found yet, and that `commit` has at `path`.
    async fn ask(
        &self,
        commit: &str,
        path: &RelPath,
        lines: &[usize],
        found: &mut BTreeMap<usize, Commit>,
    ) -> core::result::Result<(), GitError> {
        let lines = Vec::from_iter(lines.iter().copied().filter(|line| !found.contains_key(line)));
        let Some(path) = path.strip_prefix(self.prefix).filter(|_| !lines.is_empty()) else { return Ok(()) };
        let Some(committed) = self.git.files(&[(commit, &path)]).await?.pop().flatten() else {
            return Ok(());
        };
        let sources = sources(&committed, self.text);
        let wanted = BTreeSet::from_iter(lines.iter().filter_map(|line| sources[*line]));
        if !wanted.is_empty() {
            let blamed = self.git.blame(commit, &path, &wanted).await?;
            found.extend(
                lines.into_iter().filter_map(|line| Some((line, blamed.get(&sources[line]?)?.clone()))),
            );
        }
        Ok(())
    }
}

/// For each line of `new`, the one of `old` that it has come from, or else one that is like it.
fn sources(old: &[u8], new: &[u8]) -> Vec<Option<usize>> {
    let numbered = Vec::from_iter(
        trace::split(old)
            .into_iter()
            .enumerate()
            .map(|(origin, line)| Line { print: Print::of(line), origin }),
    );
    let mut traces = [Trace::new(numbered, Some(old), new)];
    let mut removed = trace::follow(&mut traces).concat();
    let [mut trace] = traces;
    trace.bring_back(&mut removed, trace::Return::Certain);
    trace.finish().into_iter().map(|line| line.origin).collect()
}
