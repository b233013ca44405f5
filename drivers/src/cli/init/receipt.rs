//! What `init` found that was empty, or that looks like its own work. Without this, `init --remove` could not tell an
//! empty file that was there before from one that it has just emptied. Most projects need none.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::cli::{Result, about, config, files};

/// For one file or directory: which part of it was there, and its text.
pub type Originals = BTreeMap<String, String>;

/// The part that stands for all of a file or directory.
pub const WHOLE: &str = "whole";
/// The person's own entry for cairn's server.
pub const SERVER: &str = "server";

pub struct Receipt {
    file: PathBuf,
    stored: BTreeMap<PathBuf, Originals>,
    paths: BTreeMap<PathBuf, Originals>,
}

impl Receipt {
    /// `top` is that of a project, or empty for the account's files.
    pub fn load(top: &str) -> Result<Self> {
        let directory = config::directory().ok_or("there is no home directory; set HOME")?.join("init");
        let file = directory.join(format!("{}.json", &blake3::hash(top.as_bytes()).to_hex()[..24]));
        let text = files::read(&file)?;
        let stored: BTreeMap<_, _> =
            serde_json::from_str(text.as_deref().unwrap_or("{}")).map_err(about(&file))?;
        Ok(Self { file, paths: stored.clone(), stored })
    }

    pub fn of(&mut self, path: &Path) -> &mut Originals {
        self.paths.entry(path.into()).or_default()
    }

    pub fn store(&mut self) -> Result {
        self.paths.retain(|_, originals| !originals.is_empty());
        if self.paths == self.stored {
            return Ok(());
        }
        if !self.paths.is_empty() {
            return files::replace(&self.file, &serde_json::to_string_pretty(&self.paths)?, files::PRIVATE);
        }
        fs::remove_file(&self.file).map_err(about(&self.file))?;
        // These stay if they hold anything else.
        let _ = self.file.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
        Ok(())
    }
}
