//! Pure work on bulk bytes, which the engine describes and a worker runs.

use alloc::{boxed::Box, vec::Vec};
use core::{
    any::{Any, type_name_of_val},
    fmt,
};

use super::{IoResult, Piece};

/// A pure function of what was read: one piece for each span that came with it, in order.
/// Being `Send`, it cannot reach the engine.
pub struct Job {
    name: &'static str,
    function: Box<Function>,
}

type Function = dyn FnOnce(Vec<IoResult<Piece>>) -> JobOutput + Send;

impl Job {
    pub(crate) fn new<T: Send + 'static>(
        job: impl FnOnce(Vec<IoResult<Piece>>) -> T + Send + 'static,
    ) -> Self {
        Self { name: type_name_of_val(&job), function: Box::new(|pieces| JobOutput(Box::new(job(pieces)))) }
    }

    /// Runs the function over what was read, on any thread.
    pub fn run(self, pieces: Vec<IoResult<Piece>>) -> JobOutput {
        (self.function)(pieces)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// What a [`Job`] computed, to be handed back to the engine.
#[derive(Debug)]
pub struct JobOutput(Box<dyn Any + Send>);

impl JobOutput {
    pub(crate) fn into_inner<T: 'static>(self) -> Option<T> {
        self.0.downcast().ok().map(|output| *output)
    }
}

/// The answer to a batch of one.
pub(crate) fn only<T>(mut answers: Vec<T>) -> T {
    answers.pop().expect("a batch is answered item for item")
}
