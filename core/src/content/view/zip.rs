//! Where the members of a zip archive lie.

use alloc::{string::String, vec::Vec};

use bytes::Bytes;
use rawzip::{CompressionMethod, ZipArchive};

use super::{Openable, Reason, codec::Codec};

/// The record that ends a zip is looked for in so much, which leaves room for a comment.
pub const END_BYTES: usize = 1024;

/// The upper half of code page 437, in which zips have their names unless they are UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

/// Whether the content ends as a zip does.
pub fn ends(content: &[u8]) -> bool {
    let end = &content[content.len().saturating_sub(END_BYTES)..];
    memchr::memmem::find_iter(end, b"PK\x05\x06").any(|at| match end.get(at + 20..) {
        Some([low, high, comment @ ..]) => usize::from(u16::from_le_bytes([*low, *high])) == comment.len(),
        _ => false,
    })
}

/// Many programs write UTF-8 without saying so, and some on Windows write its own separator.
fn name(bytes: &[u8]) -> Vec<u8> {
    let decode = |byte: &u8| match byte.checked_sub(0x80) {
        Some(upper) => CP437.chars().nth(upper.into()).unwrap_or_default(),
        None => char::from(*byte),
    };
    let name = str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(decode).collect(), String::from);
    name.replace('\\', "/").into()
}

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
        let name = name(record.file_path().as_bytes());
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
