//! The small interface that the executor has to a file system, and its two sides.

mod duplicate;
mod git;
mod real;
mod remote;
mod simulated;
mod volume;
mod walker;

use std::slice;

use cairn_core::{
    RelPath,
    effect::{
        Change, Details, GitCall, GitReply, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stat,
        Stopped,
    },
};

#[cfg(feature = "object-storage")]
pub use self::remote::s3;
pub use self::{
    real::RealDisk,
    real::io_error,
    remote::WithRemotes,
    simulated::{DiskEvent, Quirks, SimulatedDisk},
};

/// A lock, which is given up when this is dropped.
pub type LockGuard = Box<dyn Send>;

/// The entries of one directory.
pub type Listing = Vec<(Vec<u8>, Stat)>;

/// Each method answers the [`Request`](cairn_core::effect::Request) of the same name. None follows
/// a symlink below a base.
pub trait Disk: Send + Sync {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>>;
    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>>;
    fn list_below(&self, directories: Vec<Place>, most_entries: usize) -> Vec<(Place, IoResult<Listing>)> {
        list_depth_first(directories, most_entries, |place| self.list(slice::from_ref(place)).swap_remove(0))
    }
    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>>;
    /// A disk without owners gives everything to one.
    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        self.inspect(places).into_iter().map(|stat| stat.map(|_| Details::default())).collect()
    }
    /// `None` where that is not known.
    fn free_space(&self, _: &Place) -> Option<u64> {
        None
    }
    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>>;
    fn apply(&self, changes: &[Change]) -> Result<(), Stopped>;
    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>>;
    /// Git can work only on the machine's own files.
    fn git(&self, _: GitCall) -> IoResult<GitReply> {
        Err(IoError::NotFound)
    }
}

fn list_depth_first(
    mut unlisted: Vec<Place>,
    most_entries: usize,
    mut list: impl FnMut(&Place) -> IoResult<Listing>,
) -> Vec<(Place, IoResult<Listing>)> {
    let (mut listings, mut seen) = (Vec::new(), 0);
    unlisted.reverse();
    while seen < most_entries
        && let Some(place) = unlisted.pop()
    {
        let listing = list(&place);
        let entries = listing.as_deref().unwrap_or_default();
        seen += entries.len();
        let mut below = Vec::from_iter(entries.iter().filter(|(_, stat)| stat.kind == Kind::Directory));
        below.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        unlisted.extend(below.into_iter().map(|(name, _)| child(&place, name)));
        listings.push((place, listing));
    }
    listings
}

/// Makes changes one at a time, until one fails.
pub fn apply_each(changes: &[Change], mut make: impl FnMut(&Change) -> IoResult<()>) -> Result<(), Stopped> {
    changes
        .iter()
        .enumerate()
        .try_for_each(|(index, change)| make(change).map_err(|error| Stopped { index, error }))
}

/// The places that a change is about.
pub fn places_of(change: &Change) -> Vec<&Place> {
    match change {
        Change::MakeDirectory { place, .. }
        | Change::Create { place, .. }
        | Change::Put { place, .. }
        | Change::Write { place, .. }
        | Change::Resize { place, .. }
        | Change::Symlink { place, .. }
        | Change::SetMode { place, .. }
        | Change::SetOwner { place, .. }
        | Change::Remove { place }
        | Change::RemoveDirectory { place } => vec![place],
        Change::Duplicate { from, to, .. } | Change::Replace { from, to } | Change::Rename { from, to } => {
            vec![from, to]
        }
        Change::Sync { places } => places.iter().collect(),
    }
}

pub fn parent(place: &Place) -> Place {
    Place { base: place.base, path: RelPath::new(place.path.split().0).unwrap_or_default() }
}

pub fn child(place: &Place, name: &[u8]) -> Place {
    Place { base: place.base, path: place.path.join(&RelPath::new(name).unwrap_or_default()) }
}

/// `place`, and each directory above it up to its base.
pub fn ancestry(place: &Place) -> impl Iterator<Item = Place> + use<> {
    std::iter::successors(Some(place.clone()), |place| {
        (!place.path.as_bytes().is_empty()).then(|| parent(place))
    })
}
