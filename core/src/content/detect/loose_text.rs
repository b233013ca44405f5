//! The forgiving notion of text that reading by line, scanning and indexing use.

use super::Format;

pub const SAMPLE_BYTES: usize = 8192;

/// Whether content that starts with `head` is text, or would be but for a few stray bytes.
///
/// A log with a Latin-1 name or a torn write in it must stay readable. Random bytes are invalid
/// about two times in five, and UTF-16 or machine code is rich in NULs.
pub fn reads_as_text(head: &[u8]) -> bool {
    let sample = &head[..head.len().min(SAMPLE_BYTES)];
    let nuls = memchr::memchr_iter(0, sample).count();
    let invalid = match simdutf8::basic::from_utf8(sample) {
        Ok(_) => 0,
        Err(_) => sample.utf8_chunks().map(|chunk| chunk.invalid().len()).sum(),
    };
    Format::of(sample).is_none()
        && nuls <= sample.len() / 64
        && invalid <= sample.len().div_ceil(8).min(sample.len() / 3)
}
