//! An engine on a simulated disk, called as a client would call it.

use std::{collections::BTreeMap, slice, sync::Arc};

use anyhow::{Context, Result};
use cairn::internal::{Disk, InMemory, SimulatedDisk, Stage, World, ancestry, child};
use cairn_core::{
    RelPath, Root, Settings, State,
    effect::{Base, Change, Kind, Place, Span},
    internal::{Choice, RemoteAccess, Tuning},
};
use serde_json::Value;

use crate::client::{initialize, outcome, request, tool_call};

/// No reply may hold it.
pub const STORE_PATH: &str = "/home/someone/private-store";

pub const REMOTE: &str = "team";

/// All that a store or a remote has.
pub fn everything() -> Choice {
    Choice { remote: REMOTE.into(), ..Choice::default() }
}

pub fn settings() -> Settings {
    let path = |path: &str| RelPath::new(path.as_bytes()).unwrap_or_default();
    let mut settings = Settings::default();
    settings.roots = vec![Root { given: path("work"), real: path("work") }];
    settings.protected = vec![path(STORE_PATH)];
    settings
}

pub fn settings_with_remote() -> Settings {
    let mut settings = settings();
    settings.tuning.remotes =
        vec![RemoteAccess { name: REMOTE.into(), address: "simulated".into(), base: Base::Remote }];
    settings
}

pub fn at(base: Base, path: impl AsRef<[u8]>) -> Place {
    Place { base, path: RelPath::new(path.as_ref()).expect("the proofs name no `..`") }
}

/// A place in the granted root.
pub fn work(path: impl AsRef<[u8]>) -> Place {
    at(Base::Root(0), path)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    File(u16, Vec<u8>),
    Directory(u16),
    Link(Vec<u8>),
}

pub type Tree = BTreeMap<Vec<u8>, Item>;

pub fn read_tree(disk: &dyn Disk, top: &Place) -> Tree {
    let (mut tree, mut unlisted) = (Tree::new(), vec![RelPath::default()]);
    while let Some(directory) = unlisted.pop() {
        for (name, stat) in disk.list(&[child(top, directory.as_bytes())]).remove(0).unwrap_or_default() {
            let path = directory.join(&RelPath::new(&name).unwrap_or_default());
            let item = match stat.kind {
                Kind::Symlink(target) => Item::Link(target),
                Kind::Directory => Item::Directory(stat.mode),
                Kind::File | Kind::Special => {
                    let span = Span { place: child(top, path.as_bytes()), offset: 0, length: usize::MAX };
                    Item::File(
                        stat.mode,
                        disk.read(&[span]).remove(0).map(|piece| piece.bytes.into()).unwrap_or_default(),
                    )
                }
            };
            unlisted.extend(matches!(item, Item::Directory(_)).then(|| path.clone()));
            tree.insert(path.as_bytes().into(), item);
        }
    }
    tree
}

/// Adds `tree` below `top`, which is made if need be.
pub fn write_tree(disk: &dyn Disk, top: &Place, tree: &Tree) {
    let make = |place: Place| Change::MakeDirectory { place, mode: 0o755 };
    let mut changes = Vec::from_iter(Vec::from_iter(ancestry(top)).into_iter().rev().map(make));
    let mut modes = Vec::new();
    for (path, item) in tree {
        let place = child(top, path);
        match item {
            Item::File(mode, bytes) => {
                changes.push(Change::Create { place, mode: *mode, bytes: bytes.clone().into() })
            }
            Item::Link(target) => changes.push(Change::Symlink { place, target: target.clone() }),
            Item::Directory(mode) => {
                changes.push(make(place.clone()));
                modes.push(Change::SetMode { place, mode: *mode });
            }
        }
    }
    changes.extend(modes.into_iter().rev());
    disk.apply(&changes).expect("the tree can be written");
}

pub struct Rig {
    pub disk: Arc<SimulatedDisk>,
    pub engine: InMemory,
}

impl Default for Rig {
    fn default() -> Self {
        let disk = Arc::new(SimulatedDisk::default());
        Self::on(disk.clone(), Arc::new(Stage::simulated(disk)).world(), [1; 32])
    }
}

impl Rig {
    pub fn on(disk: Arc<SimulatedDisk>, world: World, seed: [u8; 32]) -> Self {
        Self::with_settings(disk, world, seed, settings())
    }

    /// Even a small tree crosses the seams between its batches.
    pub fn with_small_batches() -> Self {
        Self::tuned(Tuning { largest_batch: Some(3), lists_below_from: 1, ..Tuning::default() })
    }

    fn tuned(tuning: Tuning) -> Self {
        let (disk, mut settings) = (Arc::new(SimulatedDisk::default()), settings());
        settings.tuning = tuning;
        Self::with_settings(disk.clone(), Arc::new(Stage::simulated(disk)).world(), [1; 32], settings)
    }

    pub fn with_settings(disk: Arc<SimulatedDisk>, world: World, seed: [u8; 32], settings: Settings) -> Self {
        [Base::Root(0), Base::Temp].iter().for_each(|base| write_tree(&*disk, &at(*base, ""), &Tree::new()));
        let mut engine = InMemory::new(State::new(settings, seed), world);
        engine.send(format!("{}\n", request(0, "initialize", initialize("2025-11-25"))).as_bytes());
        Self { disk, engine }
    }

    pub fn reply(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let line = self.engine.send(format!("{}\n", tool_call(1, tool, arguments)).as_bytes()).pop();
        Ok(serde_json::from_str(&line.context("there was no reply")?)?)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        outcome(&self.reply(tool, arguments)?)
    }

    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        let place = work(path);
        let _ = self.disk.apply(slice::from_ref(&Change::Remove { place: place.clone() }));
        write_tree(
            &*self.disk,
            &cairn::internal::parent(&place),
            &Tree::from([(place.path.split().1.into(), Item::File(0o644, content.into()))]),
        );
    }

    pub fn tree(&self, path: &str) -> Tree {
        read_tree(&*self.disk, &work(path))
    }
}
