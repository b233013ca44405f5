//! The ways in which volumes differ, and the system calls that show them.

use cairn_core::effect::{Base, IoError, IoResult, Place};
use rustix::io::Errno;
use unicode_normalization::UnicodeNormalization;

use super::files::Files;
use crate::disk::volume::{Attempt, Volume};

/// By default there are none, as on Linux with ext4.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// `fsync` reaches only the drive's cache, as on macOS. Each base is a drive of its own.
    pub caches_writes: bool,
    /// An exclusive rename fails with `ENOTSUP`, as on an SMB share there.
    pub lacks_exclusive_rename: bool,
    /// Names that differ only in case or normalisation are one name, as on APFS. Its spelling is kept.
    pub folds_names: bool,
}

impl Quirks {
    /// The usual volume of a Mac.
    pub const APFS: Self = Self { caches_writes: true, lacks_exclusive_rename: false, folds_names: true };
}

pub fn is_same_folded(a: &[u8], b: &[u8]) -> bool {
    match (str::from_utf8(a), str::from_utf8(b)) {
        _ if a.is_ascii() && b.is_ascii() => a.eq_ignore_ascii_case(b),
        (Ok(a), Ok(b)) => a.nfd().flat_map(char::to_lowercase).eq(b.nfd().flat_map(char::to_lowercase)),
        _ => a == b,
    }
}

impl Volume for Files {
    type Drive = Base;

    fn write_out(&mut self, place: &Place) -> IoResult<Option<Base>> {
        let inode = self.openable(place)?;
        if !self.quirks.caches_writes {
            self.make_durable(inode);
            return Ok(None);
        }
        self.cached.insert(inode, place.base);
        Ok(Some(place.base))
    }

    fn flush_drive(&mut self, place: &Place) -> IoResult<Attempt> {
        self.flushes += 1;
        for (inode, _) in Vec::from_iter(self.cached.extract_if(.., |_, drive| *drive == place.base)) {
            self.make_durable(inode);
        }
        Ok(Attempt::Made)
    }

    fn rename_exclusively(&mut self, from: &Place, to: &Place) -> IoResult<Attempt> {
        if self.quirks.lacks_exclusive_rename {
            return Attempt::of(Err(Errno::NOTSUP));
        }
        if self.find(to).is_ok() {
            return Err(IoError::AlreadyExists);
        }
        self.rename(from, to).map(|()| Attempt::Made)
    }

    fn rename_over(&mut self, from: &Place, to: &Place) -> IoResult<()> {
        self.rename(from, to)
    }

    fn look_up(&mut self, place: &Place) -> IoResult<()> {
        self.find(place).map(drop)
    }
}
