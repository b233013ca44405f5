//! What each client is told, and in which of its files.

use std::{
    env,
    path::{Path, PathBuf},
};

use cairn_core::internal::Client;
use serde_json::{Map, Value, json};

use super::{
    document::{Content, Document},
    json::Addition,
};
use crate::cli::{Result, terminal::word};

pub const ALL: [Client; 6] =
    [Client::Claude, Client::Codex, Client::Gemini, Client::Copilot, Client::Cursor, Client::OpenCode];

/// With it, a binary that has been removed does not stop the agent.
pub const HOOK_ENDING: &str = " >/dev/null 2>&1 || true";
/// Twice what a hook takes at most.
const TIMEOUT_SECONDS: u64 = 10;
const OPENCODE_PLUGIN: &str = include_str!("opencode.js");

pub fn is_installed(client: Client) -> bool {
    let (programs, settings): (&[&str], _) = match client {
        Client::Claude => (&["claude"], ".claude"),
        Client::Codex => (&["codex"], ".codex"),
        Client::Gemini => (&["gemini"], ".gemini"),
        Client::Copilot => (&["copilot"], ".copilot"),
        Client::Cursor => (&["cursor", "cursor-agent"], ".cursor"),
        Client::OpenCode => (&["opencode"], ".config/opencode"),
    };
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| programs.iter().any(|program| directory.join(program).is_file()))
        || dirs::home_dir().is_some_and(|home| home.join(settings).is_dir())
}

/// What the person must still do before the hooks run.
pub fn approval(client: Client) -> &'static str {
    match client {
        Client::Claude => "restart it, and trust this folder when it asks",
        Client::Codex => {
            "restart it, trust this project, and approve the hooks with /hooks; until then it skips them silently"
        }
        Client::Gemini => "restart it, and trust this folder when it asks; it warns once of the new hooks",
        Client::Copilot => "restart it, and trust this folder when it asks",
        Client::Cursor => "trust this workspace, and enable the server cairn in its MCP settings",
        Client::OpenCode => "restart it",
    }
}

pub struct Registration {
    /// The binary.
    pub program: String,
    /// `--store` and its directory, if the configuration file does not name it.
    pub store: Vec<String>,
    pub top: String,
    /// What the server needs of the environment.
    pub variables: Vec<String>,
}

