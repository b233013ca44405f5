//! What git commands change, apart from the index and the objects: refs, stashes, an operation under way, and settings.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Checkout, GitHead, Plumbing, Result,
    checkout::{PACKED_REFS_BYTES, commit},
    files::unless_absent,
};
use crate::engine::{
    effect::{IoResult, Kind, Place, Stamp, Stat, ask},
    grants::anywhere,
    hash::Hash,
    limits::GIT_FILE_BYTES,
    path::{RelPath, spell},
    task::Context,
};
use crate::store::pages::read_cached;

pub const HEAD: &[u8] = b"HEAD";
pub(super) const STASH: &str = "refs/stash";
const STASH_LOG: &str = "logs/refs/stash";

/// The refs of a merge, rebase, cherry-pick, revert or bisect that is under way. A reftable holds these too.
const OPERATION_REFS: &str =
    "CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD MERGE_AUTOSTASH BISECT_HEAD BISECT_EXPECTED_REV";
/// Its other files and directories.
const OPERATION_FILES: &str = "MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_RR SQUASH_MSG rebase-merge rebase-apply sequencer \
    BISECT_START BISECT_LOG BISECT_NAMES BISECT_TERMS";
/// The files of settings that all the worktrees share.
const SHARED_SETTINGS: &str = "config hooks info/exclude info/attributes";
/// The files of settings that each worktree has.
const OWN_SETTINGS: &str = "config.worktree info/sparse-checkout";
/// The other files whose stamps show a change: first the shared ones, then each worktree's.
const SHARED_REFS: &str = "packed-refs reftable/tables.list refs description";
const OWN_REFS: &str = "HEAD reftable/tables.list refs index";

/// Whether `name` is one of `names`, or lies below one.
pub(super) fn is_among(names: &str, name: &RelPath) -> bool {
    names.split_whitespace().any(|it| name.ancestors_and_self().any(|above| above == it.as_bytes()))
}

/// Whether a ref or a file belongs to a merge or the like that is under way.
pub fn is_of_operation(name: &RelPath) -> bool {
    is_among(OPERATION_REFS, name) || is_among(OPERATION_FILES, name)
}

