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
        effect::{IoError, IoResult, only},
        hash::Hash,
        task::{Context, Pending},
    },
    store::storage::Loading,
};

type Unpacked = Result<Vec<Object>, Fault>;

pub enum Unpacking {
    /// One effect reads the block and unpacks it.
    Direct(Pending<Unpacked>),
    /// A remote's block goes into the cache in between.
    ThroughCache(Box<Loading>, Frame, Box<dyn FnOnce(Bytes) -> Unpacked + Send>),
}

impl Unpacking {
    pub fn start(
        packs: &Packs,
        block: &StoredBlock,
        unpack: impl FnOnce(Bytes) -> Unpacked + Send + 'static,
    ) -> Self {
        match packs.storage_of(block.id) {
            storage if storage.cache.is_some() => {
                Self::ThroughCache(storage.load(block.span()).into(), block.frame, Box::new(unpack))
            }
            storage => Self::Direct(storage.work(Vec::from([block.span()]), |pieces| {
                unpack(only(pieces).map_err(Fault::Unreadable)?.bytes)
            })),
        }
    }

    pub async fn finish(self, cx: &Context) -> IoResult<Unpacked> {
        match self {
            Self::Direct(unpacked) => unpacked.await,
            Self::ThroughCache(loading, frame, unpack) => {
                match loading.finish(|stored| frame.matches(stored)).await {
                    Ok(Some(stored)) => cx.compute(move || unpack(stored)).await,
                    Ok(None) => Ok(Err(Fault::Damaged)),
                    Err(IoError::Cancelled) => Err(IoError::Cancelled),
                    Err(error) => Ok(Err(Fault::Unreadable(error))),
                }
            }
        }
    }
}

pub fn pick(all: &[Object], wanted: impl Iterator<Item = (usize, Hash)>) -> Unpacked {
    let checked = |(position, hash): (usize, Hash)| {
        all.get(position).filter(|object| object.name() == Some(hash)).cloned()
    };
    wanted.map(checked).collect::<Option<_>>().ok_or(Fault::Damaged)
}

pub fn unpack_all(frame: Frame, stored: &Bytes) -> Unpacked {
    decode_block(frame, stored).ok_or(Fault::Damaged)
}

/// Decompresses a block of so many `objects`, and checks those wanted from it. They ascend by position.
pub fn unpack_some(frame: Frame, stored: &Bytes, objects: usize, wanted: &[(usize, Hash)]) -> Unpacked {
    let mut positions = Vec::from_iter(wanted.iter().map(|(position, _)| *position));
    positions.dedup();
    if 2 * positions.len() > objects {
        return pick(&unpack_all(frame, stored)?, wanted.iter().copied());
    }
    let some = decode_some(frame, stored, &positions).ok_or(Fault::Damaged)?;
    let among_some = |(position, hash)| (positions.partition_point(|other| *other < position), hash);
    pick(&some, wanted.iter().copied().map(among_some))
}
