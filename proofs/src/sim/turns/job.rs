//! The jobs of a story's rounds, and the checkpoints that they are seen to take.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use cairn_core::{effect::Place, internal::Upkeep};
use serde_json::json;

use super::{
    history::Aim,
    inspector::Inspector,
    record::{is_record, record_bytes},
};
use crate::{
    client::Event as HookEvent,
    sim::{
        Verdict,
        process::Call,
        round::{self, Play},
        sabotage::is_attempt,
        shipped::{Launch, Program, WORK},
        surroundings::Surroundings,
    },
};

pub type Played = round::Played<Job>;
pub type Run = round::Run<Job>;

#[derive(Clone, Copy, Debug)]
pub enum Job {
    /// Of this conversation, and with this id if it is about a tool call.
    Hook(&'static str, HookEvent<'static>, u32),
    /// It takes back uncertain changes too.
    Undo(Aim, Program),
    Vacuum,
    Upkeep,
}

/// The timeline's record, as a process has written it.
pub struct Commit {
    pub record: Vec<u8>,
    /// What its latest checkpoint lacks.
    pub skipped: BTreeSet<String>,
    /// A copy of the disk, as it was then.
    pub around: Arc<Surroundings>,
}

#[derive(Default)]
pub struct Notes {
    pub commits: Vec<Commit>,
    /// How many there were when a hook or an undo last succeeded.
    pub acknowledged_commits: Option<usize>,
    pub has_announced: bool,
}

impl Play for Job {
    type Notes = Notes;

    fn upkeep() -> Self {
        Self::Upkeep
    }

    fn call(&self, now: i64) -> (Call, Launch) {
        let (call, program) = match *self {
            Self::Hook(conversation, event, id) => {
                let mut payload = event.payload(conversation, Path::new(WORK));
                payload["tool_use_id"] = id.to_string().into();
                (Call::hook(&payload, WORK, now), Program::Command)
            }
            Self::Undo(aim, program) => {
                let arguments = match aim {
                    Aim::LastTurn => json!({ "project": WORK, "all": true }),
                    Aim::Turn(turn) => json!({ "project": WORK, "all": true, "turn": turn }),
                    Aim::Redo => json!({ "project": WORK, "redo": true }),
                };
                (Call::Tool("timeline_undo", arguments), program)
            }
            Self::Vacuum => (Call::Tool("fcheap_vacuum", json!({})), Program::Command),
            Self::Upkeep => (Call::command(Upkeep), Program::Upkeep),
        };
        (call, program.into())
    }

    fn note_success(&self, notes: &mut Notes) {
        if matches!(self, Self::Hook(..) | Self::Undo(..)) {
            notes.acknowledged_commits = Some(notes.commits.len());
        }
    }

    fn note_replacement(played: &mut Played, around: &Surroundings, place: &Place) -> Verdict {
        played.notes.has_announced |= is_attempt(place);
        if is_record(place) {
            // A second try may get past an I/O error, so only the checkpoint can tell whether it did.
            let may_skip = !played.struck().is_empty();
            let skipped = if may_skip { Inspector::of(around).skipped()? } else { BTreeSet::new() };
            played.notes.commits.push(Commit {
                record: record_bytes(&*around.disk),
                skipped,
                around: around.fork(),
            });
        }
        Ok(())
    }
}

impl Played {
    /// The project's paths at which any process has met an I/O error.
    pub fn struck(&self) -> BTreeSet<String> {
        self.runs.iter().flat_map(|run| run.troubles.struck_in("")).collect()
    }

    pub fn named_file(&self) -> Option<&'static str> {
        match self.runs[0].job {
            Job::Hook(_, HookEvent::Edit(path), _) => Some(path),
            _ => None,
        }
    }

    /// One that has succeeded looks the same if its announcement could not be removed, or is back after a power failure.
    pub fn may_leave_a_failed_hook(&self) -> bool {
        let may_fail = |run: &Run| !run.has_succeeded() || run.troubles.has_fault();
        self.has_lost_power || self.runs.iter().any(|run| matches!(run.job, Job::Hook(..)) && may_fail(run))
    }
}
