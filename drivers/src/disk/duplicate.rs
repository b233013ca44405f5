//! Links, clones and copies of a file.

use std::{fs::File, io};

use cairn_core::effect::{Duplication, Place};
use rustix::fs::{self, AtFlags, OFlags};

use super::walker::Walker;

/// A walker for each end, since a batch has its sources side by side, and its targets too.
pub fn duplicate(
    (sources, from): (&mut Walker, &Place),
    (targets, to): (&mut Walker, &Place),
    way: Duplication,
) -> io::Result<()> {
    if way == Duplication::Link {
        let ((source, old_name), (target, new_name)) = (sources.to(from)?, targets.to(to)?);
        return Ok(fs::linkat(source, old_name, target, new_name, AtFlags::empty())?);
    }
    let mut source = File::from(sources.open(from, OFlags::RDONLY, 0)?);
    let status = source.metadata()?;
    if !status.is_file() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    #[cfg(target_vendor = "apple")]
    if way == Duplication::Clone {
        let (target, name) = targets.to(to)?;
        return Ok(fs::fclonefileat(&source, target, name, fs::CloneFlags::NOFOLLOW)?);
    }
    let mut copy = File::from(targets.open(to, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, 0o600)?);
    let mut fill = || {
        match way {
            #[cfg(target_os = "linux")]
            Duplication::Clone => fs::ioctl_ficlone(&copy, &source)?,
            _ => drop(io::copy(&mut source, &mut copy)?),
        }
        copy.set_permissions(status.permissions())?;
        copy.set_modified(status.modified()?)
    };
    fill().inspect_err(|_| {
        let _ = targets.to(to).map(|(directory, name)| fs::unlinkat(directory, name, AtFlags::empty()));
    })
}
