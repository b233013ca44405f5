//! What was done to a remote.

use alloc::{format, string::String};

use super::{Brief, Tell, Voice, count, size, stashes::listing};
use crate::{
    share::{Reclaimed, Transfer},
    tools::remote::RemoteDrop,
};

const UPGRADED: &str =
    "the remote was migrated from format 1 to format 2, which the first release of cairn refuses";

/// A push or a pull.
pub struct Carried<'a> {
    pub verb: &'static str,
    pub transfer: &'a Transfer,
}

impl Tell for Carried<'_> {
    fn tell(&self, _: &Voice) -> Brief {
        let Transfer {
            stashes,
            relabelled,
            blobs,
            bytes,
            failed,
            dry_run,
            dropped_there,
            new_remote,
            encrypted,
            upgraded,
        } = self.transfer;
        let made = new_remote.then(|| {
            let kind = if *encrypted {
                "is encrypted. Without its key, nothing on it can be read"
            } else {
                "is not encrypted"
            };
            format!(
                "There was no remote at that address. {} a new one, which {kind}.",
                if *dry_run { "It would make" } else { "Made" }
            )
        });
        let passed = (!dropped_there.is_empty()).then(|| {
            format!(
                "Left out {} that the remote has dropped; --stash ID sends one again.",
                count(dropped_there.len(), "stash")
            )
        });
        let outcome = format!(
            "{} {} and {} ({}), and new labels for {}.",
            if *dry_run { "Dry run. It would carry" } else { self.verb },
            count(stashes.len(), "stash"),
            count(*blobs, "blob"),
            size(*bytes),
            relabelled.len()
        );
        Brief::default()
            .lines(stashes.iter().chain(relabelled))
            .warnings(failed.iter().map(|failure| format!("{}: {}", failure.what, failure.error)))
            .warnings(upgraded.then_some(UPGRADED))
            .remarks(made.into_iter().chain(passed).chain([outcome]))
    }
}

impl Tell for RemoteDrop {
    fn tell(&self, voice: &Voice) -> Brief {
        let kept = (!self.kept.is_empty())
            .then(|| format!("Spared {} with the tag keep.", count(self.kept.len(), "stash")));
        let outcome = match (self.stashes.len(), self.applied) {
            (0, _) => String::from("No stash is left to drop."),
            (dropped, true) => format!(
                "Dropped {} from the remote. `cairn vacuum --remote` frees the space.",
                count(dropped, "stash")
            ),
            (chosen, false) => format!(
                "Nothing was dropped. This would drop {} from the remote, for everyone.",
                count(chosen, "stash")
            ),
        };
        listing(voice, &self.stashes)
            .remarks(kept.into_iter().chain([outcome]))
            .warnings(self.upgraded.then_some(UPGRADED))
    }
}

impl Tell for Reclaimed {
    fn tell(&self, _: &Voice) -> Brief {
        let unfinished = (self.unfinished_bytes > 0).then(|| {
            format!(
                "Left {} of pushes that have not finished. It goes after a day, or with --idle.",
                size(self.unfinished_bytes)
            )
        });
        Brief::default()
            .lines([format!(
                "Freed {}. The remote holds {}.",
                size(self.freed_bytes),
                count(self.stash_count, "stash")
            )])
            .remarks(unfinished)
            .warnings(self.upgraded.then_some(UPGRADED))
    }
}
