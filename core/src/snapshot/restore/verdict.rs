//! Whether a restore deletes an entry that the tree lacks. Nothing else decides that.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delete,
    Keep(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    #[serde(rename = "nothing asked for it to go")]
    NotAsked,
    #[serde(rename = "not a regular file, directory or symlink")]
    Special,
    #[serde(rename = "the file system takes its name for one of the stash's")]
    NameContested,
    #[serde(rename = "a restore never writes into an existing .git, or any other history")]
    Git,
    #[serde(rename = "it is not known what the save left out")]
    RulesUnknown,
    #[serde(rename = "nothing is deleted in a repository that the stash does not hold")]
    Repository,
    #[serde(rename = "the save could not take it")]
    Skipped,
    #[serde(rename = "it is ignored, or was at the save")]
    Ignored,
    #[serde(rename = "it was ignored until a restore changed the rules")]
    IgnoredEarlier,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// By `delete`, by an undo, or because it is in the way of a file.
    pub is_asked_to_go: bool,
    /// SQLite would apply it to a restored database that it does not belong to.
    pub is_stale_journal: bool,
    pub is_special: bool,
    /// `a/file` may be the stash's `A/file`, which cannot be written back.
    pub is_contested: bool,
    /// Unless the restore that is being undone made that `.git`, and git has not used it since.
    pub is_in_git: bool,
    pub are_rules_unknown: bool,
    pub is_in_other_repository: bool,
    pub was_skipped: bool,
    /// At the save, now, or once the restore is done.
    pub is_ignored: bool,
    pub was_ignored_earlier: bool,
}

pub fn decide(facts: Facts) -> Verdict {
    let objection = |objections: &[(bool, Reason)]| {
        objections.iter().find(|(holds, _)| *holds).map(|(_, reason)| Verdict::Keep(*reason))
    };
    let to_any_deletion = [
        (!facts.is_asked_to_go && !facts.is_stale_journal, Reason::NotAsked),
        (facts.is_special, Reason::Special),
        (facts.is_contested, Reason::NameContested),
        (facts.is_in_git, Reason::Git),
    ];
    let unless_it_would_corrupt = [
        (facts.are_rules_unknown, Reason::RulesUnknown),
        (facts.is_in_other_repository, Reason::Repository),
        (facts.was_skipped, Reason::Skipped),
        (facts.is_ignored, Reason::Ignored),
        (facts.was_ignored_earlier, Reason::IgnoredEarlier),
    ];
    objection(&to_any_deletion)
        .or_else(|| objection(&unless_it_would_corrupt).filter(|_| !facts.is_stale_journal))
        .unwrap_or(Verdict::Delete)
}

#[cfg(test)]
mod tests {
    use super::{Reason::*, Verdict::*, *};

    #[test]
    fn each_fact_gives_its_verdict() {
        let asked = Facts { is_asked_to_go: true, ..Facts::default() };
        let journal = Facts { is_stale_journal: true, ..Facts::default() };
        let table = [
            (Facts::default(), Keep(NotAsked)),
            (asked, Delete),
            (Facts { is_special: true, ..asked }, Keep(Special)),
            (Facts { is_contested: true, ..asked }, Keep(NameContested)),
            (Facts { is_in_git: true, ..asked }, Keep(Git)),
            (Facts { are_rules_unknown: true, ..asked }, Keep(RulesUnknown)),
            (Facts { is_in_other_repository: true, ..asked }, Keep(Repository)),
            (Facts { is_in_other_repository: true, is_ignored: true, ..asked }, Keep(Repository)),
            (Facts { was_skipped: true, ..asked }, Keep(Skipped)),
            (Facts { is_ignored: true, ..asked }, Keep(Ignored)),
            (Facts { was_ignored_earlier: true, ..asked }, Keep(IgnoredEarlier)),
            (journal, Delete),
            (Facts { is_ignored: true, was_skipped: true, are_rules_unknown: true, ..journal }, Delete),
            (Facts { is_in_git: true, ..journal }, Keep(Git)),
            (Facts { is_special: true, ..journal }, Keep(Special)),
        ];
        for (facts, verdict) in table {
            assert_eq!(decide(facts), verdict, "{facts:?}");
        }
    }
}
