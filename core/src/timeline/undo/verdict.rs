//! Whether an undo puts back one ref, or one path that git does not list.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    PutBack,
    /// By a three-way merge. If that fails, it is left as [`Reason::ChangedSince`].
    Merge,
    /// There is nothing to do, and nothing to say.
    Pass,
    Leave(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Reason {
    #[serde(rename = "a checkpoint skipped or ignored it")]
    NotCaptured,
    #[serde(rename = "it is gone, and checkpoints leave out what can be rebuilt")]
    Rebuildable,
    #[serde(rename = "git ignores it, so it is overwritten only if it is named as a path")]
    Ignored,
    #[serde(rename = "git ignores it, and no tool of the turn named it, so it is not deleted")]
    IgnoredAndNew,
    #[serde(
        rename = "it is older than the turn, so it may have been moved here from where no checkpoint looked"
    )]
    MovedIntoView,
    #[serde(rename = "it has been changed since; move it aside and undo again")]
    ChangedSince,
    #[serde(rename = "cairn no longer has it as it was")]
    Lost,
    #[serde(
        rename = "it was written to after the turn moved or deleted it, and has come back with those writes"
    )]
    Spoiled,
    #[serde(rename = "a program has the database open; close it and undo again")]
    InUse,
    #[serde(rename = "it has been pushed, so it stays")]
    Pushed,
    #[serde(rename = "later commits build on its commits, so they stay")]
    BuiltUpon,
    #[serde(rename = "it has been moved since")]
    MovedSince,
    #[serde(rename = "it is checked out")]
    CheckedOut,
    #[serde(rename = "git has gone on since, or the commits stay")]
    GitHasGoneOn,
    #[serde(rename = "git has pruned what it led to")]
    Pruned,
    #[serde(rename = "it has been staged again since, so the index keeps the turn's change")]
    StagedSince,
    #[serde(rename = "commits that stay have brought it")]
    Brought,
    #[serde(rename = "it holds changes that are not back in the files")]
    Stashed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A branch, a tag, `HEAD` or the like.
    Reference,
    /// What git knows of another repository's branch.
    RemoteReference,
    /// A path in the index.
    Staged,
    /// A ref or a file of a merge or the like that is under way.
    Operation,
    /// Git's configuration, or one of its hooks.
    Setting,
    /// A file in git's store of objects.
    Object,
    /// A file that was protected, or an ignored one that a tool was out to change.
    #[default]
    File,
    /// An ignored file of which that is not known, as in a rewind.
    Ignored,
}

/// What has become of it since the turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Since {
    #[default]
    Untouched,
    PutBack,
    Deleted,
    Changed,
}

impl Since {
    pub fn of<T: PartialEq>(before: Option<T>, after: Option<T>, now: Option<T>) -> Self {
        match now {
            _ if now == after => Self::Untouched,
            _ if now == before => Self::PutBack,
            None => Self::Deleted,
            Some(_) => Self::Changed,
        }
    }
}

/// Who has a branch checked out, once the undo is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    #[default]
    Nobody,
    ThisWorktree,
    AnotherWorktree,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    pub subject: Subject,
    pub since: Since,
    /// The turn has made it.
    pub is_new: bool,
    pub is_absent: bool,
    /// With `--path`.
    pub is_named: bool,
    /// What it was before is no longer to be had.
    pub is_lost: bool,
    pub is_pushed: bool,
    /// The commit that stays checked out has the turn's commits in its history.
    pub is_built_upon: bool,
    pub holder: Holder,
    /// It belongs with the commit that was checked out before the turn, and that one does not come back. For a path in
    /// the index: the two commits differ there.
    pub is_head_elsewhere: bool,
}

