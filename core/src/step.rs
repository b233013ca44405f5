//! The one way in: [`step`].

use alloc::vec::Vec;

use crate::{
    boundary::{Effect, Input, Outcome},
    engine::{
        settings::Settings,
        task::{Access, Event, Scheduler, Terms},
    },
    mcp::{Served, Server},
    tools::Registry,
};

/// All that the engine knows between two steps.
pub struct State {
    server: Server,
    calls: Scheduler<Ended>,
    life: Life,
}

/// What a task ends with.
pub(crate) enum Ended {
    Call(Served),
    Command(Outcome),
}

impl From<Served> for Ended {
    fn from(served: Served) -> Self {
        Self::Call(served)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    /// It stops once its tasks have cleaned up.
    Ending,
}

/// Commands wait for no connection's calls.
const COMMAND_QUEUE: u64 = u64::MAX;

impl State {
    /// An engine with cairn's own tools. All its randomness comes from `seed`, which must be
    /// unpredictable and must differ between engines that share a store.
    pub fn new(settings: Settings, seed: [u8; 32]) -> Self {
        let registry = Registry::cairn(&settings);
        Self::with_registry(settings, seed, registry)
    }

    /// An engine that offers what `registry` holds.
    pub fn with_registry(settings: Settings, seed: [u8; 32], registry: Registry) -> Self {
        Self {
            server: Server::new(registry, seed),
            calls: Scheduler::new(settings, seed),
            life: Life::Running,
        }
    }

    /// What it was started with.
    pub fn settings(&self) -> &Settings {
        self.calls.settings()
    }

    fn take(&mut self, input: Input) {
        let (server, calls) = (&mut self.server, &mut self.calls);
        match input {
            Input::Connected(id) => server.connect(id),
            Input::HttpRequest(id, head) => server.open_http(id, head, calls),
            Input::Received(id, bytes) => server.receive(id, bytes),
            Input::InputEnded(id) => server.end_input(id),
            Input::Sent(id) => server.sent(id),
            Input::Disconnected(id) => server.disconnect(id, calls),
            Input::Answered(ticket, answer) => calls.answer(ticket, Some(answer)),
            Input::Panicked(ticket) => calls.answer(ticket, None),
            Input::Command(command) => {
                self.life = Life::Running;
                let work = async |cx| Ended::Command(command.0(cx).await);
                calls.spawn(COMMAND_QUEUE, Access::NONE, Terms::of_command(calls.settings()), work);
            }
            Input::Interrupt => {
                server.hang_up();
                calls.cancel_all();
                self.life = Life::Ending;
            }
        }
    }

    /// Goes on until only another input can bring more.
    fn settle(&mut self) -> Vec<Effect> {
        let mut effects = Vec::new();
        loop {
            if self.server.advance(&mut self.calls, &mut effects).is_break() {
                self.life = Life::Ending;
            }
            let events = self.calls.run();
            if events.is_empty() {
                break;
            }
            for event in events {
                match event {
                    Event::Request(ticket, request) => effects.push(Effect::Perform(ticket, request)),
                    Event::Progress(task, progress) if self.server.serves(task) => {
                        self.server.report(task, progress);
                    }
                    Event::Progress(_, progress) => effects.push(Effect::Progress(progress)),
                    Event::Upkeep => effects.push(Effect::Upkeep),
                    Event::Finished(task, Ended::Call(served)) => self.server.finish(task, served),
                    Event::Finished(_, Ended::Command(outcome)) => {
                        effects.push(Effect::Finished(outcome));
                        self.life = Life::Ending;
                    }
                }
            }
        }
        if self.life == Life::Ending && self.calls.is_idle() {
            effects.push(Effect::Stop);
            self.life = Life::Running;
        }
        effects
    }
}

/// Takes one input, and returns every effect that follows from it.
///
/// It does no I/O and reads no clock: equal inputs give equal effects.
pub fn step(mut state: State, input: Input) -> (State, Vec<Effect>) {
    state.take(input);
    let effects = state.settle();
    (state, effects)
}
