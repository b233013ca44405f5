//! Applying changes to the records of their files, in memory.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Origin,
    change::{self, Change},
    file::{self, Authored, Edit, Version},
};
use crate::{
    content::{detect::reads_as_text, text::trace::Return},
    engine::{
        effect::Kind,
        hash::Hash,
        limits::{MIB, TURN_FILE_BYTES},
        path::RelPath,
    },
    git::{Checkout, GitError, HeadLog, Plumbing},
    snapshot::{
        diff::{FileChange, renames},
        tree::{Node, Selection},
    },
    store::pack::Packs,
    timeline::{Result, Timeline, changes::Comparer, error::unless_damaged, records::RecordTree},
};

/// So much is in memory at once. In a wider change, no block is followed from one file to another.
const BATCH_FILES: usize = 1000;
const BATCH_BYTES: u64 = 32 * MIB as u64;
/// Of the commits that git has brought during one change.
const COMPARED_COMMITS: usize = 4;

pub struct Replay {
    comparer: Comparer,
    stored: RecordTree,
    /// The records that have changed.
    records: BTreeMap<RelPath, Bytes>,
    git: Option<Plumbing>,
    head_log: Option<HeadLog>,
}

/// The files of a change.
#[derive(Default)]
pub struct Files {
    all: Vec<FileChange>,
    is_wide: bool,
}

fn is_traced(node: &&Node) -> bool {
    node.kind == Kind::File && node.size <= TURN_FILE_BYTES
}

fn traced_bytes(nodes: [&Option<Node>; 2]) -> u64 {
    nodes.into_iter().flatten().filter(is_traced).map(|node| node.size).sum()
}

/// As many of the first files as may be in memory at once.
fn first_batch(files: &[FileChange]) -> &[FileChange] {
    let mut bytes = 0;
    for (count, file) in files.iter().enumerate() {
        if count == BATCH_FILES || bytes > BATCH_BYTES {
            return &files[..count];
        }
        bytes += traced_bytes([&file.difference.old, &file.difference.new]);
    }
    files
}

impl Replay {
    /// `top` is where the worktree is now.
    pub async fn new(timeline: &Timeline, top: &RelPath, packs: Packs) -> Result<Self> {
        let git =
            Checkout::at(&packs.cx, top).await?.map(|checkout| Plumbing::new(&packs.cx, top, &checkout));
        let stored = RecordTree::open(&packs, timeline.authorship.root).await?;
        Ok(Self { comparer: Comparer::new(packs), stored, records: BTreeMap::new(), git, head_log: None })
    }

    pub fn into_records(self) -> BTreeMap<RelPath, Bytes> {
        self.records
    }

    async fn known(&mut self, path: &RelPath) -> Result<Option<Authored>> {
        let record = match self.records.get(path) {
            Some(record) => Some(record.clone()),
            None => self.stored.read(&file::record_of(path)).await?,
        };
        Ok(record.and_then(|record| Authored::decode(&record)))
    }

    /// Those that the lines of `wanted` depend on, or all. A change that the store has lost has none.
    pub async fn files(&mut self, change: &Change, wanted: Option<&BTreeSet<RelPath>>) -> Result<Files> {
        Ok(unless_damaged(self.compare(change, wanted).await)?.unwrap_or_default())
    }

    async fn compare(
        &mut self,
        change: &Change,
        wanted: Option<&BTreeSet<RelPath>>,
    ) -> Result<Option<Files>> {
        let stretch = core::slice::from_ref(&change.stretch);
        let mut may_be_renamed = true;
        if let Some(wanted) = wanted {
            let own =
                self.comparer.differences(stretch, &Selection(wanted.iter().cloned().collect())).await?;
            if own.is_empty() {
                return Ok(None);
            }
            may_be_renamed = own.iter().any(|file| file.old.is_none() || file.new.is_none());
        }
        let is_wanted = |path: &RelPath| wanted.is_none_or(|wanted| wanted.contains(path));
        let (mut differences, _) = self.comparer.shown_differences(stretch).await?;
        differences.retain(|file| !file.is_in_mode_only());
        let bytes: u64 = differences.iter().map(|file| traced_bytes([&file.old, &file.new])).sum();
        let is_wide = differences.len() > BATCH_FILES || bytes > BATCH_BYTES;
        differences.retain(|file| !is_wide || may_be_renamed || is_wanted(&file.path));
        let mut all =
            renames::pair(&self.comparer.packs.cx, &self.comparer.sides(), differences).await?.files;
        all.retain(|file| !is_wide || file.paths().into_iter().any(is_wanted));
        Ok(Some(Files { all, is_wide }))
    }

    pub async fn apply(&mut self, change: &Change, Files { all, is_wide }: Files) -> Result<()> {
        let mut rest = &all[..];
        while !rest.is_empty() {
            let batch = first_batch(rest);
            rest = &rest[batch.len()..];
            // Without git's word, any line may be one that it has brought.
            let (author, committed) = match self.committed(change, batch).await {
                Ok(committed) => (change.author.clone(), committed),
                Err(_) => (None, alloc::vec![Vec::new(); batch.len()]),
            };
            let has_brought = committed.iter().any(|texts| !texts.is_empty());
            let likelihood = if has_brought { Return::Likely } else { change.likelihood_of_return() };
            let (mut edits, mut targets) = (Vec::new(), Vec::new());
            for (file, committed) in batch.iter().zip(committed) {
                if let Some(edit) = unless_damaged(self.edit(change, file, committed).await)? {
                    edits.push(edit);
                    targets.push(file);
                }
            }
            let revised = self.comparer.packs.cx.compute(move || {
                let revise = |edits| file::revise(edits, author.as_ref(), likelihood);
                if is_wide {
                    edits.into_iter().flat_map(|edit| revise([edit].into())).collect()
                } else {
                    revise(edits)
                }
            });
            let is_checkout = change.stretch.before.head.commit != change.stretch.after.head.commit;
            for (file, mut authored) in targets.into_iter().zip(revised.await?) {
                // A checkout changes many files of which there is nothing to remember.
                if !is_checkout || authored.turn.is_some() || authored.has_turns() {
                    authored.turn = Some(change.turn);
                    self.records.insert(file.difference.path.clone(), authored.encode());
                }
            }
        }
        Ok(())
    }

