//! An engine whose effects are carried out on the spot, one after another.

use std::collections::VecDeque;

use cairn_core::{Effect, Input, State, ToolError, internal::BuiltIn};

use crate::{
    driver::{Engine, STREAM},
    executor::{Executor, World},
};

pub struct InMemory {
    engine: Engine,
    pub executor: Executor,
}

impl InMemory {
    pub fn new(state: State, world: World) -> Self {
        let mut driver = Self { engine: Engine::new(state), executor: Executor::new(world) };
        driver.feed(Input::Connected(STREAM));
        driver
    }

    /// Goes on until the engine is quiet. Returns the effects that were not requests.
    pub fn feed(&mut self, input: Input) -> Vec<Effect> {
        let (mut inputs, mut rest) = (VecDeque::from([input]), Vec::new());
        while let Some(input) = inputs.pop_front() {
            for effect in self.engine.step(input) {
                match effect {
                    Effect::Perform(ticket, request) => {
                        inputs.push_back(Input::Answered(ticket, self.executor.perform(request)))
                    }
                    Effect::Send(id, _) => {
                        inputs.push_back(Input::Sent(id));
                        rest.push(effect);
                    }
                    _ => rest.push(effect),
                }
            }
        }
        rest
    }

    /// Sends bytes on the stream, and returns the lines that come back.
    pub fn send(&mut self, bytes: &[u8]) -> Vec<String> {
        let line = |effect| match effect {
            Effect::Send(_, line) => Some(String::from_utf8_lossy(&line).into()),
            _ => None,
        };
        self.feed(Input::Received(STREAM, bytes.to_vec().into())).into_iter().filter_map(line).collect()
    }

    /// Runs an operation as the command line would.
    pub fn run<O: BuiltIn>(&mut self, operation: O) -> Result<O::Output, ToolError> {
        let result =
            self.feed(Input::Command(operation.into_command())).into_iter().find_map(|effect| match effect {
                Effect::Finished(outcome) => outcome.of::<O>(),
                _ => None,
            });
        result.unwrap_or_else(|| Err(ToolError::new("the operation waits for something that never comes")))
    }
}
