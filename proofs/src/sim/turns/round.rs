//! Some processes that start together, and run to their ends amid faults.

use std::{
    ops::ControlFlow,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use cairn::internal::{Engine, Executor};
use cairn_core::{
    Effect, Input, Outcome, Settings, State, ToolError,
    effect::{Answer, Change, Request},
    internal::{BuiltIn, Client, Hook, TimelineUndo, UndoStatus, Upkeep, Vacuum},
};
use fastrand::Rng;

use crate::{
    client::Event,
    sim::{
        Verdict,
        in_flight::{InFlight, choose},
        sabotage::is_attempt,
        surroundings::{SECOND, Surroundings},
        violation::require,
    },
};

/// Effects after which the processes count as stuck.
const PATIENCE: usize = 200_000;

#[derive(Clone, Copy, Debug)]
pub enum Job {
    Hook(&'static str, Event<'static>),
    Undo(Option<u64>),
    Redo,
    Vacuum,
    Upkeep,
}

impl Job {
    fn input(self, now: i64) -> Input {
        let (project, undo) = (String::from("/work"), TimelineUndo::default());
        Input::Command(match self {
            Self::Hook(conversation, event) => Hook {
                client: Some(Client::Claude),
                event: None,
                payload: event.payload(conversation, Path::new(&project)).to_string().into(),
                working_directory: project,
                project_directory: None,
                called_at: jiff::Timestamp::from_nanosecond(now.into()).unwrap_or_default(),
                takes_over: false,
                patience: Duration::from_secs(4),
                is_misconfigured: false,
            }
            .into_command(),
            Self::Undo(turn) => TimelineUndo { turn, project: Some(project), ..undo }.into_command(),
            Self::Redo => TimelineUndo { redo: true, project: Some(project), ..undo }.into_command(),
            Self::Vacuum => Vacuum {}.into_command(),
            Self::Upkeep => Upkeep.into_command(),
        })
    }

    fn ending(self, outcome: Outcome) -> Ending {
        let result = match self {
            Self::Hook(..) => outcome.of::<Hook>().map(|result| result.map(|()| None)),
            Self::Undo(_) | Self::Redo => {
                outcome.of::<TimelineUndo>().map(|result| result.map(|it| Some(it.outcome.status)))
            }
            Self::Vacuum => outcome.of::<Vacuum>().map(|result| result.map(|_| None)),
            Self::Upkeep => outcome.of::<Upkeep>().map(|result| result.map(|()| None)),
        };
        result.expect("the job says which command ran").map_or_else(Ending::Failed, Ending::Done)
    }
}

#[derive(Debug)]
pub enum Ending {
    /// With an undo's status.
    Done(Option<UndoStatus>),
    Failed(ToolError),
    Killed,
}

/// The odds, as one in so many, of each fault between two effects.
pub struct Weather {
    pub kill: u32,
    pub interrupt: u32,
    pub io_error: u32,
    pub full_disk: u32,
    pub power_failure: u32,
}

#[derive(Debug)]
pub struct Played {
    pub endings: Vec<(Job, Ending)>,
    pub has_had_fault: bool,
    pub has_had_io_error: bool,
    pub has_lost_power: bool,
    pub has_announced: bool,
}

struct Round<'a> {
    around: &'a Arc<Surroundings>,
    /// `None` once it has ended.
    processes: Vec<Option<(Engine, Executor)>>,
    effects: Vec<InFlight>,
    played: Played,
}

pub fn play(
    around: &Arc<Surroundings>,
    settings: &Settings,
    jobs: &[Job],
    weather: &Weather,
    random: &mut Rng,
) -> Verdict<Played> {
    let start = |_| {
        let state = State::new(settings.clone(), std::array::from_fn(|_| random.u8(..)));
        Some((Engine::new(state), Executor::new(around.world())))
    };
    let endings = jobs.iter().map(|job| (*job, Ending::Killed)).collect();
    let played = Played {
        endings,
        has_had_fault: false,
        has_had_io_error: false,
        has_lost_power: false,
        has_announced: false,
    };
    let mut round =
        Round { around, processes: jobs.iter().map(start).collect(), effects: Vec::new(), played };
    (0..jobs.len()).for_each(|engine| round.feed(engine, jobs[engine].input(around.now.load(Relaxed))));
    for steps in 0.. {
        if round.effects.is_empty() {
            break;
        }
        require!(Protocol, steps < PATIENCE, "a deadlock among {jobs:?}");
        if !round.strike(weather, random) {
            round.step(random)?;
        }
    }
    require!(Protocol, round.processes.iter().all(Option::is_none), "some of {jobs:?} wait for nothing");
    around.is_failing.store(false, Relaxed);
    around.disk.set_room(None);
    Ok(round.played)
}

impl Round<'_> {
    fn feed(&mut self, engine: usize, input: Input) {
        let effects = self.processes[engine].as_mut().map(|(engine, _)| engine.step(input));
        for effect in effects.into_iter().flatten() {
            match effect {
                Effect::Perform(ticket, request) => self.effects.push(InFlight {
                    engine,
                    ticket,
                    request: self.around.sabotage.rewrite(request),
                    made: 0,
                }),
                Effect::Finished(outcome) => {
                    let (job, ending) = &mut self.played.endings[engine];
                    *ending = job.ending(outcome);
                }
                Effect::Stop => self.end(engine),
                _ => {}
            }
        }
    }

    fn end(&mut self, engine: usize) {
        self.effects.retain(|effect| effect.engine != engine);
        self.processes[engine] = None;
    }

    /// Returns whether a fault has struck.
    fn strike(&mut self, weather: &Weather, random: &mut Rng) -> bool {
        let engine = random.usize(..self.processes.len());
        let mut strikes = |odds| random.u32(..odds) == 0;
        if strikes(weather.kill) {
            self.end(engine);
        } else if strikes(weather.interrupt) {
            self.feed(engine, Input::Interrupt);
        } else if strikes(weather.io_error) {
            self.around.is_failing.store(true, Relaxed);
            self.played.has_had_io_error = true;
        } else if strikes(weather.full_disk) {
            self.around.disk.set_room(Some(random.usize(..2000)));
        } else if strikes(weather.power_failure) {
            (0..self.processes.len()).for_each(|engine| self.end(engine));
            self.around.disk.lose_power(&mut |choices| random.usize(..choices));
            self.played.has_lost_power = true;
        } else {
            return false;
        }
        self.played.has_had_fault = true;
        true
    }

    fn step(&mut self, random: &mut Rng) -> Verdict {
        let pause = random.i64(1..SECOND / 1000);
        self.around.disk.set_time((self.around.now.fetch_add(pause, Relaxed) + pause) / SECOND * SECOND);
        let effect = choose(&mut self.effects, random);
        let (engine, ticket) = (effect.engine, effect.ticket);
        let (_, executor) = self.processes[engine].as_ref().expect("a process takes its effects with it");
        let perform = |request: Request| {
            let announces = matches!(&request, Request::Apply { changes } if matches!(&changes[..], [Change::Replace { to, .. }] if is_attempt(to)));
            let answer = executor.perform(request);
            self.played.has_announced |= announces && matches!(answer, Answer::Apply(Ok(())));
            Ok(answer)
        };
        match effect.advance(perform)? {
            ControlFlow::Continue(rest) => self.effects.push(rest),
            ControlFlow::Break(answer) => self.feed(engine, Input::Answered(ticket, answer)),
        }
        Ok(())
    }
}
