//! Time.

use std::{thread, time::Duration};

pub trait Clock: Send + Sync {
    /// Unix nanoseconds.
    fn now(&self) -> i64;

    fn sleep(&self, duration: Duration) {
        thread::sleep(duration);
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> i64 {
        jiff::Timestamp::now().as_nanosecond() as i64
    }
}
