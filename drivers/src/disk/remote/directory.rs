//! A plain directory as a remote.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use bytes::Bytes;
use cairn_core::{
    RelPath,
    effect::{IoResult, Piece, Span, Stat},
    internal::PARTIAL_SUFFIX,
};

use super::{IfTaken, Objects, stat};
use crate::disk::{Listing, io_error};

pub struct Directory(pub PathBuf);

fn stat_of(metadata: &Metadata) -> Stat {
    stat(metadata.len(), metadata.mtime().saturating_mul(1_000_000_000))
}

/// With those above it, durably.
fn make_directory(directory: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else { return Ok(()) };
    make_directory(parent)?;
    fs::create_dir_all(directory)?;
    File::open(parent)?.sync_all()
}

impl Directory {
    fn path(&self, path: &RelPath) -> PathBuf {
        self.0.join(OsStr::from_bytes(path.as_bytes()))
    }

    fn read_span(&self, span: &Span) -> io::Result<Piece> {
        let mut file = File::open(self.path(&span.place.path))?;
        let stamp = stat_of(&file.metadata()?).stamp;
        let mut bytes = Vec::with_capacity(span.length.min(stamp.size as usize));
        file.seek(SeekFrom::Start(span.offset))?;
        file.take(span.length as u64).read_to_end(&mut bytes)?;
        Ok(Piece { bytes: bytes.into(), stamp })
    }

    fn write(&self, path: &RelPath, pieces: &[Bytes], taken: IfTaken) -> io::Result<()> {
        let path = self.path(path);
        let directory = path.parent().unwrap_or(&self.0);
        make_directory(directory)?;
        // Others share the directory, so the umask decides who may read.
        let mut partial = tempfile::Builder::new()
            .suffix(PARTIAL_SUFFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory)?;
        pieces.iter().try_for_each(|piece| partial.as_file_mut().write_all(piece))?;
        partial.as_file().sync_all()?;
        match taken {
            IfTaken::Replace => partial.persist(&path)?,
            IfTaken::Fail => partial.persist_noclobber(&path)?,
        };
        File::open(directory)?.sync_all()
    }
}

impl Objects for Directory {
    fn names(&self, directory: &RelPath) -> IoResult<Vec<Vec<u8>>> {
        let entries = fs::read_dir(self.path(directory)).map_err(io_error)?;
        entries.map(|entry| Ok(entry.map_err(io_error)?.file_name().into_vec())).collect()
    }

    fn list(&self, directory: &RelPath) -> IoResult<Listing> {
        let mut listing = Listing::new();
        for name in self.names(directory)? {
            match fs::metadata(self.path(directory).join(OsStr::from_bytes(&name))) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                metadata => listing.push((name, stat_of(&metadata.map_err(io_error)?))),
            }
        }
        Ok(listing)
    }

    fn inspect(&self, path: &RelPath) -> IoResult<Stat> {
        fs::metadata(self.path(path)).map(|metadata| stat_of(&metadata)).map_err(io_error)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        spans.iter().map(|span| self.read_span(span).map_err(io_error)).collect()
    }

    fn put(&self, path: &RelPath, pieces: &[Bytes], taken: IfTaken) -> IoResult<()> {
        self.write(path, pieces, taken).map_err(io_error)
    }

    fn remove(&self, path: &RelPath) -> IoResult<()> {
        match fs::remove_file(self.path(path)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error(error)),
            _ => Ok(()),
        }
    }
}
