//! Checking every block of every pack, and saving what is left of a pack whose index is lost.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{
    AllPacks, BlockId, Object, PackWriter, Sink,
    format::{BLOCK_MAX_BYTES, Frame, decode_block, probe_block},
    pack_file,
};
use crate::engine::{
    effect::{Base, IoError, IoResult, Piece, only},
    error::Result,
    hash::Hash,
    task::Window,
};

/// The blocks that are not what the index says, and the bytes that were read.
pub async fn damaged_blocks(packs: &AllPacks) -> Result<(Vec<BlockId>, u64)> {
    let (cx, mut blocks) = (&packs.cx, packs.list().iter().flat_map(|pack| pack.blocks()));
    let mut start = || {
        let (block, hashes) = blocks.next()?;
        let hashes = hashes.to_vec();
        let check = move |pieces| is_sound(block.frame, hashes, only(pieces));
        Some((block, packs.storage_of(block.id).work(Vec::from([block.span()]), check)))
    };
    let (mut window, mut damaged) = (Window::new(cx), Vec::new());
    let (mut done, total) = (0, packs.list().iter().map(|pack| pack.file.size).sum());
    while let Some((block, is_sound)) = window.pull(&mut start).await? {
        done += u64::from(block.frame.stored_length);
        cx.progress("checking packs", done, total);
        if !is_sound {
            damaged.push(block.id);
        }
    }
    Ok((damaged, done))
}

fn is_sound(frame: Frame, hashes: Vec<Hash>, block: IoResult<Piece>) -> bool {
    let objects = block.ok().and_then(|piece| decode_block(frame, &piece.bytes));
    objects.is_some_and(|objects| objects.iter().map(Object::name).eq(hashes.into_iter().map(Some)))
}

/// Copies every block that can still be found in the pack `name`.
pub async fn salvage(writer: &mut PackWriter<'_>, name: Hash) -> Result<()> {
    let cx = writer.packs().cx.clone();
    let mut rest =
        cx.read_file(&pack_file(Base::Store, name), 4 * BLOCK_MAX_BYTES).await?.ok_or(IoError::NotFound)?;
    while let Some((after, objects)) = cx.compute(move || next_block(&rest)).await? {
        rest = after;
        for (hash, object) in objects.into_iter().filter_map(|object| Some((object.name()?, object))) {
            writer.put(object.role(), hash, object).await?;
        }
    }
    Ok(())
}

/// What follows the first block that can be read, and its objects.
fn next_block(bytes: &Bytes) -> Option<(Bytes, Vec<Object>)> {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let probe = |start: usize| {
        probe_block(&bytes[start..]).map(|(length, objects)| (bytes.slice(start + length..), objects))
    };
    memchr::memmem::find_iter(bytes, &ZSTD_MAGIC).find_map(probe)
}
