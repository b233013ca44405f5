//! A person and several conversations write files at once. The undo of each turn is held to who really wrote what.

use std::{collections::BTreeSet, sync::Arc};

use cairn_core::internal::Upkeep;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    Check, Sabotage, Verdict,
    directory::{Directory, Editor},
    files::{Entry, Files, changed_paths, read_files},
    process::Call,
    round::{CALM, Play, Round},
    shipped::{Launch, Program, Stress, WORK},
    surroundings::{SECOND, Surroundings},
    violation::require,
};
use crate::client::{items, text};

const FILES: usize = 24;

#[derive(Clone, Debug)]
enum Job {
    Hook(Value),
    Tool(&'static str, Value),
    Upkeep,
}

impl Play for Job {
    type Notes = ();

    fn upkeep() -> Self {
        Self::Upkeep
    }

    fn call(&self, now: i64) -> (Call, Launch) {
        match self {
            Self::Hook(payload) => (Call::hook(payload, WORK, now), Program::Command.into()),
            Self::Tool(tool, arguments) => (Call::Tool(tool, arguments.clone()), Program::FullServer.into()),
            Self::Upkeep => (Call::command(Upkeep), Program::Upkeep.into()),
        }
    }
}

/// How a tool call shows that a change is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tool {
    /// Its payload has the content.
    Write,
    /// Its command has the file as a target.
    Plain,
    /// Its output says that it wrote the file.
    Telling,
    /// It is over before anyone else does anything.
    Brief,
    Silent,
    /// It writes after it has returned.
    Background,
}

impl Tool {
    const ALL: [Self; 6] =
        [Self::Write, Self::Plain, Self::Telling, Self::Brief, Self::Silent, Self::Background];
}

struct ToolCall {
    tool: Tool,
    /// What both its hooks say of it.
    fields: Value,
    path: String,
    /// `None` if it deletes the file.
    content: Option<String>,
    turn: usize,
    has_written: bool,
    /// In the day's time.
    began_at: i64,
}

#[derive(Default)]
struct Conversation {
    turn: Option<usize>,
    running: Option<ToolCall>,
    background: Vec<ToolCall>,
}

/// What a turn really did.
#[derive(Debug, Default)]
struct Truth {
    written: BTreeSet<String>,
    /// Those that nothing shows to be its own.
    doubtful: BTreeSet<String>,
    /// Whether it ran a command that could have written anything.
    is_opaque: bool,
}

struct Day {
    around: Arc<Surroundings>,
    random: Rng,
    project: Directory,
    /// Each path is written once, so that it has one author.
    unwritten: Vec<String>,
    conversations: Vec<Conversation>,
    turns: Vec<Truth>,
    now: i64,
}

pub fn simulate_whose(seed: u64, sabotage: Sabotage) -> Verdict {
    let (around, mut random) = (Surroundings::new(seed, sabotage), Rng::with_seed(seed));
    let mut unwritten = Vec::from_iter((0..FILES).map(|number| format!("d{}/f{number}.txt", number % 5)));
    random.shuffle(&mut unwritten);
    let mut project = Directory::new(String::new());
    let mut first = project.read(&around.disk);
    first
        .extend(unwritten.iter().step_by(2).map(|path| (path.clone(), Entry::File(format!("old {path}\n")))));
    project.write(&around.disk, first.clone(), Editor::InPlace);
    let conversations = Vec::from_iter((0..random.usize(1..=3)).map(|_| Conversation::default()));
    let mut day = Day { around, random, project, unwritten, conversations, turns: Vec::new(), now: 0 };
    for _ in 0..day.random.usize(10..=FILES) {
        let pause = day.random.i64(2 * SECOND..5 * SECOND);
        day.around.pass_time(pause, 0);
        day.now += pause;
        match day.random.usize(..=day.conversations.len()).checked_sub(1) {
            Some(speaker) => day.go_on(speaker)?,
            None => {
                let (path, content) = day.next_change();
                day.write(&path, content);
            }
        }
    }
    for speaker in 0..day.conversations.len() {
        day.around.pass_time(2 * SECOND, 0);
        day.hook(speaker, "Stop", json!({}))?;
    }
    let timeline = day.ask(&day.around.clone(), "timeline_list", json!({ "limit": 100 }))?;
    (0..day.turns.len()).try_for_each(|turn| day.check(turn, &timeline, &first))
}

