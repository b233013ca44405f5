//! Getting from a base to a place, one directory handle at a time.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use cairn_core::effect::{Base, Place};
use rustix::fs::{Mode, OFlags, RawMode, Stat, fstat, open, openat};

use super::RealDisk;

/// A handle that can only be the start of a path needs no right to read.
#[cfg(target_os = "linux")]
pub const PASS_THROUGH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
pub const PASS_THROUGH: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Handles kept at once, which bounds what a very deep tree takes of the process's limit.
const KEPT_HANDLES: usize = 24;

/// One directory on the way.
struct Level {
    /// The length of the part of the walker's path that it stands for.
    end: usize,
    state: State,
}

enum State {
    Open(OwnedFd),
    /// It is found again as the `..` of its child, and known by its device and inode.
    Closed(Box<Stat>),
}

/// Lasts for one batch. It keeps the directories above its last place open, as neighbours share
/// them. A directory is moved or removed through its parent, which lets go of its handle.
pub struct Walker<'a> {
    disk: &'a RealDisk,
    base: Base,
    /// The store and the temporary directory are opened afresh, since they may be made or replaced.
    start: Option<OwnedFd>,
    path: Vec<u8>,
    /// The first few are open, and so is the last.
    levels: Vec<Level>,
}

impl<'a> Walker<'a> {
    pub fn new(disk: &'a RealDisk) -> Self {
        Self { disk, base: Base::Store, start: None, path: Vec::new(), levels: Vec::new() }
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
            (Base::Machine, start) => start.insert(open(&self.disk.machine, PASS_THROUGH, Mode::empty())?),
            (_, start) => start.insert(open(&self.disk.store, PASS_THROUGH, Mode::empty())?),
        };
        let is_on_path = |end: usize| {
            path.get(..end) == self.path.get(..end) && matches!(path.get(end), None | Some(b'/'))
        };
        let shared = self.levels.partition_point(|level| is_on_path(level.end));
        climb(&mut self.levels, shared);
        // Most batches have one place, or a few in one directory.
        if self.path.is_empty()
            && path.contains(&b'/')
            && let Some(handle) = open_at_once(start, path)?
        {
            self.levels.push(Level { end: path.len(), state: State::Open(handle) });
        }
        path.clone_into(&mut self.path);
        let mut from = self.levels.last().map_or(0, |level| level.end + 1);
        while from < path.len() {
            let name = path[from..].split(|byte| *byte == b'/').next().unwrap_or_default();
            let parent = deepest(&self.levels).unwrap_or(start);
            let handle = openat(parent, name, PASS_THROUGH | OFlags::NOFOLLOW, Mode::empty())?;
            if self.levels.len() > KEPT_HANDLES {
                let (parent, closed) = (self.levels.len() - 1, State::Closed(fstat(parent)?.into()));
                self.levels[parent].state = closed;
            }
            self.levels.push(Level { end: from + name.len(), state: State::Open(handle) });
            from += name.len() + 1;
        }
        Ok(deepest(&self.levels).unwrap_or(start).as_fd())
    }
}

/// A directory several levels down, through no symlink. `None` leaves it to the walk, which also says what is wrong.
#[cfg(target_os = "linux")]
fn open_at_once(start: &OwnedFd, path: &[u8]) -> io::Result<Option<OwnedFd>> {
    use rustix::fs::{ResolveFlags, openat2};

    match openat2(start, path, PASS_THROUGH, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH)
    {
        Err(error @ rustix::io::Errno::NOENT) => Err(error.into()),
        opened => Ok(opened.ok()),
    }
}

#[cfg(not(target_os = "linux"))]
fn open_at_once(_: &OwnedFd, _: &[u8]) -> io::Result<Option<OwnedFd>> {
    Ok(None)
}

fn deepest(levels: &[Level]) -> Option<&OwnedFd> {
    match &levels.last()?.state {
        State::Open(handle) => Some(handle),
        State::Closed(_) => None,
    }
}

/// Leaves `depth` levels. If a directory has been moved meanwhile, or they are nearer, it leaves those that are kept.
fn climb(levels: &mut Vec<Level>, depth: usize) {
    while levels.len() > depth {
        let is_worth_it = levels.len() - depth < depth.saturating_sub(KEPT_HANDLES);
        let parent = deepest(levels).filter(|_| is_worth_it).and_then(|child| {
            let handle = openat(child, "..", PASS_THROUGH, Mode::empty()).ok()?;
            let (State::Closed(then), now) = (&levels[levels.len() - 2].state, fstat(&handle).ok()?) else {
                return None;
            };
            ((then.st_dev, then.st_ino) == (now.st_dev, now.st_ino)).then_some(handle)
        });
        let Some(handle) = parent else { return levels.truncate(depth.min(KEPT_HANDLES)) };
        levels.pop();
        let parent = levels.len() - 1;
        levels[parent].state = State::Open(handle);
    }
}
