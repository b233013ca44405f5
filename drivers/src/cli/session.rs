//! One command's engine, and how its results are shown.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use cairn_core::{
    Progress, Reply, State,
    internal::{
        BuiltIn, ErrorKind, FindStore, RemoteAccess,
        brief::{Part, Tell},
    },
};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use signal_hook::consts::SIGINT;

use super::{Failure, Global, Result, config::Config, machine, pager, remotes, succeed_if, terminal};
use crate::driver::Blocking;

pub struct Session {
    pub config: Config,
    pub is_json: bool,
    pub is_quiet: bool,
    has_colour: bool,
    /// One that has no name in the configuration.
    remote: Option<RemoteAccess>,
    /// Otherwise the command deals with them itself.
    pub is_interrupted_by_signals: bool,
    driver: Option<Blocking>,
}

/// The command line acts for the person, so its one root is `/`.
pub fn start(config: &Config, remote: Option<RemoteAccess>) -> Result<Blocking> {
    let (mut settings, mut world) = machine::assemble(config, &["/".into()])?;
    remotes::attach(config, remote, &mut settings, &mut world);
    Ok(Blocking::new(
        State::new(settings, machine::seed()?),
        machine::executor(config, world).running_programs(),
    )
    .solitary())
}

/// The store that `init` gave the project at `directory`. If the usual store cannot say, the command itself reports why.
fn own_store(config: &Config, usual: &mut Blocking, directory: &Path) -> Option<PathBuf> {
    let directory = machine::from_top(directory).filter(|_| !config.is_store_given)?;
    usual.run(FindStore(directory), drop).ok()?.as_ref().map(machine::to_path)
}

/// The same for a server, which has its own engine.
pub fn use_own_store(config: &mut Config, directory: &Path) -> Result {
    if let Some(store) = own_store(config, &mut start(config, None)?, &machine::resolved(directory)) {
        config.store = store;
    }
    Ok(())
}

impl Session {
    pub fn new(config: Config, global: &Global) -> Self {
        let has_colour = !global.no_color
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self {
            config,
            is_json: global.json,
            is_quiet: global.quiet,
            has_colour,
            remote: None,
            is_interrupted_by_signals: true,
            driver: None,
        }
    }

    /// `remote` is a name from the configuration, an S3 address or a directory.
    pub fn use_remote(&mut self, remote: &str) -> Result {
        self.remote = remotes::unnamed(&self.config, remote)?;
        Ok(())
    }

    /// It is started on the store of the project where the command runs.
    pub fn driver(&mut self) -> Result<&mut Blocking> {
        if let Some(driver) = self.driver.take() {
            return Ok(self.driver.insert(driver));
        }
        let mut driver = start(&self.config, self.remote.clone())?;
        if let Some(store) =
            env::current_dir().ok().and_then(|here| own_store(&self.config, &mut driver, &here))
        {
            self.config.store = store;
            driver = start(&self.config, self.remote.clone())?;
        }
        if self.is_interrupted_by_signals {
            driver.mailbox().post_signals()?;
        }
        Ok(self.driver.insert(driver))
    }

    pub fn run<O: BuiltIn>(&mut self, operation: O) -> Result<O::Output> {
        let bar = if self.is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let colours = if self.has_colour { ":.cyan/blue" } else { "" };
        let (is_quiet, mut has_total) = (self.is_quiet, None);
        let show = |Progress { stage, done, total, is_waiting, .. }| {
            if is_waiting && !is_quiet {
                let _ = bar.suspend(|| writeln!(io::stderr(), "{stage}"));
            }
            // A command that is over at once shows nothing.
            if is_waiting || bar.is_hidden() || bar.elapsed() < Duration::from_millis(200) {
                return;
            }
            if has_total.replace(total > 0) != Some(total > 0) {
                let rest = if total > 0 {
                    format!("{{wide_bar{colours}}} {{percent:>3}}%")
                } else {
                    "{bytes}".into()
                };
                let style = ProgressStyle::with_template(&format!("{{msg:22}} {rest}"));
                bar.set_style(style.expect("the template is valid"));
            }
            bar.set_message(stage);
            bar.set_length(total);
            bar.set_position(done);
        };
        let result = self.driver()?.run(operation, show);
        bar.finish_and_clear();
        result.map_err(|error| match error.kind() {
            ErrorKind::Cancelled => Failure::Interrupted,
            ErrorKind::NotFound => Failure::NotFound(error.to_string()),
            _ => error.into(),
        })
    }

