//! One call in one project, and what its reply is held against.

use cairn_core::internal::{
    Binaries, CasList, DropProject, EvoList, FinishRun, KeepRun, List, ListRuns, Push, RunId, Search,
    TimelineShow, TimelineStatus, Upkeep,
};
use serde_json::{Value, json};

use crate::{
    rig::everything,
    sim::{
        process::{Call, operation},
        round::Play,
        shipped::{Launch, Program},
    },
};

/// What a run prints is longer, so its id is shown and must outlast a crash.
pub const RUN_BUDGET: usize = 512;

#[derive(Clone, Debug)]
pub enum Ask {
    /// To a server: a method and its parameters.
    Request(&'static str, Value),
    /// With its payload.
    Hook(Value),
    Run {
        command: String,
        output: String,
    },
    TidyRuns,
    ListRuns,
    ListStashes,
    ListBlobs,
    ListNotes,
    Search(Value),
    ShowTurn,
    Status,
    Push,
    DropProject,
    Upkeep,
}

impl Ask {
    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::Request("tools/call", json!({ "name": name, "arguments": arguments }))
    }
}

/// Each number is that of a thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Keep(usize),
    /// The reply must show the thing, which is the caller's own.
    Find(usize),
    /// The same by its whole id or hash, whoever's it is.
    Open(usize),
    /// It gives the whole id or hash, and may be refused.
    UseKey(usize),
    /// There may be nothing to take back.
    Undo,
    /// It may name what is not there.
    Guess,
    /// It has no reason to fail.
    Other,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// Upkeep has none.
    pub project: Option<usize>,
    pub launch: Launch,
    pub ask: Ask,
    pub intent: Intent,
}

impl Play for Job {
    type Notes = ();

    fn upkeep() -> Self {
        Self { project: None, launch: Program::Upkeep.into(), ask: Ask::Upkeep, intent: Intent::Other }
    }

    fn call(&self, now: i64) -> (Call, Launch) {
        let directory = self.launch.path();
        let call = match self.ask.clone() {
            Ask::Request(method, params) => Call::Request(method, params),
            Ask::Hook(payload) => Call::hook(&payload, &directory, now),
            Ask::Run { command, output } => Call::command_with_input(
                KeepRun {
                    id: RunId::from_seed(format!("{now} {directory} {output}").as_bytes()),
                    command,
                    budget: Some(RUN_BUDGET),
                },
                output,
            ),
            Ask::TidyRuns => Call::command(FinishRun(RunId::from_seed(b""))),
            Ask::ListRuns => Call::command(ListRuns { limit: 100 }),
            Ask::ListStashes => Call::command(operation::<List>(json!({}))),
            Ask::ListBlobs => Call::command(operation::<CasList>(json!({}))),
            Ask::ListNotes => Call::command(operation::<EvoList>(json!({}))),
            Ask::Search(arguments) => Call::command(operation::<Search>(arguments)),
            Ask::ShowTurn => {
                Call::command(TimelineShow { binaries: Binaries::All, ..TimelineShow::default() })
            }
            Ask::Status => Call::command(TimelineStatus::default()),
            Ask::DropProject => {
                Call::command(DropProject { id: String::new(), path: directory, force: true })
            }
            Ask::Push => Call::command(Push { choice: everything(), ..Push::default() }),
            Ask::Upkeep => Call::command(Upkeep),
        };
        (call, self.launch.clone())
    }
}
