//! What the engine assumes of a disk, on the real one and on the simulated one.

use anyhow::Result;
use bytes::Bytes;
use cairn::internal::{Disk, Quirks, RealDisk, SimulatedDisk};
use cairn_core::effect::{
    Base,
    Change::{self, *},
    IoError::{self, *},
    Kind,
    LockMode::{Exclusive, Shared},
    Place, Span,
};
use cairn_proofs::rig::at;

fn place(path: &str) -> Place {
    at(Base::Store, path)
}

fn contract(disk: &dyn Disk) {
    let apply = |change: Change| disk.apply(&[change]).map_err(|stopped| stopped.error);
    let directory = |path| MakeDirectory { place: place(path), mode: 0o700 };
    let create = |path, text: &'static str| Create { place: place(path), mode: 0o666, bytes: text.into() };
    let read = |path, offset, length| {
        disk.read(&[Span { place: place(path), offset, length }]).remove(0).map(|piece| piece.bytes)
    };
    let stat = |path| disk.inspect(&[place(path)]).remove(0);
    let bytes = |text: &'static str| Ok::<_, IoError>(Bytes::from(text));

    assert_eq!(disk.names(&[place("")]), [Err(NotFound)]);
    disk.apply(&[
        directory(""),
        directory("d"),
        directory("d"),
        create("d/f", "hello"),
        create("g", "other"),
    ])
    .unwrap();
    assert_eq!(stat("d/f").map(|stat| (stat.kind, stat.mode, stat.stamp.size)), Ok((Kind::File, 0o666, 5)));
    assert_eq!(
        [read("d/f", 1, 3), read("d/f", 3, 99), read("d/f", 9, 1)],
        [bytes("ell"), bytes("lo"), bytes("")]
    );
    assert_eq!(
        [read("d", 0, 1), read("g/x", 0, 1), read("none", 0, 1)],
        [Err(WrongKind), Err(WrongKind), Err(NotFound)]
    );
    assert_eq!(
        [apply(create("g", "")), apply(create("none/f", "")), apply(directory("g"))],
        [Err(AlreadyExists), Err(NotFound), Err(WrongKind)]
    );

    let stopped = disk.apply(&[create("first", ""), create("g", ""), create("third", "")]).unwrap_err();
    assert_eq!((stopped.index, stat("first").is_ok(), stat("third").is_ok()), (1, true, false));

    disk.apply(&[
        Write { place: place("first"), offset: 2, pieces: vec!["a".into(), "b".into()] },
        Resize { place: place("first"), size: 5 },
    ])
    .unwrap();
    assert_eq!(read("first", 0, 9), bytes("\0\0ab\0"));
    assert_eq!(apply(Rename { from: place("first"), to: place("g") }), Err(AlreadyExists));
    assert_eq!(apply(Replace { from: place("g"), to: place("d") }), Err(WrongKind));
    let inode = stat("g").unwrap().stamp.inode;
    apply(Replace { from: place("g"), to: place("first") }).unwrap();
    assert_eq!(
        (read("first", 0, 9), stat("first").unwrap().stamp.inode, stat("g")),
        (bytes("other"), inode, Err(NotFound))
    );

    apply(Symlink { place: place("link"), target: b"d".into() }).unwrap();
    assert_eq!(stat("link").unwrap().kind, Kind::Symlink(b"d".into()));
    assert_eq!([read("link/f", 0, 1), read("link", 0, 1)], [Err(WrongKind), Err(WrongKind)]);
    assert_eq!(
        [apply(create("link/new", "")), apply(SetMode { place: place("link"), mode: 0 })],
        [Err(WrongKind), Err(WrongKind)]
    );
    assert_eq!(disk.list(&[place("link")]), [Err(WrongKind)]);

    assert_eq!(
        [apply(RemoveDirectory { place: place("d") }), apply(Remove { place: place("none") })],
        [Err(NotEmpty), Ok(())]
    );
    disk.apply(&[
        Remove { place: place("link") },
        Remove { place: place("d/f") },
        RemoveDirectory { place: place("d") },
        Sync { places: vec![place(""), place("first")] },
    ])
    .unwrap();
    assert_eq!(disk.names(&[place("")]), [Ok(vec![b"first".into()])]);

    let lock = |mode| disk.try_lock(&place("lock"), mode).unwrap();
    let readers = [lock(Shared), lock(Shared)];
    assert!(readers.iter().all(Option::is_some) && lock(Exclusive).is_none());
    drop(readers);
    // Another test may have forked meanwhile, and its child holds the descriptor until it execs.
    let writer = (0..1_000_000).find_map(|_| lock(Exclusive));
    assert!(writer.is_some() && lock(Shared).is_none());
}

#[test]
fn the_real_disk_keeps_it() -> Result<()> {
    let directory = tempfile::tempdir()?;
    contract(&RealDisk::new(directory.path().join("new/store"), directory.path().into(), &[])?);
    Ok(())
}

#[test]
fn the_simulated_disk_keeps_it() {
    for quirks in [Quirks::default(), Quirks::APFS, Quirks { lacks_exclusive_rename: true, ..Quirks::APFS }] {
        let disk = SimulatedDisk::default();
        disk.set_quirks(quirks);
        contract(&disk);
    }
}
