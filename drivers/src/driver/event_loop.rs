//! The mio driver: one event loop owns the engine, and calls overlap.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpListener,
    os::fd::{AsFd, AsRawFd},
    sync::mpsc,
    thread,
};

use bytes::Bytes;
use cairn_core::{Effect, Input, State};
use mio::{Events, Interest, Poll, Token, Waker, unix::SourceFd};

use super::{
    Mailbox, STREAM, http,
    runner::Runner,
    stream::{READ_BYTES, is_readable, read_once, write_once},
};
use crate::executor::Executor;

const MAIL: Token = Token(0);
const INPUT: Token = Token(1);

pub struct EventLoop {
    poll: Poll,
    runner: Runner,
}

/// The connections' side of the loop.
pub trait Transport {
    fn obey(&mut self, effect: Effect);

    /// An input that can be had without waiting.
    fn ready(&mut self) -> Option<Input> {
        None
    }
}

impl EventLoop {
    pub fn new(state: State, executor: Executor) -> io::Result<Self> {
        let poll = Poll::new()?;
        let runner = Runner::new(state, executor, Some(Waker::new(poll.registry(), MAIL)?));
        Ok(Self { poll, runner })
    }

    pub fn mailbox(&self) -> Mailbox {
        self.runner.mailbox.clone()
    }

    /// Serves a stream until it ends.
    pub fn serve(self, input: impl Read + AsFd, mut output: impl Write + Send + 'static) -> io::Result<()> {
        // What cannot be registered, such as a regular file, is always readable.
        let _ = self.poll.registry().register(
            &mut SourceFd(&input.as_fd().as_raw_fd()),
            INPUT,
            Interest::READABLE,
        );
        // Making the output non-blocking would change it for every process that shares it.
        let (writer, writes) = mpsc::channel::<Bytes>();
        let mailbox = self.mailbox();
        thread::spawn(move || writes.iter().for_each(|bytes| mailbox.post(write_once(&mut output, &bytes))));
        self.mailbox().post(Input::Connected(STREAM));
        self.run(Stream { input, buffer: vec![0; READ_BYTES], is_wanted: false, writer })
    }

    /// Serves Streamable HTTP until a signal comes.
    pub fn serve_http(self, listener: TcpListener) -> io::Result<()> {
        let routes = http::listen(listener, self.mailbox())?;
        self.run(routes)
    }

    fn run(mut self, mut transport: impl Transport) -> io::Result<()> {
        let mut events = Events::with_capacity(2);
        loop {
            let inputs = Vec::from_iter(self.runner.inputs.try_iter().chain(transport.ready()));
            if inputs.is_empty() {
                match self.poll.poll(&mut events, None) {
                    Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                    _ => {}
                }
            }
            for effect in inputs.into_iter().flat_map(|input| self.runner.feed(input)) {
                match effect {
                    Effect::Stop => return Ok(()),
                    effect => transport.obey(effect),
                }
            }
        }
    }
}

struct Stream<R> {
    input: R,
    buffer: Vec<u8>,
    is_wanted: bool,
    writer: mpsc::Sender<Bytes>,
}

impl<R: Read + AsFd> Transport for Stream<R> {
    fn obey(&mut self, effect: Effect) {
        match effect {
            Effect::Read(_) => self.is_wanted = true,
            Effect::Send(_, bytes) => drop(self.writer.send(bytes)),
            _ => {}
        }
    }

    fn ready(&mut self) -> Option<Input> {
        (self.is_wanted && is_readable(&self.input)).then(|| {
            self.is_wanted = false;
            read_once(&mut self.input, &mut self.buffer)
        })
    }
}
