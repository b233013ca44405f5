//! An engine with workers: requests go out to threads, and their answers come back as inputs.

use std::{
    collections::VecDeque,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use cairn_core::{
    Effect, Input, State,
    effect::{Lane, Request},
    step,
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level,
};

use crate::executor::{Executor, Pool};

/// Holds the state between steps.
pub struct Engine(Option<State>);

impl Engine {
    pub fn new(state: State) -> Self {
        Self(Some(state))
    }

    pub fn step(&mut self, input: Input) -> Vec<Effect> {
        let (state, effects) = step(self.0.take().expect("no earlier step panicked"), input);
        self.0 = Some(state);
        effects
    }
}

/// How other threads reach the engine.
#[derive(Clone)]
pub struct Mailbox {
    sender: mpsc::Sender<Input>,
    waker: Option<Arc<mio::Waker>>,
}

impl Mailbox {
    /// Once the engine has stopped, nobody is waiting for the input, and it is dropped.
    pub fn post(&self, input: Input) {
        let _ = self.sender.send(input);
        let _ = self.waker.as_ref().map(|waker| waker.wake());
    }

    /// The first signal lets the engine clean up. A second one ends the process at once.
    pub fn post_signals(self) -> io::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        thread::spawn(move || {
            let mut signals = signals.forever();
            signals.next();
            let first = Instant::now();
            self.post(Input::Interrupt);
            signals.find(|_| first.elapsed() > SIGNAL_ECHO).map(low_level::emulate_default_handler)
        });
        Ok(())
    }
}

/// Under a launcher such as npx, one Ctrl-C arrives twice: from the terminal, and passed on by the launcher.
const SIGNAL_ECHO: Duration = Duration::from_millis(500);

/// More waiting effects than this queue up, which no workload within the engine's limits causes for long.
const WAITING_THREADS: usize = 256;

pub struct Runner {
    engine: Engine,
    pub executor: Arc<Executor>,
    pub waiting: Pool,
    bulk: Pool,
    pub mailbox: Mailbox,
    pub inputs: mpsc::Receiver<Input>,
    /// Whether the engine has only one call.
    pub is_solitary: bool,
    /// Until then it starts no thread for the disk, since a short call would be over before that pays.
    pub is_threadless_until: Option<Instant>,
    unanswered: usize,
}

impl Runner {
    pub fn new(state: State, executor: Executor, waker: Option<mio::Waker>) -> Self {
        let (sender, inputs) = mpsc::channel();
        Self {
            bulk: Pool::new(state.settings().workers),
            waiting: Pool::new(WAITING_THREADS),
            engine: Engine::new(state),
            executor: Arc::new(executor),
            mailbox: Mailbox { sender, waker: waker.map(Arc::new) },
            inputs,
            is_solitary: false,
            is_threadless_until: None,
            unanswered: 0,
        }
    }

    /// Steps the engine and starts what it asks for. Returns the effects that are left to the driver.
    pub fn feed(&mut self, input: Input) -> Vec<Effect> {
        let (mut inputs, mut rest) = (VecDeque::from([input]), Vec::new());
        while let Some(input) = inputs.pop_front() {
            self.unanswered -= usize::from(matches!(input, Input::Answered(..) | Input::Panicked(_)));
            let effects = self.engine.step(input);
            self.unanswered += effects.iter().filter(|effect| matches!(effect, Effect::Perform(..))).count();
            for effect in effects {
                let Effect::Perform(ticket, request) = effect else {
                    match effect {
                        Effect::Upkeep => self.executor.start_upkeep(),
                        effect => rest.push(effect),
                    }
                    continue;
                };
                // Nothing else can happen until it is answered, so handing it to a thread would only add delay.
                let is_young = || self.is_threadless_until.is_some_and(|until| Instant::now() < until);
                let is_all_there_is = self.is_solitary
                    && (self.unanswered == 1 || is_young() && is_small(&request))
                    && is_about_disk(&request)
                    && !request.is_remote();
                let (executor, mailbox) = (self.executor.clone(), self.mailbox.clone());
                let answer = move || {
                    let answer = catch_unwind(AssertUnwindSafe(|| executor.perform(request)));
                    answer.map_or(Input::Panicked(ticket), |answer| Input::Answered(ticket, answer))
                };
                match ticket.lane() {
                    Lane::Instant => inputs.push_back(answer()),
                    _ if is_all_there_is => mailbox.post(answer()),
                    Lane::Waiting => self.waiting.run(move || mailbox.post(answer())),
                    Lane::Bulk => self.bulk.run(move || mailbox.post(answer())),
                }
            }
        }
        rest
    }
}

/// The others may wait for as long as a pipe or a server likes, and a signal must be heard meanwhile.
fn is_about_disk(request: &Request) -> bool {
    use Request::{Apply, ChangedSince, Describe, Inspect, List, Names, Read, Work};
    matches!(
        request,
        Apply { .. }
            | ChangedSince { .. }
            | Describe { .. }
            | Inspect { .. }
            | List { .. }
            | Names { .. }
            | Read { .. }
            | Work { .. }
    )
}

/// A large batch is the start of much work, which other threads should share.
fn is_small(request: &Request) -> bool {
    const FEW: usize = 8;
    match request {
        Request::List { directories } => directories.len() <= FEW,
        Request::Work { spans, .. } => spans.len() <= FEW,
        _ => true,
    }
}
