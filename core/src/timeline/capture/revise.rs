//! Making a checkpoint from the last one, by looking again at a few paths.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    Capture, Pass,
    budget::{Budget, Past, SMALL_FILE_BYTES},
    database_read, is_lasting, learn, past, sort,
};
use crate::{
    engine::{
        effect::{IoError, Kind, Stat, ask},
        hash::Hash,
        path::{RelPath, covering},
    },
    snapshot::{
        directory::{
            Found, GITIGNORE, Intake, MetRules, Purpose, SkipReason, Stamps, Suspect, Walk,
            database::{database_of, journals_of},
            is_git,
        },
        tree::{Editor, Entry, Selection},
    },
    store::pack::{PackWriter, Written},
    timeline::{
        Result,
        coverage::{Coverage, Skip},
    },
};

/// With more, a whole walk is about as quick.
pub const MOST_PATHS: usize = 512;

pub struct Reviser<'a> {
    capture: &'a Capture<'a>,
    editor: Editor,
    pub coverage: Coverage,
    /// The files of the databases that were written to each time that they were read.
    pub restless: BTreeSet<RelPath>,
    /// The files that an edit names.
    named: Selection,
    databases: BTreeSet<RelPath>,
    budget: Budget,
}

/// Whether what is ignored elsewhere may depend on it.
fn bears_on_rules(path: &RelPath) -> bool {
    path.name() == GITIGNORE || is_git(path.name())
}

impl<'a> Reviser<'a> {
    pub async fn of_last(capture: &'a Capture<'a>) -> Result<Option<Self>> {
        let Some(last) = capture.last else { return Ok(None) };
        Self::new(capture, last.root, Coverage::read(&capture.packs, last.coverage).await?).await.map(Some)
    }

    pub async fn new(capture: &'a Capture<'a>, root: Hash, coverage: Coverage) -> Result<Self> {
        Ok(Self {
            capture,
            editor: Editor::open(&capture.packs, root).await?,
            coverage,
            restless: BTreeSet::new(),
            named: Selection::default(),
            databases: BTreeSet::new(),
            budget: capture.budget,
        })
    }

    pub async fn store_named(self, paths: Selection) -> Result<Pass> {
        Self { named: paths.clone(), ..self }.store(paths, None).await
    }

    /// It lists every directory. `None` if it takes a whole walk.
    pub async fn store_changes(self, stamps: &mut Stamps) -> Result<Option<Pass>> {
        let (cx, top) = (&self.capture.packs.cx, &self.capture.top.place);
        let Some(suspects) = stamps.compare(cx, top, |_| true, MOST_PATHS).await? else { return Ok(None) };
        self.store_suspects(suspects, Vec::from([RelPath::default()]), stamps).await
    }

    /// It looks only at what a watcher has named. The stamps grow with the project, so they are opened only for a
    /// directory or a large file, which they may spare from being read. `None` if it takes a whole walk.
    pub async fn store_advised(
        mut self,
        advice: &BTreeSet<RelPath>,
        circumstances: Hash,
        stamps: &mut Option<Stamps>,
    ) -> Result<Option<Pass>> {
        let (cx, top) = (&self.capture.packs.cx, self.capture.top);
        let (mut suspects, mut needs_stamps) = (self.inspect_advised(advice).await?, false);
        for (path, stat) in &suspects {
            needs_stamps |= stat
                .as_ref()
                .is_some_and(|it| it.kind == Kind::Directory || it.stamp.size > SMALL_FILE_BYTES)
                || self.editor.get(path).await?.is_some_and(|node| node.is_directory());
        }
        // A directory that could not be listed is tried again, and must be watched once it is taken.
        needs_stamps |= self
            .coverage
            .skipped
            .values()
            .any(|Skip(reason)| matches!(reason, SkipReason::Unreadable | SkipReason::Vanished));
        let paths = BTreeSet::from_iter(suspects.iter().map(|(path, _)| path.clone()));
        if !needs_stamps {
            return self.store_paths(paths, None).await;
        }
        let stamps = stamps.insert(Stamps::open(cx, &top.real, circumstances).await?);
        let is_named = |directory: &RelPath| covering(&paths, directory).is_some();
        let Some(below) = stamps.compare(cx, &top.place, is_named, MOST_PATHS).await? else {
            return Ok(None);
        };
        suspects.retain(|(path, stat)| stat.as_ref().is_none_or(|stat| !stamps.knows(path, stat)));
        suspects.extend(below);
        self.store_suspects(suspects, Vec::new(), stamps).await
    }

