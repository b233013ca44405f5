//! What is known of one file's lines, and how a change revises that. Nothing here touches the disk.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::earlier::Earlier;
use crate::{
    content::text::trace::{self, Block, Line, Print, Return, Trace},
    engine::{hash::Hash, path::RelPath},
    store::sealed,
    timeline::{Client, Kind},
};

/// Of the lines that have been removed from a file, so many are remembered, or twice as many as it has had.
const REMOVED_LINES: usize = 4000;

/// A later one is greater.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    /// The line is older than the timeline, or git has brought it. This commit may have it, at this path.
    Git {
        commit: Option<String>,
        path: RelPath,
    },
    Turn {
        number: u64,
        second: i64,
        kind: Kind,
        client: Option<Client>,
        is_uncertain: bool,
    },
}

/// The path of a file's record. A file and a directory may have had the same path, so it is named by a hash.
pub fn record_of(path: &RelPath) -> RelPath {
    let name = Hash::of(path.as_bytes()).to_string();
    RelPath::default().child(&name[..1]).child(&name[1..20])
}

#[derive(Clone, Default)]
pub struct Authored {
    /// `None` once it has been deleted.
    pub version: Option<Hash>,
    /// The turn that made that version.
    pub turn: Option<u64>,
    pub lines: Vec<Line<Arc<Origin>>>,
    /// Oldest first.
    removed: Vec<Block<Arc<Origin>>>,
    earlier: Earlier<Arc<Origin>>,
}

/// In postcard. Lines name their origins by number, from 1.
#[derive(Serialize, Deserialize)]
struct Stored<O> {
    version: Option<Hash>,
    turn: Option<u64>,
    origins: Vec<O>,
    lines: (Vec<Print>, Vec<usize>),
    removed: Vec<(Vec<Print>, Vec<usize>)>,
    earlier: Earlier<usize>,
}

impl Authored {
    pub fn encode(&self) -> Bytes {
        let (mut origins, mut numbers) = (Vec::new(), BTreeMap::new());
        let mut number = |origin| {
            *numbers.entry(origin).or_insert_with(|| {
                origins.push(origin);
                origins.len()
            })
        };
        let lines = self.lines.iter().map(|line| (line.print, number(&*line.origin))).unzip();
        let blocks = self.removed.iter();
        let removed = blocks
            .map(|block| {
                block.iter().map(|line| (line.print, line.origin.as_deref().map_or(0, &mut number))).unzip()
            })
            .collect();
        let earlier = self.earlier.convert(|origin| Some(number(origin))).unwrap_or_default();
        let Self { version, turn, .. } = *self;
        sealed::encode(&Stored::<&Origin> { version, turn, origins, lines, removed, earlier }).into()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let Stored::<Origin> { version, turn, origins, lines, removed, earlier } =
            postcard::from_bytes(bytes).ok()?;
        let origins = Vec::from_iter(origins.into_iter().map(Arc::new));
        let origin = |number: usize| origins.get(number.checked_sub(1)?).cloned();
        let block = |(prints, numbers): (Vec<Print>, Vec<usize>)| {
            Vec::from_iter(
                prints.into_iter().zip(numbers).map(|(print, number)| Line { print, origin: origin(number) }),
            )
        };
        let lines =
            block(lines).into_iter().map(|Line { print, origin }| Some(Line { print, origin: origin? }));
        Some(Self {
            version,
            turn,
            lines: lines.collect::<Option<_>>()?,
            removed: removed.into_iter().map(block).collect(),
            earlier: earlier.convert(|number| origin(*number))?,
        })
    }

    pub fn has_turns(&self) -> bool {
        let origins = self
            .lines
            .iter()
            .map(|line| &line.origin)
            .chain(self.removed.iter().flatten().flat_map(|line| &line.origin));
        origins.into_iter().any(|origin| matches!(**origin, Origin::Turn { .. }))
    }

    /// Takes over what was removed from an earlier file at the path that it is renamed to.
    pub fn replace(&mut self, earlier: Self) {
        self.removed.splice(..0, earlier.removed);
        self.earlier.prepend(earlier.earlier, earlier.version, &earlier.lines);
    }

    /// Makes it that of `version`, which has come about in a way that no turn shows.
    pub fn catch_up(self, version: &Option<Version>, unknown: &Arc<Origin>) -> Self {
        if self.version == version.as_ref().map(|version| version.hash) {
            return self;
        }
        let edit = Edit {
            known: self,
            old: None,
            new: version.clone(),
            committed: Vec::new(),
            unknown: unknown.clone(),
        };
        revise(Vec::from([edit]), None, Return::Likely).remove(0)
    }
}

#[derive(Clone)]
pub struct Version {
    pub hash: Hash,
    pub text: Bytes,
}

/// One file of a change.
pub struct Edit {
    pub known: Authored,
    /// The text of the version that is known.
    pub old: Option<Bytes>,
    pub new: Option<Version>,
    /// What the commits that git has brought have at its path.
    pub committed: Vec<(Arc<Origin>, Bytes)>,
    /// For a line of which only git can tell more.
    pub unknown: Arc<Origin>,
}

/// The files after one change. Its new lines are `author`'s, if it has one.
pub fn revise(mut edits: Vec<Edit>, author: Option<&Arc<Origin>>, likelihood: Return) -> Vec<Authored> {
    let mut files = Vec::from_iter(edits.iter_mut().map(|edit| core::mem::take(&mut edit.known)));
    let mut traces = Vec::new();
    for (file, Edit { old, new, .. }) in files.iter_mut().zip(&edits) {
        let text = new.as_ref().map_or(&[][..], |new| &new.text);
        traces.push(Trace::new(file.lines.clone(), old.as_deref(), text));
    }
    let removed = trace::follow(&mut traces);
    for (((file, edit), mut trace), removed) in files.iter_mut().zip(&edits).zip(traces).zip(removed) {
        let version = edit.new.as_ref().map(|new| new.hash);
        let earlier = version.and_then(|version| file.earlier.origins(version, &file.lines));
        trace.bring_back(&mut file.removed, if earlier.is_some() { Return::Certain } else { likelihood });
        for (origin, text) in &edit.committed {
            trace.credit(text, origin);
        }
        let (mut earlier, rest) = (earlier.into_iter().flatten(), author.unwrap_or(&edit.unknown));
        let settle = |Line { print, origin }: Line<Option<_>>| Line {
            print,
            origin: earlier.next().or(origin).unwrap_or_else(|| rest.clone()),
        };
        file.remember(version, trace.finish().into_iter().map(settle).collect(), removed);
    }
    files
}

impl Authored {
    /// Moves on to a new version.
    fn remember(
        &mut self,
        version: Option<Hash>,
        lines: Vec<Line<Arc<Origin>>>,
        removed: Vec<Block<Arc<Origin>>>,
    ) {
        self.earlier.push(self.version, &self.lines, &lines);
        (self.version, self.lines) = (version, lines);
        self.removed.extend(removed);
        let longest = self.removed.iter().map(Vec::len).fold(self.lines.len(), usize::max);
        let mut excess =
            self.removed.iter().map(Vec::len).sum::<usize>().saturating_sub(REMOVED_LINES.max(2 * longest));
        self.removed.retain(|block| {
            let is_kept = excess == 0;
            excess = excess.saturating_sub(block.len());
            is_kept
        });
    }
}
