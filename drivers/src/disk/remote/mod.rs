//! Remotes as further bases, beside those of another disk.

mod directory;
#[cfg(feature = "object-storage")]
pub mod s3;

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use cairn_core::{
    RelPath,
    effect::{
        Base, Change, Details, GitCall, GitReply, IoError, IoResult, Kind, LockMode, Piece, Place, Span,
        Stamp, Stat, Stopped,
    },
    internal::RemoteAccess,
};

use self::directory::Directory;
use super::{Disk, Listing, LockGuard, apply_each, places_of};

/// Objects that appear whole or not at all. What one request has done, every later one sees.
trait Objects: Send + Sync {
    /// It may show what has gone meanwhile, and must show what was there when it began, or what came in its place.
    fn names(&self, directory: &RelPath) -> IoResult<Vec<Vec<u8>>>;
    fn list(&self, directory: &RelPath) -> IoResult<Listing>;
    fn inspect(&self, path: &RelPath) -> IoResult<Stat>;
    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>>;
    fn put(&self, path: &RelPath, pieces: &[Bytes], taken: IfTaken) -> IoResult<()>;
    fn remove(&self, path: &RelPath) -> IoResult<()>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum IfTaken {
    Replace,
    Fail,
}

fn stat(size: u64, modified: i64) -> Stat {
    Stat { kind: Kind::File, mode: 0o600, stamp: Stamp { size, modified, ..Stamp::default() } }
}

pub struct WithRemotes {
    local: Arc<dyn Disk>,
    remotes: BTreeMap<Base, IoResult<Box<dyn Objects>>>,
}

impl WithRemotes {
    /// Nothing is looked at before a remote is used, so one that is set up wrongly hinders nothing else.
    pub fn new(local: Arc<dyn Disk>, remotes: &[RemoteAccess]) -> Self {
        Self {
            local,
            remotes: remotes.iter().map(|remote| (remote.base, objects(&remote.address))).collect(),
        }
    }

    /// A batch is for one remote throughout, or for none.
    fn remote_of(&self, place: Option<&Place>) -> Option<IoResult<&dyn Objects>> {
        Some(self.remotes.get(&place?.base)?.as_deref().map_err(IoError::clone))
    }
}

fn objects(address: &str) -> IoResult<Box<dyn Objects>> {
    match address.strip_prefix("s3://") {
        #[cfg(feature = "object-storage")]
        Some(rest) => Ok(Box::new(s3::Bucket::new(rest))),
        #[cfg(not(feature = "object-storage"))]
        Some(_) => Err(IoError::Other("this cairn was built without the feature `object-storage`; install it with that feature to use S3".into())),
        None if address.starts_with('/') => Ok(Box::new(Directory(address.into()))),
        None => Err(IoError::Other("its address is neither s3://bucket/prefix nor a directory; correct `remotes` in the config".into())),
    }
}

impl Disk for WithRemotes {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        match self.remote_of(directories.first()) {
            Some(remote) => directories.iter().map(|place| remote.clone()?.names(&place.path)).collect(),
            None => self.local.names(directories),
        }
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        match self.remote_of(directories.first()) {
            Some(remote) => directories.iter().map(|place| remote.clone()?.list(&place.path)).collect(),
            None => self.local.list(directories),
        }
    }

    fn list_below(&self, directories: Vec<Place>, most_entries: usize) -> Vec<(Place, IoResult<Listing>)> {
        self.local.list_below(directories, most_entries)
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        match self.remote_of(places.first()) {
            Some(remote) => places.iter().map(|place| remote.clone()?.inspect(&place.path)).collect(),
            None => self.local.inspect(places),
        }
    }

    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        self.local.describe(places)
    }

    fn free_space(&self, place: &Place) -> Option<u64> {
        self.local.free_space(place)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        match self.remote_of(spans.first().map(|span| &span.place)) {
            Some(Ok(remote)) => remote.read(spans),
            Some(Err(error)) => vec![Err(error); spans.len()],
            None => self.local.read(spans),
        }
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        let Some(remote) = self.remote_of(changes.iter().flat_map(places_of).next()) else {
            return self.local.apply(changes);
        };
        apply_each(changes, |change| match change {
            Change::Put { place, pieces } => remote.clone()?.put(&place.path, pieces, IfTaken::Replace),
            Change::Create { place, bytes, .. } => {
                remote.clone()?.put(&place.path, std::slice::from_ref(bytes), IfTaken::Fail)
            }
            Change::Remove { place } => remote.clone()?.remove(&place.path),
            _ => Err(IoError::WrongKind),
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.local.try_lock(place, mode)
    }

    fn git(&self, call: GitCall) -> IoResult<GitReply> {
        self.local.git(call)
    }
}