    /// It leaves out what lies where no checkpoint looks, and what has come and gone since the last.
    async fn inspect_advised(&mut self, advice: &BTreeSet<RelPath>) -> Result<Vec<Suspect>> {
        let mut paths = BTreeSet::new();
        // One of a database's journals changes with no event.
        let journals =
            Vec::from_iter(advice.iter().filter_map(database_of).flat_map(|database| journals_of(&database)));
        for path in advice.iter().chain(&journals).chain(self.capture.unnoticed) {
            match self.coverage.blind_spot(path) {
                Some(spot) if spot != path && self.coverage.omitted.contains(spot) => {}
                spot => _ = paths.insert(spot.unwrap_or(path).clone()),
            }
        }
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let places = paths.iter().map(|path| self.capture.top.place.join(path)).collect();
        let (stats, mut suspects) = (self.capture.packs.cx.ask(ask::Inspect { places }).await?, Vec::new());
        for (path, stat) in paths.into_iter().zip(stats) {
            let was_there =
                self.coverage.blind_spot(&path).is_some() || self.editor.get(&path).await?.is_some();
            if was_there || !matches!(stat, Err(IoError::NotFound | IoError::WrongKind)) {
                suspects.push((path, stat.ok()));
            }
        }
        Ok(suspects)
    }

    /// Entries may have left `directories`, although those are no suspects.
    async fn store_suspects(
        mut self,
        suspects: Vec<Suspect>,
        mut directories: Vec<RelPath>,
        stamps: &mut Stamps,
    ) -> Result<Option<Pass>> {
        let mut paths = BTreeSet::new();
        for (path, stat) in suspects {
            match stat {
                Some(stat) if self.is_same_directory(&path, &stat, stamps).await? => {
                    stamps.learn(&path, &stat);
                    directories.extend(Some(path).filter(|path| stamps.enters(path)));
                }
                _ => _ = paths.insert(path),
            }
        }
        paths.extend(self.gone_from(directories).await?);
        self.store_paths(paths, Some(stamps)).await
    }

    async fn store_paths(
        self,
        mut paths: BTreeSet<RelPath>,
        stamps: Option<&mut Stamps>,
    ) -> Result<Option<Pass>> {
        // The stamps may be those of an earlier checkpoint, which could still read these.
        let failed = self.coverage.skipped.iter().filter(|(_, Skip(reason))| !is_lasting(*reason));
        paths.extend(failed.map(|(path, _)| path.clone()));
        if paths.len() > MOST_PATHS || paths.iter().any(|path| path.is_empty() || bears_on_rules(path)) {
            return Ok(None);
        }
        if let Some(last) = self.capture.last.filter(|_| paths.is_empty()) {
            let Self { coverage, databases, .. } = self;
            return Ok(Some(Pass {
                root: last.root,
                coverage,
                coverage_hash: last.coverage,
                stored_bytes: 0,
                databases,
            }));
        }
        let tops = paths.iter().filter(|path| covering(&paths, path) == Some(path)).cloned();
        self.store(Selection(tops.collect()), stamps).await.map(Some)
    }

    /// Whether it is a directory whose stamp has moved only because its entries have changed.
    async fn is_same_directory(&mut self, path: &RelPath, stat: &Stat, stamps: &Stamps) -> Result<bool> {
        if stat.kind != Kind::Directory {
            return Ok(false);
        }
        if !stamps.enters(path) {
            // Git's own changes all the time, and what matters of it is among the circumstances of the stamps.
            // What can be rebuilt changes with each build, and stays out all the same.
            return Ok(
                self.coverage.omitted.contains(path) && (path.as_bytes() == b".git" || !is_git(path.name()))
            );
        }
        Ok(self
            .editor
            .get(path)
            .await?
            .is_some_and(|node| node.is_directory() && node.mode == stat.mode & 0o777))
    }

    /// What the last checkpoint knows of in these directories, and they no longer have.
    async fn gone_from(&mut self, directories: Vec<RelPath>) -> Result<Vec<RelPath>> {
        let places = directories.iter().map(|directory| self.capture.top.place.join(directory)).collect();
        let (listings, mut gone) =
            (self.capture.packs.cx.ask(ask::Names { directories: places }).await?, Vec::new());
        for (directory, names) in directories.into_iter().zip(listings) {
            let Ok(names) = names.map(BTreeSet::from_iter) else {
                gone.push(directory);
                continue;
            };
            let left_out = self.coverage.omitted.iter().chain(self.coverage.skipped.keys());
            let left_out = left_out.filter(|path| path.split().0 == directory.as_bytes()).cloned();
            let known = self.editor.entries(&directory).await?.into_iter().chain(left_out);
            gone.extend(known.filter(|path| !names.contains(path.name())));
        }
        Ok(gone)
    }

