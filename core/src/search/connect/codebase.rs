//! A codebase's index: one passage for each whole file, kept current by the files' stamps.

use alloc::{collections::BTreeMap, string::String, sync::Arc, vec::Vec};

use super::source::{defined, definition_term};
use crate::{
    content::detect::reads_as_text,
    engine::{
        effect::{IoResult, Passage, Piece, Place, Span},
        hash::Hash,
        limits::{MIB, SOURCE_FILE_BYTES},
        task::Context,
    },
    search::{
        Result,
        fulltext::{FullText, WriteLock, extents_of, key_of},
        passages::{blank, legible},
        terms::Analyzer,
    },
    snapshot::directory::{Found, Located, Rules, Walk, is_settled},
    stash::scan::spans_hold_secret,
};

pub struct Codebase {
    pub top: Place,
    pub files: BTreeMap<u64, Found>,
    pub index: FullText,
}

impl Codebase {
    pub async fn refresh(cx: &Context, directory: &Located, rebuilds: bool) -> Result<Self> {
        let (now, rules) = (cx.now().await?, Rules::of_git(cx, directory, Vec::new()).await?.entering_top());
        let found =
            Walk::new(cx, directory.place.clone(), &rules).seeing_as_git(directory).await?.files().await?;
        let is_source = |file: &Found| (1..=SOURCE_FILE_BYTES as u64).contains(&file.stat.stamp.size);
        let once = cx.random_name();
        let keyed = |file: Found| {
            let stamp = &file.stat.stamp;
            let numbers =
                [stamp.size, stamp.inode, stamp.modified as u64, stamp.changed as u64].map(u64::to_le_bytes);
            // A file this fresh may change again under the same stamp.
            let salt = if is_settled(stamp, now) { "" } else { &once };
            (
                key_of(Hash::of(&[numbers.as_flattened(), salt.as_bytes(), file.path.as_bytes()].concat())),
                file,
            )
        };
        let files = found.into_iter().filter(is_source).map(keyed).collect();
        let codebase = Self {
            top: directory.place.clone(),
            files,
            index: FullText::codebase(cx, directory.real.as_bytes()),
        };
        codebase.update_index(cx, rebuilds).await?;
        Ok(codebase)
    }

    pub fn keys(&self) -> Arc<[u64]> {
        self.files.keys().copied().collect()
    }

    async fn update_index(&self, cx: &Context, rebuilds: bool) -> Result<()> {
        let lock = WriteLock::take(cx).await?;
        if rebuilds {
            self.index.erase(&lock).await?;
        }
        let held = self.index.list_or_reset(&lock).await?;
        let stale = Vec::from_iter(
            held.extents.iter().map(|extent| extent.key).filter(|key| !self.files.contains_key(key)),
        );
        let batches = self.batches(|key| extents_of(&held, key).is_empty());
        if stale.is_empty() && batches.is_empty() {
            return Ok(());
        }
        let (mut writer, total) = (self.index.writer(&lock).await?, batches.len() as u64);
        for (done, (keys, spans)) in (0..).zip(batches) {
            cx.progress("indexing the codebase", done, total);
            writer.add(cx.work(spans, |pieces| describe_files(keys, pieces))).await?;
        }
        // Removed files would go on counting in the statistics, and make a ranking depend on the past.
        writer.commit(stale.clone(), stale.len() * 10 > self.files.len()).await
    }

    /// In the order of their paths, which is the quickest to read.
    fn batches(&self, is_wanted: impl Fn(u64) -> bool) -> Vec<(Vec<u64>, Vec<Span>)> {
        let mut files = Vec::from_iter(self.files.iter().filter(|(key, _)| is_wanted(**key)));
        files.sort_by_key(|(_, file)| &file.path);
        let (mut batches, mut bytes) = (Vec::<(Vec<u64>, Vec<Span>)>::new(), u64::MAX);
        for (key, file) in files {
            if bytes >= 2 * MIB as u64 {
                bytes = 0;
                batches.push(Default::default());
            }
            bytes += file.stat.stamp.size;
            batches.last_mut().into_iter().for_each(|batch| {
                batch.extend([(*key, self.top.join(&file.path).span(0, SOURCE_FILE_BYTES))])
            });
        }
        batches
    }

    pub async fn holds_secret(&self, cx: &Context) -> Result<bool> {
        for (_, spans) in self.batches(|_| true) {
            if spans_hold_secret(cx, spans).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn describe_files(keys: Vec<u64>, pieces: Vec<IoResult<Piece>>) -> Vec<Passage> {
    let mut analyzer = Analyzer::default();
    let describe = |(key, piece): (u64, IoResult<Piece>)| {
        let text = Some(piece.ok()?.bytes)
            .filter(|bytes| reads_as_text(bytes))
            .map_or_else(String::new, |bytes| legible(&bytes));
        let mut terms = analyzer.terms(&text);
        terms.extend(text.lines().filter_map(defined).map(|name| definition_term(name) + " "));
        Some(Passage { terms, ..blank(key) })
    };
    keys.into_iter().zip(pieces).filter_map(describe).collect()
}
