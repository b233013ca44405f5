//! Listing a directory tree as a stream, alone or beside a stored tree.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, VecDeque},
    vec::Vec,
};

use super::{FileError, GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, Spellings, spelling::Aliases};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Place, Stat, ask},
        hash::Hash,
        path::RelPath,
        task::{Context, Pending},
    },
    snapshot::tree::{Descent, Entry, Expansion, Next, Node, Selection, TreeRequest},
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

/// An entry of the directory that the stored tree lacks.
pub struct Extra<'a> {
    /// In the stored tree's spelling.
    pub path: &'a RelPath,
    /// Whether the stored tree has a file or link in place of a directory above it.
    pub is_displaced: bool,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub path: RelPath,
    pub stat: Stat,
}

/// What the directory has at a path.
#[derive(Clone, Debug)]
pub enum Presence {
    Absent,
    /// Something that is not wanted.
    Omitted,
    Found(Stat),
    /// A directory that was found, and then went away before it was listed. It comes in place of its entries.
    Vanished,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// As the directory spells it.
    pub path: RelPath,
    pub presence: Presence,
    pub stored: Option<Node>,
}

impl Seen {
    pub fn stat(&self) -> Option<&Stat> {
        match &self.presence {
            Presence::Found(stat) => Some(stat),
            Presence::Absent | Presence::Omitted | Presence::Vanished => None,
        }
    }
}

impl AsRef<RelPath> for Seen {
    fn as_ref(&self) -> &RelPath {
        &self.path
    }
}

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
    is_displaced: bool,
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
    want: Box<dyn Fn(Extra) -> Want + 'a>,
    stored: Option<(Packs, Expansion)>,
    selection: Selection,
    descent: Descent<Seen, Directory>,
    requests: VecDeque<Request>,
    listed_early: BTreeMap<RelPath, IoResult<Names>>,
    /// With the `.gitignore` files that the walk has come by.
    pub ignore: Ignore,
    /// `None` unless the volume is asked which names are the same.
    pub aliases: Option<Aliases>,
    has_ended: bool,
}

impl<'a> Walk<'a> {
    /// All that `rules` do not leave out.
    pub fn new(cx: &Context, top: Place, rules: &Rules) -> Self {
        let root = Directory { is_on_disk: true, ..Directory::default() };
        Self {
            cx: cx.clone(),
            top,
            want: Box::new(|_| Want::UnlessIgnored),
            stored: None,
            selection: Selection::default(),
            descent: Descent::into_directory(&RelPath::default(), root),
            requests: VecDeque::new(),
            listed_early: BTreeMap::new(),
            ignore: Ignore::new(rules),
            aliases: None,
            has_ended: false,
        }
    }

    /// Just these entries, which ascend by path.
    pub fn of(cx: &Context, top: Place, found: Vec<Found>) -> Self {
        let seen =
            |Found { path, stat }| (Seen { path, presence: Presence::Found(stat), stored: None }, None);
        let descent = Descent::over(found.into_iter().map(seen).collect());
        Self { descent, ..Self::new(cx, top, &Rules::default()) }
    }

    /// It also takes every selected path that the tree has, whatever the rules say.
    pub fn beside(self, tree: Beside, exists: bool, want: impl Fn(Extra) -> Want + 'a) -> Self {
        let root = Directory { is_on_disk: exists, tree: Some(tree.root), ..Directory::default() };
        Self {
            want: Box::new(want),
            stored: Some((tree.packs, Expansion::new(tree.root, tree.vouched_entries))),
            selection: tree.selection,
            descent: Descent::into_directory(&RelPath::default(), root),
            ..self
        }
    }

