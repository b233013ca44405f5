//! `cas_*`: blobs by hash.

pub(super) mod add;
mod diff;
mod get;
mod list;
mod read;
mod stream;

pub(super) use self::read::Target;
pub use self::{
    add::{Added, CasAdd},
    diff::{CasDiff, Diffed},
    get::{BlobResource, CasGet, Described},
    list::CasList,
    read::{CasRead, Digest, Excerpt, LearnBaseline, LogSource, View},
    stream::{AddInput, RemoveBlob, WriteBlob},
};

pub(super) const ADVICE: &str = "Blobs: cas_add stores text and gives a hash to pass around. cas_read shows part of \
    any blob or stashed file (lines, tail, grep, images), so prefer it for anything long. cas_diff compares two.";
