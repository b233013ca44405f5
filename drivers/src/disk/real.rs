//! The machine's file system.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{DirBuilderExt, FileExt},
    },
    path::{Path, PathBuf},
};

use cairn_core::effect::{
    Base, Change, Details, GitCall, GitReply, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stamp,
    Stat, Stopped,
};
use rustix::{
    buffer::spare_capacity,
    fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, RawMode, RenameFlags, Uid},
    io::{Errno, retry_on_intr},
};

use super::{
    Disk, Listing, LockGuard, apply_each,
    duplicate::duplicate,
    git, list_depth_first,
    volume::{self, Attempt, Volume},
    walker::{PASS_THROUGH, Walker},
};

/// One sync of a whole file system costs about as much as this many of single files.
#[cfg(target_os = "linux")]
const SINGLE_SYNCS: usize = 8;

pub struct RealDisk {
    pub(super) store: PathBuf,
    pub(super) temp: PathBuf,
    /// Where `Base::Machine` starts. It is `/`, unless a transcript is played here.
    pub machine: PathBuf,
    /// Opened once, so that nothing done to their paths later can lead elsewhere.
    pub(super) roots: Vec<OwnedFd>,
}

impl RealDisk {
    pub fn new(store: PathBuf, temp: PathBuf, roots: &[PathBuf]) -> io::Result<Self> {
        let roots =
            roots.iter().map(|root| fs::open(root, PASS_THROUGH, Mode::empty())).collect::<Result<_, _>>()?;
        Ok(Self { store, temp, machine: "/".into(), roots })
    }

    fn each<I, T>(&self, items: &[I], visit: impl Fn(&mut Walker, &I) -> io::Result<T>) -> Vec<IoResult<T>> {
        let mut walker = Walker::new(self);
        items.iter().map(|item| visit(&mut walker, item).map_err(io_error)).collect()
    }

    fn change(&self, walker: &mut Walker, change: &Change) -> IoResult<()> {
        match change {
            Change::Replace { from, to } => walker.rename_over(from, to),
            Change::Rename { from, to } => volume::rename(walker, from, to),
            #[cfg(target_os = "linux")]
            Change::Sync { places } if places.len() > SINGLE_SYNCS => {
                sync_file_systems(walker, places).map_err(io_error)
            }
            Change::Sync { places } => volume::sync(walker, places),
            _ => self.change_one_place(walker, change).map_err(io_error),
        }
    }

    fn change_one_place(&self, walker: &mut Walker, change: &Change) -> io::Result<()> {
        let bits = |mode: &u16| Mode::from_raw_mode(*mode as RawMode);
        match change {
            Change::MakeDirectory { place, mode }
                if place.base == Base::Store && place.path.as_bytes().is_empty() =>
            {
                make_with_ancestors(&self.store, *mode)
            }
            Change::MakeDirectory { place, mode } => {
                let (directory, name) = walker.to(place)?;
                match fs::mkdirat(directory, name, bits(mode)) {
                    Err(Errno::EXIST) if status(directory, name)?.kind == Kind::Directory => Ok(()),
                    Err(Errno::EXIST) => Err(ErrorKind::NotADirectory.into()),
                    made => Ok(made?),
                }
            }
            Change::Create { place, mode, bytes } => {
                let mut file =
                    File::from(walker.open(place, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, *mode)?);
                if Mode::from_raw_mode(fs::fstat(&file)?.st_mode) != bits(mode) {
                    fs::fchmod(&file, bits(mode))?;
                }
                file.write_all(bytes)
            }
            Change::Write { place, offset, pieces } => {
                let file = File::from(walker.open(place, OFlags::WRONLY, 0)?);
                pieces.iter().try_fold(*offset, |at, piece| {
                    file.write_all_at(piece, at).map(|()| at + piece.len() as u64)
                })?;
                Ok(())
            }
            Change::Resize { place, size } => {
                File::from(walker.open(place, OFlags::WRONLY, 0)?).set_len(*size)
            }
            Change::Symlink { place, target } => {
                let (directory, name) = walker.to(place)?;
                Ok(fs::symlinkat(target.as_slice(), directory, name)?)
            }
            Change::SetMode { place, mode } => {
                Ok(fs::fchmod(walker.open(place, OFlags::RDONLY, 0)?, bits(mode))?)
            }
            Change::SetOwner { place, user, group } => {
                let ((directory, name), flags) = (walker.to(place)?, AtFlags::SYMLINK_NOFOLLOW);
                Ok(fs::chownat(directory, name, user.map(Uid::from_raw), Some(Gid::from_raw(*group)), flags)?)
            }
            Change::Remove { place } => remove(walker, place, AtFlags::empty()),
            Change::RemoveDirectory { place } => remove(walker, place, AtFlags::REMOVEDIR),
            Change::Duplicate { .. }
            | Change::Put { .. }
            | Change::Replace { .. }
            | Change::Rename { .. }
            | Change::Sync { .. } => {
                unreachable!("the callers make these")
            }
        }
    }
}

