//! Arranging objects from several blocks into new ones, so that the versions of a file lie together.
//!
//! zstd then stores each version as little more than its difference from the one before. Versions are known by their
//! content, so this also works across a rename, and for trees and the chunks of large files.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{
    blocks::OpenBlock,
    catalog::StoredBlock,
    format::{Compression, Object, Role},
};
use crate::engine::{
    hash::Hash,
    limits::{KIB, MIB},
};

/// A block ends at this many objects, once it has [`LEAST_BYTES`]. So reading one of many small objects stays quick,
/// and reading an old version costs a bounded multiple of its size.
const ENOUGH_OBJECTS: usize = 256;
const LEAST_BYTES: usize = 256 * KIB;

/// The most that a block of versions holds.
const VERSIONS_BYTES: usize = 24 * MIB;

/// Whether regrouping would gain little.
pub fn is_full(block: &StoredBlock) -> bool {
    let (plain, stored) = (block.frame.plain_length as usize, block.frame.stored_length as usize);
    let has_many_files = plain >= Role::Content.block_bytes() && block.objects >= 16 && stored * 16 > plain;
    has_many_files || has_enough(block.objects as usize, plain)
}

fn has_enough(objects: usize, bytes: usize) -> bool {
    objects >= ENOUGH_OBJECTS && bytes >= LEAST_BYTES || bytes >= VERSIONS_BYTES
}

/// The newest objects come first, and stay first in their blocks, where they are the quickest to read.
pub fn regroup(objects: Vec<(Role, Hash, Object)>) -> Vec<(OpenBlock, Compression)> {
    let (mut blocks, mut shared) = (Vec::new(), <[OpenBlock; 2]>::default());
    for family in families(objects) {
        let bytes: usize = family.iter().map(|(.., object)| object.bytes.len()).sum();
        let role = family[0].0;
        if family.len() > 1 && bytes >= LEAST_BYTES.min(role.block_bytes()) {
            blocks.extend(blocks_of_versions(family).map(|block| (block, Compression::Versions)));
            continue;
        }
        let block = &mut shared[role as usize];
        for (_, hash, object) in family {
            block.push(hash, object);
        }
        if block.bytes >= role.block_bytes() || has_enough(block.hashes.len(), block.bytes) {
            blocks.push((core::mem::take(block), Compression::Quick));
        }
    }
    let rest = shared.into_iter().filter(|block| !block.hashes.is_empty());
    blocks.extend(rest.map(|block| (block, Compression::Quick)));
    blocks
}

type Family = Vec<(Role, Hash, Object)>;

/// Blocks are filled from the oldest version on, so the one with room is the one that later versions are like.
fn blocks_of_versions(mut family: Family) -> impl Iterator<Item = OpenBlock> {
    core::iter::from_fn(move || {
        let (mut count, mut bytes) = (0, 0);
        while count < family.len() && !has_enough(count, bytes) {
            count += 1;
            bytes += family[family.len() - count].2.bytes.len();
        }
        let mut block = OpenBlock::default();
        for (_, hash, object) in family.drain(family.len() - count..) {
            block.push(hash, object);
        }
        (count > 0).then_some(block)
    })
}

/// Objects that are alike, in the order of their first members.
fn families(objects: Vec<(Role, Hash, Object)>) -> Vec<Family> {
    let (mut families, mut family_of_feature) = (Vec::<Family>::new(), BTreeMap::<u64, usize>::new());
    for member in objects {
        let features = features(&member.2.bytes);
        let votes = features.map(|feature| family_of_feature.get(&feature?).copied());
        let wins =
            |family: &usize| votes.iter().filter(|vote| **vote == Some(*family)).count() >= SHARED_FEATURES;
        let family = votes.into_iter().flatten().find(wins).unwrap_or(families.len());
        if family == families.len() {
            families.push(Vec::new());
        }
        families[family].push(member);
        // The family follows its latest member, however far the versions drift from the first.
        family_of_feature.extend(features.into_iter().flatten().map(|feature| (feature, family)));
    }
    families
}

const FEATURES: usize = 8;
const SHARED_FEATURES: usize = 5;
const SHORTEST_PIECE: usize = 8;

/// The smallest hashes of its lines. Two objects share about as many of them as they share of their lines. Trees and
/// minified text have no lines, so a NUL or a comma also ends one.
fn features(bytes: &[u8]) -> [Option<u64>; FEATURES] {
    let (mut smallest, mut start) = ([u64::MAX; FEATURES], 0);
    for end in memchr::memchr3_iter(b'\n', 0, b',', bytes) {
        let piece = &bytes[start..end];
        start = end + 1;
        if piece.len() >= SHORTEST_PIECE
            && let hash = mix(piece)
            && hash < smallest[FEATURES - 1]
            && let Err(at) = smallest.binary_search(&hash)
        {
            smallest[at..].rotate_right(1);
            smallest[at] = hash;
        }
    }
    smallest.map(|hash| (hash != u64::MAX).then_some(hash))
}

/// A quick hash that is the same in every process. A collision costs only space.
fn mix(piece: &[u8]) -> u64 {
    let words = piece.as_chunks().0.iter().chain(piece.last_chunk());
    words.fold(piece.len() as u64, |hash, word| {
        let product = u128::from(hash ^ u64::from_le_bytes(*word)) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    })
}

#[cfg(test)]
mod tests {
    use alloc::{format, string::String};

    use super::*;

    /// Each version has one more of its lines edited.
    fn version(file: usize, edits: usize) -> (Role, Hash, Object) {
        let line =
            |line| format!("line {line} of file {file}{}\n", if line < edits { " is edited" } else { "" });
        let text =
            String::from("// A licence that all files share.\n") + &String::from_iter((0..300).map(line));
        (Role::Content, Hash([file as u8; 32]), Object::whole(text.into()))
    }

    #[test]
    fn versions_form_one_family_even_when_no_line_of_the_first_is_left() {
        let interleaved = (0..300).flat_map(|edits| (0..3).map(move |file| version(file, edits)));
        let families = families(interleaved.collect());
        let files = |family: &Family| Vec::from_iter(family.iter().map(|(_, hash, _)| hash.0[0]));
        assert_eq!(Vec::from_iter(families.iter().map(files)), [[0; 300], [1; 300], [2; 300]]);
    }

    #[test]
    fn the_oldest_versions_fill_a_block_and_the_newest_leave_room() {
        let blocks = regroup((0..300).map(|edits| version(0, edits)).collect());
        assert_eq!(Vec::from_iter(blocks.iter().map(|(block, _)| block.hashes.len())), [ENOUGH_OBJECTS, 44]);
    }
}
