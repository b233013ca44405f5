//! `cairn setup`: what to tell a client, exactly.

use std::{
    env,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};
use serde_json::json;

use super::{Global, Result, config::absolute, machine, terminal};

#[derive(Args)]
#[command(after_help = "Examples:\n  cairn setup claude | sh\n  cairn setup json --private > .mcp.json")]
pub struct Setup {
    #[arg(value_enum, ignore_case = true)]
    client: Client,
    /// Give this project a store of its own
    #[arg(long, conflicts_with = "store")]
    private: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Client {
    /// A command for Claude Code
    Claude,
    /// A table for Codex's config.toml, which may hold it only once
    Codex,
    /// For opencode.json
    Opencode,
    /// For .gemini/settings.json
    Gemini,
    /// For .mcp.json
    Json,
}

/// The store, unless it is the one that the configuration file names.
pub fn given_store(global: &Global) -> Result<Option<PathBuf>> {
    let Some(store) = global.store.clone().or(machine::variable("CAIRN_STORE")) else { return Ok(None) };
    Ok(Some(machine::resolved(&absolute(store)?)))
}

pub fn text(path: &Path) -> Result<String> {
    let why = || format!("{} is not UTF-8, which a client's configuration must be", path.display());
    Ok(path.to_str().ok_or_else(why)?.into())
}

impl Setup {
    pub fn run(self, global: &Global) -> Result {
        let (program, project) = (text(&env::current_exe()?)?, env::current_dir()?);
        let mut arguments = vec!["mcp".into(), "--root".into(), text(&project)?, "--brief".into()];
        let store = if self.private {
            // Not in the project: a directory that contains its store cannot be saved.
            let hash = blake3::hash(project.as_os_str().as_bytes()).to_hex();
            let name = format!("{}-{}", project.file_name().unwrap_or_default().display(), &hash[..12]);
            let data = dirs::data_dir().ok_or("there is no home directory to keep a store in; set HOME")?;
            Some(data.join("cairn").join(name))
        } else {
            given_store(global)?
        };
        if let Some(store) = store {
            arguments.extend(["--store".into(), text(&store)?]);
        }
        arguments.extend((self.client == Client::Gemini).then(|| "--plain-schemas".into()));
        let (server, command) =
            (json!({ "command": program, "args": arguments }), [vec![program], arguments].concat());
        terminal::print(&match self.client {
            Client::Claude | Client::Codex if global.json => terminal::json(&server)?,
            Client::Claude => terminal::content(&format!(
                "claude mcp add cairn -- {}\n",
                shlex::try_join(command.iter().map(String::as_str))?
            )),
            Client::Codex => toml::to_string(&json!({ "mcp_servers": { "cairn": server } }))?,
            Client::Opencode => {
                terminal::json(&json!({ "mcp": { "cairn": { "type": "local", "command": command } } }))?
            }
            Client::Gemini | Client::Json => terminal::json(&json!({ "mcpServers": { "cairn": server } }))?,
        })
    }
}