impl Day {
    fn next_change(&mut self) -> (String, Option<String>) {
        let path = self.unwritten.pop().expect("there is a path for each event");
        let deletes = self.project.files.contains_key(&path) && self.random.u8(..3) == 0;
        let content = if deletes { None } else { Some(format!("new {path}\n")) };
        (path, content)
    }

    fn write(&mut self, path: &str, content: Option<String>) {
        let mut files = self.project.files.clone();
        match content {
            Some(content) => files.insert(path.into(), Entry::File(content)),
            None => files.remove(path),
        };
        self.project.write(&self.around.disk, files, Editor::ByRename);
    }

    fn play(&mut self, around: &Arc<Surroundings>, jobs: &[Job]) -> Verdict<Value> {
        let mut played = Round::new(around, Stress::default(), &mut self.random).play(jobs, &CALM)?;
        let reply = played.runs.swap_remove(0).reply.expect("nothing kills a process in a calm");
        reply.map_err(|failure| Check::FailureIsExplained.fails(format!("{jobs:?}: {failure:?}")))
    }

    fn ask(&mut self, around: &Arc<Surroundings>, tool: &'static str, arguments: Value) -> Verdict<Value> {
        self.play(around, &[Job::Tool(tool, arguments)])
    }

    /// Sometimes it fires twice, as when it is registered in two places.
    fn hook(&mut self, speaker: usize, event: &str, mut payload: Value) -> Verdict {
        payload["hook_event_name"] = event.into();
        (payload["session_id"], payload["cwd"]) = (format!("agent {speaker}").into(), WORK.into());
        let jobs = vec![Job::Hook(payload); 1 + usize::from(self.random.u8(..5) == 0)];
        self.play(&self.around.clone(), &jobs).map(drop)
    }

    fn go_on(&mut self, speaker: usize) -> Verdict {
        let conversation = &mut self.conversations[speaker];
        if self.random.u8(..3) == 0
            && let Some(mut call) = conversation.background.pop()
        {
            self.carry_out(&mut call);
            return Ok(());
        }
        match (conversation.turn, conversation.running.take()) {
            (None, _) => self.prompt(speaker),
            (Some(_), Some(mut call)) if !call.has_written => {
                self.carry_out(&mut call);
                self.conversations[speaker].running = Some(call);
                Ok(())
            }
            // After Esc, neither the tool nor the turn reports its end.
            (Some(_), Some(_)) if self.random.u8(..4) == 0 => self.prompt(speaker),
            (Some(_), Some(call)) => self.end(speaker, &call),
            (Some(_), None) if self.random.u8(..4) == 0 => {
                conversation.turn = None;
                self.hook(speaker, "Stop", json!({}))
            }
            (Some(turn), None) => self.begin(speaker, turn),
        }
    }

    fn prompt(&mut self, speaker: usize) -> Verdict {
        let turn = *self.conversations[speaker].turn.insert(self.turns.len());
        self.turns.push(Truth::default());
        self.hook(speaker, "UserPromptSubmit", json!({ "prompt": format!("turn {turn}") }))
    }

