//! The directories in which version control keeps a history.

use super::walk::Level;
use crate::engine::effect::Kind;

/// Those of Bazaar, Mercurial, Jujutsu, Sapling and Subversion.
pub const OTHER_HISTORIES: [&[u8]; 5] = [b".bzr", b".hg", b".jj", b".sl", b".svn"];

pub fn is_other_history(name: &[u8]) -> bool {
    OTHER_HISTORIES.contains(&name)
}

/// Git knows its own under any name, such as that of a bare repository, by these three entries.
pub(super) fn is_history(Level { path, names, .. }: &Level) -> bool {
    let has = |wanted: &[u8], is_directory| {
        let found = names.binary_search_by(|(name, _)| name.as_slice().cmp(wanted));
        found.is_ok_and(|at| (names[at].1.kind == Kind::Directory) == is_directory)
    };
    has(b"HEAD", false) && has(b"objects", true) && has(b"refs", true)
        || is_other_history(path.name()) && !names.is_empty()
}
