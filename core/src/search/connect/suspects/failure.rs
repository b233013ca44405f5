//! What the failure itself says of a file: its frames, and what has changed since all was well.

use alloc::{collections::BTreeSet, vec::Vec};

use super::Suspects;
use crate::search::{
    connect::{
        changes::MOST_CHANGED,
        frames::{self, Role},
        signals::Signal,
        source,
    },
    passages::legible,
};

impl Suspects<'_> {
    /// Frames that are in no file here are passed over, and those in tests do not count as a step outwards.
    pub(super) fn note_frames(&mut self, evidence: &str) {
        let (mut has_innermost, mut first_in_test) = (false, None);
        // A trace that was copied from a web page has no-break spaces.
        for trace in frames::traces(&evidence.replace('\u{a0}', " ")) {
            let mut seen = BTreeSet::new();
            for frame in trace {
                let (files, depth) = (self.paths.of_frame(&frame.path), seen.len() as f32);
                let is_first = !has_innermost && frame.role != Role::Warning;
                for (key, certainty) in files {
                    let suspect = self.suspect(key);
                    let is_own = suspect.prior >= source::CODE || frame.role == Role::Error;
                    let strength = certainty
                        * if frame.role == Role::Warning { 0.15 } else { 1.0 / (1.0 + depth / 3.0) };
                    if is_first && is_own && certainty >= 0.5 {
                        (suspect.strengths[Signal::Innermost], has_innermost) = (certainty, true);
                        (suspect.prior, suspect.frame) = (1.0, Some(frame.clone()));
                    } else if strength > suspect.strengths[Signal::Frame]
                        && suspect.strengths[Signal::Innermost] == 0.0
                    {
                        suspect.frame = Some(frame.clone());
                    }
                    suspect.strengths.raise(Signal::Frame, strength);
                    first_in_test = first_in_test.or((is_first && certainty == 1.0).then_some(key));
                    seen.extend(Some(key).filter(|_| is_own && frame.role != Role::Warning));
                }
            }
        }
        // With no frame of the product's, the test itself has crashed, unless one of its checks has failed.
        if let Some(key) = first_in_test.filter(|_| !has_innermost) {
            let evidence = evidence.to_lowercase();
            let is_check = ["assert", "expect", "want", " got "].iter().any(|word| evidence.contains(word));
            if !is_check {
                let suspect = self.suspect(key);
                (suspect.strengths[Signal::Innermost], suspect.prior) = (1.0, 1.0);
            }
        }
    }

    /// A frame whose line and function the file both lacks is of another program, with a file of the same name.
    pub(super) fn check_frames(&mut self) {
        for suspect in self.by_key.values_mut() {
            let Some((frame, examined)) = suspect.frame.as_ref().zip(suspect.examined.as_ref()) else {
                continue;
            };
            if frame.line_in(&Vec::from_iter(legible(&examined.text).lines())).is_none()
                && frame.function.is_some()
            {
                (suspect.frame, suspect.prior) = (None, source::prior(&suspect.path));
                for signal in [Signal::Innermost, Signal::Frame, Signal::Mention] {
                    suspect.strengths[signal] = 0.0;
                }
            }
        }
    }

    pub(super) fn note_changes(&mut self, changed: &[u64]) {
        for key in changed.iter().filter(|_| changed.len() <= MOST_CHANGED) {
            self.suspect(*key).strengths[Signal::Changed] = (3.0 / changed.len() as f32).sqrt().min(1.0);
        }
    }
}
