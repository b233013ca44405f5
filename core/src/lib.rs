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

mod boundary;
mod caches;
mod commands;
mod content;
mod engine;
mod evo;
mod git;
mod kept;
mod mcp;
mod notes;
mod project;
mod runs;
mod search;
mod share;
mod snapshot;
mod stash;
mod step;
mod store;
mod timeline;
mod tools;
mod upkeep;
mod verify;

pub use self::{
    boundary::{Command, ConnectionId, Effect, HttpHead, HttpStatus, Input, Outcome},
    engine::{
        effect,
        hash::HashFunction,
        path::RelPath,
        settings::{Embedder, Family, HttpAccess, Root, Settings},
        task::{Access, Context, Progress, Ticket},
    },
    step::{State, step},
    tools::{
        Arguments, Block, Contents, Hints, Operation, Prompt, Registry, Reply, Resource, Tool, ToolError,
    },
};

/// What the `cairn` binary and the proofs share with the engine. It changes with any release.
#[doc(hidden)]
pub mod internal {
    /// The parsers, for fuzzing.
    pub mod formats {
        pub use crate::{
            evo::Revision,
            snapshot::tree::{decode as decode_tree, encode as encode_tree},
            stash::{Record, When},
            store::pack::{
                format::{BLOCK_MAX_BYTES, Index, probe_block},
                recipe::Recipe,
            },
        };
    }
    pub use crate::{
        commands::BuiltIn,
        content::{
            detect::{Detector, Format, Verdict, condense},
            text::{patch::unified_diff, strip_colours},
        },
        engine::{
            error::ErrorKind,
            hash::{Hash, Reference},
            limits::{BUDGET_BYTES, DIGEST_BYTES},
            path::{closest, spell, unspell},
            tuning::{Machine, PageAccess, RemoteAccess, RemoteKeys, Retention, Tuning},
        },
        kept::KeptKind,
        project::Switch,
        runs::{RunId, capture::Captured},
        search::{Mode, is_loopback},
        share::{Choice, PARTIAL_SUFFIX, Push, Secrecy, Transfer, VacuumRemote},
        snapshot::diff::Binaries,
        stash::{StashId, cleanup::Category},
        store::layout::{indexes, stamped_caches},
        timeline::{
            Client, Flaw, Kind as TurnKind, Point, Taken, TurnRange,
            bisect::Site,
            commit::{CommitTurns, Grouping, Message},
            derive_timeline,
            hook::{Extent as HookExtent, Hook, PrunedPayload, ShellEnd, ShellEvent, is_claudes_output},
            listing::Overview,
            undo::{Hunk, Status as UndoStatus, TakenBack, Uncertain},
        },
        tools::{
            Body, Listed, Operand, PathKind, brief, cas::*, evo::*, projects::*, remote::*, stash::*,
            store::*, timeline::*,
        },
    };
}
