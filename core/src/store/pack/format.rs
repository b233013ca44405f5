//! The bytes of a pack file: zstd blocks, then an index in a frame that zstd skips.

use alloc::vec::Vec;
use core::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CParameter, DCtx, InBuffer, OutBuffer};

use crate::engine::{
    hash::Hash,
    limits::{KIB, MIB},
};

/// No block may claim more, which bounds what a crafted one can allocate.
pub const BLOCK_MAX_BYTES: usize = 64 * MIB;

/// No index may claim more. One is about 32 bytes an object.
pub const INDEX_MAX_BYTES: usize = 64 * MIB;

/// Level 2 is as small as 3 to within 3% on source code, and a third faster.
const ZSTD_LEVEL: i32 = 2;

/// Longer matches and a table that fits the processor's cache: a tenth faster again, and 1.5% larger.
const ZSTD_TUNING: [CParameter; 2] = [CParameter::MinMatch(7), CParameter::HashLog(15)];

/// Long-distance matching finds the version before. Little is left for the rest of zstd, which can afford more care.
const VERSIONS_LEVEL: i32 = 7;
const VERSIONS_TUNING: [CParameter; 2] =
    [CParameter::EnableLongDistanceMatching(true), CParameter::WindowLog(22)];

pub const TREE_MAGIC: &[u8] = b"cairn tree 1\0";

const SKIPPABLE_FRAME: u32 = 0x184d_2a5c;
const MAGIC: &[u8; 8] = b"cairnpk1";
pub const TRAILER_BYTES: usize = 4 + MAGIC.len();
const RECIPE_FLAG: u32 = 1 << 31;

pub fn is_tree(head: &[u8]) -> bool {
    head.starts_with(TREE_MAGIC)
}

/// What an object is for. Structure gets blocks of its own, so that walking it reads no content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Content,
    /// Trees, recipes and segments.
    Structure,
}

impl Role {
    /// A block is closed once it holds this much. Smaller ones compress worse, and larger ones make reading one small
    /// object slow. Structure is mostly hashes, which do not compress.
    pub fn block_bytes(self) -> usize {
        match self {
            Self::Content => MIB,
            Self::Structure => 64 * KIB,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Quick,
    /// For the versions of one file.
    Versions,
}

/// How an object stands for its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It is the content.
    Whole,
    /// It lists the chunks of the content, after the content's hash.
    Recipe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub form: Form,
    pub bytes: Bytes,
}

impl Object {
    pub fn whole(bytes: Bytes) -> Self {
        Self { form: Form::Whole, bytes }
    }

    /// As far as its bytes show: a segment passes for content.
    pub fn role(&self) -> Role {
        if self.form == Form::Recipe || is_tree(&self.bytes) { Role::Structure } else { Role::Content }
    }

    /// The hash that the object is filed under.
    pub fn name(&self) -> Option<Hash> {
        match self.form {
            Form::Whole => Some(Hash::of(&self.bytes)),
            Form::Recipe => self.bytes.first_chunk().copied().map(Hash),
        }
    }
}

/// What the index says of a block's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub stored_length: u32,
    pub plain_length: u32,
    pub checksum: [u8; 16],
}

impl Frame {
    fn of(stored: &[u8], plain_length: usize) -> Self {
        let checksum = Hash::of(stored).prefix();
        Self { stored_length: stored.len() as u32, plain_length: plain_length as u32, checksum }
    }

    pub fn matches(self, stored: &[u8]) -> bool {
        self.plain_length as usize <= BLOCK_MAX_BYTES && Self::of(stored, self.plain_length as usize) == self
    }
}

pub fn encode_block(objects: &[Object], compression: Compression) -> (Frame, Bytes) {
    let mut plain =
        Vec::with_capacity(4 + objects.iter().map(|object| 4 + object.bytes.len()).sum::<usize>());
    plain.put_u32_le(objects.len() as u32);
    for Object { form, bytes } in objects {
        plain.put_u32_le(bytes.len() as u32 | if *form == Form::Recipe { RECIPE_FLAG } else { 0 });
    }
    objects.iter().for_each(|object| plain.put_slice(&object.bytes));
    let (level, tuning) = match compression {
        Compression::Quick => (ZSTD_LEVEL, ZSTD_TUNING),
        Compression::Versions => (VERSIONS_LEVEL, VERSIONS_TUNING),
    };
    let compressed = zstd::bulk::Compressor::new(level).and_then(|mut compressor| {
        tuning.into_iter().try_for_each(|parameter| compressor.set_parameter(parameter))?;
        compressor.compress(&plain)
    });
    let stored = compressed.expect("zstd compresses any bytes");
    (Frame::of(&stored, plain.len()), stored.into())
}

/// A block with no objects. It gives a pack a name that no other will ever have.
pub fn encode_salt(random: &[u8]) -> (Frame, Bytes) {
    let plain = [&0u32.to_le_bytes(), random].concat();
    let stored = zstd::bulk::compress(&plain, ZSTD_LEVEL).expect("zstd compresses any bytes");
    (Frame::of(&stored, plain.len()), stored.into())
}

/// No writer puts more into one block.
const BLOCK_MAX_OBJECTS: usize = MIB;

/// The form and the length of each object of a block, from the start of its content.
fn decode_table(mut take: impl FnMut(usize) -> Option<Bytes>) -> Option<Vec<(Form, usize)>> {
    let count = Some(take(4)?.get_u32_le() as usize).filter(|count| *count <= BLOCK_MAX_OBJECTS)?;
    let entry = |bytes: &[u8; 4]| {
        let entry = u32::from_le_bytes(*bytes);
        (if entry & RECIPE_FLAG == 0 { Form::Whole } else { Form::Recipe }, (entry & !RECIPE_FLAG) as usize)
    };
    Some(take(4 * count)?.as_chunks().0.iter().map(entry).collect())
}

