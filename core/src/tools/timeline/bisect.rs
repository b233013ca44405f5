//! `cairn bisect`. No tool runs a command.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use serde::Serialize;

use super::{Shown, TimelineShow};
use crate::{
    content::command::Command,
    engine::{hash::Hash, path::RelPath, task::Context},
    project::{Scope, Worktree},
    runs::{self, RunId, Start},
    snapshot::diff::Binaries,
    timeline::{
        Point,
        bisect::{Bisection, Finding, Outcome, Site, Verdict},
    },
    tools::{NextAction, NextStep, Operation, Reply, ToolError, argument},
    upkeep::due::after_checkpoint,
};

pub struct Bisect {
    /// The program and its arguments.
    pub words: Vec<Vec<u8>>,
    /// The same, as a shell would take it.
    pub command: String,
    pub good: Option<Point>,
    pub site: Site,
    pub repeats: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Bisected {
    #[serde(flatten)]
    pub finding: Finding,
    /// The step that was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Shown>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
}

impl Reply for Bisected {
    fn is_error(&self) -> bool {
        self.change.is_none()
    }
}

impl Operation for Bisect {
    type Output = Bisected;

    async fn run(self, cx: &Context) -> Result<Bisected, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        let here = cx.home_directory().cloned().unwrap_or_default();
        let (known, directory) = (
            self.kept_outcomes(cx, &worktree, &here).await?,
            here.strip_prefix(&worktree.top.path).unwrap_or_default(),
        );
        let Self { words, good, site, repeats, .. } = self;
        let (finding, growth) =
            Bisection { worktree, words, directory, good, known, site, repeats }.run(cx).await?;
        after_checkpoint(cx, growth).await;
        let Verdict::Found { step } = finding.verdict else {
            return Ok(Bisected { finding, change: None, next: Vec::new() });
        };
        let show = TimelineShow { point: Some(step), binaries: Binaries::Named, ..TimelineShow::default() };
        let undo = |change| NextAction::Undo { change, paths: Vec::new() };
        let mut next = Vec::from([undo(step).to("take it back")]);
        if step.step().is_some() {
            next.push(undo(Point::After(step.turn())).to("take back all of its turn"));
        }
        Ok(Bisected { finding, change: Some(show.run(cx).await?), next })
    }
}

impl Bisect {
    /// A tree at which runs have ended in both ways tells nothing.
    async fn kept_outcomes(
        &self,
        cx: &Context,
        worktree: &Worktree,
        here: &RelPath,
    ) -> Result<BTreeMap<Hash, Outcome>, ToolError> {
        let (command, work) =
            (self.command.clone(), Command::read(&self.command, &here.absolute(), None).work);
        let own = Start {
            id: RunId::from_seed(&[]),
            command,
            work,
            label: None,
            at: Default::default(),
            origin: None,
        };
        let mut known = BTreeMap::new();
        for file in runs::since(cx, &*Scope::of_caller(cx).await?, Default::default()).await? {
            if own.is_like(cx, &worktree.top.path, &file)
                && let Some(run) = file.read(cx).await?
                && let (Some(origin), Some(exit)) = (run.origin, run.exit())
            {
                let outcome = Outcome::of(exit);
                let all = known.entry(origin.root).or_insert(outcome);
                if *all != outcome {
                    *all = Outcome::Skipped;
                }
            }
        }
        Ok(known)
    }
}
