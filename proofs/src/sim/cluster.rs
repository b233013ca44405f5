//! The engines, their effects in flight, and the faults that strike them.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};
use cairn::internal::{Disk, Engine, Executor, Quirks, STREAM, SimulatedDisk, ancestry};
use cairn_core::{
    Effect, Input, State, Ticket,
    effect::{Answer, Base, Change, Request, Stopped},
    internal::Push,
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    checks,
    model::{Files, Model, read_files},
    surroundings::{Sabotage, Surroundings},
    workload::{Action, Call, Intent, PATHS, content},
};
use crate::{
    client::{initialize, outcome, request, tool_call},
    rig::{Item, Tree, at, read_tree, settings, work, write_tree},
};

const SECOND: i64 = 1_000_000_000;

/// Effects that may pass with no reply before the engines count as stuck.
const PATIENCE: usize = 100_000;

struct Process {
    engine: Engine,
    executor: Executor,
    calls: BTreeMap<u64, Intent>,
    cancelled: Vec<u64>,
    command: Option<Intent>,
}

/// An engine's own directory. The model knows what it holds whenever no call is using it.
#[derive(Default)]
struct Directory {
    files: Files,
    /// What a restore that was not acknowledged would have made of it.
    restoring: Option<Files>,
    is_in_use: bool,
}

struct InFlight {
    engine: usize,
    ticket: Ticket,
    request: Request,
    /// The changes of an `Apply` are made one at a time, with anything in between.
    made: usize,
}

pub struct Cluster {
    pub(super) around: Arc<Surroundings>,
    pub(super) model: Model,
    pub(super) random: Rng,
    processes: Vec<Process>,
    directories: Vec<Directory>,
    effects: Vec<InFlight>,
    has_large_files: bool,
    calls_begun: u64,
    clock_jumps: i64,
    steps_since_reply: usize,
}

impl Cluster {
    pub fn new(seed: u64, engines: usize, sabotage: Sabotage) -> Self {
        let (disk, mut random) = (Arc::new(SimulatedDisk::default()), Rng::with_seed(!seed));
        // Of every four seeds, one has a Mac's own disk and one a share that is mounted there.
        if seed % 4 >= 2 {
            disk.set_quirks(Quirks { lacks_exclusive_rename: seed % 4 == 3, ..Quirks::APFS });
        }
        [Base::Root(0), Base::Temp].iter().for_each(|base| write_tree(&*disk, &at(*base, ""), &Tree::new()));
        let around = Surroundings {
            disk,
            now: (1_800_000_000 * SECOND).into(),
            is_failing: false.into(),
            sabotage,
            index: Arc::default(),
        };
        let (model, processes, effects, calls_begun, clock_jumps, steps_since_reply) = Default::default();
        let (directories, has_large_files) =
            (Vec::from_iter((0..engines).map(|_| Directory::default())), random.u8(..100) == 0);
        let mut cluster = Self {
            around: Arc::new(around),
            model,
            random,
            processes,
            directories,
            effects,
            has_large_files,
            calls_begun,
            clock_jumps,
            steps_since_reply,
        };
        cluster.processes = (0..engines).map(|_| cluster.start_process()).collect();
        cluster.pass_time(0);
        cluster
    }

    fn start_process(&mut self) -> Process {
        let mut engine = Engine::new(State::new(settings(), std::array::from_fn(|_| self.random.u8(..))));
        let hello = format!("{}\n", request(0, "initialize", initialize("2025-11-25")));
        for input in [Input::Connected(STREAM), Input::Received(STREAM, hello.into()), Input::Sent(STREAM)] {
            engine.step(input);
        }
        Process {
            engine,
            executor: Executor::new(self.around.world()),
            calls: BTreeMap::new(),
            cancelled: Vec::new(),
            command: None,
        }
    }

    /// Files are stamped to the second, as on the coarsest file systems.
    fn pass_time(&mut self, nanoseconds: i64) {
        let now = self.around.now.fetch_add(nanoseconds, Relaxed) + nanoseconds;
        self.around.disk.set_time(now / SECOND * SECOND + self.clock_jumps);
    }

    pub fn is_quiet(&self) -> bool {
        self.effects.is_empty()
            && self.processes.iter().all(|process| process.calls.is_empty() && process.command.is_none())
    }

