//! The encryption of a remote's objects.
//!
//! It is the STREAM construction as age has it: ChaCha20-Poly1305 over chunks, with a nonce that holds the chunk's number
//! and whether it is the last. Each object has a key of its own, derived from its path, so none can stand in for another.
//! No path is ever written with two contents, since each holds a hash of its content.

use alloc::vec::Vec;

use bytes::Bytes;
use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce};

use crate::engine::{
    effect::{Piece, Place, Span},
    limits::KIB,
};

/// A read fetches whole chunks, so they are small beside a block.
const CHUNK_BYTES: usize = 16 * KIB;
const TAG_BYTES: usize = 16;
const SEALED_BYTES: usize = CHUNK_BYTES + TAG_BYTES;

/// It is not `Debug`, so that the key cannot be printed.
#[derive(Clone)]
pub struct Cipher(pub [u8; 32]);

fn nonce(chunk: u64, is_last: bool) -> Nonce {
    let mut nonce = [0; 12];
    nonce[3..11].copy_from_slice(&chunk.to_be_bytes());
    nonce[11] = is_last.into();
    nonce.into()
}

impl Cipher {
    fn of_object(&self, place: &Place) -> ChaCha20Poly1305 {
        ChaCha20Poly1305::new(blake3::keyed_hash(&self.0, place.path.as_bytes()).as_bytes().into())
    }

    pub fn seal(&self, place: &Place, plain: &[u8]) -> Bytes {
        let (cipher, count) = (self.of_object(place), plain.len().div_ceil(CHUNK_BYTES));
        let mut sealed = Vec::with_capacity(plain.len() + count * TAG_BYTES);
        for (number, chunk) in plain.chunks(CHUNK_BYTES).enumerate() {
            let (start, nonce) = (sealed.len(), nonce(number as u64, number + 1 == count));
            sealed.extend_from_slice(chunk);
            let tag = cipher.encrypt_inout_detached(&nonce, &[], (&mut sealed[start..]).into());
            sealed.extend_from_slice(&tag.expect("a chunk is far below the cipher's limit"));
        }
        sealed.into()
    }

    pub fn plain_size(sealed_size: u64) -> u64 {
        sealed_size.saturating_sub(sealed_size.div_ceil(SEALED_BYTES as u64) * TAG_BYTES as u64)
    }

    /// The sealed chunks that hold a span of the plain bytes.
    pub fn chunks_around(span: &Span) -> Span {
        let first = span.offset / CHUNK_BYTES as u64;
        let count = (span.offset as usize % CHUNK_BYTES).saturating_add(span.length).div_ceil(CHUNK_BYTES);
        span.place.span(first.saturating_mul(SEALED_BYTES as u64), count.saturating_mul(SEALED_BYTES))
    }

    /// The plain bytes of `span`, from a read of [`Self::chunks_around`] it. `None` if any of those was tampered with.
    pub fn open(&self, span: &Span, sealed: &Piece) -> Option<Bytes> {
        let (cipher, count) = (self.of_object(&span.place), sealed.stamp.size.div_ceil(SEALED_BYTES as u64));
        let mut plain = Vec::with_capacity(sealed.bytes.len());
        for (number, chunk) in (span.offset / CHUNK_BYTES as u64..).zip(sealed.bytes.chunks(SEALED_BYTES)) {
            let ((text, tag), start) = (chunk.split_last_chunk::<TAG_BYTES>()?, plain.len());
            plain.extend_from_slice(text);
            let nonce = nonce(number, number + 1 == count);
            cipher.decrypt_inout_detached(&nonce, &[], (&mut plain[start..]).into(), tag.into()).ok()?;
        }
        let start = (span.offset as usize % CHUNK_BYTES).min(plain.len());
        let end = start.saturating_add(span.length).min(plain.len());
        Some(Bytes::from(plain).slice(start..end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::effect::{Base, Stamp};

    fn read(cipher: &Cipher, object: &[u8], span: &Span) -> Option<Bytes> {
        let Span { offset, length, .. } = Cipher::chunks_around(span);
        let bytes = object.iter().copied().skip(offset as usize).take(length).collect();
        cipher.open(span, &Piece { bytes, stamp: Stamp { size: object.len() as u64, ..Stamp::default() } })
    }

    #[test]
    fn any_range_opens_and_nothing_altered_does() {
        let (cipher, place) = (Cipher([7; 32]), Place::at(Base::Remote).child("one"));
        for size in [1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES] {
            let plain = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
            let sealed = cipher.seal(&place, &plain);
            assert_eq!(Cipher::plain_size(sealed.len() as u64), size as u64);
            for (start, length) in [(0, size), (size - 1, 9), (size / 2, CHUNK_BYTES), (size, 1)] {
                let expected = &plain[start..size.min(start + length)];
                assert_eq!(read(&cipher, &sealed, &place.span(start as u64, length)).unwrap(), expected);
            }
        }
        let sealed = cipher.seal(&place, &[0; 3 * CHUNK_BYTES]);
        let (start, [first, second, third]) = (
            place.span(0, 2 * CHUNK_BYTES),
            [0, 1, 2].map(|at| &sealed[at * SEALED_BYTES..][..SEALED_BYTES]),
        );
        assert!(read(&cipher, &[first, second, third].concat(), &start).is_some());
        assert!(read(&cipher, &[second, first, third].concat(), &start).is_none());
        assert!(read(&cipher, &[first, second].concat(), &start).is_none());
        assert!(read(&Cipher([8; 32]), &sealed, &start).is_none());
        assert!(read(&cipher, &sealed, &place.parent().child("other").span(0, 1)).is_none());
    }
}
