//! What a shell command will write, worked out from its text before it runs.
//!
//! `syntax` parses the line, `shell` follows it as bash would, and `run` looks each simple command up in the table
//! in `programs`. A wrong `Reads` or `Plain` would file an agent's change as the person's, so any doubt is `Other`.

mod arguments;
mod files;
mod git;
mod mentions;
mod programs;
mod row;
mod run;
mod scope;
mod scripts;
mod shell;
mod simple;
mod special;
mod syntax;
#[cfg(test)]
mod tests;
mod word;

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use self::shell::Shell;
pub use self::{
    arguments::is_in,
    git::{GitPart, Lasting, Writer},
    mentions::{GitLists, Mention, Mentions},
};

/// What is known about a command line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// The worst of its simple commands, with those in substitutions and subshells.
    pub kind: Kind,
    pub targets: Vec<Target>,
    /// The other directories in which something runs that does more than read.
    pub directories: Vec<String>,
    /// Whether it leaves something running.
    pub is_background: bool,
    /// Whether it runs `cairn undo`, `redo` or `rewind`.
    pub calls_undo: bool,
    /// Whether it runs `cairn run`.
    pub calls_run: bool,
    /// Whether some of what it prints is there to be read, as from `cat`, and is no mere report of its work.
    pub shows: bool,
    /// The builds, tests and unknown programs in it, however they are wrapped or redirected.
    pub work: Vec<Work>,
    /// Whether it may end with status 0 though its work has failed, as `make | tail` and `make; echo $?` do.
    pub hides_status: bool,
    /// `None` if it writes nothing.
    pub writer: Option<Writer>,
    pub git_lists: GitLists,
    /// Those that its git commands may change.
    pub git_parts: BTreeSet<GitPart>,
    pub lasting: BTreeSet<Lasting>,
}

/// One call of a program whose output is a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Work {
    /// Absolute, if it is known.
    pub directory: Option<String>,
    /// The program and its arguments, with `?` for what is unknown.
    pub words: String,
}

/// How much a command may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Nothing.
    #[default]
    Reads,
    /// Only its targets.
    Plain,
    /// Anything.
    Other,
}

/// Files that a command changes. A path, or a match of the glob, stands for all that is below it too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// An absolute, literal path. It may have `..` in it.
    pub path: String,
    /// A pattern below `path`, in git's wildmatch syntax.
    pub glob: Option<String>,
    pub act: Act,
    /// For the destination of a copy, move or link: patterns for the names written in it, if it is a directory.
    pub names: Vec<String>,
}

/// What a command does to a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Writes,
    /// Writes it, and destroys none of its content, as `>>` and `chmod` do not.
    Amends,
    Removes,
    /// Removes it, and writes it elsewhere.
    Moves,
    /// Makes it a directory, and touches no file in it.
    Makes,
    /// The command does not name the file, but this kind of command writes it.
    Usually,
    /// The same for a formatter, which makes no file and leaves the words as they are.
    Reformats,
    /// The same for a linter, which makes no file and may change any word.
    Fixes,
    /// Git runs in this directory, and may change its refs, its index or its settings.
    RunsGit,
    /// The same, and it may replace or remove any file that it sees.
    ChecksOut,
    /// The same, and it may bring back files that it ignores.
    Unstashes,
    /// The same as `ChecksOut`, and it removes those that it does not track.
    Tidies,
    /// The same, and also those that it ignores.
    Cleans,
    /// The same as `RunsGit`, and it may delete the objects that no ref leads to.
    Prunes,
}

impl Act {
    pub fn writes(self) -> bool {
        matches!(self, Self::Writes | Self::Amends)
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::Removes | Self::Moves)
    }

    /// Whether the command says that it writes or removes this very target.
    pub fn is_named(self) -> bool {
        self.writes() || self.removes()
    }

    pub fn is_of_git(self) -> bool {
        self.checks_out() || matches!(self, Self::RunsGit | Self::Prunes)
    }

    /// Whether git may change files that the command does not name.
    pub fn checks_out(self) -> bool {
        matches!(self, Self::ChecksOut | Self::Unstashes | Self::Tidies | Self::Cleans)
    }
}

impl Command {
    /// Reads `line` as bash would run it in the absolute `directory`.
    pub fn read(line: &str, directory: &str, home: Option<&str>) -> Self {
        let mut shell = Shell::new(directory, home);
        let start = shell.scope.directory.clone();
        shell.subshell(|shell| shell.script(line));
        shell.command.directories.retain(|other| Some(other) != start.as_ref());
        shell.command
    }
}

/// Past any of these, a command is `Other`.
mod limits {
    pub const LINE_BYTES: usize = 256 << 10;
    /// The parser reports its progress once in a hundred operations.
    pub const PARSER_REPORTS: usize = 500;
    /// Of the text that the parser reads, which it does more than once when it backtracks.
    pub const PARSED_BYTES: usize = 16 * LINE_BYTES;
    /// Of statements, substitutions and wrappers inside each other.
    pub const DEPTH: usize = 32;
    /// Statements and words, with each round of a loop counted anew.
    pub const STEPS: usize = 10_000;
    pub const TARGETS: usize = 256;
    pub const VARIABLES: usize = 64;
    /// A longer word counts as unknown.
    pub const WORD_BYTES: usize = 16 << 10;
}
