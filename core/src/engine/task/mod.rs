//! Sequences of effects, written as `async fn` and polled only by `step`.

mod access;
mod context;
mod io;
mod pending;
mod per_call;
mod scheduler;
mod terms;

pub use self::{
    access::Access,
    context::{Context, Progress, Turn, Turns},
    io::{APPLY_BATCH, Held},
    pending::{Pending, Window},
    scheduler::{BoxFuture, Event, Scheduler, TaskId, Ticket},
    terms::{Authority, Subjects, Terms},
};
pub(crate) use self::{access::Domain, per_call::PerCall};
