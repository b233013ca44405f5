//! `cairn init`: registering the hooks and the server with each client, and taking them out again.

mod clients;
mod document;
mod json;
mod plan;
mod receipt;
mod update;

use std::{env, path::PathBuf};

use cairn_core::{
    RelPath,
    internal::{Client, FindProject, FoundProject, RememberStore, TakeCheckpoint, Taken},
};
use clap::Args;
use serde::Serialize;

use self::{
    clients::Registration,
    plan::{Action, FileChange, Plan},
};
use super::{
    Config, Global, Result, Session, machine,
    session::start,
    setup::{given_store, text},
    terminal::{self, count, lines, table, word},
};

#[derive(Args)]
#[command(after_help = "Examples:\n  cairn init\n  cairn init claude codex --dry-run\n  cairn init --remove")]
pub struct Init {
    /// claude, codex, gemini, copilot, cursor or opencode [default: those that are installed]
    #[arg(value_name = "CLIENT", value_delimiter = ',', value_parser = client)]
    clients: Vec<Client>,
    /// Also add two lines to AGENTS.md, which tell an agent about `cairn run`
    #[arg(long, conflicts_with = "remove")]
    agents_md: bool,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
    /// Take out what `init` wrote. The checkpoints stay; `cairn drop --project .` erases them
    #[arg(long)]
    remove: bool,
}

fn client(name: &str) -> std::result::Result<Client, String> {
    let known = || Vec::from_iter(clients::ALL.iter().map(word)).join(", ");
    terminal::parse_word(name).map_err(|_| format!("the clients are {}", known()))
}

#[derive(Serialize)]
struct Outcome {
    project: String,
    clients: Vec<Client>,
    files: Vec<FileChange>,
    /// What the person must still do, or should know.
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Taken>,
}

impl Init {
    pub fn run(self, global: &Global, session: &mut Session) -> Result {
        let (directory, usual_store) = (machine::argument(".")?, session.config.store.clone());
        // A variable counts like the flag here, since the hooks would not have it.
        let given = given_store(global)?;
        session.config.is_store_given = given.is_some();
        let FoundProject { top, exclude_file } = session.run(FindProject(directory.clone()))?;
        let own_store = given.or((session.config.store != usual_store).then(|| session.config.store.clone()));
        let registration = Registration {
            program: text(&env::current_exe()?)?,
            store: match &own_store {
                Some(store) => vec!["--store".into(), text(store)?],
                None => Vec::new(),
            },
            top: text(&machine::to_path(&top))?,
            variables: server_variables(&session.config),
        };
        let (clients, mut plan) =
            (self.chosen_clients()?, Plan::new(&registration, exclude_file.as_ref().map(machine::to_path))?);
        for client in &clients {
            if self.remove { plan.remove(*client)? } else { plan.add(*client)? }
        }
        match (self.remove, self.agents_md) {
            (true, _) if self.clients.is_empty() => plan.remove_advice()?,
            (true, _) => {}
            (false, true) => plan.add_advice()?,
            (false, false) => plan.offer_advice(),
        }
        let mut outcome = Outcome {
            project: registration.top.clone(),
            clients,
            files: plan.changes(),
            notes: plan.notes(),
            checkpoint: None,
        };
        if !self.dry_run {
            plan.carry_out()?;
            if !self.remove || self.clients.is_empty() {
                remember_store(&session.config, top, own_store.filter(|_| !self.remove))?;
            }
        }
        if !self.dry_run && !self.remove {
            outcome.checkpoint = Some(session.run(TakeCheckpoint::AtInit { directory })?);
        }
        session.show(&outcome, |outcome| self.describe(outcome))?;
        if let Some(taken) = outcome.checkpoint.filter(|taken| !taken.skipped.is_empty()) {
            session.remark(format!(
                "It lacks {}; `cairn timeline` says why.",
                count(taken.skipped.len(), "path")
            ));
        }
        Ok(())
    }

    fn chosen_clients(&self) -> Result<Vec<Client>> {
        let is_chosen = |client: &Client| match self.clients.is_empty() {
            true => self.remove || clients::is_installed(*client),
            false => self.clients.contains(client),
        };
        let chosen = Vec::from_iter(clients::ALL.into_iter().filter(is_chosen));
        if chosen.is_empty() && !self.agents_md {
            return Err("no agent was found on this machine; name one, as in `cairn init claude` (or codex, gemini, copilot, cursor, opencode)".into());
        }
        Ok(chosen)
    }

    fn describe(&self, Outcome { project, files, notes, checkpoint, .. }: &Outcome) -> String {
        let row = |FileChange { path, action }: &FileChange| {
            let verb = match (self.dry_run, action) {
                (true, _) => format!("would {}", word(action)),
                (false, Action::Create) => "created".into(),
                (false, Action::Change) => "changed".into(),
                (false, Action::Delete) => "deleted".into(),
            };
            [verb, path.strip_prefix(project).unwrap_or(path).display().to_string()]
        };
        let changes = match (files.is_empty(), self.remove) {
            (true, true) => "There is nothing to take out.\n".into(),
            (true, false) => "All is set up already.\n".into(),
            (false, _) => table(&[], files.iter().map(row)),
        };
        let taken = checkpoint
            .iter()
            .map(|taken| format!("The latest checkpoint of {project} is {}.", taken.checkpoint));
        changes + &lines(taken.chain(notes.iter().cloned()))
    }
}

/// With it, every command in the project finds the store that its hooks and its server use.
fn remember_store(config: &Config, top: RelPath, own: Option<PathBuf>) -> Result {
    for store in Config::usual_stores()? {
        let own = own.as_deref().filter(|own| *own != machine::resolved(&store)).and_then(machine::from_top);
        let usual = &mut start(&config.with_store(store), None)?;
        usual.run(RememberStore { top: top.clone(), store: own }, drop)?;
    }
    Ok(())
}

/// Most clients pass on to a server only the variables that they are told to.
fn server_variables(config: &Config) -> Vec<String> {
    let mut names = Vec::from_iter(config.embedder_variables().into_iter().map(String::from));
    let mut for_remotes = super::remotes::variables(config);
    for_remotes.retain(|name| !names.contains(name));
    names.append(&mut for_remotes);
    names
}