pub fn decide(facts: Facts) -> Verdict {
    use self::{Reason::*, Verdict::*};

    let Facts { subject, since, is_new, .. } = facts;
    let is_untouched = since == Since::Untouched;
    match subject {
        _ if since == Since::PutBack => Pass,
        Subject::RemoteReference if facts.is_pushed => Leave(Pushed),
        Subject::RemoteReference if !is_untouched || facts.is_lost => Pass,
        // That worktree's own commands have moved it.
        Subject::Reference if facts.holder == Holder::AnotherWorktree && !is_new && !facts.is_absent => Pass,
        Subject::Reference if facts.is_pushed => Leave(Pushed),
        Subject::Reference if facts.is_built_upon => Leave(BuiltUpon),
        Subject::Reference if !is_untouched => Leave(MovedSince),
        Subject::Reference if facts.is_lost => Leave(Pruned),
        Subject::Reference | Subject::Operation if facts.is_head_elsewhere => Leave(GitHasGoneOn),
        Subject::Reference if facts.holder != Holder::Nobody && !facts.is_absent => Leave(CheckedOut),
        Subject::Operation if !is_untouched => Leave(GitHasGoneOn),
        Subject::Staged if facts.is_head_elsewhere => Pass,
        Subject::Staged if !is_untouched => Leave(StagedSince),
        Subject::Staged if facts.is_lost => Leave(Pruned),
        // A push has set the upstream of a branch that stays.
        Subject::Setting if facts.is_pushed => Pass,
        // Git may have come to rely on it.
        Subject::Object if is_new || !facts.is_absent => Pass,
        Subject::Ignored if is_new => Leave(IgnoredAndNew),
        Subject::Ignored if !facts.is_absent && !facts.is_named => Leave(Ignored),
        _ if facts.is_lost => Leave(Lost),
        _ if since != Since::Changed => PutBack,
        _ if is_new => Leave(ChangedSince),
        _ => Merge,
    }
}

#[cfg(test)]
mod tests {
    use super::{Reason::*, Verdict::*, *};

    #[test]
    fn each_fact_gives_its_verdict() {
        let of = |subject| Facts { subject, ..Facts::default() };
        let [branch, remote, staged, operation] =
            [Subject::Reference, Subject::RemoteReference, Subject::Staged, Subject::Operation].map(of);
        let [setting, object, file, ignored] =
            [Subject::Setting, Subject::Object, Subject::File, Subject::Ignored].map(of);
        let changed = |facts| Facts { since: Since::Changed, ..facts };
        let deleted = |facts| Facts { since: Since::Deleted, is_absent: true, ..facts };
        let table = [
            (branch, PutBack),
            (Facts { since: Since::PutBack, is_pushed: true, ..branch }, Pass),
            (Facts { is_pushed: true, ..branch }, Leave(Pushed)),
            (changed(Facts { is_built_upon: true, ..branch }), Leave(BuiltUpon)),
            (changed(branch), Leave(MovedSince)),
            (deleted(branch), Leave(MovedSince)),
            (Facts { is_lost: true, ..branch }, Leave(Pruned)),
            (Facts { is_head_elsewhere: true, ..branch }, Leave(GitHasGoneOn)),
            (Facts { holder: Holder::ThisWorktree, ..branch }, Leave(CheckedOut)),
            (Facts { holder: Holder::AnotherWorktree, ..branch }, Pass),
            (Facts { holder: Holder::AnotherWorktree, is_new: true, ..branch }, Leave(CheckedOut)),
            (Facts { holder: Holder::AnotherWorktree, is_absent: true, ..branch }, PutBack),
            (remote, PutBack),
            (Facts { is_pushed: true, ..remote }, Leave(Pushed)),
            (changed(remote), Pass),
            (staged, PutBack),
            (changed(staged), Leave(StagedSince)),
            (changed(Facts { is_head_elsewhere: true, ..staged }), Pass),
            (Facts { is_lost: true, ..staged }, Leave(Pruned)),
            (operation, PutBack),
            (changed(operation), Leave(GitHasGoneOn)),
            (Facts { is_head_elsewhere: true, ..operation }, Leave(GitHasGoneOn)),
            (changed(setting), Merge),
            (Facts { is_pushed: true, ..setting }, Pass),
            (Facts { is_absent: true, ..object }, PutBack),
            (Facts { is_new: true, ..object }, Pass),
            (changed(object), Pass),
            (file, PutBack),
            (deleted(file), PutBack),
            (changed(file), Merge),
            (changed(Facts { is_new: true, ..file }), Leave(ChangedSince)),
            (Facts { is_lost: true, ..file }, Leave(Lost)),
            (ignored, Leave(Ignored)),
            (Facts { is_named: true, ..ignored }, PutBack),
            (Facts { is_absent: true, ..ignored }, PutBack),
            (Facts { is_new: true, is_named: true, ..ignored }, Leave(IgnoredAndNew)),
        ];
        for (facts, verdict) in table {
            assert_eq!(decide(facts), verdict, "{facts:?}");
        }
    }
}
