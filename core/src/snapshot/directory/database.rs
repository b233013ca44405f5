//! A SQLite database is up to four files, which are sound only together.

use crate::engine::{
    effect::{Kind, Stat},
    path::RelPath,
};

const SUFFIXES: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];
const SMALLEST_PAGE_BYTES: u64 = 512;

/// The path of the database that `path` would be a journal of.
pub fn database_of(path: &RelPath) -> Option<RelPath> {
    let name = SUFFIXES.iter().find_map(|suffix| path.name().strip_suffix(*suffix))?;
    (!name.is_empty()).then(|| path.parent().child(name))
}

pub fn journals_of(database: &RelPath) -> [RelPath; 3] {
    SUFFIXES.map(|suffix| database.parent().child([database.name(), suffix].concat()))
}

pub fn could_be_database(kind: &Kind, size: u64) -> bool {
    *kind == Kind::File && size > 0 && size.is_multiple_of(SMALLEST_PAGE_BYTES)
}

/// Whether it may be a journal with transactions that its database lacks.
pub fn holds_transactions(path: &RelPath, stat: &Stat) -> bool {
    stat.kind == Kind::File && stat.stamp.size > 0 && path.name().ends_with(b"-wal")
}

/// Whether it is the index of a journal, which SQLite writes through a mapping.
pub fn is_shared_memory(path: &RelPath) -> bool {
    path.name().ends_with(b"-shm")
}
