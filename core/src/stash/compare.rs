//! Setting a stored tree beside a directory, or beside another tree.

use alloc::vec::Vec;
use core::cmp::Ordering;

use super::{Record, Result};
use crate::{
    effect::{Kind, Place},
    files::{self, Found, Intake, Located, StatCache, Want},
    hash::Hash,
    path::RelPath,
    task::Context,
    tree::{Entry, Listing, Node, Selection},
};

/// Stands for content that was not read, because its size or its absence from the tree settles the matter.
const UNREAD: Hash = Hash([0; 32]);

/// What a walk found, as nodes to compare with those of `stored`. Only a file that could be the
/// stored one is hashed, and only if the cache does not know it.
pub async fn identify(
    cx: &Context,
    top: &Place,
    found: &[Found],
    stored: &Listing,
    cache: &mut StatCache,
) -> Result<Vec<Node>> {
    let (mut nodes, mut unknown) = (Vec::with_capacity(found.len()), Vec::new());
    let pairs = pair(stored.entries(), found, |entry| &entry.path, |found| &found.path);
    for (entry, found) in pairs.filter_map(|(entry, found)| Some((entry, found?))) {
        let Found { path, stat, .. } = found;
        let mut node = match &stat.kind {
            Kind::Directory => Node::directory(stat.mode),
            Kind::Symlink(target) => Node::symlink(target.clone()),
            kind => Node { kind: kind.clone(), ..Node::file(stat.mode, stat.stamp.size, UNREAD) },
        };
        if entry.is_some_and(|entry| (&entry.node.kind, entry.node.size) == (&Kind::File, node.size))
            && node.kind == Kind::File
        {
            match cache.recall(path, &stat.stamp, |_| true) {
                Some(known) => node.hash = known.hash,
                None => unknown.push((nodes.len(), found)),
            }
        }
        nodes.push(node);
    }
    let files = Vec::from_iter(unknown.iter().map(|(_, found)| *found));
    let taken = Intake { cx, top, writer: None, scanner: None }.take(&files).await?;
    for ((at, found), taken) in unknown.into_iter().zip(taken) {
        if let Ok(taken) = taken {
            cache.learn(&found.path, &taken.stamp, &taken.known);
            nodes[at].hash = taken.known.hash;
        }
    }
    Ok(nodes)
}

/// A directory as a stash's rules see it, ready to be set beside `stored`.
pub async fn survey(
    cx: &Context,
    target: &Located,
    record: &Record,
    stored: &Listing,
    selection: &Selection,
) -> Result<Listing> {
    let mut cache = StatCache::open(cx, &target.real, &record.rules).await?;
    let want = |path: &RelPath| match () {
        () if !selection.touches(path) => Want::Never,
        () if record.rules.leave_something_out() && stored.get(path.as_bytes()).is_none() => {
            Want::UnlessIgnored
        }
        () => Want::Always,
    };
    let found = files::walk(cx, &target.place, &record.rules, want).await?.found;
    let nodes = identify(cx, &target.place, &found, stored, &mut cache).await?;
    Ok(Listing::new(
        found.into_iter().zip(nodes).map(|(found, node)| Entry { path: found.path, node }).collect(),
    ))
}

/// Walks two lists that ascend by path, side by side.
pub fn pair<'a, A, B>(
    left: impl IntoIterator<Item = A>,
    right: impl IntoIterator<Item = B>,
    left_path: impl Fn(A) -> &'a RelPath,
    right_path: impl Fn(B) -> &'a RelPath,
) -> impl Iterator<Item = (Option<A>, Option<B>)>
where
    A: Copy,
    B: Copy,
{
    let (mut left, mut right) = (left.into_iter().peekable(), right.into_iter().peekable());
    core::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some(a), Some(b)) => left_path(*a).cmp(right_path(*b)),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return None,
        };
        Some((left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge())))
    })
}

/// One path on which two sides differ.
#[derive(Clone, Debug)]
pub struct Difference {
    pub path: RelPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

impl Difference {
    pub fn is_in_mode_only(&self) -> bool {
        self.old.as_ref().zip(self.new.as_ref()).is_some_and(|(old, new)| old.has_content_of(new))
    }
}

/// The files and links that differ, if only in their modes, and the number that do not.
pub fn differences(old: &Listing, new: &Listing) -> (Vec<Difference>, usize) {
    let (mut different, mut same) = (Vec::new(), 0);
    for (old, new) in pair(old.files(), new.files(), |entry| &entry.path, |entry| &entry.path) {
        let node = |entry: Option<&Entry>| entry.map(|entry| entry.node.clone());
        match old.or(new) {
            Some(Entry { path, .. }) if old != new => {
                different.push(Difference { path: path.clone(), old: node(old), new: node(new) })
            }
            _ => same += 1,
        }
    }
    (different, same)
}
