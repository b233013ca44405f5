//! Which places the engine may use, and following symlinks among them.

use alloc::{collections::VecDeque, vec::Vec};
use core::cell::RefCell;

use super::{
    effect::{Base, IoResult, Kind, Place, Stat},
    path::{RelPath, segments},
    settings::Root,
    task::Context,
};

/// The names of the directories in the temporary one that this engine has restored into.
#[derive(Default)]
pub struct RestoreDirectories(RefCell<VecDeque<RelPath>>);

const RESTORE_DIRECTORIES: usize = 4096;

/// Linux gives up after as many.
const SYMLINK_HOPS: usize = 40;

impl RestoreDirectories {
    pub fn add(&self, name: RelPath) {
        let mut granted = self.0.borrow_mut();
        granted.truncate(RESTORE_DIRECTORIES - 1);
        granted.push_front(name);
    }
}

/// The place of a resolved path, if it lies in a grant.
pub fn within_grant(cx: &Context, real: &RelPath) -> Option<Place> {
    let settings = cx.settings();
    let in_root = |(number, root): (usize, &Root)| {
        Some(Place { base: Base::Root(number), path: real.strip_prefix(&root.real)? })
    };
    settings.roots.iter().enumerate().find_map(in_root).or_else(|| {
        let path = real.strip_prefix(&settings.temp)?;
        let is_ours = cx.caches().restore_directories.0.borrow().iter().any(|name| path.starts_with(name));
        is_ours.then_some(Place { base: Base::Temp, path })
    })
}

/// The place of a resolved path, even outside the grants. No reply may show what is there.
pub fn anywhere(cx: &Context, real: &RelPath) -> Option<Place> {
    let path = folded(real);
    if cx.settings().protected.iter().any(|protected| path.starts_with(&folded(protected))) {
        return None;
    }
    Some(within_grant(cx, real).unwrap_or_else(|| Place { base: Base::Machine, path: real.clone() }))
}

/// Some file systems ignore case.
pub fn folded(path: &RelPath) -> RelPath {
    RelPath::default().child(path.as_bytes().to_ascii_lowercase())
}

/// Whether a reply may show this path.
pub fn is_granted(cx: &Context, path: &RelPath) -> bool {
    within_grant(cx, path).is_some() || cx.settings().roots.iter().any(|root| path.starts_with(&root.given))
}

/// Follows the symlinks that `place_of` lets it see. `None` if there are too many.
pub async fn resolve(
    cx: &Context,
    absolute: &[u8],
    place_of: fn(&Context, &RelPath) -> Option<Place>,
) -> IoResult<Option<RelPath>> {
    let mut names: VecDeque<Vec<u8>> = segments(absolute).map(Vec::from).collect();
    let (mut at, mut hops) = (RelPath::default(), 0);
    while let Some(name) = names.pop_front() {
        at = if name == b".." { at.parent() } else { at.child(name) };
        if let Some(root) = cx.settings().roots.iter().find(|root| root.given == at) {
            at = root.real.clone();
        }
        let Some(place) = place_of(cx, &at) else { continue };
        if let Some(Stat { kind: Kind::Symlink(target), .. }) = cx.inspect(&place).await? {
            hops += 1;
            if hops > SYMLINK_HOPS {
                return Ok(None);
            }
            at = if target.starts_with(b"/") { RelPath::default() } else { at.parent() };
            segments(&target).rev().for_each(|name| names.push_front(name.into()));
        }
    }
    Ok(Some(at))
}
