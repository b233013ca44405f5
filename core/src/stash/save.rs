//! Saving a directory: walk it, read what is new into packs, then write the record.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use super::{
    BundleType, Record, Result, Scope, StashError, StashId, When, custom, record::check_labels, records,
    vidtrace,
};
use crate::{
    effect::{Change, Kind, Place},
    files::{
        self, FileError, Findings, Found, Intake, Known, Located, Rules, Scanner, SkipReason, Skipped,
        StatCache, Walked, Want,
    },
    hash::Hash,
    json,
    pack::{PackWriter, Packs, Sink, recipe::CHUNK_MAX_BYTES},
    page::Page,
    path::{RelPath, spell},
    store::Writing,
    task::Context,
    tree::{Entry, Listing, Node},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSecrets {
    Warn,
    Fail,
    DoNotLook,
}

pub struct Save {
    pub source: Located,
    pub rules: Rules,
    pub on_secrets: OnSecrets,
    pub labels: Labels,
    pub ttl: String,
}

#[derive(Serialize)]
pub struct Labels {
    pub name: String,
    pub tags: Vec<String>,
    pub tool: String,
    pub source: Option<String>,
}

pub struct Saved {
    pub record: Record,
    pub snapshot: Snapshot,
    pub stored_bytes: u64,
}

/// Files as they were stored.
pub struct Snapshot {
    pub root: Hash,
    pub listing: Listing,
    pub secrets: Secrets,
    pub skipped: Vec<Skipped>,
}

/// The files that the scan found something in, in order.
#[derive(Default)]
pub struct Secrets(pub Vec<(RelPath, Findings)>);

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

    pub fn note_in(&self, record: &mut Record) {
        let mut rules = Vec::new();
        for (_, rule) in self.0.iter().flat_map(|(_, findings)| &findings.listed) {
            rules.extend((!rules.contains(&rule.name())).then(|| rule.name()));
        }
        if !rules.is_empty() {
            record.custom.insert(custom::SECRETS_FOUND.into(), self.count().to_string());
            record.custom.insert(custom::SECRETS_RULES.into(), rules.join(","));
        }
        record.scanned = true;
    }
}

impl Save {
    pub async fn run(self, cx: &Context) -> Result<Saved> {
        let Self { source, rules, on_secrets, labels, ttl } = self;
        check_labels(&labels)?;
        let now = cx.now().await?;
        let expires_at = When::expiry(&ttl, now, now)?;
        let mut cache = StatCache::open(cx, &source.real, &rules).await?;
        let (top, walked, scope) = survey(cx, &source, &rules).await?;

        let writing = Writing::begin(cx).await?;
        let packs = Packs::open(cx).await?;
        let (snapshot, stored_bytes) = PackWriter::run(&packs, &writing, async |writer| {
            let snapshot = take_snapshot(cx, writer, &top, walked, on_secrets, Some(&mut cache)).await?;
            if on_secrets == OnSecrets::Fail && snapshot.secrets.count() > 0 {
                let listed = json::to_string(&Page::of(3000).cut(snapshot.secrets.listed()));
                return Err(StashError::Secrets { count: snapshot.secrets.count(), listed });
            }
            Ok(snapshot)
        })
        .await?;

        let label = if labels.name.is_empty() { spell(source.given.name()) } else { labels.name.clone() };
        let mut record = Record {
            name: labels.name,
            source_path: Some(source.given),
            tool: labels.tool,
            tags: labels.tags,
            expires_at,
            custom: labels.source.map(|source| (custom::SOURCE.into(), source)).into_iter().collect(),
            scope,
            rules,
            skipped: snapshot.skipped.iter().map(|skipped| skipped.path.clone()).collect(),
            ..Record::new(
                StashId::new(&label, now, &cx.random_for(b"stash")),
                now,
                snapshot.root,
                &snapshot.listing,
            )
        };
        if on_secrets != OnSecrets::DoNotLook {
            snapshot.secrets.note_in(&mut record);
        }
        if vidtrace::is_bundle(&snapshot.listing) {
            record.bundle_type = BundleType::Vidtrace;
            record.custom.extend(vidtrace::describe(&Packs::open(cx).await?, &snapshot.listing).await?);
        }
        cache.store(cx, snapshot.root, |_| true).await;
        publish(cx, &writing, &record).await?;
        Ok(Saved { record, snapshot, stored_bytes })
    }
}

