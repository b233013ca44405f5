//! SQLite's `-wal`, `-shm` and `-journal` files. It applies whichever it finds beside a database, so one from another
//! time corrupts it.

use alloc::collections::{BTreeMap, BTreeSet};

use super::{Restore, Result, survey::Survey};
use crate::{
    content::Blob,
    engine::{error::Error, path::RelPath},
    snapshot::{
        directory::{
            Ignore,
            database::{could_be_database, database_of, journals_of},
        },
        tree::{self, Selection},
    },
    store::pack::Packs,
};

const MAGIC: &[u8] = b"SQLite format 3\0";

/// With all that the tree has of each database of which a file is chosen by name.
pub async fn widened(packs: &Packs, restore: &Restore) -> Result<Selection> {
    let mut selection = restore.selection.clone();
    for database in
        restore.selection.0.iter().flat_map(|path| [Some(path.clone()), database_of(path)]).flatten()
    {
        if is_database(packs, restore, &database).await? {
            for file in journals_of(&database).into_iter().chain([database]) {
                if !selection.holds(&file) && tree::find(packs, restore.snapshot.root, &file).await?.is_some()
                {
                    selection.0.push(file);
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
                ignore.leaves_out(&journal.path, false) || restore.snapshot.skipped.contains(&journal.path);
            let is_as_at_the_save = journal.old.as_ref().is_some_and(|(stat, _)| {
                is_database_kept && was_left_out && !restore.snapshot.is_older_than(&stat.stamp)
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
    let node = tree::find(packs, restore.snapshot.root, path).await?;
    let Some(node) = node.filter(|node| could_be_database(&node.kind, node.size)) else {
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
