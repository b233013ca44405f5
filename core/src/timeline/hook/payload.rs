//! What the six clients send. One reader takes them all, since Copilot and Cursor also run Claude Code's hooks, and
//! one plugin serves three clients.

use alloc::{string::String, vec::Vec};

use serde_json::Value;

use super::{
    Need,
    printed::Printed,
    tool::{Input, ToolUse},
    transcript::Answer,
};
use crate::{
    content::command::Kind,
    engine::{json, path::spell},
    timeline::{Client, Moment, log::Speaker},
};

/// Of an id or a tool's name. No real one comes near it.
const NAME_BYTES: usize = 128;

#[derive(Debug, Default)]
pub struct Report {
    pub speaker: Speaker,
    /// Spelled as arguments are.
    pub directories: Vec<String>,
    pub news: News,
    /// Of a command that has ended.
    pub(super) printed: Option<Printed>,
    /// Of a turn that has ended.
    pub(super) answer: Answer,
    /// Whether the session that starts goes on with an earlier conversation.
    is_resumed: bool,
}

#[derive(Debug, Default)]
pub enum News {
    SessionStart,
    /// The client has put a summary in the place of the conversation. No timeline is told of that.
    Compacted,
    Prompt(String),
    /// The task with this id has finished.
    Notice(String),
    ToolStart(ToolUse),
    ToolEnd(ToolUse),
    /// Cursor reports a reply apart from the end of its turn.
    Reply,
    /// With the tasks that go on, if the client lists them.
    TurnEnd(Option<Vec<String>>),
    SessionEnd,
    #[default]
    Unreadable,
}

/// The first of these JSON pointers that leads to some text.
pub fn text<'a>(payload: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| payload.pointer(pointer)?.as_str().filter(|text| !text.is_empty()))
}

pub fn name(payload: &Value, pointers: &[&str]) -> Option<String> {
    text(payload, pointers).map(|text| text[..text.floor_char_boundary(NAME_BYTES)].into())
}

impl Report {
    /// `None` if it is of no concern to a timeline. `home` is what `~` stands for in a command.
    pub fn parse(
        bytes: &[u8],
        client: Option<Client>,
        event: Option<&str>,
        home: Option<&str>,
    ) -> Option<Self> {
        let source = String::from_utf8_lossy(bytes);
        let source = json::mend_surrogates(source.trim_start_matches('\u{feff}'));
        let Some(payload @ Value::Object(_)) = &serde_json::from_str(&source).ok() else {
            return Some(Self::default());
        };
        let directories = directories(payload);
        let named = text(payload, &["/hook_event_name", "/event/type", "/hook"]).or(event);
        let Some(event) = named.or_else(|| unnamed_event(payload)) else {
            return Some(Self { directories, ..Self::default() });
        };
        let tool = |implied| ToolUse::read(payload, implied, home);
        let news = match event.to_lowercase().replace(['.', '_', '-'], "").as_str() {
            // After compacting its context, a client starts a session in the middle of a turn.
            "sessionstart" if payload["source"] == "compact" => News::Compacted,
            "sessioncompacted" => News::Compacted,
            "sessionstart" | "sessioncreated" | "subagentstart" => News::SessionStart,
            "userpromptsubmit"
            | "userpromptsubmitted"
            | "beforeagent"
            | "beforesubmitprompt"
            | "chatmessage" => prompt(payload),
            "pretooluse" | "beforetool" | "toolexecutebefore" => News::ToolStart(tool("")?),
            "posttooluse" | "posttoolusefailure" | "aftertool" | "toolexecuteafter"
            | "messagepartupdated" => News::ToolEnd(tool("")?),
            "afterfileedit" => News::ToolEnd(tool("Edit")?),
            "aftershellexecution" => News::ToolEnd(tool("Shell")?),
            "afteragentresponse" => News::Reply,
            "stop" | "stopfailure" | "interrupt" | "agentstop" | "afteragent" | "sessionidle" => {
                let tasks = payload["background_tasks"].as_array();
                News::TurnEnd(tasks.map(|tasks| tasks.iter().filter_map(|it| name(it, &["/id"])).collect()))
            }
            "sessionend" => News::SessionEnd,
            _ => return None,
        };
        let speaker = speaker(payload, client);
        let printed = match (&news, speaker.client) {
            (News::ToolEnd(ToolUse { input: Input::Command { command, .. }, .. }), Some(client))
                if command.kind != Kind::Reads =>
            {
                Printed::read(payload, client)
            }
            _ => None,
        };
        let has_answer = matches!(news, News::Reply | News::TurnEnd(_));
        let answer = if has_answer { Answer::read(payload) } else { Answer::default() };
        Some(Self { speaker, directories, news, printed, answer, is_resumed: payload["source"] == "resume" })
    }

