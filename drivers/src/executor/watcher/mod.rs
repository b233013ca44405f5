//! Watchers, which tell what has changed in a project since they were last asked.
//!
//! Only Linux has real ones: there the kernel queues each event before the call that caused it returns, so a watcher can
//! prove that it has caught up. The events of macOS come with no such order.

#[cfg(target_os = "linux")]
mod client;
mod journal;
#[cfg(target_os = "linux")]
mod links;
#[cfg(target_os = "linux")]
mod server;

use std::{process::Command, sync::Arc};

use cairn_core::{
    RelPath,
    effect::{Heard, IoError, IoResult, Token},
};

pub use self::journal::Journal;
#[cfg(target_os = "linux")]
pub use self::server::serve_as_watcher;

/// Each method answers the [`Request`](cairn_core::effect::Request) of the same name.
pub trait Watchers: Send + Sync {
    fn watch(&self, top: &RelPath, directories: Vec<RelPath>) -> IoResult<()>;
    fn changed_since(&self, top: &RelPath, token: Option<Token>) -> IoResult<Option<Heard>>;
}

pub struct NoWatchers;

impl Watchers for NoWatchers {
    fn watch(&self, _: &RelPath, _: Vec<RelPath>) -> IoResult<()> {
        Err(IoError::NotFound)
    }

    fn changed_since(&self, _: &RelPath, _: Option<Token>) -> IoResult<Option<Heard>> {
        Ok(None)
    }
}

/// `command` starts a watcher, once the top of a project is added to it. Each command has watchers of its own.
#[cfg(target_os = "linux")]
pub fn real_watchers(command: impl Fn() -> Command + Send + Sync + 'static) -> Arc<dyn Watchers> {
    Arc::new(client::Processes(Box::new(command)))
}

#[cfg(not(target_os = "linux"))]
pub fn real_watchers(_: impl Fn() -> Command) -> Arc<dyn Watchers> {
    Arc::new(NoWatchers)
}
