//! The invariants that each result is held to, and what an acknowledgement adds to the model.

use std::collections::BTreeSet;

use cairn_core::internal::Hash;
use serde_json::Value;

use super::{
    files::{Entry, Files},
    model::{Fate, Model, Stash, is_within},
    violation::{Check, Verdict, require},
    workload::{Intent, READ_BYTES},
};
use crate::client::{items, text};

pub fn check_result(model: &Model, intent: &Intent, result: &Value) -> Verdict {
    match intent {
        Intent::Get(hash) => {
            require!(RightBytes, result["text"] == model.blobs[hash], "blob {hash} reads as {result}");
        }
        Intent::Read { id, path, start } => {
            require!(
                RightBytes,
                result["text"] == **start,
                "{READ_BYTES} bytes of {path} in {id} are {result}"
            );
        }
        Intent::Pipe(hash) => {
            require!(RightBytes, result["hash"] == **hash, "a pipe's content is stored as {result}");
        }
        Intent::Drain { hash, .. } => {
            require!(RightBytes, result["written"] == **hash, "{hash} is written out as {result}");
        }
        Intent::Search { word, saved, dropped } => check_hits(model, word, saved, dropped, result)?,
        Intent::Heads { superseded, has_any, .. } => {
            let heads = Vec::from_iter(items(&result["result"]).map(text));
            let are_current = !heads.iter().any(|head| superseded.contains(head));
            require!(
                HeadsAreCurrent,
                are_current && (!has_any || !heads.is_empty()),
                "the heads are {heads:?}"
            );
        }
        Intent::Revise { subject, parents, is_guarded: true } => {
            let has_won_before = model.won.contains(&(subject.clone(), parents.clone()));
            require!(HeadsAreCurrent, !has_won_before, "two adds won with the heads {parents:?}");
        }
        _ => {}
    }
    Ok(())
}

fn check_hits(model: &Model, word: &str, saved: &[String], dropped: &[String], result: &Value) -> Verdict {
    for hit in items(&result["result"]) {
        require!(RightBytes, text(&hit["text"]).contains(word), "a search for {word} gave {hit}");
        let id = text(&hit["stash_id"]);
        let is_dropped = dropped.contains(&id) && model.stashes[&id].fate == Fate::Dropped;
        require!(SearchFinds, !is_dropped, "a search found the dropped stash {id}");
    }
    // It has been held to the model, and says that some stashes were not searched.
    if result["warning"].is_string() {
        return Ok(());
    }
    let files =
        saved.iter().filter(|id| model.is_present(id)).flat_map(|id| model.stashes[id].files.values());
    // All the lines of a text are the same, and no other text has them.
    for line in files.filter_map(|entry| entry.text()?.lines().next()).filter(|line| line.starts_with(word)) {
        let is_found = items(&result["result"]).any(|hit| text(&hit["text"]).contains(line));
        require!(SearchFinds, is_found, "a search for {word} missed {line:?}");
    }
    Ok(())
}

pub fn acknowledge(model: &mut Model, intent: Intent, result: &Value) -> Verdict {
    match intent {
        Intent::Add(content) => _ = model.blobs.insert(text(&result["hash"]), content),
        Intent::Pipe(hash) => _ = model.piped.insert(hash),
        Intent::Revise { subject, parents, is_guarded } => {
            model.revisions.insert(text(&result["hash"]), subject.clone());
            model.unknown_revisions.entry(subject.clone()).and_modify(|count| *count -= 1);
            model.seen_heads.insert(subject.clone(), vec![text(&result["hash"])]);
            model.superseded.extend(parents.clone());
            if is_guarded {
                model.won.insert((subject, parents));
            }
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
            let stash = saved_stash(model, &name, result)?;
            model.stashes.insert(text(&result["manifest"]["id"]), stash);
        }
        Intent::Tag { id, tag } => model.edit(&id, |stash| _ = stash.tags.insert(tag)),
        Intent::Ttl(id) => model.edit(&id, |stash| stash.must_expire = true),
        Intent::Drop(id) => {
            model.edit(&id, |stash| {
                stash.fate = if stash.was_pulled { Fate::Uncertain } else { Fate::Dropped }
            });
        }
        Intent::Push(ids) => {
            let failed = Vec::from_iter(items(&result["failed"]).map(|failure| text(&failure["what"])));
            let sent =
                Vec::from_iter(ids.into_iter().filter(|id| model.is_present(id) && !failed.contains(id)));
            model.pushed.extend(sent);
        }
        _ => {}
    }
    Ok(())
}

/// The manifest says which version of each file the save took.
fn saved_stash(model: &Model, name: &str, result: &Value) -> Verdict<Stash> {
    let (attempt, mut files) = (&model.attempts[name], Files::new());
    for file in items(&result["manifest"]["files"]) {
        let path = text(&file["path"]);
        let is_it = |entry: &&Entry| match entry {
            Entry::File(content) => {
                file["link"].is_null() && file["hash"] == Hash::of(content.as_bytes()).to_string()
            }
            Entry::Link(target) => file["link"] == **target,
        };
        let entry = attempt.versions.iter().filter_map(|files| files.get(&path)).find(is_it);
        let entry =
            entry.ok_or_else(|| Check::SaveIsTrue.fails(format!("{path} never was as {name} has it")))?;
        files.insert(path, entry.clone());
    }
    if let Some(path) = attempt.contradicts(&files) {
        return Err(Check::SaveIsTrue.fails(format!("{name} is wrong about {path}")));
    }
    let skipped = BTreeSet::from_iter(items(&result["skipped"]).map(|skipped| text(&skipped["path"])));
    for path in &skipped {
        require!(WarningIsExplained, attempt.may_skip(path), "{name} skipped {path} for no reason");
    }
    for path in
        attempt.versions[0].keys().filter(|path| !files.contains_key(*path) && !attempt.leaves_out(path))
    {
        let was_removed = attempt.versions.iter().any(|files| !files.contains_key(path));
        require!(SaveIsTrue, was_removed || is_within(&skipped, path), "{name} skipped {path} in silence");
    }
    Ok(Stash {
        files,
        root: text(&result["manifest"]["content_hash"]),
        rules: attempt.rules.clone(),
        skipped,
        fate: Fate::Present,
        removals_begun: 0,
        tags: BTreeSet::new(),
        must_expire: false,
        was_pulled: false,
    })
}
