//! Some processes that start together, and run to their ends amid faults.

use std::{collections::BTreeSet, fmt, ops::ControlFlow, path::Path, sync::Arc, time::Duration};

use cairn::internal::Clock;
use cairn_core::{
    Input,
    effect::{Answer, Change, Request},
    internal::{Client, Hook, Upkeep},
};
use fastrand::Rng;
use serde_json::json;

use super::{
    history::Aim,
    inspector::Inspector,
    record::{is_record, record_bytes},
};
use crate::{
    client::Event as HookEvent,
    sim::{
        Verdict,
        faults::Troubles,
        in_flight::{InFlight, choose},
        process::{Call, Event, Process, Reply},
        sabotage::is_attempt,
        shipped::{Program, Stress, WORK},
        surroundings::{SECOND, Surroundings},
        violation::require,
    },
};

/// Effects after which the processes count as stuck.
const PATIENCE: usize = 200_000;

/// After so long, a hook's checkpoint counts as late.
pub const HOOK_PATIENCE: Duration = Duration::from_millis(4500);

#[derive(Clone, Copy, Debug)]
pub enum Job {
    /// Of this conversation.
    Hook(&'static str, HookEvent<'static>),
    Undo(Aim, Program),
    Vacuum,
    Upkeep,
}

impl Job {
    fn call(self, now: i64) -> (Call, Program) {
        match self {
            Self::Hook(conversation, event) => {
                let hook = Hook {
                    client: Some(Client::Claude),
                    event: None,
                    payload: event.payload(conversation, Path::new(WORK)).to_string().into(),
                    working_directory: WORK.into(),
                    project_directory: Some(WORK.into()),
                    called_at: jiff::Timestamp::from_nanosecond(now.into()).unwrap_or_default(),
                    takes_over: false,
                    patience: HOOK_PATIENCE,
                    is_misconfigured: false,
                };
                (Call::command(hook), Program::Command)
            }
            Self::Undo(aim, program) => {
                let arguments = match aim {
                    Aim::LastTurn => json!({ "project": WORK }),
                    Aim::Turn(turn) => json!({ "project": WORK, "turn": turn }),
                    Aim::Redo => json!({ "project": WORK, "redo": true }),
                };
                (Call::Tool("timeline_undo", arguments), program)
            }
            Self::Vacuum => (Call::Tool("fcheap_vacuum", json!({})), Program::Command),
            Self::Upkeep => (Call::command(Upkeep), Program::Upkeep),
        }
    }

    fn takes_checkpoint(self) -> bool {
        matches!(self, Self::Hook(..) | Self::Undo(..))
    }
}

/// The odds, as one in so many, of each fault between two effects.
pub struct Weather {
    pub kill: u32,
    pub interrupt: u32,
    pub io_error: u32,
    pub full_disk: u32,
    pub power_failure: u32,
}

/// What became of a job.
#[derive(Debug)]
pub struct Run {
    pub job: Job,
    /// `None` if it was killed, or was a server that was told to stop.
    pub reply: Option<Reply>,
    pub troubles: Troubles,
}

impl Run {
    pub fn has_succeeded(&self) -> bool {
        matches!(self.reply, Some(Ok(_)))
    }
}

/// The timeline's record, as a process has written it.
pub struct Commit {
    pub record: Vec<u8>,
    /// What its latest checkpoint lacks.
    pub skipped: BTreeSet<String>,
}

#[derive(Default)]
pub struct Played {
    /// Those that were asked for, and then any upkeep that they started.
    pub runs: Vec<Run>,
    pub commits: Vec<Commit>,
    /// How many there were when a hook or an undo last succeeded.
    pub acknowledged_commits: Option<usize>,
    pub took: Duration,
    pub has_lost_power: bool,
    pub has_announced: bool,
}

impl fmt::Debug for Played {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runs.fmt(f)
    }
}

impl Played {
    /// The project's paths at which any process has met an I/O error.
    pub fn struck(&self) -> BTreeSet<String> {
        self.runs.iter().flat_map(|run| run.troubles.struck_in("")).collect()
    }

    pub fn named_file(&self) -> Option<&'static str> {
        match self.runs[0].job {
            Job::Hook(_, HookEvent::Edit(path)) => Some(path),
            _ => None,
        }
    }

    /// One that has succeeded looks the same if its announcement could not be removed, or is back after a power failure.
    pub fn may_leave_a_failed_hook(&self) -> bool {
        let may_fail = |run: &Run| !run.has_succeeded() || run.troubles.has_fault();
        self.has_lost_power || self.runs.iter().any(|run| matches!(run.job, Job::Hook(..)) && may_fail(run))
    }
}

pub struct Round<'a> {
    around: &'a Arc<Surroundings>,
    stress: Stress,
    random: &'a mut Rng,
    /// One for each run, and `None` once it has ended.
    processes: Vec<Option<Process>>,
    effects: Vec<InFlight>,
    played: Played,
}

