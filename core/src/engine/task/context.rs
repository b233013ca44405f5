//! A task's handle on the world.

use alloc::{rc::Rc, string::String};
use core::{
    cell::{Cell, RefMut},
    future::poll_fn,
    task::Poll,
};

use super::{
    Access, Pending, TaskId, Terms,
    pending::Convert,
    scheduler::{Queues, Shared},
};
use crate::{
    caches::Caches,
    engine::{
        effect::{IoError, IoResult, Request},
        path::RelPath,
        settings::Settings,
        tuning::Tuning,
    },
};

/// How far a long operation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What it is doing now.
    pub stage: &'static str,
    /// Units done: bytes, for the built-in tools.
    pub done: u64,
    /// Units in all, or 0 if that is not known yet.
    pub total: u64,
    /// Whether it waits for another process. `stage` then says what for.
    pub is_waiting: bool,
}

/// What a running call may ask for. Every effect fails once the call is cancelled.
#[derive(Clone)]
pub struct Context {
    shared: Rc<Shared>,
    pub(super) task: TaskId,
    terms: Rc<Terms>,
    /// In place of the process's working directory.
    directory: Option<Rc<RelPath>>,
    shielded: bool,
}

impl Context {
    pub(super) fn new(shared: Rc<Shared>, task: TaskId, terms: Terms) -> Self {
        Self { shared, task, terms: terms.into(), directory: None, shielded: false }
    }

    pub(super) fn queues(&self) -> RefMut<'_, Queues> {
        self.shared.queues.borrow_mut()
    }

    pub(super) fn send<T>(&self, request: Request, convert: Convert<T>) -> Pending<T> {
        let abandonable = !matches!(
            request,
            Request::Apply { .. }
                | Request::Git { .. }
                | Request::Start { .. }
                | Request::Attend { .. }
                | Request::TryLock { .. }
                | Request::OpenIndex { .. }
                | Request::CommitIndex { .. }
                | Request::EraseIndexes { .. }
        );
        let ticket = (!self.is_cancelled()).then(|| self.queues().issue(self.task, request));
        Pending { cx: self.clone(), ticket, abandonable, convert }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.shared.settings.tuning
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.terms
    }

    /// Where the work is done. A server's roots come before wherever its client happened to start it, and the command
    /// line's root, `/`, says nothing.
    pub(crate) fn directories(&self) -> impl Iterator<Item = &RelPath> {
        let roots = self.settings().roots.iter().map(|root| &root.real).filter(|root| !root.is_empty());
        roots.chain(self.working_directory())
    }

    pub(crate) fn working_directory(&self) -> Option<&RelPath> {
        self.directory.as_deref().or(self.tuning().machine.working_directory.as_ref())
    }

    /// A context that works as if the process had started there.
    pub(crate) fn moved_to(&self, directory: RelPath) -> Self {
        Self { directory: Some(directory.into()), ..self.clone() }
    }

    /// The directory that a call means if it names none.
    pub(crate) fn home_directory(&self) -> Option<&RelPath> {
        self.directories().next()
    }

    /// How much text a reply may hold.
    pub(crate) fn page_bytes(&self) -> usize {
        self.terms.page_bytes
    }

    /// More than any page has room for.
    pub(crate) fn page_items(&self) -> usize {
        self.page_bytes() / 16
    }

    /// A context that ignores cancellation: for clean-up, and past the point of no return.
    pub(crate) fn shielded(&self) -> Self {
        Self { shielded: true, ..self.clone() }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        !self.shielded && self.queues().tasks.get(&self.task).is_none_or(|task| task.cancelled)
    }

    pub(crate) fn caches(&self) -> &Caches {
        &self.shared.caches
    }

    /// Whether so many calls are running that each should read little ahead, and so hold little.
    pub(crate) fn is_crowded(&self) -> bool {
        self.queues().tasks.len() > 2 * self.settings().workers
    }

    /// 96 fresh random bits, in hex.
    pub(crate) fn random_name(&self) -> String {
        let draw = self.queues().tasks.get_mut(&self.task).map_or(0, |task| {
            task.draws += 1;
            task.draws
        });
        self.random_for(&draw.to_le_bytes())
    }

    /// Random bits that do not depend on how many were drawn before, so that a replay, whose
    /// caches may differ, arrives at the same ones.
    pub(crate) fn random_for(&self, purpose: &[u8]) -> String {
        let mut hasher = blake3::Hasher::new_keyed(&self.shared.seed);
        let bits = hasher.update(&self.task.0.to_le_bytes()).update(purpose).finalize();
        bits.to_hex()[..24].into()
    }

    /// Tells the caller how far the work has come.
    pub fn progress(&self, stage: &'static str, done: u64, total: u64) {
        self.queues().progress.push((self.task, Progress { stage, done, total, is_waiting: false }));
    }

    pub(crate) fn report_wait(&self, reason: &'static str) {
        self.queues()
            .progress
            .push((self.task, Progress { stage: reason, done: 0, total: 0, is_waiting: true }));
    }

    /// The driver is told when this task ends.
    pub(crate) fn request_upkeep(&self) {
        self.queues().wants_upkeep = true;
    }

    /// Waits for the calls before this one on its connection that conflict with `access`.
    /// Returns whether there were any.
    pub(crate) async fn after_earlier(&self, access: Access) -> IoResult<bool> {
        let blocked = || {
            let queues = self.queues();
            let queue = queues.tasks.get(&self.task).map(|task| task.queue);
            let mut earlier = queues.tasks.range(..self.task).map(|(_, task)| task);
            earlier.any(|task| Some(task.queue) == queue && task.access.conflicts_with(access))
        };
        let waits = blocked();
        self.until(|| !blocked()).await?;
        Ok(waits)
    }

    /// Waits until none of this task's changes is in flight, as clean-up must.
    pub(crate) async fn settle(&self) {
        let busy =
            || self.queues().outstanding.values().any(|effect| effect.task == self.task && effect.alters);
        poll_fn(|_| if busy() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// Waits for something that another task brings about by ending or by giving up a turn.
    pub(crate) async fn until(&self, condition: impl Fn() -> bool) -> IoResult<()> {
        poll_fn(|_| {
            if condition() {
                return Poll::Ready(Ok(()));
            }
            if self.is_cancelled() {
                return Poll::Ready(Err(IoError::Cancelled));
            }
            self.queues().parked.insert(self.task);
            Poll::Pending
        })
        .await
    }

    /// Waits until no other task of this engine holds `turns`.
    pub(crate) async fn take_turn(&self, turns: &Turns) -> IoResult<Turn> {
        self.until(|| !turns.is_taken()).await?;
        turns.0.set(true);
        Ok(Turn { cx: self.clone(), taken: turns.0.clone() })
    }
}

/// A mutex between the tasks of one engine.
#[derive(Default)]
pub struct Turns(Rc<Cell<bool>>);

impl Turns {
    pub fn is_taken(&self) -> bool {
        self.0.get()
    }
}

pub struct Turn {
    cx: Context,
    taken: Rc<Cell<bool>>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.taken.set(false);
        self.cx.queues().wake_parked();
    }
}
