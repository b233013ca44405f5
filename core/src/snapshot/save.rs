//! Storing what a walk finds as a tree.

use alloc::vec::Vec;

use serde::Serialize;

use super::{
    directory::{
        FileError, Found, Intake, MetRules, Presence, Purpose, Seen, SkipReason, Skipped, StatCache, Walk,
        database::{could_be_database, database_of, holds_transactions},
    },
    tree::{Builder, Built, Entry},
};
use crate::{
    content::{
        secrets::{Findings, Listed},
        view::{Passed, PassedOver},
    },
    engine::{
        effect::{IoError, IoResult, Place},
        path::RelPath,
        task::Context,
    },
    store::pack::{PackWriter, Sink},
};

/// Files as they were stored.
pub struct Stored {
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
) -> Result<Stored, FileError> {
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
            if let Some(findings) = findings.filter(|_| scans) {
                secrets.add(&entry.seen.path, findings);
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
    Ok(Stored { tree: builder.finish(writer).await?, first_files, secrets, skipped, rules })
}

pub async fn walk_file(cx: &Context, file: &Place) -> IoResult<Walk<'static>> {
    let stat = cx.inspect(file).await?.ok_or(IoError::NotFound)?;
    let found = Found { path: RelPath::default().child(file.path.name()), stat };
    Ok(Walk::of(cx, file.parent(), Vec::from([found])))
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

#[derive(Default)]
pub struct Secrets {
    /// The files that the scan found something in, in order.
    found: Vec<(RelPath, Findings)>,
    pub not_scanned: PassedOver,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub file: RelPath,
    pub rule: &'static str,
    pub line: u64,
}

impl Secrets {
    fn add(&mut self, path: &RelPath, findings: &Findings) {
        if findings.count > 0 {
            self.found.push((path.clone(), findings.clone()));
        }
        for &(reason, members) in &findings.passed {
            self.not_scanned.add_entry(Passed { path: path.clone(), reason, members });
        }
    }

    pub fn count(&self) -> u64 {
        self.found.iter().map(|(_, findings)| findings.count).sum()
    }

    pub fn listed(&self) -> impl Iterator<Item = Finding> {
        self.found.iter().flat_map(|(file, findings)| {
            findings.listed.iter().map(|found| Finding {
                file: file.join(&found.member),
                rule: found.rule.name(),
                line: found.line,
            })
        })
    }

    /// In the order in which they were first met.
    pub fn rules(&self) -> Vec<&'static str> {
        let mut rules = Vec::new();
        for Listed { rule, .. } in self.found.iter().flat_map(|(_, findings)| &findings.listed) {
            if !rules.contains(&rule.name()) {
                rules.push(rule.name());
            }
        }
        rules
    }
}
