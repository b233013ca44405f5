//! Storing the project as it is now, in the cheapest of four ways: from the files that a tool names, from those that a
//! watcher names, from the entries whose stamps have changed, or by a whole walk.

mod budget;
mod ignored;
mod repositories;
mod revise;
mod shortcuts;
pub mod watch;

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use jiff::Timestamp;

use self::{
    budget::{Budget, Past},
    ignored::Weigher,
    revise::{MOST_PATHS, Reviser},
    watch::{Occasion, Watch},
};
pub use self::{ignored::IgnoredData, repositories::Repositories, shortcuts::Shortcuts};
use super::{
    Result, Timeline,
    coverage::{Coverage, Skip},
    error::unless_damaged,
    model::Checkpoint,
};
use crate::{
    engine::{
        effect::{Kind, ask},
        hash::Hash,
        path::{RelPath, spell},
        task::Context,
    },
    git::Checkout,
    snapshot::{
        directory::{
            Examined, GitStatus, Intake, Located, OTHER_HISTORIES, Outcome, Presence, Purpose, Rules, Seen,
            SkipReason, Stamps, StatCache, Walk,
            database::{could_be_database, database_of, journals_of},
        },
        restore::waiting_pattern,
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

/// One pass may come upon data that must first be weighed, the next may find that it pushes out other data, and any may
/// have read a database while it was written.
const MOST_PASSES: usize = 3;

/// The project as a pass over it has left it in the packs.
pub struct Pass {
    pub root: Hash,
    pub coverage: Coverage,
    pub coverage_hash: Hash,
    pub stored_bytes: u64,
    /// The files that it has read and that may be SQLite databases, or whose journals it has read.
    databases: BTreeSet<RelPath>,
}

pub struct Capture<'a> {
    packs: Packs,
    writing: &'a Writing,
    top: &'a Located,
    is_git: bool,
    last: Option<&'a Checkpoint>,
    looked_at: Timestamp,
    /// What a watcher has missed before, and may miss again.
    unnoticed: &'a [RelPath],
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
            looked_at: timeline.looked_at,
            unnoticed: &timeline.unnoticed,
            budget: Budget::new(cx, timeline),
        })
    }

    /// It looks only at the paths that are selected.
    pub async fn run(mut self, paths: Selection, occasion: Occasion) -> Result<(Pass, Shortcuts)> {
        let mut began = self.packs.cx.now().await?;
        let (mut pass, mut shortcuts) = self.first_pass(paths, occasion).await?;
        let mut disturbed = BTreeSet::new();
        for _ in 1..MOST_PASSES {
            let (mut again, mut restless, mut has_new_weights) = (Vec::new(), BTreeSet::new(), false);
            if self.last.is_none_or(|last| last.coverage != pass.coverage_hash) {
                let known = pass.coverage.data.clone();
                again = self.weigher().unsettled(&mut pass.coverage).await?;
                has_new_weights = known != pass.coverage.data;
            }
            // Directories are about to be taken or left out, and the stamps are not at hand to learn of it.
            if !again.is_empty() && shortcuts.stamps.is_none() {
                watch::forget(&self.packs.cx, &self.top.real).await;
                shortcuts = Shortcuts::default();
            }
            for database in self.written_since(began, &pass.databases).await? {
                let files = journals_of(&database).into_iter().chain([database.clone()]);
                again.extend(files.clone());
                if !disturbed.insert(database) {
                    restless.extend(files);
                }
            }
            if again.is_empty() && !has_new_weights {
                break;
            }
            self.budget.spend(pass.stored_bytes);
            (self.packs, began) = (Packs::open(&self.packs.cx).await?, self.packs.cx.now().await?);
            let mut reviser = Reviser::new(&self, pass.root, pass.coverage).await?;
            reviser.restless = restless;
            let next = reviser.store(Selection(again), shortcuts.stamps.as_mut()).await?;
            pass = Pass { stored_bytes: pass.stored_bytes + next.stored_bytes, ..next };
        }
        shortcuts.note_refused(&pass.coverage);
        Ok((pass, shortcuts))
    }

    async fn first_pass(&self, paths: Selection, occasion: Occasion) -> Result<(Pass, Shortcuts)> {
        let mut reviser = unless_damaged(Reviser::of_last(self).await)?;
        let last = reviser.as_ref().map(|reviser| reviser.coverage.clone()).unwrap_or_default();
        if let Some(reviser) = reviser.take_if(|_| !paths.is_everything())
            && let Some(pass) = unless_damaged(reviser.store_named(paths).await.map(Some))?
        {
            return Ok((pass, Shortcuts::default()));
        }
        let (cx, top, rules) = (&self.packs.cx, &self.top.real, self.rules().await?);
        let circumstances = self.circumstances(&rules, last.rules.met.repositories.keys().collect()).await?;
        let (mut watch, mut stamps) = (Watch::begin(cx, top, circumstances, occasion).await?, None);
        if let Some(reviser) = reviser {
            let advice = watch.advice().filter(|paths| paths.len() <= MOST_PATHS);
            let revised = match advice {
                Some(paths) => reviser.store_advised(paths, circumstances, &mut stamps).await,
                None => {
                    reviser.store_changes(stamps.insert(Stamps::open(cx, top, circumstances).await?)).await
                }
            };
            if let Some(pass) = unless_damaged(revised)? {
                if advice.is_some() {
                    watch.rely();
                }
                return Ok((pass, Shortcuts::new(watch, stamps)));
            }
        }
        let mut stamps = match stamps {
            Some(stamps) => stamps,
            None => Stamps::open(cx, top, circumstances).await?,
        };
        let pass = self.walk_all(rules, &last, &mut stamps).await?;
        Ok((pass, Shortcuts::new(watch, Some(stamps))))
    }

    /// A database and its journals belong together only if it was not written to while they were read.
    async fn written_since(&self, time: Timestamp, databases: &BTreeSet<RelPath>) -> Result<Vec<RelPath>> {
        if databases.is_empty() {
            return Ok(Vec::new());
        }
        let places = databases.iter().map(|path| self.top.place.join(path)).collect();
        let (stats, now) = (self.packs.cx.ask(ask::Inspect { places }).await?, self.packs.cx.now().await?);
        let meanwhile = time.as_nanosecond() + 1..=now.as_nanosecond();
        let written = databases.iter().zip(stats).filter(|(_, stat)| {
            stat.as_ref().is_ok_and(|stat| meanwhile.contains(&stat.stamp.changed.into()))
        });
        Ok(written.map(|(path, _)| path.clone()).collect())
    }

    fn weigher(&self) -> Weigher<'_> {
        Weigher { cx: &self.packs.cx, top: &self.top.real, looked_at: self.looked_at }
    }

    async fn walk_all(&self, rules: Rules, last: &Coverage, stamps: &mut Stamps) -> Result<Pass> {
        let (cx, last_tree) = (&self.packs.cx, self.last.map(|last| Follower::new(&self.packs, last.root)));
        let mut data = last.data.clone().unwrap_or_default();
        self.weigher().reweigh(&mut data, |_| true).await?;
        let mut cache = StatCache::beside(cx, &self.top.real, last_tree).await?.for_update();
        stamps.forget(&RelPath::default());
        stamps.enter(RelPath::default());
        let written = PackWriter::run(&self.packs, self.writing, async |writer| {
            let (walk, mut budget) = (self.walk(&rules, &data, Selection::default()).await?, self.budget);
            let mut intake = Intake::new(cx, walk, Purpose::Store { writer, scans: false }, Some(&mut cache))
                .gated(move |file, stored_bytes| budget.refusal(&file.seen, past(last, file), stored_bytes));
            let (mut builder, mut coverage, mut databases) =
                (Builder::default(), Coverage::default(), BTreeSet::new());
            while let Some(batch) = intake.next_batch().await? {
                for entry in batch {
                    if matches!(entry.seen.presence, Presence::Unlisted(_)) {
                        builder.remove_directory(&entry.seen.path);
                    }
                    learn(stamps, &entry);
                    databases.extend(database_read(&entry));
                    if let Ok(entry) = sort(entry, &mut coverage) {
                        builder.add(entry);
                    }
                }
                if let Purpose::Store { writer, .. } = &mut intake.purpose {
                    builder.store_finished(*writer).await?;
                }
            }
            coverage.rules = Rules { met: intake.into_walk().into_met_rules(), ..rules };
            data.keep_only(&coverage);
            coverage.data = Some(data);
            let (root, coverage_hash) = (builder.finish(writer).await?.root, coverage.store(writer).await?);
            Ok(Pass { root, coverage, coverage_hash, stored_bytes: 0, databases })
        });
        let written: Result<Written<Pass>> = written.await;
        match &written {
            Ok(written) => cache.store(written.value.root).await,
            Err(_) => cache.abandon().await,
        }
        written.map(|Written { value, stored_bytes, .. }| Pass { stored_bytes, ..value })
    }

    async fn walk(&self, rules: &Rules, data: &IgnoredData, selection: Selection) -> Result<Walk<'static>> {
        let walk = Walk::new(&self.packs.cx, self.top.place.clone(), rules).tolerant().only(selection);
        Ok(walk.taking(data.extras(&self.packs.cx)).seeing_as_git(self.top).await?)
    }

    async fn rules(&self) -> Result<Rules> {
        let histories = OTHER_HISTORIES.map(|name| format!("{}/", spell(name)));
        let exclude = Vec::from_iter(
            histories
                .into_iter()
                .chain(OPENCODE_FILES.into_iter().chain(CLAUDE_DIRECTORIES).map(String::from))
                .chain([format!("/{SPOOLS_PREFIX}*/"), waiting_pattern()]),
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
        let limits = (cx.tuning().retention.file_bytes, cx.tuning().retention.ignored_bytes);
        Ok(Hash::of(format!("{:?}", (rules, stamps, limits, self.packs.known_damage())).as_bytes()))
    }
}

