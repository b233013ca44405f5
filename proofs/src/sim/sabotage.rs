//! Faults of the engine's, acted out between it and its surroundings, to show that the simulator would see them.

use cairn_core::effect::{Base, Change, Place, Request};
use serde_json::{Map, Value, json};

use super::{layout::without_project, restores::NOTHING_DELETED};
use crate::rig::{at, work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    None,
    /// No sync of anything below this path of the store, or of a project's part of it, is carried out.
    DropSyncs(&'static str),
    /// A rename comes before the sync of the file that it publishes.
    RenameBeforeSync,
    /// Under the exclusive lock, the collector is shown the stashes that it saw before.
    SkipRecheck,
    /// Reading a record fails, though no fault was injected.
    FailForNoReason,
    /// The index is asked for no terms.
    FindNothing,
    /// No pack is ever removed.
    KeepPacks,
    /// A restore also removes `x.log`.
    RemoveSpared,
    /// A restore removes no file.
    RemoveNothing,
    /// A restore replaces no file, and lists each as a mismatch.
    LeaveFileOut,
    /// A restore by hash deletes nothing, and warns that it does not know the tree's rules.
    PleadIgnorance,
    /// An undo writes no file, and says that it is done.
    UndoNothing,
    /// An undo takes back uncertain changes unasked.
    UndoUncertain,
    /// An undo does not say that it has left uncertain changes.
    HideUncertain,
    /// A search says that it ran out of time, and an undo that its turn may not be exact.
    WarnForNoReason,
    /// A file's times never change, so the stat cache trusts what it should not.
    IgnoreTimes,
    /// The store's lock is never given back.
    KeepLock,
    /// The directory of timelines is listed as empty, so the collector knows of none.
    HideTimelines,
    /// A hook removes its announcement at once.
    ForgetAttempts,
    /// A push sees nothing that others add to the remote's index while it runs.
    BlindPush,
    /// The same for a vacuum.
    BlindVacuum,
    /// The last vacuum of a remote removes no pack.
    KeepRemotePacks,
    /// Every process acts as if it had `--all-projects`.
    SeeAllProjects,
    /// No listing shows which projects claim a loose blob.
    HideClaims,
    /// Each `.gitignore` reads as a comment.
    ForgetIgnoreRules,
    /// A watcher hears nothing, and vouches that nothing has changed.
    LoseEvents,
}

pub fn is_attempt(place: &Place) -> bool {
    place.path.as_bytes().starts_with(b"_cairn/attempts/")
}

impl Sabotage {
    /// Changes a call's arguments, and returns the fields to put into its result.
    pub fn tamper(self, tool: &str, arguments: &mut Value) -> Map<String, Value> {
        let (field, value) = match (self, tool) {
            (Self::PleadIgnorance, "fcheap_restore")
                if arguments["hash"].is_string() && arguments["delete"] == true =>
            {
                arguments["delete"] = false.into();
                ("warning", json!(NOTHING_DELETED))
            }
            (Self::UndoNothing, "timeline_undo") => {
                arguments["dry_run"] = true.into();
                ("status", json!("done"))
            }
            (Self::UndoUncertain, "timeline_undo") => {
                arguments["all"] = true.into();
                return Map::new();
            }
            (Self::HideUncertain, "timeline_undo") => ("uncertain", json!([])),
            (Self::WarnForNoReason, "fcheap_search") => ("warning", json!("Not all searched yet: a stash.")),
            (Self::WarnForNoReason, "timeline_undo") => {
                ("warnings", json!(["turn 1 may not be exact: it came late"]))
            }
            _ => return Map::new(),
        };
        Map::from_iter([(field.into(), value)])
    }

    pub fn rewrite(self, request: Request) -> Request {
        match (self, request) {
            (_, Request::Apply { changes }) => Request::Apply { changes: self.rewrite_changes(changes) },
            (Self::FindNothing, Request::Score { index, among, limit, .. }) => {
                Request::Score { index, terms: Vec::new(), among, limit }
            }
            (Self::HideTimelines, Request::Names { directories }) if matches!(&directories[..], [only] if without_project(only) == "_cairn/timelines") => {
                Request::Names { directories: vec![at(Base::Store, "nothing")] }
            }
            (_, request) => request,
        }
    }

    fn rewrite_changes(self, mut changes: Vec<Change>) -> Vec<Change> {
        let mut added = Vec::new();
        for at in 0..changes.len() {
            match (self, &mut changes[at..]) {
                (Self::DropSyncs(below), [Change::Sync { places }, ..]) => {
                    places.retain(|place| !without_project(place).starts_with(below));
                }
                (Self::RenameBeforeSync, [Change::Create { place, .. }, Change::Sync { places }]) => {
                    places.retain(|synced| synced != place);
                }
                (Self::RenameBeforeSync, [Change::Replace { to, .. }, ..]) if to.base == Base::Store => {
                    added.push(Change::Sync { places: vec![to.clone()] });
                }
                (Self::RemoveNothing, [Change::Remove { place }, ..]) if place.base == Base::Root(0) => {
                    *place = work("nothing");
                }
                (Self::RemoveSpared, [Change::Replace { to, .. }, ..]) if to.base == Base::Root(0) => {
                    let directory = to.path.as_bytes().split(|byte| *byte == b'/').next().unwrap_or_default();
                    added.push(Change::Remove { place: work([directory, b"/x.log"].concat()) });
                }
                (Self::ForgetAttempts, [Change::Replace { to, .. }, ..]) if is_attempt(to) => {
                    added.push(Change::Remove { place: to.clone() });
                }
                _ => {}
            }
        }
        [changes, added].concat()
    }
}
