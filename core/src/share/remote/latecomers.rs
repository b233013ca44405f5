//! Records of the first format that arrive after a vacuum has deleted packs.
//!
//! They do not name their packs, so only reading them shows whether their push lost the race.

use alloc::vec::Vec;

use super::{Remote, ledger::Fate};
use crate::{
    engine::error::ErrorKind,
    share::{Result, vacuum::Item},
    store::pack::AllPacks,
};

impl Remote {
    pub(super) fn latecomers(&self) -> Vec<Item<'_>> {
        let may_have_any = !self.first_objects.sound.is_empty()
            && self.ledger.head.retired.values().any(|fate| *fate == Fate::Deleted);
        let mut items = if may_have_any { Item::all(self) } else { Vec::new() };
        items.retain(|item| item.needs(|_| false));
        items
    }

    /// Takes those that are not whole off this look's list.
    pub(super) async fn leave_out_broken_latecomers(&mut self) -> Result<()> {
        let (packs, mut broken) =
            (AllPacks::of_remote(self.storage.clone(), self.all_packs().await?.0), Vec::new());
        for item in self.latecomers() {
            let is_whole = match Item::mark_all(&[item], &packs).await {
                Ok(marks) => packs.have_all(&Vec::from_iter(marks.live())).await?,
                Err(error) if error.kind() == ErrorKind::Damaged => false,
                Err(error) => return Err(error),
            };
            let (Item::Stash(key, _) | Item::Bundle(key, _)) = item;
            broken.extend((!is_whole).then_some(key));
        }
        for key in broken {
            self.ledger.head.stashes.remove(&key);
            self.ledger.body.bundles.remove(&key);
        }
        Ok(())
    }
}
