//! An effect that a process has asked for, and that is not finished.

use std::ops::ControlFlow;

use cairn_core::{
    Ticket,
    effect::{Answer, Request, Stopped},
};
use fastrand::Rng;

use super::Verdict;

pub struct InFlight {
    pub process: usize,
    pub ticket: Ticket,
    pub request: Request,
    /// The changes of an `Apply` are made one at a time, with anything in between.
    pub made: usize,
}

/// Mostly the newest, so that one call often runs far ahead of another.
pub fn choose(effects: &mut Vec<InFlight>, random: &mut Rng) -> InFlight {
    effects.remove(if random.u8(..4) > 0 { effects.len() - 1 } else { random.usize(..effects.len()) })
}

impl InFlight {
    /// Carries it out, or one change of it.
    pub fn advance(
        self,
        perform: impl FnOnce(Request) -> Verdict<Answer>,
    ) -> Verdict<ControlFlow<Answer, Self>> {
        let mut changes = match self.request {
            Request::Apply { changes } if !changes.is_empty() => changes,
            request => return perform(request).map(ControlFlow::Break),
        };
        Ok(match perform(Request::Apply { changes: vec![changes.remove(0)] })? {
            Answer::Apply(Err(Stopped { error, .. })) => {
                ControlFlow::Break(Answer::Apply(Err(Stopped { index: self.made, error })))
            }
            _ => ControlFlow::Continue(Self {
                request: Request::Apply { changes },
                made: self.made + 1,
                ..self
            }),
        })
    }
}
