//! A child process whose output is read as it comes.

use std::{
    io::{self, ErrorKind, PipeReader},
    os::{
        fd::AsFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use cairn_core::effect::Exit;
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process, kill_process_group},
};

use crate::locked;

/// A read waits this long for more, but hands over what it has after [`GATHERING`].
const PAUSE: Duration = Duration::from_millis(1);
const GATHERING: Duration = Duration::from_millis(10);
/// A daemon that the process has left behind holds the pipe open. It is heard until it is quiet, but not for ever.
const QUIET: Duration = Duration::from_millis(100);
const LINGERING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Output,
    Errors,
}

pub struct Process {
    id: Pid,
    ending: Arc<OnceLock<(Exit, Instant)>>,
    pipes: Mutex<Pipes>,
    listener: Listener,
}

/// It is given all the output, as it is read.
type Listener = Box<dyn Fn(Channel, &[u8]) + Send + Sync>;

struct Pipes {
    /// One that is in the middle of a line comes first.
    open: Vec<(Channel, PipeReader)>,
    /// Those that a daemon still holds.
    left: Vec<(Channel, PipeReader)>,
    lingered: Duration,
}

fn pipe() -> io::Result<(PipeReader, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&reader, 1 << 20);
    Ok((reader, writer))
}

pub fn is_same_file(one: impl AsFd, other: impl AsFd) -> bool {
    let identity = |file: &dyn AsFd| rustix::fs::fstat(file).ok().map(|stat| (stat.st_dev, stat.st_ino));
    identity(&one) == identity(&other)
}

pub fn exit_of(status: ExitStatus) -> Exit {
    status.signal().map_or(Exit::Status(status.code().unwrap_or(1)), Exit::Signal)
}

impl Process {
    /// Only one pipe keeps the exact order of output and errors, so it has two only if this process's own go to
    /// different places.
    pub fn start(mut command: Command, listener: Listener) -> io::Result<Self> {
        let (output, writer) = pipe()?;
        let mut open = vec![(Channel::Output, output)];
        if is_same_file(io::stdout(), io::stderr()) {
            command.stderr(writer.try_clone()?);
        } else {
            let (errors, writer) = pipe()?;
            open.push((Channel::Errors, errors));
            command.stderr(writer);
        }
        command.stdout(writer);
        Self::spawn(command, open, listener)
    }

    /// It has no input, and a group of its own, so that [`Self::end`] reaches all that it starts.
    pub fn start_unattended(mut command: Command) -> io::Result<Self> {
        let (output, writer) = pipe()?;
        command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer).process_group(0);
        Self::spawn(command, vec![(Channel::Output, output)], Box::new(|_, _| ()))
    }

    fn spawn(mut command: Command, open: Vec<(Channel, PipeReader)>, listener: Listener) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let (id, ending) = (Pid::from_child(&child), Arc::new(OnceLock::new()));
        let shared = ending.clone();
        thread::spawn(move || shared.set((child.wait().map_or(Exit::Status(1), exit_of), Instant::now())));

        Ok(Self {
            id,
            ending,
            pipes: Mutex::new(Pipes { open, left: Vec::new(), lingered: Duration::ZERO }),
            listener,
        })
    }

    pub fn wait(&self) -> Exit {
        self.ending.wait().0
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.ending.get().map(|(_, at)| *at)
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| self.ended_at().is_none()) {
            let _ = kill_process(self.id, signal);
        }
    }

    /// For one that was started unattended. It has a moment to clean up.
    pub fn end(&self) {
        let began = Instant::now();
        let _ = kill_process_group(self.id, Signal::TERM);
        while self.ended_at().is_none() && began.elapsed() < LINGERING {
            thread::sleep(PAUSE);
        }
        let _ = kill_process_group(self.id, Signal::KILL);
        self.wait();
    }

    /// The pipes that were still open when the reading ended. A write to one that nobody reads would kill the writer.
    pub fn take_left_pipes(&self) -> Vec<(Channel, PipeReader)> {
        std::mem::take(&mut locked(&self.pipes).left)
    }

    /// Waits for some output. None means the end.
    pub fn read(&self, length: usize) -> io::Result<Bytes> {
        let (mut pipes, mut bytes, mut first_at) = (locked(&self.pipes), Vec::with_capacity(length), None);
        while !pipes.open.is_empty()
            && bytes.len() < length
            && first_at.is_none_or(|at: Instant| at.elapsed() < GATHERING)
        {
            let (began, has_ended, start) = (Instant::now(), self.ended_at().is_some(), bytes.len());
            match pipes.read(&mut bytes, if start == 0 { QUIET } else { PAUSE }) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(Some(channel)) if bytes.len() > start => {
                    (self.listener)(channel, &bytes[start..]);
                    first_at.get_or_insert_with(Instant::now);
                }
                Ok(Some(_)) => {}
                Ok(None) if start > 0 => break,
                Ok(None) if has_ended => pipes.leave(),
                Ok(None) => {}
            }
            pipes.lingered += if has_ended { began.elapsed() } else { Duration::ZERO };
            if pipes.lingered > LINGERING {
                pipes.leave();
            }
        }
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }
}

impl Pipes {
    fn leave(&mut self) {
        self.left.append(&mut self.open);
    }

    /// Reads once, and says from which. `None` if all are silent for `patience`.
    fn read(&mut self, bytes: &mut Vec<u8>, patience: Duration) -> io::Result<Option<Channel>> {
        let mut polled = Vec::from_iter(self.open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        poll(&mut polled, Timespec::try_from(patience).ok().as_ref())?;
        let Some(ready) = polled.iter().position(|pipe| !pipe.revents().is_empty()) else { return Ok(None) };
        let (channel, pipe) = self.open.remove(ready);
        let length = rustix::io::retry_on_intr(|| rustix::io::read(&pipe, spare_capacity(bytes)))?;
        if length > 0 {
            // After a whole line the other has its turn, and so cannot starve.
            self.open.insert(if bytes.ends_with(b"\n") { self.open.len() } else { 0 }, (channel, pipe));
        }
        Ok(Some(channel))
    }
}
