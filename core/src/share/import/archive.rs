//! Storing the members of a tar archive as they stream by.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use tar::EntryType;

use super::{
    ImportError::{self, Archive, Unpacking},
    Result,
};
use crate::{
    content::{
        Blob,
        view::{self, Codec, Reason, tar::Tar},
    },
    engine::{hash::Hash, limits::MIB, path::RelPath},
    snapshot::tree::{Builder, Built, Entry, Node},
    store::pack::{BlobWriter, PackWriter, Role},
};

/// fcheap's own limit on what it extracts.
const ARCHIVE_BYTES: u64 = 20 << 30;

fn unreadable(why: Reason) -> ImportError {
    if why == Reason::Expands { Archive("it expands past fcheap's limit of 20 GiB") } else { Unpacking(why) }
}

pub async fn store(writer: &mut PackWriter<'_>, file: &Blob, codec: Codec) -> Result<Built> {
    let archive = view::decode(file, codec, ARCHIVE_BYTES);
    let (mut tar, mut nodes) = (Tar::default(), BTreeMap::new());
    while let Some(member) =
        tar.next(&archive).await?.map_err(|why| unreadable(archive.flaw().unwrap_or(why)))?
    {
        let path = RelPath::new(&member.name)
            .filter(|_| !member.name.starts_with(b"/"))
            .ok_or(Archive("a member's name leads outside"))?;
        let mode = member.mode.ok_or(Unpacking(Reason::Damaged))? as u16;
        let node = match member.kind {
            EntryType::Regular => {
                let size = member.range.end - member.range.start;
                Node::file(mode, size, store_range(writer, &archive, member.range).await?)
            }
            EntryType::Directory => Node::directory(mode),
            EntryType::Symlink => {
                let target = member.link.filter(|link| !link.is_empty() && !link.contains(&0));
                Node::symlink(target.ok_or(Archive("a symlink has no target"))?)
            }
            _ => continue,
        };
        if !path.is_empty() {
            nodes.insert(path, node);
        }
    }
    // The checksum comes after the last member.
    if let Some(why) = archive.measured().await?.flaw() {
        return Err(unreadable(why));
    }
    Ok(builder_of(nodes)?.finish(writer).await?)
}

/// If the archive ends before `range` does, the next header shows that.
async fn store_range(writer: &mut PackWriter<'_>, archive: &Blob, range: Range<u64>) -> Result<Hash> {
    let mut content = BlobWriter::default();
    for offset in range.clone().step_by(MIB) {
        let piece = archive.range(offset, (range.end - offset).min(MIB as u64) as usize).await?;
        if piece.is_empty() {
            break;
        }
        content.add(writer, piece).await?;
    }
    Ok(content.finish(writer, Role::Content).await?)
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
