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
        task::{Access, Context, Domain},
    },
    snapshot::{
        directory::{self, Located},
        restore::{Changed, Claim, LeftAlone, Mismatch, Origin, Restore, RestoreError},
        tree::TreeError,
    },
    stash::{Record, StashError, StashId, lifecycle, project, undo, unignored, upkeep, versions::Versioned},
    store::pack::Packs,
    tools::{
        Hints, Named, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument, declaration::World,
    },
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
    /// Why `delete` was not obeyed.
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

impl Operation for RestoreStash {
    type Output = RestoreResult;

    async fn run(self, cx: &Context) -> Result<RestoreResult, ToolError> {
        let (given, claim) = self.wait_for_target(cx).await?;
        let ((named, origin, target), packs) = Packs::after(cx, self.resolve(cx, given.as_ref())).await?;
        let packs = named.iter().fold(packs, |packs, named| named.back(packs));
        let record = named.map(|named| named.record);
        let stash_id = record.as_ref().map(|record| record.id.to_string()).unwrap_or_default();
        let (shown, may_be_partial) = (target.given.absolute(), record.is_none() && origin.scope.is_none());
        let objection = self.objection(cx, record.as_ref(), &target).await?;
        let restore = Restore {
            ignored_earlier: unignored::since(cx, &target, origin.saved_at).await.map_err(ToolError::io)?,
            origin,
            target,
            selection: argument::selection(self.paths)?,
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
            // The restore is done. What this cannot drop now, the next one does.
            if let Ok(expired) = undo::remove_expired(cx, &stash_id).await {
                lifecycle::free_packs(cx, expired).await;
            }
            upkeep::request_if_due(cx).await;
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
            warning: (self.delete && may_be_partial).then_some(NOTHING_DELETED),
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
    ) -> Result<(Option<Named>, Origin, Located), ToolError> {
        let target = |label: &str| given.cloned().unwrap_or_else(|| temporary_target(cx, label));
        match (&self.stash_id, &self.hash) {
            (Some(id), None) => {
                let named = Named::find(cx, id, given).await?;
                if !self.dry_run {
                    // A store that cannot be written to can still be restored from.
                    let _ = undo::reprieve(cx, &named.record).await;
                }
                let (origin, target) = (Origin::from(&named.record), target(named.record.id.as_str()));
                Ok((Some(named), origin, target))
            }
            (None, Some(hash)) => {
                let root = match Versioned::open(cx, argument::hash(cx, hash).await?).await? {
                    Versioned::Tree(root) => root,
                    Versioned::Blob(blob) => return Err(TreeError::NotATree(blob.hash).into()),
                };
                Ok((None, undo::origin_of(cx, root).await?, target(&root.to_string())))
            }
            _ => Err(ToolError::invalid_arguments("give either `stash_id` or `hash`")),
        }
    }

    /// Why no file in the target may be overwritten or deleted, if none may.
    async fn objection(
        &self,
        cx: &Context,
        record: Option<&Record>,
        target: &Located,
    ) -> Result<Option<StashError>, ToolError> {
        let Some(name) = self.stash_id.as_deref().map(str::trim) else { return Ok(None) };
        let is_by_name = |record: &&Record| record.is_stand_in || !record.id.is_singled_out_by(name);
        let by_name = record.filter(|_| target.stat.is_some()).filter(is_by_name);
        let Some(record) = by_name else { return Ok(None) };
        if project::may_overwrite(cx, record, target).await? {
            return Ok(None);
        }
        let (name, target) = (name.into(), target.given.absolute());
        Ok(Some(match record.is_stand_in {
            true => StashError::OtherProjectsCheckpoint { name, target },
            false => {
                let source = shown_source(cx, record).unwrap_or("another directory".into());
                StashError::OtherProject { name, source, target, id: record.id.clone() }
            }
        }))
    }
}

fn temporary_target(cx: &Context, label: &str) -> Located {
    let name = format!("{}-{}", &label[..label.floor_char_boundary(200)], cx.random_for(b"target"));
    directory::grant_restore_directory(cx, RelPath::default().child(name))
}
