//! A project's hooks, undos and collections, each a process of its own, racing and dying on a simulated disk.

mod history;
mod inspector;
mod job;
mod marks;
mod record;
mod story;
mod undo;

use fastrand::Rng;

use self::job::Job;
pub use self::{history::Aim, story::Story};
use super::{
    Sabotage, Verdict,
    directory::Editor,
    files::{Entry, any_path},
    round::{Weather, odds},
    shipped::{Program, Stress},
    surroundings::{SECOND, Surroundings},
    violation::require,
};
use crate::{
    client::Event,
    rig::{read_tree, work},
};

const PATHS: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];

/// Decides what happens next in a story.
struct Author {
    story: Story,
    random: Rng,
    weather: Weather,
    /// The odds that a path cannot be read for a part of a round, or for all of it.
    spoilt_path: u32,
    /// One conversation, whose hooks come in their order. Without a fault, its turns then bear no mark.
    is_orderly: bool,
    is_prompted: bool,
}

pub fn simulate_turns(seed: u64, sabotage: Sabotage) -> Verdict {
    let mut random = Rng::with_seed(seed);
    let weather = Weather::random(&mut random);
    let (spoilt_path, is_orderly) = (odds(&mut random, 1), random.u8(..3) == 0);
    let story = Story::with(Surroundings::new(seed, sabotage), Stress::random(&mut random), random.fork());
    let mut author = Author { story, random, weather, spoilt_path, is_orderly, is_prompted: false };
    // One history in ten is long enough for its turns to fill pages.
    for _ in 0..if seed % 10 == 9 { 60 } else { author.random.usize(4..14) } {
        author.pass_time();
        if author.random.u8(..4) == 0 { author.undo()? } else { author.hooks()? }
    }
    author.story.audit()
}

impl Author {
    /// No two rounds share a second.
    fn pass_time(&mut self) {
        let longest = if self.random.u8(..25) == 0 { 12 * history::DAY } else { 4 * SECOND };
        self.story.around.pass_time(self.random.i64(SECOND..longest), 0);
    }

    /// Versions recur, so that content which has expired comes alive again. Most edits change one line, so that they merge.
    fn edit(&mut self) -> &'static str {
        let (path, mut files) = (PATHS[self.random.usize(..PATHS.len())], self.story.files().clone());
        let first = String::from_iter((0..3).map(|line| format!("{path} {line} is 0\n{line}\n")));
        let mut lines =
            Vec::from_iter(files.get(path).and_then(Entry::text).unwrap_or(&first).lines().map(String::from));
        for _ in 0..self.random.usize(1..3) {
            let line = self.random.usize(..3);
            lines[2 * line] = format!("{path} {line} is {}", self.random.u8(..3));
        }
        match self.random.u8(..6) {
            0 => files.remove(path),
            _ => files.insert(path.into(), Entry::File(lines.join("\n") + "\n")),
        };
        self.story.write(files, if self.random.bool() { Editor::InPlace } else { Editor::ByRename });
        path
    }

    /// Collections run beside `jobs`.
    fn with_company(&mut self, mut jobs: Vec<Job>) -> Vec<Job> {
        jobs.extend([Job::Vacuum, Job::Upkeep].into_iter().filter(|_| self.random.u8(..4) == 0));
        if self.random.u32(..self.spoilt_path) == 0 {
            let times = [1, 2, 3, usize::MAX][self.random.usize(..4)];
            self.story.around.faults().fail_reads(times, work(any_path(&mut self.random)));
        }
        jobs
    }

    fn hooks(&mut self) -> Verdict {
        self.story.call += 1;
        let conversations = if self.is_orderly { &["one"][..] } else { &["one", "two"] };
        let copies = 0..self.random.usize(1..4);
        let speakers =
            Vec::from_iter(copies.map(|_| conversations[self.random.usize(..conversations.len())]));
        let path = self.edit();
        let event = match self.random.u8(..8) {
            _ if self.is_orderly && !self.is_prompted => Event::Prompt("first"),
            0 | 1 => Event::Prompt(["first", "second"][self.random.usize(..2)]),
            2 => Event::Stop,
            // A named file is all that is looked at, so it must be all that has changed.
            3 | 4 if self.story.was_captured && self.story.files().contains_key(path) => Event::Edit(path),
            _ => Event::Shell,
        };
        self.is_prompted = !matches!(event, Event::Stop);
        // The hooks that an earlier release registered report no start.
        if matches!(event, Event::Shell) && self.random.u8(..4) > 0 {
            self.report(&speakers, Event::BEFORE_SHELL)?;
            self.pass_time();
            self.edit();
        }
        if !matches!(event, Event::Edit(_)) && self.random.bool() {
            self.edit();
        }
        self.report(&speakers, event)
    }

    fn report(&mut self, speakers: &[&'static str], event: Event<'static>) -> Verdict {
        let hooks = speakers.iter().map(|speaker| Job::Hook(speaker, event, self.story.call)).collect();
        let jobs = self.with_company(hooks);
        self.story.play_hooks(&jobs, &self.weather)
    }

    fn undo(&mut self) -> Verdict {
        if self.random.u8(..4) > 0 {
            self.edit();
        }
        let aim = match self.random.u8(..8) {
            0 => Aim::Redo,
            1..4 => Aim::LastTurn,
            _ => Aim::Turn(self.random.u64(1..=self.story.last_turn() + 1)),
        };
        // A server cannot tell which of two conversations is asking.
        let is_ambiguous = aim == Aim::LastTurn && !self.is_orderly;
        let program = if is_ambiguous || self.random.bool() { Program::Command } else { Program::FullServer };
        let jobs = self.with_company(vec![Job::Undo(aim, program)]);
        let before = read_tree(&*self.story.around.disk, &work(""));
        let played = self.story.play_undo(aim, &jobs, &self.weather)?;
        let has_changed = read_tree(&*self.story.around.disk, &work("")) != before;
        if played.runs[0].has_succeeded() && aim != Aim::Redo && has_changed && self.random.bool() {
            self.story.undo(Aim::Redo)?;
            // The model has no directories. With nothing skipped, a redo brings those back too.
            let redone = read_tree(&*self.story.around.disk, &work(""));
            require!(
                UndoIsExact,
                redone == before || !played.struck().is_empty(),
                "the redo gives {redone:?} and not {before:?}, after {played:?}"
            );
        }
        Ok(())
    }
}