    pub fn moment(&self) -> Moment {
        match self.news {
            News::SessionStart | News::Compacted => Moment::Start,
            News::Prompt(_) | News::Notice(_) => Moment::Prompt,
            News::ToolStart(_) => Moment::ToolStart,
            News::ToolEnd(_) => Moment::Tool,
            News::TurnEnd(_) => Moment::End,
            News::SessionEnd => Moment::SessionEnd,
            News::Reply | News::Unreadable => Moment::Unknown,
        }
    }

    /// What an agent needs to be told when its session starts. A subagent is told what it needs by its parent.
    pub fn need(&self) -> Option<Need> {
        match self.news {
            _ if self.speaker.agent.is_some() || self.speaker.parent.is_some() => None,
            News::Compacted => Some(Need::Recap),
            News::SessionStart if self.is_resumed => Some(Need::Recap),
            News::SessionStart => Some(Need::OthersWork),
            _ => None,
        }
    }

    pub fn tool(&self) -> Option<&ToolUse> {
        if let News::ToolStart(tool) | News::ToolEnd(tool) = &self.news { Some(tool) } else { None }
    }
}

/// Copilot names no event, but each has a field that tells it from those after it here.
fn unnamed_event(payload: &Value) -> Option<&'static str> {
    let events = [
        ("toolResult", "postToolUse"),
        ("error", "postToolUseFailure"),
        ("toolName", "preToolUse"),
        ("prompt", "userPromptSubmitted"),
        ("stopReason", "agentStop"),
        ("source", "sessionStart"),
        ("reason", "sessionEnd"),
    ];
    events.into_iter().find(|(field, _)| payload.get(field).is_some()).map(|(_, event)| event)
}

fn speaker(payload: &Value, named: Option<Client>) -> Speaker {
    let marks =
        [("cursor_version", Client::Cursor), ("turn_id", Client::Codex), ("timestamp", Client::Copilot)];
    let other =
        marks.into_iter().find(|(field, _)| named == Some(Client::Claude) && payload.get(field).is_some());
    let ids = [
        "/conversation_id",
        "/session_id",
        "/sessionId",
        "/input/sessionID",
        "/event/properties/sessionID",
        "/event/properties/part/sessionID",
    ];
    Speaker {
        conversation: name(payload, &ids).unwrap_or_default(),
        client: other.map(|(_, client)| client).or(named),
        parent: name(payload, &["/parentAgentId", "/parent_agent_id", "/event/properties/info/parentID"]),
        agent: name(payload, &["/agent_id"]),
        prompt_id: name(payload, &["/prompt_id", "/turn_id", "/generation_id"]),
    }
}

fn directories(payload: &Value) -> Vec<String> {
    let roots = payload["workspace_roots"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let roots = Vec::from_iter(roots.map(|root| spell(root.as_bytes())));
    if roots.is_empty() {
        working_directory(payload).map(|path| spell(path.as_bytes())).into_iter().collect()
    } else {
        roots
    }
}

pub fn working_directory(payload: &Value) -> Option<&str> {
    text(payload, &["/cwd", "/directory", "/workspace_roots/0"]).filter(|path| path.starts_with('/'))
}

fn prompt(payload: &Value) -> News {
    let Some(parts) = payload["output"]["parts"].as_array() else {
        let prompt = text(payload, &["/prompt"]).unwrap_or_default();
        let Some(notice) = prompt.trim_start().strip_prefix("<task-notification>") else {
            return News::Prompt(prompt.into());
        };
        let task = notice.split_once("<task-id>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
        return News::Notice(task.filter(|task| task.len() <= NAME_BYTES).unwrap_or_default().into());
    };
    let typed =
        parts.iter().filter(|part| part["synthetic"] != true).filter_map(|part| part["text"].as_str());
    let prompt = Vec::from_iter(typed).join("\n");
    // `opencode run` puts an argument that has a space in quotes.
    News::Prompt(match prompt.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) if !quoted.replace("\\\"", "").contains('"') => quoted.replace("\\\"", "\""),
        _ => prompt,
    })
}
