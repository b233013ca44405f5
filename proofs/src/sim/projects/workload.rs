//! What people and agents do in a project.

use std::path::Path;

use fastrand::Rng;
use serde_json::json;

use super::{
    job::{Ask, Intent, Job, RUN_BUDGET},
    model::{Kind, Model, SUBDIRECTORY},
    questions::{self, Questioner},
};
use crate::{
    client::Event,
    sim::{
        process::LAST_LINE_OF_FAILURE,
        shipped::{Launch, Program},
        surroundings::Surroundings,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Keep(Kind),
    Prompt,
    /// Search for one of the project's own things.
    Find,
    /// Read anybody's thing by its whole id or hash.
    Open,
    /// Any other call with a whole id or hash.
    UseKey,
    /// Ask for anybody's thing by its name, or by the start of its id or hash.
    Guess,
    Browse,
    /// Of anybody's stash or run.
    Drop,
    Push,
    Tidy,
    /// An undo, or a restore of a checkpoint.
    RollBack,
    DropProject,
}

impl Action {
    pub fn random(random: &mut Rng) -> Self {
        match random.u8(..50) {
            0..4 => Self::Keep(Kind::Stash),
            4..8 => Self::Keep(Kind::Run),
            8..10 => Self::Keep(Kind::Blob),
            10..13 => Self::Keep(Kind::Note),
            13..18 => Self::Keep(Kind::Turn),
            18..20 => Self::Prompt,
            20..22 => Self::Find,
            22..24 => Self::Open,
            24..26 => Self::UseKey,
            26..33 => Self::Guess,
            33..42 => Self::Browse,
            42 => Self::Push,
            43 => Self::Drop,
            44..47 => Self::Tidy,
            47..49 => Self::RollBack,
            _ => Self::DropProject,
        }
    }

    /// The model could not tell what became of another call in the project at the same time.
    pub fn needs_project_alone(self) -> bool {
        matches!(self, Self::RollBack | Self::DropProject)
    }
}

/// What one job is made from.
pub struct Planner<'a> {
    pub around: &'a Surroundings,
    pub model: &'a mut Model,
    pub random: &'a mut Rng,
    pub project: usize,
}

impl Planner<'_> {
    /// `None` if there is nothing yet to do the action to.
    pub fn plan(mut self, action: Action) -> Option<Job> {
        let project = self.project;
        let (ask, intent) = match action {
            Action::Keep(kind) => {
                let thing = self.model.add_thing(project, kind, self.random.bool());
                (self.keep(thing), Intent::Keep(thing))
            }
            Action::Prompt => {
                let thing = self.model.add_thing(project, Kind::Turn, true);
                (self.hook(Event::Prompt(&self.model.things[thing].text())), Intent::Other)
            }
            Action::Find => {
                let things = self.model.things.iter().enumerate();
                let own = things.filter(|(_, thing)| thing.project == project && thing.must_last);
                let (number, thing) = self.random.choice(Vec::from_iter(own))?;
                (questions::search_for(thing), Intent::Find(number))
            }
            Action::Open => self.questioner().open()?,
            Action::UseKey => self.questioner().use_key()?,
            Action::Guess => (self.questioner().guess()?, Intent::Guess),
            Action::Browse => (self.questioner().browse(), Intent::Guess),
            Action::Drop => self.drop_thing()?,
            Action::Push => (Ask::Push, Intent::Guess),
            Action::Tidy => {
                let asks = [Ask::TidyRuns, Ask::Upkeep, Ask::tool("fcheap_vacuum", json!({}))];
                (self.random.choice(asks)?, Intent::Other)
            }
            Action::RollBack => self.roll_back(),
            Action::DropProject => {
                self.model.projects[project].has_checkpoint = false;
                self.model.doubt(project, |_| true);
                (Ask::DropProject, Intent::Guess)
            }
        };
        Some(self.job(ask, intent))
    }

    pub fn job(self, ask: Ask, intent: Intent) -> Job {
        let top = self.model.projects[self.project].directory.name.clone();
        let launch = match ask {
            Ask::Request(..) if self.random.u8(..3) == 0 => {
                Launch { program: Program::BriefServer, directory: top }
            }
            Ask::Request(..) => Launch { program: Program::FullServer, directory: top },
            Ask::Hook(_) | Ask::DropProject => Launch { program: Program::Command, directory: top },
            Ask::Upkeep => Program::Upkeep.into(),
            _ if self.random.bool() => Launch { program: Program::Command, directory: top },
            _ => Launch { program: Program::Command, directory: format!("{top}/{SUBDIRECTORY}") },
        };
        Job { project: Some(self.project), launch, ask, intent }
    }

    fn questioner(&mut self) -> Questioner<'_> {
        Questioner { model: self.model, random: self.random, project: self.project }
    }

    fn keep(&mut self, thing: usize) -> Ask {
        let thing = &self.model.things[thing];
        let (kind, name, secret, text) =
            (thing.kind, thing.name.to_string(), thing.secret.to_string(), thing.text());
        let has_own_name = thing.has_own_name;
        if matches!(kind, Kind::Stash | Kind::Turn) {
            self.model.write(self.around, self.project, &thing.path(), text.clone());
            if self.random.bool() {
                self.model.write_ignored(self.around, self.project);
            }
        }
        let name = if has_own_name { &name } else { questions::COMMON_NAME };
        match kind {
            Kind::Stash => {
                let (tags, index) = ([&secret, questions::COMMON_NAME], self.random.bool());
                Ask::tool(
                    "fcheap_save",
                    json!({ "path": ".", "name": name, "tags": tags, "gitignore": true, "index": index }),
                )
            }
            Kind::Run => {
                let command = if has_own_name { format!("{name} {secret}") } else { name.into() };
                let output = text.repeat(RUN_BUDGET / text.len() + 1)
                    + if self.random.bool() { LAST_LINE_OF_FAILURE } else { "" };
                Ask::Run { command, output }
            }
            Kind::Blob => Ask::tool("cas_add", json!({ "content": text })),
            Kind::Note => {
                Ask::tool("evo_add", json!({ "subject": name, "content": text, "message": secret }))
            }
            Kind::Turn => self.hook(Event::Shell),
        }
    }

    fn hook(&self, event: Event) -> Ask {
        let top = self.model.projects[self.project].directory.path();
        Ask::Hook(event.payload(&format!("agent{}", self.project), Path::new(&top)))
    }

    /// Another project's thing must outlast this.
    fn drop_thing(&mut self) -> Option<(Ask, Intent)> {
        let things = self.model.things.iter_mut().enumerate();
        let droppable =
            things.filter(|(_, thing)| matches!(thing.kind, Kind::Stash | Kind::Run) && thing.key.is_some());
        let (number, thing) = self.random.choice(Vec::from_iter(droppable))?;
        thing.must_last &= thing.project != self.project;
        Some((
            Ask::tool("fcheap_drop", json!({ "stash_id": thing.key, "force": true })),
            Intent::UseKey(number),
        ))
    }

    fn roll_back(&mut self) -> (Ask, Intent) {
        if self.random.bool() {
            return (Ask::tool("timeline_undo", json!({})), Intent::Undo);
        }
        let arguments = json!({ "stash_id": self.questioner().checkpoint(), "target": "." });
        (Ask::tool("fcheap_restore", arguments), Intent::Guess)
    }
}
