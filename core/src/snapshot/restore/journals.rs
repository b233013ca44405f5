//! SQLite's `-wal`, `-shm` and `-journal` files. It applies whichever it finds beside a database, so one from another
//! time corrupts it.

use alloc::collections::{BTreeMap, BTreeSet};

use super::{Restore, Result, survey::Survey};
use crate::{
    content::Blob,
    engine::{effect::Kind, error::Error, path::RelPath},
    snapshot::{
        directory::Ignore,
        tree::{self, Selection},
    },
    store::pack::Packs,
};

const SUFFIXES: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];
const MAGIC: &[u8] = b"SQLite format 3\0";
const SMALLEST_PAGE_BYTES: u64 = 512;

/// The path of the database that `path` would be a journal of.
pub fn database_of(path: &RelPath) -> Option<RelPath> {
    let name = SUFFIXES.iter().find_map(|suffix| path.name().strip_suffix(*suffix))?;
    (!name.is_empty()).then(|| path.parent().child(name))
}

/// With the journals that the tree has of each database that is chosen by name.
pub async fn widened(packs: &Packs, restore: &Restore) -> Result<Selection> {
    let mut selection = restore.selection.clone();
    for database in &restore.selection.0 {
        if is_database(packs, restore, database).await? {
            for journal in SUFFIXES.map(|suffix| database.parent().child([database.name(), suffix].concat()))
            {
                if tree::find(packs, restore.origin.root, &journal).await?.is_some() {
                    selection.0.push(journal);
                }
            }
        }
    }
    Ok(selection)
}

/// Its paths are as the target spells them.
#[derive(Default)]
pub struct Journals {
    /// Those that the tree lacks, and that must go.
    pub stale: BTreeSet<RelPath>,
    /// For each journal that changes, its database. Neither may change without the other.
    pub databases: BTreeMap<RelPath, RelPath>,
}

impl Journals {
    /// Adds the stale ones to the survey, which may have passed over them.
    pub async fn find(
        packs: &Packs,
        restore: &Restore,
        survey: &mut Survey,
        ignore: &Ignore,
    ) -> Result<Self> {
        let mut journals = Self::default();
        for journal in core::mem::take(&mut survey.journals) {
            let Some(database) = database_of(&journal.path) else { continue };
            let saved = survey.aliases.as_saved.respell(&database);
            if !restore.selection.holds(&saved) || !is_database(packs, restore, &saved).await? {
                continue;
            }
            let is_database_kept = survey.position(&database).is_err();
            let was_left_out =
                ignore.leaves_out(&journal.path, false) || restore.origin.skipped.contains(&journal.path);
            let is_as_at_the_save = journal.old.as_ref().is_some_and(|(stat, _)| {
                is_database_kept && was_left_out && !restore.origin.is_older_than(&stat.stamp)
            });
            if journal.new.is_none() && is_as_at_the_save {
                continue;
            }
            journals.databases.insert(journal.path.clone(), database);
            if journal.new.is_none() {
                journals.stale.insert(journal.path.clone());
                if let Err(at) = survey.position(&journal.path) {
                    survey.disagreements.insert(at, journal);
                }
            }
        }
        Ok(journals)
    }
}

async fn is_database(packs: &Packs, restore: &Restore, path: &RelPath) -> Result<bool> {
    let node = tree::find(packs, restore.origin.root, path).await?;
    let Some(node) =
        node.filter(|node| node.kind == Kind::File && node.size.is_multiple_of(SMALLEST_PAGE_BYTES))
    else {
        return Ok(false);
    };
    let start =
        async { Blob::packed(packs, node.hash, packs.content(node.hash).await?).range(0, MAGIC.len()).await };
    match start.await {
        Ok(start) => Ok(start == MAGIC),
        // It will not be restored either.
        Err(Error::Damaged(_) | Error::ContentMissing(_)) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
