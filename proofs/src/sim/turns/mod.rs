//! A project's hooks, undos and collections, each a process of its own, racing and dying on a simulated disk.

mod inspector;
mod round;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use cairn::internal::Disk;
use cairn_core::{
    Settings,
    effect::Change,
    internal::{ErrorKind, UndoStatus},
};
use fastrand::Rng;

use self::{
    inspector::Inspector,
    round::{Ending, Job, Played, Weather, play},
};
use super::{
    Sabotage, Verdict,
    surroundings::{SECOND, Surroundings},
    violation::require,
};
use crate::{
    client::Event,
    rig::{Item, Tree, read_tree, settings, work, write_tree},
};

const PATHS: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];
const DAY: i64 = 86_400 * SECOND;
const CALM: Weather = Weather {
    kill: u32::MAX,
    interrupt: u32::MAX,
    io_error: u32::MAX,
    full_disk: u32::MAX,
    power_failure: u32::MAX,
};

struct Story {
    around: Arc<Surroundings>,
    settings: Settings,
    weather: Weather,
    random: Rng,
    /// The checkpoints that were acknowledged, by name, each with a time no later than its own.
    acknowledged: BTreeMap<String, (i64, Tree)>,
    /// Whether the last round is known to have left nothing out.
    is_captured: bool,
}

pub fn simulate_turns(seed: u64, sabotage: Sabotage) -> Verdict {
    let (mut random, mut settings) = (Rng::with_seed(seed), settings());
    let mut odds = |least: u32| if random.bool() { random.u32(least..least * 8) } else { u32::MAX };
    let weather = Weather {
        kill: odds(150),
        interrupt: odds(300),
        io_error: odds(150),
        full_disk: odds(300),
        power_failure: odds(300),
    };
    settings.tuning.largest_batch = [None, Some(1), Some(2), Some(5)][random.usize(..4)];
    settings.tuning.has_upkeep = random.bool();
    let around = Surroundings::new(seed, sabotage);
    let mut story =
        Story { around, settings, weather, random, acknowledged: BTreeMap::new(), is_captured: false };
    // One history in ten is long enough for its turns to fill pages.
    for _ in 0..if seed % 10 == 9 { 60 } else { story.random.usize(4..14) } {
        story.pass_time();
        if story.random.u8(..5) == 0 { story.undo()? } else { story.hooks()? }
    }
    story.around.disk.lose_power(&mut |choices| story.random.usize(..choices));
    let (mut inspector, now) = (story.inspector(), story.now());
    inspector.verify()?;
    for (name, (_, files)) in story.acknowledged.iter().filter(|(_, (at, _))| now - at < 7 * DAY) {
        require!(AcknowledgedLasts, inspector.files_at(name).as_ref().ok() == Some(files), "{name} is lost");
    }
    Ok(())
}

/// A turn that is no longer there, an undo that finds nothing to do, and the like.
fn is_reasonable(job: Job, kind: ErrorKind) -> bool {
    matches!(job, Job::Undo(_) | Job::Redo) && matches!(kind, ErrorKind::NotFound | ErrorKind::Invalid)
}

impl Story {
    fn now(&self) -> i64 {
        self.around.now.load(Relaxed)
    }

    /// No two rounds share a second.
    fn pass_time(&mut self) {
        let pause = if self.random.u8(..25) == 0 {
            self.random.i64(0..12 * DAY)
        } else {
            self.random.i64(SECOND..4 * SECOND)
        };
        self.around.disk.set_time((self.around.now.fetch_add(pause, Relaxed) + pause) / SECOND * SECOND);
    }

    fn files(&self) -> Tree {
        read_tree(&*self.around.disk, &work(""))
    }

    fn inspector(&self) -> Inspector {
        Inspector::of(&self.around)
    }

