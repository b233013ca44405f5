//! What each client is told, and in which of its files.

use std::{
    env,
    path::{Path, PathBuf},
};

use cairn_core::internal::{Client, HookExtent};
use serde_json::{Map, Value, json};

use super::{
    document::{Content, Document},
    json::Addition,
};
use crate::cli::{Result, setup::text, terminal::word};

pub const ALL: [Client; 6] =
    [Client::Claude, Client::Codex, Client::Gemini, Client::Copilot, Client::Cursor, Client::OpenCode];

/// With it, a binary that has been removed does not stop the agent.
pub const HOOK_ENDING: &str = " 2>/dev/null || true";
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
        Client::Claude | Client::Gemini | Client::Copilot => "restart it, and trust this folder when it asks",
        Client::Codex => {
            "restart it, trust this project, and approve the hooks with /hooks; until then it skips them silently"
        }
        Client::Cursor => "trust this workspace, and enable the server cairn in its MCP settings",
        Client::OpenCode => "restart it",
    }
}

pub struct Registration {
    /// The binary.
    pub program: String,
    /// For the server: `--store` and its directory, if the configuration file does not name it.
    pub store: Vec<String>,
    /// Empty if there is no project.
    pub top: String,
    /// What the server needs of the environment.
    pub variables: Vec<String>,
}

/// A client's directory for the whole account, which a variable may move.
fn account(variable: Option<&str>, name: &str) -> Result<PathBuf> {
    let moved = variable.and_then(env::var_os).filter(|path| !path.is_empty()).map(PathBuf::from);
    let usual = || dirs::home_dir().map(|home| home.join(name));
    Ok(moved.or_else(usual).ok_or("there is no home directory for the agent's settings; set HOME")?)
}

/// The file that holds a client's hooks for the whole account.
pub fn hooks_file(client: Client) -> Result<PathBuf> {
    Ok(match client {
        Client::Claude => account(Some("CLAUDE_CONFIG_DIR"), ".claude")?.join("settings.json"),
        Client::Codex => account(Some("CODEX_HOME"), ".codex")?.join("hooks.json"),
        Client::Gemini => account(Some("GEMINI_CLI_HOME"), "")?.join(".gemini/settings.json"),
        Client::Copilot => account(Some("COPILOT_HOME"), ".copilot")?.join("hooks/cairn.json"),
        Client::Cursor => account(None, ".cursor")?.join("hooks.json"),
        Client::OpenCode => {
            account(Some("XDG_CONFIG_HOME"), ".config")?.join("opencode/plugins/cairn-hooks.js")
        }
    })
}

/// Where an earlier release put a client's hooks, in the project.
pub fn project_hooks_file(client: Client) -> &'static str {
    match client {
        Client::Claude => ".claude/settings.local.json",
        Client::Codex => ".codex/hooks.json",
        Client::Gemini => ".gemini/settings.json",
        Client::Copilot => ".github/hooks/cairn.json",
        Client::Cursor => ".cursor/hooks.json",
        Client::OpenCode => ".opencode/plugins/cairn.js",
    }
}

pub fn flag(extent: HookExtent) -> &'static str {
    if extent == HookExtent::Repositories { "--everywhere" } else { "--when-on" }
}

