//! Following the directories that have been renamed since a turn. It goes by names, so their size does not matter.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use crate::{
    engine::path::RelPath,
    snapshot::tree::{Difference, Node},
};

/// A name that more new files have, such as `index.js`, is matched only with so many of them.
const NAMESAKES: usize = 16;
/// So many equal names show a rename although each file's content has changed.
const MANY_FILES: usize = 10;

/// From each old path to the new.
#[derive(Default)]
pub struct Renamed(BTreeMap<RelPath, RelPath>);

#[derive(Clone, Copy, Default)]
struct Votes {
    files: usize,
    has_equal: bool,
}

fn file(node: &Option<Node>) -> Option<&Node> {
    node.as_ref().filter(|node| !node.is_directory())
}

impl Renamed {
    /// A directory has been renamed if it is gone, and most of its files are in a new one under the same names.
    pub fn find(differences: &[Difference]) -> Self {
        let only = |one: &Option<Node>, other: &Option<Node>| {
            one.as_ref().is_some_and(Node::is_directory) && other.is_none()
        };
        let gone =
            BTreeSet::from_iter(differences.iter().filter(|it| only(&it.old, &it.new)).map(|it| &it.path));
        let made =
            BTreeSet::from_iter(differences.iter().filter(|it| only(&it.new, &it.old)).map(|it| &it.path));
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for new in differences.iter().filter(|it| it.old.is_none() && file(&it.new).is_some()) {
            by_name.entry(new.path.name()).or_default().push(new);
        }
        let (mut votes, mut sizes) =
            (BTreeMap::<[RelPath; 2], Votes>::new(), BTreeMap::<&[u8], usize>::new());
        let mut met = BTreeMap::<&[u8], usize>::new();
        for old in differences.iter().filter(|it| it.new.is_none() && file(&it.old).is_some()) {
            for above in old.path.ancestors() {
                *sizes.entry(above).or_default() += 1;
            }
            // Both sides ascend by path, so among many namesakes the match has about the same rank.
            let (namesakes, rank) = (by_name.get(old.path.name()), met.entry(old.path.name()).or_default());
            for new in
                namesakes.into_iter().flatten().skip(rank.saturating_sub(NAMESAKES / 2)).take(NAMESAKES)
            {
                let mut pair = [old.path.parent(), new.path.parent()];
                while gone.contains(&pair[0]) && made.contains(&pair[1]) {
                    let votes = votes.entry(pair.clone()).or_default();
                    votes.files += 1;
                    votes.has_equal |= file(&old.old)
                        .zip(file(&new.new))
                        .is_some_and(|(a, b)| a.size > 0 && a.hash == b.hash);
                    if pair[0].name() != pair[1].name() {
                        break;
                    }
                    pair = pair.map(|path| path.parent());
                }
            }
            *rank += 1;
        }
        let mut best = BTreeMap::<RelPath, (usize, Option<RelPath>)>::new();
        for ([old, new], Votes { files, has_equal }) in votes {
            if 2 * files > sizes[old.as_bytes()] && (has_equal || files >= MANY_FILES) {
                let (most, target) = best.entry(old).or_default();
                // With two equally likely, it is not known which.
                if files >= *most {
                    *target = (files > *most).then_some(new);
                    *most = files;
                }
            }
        }
        Self(best.into_iter().filter_map(|(old, (_, new))| Some((old, new?))).collect())
    }

    /// The outermost directory counts, since it has the most evidence.
    pub fn follow(&self, path: &mut RelPath) {
        let renamed = path.ancestors_and_self().find_map(|above| self.0.get_key_value(above));
        if let Some(moved) = renamed.and_then(|(old, new)| Some(new.join(&path.strip_prefix(old)?))) {
            *path = moved;
        }
    }
}
