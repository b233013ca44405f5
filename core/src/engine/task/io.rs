//! The effects, as calls on a [`Context`].

use alloc::{vec, vec::Vec};
use core::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

use super::{Context, Pending};
use crate::engine::effect::{
    Ask, Change, Details, Handle, IoError, IoResult, Job, LockMode, Piece, Place, Source, Span, Stat,
    Stopped, ask, if_present, only,
};

/// Where what follows a failed change is sent again, batches of this many keep many failures from costing much.
pub const APPLY_BATCH: usize = 512;

impl Context {
    pub(crate) fn ask<A: Ask>(&self, request: A) -> Pending<A::Answer> {
        self.send(request.into(), |answer| A::answer(answer).map(Ok))
    }

    /// Has a worker read `spans` and run `job` over them.
    pub(crate) fn work<T: Send + 'static>(
        &self,
        spans: Vec<Span>,
        job: impl FnOnce(Vec<IoResult<Piece>>) -> T + Send + 'static,
    ) -> Pending<T> {
        let request = ask::Work { spans, job: Job::new(job) };
        self.send(request.into(), |answer| ask::Work::answer(answer)?.into_inner().map(Ok))
    }

    /// Has a worker run a pure function.
    pub(crate) fn compute<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        self.work(Vec::new(), |_| job())
    }

    pub(crate) fn apply(&self, changes: impl Into<Vec<Change>>) -> Pending<()> {
        let request = ask::Apply { changes: changes.into() };
        self.send(request.into(), |answer| Some(ask::Apply::answer(answer)?.map_err(|stopped| stopped.error)))
    }

    /// Makes the changes that can be made, even if the call is cancelled.
    pub(crate) async fn apply_regardless(&self, changes: &[Change]) {
        let mut rest = changes;
        while !rest.is_empty() {
            let batch = &rest[..rest.len().min(APPLY_BATCH)];
            let tried = match self.shielded().ask(ask::Apply { changes: batch.into() }).await {
                Ok(Err(Stopped { index, .. })) => index + 1,
                _ => batch.len(),
            };
            rest = &rest[tried..];
        }
    }

    /// Undoes unfinished work as far as it can. What stays behind is garbage that vacuum clears.
    pub(crate) async fn discard(&self, places: impl IntoIterator<Item = Place>) {
        self.settle().await;
        let removals: Vec<_> = places.into_iter().map(|place| Change::Remove { place }).collect();
        let _ = self.shielded().apply(removals).await;
    }

    pub(crate) fn read(&self, span: Span) -> Pending<Piece> {
        self.send(ask::Read { spans: vec![span] }.into(), |answer| ask::Read::answer(answer)?.pop())
    }

    /// The first `limit` bytes of a file, if it exists.
    pub(crate) async fn read_file(&self, place: &Place, limit: usize) -> IoResult<Option<Bytes>> {
        if_present(self.read(place.span(0, limit)).await.map(|piece| piece.bytes))
    }

    pub(crate) async fn inspect(&self, place: &Place) -> IoResult<Option<Stat>> {
        if_present(only(self.ask(ask::Inspect { places: vec![place.clone()] }).await?))
    }

    /// `None` for what cannot be described.
    pub(crate) async fn describe(&self, places: Vec<Place>) -> IoResult<Vec<Option<Details>>> {
        Ok(self.ask(ask::Describe { places }).await?.into_iter().map(Result::ok).collect())
    }

    /// The sorted names in a directory. One that is missing is empty.
    pub(crate) async fn names(&self, directory: &Place) -> IoResult<Vec<Vec<u8>>> {
        let listing = only(self.ask(ask::Names { directories: vec![directory.clone()] }).await?);
        let mut names = if_present(listing)?.unwrap_or_default();
        names.sort_unstable();
        Ok(names)
    }

    /// The entries of a directory, sorted by name. One that is missing is empty.
    pub(crate) async fn list(&self, directory: &Place) -> IoResult<Vec<(Vec<u8>, Stat)>> {
        let listing = only(self.ask(ask::List { directories: vec![directory.clone()] }).await?);
        let mut entries = if_present(listing)?.unwrap_or_default();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    pub(crate) fn receive(&self, source: Source, length: usize) -> Pending<Bytes> {
        self.send(ask::Receive { source, length }.into(), ask::Receive::answer)
    }

    pub(crate) fn emit(&self, bytes: Bytes) -> Pending<()> {
        self.send(ask::Emit { bytes }.into(), ask::Emit::answer)
    }

    pub(crate) async fn now(&self) -> IoResult<Timestamp> {
        let nanoseconds = self.ask(ask::Now {}).await?;
        Ok(Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default())
    }

    /// Waits for `duration`.
    ///
    /// # Errors
    /// If the call is cancelled.
    pub async fn sleep(&self, duration: Duration) -> Result<(), IoError> {
        self.ask(ask::Sleep { duration }).await
    }

    /// `None` if that would mean waiting.
    pub(crate) async fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<Held>> {
        let handle = self.ask(ask::TryLock { place: place.clone(), mode }).await??;
        Ok(handle.map(|handle| self.hold(handle)))
    }

    /// Releases `handle` when the guard is dropped.
    pub(crate) fn hold(&self, handle: Handle) -> Held {
        Held { cx: self.shielded(), handle }
    }
}

/// A lock or download that the driver keeps open.
pub struct Held {
    cx: Context,
    handle: Handle,
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(self.cx.ask(ask::Release { handle: self.handle }));
    }
}