    pub fn begin(&mut self, engine: usize, action: Action) -> Result<()> {
        self.release_directory(engine)?;
        let is_command = matches!(action, Action::Push | Action::Pull);
        if action.touches_directory() && self.directories[engine].is_in_use
            || is_command && self.processes[engine].command.is_some()
        {
            return Ok(());
        }
        if action.touches_directory() {
            self.edit_directory(engine);
        }
        self.calls_begun += 1;
        let (number, directory) = (self.calls_begun, &mut self.directories[engine]);
        let Some((call, intent)) =
            action.plan(&mut self.model, &mut self.random, number, &format!("own{engine}"), &directory.files)
        else {
            return Ok(());
        };
        directory.is_in_use |= action.touches_directory();
        if let Intent::Restore { new, .. } = &intent {
            directory.restoring = Some(new.clone());
        }
        match call {
            Call::Command(command) => {
                self.processes[engine].command = Some(intent);
                self.feed(engine, Input::Command(command))
            }
            Call::Tool(tool, arguments) => {
                self.processes[engine].calls.insert(number, intent);
                self.send(engine, &tool_call(number, tool, arguments))
            }
        }
    }

    /// Once an engine is idle, its directory is held to the model.
    pub(super) fn release_directory(&mut self, engine: usize) -> Result<()> {
        if !self.processes[engine].calls.is_empty()
            || self.effects.iter().any(|effect| effect.engine == engine)
        {
            return Ok(());
        }
        let (directory, actual) =
            (&mut self.directories[engine], read_files(&*self.around.disk, &format!("own{engine}")));
        checks::each_file_is_old_or_new(
            &directory.files,
            directory.restoring.as_ref().unwrap_or(&directory.files),
            &actual,
        )?;
        if directory.restoring.is_some() {
            self.rewrite_directory(engine, actual);
        }
        self.directories[engine].is_in_use = false;
        Ok(())
    }

    fn edit_directory(&mut self, engine: usize) {
        let mut files = self.directories[engine].files.clone();
        for _ in 0..self.random.usize(..4) + usize::from(files.is_empty()) * 3 {
            let path = PATHS[self.random.usize(..PATHS.len())].to_owned();
            if self.random.u8(..4) == 0 {
                files.remove(&path)
            } else {
                files.insert(path, content(&mut self.random, self.has_large_files))
            };
        }
        self.rewrite_directory(engine, files);
        let pause = self.random.i64(0..4) * SECOND;
        self.pass_time(pause);
    }

    /// Acts as the user, who writes in place and syncs.
    fn rewrite_directory(&mut self, engine: usize, files: Files) {
        let (disk, top) = (&*self.around.disk, format!("own{engine}"));
        disk.set_room(None);
        write_tree(disk, &work(&top), &Tree::new());
        let (old, mut changes) = (read_tree(disk, &work(&top)), Vec::new());
        for (path, item) in old.iter().rev() {
            let (name, place) = (String::from_utf8_lossy(path), work([top.as_bytes(), b"/", path].concat()));
            match item {
                Item::Directory(_) if name.contains(".cairn-") => {
                    changes.push(Change::RemoveDirectory { place })
                }
                Item::Directory(_) => changes.push(Change::Sync { places: vec![place] }),
                _ if !files.contains_key(&*name) => changes.push(Change::Remove { place }),
                _ => {}
            }
        }
        for (path, text) in &files {
            let (place, bytes) = (work(format!("{top}/{path}")), bytes::Bytes::from(text.clone()));
            let above = Vec::from_iter(ancestry(&place).skip(1));
            changes.extend(above.into_iter().rev().map(|place| Change::MakeDirectory { place, mode: 0o755 }));
            match old.get(path.as_bytes()) {
                Some(Item::File(_, same)) if *same == bytes => {}
                Some(_) => changes.extend([
                    Change::Resize { place: place.clone(), size: 0 },
                    Change::Write { place: place.clone(), offset: 0, pieces: vec![bytes] },
                ]),
                None => changes.push(Change::Create { place: place.clone(), mode: 0o644, bytes }),
            }
            changes.push(Change::Sync { places: ancestry(&place).collect() });
        }
        changes.push(Change::Sync { places: ancestry(&work(&top)).collect() });
        disk.apply(&changes).expect("the user's own files can be written");
        self.directories[engine] = Directory { files, ..Directory::default() };
    }

    fn send(&mut self, engine: usize, message: &Value) -> Result<()> {
        self.feed(engine, Input::Received(STREAM, format!("{message}\n").into()))
    }

