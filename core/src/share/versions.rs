//! One stash as two stores have it. For each tag, and for the expiry, the last edit wins.

use alloc::collections::BTreeSet;

use super::{Result, ShareError};
use crate::stash::{Record, custom};

/// Without what is true of one store only. Whoever pulls it scans it for themselves.
pub fn shared(record: &Record) -> Record {
    let mut shared = Record { scanned: false, ..record.clone() };
    if let Some(source) = &mut shared.source {
        source.ran_in.clear();
    }
    shared.custom.retain(|key, _| key != custom::INDEXED && key != custom::INDEXED_FILES);
    shared
}

/// Takes the later edits of `theirs`, and returns whether there were any. The order of uniting
/// does not matter: at equal times, having a tag and living longer win.
pub fn unite(ours: &mut Record, theirs: &Record) -> Result<bool> {
    if (ours.root, ours.kind) != (theirs.root, theirs.kind) {
        return Err(ShareError::OtherContent);
    }
    let mut has_changed = false;
    let tag_state = |record: &Record, tag: &str| (record.tags_edited.get(tag).copied(), record.has_tag(tag));
    for tag in BTreeSet::from_iter(theirs.tags.iter().chain(theirs.tags_edited.keys())) {
        let state @ (edited, is_held) = tag_state(theirs, tag);
        if state > tag_state(ours, tag) {
            has_changed = true;
            ours.tags.retain(|own| own != tag);
            ours.tags.extend(is_held.then(|| tag.clone()));
            ours.tags_edited.extend(edited.map(|edited| (tag.clone(), edited)));
        }
    }
    let expiry_state =
        |record: &Record| (record.expiry_edited, record.expires_at.unwrap_or(jiff::Timestamp::MAX));
    if expiry_state(theirs) > expiry_state(ours) {
        has_changed = true;
        (ours.expiry_edited, ours.expires_at) = (theirs.expiry_edited, theirs.expires_at);
    }
    Ok(has_changed)
}
