//! The processes that share a store, their effects in flight, and the faults that strike them.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc, time::Duration};

use cairn_core::{
    Input,
    effect::{Answer, LockMode, Request},
    internal::{Hash, Upkeep},
};
use fastrand::Rng;
use serde_json::json;

use super::{
    checks,
    directory::{Directory, Editor, Use},
    failures,
    faults::Troubles,
    files::{self, Entry},
    in_flight::{InFlight, choose},
    model::Model,
    process::{Call, Event, Process, Reply},
    sabotage::Sabotage,
    shipped::{Program, Stress},
    surroundings::{SECOND, Surroundings, is_store_lock},
    violation::{Verdict, require},
    warnings,
    workload::{Action, Intent, Planner},
};

/// Effects that may pass with no reply before the processes count as stuck.
const PATIENCE: usize = 100_000;

/// The odds that a stalled pipe moves while the processes have other things to do.
const PIPE_MOVES: u32 = 300;

/// A person or an agent, with a directory and processes of their own.
struct User {
    directory: Directory,
    prefers: Program,
    /// The process that was last given the directory.
    directory_process: usize,
}

/// A call that has not been answered.
#[derive(Debug)]
struct Running {
    process: usize,
    intent: Intent,
    troubles: Troubles,
}

pub struct Cluster {
    pub(super) around: Arc<Surroundings>,
    pub(super) model: Model,
    pub(super) random: Rng,
    users: Vec<User>,
    /// Those that are alive, each with its user.
    processes: BTreeMap<usize, (usize, Process)>,
    calls: BTreeMap<u64, Running>,
    effects: Vec<InFlight>,
    /// Reads from a pipe and writes to one.
    stalled: Vec<InFlight>,
    /// They are slow to simulate, so few histories have any.
    has_large_files: bool,
    processes_started: usize,
    calls_begun: u64,
    steps_since_reply: usize,
    /// Whether the last step may have changed the disk or an index.
    has_written: bool,
}

impl Cluster {
    pub fn new(seed: u64, users: usize, sabotage: Sabotage) -> Self {
        let (around, mut random) = (Surroundings::new(seed, sabotage), Rng::with_seed(!seed));
        let programs = [Program::FullServer, Program::FullServer, Program::BriefServer, Program::Command];
        let user = |number| User {
            directory: Directory::new(format!("own{number}")),
            prefers: programs[random.usize(..programs.len())],
            directory_process: 0,
        };
        Self {
            users: (0..users).map(user).collect(),
            has_large_files: random.u8(..100) == 0,
            around,
            model: Model::default(),
            random,
            processes: BTreeMap::new(),
            calls: BTreeMap::new(),
            effects: Vec::new(),
            stalled: Vec::new(),
            processes_started: 0,
            calls_begun: 0,
            steps_since_reply: 0,
            has_written: false,
        }
    }

