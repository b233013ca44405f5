//! The process that watches one project.
//!
//! It ends whenever it is in doubt. Its tokens are then worth nothing, so the next checkpoint walks, and starts another.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, ErrorKind},
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixListener,
    },
    path::{Path, PathBuf},
    process,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use cairn_core::effect::{Heard, Token};
use notify::{
    Config, Event, EventKind, EventKindMask, INotifyWatcher, PathOp, RecursiveMode, WatchPathConfig,
    Watcher as _, event::ModifyKind,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    Journal,
    client::{Message, Peer, to_path},
    links::Links,
};
use crate::locked;

const IDLE_LIFE: Timespec = Timespec { tv_sec: 30 * 60, tv_nsec: 0 };
/// One that cannot watch stays this long and answers that it does not know. Otherwise each hook would start another.
const FAILED_LIFE: Duration = Duration::from_secs(10 * 60);
const BARRIER_PATIENCE: Duration = Duration::from_secs(5);

/// The file systems that only this kernel writes to, by their numbers in statfs(2): ext4, XFS, Btrfs, F2FS, ZFS,
/// bcachefs, tmpfs and overlayfs. A network share, or a folder that a virtual machine shares, changes without events.
const LOCAL_FILE_SYSTEMS: [u32; 8] =
    [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x2FC1_2FC1, 0xCA45_1A4E, 0x0102_1994, 0x794C_7630];

/// Serves the socket that is its standard input, until nobody has asked for a long time.
pub fn serve_as_watcher(top: PathBuf) -> io::Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let journal = Arc::new(Mutex::new(Journal::new(getrandom::u64().map_err(io::Error::other)?)));
    let (mut watcher, began) = (Watcher::start(&top, &journal).ok(), Instant::now());
    while poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&IDLE_LIFE))? > 0 {
        let Ok(mut peer) = Peer::new(listener.accept()?.0) else { continue };
        let message = peer.receive()?;
        if let Some(working) = &mut watcher {
            working.catch_up()?;
            if working.follow(&message).is_err() {
                watcher = None;
                locked(&journal).watch(BTreeSet::new());
            }
        }
        if let Message::ChangedSince(token) = message {
            let heard = locked(&journal).since(token);
            // The one who asked may have stopped waiting.
            let _ = peer.send(&heard);
        }
        if watcher.is_none() && began.elapsed() > FAILED_LIFE {
            break;
        }
    }
    Ok(())
}

/// Half of the user's, so that one project leaves some to an editor.
fn most_watches() -> io::Result<usize> {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
    Ok(limit.trim().parse::<usize>().map_err(io::Error::other)? / 2)
}

struct Watcher {
    top: PathBuf,
    journal: Arc<Mutex<Journal>>,
    inotify: INotifyWatcher,
    /// A file with no name, which only this process can change.
    barrier: File,
    /// It is told of each event of that file.
    passed: mpsc::Receiver<()>,
    links: Links,
    /// Up to where `links` has followed the journal.
    followed: Token,
}

impl Watcher {
    fn start(top: &Path, journal: &Arc<Mutex<Journal>>) -> notify::Result<Self> {
        let (barrier, (pass, passed)) = (tempfile::tempfile()?, mpsc::channel());
        let barrier_path = PathBuf::from(format!("/proc/self/fd/{}", barrier.as_raw_fd()));
        let handler =
            Handler { top: top.into(), journal: journal.clone(), barrier: barrier_path.clone(), pass };
        // Closing a file is the only sign that it was written through a mapping.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let mut inotify = INotifyWatcher::new(handler, Config::default().with_event_kinds(kinds))?;
        inotify.watch(&barrier_path, RecursiveMode::NonRecursive)?;
        Ok(Self {
            top: top.into(),
            journal: journal.clone(),
            inotify,
            barrier,
            passed,
            links: Links::new(top),
            followed: locked(journal).since(None).token,
        })
    }

