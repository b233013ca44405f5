//! What speaks for a file, and how much each kind of reason counts.

use core::ops::{Index, IndexMut};

/// Each has a strength of up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The first frame of the project's own, or the first error of a compiler.
    Innermost,
    Frame,
    /// Since the last passing run.
    Changed,
    /// The evidence has its path or its module.
    Mention,
    Definition,
    /// It holds runs of the evidence's words, as the source of a message does.
    Phrase,
    /// A test or a page that fits the evidence is named after it.
    Twin,
    Imported,
    Words,
    Title,
    Passage,
    /// A few lines of it fit the title.
    TitlePassage,
    TitleInName,
    /// The words of its name, and those of its directories, are among the evidence's.
    FileName,
    Directory,
    /// More code has more faults.
    Size,
}

const COUNT: usize = Signal::Size as usize + 1;

/// In the order in which reasons are given. They are fitted to bug reports on projects in Python, JavaScript and
/// Rust. Those have no runs and few traces, so the first three are set by judgement.
pub const WEIGHTS: &[(Signal, f32)] = &[
    (Signal::Innermost, 2.0),
    (Signal::Frame, 0.3),
    (Signal::Changed, 1.5),
    (Signal::Mention, 0.35),
    (Signal::Definition, 0.6),
    (Signal::Phrase, 0.7),
    (Signal::TitleInName, 0.55),
    (Signal::Twin, 0.65),
    (Signal::Imported, 0.55),
    (Signal::Words, 0.4),
    (Signal::Title, 0.85),
    (Signal::Passage, 0.65),
    (Signal::TitlePassage, 0.6),
    (Signal::FileName, 0.6),
    (Signal::Directory, 0.35),
    (Signal::Size, 0.55),
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Strengths([f32; COUNT]);

impl Strengths {
    pub fn raise(&mut self, signal: Signal, strength: f32) {
        self[signal] = self[signal].max(strength);
    }

    pub fn weighed(&self) -> f32 {
        WEIGHTS.iter().map(|(signal, weight)| weight * self[*signal]).sum()
    }
}

impl Index<Signal> for Strengths {
    type Output = f32;

    fn index(&self, signal: Signal) -> &f32 {
        &self.0[signal as usize]
    }
}

impl IndexMut<Signal> for Strengths {
    fn index_mut(&mut self, signal: Signal) -> &mut f32 {
        &mut self.0[signal as usize]
    }
}
