//! What can be seen of one file's change.

use alloc::vec::Vec;

use jiff::{SignedDuration, Timestamp};

use crate::{
    content::command::Act,
    engine::{
        effect::{Kind, ask},
        limits::HOOK_TEXT_BYTES,
        path::RelPath,
    },
    snapshot::{
        directory::Located,
        tree::{Difference, Node},
    },
    store::pack::Packs,
    timeline::{
        Result,
        call::{Call, Phase, Reach, Version},
    },
};

/// So many files within so short a time are a program's work.
const MANY_FILES: usize = 10;
const AT_ONCE: SignedDuration = SignedDuration::from_millis(500);

pub struct Change {
    /// From `/`.
    pub path: RelPath,
    pub from: Version,
    pub to: Version,
    /// When it happened, if the file can tell.
    pub at: Option<Timestamp>,
    /// Whether more files changed at that moment than a person saves at once.
    pub is_among_many: bool,
    /// Whether a formatter was running, and the file has the same letters and digits as before.
    pub is_reformatted: bool,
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

/// `until` is the time of the checkpoint that found the differences.
pub async fn describe(
    packs: &Packs,
    top: &Located,
    differences: &[Difference],
    until: Timestamp,
    calls: &[(&Call, Phase)],
) -> Result<Vec<Change>> {
    let change = |Difference { path, old, new }: &Difference| Change {
        path: top.real.join(path),
        from: version(old),
        to: version(new),
        at: None,
        is_among_many: false,
        is_reformatted: false,
    };
    let mut changes = Vec::from_iter(differences.iter().map(change));
    if calls.iter().all(|(call, _)| call.start.reach <= Reach::Edit) {
        return Ok(changes);
    }
    // A file that has changed again since has a time that says nothing.
    let places = differences.iter().map(|difference| top.place.join(&difference.path)).collect();
    for (change, stat) in changes.iter_mut().zip(packs.cx.ask(ask::Inspect { places }).await?) {
        let at = stat.ok().and_then(|stat| Timestamp::from_nanosecond(stat.stamp.changed.into()).ok());
        change.at = at.filter(|at| *at <= until);
    }
    let mut times = Vec::from_iter(changes.iter().map(|change| change.at));
    times.sort();
    for (change, difference) in changes.iter_mut().zip(differences) {
        let near = |offset| change.at.map(|at| at.saturating_add(offset).unwrap_or(at));
        let (first, last) = (near(-AT_ONCE), near(AT_ONCE));
        let count = times.partition_point(|at| *at <= last) - times.partition_point(|at| *at < first);
        change.is_among_many = count >= MANY_FILES;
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
