//! Which turn may get a step, and which marks a turn may bear.

use std::collections::BTreeSet;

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
pub struct Marks {
    /// The conversations that are between a prompt and the end of its turn.
    at_work: BTreeSet<&'static str>,
    ended_turns: BTreeSet<u64>,
    /// The marks for which the history has had a cause so far.
    possible_flaws: BTreeSet<Flaw>,
}

impl Marks {
    /// Notes what in a round can give a turn a mark.
    pub fn note_causes(&mut self, played: &Played) {
        for run in &played.runs {
            if let Job::Hook(conversation, event, _) = run.job
                && !matches!(event, Event::Prompt(_) | Event::Stop)
                && !self.at_work.contains(conversation)
            {
                self.possible_flaws.insert(Flaw::StartNotCaptured);
            }
        }
        if played.may_leave_a_failed_hook() {
            self.possible_flaws.extend([Flaw::StartNotCaptured, Flaw::Missed]);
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
            let Job::Hook(conversation, event, _) = run.job else { continue };
            if !matches!(event, Event::Stop) {
                self.at_work.insert(conversation);
                continue;
            }
            self.at_work.remove(conversation);
            if run.has_succeeded() {
                let headings = acknowledged.turns.values().map(|turn| &turn.heading);
                let own = headings.filter(|heading| heading.conversation.as_deref() == Some(conversation));
                self.ended_turns.extend(own.map(|heading| heading.number));
            }
        }
        self.ended_turns.extend(acknowledged.turns.values().filter_map(|turn| turn.heading.takes_back()));
    }

    pub fn check_marks(&self, heading: &Heading) -> Verdict {
        let has_cause = heading.flaws.is_subset(&self.possible_flaws);
        require!(WarningIsExplained, has_cause, "nothing has happened to mark {heading:?}");
        Ok(())
    }

    /// For a turn that has got a step in this round. The person's goes on until another turn begins.
    pub fn check_step(&self, played: &Played, heading: &Heading) -> Verdict {
        let is_right = match heading.kind {
            TurnKind::Agent => !self.ended_turns.contains(&heading.number),
            TurnKind::Undo => matches!(played.runs[0].job, Job::Undo(..)),
            TurnKind::Outside => true,
            TurnKind::Manual => false,
        };
        require!(TurnIsRight, is_right, "{played:?} gave a step to {heading:?}");
        Ok(())
    }
}
