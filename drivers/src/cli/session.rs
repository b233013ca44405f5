//! One command's engine, and how its results are shown.

use std::{
    env,
    io::{self, Write},
    time::Duration,
};

use cairn_core::{
    Progress, Reply, State,
    internal::{
        BuiltIn, ErrorKind, RemoteAccess,
        brief::{Part, Tell},
    },
};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{Failure, Global, Result, config::Config, machine, remotes, succeed_if, terminal};
use crate::driver::Blocking;

pub struct Session {
    pub config: Config,
    pub is_json: bool,
    is_quiet: bool,
    has_colour: bool,
    /// One that has no name in the configuration.
    remote: Option<RemoteAccess>,
    /// Otherwise the command deals with them itself.
    pub is_interrupted_by_signals: bool,
    driver: Option<Blocking>,
}

impl Session {
    pub fn new(config: Config, global: &Global) -> Self {
        let has_colour = !global.no_color && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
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

    /// The command line acts for the person, so its one root is `/`.
    pub fn driver(&mut self) -> Result<&mut Blocking> {
        let driver = match self.driver.take() {
            Some(driver) => driver,
            None => {
                let (mut settings, mut world) = machine::assemble(&self.config, &["/".into()])?;
                remotes::attach(&self.config, self.remote.clone(), &mut settings, &mut world);
                let state = State::new(settings, machine::seed()?);
                let driver = Blocking::new(state, machine::executor(&self.config, world)).solitary();
                if self.is_interrupted_by_signals {
                    driver.mailbox().post_signals()?;
                }
                driver
            }
        };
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
        for part in result.tell(&terminal::wording()).0 {
            match part {
                Part::Content(_) | Part::Table { .. } if self.is_json => {}
                Part::Content(text) => terminal::print(&terminal::content(&text))?,
                Part::Table { header, rows } => terminal::print(&terminal::table(header, rows))?,
                Part::Remark(remark) => self.remark(remark),
                Part::Warning(warning) => self.warn(warning),
                Part::More(cursor) => self.remark(format!("There is more: add --cursor {cursor}")),
            }
        }
        Ok(())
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