/// OpenCode's plugin, with each of its two commands or without.
fn opencode_plugin(hook: Option<Vec<&str>>, server: Option<Vec<&str>>) -> Content {
    let plugin = OPENCODE_PLUGIN.replacen(
        r#"["cairn", "hook", "opencode", "--everywhere"]"#,
        &json!(hook).to_string(),
        1,
    );
    Content::Whole(plugin.replacen(r#"["cairn", "mcp"]"#, &json!(server).to_string(), 1))
}

impl Registration {
    pub fn of_account() -> Result<Self> {
        Ok(Self {
            program: text(&env::current_exe()?)?,
            store: Vec::new(),
            top: String::new(),
            variables: Vec::new(),
        })
    }

    /// The hooks are registered once for the account, where nothing that happens to a project can lose them.
    pub fn hooks_document(&self, client: Client, extent: HookExtent) -> Result<Document> {
        let (path, additions) = (hooks_file(client)?, self.hooks(client, extent)?);
        let content = match client {
            Client::OpenCode => {
                opencode_plugin(Some(vec![&self.program, "hook", "opencode", flag(extent)]), None)
            }
            Client::Copilot | Client::Cursor => {
                Content::Json { skeleton: json!({ "version": 1 }), additions }
            }
            Client::Claude | Client::Codex | Client::Gemini => {
                Content::Json { skeleton: json!({}), additions }
            }
        };
        Ok(Document { path, content })
    }

    /// The hooks in the project, which the account's replace.
    pub fn project_hooks_document(&self, client: Client) -> Result<Option<Document>> {
        let (path, hooks) = (
            Path::new(&self.top).join(project_hooks_file(client)),
            self.hooks_document(client, HookExtent::Projects)?,
        );
        // OpenCode's file stays, with only the server.
        let is_apart = client != Client::OpenCode && path != hooks.path;
        Ok(is_apart.then_some(Document { path, ..hooks }))
    }

    pub fn server_document(&self, client: Client) -> Result<Document> {
        let in_project = |name: &str, content| Document { path: Path::new(&self.top).join(name), content };
        let json = |above: &[&str]| {
            let path = above.iter().chain(&["mcpServers", "cairn"]).map(|name| name.to_string()).collect();
            Content::Json {
                skeleton: json!({}),
                additions: vec![Addition::Server { path, value: self.server(client) }],
            }
        };
        Ok(match client {
            // This is where `claude mcp add` puts a server that is not to be committed.
            Client::Claude => Document {
                path: account(Some("CLAUDE_CONFIG_DIR"), "")?.join(".claude.json"),
                content: json(&["projects", &self.top]),
            },
            Client::Codex => in_project(".codex/config.toml", Content::TomlTable(self.server(client))),
            Client::Gemini => in_project(".gemini/settings.json", json(&[])),
            Client::Copilot => in_project(".github/mcp.json", json(&[])),
            Client::Cursor => in_project(".cursor/mcp.json", json(&[])),
            Client::OpenCode => {
                let command = [&self.program, "mcp"].into_iter().chain(self.store.iter().map(String::as_str));
                in_project(project_hooks_file(client), opencode_plugin(None, Some(command.collect())))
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

    fn hooks(&self, client: Client, extent: HookExtent) -> Result<Vec<Addition>> {
        let (events, around_tools, writers): (&[&str], &[&str], _) = match client {
            Client::Claude => (
                &["SessionStart", "UserPromptSubmit", "SubagentStart", "Stop", "StopFailure", "SessionEnd"],
                &["PreToolUse", "PostToolUse", "PostToolUseFailure"],
                Some("Edit|MultiEdit|Write|NotebookEdit|Bash|PowerShell|Monitor|mcp__.*"),
            ),
            Client::Codex => (
                &["SessionStart", "UserPromptSubmit", "Stop", "Interrupt", "SessionEnd"],
                &["PreToolUse", "PostToolUse"],
                Some("apply_patch|Bash|mcp__.*"),
            ),
            Client::Gemini => (
                &["SessionStart", "BeforeAgent", "AfterAgent"],
                &["BeforeTool", "AfterTool"],
                Some("replace|write_file|run_shell_command|invoke_agent|mcp_.*"),
            ),
            Client::Copilot => (
                &["sessionStart", "userPromptSubmitted", "agentStop", "sessionEnd"],
                &["preToolUse", "postToolUse", "postToolUseFailure"],
                None,
            ),
            Client::Cursor => (
                &["sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "stop"],
                &["preToolUse", "postToolUse", "postToolUseFailure"],
                None,
            ),
            Client::OpenCode => (&[], &[], None),
        };
        let with_matchers = events
            .iter()
            .map(|event| (*event, None))
            .chain(around_tools.iter().map(|event| (*event, writers)));
        let hook = |(event, matcher): (&str, Option<&str>)| {
            Ok(Addition::Hook {
                path: vec!["hooks".into(), event.into()],
                value: self.hook(client, extent, event, matcher)?,
            })
        };
        with_matchers.map(hook).collect()
    }

    fn hook(&self, client: Client, extent: HookExtent, event: &str, matcher: Option<&str>) -> Result<Value> {
        let name = word(&client);
        let words =
            [&self.program, "hook", &name].into_iter().chain((client == Client::Copilot).then_some(event));
        let command = shlex::try_join(words.chain([flag(extent)]))? + HOOK_ENDING;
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
