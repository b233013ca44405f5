//! Where packs lie: in the store, or on a remote, which may be encrypted. Its users see only plain bytes.

mod cache;
mod cipher;

use alloc::{rc::Rc, vec::Vec};

use bytes::Bytes;

pub use self::{cache::SpanCache, cipher::Cipher};
use crate::engine::{
    effect::{Base, Change, IoResult, Piece, Place, Span, ask, only},
    hash::Hash,
    task::{Context, Pending, Window},
};

/// Requests to a remote that one operation keeps in flight.
pub const REQUESTS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Storage {
    pub cx: Context,
    pub base: Base,
    pub cipher: Option<Cipher>,
    pub cache: Option<Rc<SpanCache>>,
}

impl Storage {
    pub fn local(cx: &Context) -> Self {
        Self { cx: cx.clone(), base: Base::Store, cipher: None, cache: None }
    }

    /// For bulk copies, which would only push out what is worth keeping.
    pub fn uncached(&self) -> Self {
        Self { cache: None, ..self.clone() }
    }

    pub fn place(&self, name: &str) -> Place {
        Place::at(self.base).child(name)
    }

    pub fn plain_size(&self, listed_size: u64) -> u64 {
        if self.cipher.is_some() { Cipher::plain_size(listed_size) } else { listed_size }
    }

    /// What was tampered with comes as no bytes, which every job takes for damage.
    pub fn work<T: Send + 'static>(
        &self,
        spans: Vec<Span>,
        job: impl FnOnce(Vec<IoResult<Piece>>) -> T + Send + 'static,
    ) -> Pending<T> {
        let Some(cipher) = self.cipher.clone() else { return self.cx.work(spans, job) };
        let chunks = spans.iter().map(Cipher::chunks_around).collect();
        self.cx.work(chunks, move |pieces| job(decrypt(&cipher, &spans, pieces)))
    }

    pub fn read(&self, spans: Vec<Span>) -> Pending<Vec<IoResult<Piece>>> {
        if self.cipher.is_some() {
            self.work(spans, |pieces| pieces)
        } else {
            self.cx.ask(ask::Read { spans })
        }
    }

    /// Starts to read a span through the cache.
    pub fn load(&self, span: Span) -> Loading {
        let file = self.cache.as_ref().and_then(|cache| cache.file_of(&span));
        let pending = match &file {
            Some(file) => self.cx.ask(ask::Read { spans: Vec::from([file.span(0, span.length)]) }),
            None => self.read(Vec::from([span.clone()])),
        };
        Loading { storage: self.clone(), span, is_cached: file.is_some(), pending }
    }

    /// Loads each span, which must have this hash.
    pub async fn load_each(&self, wanted: Vec<(Span, Hash)>) -> Vec<IoResult<Option<Bytes>>> {
        let mut loaded = Vec::new();
        for batch in wanted.chunks(4 * REQUESTS_AT_ONCE) {
            for (loading, hash) in
                Vec::from_iter(batch.iter().map(|(span, hash)| (self.load(span.clone()), hash)))
            {
                loaded.push(loading.finish(|bytes| Hash::of(bytes) == *hash).await);
            }
        }
        loaded
    }

    pub async fn keep(&self, span: &Span, bytes: Bytes) {
        if let Some(cache) = &self.cache {
            cache.keep(&self.cx, span, bytes).await;
        }
    }

    /// The change that puts an object on the remote.
    pub async fn prepare_put(&self, place: Place, pieces: Vec<Bytes>) -> IoResult<Change> {
        let pieces = match self.cipher.clone() {
            Some(cipher) => {
                let place = place.clone();
                Vec::from([self.cx.compute(move || cipher.seal(&place, &pieces.concat())).await?])
            }
            None => pieces,
        };
        Ok(Change::Put { place, pieces })
    }

    /// In any order.
    pub async fn remove(&self, places: Vec<Place>) -> IoResult<()> {
        let (mut window, total) = (Window::of_width(REQUESTS_AT_ONCE), places.len() as u64);
        for (done, place) in (0..).zip(places) {
            self.cx.progress("removing", done, total);
            window.admit((), self.cx.apply([Change::Remove { place }])).await?;
        }
        window.finish().await
    }
}

pub struct Loading {
    storage: Storage,
    span: Span,
    is_cached: bool,
    pending: Pending<Vec<IoResult<Piece>>>,
}

impl Loading {
    /// `None` if the remote's bytes are not sound.
    pub async fn finish(self, is_sound: impl Fn(&[u8]) -> bool) -> IoResult<Option<Bytes>> {
        let Self { storage, span, is_cached, pending } = self;
        let fetched = match only(pending.await?) {
            Ok(piece) if is_cached && is_sound(&piece.bytes) => return Ok(Some(piece.bytes)),
            _ if is_cached => only(storage.read(Vec::from([span.clone()])).await?)?,
            fetched => fetched?,
        };
        if !is_sound(&fetched.bytes) {
            return Ok(None);
        }
        storage.keep(&span, fetched.bytes.clone()).await;
        Ok(Some(fetched.bytes))
    }
}

fn decrypt(cipher: &Cipher, spans: &[Span], pieces: Vec<IoResult<Piece>>) -> Vec<IoResult<Piece>> {
    let open = |(span, piece): (&Span, IoResult<Piece>)| {
        piece.map(|piece| Piece { bytes: cipher.open(span, &piece).unwrap_or_default(), ..piece })
    };
    spans.iter().zip(pieces).map(open).collect()
}
