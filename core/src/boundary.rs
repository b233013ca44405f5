//! Everything that crosses between the engine and its driver.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::{any::Any, fmt};

use bytes::Bytes;

use crate::{
    engine::{
        effect::{Answer, Request},
        task::{BoxFuture, Context, Progress, Ticket},
    },
    tools::{Operation, ToolError},
    upkeep,
};

/// The driver's number for a byte stream, or for one HTTP request and its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

/// Something that happened.
#[derive(Debug)]
pub enum Input {
    /// A client has opened a stream of JSON lines.
    Connected(ConnectionId),
    /// The head of an HTTP request has arrived. Its body is read like a stream.
    HttpRequest(ConnectionId, HttpHead),
    /// The answer to [`Effect::Read`]: any number of bytes, split anywhere.
    Received(ConnectionId, Bytes),
    /// The answer to [`Effect::Read`] when there is no more. Calls in flight are still answered.
    InputEnded(ConnectionId),
    /// The answer to [`Effect::Send`], once the client has taken the bytes.
    Sent(ConnectionId),
    /// The client is gone.
    Disconnected(ConnectionId),
    /// The answer to [`Effect::Perform`].
    Answered(Ticket, Answer),
    /// In place of an answer: carrying out the request panicked.
    #[doc(hidden)]
    Panicked(Ticket),
    /// An operation for the person at the command line.
    Command(Command),
    /// A signal asks the process to end: all work is cancelled.
    Interrupt,
}

/// Something for the driver to do. Effects on one connection are carried out in order.
#[derive(Debug)]
pub enum Effect {
    /// Read once from the connection. The engine holds this back while it has enough to do.
    Read(ConnectionId),
    /// Start the HTTP response.
    Respond(ConnectionId, HttpStatus),
    /// Write to the connection.
    Send(ConnectionId, Bytes),
    /// End the connection or response, after what was sent.
    Close(ConnectionId),
    /// Carry out the request, at any time and on any thread.
    Perform(Ticket, Request),
    /// Show how far the command has come.
    Progress(Progress),
    /// Run the operation `Upkeep` in the background, on another engine.
    #[doc(hidden)]
    Upkeep,
    /// The command has ended.
    Finished(Outcome),
    /// The stream or the command is over, or an interrupt has taken effect, and nothing is running.
    Stop,
}

/// The head of an HTTP request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HttpHead {
    /// Such as `POST`.
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Names in lower case, and their values.
    pub headers: Vec<(String, String)>,
}

/// The head of an HTTP response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpStatus {
    /// Such as 200.
    pub code: u16,
    /// Names in lower case, and their values.
    pub headers: Vec<(&'static str, String)>,
}

/// An [`Operation`] of any type.
pub struct Command(pub(crate) Box<dyn FnOnce(Context) -> BoxFuture<Outcome> + Send>);

impl Command {
    /// Wraps `operation`, whose result comes back in [`Effect::Finished`].
    pub fn new<O: Operation>(operation: O) -> Self {
        Self(Box::new(|cx| {
            Box::pin(async move {
                if O::USES_STORE {
                    upkeep::settle(&cx).await;
                }
                Outcome(Box::new(operation.run(&cx).await))
            })
        }))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Command")
    }
}

/// The result of a [`Command`].
#[derive(Debug)]
pub struct Outcome(Box<dyn Any>);

impl Outcome {
    /// The result, or `None` if the command was not an `O`.
    pub fn of<O: Operation>(self) -> Option<Result<O::Output, ToolError>> {
        self.0.downcast().ok().map(|result| *result)
    }
}
