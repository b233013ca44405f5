//! Syncs and exclusive renames, from whichever system calls a volume has.
//!
//! The real disk and the simulated one both go through here, so that what only macOS needs is tested everywhere.

use std::collections::BTreeMap;

use cairn_core::effect::{IoError, IoResult, Place};
use rustix::io::Errno;

use super::io_error;

/// One system call each.
pub trait Volume {
    type Drive: Ord;

    /// `fsync`. On macOS the data may then still be in a drive's cache, and this names that drive.
    fn write_out(&mut self, place: &Place) -> IoResult<Option<Self::Drive>>;
    /// `F_FULLFSYNC`, which makes durable all that was written out to the drive that holds `place`.
    fn flush_drive(&mut self, place: &Place) -> IoResult<Attempt>;
    /// `RENAME_NOREPLACE` on Linux, and `RENAME_EXCL` on macOS.
    fn rename_exclusively(&mut self, from: &Place, to: &Place) -> IoResult<Attempt>;
    fn rename_over(&mut self, from: &Place, to: &Place) -> IoResult<()>;
    /// Fails with `NotFound` if nothing is there.
    fn look_up(&mut self, place: &Place) -> IoResult<()>;
}

/// How a call went that not every volume has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Made,
    Unsupported,
}

impl Attempt {
    pub fn of(result: rustix::io::Result<()>) -> IoResult<Self> {
        // Network, FUSE and FAT volumes each have their own way to say it.
        const UNSUPPORTED: [Errno; 5] =
            [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::INVAL, Errno::NOSYS, Errno::NOTTY];
        match result {
            Ok(()) => Ok(Self::Made),
            Err(errno) if UNSUPPORTED.contains(&errno) => Ok(Self::Unsupported),
            Err(errno) => Err(io_error(errno.into())),
        }
    }
}

/// Flushing a drive takes tens of milliseconds, so each is flushed once, after all the places are written out.
pub fn sync(volume: &mut impl Volume, places: &[Place]) -> IoResult<()> {
    let mut drives = BTreeMap::new();
    for place in places {
        if let Some(drive) = volume.write_out(place)? {
            drives.insert(drive, place);
        }
    }
    for place in drives.into_values() {
        // Where the flush is unsupported, `fsync` was the most that can be done.
        volume.flush_drive(place)?;
    }
    Ok(())
}

/// Fails if `to` is taken.
pub fn rename(volume: &mut impl Volume, from: &Place, to: &Place) -> IoResult<()> {
    if volume.rename_exclusively(from, to)? == Attempt::Made {
        return Ok(());
    }
    match volume.look_up(to) {
        Ok(()) => Err(IoError::AlreadyExists),
        Err(IoError::NotFound) => volume.rename_over(from, to),
        Err(error) => Err(error),
    }
}