fn past(last: &Coverage, file: &Examined) -> Past {
    if file.was_stored {
        Past::Established
    } else if last.skipped.contains_key(&file.seen.path) {
        Past::Refused
    } else {
        Past::Unknown
    }
}

fn database_read(Examined { seen, outcome, .. }: &Examined) -> Option<RelPath> {
    let Outcome::Read(taken) = outcome else { return None };
    database_of(&seen.path)
        .or_else(|| could_be_database(&Kind::File, taken.stamp.size).then(|| seen.path.clone()))
}

/// Whether a path that is skipped for this reason would be again, for as long as it stays as it is.
fn is_lasting(reason: SkipReason) -> bool {
    matches!(reason, SkipReason::Repository | SkipReason::TooLarge | SkipReason::OverIgnoredLimit)
}

/// Any other file that is skipped is not learned, and so is tried again each time.
fn learn(stamps: &mut Stamps, entry: &Examined) {
    let path = &entry.seen.path;
    match &entry.seen.presence {
        Presence::Unlisted(SkipReason::Repository) => stamps.forget(path),
        Presence::Unlisted(_) => stamps.distrust(path),
        Presence::Found(stat) | Presence::Omitted(stat) | Presence::Refused(stat)
            if entry.skip_reason().is_none_or(is_lasting) =>
        {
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
            if status == GitStatus::Ignored && !coverage.is_ignored(&path) {
                coverage.ignored.insert(path.clone());
            }
            return Ok(Entry { path, node });
        }
    }
    Err(path)
}
