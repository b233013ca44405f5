//! Copying objects from some packs into new ones.

use alloc::{rc::Rc, vec::Vec};

use bytes::Bytes;

use super::{
    Fault, HashSet, Pack, PackWriter, Role, Sink,
    blocks::MadeBlock,
    catalog::StoredBlock,
    format::{Frame, Object},
    regroup::{is_full, regroup},
    unpack::unpack_some,
};
use crate::engine::{
    effect::{IoResult, Piece, only},
    hash::Hash,
    limits::MIB,
    task::Window,
};

/// Objects are regrouped this much at a time, in memory.
const POOL_BYTES: usize = 40 * MIB;

/// Copies each object of `packs` that `is_wanted` takes, once, and returns those. A damaged block is set aside.
pub async fn repack(
    writer: &mut PackWriter<'_>,
    packs: &[Rc<Pack>],
    is_wanted: &dyn Fn(Hash) -> bool,
) -> IoResult<HashSet> {
    let cx = writer.packs().cx.clone();
    let mut copier = Copier { writer, copied: HashSet::default(), pool: Vec::new(), pool_bytes: 0 };
    let mut blocks = packs
        .iter()
        .flat_map(|pack| pack.blocks())
        .filter(|(_, hashes)| hashes.iter().copied().any(is_wanted));
    let (mut reading, mut done, total) = (Window::new(&cx), 0, packs.iter().map(|pack| pack.file.size).sum());
    let mut start = || {
        let (block, hashes) = blocks.next()?;
        let check = move |pieces| checked(block.frame, only(pieces));
        Some(((block, hashes), cx.work(Vec::from([block.span()]), check)))
    };
    while let Some(((block, hashes), stored)) = reading.pull(&mut start).await? {
        let copied = match stored {
            Ok(stored) => copier.take(block, hashes, stored, is_wanted).await?,
            Err(fault) => Err(fault),
        };
        match copied {
            Err(Fault::Unreadable(error)) => return Err(error),
            Err(Fault::Damaged | Fault::Missing | Fault::LostOnRemote) => {
                copier.writer.packs().set_aside(block.id).await
            }
            Ok(()) => {}
        }
        done += u64::from(block.frame.stored_length);
        cx.progress("repacking", done, total);
    }
    copier.flush().await.map(|()| copier.copied)
}

struct Copier<'a, 'w> {
    writer: &'a mut PackWriter<'w>,
    copied: HashSet,
    pool: Vec<(Role, Hash, Object)>,
    pool_bytes: usize,
}

impl Copier<'_, '_> {
    async fn take(
        &mut self,
        block: StoredBlock,
        hashes: &[Hash],
        stored: Bytes,
        is_wanted: &dyn Fn(Hash) -> bool,
    ) -> IoResult<Result<(), Fault>> {
        let is_new = |(_, hash): &(usize, Hash)| is_wanted(*hash) && !self.copied.contains(*hash);
        let wanted = Vec::from_iter(hashes.iter().copied().enumerate().filter(is_new));
        // A block that is set aside may match its checksum, and yet hold other objects than its index says.
        if wanted.len() == hashes.len() && is_full(&block) && !self.writer.packs().is_set_aside(&block.id) {
            self.writer.append(MadeBlock { hashes: hashes.into(), frame: block.frame, stored }).await?;
        } else {
            let (objects, to_unpack) = (hashes.len(), wanted.clone());
            let unpack = move || unpack_some(block.frame, &stored, objects, &to_unpack);
            match self.writer.packs().cx.compute(unpack).await? {
                Ok(objects) => {
                    self.add_to_pool(wanted.iter().map(|(_, hash)| *hash).zip(objects).collect()).await?
                }
                Err(fault) => return Ok(Err(fault)),
            }
        }
        for (_, hash) in wanted {
            self.copied.insert(hash);
        }
        Ok(Ok(()))
    }

    /// The objects are from one block, and so have one role.
    async fn add_to_pool(&mut self, objects: Vec<(Hash, Object)>) -> IoResult<()> {
        let has_structure = objects.iter().any(|(_, object)| object.role() == Role::Structure);
        let role = if has_structure { Role::Structure } else { Role::Content };
        self.pool_bytes +=
            objects.iter().map(|(_, object)| size_of::<Object>() + object.bytes.len()).sum::<usize>();
        self.pool.extend(objects.into_iter().map(|(hash, object)| (role, hash, object)));
        if self.pool_bytes >= POOL_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> IoResult<()> {
        self.pool_bytes = 0;
        let pool = core::mem::take(&mut self.pool);
        for (block, compression) in self.writer.packs().cx.compute(move || regroup(pool)).await? {
            self.writer.blocks().compress(block, compression);
            self.writer.append_surplus().await?;
        }
        Ok(())
    }
}

/// Gives a block's stored bytes, if they match their checksum.
fn checked(frame: Frame, piece: IoResult<Piece>) -> Result<Bytes, Fault> {
    let stored = piece.map_err(Fault::Unreadable)?.bytes;
    if frame.matches(&stored) { Ok(stored) } else { Err(Fault::Damaged) }
}
