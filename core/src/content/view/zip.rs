//! Where the members of a zip archive lie.

use alloc::vec::Vec;

use bytes::Bytes;
use rawzip::{CompressionMethod, ZipArchive};

use super::{Openable, Reason, codec::Codec};

pub struct Entry {
    pub name: Vec<u8>,
    pub size: u64,
    pub checksum: u32,
    pub data: Openable<(Bytes, Codec)>,
}

fn codec(method: CompressionMethod) -> Openable<Codec> {
    match method {
        CompressionMethod::STORE => Ok(Codec::Copy),
        CompressionMethod::DEFLATE => Ok(Codec::Deflate),
        CompressionMethod::BZIP2 => Ok(Codec::Bzip2),
        CompressionMethod::ZSTD => Ok(Codec::Zstd),
        CompressionMethod::XZ => Ok(Codec::Xz),
        _ => Err(Reason::Unsupported),
    }
}

/// At most `most` entries, with why the list ends early.
pub fn list(file: &Bytes, most: usize) -> Openable<(Vec<Entry>, Option<Reason>)> {
    let (archive, mut entries) = (ZipArchive::from_slice(&file[..]).or(Err(Reason::Damaged))?, Vec::new());
    // Members that share their bytes could have them read any number of times, to no output.
    let mut unclaimed_bytes = file.len() as u64;
    for record in archive.entries() {
        let Ok(record) = record else { return Ok((entries, Some(Reason::Damaged))) };
        if entries.len() >= most {
            return Ok((entries, Some(Reason::Expands)));
        }
        // Some programs on Windows write its own separator.
        let name = record.file_path().as_bytes().iter().map(|byte| if *byte == b'\\' { b'/' } else { *byte });
        let name = Vec::from_iter(name);
        if name.ends_with(b"/") || record.mode().is_symlink() {
            continue;
        }
        let mut data = || {
            let (start, end) =
                archive.get_entry(record.wayfinder()).or(Err(Reason::Damaged))?.compressed_data_range();
            unclaimed_bytes = unclaimed_bytes.checked_sub(end - start).ok_or(Reason::Expands)?;
            Ok((file.slice(start as usize..end as usize), codec(record.compression_method())?))
        };
        let data = if record.flags().is_encrypted() { Err(Reason::Encrypted) } else { data() };
        entries.push(Entry { name, size: record.uncompressed_size_hint(), checksum: record.crc32(), data });
    }
    Ok((entries, None))
}
