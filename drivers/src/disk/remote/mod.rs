//! Object storage as one more base, beside those of another disk.

mod transport;

use std::{env, error::Error, path::Path as LocalPath, sync::Arc, time::Duration};

use cairn_core::effect::{
    Base, Change, Details, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stamp, Stat, Stopped,
};
use object_store::{
    ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    path::Path,
};
use tokio::{runtime::Runtime, sync::Semaphore};

use self::transport::{Connector, Untrusted};
use super::{Disk, Listing, LockGuard, apply_each, places_of};

const REQUESTS_AT_ONCE: usize = 16;

/// Any one of these tells the client where its credentials are. With none it would probe for a cloud's metadata service.
const CREDENTIALS: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
];

pub struct WithRemote {
    local: Arc<dyn Disk>,
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    runtime: Runtime,
    room: Arc<Semaphore>,
}

impl WithRemote {
    /// `address` is `s3://bucket/prefix`, or an absolute directory.
    pub fn new(local: Arc<dyn Disk>, address: &str) -> Result<Self, Box<dyn Error>> {
        let (store, prefix): (Arc<dyn ObjectStore>, _) = match address.strip_prefix("s3://") {
            Some(rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                (Arc::new(s3(bucket)?), Path::parse(prefix)?)
            }
            None => (
                Arc::new(LocalFileSystem::new().with_fsync(true)),
                Path::from_absolute_path(LocalPath::new(address))?,
            ),
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        Ok(Self { local, store, prefix, runtime, room: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)) })
    }

    fn path(&self, place: &Place) -> Path {
        self.prefix.parts().chain(Path::from(place.path.to_string()).parts()).collect()
    }

    /// Runs a request for each item, side by side.
    fn each<T: Send + 'static, F>(&self, requests: impl Iterator<Item = F>) -> Vec<IoResult<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let start = |request: F| {
            let room = self.room.clone();
            self.runtime
                .spawn(async move { (room.acquire().await.ok(), request.await).1.map_err(remote_error) })
        };
        Vec::from_iter(requests.map(start))
            .into_iter()
            .map(|task| self.runtime.block_on(task).unwrap_or(Err(IoError::Cancelled)))
            .collect()
    }
}

fn s3(bucket: &str) -> Result<impl ObjectStore, Box<dyn Error>> {
    if !CREDENTIALS.iter().any(|name| env::var_os(name).is_some()) {
        return Err("S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
    }
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let is_plain_http = builder
        .get_config_value(&AmazonS3ConfigKey::Endpoint)
        .is_some_and(|endpoint| endpoint.starts_with("http://"));
    let options = ClientOptions::new().with_allow_http(is_plain_http).with_timeout(Duration::from_secs(300));
    Ok(builder
        .with_client_options(options)
        .with_http_connector(Connector)
        .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() })
        .build()?)
}

fn remote_error(error: object_store::Error) -> IoError {
    tracing::info!("remote: {error}");
    let text = error.to_string();
    let cause =
        std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last().unwrap_or(&error);
    IoError::Other(match error {
        _ if cause.is::<Untrusted>() => cause.to_string(),
        _ if text.contains("NoSuchBucket") => "the bucket does not exist; create it, or check the remote's address".into(),
        object_store::Error::NotFound { .. } => return IoError::NotFound,
        _ if text.contains("403 Forbidden") || text.contains("401 Unauthorized") => {
            "the remote refuses these credentials; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION".into()
        }
        _ => format!("the remote failed ({cause}); when it is back, run the command again and it goes on from here"),
    })
}

fn stamp(size: u64) -> Stamp {
    Stamp { size, ..Stamp::default() }
}

fn stat(size: u64) -> Stat {
    Stat { kind: Kind::File, mode: 0o600, stamp: stamp(size) }
}

/// A batch is for one base throughout.
fn is_remote<'a>(mut places: impl Iterator<Item = &'a Place>) -> bool {
    places.next().is_some_and(|place| place.base == Base::Remote)
}

impl Disk for WithRemote {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        if !is_remote(directories.iter()) {
            return self.local.names(directories);
        }
        let names = |listing: Listing| listing.into_iter().map(|(name, _)| name).collect();
        self.list(directories).into_iter().map(|listing| listing.map(names)).collect()
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        if !is_remote(directories.iter()) {
            return self.local.list(directories);
        }
        self.each(directories.iter().map(|place| {
            let (store, path) = (self.store.clone(), self.path(place));
            async move {
                let objects = store.list_with_delimiter(Some(&path)).await?.objects;
                Ok(objects
                    .iter()
                    .filter_map(|object| Some((object.location.filename()?.into(), stat(object.size))))
                    .collect())
            }
        }))
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        if !is_remote(places.iter()) {
            return self.local.inspect(places);
        }
        self.each(places.iter().map(|place| {
            let (store, path) = (self.store.clone(), self.path(place));
            async move { Ok(stat(store.head(&path).await?.size)) }
        }))
    }

    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        self.local.describe(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        if !is_remote(spans.iter().map(|span| &span.place)) {
            return self.local.read(spans);
        }
        self.each(spans.iter().map(|span| {
            let (store, path, range) =
                (self.store.clone(), self.path(&span.place), span.offset..span.offset + span.length as u64);
            async move {
                match store
                    .get_opts(
                        &path,
                        GetOptions { range: Some(range.clone().into()), ..GetOptions::default() },
                    )
                    .await
                {
                    Ok(object) => Ok(Piece { stamp: stamp(object.meta.size), bytes: object.bytes().await? }),
                    // Object storage refuses a range that starts at the end, where a disk reads nothing.
                    Err(error) => match store.head(&path).await {
                        Ok(object) if object.size <= range.start => {
                            Ok(Piece { stamp: stamp(object.size), bytes: Default::default() })
                        }
                        _ => Err(error),
                    },
                }
            }
        }))
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        if !is_remote(changes.iter().flat_map(places_of)) {
            return self.local.apply(changes);
        }
        apply_each(changes, |change| {
            let Change::Put { place, pieces } = change else { return Err(IoError::WrongKind) };
            self.runtime
                .block_on(self.store.put(&self.path(place), pieces.iter().cloned().collect()))
                .map(drop)
                .map_err(remote_error)
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.local.try_lock(place, mode)
    }
}