impl Disk for RealDisk {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.each(directories, |walker, place| Ok(names(walker, place)?.1))
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.each(directories, list)
    }

    fn list_below(&self, directories: Vec<Place>, most_entries: usize) -> Vec<(Place, IoResult<Listing>)> {
        let mut walker = Walker::new(self);
        list_depth_first(directories, most_entries, |place| list(&mut walker, place).map_err(io_error))
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.each(places, |walker, place| {
            walker.to(place).and_then(|(directory, name)| status(directory, name))
        })
    }

    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        self.each(places, |walker, place| {
            let (directory, name) = walker.to(place)?;
            let stat = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
            #[cfg(target_os = "linux")]
            let born = birth(directory, name);
            #[cfg(not(target_os = "linux"))]
            let born = Some(nanoseconds(stat.st_birthtime, stat.st_birthtime_nsec));
            Ok(Details { user: stat.st_uid, group: stat.st_gid, born })
        })
    }

    fn free_space(&self, place: &Place) -> Option<u64> {
        let directory = Walker::new(self).open(place, OFlags::RDONLY | OFlags::DIRECTORY, 0).ok()?;
        fs::fstatvfs(directory).ok().map(|volume| volume.f_bavail.saturating_mul(volume.f_frsize))
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        self.each(spans, |walker, Span { place, offset, length }| {
            let file = walker.open(place, OFlags::RDONLY, 0)?;
            let before = fs::fstat(&file)?;
            if FileType::from_raw_mode(before.st_mode) != FileType::RegularFile {
                return Err(ErrorKind::IsADirectory.into());
            }
            let length = (*length).min(stamp(&before).size.saturating_sub(*offset) as usize);
            let mut bytes = Vec::with_capacity(length);
            while bytes.len() < length {
                let at = offset + bytes.len() as u64;
                if retry_on_intr(|| rustix::io::pread(&file, spare_capacity(&mut bytes), at))? == 0 {
                    break;
                }
            }
            Ok(Piece { bytes: bytes.into(), stamp: stamp(&fs::fstat(&file)?) })
        })
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        let (mut walker, mut sources) = (Walker::new(self), Walker::new(self));
        apply_each(changes, |change| match change {
            Change::Duplicate { from, to, way } => {
                duplicate((&mut sources, from), (&mut walker, to), *way).map_err(io_error)
            }
            _ => self.change(&mut walker, change),
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        let kind = if place.base == Base::Store { OFlags::CREATE } else { OFlags::DIRECTORY };
        let file = File::from(Walker::new(self).open(place, OFlags::RDONLY | kind, 0o600).map_err(io_error)?);
        let locked = if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() };
        match locked {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(io_error(error)),
        }
    }

    fn git(&self, call: GitCall) -> IoResult<GitReply> {
        git::run(call).map_err(io_error)
    }
}

struct Locked(File);

impl Drop for Locked {
    /// Closing is not enough: a child that another thread is just starting has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn list(walker: &mut Walker, place: &Place) -> io::Result<Listing> {
    let (directory, names) = names(walker, place)?;
    let mut listing = Vec::with_capacity(names.len());
    for name in names {
        match status(directory.fd()?, &name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            stat => listing.push((name, stat?)),
        }
    }
    Ok(listing)
}

fn names(walker: &mut Walker, place: &Place) -> io::Result<(Dir, Vec<Vec<u8>>)> {
    let mut directory = Dir::new(walker.open(place, OFlags::RDONLY | OFlags::DIRECTORY, 0)?)?;
    let mut names = Vec::new();
    while let Some(entry) = directory.read() {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(name.to_vec()),
        }
    }
    Ok((directory, names))
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(rest)
}

