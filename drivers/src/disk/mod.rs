//! The small interface that the executor has to a file system, and its two sides.

mod real;
#[cfg(feature = "object-storage")]
mod remote;
mod simulated;
mod volume;
mod walker;

use cairn_core::{
    RelPath,
    effect::{Change, IoResult, LockMode, Piece, Place, Span, Stat, Stopped},
};

#[cfg(feature = "object-storage")]
pub use self::remote::WithRemote;
pub use self::{
    real::RealDisk,
    real::io_error,
    simulated::{Quirks, SimulatedDisk},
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
    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>>;
    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>>;
    fn apply(&self, changes: &[Change]) -> Result<(), Stopped>;
    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>>;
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
        | Change::Remove { place }
        | Change::RemoveDirectory { place } => vec![place],
        Change::Replace { from, to } | Change::Rename { from, to } => vec![from, to],
        Change::Sync { places } => places.iter().collect(),
        other => unreachable!("{other:?} is newer than this driver"),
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
