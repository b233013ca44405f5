//! Where things are in a store.
//!
//! fjs lists every path without `_` or `.` as a hash, so all that is not a blob lies below a name
//! with an underscore.

use alloc::{format, string::ToString};

use super::ProjectId;
use crate::engine::{
    effect::{Base, Place},
    hash::{ALPHABET, Hash},
    task::Context,
};

/// Directories and files are for their owner alone: stashes hold secrets.
pub const DIRECTORY_MODE: u16 = 0o700;
pub const FILE_MODE: u16 = 0o600;

pub fn root() -> Place {
    Place::at(Base::Store)
}

pub fn blob(hash: Hash) -> Place {
    let name = hash.to_string();
    root().child(&name[..2]).child(&name[2..4]).child(&name[4..])
}

pub fn claim(hash: Hash, project: ProjectId) -> Place {
    let blob = blob(hash);
    blob.parent().child([blob.path.name(), format!(".{project}").as_bytes()].concat())
}

/// Whether `name` is one of the two directory levels above a blob.
pub fn is_shard(name: &[u8]) -> bool {
    name.len() == 2 && name.iter().all(|character| ALPHABET.contains(character))
}

pub fn stage() -> Place {
    root().child("_stage")
}

/// A fresh name in the stage. fjs deletes `<number>-…` there, so the name has no such shape.
pub fn staging_file(cx: &Context) -> Place {
    stage().child(format!("{STAGING_PREFIX}{}", cx.random_name()))
}

/// A pack that a repair has taken out of use ends so. It stays until a vacuum.
pub const DAMAGED_SUFFIX: &str = ".damaged";

pub const STAGING_PREFIX: &str = "cairn_";

/// A staging file is a leftover unless the store is locked. This one is a leftover unless it is locked itself.
pub fn stream_file(cx: &Context) -> Place {
    stage().child(format!("{STREAM_PREFIX}{}", cx.random_name()))
}

pub const STREAM_PREFIX: &str = "stream_";

pub fn own() -> Place {
    root().child("_cairn")
}

pub fn marker() -> Place {
    own().child("format.json")
}

pub fn locks() -> Place {
    own().child("locks")
}

pub fn packs() -> Place {
    own().child("packs")
}

pub fn projects() -> Place {
    own().child("projects")
}

/// The directory with a project's records. The shared part has them where formats 1 and 2 had everyone's.
pub fn part(project: ProjectId) -> Place {
    if project.is_shared() { own() } else { projects().child(project.to_string()) }
}

/// Which directory a project is.
pub fn registration(project: ProjectId) -> Place {
    part(project).child("project")
}

pub fn stashes(project: ProjectId) -> Place {
    part(project).child("stashes")
}

pub fn dropped(project: ProjectId) -> Place {
    part(project).child("dropped")
}

pub fn rules() -> Place {
    own().child("rules")
}

/// Who made a revision, when and why.
pub fn annotations() -> Place {
    own().child("annotations")
}

pub fn annotation(revision: Hash) -> Place {
    annotations().child(revision.to_string())
}

pub fn unignored() -> Place {
    own().child("unignored")
}

pub fn timelines(project: ProjectId) -> Place {
    part(project).child("timelines")
}

/// A directory for each tool call that has destroyed what no checkpoint holds.
pub fn protections(project: ProjectId) -> Place {
    part(project).child("protected")
}

/// The records of the runs whose output is in the packs.
pub fn runs(project: ProjectId) -> Place {
    part(project).child("runs")
}

/// A directory for each stream that is not in the packs yet.
pub fn spools() -> Place {
    own().child("spool")
}

/// What the name of such a directory begins with, where a sandbox keeps a run out of the store.
pub const SPOOLS_PREFIX: &str = ".cairn-runs-";

/// An empty file for each hook that is running, or has failed.
pub fn attempts() -> Place {
    own().child("attempts")
}

/// A note for each encrypted remote that this store has used.
pub fn remotes() -> Place {
    own().child("remotes")
}

pub fn cache() -> Place {
    own().child("cache")
}

pub fn evo_summary() -> Place {
    cache().child("evo-summary")
}

pub fn evo_index() -> Place {
    cache().child("evo")
}

pub fn pack_index() -> Place {
    cache().child("packs")
}

pub fn catalogues() -> Place {
    cache().child("stashes")
}

pub fn catalogue(project: ProjectId) -> Place {
    catalogues().child(project.to_string())
}

/// All the registrations in one file.
pub fn registry() -> Place {
    cache().child("projects")
}

/// The indexes that may not notice when the store's own files are changed from outside.
pub fn stamped_caches() -> [Place; 3] {
    [pack_index(), catalogues(), registry()]
}

pub fn remote_cache() -> Place {
    cache().child("remotes")
}

pub fn stat_caches() -> Place {
    cache().child("stat")
}

/// The driver keeps the full-text indexes here.
pub fn indexes() -> Place {
    cache().child("search")
}

pub fn vectors() -> Place {
    cache().child("vectors")
}

/// The cached numbers of files and lines that wide turns have changed.
pub fn counts() -> Place {
    cache().child("counts")
}
