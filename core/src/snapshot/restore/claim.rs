//! Restores into one directory, or into one within the other, take turns.
//!
//! Each holds the lock of a file that names its target. A file that nobody holds is left from one that has ended.
//! It also locks the target itself, for the sake of restores from other stores.

use alloc::{format, vec::Vec};
use core::time::Duration;

use bytes::Bytes;

use super::{RestoreError, Result};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, LockMode},
        grants::folded,
        hash::Hash,
        path::RelPath,
        task::{Context, Held},
    },
    snapshot::directory::Located,
    store::{Lock, layout},
};

const PREFIX: &str = "restore-";
const PAUSE: Duration = Duration::from_millis(20);
const SILENT_PAUSES: usize = 25;

/// Some other program may keep a directory locked for good.
const PAUSES_FOR_DIRECTORY: usize = 500;

pub struct Claim {
    _directory: Option<Held>,
    _claim: Option<Held>,
}

impl Claim {
    /// The caller holds no lock.
    pub async fn wait_for(cx: &Context, target: &Located) -> Result<Self> {
        let claim = Self::wait_for_claim(cx, &target.real).await?;
        for _ in 0..PAUSES_FOR_DIRECTORY {
            match cx.try_lock(&target.place, LockMode::Exclusive).await {
                Ok(None) => cx.sleep(PAUSE).await?,
                Err(IoError::Cancelled) => return Err(IoError::Cancelled.into()),
                // It need not exist, and some file systems lock no directories.
                locked => return Ok(Self { _directory: locked.unwrap_or_default(), _claim: claim }),
            }
        }
        Err(RestoreError::TargetLocked(target.given.absolute()))
    }

    /// Removes the files of the restores that have ended, since each names a directory.
    pub async fn clear_ended(cx: &Context) -> IoResult<()> {
        let _claims = Lock::Restores.exclusive(cx).await?;
        running(cx).await.map(drop)
    }

    async fn wait_for_claim(cx: &Context, target: &RelPath) -> IoResult<Option<Held>> {
        let (target, mut pauses) = (folded(target), 0);
        loop {
            match claim(cx, &target).await {
                Ok(None) => {}
                Ok(claim) => return Ok(claim),
                // A store that cannot be written to takes no undo stash either, so the restore can replace nothing.
                Err(IoError::NotFound | IoError::ReadOnly | IoError::PermissionDenied | IoError::NoSpace) => {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            }
            pauses += 1;
            if pauses == SILENT_PAUSES {
                cx.report_wait("waiting for another cairn process to finish restoring into this directory");
            }
            cx.sleep(PAUSE).await?;
        }
    }
}

/// The targets of the restores that are running, with `None` for one that cannot be read. It removes the others' files.
async fn running(cx: &Context) -> IoResult<Vec<Option<RelPath>>> {
    let mut targets = Vec::new();
    for name in
        cx.names(&layout::locks()).await?.into_iter().filter(|name| name.starts_with(PREFIX.as_bytes()))
    {
        let place = layout::locks().child(name);
        if cx.try_lock(&place, LockMode::Exclusive).await?.is_some() {
            cx.apply([Change::Remove { place }]).await?;
        } else {
            targets.extend(cx.read_file(&place, usize::MAX).await?.map(|target| RelPath::new(&target)));
        }
    }
    Ok(targets)
}

async fn claim(cx: &Context, target: &RelPath) -> IoResult<Option<Held>> {
    let _claims = Lock::Restores.exclusive(cx).await?;
    if running(cx).await?.iter().any(|other| other.as_ref().is_none_or(|other| other.overlaps(target))) {
        return Ok(None);
    }
    let place = layout::locks().child(format!("{PREFIX}{}", Hash::of(target.as_bytes())));
    let bytes = Bytes::copy_from_slice(target.as_bytes());
    cx.apply([Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes }]).await?;
    cx.try_lock(&place, LockMode::Exclusive).await
}