    fn feed(&mut self, engine: usize, input: Input) -> Result<()> {
        for effect in self.processes[engine].engine.step(input) {
            match effect {
                Effect::Perform(ticket, Request::Apply { changes }) => {
                    let request = Request::Apply { changes: self.around.sabotage.rewrite(changes) };
                    self.effects.push(InFlight { engine, ticket, request, made: 0 });
                }
                Effect::Perform(ticket, request) => {
                    self.effects.push(InFlight { engine, ticket, request, made: 0 })
                }
                Effect::Send(_, line) => {
                    self.take_reply(engine, str::from_utf8(&line)?)?;
                    self.feed(engine, Input::Sent(STREAM))?;
                }
                Effect::Finished(finished) => {
                    let intent = self.processes[engine].command.take().context("a command ended twice")?;
                    if finished
                        .of::<Push>()
                        .is_some_and(|pushed| pushed.is_ok_and(|transfer| transfer.failed.is_empty()))
                    {
                        checks::acknowledge(&mut self.model, intent, &Value::Null);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take_reply(&mut self, engine: usize, line: &str) -> Result<()> {
        self.steps_since_reply = 0;
        checks::no_server_path(line)?;
        let reply: Value = serde_json::from_str(line)?;
        let (process, id) = (&mut self.processes[engine], reply["id"].as_u64().unwrap_or_default());
        ensure!(!process.cancelled.contains(&id), "call {id} was answered after it was cancelled");
        let intent = process.calls.remove(&id).with_context(|| format!("call {id} was answered twice"))?;
        let result = match outcome(&reply) {
            Ok(result) => result,
            Err(error) => {
                return checks::nothing_acknowledged_is_missed(&self.model, &intent, &error.to_string());
            }
        };
        checks::no_wrong_bytes(&self.model, &intent, &result)?;
        checks::heads_are_current(&self.model, &intent, &result)?;
        if let Intent::Restore { new, .. } = &intent {
            (self.directories[engine].files, self.directories[engine].restoring) = (new.clone(), None);
        }
        checks::acknowledge(&mut self.model, intent, &result);
        Ok(())
    }

    /// Carries out one effect, or one change of one.
    pub fn step(&mut self) -> Result<()> {
        self.steps_since_reply += 1;
        if self.effects.is_empty() || self.steps_since_reply > PATIENCE {
            if self.is_quiet() {
                return Ok(());
            }
            bail!(
                "a deadlock: {:?} are never answered",
                Vec::from_iter(self.processes.iter().flat_map(|process| process.calls.values()))
            );
        }
        let pause = self.random.i64(0..SECOND / 50);
        self.pass_time(pause);
        // Mostly the newest, so that one call often runs far ahead of another.
        let chosen = if self.random.u8(..4) > 0 {
            self.effects.len() - 1
        } else {
            self.random.usize(..self.effects.len())
        };
        let InFlight { engine, ticket, request, made } = self.effects.remove(chosen);
        let executor = &self.processes[engine].executor;
        let answer = match request {
            Request::Apply { mut changes } if !changes.is_empty() => {
                match executor.perform(Request::Apply { changes: vec![changes.remove(0)] }) {
                    Answer::Apply(Err(Stopped { error, .. })) => {
                        Answer::Apply(Err(Stopped { index: made, error }))
                    }
                    _ => {
                        self.effects.push(InFlight {
                            engine,
                            ticket,
                            request: Request::Apply { changes },
                            made: made + 1,
                        });
                        return Ok(());
                    }
                }
            }
            request => executor.perform(request),
        };
        self.feed(engine, Input::Answered(ticket, answer))
    }

    pub fn settle(&mut self) -> Result<()> {
        while !self.is_quiet() {
            self.step()?;
        }
        Ok(())
    }

    pub fn cancel_one(&mut self, engine: usize) -> Result<()> {
        let process = &mut self.processes[engine];
        let Some(id) = self.random.choice(process.calls.keys()).copied() else { return Ok(()) };
        process.calls.remove(&id);
        process.cancelled.push(id);
        self.send(
            engine,
            &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
        )
    }

    pub fn fail_next_effect(&mut self) {
        self.around.is_failing.store(true, Relaxed);
    }

    /// It stays full until the user next writes.
    pub fn fill_disk(&mut self) {
        self.around.disk.set_room(Some(self.random.usize(..2000)));
    }

    pub fn jump_clock(&mut self) {
        self.clock_jumps += 1;
        let jump = self.random.i64(-3 * 86_400..10 * 86_400) * SECOND;
        self.pass_time(jump);
    }

    pub fn kill(&mut self, engine: usize) -> Result<()> {
        self.effects.retain(|effect| effect.engine != engine);
        self.processes[engine] = self.start_process();
        Ok(())
    }

    pub fn lose_power(&mut self) -> Result<()> {
        (0..self.processes.len()).try_for_each(|engine| self.kill(engine))?;
        self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
        self.release_directories()
    }

    pub(super) fn release_directories(&mut self) -> Result<()> {
        (0..self.processes.len()).try_for_each(|engine| self.release_directory(engine))
    }
}