/// The objects of a block, or `None` if it is damaged. They share one buffer.
pub fn decode_block(frame: Frame, stored: &[u8]) -> Option<Vec<Object>> {
    let plain = frame.matches(stored).then(|| zstd::bulk::decompress(stored, frame.plain_length as usize))?;
    let mut plain = Bytes::from(plain.ok()?);
    let mut take = |length| (length <= plain.len()).then(|| plain.split_to(length));
    decode_table(&mut take)?
        .into_iter()
        .map(|(form, length)| Some(Object { form, bytes: take(length)? }))
        .collect()
}

/// The objects at these ascending positions. It decompresses no further than the last of them.
pub fn decode_some(frame: Frame, stored: &[u8], positions: &[usize]) -> Option<Vec<Object>> {
    let mut left = frame.matches(stored).then_some(frame.plain_length as usize)?;
    let (mut decoder, mut input) = (DCtx::create(), InBuffer::around(stored));
    // One call fills the buffer, unless the frame ends first.
    let mut fill = |buffer: &mut Vec<u8>, length: usize| {
        left = left.checked_sub(length)?;
        buffer.resize(length, 0);
        let mut output = OutBuffer::around(&mut buffer[..]);
        (length == 0 || decoder.decompress_stream(&mut output, &mut input).is_ok() && output.pos() == length)
            .then_some(())
    };
    let table = decode_table(|length| {
        let mut bytes = Vec::new();
        fill(&mut bytes, length).map(|()| bytes.into())
    })?;
    let (mut objects, mut skipped, mut next) = (Vec::new(), Vec::new(), 0);
    for &position in positions {
        for (_, length) in table.get(next..position)? {
            fill(&mut skipped, *length)?;
        }
        let ((form, length), mut bytes) = (*table.get(position)?, Vec::new());
        fill(&mut bytes, length)?;
        objects.push(Object { form, bytes: bytes.into() });
        next = position + 1;
    }
    Some(objects)
}

/// Reads the block at the start of `bytes` without the index's help, to salvage it.
pub fn probe_block(bytes: &[u8]) -> Option<(usize, Vec<Object>)> {
    let stored = bytes.get(..zstd::zstd_safe::find_frame_compressed_size(bytes).ok()?)?;
    let plain_length = u32::try_from(zstd::zstd_safe::get_frame_content_size(stored).ok()??).ok()?;
    Some((stored.len(), decode_block(Frame::of(stored, plain_length as usize), stored)?))
}

pub fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (array, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*array)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub offset: u64,
    pub frame: Frame,
    /// Its share of [`Index::objects`].
    pub objects: Range<usize>,
}

/// What a pack holds, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    pub blocks: Vec<Block>,
    pub objects: Vec<Hash>,
}

impl Index {
    pub fn push(&mut self, frame: Frame, objects: impl IntoIterator<Item = Hash>) {
        let first = self.objects.len();
        self.objects.extend(objects);
        self.blocks.push(Block { offset: self.end(), frame, objects: first..self.objects.len() });
    }

    /// Where the blocks end and the index starts.
    pub fn end(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.offset + u64::from(block.frame.stored_length))
    }

    pub fn objects_of(&self, block: &Block) -> &[Hash] {
        &self.objects[block.objects.clone()]
    }

    /// The pack's name is the hash of these bytes.
    pub fn encode(&self) -> Vec<u8> {
        let length = 8 + self.blocks.len() * 28 + self.objects.len() * 32 + TRAILER_BYTES;
        let mut bytes = Vec::with_capacity(length);
        bytes.put_u32_le(SKIPPABLE_FRAME);
        bytes.put_u32_le(length as u32 - 8);
        for block in &self.blocks {
            bytes.put_u32_le(block.frame.stored_length);
            bytes.put_u32_le(block.frame.plain_length);
            bytes.put_slice(&block.frame.checksum);
            bytes.put_u32_le(block.objects.len() as u32);
            self.objects_of(block).iter().for_each(|hash| bytes.put_slice(&hash.0));
        }
        bytes.put_u32_le(length as u32);
        bytes.put_slice(MAGIC);
        bytes
    }

    /// The length of the index that ends with `trailer`.
    pub fn length(trailer: &[u8]) -> Option<usize> {
        let length = u32::from_le_bytes(*trailer.strip_suffix(MAGIC)?.last_chunk()?) as usize;
        (length <= INDEX_MAX_BYTES).then_some(length)
    }

    pub fn decode(name: Hash, bytes: &[u8]) -> Option<Self> {
        let mut rest =
            bytes.get(8..bytes.len().checked_sub(TRAILER_BYTES)?).filter(|_| Hash::of(bytes) == name)?;
        let mut index = Self::default();
        while !rest.is_empty() {
            let stored_length =
                rest.try_get_u32_le().ok().filter(|length| *length as usize <= 2 * BLOCK_MAX_BYTES)?;
            let frame = Frame {
                stored_length,
                plain_length: rest.try_get_u32_le().ok()?,
                checksum: take_array(&mut rest)?,
            };
            let count = rest.try_get_u32_le().ok()? as usize;
            let hashes;
            (hashes, rest) = rest.split_at_checked(count.checked_mul(32)?)?;
            index.push(frame, hashes.as_chunks().0.iter().copied().map(Hash));
        }
        Some(index)
    }
}