    /// All watches share one queue. So once an event that is made now has come out, all earlier ones have.
    fn catch_up(&self) -> io::Result<()> {
        self.barrier.set_len(0)?;
        self.passed.recv_timeout(BARRIER_PATIENCE).map_err(io::Error::other)
    }

    /// It fails if changes could go unnoticed from now on.
    fn follow(&mut self, message: &Message) -> notify::Result<()> {
        let Heard { token, paths } = locked(&self.journal).events_since(self.followed);
        let linked = match paths {
            Some(paths) => {
                let changed =
                    Vec::from_iter(paths.iter().filter_map(|path| self.links.follow_change(to_path(path))));
                (!changed.is_empty()).then(|| changed.concat())
            }
            None => {
                let directories = locked(&self.journal).watched().clone();
                Some(self.links.scan(&directories))
            }
        };
        self.followed = token;
        if let Some(linked) = linked {
            self.update(&linked, &[])?;
            locked(&self.journal).refuse_earlier_tokens();
        }
        let Message::Watch(directories) = message else { return Ok(()) };
        let [added, dropped] =
            locked(&self.journal).watch(directories.iter().map(|it| to_path(it).into()).collect());
        self.update(&added, &dropped)?;
        let linked = self.links.scan(&added);
        self.update(&linked, &[])
    }

    fn update(&mut self, added: &[PathBuf], dropped: &[PathBuf]) -> notify::Result<()> {
        if !added.is_empty() && locked(&self.journal).watched().len() + self.links.count() > most_watches()? {
            return Err(notify::Error::new(notify::ErrorKind::MaxFilesWatch));
        }
        let mut operations = Vec::from_iter(dropped.iter().map(|path| PathOp::unwatch(self.top.join(path))));
        for path in added.iter().map(|path| self.top.join(path)) {
            if rustix::fs::statfs(&path)
                .is_ok_and(|volume| !LOCAL_FILE_SYSTEMS.contains(&(volume.f_type as u32)))
            {
                return Err(notify::Error::generic("its file system changes without events"));
            }
            let config = WatchPathConfig::new(RecursiveMode::NonRecursive).with_dereference_symlinks(false);
            operations.push(PathOp::Watch(path, config));
        }
        while let Err(failure) = self.inotify.update_paths(operations) {
            if !is_reported_by_parent(&failure.source) {
                return Err(failure.source);
            }
            if let Some(PathOp::Watch(path, _)) = &failure.origin {
                locked(&self.journal).note_replaced(path.strip_prefix(&self.top).unwrap_or(Path::new("")));
            }
            operations = failure.remaining;
        }
        Ok(())
    }
}

/// Whether a path cannot be watched because it has gone or been closed to this user since it was listed.
fn is_reported_by_parent(error: &notify::Error) -> bool {
    match &error.kind {
        notify::ErrorKind::PathNotFound | notify::ErrorKind::WatchNotFound => true,
        notify::ErrorKind::Io(error) => {
            matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
        }
        _ => false,
    }
}

struct Handler {
    top: PathBuf,
    journal: Arc<Mutex<Journal>>,
    barrier: PathBuf,
    pass: mpsc::Sender<()>,
}

impl notify::EventHandler for Handler {
    fn handle_event(&mut self, event: notify::Result<Event>) {
        // After an overflow, it is not even known which directories are watched.
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else { process::exit(0) };
        let is_replaced = matches!(
            event.kind,
            EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
        );
        for path in &event.paths {
            match path.strip_prefix(&self.top) {
                _ if *path == self.barrier => {
                    if matches!(event.kind, EventKind::Modify(ModifyKind::Data(_))) {
                        let _ = self.pass.send(());
                    }
                }
                Ok(_) if is_replaced && *path == self.top => process::exit(0),
                Ok(path) if is_replaced => locked(&self.journal).note_replaced(path),
                Ok(path) => locked(&self.journal).note(path),
                Err(_) => locked(&self.journal).lose_track(),
            }
        }
    }
}
