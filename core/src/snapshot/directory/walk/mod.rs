//! Listing a directory tree as a stream, alone or beside a stored tree.

mod choice;
mod seen;

use alloc::{
    boxed::Box,
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    vec::Vec,
};

use self::choice::{Tracking, WorkTree};
pub use self::{
    choice::Extras,
    seen::{Found, GitStatus, Presence, Seen, SkipReason, Skipped},
};
use super::{FileError, Ignore, MetRules, Rules, Spellings, history::is_history, spelling::Aliases};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Place, Stat, ask},
        hash::Hash,
        path::RelPath,
        task::{Context, Pending},
    },
    git::Standing,
    snapshot::tree::{Descent, Entry, Expansion, Next, Selection, TreeRequest},
    store::pack::Packs,
};

const BATCH_ENTRIES: usize = 1024;

/// With so few directories left to list, a deep walk has the driver go on below them.
const NARROW_DIRECTORIES: usize = 4;

/// Whether a walk takes an entry that the stored tree lacks, and enters it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Always,
    UnlessIgnored,
    Never,
}

/// It is given a path in the stored tree's spelling, and whether that tree has a file or link in place of a directory
/// above it.
type Wants<'a> = Box<dyn Fn(&RelPath, bool) -> Want + 'a>;

/// The tree that a walk is set beside.
pub struct Beside {
    pub packs: Packs,
    pub root: Hash,
    pub vouched_entries: u64,
    pub selection: Selection,
}

#[derive(Default)]
struct Directory {
    path: RelPath,
    is_on_disk: bool,
    tree: Option<Hash>,
    is_ignored: bool,
    /// Whether all that git ignores in it can be made again.
    is_rebuildable: bool,
    is_displaced: bool,
    standing: Standing,
    work_tree: Option<Rc<WorkTree>>,
    unlisted: Option<SkipReason>,
}

pub(super) type Names = Vec<(Vec<u8>, Stat)>;

struct Request {
    /// Each with its listing, if that is there already.
    directories: Vec<(Directory, Option<IoResult<Names>>)>,
    listings: Option<Pending<Vec<IoResult<Names>>>>,
    trees: Option<TreeRequest>,
}

/// One directory's two sides.
pub(super) struct Level {
    pub path: RelPath,
    pub names: Names,
    pub stored: Vec<Entry>,
}

pub struct Walk<'a> {
    cx: Context,
    pub top: Place,
    want: Wants<'a>,
    stored: Option<(Packs, Expansion)>,
    selection: Selection,
    descent: Descent<Seen, Directory>,
    requests: VecDeque<Request>,
    listed_early: BTreeMap<RelPath, IoResult<Names>>,
    /// With the `.gitignore` files that the walk has come by.
    pub ignore: Ignore,
    /// `None` unless the volume is asked which names are the same.
    pub aliases: Option<Aliases>,
    /// The directories below the top that it has found to hold a repository's history.
    pub histories: BTreeSet<RelPath>,
    tracking: Option<Tracking>,
    /// Whether what cannot be read is reported in the stream. Otherwise it ends the walk.
    pub(super) is_tolerant: bool,
    avoids_git: bool,
    extras: Option<Extras>,
    has_ended: bool,
}

impl<'a> Walk<'a> {
    /// All that `rules` do not leave out.
    pub fn new(cx: &Context, top: Place, rules: &Rules) -> Self {
        let ignore = Ignore::new(rules);
        let root =
            Directory { is_on_disk: true, is_ignored: ignore.leaves_out_top(), ..Directory::default() };
        Self {
            cx: cx.clone(),
            top,
            want: Box::new(|_, _| Want::UnlessIgnored),
            stored: None,
            selection: Selection::default(),
            descent: Descent::into_directory(&RelPath::default(), root),
            requests: VecDeque::new(),
            listed_early: BTreeMap::new(),
            ignore,
            aliases: None,
            histories: BTreeSet::new(),
            tracking: None,
            is_tolerant: false,
            avoids_git: false,
            extras: None,
            has_ended: false,
        }
    }

