//! Git projects that share one store, for the tests of what each may see, move, erase and evict.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use cairn_proofs::{
    client::{Client, Event, Home, assert_silent, items, output_of, text},
    repositories::git,
};
use serde_json::Value;

/// A directory below the home's work directory, in which commands run.
pub struct Directory<'a> {
    pub home: &'a Home,
    pub name: &'a str,
}

/// The whole ids of what [`Directory::fill`] keeps.
pub struct Ids {
    pub stash: String,
    pub run: String,
    pub revision: String,
    pub blob: String,
}

pub fn within<'a>(home: &'a Home, name: &'a str) -> Directory<'a> {
    Directory { home, name }
}

/// A repository with one commit, which ignores its `.env`. Each word in it starts with `name`.
pub fn repository<'a>(home: &'a Home, name: &'a str) -> Result<Directory<'a>> {
    let project = within(home, name);
    project.write(".gitignore", ".env\n")?;
    project.write(".env", format!("KEY={name}ignored\n"))?;
    project.write("src/app", format!("{name}first\n"))?;
    for line in ["init", "add .", &format!("commit -m {name}")] {
        git::run(home, &project.path(), line)?;
    }
    Ok(project)
}

impl Directory<'_> {
    pub fn path(&self) -> PathBuf {
        self.home.work().join(self.name)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.home.write(self.path().join(path), content)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.home.command(line.split_whitespace());
        command.current_dir(self.path());
        command
    }

    pub fn run(&self, line: &str) -> Result<String> {
        output_of(&mut self.command(line))
    }

    pub fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{line} --json"))?)?)
    }

    /// All that a command prints, whether it succeeds or not.
    pub fn printed(&self, line: &str) -> Result<String> {
        let output = self.command(line).output()?;
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(!printed.contains("Usage:"), "`{line}` was not understood: {printed}");
        Ok(printed)
    }

    pub fn serve(&self, flags: &str) -> Result<Client> {
        Client::start(&mut self.command(&format!("mcp {flags}")))
    }

    pub fn shell(&self, line: &str) -> Result<String> {
        output_of(self.home.isolated("sh").args(["-ec", line]).current_dir(self.path()))
    }

    /// One turn of an agent, which writes these files.
    pub fn turn(&self, prompt: &str, files: &[(&str, &[u8])]) -> Result<()> {
        let hook = |event: Event| {
            assert_silent(self.home.start_hook("claude", event.payload("one", &self.path()).to_string())?)
        };
        hook(Event::Prompt(prompt))?;
        files.iter().try_for_each(|(path, content)| self.write(path, content))?;
        hook(Event::Shell)?;
        hook(Event::Stop)
    }

    /// Keeps a run of this command, and returns its id.
    pub fn keep_run(&self, command: &str) -> Result<String> {
        self.run(&format!("run -- {command}"))?;
        Ok(self.json("runs")?["runs"][0]["id"].as_str().context("the run is not listed")?.into())
    }

    /// Keeps one thing of each kind. Each word in them starts with the directory's name.
    pub fn fill(&self) -> Result<Ids> {
        let name = self.name;
        let (edited, key) = (format!("{name}edited\n"), format!("KEY={name}ignoredtoo\n"));
        self.turn(&format!("{name}prompt"), &[("src/app", edited.as_bytes()), (".env", key.as_bytes())])?;
        self.home.write("../outside/saved", format!("{name}saved\n"))?;
        self.home.write("../outside/blob", format!("{name}blob\n"))?;
        let outside = self.home.path("outside").display().to_string();
        Ok(Ids {
            stash: self.run(&format!("save {outside}/saved --name {name}stash --tag {name}tag"))?,
            run: self.keep_run(&format!("echo {name}output"))?,
            revision: self.run(&format!("evo add --subject {name}plan --content {name}note -m {name}why"))?,
            blob: self.run(&format!("cas add {outside}/blob"))?,
        })
    }

    /// The prompts, commands, stash names and subjects that it lists.
    pub fn listed(&self) -> Result<Vec<String>> {
        let status = self.json("status")?;
        let fields = [("turns", "label"), ("runs", "command"), ("stashes", "name"), ("notes", "name")];
        let of_kind =
            |(kind, field): (&str, &'static str)| items(&status[kind]).map(move |it| text(&it[field]));
        Ok(fields.into_iter().flat_map(of_kind).collect())
    }

    /// The row of `cairn projects` for the project that is here.
    pub fn project(&self) -> Result<Value> {
        let listed = self.json("projects")?;
        let is_here = |row: &&Value| row["path"].as_str() == self.path().to_str() && row["is_gone"] == false;
        items(&listed["projects"]).find(is_here).cloned().with_context(|| format!("it is not in {listed}"))
    }
}

/// What [`Directory::listed`] gives after [`Directory::fill`] in a directory of this name.
pub fn filled(name: &str) -> [String; 4] {
    [format!("{name}prompt"), format!("echo {name}output"), format!("{name}stash"), format!("{name}plan")]
}
