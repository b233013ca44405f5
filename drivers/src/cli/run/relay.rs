//! What is passed on of a command's output, and when.
//!
//! A file gets all of it, as it comes. For a reader it is held back, until it is known to fit the budget.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, IsTerminal, PipeReader, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Command, Stdio},
};

use cairn_core::internal::{Captured, is_claudes_output};
use rustix::fs::FileType;

use crate::{
    cli::machine,
    driver::Patient,
    executor::{Channel, is_same_file},
};

/// Of a command that keeps running, so much is shown before it ends.
const FIRST_LINES_BYTES: usize = 512;
const LATEST_BYTES: usize = 400;

/// Where one of this process's channels leads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Destination {
    File,
    Pipe,
    /// A terminal, or the file through which Claude Code reads.
    Reader,
}

impl Destination {
    fn of(channel: impl AsFd) -> Self {
        let is_for_agent = || {
            is_same_file(&channel, io::stdout())
                && machine::output_path().is_some_and(|path| is_claudes_output(&path))
        };
        match rustix::fs::fstat(&channel).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::RegularFile) if !is_for_agent() => Self::File,
            Ok(FileType::Fifo | FileType::Socket) => Self::Pipe,
            _ => Self::Reader,
        }
    }
}

pub struct Relay {
    budget: usize,
    /// Standard output is then for the result alone.
    is_json: bool,
    /// By channel.
    destinations: [Destination; 2],
    /// The start of what is for a reader, but for what has been shown.
    held: VecDeque<(Channel, Vec<u8>)>,
    /// How much has come for a reader.
    reader_bytes: usize,
    /// How much more may be shown before the end.
    early_room: usize,
    /// Whether what was shown early ends within a line.
    is_in_line: bool,
    /// How much it has printed, and the end of that.
    pub latest: (u64, Vec<u8>),
    /// The first write that failed.
    pub failure: Option<io::Error>,
}

impl Relay {
    pub fn new(budget: usize, is_json: bool) -> Self {
        let own = [Destination::of(io::stdout()), Destination::of(io::stderr())];
        Self {
            budget,
            is_json,
            destinations: if is_json { [Destination::Pipe; 2] } else { own },
            held: VecDeque::new(),
            reader_bytes: 0,
            early_room: 0,
            is_in_line: false,
            latest: (0, Vec::new()),
            failure: None,
        }
    }

    pub fn has_reader(&self) -> bool {
        self.destinations != [Destination::File; 2]
    }

    pub fn hear(&mut self, channel: Channel, bytes: &[u8]) {
        let (total, latest) = &mut self.latest;
        *total += bytes.len() as u64;
        latest.extend(&bytes[bytes.len().saturating_sub(LATEST_BYTES)..]);
        latest.drain(..latest.len().saturating_sub(LATEST_BYTES));
        if self.destinations[channel as usize] == Destination::File {
            return self.write(channel, bytes);
        }
        let room = self.budget.saturating_sub(self.reader_bytes);
        if room > 0 {
            self.held.push_back((channel, bytes[..bytes.len().min(room)].into()));
        }
        self.reader_bytes += bytes.len();
        self.show_early();
    }

    /// A reader that has gone, as `head` does, is no failure.
    fn write(&mut self, channel: Channel, bytes: &[u8]) {
        let written = match channel {
            Channel::Output => Patient(io::stdout()).write_all(bytes),
            Channel::Errors => Patient(io::stderr()).write_all(bytes),
        };
        self.failure =
            self.failure.take().or(written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe));
    }

    /// For a command that keeps running. A terminal shows its latest line instead.
    pub fn show_first_lines(&mut self) {
        if !io::stderr().is_terminal() && !self.is_json {
            self.early_room = FIRST_LINES_BYTES.min(self.budget / 4);
            self.show_early();
        }
    }

    fn show_early(&mut self) {
        while self.early_room > 0
            && let Some((channel, mut bytes)) = self.held.pop_front()
        {
            if bytes.len() < self.early_room {
                self.early_room -= bytes.len();
            } else {
                let last_line_end = bytes[..self.early_room].iter().rposition(|byte| *byte == b'\n');
                self.held.push_front((channel, bytes.split_off(last_line_end.map_or(0, |at| at + 1))));
                self.early_room = 0;
            }
            self.is_in_line = bytes.last().map_or(self.is_in_line, |last| *last != b'\n');
            self.write(channel, &bytes);
        }
    }

    pub fn take_held(&mut self) -> Vec<(Channel, Vec<u8>)> {
        self.held.drain(..).collect()
    }

    /// Passes on what it holds, and from now on everything.
    pub fn pass_through(&mut self) {
        for (channel, bytes) in self.take_held() {
            self.write(channel, &bytes);
        }
        self.destinations = self.destinations.map(|_| Destination::File);
    }

    /// Shows the rest if all has fitted the budget, and otherwise the digest.
    pub fn finish(&mut self, captured: &Captured) {
        let Some(digest) = captured.digest.as_deref().filter(|_| self.reader_bytes > self.budget) else {
            self.pass_through();
            if let Some(warning) =
                captured.warning.as_ref().filter(|_| captured.printed_bytes > self.budget as u64)
            {
                self.write(Channel::Errors, format!("warning: {warning}\n").as_bytes());
            }
            return;
        };
        let digest = if self.is_in_line { format!("\n{digest}") } else { digest.into() };
        match self.destinations[Channel::Output as usize] {
            Destination::File => self.write(Channel::Errors, digest.as_bytes()),
            destination => {
                self.write(Channel::Output, digest.as_bytes());
                // A program that reads the pipe would take it for the output.
                if destination == Destination::Pipe && !is_same_file(io::stdout(), io::stderr()) {
                    self.write(
                        Channel::Errors,
                        b"cairn: this is a digest, not the output; `cairn cas get last-run -` prints all of that\n",
                    );
                }
            }
        }
    }
}

/// Has a `cat` read on for a daemon that the command has left. It holds no pipe, whose reader would wait for it.
pub fn read_on(channel: Channel, pipe: PipeReader) {
    let own = match channel {
        Channel::Output => io::stdout().as_fd().try_clone_to_owned(),
        Channel::Errors => io::stderr().as_fd().try_clone_to_owned(),
    };
    let output =
        own.ok().filter(|own| Destination::of(own) != Destination::Pipe).map_or(Stdio::null(), Stdio::from);
    let mut cat = Command::new("cat");
    let _ = cat.stdin(pipe).stdout(output).stderr(Stdio::null()).current_dir("/").process_group(0).spawn();
}
