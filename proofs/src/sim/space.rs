//! Whether a vacuum gives back the space of what was dropped.

use std::collections::BTreeSet;

use cairn::internal::Disk;
use cairn_core::{
    effect::Base,
    internal::{Hash, formats::Index},
};
use fastrand::Rng;
use serde_json::json;

use super::{
    audit::Auditor,
    files::{Entry, Files},
    violation::{Check, Verdict, require},
};
use crate::{
    client::{items, text},
    rig::{Item, at, read_tree},
};

/// A part of a pack may compress a little worse than the whole did.
const SLACK_BYTES: usize = 100;

fn contents(files: &Files) -> impl Iterator<Item = String> {
    // An undo stash's list of paths may be empty too.
    let texts = files.values().filter_map(Entry::text).filter(|text| !text.is_empty());
    texts.map(|text| Hash::of(text.as_bytes()).to_string())
}

impl Auditor<'_> {
    /// The disk has anything from no room to twice the largest pack. With too little, vacuum must say so.
    pub fn vacuum_frees_what_was_dropped(&mut self, random: &mut Rng) -> Verdict {
        // Until its marker is written there is no store, and vacuum does nothing.
        if self.rig.disk.inspect(&[at(Base::Store, "_cairn/format.json")])[0].is_err() {
            return Ok(());
        }
        let enough = self.room_for_any_pack();
        let room = random.usize(..2 * enough);
        self.rig.disk.set_room(Some(room));
        let mut vacuumed = self.call(Check::SpaceIsFreed, "fcheap_vacuum", json!({}))?;
        self.rig.disk.set_room(None);
        if vacuumed["warning"].is_string() {
            let with_room = self.call(Check::SpaceIsFreed, "fcheap_vacuum", json!({}))?;
            // The same content may compress much worse once it is grouped anew.
            if room < enough.max(self.room_for_any_pack()) {
                vacuumed = with_room;
            }
        }
        require!(SpaceIsFreed, vacuumed["warning"].is_null(), "vacuum is held back: {}", vacuumed["warning"]);
        let staged = read_tree(&*self.rig.disk, &at(Base::Store, "_stage")).len();
        require!(SpaceIsFreed, staged == 0, "vacuum left {staged} files in the stage");

        let (dead, mut seen) = (self.dead()?, BTreeSet::new());
        for hash in self.packs().iter().flat_map(|pack| objects_of(pack)) {
            require!(
                SpaceIsFreed,
                !dead.contains(&hash.to_string()),
                "vacuum with room for {room} bytes left {hash}"
            );
            require!(
                SpaceIsFreed,
                seen.insert(hash),
                "vacuum with room for {room} bytes left two copies of {hash}"
            );
        }
        Ok(())
    }

    fn room_for_any_pack(&self) -> usize {
        self.packs().iter().map(Vec::len).max().unwrap_or(0) + SLACK_BYTES
    }

    fn packs(&self) -> Vec<Vec<u8>> {
        let bytes = |item| if let Item::File(_, bytes) = item { Some(bytes) } else { None };
        read_tree(&*self.rig.disk, &at(Base::Store, "_cairn/packs")).into_values().filter_map(bytes).collect()
    }

    /// The texts and roots that were ever saved, less those that a stash holds or a revision leads to.
    fn dead(&mut self) -> Verdict<BTreeSet<String>> {
        let model = self.model;
        let mut dead =
            BTreeSet::from_iter(model.attempts.values().flat_map(|save| &save.versions).flat_map(contents));
        // An empty directory has the same tree at any depth.
        let not_empty = model.stashes.values().filter(|stash| !stash.files.is_empty());
        dead.extend(not_empty.map(|stash| stash.root.clone()));
        for id in self.listed()?.into_keys() {
            let manifest = self.call(Check::NothingIsDamaged, "fcheap_info", json!({ "stash_id": id }))?;
            for hash in items(&manifest["files"]).map(|file| &file["hash"]).chain([&manifest["content_hash"]])
            {
                dead.remove(&text(hash));
            }
        }
        let revisions = json!(self.revisions()).to_string();
        for stash in model.stashes.values().filter(|stash| revisions.contains(&stash.root)) {
            for hash in contents(&stash.files).chain([stash.root.clone()]) {
                dead.remove(&hash);
            }
        }
        Ok(dead)
    }
}

fn objects_of(pack: &[u8]) -> Vec<Hash> {
    let index = &pack[pack.len() - Index::length(pack).expect("verify has read the index")..];
    Index::decode(Hash::of(index), index).expect("verify has read the index").objects
}
