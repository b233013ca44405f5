//! Random edits of a small project.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::client::files_below;

/// Some names are a file's at one time and a directory's at another.
const PATHS: [&str; 12] = ["a", "b", "c", "d", "d/e", "d/f", "d/g/h", "i/j", "i/k", "l", "l/m", "n o"];

pub struct Editor {
    pub random: Rng,
    top: PathBuf,
    lines_written: u64,
}

impl Editor {
    pub fn new(seed: u64, top: PathBuf) -> Self {
        Self { random: Rng::with_seed(seed), top, lines_written: 0 }
    }

    /// Most are unique, some repeat as in code, and a few are not UTF-8.
    fn lines(&mut self, count: usize) -> Vec<Vec<u8>> {
        let line = |_| {
            self.lines_written += 1;
            match self.random.u8(..20) {
                0 => b"}\n".into(),
                1 => b"\n".into(),
                2 => [b"caf\xe9 ", format!("{}\r\n", self.lines_written).as_bytes()].concat(),
                _ => format!("line {} is {}\n", self.lines_written, self.random.u64(..)).into(),
            }
        };
        (0..count).map(line).collect()
    }

    /// A path where nothing is, with its directory made.
    fn free_path(&mut self) -> Option<PathBuf> {
        let path = self.top.join(self.random.choice(PATHS)?);
        let is_free = path.symlink_metadata().is_err() && !path.ancestors().any(Path::is_symlink);
        (is_free && fs::create_dir_all(path.parent()?).is_ok()).then_some(path)
    }

    pub fn create(&mut self) -> Result<Vec<PathBuf>> {
        let Some(path) = self.free_path() else { return Ok(Vec::new()) };
        match self.random.u8(..12) {
            0 => symlink(format!("nowhere{}", self.random.u8(..3)), &path)?,
            1 => fs::write(&path, [&[0][..], &self.lines(3).concat()].concat())?,
            _ => fs::write(&path, self.lines(40).concat())?,
        }
        Ok(vec![path])
    }

    /// Returns the paths that it has changed.
    pub fn edit(&mut self) -> Result<Vec<PathBuf>> {
        let Some(file) = self.random.choice(files_below(&self.top)?) else { return self.create() };
        match self.random.u8(..20) {
            0..3 => return self.create(),
            3 | 4 => fs::remove_file(&file)?,
            5 | 6 => {
                let Some(new) = self.free_path() else { return Ok(Vec::new()) };
                fs::rename(&file, &new)?;
                return Ok(vec![file, new]);
            }
            7 if file.parent() != Some(&self.top) => {
                let directory = file.parent().context("a file has a directory")?;
                fs::remove_dir_all(directory)?;
                return Ok(vec![directory.into()]);
            }
            _ if file.is_symlink() => fs::remove_file(&file)?,
            8 => fs::set_permissions(
                &file,
                PermissionsExt::from_mode(file.metadata()?.permissions().mode() ^ 0o111),
            )?,
            _ => {
                let mut lines =
                    Vec::from_iter(fs::read(&file)?.split_inclusive(|byte| *byte == b'\n').map(Vec::from));
                let (start, added) = (self.random.usize(..=lines.len()), self.random.usize(..3));
                let end = lines.len().min(start + self.random.usize(..3));
                lines.splice(start..end, self.lines(added));
                fs::write(&file, lines.concat())?;
            }
        }
        Ok(vec![file])
    }
}