    /// Versions recur, so that content which has expired comes alive again.
    fn edit(&mut self) -> &'static str {
        let (path, disk) = (PATHS[self.random.usize(..PATHS.len())], &*self.around.disk);
        let (place, kind) = (work(path), self.random.u8(..5));
        let lines =
            String::from_iter((0..3).map(|line| format!("{path} {line} {}\n-\n", self.random.u8(..2))));
        let in_place = Change::Write { place: place.clone(), offset: 0, pieces: vec![lines.clone().into()] };
        if kind < 3 || disk.apply(&[in_place]).is_err() {
            let _ = disk.apply(&[Change::Remove { place: place.clone() }]);
            let file = (kind > 0).then(|| (place.path.split().1.into(), Item::File(0o644, lines.into())));
            write_tree(disk, &cairn::internal::parent(&place), &Tree::from_iter(file));
        }
        let places = self.files().into_keys().map(work).chain([work("")]).collect();
        let _ = disk.apply(&[Change::Sync { places }]);
        path
    }

    /// Collections run beside `jobs`, and come after them in the result.
    fn play(&mut self, mut jobs: Vec<Job>) -> Verdict<Played> {
        jobs.extend([Job::Vacuum, Job::Upkeep].into_iter().filter(|_| self.random.u8(..4) == 0));
        let played = play(&self.around, &self.settings, &jobs, &self.weather, &mut self.random)?;
        for (job, ending) in &played.endings {
            if let Ending::Failed(error) = ending {
                require!(NothingIsDamaged, error.kind() != ErrorKind::Damaged, "{job:?}: {error}");
                require!(
                    FailureIsExplained,
                    played.has_had_fault || is_reasonable(*job, error.kind()),
                    "{job:?}: {error}"
                );
            }
        }
        Ok(played)
    }

    fn hooks(&mut self) -> Verdict {
        let (path, began) = (self.edit(), self.now());
        let event = match self.random.u8(..8) {
            0 | 1 => Event::Prompt(["first", "second"][self.random.usize(..2)]),
            2 => Event::Stop,
            // A named file is all that is looked at, so it must be all that has changed.
            3 | 4 if self.is_captured && self.files().contains_key(path.as_bytes()) => Event::Edit(path),
            _ => Event::Shell,
        };
        let hook_count = self.random.usize(1..4);
        let copies =
            (0..hook_count).map(|_| Job::Hook(["one", "two"][self.random.usize(..2)], event)).collect();
        let played = self.play(copies)?;
        let is_taken = played.endings.iter().any(|ending| matches!(ending, (Job::Hook(..), Ending::Done(_))));
        let (seen, is_captured) = (self.inspector().timeline()?, self.inspector().is_captured()?);
        if is_taken && seen.has_skips {
            require!(FailureIsExplained, played.has_had_io_error, "{played:?} skipped a file");
            let again = play(
                &self.around,
                &self.settings,
                &[Job::Hook("one", Event::Shell)],
                &CALM,
                &mut self.random,
            )?;
            require!(CheckpointIsTrue, self.inspector().is_captured()?, "{again:?} still skips a file");
        } else if is_taken {
            require!(CheckpointIsTrue, is_captured, "{played:?} left changes out");
            let is_new = |(_, second): &(&String, &i64)| **second >= began / SECOND;
            let new = Vec::from_iter(seen.steps.iter().filter(is_new).map(|(name, _)| name.clone()));
            // One hook may have skipped a file that it could not read, which the next one then took.
            if !played.has_had_io_error || hook_count == 1 {
                require!(CheckpointIsTrue, new.len() <= 1, "{played:?} left the steps {new:?}");
                let files = self.files();
                self.acknowledged.extend(new.into_iter().map(|name| (name, (began, files.clone()))));
            }
        } else if played.has_announced && !played.has_lost_power && !is_captured {
            require!(GapIsShown, seen.last_gap_second >= Some(began / SECOND), "{played:?} left no gap");
        }
        self.is_captured = is_taken;
        Ok(())
    }

    fn undo(&mut self) -> Verdict {
        self.edit();
        let (before, turn) = (self.files(), self.random.bool().then(|| self.random.u64(1..8)));
        let played = self.play(vec![Job::Undo(turn)])?;
        let is_unchanged = self.files() == before;
        match played.endings[0].1 {
            Ending::Done(Some(UndoStatus::Conflict)) => {
                require!(UndoLosesNothing, is_unchanged, "a conflict has changed files");
            }
            Ending::Done(Some(UndoStatus::Done)) if !is_unchanged && self.random.bool() => {
                let redone = play(&self.around, &self.settings, &[Job::Redo], &CALM, &mut self.random)?;
                // What the undo's own checkpoint could not read, a redo leaves alone and names.
                let files = self.files();
                let is_exact = files == before;
                let is_excused = || played.has_had_io_error && self.inspector().has_held(&before, &files);
                require!(UndoLosesNothing, is_exact || is_excused(), "{redone:?} is not exact");
            }
            _ if !is_unchanged => {
                // A file that could not be read is in no checkpoint, and must then have been left as it was.
                let spared = if played.has_had_io_error { self.files() } else { Tree::new() };
                let is_held = self.inspector().has_held(&before, &spared);
                require!(UndoLosesNothing, is_held, "{played:?} has lost files");
            }
            _ => {}
        }
        self.is_captured = false;
        Ok(())
    }
}
