//! What the six clients send. One reader takes them all, since Copilot and Cursor also run Claude Code's hooks, and
//! one plugin serves three clients.

use alloc::{format, string::String, vec::Vec};

use serde_json::Value;

use crate::{
    engine::{json, path::spell},
    timeline::{Client, Moment},
};

/// Of an id or a tool's name. No real one comes near it.
const NAME_BYTES: usize = 128;

/// Names of tools, in lower case.
const READERS: &[&str] = &[
    "read",
    "view",
    "glob",
    "grep",
    "rg",
    "ls",
    "list",
    "read_file",
    "read_many_files",
    "list_directory",
    "grep_search",
    "webfetch",
    "web_fetch",
    "websearch",
    "web_search",
    "todowrite",
    "todoread",
    "report_intent",
];
const FILE_WRITERS: &[&str] =
    &["edit", "multiedit", "notebookedit", "write", "write_file", "replace", "create", "delete"];
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub client: Option<Client>,
    pub moment: Moment,
    pub conversation: String,
    /// The conversation that started this one.
    pub parent: Option<String>,
    pub is_subagent: bool,
    pub prompt_id: Option<String>,
    pub label: String,
    pub tool: String,
    /// Spelled as arguments are, like the files.
    pub directories: Vec<String>,
    /// All that the tool wrote. It is empty if that is not known.
    pub files: Vec<String>,
}

/// The first of these JSON pointers that leads to some text.
fn text<'a>(payload: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| payload.pointer(pointer)?.as_str().filter(|text| !text.is_empty()))
}

fn name(payload: &Value, pointers: &[&str]) -> Option<String> {
    text(payload, pointers).map(|text| text[..text.floor_char_boundary(NAME_BYTES)].into())
}

impl Report {
    /// `None` if it calls for no checkpoint. If it cannot be read, the error has the directories that it names.
    pub fn parse(
        bytes: &[u8],
        client: Option<Client>,
        event: Option<&str>,
    ) -> Result<Option<Self>, Vec<String>> {
        let source = String::from_utf8_lossy(bytes);
        let source = json::mend_surrogates(source.trim_start_matches('\u{feff}'));
        let Ok(payload @ Value::Object(_)) = &serde_json::from_str(&source) else { return Err(Vec::new()) };
        let named = text(payload, &["/hook_event_name", "/event/type", "/hook"]).or(event);
        let Some(event) = named.or_else(|| unnamed_event(payload)) else { return Err(directories(payload)) };
        let Some((moment, implied_tool)) = moment_of(event) else { return Ok(None) };
        let tool = name(payload, &["/tool_name", "/toolName", "/input/tool", "/event/properties/part/tool"]);
        let tool = tool.unwrap_or_else(|| implied_tool.into());
        // After compacting its context, a client starts a session in the middle of a turn.
        if READERS.contains(&tool.to_lowercase().as_str()) || payload["source"] == "compact" {
            return Ok(None);
        }
        let ids = [
            "/conversation_id",
            "/session_id",
            "/sessionId",
            "/input/sessionID",
            "/event/properties/sessionID",
            "/event/properties/part/sessionID",
        ];
        let parent =
            name(payload, &["/parentAgentId", "/parent_agent_id", "/event/properties/info/parentID"]);
        Ok(Some(Self {
            client: sender(payload, client),
            moment,
            conversation: name(payload, &ids).unwrap_or_default(),
            is_subagent: parent.is_some() || text(payload, &["/agent_id"]).is_some(),
            parent,
            prompt_id: name(payload, &["/prompt_id", "/turn_id", "/generation_id"]),
            label: if moment == Moment::Prompt { prompt(payload) } else { String::new() },
            files: if moment == Moment::Tool {
                written_files(payload, &tool.to_lowercase())
            } else {
                Vec::new()
            },
            tool,
            directories: directories(payload),
        }))
    }
}

/// Also what to call a step that no tool is named for.
fn moment_of(event: &str) -> Option<(Moment, &'static str)> {
    Some(match event.to_lowercase().replace(['.', '_', '-'], "").as_str() {
        "sessionstart" | "sessioncreated" => (Moment::Start, ""),
        "userpromptsubmit" | "userpromptsubmitted" | "beforeagent" | "beforesubmitprompt" | "chatmessage" => {
            (Moment::Prompt, "")
        }
        "posttooluse" | "posttoolusefailure" | "aftertool" | "toolexecuteafter" | "messagepartupdated" => {
            (Moment::Tool, "")
        }
        "afterfileedit" => (Moment::Tool, "Edit"),
        "aftershellexecution" => (Moment::Tool, "Shell"),
        "stop" | "stopfailure" | "agentstop" | "afteragent" | "sessionidle" => (Moment::End, "(end of turn)"),
        // The ends of sessions and of subagents are among the rest. They may come long after a turn, when what has
        // changed is the person's work.
        _ => return None,
    })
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

fn sender(payload: &Value, named: Option<Client>) -> Option<Client> {
    let marks =
        [("cursor_version", Client::Cursor), ("turn_id", Client::Codex), ("timestamp", Client::Copilot)];
    let other =
        marks.into_iter().find(|(field, _)| named == Some(Client::Claude) && payload.get(field).is_some());
    other.map(|(_, client)| client).or(named)
}

fn directories(payload: &Value) -> Vec<String> {
    let roots = payload["workspace_roots"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let roots = Vec::from_iter(roots.map(|root| spell(root.as_bytes())));
    if roots.is_empty() { working_directory(payload).into_iter().collect() } else { roots }
}

fn working_directory(payload: &Value) -> Option<String> {
    text(payload, &["/cwd", "/directory"])
        .filter(|path| path.starts_with('/'))
        .map(|path| spell(path.as_bytes()))
}

fn prompt(payload: &Value) -> String {
    let Some(parts) = payload["output"]["parts"].as_array() else {
        return text(payload, &["/prompt"]).unwrap_or_default().into();
    };
    let typed =
        parts.iter().filter(|part| part["synthetic"] != true).filter_map(|part| part["text"].as_str());
    let prompt = Vec::from_iter(typed).join("\n");
    // `opencode run` puts an argument that has a space in quotes.
    match prompt.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) if !quoted.replace("\\\"", "").contains('"') => quoted.replace("\\\"", "\""),
        _ => prompt,
    }
}

fn written_files(payload: &Value, tool: &str) -> Vec<String> {
    let input =
        ["/tool_input", "/toolArgs", "/input/args", ""].into_iter().find_map(|at| payload.pointer(at));
    let input = input.unwrap_or(&Value::Null);
    let named = if FILE_WRITERS.contains(&tool) {
        Vec::from_iter(text(input, &["/file_path", "/filePath", "/path", "/notebook_path"]))
    } else if tool == "apply_patch" {
        let lines = text(input, &["/command", "/patchText", "/input", ""]).unwrap_or_default().lines();
        lines
            .filter_map(|line| PATCH_HEADERS.iter().find_map(|header| line.trim().strip_prefix(header)))
            .collect()
    } else {
        Vec::new()
    };
    let absolute = |path: &str| match path.starts_with('/') {
        true => Some(spell(path.as_bytes())),
        false => Some(format!("{}/{}", working_directory(payload)?, spell(path.as_bytes()))),
    };
    named.into_iter().map(absolute).collect::<Option<_>>().unwrap_or_default()
}