    fn pass_time(&mut self, nanoseconds: i64) {
        self.around.pass_time(nanoseconds, self.model.clock_jumps as i64);
        for running in self.calls.values_mut() {
            running.troubles.time_passed += Duration::from_nanos(nanoseconds.max(0) as u64);
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.effects.is_empty() && self.stalled.is_empty() && self.calls.is_empty()
    }

    /// Whether all that is left to do waits for a pipe.
    pub fn is_stalled(&self) -> bool {
        self.effects.is_empty() && !self.stalled.is_empty()
    }

    /// Starts a call, unless it needs the user's directory while that is in use, or there is nothing to do it to.
    pub fn begin(&mut self, user: usize, action: Action) -> Verdict {
        self.release_directory(user)?;
        if action.touches_directory() {
            if self.users[user].directory.used_by.is_some() {
                return Ok(());
            }
            self.edit_directory(user);
        }
        self.calls_begun += 1;
        let (number, directory) = (self.calls_begun, &mut self.users[user].directory);
        let planner = Planner { model: &mut self.model, random: &mut self.random, number, directory };
        let Some((call, intent)) = planner.plan(action) else { return Ok(()) };
        let process = self.process_for(user, call.program(self.users[user].prefers));
        if action.touches_directory() {
            self.users[user].directory_process = process;
            self.users[user].directory.used_by = Some(match &intent {
                Intent::Save(name) => Use::Save(name.clone()),
                Intent::Restore(restore) => Use::Restore(restore.clone()),
                _ => Use::Unchanging,
            });
        }
        self.call(process, call, intent)
    }

    /// A server goes on running, and each command is a new process.
    fn process_for(&mut self, user: usize, program: Program) -> usize {
        if program.is_server()
            && let Some(server) = self.find_process(user, program)
        {
            return server;
        }
        let process =
            Process::start(&self.around, program.into(), Stress::random(&mut self.random), &mut self.random);
        self.processes_started += 1;
        self.processes.insert(self.processes_started, (user, process));
        self.processes_started
    }

    fn find_process(&self, user: usize, program: Program) -> Option<usize> {
        let found = self
            .processes
            .iter()
            .find(|(_, (own, process))| *own == user && process.launch.program == program);
        found.map(|(id, _)| *id)
    }

    fn process(&mut self, id: usize) -> &mut Process {
        &mut self.processes.get_mut(&id).expect("a process takes its calls and effects with it").1
    }

    fn call(&mut self, process: usize, call: Call, intent: Intent) -> Verdict {
        let number = self.calls_begun;
        let directory = &self.users[self.processes[&process].0].directory;
        let troubles =
            Troubles { met_edits: matches!(directory.used_by, Some(Use::Restore(_))), ..Troubles::default() };
        self.calls.insert(number, Running { process, intent, troubles });
        let events = self.process(process).begin(number, call)?;
        self.obey(process, events)
    }

    /// Once the process that had it is idle, a directory is held to the model.
    fn release_directory(&mut self, user: usize) -> Verdict {
        let User { directory, directory_process: process, .. } = &mut self.users[user];
        let is_busy = self.calls.values().any(|running| running.process == *process)
            || self.effects.iter().any(|effect| effect.process == *process);
        if is_busy {
            return Ok(());
        }
        let actual = directory.read(&self.around.disk);
        if let Some(Use::Restore(restore)) = directory.used_by.take() {
            restore.check_each_file_is_old_or_new(&self.model, &actual)?;
            directory.write(&self.around.disk, actual, Editor::InPlace);
        } else {
            require!(AcknowledgedLasts, actual == directory.files, "{} changed by itself", directory.name);
        }
        Ok(())
    }

    fn edit_directory(&mut self, user: usize) {
        let (directory, random) = (&mut self.users[user].directory, &mut self.random);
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
        self.note_edits(user);
        self.pass_time(pause);
    }

    /// Changes a file of the user's directory, if it is being saved.
    pub fn edit_during_save(&mut self, user: usize) {
        let directory = &mut self.users[user].directory;
        let Some(Use::Save(name)) = &directory.used_by else { return };
        let mut files = directory.files.clone();
        files::edit(&mut files, &mut self.random);
        self.model.attempt(name).versions.push(files.clone());
        directory.write(&self.around.disk, files, Editor::ByRename);
        self.note_edits(user);
    }

    fn note_edits(&mut self, user: usize) {
        for running in self.calls.values_mut().filter(|running| self.processes[&running.process].0 == user) {
            running.troubles.met_edits = true;
        }
    }

    fn obey(&mut self, process: usize, events: Vec<Event>) -> Verdict {
        let user = self.processes[&process].0;
        for event in events {
            match event {
                Event::Request(ticket, request) => {
                    let queue = if is_pipe(&request) { &mut self.stalled } else { &mut self.effects };
                    queue.push(InFlight { process, ticket, request, made: 0 });
                }
                Event::Reply(number, reply) => {
                    let running = self.calls.remove(&number).expect("a process answers only its open calls");
                    self.judge(user, running, reply)?;
                }
                // A second one would find the first at work, and leave.
                Event::StartUpkeep if self.find_process(user, Program::Upkeep).is_some() => {}
                Event::StartUpkeep => {
                    let upkeep = self.process_for(user, Program::Upkeep);
                    self.calls_begun += 1;
                    self.call(upkeep, Call::command(Upkeep), Intent::Upkeep)?;
                }
                Event::Exit => {
                    let has_answered = self.calls.values().all(|running| running.process != process);
                    require!(Protocol, has_answered, "a process has ended with no answer");
                    self.end(process);
                }
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        user: usize,
        Running { process, intent, troubles }: Running,
        reply: Reply,
    ) -> Verdict {
        self.steps_since_reply = 0;
        let mut result = match reply {
            Ok(result) => result,
            Err(failure) => return failures::check_error(&self.model, &intent, &troubles, &failure),
        };
        let directory = &mut self.users[user].directory;
        match &intent {
            Intent::Save(_) => directory.used_by = Some(Use::Unchanging),
            Intent::Restore(restore) => {
                let (actual, struck) =
                    (directory.read(&self.around.disk), troubles.struck_in(&directory.name));
                restore.check_complete(&self.model, &actual, &struck, &result)?;
                let undo = restore.undo_stash((&self.model, &self.around), &actual, &struck, &result)?;
                self.model.undos.extend(undo);
                (directory.files, directory.used_by) = (actual, Some(Use::Unchanging));
            }
            Intent::Drain { .. } => result = json!({ "written": Hash::of(&self.process(process).output) }),
            _ => {}
        }
        warnings::check_warnings(&self.model, &intent, &troubles, &result)?;
        checks::check_result(&self.model, &intent, &result)?;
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
        let can_go_on = !self.effects.is_empty() && self.steps_since_reply <= PATIENCE;
        require!(Protocol, can_go_on, "a deadlock: {:?} are never answered", self.calls);
        let pause = self.random.i64(0..SECOND / 50);
        self.pass_time(pause);
        let effect = choose(&mut self.effects, &mut self.random);
        let (process, ticket) = (effect.process, effect.ticket);
        self.has_written = may_write(&effect.request);
        match effect.advance(|request| self.perform(process, request))? {
            ControlFlow::Continue(rest) => self.effects.push(rest),
            ControlFlow::Break(answer) => {
                let events = self.process(process).feed(Input::Answered(ticket, answer))?;
                self.obey(process, events)?;
            }
        }
        Ok(())
    }

    fn perform(&mut self, process: usize, request: Request) -> Verdict<Answer> {
        let is_collector =
            matches!(&request, Request::TryLock { place, mode: LockMode::Exclusive } if is_store_lock(place));
        let (answer, troubles) = self.process(process).perform(request);
        self.note(process, &troubles);
        if is_collector && matches!(answer, Answer::TryLock(Ok(None))) {
            require!(
                CollectorIsNotHeldOff,
                !self.effects.is_empty(),
                "the store is locked, and nothing is at work"
            );
        }
        Ok(answer)
    }

    /// The calls of one process share caches and batches, so what strikes one may fail any of them.
    fn note(&mut self, process: usize, troubles: &Troubles) {
        for running in self.calls.values_mut().filter(|running| running.process == process) {
            running.troubles.add(troubles);
        }
        // A save or a restore may leave its stash behind without ever answering.
        let directory = &self.users[self.processes[&process].0].directory;
        for path in troubles.struck_in(&directory.name) {
            match (&directory.used_by, directory.files.get(&path)) {
                (Some(Use::Save(name)), _) => _ = self.model.attempt(name).struck.insert(path),
                (Some(Use::Restore(restore)), Some(entry)) => {
                    self.model.displaceable.entry(restore.number).or_default().insert(path, entry.clone());
                }
                _ => {}
            }
        }
    }

    pub fn settle(&mut self) -> Verdict {
        while !self.is_quiet() {
            self.step()?;
        }
        Ok(())
    }

    /// Settles, and returns the counts of steps after which a crash is worth trying: before each write, and at the end.
    /// A crash at any other point leaves the same disk as the next of these, and has acknowledged no more.
    pub fn crash_points(mut self) -> Verdict<Vec<usize>> {
        let (mut points, mut steps) = (Vec::new(), 0);
        while !self.is_quiet() {
            self.step()?;
            if self.has_written {
                points.push(steps);
            }
            steps += 1;
        }
        points.push(steps);
        Ok(points)
    }

    pub fn cancel_one(&mut self, user: usize) -> Verdict {
        let own = self.calls.iter().filter(|(_, running)| self.processes[&running.process].0 == user);
        let own = Vec::from_iter(own.map(|(number, running)| (*number, running.process)));
        let Some((number, process)) = self.random.choice(own) else { return Ok(()) };
        if self.process(process).launch.program.is_server() {
            self.calls.remove(&number);
        } else {
            self.note(process, &Troubles { was_interrupted: true, ..Troubles::default() });
        }
        let events = self.process(process).cancel(number)?;
        self.obey(process, events)
    }

    pub fn fail_next_effect(&mut self) {
        self.around.faults().fail_next();
    }

    /// The next few reads of one of the user's files or directories fail.
    pub fn spoil_a_path(&mut self, user: usize) {
        let place = self.users[user].directory.place(files::any_path(&mut self.random));
        self.around.faults().fail_reads(self.random.usize(1..4), place);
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

    fn end(&mut self, process: usize) {
        self.effects.retain(|effect| effect.process != process);
        self.stalled.retain(|effect| effect.process != process);
        self.calls.retain(|_, running| running.process != process);
        self.processes.remove(&process);
    }

    /// Kills all of the user's processes.
    pub fn kill(&mut self, user: usize) {
        let own = self.processes.iter().filter(|(_, (own, _))| *own == user);
        for process in Vec::from_iter(own.map(|(id, _)| *id)) {
            self.end(process);
        }
    }

    pub fn lose_power(&mut self) -> Verdict {
        for user in 0..self.users.len() {
            self.kill(user);
        }
        self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
        self.release_directories()
    }

    pub(super) fn release_directories(&mut self) -> Verdict {
        (0..self.users.len()).try_for_each(|user| self.release_directory(user))
    }
}

/// A lock makes its file.
fn may_write(request: &Request) -> bool {
    matches!(
        request,
        Request::Apply { .. }
            | Request::TryLock { .. }
            | Request::CommitIndex { .. }
            | Request::EraseIndexes { .. }
    )
}

fn is_pipe(request: &Request) -> bool {
    matches!(request, Request::Receive { .. } | Request::Emit { .. })
}
