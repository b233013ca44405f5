//! The two drivers that run on a real machine, and what they share.

mod blocking;
mod event_loop;
mod http;
mod runner;
mod stream;

pub use self::{
    blocking::Blocking,
    event_loop::EventLoop,
    runner::{Engine, Mailbox},
    stream::{Patient, STREAM, is_abandoned},
};
