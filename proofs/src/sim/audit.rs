//! The invariants of the store as a whole, checked by a fresh engine once all is quiet.

use std::collections::{BTreeMap, BTreeSet};

use cairn::internal::Disk;
use cairn_core::{
    effect::{Base, Change},
    internal::{Pull, Verify},
};
use serde_json::{Value, json};

use super::{
    Cluster,
    files::{Files, read_files},
    model::{Fate, Model},
    surroundings::Surroundings,
    violation::{Check, Verdict, require},
};
use crate::{
    client::{items, text},
    rig::{Item, Rig, at, everything, read_tree},
};

pub struct Auditor<'a> {
    pub rig: Rig,
    pub model: &'a Model,
    restores: usize,
}

impl Cluster {
    pub fn audit(&mut self) -> Verdict {
        self.settle()?;
        self.around.mend();
        self.release_directories()?;
        let mut auditor = Auditor { rig: self.around.server([2; 32]), model: &self.model, restores: 0 };
        auditor.the_store_is_sound()?;
        auditor.acknowledged_is_there()?;
        auditor.heads_match_the_blobs()?;
        auditor.vacuum_frees_what_was_dropped(&mut self.random)?;
        auditor.the_store_is_sound()?;
        auditor.each_stash_restores()?;
        auditor.undos_and_pinned_trees_restore()?;
        auditor.the_remote_is_whole(&self.around)
    }
}

