//! Runs `async fn`s without a runtime: a task is polled when one of its effects is answered.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    vec::Vec,
};
use core::{
    cell::RefCell,
    pin::Pin,
    task::{Context as PollContext, Poll, Waker},
};

use super::{Access, Context, Progress, Terms};
use crate::{
    caches::Caches,
    engine::{
        effect::{Answer, Lane, Request},
        settings::Settings,
    },
};

pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T>>>;

/// Tasks are numbered in the order that they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(pub(super) u64);

/// Pairs an [`Answer`] with its [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64, Lane);

impl Ticket {
    /// Where its request should be carried out.
    pub fn lane(self) -> Lane {
        self.1
    }
}

/// A task's first few bulk effects skip the queue, so a short call never waits behind a long one.
const PROMPT_BULK_EFFECTS: u32 = 4;

/// Each of those takes a thread and its buffers, so many short calls at once queue after all.
const PROMPT_AT_ONCE: usize = 4;

/// What running the tasks brought forth.
pub enum Event<T> {
    Request(Ticket, Request),
    Progress(TaskId, Progress),
    Upkeep,
    Finished(TaskId, T),
}

/// What the tasks of one engine have in common.
pub(super) struct Shared {
    pub settings: Settings,
    pub seed: [u8; 32],
    pub caches: Caches,
    pub queues: RefCell<Queues>,
}

/// Where tasks leave requests and pick up answers.
#[derive(Default)]
pub(super) struct Queues {
    issued: u64,
    requests: Vec<(Ticket, Request)>,
    pub progress: Vec<(TaskId, Progress)>,
    /// Requests that the driver has yet to answer.
    pub outstanding: BTreeMap<Ticket, Outstanding>,
    /// `None` where the driver could give none.
    pub answers: BTreeMap<Ticket, Option<Answer>>,
    pub wants_upkeep: bool,
    pub tasks: BTreeMap<TaskId, TaskState>,
    ready: BTreeSet<TaskId>,
    /// Tasks that wait for another task rather than for an answer.
    pub parked: BTreeSet<TaskId>,
}

pub(super) struct Outstanding {
    pub task: TaskId,
    /// Whether it alters the disk, so that clean-up must wait for it.
    pub alters: bool,
    /// Whether anything still awaits the answer.
    pub wanted: bool,
    is_prompt: bool,
}

pub(super) struct TaskState {
    pub cancelled: bool,
    pub draws: u64,
    prompt_effects: u32,
    /// The queue that the task arrived on, within which order matters.
    pub queue: u64,
    pub access: Access,
}

impl Queues {
    pub fn issue(&mut self, task: TaskId, request: Request) -> Ticket {
        self.issued += 1;
        let mut lane = request.lane();
        if let Some(state) = self.tasks.get_mut(&task)
            && lane == Lane::Bulk
            && state.prompt_effects < PROMPT_BULK_EFFECTS
            && self.outstanding.values().filter(|effect| effect.is_prompt).count() < PROMPT_AT_ONCE
        {
            state.prompt_effects += 1;
            lane = Lane::Waiting;
        }
        let ticket = Ticket(self.issued, lane);
        let alters = matches!(request, Request::Apply { .. });
        self.outstanding
            .insert(ticket, Outstanding { task, alters, wanted: true, is_prompt: lane != request.lane() });
        self.requests.push((ticket, request));
        ticket
    }

    pub fn wake_parked(&mut self) {
        self.ready.append(&mut self.parked);
    }
}

/// The tasks of one engine. Each ends with a `T`.
pub struct Scheduler<T> {
    shared: Rc<Shared>,
    futures: BTreeMap<TaskId, BoxFuture<T>>,
    started: u64,
}

impl<T> Scheduler<T> {
    pub fn new(settings: Settings, seed: [u8; 32]) -> Self {
        let shared = Shared { settings, seed, caches: Caches::default(), queues: RefCell::default() };
        Self { shared: Rc::new(shared), futures: BTreeMap::new(), started: 0 }
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Starts `work` once every earlier task of `queue` that conflicts with `access` has ended.
    pub fn spawn<F: Future<Output = T>>(
        &mut self,
        queue: u64,
        access: Access,
        terms: Terms,
        work: impl FnOnce(Context) -> F + 'static,
    ) -> TaskId {
        self.started += 1;
        let task = TaskId(self.started);
        let cx = Context::new(self.shared.clone(), task, terms);
        let future = async move {
            // A task cancelled while it waits goes on, and its first effect fails.
            let _ = cx.after_earlier(access).await;
            work(cx).await
        };
        self.futures.insert(task, Box::pin(future));
        let mut queues = self.shared.queues.borrow_mut();
        queues.tasks.insert(task, TaskState { cancelled: false, draws: 0, prompt_effects: 0, queue, access });
        queues.ready.insert(task);
        task
    }

    /// Makes the task's next effect fail, so that it cleans up and ends.
    pub fn cancel(&mut self, task: TaskId) {
        let mut queues = self.shared.queues.borrow_mut();
        if let Some(state) = queues.tasks.get_mut(&task) {
            state.cancelled = true;
            queues.ready.insert(task);
        }
    }

    pub fn cancel_all(&mut self) {
        for task in Vec::from_iter(self.futures.keys().copied()) {
            self.cancel(task);
        }
    }

    /// Whether every task has ended, and every change that one began.
    pub fn is_idle(&self) -> bool {
        self.futures.is_empty()
            && !self.shared.queues.borrow().outstanding.values().any(|effect| effect.alters)
    }

    pub fn answer(&mut self, ticket: Ticket, answer: Option<Answer>) {
        let mut queues = self.shared.queues.borrow_mut();
        let Some(Outstanding { task, wanted, .. }) = queues.outstanding.remove(&ticket) else { return };
        if wanted {
            queues.answers.insert(ticket, answer);
        } else if let Some(Answer::Download(Ok(response))) = answer {
            queues.issue(task, Request::Release { handle: response.body });
        }
        queues.ready.insert(task);
    }

    /// Polls tasks, oldest first, until none can go on.
    pub fn run(&mut self) -> Vec<Event<T>> {
        let mut events = Vec::new();
        loop {
            let mut queues = self.shared.queues.borrow_mut();
            events.extend(queues.requests.drain(..).map(|(ticket, request)| Event::Request(ticket, request)));
            events.extend(queues.progress.drain(..).map(|(task, progress)| Event::Progress(task, progress)));
            let Some(task) = queues.ready.pop_first() else { return events };
            drop(queues);
            let Some(future) = self.futures.get_mut(&task) else { continue };
            if let Poll::Ready(output) = future.as_mut().poll(&mut PollContext::from_waker(Waker::noop())) {
                self.futures.remove(&task);
                let mut queues = self.shared.queues.borrow_mut();
                queues.tasks.remove(&task);
                queues.wake_parked();
                // Its locks are given up before its reply leaves.
                events.extend(
                    queues.requests.drain(..).map(|(ticket, request)| Event::Request(ticket, request)),
                );
                if core::mem::take(&mut queues.wants_upkeep) {
                    events.push(Event::Upkeep);
                }
                events.push(Event::Finished(task, output));
            }
        }
    }
}
