//! The cache of vectors, by content and model: small immutable files, mirrored in memory.

use alloc::{collections::BTreeMap, format, rc::Rc, string::String, sync::Arc, vec::Vec};
use core::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::{
    Result, SearchError,
    deadline::Deadline,
    embed::{self, Prefixes},
    fulltext::{WriteLock, rank},
};
use crate::{
    engine::{
        effect::{Change, Extent, IoError, IoResult},
        hash::Hash,
        json,
        settings::Embedder,
        task::Context,
    },
    stash::scan::texts_hold_secret,
    store::{self, layout, sealed},
};

const KIND: &str = "cairn vectors 1";
const CODE_PREFIX: &str = "code-";

const PASSAGES_PER_REQUEST: usize = 8;

/// Scaled so that its largest component is ±127: a quarter of the size, and the same ranking.
#[derive(Debug, Serialize, Deserialize)]
pub struct Vector {
    components: Vec<i8>,
    squared_length: i32,
}

impl Vector {
    fn new(exact: &[f32]) -> Self {
        let largest = exact.iter().fold(f32::MIN_POSITIVE, |largest, component| largest.max(component.abs()));
        let components =
            Vec::from_iter(exact.iter().map(|component| (component / largest * 127.0).round() as i8));
        Self { squared_length: dot(&components, &components), components }
    }

    /// One for each piece of a passage. Its cosine with a query is the mean of the piece's own and that of the whole
    /// passage, so that neither a few stray words nor sheer length win.
    fn of_pieces(pieces: Vec<(Vec<f32>, usize)>) -> Vec<Self> {
        if let [(only, _)] = &pieces[..] {
            return Vec::from([Self::new(only)]);
        }
        let pieces = Vec::from_iter(pieces.into_iter().map(|(vector, bytes)| (unit(vector), bytes as f32)));
        let mut whole = alloc::vec![0.0; pieces.first().map_or(0, |(vector, _)| vector.len())];
        for (vector, bytes) in &pieces {
            for (sum, component) in whole.iter_mut().zip(vector) {
                *sum += bytes * component;
            }
        }
        let whole = unit(whole);
        let blend = |(vector, _): &(Vec<f32>, f32)| {
            let mean = Vec::from_iter(vector.iter().zip(&whole).map(|(own, all)| own.midpoint(*all)));
            // The mean is shorter than 1, and must not be scaled up again.
            let blended = Self::new(&mean);
            Self { squared_length: (blended.squared_length as f32 / length(&mean).powi(2)) as i32, ..blended }
        };
        pieces.iter().map(blend).collect()
    }

    /// `None` if the two are not from one model.
    fn cosine(&self, other: &Self) -> Option<f32> {
        let lengths = (self.squared_length as f32 * other.squared_length as f32).sqrt().max(1.0);
        (self.components.len() == other.components.len())
            .then(|| dot(&self.components, &other.components) as f32 / lengths)
    }
}

fn length(vector: &[f32]) -> f32 {
    vector.iter().map(|component| component * component).sum::<f32>().sqrt().max(f32::MIN_POSITIVE)
}

fn unit(vector: Vec<f32>) -> Vec<f32> {
    let length = length(&vector);
    vector.into_iter().map(|component| component / length).collect()
}

fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (a, b)| sum.wrapping_add(i32::from(*a) * i32::from(*b)))
}

type Segment = Vec<(Extent, Vec<Vector>)>;

#[derive(Default)]
struct Mirror {
    segments: BTreeMap<Vec<u8>, Arc<Segment>>,
    /// How many vectors each passage has.
    held: BTreeMap<Extent, usize>,
}

impl Mirror {
    fn insert(&mut self, name: Vec<u8>, segment: Arc<Segment>) {
        self.held.extend(segment.iter().map(|(extent, vectors)| (*extent, vectors.len())));
        self.segments.insert(name, segment);
    }
}

#[derive(Default)]
pub struct VectorMirrors(RefCell<BTreeMap<String, Rc<RefCell<Mirror>>>>);

/// The vectors of one model: the files whose names have one prefix.
pub struct Vectors {
    cx: Context,
    prefix: String,
    mirror: Rc<RefCell<Mirror>>,
    /// For each passage of which the embedder has just refused a part, why.
    refusals: RefCell<Vec<IoError>>,
}

async fn load(cx: &Context, name: &[u8]) -> IoResult<Option<Segment>> {
    Ok(cx
        .read_file(&layout::vectors().child(name), usize::MAX)
        .await?
        .and_then(|bytes| sealed::unseal(KIND, &bytes)))
}

/// Vectors that were made in another way are not used. Those of a paid model stay in use while they can.
fn method(embedder: &Embedder) -> String {
    let (provider, model) = match embedder {
        Embedder::Local { model } => ("local, by tokens", model),
        Embedder::Ollama { model, .. } => ("ollama, whole", model),
        Embedder::OpenAi { model, .. } => ("openai", model),
    };
    json::to_string(&(provider, model)) + Prefixes::of(embedder).document
}

impl Vectors {
    pub async fn of_stashes(cx: &Context) -> Result<Self> {
        Self::open(cx, "").await
    }

    pub async fn of_codebases(cx: &Context) -> Result<Self> {
        Self::open(cx, CODE_PREFIX).await
    }