impl Registration {
    pub fn documents(&self, client: Client) -> Result<Vec<Document>> {
        let in_project = |name: &str, content| Document { path: Path::new(&self.top).join(name), content };
        let json = |additions| Content::Json { skeleton: json!({}), additions };
        let versioned = |additions| Content::Json { skeleton: json!({ "version": 1 }), additions };
        let hooks = self.hooks(client)?;
        let server = |above: &[&str]| {
            let path = above.iter().chain(&["mcpServers", "cairn"]).map(|name| name.to_string()).collect();
            Addition::Server { path, value: self.server(client) }
        };
        Ok(match client {
            Client::Claude => vec![
                in_project(".claude/settings.local.json", json(hooks)),
                // This is where `claude mcp add` puts a server that is not to be committed.
                Document { path: claude_state()?, content: json(vec![server(&["projects", &self.top])]) },
            ],
            Client::Codex => {
                vec![
                    in_project(".codex/hooks.json", json(hooks)),
                    in_project(".codex/config.toml", Content::TomlTable(self.server(client))),
                ]
            }
            Client::Gemini => {
                vec![in_project(
                    ".gemini/settings.json",
                    json(hooks.into_iter().chain([server(&[])]).collect()),
                )]
            }
            Client::Copilot => vec![
                in_project(".github/hooks/cairn.json", versioned(hooks)),
                in_project(".github/mcp.json", json(vec![server(&[])])),
            ],
            Client::Cursor => vec![
                in_project(".cursor/hooks.json", versioned(hooks)),
                in_project(".cursor/mcp.json", json(vec![server(&[])])),
            ],
            Client::OpenCode => {
                let command = json!(Vec::from_iter([&self.program].into_iter().chain(&self.store)));
                let plugin = OPENCODE_PLUGIN.replacen(r#"["cairn"]"#, &command.to_string(), 1);
                vec![in_project(".opencode/plugins/cairn.js", Content::Whole(plugin))]
            }
        })
    }

    fn server(&self, client: Client) -> Value {
        let mut arguments =
            [&["mcp".into(), "--root".into(), self.top.clone(), "--brief".into()], &self.store[..]].concat();
        arguments.extend((client == Client::Gemini).then(|| "--plain-schemas".into()));
        let mut server = json!({ "command": self.program, "args": arguments });
        let references = |spell: fn(&str) -> String| {
            Map::from_iter(self.variables.iter().map(|name| (name.to_string(), spell(name).into())))
        };
        // Only names are written, never their values.
        match client {
            _ if self.variables.is_empty() => {}
            Client::Codex => server["env_vars"] = json!(self.variables),
            Client::Gemini | Client::Copilot => {
                server["env"] = references(|name| format!("${{{name}}}")).into()
            }
            Client::Cursor => server["env"] = references(|name| format!("${{env:{name}}}")).into(),
            // These pass on their whole environment.
            Client::Claude | Client::OpenCode => {}
        }
        server
    }

    fn hooks(&self, client: Client) -> Result<Vec<Addition>> {
        let (events, after_tools, writers): (&[&str], &[&str], _) = match client {
            Client::Claude => (
                &["SessionStart", "UserPromptSubmit", "Stop", "StopFailure"],
                &["PostToolUse", "PostToolUseFailure"],
                Some("Edit|MultiEdit|Write|NotebookEdit|Bash|PowerShell|Monitor|mcp__.*"),
            ),
            Client::Codex => (
                &["SessionStart", "UserPromptSubmit", "Stop"],
                &["PostToolUse"],
                Some("apply_patch|Bash|mcp__.*"),
            ),
            Client::Gemini => (
                &["SessionStart", "BeforeAgent", "AfterAgent"],
                &["AfterTool"],
                Some("replace|write_file|run_shell_command|invoke_agent|mcp_.*"),
            ),
            Client::Copilot => (
                &["sessionStart", "userPromptSubmitted", "agentStop"],
                &["postToolUse", "postToolUseFailure"],
                None,
            ),
            Client::Cursor => (
                &["sessionStart", "beforeSubmitPrompt", "stop"],
                &["postToolUse", "postToolUseFailure"],
                None,
            ),
            Client::OpenCode => (&[], &[], None),
        };
        let with_matchers = events
            .iter()
            .map(|event| (*event, None))
            .chain(after_tools.iter().map(|event| (*event, writers)));
        let hook = |(event, matcher): (&str, Option<&str>)| {
            Ok(Addition::Hook {
                path: vec!["hooks".into(), event.into()],
                value: self.hook(client, event, matcher)?,
            })
        };
        with_matchers.map(hook).collect()
    }

    fn hook(&self, client: Client, event: &str, matcher: Option<&str>) -> Result<Value> {
        let name = word(&client);
        let words =
            [&self.program, "hook", &name].into_iter().chain((client == Client::Copilot).then_some(event));
        let command = shlex::try_join(words.chain(self.store.iter().map(String::as_str)))? + HOOK_ENDING;
        let timeout = if client == Client::Gemini { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
        let hooks = json!([{ "type": "command", "command": command, "timeout": timeout }]);
        Ok(match (client, matcher) {
            (Client::Copilot, _) => json!({ "type": "command", "bash": command, "timeoutSec": timeout }),
            (Client::Cursor, _) => json!({ "command": command, "timeout": timeout }),
            (_, Some(matcher)) => json!({ "matcher": matcher, "hooks": hooks }),
            (_, None) => json!({ "hooks": hooks }),
        })
    }
}

fn claude_state() -> Result<PathBuf> {
    let directory = env::var_os("CLAUDE_CONFIG_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    Ok(directory
        .or_else(dirs::home_dir)
        .ok_or("there is no home directory for Claude Code's settings; set HOME")?
        .join(".claude.json"))
}
