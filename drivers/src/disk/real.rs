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
    Base, Change, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stamp, Stat, Stopped,
};
use rustix::{
    buffer::spare_capacity,
    fs::{self, AtFlags, Dir, FileType, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{
    Disk, Listing, LockGuard, apply_each,
    walker::{PASS_THROUGH, Walker},
};

pub struct RealDisk {
    pub(super) store: PathBuf,
    pub(super) temp: PathBuf,
    /// Opened once, so that nothing done to their paths later can lead elsewhere.
    pub(super) roots: Vec<OwnedFd>,
}

impl RealDisk {
    pub fn new(store: PathBuf, temp: PathBuf, roots: &[PathBuf]) -> io::Result<Self> {
        let roots =
            roots.iter().map(|root| fs::open(root, PASS_THROUGH, Mode::empty())).collect::<Result<_, _>>()?;
        Ok(Self { store, temp, roots })
    }

    fn each<I, T>(&self, items: &[I], visit: impl Fn(&mut Walker, &I) -> io::Result<T>) -> Vec<IoResult<T>> {
        let mut walker = Walker::new(self);
        items.iter().map(|item| visit(&mut walker, item).map_err(io_error)).collect()
    }

    fn change(&self, walker: &mut Walker, change: &Change) -> io::Result<()> {
        let bits = |mode: &u16| Mode::from_raw_mode((*mode).into());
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
            Change::Replace { from, to } => rename(walker, from, to, RenameFlags::empty()),
            Change::Rename { from, to } => rename(walker, from, to, RenameFlags::NOREPLACE),
            Change::Remove { place } => remove(walker, place, AtFlags::empty()),
            Change::RemoveDirectory { place } => remove(walker, place, AtFlags::REMOVEDIR),
            Change::Sync { places } => sync(walker, places),
            other => unreachable!("{other:?} is newer than this driver"),
        }
    }
}

impl Disk for RealDisk {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.each(directories, |walker, place| Ok(names(walker, place)?.1))
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.each(directories, |walker, place| {
            let (directory, names) = names(walker, place)?;
            let mut listing = Vec::with_capacity(names.len());
            for name in names {
                match status(directory.fd()?, &name) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    stat => listing.push((name, stat?)),
                }
            }
            Ok(listing)
        })
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.each(places, |walker, place| {
            walker.to(place).and_then(|(directory, name)| status(directory, name))
        })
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
                if rustix::io::retry_on_intr(|| rustix::io::pread(&file, spare_capacity(&mut bytes), at))?
                    == 0
                {
                    break;
                }
            }
            Ok(Piece { bytes: bytes.into(), stamp: stamp(&fs::fstat(&file)?) })
        })
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        let mut walker = Walker::new(self);
        apply_each(changes, |change| self.change(&mut walker, change).map_err(io_error))
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        let file = File::from(
            Walker::new(self).open(place, OFlags::RDONLY | OFlags::CREATE, 0o600).map_err(io_error)?,
        );
        match if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() } {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(io_error(error)),
        }
    }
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

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn stamp(stat: &fs::Stat) -> Stamp {
    let nanoseconds = |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
    Stamp {
        size: stat.st_size as u64,
        inode: stat.st_ino as u64,
        modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}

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

fn rename(walker: &mut Walker, from: &Place, to: &Place, flags: RenameFlags) -> io::Result<()> {
    let (source, old_name) = walker.to(from)?;
    let source = source.try_clone_to_owned()?;
    let (target, new_name) = walker.to(to)?;
    match fs::renameat_with(&source, old_name, target, new_name, flags) {
        // NFS and some FUSE file systems lack the flag.
        Err(Errno::INVAL) if !flags.is_empty() => match status(target, new_name) {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => Ok(fs::renameat(&source, old_name, target, new_name)?),
        },
        renamed => Ok(renamed?),
    }
}

fn remove(walker: &mut Walker, place: &Place, flags: AtFlags) -> io::Result<()> {
    match walker.to(place).and_then(|(directory, name)| Ok(fs::unlinkat(directory, name, flags)?)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn sync(walker: &mut Walker, places: &[Place]) -> io::Result<()> {
    // One flush of the file system costs about as much as this many of single files.
    #[cfg(target_os = "linux")]
    if places.len() > 8 {
        let mut devices = std::collections::BTreeSet::new();
        for place in places {
            let (directory, name) = walker.to(place)?;
            if devices.insert(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.st_dev) {
                fs::syncfs(walker.open(place, OFlags::RDONLY, 0)?)?;
            }
        }
        return Ok(());
    }
    places.iter().try_for_each(|place| File::from(walker.open(place, OFlags::RDONLY, 0)?).sync_all())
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
        _ if Errno::from_io_error(&error) == Some(Errno::LOOP) => IoError::WrongKind,
        _ => IoError::Other(error.to_string()),
    }
}