    fn begin(&mut self, speaker: usize, turn: usize) -> Verdict {
        let (path, content) = self.next_change();
        let tool = match Tool::ALL[self.random.usize(..Tool::ALL.len())] {
            Tool::Write if content.is_none() => Tool::Plain,
            tool => tool,
        };
        let (name, input) = match (tool, &content) {
            (Tool::Write, _) => {
                ("Write", json!({ "file_path": format!("{WORK}/{path}"), "content": content }))
            }
            (Tool::Plain, None) => ("Bash", json!({ "command": format!("rm {path}") })),
            (Tool::Plain, Some(_)) => ("Bash", json!({ "command": format!("echo new > {path}") })),
            _ => ("Bash", json!({ "command": "./build", "run_in_background": tool == Tool::Background })),
        };
        self.turns[turn].is_opaque |= !matches!(tool, Tool::Write | Tool::Plain);
        let fields = json!({ "tool_name": name, "tool_input": input, "tool_use_id": path });
        self.hook(speaker, "PreToolUse", fields.clone())?;
        let mut call = ToolCall { tool, fields, path, content, turn, has_written: false, began_at: self.now };
        match tool {
            Tool::Brief => {
                self.carry_out(&mut call);
                self.end(speaker, &call)?;
            }
            Tool::Background => {
                self.end(speaker, &call)?;
                self.conversations[speaker].background.push(call);
            }
            _ => self.conversations[speaker].running = Some(call),
        }
        Ok(())
    }

    fn carry_out(&mut self, call: &mut ToolCall) {
        self.write(&call.path, call.content.clone());
        call.has_written = true;
        let truth = &mut self.turns[call.turn];
        truth.written.insert(call.path.clone());
        // Until it reports its end, a command that is this late may have been refused.
        let is_late = self.now - call.began_at > 9 * SECOND;
        if call.tool != Tool::Write && (call.tool != Tool::Plain || is_late) {
            truth.doubtful.insert(call.path.clone());
        }
    }

    /// Only its end shows how long a command took, and what it printed.
    fn end(&mut self, speaker: usize, call: &ToolCall) -> Verdict {
        let (mut fields, verb) =
            (call.fields.clone(), if call.content.is_some() { "wrote" } else { "deleted" });
        let output = if call.tool == Tool::Telling { format!("{verb} {}", call.path) } else { String::new() };
        fields["tool_response"] = json!({ "stdout": output });
        if matches!(call.tool, Tool::Plain | Tool::Telling | Tool::Brief) {
            self.turns[call.turn].doubtful.remove(&call.path);
        }
        self.hook(speaker, "PostToolUse", fields)
    }

    /// Undoes one turn on a copy of the disk, and then once more with its uncertain changes.
    fn check(&mut self, turn: usize, timeline: &Value, first: &Files) -> Verdict {
        let truth = std::mem::take(&mut self.turns[turn]);
        let Some(listed) = items(&timeline["turns"]).find(|it| it["label"] == format!("turn {turn}")) else {
            require!(ChangeIsWhoseItWas, truth.written.is_empty(), "{truth:?} is not in {timeline}");
            return Ok(());
        };
        let (copy, last) = (self.around.fork_as_it_is(), self.project.files.clone());
        let result = self.ask(&copy, "timeline_undo", json!({ "turn": listed["turn"] }))?;
        let now = read_files(&*copy.disk, "");
        let mut taken = changed_paths(&last, &now);
        // Bringing back a file that may have been deleted by the turn destroys nothing.
        taken.retain(|path| !truth.written.contains(path) && (last.contains_key(path) || !truth.is_opaque));
        require!(ChangeIsWhoseItWas, taken.is_empty(), "{taken:?} were not of {truth:?}: {result}");

        let stays = &changed_paths(first, &now) & &truth.written;
        let named = BTreeSet::from_iter(items(&result["uncertain"]).map(text));
        let is_right = stays.is_subset(&truth.doubtful)
            && stays.is_subset(&named)
            && (named.is_subset(&truth.doubtful) || truth.is_opaque)
            && result["status"] == if named.is_empty() { "done" } else { "incomplete" };
        require!(ChangeIsWhoseItWas, is_right, "{stays:?} stay of {truth:?}: {result}");

        if !stays.is_empty() {
            let result = self.ask(&copy, "timeline_undo", json!({ "turn": listed["turn"], "all": true }))?;
            let stays = &changed_paths(first, &read_files(&*copy.disk, "")) & &truth.written;
            require!(ChangeIsWhoseItWas, stays.is_empty(), "{stays:?} stay of {truth:?}: {result}");
        }
        Ok(())
    }
}
