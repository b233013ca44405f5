//! The one byte stream that a process serves: as a rule, standard input and output.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::fd::{AsFd, BorrowedFd},
};

use bytes::Bytes;
use cairn_core::{ConnectionId, Input};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub const STREAM: ConnectionId = ConnectionId(0);

/// A full pipe.
pub const READ_BYTES: usize = 64 * 1024;

/// Answers [`Effect::Read`](cairn_core::Effect::Read).
pub fn read_once(input: &mut impl Read, buffer: &mut [u8]) -> Input {
    match input.read(buffer) {
        Ok(length @ 1..) => Input::Received(STREAM, Bytes::copy_from_slice(&buffer[..length])),
        Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
            Input::Received(STREAM, Bytes::new())
        }
        Ok(0) | Err(_) => Input::InputEnded(STREAM),
    }
}

/// Answers [`Effect::Send`](cairn_core::Effect::Send).
pub fn write_once(output: &mut impl Write, bytes: &[u8]) -> Input {
    if output.write_all(bytes).is_ok() { Input::Sent(STREAM) } else { Input::Disconnected(STREAM) }
}

/// Whether a read would return at once. For a regular file it always would.
pub fn is_readable(input: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Whether nobody reads from the other end any more.
pub fn is_abandoned(output: impl AsFd) -> bool {
    poll(&mut [PollFd::new(&output, PollFlags::ERR)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Waits even if the process that shares the descriptor has made it non-blocking, as Node does.
pub struct Patient<F>(pub F);

impl<F: AsFd> Patient<F> {
    fn retry(
        &self,
        flags: PollFlags,
        mut call: impl FnMut(&F) -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match call(&self.0) {
                Err(rustix::io::Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.0, flags)], None)?),
                done => return Ok(done?),
            }
        }
    }
}

impl<F: AsFd> Read for Patient<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, |stream| rustix::io::read(stream, &mut *buffer))
    }
}

impl<F: AsFd> Write for Patient<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |stream| rustix::io::write(stream, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: AsFd> AsFd for Patient<F> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
