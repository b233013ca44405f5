//! Carrying out one request to the remote: late, twice, in pages, or not at all.

use std::sync::atomic::Ordering::Relaxed;

use cairn::internal::Disk;
use cairn_core::{
    Input,
    effect::{Answer, Base, Change, Request, Stopped},
};

use super::{
    History,
    link::{Process, Sent, outage},
};
use crate::{rig::at, sim::Verdict};

impl History {
    pub(super) fn segments(&self) -> Vec<Vec<u8>> {
        self.remote.names(&[at(Base::Remote, "index")]).remove(0).unwrap_or_default()
    }

    pub(super) fn land(&mut self, changes: &[Change]) -> Result<(), Stopped> {
        if matches!(changes, [Change::Remove { place }] if place.path.as_bytes().ends_with(b".pack")) {
            self.model.removed_packs += 1;
        }
        self.remote.apply(changes)
    }

    pub(super) fn step(&mut self, client: usize, fails: bool) -> Verdict {
        let Some(mut process) = self.clients[client].process.take() else { return Ok(()) };
        let mut sent = process.sent.swap_remove(self.random.usize(..process.sent.len()));
        process.has_met_fault |= fails;
        if is_listing_of_index(&sent.request) && sent.first_page.is_none() && self.random.bool() {
            let mut names = self.segments();
            let cursor = self.random.choice(&names).cloned().unwrap_or_default();
            names.retain(|name| *name < cursor);
            sent.first_page = Some((names, cursor));
            process.sent.push(sent);
            self.clients[client].process = Some(process);
            return Ok(());
        }
        let (ticket, answer) = (sent.ticket, self.answer(client, &mut process, sent, fails));
        self.feed(client, process, Input::Answered(ticket, answer))
    }

    /// Judges the process if this ends it.
    pub(super) fn feed(&mut self, client: usize, mut process: Process, input: Input) -> Verdict {
        let Some(outcome) = process.feed(input) else {
            self.clients[client].process = Some(process);
            return Ok(());
        };
        self.abandon(&mut process);
        self.model.judge(&process, outcome, &self.clients[client].link.local)
    }

    pub(super) fn kill(&mut self, client: usize) {
        if let Some(mut process) = self.clients[client].process.take() {
            self.abandon(&mut process);
        }
    }

    fn answer(&mut self, client: usize, process: &mut Process, sent: Sent, fails: bool) -> Answer {
        match sent.request {
            Request::Apply { changes } => {
                if let (Some(known), [Change::Put { place, .. }]) =
                    (&mut process.known_segments, &changes[..])
                {
                    known.insert(place.path.split().1.into());
                }
                // A request that timed out, or that was sent a second time, may still be on its way.
                if self.random.u8(..if fails { 2 } else { 40 }) == 0 {
                    self.late.push(changes.clone());
                }
                let outcome = if fails && self.random.bool() { Ok(()) } else { self.land(&changes) };
                Answer::Apply(if fails { Err(Stopped { index: 0, error: outage() }) } else { outcome })
            }
            request if is_listing_of_index(&request) => {
                let ((mut names, cursor), mut rest) = (sent.first_page.unwrap_or_default(), self.segments());
                rest.retain(|name| *name >= cursor);
                names.append(&mut rest);
                if let Some(known) = &process.known_segments {
                    names.retain(|name| known.contains(name));
                }
                Answer::Names(vec![if fails { Err(outage()) } else { Ok(names) }])
            }
            request => {
                self.clients[client].link.is_down.store(fails, Relaxed);
                process.executor.perform(request)
            }
        }
    }

    /// What a process has sent may arrive after its end.
    fn abandon(&mut self, process: &mut Process) {
        for sent in std::mem::take(&mut process.sent) {
            if let Request::Apply { changes } = sent.request
                && self.random.bool()
            {
                self.late.push(changes);
            }
        }
    }
}

fn is_listing_of_index(request: &Request) -> bool {
    matches!(request, Request::Names { directories } if directories[0].path.as_bytes() == b"index")
}
