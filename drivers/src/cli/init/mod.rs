//! `cairn init`: registering the hooks and the server with each client, and taking them out again.

mod advice;
mod clients;
mod document;
mod health;
mod json;
mod plan;
mod receipt;
mod update;

use std::{
    env,
    path::{Path, PathBuf},
};

use cairn_core::{
    RelPath,
    internal::{
        Client, FindProject, FoundProject, HookExtent, IsOnElsewhere, RememberStore, Switch, SwitchHooks,
        TakeCheckpoint, Taken, brief::skips,
    },
};
use clap::Args;
use serde::Serialize;

pub use self::health::hook_warnings;
use self::{
    clients::Registration,
    plan::{Action, FileChange, Plan},
};
use super::{
    Config, Global, Result, Session, machine,
    session::start,
    setup::{given_store, text},
    terminal::{self, lines, table, word, wording},
};

#[derive(Args)]
#[command(after_help = "Examples:\n  cairn init\n  cairn init claude codex --dry-run\n  cairn init --remove")]
pub struct Init {
    /// claude, codex, gemini, copilot, cursor or opencode [default: those that are installed]
    #[arg(value_name = "CLIENT", value_delimiter = ',', value_parser = client)]
    clients: Vec<Client>,
    /// Also add two lines to AGENTS.md, which tell an agent about `cairn run`, and have Claude Code and Gemini read it
    #[arg(long, conflicts_with = "remove")]
    agents_md: bool,
    /// Take checkpoints in every git repository, and not only in those where you run `init`
    #[arg(long)]
    everywhere: bool,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
    /// Turn this project off, and with the last one or --everywhere take the hooks out. The checkpoints stay; `cairn drop --project .` erases them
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
        let found = session.run(FindProject(directory.clone()));
        if self.everywhere && !found.as_ref().is_ok_and(|found| found.exclude_file.is_some()) {
            return self.run_for_account(session);
        }
        let FoundProject { top, exclude_file } = found?;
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
        let extent = if self.everywhere { HookExtent::Repositories } else { HookExtent::Projects };
        for client in &clients {
            if !self.remove {
                plan.add_hooks(*client, extent)?;
                plan.add_server(*client)?;
                continue;
            }
            plan.remove_server(*client)?;
            if self.everywhere || !is_needed_elsewhere(&session.config, &top, *client)? {
                plan.remove_hooks(*client, extent)?;
            }
        }
        match (self.remove, self.agents_md) {
            (true, _) if self.clients.is_empty() => plan.remove_advice()?,
            (true, _) => {}
            (false, true) => plan.add_advice(&clients)?,
            (false, false) => plan.offer_advice(&clients),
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
            if self.remove {
                outcome.notes.push(
                    "This project and its worktrees are turned off. `cairn init` turns them on.".into(),
                );
            }
            if !self.remove || self.clients.is_empty() {
                remember_store(&session.config, top.clone(), own_store.filter(|_| !self.remove))?;
            }
            let switch = if self.remove { Switch::Off } else { Switch::On };
            let switching = SwitchHooks { top, clients: outcome.clients.clone(), switch };
            // The hooks look in the usual store first.
            for store in Config::usual_stores()? {
                start(&session.config.with_store(store), None)?.run(switching.clone(), drop)?;
            }
            session.run(switching)?;
        }
        if !self.dry_run && !self.remove {
            outcome.checkpoint = Some(session.run(TakeCheckpoint::AtInit { directory })?);
        }
        session.show(&outcome, |outcome| self.describe(outcome))?;
        if let Some(Taken { skipped, .. }) = &outcome.checkpoint {
            skips(&wording(), skipped, skipped.len()).into_iter().for_each(|line| session.remark(line));
        }
        Ok(())
    }

    /// Outside a repository, `--everywhere` is only about the hooks.
    fn run_for_account(&self, session: &Session) -> Result {
        let registration = Registration::of_account()?;
        let (clients, mut plan) = (self.chosen_clients()?, Plan::new(&registration, None)?);
        for client in &clients {
            let change = if self.remove { Plan::remove_hooks } else { Plan::add_hooks };
            change(&mut plan, *client, HookExtent::Repositories)?;
        }
        let mut notes = plan.notes();
        if !self.remove {
            notes.push(
                "This directory is in no git repository. For checkpoints here, run `cairn init`.".into(),
            );
        }
        let outcome =
            Outcome { project: String::new(), clients, files: plan.changes(), notes, checkpoint: None };
        if !self.dry_run {
            plan.carry_out()?;
        }
        session.show(&outcome, |outcome| self.describe(outcome))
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
            let in_home =
                dirs::home_dir().and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
            let in_project = path.strip_prefix(project).ok().filter(|_| !project.is_empty());
            [verb, in_project.or(in_home.as_deref()).unwrap_or(path).display().to_string()]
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

fn is_needed_elsewhere(config: &Config, top: &RelPath, client: Client) -> Result<bool> {
    for store in Config::usual_stores()? {
        if start(&config.with_store(store), None)?.run(IsOnElsewhere { top: top.clone(), client }, drop)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Most clients pass on to a server only the variables that they are told to.
fn server_variables(config: &Config) -> Vec<String> {
    let mut names = Vec::from_iter(config.embedder_variables().into_iter().map(String::from));
    let mut for_remotes = super::remotes::variables(config);
    for_remotes.retain(|name| !names.contains(name));
    names.append(&mut for_remotes);
    names
}
