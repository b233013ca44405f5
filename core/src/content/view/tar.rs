//! Where the members of a tar archive lie.

use alloc::vec::Vec;
use core::ops::Range;

use tar::{EntryType, Header, PaxExtensions};

use super::{Openable, Reason, first_non_zero};
use crate::{
    content::Blob,
    engine::{error::Result, limits::MIB},
};

const BLOCK_BYTES: usize = 512;

/// The oldest format has no mark, and nor has the label of a volume. They are known by their checksums.
pub fn begins(head: &[u8]) -> bool {
    const CHECKSUM: Range<usize> = 148..156;
    if matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0")) {
        return true;
    }
    let Some(block) = head.get(..BLOCK_BYTES).filter(|block| block[CHECKSUM].contains(&0)) else {
        return false;
    };
    let counted = |(at, byte): (usize, &u8)| u32::from(if CHECKSUM.contains(&at) { b' ' } else { *byte });
    Header::from_byte_slice(block)
        .cksum()
        .is_ok_and(|sum| sum == block.iter().enumerate().map(counted).sum::<u32>())
}

/// What members that describe the next one have said.
#[derive(Default)]
struct Overrides {
    path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
    /// The real name of a sparse file.
    sparse_path: Option<Vec<u8>>,
}

impl Overrides {
    fn come_in(kind: EntryType) -> bool {
        matches!(kind, EntryType::XHeader | EntryType::GNULongName | EntryType::GNULongLink)
    }

    fn learn(&mut self, kind: EntryType, mut body: Vec<u8>) {
        match kind {
            EntryType::XHeader => {
                for extension in PaxExtensions::new(&body).flatten() {
                    match extension.key_bytes() {
                        b"path" => self.path = Some(extension.value_bytes().into()),
                        b"linkpath" => self.link = Some(extension.value_bytes().into()),
                        b"size" => self.size = extension.value().ok().and_then(|size| size.parse().ok()),
                        b"GNU.sparse.name" => self.sparse_path = Some(extension.value_bytes().into()),
                        key => self.is_sparse |= key.starts_with(b"GNU.sparse."),
                    }
                }
            }
            _ => {
                body.pop_if(|last| *last == 0);
                *if kind == EntryType::GNULongName { &mut self.path } else { &mut self.link } = Some(body);
            }
        }
    }
}

pub struct Entry {
    pub name: Vec<u8>,
    pub kind: EntryType,
    /// `None` if the header's is damaged.
    pub mode: Option<u32>,
    pub link: Option<Vec<u8>>,
    pub range: Range<u64>,
    pub is_sparse: bool,
}

#[derive(Default)]
pub struct Tar {
    /// Of the next header.
    offset: u64,
}

impl Tar {
    pub async fn next_file(&mut self, archive: &Blob) -> Result<Openable<Option<Entry>>> {
        const FILES: [EntryType; 3] = [EntryType::Regular, EntryType::Continuous, EntryType::GNUSparse];
        loop {
            match self.next(archive).await? {
                // In the oldest format, a directory is a file whose name ends with a slash.
                Ok(Some(entry))
                    if !FILES.contains(&entry.kind)
                        || entry.name.ends_with(b"/") && entry.range.is_empty() => {}
                file => return Ok(file),
            }
        }
    }

    pub async fn next(&mut self, archive: &Blob) -> Result<Openable<Option<Entry>>> {
        let mut overrides = Overrides::default();
        loop {
            let block = archive.range(self.offset, BLOCK_BYTES).await?;
            if block.len() < BLOCK_BYTES {
                return Ok(Err(Reason::Damaged));
            }
            if block.iter().all(|byte| *byte == 0) {
                // That is the end, unless `cat` has put another archive after it.
                let Some(more) = first_non_zero(archive, self.offset).await? else { return Ok(Ok(None)) };
                self.offset = more - more % BLOCK_BYTES as u64;
                continue;
            }
            let header = Header::from_byte_slice(&block);
            let (kind, start) = (header.entry_type(), self.offset + BLOCK_BYTES as u64);
            let describes_next = Overrides::come_in(kind);
            // The label of a volume leaves its size blank.
            let own_size = if kind.as_byte() == b'V' { Some(0) } else { header.entry_size().ok() };
            let size = overrides.size.filter(|_| !describes_next).or(own_size);
            let most = if describes_next { MIB as u64 } else { 1 << 60 };
            let Some(size) = size.filter(|size| *size <= most) else { return Ok(Err(Reason::Damaged)) };
            self.offset = start + size.next_multiple_of(BLOCK_BYTES as u64);
            if describes_next {
                overrides.learn(kind, archive.range(start, size as usize).await?.into());
                continue;
            }
            return Ok(Ok(Some(Entry {
                name: overrides.sparse_path.or(overrides.path).unwrap_or_else(|| header.path_bytes().into()),
                kind,
                mode: header.mode().ok(),
                link: overrides.link.or_else(|| header.link_name_bytes().map(Vec::from)),
                range: start..start + size,
                is_sparse: overrides.is_sparse || kind.is_gnu_sparse(),
            })));
        }
    }
}
