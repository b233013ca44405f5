//! What git's commands do, where a row of the table cannot say it alone.

use displaydoc::Display;
use serde::{Deserialize, Serialize};

use super::{
    Act, GitLists, Kind,
    arguments::{Arguments, is_in},
    shell::Shell,
    word::Word,
};

/// The table's name for what follows git's own options. No program can have it.
pub const GIT: &str = "git\0";

/// A part of git's state, as far as commands differ in which they change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitPart {
    /// `HEAD`, its branch, and a merge or the like that is under way.
    Checkout,
    Index,
    /// With the refs that belong to no other part.
    Branches,
    /// The branches that other worktrees have checked out.
    OtherWorktrees,
    Tags,
    Remotes,
    Stashes,
    Settings,
}

impl GitPart {
    pub(super) const ALL: &[Self] = {
        use GitPart::*;
        &[Checkout, Index, Branches, OtherWorktrees, Tags, Remotes, Stashes, Settings]
    };

    /// The parts that git may change when it is given these words.
    fn changed_by(words: &[Word]) -> &'static [Self] {
        use GitPart::*;
        let names_ref = words.iter().any(|word| word.literal().is_none_or(|word| word.contains(':')));
        match words.first().and_then(Word::literal).unwrap_or_default() {
            "clean" => &[],
            "add" | "rm" | "mv" | "restore" | "apply" | "update-index" => &[Index],
            "commit" | "reset" | "cherry-pick" | "revert" | "am" => &[Checkout, Index],
            "merge" | "rebase" | "stash" => &[Checkout, Index, Branches, Stashes],
            "switch" | "checkout" => &[Checkout, Index, Branches, Settings],
            "pull" => &[Checkout, Index, Tags, Remotes, Stashes],
            "fetch" if !names_ref => &[Tags, Remotes],
            "push" | "remote" => &[Remotes, Settings],
            "branch" => &[Checkout, Branches, Remotes, Settings],
            "tag" => &[Tags],
            "config" => &[Settings],
            _ => Self::ALL,
        }
    }
}

/// What puts the lines in the files. Git writes none of its own, but for those of a patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Writer {
    #[default]
    Other,
    Git,
    Both,
}

impl Writer {
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Both }
    }

    pub fn is_other(&self) -> bool {
        *self == Self::Other
    }
}

/// Something that a command does and no undo takes back.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lasting {
    #[displaydoc("what it pushed, which stays on the remote")]
    Push,
    #[displaydoc("the worktree that it added; `git worktree remove` deletes that")]
    Worktree,
}

impl Lasting {
    /// Whether the command's output says that it came to nothing.
    pub fn is_denied_by(self, output: &str) -> bool {
        let denials: &[_] = match self {
            Self::Push => &["fatal: ", "error: failed to push", "Everything up-to-date"],
            Self::Worktree => &["fatal: "],
        };
        let has_worked = output.lines().any(|line| line.contains(" -> ") && !line.starts_with(" ! "));
        !has_worked && denials.iter().any(|denial| output.contains(denial))
    }
}

pub fn git(shell: &mut Shell, arguments: &Arguments) {
    let is_cosmetic = |setting: &Word| {
        let prefixes = ["color.", "core.quotepath=", "core.pager=cat", "user.", "safe.", "advice."];
        setting.literal().is_some_and(|setting| prefixes.iter().any(|prefix| setting.starts_with(prefix)))
    };
    if !arguments.values("-c").all(is_cosmetic) {
        shell.note(Kind::Other);
    }
    let verb = arguments.operands.first().and_then(Word::literal).unwrap_or_default();
    shell.writer = if is_in("apply am", verb) { Writer::Both } else { Writer::Git };
    shell.git_parts = GitPart::changed_by(&arguments.operands);
    shell.program(GIT, &arguments.operands);
    (shell.writer, shell.git_parts) = (Writer::Other, GitPart::ALL);
}

/// One of git's own hooks, or an alias, may write anything.
pub fn other(shell: &mut Shell, _: &Arguments) {
    shell.git(Act::RunsGit);
    shell.note(Kind::Other);
}

/// With only a key, it reads.
pub fn config(shell: &mut Shell, arguments: &Arguments) {
    let changes = "--unset --unset-all --remove-section --edit -e";
    if !matches!(&arguments.operands[..], [Word::Literal(key)] if key.contains('.'))
        || arguments.may_have(changes)
    {
        shell.git(Act::RunsGit);
    }
}

pub fn push(shell: &mut Shell, arguments: &Arguments) {
    other(shell, arguments);
    shell.command.lasting.insert(Lasting::Push);
}

pub fn rewrite(shell: &mut Shell, _: &Arguments) {
    shell.git(Act::ChecksOut);
    shell.git(Act::Prunes);
}

pub fn init(shell: &mut Shell, arguments: &Arguments) {
    other(shell, arguments);
    shell.target(&arguments.operands.first().unwrap_or(&Word::of(".")).followed_by("/.git"), Act::Makes);
}

pub fn clone(shell: &mut Shell, arguments: &Arguments) {
    shell.note(Kind::Other);
    match &arguments.operands[..] {
        [_, directory] => shell.target(directory, Act::Writes),
        [Word::Literal(address)] => {
            let name = address.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
            shell.target(&Word::of(name.unwrap_or_default()), Act::Writes);
        }
        _ => {}
    }
}

pub fn add_worktree(shell: &mut Shell, arguments: &Arguments) {
    other(shell, arguments);
    shell.command.lasting.insert(Lasting::Worktree);
}

/// For a worktree, or the files of a submodule.
pub fn remove_checkout(shell: &mut Shell, arguments: &Arguments) {
    other(shell, arguments);
    shell.targets(&arguments.operands, Act::Removes);
}

pub fn clean(shell: &mut Shell, arguments: &Arguments) {
    let forces = arguments.options.iter().filter(|(name, _)| is_in("-f --force", name)).count();
    // With a second `-f` it removes repositories too.
    shell.git(if arguments.may_have("-x -X") || forces > 1 { Act::Cleans } else { Act::Tidies });
}

pub fn merge(shell: &mut Shell, _: &Arguments) {
    shell.git(Act::ChecksOut);
    shell.command.git_lists = GitLists::OfMerge;
}

pub fn mv(shell: &mut Shell, arguments: &Arguments) {
    shell.git(Act::RunsGit);
    let sources = shell.copy(arguments);
    shell.targets(sources, Act::Moves);
    shell.target(&Word::of(".gitmodules"), Act::Amends);
}

pub fn rm(shell: &mut Shell, arguments: &Arguments) {
    pathspecs(shell, &arguments.operands, Act::Removes);
    shell.target(&Word::of(".gitmodules"), Act::Amends);
}

pub fn restore(shell: &mut Shell, arguments: &Arguments) {
    pathspecs(shell, &arguments.operands, Act::Writes);
}

pub fn checkout(shell: &mut Shell, arguments: &Arguments) {
    match arguments.separator.map(|at| &arguments.operands[at..]) {
        None | Some([]) => shell.git(Act::ChecksOut),
        Some(paths) => pathspecs(shell, paths, Act::Writes),
    }
}

/// Git gives meanings of its own to wildcards and to a leading `:`, so such a path is unknown.
fn pathspecs(shell: &mut Shell, paths: &[Word], act: Act) {
    shell.target(&Word::of("."), Act::ChecksOut);
    if paths.is_empty() {
        shell.note(Kind::Other);
    }
    for path in paths {
        let is_magic = path.literal().is_some_and(|path| path.starts_with(':') || path.contains(['*', '?']));
        shell.target(if is_magic { &Word::Unknown } else { path }, act);
    }
}
