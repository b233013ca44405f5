//! Entering the words of one hook's report into the journal.

use alloc::string::String;

use super::{
    News,
    pruned::CUT,
    recording::{Recording, Role},
    tool::{Input, ToolUse},
    transcript::Answer,
};
use crate::{
    content::secrets::Scanner,
    engine::limits::COMMAND_BYTES,
    store::pack::Packs,
    timeline::{
        Recorder, Result,
        call::{Call, ToolStart, without_content},
        conversation::Conversation,
        journal::Part,
        label,
    },
};

impl Recording<'_> {
    /// With it comes the turn that the prompt answers.
    pub(super) async fn label_of(&self, recorder: &Recorder, prompt: &str) -> (String, Option<u64>) {
        if !self.cx.tuning().keeps_conversations {
            return (String::new(), None);
        }
        let own = label::of(self.cx, prompt);
        if !label::may_answer(&own) {
            return (own, None);
        }
        self.label_of_answer(recorder, &own).await.ok().flatten().unwrap_or((own, None))
    }

    async fn label_of_answer(
        &self,
        recorder: &Recorder,
        prompt: &str,
    ) -> Result<Option<(String, Option<u64>)>> {
        let (timeline, speaker) = (recorder.timeline(), &self.report.speaker);
        let (earlier, reply) = match timeline.conversation_of(speaker).filter(|own| !own.label.is_empty()) {
            Some(own) if own.absorbs(speaker, &own.label) && label::split(&own.label).0 == prompt => {
                return Ok(Some((own.label.clone(), None)));
            }
            Some(own @ Conversation { turn: Some(turn), .. }) => (
                Some(own),
                timeline.journal.open(&Packs::open(self.cx).await?).await?.text(*turn).await?.reply,
            ),
            None if label::is_resuming(prompt) => {
                (timeline.conversations.iter().rfind(|other| !other.label.is_empty()), String::new())
            }
            own => (own, String::new()),
        };
        Ok(earlier
            .and_then(|earlier| Some((label::of_answer(prompt, &earlier.label, &reply)?, earlier.turn))))
    }

    /// Call it once the report is in the log. `ended` is the call that it has ended.
    pub(super) fn keep_text(&self, recorder: &mut Recorder, ended: Option<&Call>) {
        if !self.cx.tuning().keeps_conversations || self.role == Role::OtherProject {
            return;
        }
        match (&self.report.news, ended) {
            (News::Prompt(prompt), _) => {
                if let Some(turn) = self.own_turn(recorder) {
                    recorder.journal().add(turn, Part::Prompt, self.masked(prompt));
                }
            }
            (News::ToolEnd(ToolUse { input: Input::Command { line, .. }, .. }), Some(call)) => {
                if let Some(turn) = call.turn {
                    recorder.journal().add(turn, Part::Command, self.command(line, &call.start));
                }
            }
            (News::Reply | News::TurnEnd(_), _) => {
                let Some(turn) = self.own_turn(recorder) else { return };
                let Answer { reply, model, .. } = &self.report.answer;
                recorder.journal().add(turn, Part::Reply, self.masked(reply.as_deref().unwrap_or_default()));
                recorder.journal().add(turn, Part::Model, model.clone().unwrap_or_default());
            }
            _ => {}
        }
    }

    /// `None` for a subagent, whose prompts and replies are not the person's conversation.
    fn own_turn(&self, recorder: &Recorder) -> Option<u64> {
        let (timeline, speaker) = (recorder.timeline(), &self.report.speaker);
        timeline.conversation_of(speaker).filter(|it| !it.has_subagent(speaker))?.turn
    }

    fn masked(&self, text: &str) -> String {
        match text.trim() {
            "" => String::new(),
            text => Scanner::shared(self.cx).mask(text).replace(CUT, "…"),
        }
    }

    /// Of a command that may hold the content of a private file, the step has kept less, and so does this.
    fn command(&self, line: &str, start: &ToolStart) -> String {
        if start.command != ToolStart::label(self.cx, line) {
            return start.command.clone();
        }
        let mut command = Scanner::shared(self.cx).mask_command(without_content(line).trim());
        if command.len() > COMMAND_BYTES {
            command.replace_range(command.floor_char_boundary(COMMAND_BYTES).., "…");
        }
        command
    }
}
