//! The forgiving notion of text that every reader shares.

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

/// The same, but it also takes text in a legacy encoding, and a log in which a crash left a hole of NULs.
///
/// Such text has hardly any control codes. Random bytes have one in ten.
pub fn is_legible(head: &[u8]) -> bool {
    const HOLE_BYTES: usize = 256;
    if reads_as_text(head) {
        return true;
    }
    let sample = &head[..head.len().min(SAMPLE_BYTES)];
    let runs = sample.chunk_by(|a, b| a == b).filter(|run| run[0] != 0 || run.len() < HOLE_BYTES);
    let (mut length, mut controls) = (0, 0);
    for run in runs {
        length += run.len();
        controls += run.len() * usize::from(matches!(run[0], 0x00..=0x06 | 0x0e..=0x1a | 0x1c..=0x1f));
    }
    // A few random bytes may have none by chance.
    let is_telling = length >= 64 || sample.ends_with(b"\n");
    Format::of(sample).is_none() && is_telling && controls <= length / 64
}

/// Whether it is text with a NUL after each item, as from `find -print0`. UTF-16 has more, and a log with a stray one fewer.
pub fn is_parted_by_nuls(head: &[u8]) -> bool {
    let sample = &head[..head.len().min(SAMPLE_BYTES)];
    let count = |byte| memchr::memchr_iter(byte, sample).count();
    let is_stray =
        |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && !matches!(byte, 0 | 0x1b);
    let nuls = count(0);
    (2..=sample.len() / 3).contains(&nuls)
        && (nuls > count(b'\n') || !is_legible(sample))
        && memchr::memmem::find(sample, &[0, 0, 0]).is_none()
        && !sample.iter().any(is_stray)
        // The sample may end within a character.
        && !str::from_utf8(sample).is_err_and(|error| error.error_len().is_some())
}

pub fn end_lines_at_nuls(text: &mut [u8]) {
    for byte in text.iter_mut().filter(|byte| **byte == 0) {
        *byte = b'\n';
    }
}
