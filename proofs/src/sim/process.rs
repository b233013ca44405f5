//! One run of the `cairn` binary: an engine with the settings that ship, and what carries out its requests.

use std::{
    collections::{BTreeMap, VecDeque},
    io::Cursor,
    sync::Arc,
    time::Duration,
};

use cairn::internal::{Engine, Executor, STREAM};
use cairn_core::{
    Command, Effect, Input, Outcome, Registry, State, Ticket,
    effect::{Answer, Exit, IoError, Request, Source, Stopped},
    internal::{BuiltIn, Client, ErrorKind, Hook, HookExtent, RestoreStash, SaveStash, TimelineUndo, Vacuum},
};
use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    brief,
    faults::Troubles,
    sabotage::Sabotage,
    shipped::{Launch, Program, Stress},
    surroundings::Surroundings,
    violation::{Check, Verdict, require},
};
use crate::{
    client::{initialize, request, text, tool_call},
    rig::STORE_PATH,
};

/// After so long, a hook's checkpoint counts as late.
pub const HOOK_PATIENCE: Duration = Duration::from_millis(4500);

/// A run whose output ends so has failed.
pub const LAST_LINE_OF_FAILURE: &str = "error\n";

#[derive(Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
}

pub type Reply = Result<Value, Failure>;

pub enum Call {
    Tool(&'static str, Value),
    /// Any method of a server, with its parameters. The reply, or the failure's message, is all of the response.
    Request(&'static str, Value),
    Command(CommandCall),
}

pub struct CommandCall {
    command: Command,
    input: String,
    read_outcome: fn(Outcome) -> Reply,
}

impl CommandCall {
    fn new<O: BuiltIn<Output: Serialize>>(operation: O, input: String) -> Self {
        let read_outcome = |outcome: Outcome| match outcome.of::<O>().expect("this command ran") {
            Ok(output) => Ok(json!(output)),
            Err(error) => Err(Failure { kind: error.kind(), message: error.to_string() }),
        };
        Self { command: operation.into_command(), input, read_outcome }
    }

    /// The command that does what a tool does, for the tools that are simulated in both ways.
    fn in_place_of(tool: &str) -> Option<fn(Value) -> Self> {
        fn parse<O: BuiltIn<Output: Serialize> + DeserializeOwned>(arguments: Value) -> CommandCall {
            CommandCall::new(operation::<O>(arguments), String::new())
        }
        match tool {
            "fcheap_save" => Some(parse::<SaveStash>),
            "fcheap_restore" => Some(parse::<RestoreStash>),
            "fcheap_vacuum" => Some(parse::<Vacuum>),
            "timeline_undo" => Some(parse::<TimelineUndo>),
            _ => None,
        }
    }
}

pub fn operation<O: DeserializeOwned>(arguments: Value) -> O {
    serde_json::from_value(arguments).expect("the simulator gives the arguments that a tool takes")
}

impl Call {
    pub fn command(operation: impl BuiltIn<Output: Serialize>) -> Self {
        Self::command_with_input(operation, String::new())
    }

    pub fn command_with_input(operation: impl BuiltIn<Output: Serialize>, input: String) -> Self {
        Self::Command(CommandCall::new(operation, input))
    }

    /// Claude Code's, in `directory`.
    pub fn hook(payload: &Value, directory: &str, now: i64) -> Self {
        Self::command(Hook {
            client: Some(Client::Claude),
            event: None,
            payload: payload.to_string().into(),
            working_directory: directory.into(),
            project_directory: Some(directory.into()),
            called_at: jiff::Timestamp::from_nanosecond(now.into()).unwrap_or_default(),
            takes_over: false,
            own_time: Duration::MAX,
            patience: HOOK_PATIENCE,
            is_misconfigured: false,
            extent: HookExtent::Anywhere,
            is_store_given: true,
            shell: None,
        })
    }

    /// The program that takes this call from someone who would rather use `preferred`.
    pub fn program(&self, preferred: Program) -> Program {
        match (self, preferred) {
            (Self::Command(_), Program::Upkeep) => Program::Upkeep,
            (Self::Command(_), _) => Program::Command,
            (Self::Tool(tool, _), Program::Command) if CommandCall::in_place_of(tool).is_some() => preferred,
            (Self::Tool(tool, _), Program::BriefServer) if brief::can_read(tool) => preferred,
            (Self::Tool(..) | Self::Request(..), _) => Program::FullServer,
        }
    }
}

/// What a process wants of the simulator.
pub enum Event {
    Request(Ticket, Request),
    /// To the call with this number.
    Reply(u64, Reply),
    StartUpkeep,
    Exit,
}

/// A call that has not been answered.
#[derive(Default)]
struct Open {
    /// `None` for a command, and where all of the response is wanted.
    tool: Option<&'static str>,
    /// The fields that a planted bug puts into its result.
    forged: Map<String, Value>,
}

pub struct Process {
    pub launch: Launch,
    /// What a command has written.
    pub output: Vec<u8>,
    around: Arc<Surroundings>,
    engine: Engine,
    executor: Executor,
    open: BTreeMap<u64, Open>,
    read_outcome: Option<fn(Outcome) -> Reply>,
    /// How the program of a run ends.
    exit: Exit,
}

impl Process {
    pub fn start(around: &Arc<Surroundings>, launch: Launch, stress: Stress, random: &mut Rng) -> Self {
        let mut settings = launch.settings(around.has_upkeep, stress);
        settings.all_projects = around.sabotage == Sabotage::SeeAllProjects;
        let seed = std::array::from_fn(|_| random.u8(..));
        let registry = Registry::cairn(&settings).showing_error_kinds();
        let mut engine = Engine::new(State::with_registry(settings, seed, registry));
        if launch.program.is_server() {
            let hello = format!("{}\n", request(0, "initialize", initialize("2025-11-25")));
            engine.step(Input::Connected(STREAM));
            engine.step(Input::Received(STREAM, hello.into()));
            engine.step(Input::Sent(STREAM));
        }
        Self {
            launch: launch.clone(),
            output: Vec::new(),
            around: around.clone(),
            engine,
            executor: Executor::new(around.world(launch)),
            open: BTreeMap::new(),
            read_outcome: None,
            exit: Exit::Status(0),
        }
    }

    pub fn begin(&mut self, number: u64, call: Call) -> Verdict<Vec<Event>> {
        let (tool, mut arguments) = match call {
            Call::Tool(tool, arguments) => (tool, arguments),
            Call::Request(method, params) => {
                self.open.insert(number, Open::default());
                return self.send(&request(number, method, params));
            }
            Call::Command(command) => {
                self.open.insert(number, Open::default());
                return self.run(command);
            }
        };
        let forged = self.around.sabotage.tamper(tool, &mut arguments);
        self.open.insert(number, Open { tool: Some(tool), forged });
        match CommandCall::in_place_of(tool) {
            Some(command) if !self.launch.program.is_server() => self.run(command(arguments)),
            _ => self.send(&tool_call(number, tool, arguments)),
        }
    }

    /// A command still answers, and a server does not.
    pub fn cancel(&mut self, number: u64) -> Verdict<Vec<Event>> {
        if !self.launch.program.is_server() {
            return self.feed(Input::Interrupt);
        }
        self.open.remove(&number);
        let params = json!({ "requestId": number });
        self.send(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }))
    }

