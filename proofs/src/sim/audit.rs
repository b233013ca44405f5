//! The invariants of the store as a whole, checked by a fresh engine once all is quiet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::{Context, Result, anyhow, ensure};
use cairn::internal::{Disk, Stage};
use cairn_core::{
    effect::{Base, Change},
    internal::{Choice, Pull, Verify},
};
use serde_json::{Value, json};

use super::{
    Cluster,
    model::{Fate, Files, Model, read_files},
};
use crate::{
    client::{items, text},
    rig::{Item, Rig, at, read_tree},
};

struct Auditor<'a> {
    rig: Rig,
    model: &'a Model,
    restores: usize,
}

impl Cluster {
    pub fn audit(&mut self) -> Result<()> {
        self.settle()?;
        self.around.is_failing.store(false, Relaxed);
        self.around.disk.set_room(None);
        self.release_directories()?;
        let mut auditor = Auditor {
            rig: Rig::on(self.around.disk.clone(), self.around.world(), [2; 32]),
            model: &self.model,
            restores: 0,
        };
        auditor.acknowledged_is_there()?;
        auditor.heads_match_the_blobs()?;
        auditor.whatever_is_there_is_whole()?;
        auditor.collection_spares_what_is_alive()?;
        auditor.the_remote_is_whole()
    }
}

impl Auditor<'_> {
    fn listed(&mut self) -> Result<BTreeMap<String, Value>> {
        let stashes = self.rig.call("fcheap_list", json!({ "include_expired": true }))?;
        Ok(items(&stashes["result"]).map(|stash| (text(&stash["id"]), stash.clone())).collect())
    }

    fn restores_to(&mut self, mut arguments: Value, expected: &Files) -> Result<()> {
        self.restores += 1;
        let target = format!("audit{}", self.restores);
        arguments["target"] = target.clone().into();
        self.rig
            .call("fcheap_restore", arguments.clone())
            .with_context(|| format!("{arguments} cannot be restored"))?;
        ensure!(
            read_files(&*self.rig.disk, &target) == *expected,
            "{arguments} restores to other files than were saved"
        );
        Ok(())
    }

    fn acknowledged_is_there(&mut self) -> Result<()> {
        for hash in self.model.blobs.keys().chain(self.model.revisions.keys()) {
            let blob = self
                .rig
                .call("cas_get", json!({ "hash": hash, "content": true }))
                .context("an acknowledged blob is lost")?;
            ensure!(
                self.model.blobs.get(hash).is_none_or(|content| text(&blob["text"]) == *content),
                "blob {hash} has changed"
            );
        }
        let listed = self.listed()?;
        for (id, stash) in &self.model.stashes {
            match (stash.fate, listed.get(id)) {
                (Fate::Present, None) => return Err(anyhow!("the acknowledged stash {id} is lost")),
                (Fate::Dropped, Some(_)) => return Err(anyhow!("the dropped stash {id} is back")),
                (Fate::Present, Some(summary)) => {
                    let has_tags = stash.tags.is_subset(&items(&summary["tags"]).map(text).collect());
                    ensure!(
                        has_tags && (!stash.must_expire || summary["expires_at"].is_string()),
                        "an acknowledged label of {id} is lost"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn whatever_is_there_is_whole(&mut self) -> Result<()> {
        let audit = self.rig.engine.run(Verify::Only).map_err(|error| anyhow!("verify failed: {error}"))?;
        ensure!(audit.sound, "the store is damaged: {:?}", audit.state);
        for (id, summary) in self.listed()?.into_iter().filter(|(_, summary)| summary["tool"] != "cairn-undo")
        {
            self.restores_to(json!({ "stash_id": id }), &self.model.attempted[&text(&summary["name"])])?;
        }
        Ok(())
    }

    fn heads_match_the_blobs(&mut self) -> Result<()> {
        let mut revisions = Vec::new();
        for (path, item) in read_tree(&*self.rig.disk, &at(Base::Store, ""))
            .into_iter()
            .filter(|(path, _)| !path.starts_with(b"_"))
        {
            if let Item::File(_, bytes) = item
                && let Ok(revision) = serde_json::from_slice::<Value>(&bytes)
            {
                revisions.push((String::from_utf8(path)?.replace('/', ""), revision));
            }
        }
        for subject in ["subject0", "subject1", "trees"] {
            let own = revisions.iter().filter(|(_, revision)| revision["subject"] == subject);
            let parents = BTreeSet::from_iter(
                own.clone().flat_map(|(_, revision)| items(&revision["parents"])).map(text),
            );
            let expected = Vec::from_iter(own.map(|(hash, _)| hash).filter(|hash| !parents.contains(*hash)));
            let heads = self.rig.call("evo_head", json!({ "subject": subject }))?;
            ensure!(
                heads["result"] == json!(expected),
                "the heads of {subject} are {heads}, and the blobs give {expected:?}"
            );
        }
        Ok(())
    }

    fn collection_spares_what_is_alive(&mut self) -> Result<()> {
        let vacuumed = self.rig.call("fcheap_vacuum", json!({}))?;
        ensure!(vacuumed["warning"].is_null(), "vacuum is held back: {vacuumed}");
        for (root, files) in &self.model.pinned {
            self.restores_to(json!({ "hash": root }), files)
                .context("collection took a tree that a revision names")?;
        }
        let audit = self.rig.engine.run(Verify::Only).map_err(|error| anyhow!("verify failed: {error}"))?;
        ensure!(audit.sound, "collection took live data: {:?}", audit.state);
        Ok(())
    }

    /// An empty store pulls all of it.
    fn the_remote_is_whole(mut self) -> Result<()> {
        let disk = self.rig.disk.clone();
        if !read_tree(&*disk, &at(Base::Remote, "")).contains_key(&b"format.json"[..]) {
            ensure!(self.model.pushed.is_empty(), "an acknowledged push is lost");
            return Ok(());
        }
        let removal = |(path, item): (Vec<u8>, Item)| match item {
            Item::Directory(_) => Change::RemoveDirectory { place: at(Base::Store, path) },
            _ => Change::Remove { place: at(Base::Store, path) },
        };
        disk.apply(&Vec::from_iter(read_tree(&*disk, &at(Base::Store, "")).into_iter().rev().map(removal)))
            .map_err(|stopped| stopped.error)?;
        self.rig = Rig::on(disk.clone(), Arc::new(Stage::on(disk)).world(), [3; 32]);
        let pulled = self
            .rig
            .engine
            .run(Pull(Choice::default()))
            .map_err(|error| anyhow!("the remote cannot be pulled: {error}"))?;
        ensure!(pulled.failed.is_empty(), "the remote is not whole: {:?}", pulled.failed);
        let listed = self.listed()?;
        ensure!(self.model.pushed.iter().all(|id| listed.contains_key(id)), "an acknowledged push is lost");
        self.whatever_is_there_is_whole()
    }
}
