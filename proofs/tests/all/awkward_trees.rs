use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
        net::UnixListener,
    },
    process::Command,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;
use cairn::internal::{Disk, Listing, LockGuard, SimulatedDisk, Stage, World};
use cairn_core::effect::{Change, IoResult, LockMode, Piece, Place, Span, Stat, Stopped};
use cairn_proofs::{
    client::{assert_same, files_below, items, noise, output_of, text},
    rig::{Item, Rig, work},
};
use serde_json::json;

use crate::{assert_holds, home};

#[test]
fn odd_names_modes_links_and_empty_directories_come_back() -> Result<()> {
    let home = home()?;
    let tree = home.work().join("tree");
    let deep = "d/".repeat(200) + "f";
    let not_utf8 = if cfg!(target_os = "linux") { &b"caf\xe9"[..] } else { b"cafe" };
    for name in [
        not_utf8,
        b"-rf",
        b"new\nline",
        b"\x1b[31mred",
        b".git/config",
        &[b'n'; 255],
        deep.as_bytes(),
        b"locked/file",
    ] {
        home.write(tree.join(OsStr::from_bytes(name)), name)?;
    }
    home.write("tree/large", noise(1, 3_000_000))?;
    fs::create_dir(tree.join("empty"))?;
    fs::hard_link(tree.join("-rf"), tree.join("hard"))?;
    [("/nowhere", "dangling"), ("loop", "loop"), ("..", "up")]
        .iter()
        .try_for_each(|(target, name)| symlink(target, tree.join(name)))?;
    let modes = [("-rf", 0o751), ("large", 0o400), ("locked/file", 0o444), ("locked", 0o555)];
    modes
        .iter()
        .try_for_each(|(name, mode)| fs::set_permissions(tree.join(name), Permissions::from_mode(*mode)))?;
    home.run("save tree")?;
    home.run("restore latest --to new/copy")?;
    assert_same(&tree, &home.work().join("new/copy"))?;
    for (name, mode) in modes {
        assert_eq!(home.work().join("new/copy").join(name).metadata()?.mode() & 0o777, mode);
    }
    assert!(!home.run("info latest")?.contains('\x1b'));
    output_of(Command::new("chmod").args(["-R", "u+w"]).arg(home.work())).map(drop)
}

#[test]
fn a_deep_tree_with_branches_at_every_level_comes_back_with_few_file_handles() -> Result<()> {
    let home = home()?;
    for depth in 0..300 {
        for name in ["a/file", "z/file"] {
            home.write(format!("tree/{}{name}", "d/".repeat(depth)), format!("{depth} {name}"))?;
        }
    }
    let limited = |arguments: &str| {
        let cairn = home.command([""; 0]);
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("ulimit -n 256; exec \"$0\" {arguments}")).arg(cairn.get_program());
        shell
            .current_dir(home.work())
            .envs(cairn.get_envs().filter_map(|(name, value)| Some((name, value?))));
        output_of(&mut shell)
    };
    limited("save tree")?;
    limited("restore latest --to copy")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))?;
    let edited = format!("{}z/file", "d/".repeat(250));
    home.write(format!("copy/{edited}"), "edited")?;
    assert_eq!(limited("diff latest copy")?, format!("M {edited}"));
    Ok(())
}

#[test]
fn a_new_directory_gets_its_mode_only_after_its_files_are_made() -> Result<()> {
    let modes = Arc::new(Mutex::new(Vec::new()));
    let log = modes.clone();
    let mut rig = meddled(move |disk, place| {
        if place.path.as_bytes().starts_with(b"copy") && place.path.as_bytes().ends_with(b"/b/file") {
            log.lock().unwrap().push(disk.inspect(&[cairn::internal::parent(place)]).remove(0).unwrap().mode);
        }
    });
    rig.put("tree/a/b/file", "");
    let id = rig.call("fcheap_save", json!({ "path": "tree" }))?["manifest"]["id"].take();
    rig.call("fcheap_restore", json!({ "stash_id": id, "target": "copy" }))?;
    // Any change of its mode clears a setgid bit that it inherited, and the file would get another group.
    assert_eq!(modes.lock().unwrap()[0], 0o700);
    Ok(())
}

#[test]
fn special_files_are_skipped_and_never_opened_or_deleted() -> Result<()> {
    let home = home()?;
    home.write("tree/file", "x")?;
    output_of(Command::new("mkfifo").arg(home.work().join("tree/fifo")))?;
    let _socket = UnixListener::bind(home.work().join("tree/socket"))?;
    assert_eq!(
        Vec::from_iter(items(&home.json("save tree")?["skipped"]).map(|skipped| text(&skipped["path"]))),
        ["fifo", "socket"]
    );
    assert_eq!(home.run("diff latest tree --patch")?, "");
    assert_eq!(home.json("restore latest --to tree --delete")?["deleted"], 0);
    assert_holds(home.refuse("save tree/fifo")?, "FIFO");
    Ok(())
}

#[test]
fn a_restore_keeps_holes_spares_what_matches_and_never_writes_through_a_link() -> Result<()> {
    let home = home()?;
    ["same", "was-file", "was-directory/inner"]
        .iter()
        .try_for_each(|name| home.write(format!("tree/{name}"), name))?;
    File::create(home.work().join("tree/sparse"))?.write_all_at(b"end", 32 << 20)?;
    home.run("save tree")?;
    home.write("copy/same", "same")?;
    home.write("outside/inner", "precious")?;
    symlink("../outside", home.work().join("copy/was-directory"))?;
    symlink("../outside/inner", home.work().join("copy/was-file"))?;
    let stamp = |name: &str| {
        home.work().join(name).metadata().map(|stat| (stat.ino(), stat.mtime_nsec(), stat.blocks()))
    };
    let before = stamp("copy/same")?;
    home.run("restore latest --to copy")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))?;
    assert_eq!(fs::read_to_string(home.work().join("outside/inner"))?, "precious");
    assert_eq!(stamp("copy/same")?, before);
    assert!(stamp("copy/sparse")?.2 < 1024);
    Ok(())
}