    /// Prints a result as JSON, or as `for_people` has it.
    pub fn show<T: Serialize>(&self, result: &T, for_people: impl FnOnce(&T) -> String) -> Result {
        terminal::print(&if self.is_json { terminal::json(result)? } else { for_people(result) })
    }

    /// Runs an operation and prints its result.
    pub fn present<O: BuiltIn<Output: Serialize>>(
        &mut self,
        operation: O,
        for_people: impl FnOnce(&O::Output) -> String,
    ) -> Result<O::Output> {
        let result = self.run(operation)?;
        self.show(&result, for_people).map(|()| result)
    }

    /// Prints a result's own rendering, or with `--json` the result itself.
    pub fn tell<T: Tell + Serialize>(&self, result: &T) -> Result {
        self.tell_as(result, result)
    }

    /// The same, for a command whose JSON is only a part of the result.
    pub fn tell_as(&self, json: &impl Serialize, result: &impl Tell) -> Result {
        if self.is_json {
            terminal::print(&terminal::json(json)?)?;
        }
        let parts = result.tell(&terminal::wording()).0;
        let has_patch = parts.iter().any(|part| matches!(part, Part::Patch(patch) if !patch.is_empty()));
        if has_patch && !self.is_json && io::stdout().is_terminal() {
            return pager::page(&String::from_iter(parts.into_iter().map(|part| self.for_pager(part))));
        }
        for part in parts {
            match part {
                Part::Content(_) | Part::Patch(_) | Part::Table { .. } if self.is_json => {}
                Part::Content(text) | Part::Patch(text) => terminal::print(&terminal::content(&text))?,
                Part::Table { header, rows } => terminal::print(&terminal::table(header, rows))?,
                Part::Remark(remark) => self.remark(remark),
                Part::Warning(warning) => self.warn(warning),
                Part::More(cursor) => self.remark(format!("There is more: add --cursor {cursor}")),
            }
        }
        Ok(())
    }

    /// The pager hides standard error, so remarks and warnings go with the rest.
    fn for_pager(&self, part: Part) -> String {
        match part {
            Part::Content(text) => terminal::plain_lines(&text),
            Part::Patch(patch) => self.patch_for_terminal(&patch),
            Part::Table { header, rows } => terminal::table(header, rows),
            Part::Remark(remark) if !self.is_quiet => terminal::lines([remark]),
            Part::Warning(warning) => terminal::lines([format!("warning: {warning}")]),
            Part::Remark(_) | Part::More(_) => String::new(),
        }
    }

    pub fn patch_for_terminal(&self, patch: &str) -> String {
        let plain = terminal::plain_lines(patch);
        if self.has_colour { pager::coloured(&plain) } else { plain }
    }

    /// Meanwhile Ctrl-C ends the process, as it would one with no engine, which has nothing to clean up between operations.
    pub fn wait_for_person<T>(&self, wait: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let hook = signal_hook::flag::register_conditional_default(SIGINT, Arc::new(AtomicBool::new(true)))?;
        let answer = wait(self);
        signal_hook::low_level::unregister(hook);
        answer
    }

    /// Whether a person is there to answer a question.
    pub fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal() && !self.is_json
    }

    /// Runs an operation and tells its result.
    pub fn report<O: BuiltIn<Output: Tell + Serialize>>(&mut self, operation: O) -> Result<O::Output> {
        let result = self.run(if self.is_json { operation } else { operation.abridged() })?;
        self.tell(&result).map(|()| result)
    }

    /// The same, and the command fails if the work did in part.
    pub fn attempt<O: BuiltIn<Output: Tell + Reply>>(&mut self, operation: O) -> Result {
        succeed_if(!self.report(operation)?.is_error())
    }

    /// Says on standard error what a person would like to know, and a script would not.
    pub fn remark(&self, text: impl AsRef<str>) {
        if !self.is_quiet && !self.is_json {
            let _ = writeln!(io::stderr(), "{}", terminal::plain(text.as_ref()));
        }
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        let _ = writeln!(io::stderr(), "warning: {}", terminal::plain(text.as_ref()));
    }
}