    /// Also returns the trouble that the request has met.
    pub fn perform(&mut self, request: Request) -> (Answer, Troubles) {
        let mut troubles = Troubles::default();
        match &request {
            Request::Sleep { duration } => troubles.waited_for_locks = *duration,
            Request::Emit { bytes } => self.output.extend_from_slice(bytes),
            _ => {}
        }
        // The program of a run is played by the command's input.
        let answer = match request {
            Request::AwaitExit {} => Answer::AwaitExit(Ok(self.exit)),
            Request::Receive { source: Source::Process, length } => {
                self.executor.perform(Request::Receive { source: Source::Input, length })
            }
            request => self.executor.perform(request),
        };
        troubles.struck = self.around.faults().take_struck();
        troubles.met_full_disk =
            matches!(answer, Answer::Apply(Err(Stopped { error: IoError::NoSpace, .. })));
        (answer, troubles)
    }

    pub fn feed(&mut self, input: Input) -> Verdict<Vec<Event>> {
        let (mut effects, mut events) = (VecDeque::from(self.engine.step(input)), Vec::new());
        while let Some(effect) = effects.pop_front() {
            match effect {
                Effect::Perform(ticket, request) => {
                    events.push(Event::Request(ticket, self.around.sabotage.rewrite(request)));
                }
                Effect::Send(_, line) => {
                    events.push(self.read_line(&String::from_utf8_lossy(&line))?);
                    effects.extend(self.engine.step(Input::Sent(STREAM)));
                }
                Effect::Finished(outcome) => {
                    let ran = self.open.pop_first().zip(self.read_outcome.take());
                    let ((number, open), read) =
                        ran.ok_or_else(|| Check::Protocol.fails("a command ended twice"))?;
                    events.push(Event::Reply(number, read(outcome).map(|result| open.forge(result))));
                }
                Effect::Upkeep => events.push(Event::StartUpkeep),
                Effect::Stop => events.push(Event::Exit),
                _ => {}
            }
        }
        Ok(events)
    }

    fn run(&mut self, CommandCall { command, input, read_outcome }: CommandCall) -> Verdict<Vec<Event>> {
        self.exit = Exit::Status(input.ends_with(LAST_LINE_OF_FAILURE).into());
        self.executor.set_input(Cursor::new(input));
        self.read_outcome = Some(read_outcome);
        self.feed(Input::Command(command))
    }

    fn send(&mut self, message: &Value) -> Verdict<Vec<Event>> {
        self.feed(Input::Received(STREAM, format!("{message}\n").into()))
    }

    fn read_line(&mut self, line: &str) -> Verdict<Event> {
        require!(Protocol, !line.contains(STORE_PATH), "a reply holds the store's path: {line}");
        let mut reply: Value = serde_json::from_str(line).map_err(|error| Check::Protocol.fails(error))?;
        let open = reply["id"].as_u64().and_then(|number| self.open.remove_entry(&number));
        let (number, open) = open.ok_or_else(|| Check::Protocol.fails(format!("nobody waits for {line}")))?;
        let message =
            if open.tool.is_some() { text(&reply["result"]["content"][0]["text"]) } else { line.into() };
        if let Ok(kind) = serde_json::from_value(reply["result"]["_meta"]["errorKind"].clone()) {
            return Ok(Event::Reply(number, Err(Failure { kind, message })));
        }
        let result = match (open.tool, self.launch.program) {
            (None, _) => reply,
            (Some(tool), Program::BriefServer) => brief::read(&self.around, tool, &message)?,
            _ => reply["result"]["structuredContent"].take(),
        };
        require!(Protocol, result.is_object(), "no result in {line}");
        Ok(Event::Reply(number, Ok(open.forge(result))))
    }
}

impl Open {
    fn forge(self, mut result: Value) -> Value {
        for (field, value) in self.forged {
            result[field] = value;
        }
        result
    }
}
