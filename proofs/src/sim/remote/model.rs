//! What the remote must list, going by what the commands have acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use cairn::internal::SimulatedDisk;
use cairn_core::{
    Outcome, ToolError,
    internal::{CasRead, DropRemote, ErrorKind, Pull, Push, Transfer, VacuumRemote},
};
use serde_json::json;

use super::link::{Process, outage};
use crate::{
    rig::Tree,
    sim::{Check, Verdict, layout::find_record, violation::require},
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
    Push { held: Held, drops: BTreeMap<String, Attempts>, named: Option<String> },
    Pull,
    Drop { id: String, named_pushes: Attempts },
    Vacuum,
    Read { id: String, text: String, removed_packs: usize },
}

/// What the remote was sure to have at one moment.
pub struct Certain {
    exists: bool,
    /// The stashes that it listed, each with its drops until then.
    listed: BTreeMap<String, Attempts>,
}

#[derive(Default)]
pub struct Model {
    /// Whether the remote is sure to have been made.
    pub exists: bool,
    pub stashes: BTreeMap<String, Stash>,
    pub revisions: BTreeMap<String, String>,
    pub removed_packs: usize,
}

impl Model {
    fn stash(&mut self, id: &str) -> &mut Stash {
        self.stashes.get_mut(id).expect("each save is noted")
    }

    pub fn certain(&self) -> Certain {
        let listed = self.stashes.iter().filter(|(_, stash)| stash.is_listed == Some(true));
        Certain { exists: self.exists, listed: listed.map(|(id, stash)| (id.clone(), stash.drops)).collect() }
    }

    /// Whether a stash was listed then, and no more than so many drops of it have begun since.
    fn has_stayed(&self, then: &Certain, id: &str, own_drops: usize) -> bool {
        then.listed.get(id).is_some_and(|drops| self.stashes[id].drops.begun == drops.begun + own_drops)
    }

    pub fn begin_push(&mut self, held: Held, named: Option<String>) -> Intent {
        if let Some(stash) = named.as_deref().map(|id| self.stash(id)) {
            stash.named_pushes.begun += 1;
            stash.is_listed.take_if(|is_listed| !*is_listed);
        }
        let drops = held.stashes.keys().map(|id| (id.clone(), self.stashes[id].drops)).collect();
        Intent::Push { held, drops, named }
    }

    pub fn begin_drop(&mut self, id: String) -> Intent {
        let stash = self.stash(&id);
        stash.drops.begun += 1;
        stash.is_listed.take_if(|is_listed| *is_listed);
        stash.tags.clear();
        Intent::Drop { named_pushes: stash.named_pushes, id }
    }

    /// `store` is that of the process.
    pub fn judge(&mut self, process: &Process, outcome: Outcome, store: &SimulatedDisk) -> Verdict {
        const KNOWN: &str = "the intent says which command ran";
        let failure = match &process.intent {
            Intent::Push { held, drops, named } => match whole(outcome.of::<Push>().expect(KNOWN)) {
                Ok(transfer) => return self.pushed(held, drops, named.as_deref(), &transfer),
                Err(error) => Some(error),
            },
            Intent::Pull => match whole(outcome.of::<Pull>().expect(KNOWN)) {
                Ok(_) => return self.pulled(&process.certain, store),
                Err(error) => Some(error),
            },
            Intent::Vacuum => outcome.of::<VacuumRemote>().expect(KNOWN).err(),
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
            Intent::Read { text, .. } => {
                let read = outcome.of::<CasRead>().expect(KNOWN);
                if let Ok(excerpt) = &read {
                    require!(
                        RightBytes,
                        json!(excerpt)["lines"][0]["text"] == *text,
                        "{excerpt:?} is not {text}"
                    );
                }
                read.err()
            }
        };
        match failure {
            Some(error) if !self.explains(process, &error) => {
                Err(Check::FailureIsExplained.fails(format!("{:?}: {error}", process.intent)))
            }
            _ => Ok(()),
        }
    }

    fn explains(&self, process: &Process, error: &ToolError) -> bool {
        if process.has_met_fault && error.to_string().contains(&outage().to_string()) {
            return true;
        }
        match (&process.intent, error.kind()) {
            (Intent::Pull | Intent::Vacuum, ErrorKind::NotFound) => !process.certain.exists,
            (Intent::Drop { id, .. }, ErrorKind::NotFound) => !self.has_stayed(&process.certain, id, 1),
            (Intent::Read { id, .. }, ErrorKind::NotFound) => !self.has_stayed(&process.certain, id, 0),
            // A read in place that a vacuum overtakes must be tried again.
            (Intent::Read { removed_packs, .. }, ErrorKind::Damaged) => self.removed_packs > *removed_packs,
            _ => false,
        }
    }

    fn pulled(&self, then: &Certain, store: &SimulatedDisk) -> Verdict {
        for id in then.listed.keys().filter(|id| self.has_stayed(then, id, 0)) {
            require!(AcknowledgedLasts, find_record(store, "stashes", id).is_some(), "a pull left out {id}");
        }
        Ok(())
    }

    fn pushed(
        &mut self,
        held: &Held,
        drops: &BTreeMap<String, Attempts>,
        named: Option<&str>,
        transfer: &Transfer,
    ) -> Verdict {
        if let Some(id) = named {
            self.stash(id).named_pushes.acknowledged += 1;
        }
        self.exists = true;
        self.revisions.extend(held.revisions.clone());
        for (id, tags) in &held.stashes {
            let stash = self.stash(id);
            if transfer.dropped_there.iter().any(|dropped| dropped.as_str() == id) {
                let may_be_left_out = stash.drops.begun > 0 && named.is_none();
                require!(FailureIsExplained, may_be_left_out, "a push left out {id} as dropped");
            } else if stash.drops.were_quiet_since(drops[id]) {
                stash.is_listed = Some(true);
                stash.tags.extend(tags.iter().cloned());
            }
        }
        Ok(())
    }
}

/// A transfer that has left out anything counts as a failure.
pub fn whole(outcome: Result<Transfer, ToolError>) -> Result<Transfer, ToolError> {
    let transfer = outcome?;
    match transfer.failed.first() {
        Some(failure) => Err(ToolError::new(&failure.error)),
        None => Ok(transfer),
    }
}