pub(super) fn is_setting(name: &RelPath) -> bool {
    is_among(SHARED_SETTINGS, name) || is_among(OWN_SETTINGS, name)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reference {
    Object(String),
    Symbolic(RelPath),
}

impl Reference {
    fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii_end().strip_prefix(b"ref: ") {
            Some(name) => RelPath::new(name).map(Self::Symbolic),
            None => commit(text.trim_ascii_end()).map(Self::Object),
        }
    }

    pub fn object(&self) -> Option<&String> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stash {
    pub commit: String,
    /// `None` once the reflog has expired. Git then no longer lists it, but still has its ref.
    pub message: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GitFile {
    Regular { mode: u16, content: Vec<u8> },
    Symlink(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct References {
    /// With `HEAD`, and without the stashes' own.
    pub refs: BTreeMap<RelPath, Reference>,
    /// Oldest first.
    pub stashes: Vec<Stash>,
    /// By their names in git's directory.
    pub files: BTreeMap<RelPath, GitFile>,
}

impl References {
    /// The ref that is checked out.
    pub fn branch(&self) -> Option<&RelPath> {
        if let Reference::Symbolic(branch) = self.refs.get(HEAD)? { Some(branch) } else { None }
    }

    /// The commit that is checked out.
    pub fn commit(&self) -> Option<&String> {
        self.refs.get(self.branch().map_or(HEAD, RelPath::as_bytes))?.object()
    }

    pub fn head(&self) -> GitHead {
        let branch = self.branch().and_then(|branch| branch.as_bytes().strip_prefix(b"refs/heads/"));
        GitHead { branch: branch.map(spell), commit: self.commit().cloned(), ..GitHead::default() }
    }

    /// Background fetches have refs of their own.
    fn add(&mut self, name: &[u8], value: Option<Reference>) {
        let Some((name, value)) = RelPath::new(name).zip(value) else { return };
        let is_kept = is_among("HEAD refs", &name) || is_among(OPERATION_REFS, &name);
        if is_kept && !is_among("refs/prefetch", &name) {
            self.refs.insert(name, value);
        }
    }

    /// The stashes' ref follows from their list.
    fn with_stashes(mut self, logged: Vec<Stash>) -> Self {
        self.stashes = match self.refs.remove(STASH.as_bytes()) {
            Some(Reference::Object(commit)) if logged.is_empty() => {
                Vec::from([Stash { commit, message: None }])
            }
            Some(_) => logged,
            None => Vec::new(),
        };
        self
    }
}

/// The keys that two maps differ in, each with both its values.
pub fn differing<'a, V: PartialEq>(
    one: &'a BTreeMap<RelPath, V>,
    other: &'a BTreeMap<RelPath, V>,
) -> Vec<(&'a RelPath, Option<&'a V>, Option<&'a V>)> {
    let changed = one.iter().map(|(key, value)| (key, Some(value), other.get(key)));
    let added = other.iter().filter(|(key, _)| !one.contains_key(*key));
    changed.filter(|(_, a, b)| a != b).chain(added.map(|(key, value)| (key, None, Some(value)))).collect()
}

pub fn set<V: Clone>(map: &mut BTreeMap<RelPath, V>, name: &RelPath, value: Option<&V>) {
    match value {
        Some(value) => map.insert(name.clone(), value.clone()),
        None => map.remove(name),
    };
}

/// The status of each file that holds a part of a repository's state.
pub struct Survey {
    /// By their names in git's directory.
    files: BTreeMap<RelPath, (Place, Stat)>,
    /// In a linked worktree, `files` has only the stamp of its own reftable.
    shared_table: Option<Stamp>,
}

impl Checkout {
    /// Where a file of [`References::files`] lies.
    pub(super) fn path_of(&self, name: &RelPath) -> RelPath {
        if is_among(SHARED_SETTINGS, name) { &self.common } else { &self.own }.join(name)
    }

    pub async fn survey(&self, cx: &Context) -> IoResult<Survey> {
        let shared = format!("{SHARED_SETTINGS} {SHARED_REFS} {STASH_LOG}");
        let own = format!("{OWN_SETTINGS} {OWN_REFS} {OPERATION_REFS} {OPERATION_FILES}");
        let mut survey = Survey { files: BTreeMap::new(), shared_table: None };
        if self.own == self.common {
            survey.add(cx, &self.own, &format!("{shared} {own}")).await?;
        } else {
            survey.add(cx, &self.common, &shared).await?;
            survey.files.retain(|name, _| !is_among("refs/bisect refs/worktree refs/rewritten", name));
            survey.shared_table = survey.stamp("reftable/tables.list");
            survey.add(cx, &self.own, &own).await?;
        }
        Ok(survey)
    }

    /// When git last wrote each of its files, and when it made each of the newest entries of `HEAD`'s reflog.
    pub async fn times(&self, cx: &Context) -> IoResult<Vec<(RelPath, Timestamp)>> {
        let files = self.survey(cx).await?.files.into_iter();
        let files = files.map(|(name, (_, stat))| (name, stat.stamp.changed_at()));
        let log = self.end_of_reflog(cx).await?;
        let entries = log.lines().map(|line| {
            let second =
                line.split('\t').next().and_then(|start| start.rsplit(' ').nth(1)?.parse::<i64>().ok());
            (RelPath::default().child("logs/HEAD"), second.and_then(|it| Timestamp::from_second(it).ok()))
        });
        Ok(files.chain(entries).filter_map(|(name, time)| Some((name, time?))).collect())
    }

    /// `top` is that of its work tree.
    pub async fn references(&self, cx: &Context, top: &RelPath, survey: &Survey) -> Result<References> {
        let (mut references, has_table) =
            (References::default(), survey.stamp("reftable/tables.list").is_some());
        let is_file = |name: &RelPath| is_among(OPERATION_FILES, name) || is_setting(name);
        let is_wanted = |(name, (_, stat)): &(&RelPath, &(Place, Stat))| match is_file(name) {
            true => stat.stamp.size <= GIT_FILE_BYTES,
            false => !has_table && !is_among("index description", name),
        };
        let wanted = Vec::from_iter(survey.files.iter().filter(is_wanted));
        let spans = wanted.iter().map(|(_, (place, _))| place.span(0, PACKED_REFS_BYTES)).collect();
        let (mut packed, mut stashes) = (None, Vec::new());
        for ((name, (_, stat)), piece) in wanted.into_iter().zip(cx.ask(ask::Read { spans }).await?) {
            match (&stat.kind, unless_absent(piece.map(|piece| Some(piece.bytes)))?) {
                (Kind::Symlink(target), _) if is_file(name) => {
                    references.files.insert(name.clone(), GitFile::Symlink(target.clone()));
                }
                (_, None) => {}
                (_, Some(content)) if is_file(name) => {
                    let file = GitFile::Regular { mode: stat.mode, content: content.into() };
                    references.files.insert(name.clone(), file);
                }
                (_, Some(lines)) if name.as_bytes() == b"packed-refs" => packed = Some(lines),
                (_, Some(lines)) if is_among(STASH_LOG, name) => stashes = stashes_of_log(&lines),
                (_, Some(value)) => references.add(name.as_bytes(), Reference::parse(&value)),
            }
        }
        for line in packed.unwrap_or_default().split(|byte| *byte == b'\n') {
            let mut words = line.splitn(2, |byte| *byte == b' ');
            if let Some((object, name)) = words.next().zip(words.next())
                && !references.refs.contains_key(name)
            {
                references.add(name, Reference::parse(object));
            }
        }
        if has_table {
            stashes = read_table(&Plumbing::new(cx, top, self), &mut references).await?;
        }
        Ok(references.with_stashes(stashes))
    }
}

/// A line is the old commit, the new one, who and when, a tab, and the message.
fn stashes_of_log(lines: &[u8]) -> Vec<Stash> {
    let stash = |line: &[u8]| {
        let message = line.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default();
        Some(Stash {
            commit: commit(line.split(|byte| *byte == b' ').nth(1)?)?,
            message: Some(message.into()),
        })
    };
    lines.split(|byte| *byte == b'\n').filter_map(stash).collect()
}

/// Returns the stashes.
async fn read_table(git: &Plumbing, references: &mut References) -> Result<Vec<Stash>> {
    let format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
    for line in git.lines(&["for-each-ref", "--include-root-refs", format], Vec::new()).await? {
        let mut words = line.splitn(2, |byte| *byte == b' ');
        let name = words.next().unwrap_or_default();
        references.add(name, words.next().and_then(Reference::parse));
    }
    // It is not listed before its branch has a commit.
    if !references.refs.contains_key(HEAD) {
        let branch = git.lines(&["symbolic-ref", "HEAD"], Vec::new()).await?.concat();
        references.add(HEAD, RelPath::new(&branch).map(Reference::Symbolic));
    }
    if !references.refs.contains_key(STASH.as_bytes()) {
        return Ok(Vec::new());
    }
    let entries = git.reflog(STASH).await?.into_iter().rev();
    Ok(entries.map(|(commit, message)| Stash { commit, message: Some(message) }).collect())
}

impl Survey {
    async fn add(&mut self, cx: &Context, directory: &RelPath, names: &str) -> IoResult<()> {
        let Some(top) = anywhere(cx, directory) else { return Ok(()) };
        let places =
            Vec::from_iter(BTreeSet::from_iter(names.split_whitespace().map(|name| top.child(name))));
        let stats = cx.ask(ask::Inspect { places: places.clone() }).await?;
        let mut found = Vec::new();
        for (place, stat) in places.into_iter().zip(stats) {
            found.extend(unless_absent(stat.map(|stat| Some((place, stat))))?);
        }
        let directories = found.iter().filter(|(_, stat)| stat.kind == Kind::Directory);
        let directories = directories.map(|(place, _)| place.clone()).collect();
        for (place, listing) in cx.ask(ask::ListBelow { directories, most_entries: usize::MAX }).await? {
            let listing = unless_absent(listing.map(Some))?.unwrap_or_default();
            found.extend(listing.into_iter().map(|(name, stat)| (place.child(name), stat)));
        }
        for (place, stat) in found.into_iter().filter(|(_, stat)| stat.kind != Kind::Directory) {
            let is_state = !place.path.name().ends_with(b".sample") && !place.path.name().ends_with(b".lock");
            if is_state && let Some(name) = place.path.strip_prefix(&top.path) {
                self.files.insert(name, (place, stat));
            }
        }
        Ok(())
    }

    fn stamp(&self, name: &str) -> Option<Stamp> {
        self.files.get(name.as_bytes()).map(|(_, stat)| stat.stamp)
    }

    /// It tells the repository from one that has taken its place.
    pub fn made_at(&self) -> Option<i64> {
        self.stamp("description").map(|stamp| stamp.modified)
    }

    pub async fn marks(&self, cx: &Context, is_settled: impl Fn(&Stamp) -> bool) -> IoResult<Marks> {
        let stamps = self.files.iter().map(|(name, (_, stat))| (name.as_bytes(), stat.stamp));
        let stamps = stamps.chain(self.shared_table.map(|stamp| (&[][..], stamp)));
        let (index, references): (Vec<_>, Vec<_>) = stamps.partition(|(name, _)| *name == b"index");
        let mark = |stamps: Vec<(&[u8], Stamp)>| {
            let are_settled = stamps.iter().all(|(_, stamp)| is_settled(stamp));
            are_settled.then(|| Hash::of(format!("{stamps:?}").as_bytes()))
        };
        Ok(Marks {
            references: mark(references),
            index: self.index_checksum(cx).await?.or_else(|| mark(index)),
        })
    }

    /// Unlike its stamp, the checksum at the end of an index tells it from any other at once. Git may leave it zero.
    async fn index_checksum(&self, cx: &Context) -> IoResult<Option<Hash>> {
        const SHORTEST: usize = 20;
        let Some((place, stat)) = self.files.get(&b"index"[..]) else { return Ok(None) };
        let end = read_cached(cx, place.span(stat.stamp.size.saturating_sub(SHORTEST as u64), SHORTEST + 1))
            .await?;
        // With another length, the index has been replaced since the survey.
        Ok(end
            .filter(|end| end.len() == SHORTEST && end.iter().any(|byte| *byte != 0))
            .map(|end| Hash::of(&end)))
    }
}

/// For each half of the state, a hash that changes when that does. `None` while its stamps have not settled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub references: Option<Hash>,
    pub index: Option<Hash>,
}
