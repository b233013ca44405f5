//! Taking turns, steps and text out of a timeline.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use super::{Kind, Result, Step, Timeline, Turn, label};
use crate::store::pack::{PackWriter, Sink};

/// What goes from one timeline, by number.
#[derive(Default)]
pub struct Erasure {
    /// Those whose checkpoints go.
    pub turns: BTreeSet<u64>,
    pub steps: BTreeSet<(u64, u64)>,
    /// The turns whose prompt, commands and reply go.
    pub texts: BTreeSet<u64>,
}

impl Erasure {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty() && self.steps.is_empty() && self.texts.is_empty()
    }

    fn revise_steps(&self, steps: &mut Vec<Step>) {
        steps.retain(|step| {
            !self.turns.contains(&step.turn) && !self.steps.contains(&(step.turn, step.number))
        });
        for step in steps.iter_mut().filter(|step| self.texts.contains(&step.turn)) {
            step.command.clear();
        }
    }
}

/// The turns whose text goes. Later labels may quote them: that of an undo, of a prompt such as "yes", and of a turn
/// that went on after an undo.
#[derive(Default)]
struct Quoted {
    labels: BTreeSet<String>,
    /// Each with the first of its turns that goes.
    conversations: BTreeMap<String, u64>,
}

impl Quoted {
    fn add(&mut self, turn: &Turn) {
        self.labels.insert(turn.label.clone());
        if let Some(conversation) = turn.conversation.clone() {
            self.conversations.entry(conversation).or_insert(turn.number);
        }
    }

    fn unquote(&self, conversation: &str, turn: u64, label: &mut String) {
        if self.conversations.get(conversation).is_some_and(|first| *first <= turn) {
            let kept = if self.labels.contains(label) { 0 } else { label::own_words(label).len() };
            label.truncate(kept);
        }
    }

    fn relabel(&self, turn: &mut Turn) {
        match (turn.kind, turn.label.split_once(": "), &turn.conversation) {
            (Kind::Undo, Some((what, quote)), _) if self.labels.contains(quote) => {
                turn.label.truncate(what.len())
            }
            (Kind::Agent, _, Some(conversation)) => self.unquote(conversation, turn.number, &mut turn.label),
            _ => {}
        }
    }
}

impl Timeline {
    /// Returns whether any of it was there.
    pub async fn erase(&mut self, writer: &mut PackWriter<'_>, erasure: &Erasure) -> Result<bool> {
        let (journal, mut expired) = (self.journal.clone(), Vec::new());
        if !erasure.texts.is_empty() {
            self.erase_text(writer, &erasure.texts).await?;
        }
        let take_out = |turns: &mut Vec<Turn>| {
            expired.extend(turns.extract_if(.., |turn| erasure.turns.contains(&turn.number)))
        };
        let has_fewer_turns = self.turns.revise(writer, take_out).await?;
        let has_other_steps = self.steps.revise(writer, |steps| erasure.revise_steps(steps)).await?;
        expired.retain(|turn| !erasure.texts.contains(&turn.number));
        self.journal.keep_turns(writer, expired).await?;
        Ok(has_fewer_turns || has_other_steps || journal != self.journal)
    }

    async fn erase_text(&mut self, writer: &mut PackWriter<'_>, numbers: &BTreeSet<u64>) -> Result<()> {
        let range = numbers.first().copied().unwrap_or(0)..=numbers.last().copied().unwrap_or(0);
        let (expired, mut quoted) =
            (self.journal.open(writer.packs()).await?.expired_turns(range).await?, Quoted::default());
        for turn in expired.iter().filter(|turn| numbers.contains(&turn.number)) {
            quoted.add(turn);
        }
        let relabel = |turns: &mut Vec<Turn>| {
            for turn in turns {
                if turn.kind == Kind::Agent && numbers.contains(&turn.number) {
                    quoted.add(turn);
                    turn.label.clear();
                } else {
                    quoted.relabel(turn);
                }
            }
        };
        self.turns.revise(writer, relabel).await?;
        for conversation in &mut self.conversations {
            quoted.unquote(&conversation.id, u64::MAX, &mut conversation.label);
        }
        self.journal.erase(writer, numbers, |turn| quoted.relabel(turn)).await
    }
}
