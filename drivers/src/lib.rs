//! The drivers of cairn, and its command line.
//!
//! The engine itself is the `cairn-core` crate. This one lets your own tests replay a transcript,
//! such as one that `cairn mcp --record FILE` wrote, with no disk and no server:
//!
//! ```
//! let transcript: cairn::Transcript = r#"
//!     {"send":{"jsonrpc":"2.0","id":1,"method":"ping"}}
//!     {"expect":{"jsonrpc":"2.0","id":1,"result":{}}}
//! "#
//! .parse()?;
//! transcript.replay()?;
//! # Ok::<(), cairn::ReplayError>(())
//! ```

mod cli;
mod disk;
mod driver;
mod executor;
mod replay;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::replay::{ReplayError, Transcript};

/// What the binary and the proofs need. It changes with any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        cli::{Cli, main},
        disk::*,
        driver::*,
        executor::*,
        replay::*,
    };
}

/// What these mutexes guard is whole after each step, so a request that panicked has spoilt nothing.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
