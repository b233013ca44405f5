//! What only the command line does with a timeline.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    engine::{error::ErrorKind, path::RelPath, task::Context},
    snapshot::directory::{self, Checkout},
    stash::whole_seconds,
    timeline::{self, Gap, Kind, Site, Taken, TimelineError, expiry, hook::Hook, listing},
    tools::{Operation, ToolError, argument},
};

impl Operation for Hook {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        Ok(self.take_checkpoints(cx).await?)
    }
}

pub enum TakeCheckpoint {
    ByHand {
        directory: String,
        message: String,
    },
    /// Outside git, the directory becomes a project even if it lies in another.
    AtInit {
        directory: String,
    },
}

async fn site_for_init(cx: &Context, directory: &str) -> Result<Site, TimelineError> {
    Site::beginning_at(cx, &directory::resolve_path(cx, directory).await?).await
}

impl Operation for TakeCheckpoint {
    type Output = Taken;

    async fn run(self, cx: &Context) -> Result<Taken, ToolError> {
        let (site, kind, message) = match &self {
            Self::ByHand { directory, message } => {
                (Site::of_argument(cx, directory).await?, Kind::Manual, message.as_str())
            }
            Self::AtInit { directory } => (site_for_init(cx, directory).await?, Kind::Outside, ""),
        };
        Ok(timeline::by_hand(cx, &site, kind, message).await?)
    }
}

/// The project that `cairn init` sets up in a directory.
pub struct FindProject(pub String);

/// Its paths start at `/`.
pub struct FoundProject {
    pub top: RelPath,
    /// Git's ignore rules that are not committed.
    pub exclude_file: Option<RelPath>,
}

impl Operation for FindProject {
    type Output = FoundProject;

    async fn run(self, cx: &Context) -> Result<FoundProject, ToolError> {
        let top = site_for_init(cx, &self.0).await?.top(cx).await?.real;
        let checkout = Checkout::at(cx, &top).await.map_err(ToolError::io)?;
        Ok(FoundProject { top, exclude_file: checkout.map(|checkout| checkout.exclude_file()) })
    }
}

/// Forgets all the checkpoints of the project where the caller works.
pub struct ClearTimeline;

impl Operation for ClearTimeline {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        Ok(expiry::clear(cx, &argument::site(cx, None).await?).await?)
    }
}

/// How checkpoints stand where the command runs.
#[derive(Debug, Default, Serialize)]
pub struct CheckpointHealth {
    pub project: Option<String>,
    /// Why there are none.
    pub problem: Option<String>,
    pub turns: u64,
    pub changed_at: Option<Timestamp>,
    /// Oldest first.
    pub gaps: Vec<Gap>,
}

impl CheckpointHealth {
    pub(crate) async fn of(cx: &Context, directory: &RelPath) -> Result<Self, TimelineError> {
        let mut health = Self::default();
        let examined = async {
            let site = Site::around(cx, directory).await?;
            health.project = Some(site.top(cx).await?.real.absolute());
            let timeline = listing::read(cx, &site).await?;
            (health.turns, health.gaps) = (timeline.last_turn, timeline.gaps);
            timeline.latest.ok_or(TimelineError::NoCheckpoints)?;
            health.changed_at = Some(whole_seconds(timeline.active_at));
            Ok::<_, TimelineError>(())
        };
        match examined.await {
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            examined => Ok(Self { problem: examined.err().map(|error| error.to_string()), ..health }),
        }
    }
}
