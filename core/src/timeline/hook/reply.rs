//! What a hook tells its client.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde_json::json;

use crate::{engine::path::RelPath, timeline::Client};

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
