//! Reading and replacing files of settings.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use super::{Result, about};

/// Modes for a new file, before the umask.
pub const PRIVATE: u32 = 0o600;
pub const SHARED: u32 = 0o666;

/// `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(about(path)("it is not UTF-8; save it in that encoding"))
        }
        text => text.map(Some).map_err(about(path)),
    }
}

/// In one step. A file that is there keeps its mode, and a dotfile manager's symlink stays one.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result {
    let path = path.canonicalize().unwrap_or(path.into());
    let write = || -> io::Result<()> {
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        let mut new =
            tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
        if let Ok(old) = fs::metadata(&path) {
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        Ok(new.persist(&path).map(drop)?)
    };
    write().map_err(about(&path))
}