impl Auditor<'_> {
    pub fn call(&mut self, check: Check, tool: &str, arguments: Value) -> Verdict<Value> {
        self.rig
            .call(tool, arguments.clone())
            .map_err(|error| check.fails(format!("{tool} {arguments}: {error}")))
    }

    pub fn listed(&mut self) -> Verdict<BTreeMap<String, Value>> {
        let mut listed = BTreeMap::new();
        // Undo stashes are listed only if they are asked for.
        for tool in [None, Some("cairn-undo")] {
            let arguments = json!({ "include_expired": true, "tool": tool });
            let stashes = self.call(Check::NothingIsDamaged, "fcheap_list", arguments)?;
            listed.extend(items(&stashes["result"]).map(|stash| (text(&stash["id"]), stash.clone())));
        }
        Ok(listed)
    }

    /// The loose blobs that are JSON objects, by hash.
    pub fn revisions(&self) -> BTreeMap<String, Value> {
        let revision = |(path, item): (Vec<u8>, Item)| match item {
            Item::File(_, bytes) if !path.starts_with(b"_") && bytes.starts_with(b"{") => {
                Some((String::from_utf8_lossy(&path).replace('/', ""), serde_json::from_slice(&bytes).ok()?))
            }
            _ => None,
        };
        read_tree(&*self.rig.disk, &at(Base::Store, "")).into_iter().filter_map(revision).collect()
    }

    fn restore(&mut self, check: Check, mut arguments: Value) -> Verdict<Files> {
        self.restores += 1;
        let target = format!("audit{}", self.restores);
        arguments["target"] = target.clone().into();
        self.call(check, "fcheap_restore", arguments)?;
        Ok(read_files(&*self.rig.disk, &target))
    }

    fn the_store_is_sound(&mut self) -> Verdict {
        let mut state =
            self.rig.engine.run(Verify::Only).map_err(|error| Check::NothingIsDamaged.fails(error))?.state;
        state.damaged_snapshots.retain(|snapshot| {
            let root = snapshot.hash.to_string();
            self.model.pinned.contains_key(&root) || !self.model.named_unchecked.contains(&root)
        });
        require!(NothingIsDamaged, state.is_sound(), "{state:?}");
        Ok(())
    }

    fn acknowledged_is_there(&mut self) -> Verdict {
        let model = self.model;
        for hash in model.blobs.keys().chain(model.revisions.keys()) {
            let blob =
                self.call(Check::AcknowledgedLasts, "cas_get", json!({ "hash": hash, "content": true }))?;
            let is_same = model.blobs.get(hash).is_none_or(|content| blob["text"] == **content);
            require!(RightBytes, is_same, "blob {hash} has changed");
        }
        for hash in &model.piped {
            self.call(Check::AcknowledgedLasts, "cas_read", json!({ "hash": hash, "byte_count": 1 }))?;
        }
        let listed = self.listed()?;
        for (id, stash) in model.stashes.iter().filter(|(_, stash)| stash.fate != Fate::Uncertain) {
            let is_right = listed.contains_key(id) == (stash.fate == Fate::Present);
            require!(AcknowledgedLasts, is_right, "{id} is not {:?}", stash.fate);
            let Some(summary) = listed.get(id) else { continue };
            let has_tags = stash.tags.is_subset(&items(&summary["tags"]).map(text).collect());
            let has_expiry = !stash.must_expire || summary["expires_at"].is_string();
            require!(AcknowledgedLasts, has_tags && has_expiry, "a label of {id} is lost");
        }
        Ok(())
    }

    fn each_stash_restores(&mut self) -> Verdict {
        for (id, summary) in self.listed()?.into_iter().filter(|(_, summary)| summary["tool"] != "cairn-undo")
        {
            let files = self.restore(Check::NothingIsDamaged, json!({ "stash_id": id }))?;
            if let Some(stash) = self.model.stashes.get(&id) {
                require!(RightBytes, files == stash.files, "{id} restores to other files than were saved");
            } else if let Some(path) = self.model.attempts[&text(&summary["name"])].contradicts(&files) {
                return Err(Check::SaveIsTrue.fails(format!("{id} is wrong about {path}")));
            }
        }
        Ok(())
    }

    fn undos_and_pinned_trees_restore(&mut self) -> Verdict {
        let model = self.model;
        for undo in model.undos.iter().filter(|undo| !model.may_have_expired(undo)) {
            let files = self.restore(Check::RestoreSpares, json!({ "stash_id": undo.id }))?;
            require!(RestoreSpares, files == undo.displaced, "{} lacks what its restore displaced", undo.id);
        }
        for (root, pinned) in &model.pinned {
            let files = self.restore(Check::AcknowledgedLasts, json!({ "hash": root }))?;
            require!(RightBytes, files == *pinned, "the tree {root} has changed");
        }
        Ok(())
    }

    fn heads_match_the_blobs(&mut self) -> Verdict {
        let revisions = self.revisions();
        for subject in ["subject0", "subject1", "trees", "locks", "added"] {
            // A history that was begun before the directory was a project may stay public. The project then starts its own.
            let mut subjects = revisions.values().map(|revision| text(&revision["subject"]));
            let meant =
                subjects.find(|other| other.starts_with(&format!("{subject}@"))).unwrap_or(subject.into());
            let own = revisions.iter().filter(|(_, revision)| revision["subject"] == meant);
            let parents = BTreeSet::from_iter(
                own.clone().flat_map(|(_, revision)| items(&revision["parents"])).map(text),
            );
            let expected = Vec::from_iter(own.map(|(hash, _)| hash).filter(|hash| !parents.contains(*hash)));
            let heads = self.call(Check::HeadsAreCurrent, "evo_head", json!({ "subject": subject }))?;
            require!(
                HeadsAreCurrent,
                heads["result"] == json!(expected),
                "{subject} has {heads}, and the blobs give {expected:?}"
            );
        }
        Ok(())
    }

    /// An empty store pulls all of it.
    fn the_remote_is_whole(mut self, around: &Surroundings) -> Verdict {
        let around = around.fork();
        let disk = around.disk.clone();
        if !read_tree(&*disk, &at(Base::Remote, "")).contains_key(&b"format.json"[..]) {
            require!(AcknowledgedLasts, self.model.pushed.is_empty(), "a push left no remote");
            return Ok(());
        }
        let removal = |(path, item): (Vec<u8>, Item)| match item {
            Item::Directory(_) => Change::RemoveDirectory { place: at(Base::Store, path) },
            _ => Change::Remove { place: at(Base::Store, path) },
        };
        let removals = Vec::from_iter(read_tree(&*disk, &at(Base::Store, "")).into_iter().rev().map(removal));
        disk.apply(&removals).expect("a store can be emptied");
        self.rig = around.server([3; 32]);
        let pulled = self.rig.engine.run(Pull(everything()));
        let pulled = pulled.map_err(|error| Check::NothingIsDamaged.fails(format!("the remote: {error}")))?;
        require!(NothingIsDamaged, pulled.failed.is_empty(), "the remote: {:?}", pulled.failed);
        let listed = self.listed()?;
        require!(
            AcknowledgedLasts,
            self.model.pushed.iter().all(|id| listed.contains_key(id)),
            "a push is lost"
        );
        self.the_store_is_sound()?;
        self.each_stash_restores()
    }
}
