use alloc::string::String;

use displaydoc::Display;

use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        path::RelPath,
    },
    snapshot::{directory::FileError, tree::TreeError},
};

pub type Result<T> = core::result::Result<T, RestoreError>;

#[derive(Debug, Display)]
pub enum RestoreError {
    #[displaydoc("{0}")]
    Store(Error),
    #[displaydoc("{0}")]
    File(FileError),
    #[displaydoc("{0}")]
    Tree(TreeError),
    #[displaydoc("nothing was restored, because {0:?} changed meanwhile; try again when it is left alone")]
    TargetChanged(RelPath),
    #[displaydoc("nothing was restored, because {0:?} cannot be written: {1}")]
    Unwritable(RelPath, IoError),
    #[displaydoc(
        "nothing was restored, because {0:?} is or lies in a .git; choose another directory, or run `cairn restore` with `--overwrite-git`"
    )]
    IntoGit(String),
    #[displaydoc("nothing was restored, because it would overwrite or delete files")]
    WouldDisplace,
    #[displaydoc(
        "nothing was restored, because another process has locked {0:?}, as a restore from another store does; try again when it has ended"
    )]
    TargetLocked(String),
    #[displaydoc("the restore stopped at {path:?}: {cause}; each file is either old or new")]
    Interrupted { path: RelPath, cause: IoError },
}

wraps!(RestoreError: Store(Error, IoError), File(FileError), Tree(TreeError));

impl RestoreError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(error) => error.kind(),
            Self::File(error) => error.kind(),
            Self::Tree(error) => error.kind(),
            Self::Unwritable(_, cause) | Self::Interrupted { cause, .. } => cause.into(),
            Self::IntoGit(_) | Self::WouldDisplace => ErrorKind::Refused,
            Self::TargetChanged(_) | Self::TargetLocked(_) => ErrorKind::Conflict,
        }
    }
}
