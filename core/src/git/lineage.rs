//! Telling a new clone of a repository from an unrelated one.

use alloc::{string::String, vec::Vec};

use gix_config::{File, file::Metadata};
use serde::{Deserialize, Serialize};

use super::{
    Checkout,
    checkout::commit,
    files::{exists, read},
};
use crate::{
    engine::{
        effect::{IoResult, Place},
        grants::anywhere,
        hash::Hash,
        limits::GITIGNORE_BYTES,
        path::RelPath,
        task::Context,
    },
    store::pages::read_cached,
};

/// Room for two commits, which begin each line of a reflog.
const REFLOG_START_BYTES: usize = 2 * 65;
/// A pack's index begins with a signature and a version. Then comes, for each first byte, how many names begin with
/// at most that, and then the sorted names.
const INDEX_HEADER_BYTES: usize = 8;
const INDEX_NAMES_AT: usize = INDEX_HEADER_BYTES + 256 * 4;

/// What a repository has in common with its clones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The first that was checked out: the root commit, or the one that was cloned.
    pub commit: Option<String>,
    /// The hash of the address that it was cloned from, which may hold a token. A shallow clone has nothing else.
    pub origin: Option<Hash>,
}

impl Lineage {
    pub async fn of(cx: &Context, checkout: &Checkout) -> IoResult<Self> {
        Ok(Self { commit: Self::first_commit(cx, checkout).await?, origin: origin(cx, checkout).await? })
    }

    pub async fn first_commit(cx: &Context, checkout: &Checkout) -> IoResult<Option<String>> {
        let log =
            read(cx, &checkout.common.child("logs/HEAD"), REFLOG_START_BYTES).await?.unwrap_or_default();
        Ok(log.split(|byte| *byte == b' ').nth(1).and_then(commit))
    }

    pub async fn is_shared_by(&self, cx: &Context, checkout: &Checkout) -> IoResult<bool> {
        if self.origin.is_some() && self.origin == origin(cx, checkout).await? {
            return Ok(true);
        }
        match &self.commit {
            Some(commit) => has_object(cx, &checkout.common.child("objects"), commit).await,
            None => Ok(false),
        }
    }
}

async fn origin(cx: &Context, checkout: &Checkout) -> IoResult<Option<Hash>> {
    let text = read(cx, &checkout.common.child("config"), GITIGNORE_BYTES).await?.unwrap_or_default();
    let config = File::from_bytes_no_includes(&text, Metadata::api(), Default::default()).ok();
    Ok(config.and_then(|config| config.string("remote.origin.url").map(|url| Hash::of(&url))))
}

async fn has_object(cx: &Context, objects: &RelPath, name: &str) -> IoResult<bool> {
    let byte = |at: usize| u8::from_str_radix(name.get(at..at + 2)?, 16).ok();
    let bytes = Option::<Vec<u8>>::from_iter((0..name.len()).step_by(2).map(byte));
    let (Some(bytes @ [_, _, ..]), Some(packs)) = (bytes.as_deref(), anywhere(cx, &objects.child("pack")))
    else {
        return Ok(false);
    };
    if exists(cx, &objects.child(&name[..2]).child(&name[2..])).await? {
        return Ok(true);
    }
    for index in cx.names(&packs).await.unwrap_or_default().iter().filter(|name| name.ends_with(b".idx")) {
        if index_lists(cx, &packs.child(index), bytes).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn index_lists(cx: &Context, index: &Place, name: &[u8]) -> IoResult<bool> {
    let start = read_cached(cx, index.span(0, INDEX_NAMES_AT)).await?.unwrap_or_default();
    let Some(counts) = start.strip_prefix(b"\xfftOc\0\0\0\x02") else { return Ok(false) };
    let up_to = |byte: u8| {
        counts.as_chunks().0.get(usize::from(byte)).map_or(0, |count| u32::from_be_bytes(*count) as usize)
    };
    let (first, end) = (name[0].checked_sub(1).map_or(0, up_to), up_to(name[0]));
    let span =
        index.span((INDEX_NAMES_AT + first * name.len()) as u64, end.saturating_sub(first) * name.len());
    Ok(read_cached(cx, span).await?.unwrap_or_default().chunks(name.len()).any(|listed| listed == name))
}
