//! The origins of a file's earlier versions, for when a switch, a stash or an undo brings one back.
//!
//! Tracing would not do: a diff there and a diff back may pair like lines differently, as in a lock file.

use alloc::vec::Vec;
use core::{hash::Hash, iter::repeat_n, ops::Range};

use gix_imara_diff::{Algorithm, Diff};
use serde::{Deserialize, Serialize};

use crate::{
    content::text::{patch::intern, trace::Line},
    engine::hash,
    timeline::history::keep_last,
};

const KEPT_VERSIONS: usize = 64;

/// An origin, and how many lines in a row have it.
type Run<O> = (O, usize);

/// A version, as it differs from the one after it.
#[derive(Clone, Serialize, Deserialize)]
struct Version<O> {
    hash_prefix: [u8; 8],
    /// Runs of the next version, each with what this one has in their place.
    changes: Vec<(Range<usize>, Vec<Run<O>>)>,
}

/// Oldest first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Earlier<O>(Vec<Version<O>>);

impl<O> Default for Earlier<O> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn runs<O: Eq>(lines: &[Line<O>]) -> Vec<Run<&O>> {
    lines.chunk_by(|a, b| a.origin == b.origin).map(|run| (&run[0].origin, run.len())).collect()
}

impl<O: Clone + Eq + Hash> Earlier<O> {
    /// Adds the version that a file has left for the `next` one. A missing file has no hash and no lines.
    pub fn push(&mut self, hash: Option<hash::Hash>, lines: &[Line<O>], next: &[Line<O>]) {
        let (own, next) = (runs(lines), runs(next));
        let tokens = [&next, &own].map(|runs| Vec::from_iter(runs.iter().copied().map(Some)));
        let diff = Diff::compute(Algorithm::Myers, &intern(&tokens[0], &tokens[1]));
        let changes = diff.hunks().map(|hunk| {
            let own = &own[hunk.after.start as usize..hunk.after.end as usize];
            let own = own.iter().map(|(origin, count)| ((*origin).clone(), *count));
            (hunk.before.start as usize..hunk.before.end as usize, own.collect())
        });
        let hash_prefix = hash.map(|hash| hash.prefix()).unwrap_or_default();
        self.0.push(Version { hash_prefix, changes: changes.collect() });
        keep_last(&mut self.0, KEPT_VERSIONS);
    }

    /// The origin of each line when the file last had this hash. It has the `current` lines now.
    pub fn origins(&self, hash: hash::Hash, current: &[Line<O>]) -> Option<Vec<O>> {
        let found = self.0.iter().rposition(|version| version.hash_prefix == hash.prefix())?;
        let mut runs = runs(current);
        for version in self.0[found..].iter().rev() {
            let (mut earlier, mut end) = (Vec::new(), 0);
            for (replaced, own) in &version.changes {
                earlier.extend(runs.get(end..replaced.start)?);
                earlier.extend(own.iter().map(|(origin, count)| (origin, *count)));
                end = replaced.end;
            }
            earlier.extend(runs.iter().skip(end));
            runs = earlier;
        }
        Some(runs.into_iter().flat_map(|(origin, count)| repeat_n(origin.clone(), count)).collect())
    }

    /// Puts the versions of a file that is gone before these. It had the `last` lines.
    pub fn prepend(&mut self, mut other: Self, hash: Option<hash::Hash>, last: &[Line<O>]) {
        other.push(hash, last, &[]);
        // What follows is no version of that file, so all of it is replaced.
        other.0.push(Version {
            hash_prefix: Default::default(),
            changes: Vec::from([(0..usize::MAX, Vec::new())]),
        });
        self.0.splice(..0, other.0);
    }
}

impl<O> Earlier<O> {
    /// The same with each origin in another form, if all have one.
    pub fn convert<'a, T>(&'a self, mut convert: impl FnMut(&'a O) -> Option<T>) -> Option<Earlier<T>> {
        let mut versions = Vec::new();
        for Version { hash_prefix, changes } in &self.0 {
            let mut converted = Vec::new();
            for (replaced, own) in changes {
                let own = own.iter().map(|(origin, count)| Some((convert(origin)?, *count)));
                converted.push((replaced.clone(), own.collect::<Option<_>>()?));
            }
            versions.push(Version { hash_prefix: *hash_prefix, changes: converted });
        }
        Some(Earlier(versions))
    }
}
