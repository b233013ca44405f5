//! Storing what a walk finds as a tree.

use alloc::vec::Vec;

use serde::Serialize;

use super::{
    directory::{
        FileError, Intake, MetRules, Presence, Purpose, Seen, SkipReason, Skipped, StatCache, Walk,
        database::{could_be_database, database_of, holds_transactions},
    },
    tree::{Builder, Built, Entry},
};
use crate::{
    content::secrets::Findings,
    engine::path::RelPath,
    store::pack::{PackWriter, Sink},
};

/// Files as they were stored.
pub struct Snapshot {
    pub tree: Built,
    /// As many as were asked for.
    pub first_files: Vec<Entry>,
    pub secrets: Secrets,
    pub skipped: Vec<Skipped>,
    pub rules: MetRules,
}

#[derive(Default)]
pub struct Options<'a> {
    pub scans: bool,
    pub listed_files: usize,
    pub cache: Option<&'a mut StatCache>,
}

pub async fn take(
    writer: &mut PackWriter<'_>,
    walk: Walk<'_>,
    options: Options<'_>,
) -> Result<Snapshot, FileError> {
    let (cx, Options { scans, listed_files, cache }) = (writer.packs().cx.clone(), options);
    let (mut builder, mut secrets) = (Builder::default(), Secrets::default());
    let (mut first_files, mut skipped) = (Vec::new(), Vec::new());
    let mut databases = Databases::default();
    let mut intake = Intake::new(&cx, walk, Purpose::Store { writer, scans }, cache);
    while let Some(batch) = intake.next_batch().await? {
        for entry in batch {
            if let Some(reason) = entry.skip_reason().or_else(|| databases.lacking(&entry.seen)) {
                if matches!(entry.seen.presence, Presence::Unlisted(_)) {
                    builder.remove_directory(&entry.seen.path);
                }
                skipped.push(Skipped { path: entry.seen.path, reason });
                continue;
            }
            let Some(node) = entry.node() else { continue };
            let findings = entry.known().and_then(|known| known.findings.as_ref());
            if let Some(findings) = findings.filter(|findings| scans && findings.count > 0) {
                secrets.0.push((entry.seen.path.clone(), findings.clone()));
            }
            let entry = Entry { path: entry.seen.path, node };
            if first_files.len() < listed_files && !entry.node.is_directory() {
                first_files.push(entry.clone());
            }
            builder.add(entry);
        }
        if let Purpose::Store { writer, .. } = &mut intake.purpose {
            builder.store_finished(*writer).await?;
        }
    }
    let rules = intake.into_walk().into_met_rules();
    Ok(Snapshot { tree: builder.finish(writer).await?, first_files, secrets, skipped, rules })
}

/// The saved files that may be databases, as long as a journal of theirs may still come.
#[derive(Default)]
struct Databases(Vec<RelPath>);

impl Databases {
    /// It is shown each entry, in order.
    fn lacking(&mut self, Seen { path, presence, .. }: &Seen) -> Option<SkipReason> {
        self.0.retain(|database| path.as_bytes().starts_with(database.as_bytes()));
        match presence {
            Presence::Found(stat) if could_be_database(&stat.kind, stat.stamp.size) => {
                self.0.push(path.clone())
            }
            Presence::Omitted(stat)
                if holds_transactions(path, stat) && self.0.contains(&database_of(path)?) =>
            {
                return Some(SkipReason::IgnoredJournal);
            }
            _ => {}
        }
        None
    }
}

/// The files that the scan found something in, in order.
#[derive(Default)]
pub struct Secrets(Vec<(RelPath, Findings)>);

#[derive(Debug, Serialize)]
pub struct Finding {
    pub file: RelPath,
    pub rule: &'static str,
    pub line: u64,
}

impl Secrets {
    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, findings)| findings.count).sum()
    }

    pub fn listed(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().flat_map(|(file, findings)| {
            findings.listed.iter().map(|(line, rule)| Finding {
                file: file.clone(),
                rule: rule.name(),
                line: *line,
            })
        })
    }

    /// In the order in which they were first met.
    pub fn rules(&self) -> Vec<&'static str> {
        let mut rules = Vec::new();
        for (_, rule) in self.0.iter().flat_map(|(_, findings)| &findings.listed) {
            if !rules.contains(&rule.name()) {
                rules.push(rule.name());
            }
        }
        rules
    }
}
