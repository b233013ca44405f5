use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::manifest::shown_source;
use crate::{
    engine::{
        page::Page,
        path::RelPath,
        task::{Access, Authority, Context, Domain},
    },
    evo::Versioned,
    kept::Ignored,
    project,
    snapshot::{
        Snapshot,
        directory::{self, Located},
        restore::{Changed, Claim, LeftAlone, Mismatch, Restore, RestoreError},
        tree::{Selection, TreeError},
    },
    stash::{StashError, StashId, undo, unignored},
    store::pack::Packs,
    tools::{
        Hints, Named, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument, declaration::World,
    },
    upkeep::{self, expiry::expire_undo_stashes},
};

/// Write a stash's files into a directory. Use it to roll back to a checkpoint, whole or by `paths`,
/// or without `target` to get a fresh copy. All that it replaces or deletes is saved first: restore
/// `undo_stash_id` to the same target to take it back.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestoreStash {
    /// The stash. Required unless `hash` is given.
    pub stash_id: Option<String>,
    /// The directory to write to. Default: a new temporary one.
    pub target: Option<String>,
    /// Do not count files that could not be restored as an error.
    pub allow_mismatch: bool,
    /// Only these files or directories of the stash.
    pub paths: Vec<String>,
    /// Only report what would change.
    pub dry_run: bool,
    /// Also remove what the stash lacks. Never .git, nor what the stash's ignore rules leave out.
    pub delete: bool,
    /// A tree, or a revision whose snapshot is one, in place of `stash_id`.
    pub hash: Option<String>,
    /// Only a person can have an existing `.git` written to.
    #[serde(skip)]
    pub overwrites_git: bool,
    #[serde(skip)]
    pub omits_changes: bool,
}

#[derive(Debug, Serialize)]
pub struct RestoreResult {
    pub stash_id: String,
    pub target: String,
    pub file_count: u64,
    pub verified: bool,
    pub mismatches: Vec<String>,
    pub mismatch_count: usize,
    status: Status,
    pub written: usize,
    pub unchanged: u64,
    pub deleted: usize,
    pub changes: Vec<Changed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_stash_id: Option<StashId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_alone: Vec<LeftAlone>,
    /// Why `delete` was not obeyed, or else what was left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
    #[serde(skip)]
    has_failed: bool,
}

impl RestoreResult {
    pub fn is_dry_run(&self) -> bool {
        matches!(self.status, Status::DryRun)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Restored,
    RestoredWithMismatches,
    DryRun,
}

impl Reply for RestoreResult {
    fn is_error(&self) -> bool {
        self.has_failed
    }
}

impl Tool for RestoreStash {
    const NAME: &str = "fcheap_restore";
    const HINTS: Hints = Hints::DESTROYS.reaching(World::Open);
    const ACCESS: Access =
        Access::NONE.reads(Domain::NamedStash).adds(Domain::Stashes).changes(Domain::Files);
}

const NOTHING_DELETED: &str = "no extra file was deleted, because it is not known what this tree left out; to delete them, restore a stash of the whole directory by its id";

const IGNORED_LEFT_OUT: &str = "the files that git ignores were left out; to get one, name it with --path";

impl Operation for RestoreStash {
    type Output = RestoreResult;

    async fn run(self, cx: &Context) -> Result<RestoreResult, ToolError> {
        let (given, claim) = self.wait_for_target(cx).await?;
        let selection = argument::selection(self.paths.clone())?;
        let ((named, snapshot, target), packs) =
            Packs::after(cx, self.resolve(cx, given.as_ref(), &selection)).await?;
        let packs = named.iter().fold(packs, |packs, named| named.back(packs));
        let stash_id = named.as_ref().map(|named| named.kept.id()).unwrap_or_default();
        let (shown, may_be_partial) = (target.given.absolute(), named.is_none() && snapshot.kind.is_none());
        let objection = self.objection(&packs, named.as_ref(), &target).await?;
        let directory = target.real.clone();
        let mut lacks_ignored = !snapshot.ignored.is_empty()
            && self.paths.is_empty()
            && cx.terms().authority == Authority::Person;
        if let Some(named) = named.as_ref().filter(|_| lacks_ignored) {
            lacks_ignored = !named.kept.is_of(cx, &directory).await?;
        }
        let restore = Restore {
            ignored_earlier: unignored::since(cx, &target, snapshot.saved_at).await.map_err(ToolError::io)?,
            snapshot,
            target,
            selection,
            deletes: self.delete,
            may_displace: objection.is_none(),
            overwrites_git: self.overwrites_git,
            is_dry_run: self.dry_run,
            listed_changes: if self.omits_changes { 0 } else { cx.page_items() },
        };
        let (restored, undo_stash_id) = match (undo::restore(packs, restore).await, objection) {
            (Err(StashError::Restore(RestoreError::WouldDisplace)), Some(objection)) => {
                return Err(objection.into());
            }
            (outcome, _) => outcome?,
        };
        drop(claim);
        if !self.dry_run {
            tidy_up(cx, &directory, &stash_id).await;
        }
        let way_back = |stash_id| {
            let (target, overwrites_git) = (shown.clone(), self.overwrites_git);
            NextAction::Restore { stash_id, target, overwrites_git }.to("take it back")
        };
        let next = Vec::from_iter(undo_stash_id.clone().map(way_back));
        let left_alone = Page::new(cx).share(8).cut(restored.left_alone);
        let (page, verified) =
            (Page::new(cx).beside(&(&shown, &left_alone, &next)).share(2), restored.mismatches.is_empty());
        Ok(RestoreResult {
            stash_id,
            target: shown,
            file_count: restored.file_count,
            verified,
            mismatches: { page }.cut(restored.mismatches.iter().map(Mismatch::describe)),
            mismatch_count: restored.mismatches.len(),
            status: match (self.dry_run, verified) {
                (true, _) => Status::DryRun,
                (false, true) => Status::Restored,
                (false, false) => Status::RestoredWithMismatches,
            },
            written: restored.written,
            unchanged: restored.unchanged,
            deleted: restored.deleted,
            changes: { page }.cut(restored.changes),
            undo_stash_id,
            left_alone,
            warning: (self.delete && may_be_partial)
                .then_some(NOTHING_DELETED)
                .or(lacks_ignored.then_some(IGNORED_LEFT_OUT)),
            next,
            has_failed: !verified && !self.allow_mismatch,
        })
    }

