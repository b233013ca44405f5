//! Saving a directory: walk it, read what is new into packs, then write the record.

use alloc::{format, string::String, vec::Vec};

use serde::Serialize;

use super::{
    BundleType, Record, Result, StashError, StashId, When, catalogue::Catalogue, custom,
    record::check_labels, source::Source, vidtrace,
};
use crate::{
    engine::{
        effect::{Change, IoResult, Kind, Place},
        error, json,
        page::Page,
        path::{RelPath, spell},
        task::Context,
    },
    project,
    snapshot::{
        TreeKind,
        directory::{FileError, Located, Rules, StatCache, Walk},
        save::{self, Options, Stored, walk_file},
    },
    store::{
        Writing,
        pack::{PackWriter, Packs, Written},
    },
};

/// Of the message that refuses a save.
const LISTED_SECRETS_BYTES: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnSecrets {
    Warn,
    Fail,
    DoNotLook,
}

pub struct Save {
    /// For a stream, the directory where the command runs.
    pub source: Located,
    /// The file that a stream was written to.
    pub stream: Option<Place>,
    pub rules: Rules,
    pub on_secrets: OnSecrets,
    /// Whether files are read even if their stamps have not changed.
    pub rehashes: bool,
    pub labels: Labels,
    pub ttl: Option<String>,
    /// How many of the files to list.
    pub listed_files: usize,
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
    pub snapshot: Stored,
    pub stored_bytes: u64,
}

impl Save {
    pub async fn run(self, cx: &Context) -> Result<Saved> {
        let Self { source, stream, rules, on_secrets, rehashes, labels, ttl, listed_files } = self;
        check_labels(&labels)?;
        let now = cx.now().await?;
        let expires_at = ttl.map_or(Ok(None), |ttl| When::expiry(&ttl, now, now))?;
        let (walk, kind, mut cache) = match &stream {
            Some(file) => (walk_file(cx, file).await?, TreeKind::File, None),
            None => {
                let cache = StatCache::open(cx, &source.real, &rules).await?;
                let (walk, kind) = walk(cx, &source, &rules).await?;
                (walk, kind, Some(if rehashes { cache.emptied() } else { cache }.for_update()))
            }
        };
        let project = project::owner_of(cx, &source.real).await?;
        let origin = Source::of(cx, &source).await?;
        let writing = Writing::begin(cx).await?;
        let packs = Packs::open(cx).await?;
        let scans = on_secrets != OnSecrets::DoNotLook;
        let written = PackWriter::run(&packs, &writing, async |writer| {
            let snapshot =
                save::take(writer, walk, Options { scans, listed_files, cache: cache.as_mut() }).await?;
            if on_secrets == OnSecrets::Fail && snapshot.secrets.count() > 0 {
                let room = (cx.page_bytes() / 32).min(LISTED_SECRETS_BYTES);
                let listed = json::to_string(&Page::of(room).cut(snapshot.secrets.listed()));
                return Err(StashError::Secrets { count: snapshot.secrets.count(), listed });
            }
            Ok(snapshot)
        });
        let written = written.await;
        match (cache, &written) {
            (Some(cache), Ok(written)) => cache.store(written.value.tree.root).await,
            (Some(mut cache), Err(_)) => cache.abandon().await,
            (None, _) => {}
        }
        let Written { value: snapshot, stored_bytes, .. } = written?;

        let path = stream.as_ref().map_or(&source.given, |file| &file.path);
        let label = if labels.name.is_empty() { spell(path.name()) } else { labels.name.clone() };
        let mut record = Record {
            name: labels.name,
            source_path: stream.is_none().then_some(source.given),
            tool: labels.tool,
            tags: labels.tags,
            expires_at,
            custom: labels.source.map(|source| (custom::SOURCE.into(), source)).into_iter().collect(),
            kind,
            source: Some(origin),
            project,
            rules: Rules { met: snapshot.rules.clone(), ..rules },
            skipped: snapshot.skipped.iter().map(|skipped| skipped.path.clone()).collect(),
            ..Record::new(StashId::new(&label, now, &cx.random_for(b"stash")), now, &snapshot.tree)
        };
        if scans {
            record.note_scan(&snapshot.secrets);
        }
        if vidtrace::is_bundle(&snapshot.tree.top) {
            record.bundle_type = BundleType::Vidtrace;
            record.custom.extend(vidtrace::describe(&Packs::open(cx).await?, &snapshot.tree.top).await?);
        }
        publish_from(cx, &writing, &mut record, &source.real).await?;
        Ok(Saved { record, snapshot, stored_bytes })
    }
}

/// Writes a new stash's record. If that fails at its last step, the record is taken back.
pub async fn publish(cx: &Context, writing: &Writing, record: &Record) -> IoResult<()> {
    let mut catalogue = Catalogue::lock(cx, record.project).await?;
    let written = catalogue.add(writing, record).await;
    if written.is_err() {
        let _ = cx.shielded().apply([Change::Remove { place: record.file() }]).await;
    }
    written
}

async fn walk(cx: &Context, source: &Located, rules: &Rules) -> Result<(Walk<'static>, TreeKind)> {
    let stat = source.existing()?.clone();
    match stat.kind {
        Kind::Directory => {
            cx.progress("listing", 0, 0);
            Ok((
                Walk::new(cx, source.place.clone(), rules).tolerant().seeing_as_git(source).await?,
                TreeKind::Directory,
            ))
        }
        Kind::File => Ok((walk_file(cx, &source.place).await?, TreeKind::File)),
        Kind::Symlink(_) | Kind::Special => Err(FileError::Special(format!("/{}", source.given)).into()),
    }
}

/// The same for one that was made of `source`, which may have become a project meanwhile.
pub async fn publish_from(
    cx: &Context,
    writing: &Writing,
    record: &mut Record,
    source: &RelPath,
) -> error::Result<()> {
    let mut _registry = None;
    if record.project.is_shared() {
        (record.project, _registry) = project::final_owner_of(cx, source).await?;
    }
    Ok(publish(cx, writing, record).await?)
}
