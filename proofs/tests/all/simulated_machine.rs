//! Commands on a simulated disk that holds a whole machine, with a clock that can be set.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::{Result, anyhow};
use cairn::internal::{Disk, InMemory, Line, SimulatedDisk, Stage};
use cairn_core::{
    RelPath, Root, Settings, State,
    effect::{Base, Change},
    internal::BuiltIn,
};
use cairn_proofs::{
    client::files_below,
    rig::{Item, Tree, at, read_tree, write_tree},
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::in_repository;

/// Where the projects of the stored fixtures were.
pub const TOP: &str = "tmp/cairn-fixture";

pub struct Machine {
    pub disk: Arc<SimulatedDisk>,
    pub now: Timestamp,
}

/// A command's process.
pub struct Process(pub InMemory);

impl Process {
    pub fn run<O: BuiltIn<Output: Serialize>>(&mut self, operation: O) -> Result<Value> {
        Ok(serde_json::to_value(self.0.run(operation).map_err(|error| anyhow!("{error}"))?)?)
    }
}

impl Machine {
    /// It has a store that `fixtures/stores/two-projects.sh` made an hour ago, and both projects. All is durable.
    pub fn with_fixture(name: &str) -> Result<Self> {
        let (fixture, disk) = (in_repository("fixtures/stores").join(name), SimulatedDisk::default());
        let (mut store, mut now) = (Tree::new(), Timestamp::MIN);
        for file in files_below(&fixture)? {
            let path = file.strip_prefix(&fixture)?;
            add(&mut store, path, Item::File(0o600, fs::read(&file)?));
            // A spool's name starts with its time.
            if let Some(Ok(time)) =
                path.to_str().and_then(|path| Some(path.strip_prefix("_cairn/spool/")?[..19].parse()))
            {
                now = now.max(Timestamp::from_nanosecond(time)? + jiff::SignedDuration::from_hours(1));
            }
        }
        let mut files = Tree::new();
        add(&mut files, &Path::new(TOP).join("elsewhere"), Item::Directory(0o700));
        for name in ["shop", "blog"] {
            let top = Path::new(TOP).join(name);
            for (path, content) in [
                (".git/HEAD", "ref: refs/heads/main".into()),
                (".gitignore", ".env".into()),
                (".env", format!("KEY={name}changed")),
                ("app.txt", format!("{name}third")),
                ("new.txt", format!("{name}added")),
                ("logs/today.log", format!("{name}stashed")),
            ] {
                add(&mut files, &top.join(path), Item::File(0o644, format!("{content}\n").into()));
            }
            for directory in [".git/objects", ".git/refs"] {
                add(&mut files, &top.join(directory), Item::Directory(0o700));
            }
        }
        for (base, tree) in [(Base::Store, store), (Base::Root(0), files), (Base::Temp, Tree::new())] {
            write_tree(&disk, &at(base, ""), &tree);
            let places = tree.keys().map(|path| at(base, path)).chain([at(base, "")]).collect();
            disk.apply(&[Change::Sync { places }]).map_err(|stopped| anyhow!("{stopped:?}"))?;
        }
        Ok(Self { disk: disk.into(), now })
    }

    /// A new process in this directory below [`TOP`].
    pub fn enter(&self, directory: &str) -> Process {
        self.enter_through(self.disk.clone(), directory)
    }

    /// The same, with something between it and the machine's disk.
    pub fn enter_through(&self, disk: Arc<dyn Disk>, directory: &str) -> Process {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let mut seed = [0; 32];
        seed[..4].copy_from_slice(&STARTED.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        let mut settings = Settings::default();
        settings.roots = vec![Root { given: RelPath::default(), real: RelPath::default() }];
        settings.tuning.has_upkeep = false;
        settings.tuning.machine.working_directory = RelPath::from_spelling(&format!("{TOP}/{directory}"));
        let stage = Arc::new(Stage::on(disk));
        stage.set(&Line::Clock(self.now)).unwrap();
        self.disk.set_time(self.now.as_nanosecond().try_into().unwrap());
        Process(InMemory::new(State::new(settings, seed), stage.world()))
    }

    /// The name and content of each file of the store.
    pub fn store(&self) -> Vec<(String, Vec<u8>)> {
        let file = |(path, item): (Vec<u8>, Item)| match item {
            Item::File(_, bytes) => Some((String::from_utf8_lossy(&path).into_owned(), bytes)),
            _ => None,
        };
        read_tree(&*self.disk, &at(Base::Store, "")).into_iter().filter_map(file).collect()
    }
}

fn add(tree: &mut Tree, path: &Path, item: Item) {
    for directory in path.ancestors().skip(1).filter(|directory| !directory.as_os_str().is_empty()) {
        tree.insert(directory.as_os_str().as_bytes().into(), Item::Directory(0o700));
    }
    tree.insert(path.as_os_str().as_bytes().into(), item);
}
