//! Something else happens in the middle of a call: before each of its uses of the disk in turn.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use cairn::internal::{Disk, Listing, LockGuard, SimulatedDisk, Stage, World};
use cairn_core::{
    Settings,
    effect::{Base, Change, IoResult, LockMode, Piece, Place, Span, Stat, Stopped},
    internal::{Hash, Push, RemoteKeys, Secrecy, Verify},
};
use cairn_proofs::{
    client::noise,
    rig::{Rig, at, everything, settings_with_remote},
};
use serde_json::{Value, json};

use crate::{
    assert_holds,
    collection::{drop_stash, partly_collected_tree, save},
};

type Intrusion = Box<dyn FnOnce() + Send>;

struct Intruded {
    disk: Arc<SimulatedDisk>,
    /// The uses to let pass first.
    waiting: Mutex<Option<(usize, Intrusion)>>,
}

impl Intruded {
    fn disk(&self) -> &SimulatedDisk {
        // While the caller holds one of these, the intruder would wait for ever.
        let is_free = ["store", "evo", "records"].iter().all(|lock| {
            !matches!(
                self.disk.try_lock(&at(Base::Store, format!("_cairn/locks/{lock}")), LockMode::Shared),
                Ok(None)
            )
        });
        let mut waiting = self.waiting.lock().unwrap();
        match waiting.take_if(|_| is_free) {
            Some((0, intrude)) => intrude(),
            Some((uses, intrude)) => *waiting = Some((uses - 1, intrude)),
            None => {}
        }
        &self.disk
    }
}

impl Disk for Intruded {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.disk().names(directories)
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.disk().list(directories)
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.disk().inspect(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        self.disk().read(spans)
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        match changes {
            // The remote has no conditional writes.
            [Change::Create { place, bytes, .. }] if place.base.is_remote() => {
                self.disk().apply(&[Change::Put { place: place.clone(), pieces: vec![bytes.clone()] }])
            }
            _ => self.disk().apply(changes),
        }
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.disk().try_lock(place, mode)
    }
}

fn with_key() -> Settings {
    let mut settings = settings_with_remote();
    settings.tuning.remote_keys = RemoteKeys(Ok(vec!["correct horse battery staple".into()]));
    settings.tuning.key_memory_kib = Some(8);
    settings
}

/// Runs `call` on copies of the rig's disk, each time with another engine's `intrusion` at a later point.
fn at_every_point(
    rig: &Rig,
    intrusion: impl Fn(&mut Rig) -> Result<()> + Clone + Send + 'static,
    call: impl Fn(&mut Rig) -> Result<()>,
) -> Result<()> {
    for uses in 0.. {
        let disk = Arc::new(rig.disk.fork());
        let world = Arc::new(Stage::simulated(disk.clone())).world();
        let intruded = Arc::new(Intruded { disk: disk.clone(), waiting: Mutex::default() });
        let mut caller = Rig::with_settings(
            disk.clone(),
            World { disk: intruded.clone(), ..world.clone() },
            [2; 32],
            with_key(),
        );
        let intrusion = intrusion.clone();
        let intrude = move || intrusion(&mut Rig::with_settings(disk, world, [3; 32], with_key())).unwrap();
        *intruded.waiting.lock().unwrap() = Some((uses, Box::new(intrude)));
        call(&mut caller).with_context(|| format!("after {uses} uses of the disk"))?;
        if intruded.waiting.lock().unwrap().take().is_some() {
            assert!(uses > 3, "the call hardly used the disk");
            break;
        }
    }
    Ok(())
}

fn vacuum_is_content(rig: &mut Rig) -> Result<()> {
    assert_eq!(rig.call("fcheap_vacuum", json!({}))?["warning"], Value::Null);
    Ok(())
}

#[test]
fn a_save_in_the_middle_of_a_vacuum_or_a_push_is_not_taken_for_damage() -> Result<()> {
    let mut rig = Rig::default();
    rig.put("old/file", "old");
    rig.put("new/file", "new");
    save(&mut rig, "old")?;
    let save_new = |rig: &mut Rig| save(rig, "new").map(drop);
    at_every_point(&rig, save_new, vacuum_is_content)?;
    at_every_point(&rig, save_new, |rig| {
        assert!(
            rig.engine
                .run(Push { choice: everything(), secrecy: Secrecy::Declined, ..Push::default() })
                .unwrap()
                .failed
                .is_empty()
        );
        Ok(())
    })
}

#[test]
fn two_first_pushes_agree_on_a_salt_without_conditional_writes() -> Result<()> {
    let mut rig = Rig::default();
    rig.put("tree/file", "text");
    save(&mut rig, "tree")?;
    let push = |rig: &mut Rig| {
        let pushed =
            rig.engine.run(Push { choice: everything(), secrecy: Secrecy::Required, ..Push::default() });
        assert!(pushed.unwrap().failed.is_empty());
        Ok(())
    };
    at_every_point(&rig, push, |rig| {
        push(rig)?;
        let names = rig.disk.names(&[at(Base::Remote, "")]).remove(0)?;
        assert!(!names.iter().any(|name| name.starts_with(b"making.")), "the election has left files");
        Ok(())
    })
}

#[test]
fn a_stash_that_is_dropped_in_the_middle_of_a_call_is_whole_or_not_found() -> Result<()> {
    let mut rig = Rig::default();
    rig.put("p/d/file", "error: text");
    let manifest = save(&mut rig, "p")?;
    let id = &manifest["id"];
    for (tool, arguments) in [
        ("fcheap_restore", json!({ "stash_id": id, "target": "copy" })),
        ("fcheap_info", json!({ "stash_id": id })),
        ("fcheap_diff", json!({ "stash_id": id, "target_dir": "p" })),
        ("cas_read", json!({ "stash_id": id, "path": "d/file" })),
    ] {
        let manifest = manifest.clone();
        at_every_point(
            &rig,
            move |rig| drop_stash(rig, &manifest),
            |rig| {
                if let Err(error) = rig.call(tool, arguments.clone()) {
                    assert_holds(error, "stash not found");
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

#[test]
fn a_save_that_fills_a_gap_in_the_middle_of_a_vacuum_keeps_all_below_it() -> Result<()> {
    let mut rig = Rig::default();
    let root = partly_collected_tree(&mut rig)?;
    rig.call("evo_add", json!({ "subject": root, "parents": [] }))?;
    at_every_point(
        &rig,
        |rig| save(rig, "whole").map(drop),
        |rig| {
            vacuum_is_content(rig)?;
            assert!(rig.engine.run(Verify::Only).unwrap().state.damaged_stashes.is_empty());
            Ok(())
        },
    )
}

#[test]
fn a_file_that_a_longer_one_replaces_is_never_saved_cut_short() -> Result<()> {
    let (rig, old, new) = (Rig::default(), noise(1, 1_100_000), noise(2, 1_200_000));
    let hashes = [&old, &new].map(|content| json!(Hash::of(content)));
    rig.put("p/file", old);
    let replace = move |rig: &mut Rig| {
        rig.put("p/file", new.clone());
        Ok(())
    };
    at_every_point(&rig, replace, |rig| {
        let file = save(rig, "p")?["files"][0].take();
        assert!(hashes.contains(&file["hash"]), "{file}");
        Ok(())
    })
}