impl<'a> Round<'a> {
    pub fn new(around: &'a Arc<Surroundings>, stress: Stress, random: &'a mut Rng) -> Self {
        Self { around, stress, random, processes: Vec::new(), effects: Vec::new(), played: Played::default() }
    }

    pub fn play(mut self, jobs: &[Job], weather: &Weather) -> Verdict<Played> {
        for job in jobs {
            self.start(*job)?;
        }
        for steps in 0.. {
            if self.effects.is_empty() {
                break;
            }
            require!(Protocol, steps < PATIENCE, "a deadlock among {jobs:?}");
            self.strike_or_step(weather)?;
        }
        let mut runs = self.processes.iter().zip(&self.played.runs);
        let have_ended = runs.all(|(process, run)| process.is_none() || run.reply.is_some());
        require!(Protocol, have_ended, "some of {jobs:?} wait for nothing");
        self.around.mend();
        Ok(self.played)
    }

    fn start(&mut self, job: Job) -> Verdict {
        let (call, program) = job.call(self.around.now());
        let mut process = Process::start(self.around, program, self.stress, self.random);
        let events = process.begin(1, call)?;
        self.processes.push(Some(process));
        self.played.runs.push(Run { job, reply: None, troubles: Troubles::default() });
        self.obey(self.processes.len() - 1, events)
    }

    fn feed(&mut self, process: usize, input: Input) -> Verdict {
        let Some(alive) = &mut self.processes[process] else { return Ok(()) };
        let events = alive.feed(input)?;
        self.obey(process, events)
    }

    fn obey(&mut self, process: usize, events: Vec<Event>) -> Verdict {
        for event in events {
            match event {
                Event::Request(ticket, request) => {
                    self.effects.push(InFlight { process, ticket, request, made: 0 })
                }
                Event::Reply(_, reply) => {
                    if reply.is_ok() && self.played.runs[process].job.takes_checkpoint() {
                        self.played.acknowledged_commits = Some(self.played.commits.len());
                    }
                    self.played.runs[process].reply = Some(reply);
                }
                // A second one would find the first at work, and leave.
                Event::StartUpkeep if self.played.runs.iter().any(|run| matches!(run.job, Job::Upkeep)) => {}
                Event::StartUpkeep => self.start(Job::Upkeep)?,
                Event::Exit => self.end(process),
            }
        }
        Ok(())
    }

    fn end(&mut self, process: usize) {
        self.effects.retain(|effect| effect.process != process);
        self.processes[process] = None;
    }

    fn strike_or_step(&mut self, weather: &Weather) -> Verdict {
        let process = self.random.usize(..self.processes.len());
        let mut strikes = |odds| self.random.u32(..odds) == 0;
        if strikes(weather.kill) {
            self.end(process);
        } else if strikes(weather.interrupt) {
            self.played.runs[process].troubles.was_interrupted |= self.processes[process].is_some();
            self.feed(process, Input::Interrupt)?;
        } else if strikes(weather.io_error) {
            self.around.faults().fail_next();
        } else if strikes(weather.full_disk) {
            self.around.disk.set_room(Some(self.random.usize(..2000)));
        } else if strikes(weather.power_failure) {
            for process in 0..self.processes.len() {
                self.end(process);
            }
            self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
            self.played.has_lost_power = true;
        } else {
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Verdict {
        let pause = self.random.i64(1..SECOND / 1000);
        self.around.pass_time(pause, 0);
        self.played.took += Duration::from_nanos(pause as u64);
        let effect = choose(&mut self.effects, self.random);
        let (process, ticket) = (effect.process, effect.ticket);
        match effect.advance(|request| self.perform(process, request))? {
            ControlFlow::Continue(rest) => self.effects.push(rest),
            ControlFlow::Break(answer) => self.feed(process, Input::Answered(ticket, answer))?,
        }
        Ok(())
    }

    fn perform(&mut self, process: usize, request: Request) -> Verdict<Answer> {
        let replaced = match &request {
            Request::Apply { changes } if let [Change::Replace { to, .. }] = &changes[..] => Some(to.clone()),
            _ => None,
        };
        let alive = self.processes[process].as_mut().expect("a process takes its effects with it");
        let (answer, troubles) = alive.perform(request);
        self.played.runs[process].troubles.add(&troubles);
        if let (Some(place), Answer::Apply(Ok(()))) = (replaced, &answer) {
            self.played.has_announced |= is_attempt(&place);
            if is_record(&place) {
                self.note_commit()?;
            }
        }
        Ok(answer)
    }

    /// A second try may get past an I/O error, so only the checkpoint can tell whether it did.
    fn note_commit(&mut self) -> Verdict {
        let may_skip = !self.played.struck().is_empty();
        let skipped = if may_skip { Inspector::of(self.around).skipped()? } else { BTreeSet::new() };
        self.played.commits.push(Commit { record: record_bytes(&*self.around.disk), skipped });
        Ok(())
    }
}
