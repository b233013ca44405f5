//! Holding the remote to the model, once all is quiet.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use cairn::internal::SimulatedDisk;
use cairn_core::{
    effect::Base,
    internal::{ErrorKind, Pull, VacuumRemote},
};
use serde_json::{Value, json};

use super::{
    link::Link,
    model::{Model, whole},
};
use crate::{
    client::{items, text},
    rig::{Item, REMOTE, Rig, at, everything, read_tree},
    sim::{Check, Sabotage, Verdict, violation::require},
};

fn call(rig: &mut Rig, tool: &str, arguments: Value) -> Verdict<Value> {
    rig.call(tool, arguments.clone())
        .map_err(|error| Check::NothingIsDamaged.fails(format!("{tool} {arguments}: {error}")))
}

pub fn audit(
    remote: &Arc<SimulatedDisk>,
    model: &Model,
    now: i64,
    is_encrypted: bool,
    sabotage: Sabotage,
) -> Verdict {
    // An empty store pulls all of it.
    let link = Link::new(remote, now);
    link.keeps_packs.store(sabotage == Sabotage::KeepRemotePacks, Relaxed);
    let mut rig = link.rig([201; 32]);
    match whole(rig.engine.run(Pull(everything()))) {
        Ok(_) => {}
        Err(error) if error.kind() == ErrorKind::NotFound && !model.exists => return Ok(()),
        Err(error) => return Err(Check::NothingIsDamaged.fails(error)),
    }
    let before = check(&mut rig, model, "")?;

    let vacuumed = rig.engine.run(VacuumRemote { remote: REMOTE.into(), is_idle: true });
    vacuumed.map_err(|error| Check::SpaceIsFreed.fails(error))?;
    // Another one reads the stashes where they lie.
    let mut rig = Link::new(remote, now).rig([202; 32]);
    let listed = check(&mut rig, model, REMOTE)?;
    require!(AcknowledgedLasts, listed == before, "a vacuum turned {before:?} into {listed:?}");

    let objects = read_tree(&**remote, &at(Base::Remote, ""));
    let is_of_format_1 = |path: &&Vec<u8>| path.starts_with(b"stashes/") || path.starts_with(b"blobs/");
    let left = objects.keys().find(is_of_format_1).map(|path| String::from_utf8_lossy(path));
    require!(SpaceIsFreed, left.is_none(), "{left:?} was not migrated");
    let is_there = |marker: &[u8]| {
        objects.values().any(|object| matches!(object, Item::File(_, bytes) if bytes.windows(marker.len()).any(|it| it == marker)))
    };
    for (id, stash) in &model.stashes {
        let Some(Item::File(_, own)) = stash.files.get(&b"own"[..]) else { continue };
        let is_kept = listed.contains(id) || stash.is_pinned;
        require!(
            SpaceIsFreed,
            is_kept && !is_encrypted || !is_there(own),
            "the content of {id} can be found"
        );
    }
    Ok(())
}

/// Returns the ids that the store lists, or the remote of this name.
fn check(rig: &mut Rig, model: &Model, remote: &str) -> Verdict<BTreeSet<String>> {
    let mut listed = BTreeSet::new();
    for (number, summary) in
        items(&call(rig, "fcheap_list", json!({ "remote": remote }))?["result"]).enumerate()
    {
        let (name, target) = (text(&summary["id"]), format!("copy{number}"));
        let id = name.rsplit(':').next().unwrap_or_default().to_owned();
        call(rig, "fcheap_restore", json!({ "stash_id": name, "target": target }))?;
        require!(RightBytes, rig.tree(&target) == model.stashes[&id].files, "{name} has other files");
        let tags = BTreeSet::from_iter(items(&summary["tags"]).map(text));
        require!(
            AcknowledgedLasts,
            model.stashes[&id].tags.is_subset(&tags),
            "{name} has only the tags {tags:?}"
        );
        listed.insert(id);
    }
    for (id, stash) in &model.stashes {
        let is_listed = listed.contains(id);
        require!(
            AcknowledgedLasts,
            stash.is_listed != Some(!is_listed),
            "whether {id} is listed: {is_listed}"
        );
    }
    if !remote.is_empty() {
        whole(rig.engine.run(Pull(everything()))).map_err(|error| Check::NothingIsDamaged.fails(error))?;
    }
    for (revision, id) in &model.revisions {
        let restored = rig.call("fcheap_restore", json!({ "hash": revision, "target": revision }));
        let is_whole = restored.is_ok() && rig.tree(revision) == model.stashes[id].files;
        require!(AcknowledgedLasts, is_whole, "the revision {revision}: {restored:?}");
    }
    Ok(listed)
}