#[test]
fn an_unreadable_source_fails_the_save_and_leaves_nothing() -> Result<()> {
    let mut rig = Rig::default();
    rig.put("private", noise(1, 3_000_000));
    rig.disk.apply(&[Change::SetMode { place: work("private"), mode: 0 }]).unwrap();
    assert_holds(
        rig.call("fcheap_save", json!({ "path": "private" })).unwrap_err(),
        "\"private\": permission denied",
    );
    let store =
        cairn_proofs::rig::read_tree(&*rig.disk, &cairn_proofs::rig::at(cairn_core::effect::Base::Store, ""));
    assert_eq!(
        store.values().filter(|item| matches!(item, Item::File(_, bytes) if !bytes.is_empty())).count(),
        3,
        "only the marker, and the project's registration with its cache"
    );
    Ok(())
}

#[test]
fn a_drop_and_a_vacuum_leave_no_trace() -> Result<()> {
    let home = home()?;
    home.write("tree/shared", "common words\n")?;
    home.write("tree/uniquename", [&b"uniqueword\n"[..], &b"filler\n".repeat(10)].concat())?;
    home.write("tree/noise", noise(1, 5000))?;
    let id = home.run("save tree --name uniquelabel --index")?;
    home.run("connect latest tree")?;
    ["uniquename", "noise"]
        .iter()
        .try_for_each(|name| fs::remove_file(home.work().join("tree").join(name)))?;
    home.run("save tree --index")?;
    let traces = || -> Result<Vec<_>> {
        let holds_trace = |bytes: Vec<u8>| {
            let plain = zstd::decode_all(&bytes[..]).unwrap_or(bytes);
            [&b"uniqu"[..], &noise(1, 32)]
                .iter()
                .any(|trace| plain.windows(trace.len()).any(|window| window == *trace))
        };
        Ok(files_below(&home.store())?
            .into_iter()
            .filter(|file| fs::read(file).is_ok_and(holds_trace))
            .collect())
    };
    // The indexes of passages, of labels and of the codebase are too small to be compressed.
    let before = traces()?;
    let of_kind = |kind| before.iter().filter(|file| file.extension() == Some(OsStr::new(kind))).count();
    assert!(of_kind("term") >= 3 && of_kind("pack") >= 1, "{before:?}");
    home.run(&format!("drop {id} --force"))?;
    assert!(home.json("vacuum")?["freed_bytes"].as_u64() > Some(5000));
    assert_eq!(traces()?.first(), None);
    assert_holds(home.run("search common")?, "shared:1");
    Ok(())
}

/// A disk on which something happens just before files are read or changed.
pub struct Meddled<F>(pub Arc<dyn Disk>, pub Mutex<F>);

impl<F: FnMut(&dyn Disk, &Place) + Send> Disk for Meddled<F> {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.0.names(directories)
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.0.list(directories)
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.0.inspect(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        spans
            .iter()
            .for_each(|span| self.1.lock().unwrap_or_else(PoisonError::into_inner)(&*self.0, &span.place));
        self.0.read(spans)
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        cairn::internal::apply_each(changes, |change| {
            cairn::internal::places_of(change)
                .into_iter()
                .for_each(|place| self.1.lock().unwrap_or_else(PoisonError::into_inner)(&*self.0, place));
            self.0.apply(std::slice::from_ref(change)).map_err(|stopped| stopped.error)
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.0.try_lock(place, mode)
    }
}

fn meddled(meddle: impl FnMut(&SimulatedDisk, &Place) + Send + 'static) -> Rig {
    let (disk, mut meddle) = (Arc::new(SimulatedDisk::default()), meddle);
    let same = disk.clone();
    let hooked = Meddled(disk.clone(), Mutex::new(move |_: &dyn Disk, place: &Place| meddle(&same, place)));
    Rig::on(
        disk.clone(),
        World { disk: Arc::new(hooked), ..Arc::new(Stage::simulated(disk)).world() },
        [1; 32],
    )
}

#[test]
fn files_that_vanish_grow_or_keep_changing_are_reported() -> Result<()> {
    let mut time = 0;
    let mut rig = meddled(move |disk, place| {
        time += 1;
        disk.set_time(time);
        let write =
            |offset| Change::Write { place: place.clone(), offset, pieces: vec![vec![time as u8].into()] };
        let change = match place.path.as_bytes() {
            b"tree/gone" => Change::Remove { place: place.clone() },
            b"tree/churning" => write(0),
            b"tree/growing" => write(disk.inspect(std::slice::from_ref(place)).remove(0).unwrap().stamp.size),
            _ => return,
        };
        disk.apply(&[change]).unwrap();
    });
    ["gone", "churning", "growing"].iter().for_each(|name| rig.put(&format!("tree/{name}"), "x"));
    let saved = rig.call("fcheap_save", json!({ "path": "tree" }))?;
    assert_eq!(
        saved["skipped"],
        json!([{ "path": "churning", "reason": "kept changing while it was read" }, { "path": "gone", "reason": "vanished before it was read" }])
    );
    assert_eq!(saved["manifest"]["files"][0]["path"], "growing");
    Ok(())
}
