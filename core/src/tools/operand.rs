//! Whether a word on the command line is a path, or names something that is kept.

/// What is at a path. Anything that can be read through, such as a pipe, is a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind {
    File,
    Directory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The command's standard input.
    Input,
    Path,
    /// A stash, a checkpoint, a run or a hash.
    Kept,
}

impl Operand {
    /// `found` is what the word names on the disk. That comes first, if it is what the command takes.
    pub fn of(word: &str, found: Option<PathKind>, taken: PathKind) -> Self {
        let is_spelled_as_path = word.contains('/') || matches!(word, "." | "..");
        if word == "-" && taken == PathKind::File {
            Self::Input
        } else if is_spelled_as_path || found == Some(taken) {
            Self::Path
        } else {
            Self::Kept
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        Operand::{self, Input, Kept, Path},
        PathKind::{Directory, File},
    };

    #[test]
    fn the_disk_comes_first_if_it_has_what_the_command_takes() {
        for (word, found, taken, meaning) in [
            ("-", None, File, Input),
            ("-", Some(File), File, Input),
            ("-", Some(Directory), Directory, Path),
            ("build.log", Some(File), File, Path),
            ("build.log", None, File, Kept),
            ("logs", Some(Directory), File, Kept),
            ("logs", Some(Directory), Directory, Path),
            ("after", Some(File), Directory, Kept),
            ("@12", None, Directory, Kept),
            ("team:latest", None, File, Kept),
            ("./logs", Some(Directory), File, Path),
            ("logs/missing.log", None, File, Path),
            (".", Some(Directory), File, Path),
        ] {
            assert_eq!(Operand::of(word, found, taken), meaning, "{word}, {found:?}, for a {taken:?}");
        }
    }
}
