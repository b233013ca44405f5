//! Full-text indexes, on tantivy: in a directory each, or in memory for replay.

mod reading;
mod schema;
mod searching;
mod writing;

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    hash::{DefaultHasher, Hash, Hasher},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use cairn_core::effect::{IndexName, Inventory, IoError, IoResult, Passage, Scores};
use tantivy::{
    Index, ReloadPolicy, Searcher, TantivyError,
    directory::{
        MmapDirectory,
        error::{LockError, OpenWriteError},
    },
};

use crate::{disk::io_error, locked};

/// Each method answers the [`Request`](cairn_core::effect::Request) of the same meaning.
pub trait Indexes: Send + Sync {
    fn list(&self, index: &IndexName, unless: Option<u64>) -> IoResult<Option<Inventory>>;
    fn open(&self, index: &IndexName) -> IoResult<Arc<dyn IndexWriter>>;
    fn erase(&self, prefix: &IndexName) -> IoResult<()>;
    fn score(
        &self,
        index: &IndexName,
        terms: &[(String, f32)],
        among: &[u64],
        limit: usize,
    ) -> IoResult<Scores>;
}

pub trait IndexWriter: Send + Sync {
    fn add(&self, passages: Vec<Passage>) -> IoResult<()>;
    fn commit(&self, remove: &[u64], scrubs: bool) -> IoResult<()>;
}

enum Home {
    Directory { path: PathBuf, threads: usize },
    Memory(Mutex<BTreeMap<IndexName, Index>>),
}

pub struct Tantivy {
    home: Home,
    /// The last version of each index whose checksums were found sound.
    checked: Mutex<BTreeMap<IndexName, (u64, Searcher)>>,
}

/// A damaged file can make tantivy panic. Its errors hold paths, so only the log gets them whole.
fn guarded<T>(work: impl FnOnce() -> tantivy::Result<T>) -> IoResult<T> {
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error,
        Err(_) => TantivyError::Poisoned,
    };
    tracing::info!("search index: {error}");
    Err(match error {
        TantivyError::IoError(error)
        | TantivyError::LockFailure(LockError::IoError(error), _)
        | TantivyError::OpenWriteError(OpenWriteError::IoError { io_error: error, .. })
            if error.raw_os_error().is_some() =>
        {
            io_error(error.kind().into())
        }
        _ => IoError::Other("it is damaged, or cannot be written".into()),
    })
}

impl Tantivy {
    pub fn in_directory(path: PathBuf, threads: usize) -> Self {
        Self { home: Home::Directory { path, threads }, checked: Mutex::default() }
    }

    pub fn in_memory() -> Self {
        Self { home: Home::Memory(Mutex::default()), checked: Mutex::default() }
    }

    fn existing(&self, name: &IndexName) -> tantivy::Result<Option<Index>> {
        match &self.home {
            Home::Memory(indexes) => Ok(locked(indexes).get(name).cloned()),
            Home::Directory { path, .. } if path.join(&name.0).try_exists()? => {
                Index::open(reading::Readable(MmapDirectory::open(path.join(&name.0))?)).map(Some)
            }
            Home::Directory { .. } => Ok(None),
        }
    }

    /// It covers the files' sizes and times, so a file that is cut is never read through its old mapping.
    fn version(&self, name: &IndexName, index: &Index) -> tantivy::Result<u64> {
        let (mut hasher, meta) = (DefaultHasher::new(), index.load_metas()?);
        let mut files = Vec::from_iter(meta.list_segment_files());
        files.sort();
        for file in files {
            if let Home::Directory { path, .. } = &self.home {
                fs::metadata(path.join(&name.0).join(&file))
                    .map(|stat| (stat.len(), stat.modified().ok()))
                    .ok()
                    .hash(&mut hasher);
            }
            file.hash(&mut hasher);
        }
        Ok(hasher.finish())
    }

    fn searcher(&self, name: &IndexName) -> tantivy::Result<Option<(u64, Searcher)>> {
        let Some(index) = self.existing(name)? else { return Ok(None) };
        let version = self.version(name, &index)?;
        if let Some(known) = locked(&self.checked).get(name).filter(|(checked, _)| *checked == version) {
            return Ok(Some(known.clone()));
        }
        // The checksums are read through mappings of their own, which end before the search's begin.
        if index.schema() != schema::schema() || !index.validate_checksum()?.is_empty() {
            return Err(TantivyError::InternalError("a checksum is wrong".into()));
        }
        let searcher = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher();
        locked(&self.checked).insert(name.clone(), (version, searcher.clone()));
        Ok(Some((version, searcher)))
    }
}

impl Indexes for Tantivy {
    fn list(&self, index: &IndexName, unless: Option<u64>) -> IoResult<Option<Inventory>> {
        guarded(|| match self.searcher(index)? {
            None => Ok((unless != Some(0)).then(Inventory::default)),
            Some((version, _)) if Some(version) == unless => Ok(None),
            Some((version, searcher)) => {
                Ok(Some(Inventory { version, extents: searching::extents(&searcher)? }))
            }
        })
    }

    fn open(&self, name: &IndexName) -> IoResult<Arc<dyn IndexWriter>> {
        guarded(|| {
            let (index, threads) = match &self.home {
                Home::Memory(indexes) => {
                    let create = || Index::create_in_ram(schema::schema());
                    (locked(indexes).entry(name.clone()).or_insert_with(create).clone(), 1)
                }
                Home::Directory { path, threads } => {
                    let path = path.join(&name.0);
                    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
                    (Index::open_or_create(MmapDirectory::open(path)?, schema::schema())?, *threads)
                }
            };
            Ok(Arc::new(writing::Writer::new(&index, threads)?) as Arc<dyn IndexWriter>)
        })
    }

    fn erase(&self, prefix: &IndexName) -> IoResult<()> {
        locked(&self.checked).retain(|name, _| !name.0.starts_with(&prefix.0));
        let path = match &self.home {
            Home::Directory { path, .. } => path,
            Home::Memory(indexes) => {
                locked(indexes).retain(|name, _| !name.0.starts_with(&prefix.0));
                return Ok(());
            }
        };
        let erase = |entry: std::io::Result<fs::DirEntry>| match entry? {
            entry if !entry.file_name().as_encoded_bytes().starts_with(prefix.0.as_bytes()) => Ok(()),
            entry if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path()),
            entry => fs::remove_file(entry.path()),
        };
        match fs::read_dir(path).and_then(|mut entries| entries.try_for_each(erase)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error(error)),
            _ => Ok(()),
        }
    }

    fn score(
        &self,
        index: &IndexName,
        terms: &[(String, f32)],
        among: &[u64],
        limit: usize,
    ) -> IoResult<Scores> {
        guarded(|| {
            self.searcher(index)?.map_or(Ok(Scores::default()), |(_, searcher)| {
                searching::score(&searcher, terms, among, limit)
            })
        })
    }
}
