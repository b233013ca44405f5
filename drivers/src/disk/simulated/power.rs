//! What a power failure leaves.

use std::{collections::BTreeSet, sync::Arc};

use super::files::{Body, Files, Inode, set_entry};

/// Far smaller than a real sector, so that even small files tear.
const SECTOR_BYTES: usize = 64;

type Choose<'a> = &'a mut dyn FnMut(usize) -> usize;

impl Files {
    /// Each unsynced change to a directory survives or not, on its own. So does each sector of a file.
    pub fn lose_power(&mut self, choose: Choose) {
        self.cached.clear();
        for node in &mut self.nodes {
            match &mut node.body {
                Body::File { bytes, synced } if !Arc::ptr_eq(bytes, synced) => {
                    *bytes = Arc::new(tear(synced, bytes, choose));
                    *synced = bytes.clone();
                }
                Body::Directory { synced, unsynced, .. } => {
                    for (name, inode) in unsynced.iter().filter(|_| choose(2) == 0) {
                        set_entry(synced, name, *inode, self.quirks);
                    }
                    node.body = Body::directory(std::mem::take(synced));
                }
                _ => {}
            }
        }
        let mut seen = BTreeSet::new();
        for base in self.bases.clone().into_values() {
            self.separate(base, &mut seen);
        }
    }

    /// Half a rename leaves an inode with two names. Each gets its own copy.
    fn separate(&mut self, mut inode: Inode, seen: &mut BTreeSet<Inode>) -> Inode {
        if !seen.insert(inode) {
            self.nodes.push(self.nodes[inode].clone());
            inode = self.nodes.len() - 1;
        }
        if let Body::Directory { entries, .. } = self.nodes[inode].body.clone() {
            let entries =
                entries.into_iter().map(|(name, child)| (name, self.separate(child, seen))).collect();
            self.nodes[inode].body = Body::directory(entries);
        }
        inode
    }
}

fn tear(old: &[u8], new: &[u8], choose: Choose) -> Vec<u8> {
    let length = match choose(5) {
        0 => return old.into(),
        1 => return new.into(),
        2 => old.len(),
        3 => new.len(),
        _ => old.len().min(new.len()) + choose(old.len().abs_diff(new.len()) + 1),
    };
    let mut torn = old.to_vec();
    torn.resize(length, 0);
    for (sector, written) in
        torn.chunks_mut(SECTOR_BYTES).zip(new.chunks(SECTOR_BYTES)).filter(|_| choose(2) == 0)
    {
        let length = sector.len().min(written.len());
        sector[..length].copy_from_slice(&written[..length]);
    }
    torn
}
