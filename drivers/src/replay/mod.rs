//! The replay driver: transcripts, run in memory on a simulated disk, clock and network.

mod line;
mod memory;
mod record;
mod stage;
mod transcript;

pub use self::{
    line::{Entry, Line},
    memory::InMemory,
    record::Recorder,
    stage::Stage,
    transcript::{ReplayError, Transcript},
};
