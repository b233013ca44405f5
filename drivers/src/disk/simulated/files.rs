//! Inodes and directories, with POSIX's rules for changing them.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use cairn_core::effect::{
    Base, Change, Duplication, IoError, IoResult, Kind, Piece, Place, Span, Stamp, Stat,
};

use super::volume::{Quirks, is_same_folded};
use crate::disk::{Listing, ancestry, parent, volume};

pub type Inode = usize;
pub type Entries = BTreeMap<Vec<u8>, Inode>;

const UMASK: u16 = 0o022;
const READ: u16 = 0o400;
const WRITE: u16 = 0o200;
const SEARCH: u16 = 0o100;
const NAME_BYTES: usize = 255;

#[derive(Clone)]
pub enum Body {
    File {
        bytes: Arc<Vec<u8>>,
        synced: Arc<Vec<u8>>,
    },
    /// `unsynced` lists what each name has been set to since `synced`.
    Directory {
        entries: Entries,
        synced: Entries,
        unsynced: Vec<(Vec<u8>, Option<Inode>)>,
    },
    Symlink(Vec<u8>),
    Special,
}

impl Body {
    pub fn directory(entries: Entries) -> Self {
        Self::Directory { synced: entries.clone(), entries, unsynced: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Node {
    pub body: Body,
    pub mode: u16,
    pub changed: i64,
}

#[derive(Clone, Default)]
pub struct Files {
    pub nodes: Vec<Node>,
    pub bases: BTreeMap<Base, Inode>,
    pub now: i64,
    pub room: Option<usize>,
    pub quirks: Quirks,
    /// What has been written out to each drive's cache, and not changed since.
    pub cached: BTreeMap<Inode, Base>,
    pub flushes: usize,
}

impl Files {
    pub fn find(&self, place: &Place) -> IoResult<Inode> {
        self.follow(place.base, place.path.as_bytes())
    }

    fn follow(&self, base: Base, path: &[u8]) -> IoResult<Inode> {
        let mut names = path.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(*self.bases.get(&base).ok_or(IoError::NotFound)?, |directory, name| {
            let entries = self.entries(directory, SEARCH)?;
            entry(entries, name, self.quirks).map(|(_, inode)| *inode).ok_or(IoError::NotFound)
        })
    }

    fn permit(&self, inode: Inode, rights: u16) -> IoResult<()> {
        if self.nodes[inode].mode & rights == rights { Ok(()) } else { Err(IoError::PermissionDenied) }
    }

    fn entries(&self, inode: Inode, rights: u16) -> IoResult<&Entries> {
        let Body::Directory { entries, .. } = &self.nodes[inode].body else { return Err(IoError::WrongKind) };
        self.permit(inode, rights).map(|()| entries)
    }

    pub fn stat(&self, inode: Inode) -> Stat {
        let Node { body, mode, changed } = &self.nodes[inode];
        let (kind, size) = match body {
            Body::File { bytes, .. } => (Kind::File, bytes.len()),
            Body::Directory { .. } => (Kind::Directory, 0),
            Body::Symlink(target) => (Kind::Symlink(target.clone()), target.len()),
            Body::Special => (Kind::Special, 0),
        };
        Stat {
            kind,
            mode: *mode,
            stamp: Stamp { size: size as u64, inode: inode as u64, modified: *changed, changed: *changed },
        }
    }

    /// In descending order, so that nothing comes to rely on a sorted listing.
    pub fn list(&self, place: &Place) -> IoResult<Listing> {
        let entries = self.entries(self.find(place)?, READ | SEARCH)?;
        Ok(entries.iter().rev().map(|(name, inode)| (name.clone(), self.stat(*inode))).collect())
    }

    pub fn read(&self, Span { place, offset, length }: &Span) -> IoResult<Piece> {
        let inode = self.find(place)?;
        let Body::File { bytes, .. } = &self.nodes[inode].body else { return Err(IoError::WrongKind) };
        self.permit(inode, READ)?;
        let rest = bytes.get(*offset as usize..).unwrap_or_default();
        Ok(Piece {
            bytes: Bytes::copy_from_slice(&rest[..rest.len().min(*length)]),
            stamp: self.stat(inode).stamp,
        })
    }

    pub fn change(&mut self, change: &Change) -> IoResult<()> {
        match change {
            Change::MakeDirectory { place, mode } => match self.find(place) {
                Ok(inode) => self.entries(inode, 0).map(drop),
                Err(_) => self.add(place, Body::directory(Entries::new()), mode & !UMASK).map(drop),
            },
            Change::Create { place, bytes, .. } if place.base.is_remote() => match self.find(place) {
                Ok(_) => Err(IoError::AlreadyExists),
                Err(_) => self.put(place, bytes.to_vec()),
            },
            Change::Remove { place } if place.base.is_remote() && self.find(place).is_ok() => {
                self.link(place, None)?;
                self.find(&parent(place)).map(|directory| self.make_durable(directory))
            }
            Change::Create { place, mode, bytes } => {
                let inode =
                    self.add(place, Body::File { bytes: Arc::default(), synced: Arc::default() }, *mode)?;
                self.write(inode, 0, bytes)
            }
            Change::Put { place, pieces } => self.put(place, pieces.concat()),
            Change::Write { place, offset, pieces } => {
                self.write(self.writable(place)?, *offset as usize, &pieces.concat())
            }
            Change::Resize { place, size } => {
                self.content(self.writable(place)?).map(|bytes| bytes.resize(*size as usize, 0))
            }
            Change::Symlink { place, target } => {
                self.add(place, Body::Symlink(target.clone()), 0o777).map(drop)
            }
            Change::SetMode { place, mode } => {
                let inode = self.openable(place)?;
                self.touch(inode).mode = *mode;
                Ok(())
            }
            Change::SetOwner { .. } => Err(IoError::PermissionDenied),
            Change::Duplicate { from, to, way: Duplication::Copy } => {
                let whole = Span { place: from.clone(), offset: 0, length: usize::MAX };
                let (bytes, Node { mode, changed, .. }) =
                    (self.read(&whole)?.bytes, self.nodes[self.find(from)?].clone());
                let inode =
                    self.add(to, Body::File { bytes: Arc::default(), synced: Arc::default() }, mode)?;
                let written = self.write(inode, 0, &bytes);
                self.nodes[inode].changed = changed;
                written.or_else(|error| self.change(&Change::Remove { place: to.clone() }).and(Err(error)))
            }
            // Each base is a volume of its own.
            Change::Duplicate { .. } => Err(IoError::Other("it is on another volume".into())),
            Change::Replace { from, to } => self.rename(from, to),
            Change::Rename { from, to } => volume::rename(self, from, to),
            Change::Remove { place } | Change::RemoveDirectory { place } => {
                let inode = match self.find(place) {
                    Err(IoError::NotFound) => return Ok(()),
                    found => found?,
                };
                self.may_unlink(inode, matches!(change, Change::RemoveDirectory { .. }))?;
                self.link(place, None).map(|()| self.free(inode))
            }
            Change::Sync { places } => volume::sync(self, places),
        }
    }

    /// As in object storage, the directories above need not be made, and nothing needs a sync.
    fn put(&mut self, place: &Place, bytes: Vec<u8>) -> IoResult<()> {
        let above = Vec::from_iter(ancestry(place).skip(1));
        above.iter().rev().try_for_each(|place| {
            self.change(&Change::MakeDirectory { place: place.clone(), mode: 0o700 })
        })?;
        self.change(&Change::Remove { place: place.clone() })?;
        self.add(place, Body::File { synced: Arc::new(bytes.clone()), bytes: Arc::new(bytes) }, 0o600)?;
        above.iter().try_for_each(|place| self.find(place).map(|inode| self.make_durable(inode)))
    }

    fn touch(&mut self, inode: Inode) -> &mut Node {
        self.cached.remove(&inode);
        let node = &mut self.nodes[inode];
        node.changed = self.now;
        node
    }

    pub fn openable(&self, place: &Place) -> IoResult<Inode> {
        let inode = self.find(place)?;
        if matches!(self.nodes[inode].body, Body::Symlink(_)) { Err(IoError::WrongKind) } else { Ok(inode) }
    }

    fn writable(&self, place: &Place) -> IoResult<Inode> {
        self.openable(place).and_then(|inode| self.permit(inode, WRITE).map(|()| inode))
    }

    fn content(&mut self, inode: Inode) -> IoResult<&mut Vec<u8>> {
        match &mut self.touch(inode).body {
            Body::File { bytes, .. } => Ok(Arc::make_mut(bytes)),
            _ => Err(IoError::WrongKind),
        }
    }

    /// A full disk takes the part that fits.
    fn write(&mut self, inode: Inode, offset: usize, wanted: &[u8]) -> IoResult<()> {
        let taken = wanted.len().min(self.room.unwrap_or(usize::MAX));
        self.room = self.room.map(|room| room - taken);
        let bytes = self.content(inode)?;
        if taken > 0 {
            bytes.resize(bytes.len().max(offset + taken), 0);
            bytes[offset..offset + taken].copy_from_slice(&wanted[..taken]);
        }
        if taken < wanted.len() { Err(IoError::NoSpace) } else { Ok(()) }
    }

    fn free(&mut self, inode: Inode) {
        if let (Some(room), Body::File { bytes, .. }) = (&mut self.room, &self.nodes[inode].body) {
            *room += bytes.len();
        }
    }

    pub fn add(&mut self, place: &Place, body: Body, mode: u16) -> IoResult<Inode> {
        if self.find(place).is_ok() {
            return Err(IoError::AlreadyExists);
        }
        let inode = self.nodes.len();
        self.link(place, Some(inode))?;
        self.nodes.push(Node { body, mode, changed: self.now });
        Ok(inode)
    }

    /// Sets or clears a name. A base is durable as soon as it is made.
    fn link(&mut self, place: &Place, inode: Option<Inode>) -> IoResult<()> {
        let (parent, name) = place.path.split();
        if name.is_empty() {
            self.bases.remove(&place.base);
            self.bases.extend(inode.map(|inode| (place.base, inode)));
            return Ok(());
        }
        let parent = self.follow(place.base, parent)?;
        self.entries(parent, WRITE | SEARCH)?;
        if name.len() > NAME_BYTES {
            return Err(IoError::BadName);
        }
        let quirks = self.quirks;
        if let Body::Directory { entries, unsynced, .. } = &mut self.touch(parent).body {
            set_entry(entries, name, inode, quirks);
            unsynced.push((name.into(), inode));
        }
        Ok(())
    }

    fn may_unlink(&self, inode: Inode, as_directory: bool) -> IoResult<()> {
        match (self.entries(inode, 0), as_directory) {
            (Ok(entries), true) if !entries.is_empty() => Err(IoError::NotEmpty),
            (Ok(_), true) | (Err(_), false) => Ok(()),
            _ => Err(IoError::WrongKind),
        }
    }

    pub fn rename(&mut self, from: &Place, to: &Place) -> IoResult<()> {
        let inode = self.find(from)?;
        self.entries(self.follow(from.base, from.path.split().0)?, WRITE)?;
        match self.find(to) {
            // These are two spellings of one name.
            Ok(old) if old == inode => return self.link(to, Some(inode)),
            Ok(old) => self.may_unlink(old, self.entries(inode, 0).is_ok()).map(|()| self.free(old))?,
            Err(_) => {}
        }
        self.link(to, Some(inode))?;
        self.touch(inode);
        self.link(from, None)
    }

    pub fn make_durable(&mut self, inode: Inode) {
        match &mut self.nodes[inode].body {
            Body::File { bytes, synced } => *synced = bytes.clone(),
            Body::Directory { synced, unsynced, .. } => {
                for (name, inode) in unsynced.drain(..) {
                    set_entry(synced, &name, inode, self.quirks);
                }
            }
            Body::Symlink(_) | Body::Special => {}
        }
    }
}

/// The entry that `name` leads to, with its own spelling.
fn entry<'a>(entries: &'a Entries, name: &[u8], quirks: Quirks) -> Option<(&'a Vec<u8>, &'a Inode)> {
    match entries.get_key_value(name) {
        None if quirks.folds_names => entries.iter().find(|(other, _)| is_same_folded(name, other)),
        exact => exact,
    }
}

pub fn set_entry(entries: &mut Entries, name: &[u8], inode: Option<Inode>, quirks: Quirks) {
    if let Some(spelling) = entry(entries, name, quirks).map(|(spelling, _)| spelling.clone()) {
        entries.remove(&spelling);
    }
    if let Some(inode) = inode {
        entries.insert(name.into(), inode);
    }
}
