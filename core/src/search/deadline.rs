//! How long a call may go on with work that a later one can take up.

use jiff::{SignedDuration, Timestamp};

use super::Result;
use crate::engine::task::Context;

#[derive(Clone, Copy)]
pub struct Deadline(Option<Timestamp>);

impl Deadline {
    pub const NONE: Self = Self(None);

    pub async fn after(cx: &Context, seconds: i64) -> Result<Self> {
        Ok(Self(cx.now().await?.checked_add(SignedDuration::from_secs(seconds)).ok()))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub async fn has_passed(&self, cx: &Context) -> Result<bool> {
        let Some(end) = self.0 else { return Ok(false) };
        Ok(cx.now().await? >= end)
    }
}
