//! What the remote must list, going by what the commands have acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::{
    Outcome, ToolError,
    internal::{CasRead, DropRemote, ErrorKind, Pull, Push, Transfer, VacuumRemote},
};
use serde_json::json;

use crate::{
    rig::Tree,
    sim::{Check, Verdict, violation::require},
};

/// Commands of one kind about one stash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempts {
    begun: usize,
    /// One that failed or was killed may still take effect, so it is never over.
    acknowledged: usize,
}

impl Attempts {
    fn were_quiet_since(self, earlier: Self) -> bool {
        self == earlier && self.begun == self.acknowledged
    }
}

#[derive(Default)]
pub struct Stash {
    pub files: Tree,
    /// `None` if it may be either.
    pub is_listed: Option<bool>,
    pub tags: BTreeSet<String>,
    /// Whether a revision names its tree, which then outlives a drop.
    pub is_pinned: bool,
    drops: Attempts,
    named_pushes: Attempts,
}

/// What a store held when its push began.
#[derive(Clone, Debug, Default)]
pub struct Held {
    pub stashes: BTreeMap<String, BTreeSet<String>>,
    /// Each with the stash whose tree it names.
    pub revisions: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum Intent {
    Push { held: Held, drops: BTreeMap<String, Attempts>, named: Option<String>, is_first_release: bool },
    Pull,
    Drop { id: String, named_pushes: Attempts },
    Vacuum { is_idle: bool },
    Read { text: String, removed_packs: usize },
}

#[derive(Default)]
pub struct Model {
    pub stashes: BTreeMap<String, Stash>,
    pub revisions: BTreeMap<String, String>,
    pub removed_packs: usize,
}

impl Model {
    fn stash(&mut self, id: &str) -> &mut Stash {
        self.stashes.get_mut(id).expect("each save is noted")
    }

    pub fn begin_push(&mut self, held: Held, named: Option<String>, is_first_release: bool) -> Intent {
        if let Some(stash) = named.as_deref().map(|id| self.stash(id)) {
            stash.named_pushes.begun += 1;
            stash.is_listed.take_if(|is_listed| !*is_listed);
        }
        let drops = held.stashes.keys().map(|id| (id.clone(), self.stashes[id].drops)).collect();
        Intent::Push { held, drops, named, is_first_release }
    }

    pub fn begin_drop(&mut self, id: String) -> Intent {
        let stash = self.stash(&id);
        stash.drops.begun += 1;
        stash.is_listed.take_if(|is_listed| *is_listed);
        stash.tags.clear();
        Intent::Drop { named_pushes: stash.named_pushes, id }
    }

    pub fn judge(&mut self, intent: Intent, outcome: Outcome, has_met_fault: bool) -> Verdict {
        const KNOWN: &str = "the intent says which command ran";
        let complete = |transfer: Transfer| match transfer.failed.first() {
            Some(failure) => Err(ToolError::new(&failure.error)),
            None => Ok(transfer),
        };
        let failure = match &intent {
            Intent::Push { .. } => outcome
                .of::<Push>()
                .expect(KNOWN)
                .and_then(complete)
                .map(|pushed| self.pushed(&intent, &pushed))
                .err(),
            Intent::Pull => outcome.of::<Pull>().expect(KNOWN).and_then(complete).err(),
            Intent::Vacuum { .. } => outcome.of::<VacuumRemote>().expect(KNOWN).err(),
            Intent::Drop { id, named_pushes } => {
                let (dropped, stash) = (outcome.of::<DropRemote>().expect(KNOWN), self.stash(id));
                if dropped.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::NotFound) {
                    stash.drops.acknowledged += 1;
                }
                if dropped.is_ok() && stash.named_pushes.were_quiet_since(*named_pushes) {
                    stash.is_listed = Some(false);
                }
                dropped.err()
            }
            Intent::Read { text, removed_packs } => match outcome.of::<CasRead>().expect(KNOWN) {
                Ok(excerpt) => {
                    require!(
                        RightBytes,
                        json!(excerpt)["lines"][0]["text"] == *text,
                        "{excerpt:?} is not {text}"
                    );
                    None
                }
                Err(error) if error.kind() == ErrorKind::Damaged && self.removed_packs > *removed_packs => {
                    None
                }
                Err(error) => Some(error),
            },
        };
        match failure {
            // The remote or the stash may not be there yet, and vacuums may keep getting in the way.
            Some(error)
                if !has_met_fault && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) =>
            {
                Err(Check::FailureIsExplained.fails(format!("{intent:?}: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn pushed(&mut self, intent: &Intent, transfer: &Transfer) {
        let Intent::Push { held, drops, named, is_first_release } = intent else { return };
        if let Some(id) = named {
            self.stash(id).named_pushes.acknowledged += 1;
        }
        self.revisions.extend(held.revisions.clone());
        for (id, tags) in &held.stashes {
            let stash = self.stash(id);
            let was_dropped = transfer.dropped_there.iter().any(|dropped| dropped.as_str() == id)
                || *is_first_release && stash.drops.begun > 0;
            if !was_dropped && stash.drops.were_quiet_since(drops[id]) {
                stash.is_listed = Some(true);
                stash.tags.extend(tags.iter().cloned());
            }
        }
    }
}
