//! Reading, playing and comparing transcripts.

use std::{fmt, str::FromStr, sync::Arc};

use cairn_core::{
    effect::{Base, Place},
    internal::unified_diff,
};
use serde_json::Value;

use super::{
    InMemory, Stage,
    line::{Address, Body, Entry, FORMAT, Line, Start},
};

/// A session in JSON Lines: the state of the world, what a client sends, and what it expects back.
#[derive(Clone, Debug)]
pub struct Transcript {
    /// Each with its number in the file and its text, which an update leaves as it is.
    lines: Vec<(usize, String, Line)>,
}

/// Why a transcript could not be read, or did not replay.
#[derive(Clone, Debug, PartialEq, Eq, displaydoc::Display)]
#[non_exhaustive]
pub enum ReplayError {
    /// A line cannot be read or carried out.
    #[displaydoc("line {line}: {why}")]
    #[non_exhaustive]
    Invalid {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        why: String,
    },
    /// The replies to a message are not the expected ones.
    #[displaydoc("line {line}: the replies differ\n{diff}")]
    #[non_exhaustive]
    Differs {
        /// The line of the message.
        line: usize,
        /// A unified diff, from the expected replies to the actual ones.
        diff: String,
    },
}

impl std::error::Error for ReplayError {}

fn invalid(line: usize, why: impl ToString) -> ReplayError {
    ReplayError::Invalid { line, why: why.to_string() }
}

impl FromStr for Transcript {
    type Err = ReplayError;

    fn from_str(text: &str) -> Result<Self, ReplayError> {
        let (mut lines, mut has_sent) = (Vec::new(), false);
        for (number, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = match text.trim() {
                "" => Line::Note(String::new()),
                json => serde_json::from_str(json).map_err(|error| invalid(number, error))?,
            };
            match &line {
                Line::Start(start) if start.format > FORMAT => {
                    return Err(invalid(
                        number,
                        format_args!("format {} is newer than this cairn; upgrade it", start.format),
                    ));
                }
                Line::Start(_) if has_sent => {
                    return Err(invalid(number, "`start` must come before the first `send`"));
                }
                Line::Expect(_) if !has_sent => return Err(invalid(number, "`expect` must follow a `send`")),
                Line::Send(_) | Line::SendRaw(_) => has_sent = true,
                _ => {}
            }
            lines.push((number, text.into(), line));
        }
        if has_sent { Ok(Self { lines }) } else { Err(invalid(1, "a transcript needs at least one `send`")) }
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|(_, text, _)| writeln!(f, "{text}"))
    }
}

impl Transcript {
    /// Runs it in memory.
    ///
    /// # Errors
    /// At the first reply that differs from what is expected.
    pub fn replay(&self) -> Result<(), ReplayError> {
        self.compare(&self.updated()?)
    }

    /// Runs it in memory, and returns it with the actual replies as its expectations.
    ///
    /// # Errors
    /// If a line cannot be carried out.
    pub fn updated(&self) -> Result<Self, ReplayError> {
        let stage = Arc::new(Stage::simulated(Arc::default()));
        let mut engine = InMemory::new(self.start().engine(), stage.world());
        self.play(&stage, |message, _| engine.send(message))
    }

    #[doc(hidden)]
    pub fn start(&self) -> Start {
        let start = self.lines.iter().rev().find_map(|(_, _, line)| match line {
            Line::Start(start) => Some(*start.clone()),
            _ => None,
        });
        start.unwrap_or_default()
    }

    /// Plays it to any driver. `exchange` sends one line, and is told how many to expect back.
    #[doc(hidden)]
    pub fn play(
        &self,
        stage: &Stage,
        mut exchange: impl FnMut(&[u8], usize) -> Vec<String>,
    ) -> Result<Self, ReplayError> {
        for base in (0..self.start().settings.roots.len()).map(Base::Root).chain([Base::Temp, Base::Machine])
        {
            let at = Address(Place { base, path: Default::default() });
            stage
                .set(&Line::Put(Entry { at, body: Body::Directory(true), mode: None }))
                .map_err(|error| invalid(1, error))?;
        }
        let (mut lines, mut expectations) = (Vec::new(), self.exchanges().into_iter());
        for entry @ (number, _, line) in
            self.lines.iter().filter(|(_, _, line)| !matches!(line, Line::Expect(_)))
        {
            lines.push(entry.clone());
            let mut message = match line {
                Line::Send(json) => json.get().into(),
                Line::SendRaw(content) => content.bytes().map_err(|error| invalid(*number, error))?,
                _ => {
                    stage.set(line).map_err(|error| invalid(*number, error))?;
                    continue;
                }
            };
            message.push(b'\n');
            for reply in exchange(&message, expectations.next().map_or(0, |(_, replies)| replies.len())) {
                let value = serde_json::from_str(&reply).map_err(|error| invalid(*number, error))?;
                lines.push((*number, format!("{{\"expect\":{}}}", reply.trim_end()), Line::Expect(value)));
            }
        }
        Ok(Self { lines })
    }

    /// The line of each message, and the replies that follow it.
    #[doc(hidden)]
    pub fn exchanges(&self) -> Vec<(usize, Vec<&Value>)> {
        let mut exchanges: Vec<(usize, Vec<&Value>)> = Vec::new();
        for (number, _, line) in &self.lines {
            match (line, exchanges.last_mut()) {
                (Line::Send(_) | Line::SendRaw(_), _) => exchanges.push((*number, Vec::new())),
                (Line::Expect(reply), Some((_, replies))) => replies.push(reply),
                _ => {}
            }
        }
        exchanges
    }

    #[doc(hidden)]
    pub fn compare(&self, actual: &Self) -> Result<(), ReplayError> {
        let mut pairs = self.exchanges().into_iter().zip(actual.exchanges());
        let Some(((line, expected), (_, actual))) = pairs.find(|(expected, actual)| expected.1 != actual.1)
        else {
            return Ok(());
        };
        let pretty =
            |replies: Vec<&Value>| replies.iter().map(|reply| format!("{reply:#}\n")).collect::<String>();
        let (expected, actual) = (pretty(expected), pretty(actual));
        let diff = format!("--- expected\n+++ actual\n{}", unified_diff(&expected, &actual));
        Err(ReplayError::Differs { line, diff })
    }
}
