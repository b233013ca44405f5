//! What the engine asks of a driver, and the answers that it expects.
//!
//! Each request is one batch with no decision in it. A batch is answered item for item.

mod disk;
mod index;
mod job;
mod watch;

use alloc::{string::String, sync::Arc, vec::Vec};
use core::time::Duration;

use bytes::Bytes;
use displaydoc::Display;
use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use self::watch::{Heard, Token};
pub(crate) use self::{disk::if_present, job::only};
pub use self::{
    disk::{
        Base, Change, Details, Duplication, Handle, HttpFailure, IoError, IoResult, Kind, LockMode, Piece,
        Place, Span, Stamp, Stat, Stopped,
    },
    index::{Extent, IndexName, Inventory, Passage, Scores},
    job::{Job, JobOutput},
};
use super::{path::RelPath, settings::Embedder};

/// Ties a request to the type of its answer.
pub(crate) trait Ask: Into<Request> {
    type Answer;

    /// `None` if it answers another kind of request.
    fn answer(answer: Answer) -> Option<Self::Answer>;
}

macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $answer:ty;)*) => {
        /// Something for the driver to do. Its [`Answer`] has the same name.
        #[derive(Debug)]
        #[allow(missing_docs, reason = "each variant describes its fields")]
        pub enum Request { $($(#[$doc])* $name { $($field: $type),* },)* }

        /// The outcome of the [`Request`] of the same name.
        #[derive(Debug)]
        pub enum Answer { $($(#[$doc])* $name($answer),)* }

        /// The same requests as separate types, so that each one's answer is typed.
        pub(crate) mod ask {
            use super::*;
            $(
                pub struct $name { $(pub $field: $type),* }

                impl From<$name> for Request {
                    fn from($name { $($field),* }: $name) -> Self {
                        Self::$name { $($field),* }
                    }
                }

                impl Ask for $name {
                    type Answer = $answer;

                    fn answer(answer: Answer) -> Option<$answer> {
                        if let Answer::$name(value) = answer { Some(value) } else { None }
                    }
                }
            )*
        }
    };
}

requests! {
    /// Reads the wall clock, in Unix nanoseconds.
    Now {} -> i64;
    /// Waits.
    Sleep { duration: Duration } -> ();
    /// Lists the names in each directory, in any order.
    Names { directories: Vec<Place> } -> Vec<IoResult<Vec<Vec<u8>>>>;
    /// Lists each directory with every entry's status, in any order.
    List { directories: Vec<Place> } -> Vec<IoResult<Vec<(Vec<u8>, Stat)>>>;
    /// Lists these directories and those below them, depth first, until it has seen `most_entries`.
    #[doc(hidden)]
    ListBelow { directories: Vec<Place>, most_entries: usize } -> Vec<(Place, IoResult<Vec<(Vec<u8>, Stat)>>)>;
    /// Takes the status of each place.
    Inspect { places: Vec<Place> } -> Vec<IoResult<Stat>>;
    /// Takes the rest of each place's status.
    #[doc(hidden)]
    Describe { places: Vec<Place> } -> Vec<IoResult<Details>>;
    /// Finds how many bytes are free on the volume of a place, if that can be known.
    #[doc(hidden)]
    FreeSpace { place: Place } -> Option<u64>;
    /// Has a watcher watch just these directories of `top`, and starts one if need be. One that it did not watch before
    /// counts as changed. `top` starts at `/`.
    #[doc(hidden)]
    Watch { top: RelPath, directories: Vec<RelPath> } -> IoResult<()>;
    /// Asks the watcher of `top` what has changed since `token`. `None` if there is no watcher.
    #[doc(hidden)]
    ChangedSince { top: RelPath, token: Option<Token> } -> IoResult<Option<Heard>>;
    /// Reads each span.
    Read { spans: Vec<Span> } -> Vec<IoResult<Piece>>;
    /// Reads each span and runs the job over the pieces.
    Work { spans: Vec<Span>, job: Job } -> JobOutput;
    /// Makes the changes in order, and stops at the first that fails.
    Apply { changes: Vec<Change> } -> Result<(), Stopped>;
    /// Locks a file in the store, making it if need be, or a directory elsewhere, unless that would mean waiting. The
    /// lock dies with the process.
    TryLock { place: Place, mode: LockMode } -> IoResult<Option<Handle>>;
    /// Gives up a lock, a download, or an index writer with all that it has not committed.
    Release { handle: Handle } -> ();
    /// Reads at most `length` bytes of the command's input, or of a download. None means the end.
    Receive { source: Source, length: usize } -> IoResult<Bytes>;
    /// Waits for the end of the process whose output is `Source::Process`.
    #[doc(hidden)]
    AwaitExit {} -> IoResult<Exit>;
    /// Starts a program for a person, with no input. Its output is `Source::Process`.
    #[doc(hidden)]
    Start { program: Program } -> IoResult<()>;
    /// Ends the program that was started, if it still runs, and waits for that.
    #[doc(hidden)]
    EndProcess {} -> ();
    /// Runs a program for a person to its end. It has their terminal, and writes where errors go.
    #[doc(hidden)]
    Attend { program: Program } -> IoResult<Exit>;
    /// Runs git to its end.
    #[doc(hidden)]
    Git { call: GitCall } -> IoResult<GitReply>;
    /// Writes to the command's output.
    Emit { bytes: Bytes } -> IoResult<()>;
    /// Sends an HTTP GET and follows no redirect. It fails after `stall` of silence or `total` in all.
    Download { url: String, stall: Duration, total: Duration } -> IoResult<Response>;
    /// Lists an index, unless it still has that version. One that is missing is empty; one that is damaged fails.
    ListIndex { index: IndexName, unless: Option<u64> } -> IoResult<Option<Inventory>>;
    /// Opens an index for writing, making it if need be.
    OpenIndex { index: IndexName } -> IoResult<Handle>;
    /// Adds passages, which no search sees until they are committed.
    AddPassages { writer: Handle, passages: Vec<Passage> } -> IoResult<()>;
    /// Removes these documents and makes all changes durable. With `scrubs`, nothing removed stays on the disk.
    CommitIndex { writer: Handle, remove: Vec<u64>, scrubs: bool } -> IoResult<()>;
    /// Erases every index whose name begins with `prefix`, however damaged.
    EraseIndexes { prefix: IndexName } -> IoResult<()>;
    /// Scores the passages that hold any of the weighted terms, in the documents of the ascending `among`.
    Score { index: IndexName, terms: Vec<(String, f32)>, among: Arc<[u64]>, limit: usize } -> IoResult<Scores>;
    /// Turns each text into a vector, in one attempt.
    Embed { embedder: Embedder, texts: Vec<String>, timeout: Duration } -> IoResult<Vec<Vec<f32>>>;
    /// Finds each text's tokens, if the model's tokenizer is at hand.
    #[doc(hidden)]
    Tokenize { embedder: Embedder, texts: Vec<String> } -> IoResult<Vec<Option<Tokens>>>;
}

/// A text as a model sees it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// The byte at which each begins.
    pub starts: Vec<usize>,
    /// How many the model reads of one text.
    pub most: usize,
}

/// A stream of bytes that is read once, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// What the command line was given to store.
    Input,
    /// The body of a [`Response`].
    Body(Handle),
    /// What a process that the driver has started writes. A read returns what there is so far.
    #[doc(hidden)]
    Process,
}

/// How a process ended.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    #[displaydoc("exit {0}")]
    Status(i32),
    #[displaydoc("signal {0}")]
    Signal(i32),
}

/// A program with the person's own environment. Only the command line runs one.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Program {
    /// The first is its name.
    pub words: Vec<Vec<u8>>,
    /// From `/`.
    pub directory: RelPath,
    pub variables: Vec<(String, Vec<u8>)>,
}

/// One run of git. Of this process's `GIT_` variables it gets only those that say where git's own files are.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct GitCall {
    pub arguments: Vec<Vec<u8>>,
    pub variables: Vec<(String, Vec<u8>)>,
    pub input: Bytes,
}

