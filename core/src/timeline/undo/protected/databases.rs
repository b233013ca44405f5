//! A database and its journals go back together, or not at all. An old journal would ruin a newer database.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{ProtectedPlan, Reason};
use crate::{
    engine::{
        effect::{IoResult, Kind},
        path::RelPath,
    },
    snapshot::directory::database::{could_be_database, database_of, journals_of},
    timeline::protection::FileState,
};

impl ProtectedPlan<'_> {
    pub async fn keep_databases_whole(&mut self) -> IoResult<()> {
        let is_database = |path: &RelPath| {
            self.state(path)
                .and_then(FileState::size)
                .is_some_and(|size| could_be_database(&Kind::File, size))
        };
        let changing = self.goal.keys().filter(|path| self.is_changing(path));
        let databases =
            changing.filter_map(|path| database_of(path).or_else(|| is_database(path).then(|| path.clone())));
        let databases = BTreeSet::from_iter(databases);
        self.look_at(databases.iter().flat_map(|it| journals_of(it).into_iter().chain([it.clone()]))).await?;
        for database in databases {
            let [log, shared_memory, journal] = journals_of(&database);
            let filled = |path: &RelPath| self.present[path].as_ref().filter(|stat| stat.stamp.size > 0);
            let stays_newer = |path: &RelPath| {
                !self.is_changing(path)
                    && filled(path)
                        .is_some_and(|stat| i128::from(stat.stamp.modified) > self.time.start.as_nanosecond())
            };
            let reason = if filled(&log).is_some() && filled(&shared_memory).is_some() {
                Reason::InUse
            } else if [&database, &log, &journal].into_iter().any(stays_newer) {
                Reason::ChangedSince
            } else {
                continue;
            };
            self.spare(&database, reason);
            for path in Vec::from([log, shared_memory, journal, database]) {
                self.goal.insert(path.clone(), self.present_content(&path));
            }
        }
        Ok(())
    }
}
