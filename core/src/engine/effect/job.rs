//! Pure work on bulk bytes, which the engine describes and a worker runs.

use alloc::{boxed::Box, vec::Vec};
use core::{any::Any, fmt::Debug};

use super::{IoResult, Piece};

/// A pure function and its arguments. `pieces` answers the spans that came with it, in order.
pub(crate) trait Compute: Debug + Send + 'static {
    type Output: Send + 'static;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output;
}

trait Erased: Debug + Send {
    fn run(self: Box<Self>, pieces: Vec<IoResult<Piece>>) -> JobOutput;
}

impl<C: Compute> Erased for C {
    fn run(self: Box<Self>, pieces: Vec<IoResult<Piece>>) -> JobOutput {
        JobOutput(Box::new(Compute::run(*self, pieces)))
    }
}

/// One of the engine's pure functions (hash, chunk, scan, compress…) with its arguments.
#[derive(Debug)]
pub struct Job(Box<dyn Erased>);

impl Job {
    pub(crate) fn new(compute: impl Compute) -> Self {
        Self(Box::new(compute))
    }

    /// Runs the function over what was read, on any thread.
    pub fn run(self, pieces: Vec<IoResult<Piece>>) -> JobOutput {
        self.0.run(pieces)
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