    fn abridged(self) -> Self {
        Self { omits_changes: !self.dry_run, ..self }
    }
}

impl RestoreStash {
    /// `None` for a new temporary directory.
    async fn wait_for_target(&self, cx: &Context) -> Result<(Option<Located>, Option<Claim>), ToolError> {
        let Some(path) = &self.target else { return Ok((None, None)) };
        let target = directory::locate(cx, path).await?;
        if self.dry_run {
            return Ok((Some(target), None));
        }
        let claim = Claim::wait_for(cx, &target).await.map_err(StashError::from)?;
        // The restore before may have made it.
        Ok((Some(directory::locate(cx, path).await?), Some(claim)))
    }

    async fn resolve(
        &self,
        cx: &Context,
        given: Option<&Located>,
        selection: &Selection,
    ) -> Result<(Option<Named>, Snapshot, Located), ToolError> {
        let target = |label: &str| given.cloned().unwrap_or_else(|| temporary_target(cx, label));
        match (&self.stash_id, &self.hash) {
            (Some(id), None) => {
                let ignored = given.map_or(Ignored::Asked(&selection.0), |given| {
                    Ignored::RestoredTo(&given.real, &selection.0)
                });
                let named = Named::find(cx, id, given, ignored).await?;
                if let Some(record) = named.kept.stash().filter(|_| !self.dry_run) {
                    // A store that cannot be written to can still be restored from.
                    let _ = undo::reprieve(cx, record).await;
                }
                let (snapshot, target) = (named.snapshot.clone(), target(&named.kept.id()));
                Ok((Some(named), snapshot, target))
            }
            (None, Some(hash)) => {
                let root = match Versioned::open(cx, argument::hash(cx, hash).await?).await? {
                    Versioned::Tree(root) => root,
                    Versioned::Blob(blob) => return Err(TreeError::NotATree(blob.hash).into()),
                };
                Ok((None, undo::snapshot_of(cx, root).await?, target(&root.to_string())))
            }
            _ => Err(ToolError::invalid_arguments("give either `stash_id` or `hash`")),
        }
    }

    /// Why no file in the target may be overwritten or deleted, if none may.
    async fn objection(
        &self,
        packs: &Packs,
        named: Option<&Named>,
        target: &Located,
    ) -> Result<Option<StashError>, ToolError> {
        let (cx, Some(name), Some(named), Some(_)) =
            (&packs.cx, self.stash_id.as_deref().map(str::trim), named, &target.stat)
        else {
            return Ok(None);
        };
        let (record, is_stash) = (named.as_stash()?, named.kept.stash().is_some());
        if is_stash && record.id.is_singled_out_by(name) || record.may_overwrite(cx, target).await? {
            return Ok(None);
        }
        let (name, target) = (name.into(), target.given.absolute());
        if !is_stash {
            return Ok(Some(StashError::OtherProjectsCheckpoint { name, target }));
        }
        let source = shown_source(cx, &record).unwrap_or("another directory".into());
        Ok(Some(StashError::OtherProject { name, source, target, id: record.id.clone() }))
    }
}

/// The restore is done, so what this cannot drop now, the next one does.
async fn tidy_up(cx: &Context, target: &RelPath, restored: &str) {
    let Ok(project) = project::part_for(cx, target).await else { return };
    if let Ok(expired) = expire_undo_stashes(cx, project, restored).await {
        upkeep::free_packs(cx, &expired.projects, expired.ids.len()).await;
    }
    upkeep::request_if_due(cx, project).await;
}

fn temporary_target(cx: &Context, label: &str) -> Located {
    let name = format!("{}-{}", &label[..label.floor_char_boundary(200)], cx.random_for(b"target"));
    directory::grant_restore_directory(cx, RelPath::default().child(name))
}
