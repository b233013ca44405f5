//! Gathering the facts about the ignored files of one stretch, for [`decide`].

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    hazards,
    merge::Merge,
    verdict::{Facts, Reason, Since, Subject, Verdict, decide},
};
use crate::{
    engine::path::RelPath,
    snapshot::{
        directory::database::{could_be_database, database_of, journals_of},
        tree::{Difference, Editor, Node, Selection},
    },
    timeline::{Result, model::Stretch},
};

/// Whether a stretch's changes to ignored files are known to be its tools' own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IgnoredFiles {
    /// As in a rewind, or a turn of the person's.
    Unjudged,
    Judged,
}

pub struct Ignored<'a> {
    merge: &'a mut Merge,
    paths: &'a Selection,
    kind: IgnoredFiles,
    before: Editor,
    after: Editor,
}

/// What is to become of one file, or of a database with its journals.
pub enum Fate {
    /// From the files that are there to those that are wanted.
    PutBack(Vec<Difference>),
    Merge,
    Leave(Reason),
    /// A program has the database open.
    InUse,
}

async fn file(tree: &mut Editor, path: &RelPath) -> Result<Option<Node>> {
    Ok(tree.get(path).await?.filter(|node| !node.is_directory()))
}

/// What a database holds: its file, and the journals that are not empty.
async fn content(tree: &mut Editor, database: &RelPath) -> Result<Option<Vec<Node>>> {
    let ([log, _shared_memory, journal], Some(own)) = (journals_of(database), file(tree, database).await?)
    else {
        return Ok(None);
    };
    let journals = [file(tree, &log).await?, file(tree, &journal).await?];
    Ok(Some([own].into_iter().chain(journals.into_iter().flatten().filter(|node| node.size > 0)).collect()))
}

impl<'a> Ignored<'a> {
    pub async fn new(
        merge: &'a mut Merge,
        stretch: &Stretch,
        paths: &'a Selection,
        kind: IgnoredFiles,
    ) -> Result<Self> {
        let before = Editor::open(&merge.packs, stretch.before.root).await?;
        let after = Editor::open(&merge.packs, stretch.after.root).await?;
        Ok(Self { merge, paths, kind, before, after })
    }

    /// The paths of the files, with a database in place of its journals.
    pub async fn subjects(&mut self, files: &[Difference]) -> Result<BTreeSet<RelPath>> {
        let mut subjects = BTreeSet::new();
        for Difference { path, .. } in files {
            subjects.insert(match database_of(path) {
                Some(database) if self.is_database(&database).await? => database,
                _ => path.clone(),
            });
        }
        Ok(subjects)
    }

    async fn is_database(&mut self, path: &RelPath) -> Result<bool> {
        let nodes = [file(&mut self.before, path).await?, file(&mut self.after, path).await?];
        Ok(nodes.iter().flatten().any(|node| could_be_database(&node.kind, node.size)))
    }

    /// `is_own` says that a later step of the same turn has changed it too.
    pub async fn fate(&mut self, path: &RelPath, is_own: bool) -> Result<Fate> {
        let is_database = self.is_database(path).await?;
        let mut versions = Vec::new();
        for tree in [&mut self.before, &mut self.after, &mut self.merge.editor] {
            let mut version = content(tree, path).await?;
            if let Some(nodes) = version.as_mut().filter(|_| !is_database) {
                nodes.truncate(1);
            }
            versions.push(version);
        }
        let [before, after, now] = [0, 1, 2].map(|at| versions[at].as_ref());
        let (was_there, coverage) = (before.is_some(), &self.merge.coverages[1]);
        // Format 2 did not judge them, and nobody has judged one that was ignored only later.
        let is_judged = self.kind == IgnoredFiles::Judged
            && coverage.data.is_some()
            && (was_there || is_own || coverage.is_ignored(path));
        let facts = Facts {
            subject: if is_judged { Subject::File } else { Subject::Ignored },
            since: if now == before { Since::PutBack } else { Since::of(before, after, now) },
            is_new: !was_there,
            is_absent: now.is_none(),
            is_named: self.paths.0.contains(path),
            ..Facts::default()
        };
        Ok(match decide(facts) {
            _ if before == after => Fate::PutBack(Vec::new()),
            Verdict::Pass => Fate::PutBack(Vec::new()),
            Verdict::Leave(reason) => Fate::Leave(reason),
            Verdict::Merge if is_database => Fate::Leave(Reason::ChangedSince),
            Verdict::Merge => Fate::Merge,
            Verdict::PutBack => self.put_back(path, is_database, now.is_some()).await?,
        })
    }

    async fn put_back(&mut self, path: &RelPath, is_database: bool, is_there: bool) -> Result<Fate> {
        let present = &mut self.merge.editor;
        if is_database && is_there && hazards::is_open(present, path).await? {
            return Ok(Fate::InUse);
        }
        let (journals, mut files) = (journals_of(path).into_iter().filter(|_| is_database), Vec::new());
        for path in [path.clone()].into_iter().chain(journals) {
            let (old, new) = (file(present, &path).await?, file(&mut self.before, &path).await?);
            files.extend(Difference { path, old, new }.in_files());
        }
        Ok(Fate::PutBack(files))
    }
}