#[cfg(target_os = "linux")]
fn birth(directory: impl AsFd, name: &[u8]) -> Option<i64> {
    let stat = fs::statx(directory, name, AtFlags::SYMLINK_NOFOLLOW, fs::StatxFlags::BTIME).ok()?;
    let is_known = stat.stx_mask & fs::StatxFlags::BTIME.bits() != 0;
    is_known.then(|| nanoseconds(stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec.into()))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn stamp(stat: &fs::Stat) -> Stamp {
    Stamp {
        size: stat.st_size as u64,
        inode: stat.st_ino as u64,
        modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn status(directory: impl AsFd, name: &[u8]) -> io::Result<Stat> {
    let stat = fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink(fs::readlinkat(&directory, name, Vec::new())?.into_bytes()),
        _ => Kind::Special,
    };
    Ok(Stat { kind, mode: (stat.st_mode & 0o7777) as u16, stamp: stamp(&stat) })
}

fn make_with_ancestors(path: &Path, mode: u16) -> io::Result<()> {
    let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    DirBuilder::new().recursive(true).mode(mode.into()).create(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

fn remove(walker: &mut Walker, place: &Place, flags: AtFlags) -> io::Result<()> {
    match walker.to(place).and_then(|(directory, name)| Ok(fs::unlinkat(directory, name, flags)?)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(target_os = "linux")]
fn sync_file_systems(walker: &mut Walker, places: &[Place]) -> io::Result<()> {
    let mut devices = std::collections::BTreeSet::new();
    for place in places {
        let (directory, name) = walker.to(place)?;
        if devices.insert(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.st_dev) {
            fs::syncfs(walker.open(place, OFlags::RDONLY, 0)?)?;
        }
    }
    Ok(())
}

impl Volume for Walker<'_> {
    type Drive = fs::Dev;

    fn write_out(&mut self, place: &Place) -> IoResult<Option<fs::Dev>> {
        let mut write_out = || {
            let file = self.open(place, OFlags::RDONLY, 0)?;
            // Not `File::sync_all`, which on macOS flushes the whole drive.
            retry_on_intr(|| fs::fsync(&file))?;
            Ok(if cfg!(target_vendor = "apple") { Some(fs::fstat(&file)?.st_dev) } else { None })
        };
        write_out().map_err(io_error)
    }

    #[cfg(target_vendor = "apple")]
    fn flush_drive(&mut self, place: &Place) -> IoResult<Attempt> {
        let file = self.open(place, OFlags::RDONLY, 0).map_err(io_error)?;
        Attempt::of(retry_on_intr(|| fs::fcntl_fullfsync(&file)))
    }

    #[cfg(not(target_vendor = "apple"))]
    fn flush_drive(&mut self, _: &Place) -> IoResult<Attempt> {
        Ok(Attempt::Unsupported)
    }

    fn rename_exclusively(&mut self, from: &Place, to: &Place) -> IoResult<Attempt> {
        let (source, old_name) = owned_directory(self, from)?;
        let (target, new_name) = self.to(to).map_err(io_error)?;
        Attempt::of(fs::renameat_with(source, old_name, target, new_name, RenameFlags::NOREPLACE))
    }

    fn rename_over(&mut self, from: &Place, to: &Place) -> IoResult<()> {
        let (source, old_name) = owned_directory(self, from)?;
        let (target, new_name) = self.to(to).map_err(io_error)?;
        fs::renameat(source, old_name, target, new_name).map_err(|errno| io_error(errno.into()))
    }

    fn look_up(&mut self, place: &Place) -> IoResult<()> {
        self.to(place).and_then(|(directory, name)| status(directory, name)).map(drop).map_err(io_error)
    }
}

/// As [`Walker::to`], with a handle that stays open while the walker goes on to another place.
fn owned_directory<'p>(walker: &mut Walker, place: &'p Place) -> IoResult<(OwnedFd, &'p [u8])> {
    let (directory, name) = walker.to(place).map_err(io_error)?;
    Ok((directory.try_clone_to_owned().map_err(io_error)?, name))
}

/// The engine's word for a system error.
pub fn io_error(error: io::Error) -> IoError {
    match error.kind() {
        ErrorKind::NotFound => IoError::NotFound,
        ErrorKind::AlreadyExists => IoError::AlreadyExists,
        ErrorKind::DirectoryNotEmpty => IoError::NotEmpty,
        ErrorKind::NotADirectory | ErrorKind::IsADirectory => IoError::WrongKind,
        ErrorKind::PermissionDenied => IoError::PermissionDenied,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => IoError::NoSpace,
        ErrorKind::ReadOnlyFilesystem => IoError::ReadOnly,
        ErrorKind::InvalidFilename => IoError::BadName,
        ErrorKind::ResourceBusy => IoError::Busy,
        _ if Errno::from_io_error(&error) == Some(Errno::ILSEQ) => IoError::BadName,
        _ if Errno::from_io_error(&error) == Some(Errno::LOOP) => IoError::WrongKind,
        _ => IoError::Other(error.to_string()),
    }
}
