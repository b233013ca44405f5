//! What is shown while a command runs.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use cairn_core::internal::{RunId, strip_colours};

use super::relay::Relay;
use crate::{cli::terminal::plain, locked};

/// After so long, a command may be one that never ends.
const LONG: Duration = Duration::from_secs(3);
const REDRAW: Duration = Duration::from_millis(150);
const CLEAR: &str = "\r\x1b[K";
/// A line that wrapped could not be cleared.
const WIDTH: usize = 68;

/// On a terminal it draws the latest line of output. That is drawn again only when there is more, so that a prompt and
/// what is typed after it stay as they are.
pub struct Ticker {
    stop: mpsc::Sender<()>,
    drawing: thread::JoinHandle<()>,
}

impl Ticker {
    /// `id` is set once the run is being kept.
    pub fn start(relay: Arc<Mutex<Relay>>, id: Arc<OnceLock<RunId>>) -> Self {
        let ((stop, stopped), began) = (mpsc::channel(), Instant::now());
        let drawing = thread::spawn(move || {
            let (is_terminal, mut drawn_bytes, mut has_announced) = (io::stderr().is_terminal(), 0, false);
            while stopped.recv_timeout(REDRAW) == Err(mpsc::RecvTimeoutError::Timeout) {
                let mut relay = locked(&relay);
                if !has_announced && began.elapsed() > LONG && relay.has_reader() {
                    let clear = if drawn_bytes > 0 { CLEAR } else { "" };
                    if let Some(id) = id.get() {
                        let _ = writeln!(
                            io::stderr(),
                            "{clear}[cairn: running; to follow it: cairn cas read {id} --tail 20]"
                        );
                    }
                    relay.show_first_lines();
                    (has_announced, drawn_bytes) = (true, 0);
                }
                let (bytes, latest) = &relay.latest;
                if is_terminal && drawn_bytes < *bytes {
                    draw(latest, began.elapsed());
                    drawn_bytes = *bytes;
                }
            }
            if drawn_bytes > 0 {
                let _ = write!(io::stderr(), "{CLEAR}");
            }
        });
        Self { stop, drawing }
    }

    pub fn finish(self) {
        drop(self.stop);
        let _ = self.drawing.join();
    }
}

fn draw(latest: &[u8], elapsed: Duration) {
    let text = String::from_utf8_lossy(&strip_colours(latest)).replace('\t', " ");
    let line = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default();
    let _ = write!(io::stderr(), "{CLEAR}[{}s] {:.WIDTH$}", elapsed.as_secs(), plain(line));
}
