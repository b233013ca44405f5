//! Several projects in one store, each with words of its own that no reply in another may hold.

mod checks;
mod job;
mod model;
mod questions;
mod words;
mod workload;

use std::sync::Arc;

use cairn_core::{effect::Base, internal::Verify};
use fastrand::Rng;

use self::{
    job::{Intent, Job},
    model::{Kind, Model},
    words::words_in,
    workload::{Action, Planner},
};
use super::{
    Check, Sabotage, Verdict,
    files::GITIGNORE,
    process::Process,
    round::{CALM, Round, Weather},
    shipped::Stress,
    surroundings::{SECOND, Surroundings},
    violation::require,
};
use crate::rig::{Item, at, read_tree, work};

const MOST_PROJECTS: usize = 4;

/// Far more than anything lives, but it counts as one day of use.
const CLOCK_ERROR: i64 = 90 * 86_400 * SECOND;
/// So that those days stay fewer than the week that a run lives.
const MOST_WRONG_CLOCKS: usize = 2;

struct History {
    around: Arc<Surroundings>,
    stress: Stress,
    random: Rng,
    model: Model,
    /// They go on running between rounds, with all that they have cached.
    servers: Vec<Process>,
}

pub fn simulate_projects(seed: u64, sabotage: Sabotage) -> Verdict {
    let mut random = Rng::with_seed(seed);
    let (weather, stress) = (Weather::random(&mut random), Stress::random(&mut random));
    let around = Surroundings::without_repository(seed, sabotage);
    let mut history = History { around, stress, random, model: Model::default(), servers: Vec::new() };
    for number in 0..history.random.usize(2..=3) {
        history.pass_time();
        let is_git = number == 0 || history.random.u8(..3) > 0;
        let project = history.model.add_project(&history.around, is_git);
        history.set_up(project)?;
    }
    let mut wrong_clocks = 0;
    for _ in 0..history.random.usize(12..30) {
        history.pass_time();
        let project = history.random.usize(..history.model.projects.len());
        match history.random.u8(..20) {
            0 => history.rename(project),
            1 if history.model.projects.len() < MOST_PROJECTS => history.copy(project)?,
            2 if wrong_clocks < MOST_WRONG_CLOCKS => {
                wrong_clocks += 1;
                let error = if history.random.bool() { CLOCK_ERROR } else { -CLOCK_ERROR };
                history.around.pass_time(error, 0);
                history.play_any(&weather)?;
                history.around.pass_time(-error, 0);
            }
            3 | 4 => {
                history.spoil_a_path(project);
                history.play_any(&weather)?;
            }
            _ => history.play_any(&weather)?,
        }
    }
    history.audit()
}

impl History {
    /// Too little for anything to expire.
    fn pass_time(&mut self) {
        self.around.pass_time(self.random.i64(SECOND..4 * SECOND), 0);
    }

    fn planner(&mut self, project: usize) -> Planner<'_> {
        Planner { around: &self.around, model: &mut self.model, random: &mut self.random, project }
    }

    /// A plain directory becomes a project when a server that has it for its root first keeps something.
    fn set_up(&mut self, project: usize) -> Verdict {
        if self.model.projects[project].is_git {
            return Ok(());
        }
        let jobs = Vec::from_iter(self.planner(project).plan(Action::Keep(Kind::Blob)));
        self.play(&jobs, &CALM)
    }

    fn rename(&mut self, project: usize) {
        let old = &self.model.projects[project].directory.name;
        self.servers.retain(|server| server.launch.directory != *old);
        self.model.rename(&self.around, project);
    }

    fn copy(&mut self, original: usize) -> Verdict {
        let copy = self.model.copy(&self.around, original);
        // The copy must not pass for the original even when that is no longer where it was seen.
        if self.random.bool() {
            self.rename(original);
        }
        self.set_up(copy)
    }

    /// One of those that say which project a directory is, and which of its files are ignored.
    fn spoil_a_path(&mut self, project: usize) {
        let directory = &self.model.projects[project].directory;
        let places = [work(""), directory.place(GITIGNORE), directory.place(".git/HEAD")];
        let (times, place) = (self.random.usize(1..4), &places[self.random.usize(..places.len())]);
        self.around.faults().fail_reads(times, place.clone());
    }

    fn play_any(&mut self, weather: &Weather) -> Verdict {
        let (mut chosen, mut jobs) = (Vec::<(usize, Action)>::new(), Vec::new());
        for _ in 0..self.random.usize(1..5) {
            let (project, action) =
                (self.random.usize(..self.model.projects.len()), Action::random(&mut self.random));
            let clashes = |(other_project, other): &(usize, Action)| {
                *other_project == project && (action.needs_project_alone() || other.needs_project_alone())
            };
            if !chosen.iter().any(clashes) {
                chosen.push((project, action));
                jobs.extend(self.planner(project).plan(action));
            }
        }
        self.play(&jobs, weather)
    }

    fn play(&mut self, jobs: &[Job], weather: &Weather) -> Verdict {
        let round = Round::new(&self.around, self.stress, &mut self.random);
        let runs = round.play_with(&mut self.servers, jobs, weather)?.runs;
        runs.iter().try_for_each(|run| checks::check_reply(&self.model, run))?;
        checks::acknowledge(&mut self.model, &runs);
        Ok(())
    }

    /// Cuts the power. Each project must then find all that it was told is kept, and nothing else.
    fn audit(mut self) -> Verdict {
        self.servers.clear();
        self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
        for project in 0..self.model.projects.len() {
            let mut asks = Vec::from(questions::overview().map(|ask| (ask, Intent::Other)));
            let things = self.model.things.iter().enumerate();
            let own = things.filter(|(_, thing)| thing.project == project && thing.must_last);
            asks.extend(own.map(|(number, thing)| (questions::search_for(thing), Intent::Find(number))));
            for (ask, intent) in asks {
                let job = self.planner(project).job(ask, intent);
                self.play(&[job], &CALM)?;
            }
        }
        for (path, item) in read_tree(&*self.around.disk, &at(Base::Store, "")) {
            let Item::File(_, bytes) = item else { continue };
            let (path, words) = (String::from_utf8_lossy(&path), words_in(&String::from_utf8_lossy(&bytes)));
            require!(ErasedIsGone, words.is_disjoint(&self.model.erased), "{path} holds {words:?}");
        }
        let audit = self
            .around
            .command_line()
            .run(Verify::Only)
            .map_err(|error| Check::NothingIsDamaged.fails(error))?;
        require!(NothingIsDamaged, audit.sound, "{audit:?}");
        Ok(())
    }
}