    pub async fn store(
        mut self,
        Selection(paths): Selection,
        mut stamps: Option<&mut Stamps>,
    ) -> Result<Pass> {
        let Capture { packs, writing, top, .. } = self.capture;
        let (edited, others) = self.divide(paths).await?;
        let written = PackWriter::run(packs, writing, async |writer| {
            let walk = Walk::of(&packs.cx, top.place.clone(), edited).tolerant();
            self.take(writer, walk, None, &mut stamps).await?;
            if !others.0.is_empty() {
                self.take_afresh(writer, &others, &mut stamps).await?;
            }
            let Self { editor, coverage, databases, .. } = self;
            let (root, coverage_hash) = (editor.finish(writer).await?, coverage.store(writer).await?);
            Result::Ok(Pass { root, coverage, coverage_hash, stored_bytes: 0, databases })
        });
        written.await.map(|Written { value, stored_bytes, .. }| Pass { stored_bytes, ..value })
    }

    async fn take_afresh(
        &mut self,
        writer: &mut PackWriter<'_>,
        paths: &Selection,
        stamps: &mut Option<&mut Stamps>,
    ) -> Result<()> {
        let mut data = self.coverage.data.take().unwrap_or_default();
        self.capture.weigher().reweigh(&mut data, |path| paths.touches(path)).await?;
        for path in &paths.0 {
            self.editor.remove(path).await?;
            if let Some(stamps) = stamps {
                stamps.forget(path);
            }
        }
        let walk = self.capture.walk(&self.capture.rules().await?, &data, paths.clone()).await?;
        self.take(writer, walk, Some(paths), stamps).await?;
        data.keep_only(&self.coverage);
        self.coverage.data = Some(data);
        Ok(())
    }

    /// A small file that has only been edited stays in the checkpoint, so neither rules nor git's index need be read for it.
    async fn divide(&mut self, paths: Vec<RelPath>) -> Result<(Vec<Found>, Selection)> {
        let (paths, mut edited, mut others) = (BTreeSet::from_iter(paths), Vec::new(), Selection::default());
        let places = paths.iter().map(|path| self.capture.top.place.join(path)).collect();
        for (path, stat) in paths.into_iter().zip(self.capture.packs.cx.ask(ask::Inspect { places }).await?) {
            let was_file = self.editor.get(&path).await?.is_some_and(|node| node.kind == Kind::File);
            match stat {
                Ok(stat) if was_file && stat.kind == Kind::File && stat.stamp.size <= SMALL_FILE_BYTES => {
                    edited.push(Found { path, stat })
                }
                _ => others.0.push(path),
            }
        }
        Ok((edited, others))
    }

    /// Without a selection, all of the walk's entries are files that the last checkpoint has.
    async fn take(
        &mut self,
        writer: &mut PackWriter<'_>,
        walk: Walk<'_>,
        selection: Option<&Selection>,
        stamps: &mut Option<&mut Stamps>,
    ) -> Result<()> {
        let Self { capture, editor, coverage, budget, restless, named, databases } = self;
        let last = Coverage { skipped: coverage.skipped.clone(), ..Coverage::default() };
        if let Some(selection) = selection {
            coverage.forget(selection);
        }
        let mut intake = Intake::new(&capture.packs.cx, walk, Purpose::Store { writer, scans: false }, None)
            .gated(|file, stored_bytes| {
                if restless.contains(&file.seen.path) {
                    return Some(SkipReason::Changing);
                }
                let is_established = selection.is_none() || named.0.contains(&file.seen.path);
                let past = if is_established { Past::Established } else { past(&last, file) };
                budget.refusal(&file.seen, past, stored_bytes)
            });
        while let Some(batch) = intake.next_batch().await? {
            for entry in
                batch.into_iter().filter(|entry| selection.is_none_or(|it| it.touches(&entry.seen.path)))
            {
                if let Some(stamps) = stamps.as_mut().filter(|_| {
                    selection.is_none_or(|it| it.holds(&entry.seen.path)) || entry.skip_reason().is_some()
                }) {
                    learn(stamps, &entry);
                }
                databases.extend(database_read(&entry));
                match sort(entry, coverage) {
                    Ok(Entry { path, node }) => editor.put(&path, node).await?,
                    Err(left_out) => editor.remove(&left_out).await?,
                }
            }
        }
        let MetRules { repositories, ignored_files } = intake.into_walk().into_met_rules();
        coverage.rules.met.repositories.extend(repositories);
        coverage.rules.met.ignored_files.extend(ignored_files);
        Ok(())
    }
}
