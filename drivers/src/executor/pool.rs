//! Threads that start when there is work, and end when there has long been none.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::Duration,
};

use crate::locked;

const IDLE_LIFE: Duration = Duration::from_secs(10);

pub struct Pool {
    most_threads: usize,
    shared: Arc<(Mutex<Queue>, Condvar)>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    idle: usize,
}

impl Pool {
    pub fn new(most_threads: usize) -> Self {
        Self { most_threads, shared: Arc::default() }
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let mut queue = locked(&self.shared.0);
        queue.jobs.push_back(Box::new(job));
        if queue.jobs.len() > queue.idle && queue.threads < self.most_threads {
            queue.threads += 1;
            let shared = self.shared.clone();
            thread::spawn(move || work(&shared));
        } else if queue.idle > 0 {
            drop(queue);
            self.shared.1.notify_one();
        }
    }
}

fn work((queue, arrival): &(Mutex<Queue>, Condvar)) {
    loop {
        let mut waiting = locked(queue);
        waiting.idle += 1;
        let waited = arrival.wait_timeout_while(waiting, IDLE_LIFE, |queue| queue.jobs.is_empty());
        let (mut waiting, _) = waited.unwrap_or_else(PoisonError::into_inner);
        waiting.idle -= 1;
        let Some(job) = waiting.jobs.pop_front() else {
            waiting.threads -= 1;
            return;
        };
        drop(waiting);
        // Requests catch their own. Any other job serves a connection, which would wait for ever.
        if catch_unwind(AssertUnwindSafe(job)).is_err() {
            process::exit(101);
        }
    }
}