#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct GitReply {
    pub has_succeeded: bool,
    pub output: Bytes,
    pub errors: String,
}

/// The start of an HTTP response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The `Location` header.
    pub location: Option<String>,
    /// The `Content-Length` header.
    pub length: Option<u64>,
    /// The body, to be read with [`Request::Receive`] and then released.
    pub body: Handle,
}

/// What a request costs, so that a driver can keep short ones from waiting behind long ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// About as cheap as handing it to another thread.
    Instant,
    /// Mostly waiting (for a sync, a timer or the network), or part of a short call. It starts at once.
    Waiting,
    /// Keeps a core busy, and may queue for one.
    Bulk,
}

impl Request {
    /// Whether it goes to a remote. A batch is for one remote throughout, or for none.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        let place = match self {
            Self::Names { directories: places }
            | Self::List { directories: places }
            | Self::Inspect { places } => places.first(),
            Self::Read { spans } | Self::Work { spans, .. } => spans.first().map(|span| &span.place),
            Self::Apply { changes } => match changes.first() {
                Some(Change::Put { place, .. } | Change::Create { place, .. } | Change::Remove { place }) => {
                    Some(place)
                }
                _ => None,
            },
            _ => None,
        };
        place.is_some_and(|place| place.base.is_remote())
    }

    pub(crate) fn lane(&self) -> Lane {
        const FEW: usize = 4;
        let small = |spans: &[Span]| {
            (1..=FEW).contains(&spans.len())
                && spans.iter().all(|span| span.place.base == Base::Store && span.length <= 256 * 1024)
        };
        match self {
            Self::Now {} | Self::TryLock { .. } | Self::Release { .. } => Lane::Instant,
            Self::Read { spans } if small(spans) => Lane::Instant,
            Self::Inspect { places }
                if places.len() <= FEW && places.iter().all(|at| at.base == Base::Store) =>
            {
                Lane::Instant
            }
            _ if self.is_remote() => Lane::Waiting,
            Self::Work { .. } | Self::List { .. } | Self::ListBelow { .. } => Lane::Bulk,
            _ => Lane::Waiting,
        }
    }
}
