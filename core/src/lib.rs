//! The engine of cairn: every decision, and no I/O.
//!
//! A driver feeds [`step`] one [`Input`] at a time and carries out the [`Effect`]s that come back.
//! The `cairn` crate has three drivers. This is a fourth, which can serve a `ping`:
//!
//! ```
//! use cairn_core::{ConnectionId, Effect, Input, Settings, State, step};
//!
//! let client = ConnectionId(0);
//! let state = State::new(Settings::default(), [7; 32]);
//!
//! let (state, effects) = step(state, Input::Connected(client));
//! assert!(matches!(effects[..], [Effect::Read(_)]));
//!
//! let line = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n";
//! let (_, effects) = step(state, Input::Received(client, line.into()));
//! let [Effect::Send(_, reply), Effect::Read(_)] = &effects[..] else { panic!("{effects:?}") };
//! assert_eq!(reply, "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n");
//! ```
//!
//! A call that needs the disk yields [`Effect::Perform`]. The driver carries out its
//! [`Request`](effect::Request), in any order and on any thread, and answers with
//! [`Input::Answered`].

#![no_std]

extern crate alloc;

mod audit;
mod boundary;
mod caches;
mod cas;
mod detect;
pub mod effect;
mod engine;
mod error;
mod evo;
mod files;
mod hash;
mod import;
mod json;
mod limits;
mod mcp;
mod pack;
mod page;
mod path;
mod search;
mod settings;
mod share;
mod stash;
mod store;
mod task;
mod text;
mod tools;
mod tree;
mod tuning;
mod versions;

pub use self::{
    boundary::{Command, ConnectionId, Effect, HttpHead, HttpStatus, Input, Outcome},
    engine::{State, step},
    hash::HashFunction,
    path::RelPath,
    settings::{Embedder, Family, HttpAccess, Root, Settings},
    task::{Access, Context, Progress, Ticket},
    tools::{Block, Contents, Hints, Operation, Prompt, Registry, Reply, Resource, Tool, ToolError},
};

/// What the `cairn` binary and the proofs share with the engine. It changes with any release.
#[doc(hidden)]
pub mod internal {
    /// The parsers, for fuzzing.
    pub mod formats {
        pub use crate::{
            evo::Revision,
            pack::{
                format::{BLOCK_MAX_BYTES, Index, probe_block},
                recipe::Recipe,
            },
            stash::{Record, When},
            tree::{decode as decode_tree, encode as encode_tree},
        };
    }
    pub use crate::{
        detect::{Detector, Format, Verdict, condense},
        error::ErrorKind,
        hash::{Hash, Reference},
        path::{spell, unspell},
        search::{Hit, Mode, is_loopback},
        share::{Choice, Push, Transfer},
        stash::{StashId, cleanup::Category, lifecycle::Failure, restore::Action},
        store::layout::{indexes, stamped_caches},
        text::{Line, patch::unified_diff},
        tools::{Body, BuiltIn, Listed, cas::*, evo::*, stash::*, store::*},
        tuning::Tuning,
    };
}
