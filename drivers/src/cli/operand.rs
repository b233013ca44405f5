//! Arguments that may be a path or an id.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::Path,
};

use cairn_core::internal::{LogSource, Operand, PathKind};

use super::{Failure, Result, Session, about};
use crate::driver::Patient;

const SAVE_FIRST: &str = "it is a directory; `cairn save` it, and give that stash";

fn on_disk(word: &Path) -> Option<PathKind> {
    word.metadata().ok().map(|stat| if stat.is_dir() { PathKind::Directory } else { PathKind::File })
}

pub fn meaning(word: &Path, taken: PathKind) -> Operand {
    Operand::of(&word.to_string_lossy(), on_disk(word), taken)
}

/// A file becomes the command's input.
pub fn open_log(session: &mut Session, word: &Path) -> Result<LogSource> {
    let executor = session.driver()?.executor();
    match meaning(word, PathKind::File) {
        Operand::Kept => return Ok(LogSource::Stored(word.to_string_lossy().into())),
        Operand::Input if io::stdin().is_terminal() => {
            return Err("pipe a log into `-`, or name a file".into());
        }
        Operand::Input => executor.set_input(Patient(io::stdin())),
        Operand::Path if word.is_dir() => return Err(about(word)(SAVE_FIRST)),
        Operand::Path => executor.set_input(File::open(word).map_err(about(word))?),
    }
    Ok(LogSource::Input)
}

/// A word that names nothing that is kept may have been meant as a path.
pub fn explain(word: &Path, taken: PathKind) -> impl FnOnce(Failure) -> Failure {
    move |failure| match (failure, meaning(word, taken), on_disk(word)) {
        (Failure::NotFound(why), Operand::Kept, found) if why.contains(&*word.to_string_lossy()) => {
            about(word)(match (found, taken) {
                (None, PathKind::File) => format!("no such file, and {why}"),
                (None, PathKind::Directory) => format!("no such directory, and {why}"),
                (Some(PathKind::File), _) => format!("it is no directory, and {why}"),
                (Some(PathKind::Directory), _) => SAVE_FIRST.into(),
            })
        }
        (Failure::Error(why), Operand::Input | Operand::Path, _) if taken == PathKind::File => {
            about(word)(why)
        }
        (other, ..) => other,
    }
}
