//! Reading a loose blob that is too large to hold in memory, or any plain file as if it were one.

use alloc::{collections::BTreeMap, rc::Rc, vec::Vec};
use core::cell::RefCell;

use bytes::Bytes;

use super::detect;
use crate::{
    engine::{
        effect::{IoResult, Piece, Place, Stamp, only},
        error::{Error, Result},
        hash::{Hash, HashFunction, Hasher},
        limits::{KIB, MIB},
        task::{Context, Held, Turns, Window},
    },
    store::{
        self, layout,
        pack::recipe::{Part, count_newlines},
    },
};

/// Newlines are counted for each part of this size, so a read of a few lines starts at most this far before them.
const PART_BYTES: usize = 128 * KIB;

/// A read starts with one part. If it goes on, it takes this much at a time, and several at once.
const WINDOW_BYTES: usize = MIB;
const WINDOWS_AT_ONCE: usize = 4;

const REMEMBERED_BLOBS: usize = 256;
const REMEMBERED_PARTS: usize = 256 * 1024;

/// The large loose blobs that this engine has checked.
#[derive(Default)]
pub struct CheckedBlobs(RefCell<BTreeMap<Hash, Rc<Checked>>>);

#[derive(Default)]
struct Checked {
    /// The file's stamp then, and its parts.
    result: RefCell<Option<(Stamp, Rc<[Part]>)>>,
    /// Calls that overlap wait for one check.
    turns: Turns,
}

impl CheckedBlobs {
    fn entry(&self, hash: Hash) -> Rc<Checked> {
        let mut blobs = self.0.borrow_mut();
        let parts =
            |checked: &Rc<Checked>| checked.result.borrow().as_ref().map_or(0, |(_, parts)| parts.len());
        if !blobs.contains_key(&hash)
            && (blobs.len() >= REMEMBERED_BLOBS
                || blobs.values().map(parts).sum::<usize>() > REMEMBERED_PARTS)
        {
            blobs.clear();
        }
        blobs.entry(hash).or_default().clone()
    }
}

#[derive(Clone)]
pub struct LooseFile {
    pub cx: Context,
    pub hash: Hash,
    stamp: Stamp,
    place: Place,
    /// If it is no blob but a log, which may still grow. The lock keeps it where it is.
    log: Option<Rc<Option<Held>>>,
}

impl LooseFile {
    pub fn of_blob(cx: &Context, hash: Hash, stamp: Stamp) -> Self {
        Self { cx: cx.clone(), hash, stamp, place: layout::blob(hash), log: None }
    }

    /// It stands for as much of the log as `stamp` has seen.
    pub async fn of_log(cx: &Context, place: Place, stamp: Stamp, lock: Option<Held>) -> Result<Self> {
        let unnamed = Self { cx: cx.clone(), hash: Hash::of(b""), stamp, place, log: Some(lock.into()) };
        let (hash, parts) = unnamed.survey(HashFunction::Blake3).await?;
        cx.caches().checked_blobs.entry(hash).result.replace(Some((stamp, parts)));
        Ok(Self { hash, ..unnamed })
    }

    /// Hashes it, once for as long as it is unchanged.
    pub async fn check(&self) -> Result<Rc<[Part]>> {
        let checked = self.cx.caches().checked_blobs.entry(self.hash);
        let _turn = self.cx.take_turn(&checked.turns).await?;
        if let Some((_, parts)) = checked.result.borrow().as_ref().filter(|(then, _)| *then == self.stamp) {
            return Ok(parts.clone());
        }
        let parts = self.check_afresh().await?;
        checked.result.replace(Some((self.stamp, parts.clone())));
        Ok(parts)
    }

    pub async fn check_afresh(&self) -> Result<Rc<[Part]>> {
        let likely = store::check(&self.cx).await?.unwrap_or(HashFunction::Sha256);
        for function in [likely, likely.other()] {
            let (hash, parts) = self.survey(function).await?;
            if hash == self.hash {
                return Ok(parts);
            }
        }
        Err(Error::Damaged(self.hash))
    }

    async fn survey(&self, function: HashFunction) -> Result<(Hash, Rc<[Part]>)> {
        let (mut windows, mut parts, mut hasher) = (self.windows(0), Vec::new(), function.hasher());
        while let Some(bytes) = windows.next().await? {
            let counted;
            (hasher, counted) = self.cx.compute(move || tally(hasher, &bytes)).await?;
            parts.extend(counted.into_iter().map(|(size, newlines)| Part {
                hash: self.hash,
                size,
                newlines,
            }));
        }
        Ok((hasher.finish(), parts.into()))
    }

    pub fn windows(&self, offset: u64) -> Windows {
        let reading = Window::of_width(WINDOWS_AT_ONCE);
        Windows { file: self.clone(), offset, is_first: true, prepare: |piece| piece, reading }
    }

    /// Each window as the type detector needs it.
    pub fn condensed(&self) -> Windows {
        Windows { prepare: condense, ..self.windows(0) }
    }
}

/// Reads the file a little ahead of its consumer.
pub struct Windows {
    file: LooseFile,
    offset: u64,
    is_first: bool,
    /// What the worker that reads a window makes of it.
    prepare: fn(Piece) -> Piece,
    reading: Window<(), IoResult<Piece>>,
}

impl Windows {
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let LooseFile { cx, hash, stamp: opened, place, log } = &self.file;
        let is_frugal = core::mem::take(&mut self.is_first) || cx.is_crowded();
        let length = if is_frugal { PART_BYTES } else { WINDOW_BYTES };
        let at_once = if is_frugal { 1 } else { WINDOWS_AT_ONCE };
        while self.offset < opened.size && self.reading.len() < at_once {
            let span = place.span(self.offset, length.min((opened.size - self.offset) as usize));
            let prepare = self.prepare;
            self.reading.push((), cx.work(Vec::from([span]), move |pieces| only(pieces).map(prepare)));
            self.offset += length as u64;
        }
        let Some(((), read)) = self.reading.next().await? else { return Ok(None) };
        let Piece { bytes, stamp } = read.map_err(|error| Error::Unreadable(*hash, error))?;
        // Another inode is the same blob, added again. The same inode with another stamp was written to.
        let is_sound = stamp == *opened || stamp.inode != opened.inode && stamp.size == opened.size;
        let has_only_grown = log.is_some() && stamp.size >= opened.size;
        if is_sound || has_only_grown { Ok(Some(bytes)) } else { Err(Error::ChangedWhileRead(*hash)) }
    }
}

fn condense(piece: Piece) -> Piece {
    Piece { bytes: detect::condense(&piece.bytes).into(), ..piece }
}

/// Hashes `bytes`, and gives the size and the newlines of each of their parts.
fn tally(mut hasher: Hasher, bytes: &[u8]) -> (Hasher, Vec<(u64, u64)>) {
    hasher.update(bytes);
    (hasher, bytes.chunks(PART_BYTES).map(|part| (part.len() as u64, count_newlines(part))).collect())
}