    /// Just these entries, which ascend by path.
    pub fn of(cx: &Context, top: Place, found: Vec<Found>) -> Self {
        let seen = |Found { path, stat }| (Seen::new(path, Presence::Found(stat), None), None);
        let descent = Descent::over(found.into_iter().map(seen).collect());
        Self { descent, ..Self::new(cx, top, &Rules::default()) }
    }

    /// It also takes every selected path that the tree has, whatever the rules say.
    pub fn beside(mut self, tree: Beside, exists: bool, want: impl Fn(&RelPath, bool) -> Want + 'a) -> Self {
        if let Some(root) = self.descent.first_unread() {
            (root.is_on_disk, root.tree) = (exists, Some(tree.root));
        }
        Self {
            want: Box::new(want),
            stored: Some((tree.packs, Expansion::new(tree.root, tree.vouched_entries))),
            selection: tree.selection,
            ..self
        }
    }

    /// It omits all but these paths, and the directories above them.
    pub fn only(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// It also takes what git ignores, unless that can be made again.
    pub fn taking(self, extras: Extras) -> Self {
        Self { extras: Some(extras), ..self }
    }

    /// It pairs names that the volume takes for the same, and notes them in [`Self::aliases`].
    pub fn finding_aliases(self) -> Self {
        Self { aliases: Some(Aliases::default()), ..self }
    }

    /// It goes on past what it cannot read below its top.
    pub fn tolerant(self) -> Self {
        Self { is_tolerant: true, ..self }
    }

    /// A `.git` that both sides have is omitted, with all that the tree has in it.
    pub fn avoiding_git(self, avoids_git: bool) -> Self {
        Self { avoids_git, ..self }
    }

    pub fn into_met_rules(self) -> MetRules {
        self.tracking.map(|tracking| tracking.met).unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn spellings(&self) -> Option<&Spellings> {
        self.aliases.as_ref().map(|aliases| &aliases.as_saved)
    }

    pub async fn next_batch(&mut self) -> Result<Option<Vec<Seen>>, FileError> {
        let mut batch = Vec::new();
        while batch.len() < self.cx.tuning().batch(BATCH_ENTRIES) && !self.has_ended {
            match self.descent.next() {
                Next::Entry(seen) => batch.push(seen),
                Next::End => self.has_ended = true,
                Next::Blocked => {
                    self.start_requests().await?;
                    if let Some(request) = self.requests.pop_front() {
                        self.finish(request).await?;
                    }
                    self.start_requests().await?;
                }
            }
        }
        Ok((!batch.is_empty()).then_some(batch))
    }

    /// The regular files, for a caller whose result is that large anyway.
    pub async fn files(mut self) -> Result<Vec<Found>, FileError> {
        let mut files = Vec::new();
        while let Some(batch) = self.next_batch().await? {
            for Seen { path, presence, .. } in batch {
                if let Presence::Found(stat @ Stat { kind: Kind::File, .. }) = presence {
                    files.push(Found { path, stat });
                }
            }
        }
        Ok(files)
    }

    async fn start_requests(&mut self) -> IoResult<()> {
        let workers = self.cx.settings().workers;
        while self.requests.len() < 2 * workers {
            let readers = if self.listed_early.is_empty() { workers } else { 1 };
            let batch = self.descent.take_batch(readers);
            if batch.is_empty() {
                break;
            }
            let request = self.start(batch).await?;
            self.requests.push_back(request);
        }
        Ok(())
    }

    async fn start(&mut self, batch: Vec<Directory>) -> IoResult<Request> {
        let mut trees = None;
        if let Some((packs, _)) = &self.stored {
            let wanted = batch.iter().filter_map(|directory| Some((directory.path.clone(), directory.tree?)));
            trees = Some(TreeRequest::start(packs, wanted.collect()).await?);
        }
        self.list_early_if_deep(&batch).await?;
        let (mut directories, mut unlisted) = (Vec::new(), Vec::new());
        for directory in batch {
            let listing = if directory.is_on_disk {
                self.listed_early.remove(&directory.path)
            } else {
                Some(Ok(Vec::new()))
            };
            if listing.is_none() {
                unlisted.push(self.top.join(&directory.path));
            }
            directories.push((directory, listing));
        }
        let listings = (!unlisted.is_empty()).then(|| self.cx.ask(ask::List { directories: unlisted }));
        Ok(Request { directories, listings, trees })
    }

    /// Each effect finds its way down from the top anew, so one for each level would make a deep tree cost the square
    /// of its depth.
    async fn list_early_if_deep(&mut self, batch: &[Directory]) -> IoResult<()> {
        let deep_from = self.cx.tuning().lists_below_from;
        let is_due = |directory: &&Directory| {
            directory.is_on_disk
                && !self.listed_early.contains_key(&directory.path)
                && directory.path.names().nth(deep_from).is_some()
        };
        let directories = Vec::from_iter(batch.iter().filter(is_due).map(|deep| self.top.join(&deep.path)));
        if !directories.is_empty() && batch.len() <= NARROW_DIRECTORIES {
            let most_entries = self.cx.tuning().batch(2 * BATCH_ENTRIES);
            let listings = self.cx.ask(ask::ListBelow { directories, most_entries }).await?;
            let below_top =
                |(place, listing): (Place, _)| Some((place.path.strip_prefix(&self.top.path)?, listing));
            self.listed_early = listings.into_iter().filter_map(below_top).collect();
        }
        Ok(())
    }

    async fn finish(&mut self, Request { directories, listings, trees }: Request) -> Result<(), FileError> {
        let mut trees = match trees.zip(self.stored.as_mut()) {
            Some((trees, (_, expansion))) => trees.finish(expansion).await?.into_iter(),
            None => Default::default(),
        };
        let mut listings = match listings {
            Some(listings) => listings.await?.into_iter(),
            None => Default::default(),
        };
        let (mut levels, mut parents) = (Vec::new(), Vec::new());
        for (mut directory, listing) in directories {
            let listing = listing.or_else(|| listings.next()).unwrap_or(Err(IoError::NotFound));
            let mut names = listing.or_else(|error| {
                directory.unlisted = Some(self.excuse(&directory.path, error)?);
                Ok::<_, FileError>(Vec::new())
            })?;
            names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            // A name that is removed and made again during a listing can be in it twice.
            names.dedup_by(|a, b| a.0 == b.0);
            let mut stored = directory.tree.and_then(|_| trees.next()).unwrap_or_default();
            let is_selected =
                |entry: &Entry| self.with_saved_spelling(&entry.path, |at| self.selection.touches(at));
            stored.retain(|entry| directory.unlisted != Some(SkipReason::Unreadable) && is_selected(entry));
            levels.push(Level { path: directory.path.clone(), names, stored });
            parents.push(directory);
        }
        let histories = levels.iter().filter(|level| !level.path.is_empty() && is_history(level));
        self.histories.extend(histories.map(|level| level.path.clone()));
        self.learn_rules(&mut parents, &levels).await?;
        if let Some(aliases) = &mut self.aliases {
            aliases.resolve(&self.cx, &self.top, &mut levels).await?;
        }
        for (level, directory) in levels.into_iter().zip(parents) {
            let entries = self.pair(&directory, level);
            self.descent.supply(&directory.path, entries);
        }
        Ok(())
    }

    /// Why the walk can go on without `path`, if it can.
    pub(super) fn excuse(&self, path: &RelPath, error: IoError) -> Result<SkipReason, FileError> {
        match error {
            error if path.is_empty() => Err(FileError::TopUnreadable(error)),
            IoError::NotFound | IoError::WrongKind => Ok(SkipReason::Vanished),
            IoError::PermissionDenied | IoError::Other(_) if self.is_tolerant => Ok(SkipReason::Unreadable),
            error => Err(FileError::Unreadable(path.clone(), error)),
        }
    }

    fn with_saved_spelling<T>(&self, path: &RelPath, look: impl FnOnce(&RelPath) -> T) -> T {
        match self.spellings() {
            Some(spellings) => look(&spellings.respell(path)),
            None => look(path),
        }
    }
}
