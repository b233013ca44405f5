//! Checking a whole store, mending it, and saying what it holds.

pub mod census;
pub mod repair;
pub mod verify;
