//! When the command that has failed last passed, and what has changed since.

use alloc::{format, string::String, vec::Vec};

use super::{
    Evidence,
    changes::{self, ChangedFile},
    codebase::Codebase,
};
use crate::{
    content::text::strip_colours,
    engine::{limits::MIB, path::RelPath, task::Context},
    project::Scope,
    runs::{self, RunFile, RunId},
    search::{Result, passages::legible},
    store::pack::Packs,
};

/// Without a run for evidence, the failure is looked for among so many of the newest.
const RECENT_RUNS: usize = 5;
/// So much of the end of a run is searched for frames.
const TRACED_BYTES: usize = MIB;

pub struct LastPass {
    pub run: RunId,
    /// The keys of the codebase's files that have changed since, unless `files` has them.
    pub changed: Vec<u64>,
    /// With their texts, if the evidence is the failure itself, and both runs have checkpoints.
    pub files: Vec<ChangedFile>,
}

async fn recent_failure(cx: &Context, scope: &Scope) -> Result<Option<RunFile>> {
    for file in runs::of_parts(cx, scope, &scope.own_with_submodules()).await?.into_iter().take(RECENT_RUNS) {
        if file.read(cx).await?.is_some_and(|run| run.ending.is_some()) && !file.has_passed(cx).await? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

impl LastPass {
    /// `top` is the codebase's.
    pub async fn find(
        cx: &Context,
        codebase: &Codebase,
        top: &RelPath,
        evidence: Option<&Evidence>,
    ) -> Result<Option<Self>> {
        let scope = Scope::of_caller(cx).await?;
        let failed = match evidence {
            Some(Evidence::Run(run)) => Some(run.clone()),
            _ => recent_failure(cx, &scope).await?,
        };
        let Some(failed) = failed else { return Ok(None) };
        let Some(passing) = runs::last_passing(cx, &scope, &failed).await? else { return Ok(None) };
        let (Some(old), Some(new)) = (passing.read(cx).await?, failed.read(cx).await?) else {
            return Ok(None);
        };
        let (run, packs) = (passing.id(), Packs::open(cx).await?);
        if let Some(files) = changes::between(&packs, codebase, top, [&old, &new]).await? {
            // Other evidence may be about anything, so a change counts only as one sign among others.
            return Ok(Some(match evidence {
                Some(Evidence::Run(_)) if !failed.has_passed(cx).await? => {
                    Self { run, changed: Vec::new(), files }
                }
                _ => Self { run, changed: files.iter().map(|file| file.key).collect(), files: Vec::new() },
            }));
        }
        let newer = codebase
            .files
            .iter()
            .filter(|(_, file)| i128::from(file.stat.stamp.modified) > old.started_at.as_nanosecond());
        Ok(Some(Self { run, changed: newer.map(|(key, _)| *key).collect(), files: Vec::new() }))
    }
}

/// What weakens a run as evidence.
pub async fn doubt(cx: &Context, run: &RunFile, last_pass: Option<&LastPass>) -> Result<Option<String>> {
    Ok(match (run.id(), last_pass) {
        (id, _) if run.has_passed(cx).await? => {
            Some(format!("{id} passed, so its output may point to no fault."))
        }
        (id, None) => Some(format!("No earlier run like {id} has passed, so this goes by its output alone.")),
        (_, Some(_)) => None,
    })
}

/// A digest has only a few of a run's frames.
pub async fn traced_text(cx: &Context, run: &RunFile) -> Result<String> {
    let end = run.output(cx).await?.end(TRACED_BYTES).await?;
    Ok(legible(&strip_colours(&end)))
}
