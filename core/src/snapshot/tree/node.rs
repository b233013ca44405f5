//! The bytes of a tree: one directory's names, kinds, modes and hashes, and no times.

use alloc::vec::Vec;

use bytes::{Buf, BufMut};

use crate::{
    engine::{
        effect::Kind,
        hash::Hash,
        path::{RelPath, is_name},
    },
    store::pack::{
        Wanted,
        format::{TREE_MAGIC, take_array},
        recipe::CHUNK_MAX_BYTES,
    },
};

const PERMISSIONS: u16 = 0o777;
const NO_TREE: Hash = Hash([0; 32]);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Never [`Kind::Special`].
    pub kind: Kind,
    pub mode: u16,
    /// Of a file's content, a link's target or a directory's tree, as is the hash.
    pub size: u64,
    pub hash: Hash,
}

impl Node {
    pub fn file(mode: u16, size: u64, hash: Hash) -> Self {
        Self { kind: Kind::File, mode: mode & PERMISSIONS, size, hash }
    }

    /// Its size and hash are filled in when its tree is built.
    pub fn directory(mode: u16) -> Self {
        Self { kind: Kind::Directory, ..Self::file(mode, 0, NO_TREE) }
    }

    pub fn symlink(target: Vec<u8>) -> Self {
        Self {
            mode: PERMISSIONS,
            size: target.len() as u64,
            hash: Hash::of(&target),
            kind: Kind::Symlink(target),
        }
    }

    /// A request for its content, or for the recipe of it.
    pub fn wanted<N>(&self, note: N) -> Wanted<N> {
        Wanted { hash: self.hash, size: if self.size > CHUNK_MAX_BYTES as u64 { 0 } else { self.size }, note }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    /// Its hash, if it is a directory.
    pub fn tree(&self) -> Option<Hash> {
        self.is_directory().then_some(self.hash)
    }

    pub(super) fn lacks_tree(&self) -> bool {
        self.tree() == Some(NO_TREE)
    }

    /// Whether the two differ in nothing but their modes.
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.kind == other.kind && (self.is_directory() || self.hash == other.hash)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: RelPath,
    pub node: Node,
}

/// `entries` come in ascending order of name.
pub fn encode<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<u8> {
    let mut bytes = Vec::from(TREE_MAGIC);
    for Entry { path, node } in entries {
        bytes.put_slice(path.name());
        bytes.put_u8(0);
        if let Kind::Symlink(target) = &node.kind {
            bytes.put_u8(b'l');
            bytes.put_slice(target);
            bytes.put_u8(0);
        } else {
            bytes.put_u8(if node.is_directory() { b'd' } else { b'f' });
            bytes.put_u16_le(node.mode);
            bytes.put_u64_le(node.size);
            bytes.put_slice(&node.hash.0);
        }
    }
    bytes
}

/// The entries of the tree of `directory`. Whatever the bytes, each path is one name below it.
pub fn decode(directory: &RelPath, bytes: &[u8]) -> Option<Vec<Entry>> {
    let (mut rest, mut entries) = (bytes.strip_prefix(TREE_MAGIC)?, Vec::<Entry>::new());
    while !rest.is_empty() {
        let is_next =
            |name: &&[u8]| is_name(name) && entries.last().is_none_or(|last| last.path.name() < *name);
        let path = directory.child(take_string(&mut rest).filter(is_next)?);
        let node = match rest.try_get_u8().ok()? {
            b'l' => Node::symlink(take_string(&mut rest).filter(|target| !target.is_empty())?.into()),
            letter @ (b'd' | b'f') => Node {
                kind: if letter == b'd' { Kind::Directory } else { Kind::File },
                mode: rest.try_get_u16_le().ok().filter(|mode| *mode <= PERMISSIONS)?,
                size: rest.try_get_u64_le().ok().filter(|size| i64::try_from(*size).is_ok())?,
                hash: Hash(take_array(&mut rest)?),
            },
            _ => return None,
        };
        entries.push(Entry { path, node });
    }
    Some(entries)
}

fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (string, rest) = bytes.split_at(memchr::memchr(0, bytes)?);
    *bytes = &rest[1..];
    Some(string)
}
