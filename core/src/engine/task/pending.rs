//! An effect that is in flight.

use alloc::collections::VecDeque;
use core::{
    pin::Pin,
    task::{Context as PollContext, Poll},
};

use super::{Context, Ticket};
use crate::engine::effect::{Answer, IoError, IoResult};

/// The answer to a request that has already been sent, whether or not this is awaited yet.
///
/// Cancellation ends the wait at once, unless the request changes the disk or takes a lock: then
/// the caller has to learn how it went.
#[must_use]
pub struct Pending<T> {
    pub(super) cx: Context,
    /// `None` if the task was cancelled before the request could be sent.
    pub(super) ticket: Option<Ticket>,
    pub(super) abandonable: bool,
    pub(super) convert: Convert<T>,
}

/// `None` if it is the answer to another kind of request.
pub(super) type Convert<T> = fn(Answer) -> Option<IoResult<T>>;

fn unanswered() -> IoError {
    IoError::Other("an internal error in cairn ended this call; its log has the details".into())
}

impl<T> Future for Pending<T> {
    type Output = IoResult<T>;

    fn poll(self: Pin<&mut Self>, _: &mut PollContext<'_>) -> Poll<Self::Output> {
        let Some(ticket) = self.ticket else { return Poll::Ready(Err(IoError::Cancelled)) };
        let answer = self.cx.queues().answers.remove(&ticket);
        match answer {
            Some(answer) => Poll::Ready(answer.and_then(self.convert).unwrap_or_else(|| Err(unanswered()))),
            None if self.abandonable && self.cx.is_cancelled() => Poll::Ready(Err(IoError::Cancelled)),
            None => Poll::Pending,
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let mut queues = self.cx.queues();
        queues.answers.remove(&ticket);
        if let Some(outstanding) = queues.outstanding.get_mut(&ticket) {
            outstanding.wanted = false;
        }
    }
}

/// A bounded number of effects in flight, each with a note of what it is for.
///
/// Answers are taken in the order of the requests, so results never depend on timing.
pub struct Window<N, T> {
    queue: VecDeque<(N, Pending<T>)>,
    width: usize,
}

impl<N, T> Window<N, T> {
    /// Wide enough to keep every worker busy while the oldest answer is handled.
    pub fn new(cx: &Context) -> Self {
        Self::of_width(cx.settings().workers * 2)
    }

    pub fn of_width(width: usize) -> Self {
        Self { queue: VecDeque::new(), width: width.max(1) }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn has_room(&self) -> bool {
        self.queue.len() < self.width
    }

    pub fn push(&mut self, note: N, pending: Pending<T>) {
        self.queue.push_back((note, pending));
    }

    /// The oldest answer, or `None` when nothing is in flight.
    pub async fn next(&mut self) -> IoResult<Option<(N, T)>> {
        let Some((note, pending)) = self.queue.pop_front() else { return Ok(None) };
        Ok(Some((note, pending.await?)))
    }

    /// Adds an effect, and waits for the oldest answer if that fills the window.
    pub async fn admit(&mut self, note: N, pending: Pending<T>) -> IoResult<Option<(N, T)>> {
        self.push(note, pending);
        if self.has_room() { Ok(None) } else { self.next().await }
    }

    /// Starts effects until the window is full or `start` runs out, then takes the oldest answer.
    pub async fn pull(
        &mut self,
        mut start: impl FnMut() -> Option<(N, Pending<T>)>,
    ) -> IoResult<Option<(N, T)>> {
        while self.has_room()
            && let Some((note, pending)) = start()
        {
            self.push(note, pending);
        }
        self.next().await
    }

    /// Waits for everything in flight.
    pub async fn finish(&mut self) -> IoResult<()> {
        while self.next().await?.is_some() {}
        Ok(())
    }
}
