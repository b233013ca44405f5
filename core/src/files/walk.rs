//! Listing a directory tree, many directories at a time.

use alloc::{collections::VecDeque, vec::Vec};

use super::{FileError, GITIGNORE, GITIGNORE_BYTES, Ignore, Rules};
use crate::{
    effect::{IoError, Kind, Place, Stat, ask},
    path::RelPath,
    task::{Context, Window},
};

const DIRECTORIES_PER_BATCH: usize = 64;

/// Whether a walk takes an entry, and enters it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Always,
    UnlessIgnored,
    Never,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub path: RelPath,
    pub stat: Stat,
    pub is_ignored: bool,
}

pub struct Walked {
    /// In ascending order of path.
    pub found: Vec<Found>,
    /// What was seen and not taken.
    pub omitted: Vec<RelPath>,
    /// Directories that went away, or became something else, before they were listed.
    pub vanished: Vec<RelPath>,
    pub ignore: Ignore,
}

impl Walked {
    pub fn nothing(rules: &Rules) -> Self {
        Self { found: Vec::new(), omitted: Vec::new(), vanished: Vec::new(), ignore: Ignore::new(rules) }
    }

    /// Whether it saw nothing at all.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && self.omitted.is_empty()
    }

    pub fn get(&self, path: &[u8]) -> Option<&Found> {
        self.found.binary_search_by(|found| found.path.as_bytes().cmp(path)).ok().map(|at| &self.found[at])
    }
}

pub async fn walk(
    cx: &Context,
    top: &Place,
    rules: &Rules,
    want: impl Fn(&RelPath) -> Want,
) -> Result<Walked, FileError> {
    let mut walked = Walked::nothing(rules);
    let (mut queue, mut window) = (VecDeque::from([(RelPath::default(), false)]), Window::new(cx));
    loop {
        let start = || {
            let count = queue.len().div_ceil(cx.settings().workers).min(DIRECTORIES_PER_BATCH);
            let batch = Vec::from_iter(queue.drain(..count));
            let directories = batch.iter().map(|(path, _)| top.join(path)).collect();
            (count > 0).then(|| (batch, cx.ask(ask::List { directories })))
        };
        let Some((batch, listings)) = window.pull(start).await? else { break };
        for ((directory, is_below_ignored), listing) in batch.into_iter().zip(listings) {
            let mut entries = match listing {
                Err(IoError::NotFound | IoError::WrongKind) if !directory.is_empty() => {
                    walked.vanished.push(directory);
                    continue;
                }
                listing => listing.map_err(|error| FileError::Unreadable(directory.clone(), error))?,
            };
            entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            if rules.gitignore
                && entries.iter().any(|(name, stat)| name == GITIGNORE && stat.kind == Kind::File)
            {
                learn_rules(cx, top, &directory, &mut walked.ignore).await?;
            }
            for (name, stat) in entries {
                let (path, is_directory) = (directory.child(name), stat.kind == Kind::Directory);
                let is_ignored = is_below_ignored || walked.ignore.names(&path, is_directory);
                match (want(&path), is_ignored) {
                    (Want::Never, _) | (Want::UnlessIgnored, true) => walked.omitted.push(path),
                    _ => {
                        queue.extend(is_directory.then(|| (path.clone(), is_ignored)));
                        walked.found.push(Found { path, stat, is_ignored });
                    }
                }
            }
        }
    }
    walked.vanished.sort();
    walked.found.retain(|found| walked.vanished.binary_search(&found.path).is_err());
    walked.found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(walked)
}

async fn learn_rules(
    cx: &Context,
    top: &Place,
    directory: &RelPath,
    ignore: &mut Ignore,
) -> Result<(), FileError> {
    let path = directory.child(GITIGNORE);
    match cx.read_file(&top.join(&path), GITIGNORE_BYTES + 1).await {
        Ok(Some(text)) if text.len() > GITIGNORE_BYTES => return Err(FileError::RulesTooLarge(path)),
        Ok(text) => ignore.set_file(directory.clone(), &text.unwrap_or_default()),
        Err(error) => return Err(FileError::Unreadable(path, error)),
    }
    Ok(())
}
