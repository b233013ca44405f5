//! Storing the members of a tar archive as they stream by.

use alloc::{collections::BTreeMap, vec::Vec};

use tar::{EntryType, Header};

use super::{
    ImportError::Archive,
    Result,
    unpack::{CUT_SHORT, Unpacker},
};
use crate::{
    content::view::tar::{BLOCK_BYTES, Overrides},
    engine::{limits::MIB, path::RelPath},
    snapshot::tree::{Builder, Built, Entry, Node},
    store::pack::{BlobWriter, PackWriter, Role},
};

/// fcheap's own limit on what it extracts.
const ARCHIVE_BYTES: u64 = 20 << 30;

pub async fn store(writer: &mut PackWriter<'_>, mut tar: Unpacker) -> Result<Built> {
    let (mut nodes, mut next, mut total) = (BTreeMap::new(), Overrides::default(), 0u64);
    loop {
        let block = tar.exactly(BLOCK_BYTES).await?;
        if block.iter().all(|byte| *byte == 0) {
            return Ok(builder_of(nodes)?.finish(writer).await?);
        }
        let header = Header::from_byte_slice(&block);
        let (Ok(size), kind) = (header.entry_size(), header.entry_type()) else {
            return Err(Archive("a header is damaged"));
        };
        let describes_next = Overrides::come_in(kind);
        let size = if describes_next { size } else { next.size.unwrap_or(size) };
        total = total.saturating_add(size).saturating_add(BLOCK_BYTES as u64);
        if total > ARCHIVE_BYTES || describes_next && size > MIB as u64 {
            return Err(Archive("it holds more than 20 GiB, or a name of more than 1 MiB"));
        }
        if describes_next {
            next.learn(kind, tar.exactly(size as usize).await?);
        } else {
            let Overrides { path, link, .. } = core::mem::take(&mut next);
            let name = path.unwrap_or_else(|| header.path_bytes().into());
            let path = RelPath::new(&name)
                .filter(|_| !name.starts_with(b"/"))
                .ok_or(Archive("a member's name leads outside"))?;
            let link = link.or_else(|| header.link_name_bytes().map(Vec::from));
            nodes.extend(
                member(writer, &mut tar, header, size, link)
                    .await?
                    .filter(|_| !path.is_empty())
                    .map(|node| (path, node)),
            );
        }
        tar.exactly((size.next_multiple_of(BLOCK_BYTES as u64) - size) as usize).await?;
    }
}

async fn member(
    writer: &mut PackWriter<'_>,
    tar: &mut Unpacker,
    header: &Header,
    size: u64,
    link: Option<Vec<u8>>,
) -> Result<Option<Node>> {
    let (kind, mode) =
        (header.entry_type(), header.mode().map_err(|_| Archive("a header is damaged"))? as u16);
    let (mut content, mut left) = (BlobWriter::default(), size);
    while left > 0 {
        let piece = Some(tar.some(left.try_into().unwrap_or(usize::MAX)).await?)
            .filter(|piece| !piece.is_empty())
            .ok_or(CUT_SHORT)?;
        left -= piece.len() as u64;
        if kind.is_file() {
            content.add(writer, piece).await?;
        }
    }
    Ok(match kind {
        EntryType::Regular => Some(Node::file(mode, size, content.finish(writer, Role::Content).await?)),
        EntryType::Directory => Some(Node::directory(mode)),
        EntryType::Symlink => Some(Node::symlink(
            link.filter(|link| !link.is_empty() && !link.contains(&0))
                .ok_or(Archive("a symlink has no target"))?,
        )),
        _ => None,
    })
}

/// An archive need not list the directories above its files.
fn builder_of(mut nodes: BTreeMap<RelPath, Node>) -> Result<Builder> {
    for path in Vec::from_iter(nodes.keys().cloned()) {
        for above in path.ancestors() {
            if !nodes.entry(RelPath::default().child(above)).or_insert(Node::directory(0o755)).is_directory()
            {
                return Err(Archive("a member lies below a file or a link"));
            }
        }
    }
    let mut builder = Builder::default();
    for (path, node) in nodes {
        builder.add(Entry { path, node });
    }
    Ok(builder)
}
