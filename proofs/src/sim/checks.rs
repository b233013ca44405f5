//! The invariants that each reply is held to, and what an acknowledgement adds to the model.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    model::{Fate, Files, Model, Stash},
    workload::Intent,
};
use crate::{
    client::{items, text},
    rig::STORE_PATH,
};

pub fn no_server_path(reply: &str) -> Result<()> {
    ensure!(!reply.contains(STORE_PATH), "a reply holds the store's path: {reply}");
    Ok(())
}

/// A call may fail for an injected fault, but never for want of what was acknowledged.
pub fn nothing_acknowledged_is_missed(model: &Model, intent: &Intent, error: &str) -> Result<()> {
    let is_owed = match intent {
        Intent::Get(_) | Intent::Add(_) | Intent::Revise { .. } | Intent::Save(_) => true,
        Intent::Read { id, .. } | Intent::Restore { id, .. } | Intent::Tag { id, .. } | Intent::Ttl(id) => {
            model.is_present(id)
        }
        _ => false,
    };
    let claims_loss = ["no such hash", "not found", "missing", "damaged", "not a revision", "mismatch)"]
        .iter()
        .any(|claim| error.contains(claim));
    ensure!(!(is_owed && claims_loss), "acknowledged data is lost: {intent:?} failed with {error}");
    Ok(())
}

pub fn no_wrong_bytes(model: &Model, intent: &Intent, result: &Value) -> Result<()> {
    let is_right = match intent {
        Intent::Get(hash) => text(&result["text"]) == model.blobs[hash],
        Intent::Read { id, path } => {
            let file = &model.stashes[id].files[path];
            text(&result["text"]) == file[..file.len().min(1000)]
        }
        Intent::Search(word) => items(&result["result"]).all(|hit| text(&hit["text"]).contains(word)),
        _ => true,
    };
    ensure!(is_right, "wrong bytes: {intent:?} gave {result}");
    Ok(())
}

pub fn heads_are_current(model: &Model, intent: &Intent, result: &Value) -> Result<()> {
    match intent {
        Intent::Heads { superseded, has_any, .. } => {
            let heads = Vec::from_iter(items(&result["result"]).map(text));
            ensure!(
                !heads.iter().any(|head| superseded.contains(head)) && (!has_any || !heads.is_empty()),
                "stale heads: {heads:?}"
            );
        }
        Intent::Revise { subject, parents, is_guarded: true } => {
            ensure!(
                !model.won.contains(&(subject.clone(), parents.clone())),
                "two adds won with the heads {parents:?}"
            );
        }
        _ => {}
    }
    Ok(())
}

pub fn each_file_is_old_or_new(old: &Files, new: &Files, actual: &Files) -> Result<()> {
    for path in old.keys().chain(new.keys()).chain(actual.keys()) {
        ensure!(
            [old, new].iter().any(|files| files.get(path) == actual.get(path)),
            "after a restore, {path} is neither old nor new"
        );
    }
    Ok(())
}

pub fn acknowledge(model: &mut Model, intent: Intent, result: &Value) {
    match intent {
        Intent::Add(content) => _ = model.blobs.insert(text(&result["hash"]), content),
        Intent::Revise { subject, parents, is_guarded } => {
            model.revisions.insert(text(&result["hash"]), subject.clone());
            model.seen_heads.insert(subject.clone(), vec![text(&result["hash"])]);
            model.superseded.extend(parents.clone());
            model.won.extend(is_guarded.then_some((subject, parents)));
        }
        Intent::Pin(id) if model.is_present(&id) => {
            let stash = &model.stashes[&id];
            model.pinned.insert(stash.root.clone(), stash.files.clone());
        }
        // A head that was seen and never acknowledged may vanish in a power failure.
        Intent::Heads { subject, .. } => {
            let heads = items(&result["result"])
                .map(text)
                .filter(|head| model.revisions.contains_key(head))
                .collect();
            model.seen_heads.insert(subject, heads);
        }
        Intent::Save(name) => {
            let (files, root) = (model.attempted[&name].clone(), text(&result["manifest"]["content_hash"]));
            let stash = Stash {
                files,
                root,
                fate: Fate::Present,
                tags: Default::default(),
                must_expire: false,
                was_pulled: false,
            };
            model.stashes.insert(text(&result["manifest"]["id"]), stash);
        }
        Intent::Tag { id, tag } => model.edit(&id, |stash| _ = stash.tags.insert(tag)),
        Intent::Ttl(id) => model.edit(&id, |stash| stash.must_expire = true),
        Intent::Drop(id) => model
            .edit(&id, |stash| stash.fate = if stash.was_pulled { Fate::Uncertain } else { Fate::Dropped }),
        Intent::Push(ids) => {
            let present = Vec::from_iter(ids.into_iter().filter(|id| model.is_present(id)));
            model.pushed.extend(present);
        }
        _ => {}
    }
}
