//! What a shell command will write, worked out from its text before it runs.
//!
//! `syntax` parses the line, `shell` follows it as bash would, and `run` looks each simple command up in the table
//! in `programs`. A wrong `Reads` or `Plain` would file an agent's change as the person's, so any doubt is `Other`.

mod arguments;
mod files;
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

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use self::shell::Shell;
pub use self::{
    arguments::is_in,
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
    pub git_lists: GitLists,
}

/// How much a command may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// No file of a working tree.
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
    Removes,
    /// Makes it a directory, and touches no file in it.
    Makes,
    /// The command does not name the file, but this kind of command writes it.
    Usually,
    /// The same for a formatter, which makes no file and leaves the words as they are.
    Reformats,
    /// The same for a linter, which makes no file and may change any word.
    Fixes,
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
