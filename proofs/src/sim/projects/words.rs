//! Words that occur in one place only, so that a reply which holds one shows where it has been.

use std::{collections::BTreeSet, fmt};

/// No hash or id can hold it.
const STEM: &str = "quill";
const DIGITS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word(usize);

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{STEM}{:0DIGITS$}", self.0)
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub fn words_in(text: &str) -> BTreeSet<Word> {
    text.split(STEM).skip(1).filter_map(|rest| rest.get(..DIGITS)?.parse().ok()).map(Word).collect()
}

/// For each word, the projects that may be shown it.
#[derive(Default)]
pub struct Words(Vec<BTreeSet<usize>>);

impl Words {
    pub fn plant(&mut self, project: usize) -> Word {
        self.0.push(BTreeSet::from([project]));
        Word(self.0.len() - 1)
    }

    /// One for a file that git ignores, which no project may be shown.
    pub fn plant_ignored(&mut self) -> Word {
        self.0.push(BTreeSet::new());
        Word(self.0.len() - 1)
    }

    pub fn owners(&self, word: Word) -> &BTreeSet<usize> {
        &self.0[word.0]
    }

    /// The words in `text` that are the original's become the copy's too.
    pub fn copy(&mut self, text: &str, original: usize, copy: usize) {
        for word in words_in(text) {
            if self.owners(word).contains(&original) {
                self.0[word.0].insert(copy);
            }
        }
    }
}
