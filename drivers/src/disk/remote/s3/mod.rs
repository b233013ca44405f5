//! A prefix of an S3 bucket as a remote.

mod helper;
mod patience;
mod profile;
mod refusal;
mod settings;
mod transport;

use std::{
    error::Error,
    iter,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use cairn_core::{
    RelPath,
    effect::{IoError, IoResult, Piece, Span, Stat},
};
use object_store::{
    GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, aws::AmazonS3, path::Path,
};
use tokio::{runtime::Runtime, sync::Semaphore};

pub use self::settings::{Variables, build};
use self::{patience::Outdated, refusal::Refusal};
use super::{IfTaken, Objects, stat};
use crate::{disk::Listing, locked};

const REQUESTS_AT_ONCE: usize = 16;

pub struct Bucket {
    name: String,
    prefix: String,
    connection: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    store: AmazonS3,
    prefix: Path,
    runtime: Runtime,
    room: Arc<Semaphore>,
}

impl Bucket {
    /// `address` is `bucket/prefix`.
    pub fn new(address: &str) -> Self {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        Self { name: name.into(), prefix: prefix.into(), connection: Mutex::default() }
    }

    fn connection(&self) -> Result<Arc<Connection>, Box<dyn Error>> {
        let mut connection = locked(&self.connection);
        if let Some(open) = &*connection {
            return Ok(open.clone());
        }
        let open = Arc::new(Connection {
            store: build(&self.name, &Variables::of_process())?,
            prefix: Path::parse(&self.prefix)?,
            runtime: tokio::runtime::Builder::new_multi_thread().enable_all().build()?,
            room: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
        });
        Ok(connection.insert(open).clone())
    }

    /// Runs a request for each item, side by side.
    fn each<I: Clone, T: Send + 'static, F>(
        &self,
        items: Vec<(&RelPath, I)>,
        request: impl Fn(AmazonS3, Path, I) -> F,
    ) -> Vec<IoResult<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let connection = match self.connection() {
            Ok(connection) => connection,
            Err(error) => return items.iter().map(|_| Err(IoError::Other(error.to_string()))).collect(),
        };
        let Connection { store, prefix, runtime, room } = &*connection;
        let start = |(path, item): (&RelPath, I)| {
            let path = prefix.parts().chain(Path::from(path.to_string()).parts()).collect();
            let (room, request) = (room.clone(), request(store.clone(), path, item));
            runtime.spawn(async move { (room.acquire().await.ok(), request.await).1 })
        };
        let finish = |(mut task, item): (_, (&RelPath, I))| loop {
            match runtime.block_on(task) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) if root_cause(&error).is::<Outdated>() => task = start(item.clone()),
                Ok(Err(error)) => return Err(self.explain(&error)),
                Err(_) => return Err(IoError::Cancelled),
            }
        };
        Vec::from_iter(items.iter().cloned().map(start)).into_iter().zip(items).map(finish).collect()
    }

    fn one<T: Send + 'static, F>(&self, path: &RelPath, request: impl Fn(AmazonS3, Path) -> F) -> IoResult<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.each(vec![(path, ())], |store, path, ()| request(store, path)).swap_remove(0)
    }

    fn explain(&self, error: &object_store::Error) -> IoError {
        tracing::info!("remote: {error}");
        let cause = root_cause(error);
        match error {
            _ if cause.is::<Refusal>() => {
                // A server that lives for days then reads the files again, in which the person has mended it.
                locked(&self.connection).take();
                IoError::Other(cause.to_string())
            }
            object_store::Error::NotFound { .. } => IoError::NotFound,
            object_store::Error::AlreadyExists { .. } => IoError::AlreadyExists,
            _ => IoError::Other(format!(
                "the remote failed ({cause}); when it is back, run the command again and it goes on from here"
            )),
        }
    }
}

fn root_cause(error: &object_store::Error) -> &(dyn Error + 'static) {
    iter::successors(Some(error as &dyn Error), |error| (*error).source()).last().unwrap_or(error)
}

fn stat_of(object: &ObjectMeta) -> Stat {
    stat(object.size, object.last_modified.timestamp_nanos_opt().unwrap_or_default())
}

impl Objects for Bucket {
    fn names(&self, directory: &RelPath) -> IoResult<Vec<Vec<u8>>> {
        Ok(self.list(directory)?.into_iter().map(|(name, _)| name).collect())
    }

    fn list(&self, directory: &RelPath) -> IoResult<Listing> {
        let listed =
            self.one(directory, |store, path| async move { store.list_with_delimiter(Some(&path)).await })?;
        Ok(listed
            .objects
            .iter()
            .filter_map(|object| Some((object.location.filename()?.into(), stat_of(object))))
            .collect())
    }

    fn inspect(&self, path: &RelPath) -> IoResult<Stat> {
        self.one(path, |store, path| async move { store.head(&path).await.map(|object| stat_of(&object)) })
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        let ranges = spans
            .iter()
            .map(|span| (&span.place.path, span.offset..span.offset.saturating_add(span.length as u64)));
        self.each(ranges.collect(), |store, path, range| async move {
            match store
                .get_opts(&path, GetOptions { range: Some(range.clone().into()), ..GetOptions::default() })
                .await
            {
                Ok(object) => Ok(Piece { stamp: stat_of(&object.meta).stamp, bytes: object.bytes().await? }),
                Err(error @ object_store::Error::NotFound { .. }) => Err(error),
                // Object storage refuses a range that starts at the end, where a disk reads nothing.
                Err(error) => match store.head(&path).await {
                    Ok(object) if object.size <= range.start => {
                        Ok(Piece { stamp: stat_of(&object).stamp, bytes: Bytes::new() })
                    }
                    _ => Err(error),
                },
            }
        })
    }

    fn put(&self, path: &RelPath, pieces: &[Bytes], taken: IfTaken) -> IoResult<()> {
        self.one(path, |store, path| {
            let payload = PutPayload::from_iter(pieces.iter().cloned());
            async move {
                if taken == IfTaken::Fail {
                    match store.put_opts(&path, payload.clone(), PutMode::Create.into()).await {
                        // Not every server has conditional writes.
                        Err(error) if lacks_conditions(&error) => {}
                        created => return created.map(drop),
                    }
                }
                store.put(&path, payload).await.map(drop)
            }
        })
    }

    fn remove(&self, path: &RelPath) -> IoResult<()> {
        match self.one(path, |store, path| async move { store.delete(&path).await }) {
            Err(IoError::NotFound) => Ok(()),
            removed => removed,
        }
    }
}

fn lacks_conditions(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotImplemented { .. })
        || error.to_string().contains("501 Not Implemented")
}
