//! What can be dropped, and what was. Each way on that is offered does what it says.

use alloc::{
    format,
    string::{String, ToString},
};

use super::{Brief, Tell, Wording, count, size, stashes::listing, turns::run_row, word};
use crate::tools::stash::{Cleaned, DropResult, DroppedMany, Judged, Removal, Swept, Vacuumed};

fn stashes_and_runs(stashes: usize, runs: usize) -> String {
    match (stashes, runs) {
        (_, 0) => count(stashes, "stash"),
        (0, _) => count(runs, "run"),
        _ => format!("{} and {}", count(stashes, "stash"), count(runs, "run")),
    }
}

impl Tell for Removal {
    fn tell(&self, wording: &Wording) -> Brief {
        let (dropped, chosen) =
            (stashes_and_runs(self.dropped_count, self.dropped_runs), count(self.chosen_count, "stash"));
        let outcome = match (self.applied, self.chosen_count) {
            (true, _) => format!("Dropped {dropped}, and freed {}.", size(self.freed_bytes)),
            (false, 0) => "Nothing was deleted, and nothing here is safe to delete unasked.".into(),
            (false, _) => {
                format!("Nothing was deleted; {} drops {chosen}.", wording.either("`apply`", "--apply"))
            }
        };
        let spared = (self.spared_count > 0).then(|| {
            let stashes = count(self.spared_count, "stash");
            format!("{stashes} may be the only copy of something, and cleanup never drops those.")
        });
        Brief::default()
            .warnings(self.failed.iter().map(|failure| format!("{}: {}", failure.id, failure.error)))
            .remarks([outcome])
            .remarks(spared)
            .next(wording, &self.next)
    }
}

impl Tell for Swept {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default().lines(self.expired.iter().map(|id| wording.id(id))).and(self.removal.tell(wording))
    }
}

impl Tell for Cleaned {
    fn tell(&self, wording: &Wording) -> Brief {
        let frees = |bytes: Option<u64>| {
            bytes.map(|bytes| format!("{}{}", wording.either("frees ", ""), size(bytes))).unwrap_or_default()
        };
        let (table, unlisted) = match &self.judged {
            Judged::Scored { candidates, candidate_count, .. } => {
                let header = &["ID", "VERDICT", "SCORE", "SIZE", "FREES", "REASONS"];
                let rows = candidates.iter().map(|it| {
                    [
                        wording.id(&it.stash_id),
                        word(&it.verdict),
                        it.score.to_string(),
                        size(it.size),
                        frees(it.frees),
                        it.reasons.join("; "),
                    ]
                });
                (Brief::default().table(header, rows), candidate_count - candidates.len())
            }
            Judged::Smart { analysis, .. } => {
                let header = &["ID", "CATEGORY", "SIZE", "FREES", "REASON"];
                let rows = analysis.recommendations.iter().map(|it| {
                    [
                        wording.id(&it.id),
                        word(&it.category),
                        size(it.size),
                        frees(it.frees),
                        it.reason.clone(),
                    ]
                });
                let total: usize = analysis.by_category.values().sum();
                (Brief::default().table(header, rows), total - analysis.recommendations.len())
            }
        };
        table
            .remarks((unlisted > 0).then(|| format!("and {unlisted} more; `cairn cleanup` lists all")))
            .and(self.removal.tell(wording))
    }
}

impl Tell for DropResult {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default()
            .lines([format!("Dropped {}, and freed {}.", wording.id(&self.stash_id), size(self.freed_bytes))])
            .warnings(self.failed.iter().map(|failure| &failure.error))
    }
}

impl Tell for DroppedMany {
    fn tell(&self, wording: &Wording) -> Brief {
        let kept = (!self.kept.is_empty())
            .then(|| format!("Spared {} with the tag keep.", count(self.kept.len(), "stash")));
        let brief = listing(wording, &self.stashes)
            .table(&[], self.runs.iter().map(|run| run_row(wording, run)))
            .remarks(kept);
        let (stashes, frees) = (stashes_and_runs(self.stashes.len(), self.runs.len()), size(self.frees));
        match self.removal.applied {
            _ if self.is_empty() => brief.remarks(["No stash is left to drop."]),
            true => {
                let is_more_to_free = self.removal.freed_bytes < self.frees / 2;
                let rest = is_more_to_free.then(|| format!("`cairn vacuum` frees the rest of about {frees}."));
                brief.and(self.removal.tell(wording)).remarks(rest)
            }
            false => brief.warnings([format!(
                "nothing was dropped: it cannot be undone, so it needs --force. That drops {stashes}, and frees about {frees}"
            )]),
        }
    }
}

impl Tell for Vacuumed {
    fn tell(&self, _: &Wording) -> Brief {
        let outcome =
            format!("Freed {}. The store holds {}.", size(self.freed_bytes), count(self.on_disk, "stash"));
        Brief::default().lines([outcome]).warnings(&self.warning)
    }
}
