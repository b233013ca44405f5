use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::Page,
        path::RelPath,
        task::{Access, Context, Domain},
    },
    snapshot::{
        directory::{self, Located},
        restore::{Changed, Mismatch, Origin, Restore},
        tree::TreeError,
    },
    stash::{StashId, lifecycle, lookup, undo, upkeep, versions::Versioned},
    store::pack::Packs,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
};

/// Write a stash's files into a directory. Use it to roll back to a checkpoint, whole or by `paths`,
/// or without `target` to get a fresh copy. All that it replaces or deletes is saved first: restore
/// `undo_stash_id` to the same target to take it back.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestoreStash {
    /// The stash. Required unless `hash` is given.
    pub stash_id: String,
    /// The directory to write to. Default: a new temporary one.
    pub target: String,
    /// Do not count files that could not be restored as an error.
    pub allow_mismatch: bool,
    /// Only these files or directories of the stash.
    pub paths: Vec<String>,
    /// Only report what would change.
    pub dry_run: bool,
    /// Also remove what the stash lacks. Never .git, nor what the stash's ignore rules leave out.
    pub delete: bool,
    /// A tree, or a revision whose snapshot is one, in place of `stash_id`.
    pub hash: String,
    /// For a command that does not print them.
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
    /// Why `delete` was not obeyed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(skip)]
    has_failed: bool,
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
        let ((stash_id, origin, target), packs) = Packs::after(cx, self.resolve(cx)).await?;
        let (shown, selection) = (target.given.absolute(), argument::selection(self.paths)?);
        let may_be_partial = !self.hash.is_empty() && origin.scope.is_none();
        let listed_changes = if self.omits_changes { 0 } else { cx.page_items() };
        let restore = Restore {
            origin,
            target,
            selection,
            deletes: self.delete,
            is_dry_run: self.dry_run,
            listed_changes,
        };
        let (restored, undo_stash_id) = undo::restore(packs, restore).await?;
        if !self.dry_run {
            // The restore is done. What this cannot drop now, the next one does.
            if let Ok(expired) = undo::remove_expired(cx, &stash_id).await {
                lifecycle::free_packs(cx, expired).await;
            }
            upkeep::request_if_due(cx).await;
        }
        let (page, verified) = (Page::new(cx).beside(&shown).share(2), restored.mismatches.is_empty());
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
            warning: (self.delete && may_be_partial).then_some(NOTHING_DELETED),
            has_failed: !verified && !self.allow_mismatch,
        })
    }
}

impl RestoreStash {
    async fn resolve(&self, cx: &Context) -> Result<(String, Origin, Located), ToolError> {
        match (self.stash_id.is_empty(), self.hash.is_empty()) {
            (false, true) => {
                let record = lookup::named(cx, &self.stash_id).await?;
                if !self.dry_run {
                    // A store that cannot be written to can still be restored from.
                    let _ = undo::reprieve(cx, &record).await;
                }
                Ok((
                    record.id.as_str().into(),
                    Origin::from(&record),
                    self.target(cx, record.id.as_str()).await?,
                ))
            }
            (true, false) => {
                let root = match Versioned::open(cx, argument::hash(&self.hash)?).await? {
                    Versioned::Tree(root) => root,
                    Versioned::Blob(blob) => return Err(TreeError::NotATree(blob.hash).into()),
                };
                let target = self.target(cx, &format!("{root}")).await?;
                Ok((String::new(), undo::origin_of(cx, root).await?, target))
            }
            _ => Err(ToolError::invalid_arguments("give either `stash_id` or `hash`")),
        }
    }

    async fn target(&self, cx: &Context, label: &str) -> Result<Located, ToolError> {
        if !self.target.is_empty() {
            return Ok(directory::locate(cx, &self.target).await?);
        }
        let name = format!("{}-{}", &label[..label.floor_char_boundary(200)], cx.random_for(b"target"));
        Ok(directory::grant_restore_directory(cx, RelPath::default().child(name)))
    }
}
