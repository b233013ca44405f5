//! Making a checkpoint from the last one, by looking again at a few paths.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    Capture, Stored,
    budget::{Budget, SMALL_FILE_BYTES},
    learn, size, sort,
};
use crate::{
    engine::{
        effect::{Kind, Stat, ask},
        path::{RelPath, covering},
    },
    snapshot::{
        directory::{
            Found, GITIGNORE, GitStatus, Intake, MetRules, Purpose, SkipReason, Stamps, Walk, is_git,
        },
        tree::{Editor, Entry, Selection},
    },
    store::pack::{PackWriter, Written},
    timeline::{
        Result,
        coverage::{Coverage, Skip},
        model::Checkpoint,
    },
};

/// With more, a whole walk is about as quick.
const MOST_PATHS: usize = 512;

pub struct Reviser<'a> {
    capture: &'a Capture<'a>,
    last: &'a Checkpoint,
    editor: Editor,
    pub coverage: Coverage,
    budget: Budget,
}

/// Whether what is ignored elsewhere may depend on it.
fn bears_on_rules(path: &RelPath) -> bool {
    path.name() == GITIGNORE || is_git(path.name())
}

impl<'a> Reviser<'a> {
    pub async fn of_last(capture: &'a Capture<'a>) -> Result<Option<Self>> {
        let (packs, Some(last)) = (&capture.packs, capture.last) else { return Ok(None) };
        let (coverage, editor) =
            (Coverage::read(packs, last.coverage).await?, Editor::open(packs, last.root).await?);
        Ok(Some(Self { capture, last, editor, coverage, budget: capture.budget }))
    }

    /// `None` if it takes a whole walk.
    pub async fn store_changes(mut self, stamps: &mut Stamps) -> Result<Option<Stored>> {
        let (cx, top) = (&self.capture.packs.cx, &self.capture.top.place);
        let Some(suspects) = stamps.compare(cx, top, MOST_PATHS).await? else { return Ok(None) };
        let (mut paths, mut directories) = (BTreeSet::new(), Vec::from([RelPath::default()]));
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
        // The stamps may be those of an earlier checkpoint, which could still read these.
        let failed =
            self.coverage.skipped.iter().filter(|(_, Skip(reason))| *reason != SkipReason::Repository);
        paths.extend(failed.map(|(path, _)| path.clone()));
        if paths.len() > MOST_PATHS || paths.iter().any(|path| path.is_empty() || bears_on_rules(path)) {
            return Ok(None);
        }
        let tops = paths.iter().filter(|path| covering(&paths, path) == Some(path)).cloned();
        self.store(Selection(tops.collect()), Some(stamps)).await.map(Some)
    }

    /// Whether it is a directory whose stamp has moved only because its entries have changed.
    async fn is_same_directory(&mut self, path: &RelPath, stat: &Stat, stamps: &Stamps) -> Result<bool> {
        if stat.kind != Kind::Directory {
            return Ok(false);
        }
        if !stamps.enters(path) {
            // Git's own changes all the time, and what matters of it is among the circumstances of the stamps.
            return Ok(path.as_bytes() == b".git" && self.coverage.omitted.contains(path));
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

    /// With no paths, it gives the last checkpoint again.
    pub async fn store(
        mut self,
        Selection(paths): Selection,
        mut stamps: Option<&mut Stamps>,
    ) -> Result<Stored> {
        let Capture { packs, writing, top, .. } = self.capture;
        if paths.is_empty() {
            return Ok(Written {
                value: [self.last.root, self.last.coverage],
                stored_bytes: 0,
                packs: Vec::new(),
            });
        }
        let (edited, others) = self.divide(paths).await?;
        let stored = PackWriter::run(packs, writing, async |writer| {
            let walk = Walk::of(&packs.cx, top.place.clone(), edited).tolerant();
            self.take(writer, walk, None, &mut stamps).await?;
            if !others.0.is_empty() {
                self.coverage.forget(&others);
                for path in &others.0 {
                    self.editor.remove(path).await?;
                    stamps.iter_mut().for_each(|stamps| stamps.forget(path));
                }
                let walk = self.capture.walk(&self.capture.rules().await?, others.clone()).await?;
                self.take(writer, walk, Some(&others), &mut stamps).await?;
            }
            Ok([self.editor.finish(writer).await?, self.coverage.store(writer).await?])
        });
        stored.await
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
        let Self { capture, editor, coverage, budget, .. } = self;
        let mut intake = Intake::new(&capture.packs.cx, walk, Purpose::Store { writer, scans: false }, None)
            .gated(|file, stored_bytes| {
                budget.refusal(
                    size(file),
                    selection.is_none() || file.status == GitStatus::Tracked,
                    stored_bytes,
                )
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
