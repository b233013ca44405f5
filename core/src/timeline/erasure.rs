//! Taking turns, steps and text out of a timeline.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use super::{Kind, Result, Step, Timeline, Turn, label};
use crate::store::pack::PackWriter;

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

/// Takes the text of some turns out of the labels, oldest first. A later label may quote it: that of an undo, of a prompt
/// such as "yes", and of a turn that went on after an undo.
struct Unquoter<'a> {
    turns: &'a BTreeSet<u64>,
    /// What has been taken out so far, each with its conversation.
    gone: BTreeSet<(String, Option<String>)>,
}

impl Unquoter<'_> {
    /// A quote may have been cut.
    fn is_gone(&self, quote: &str) -> bool {
        let next = self.gone.range((quote.into(), None)..).next();
        next.is_some_and(|(gone, _)| gone.starts_with(quote))
    }

    fn cut(&mut self, label: &mut String, conversation: &Option<String>, kept: usize) {
        let quotes = [Some(label.as_str()), label::split(label).1].into_iter().flatten();
        self.gone.extend(quotes.map(|quote| (quote.into(), conversation.clone())));
        label.truncate(kept);
    }

    fn unquote(&mut self, label: &mut String, conversation: &Option<String>, answers: Option<u64>) {
        let is_answered = answers.is_some_and(|turn| self.turns.contains(&turn));
        let kept = match label::split(label) {
            (own, Some(subject)) if is_answered || self.is_gone(subject) => own.len(),
            (own, None) if self.gone.contains(&(own.into(), conversation.clone())) => 0,
            _ => return,
        };
        self.cut(label, conversation, kept);
    }

    fn relabel(&mut self, Turn { number, kind, label, conversation, answers, .. }: &mut Turn) {
        match (*kind, label.split_once(": ")) {
            (Kind::Agent, _) if self.turns.contains(number) => self.cut(label, conversation, 0),
            (Kind::Agent, _) => self.unquote(label, conversation, *answers),
            (Kind::Undo, Some((what, quote))) if self.is_gone(quote) => label.truncate(what.len()),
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

    async fn erase_text(&mut self, writer: &mut PackWriter<'_>, turns: &BTreeSet<u64>) -> Result<()> {
        let mut unquoter = Unquoter { turns, gone: BTreeSet::new() };
        self.journal.erase(writer, turns, |turn| unquoter.relabel(turn)).await?;
        self.turns.revise(writer, |page| page.iter_mut().for_each(|turn| unquoter.relabel(turn))).await?;
        for conversation in &mut self.conversations {
            if conversation.turn.is_some_and(|turn| turns.contains(&turn)) {
                conversation.label.clear();
            }
            unquoter.unquote(&mut conversation.label, &Some(conversation.id.clone()), None);
        }
        Ok(())
    }
}
