//! Which turn may get a change, and which marks a turn may bear.

use std::collections::{BTreeMap, BTreeSet};

use cairn_core::internal::{Flaw, TurnKind};

use super::{
    history::History,
    job::{Job, Played},
    record::Heading,
};
use crate::{
    client::Event,
    sim::{Verdict, process::HOOK_PATIENCE, violation::require},
};

#[derive(Default)]
pub struct Attribution {
    /// The conversations that are between a prompt and the end of its turn.
    at_work: BTreeSet<&'static str>,
    last_prompts: BTreeMap<&'static str, &'static str>,
    ended_turns: BTreeSet<u64>,
    /// The marks for which the history has had a cause so far.
    possible_flaws: BTreeSet<Flaw>,
    may_overlap: bool,
}

impl Attribution {
    /// Notes what in a round can give a turn a mark.
    pub fn note_causes(&mut self, played: &Played) {
        let mut authors = self.at_work.clone();
        for run in &played.runs {
            match run.job {
                Job::Hook(conversation, event) => {
                    authors.insert(conversation);
                    match (event, self.at_work.contains(conversation)) {
                        // The same prompt again may count as the same turn, and the person's edits then fall within it.
                        (Event::Prompt(prompt), true) => {
                            self.may_overlap |= self.last_prompts.get(conversation) == Some(&prompt);
                        }
                        (Event::Prompt(_), false) | (_, true) => {}
                        (_, false) => _ = self.possible_flaws.insert(Flaw::StartNotCaptured),
                    }
                }
                Job::Undo(..) => _ = authors.insert("the person"),
                Job::Vacuum | Job::Upkeep => {}
            }
        }
        self.may_overlap |= authors.len() > 1;
        if played.may_leave_a_failed_hook() {
            self.possible_flaws.extend([Flaw::StartNotCaptured, Flaw::Missed]);
            self.may_overlap = true;
        }
        if played.took > HOOK_PATIENCE {
            self.possible_flaws.extend([Flaw::StartNotCaptured, Flaw::Late]);
        }
    }

    /// When all its turns have expired, a timeline forgets its conversations too.
    pub fn note_emptied(&mut self) {
        self.possible_flaws.insert(Flaw::StartNotCaptured);
    }

    /// Notes the turns that a round has ended.
    pub fn note_endings(&mut self, played: &Played, acknowledged: &History) {
        for run in &played.runs {
            let Job::Hook(conversation, event) = run.job else { continue };
            if let Event::Prompt(prompt) = event {
                self.last_prompts.insert(conversation, prompt);
            }
            if matches!(event, Event::Stop) {
                self.at_work.remove(conversation);
            } else {
                self.at_work.insert(conversation);
            }
            if run.has_succeeded() && matches!(event, Event::Prompt(_) | Event::Stop) {
                let headings = acknowledged.turns.values().map(|turn| &turn.heading);
                let own = headings.filter(|heading| heading.conversation.as_deref() == Some(conversation));
                self.ended_turns.extend(own.map(|heading| heading.number));
            }
        }
        self.ended_turns.extend(acknowledged.turns.values().filter_map(|turn| turn.heading.takes_back()));
    }

    pub fn check_marks(&self, heading: &Heading) -> Verdict {
        let has_cause =
            heading.flaws.is_subset(&self.possible_flaws) && (self.may_overlap || !heading.overlaps);
        require!(WarningIsExplained, has_cause, "nothing has happened to mark {heading:?}");
        Ok(())
    }

    /// For a turn that has got a step in this round.
    pub fn check_step(&self, played: &Played, heading: &Heading) -> Verdict {
        let may_have_reported = |job: Job| match (job, heading.kind) {
            (Job::Hook(_, Event::Prompt(_) | Event::Stop), TurnKind::Outside) => true,
            (Job::Hook(conversation, Event::Edit(_) | Event::Shell | Event::Stop), TurnKind::Agent) => {
                heading.conversation.as_deref() == Some(conversation)
            }
            (Job::Undo(..), TurnKind::Outside | TurnKind::Undo) => true,
            _ => false,
        };
        let is_right = played.runs.iter().any(|run| may_have_reported(run.job))
            && !self.ended_turns.contains(&heading.number);
        require!(TurnIsRight, is_right, "{played:?} gave a step to {heading:?}");
        Ok(())
    }
}
