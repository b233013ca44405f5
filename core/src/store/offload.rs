//! Running a closure on a worker.

use alloc::vec::Vec;
use core::{any::type_name, fmt};

use crate::engine::{
    effect::{Compute, IoResult, Piece},
    task::{Context, Pending},
};

impl Context {
    /// Has a worker run a pure function. Being `Send`, it cannot reach the engine.
    pub(crate) fn offload<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        self.compute(over_pieces(|_| job()))
    }
}

/// A pure function as the job for some spans. It is given what was read of each.
pub fn over_pieces<T: Send + 'static>(
    job: impl FnOnce(Vec<IoResult<Piece>>) -> T + Send + 'static,
) -> impl Compute<Output = T> {
    Closure(job)
}

struct Closure<F>(F);

impl<F> fmt::Debug for Closure<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(type_name::<F>())
    }
}

impl<T: Send + 'static, F: FnOnce(Vec<IoResult<Piece>>) -> T + Send + 'static> Compute for Closure<F> {
    type Output = T;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> T {
        self.0(pieces)
    }
}