    async fn open(cx: &Context, kind: &str) -> Result<Self> {
        let prefix = format!("{kind}{}-", Hash::of(method(embed::configured(cx)?).as_bytes()));
        let mirror = cx.caches().vectors.0.borrow_mut().entry(prefix.clone()).or_default().clone();
        let mut names = cx.names(&layout::vectors()).await?;
        names.retain(|name| name.starts_with(prefix.as_bytes()));
        if mirror.borrow().segments.keys().any(|name| names.binary_search(name).is_err()) {
            mirror.take();
        }
        for name in names {
            if !mirror.borrow().segments.contains_key(&name)
                && let Some(segment) = load(cx, &name).await?
            {
                mirror.borrow_mut().insert(name, Arc::new(segment));
            }
        }
        Ok(Self { cx: cx.clone(), prefix, mirror, refusals: RefCell::default() })
    }

    /// Whether the embedder has been given it.
    pub fn holds(&self, extent: Extent) -> bool {
        self.mirror.borrow().held.contains_key(&extent)
    }

    pub fn has_vector(&self, extent: Extent) -> bool {
        self.mirror.borrow().held.get(&extent).is_some_and(|count| *count > 0)
    }

    /// What `fill` has had to leave out.
    pub fn warning(&self) -> Option<String> {
        let refusals = self.refusals.borrow();
        let (count, why) = (refusals.len(), refusals.first()?);
        Some(format!(
            "The embedder refused part of {count} of the passages, which only keywords will find: {why}."
        ))
    }

    /// Embeds passages until the deadline, and keeps what it has got even if it then fails.
    pub async fn fill(&self, passages: Vec<(Extent, String)>, deadline: &Deadline) -> Result<()> {
        let (cx, mut segment) = (&self.cx, Segment::new());
        let filled = async {
            for batch in passages.chunks(PASSAGES_PER_REQUEST) {
                // What is sent may differ from the file that was scanned, as when it comes out of JSON.
                let texts = batch.iter().map(|(_, text)| text.clone().into());
                if embed::is_guarded(cx) && texts_hold_secret(cx, texts.collect()).await? {
                    return Err(SearchError::Guarded);
                }
                let texts = Vec::from_iter(batch.iter().map(|(_, text)| text.as_str()));
                for ((extent, _), embedded) in batch.iter().zip(embed::embed_passages(cx, &texts).await?) {
                    segment.push((*extent, Vector::of_pieces(embedded.vectors)));
                    self.refusals.borrow_mut().extend(embedded.refusal);
                }
                if deadline.has_passed(cx).await? {
                    break;
                }
            }
            Ok(())
        };
        let outcome = filled.await;
        if !segment.is_empty() {
            let name = format!("{}{}", self.prefix, cx.random_name());
            store::write_cache(
                &cx.shielded(),
                layout::vectors().child(&name),
                sealed::seal(KIND, &segment).into(),
            )
            .await;
            self.mirror.borrow_mut().insert(name.into(), Arc::new(segment));
        }
        outcome
    }

    /// The passages nearest to `query`, best first, of the documents in the ascending `among`.
    pub async fn nearest(&self, query: &str, among: Arc<[u64]>, limit: usize) -> Result<Vec<(Extent, f32)>> {
        let segments = Vec::from_iter(self.mirror.borrow().segments.values().cloned());
        if segments.is_empty() {
            return Err(SearchError::NoVectors);
        }
        let query = Vector::new(&embed::embed_query(&self.cx, query).await?);
        let nearest = self.cx.compute(move || nearest_in(&segments, &query, &among, limit)).await?;
        if nearest.is_empty() { Err(SearchError::NoVectors) } else { Ok(nearest) }
    }

    /// Keeps, of every model, only the vectors of the stashes' documents in the ascending `keys`.
    pub async fn retain(cx: &Context, _: &WriteLock, keys: &[u64]) -> Result<()> {
        for name in cx.names(&layout::vectors()).await? {
            let mut segment =
                if name.starts_with(CODE_PREFIX.as_bytes()) { None } else { load(cx, &name).await? }
                    .unwrap_or_default();
            let count = segment.len();
            segment.retain(|(extent, _)| keys.binary_search(&extent.key).is_ok());
            if let Some(dash) = memchr::memrchr(b'-', &name).filter(|_| (1..count).contains(&segment.len())) {
                let place = layout::vectors().child([&name[..=dash], cx.random_name().as_bytes()].concat());
                store::write_cache(cx, place, sealed::seal(KIND, &segment).into()).await;
            }
            if segment.len() < count.max(1) {
                cx.apply([Change::Remove { place: layout::vectors().child(name) }]).await?;
            }
        }
        Ok(())
    }
}

fn nearest_in(segments: &[Arc<Segment>], query: &Vector, among: &[u64], limit: usize) -> Vec<(Extent, f32)> {
    let passages = segments.iter().flat_map(|segment| segment.iter());
    let similarity = |(extent, vectors): &(Extent, Vec<Vector>)| {
        Some((*extent, vectors.iter().filter_map(|vector| vector.cosine(query)).reduce(f32::max)?))
    };
    let mut scored = Vec::from_iter(
        passages.filter(|(extent, _)| among.binary_search(&extent.key).is_ok()).filter_map(similarity),
    );
    rank(&mut scored);
    scored.dedup_by_key(|(extent, _)| *extent);
    scored.truncate(limit);
    scored
}
