//! Getting from a base to a place, one directory handle at a time.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use cairn_core::effect::{Base, Place};
use rustix::fs::{Mode, OFlags, RawMode, open, openat};

use super::RealDisk;

/// A handle that can only be the start of a path needs no right to read.
#[cfg(target_os = "linux")]
pub const PASS_THROUGH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
pub const PASS_THROUGH: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Handles kept at once, which bounds what a very deep tree takes of the process's limit.
const KEPT_HANDLES: usize = 24;

/// Lasts for one batch. It keeps the directories above its last place open, as neighbours share
/// them. A directory is moved or removed through its parent, which lets go of its handle.
pub struct Walker<'a> {
    disk: &'a RealDisk,
    base: Base,
    /// The store and the temporary directory are opened afresh, since they may be made or replaced.
    start: Option<OwnedFd>,
    path: Vec<u8>,
    /// Each with the length of the part of `path` that it stands for.
    open: Vec<(usize, OwnedFd)>,
}

impl<'a> Walker<'a> {
    pub fn new(disk: &'a RealDisk) -> Self {
        Self { disk, base: Base::Store, start: None, path: Vec::new(), open: Vec::new() }
    }

    /// The directory that holds `place`, and the name in it. A base is `.` in itself.
    pub fn to<'p>(&mut self, place: &'p Place) -> io::Result<(BorrowedFd<'_>, &'p [u8])> {
        let (directory, name) = place.path.split();
        Ok((self.enter(place.base, directory)?, if name.is_empty() { b"." } else { name }))
    }

    /// Opens `place` itself. It never waits, not even for a FIFO that has taken a file's place.
    pub fn open(&mut self, place: &Place, flags: OFlags, mode: u16) -> io::Result<OwnedFd> {
        let (directory, name) = self.to(place)?;
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(openat(directory, name, flags, Mode::from_raw_mode(mode as RawMode))?)
    }

    fn enter(&mut self, base: Base, path: &[u8]) -> io::Result<BorrowedFd<'_>> {
        if base != self.base {
            *self = Self { base, ..Self::new(self.disk) };
        }
        let start = match (base, &mut self.start) {
            (Base::Root(number), _) => self.disk.roots.get(number).ok_or(io::ErrorKind::NotFound)?,
            (Base::Remote, _) => return Err(io::ErrorKind::NotFound.into()),
            (_, Some(start)) => start,
            (Base::Temp, start) => start.insert(open(&self.disk.temp, PASS_THROUGH, Mode::empty())?),
            (_, start) => start.insert(open(&self.disk.store, PASS_THROUGH, Mode::empty())?),
        };
        let is_on_path = |end: usize| {
            path.get(..end) == self.path.get(..end) && matches!(path.get(end), None | Some(b'/'))
        };
        while self.open.pop_if(|(end, _)| !is_on_path(*end)).is_some() {}
        path.clone_into(&mut self.path);
        let mut from = self.open.last().map_or(0, |(end, _)| end + 1);
        while from < path.len() {
            let name = path[from..].split(|byte| *byte == b'/').next().unwrap_or_default();
            let parent = self.open.last().map_or(start, |(_, handle)| handle);
            let handle = openat(parent, name, PASS_THROUGH | OFlags::NOFOLLOW, Mode::empty())?;
            self.open.truncate(KEPT_HANDLES);
            self.open.push((from + name.len(), handle));
            from += name.len() + 1;
        }
        Ok(self.open.last().map_or(start, |(_, handle)| handle).as_fd())
    }
}
