//! What was done to a remote.

use alloc::{format, string::String};

use super::{Brief, Tell, Wording, count, size, stashes::listing};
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
    fn tell(&self, _: &Wording) -> Brief {
        let Self { verb, transfer } = self;
        let made = transfer.new_remote.then(|| {
            let verb = if transfer.dry_run { "It would make" } else { "Made" };
            let kind = if transfer.encrypted {
                "is encrypted. Without its key, nothing on it can be read"
            } else {
                "is not encrypted"
            };
            format!("There was no remote at that address. {verb} a new one, which {kind}.")
        });
        let passed = (!transfer.dropped_there.is_empty()).then(|| {
            let stashes = count(transfer.dropped_there.len(), "stash");
            format!("Left out {stashes} that the remote has dropped; --stash ID sends one again.")
        });
        let outcome = format!(
            "{} {} and {} ({}), and new labels for {}.",
            if transfer.dry_run { "Dry run. It would carry" } else { verb },
            count(transfer.stashes.len(), "stash"),
            count(transfer.blobs, "blob"),
            size(transfer.bytes),
            transfer.relabelled.len()
        );
        Brief::default()
            .lines(transfer.stashes.iter().chain(&transfer.relabelled))
            .warnings(transfer.failed.iter().map(|failure| format!("{}: {}", failure.what, failure.error)))
            .warnings(transfer.upgraded.then_some(UPGRADED))
            .remarks(made.into_iter().chain(passed).chain([outcome]))
    }
}

impl Tell for RemoteDrop {
    fn tell(&self, wording: &Wording) -> Brief {
        let kept = (!self.kept.is_empty())
            .then(|| format!("Spared {} with the tag keep.", count(self.kept.len(), "stash")));
        let stashes = count(self.stashes.len(), "stash");
        let outcome = match self.applied {
            _ if self.stashes.is_empty() => String::from("No stash is left to drop."),
            true => format!("Dropped {stashes} from the remote. `cairn vacuum --remote` frees the space."),
            false => format!("Nothing was dropped. This would drop {stashes} from the remote, for everyone."),
        };
        listing(wording, &self.stashes)
            .remarks(kept.into_iter().chain([outcome]))
            .warnings(self.upgraded.then_some(UPGRADED))
    }
}

impl Tell for Reclaimed {
    fn tell(&self, _: &Wording) -> Brief {
        let unfinished = (self.unfinished_bytes > 0).then(|| {
            let bytes = size(self.unfinished_bytes);
            format!("Left {bytes} of pushes that have not finished. It goes after a day, or with --idle.")
        });
        let stashes = count(self.stash_count, "stash");
        Brief::default()
            .lines([format!("Freed {}. The remote holds {stashes}.", size(self.freed_bytes))])
            .remarks(unfinished)
            .warnings(self.upgraded.then_some(UPGRADED))
    }
}
