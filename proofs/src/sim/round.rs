//! Some processes that start together, and run to their ends amid faults.

use std::{fmt, ops::ControlFlow, sync::Arc, time::Duration};

use cairn::internal::Clock;
use cairn_core::{
    Input,
    effect::{Answer, Change, Place, Request},
};
use fastrand::Rng;

use super::{
    Verdict,
    faults::Troubles,
    in_flight::{InFlight, choose},
    process::{Call, Event, Process, Reply},
    shipped::{Launch, Program, Stress},
    surroundings::{SECOND, Surroundings},
    violation::require,
};

/// Effects after which the processes count as stuck.
const PATIENCE: usize = 200_000;

/// What one process of a round is asked to do.
pub trait Play: Clone + fmt::Debug {
    /// What a model needs to know of the middle of a round.
    type Notes: Default;

    /// The job that a process starts in the background.
    fn upkeep() -> Self;

    fn call(&self, now: i64) -> (Call, Launch);

    fn note_success(&self, _notes: &mut Self::Notes) {}

    /// Some process has just renamed a file to this place.
    fn note_replacement(_played: &mut Played<Self>, _around: &Surroundings, _place: &Place) -> Verdict {
        Ok(())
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

pub const CALM: Weather = Weather {
    kill: u32::MAX,
    interrupt: u32::MAX,
    io_error: u32::MAX,
    full_disk: u32::MAX,
    power_failure: u32::MAX,
};

/// Each kind of trouble is off in about half the histories, so that none always hides another.
pub fn odds(random: &mut Rng, least: u32) -> u32 {
    if random.bool() { random.u32(least..least * 8) } else { u32::MAX }
}

impl Weather {
    pub fn random(random: &mut Rng) -> Self {
        Self {
            kill: odds(random, 150),
            interrupt: odds(random, 300),
            io_error: odds(random, 150),
            full_disk: odds(random, 300),
            power_failure: odds(random, 300),
        }
    }
}

/// What became of a job.
#[derive(Debug)]
pub struct Run<J> {
    pub job: J,
    /// `None` if it was killed, or was a server that was told to stop.
    pub reply: Option<Reply>,
    pub troubles: Troubles,
}

impl<J> Run<J> {
    pub fn has_succeeded(&self) -> bool {
        matches!(self.reply, Some(Ok(_)))
    }
}

pub struct Played<J: Play> {
    /// Those that were asked for, and then any upkeep that they started.
    pub runs: Vec<Run<J>>,
    pub took: Duration,
    pub has_lost_power: bool,
    pub notes: J::Notes,
}

impl<J: Play> fmt::Debug for Played<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runs.fmt(f)
    }
}

pub struct Round<'a, J: Play> {
    around: &'a Arc<Surroundings>,
    stress: Stress,
    random: &'a mut Rng,
    /// One for each run, and `None` once it has ended.
    processes: Vec<Option<Process>>,
    effects: Vec<InFlight>,
    /// The servers that run, and have no job in this round.
    idle: Vec<Process>,
    has_started_upkeep: bool,
    played: Played<J>,
}

impl<'a, J: Play> Round<'a, J> {
    pub fn new(around: &'a Arc<Surroundings>, stress: Stress, random: &'a mut Rng) -> Self {
        let played = Played {
            runs: Vec::new(),
            took: Duration::ZERO,
            has_lost_power: false,
            notes: J::Notes::default(),
        };
        Self {
            around,
            stress,
            random,
            processes: Vec::new(),
            effects: Vec::new(),
            idle: Vec::new(),
            has_started_upkeep: false,
            played,
        }
    }

    pub fn play(self, jobs: &[J], weather: &Weather) -> Verdict<Played<J>> {
        self.play_with(&mut Vec::new(), jobs, weather)
    }

    /// Gives a job to one of `servers` if that suits it, and leaves there all that still run at the end.
    pub fn play_with(
        mut self,
        servers: &mut Vec<Process>,
        jobs: &[J],
        weather: &Weather,
    ) -> Verdict<Played<J>> {
        self.idle.append(servers);
        for job in jobs {
            self.start(job.clone())?;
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
        let survivors =
            self.processes.into_iter().flatten().filter(|process| process.launch.program.is_server());
        servers.extend(survivors.chain(self.idle));
        Ok(self.played)
    }

    fn start(&mut self, job: J) -> Verdict {
        let (call, launch) = job.call(self.around.now());
        self.has_started_upkeep |= launch.program == Program::Upkeep;
        let mut process = match self.idle.iter().position(|server| server.launch == launch) {
            Some(server) => self.idle.remove(server),
            None => Process::start(self.around, launch, self.stress, self.random),
        };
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
                    if reply.is_ok() {
                        self.played.runs[process].job.note_success(&mut self.played.notes);
                    }
                    self.played.runs[process].reply = Some(reply);
                }
                // A second one would find the first at work, and leave.
                Event::StartUpkeep if self.has_started_upkeep => {}
                Event::StartUpkeep => self.start(J::upkeep())?,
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
            self.idle.clear();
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
            J::note_replacement(&mut self.played, self.around, &place)?;
        }
        Ok(answer)
    }
}
