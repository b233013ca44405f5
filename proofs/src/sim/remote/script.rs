//! Histories that are scripted, on a remote of format 1 with the stashes 0, 1 and 2.

use super::{History, RemoteAction, Start};
use crate::sim::{Sabotage, Verdict, Violation};

/// What becomes of the command that was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Killed,
    Resumed,
}

/// Stops `action` before each of its requests in turn, while another store runs the commands of `meanwhile`. Returns how
/// many requests there were.
pub fn interrupt_at_every_request(
    action: RemoteAction,
    meanwhile: &[RemoteAction],
    ending: Ending,
) -> Verdict<usize> {
    let mut requests = 0;
    loop {
        let was_running =
            interrupt_after(requests, action, meanwhile, ending).map_err(|violation| Violation {
                detail: format!("{action:?}, {ending:?} after {requests} requests: {}", violation.detail),
                ..violation
            })?;
        if !was_running {
            return Ok(requests);
        }
        requests += 1;
    }
}

/// Returns whether `action` was still running then.
fn interrupt_after(
    requests: usize,
    action: RemoteAction,
    meanwhile: &[RemoteAction],
    ending: Ending,
) -> Verdict<bool> {
    let mut history = History::new(0, Start::FirstFormat, Sabotage::None)?;
    history.begin(1, action)?;
    for _ in 0..requests {
        history.step(1, false)?;
    }
    let was_running = history.clients[1].process.is_some();
    if ending == Ending::Killed {
        history.kill(1);
    }
    for other in meanwhile {
        history.begin(2, *other)?;
        history.finish(2)?;
    }
    history.finish(1)?;
    history.audit().map(|()| was_running)
}

impl History {
    fn finish(&mut self, client: usize) -> Verdict {
        while self.clients[client].process.is_some() {
            self.step(client, false)?;
        }
        Ok(())
    }
}
