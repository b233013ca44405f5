//! Finding a project's watcher, starting it and asking it.
//!
//! It listens on an abstract socket, which leaves no file behind and can have only one listener. Each connection carries
//! one message, and for a question its answer.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            fs::MetadataExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use cairn_core::{
    RelPath,
    effect::{Heard, IoResult, Token},
};
use rustix::{net::sockopt::socket_peercred, process::geteuid};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Watchers;
use crate::disk::io_error;

/// It changes with the messages, so that no watcher of an earlier version is asked.
const PROTOCOL: u32 = 1;
/// A watcher that takes longer is no quicker than a walk.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Serialize, Deserialize)]
pub enum Message {
    Watch(Vec<RelPath>),
    ChangedSince(Option<Token>),
}

pub fn to_path(path: &RelPath) -> &Path {
    Path::new(OsStr::from_bytes(path.as_bytes()))
}

/// A connection to another process of this user. Anyone can reach an abstract socket, or take its name.
pub struct Peer(UnixStream);

impl Peer {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        if socket_peercred(&stream)?.uid != geteuid() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(stream))
    }

    /// `None` if nobody listens. It does not wait for one who accepts no connection.
    fn connect(address: &SocketAddr) -> io::Result<Option<Self>> {
        match mio::net::UnixStream::connect_addr(address) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(None),
            stream => Self::new(stream?.into()).map(Some),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&serde_json::to_vec(message)?)?;
        self.0.shutdown(Shutdown::Write)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut bytes = Vec::with_capacity(1024);
        self.0.read_to_end(&mut bytes)?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

pub struct Processes(pub Box<dyn Fn() -> Command + Send + Sync>);

impl Processes {
    /// The command that starts the watcher of `top`, and its address. Another directory in that place gets another.
    fn find(&self, top: &RelPath) -> io::Result<(Command, SocketAddr)> {
        let (mut command, top): (_, PathBuf) = (self.0(), Path::new("/").join(to_path(top)));
        let directory = top.symlink_metadata()?;
        let identity = (geteuid(), directory.dev(), directory.ino(), command.arg(top).get_args());
        let name = format!("cairn-watcher-{PROTOCOL}-{}", blake3::hash(format!("{identity:?}").as_bytes()));
        Ok((command, SocketAddr::from_abstract_name(name)?))
    }

    fn tell(&self, top: &RelPath, message: &Message) -> io::Result<()> {
        let (mut command, address) = self.find(top)?;
        // The watcher inherits its socket, so it can be told before it has begun to run.
        if let Ok(listener) = UnixListener::bind_addr(&address) {
            // Whoever started this process may wait for the end of a pipe that it has passed down.
            close_fds::set_fds_cloexec_threadsafe(3, &[]);
            command.stdin(OwnedFd::from(listener)).spawn()?;
        }
        Peer::connect(&address)?.ok_or(ErrorKind::NotFound)?.send(message)
    }

    fn ask(&self, top: &RelPath, message: &Message) -> io::Result<Option<Heard>> {
        let Some(mut watcher) = Peer::connect(&self.find(top)?.1)? else { return Ok(None) };
        match watcher.send(message).and_then(|()| watcher.receive()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(error),
            // One that hangs up has just ended.
            heard => Ok(heard.ok()),
        }
    }
}

impl Watchers for Processes {
    /// It does not wait for the watches. Messages are served in order, so the next question does.
    fn watch(&self, top: &RelPath, directories: Vec<RelPath>) -> IoResult<()> {
        self.tell(top, &Message::Watch(directories)).map_err(io_error)
    }

    fn changed_since(&self, top: &RelPath, token: Option<Token>) -> IoResult<Option<Heard>> {
        self.ask(top, &Message::ChangedSince(token)).map_err(io_error)
    }
}
