//! The words that the engine has for a file system.

use alloc::{boxed::Box, string::String, vec::Vec};

use bytes::Bytes;
use displaydoc::Display;

use crate::engine::path::RelPath;

/// A directory that the driver holds open. The engine can name nothing outside these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// The store, which may not exist yet.
    Store,
    /// The root with this index in [`Settings::roots`](crate::Settings::roots).
    Root(usize),
    /// The system's directory for temporary files.
    Temp,
    /// The object storage that a push or pull works with. It has only files, which appear whole or not at all.
    Remote,
    /// `/`, for what lies outside the roots: git's files, runs that were spooled there, and the paths that an undo puts back.
    #[doc(hidden)]
    Machine,
    /// Like [`Self::Remote`]: the remote at this position in the configuration.
    #[doc(hidden)]
    NamedRemote(usize),
}

impl Base {
    #[doc(hidden)]
    pub fn is_remote(self) -> bool {
        matches!(self, Self::Remote | Self::NamedRemote(_))
    }
}

/// A path below a base. Drivers follow no symlink on the way, nor at its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Where the path starts.
    pub base: Base,
    /// The way from there.
    pub path: RelPath,
}

impl Place {
    pub(crate) fn at(base: Base) -> Self {
        Self { base, path: RelPath::default() }
    }

    pub(crate) fn child(&self, name: impl AsRef<[u8]>) -> Self {
        Self { base: self.base, path: self.path.child(name) }
    }

    pub(crate) fn join(&self, path: &RelPath) -> Self {
        self.child(path.as_bytes())
    }

    pub(crate) fn parent(&self) -> Self {
        Self { base: self.base, path: self.path.parent() }
    }

    pub(crate) fn span(&self, offset: u64, length: usize) -> Span {
        Span { place: self.clone(), offset, length }
    }
}

/// What a directory entry is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link, with its target.
    Symlink(Vec<u8>),
    /// A FIFO, socket or device.
    Special,
}

/// The part of a file's status that changes whenever its content does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The length in bytes.
    pub size: u64,
    /// The inode number.
    pub inode: u64,
    /// The mtime, in Unix nanoseconds.
    pub modified: i64,
    /// The ctime, in Unix nanoseconds.
    pub changed: i64,
}

impl Stamp {
    pub(crate) fn changed_at(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_nanosecond(self.changed.into()).ok()
    }
}

/// The answer of `lstat`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// What the entry is.
    pub kind: Kind,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u16,
    /// Size, identity and times.
    pub stamp: Stamp,
}

/// What a [`Stat`] leaves out.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub user: u32,
    pub group: u32,
    /// When the inode was made, in Unix nanoseconds, if the file system knows.
    pub born: Option<i64>,
}

/// A range of a regular file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The file.
    pub place: Place,
    /// The first byte.
    pub offset: u64,
    /// The most bytes to read. Fewer come back only at the end of the file.
    pub length: usize,
}

/// What reading a [`Span`] gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// A shared handle on the bytes: passing it around copies nothing.
    pub bytes: Bytes,
    /// The file's stamp once they were read.
    pub stamp: Stamp,
}

/// One system call's worth of change. Nothing is durable until a sync covers it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Change {
    /// Makes a directory, with `mode` less the umask, unless one is there. For the store itself
    /// this also makes the missing ancestors and syncs each one's parent.
    MakeDirectory { place: Place, mode: u16 },
    /// Makes a file that holds `bytes` and has exactly `mode`. Fails if the name is taken.
    Create { place: Place, mode: u16, bytes: Bytes },
    /// Makes or replaces an object of the remote. It appears whole or not at all, and is durable.
    Put { place: Place, pieces: Vec<Bytes> },
    /// Writes `pieces`, one after another, into an existing file.
    Write { place: Place, offset: u64, pieces: Vec<Bytes> },
    /// Cuts a file, or extends it with a hole.
    Resize { place: Place, size: u64 },
    /// Makes a symlink. Fails if the name is taken.
    Symlink { place: Place, target: Vec<u8> },
    /// Sets the mode of a file or directory.
    SetMode { place: Place, mode: u16 },
    /// Sets the group of a file, directory or symlink, and perhaps its user.
    #[doc(hidden)]
    SetOwner { place: Place, user: Option<u32>, group: u32 },
    /// Makes a file with the content, mode and mtime of a regular one. Fails if `to` is taken.
    #[doc(hidden)]
    Duplicate { from: Place, to: Place, way: Duplication },
    /// Renames over whatever file is at `to`.
    Replace { from: Place, to: Place },
    /// Renames. Fails if `to` is taken.
    Rename { from: Place, to: Place },
    /// Removes a file or symlink, if it is there.
    Remove { place: Place },
    /// Removes an empty directory, if it is there.
    RemoveDirectory { place: Place },
    /// Makes the content of these files and the entries of these directories durable, in any order.
    Sync { places: Vec<Place> },
}

/// How a file is duplicated.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplication {
    /// A second name for the same inode, on the same volume.
    Link,
    /// A new inode that shares the blocks, where the volume can do that.
    Clone,
    Copy,
}

/// The change at which a list of changes stopped. Those before it were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stopped {
    /// Its position in the list.
    pub index: usize,
    /// Why it failed.
    pub error: IoError,
}

/// How a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Beside other shared holders.
    Shared,
    /// Alone.
    Exclusive,
}

/// The driver's number for something that it keeps open for the engine, such as a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(pub u64);

/// A failed effect. It never holds a path, so it is safe to show to any client.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
pub enum IoError {
    /// `ENOENT`.
    #[displaydoc("no such file or directory")]
    NotFound,
    /// `EEXIST`.
    #[displaydoc("it already exists")]
    AlreadyExists,
    /// `ENOTEMPTY`.
    #[displaydoc("the directory is not empty")]
    NotEmpty,
    /// A symlink or file stands where a directory should, or the reverse.
    #[displaydoc("a file, directory or symlink stands where another kind should")]
    WrongKind,
    /// `EACCES` or `EPERM`.
    #[displaydoc("permission denied")]
    PermissionDenied,
    /// `ENOSPC` or `EDQUOT`.
    #[displaydoc("no space left on the device; free some and try again")]
    NoSpace,
    /// `EROFS`.
    #[displaydoc("the file system is read-only")]
    ReadOnly,
    /// `ENAMETOOLONG` or `EILSEQ`.
    #[displaydoc("the name is too long for the file system, or holds bytes that it refuses")]
    BadName,
    /// `EBUSY`, as for a mount point.
    #[displaydoc("it is a mount point, or otherwise in use")]
    Busy,
    /// The request was cancelled, so the effect was not started or not awaited.
    #[displaydoc("cancelled")]
    Cancelled,
    /// Anything else, in the system's words.
    #[displaydoc("{0}")]
    Other(String),
    /// A server's answer that is no success.
    #[doc(hidden)]
    #[displaydoc("{0}")]
    Http(Box<HttpFailure>),
}

#[doc(hidden)]
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[displaydoc("{message}")]
pub struct HttpFailure {
    pub status: u16,
    /// The `Retry-After` header.
    pub retry_after: Option<String>,
    pub message: String,
}

impl core::error::Error for IoError {}

/// The result of one disk operation.
pub type IoResult<T> = Result<T, IoError>;

/// Treats a missing file as an ordinary answer.
pub(crate) fn if_present<T>(result: IoResult<T>) -> IoResult<Option<T>> {
    match result {
        Err(IoError::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
