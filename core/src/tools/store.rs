//! What only the command line does with a whole store.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use super::{Operation, ToolError, timeline::CheckpointHealth};
use crate::{
    engine::task::Context,
    search,
    share::{
        self, Transfer,
        import::{Imported, import},
    },
    snapshot::directory,
    timeline,
    upkeep::{
        self,
        census::{Census, census},
        due,
        usage::{Portion, Usage},
    },
    verify::{
        Verified,
        repair::{repair, repair_marker},
        verify,
    },
};

pub struct Import {
    pub vault: String,
}

impl Operation for Import {
    type Output = Imported;

    async fn run(self, cx: &Context) -> Result<Imported, ToolError> {
        let imported = import(cx, &directory::locate(cx, &self.vault).await?.directory()?).await?;
        upkeep::request_for_caller(cx).await;
        Ok(imported)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Verify {
    Only,
    Repair,
    RepairFromRemote(String),
}

#[derive(Debug, Serialize)]
pub struct Audit {
    pub sound: bool,
    /// As the store is now, after any repair.
    #[serde(flatten)]
    pub state: Verified,
    /// Whether a repair found damage.
    pub repaired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Transfer>,
}

impl Operation for Verify {
    type Output = Audit;

    async fn run(self, cx: &Context) -> Result<Audit, ToolError> {
        let mut repaired = self != Self::Only && repair_marker(cx).await?;
        let (mut state, mut fetched) = (verify(cx).await?, None);
        if self != Self::Only {
            repair(cx, &state).await?;
            search::erase(cx).await?;
            if let Self::RepairFromRemote(remote) = &self {
                fetched = Some(share::mend(cx, remote, &state).await?);
            }
            if !state.is_sound() {
                (state, repaired) = (verify(cx).await?, true);
            }
        }
        Ok(Audit { sound: state.is_sound(), state, repaired, fetched })
    }
}

/// What a driver runs apart from any caller, when the engine asks for it.
pub struct Upkeep;

impl Operation for Upkeep {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        let checked = timeline::check_watchers(cx).await.and(timeline::counts::count_wide_turns(cx).await);
        let checked = checked.and(timeline::authorship::update_all(cx).await);
        // On a full disk either may fail, and the other may make room.
        let expired = due::run_if_due(cx).await;
        let has_collected = upkeep::run(cx).await?;
        if expired? || has_collected {
            search::forget_dropped(cx).await?;
        }
        Ok(checked?)
    }
}

pub struct Doctor;

#[derive(Debug, Serialize)]
pub struct Checkup {
    #[serde(flatten)]
    pub census: Census,
    /// The length of the embedder's vectors, if one is set and answers.
    pub embedder_dimensions: Option<usize>,
    pub embedder_error: Option<String>,
    pub checkpoints: Option<CheckpointHealth>,
    /// What takes the space in the packs.
    pub space: Vec<Portion>,
}

impl Operation for Doctor {
    type Output = Checkup;

    async fn run(self, cx: &Context) -> Result<Checkup, ToolError> {
        let mut checkup = Checkup {
            census: census(cx).await?,
            embedder_dimensions: None,
            embedder_error: None,
            checkpoints: None,
            space: Usage::open(cx).await?.portions().await?,
        };
        if let Some(directory) = cx.working_directory() {
            checkup.checkpoints = Some(CheckpointHealth::of(cx, directory).await?);
        }
        if cx.settings().embedder.is_some() {
            match search::probe_embedder(cx).await {
                Ok(dimensions) => checkup.embedder_dimensions = Some(dimensions),
                Err(error) => checkup.embedder_error = Some(error.to_string()),
            }
        }
        Ok(checkup)
    }
}
