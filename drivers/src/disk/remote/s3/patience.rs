//! How long a request may be silent, and for how long one that fails is sent again. Nothing limits a request that moves.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// A server that has been answering is waited for this long.
const OUTAGE: Duration = Duration::from_secs(90);
/// One that has not is more likely a mistyped address.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
/// S3 refuses a request that was signed 15 minutes ago.
const SIGNATURE_LIFE: Duration = Duration::from_secs(14 * 60);

/// A try that was busy for longer has got somewhere, so its failure is the start of another outage.
const PROGRESS: Duration = Duration::from_secs(10);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// So much of an upload can wait in buffers on the way, where its progress does not show.
const BUFFERED_BYTES: usize = 4 << 20;
const SLOWEST_BYTES_A_SECOND: usize = 16 << 10;

/// The silence that counts as a stall, for a request that sends so much. `usual` is that for one which sends nothing.
pub fn stall(usual: Duration, sent_bytes: usize) -> Duration {
    usual + Duration::from_secs((sent_bytes.min(BUFFERED_BYTES) / SLOWEST_BYTES_A_SECOND) as u64)
}

/// What the requests to one server have learned of it.
#[derive(Debug, Default)]
pub struct Server {
    has_been_answering: AtomicBool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Wait(Duration),
    SignAgain,
    GiveUp,
}

/// The request is to be made anew, since its signature has become too old.
#[derive(Debug, displaydoc::Display)]
pub struct Outdated;

impl std::error::Error for Outdated {}

/// The tries of one request.
pub struct Tries<'a> {
    server: &'a Server,
    signed_at: Instant,
    first_failure: Option<Instant>,
    pause: Duration,
}

impl<'a> Tries<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, signed_at: Instant::now(), first_failure: None, pause: FIRST_PAUSE }
    }

    pub fn note_answer(&self) {
        self.server.has_been_answering.store(true, Relaxed);
    }

    /// `busy_for` is how long the try lasted, less any stall at its end.
    pub fn note_failure(&mut self, busy_for: Duration) -> Next {
        if busy_for > PROGRESS {
            (self.first_failure, self.pause) = (None, FIRST_PAUSE);
        }
        let patience = if self.server.has_been_answering.load(Relaxed) { OUTAGE } else { FIRST_CONTACT };
        if self.first_failure.get_or_insert_with(Instant::now).elapsed() + self.pause > patience {
            // The other requests then give up soon too.
            self.server.has_been_answering.store(false, Relaxed);
            return Next::GiveUp;
        }
        if self.signed_at.elapsed() > SIGNATURE_LIFE {
            return Next::SignAgain;
        }
        let pause = self.pause;
        self.pause = LONGEST_PAUSE.min(2 * pause);
        Next::Wait(pause)
    }
}
