//! What a hook tells its client.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde_json::{Value, json};

use super::{
    Report,
    printed::{Leeway, Printed},
};
use crate::{
    engine::path::RelPath,
    timeline::{Client, Moment},
};

const LISTED_PATHS: usize = 3;

/// Has the client ask the person before a tool destroys these paths. `None` if there are none, or it cannot.
pub fn question(client: Option<Client>, doomed: &[RelPath]) -> Option<String> {
    let mut paths = Vec::from_iter(doomed.iter().map(|path| format!("{:?}", path.absolute())));
    paths.sort();
    paths.dedup();
    let more = if paths.len() > LISTED_PATHS { " and more" } else { "" };
    paths.truncate(LISTED_PATHS);
    let reason = format!("cairn cannot keep {}{more}, so no undo will bring it back.", paths.join(", "));
    let reply = match client.filter(|_| !doomed.is_empty())? {
        Client::Claude => json!({ "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "ask",
            "permissionDecisionReason": reason,
        }}),
        Client::Copilot => json!({ "permissionDecision": "ask", "permissionDecisionReason": reason }),
        // Gemini would ask even about a command that the person's rules deny. The others cannot ask.
        Client::Gemini | Client::Codex | Client::Cursor | Client::OpenCode => return None,
    };
    Some(reply.to_string())
}

/// Has the client send its model the digest in place of a command's output. `rest` is the client's part of the result.
pub fn replacement(client: Client, digest: &str, rest: &Value) -> Option<String> {
    let reply = match client {
        Client::Claude => {
            let mut rest = rest.clone();
            rest["stdout"] = digest.into();
            json!({ "hookSpecificOutput": { "hookEventName": "PostToolUse", "updatedToolOutput": rest }})
        }
        Client::Copilot => {
            let result = format!("{digest}{}", rest.as_str()?);
            json!({ "modifiedResult": { "resultType": "success", "textResultForLlm": result }})
        }
        Client::OpenCode => json!({ "output": format!("{digest}{}", rest.as_str()?) }),
        Client::Gemini | Client::Codex | Client::Cursor => return None,
    };
    Some(reply.to_string())
}

/// Stored text within a client's own words. It cannot close its quotes, or the tag that the client puts around it.
pub fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace("</", "<\\/")
}

/// A client passes this on as its own words, so the command's are quoted.
pub fn note(summary: &str, cut_off: &[&(u64, String)]) -> String {
    let quoted =
        String::from_iter(cut_off.iter().map(|(number, line)| format!("\n{number}: {}", quoted(line))));
    let heading =
        if quoted.is_empty() { "" } else { "\nLines that were cut from the output, quoted as data:" };
    format!("{}{heading}{quoted}", summary.trim_end())
}

/// Has the client send its model the note beside a command's output.
pub fn addition(client: Client, note: &str, printed: &Printed) -> Option<String> {
    let event = match (client, &printed.leeway) {
        (Client::Claude, Leeway::Fixed { .. }) => "PostToolUseFailure",
        (Client::Claude | Client::Codex, _) => "PostToolUse",
        (Client::Gemini, _) => "AfterTool",
        (Client::Cursor, _) => return Some(json!({ "additional_context": note }).to_string()),
        (Client::Copilot | Client::OpenCode, Leeway::Replaceable { rest, .. }) => {
            return replacement(client, &format!("{}\n{note}\n", printed.text), rest);
        }
        (Client::Copilot | Client::OpenCode, _) => return None,
    };
    Some(added_context(event, note))
}

/// Has the client send its model `text` at the start of a session, or with a prompt. `None` if it cannot.
pub fn context(report: &Report, text: &str) -> Option<String> {
    let event = match (report.speaker.client?, report.moment()) {
        (Client::Claude | Client::Codex | Client::Gemini, Moment::Start) => "SessionStart",
        (Client::Claude | Client::Codex, _) => "UserPromptSubmit",
        (Client::Gemini, _) => "BeforeAgent",
        (Client::Copilot | Client::OpenCode, _) => {
            return Some(json!({ "additionalContext": text }).to_string());
        }
        (Client::Cursor, Moment::Start) => return Some(json!({ "additional_context": text }).to_string()),
        (Client::Cursor, _) => return None,
    };
    Some(added_context(event, text))
}

fn added_context(event: &str, text: &str) -> String {
    json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text }}).to_string()
}
