//! Cutting a byte stream into messages, in bounded memory.

use alloc::vec::Vec;

use bytes::{Buf, Bytes};

use crate::engine::limits::REQUEST_BYTES;

/// How much is kept of each end of an oversized message, to find its id.
const END_BYTES: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Whole(Vec<u8>),
    Oversized { head: Vec<u8>, tail: Vec<u8> },
}

impl Default for Frame {
    fn default() -> Self {
        Self::Whole(Vec::new())
    }
}

impl Frame {
    pub fn extend(&mut self, more: &[u8]) {
        let end = |bytes: &[u8]| Vec::from(&bytes[bytes.len().saturating_sub(END_BYTES)..]);
        match self {
            Self::Whole(bytes) if bytes.len() + more.len() <= REQUEST_BYTES => bytes.extend_from_slice(more),
            Self::Whole(bytes) => {
                let head = bytes.iter().chain(more).take(END_BYTES).copied().collect();
                *self = Self::Oversized { head, tail: end(&[end(bytes), end(more)].concat()) };
            }
            Self::Oversized { tail, .. } => *tail = end(&[end(tail), end(more)].concat()),
        }
    }
}

/// What has arrived on a connection and is not yet served.
#[derive(Default)]
pub struct Inbox {
    unread: Bytes,
    open: Frame,
    flow: Flow,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flow {
    #[default]
    Paused,
    /// The driver has been asked for more.
    Reading,
    Ended,
    /// Ended, and its last message has been taken.
    Spent,
}

impl Inbox {
    pub fn receive(&mut self, bytes: Bytes) {
        self.unread = if self.unread.is_empty() { bytes } else { [&self.unread[..], &bytes].concat().into() };
        if self.flow == Flow::Reading {
            self.flow = Flow::Paused;
        }
    }

    pub fn end(&mut self) {
        if self.flow != Flow::Spent {
            self.flow = Flow::Ended;
        }
    }

    pub fn is_spent(&self) -> bool {
        self.flow == Flow::Spent
    }

    /// Whether the driver should now be asked for more. It is asked once.
    pub fn start_reading(&mut self) -> bool {
        let starts = self.flow == Flow::Paused && self.unread.is_empty();
        if starts {
            self.flow = Flow::Reading;
        }
        starts
    }

    /// The next line. The last one needs no newline.
    pub fn line(&mut self) -> Option<Frame> {
        let Some(length) = memchr::memchr(b'\n', &self.unread) else { return self.rest() };
        self.open.extend(&self.unread[..length]);
        self.unread.advance(length + 1);
        Some(core::mem::take(&mut self.open))
    }

    /// All of an HTTP body, or as much as shows that it is too large.
    pub fn body(&mut self) -> Option<Frame> {
        let frame = self.rest();
        if matches!(self.open, Frame::Oversized { .. }) {
            self.flow = Flow::Ended;
            return self.rest();
        }
        frame
    }

    fn rest(&mut self) -> Option<Frame> {
        self.open.extend(&core::mem::take(&mut self.unread));
        (self.flow == Flow::Ended).then(|| {
            self.flow = Flow::Spent;
            core::mem::take(&mut self.open)
        })
    }
}
