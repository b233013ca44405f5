//! Storing the project as it is now, in the cheapest of three ways: from the files that a tool names, from the entries
//! whose stamps have changed, or by a whole walk.

mod budget;
mod revise;

use alloc::{format, string::String, vec::Vec};

use self::{budget::Budget, revise::Reviser};
use super::{
    Result, Timeline,
    coverage::{Coverage, Skip},
    error::unless_damaged,
    model::Checkpoint,
};
use crate::{
    engine::{
        effect::Kind,
        hash::Hash,
        limits::CHECKPOINT_IGNORED_BYTES,
        path::{RelPath, spell},
        task::Context,
    },
    git::Checkout,
    snapshot::{
        directory::{
            Examined, GitStatus, Intake, Located, OTHER_HISTORIES, Presence, Purpose, Rules, Seen,
            SkipReason, Stamps, StatCache, Walk,
        },
        tree::{Builder, Entry, Follower, Node, Selection},
    },
    store::{
        Writing,
        layout::SPOOLS_PREFIX,
        pack::{PackWriter, Packs, Written},
    },
};

/// Outside git there may be no rules for these. Deeper down, the first three are as likely to hold source code.
const WELL_KNOWN: [&str; 17] = [
    "/target/",
    "/build/",
    "/dist/",
    "node_modules/",
    "bower_components/",
    "__pycache__/",
    ".venv/",
    "venv/",
    ".tox/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".gradle/",
    ".next/",
    ".nuxt/",
    ".terraform/",
    "Pods/",
];

/// OpenCode writes these by itself once a project has a plugin, as cairn's is. They would show as someone's turn.
const OPENCODE_FILES: [&str; 3] =
    ["/.opencode/.gitignore", "/.opencode/bun.lock", "/.opencode/package-lock.json"];

/// Claude Code's own: its worktrees have timelines of their own, and the other stays behind after its sandbox.
const CLAUDE_DIRECTORIES: [&str; 2] = ["/.claude/worktrees/", "/.claude/.cc-writes/"];

/// While a command runs in Claude Code's sandbox, an empty file that nobody may write stands for each of these that
/// the project lacks.
const PLACEHOLDERS: &str = ".bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode .zprofile .zshrc";

/// A tree and its coverage.
type Stored = Written<[Hash; 2]>;

pub struct Capture<'a> {
    packs: Packs,
    writing: &'a Writing,
    top: &'a Located,
    is_git: bool,
    last: Option<&'a Checkpoint>,
    budget: Budget,
}

impl<'a> Capture<'a> {
    pub async fn new(
        cx: &Context,
        writing: &'a Writing,
        top: &'a Located,
        timeline: &'a Timeline,
    ) -> Result<Self> {
        let (is_git, last) = (timeline.top.is_git, timeline.latest.as_ref());
        Ok(Self {
            packs: Packs::open(cx).await?,
            writing,
            top,
            is_git,
            last,
            budget: Budget::new(cx, timeline),
        })
    }

    /// It looks only at the paths that are selected. Any stamps are to be stored once the checkpoint is durable.
    pub async fn run(&self, paths: Selection) -> Result<(Stored, Option<Stamps>)> {
        let mut reviser = unless_damaged(Reviser::of_last(self).await)?;
        if let Some(reviser) = reviser.take_if(|_| !paths.is_everything())
            && let Some(stored) = unless_damaged(reviser.store(paths, None).await.map(Some))?
        {
            return Ok((stored, None));
        }
        let rules = self.rules().await?;
        let repositories = reviser.iter().flat_map(|reviser| reviser.coverage.rules.met.repositories.keys());
        let circumstances = self.circumstances(&rules, repositories.collect()).await?;
        let mut stamps = Stamps::open(&self.packs.cx, &self.top.real, circumstances).await?;
        if let Some(reviser) = reviser
            && let Some(stored) = unless_damaged(reviser.store_changes(&mut stamps).await)?
        {
            return Ok((stored, Some(stamps)));
        }
        Ok((self.walk_all(rules, &mut stamps).await?, Some(stamps)))
    }

