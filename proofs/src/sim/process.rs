//! One engine, and the calls that it has not answered.

use std::{collections::BTreeMap, sync::Arc};

use cairn::internal::{Engine, Executor, STREAM};
use cairn_core::{
    Input, Operation, Outcome, Registry, State,
    internal::{AddInput, Hash, Pull, Push, Upkeep, WriteBlob},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    failures::{Failure, Troubles},
    surroundings::Surroundings,
    violation::{Check, Verdict, require},
    workload::Intent,
};
use crate::{
    client::{initialize, request, text},
    rig::{STORE_PATH, settings_with_remote},
};

#[derive(Debug)]
pub struct Running {
    pub intent: Intent,
    pub troubles: Troubles,
}

pub type Reply = Result<Value, Failure>;

pub struct Process {
    pub engine: Engine,
    pub executor: Executor,
    pub calls: BTreeMap<u64, Running>,
    pub command: Option<Running>,
    /// What the command has written.
    pub output: Vec<u8>,
}

impl Process {
    pub fn start(around: &Arc<Surroundings>, seed: [u8; 32]) -> Self {
        let mut settings = settings_with_remote();
        settings.tuning.largest_batch = [None, Some(1), Some(2), Some(5)][usize::from(seed[0] % 4)];
        settings.tuning.lists_below_from = if seed[1].is_multiple_of(2) { 0 } else { 16 };
        settings.tuning.has_upkeep = seed[2].is_multiple_of(2);
        let registry = Registry::cairn(&settings).showing_error_kinds();
        let mut engine = Engine::new(State::with_registry(settings, seed, registry));
        let hello = format!("{}\n", request(0, "initialize", initialize("2025-11-25")));
        for input in [Input::Connected(STREAM), Input::Received(STREAM, hello.into()), Input::Sent(STREAM)] {
            engine.step(input);
        }
        let executor = Executor::new(around.world());
        Self { engine, executor, calls: BTreeMap::new(), command: None, output: Vec::new() }
    }

    /// The calls of one engine share caches and batches, so what strikes one may fail any of them.
    pub fn note(&mut self, note: impl Fn(&mut Troubles)) {
        for running in self.calls.values_mut().chain(&mut self.command) {
            note(&mut running.troubles);
        }
    }

    pub fn take_line(&mut self, line: &[u8]) -> Verdict<(Running, Reply)> {
        let line = String::from_utf8_lossy(line);
        require!(Protocol, !line.contains(STORE_PATH), "a reply holds the store's path: {line}");
        let mut reply: Value = serde_json::from_str(&line).map_err(|error| Check::Protocol.fails(error))?;
        let running = reply["id"].as_u64().and_then(|id| self.calls.remove(&id));
        let running = running.ok_or_else(|| Check::Protocol.fails(format!("nobody waits for {line}")))?;
        let result = &mut reply["result"];
        if let Ok(kind) = serde_json::from_value(result["_meta"]["errorKind"].take()) {
            return Ok((running, Err(Failure { kind, message: text(&result["content"][0]["text"]) })));
        }
        require!(Protocol, result["structuredContent"].is_object(), "no result in {line}");
        Ok((running, Ok(result["structuredContent"].take())))
    }

    pub fn take_outcome(&mut self, outcome: Outcome) -> Verdict<(Running, Reply)> {
        let running = self.command.take().ok_or_else(|| Check::Protocol.fails("a command ended twice"))?;
        let written = Hash::of(&std::mem::take(&mut self.output));
        let reply = match running.intent {
            Intent::Push(_) => reply_of::<Push>(outcome),
            Intent::Pull => reply_of::<Pull>(outcome),
            Intent::Upkeep => reply_of::<Upkeep>(outcome),
            Intent::Pipe(_) => reply_of::<AddInput>(outcome),
            _ => reply_of::<WriteBlob>(outcome).map(|_| json!({ "written": written })),
        };
        Ok((running, reply))
    }
}

fn reply_of<O: Operation<Output: Serialize>>(outcome: Outcome) -> Reply {
    match outcome.of::<O>().expect("the intent says which command ran") {
        Ok(output) => Ok(json!(output)),
        Err(error) => Err(Failure { kind: error.kind(), message: error.to_string() }),
    }
}
