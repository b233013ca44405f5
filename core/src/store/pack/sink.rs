//! Turning content into objects, for whatever makes packs of them.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{
    Object, Packs, Role,
    blocks::{BlockMaker, MadeBlock},
    recipe::{self, CHUNK_MAX_BYTES, Part, RecipeBuilder},
};
use crate::engine::{effect::IoResult, hash::Hash, limits::MIB};

pub trait Sink {
    fn blocks(&mut self) -> &mut BlockMaker;

    /// The packs that are there already.
    fn packs(&self) -> &Packs;

    async fn append(&mut self, block: MadeBlock) -> IoResult<()>;

    async fn append_surplus(&mut self) -> IoResult<()> {
        while let Some(block) = self.blocks().surplus().await? {
            self.append(block).await?;
        }
        Ok(())
    }

    async fn append_all(&mut self) -> IoResult<()> {
        while let Some(block) = self.blocks().drain().await? {
            self.append(block).await?;
        }
        Ok(())
    }

    /// Stores an object even if another pack has it.
    async fn copy(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<()> {
        self.blocks().push(role, hash, object);
        self.append_surplus().await
    }

    /// Stores an object unless another pack has it.
    async fn put(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<()> {
        self.blocks().offer(role, hash, object).await?;
        self.append_surplus().await
    }

    /// Stores one chunk of large content.
    async fn put_chunk(&mut self, recipe: &mut RecipeBuilder, part: Part, chunk: Bytes) -> IoResult<()> {
        self.put(Role::Content, part.hash, Object::whole(chunk)).await?;
        match recipe.push(part) {
            Some((hash, segment)) => self.put(Role::Structure, hash, segment).await,
            None => Ok(()),
        }
    }

    async fn put_recipe(&mut self, recipe: RecipeBuilder, content: Hash) -> IoResult<()> {
        for (hash, object) in recipe.finish(content) {
            self.put(Role::Structure, hash, object).await?;
        }
        Ok(())
    }

    /// Stores content of any size that is already in memory.
    async fn put_bytes(&mut self, role: Role, bytes: Bytes) -> IoResult<Hash> {
        BlobWriter { pieces: Vec::from([bytes]), ..BlobWriter::default() }.finish(self, role).await
    }

    /// The same, if its hash is known.
    async fn put_hashed(&mut self, role: Role, hash: Hash, bytes: Bytes) -> IoResult<()> {
        if bytes.len() <= CHUNK_MAX_BYTES {
            self.put(role, hash, Object::whole(bytes)).await
        } else {
            self.put_bytes(role, bytes).await.map(drop)
        }
    }
}

/// Content of any size on its way into a sink, piece by piece.
#[derive(Default)]
pub struct BlobWriter {
    pieces: Vec<Bytes>,
    hasher: blake3::Hasher,
    recipe: RecipeBuilder,
}

const CUT_AT_BYTES: usize = 4 * MIB;

impl BlobWriter {
    fn waiting_bytes(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    pub async fn add(&mut self, sink: &mut (impl Sink + ?Sized), piece: Bytes) -> IoResult<()> {
        self.pieces.push(piece);
        if self.waiting_bytes() >= CUT_AT_BYTES { self.cut(sink, false).await } else { Ok(()) }
    }

    /// Returns the hash of all that was added.
    pub async fn finish(mut self, sink: &mut (impl Sink + ?Sized), role: Role) -> IoResult<Hash> {
        if self.hasher.count() == 0 && self.waiting_bytes() <= CHUNK_MAX_BYTES {
            let bytes = Bytes::from(self.pieces.concat());
            let hash = Hash::of(&bytes);
            return sink.put(role, hash, Object::whole(bytes)).await.map(|()| hash);
        }
        self.cut(sink, true).await?;
        let hash = self.hasher.finalize().into();
        sink.put_recipe(self.recipe, hash).await.map(|()| hash)
    }

    async fn cut(&mut self, sink: &mut (impl Sink + ?Sized), is_last: bool) -> IoResult<()> {
        let (pieces, hasher) = (core::mem::take(&mut self.pieces), self.hasher.clone());
        let chunks;
        (self.hasher, chunks, self.pieces) =
            sink.packs().cx.compute(move || cut(&pieces, hasher, is_last)).await?;
        for (part, chunk) in chunks {
            sink.put_chunk(&mut self.recipe, part, chunk).await?;
        }
        Ok(())
    }
}

/// Returns the hasher, the final chunks, and what is left over.
fn cut(
    pieces: &[Bytes],
    mut hasher: blake3::Hasher,
    is_last: bool,
) -> (blake3::Hasher, Vec<(Part, Bytes)>, Vec<Bytes>) {
    let mut chunks = recipe::cut(&pieces.concat().into());
    let rest = Vec::from_iter(chunks.pop_if(|_| !is_last));
    for chunk in &chunks {
        hasher.update(chunk);
    }
    (hasher, chunks.into_iter().map(|chunk| (Part::of(&chunk), chunk)).collect(), rest)
}
