//! What a caller can do next. A result holds these steps as data, and each rendering spells them its own way.

use alloc::{string::String, vec::Vec};

use serde::Serialize;

use crate::{
    engine::{hash::Hash, path::RelPath},
    stash::StashId,
    timeline::Point,
};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NextStep {
    /// What it is for. It completes "To …".
    pub purpose: &'static str,
    #[serde(flatten)]
    pub action: NextAction,
    /// The top of the project, where the action's paths start, unless the caller works there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum NextAction {
    /// A turn or a step.
    Show {
        change: Point,
    },
    /// The conversation of this turn.
    Recap {
        turn: u64,
    },
    /// With no paths, all of it.
    Undo {
        change: Point,
        paths: Vec<RelPath>,
    },
    /// The same, and the uncertain changes are taken back or kept.
    Decide {
        change: Point,
        paths: Vec<RelPath>,
        takes_back: bool,
    },
    /// The same, and conflicts are written with markers.
    UndoWithMarkers {
        change: Point,
        paths: Vec<RelPath>,
    },
    Redo,
    Rewind {
        checkpoint: Point,
        paths: Vec<RelPath>,
    },
    ListTurns {
        path: RelPath,
    },
    Restore {
        stash_id: StashId,
        target: String,
        overwrites_git: bool,
    },
    Drop {
        ids: Vec<StashId>,
    },
    ListUndoStashes {
        remote: Option<String>,
    },
    ReadBlob {
        hash: Hash,
    },
    /// With no heads, the only two.
    Merge {
        subject: String,
        heads: Vec<Hash>,
    },
    /// A revision whose text, or tree, the caller makes.
    AddRevision {
        subject: String,
        parents: [Hash; 2],
        is_tree: bool,
    },
    ListNotes,
}

impl NextAction {
    pub fn to(self, purpose: &'static str) -> NextStep {
        NextStep { purpose, action: self, project: None }
    }
}