/// Writes a new stash's record. If that fails at its last step, the record is taken back.
pub async fn publish(cx: &Context, writing: &Writing, record: &Record) -> Result<()> {
    let written = records::write(cx, writing, record).await;
    if written.is_err() {
        let _ = cx.shielded().apply([Change::Remove { place: record.id.record_file() }]).await;
    }
    Ok(written?)
}

/// The directory that the paths start from, and what is to be saved in it.
async fn survey(cx: &Context, source: &Located, rules: &Rules) -> Result<(Place, Walked, Scope)> {
    let stat = source.existing()?.clone();
    match stat.kind {
        Kind::Directory => {
            cx.progress("listing", 0, 0);
            Ok((
                source.place.clone(),
                files::walk(cx, &source.place, rules, |_| Want::UnlessIgnored).await?,
                Scope::Directory,
            ))
        }
        Kind::File => {
            let found = Found { path: RelPath::default().child(source.real.name()), stat, is_ignored: false };
            Ok((
                source.place.parent(),
                Walked { found: Vec::from([found]), ..Walked::nothing(rules) },
                Scope::File,
            ))
        }
        Kind::Symlink(_) | Kind::Special => Err(FileError::Special(format!("/{}", source.given)).into()),
    }
}

/// Stores the content and the trees of what a walk found.
pub async fn take_snapshot(
    cx: &Context,
    writer: &mut PackWriter<'_>,
    top: &Place,
    Walked { found, vanished, .. }: Walked,
    on_secrets: OnSecrets,
    mut cache: Option<&mut StatCache>,
) -> Result<Snapshot> {
    let scans = on_secrets != OnSecrets::DoNotLook;
    let recalled = match &mut cache {
        Some(cache) => recall(writer.packs(), cache, &found, scans).await?,
        None => alloc::vec![None; found.len()],
    };
    let unknown =
        found.iter().zip(&recalled).filter(|(found, known)| found.stat.kind == Kind::File && known.is_none());
    let unknown = Vec::from_iter(unknown.map(|(found, _)| found));
    let scanner = (scans && !unknown.is_empty()).then(|| Scanner::shared(cx));
    let mut taken = Intake { cx, top, writer: Some(writer), scanner }.take(&unknown).await?.into_iter();

    let (mut entries, mut secrets) = (Vec::with_capacity(found.len()), Secrets::default());
    let mut skipped =
        Vec::from_iter(vanished.into_iter().map(|path| Skipped { path, reason: SkipReason::Vanished }));
    for (Found { path, stat, .. }, recalled) in found.into_iter().zip(recalled) {
        let mut file = |size, Known { hash, findings }| {
            secrets.0.extend(
                findings
                    .filter(|findings| scans && findings.count > 0)
                    .map(|findings| (path.clone(), findings)),
            );
            Node::file(stat.mode, size, hash)
        };
        let node = match (stat.kind, recalled) {
            (Kind::Directory, _) => Ok(Node::directory(stat.mode)),
            (Kind::Symlink(target), _) => Ok(Node::symlink(target)),
            (Kind::Special, _) => Err(SkipReason::Special),
            (Kind::File, Some(known)) => Ok(file(stat.stamp.size, known)),
            (Kind::File, None) => taken.next().expect("each file is answered").map(|taken| {
                cache.iter_mut().for_each(|cache| cache.learn(&path, &taken.stamp, &taken.known));
                file(taken.stamp.size, taken.known)
            }),
        };
        match node {
            Ok(node) => entries.push(Entry { path, node }),
            Err(reason) => skipped.push(Skipped { path, reason }),
        }
    }
    let mut listing = Listing::new(entries);
    Ok(Snapshot { root: listing.write(writer).await?, listing, secrets, skipped })
}

/// What the cache knows of each file, where the packs still hold all of that content.
async fn recall(
    packs: &Packs,
    cache: &mut StatCache,
    found: &[Found],
    scans: bool,
) -> Result<Vec<Option<Known>>> {
    let is_usable = |known: &Known| (known.findings.is_some() || !scans) && packs.catalog().holds(known.hash);
    let recall = |found: &Found| cache.recall(&found.path, &found.stat.stamp, is_usable);
    let mut recalled = Vec::from_iter(found.iter().map(recall));
    let large =
        found.iter().zip(&recalled).filter(|(found, _)| found.stat.stamp.size > CHUNK_MAX_BYTES as u64);
    let incomplete =
        packs.incomplete(large.filter_map(|(_, known)| Some(known.as_ref()?.hash)).collect()).await?;
    for known in &mut recalled {
        known.take_if(|known| incomplete.contains(&known.hash));
    }
    Ok(recalled)
}