    async fn walk_all(&self, rules: Rules, stamps: &mut Stamps) -> Result<Stored> {
        let (cx, last_tree) = (&self.packs.cx, self.last.map(|last| Follower::new(&self.packs, last.root)));
        let mut cache = StatCache::beside(cx, &self.top.real, last_tree).await?.for_update();
        stamps.forget(&RelPath::default());
        stamps.enter(RelPath::default());
        let stored = PackWriter::run(&self.packs, self.writing, async |writer| {
            let (walk, mut budget) = (self.walk(&rules, Selection::default()).await?, self.budget);
            let mut intake = Intake::new(cx, walk, Purpose::Store { writer, scans: false }, Some(&mut cache))
                .gated(move |file, stored_bytes| {
                    budget.refusal(size(file), file.status == GitStatus::Tracked, stored_bytes)
                });
            let (mut builder, mut coverage) = (Builder::default(), Coverage::default());
            while let Some(batch) = intake.next_batch().await? {
                for entry in batch {
                    if matches!(entry.seen.presence, Presence::Unlisted(_)) {
                        builder.remove_directory(&entry.seen.path);
                    }
                    learn(stamps, &entry);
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
        });
        let stored: Result<Stored> = stored.await;
        match &stored {
            Ok(stored) => cache.store(stored.value[0]).await,
            Err(_) => cache.abandon().await,
        }
        stored
    }

    async fn walk(&self, rules: &Rules, selection: Selection) -> Result<Walk<'static>> {
        let walk = Walk::new(&self.packs.cx, self.top.place.clone(), rules).tolerant().only(selection);
        Ok(walk.taking_ignored_up_to(CHECKPOINT_IGNORED_BYTES).seeing_as_git(self.top).await?)
    }

    async fn rules(&self) -> Result<Rules> {
        let histories = OTHER_HISTORIES.map(|name| format!("{}/", spell(name)));
        let exclude = Vec::from_iter(
            histories
                .into_iter()
                .chain(OPENCODE_FILES.into_iter().chain(CLAUDE_DIRECTORIES).map(String::from))
                .chain([format!("/{SPOOLS_PREFIX}*/")]),
        );
        if self.is_git {
            return Ok(Rules::of_git(&self.packs.cx, self.top, exclude).await?);
        }
        let inherited = Vec::from([(RelPath::default(), WELL_KNOWN.join("\n"))]);
        Ok(Rules { gitignore: true, inherited, ..Rules::excluding(exclude) })
    }

    /// What can make a walk take something else although no entry's stamp has changed.
    async fn circumstances(&self, rules: &Rules, repositories: Vec<&RelPath>) -> Result<Hash> {
        let (cx, mut stamps) = (&self.packs.cx, Vec::new());
        for top in repositories.into_iter().chain([&RelPath::default()]) {
            if let Some(checkout) = Checkout::at(cx, &self.top.real.join(top)).await? {
                stamps.push(checkout.stamps(cx).await?);
            }
        }
        Ok(Hash::of(format!("{:?}", (rules, stamps, self.packs.known_damage())).as_bytes()))
    }
}

fn size(file: &Seen) -> u64 {
    file.stat().map_or(0, |stat| stat.stamp.size)
}

/// A file that is skipped is not learned, and so is tried again each time.
fn learn(stamps: &mut Stamps, entry: &Examined) {
    let path = &entry.seen.path;
    match &entry.seen.presence {
        Presence::Unlisted(SkipReason::Repository) => stamps.forget(path),
        Presence::Unlisted(_) => stamps.distrust(path),
        Presence::Found(stat) | Presence::Omitted(stat) if entry.skip_reason().is_none() => {
            stamps.learn(path, stat)
        }
        _ => {}
    }
    if entry.seen.stat().is_some_and(|stat| stat.kind == Kind::Directory) {
        stamps.enter(path.clone());
    }
}

fn is_placeholder(path: &RelPath, node: &Node) -> bool {
    let is_named = || {
        path.parent().name() == b".claude"
            || PLACEHOLDERS.split(' ').any(|name| name.as_bytes() == path.name())
    };
    node.kind == Kind::File && node.size == 0 && node.mode & 0o333 == 0 && is_named()
}

/// Gives the entry for the tree, or else the path that is left out of it. It notes either in `coverage`.
fn sort(entry: Examined, coverage: &mut Coverage) -> core::result::Result<Entry, RelPath> {
    let (skip_reason, node, Seen { path, status, .. }) = (entry.skip_reason(), entry.node(), entry.seen);
    match (skip_reason, node) {
        (Some(reason), _) => _ = coverage.skipped.insert(path.clone(), Skip(reason)),
        (None, None) => _ = coverage.omitted.insert(path.clone()),
        (None, Some(node)) if status != GitStatus::Tracked && is_placeholder(&path, &node) => {}
        (None, Some(node)) => {
            if status == GitStatus::Ignored {
                coverage.ignored.insert(path.clone());
            }
            return Ok(Entry { path, node });
        }
    }
    Err(path)
}
