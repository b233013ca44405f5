//! Faults of the engine's, acted out between it and its surroundings, to show that the simulator would see them.

use cairn_core::effect::{Base, Change, Request};

use crate::rig::work;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    None,
    /// No sync of anything below this path of the store is carried out.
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
    /// A file's times never change, so the stat cache trusts what it should not.
    IgnoreTimes,
    /// The store's lock is never given back.
    KeepLock,
}

impl Sabotage {
    pub fn rewrite(self, request: Request) -> Request {
        match (self, request) {
            (_, Request::Apply { changes }) => Request::Apply { changes: self.rewrite_changes(changes) },
            (Self::FindNothing, Request::Score { index, among, limit, .. }) => {
                Request::Score { index, terms: Vec::new(), among, limit }
            }
            (_, request) => request,
        }
    }

    fn rewrite_changes(self, mut changes: Vec<Change>) -> Vec<Change> {
        let mut added = Vec::new();
        for at in 0..changes.len() {
            match (self, &mut changes[at..]) {
                (Self::DropSyncs(below), [Change::Sync { places }, ..]) => {
                    places.retain(|place| !place.path.as_bytes().starts_with(below.as_bytes()));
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
                _ => {}
            }
        }
        [changes, added].concat()
    }
}
