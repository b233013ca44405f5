//! A `.git` comes back whole, or goes whole.

use alloc::{format, vec::Vec};

use bytes::Bytes;

use super::{ProtectedPlan, Reason, is_object};
use crate::{
    engine::{
        effect::{IoResult, Kind},
        path::RelPath,
    },
    snapshot::directory::{Count, Found, Inventory, Omit},
    timeline::protection::{Change, Content, FileState, Shape, Source},
};

/// Where a deleted `.git` goes if another has taken its place.
pub const BESIDE: &str = ".git-before-undo";

impl ProtectedPlan<'_> {
    /// A deleted repository comes back whole, and never mixes with one that has taken its place.
    pub(super) async fn make_room_for(
        &mut self,
        git: &RelPath,
        changes: &mut Vec<(usize, Change)>,
    ) -> IoResult<()> {
        let description = git.child("description");
        let own = changes
            .iter()
            .find(|(_, change)| change.path == description)
            .and_then(|(_, it)| it.before.as_ref());
        // With no `HEAD`, nothing is there, or what a killed undo has left.
        if self.state(&git.child("HEAD")).is_none() {
            return Ok(());
        }
        if own.is_some_and(|(state, _)| self.state(&description) == Some(state)) {
            // It is back already, and git may have used it since. So only what it lacks and cannot have dropped comes.
            let is_needed = |path: &RelPath| self.state(path).is_none() && is_object(path);
            changes.retain(|(_, it)| !it.path.starts_with(git) || is_needed(&it.path));
            return Ok(());
        }
        let mut beside = git.parent().child(BESIDE);
        for number in 2.. {
            self.look_at([beside.clone()].into_iter()).await?;
            if self.state(&beside).is_none() {
                break;
            }
            beside = git.parent().child(format!("{BESIDE}-{number}"));
        }
        for (_, Change { path, .. }) in changes.iter_mut() {
            if let Some(inner) = path.strip_prefix(git) {
                *path = beside.join(&inner);
                self.present.entry(path.clone()).or_default();
                self.goal.entry(path.clone()).or_default();
            }
        }
        let (rules, text) = (beside.child(".gitignore"), Bytes::from_static(b"*\n"));
        let state = FileState { mode: 0o644, shape: Shape::File { size: text.len() as u64, modified: 0 } };
        self.present.insert(rules.clone(), None);
        self.goal.insert(rules, Some(Content { state, source: Source::Bytes(text) }));
        self.warnings.push(format!(
            "another repository is there now, so the deleted one is put in {}. To use it, move .git aside and rename that to .git",
            self.spell(&beside)
        ));
        self.replaced.insert(git.parent());
        Ok(())
    }

    /// A repository that the turn has made goes whole, unless it has been used since.
    pub(super) async fn remove_repository(
        &mut self,
        git: &RelPath,
        changes: &mut Vec<(usize, Change)>,
    ) -> IoResult<()> {
        changes.retain(|(_, change)| !change.path.starts_with(git));
        let Inventory { entries, has_gaps, .. } =
            Inventory::take(self.cx, git, u64::MAX, Omit::Nothing, |_, _| Count::Weighs(0)).await?;
        // Git writes its index even when it is only asked for the status.
        let is_later = |Found { path, stat }: &Found| {
            stat.kind == Kind::File
                && path.name() != b"index"
                && i128::from(stat.stamp.modified) > self.time.end.as_nanosecond()
        };
        if has_gaps || entries.iter().any(is_later) {
            self.spare(git, Reason::ChangedSince);
            return Ok(());
        }
        for Found { path, stat } in entries {
            self.goal.insert(path.clone(), None);
            self.present.insert(path, Some(stat));
        }
        Ok(())
    }
}
