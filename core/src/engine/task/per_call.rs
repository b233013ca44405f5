//! What one call has found out, and so need not ask the disk again.

use core::cell::RefCell;

use super::{Context, TaskId};

/// It keeps the value of the last call that set one. Any other call finds nothing.
pub struct PerCall<T>(RefCell<Option<(TaskId, T)>>);

impl<T> Default for PerCall<T> {
    fn default() -> Self {
        Self(RefCell::new(None))
    }
}

impl<T: Clone> PerCall<T> {
    pub fn get(&self, cx: &Context) -> Option<T> {
        self.0.borrow().as_ref().filter(|(task, _)| *task == cx.task).map(|(_, value)| value.clone())
    }

    pub fn set(&self, cx: &Context, value: T) {
        self.0.replace(Some((cx.task, value)));
    }
}
