//! What cairn's tests, simulations and benchmarks share.

pub mod agree;
pub mod bench;
pub mod client;
pub mod conformance;
pub mod eval;
pub mod fuzz;
pub mod kills;
pub mod logs;
pub mod mishaps;
pub mod remote_kills;
pub mod repositories;
pub mod reverts;
pub mod rig;
pub mod sim;
#[cfg(target_os = "linux")]
pub mod watched;
