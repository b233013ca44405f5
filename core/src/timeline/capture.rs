//! Storing the project as it is now.

use alloc::{format, string::String, vec::Vec};

use super::{
    Result,
    coverage::{Coverage, Skip},
    model::Checkpoint,
};
use crate::{
    engine::{
        hash::Hash,
        limits::{CHECKPOINT_FILE_BYTES, CHECKPOINT_IGNORED_BYTES, KIB, MIB},
        path::{RelPath, spell},
        task::Context,
    },
    snapshot::{
        directory::{
            Examined, GitStatus, Intake, Located, OTHER_HISTORIES, Presence, Purpose, Rules, Seen,
            SkipReason, StatCache, Walk,
        },
        tree::{Builder, Editor, Entry, Follower, Selection},
    },
    store::pack::{PackWriter, Packs, Sink},
};

/// Outside git there may be no rules for these. A `.gitignore` can take one back in, as `!build/`.
const WELL_KNOWN: &str = "node_modules/\nbower_components/\ntarget/\nbuild/\ndist/\n__pycache__/\n.venv/\nvenv/\n\
    .tox/\n.mypy_cache/\n.pytest_cache/\n.ruff_cache/\n.gradle/\n.next/\n.nuxt/\n.terraform/\nPods/\n";

/// OpenCode writes these by itself once a project has a plugin, as cairn's is. They would show as someone's turn.
const OPENCODE_FILES: [&str; 3] =
    ["/.opencode/.gitignore", "/.opencode/bun.lock", "/.opencode/package-lock.json"];

const SMALL_FILE_BYTES: u64 = 256 * KIB as u64;
/// More than is ever read and not yet written.
const IN_FLIGHT_BYTES: u64 = 16 * MIB as u64;

/// Keeps the latest checkpoint within the quota, since that one cannot give way. Large untracked files are refused
/// first, so that a flood of them leaves room for source code.
#[derive(Clone, Copy)]
pub struct Budget {
    quota_bytes: u64,
    held_bytes: u64,
    admitted_bytes: u64,
}

impl Budget {
    pub fn new(cx: &Context, held_bytes: u64) -> Self {
        Self { quota_bytes: cx.tuning().retention.quota_bytes, held_bytes, admitted_bytes: 0 }
    }

    fn refusal(&mut self, file: &Seen, stored_bytes: u64) -> Option<SkipReason> {
        let size = file.stat()?.stamp.size;
        if size > CHECKPOINT_FILE_BYTES {
            return Some(SkipReason::TooLarge);
        }
        let sixteenths = match (size <= SMALL_FILE_BYTES, file.status == GitStatus::Tracked) {
            (true, true) => 13,
            (true, false) | (false, true) => 12,
            (false, false) => 10,
        };
        let spent_bytes = self.admitted_bytes.min(stored_bytes + IN_FLIGHT_BYTES);
        if self.held_bytes + spent_bytes + size > self.quota_bytes / 16 * sixteenths {
            return Some(SkipReason::OverQuota);
        }
        self.admitted_bytes += size;
        None
    }
}

pub struct Capture<'a> {
    pub top: &'a Located,
    pub is_git: bool,
    pub budget: Budget,
}

impl Capture<'_> {
    /// Returns the tree and its coverage.
    pub async fn all(&self, writer: &mut PackWriter<'_>, cache: &mut StatCache) -> Result<[Hash; 2]> {
        let (mut intake, rules) = self.intake(writer, Selection::default(), Some(cache)).await?;
        let (mut builder, mut coverage) = (Builder::default(), Coverage::default());
        while let Some(batch) = intake.next_batch().await? {
            for entry in batch {
                if matches!(entry.seen.presence, Presence::Unlisted(_)) {
                    builder.remove_directory(&entry.seen.path);
                }
                if let Ok(entry) = sort(entry, &mut coverage) {
                    builder.add(entry);
                }
            }
            if let Purpose::Store { writer, .. } = &mut intake.purpose {
                builder.store_finished(*writer).await?;
            }
        }
        coverage.rules = Rules { met: intake.into_walk().into_met_rules(), ..rules };
        Ok([builder.finish(writer).await?.root, coverage.store(writer).await?])
    }

    /// The same, looking only at `paths`, and taking the rest to be as in `last`.
    pub async fn some(
        &self,
        writer: &mut PackWriter<'_>,
        last: &Checkpoint,
        paths: Selection,
    ) -> Result<[Hash; 2]> {
        let mut coverage = Coverage::read(writer.packs(), last.coverage).await?;
        let mut editor = Editor::open(writer.packs(), last.root).await?;
        coverage.forget(&paths);
        for path in &paths.0 {
            editor.remove(path).await?;
        }
        let (mut intake, _) = self.intake(writer, paths.clone(), None).await?;
        while let Some(batch) = intake.next_batch().await? {
            for entry in batch.into_iter().filter(|entry| paths.touches(&entry.seen.path)) {
                match sort(entry, &mut coverage) {
                    Ok(Entry { path, node }) => editor.put(&path, node).await?,
                    Err(left_out) => editor.remove(&left_out).await?,
                }
            }
        }
        drop(intake);
        Ok([editor.finish(writer).await?, coverage.store(writer).await?])
    }

    pub async fn stat_cache(&self, packs: &Packs, last: Option<&Checkpoint>) -> Result<StatCache> {
        let tree = last.map(|last| Follower::new(packs, last.root));
        Ok(StatCache::beside(&packs.cx, &self.top.real, tree).await?.for_update())
    }

    async fn intake<'a, 'w>(
        &self,
        writer: &'a mut PackWriter<'w>,
        selection: Selection,
        cache: Option<&'a mut StatCache>,
    ) -> Result<(Intake<'a, 'w>, Rules)> {
        let (cx, mut budget) = (writer.packs().cx.clone(), self.budget);
        let rules = self.rules(&cx).await?;
        let walk = Walk::new(&cx, self.top.place.clone(), &rules).tolerant().only(selection);
        let walk = walk.taking_ignored_up_to(CHECKPOINT_IGNORED_BYTES).seeing_as_git(self.top).await?;
        let intake = Intake::new(&cx, walk, Purpose::Store { writer, scans: false }, cache);
        Ok((intake.gated(move |file, stored_bytes| budget.refusal(file, stored_bytes)), rules))
    }

    async fn rules(&self, cx: &Context) -> Result<Rules> {
        let histories = OTHER_HISTORIES.map(|name| format!("{}/", spell(name)));
        let exclude = Vec::from_iter(histories.into_iter().chain(OPENCODE_FILES.map(String::from)));
        if self.is_git {
            return Ok(Rules::of_git(cx, self.top, exclude).await?);
        }
        let inherited = Vec::from([(RelPath::default(), String::from(WELL_KNOWN))]);
        Ok(Rules { gitignore: true, inherited, ..Rules::excluding(exclude) })
    }
}

/// Gives the entry for the tree, or else the path that is left out of it. It notes either in `coverage`.
fn sort(entry: Examined, coverage: &mut Coverage) -> core::result::Result<Entry, RelPath> {
    let (skip_reason, node, Seen { path, status, .. }) = (entry.skip_reason(), entry.node(), entry.seen);
    match (skip_reason, node) {
        (Some(reason), _) => _ = coverage.skipped.insert(path.clone(), Skip(reason)),
        (None, None) => _ = coverage.omitted.insert(path.clone()),
        (None, Some(node)) => {
            if status == GitStatus::Ignored {
                coverage.ignored.insert(path.clone());
            }
            return Ok(Entry { path, node });
        }
    }
    Err(path)
}
