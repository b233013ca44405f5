//! From a stored block to the objects that are wanted of it.

use alloc::{boxed::Box, vec::Vec};

use bytes::Bytes;

use super::{
    Fault, Packs,
    catalog::StoredBlock,
    format::{Frame, Object, decode_block, decode_some},
};
use crate::{
    engine::{
        effect::{Compute, IoError, IoResult, Piece, Stamp, only},
        hash::Hash,
        task::{Context, Pending},
    },
    store::{over_pieces, storage::Loading},
};

type Unpacked = Result<Vec<Object>, Fault>;

pub enum Unpacking<J> {
    /// One effect reads the block and unpacks it.
    Direct(Pending<Unpacked>),
    /// A remote's block goes into the cache in between.
    ThroughCache(Box<Loading>, Frame, J),
}

impl<J: Compute<Output = Unpacked>> Unpacking<J> {
    pub fn start(packs: &Packs, block: &StoredBlock, job: J) -> Self {
        match packs.storage_of(block.id) {
            storage if storage.cache.is_some() => {
                Self::ThroughCache(storage.load(block.span()).into(), block.frame, job)
            }
            storage => Self::Direct(storage.work(Vec::from([block.span()]), job)),
        }
    }

    pub async fn finish(self, cx: &Context) -> IoResult<Unpacked> {
        match self {
            Self::Direct(unpacked) => unpacked.await,
            Self::ThroughCache(loading, frame, job) => {
                match loading.finish(|stored| frame.matches(stored)).await {
                    Ok(Some(stored)) => cx.compute(over_bytes(job, stored)).await,
                    Ok(None) => Ok(Err(Fault::Damaged)),
                    Err(IoError::Cancelled) => Err(IoError::Cancelled),
                    Err(error) => Ok(Err(Fault::Unreadable(error))),
                }
            }
        }
    }
}

/// Runs a job over a block that has been read already.
pub fn over_bytes<J: Compute>(job: J, stored: Bytes) -> impl Compute<Output = J::Output> {
    over_pieces(|_| job.run(Vec::from([Ok(Piece { bytes: stored, stamp: Stamp::default() })])))
}

pub fn pick(all: &[Object], wanted: impl Iterator<Item = (usize, Hash)>) -> Unpacked {
    let checked = |(position, hash): (usize, Hash)| {
        all.get(position).filter(|object| object.name() == Some(hash)).cloned()
    };
    wanted.map(checked).collect::<Option<_>>().ok_or(Fault::Damaged)
}

#[derive(Debug)]
pub struct UnpackAll(pub Frame);

impl Compute for UnpackAll {
    type Output = Unpacked;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        decode_block(self.0, &only(pieces).map_err(Fault::Unreadable)?.bytes).ok_or(Fault::Damaged)
    }
}

/// Decompresses a block, and checks the objects wanted from it. They ascend by position.
#[derive(Debug)]
pub struct Unpack {
    pub frame: Frame,
    pub objects: usize,
    pub wanted: Vec<(usize, Hash)>,
}

impl Compute for Unpack {
    type Output = Unpacked;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        let stored = only(pieces).map_err(Fault::Unreadable)?.bytes;
        let mut positions = Vec::from_iter(self.wanted.iter().map(|(position, _)| *position));
        positions.dedup();
        if 2 * positions.len() > self.objects {
            return pick(&decode_block(self.frame, &stored).ok_or(Fault::Damaged)?, self.wanted.into_iter());
        }
        let some = decode_some(self.frame, &stored, &positions).ok_or(Fault::Damaged)?;
        let among_some = |(position, hash)| (positions.partition_point(|other| *other < position), hash);
        pick(&some, self.wanted.iter().copied().map(among_some))
    }
}