    /// It pairs names that the volume takes for the same, and notes them in [`Self::aliases`].
    pub fn finding_aliases(self) -> Self {
        Self { aliases: Some(Aliases::default()), ..self }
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
        let Some(deep_from) = self.cx.tuning().lists_below_from else { return Ok(()) };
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
        for (directory, listing) in directories {
            let (mut names, has_vanished) = match listing.or_else(|| listings.next()) {
                Some(Ok(names)) => (names, false),
                Some(Err(IoError::NotFound | IoError::WrongKind)) | None if !directory.path.is_empty() => {
                    (Vec::new(), true)
                }
                failed => {
                    let error = failed.and_then(Result::err).unwrap_or(IoError::NotFound);
                    return Err(FileError::Unreadable(directory.path, error));
                }
            };
            names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            // A name that is removed and made again during a listing can be in it twice.
            names.dedup_by(|a, b| a.0 == b.0);
            let mut stored = directory.tree.and_then(|_| trees.next()).unwrap_or_default();
            stored.retain(|entry| self.with_saved_spelling(&entry.path, |path| self.selection.touches(path)));
            levels.push(Level { path: directory.path.clone(), names, stored });
            parents.push((directory, has_vanished));
        }
        self.learn_rules(&levels).await?;
        if let Some(aliases) = &mut self.aliases {
            aliases.resolve(&self.cx, &self.top, &mut levels).await?;
        }
        for (level, (directory, has_vanished)) in levels.into_iter().zip(parents) {
            let mut entries = Vec::with_capacity(level.names.len());
            if has_vanished {
                entries.push((
                    Seen { path: level.path.clone(), presence: Presence::Vanished, stored: None },
                    None,
                ));
            }
            self.pair(&directory, level, &mut entries);
            self.descent.supply(&directory.path, entries);
        }
        Ok(())
    }

    fn with_saved_spelling<T>(&self, path: &RelPath, look: impl FnOnce(&RelPath) -> T) -> T {
        match self.spellings() {
            Some(spellings) => look(&spellings.respell(path)),
            None => look(path),
        }
    }

    async fn learn_rules(&mut self, levels: &[Level]) -> Result<(), FileError> {
        if !self.ignore.honours_gitignore {
            return Ok(());
        }
        let has_rules = |level: &&Level| {
            level.names.iter().any(|(name, stat)| name == GITIGNORE && stat.kind == Kind::File)
        };
        let paths = Vec::from_iter(levels.iter().filter(has_rules).map(|level| level.path.child(GITIGNORE)));
        if paths.is_empty() {
            return Ok(());
        }
        let spans = paths.iter().map(|path| self.top.join(path).span(0, GITIGNORE_BYTES + 1)).collect();
        for (path, text) in paths.into_iter().zip(self.cx.ask(ask::Read { spans }).await?) {
            match text {
                Ok(text) if text.bytes.len() > GITIGNORE_BYTES => return Err(FileError::RulesTooLarge(path)),
                Ok(text) => self.ignore.set_file(path.parent(), &text.bytes),
                Err(IoError::NotFound) => {}
                Err(error) => return Err(FileError::Unreadable(path, error)),
            }
        }
        Ok(())
    }

    fn pair(&self, parent: &Directory, level: Level, entries: &mut Vec<(Seen, Option<Directory>)>) {
        let mut stored = level.stored.into_iter().peekable();
        for (name, stat) in level.names {
            let path = level.path.child(name);
            while let Some(Entry { path, node }) = stored.next_if(|entry| entry.path < path) {
                entries.push(self.judge(parent, path, None, Some(node)));
            }
            let node = stored.next_if(|entry| entry.path == path).map(|entry| entry.node);
            entries.push(self.judge(parent, path, Some(stat), node));
        }
        entries.extend(stored.map(|Entry { path, node }| self.judge(parent, path, None, Some(node))));
    }

    fn judge(
        &self,
        parent: &Directory,
        path: RelPath,
        stat: Option<Stat>,
        stored: Option<Node>,
    ) -> (Seen, Option<Directory>) {
        let is_directory = stat.as_ref().is_some_and(|stat| stat.kind == Kind::Directory);
        let is_ignored = stat.is_some() && (parent.is_ignored || self.ignore.names(&path, is_directory));
        let want = |path: &RelPath| match self.selection.touches(path) {
            true => (self.want)(Extra { path, is_displaced: parent.is_displaced }),
            false => Want::Never,
        };
        let want = if stored.is_some() { Want::Always } else { self.with_saved_spelling(&path, want) };
        let is_taken = want == Want::Always || want == Want::UnlessIgnored && !is_ignored;
        let (is_on_disk, tree) = (is_directory && is_taken, stored.as_ref().and_then(Node::tree));
        let is_displaced = parent.is_displaced || stored.is_some() && tree.is_none();
        let directory = (is_on_disk || tree.is_some()).then(|| Directory {
            path: path.clone(),
            is_on_disk,
            tree,
            is_ignored,
            is_displaced,
        });
        let presence = match stat {
            Some(stat) if is_taken => Presence::Found(stat),
            Some(_) => Presence::Omitted,
            None => Presence::Absent,
        };
        (Seen { path, presence, stored }, directory)
    }
}
