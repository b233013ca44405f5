//! The blocking driver: one request or command at a time, its bulk effects spread over the workers.

use std::{
    io::{Read, Write},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use cairn_core::{Effect, Input, Progress, State, ToolError, internal::BuiltIn};

use super::{
    Mailbox, STREAM,
    runner::Runner,
    stream::{READ_BYTES, read_once, write_once},
};
use crate::{executor::Executor, locked};

pub struct Blocking(Runner);

impl Blocking {
    pub fn new(state: State, executor: Executor) -> Self {
        Self(Runner::new(state, executor, None))
    }

    /// For commands. It spares them a change of threads for most of their effects.
    pub fn solitary(mut self) -> Self {
        self.0.is_solitary = true;
        self
    }

    /// For a command that is mostly over within `time`, and that something else keeps from taking too long.
    pub fn threadless_for(mut self, time: Duration) -> Self {
        self.0.is_threadless_until = Some(Instant::now() + time);
        self
    }

    pub fn mailbox(&self) -> Mailbox {
        self.0.mailbox.clone()
    }

    pub fn executor(&self) -> &Executor {
        &self.0.executor
    }

    /// Runs one operation to its end.
    pub fn run<O: BuiltIn>(
        &mut self,
        operation: O,
        mut show: impl FnMut(Progress),
    ) -> Result<O::Output, ToolError> {
        let mut result = None;
        self.drive(Input::Command(operation.into_command()), |_, effect| match effect {
            Effect::Progress(progress) => show(progress),
            Effect::Finished(outcome) => result = outcome.of::<O>(),
            _ => {}
        });
        result.unwrap_or_else(|| Err(ToolError::new("cancelled")))
    }

    /// Serves a stream until it ends.
    pub fn serve(&mut self, input: impl Read + Send + 'static, output: impl Write + Send + 'static) {
        let (input, output) =
            (Arc::new(Mutex::new((input, vec![0; READ_BYTES]))), Arc::new(Mutex::new(output)));
        // Writes must stay in order. Neither side runs on this thread, so that a signal is always heard.
        let writer = crate::executor::Pool::new(1);
        self.drive(Input::Connected(STREAM), |runner, effect| {
            let (mailbox, input, output) = (runner.mailbox.clone(), input.clone(), output.clone());
            match effect {
                Effect::Read(_) => runner.waiting.run(move || {
                    let (input, buffer) = &mut *locked(&input);
                    mailbox.post(read_once(input, buffer));
                }),
                Effect::Send(_, bytes) => {
                    writer.run(move || mailbox.post(write_once(&mut *locked(&output), &bytes)))
                }
                _ => {}
            }
        });
    }

    fn drive(&mut self, first: Input, mut obey: impl FnMut(&Runner, Effect)) {
        let mut next = Some(first);
        while let Some(input) = next {
            for effect in self.0.feed(input) {
                if matches!(effect, Effect::Stop) {
                    return;
                }
                obey(&self.0, effect);
            }
            next = self.0.inputs.recv().ok();
        }
    }
}
