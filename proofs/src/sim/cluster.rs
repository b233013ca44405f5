//! The engines, their effects in flight, and the faults that strike them.

use std::{
    io::Cursor,
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use cairn::internal::STREAM;
use cairn_core::{
    Effect, Input,
    effect::{Answer, IoError, LockMode, Request, Stopped},
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    checks,
    directory::{Directory, Editor, Use},
    failures::{self, Troubles},
    files::{self, Entry},
    in_flight::{InFlight, choose},
    model::Model,
    process::{Process, Reply, Running},
    sabotage::Sabotage,
    surroundings::{SECOND, Surroundings, is_store_lock},
    violation::{Verdict, require},
    workload::{Action, Call, Intent, Planner},
};
use crate::client::{items, tool_call};

/// Effects that may pass with no reply before the engines count as stuck.
const PATIENCE: usize = 100_000;

/// The odds that a stalled pipe moves while the engines have other things to do.
const PIPE_MOVES: u32 = 300;

pub struct Cluster {
    pub(super) around: Arc<Surroundings>,
    pub(super) model: Model,
    pub(super) random: Rng,
    processes: Vec<Process>,
    directories: Vec<Directory>,
    effects: Vec<InFlight>,
    /// Reads from a pipe and writes to one.
    stalled: Vec<InFlight>,
    /// They are slow to simulate, so few histories have any.
    pub has_large_files: bool,
    calls_begun: u64,
    steps_since_reply: usize,
}

impl Cluster {
    pub fn new(seed: u64, engines: usize, sabotage: Sabotage) -> Self {
        let (around, mut random) = (Surroundings::new(seed, sabotage), Rng::with_seed(!seed));
        let mut cluster = Self {
            processes: (0..engines).map(|_| Process::start(&around, engine_seed(&mut random))).collect(),
            directories: (0..engines).map(Directory::new).collect(),
            has_large_files: random.u8(..100) == 0,
            around,
            model: Model::default(),
            random,
            effects: Vec::new(),
            stalled: Vec::new(),
            calls_begun: 0,
            steps_since_reply: 0,
        };
        cluster.pass_time(0);
        cluster
    }

    /// Files are stamped to the second, as on the coarsest file systems.
    fn pass_time(&mut self, nanoseconds: i64) {
        let now = self.around.now.fetch_add(nanoseconds, Relaxed) + nanoseconds;
        self.around.disk.set_time(now / SECOND * SECOND + self.model.clock_jumps as i64);
    }

    pub fn is_quiet(&self) -> bool {
        self.effects.is_empty()
            && self.stalled.is_empty()
            && self.processes.iter().all(|process| process.calls.is_empty() && process.command.is_none())
    }

    /// Whether all that is left to do waits for a pipe.
    pub fn is_stalled(&self) -> bool {
        self.effects.is_empty() && !self.stalled.is_empty()
    }

    /// Starts a call, unless the engine is busy with one like it or there is nothing to do it to.
    pub fn begin(&mut self, engine: usize, action: Action) -> Verdict {
        self.release_directory(engine)?;
        // A command that failed may have left a read behind, which would take the next one's input.
        let has_command = self.processes[engine].command.is_some()
            || self
                .stalled
                .iter()
                .chain(&self.effects)
                .any(|effect| effect.engine == engine && is_pipe(&effect.request));
        if action.touches_directory() && self.directories[engine].used_by.is_some()
            || action.is_command() && has_command
        {
            return Ok(());
        }
        if action.touches_directory() {
            self.edit_directory(engine);
        }
        self.calls_begun += 1;
        let (number, directory) = (self.calls_begun, &mut self.directories[engine]);
        let planner = Planner { model: &mut self.model, random: &mut self.random, number, directory };
        let Some((call, intent)) = planner.plan(action) else { return Ok(()) };
        match &intent {
            Intent::Save(name) => directory.used_by = Some(Use::Save(name.clone())),
            Intent::Restore { goal, .. } => directory.used_by = Some(Use::Restore(goal.clone())),
            _ => {}
        }
        let (process, running) =
            (&mut self.processes[engine], Running { intent, troubles: Troubles::default() });
        match call {
            Call::Command(command, input) => {
                process.executor.set_input(Cursor::new(input));
                process.command = Some(running);
                self.feed(engine, Input::Command(command))
            }
            Call::Tool(tool, arguments) => {
                process.calls.insert(number, running);
                self.send(engine, &tool_call(number, tool, arguments))
            }
        }
    }

    /// Once an engine is idle, its directory is held to the model.
    fn release_directory(&mut self, engine: usize) -> Verdict {
        if !self.processes[engine].calls.is_empty()
            || self.effects.iter().any(|effect| effect.engine == engine)
        {
            return Ok(());
        }
        let directory = &mut self.directories[engine];
        let actual = directory.read(&self.around.disk);
        if let Some(Use::Restore(goal)) = directory.used_by.take() {
            goal.check_each_file_is_old_or_new(&self.model, &directory.files, &actual)?;
            directory.write(&self.around.disk, actual, Editor::InPlace);
        } else {
            require!(AcknowledgedLasts, actual == directory.files, "{} changed by itself", directory.name);
        }
        Ok(())
    }

    fn edit_directory(&mut self, engine: usize) {
        let (directory, random) = (&mut self.directories[engine], &mut self.random);
        let mut files = directory.files.clone();
        // When most files go at once, whole packs die, and take parts of dropped trees with them.
        if random.u8(..4) == 0 {
            files.retain(|path, _| !path.contains('/') && random.bool());
        }
        for _ in 0..random.usize(..4) + if files.is_empty() { 4 } else { 0 } {
            files::edit(&mut files, random);
        }
        if random.u8(..5) == 0 {
            files::edit_gitignore(&mut files, random);
        }
        if self.has_large_files && random.bool() {
            files.insert("b".into(), Entry::File(files::large_text()));
        }
        directory.write(&self.around.disk, files, Editor::InPlace);
        let pause = random.i64(0..4) * SECOND;
        self.pass_time(pause);
    }

    /// Changes a file of the engine's directory, if it is being saved.
    pub fn edit_during_save(&mut self, engine: usize) {
        let directory = &mut self.directories[engine];
        let Some(Use::Save(name)) = &directory.used_by else { return };
        let mut files = directory.files.clone();
        files::edit(&mut files, &mut self.random);
        self.model
            .attempts
            .get_mut(name)
            .expect("a save is noted when it begins")
            .versions
            .push(files.clone());
        directory.write(&self.around.disk, files, Editor::ByRename);
    }

    fn send(&mut self, engine: usize, message: &Value) -> Verdict {
        self.feed(engine, Input::Received(STREAM, format!("{message}\n").into()))
    }

    fn feed(&mut self, engine: usize, input: Input) -> Verdict {
        for effect in self.processes[engine].engine.step(input) {
            match effect {
                Effect::Perform(ticket, request) => {
                    let queue = if is_pipe(&request) { &mut self.stalled } else { &mut self.effects };
                    queue.push(InFlight {
                        engine,
                        ticket,
                        request: self.around.sabotage.rewrite(request),
                        made: 0,
                    });
                }
                Effect::Send(_, line) => {
                    let (running, reply) = self.processes[engine].take_line(&line)?;
                    self.judge(engine, running, reply)?;
                    self.feed(engine, Input::Sent(STREAM))?;
                }
                Effect::Finished(outcome) => {
                    let (running, reply) = self.processes[engine].take_outcome(outcome)?;
                    self.judge(engine, running, reply)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn judge(&mut self, engine: usize, Running { intent, troubles }: Running, reply: Reply) -> Verdict {
        self.steps_since_reply = 0;
        let result = match reply {
            Ok(result) => result,
            Err(failure) => return failures::check_error(&self.model, &intent, troubles, &failure),
        };
        failures::check_complaints(&self.model, &intent, troubles, &result)?;
        checks::check_result(&self.model, &intent, &result)?;
        let directory = &mut self.directories[engine];
        match &intent {
            Intent::Save(_) => directory.used_by = Some(Use::Finished),
            Intent::Restore { goal, clock_jumps } if items(&result["mismatches"]).count() == 0 => {
                let actual = directory.read(&self.around.disk);
                let undo =
                    goal.check_complete(&self.model, (&directory.files, &actual), &result, *clock_jumps)?;
                self.model.undos.extend(undo);
                (directory.files, directory.used_by) = (actual, Some(Use::Finished));
            }
            _ => {}
        }
        checks::acknowledge(&mut self.model, intent, &result)
    }

    /// Carries out one effect, or one change of one.
    pub fn step(&mut self) -> Verdict {
        if self.is_quiet() {
            return Ok(());
        }
        if !self.stalled.is_empty() && (self.effects.is_empty() || self.random.u32(..PIPE_MOVES) == 0) {
            self.effects.push(self.stalled.remove(0));
        }
        self.steps_since_reply += 1;
        let unanswered = || Vec::from_iter(self.processes.iter().flat_map(|process| process.calls.values()));
        let can_go_on = !self.effects.is_empty() && self.steps_since_reply <= PATIENCE;
        require!(Protocol, can_go_on, "a deadlock: {:?} are never answered", unanswered());
        let pause = self.random.i64(0..SECOND / 50);
        self.pass_time(pause);
        let effect = choose(&mut self.effects, &mut self.random);
        let (engine, ticket) = (effect.engine, effect.ticket);
        match effect.advance(|request| self.perform(engine, request))? {
            ControlFlow::Continue(rest) => self.effects.push(rest),
            ControlFlow::Break(answer) => self.feed(engine, Input::Answered(ticket, answer))?,
        }
        Ok(())
    }

    /// Carries out a request, and notes the trouble that it meets.
    fn perform(&mut self, engine: usize, request: Request) -> Verdict<Answer> {
        let process = &mut self.processes[engine];
        let mut is_collector = false;
        match &request {
            Request::Sleep { duration } => process.note(|troubles| troubles.waited_for_locks += *duration),
            Request::Emit { bytes } => process.output.extend_from_slice(bytes),
            Request::TryLock { place, mode: LockMode::Exclusive } => is_collector = is_store_lock(place),
            _ => {}
        }
        let was_failing = self.around.is_failing.load(Relaxed);
        let answer = process.executor.perform(request);
        if was_failing && !self.around.is_failing.load(Relaxed) {
            process.note(|troubles| troubles.io_error = true);
            if let Some(Use::Save(name)) = &self.directories[engine].used_by {
                self.model.attempts.entry(name.clone()).and_modify(|attempt| attempt.met_io_error = true);
            }
        }
        match answer {
            Answer::Apply(Err(Stopped { error: IoError::NoSpace, .. })) => {
                process.note(|troubles| troubles.full_disk = true)
            }
            Answer::TryLock(Ok(None)) if is_collector => {
                require!(
                    CollectorIsNotHeldOff,
                    !self.effects.is_empty(),
                    "the store is locked, and nothing is at work"
                );
            }
            _ => {}
        }
        Ok(answer)
    }

    pub fn settle(&mut self) -> Verdict {
        while !self.is_quiet() {
            self.step()?;
        }
        Ok(())
    }

    pub fn cancel_one(&mut self, engine: usize) -> Verdict {
        let process = &mut self.processes[engine];
        let Some(id) = self.random.choice(process.calls.keys()).copied() else { return Ok(()) };
        process.calls.remove(&id);
        self.send(
            engine,
            &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
        )
    }

    pub fn fail_next_effect(&mut self) {
        self.around.is_failing.store(true, Relaxed);
    }

    /// It stays so until the user next writes, but for what is removed from it.
    pub fn fill_disk(&mut self) {
        self.around.disk.set_room(Some(self.random.usize(..2000)));
    }

    pub fn jump_clock(&mut self) {
        self.model.clock_jumps += 1;
        let jump = self.random.i64(-3 * 86_400..10 * 86_400) * SECOND;
        self.pass_time(jump);
    }

    pub fn kill(&mut self, engine: usize) {
        self.effects.retain(|effect| effect.engine != engine);
        self.stalled.retain(|effect| effect.engine != engine);
        self.processes[engine] = Process::start(&self.around, engine_seed(&mut self.random));
    }

    pub fn lose_power(&mut self) -> Verdict {
        for engine in 0..self.processes.len() {
            self.kill(engine);
        }
        self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
        self.release_directories()
    }

    pub(super) fn release_directories(&mut self) -> Verdict {
        (0..self.processes.len()).try_for_each(|engine| self.release_directory(engine))
    }
}

fn is_pipe(request: &Request) -> bool {
    matches!(request, Request::Receive { .. } | Request::Emit { .. })
}

fn engine_seed(random: &mut Rng) -> [u8; 32] {
    std::array::from_fn(|_| random.u8(..))
}
