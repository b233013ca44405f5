//! Checking a whole store, mending it, and saying what it holds.

pub mod census;
mod packs;
pub mod repair;
pub mod verify;
