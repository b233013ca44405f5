//! Reading an fcheap vault. Nothing is ever written to it.

mod archive;
mod manifest;

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use displaydoc::Display;
use serde::Serialize;

use self::manifest::Manifest;
use crate::{
    content::{
        Blob,
        view::{Codec, Reason},
    },
    engine::{
        effect::{IoError, Kind, Place},
        error::{Error, ErrorKind, wraps},
        hash::{Hash, HashFunction},
        path::{RelPath, spell},
        task::Context,
    },
    project, search,
    snapshot::{
        directory::{FileError, Located, Rules, Walk},
        save::{self, Options},
        tree::{Built, Cursor, Entry, Selection, TreeError},
    },
    stash::{BundleType, Record, StashError, StashId, custom, records, save::publish, vidtrace},
    store::{
        Writing,
        loose::absorb,
        pack::{PackWriter, Packs, Seek},
    },
};

#[derive(Debug, Display)]
pub enum ImportError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("its manifest is invalid: {0}")]
    Manifest(String),
    #[displaydoc("it has neither content/ nor an archive")]
    NoPayload,
    #[displaydoc("its archive cannot be read: {0}")]
    Archive(&'static str),
    #[displaydoc("its archive cannot be read: {0}")]
    Unpacking(Reason),
    #[displaydoc("{0:?} is not as its manifest has it")]
    Mismatch(RelPath),
    #[displaydoc("its files are not those that its manifest counts and hashes")]
    WrongContent,
}

wraps!(ImportError: Stash(StashError, IoError, Error, FileError, TreeError));

impl ImportError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Manifest(_)
            | Self::NoPayload
            | Self::Archive(_)
            | Self::Unpacking(_)
            | Self::Mismatch(_)
            | Self::WrongContent => ErrorKind::Invalid,
        }
    }
}

type Result<T> = core::result::Result<T, ImportError>;

#[derive(Debug, Default, Serialize)]
pub struct Imported {
    pub imported: Vec<StashId>,
    /// Imported before, whether or not they have been dropped since.
    pub present: Vec<StashId>,
    pub failed: Vec<Failure>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub id: String,
    pub error: String,
}

pub async fn import(cx: &Context, vault: &Located) -> Result<Imported> {
    let mut report = Imported::default();
    let entries =
        cx.list(&vault.place).await.map_err(|error| FileError::Unusable(vault.given.absolute(), error))?;
    for (done, (name, _)) in entries.iter().enumerate().filter(|(_, (_, stat))| stat.kind == Kind::Directory)
    {
        cx.progress("importing", done as u64, entries.len() as u64);
        match import_one(cx, &vault.place.child(name), spell(name), &mut report).await {
            Err(_) if cx.is_cancelled() => return Err(IoError::Cancelled.into()),
            Err(error) => report.failed.push(Failure { id: spell(name), error: error.to_string() }),
            Ok(()) => {}
        }
    }
    Ok(report)
}

async fn import_one(cx: &Context, directory: &Place, name: String, report: &mut Imported) -> Result<()> {
    let Some(manifest) = Manifest::read(cx, directory, &name).await? else { return Ok(()) };
    let id = StashId::try_from(name)?;
    let project = match manifest.source_directory() {
        Some(source) => project::owner_of(cx, &source).await?,
        None => project::home(cx).await?,
    };
    if records::read(cx, project, &id).await.is_ok() || cx.inspect(&id.tombstone(project)).await?.is_some() {
        report.present.push(id);
        return Ok(());
    }
    let writing = Writing::begin(cx).await?;
    let store = async |writer: &mut PackWriter| store_payload(cx, writer, directory).await;
    let tree = PackWriter::run(&Packs::open(cx).await?, &writing, store).await?.value;
    let packs = Packs::open(cx).await?;
    let mut files = Cursor::new(&packs, tree.root, Selection::default(), u64::MAX).collect().await?;
    files.retain(|entry| !entry.node.is_directory());
    manifest.check(&files, &sha256_of_files(&packs, &files).await?)?;
    let mut record = Record { project, ..manifest.into_record(id, &tree)? };
    record.note_arrival(cx).await?;
    record.bundle_type =
        if vidtrace::is_bundle(&tree.top) { BundleType::Vidtrace } else { BundleType::Generic };
    publish(cx, &writing, &record).await?;
    drop((packs, writing));
    report.imported.push(record.id.clone());
    reindex(cx, &record, report).await;
    Ok(())
}

/// The stash is there either way, and the next search would index it.
async fn reindex(cx: &Context, record: &Record, report: &mut Imported) {
    if record.custom.contains_key(custom::INDEXED)
        && record.is_indexed()
        && let Err(error) = search::analyze(cx, record).await
    {
        report.failed.push(Failure {
            id: record.id.to_string(),
            error: alloc::format!("imported, but not indexed: {error}"),
        });
    }
}

async fn store_payload(cx: &Context, writer: &mut PackWriter<'_>, directory: &Place) -> Result<Built> {
    let loose = directory.child("content");
    if cx.inspect(&loose).await?.is_some_and(|stat| stat.kind == Kind::Directory) {
        let walk = Walk::new(cx, loose, &Rules::default());
        return Ok(save::take(writer, walk, Options::default()).await?.tree);
    }
    for (name, codec) in
        [("content.tar.zst", Codec::Zstd), ("content.tar.gz", Codec::Gzip), ("content.tar", Codec::Copy)]
    {
        let file = directory.child(name);
        if cx.inspect(&file).await?.is_some() {
            return match Blob::of_log(cx, file, None).await {
                // The hash would mean nothing to the person.
                Err(Error::Unreadable(_, cause)) => Err(cause.into()),
                opened => archive::store(writer, &opened?, codec).await,
            };
        }
    }
    Err(ImportError::NoPayload)
}

/// fcheap's hash of each file, from what was really stored.
async fn sha256_of_files(packs: &Packs, entries: &[Entry]) -> Result<BTreeMap<RelPath, Hash>> {
    let (mut hashes, mut files) = (BTreeMap::new(), Vec::new());
    for entry in entries {
        match &entry.node.kind {
            Kind::Symlink(target) => {
                let hash = HashFunction::Sha256.hash(&[b"symlink:", &target[..]].concat());
                hashes.insert(entry.path.clone(), hash);
            }
            _ => files.push(entry.node.wanted(&entry.path)),
        }
    }
    let mut batches = packs.batches(files);
    while let Some(batch) = batches.next().await? {
        for (path, hash, content) in batch.0 {
            let mut reader = Blob::packed(packs, hash, content).reader(Seek::Byte(0)).await?;
            let mut hasher = HashFunction::Sha256.hasher();
            while let Some(bytes) = reader.next().await? {
                hasher = absorb(&packs.cx, hasher, bytes).await?;
            }
            hashes.insert(path.clone(), hasher.finish());
        }
    }
    Ok(hashes)
}
