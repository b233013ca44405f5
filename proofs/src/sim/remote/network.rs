//! Carrying out one request to the remote: late, twice, in pages, or not at all.

use std::sync::atomic::Ordering::Relaxed;

use cairn::internal::Disk;
use cairn_core::{
    Input,
    effect::{Answer, Base, Change, Piece, Request, Stamp, Stopped},
};

use super::{
    History,
    link::{Process, Sent, outage},
    model::Intent,
};
use crate::{rig::at, sim::Verdict};

const FIRST_MARKER: &str = r#"{"format":1}"#;

impl History {
    pub(super) fn write_first_marker(&self) {
        let put = Change::Put { place: at(Base::Remote, "format.json"), pieces: vec![FIRST_MARKER.into()] };
        self.remote.apply(&[put]).expect("the remote is empty");
    }

    pub(super) fn has_first_marker(&self) -> bool {
        let span = cairn_core::effect::Span { place: at(Base::Remote, "format.json"), offset: 0, length: 99 };
        self.remote.read(&[span]).remove(0).is_ok_and(|piece| piece.bytes == FIRST_MARKER)
    }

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
        match process.feed(Input::Answered(ticket, answer)) {
            Some(outcome) => {
                self.abandon(&mut process);
                self.model.judge(process.intent, outcome, process.has_met_fault)
            }
            None => {
                self.clients[client].process = Some(process);
                Ok(())
            }
        }
    }

    fn answer(&mut self, client: usize, process: &mut Process, sent: Sent, fails: bool) -> Answer {
        let is_first_release = process.is_first_release();
        match sent.request {
            Request::Apply { changes } => {
                if let (Some(known), [Change::Put { place, .. }]) =
                    (&mut process.known_segments, &changes[..])
                {
                    known.insert(place.path.split().1.into());
                }
                // A request that timed out, or that was sent a second time, may still be on its way.
                if !is_first_release && self.random.u8(..if fails { 2 } else { 40 }) == 0 {
                    self.late.push(changes.clone());
                }
                let outcome = if fails && self.random.bool() { Ok(()) } else { self.land(&changes) };
                Answer::Apply(if fails { Err(Stopped { index: 0, error: outage() }) } else { outcome })
            }
            request if is_listing_of_index(&request) => {
                let ((mut names, cursor), mut rest) = (sent.first_page.unwrap_or_default(), self.segments());
                rest.retain(|name| *name >= cursor);
                names.append(&mut rest);
                names.retain(|name| {
                    !is_first_release
                        && process.known_segments.as_ref().is_none_or(|known| known.contains(name))
                });
                Answer::Names(vec![if fails { Err(outage()) } else { Ok(names) }])
            }
            // It looked at the marker once, before it began.
            Request::Read { spans }
                if is_first_release && spans[0].place.path.as_bytes() == b"format.json" =>
            {
                Answer::Read(vec![Ok(Piece { bytes: FIRST_MARKER.into(), stamp: Stamp::default() })])
            }
            request => {
                self.clients[client].link.is_down.store(fails, Relaxed);
                process.executor.perform(request)
            }
        }
    }

    /// What a process has sent may arrive after its end.
    pub(super) fn abandon(&mut self, process: &mut Process) {
        for sent in std::mem::take(&mut process.sent) {
            if let Request::Apply { changes } = sent.request
                && !process.is_first_release()
                && self.random.bool()
            {
                self.late.push(changes);
            }
        }
    }
}

impl Process {
    pub(super) fn is_first_release(&self) -> bool {
        matches!(self.intent, Intent::Push { is_first_release: true, .. })
    }
}

fn is_listing_of_index(request: &Request) -> bool {
    matches!(request, Request::Names { directories } if directories[0].path.as_bytes() == b"index")
}
