//! Histories.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Brief, Tell, Wording};
use crate::{
    engine::json,
    notes::Credit,
    tools::evo::{Log, MergeResult, ShownRevision},
};

/// When, who and why.
pub fn credit_cells(wording: &Wording, credit: &Option<Credit>) -> [String; 3] {
    let cells = |Credit { at, by, message }: &Credit| {
        [
            wording.age(*at),
            by.clone().unwrap_or_default(),
            Vec::from_iter(message.split_whitespace()).join(" "),
        ]
    };
    credit.as_ref().map(cells).unwrap_or_default()
}

impl Tell for Log {
    fn tell(&self, wording: &Wording) -> Brief {
        let rows = self.revisions.iter().map(|revision| {
            let marks = [
                (self.heads.contains(&revision.hash), "head"),
                (revision.parents.len() > 1, "merge"),
                (revision.archived, "archived"),
            ];
            let marks =
                Vec::from_iter(marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)));
            let snapshot = format!("{}{}", wording.either("text ", ""), wording.hash(&revision.snapshot));
            let names =
                [revision.generation.to_string(), wording.hash(revision.hash), snapshot, marks.join(", ")];
            [&names[..], &credit_cells(wording, &revision.credit)].concat()
        });
        let cursor = self.next_cursor.clone().filter(|_| wording.is_for_model());
        Brief::default().table(&["GEN", "REVISION", "SNAPSHOT", "", "WHEN", "WHO", "WHY"], rows).more(&cursor)
    }
}

impl Tell for ShownRevision {
    fn tell(&self, wording: &Wording) -> Brief {
        let parents = Vec::from_iter(self.parents.iter().map(|parent| wording.hash(parent))).join(" ");
        let fields = [
            ("subject", self.subject.clone()),
            ("generation", self.generation.to_string()),
            ("parents", parents),
            ("snapshot", wording.hash(&self.snapshot)),
            ("archived", if self.archived { "yes".into() } else { String::new() }),
            ("lock", self.lock.as_ref().map(json::to_string).unwrap_or_default()),
        ];
        let rows =
            fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| [key.into(), value]);
        Brief::default().table(&[], rows)
    }
}

impl Tell for MergeResult {
    fn tell(&self, wording: &Wording) -> Brief {
        match self {
            Self::Clean { revision, .. } => Brief::default().lines([wording.hash(revision)]),
            Self::Conflicted { conflicts, conflict_count, next, .. } => {
                let rows = conflicts.iter().map(|conflict| {
                    let place = conflict.path.as_ref().map_or("the text".into(), ToString::to_string);
                    [place, wording.hash(conflict.marked)]
                });
                let verdict = format!("Not merged, for {}.", super::count(*conflict_count, "conflict"));
                Brief::default()
                    .table(&["CONFLICT IN", "MARKED TEXT"], rows)
                    .remarks([verdict])
                    .next(wording, next)
            }
        }
    }
}