    /// `None` unless it is a text.
    async fn version(&self, node: &Option<Node>) -> Result<Option<Version>> {
        let Some(node) = node.as_ref().filter(is_traced) else { return Ok(None) };
        let text = self.comparer.packs.read_all(node.hash, node.size).await?;
        Ok((text.is_empty() || reads_as_text(&text)).then_some(Version { hash: node.hash, text }))
    }

    /// `None` if nothing is to be done.
    async fn edit(
        &mut self,
        change: &Change,
        file: &FileChange,
        committed: Vec<(Arc<Origin>, Bytes)>,
    ) -> Result<Option<Edit>> {
        let ([from, path], difference) = (file.paths(), &file.difference);
        let mut known = self.known(path).await?;
        // A stretch that has grown since the last update comes again whole.
        let is_repeated =
            known.as_ref().is_some_and(|known| known.turn == Some(change.turn) && known.version.is_some());
        if known.as_ref().is_some_and(|known| known.version == difference.new.as_ref().map(|node| node.hash))
        {
            return Ok(None);
        }
        let in_git = |commit: &Option<String>, path: &RelPath| {
            Arc::new(Origin::Git { commit: commit.clone(), path: path.clone() })
        };
        let unknown = in_git(&change.stretch.after.head.commit, path);
        if from != path
            && !is_repeated
            && let Some(mut renamed) = self.known(from).await?
        {
            // Another branch may still have it at the old path.
            self.records.insert(from.clone(), renamed.clone().catch_up(&None, &unknown).encode());
            renamed.replace(known.unwrap_or_default());
            known = Some(renamed);
        }
        let new = self.version(&difference.new).await?;
        let old = self.version(&difference.old).await?;
        if known.is_none() && old.is_none() && new.is_none() {
            return Ok(None);
        }
        let mut known = known.unwrap_or_default();
        if !is_repeated {
            known = known.catch_up(&old, &in_git(&change.stretch.before.head.commit, from));
        }
        let old = old.filter(|old| Some(old.hash) == known.version).map(|old| old.text);
        Ok(Some(Edit { known, old, new, committed, unknown }))
    }

    /// For each file, what the commits that git has brought during a change have at its path.
    async fn committed(
        &mut self,
        change: &Change,
        files: &[FileChange],
    ) -> core::result::Result<Vec<Vec<(Arc<Origin>, Bytes)>>, GitError> {
        let mut all = alloc::vec![Vec::new(); files.len()];
        let Some(git) = &self.git else { return Ok(all) };
        let [before, after] = [&change.stretch.before.head, &change.stretch.after.head];
        let mut commits =
            Vec::from_iter(after.incoming.clone().filter(|_| before.incoming != after.incoming));
        if before.commit != after.commit {
            if self.head_log.is_none() {
                self.head_log = Some(git.head_log().await?);
            }
            let since = change.stretch.position.map_or(0, |position| position.since);
            commits.extend(self.head_log.iter().flat_map(|log| log.brought([before, after], since)));
        }
        commits.truncate(COMPARED_COMMITS);
        let texts =
            (0..files.len()).filter(|at| files[*at].difference.new.iter().any(|node| is_traced(&node)));
        let wanted = Vec::from_iter(texts.flat_map(|at| commits.iter().map(move |commit| (at, commit))));
        let names =
            Vec::from_iter(wanted.iter().map(|(at, commit)| (commit.as_str(), &files[*at].difference.path)));
        for ((at, commit), text) in wanted.into_iter().zip(git.files(&names).await?) {
            let origin =
                Origin::Git { commit: Some(commit.clone()), path: files[at].difference.path.clone() };
            all[at].extend(text.map(|text| (origin.into(), text)));
        }
        Ok(all)
    }
}

/// The origin of each line of `text`, which the worktree at `top` has at `path` now.
pub async fn origins_of(
    timeline: &Timeline,
    packs: &Packs,
    top: &RelPath,
    path: &RelPath,
    text: Bytes,
) -> Result<Vec<Arc<Origin>>> {
    let (mut replay, mut wanted) =
        (Replay::new(timeline, top, packs.clone()).await?, BTreeSet::from([path.clone()]));
    let mut relevant = Vec::new();
    for change in change::since_update(timeline, packs).await?.into_iter().rev() {
        let files = replay.files(&change, Some(&wanted)).await?;
        wanted.extend(files.all.iter().flat_map(FileChange::paths).cloned());
        relevant.push((change, files));
    }
    for (change, files) in relevant.into_iter().rev() {
        replay.apply(&change, files).await?;
    }
    let (version, unknown) =
        (Version { hash: Hash::of(&text), text }, Origin::Git { commit: None, path: path.clone() });
    let authored = replay.known(path).await?.unwrap_or_default().catch_up(&Some(version), &unknown.into());
    Ok(authored.lines.into_iter().map(|line| line.origin).collect())
}
