//! What can be seen of one file's change.

use alloc::{collections::BTreeSet, vec::Vec};

use jiff::{SignedDuration, Timestamp};

use crate::{
    content::command::Act,
    engine::{
        effect::{Kind, Stat, ask},
        limits::HOOK_TEXT_BYTES,
        path::RelPath,
    },
    snapshot::{
        directory::{Located, by_product},
        tree::{Difference, Node},
    },
    store::pack::Packs,
    timeline::{
        Result,
        call::{Call, Phase, Reach, Version},
        coverage::Coverage,
    },
};

/// So many files within so short a time are a program's work.
const MANY_FILES: usize = 10;
const AT_ONCE: SignedDuration = SignedDuration::from_millis(500);

/// From git's writing a few files to its writing the index.
const CHECKOUT: SignedDuration = SignedDuration::from_millis(250);

pub struct Change {
    /// From `/`.
    pub path: RelPath,
    pub from: Version,
    pub to: Version,
    /// When it happened, if the file can tell.
    pub at: Option<Timestamp>,
    /// Hard links to one file have the same inode and `at`.
    pub inode: Option<u64>,
    /// Whether more files changed at that moment than a person saves at once.
    pub is_among_many: bool,
    /// Whether a formatter was running, and the file has the same letters and digits as before.
    pub is_reformatted: bool,
    /// Whether git has moved to another commit or written its index at that moment.
    pub is_with_git: bool,
    /// Whether that came right after it, as it does when git has written the file.
    pub is_checked_out: bool,
    pub worth: Worth,
}

/// What git's ignoring a file says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worth {
    /// Git sees it.
    Source,
    Data,
    /// It is likely to change with every build or test.
    Output,
}

impl Change {
    /// A new file may have been moved here with its directory, and then has an older time.
    pub fn is_new(&self) -> bool {
        self.from == Version::Absent
    }
}

fn version(node: &Option<Node>) -> Version {
    match node {
        None => Version::Absent,
        Some(node) if node.is_directory() => Version::Directory,
        Some(node) => Version::Content(node.hash),
    }
}

/// `rebuilt` are the directories in which some file was written.
fn worth(
    Difference { path, old, new }: &Difference,
    coverages: [&Coverage; 2],
    rebuilt: &BTreeSet<&[u8]>,
) -> Worth {
    // What was not ignored until the rules changed with it is judged as the source that it was.
    let is_ignored = coverages[usize::from(old.is_none())].is_ignored(path);
    let is_in_inner_repository = coverages.iter().any(|coverage| {
        coverage.repositories().any(|top| path.starts_with(top) && coverage.ignored.contains(top))
    });
    if !is_ignored || is_in_inner_repository {
        return Worth::Source;
    }
    let is_program = new.iter().chain(old).any(|node| node.kind == Kind::File && node.mode & 0o100 != 0);
    // A build replaces what it removes. Otherwise a deleted file may have been the only copy of a result.
    let is_replaced =
        new.is_some() || path.ancestors().any(|above| !above.is_empty() && rebuilt.contains(above));
    let is_made_by_build = by_product::is_output(path) || is_program && new.is_some();
    if is_made_by_build || by_product::is_among_output(path) && (is_replaced || is_program) {
        Worth::Output
    } else {
        Worth::Data
    }
}

/// `until` is the time of the checkpoint that found the differences, and `git_times` are those of git's own writes.
pub async fn describe(
    packs: &Packs,
    top: &Located,
    (differences, coverages): (&[Difference], [&Coverage; 2]),
    (until, git_times): (Timestamp, &[Timestamp]),
    calls: &[(&Call, Phase)],
) -> Result<Vec<Change>> {
    let written = differences.iter().filter(|it| it.new.is_some() && coverages[1].is_ignored(&it.path));
    let rebuilt = BTreeSet::from_iter(written.flat_map(|it| it.path.ancestors()));
    let change = |difference @ Difference { path, old, new }: &Difference| Change {
        path: top.real.join(path),
        from: version(old),
        to: version(new),
        at: None,
        inode: None,
        is_among_many: false,
        is_reformatted: false,
        is_with_git: false,
        is_checked_out: false,
        worth: worth(difference, coverages, &rebuilt),
    };
    let mut changes = Vec::from_iter(differences.iter().map(change));
    if calls.iter().all(|(call, _)| call.start.reach <= Reach::Edit) {
        return Ok(changes);
    }
    // A file that has changed again since has a time that says nothing.
    let places = differences.iter().map(|difference| top.place.join(&difference.path)).collect();
    for (change, stat) in changes.iter_mut().zip(packs.cx.ask(ask::Inspect { places }).await?) {
        let Ok(Stat { stamp, .. }) = stat else { continue };
        change.at = stamp.changed_at().filter(|at| *at <= until);
        change.inode = change.at.map(|_| stamp.inode);
    }
    let mut times = Vec::from_iter(changes.iter().map(|change| change.at));
    times.sort();
    for (change, difference) in changes.iter_mut().zip(differences) {
        let near = |offset| change.at.map(|at| at.saturating_add(offset).unwrap_or(at));
        let (first, last) = (near(-AT_ONCE), near(AT_ONCE));
        let count = times.partition_point(|at| *at <= last) - times.partition_point(|at| *at < first);
        change.is_among_many = count >= MANY_FILES;
        let is_near =
            |time: &Timestamp| change.at.is_none_or(|at| at.duration_since(*time).abs() <= 2 * AT_ONCE);
        change.is_with_git = git_times.iter().any(is_near);
        let follows =
            |time: &Timestamp| change.at.is_none_or(|at| at <= *time && time.duration_since(at) <= CHECKOUT);
        change.is_checked_out = git_times.iter().any(follows);
        if !change.is_among_many
            && calls.iter().any(|(call, _)| call.start.has_target(Act::Reformats, &change.path))
        {
            let (old, new) = (letters(packs, &difference.old).await, letters(packs, &difference.new).await);
            change.is_reformatted = old.is_some() && old == new;
        }
    }
    Ok(changes)
}

/// How often each letter and digit is in a file. Their order does not count, since formatters sort imports.
async fn letters(packs: &Packs, node: &Option<Node>) -> Option<[u32; 256]> {
    let node = node.as_ref().filter(|node| node.kind == Kind::File && node.size <= HOOK_TEXT_BYTES as u64)?;
    let mut counts = [0; 256];
    for byte in
        packs.read_all(node.hash, node.size).await.ok()?.iter().filter(|byte| byte.is_ascii_alphanumeric())
    {
        counts[usize::from(byte.to_ascii_lowercase())] += 1;
    }
    Some(counts)
}
