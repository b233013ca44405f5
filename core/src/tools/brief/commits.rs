//! The commits that were made of turns.

use alloc::{format, string::String, vec::Vec};

use super::{Brief, Tell, Wording, count, first_few};
use crate::timeline::commit::{Committed, MadeCommit};

fn row(MadeCommit { commit, subject, turns, files, .. }: &MadeCommit) -> [String; 4] {
    let turns = match &turns[..] {
        [first, _, _, .., last] => format!("{} from @{first} to @{last}", count(turns.len(), "turn")),
        few => Vec::from_iter(few.iter().map(|turn| format!("@{turn}"))).join(" "),
    };
    [
        format!("{:.8}", commit.as_deref().unwrap_or_default()),
        turns,
        count(files.len(), "file"),
        subject.clone(),
    ]
}

impl Tell for Committed {
    fn tell(&self, wording: &Wording) -> Brief {
        let is_dry_run = self.commits.iter().all(|made| made.commit.is_none());
        Brief::default()
            .table(&[], self.commits.iter().map(row))
            .warnings(first_few(wording, self.warnings.iter().cloned(), self.warnings.len()))
            .warnings(self.failure.iter().map(|failure| format!("it stopped after these, because {failure}")))
            .remarks(is_dry_run.then_some("Dry run. Nothing was committed."))
    }
}
