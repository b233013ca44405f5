//! The byte-fed type detector: constant space, and the same verdict however the bytes are split.

use alloc::vec::Vec;

/// The longest signature: WebP's.
const HEAD_BYTES: usize = 12;

/// A binary format that is known by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
    Gif,
    Webp,
    Pdf,
    Zip,
}

impl Format {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            [b'%', b'P', b'D', b'F', b'-', ..] => Some(Self::Pdf),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => Some(Self::Zip),
            _ => None,
        }
    }

    pub fn is_image(self) -> bool {
        !matches!(self, Self::Pdf | Self::Zip)
    }

    pub fn mime_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
            Self::Zip => "application/zip",
        }
    }
}

/// What a whole blob is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It starts with a signature, even if the rest is text.
    Known(Format),
    /// Valid UTF-8 without a NUL.
    Text,
    Binary,
}

impl Verdict {
    pub fn of(bytes: &[u8]) -> Self {
        let mut detector = Detector::default();
        detector.feed(bytes);
        detector.verdict()
    }

    pub fn mime_type(self) -> &'static str {
        match self {
            Self::Known(format) => format.mime_type(),
            Self::Text => "text/plain",
            Self::Binary => "application/octet-stream",
        }
    }
}

/// How far the bytes so far are text.
#[derive(Clone, Copy, Debug, Default)]
enum Decoding {
    /// They are, and end between two characters.
    #[default]
    Between,
    /// They are, and end inside this character.
    Within { bytes: [u8; 4], length: usize },
    /// They are not, whatever follows.
    Failed,
}

impl Decoding {
    fn feed(mut self, mut bytes: &[u8]) -> Self {
        while let (Self::Within { bytes: mut character, length }, [next, rest @ ..]) = (self, bytes) {
            character[length] = *next;
            (self, bytes) = (Self::after(&character[..=length]), rest);
        }
        match self {
            Self::Between => Self::after(bytes),
            _ => self,
        }
    }

    fn after(bytes: &[u8]) -> Self {
        match simdutf8::compat::from_utf8(bytes) {
            _ if memchr::memchr(0, bytes).is_some() => Self::Failed,
            Ok(_) => Self::Between,
            Err(error) if error.error_len().is_some() => Self::Failed,
            Err(error) => {
                let unfinished = &bytes[error.valid_up_to()..];
                let mut character = [0; 4];
                character[..unfinished.len()].copy_from_slice(unfinished);
                Self::Within { bytes: character, length: unfinished.len() }
            }
        }
    }
}

/// Counts bytes, matches a signature and decodes UTF-8, all as the bytes arrive.
#[derive(Clone, Debug, Default)]
pub struct Detector {
    length: u64,
    head: [u8; HEAD_BYTES],
    decoding: Decoding,
}

impl Detector {
    pub fn feed(&mut self, bytes: &[u8]) {
        let filled = self.head().len();
        let taken = bytes.len().min(HEAD_BYTES - filled);
        self.head[filled..filled + taken].copy_from_slice(&bytes[..taken]);
        self.length += bytes.len() as u64;
        if !self.is_settled() {
            self.decoding = self.decoding.feed(bytes);
        }
    }

    /// Whether further bytes can no longer change the verdict.
    pub fn is_settled(&self) -> bool {
        Format::of(self.head()).is_some()
            || matches!(self.decoding, Decoding::Failed) && self.head().len() == HEAD_BYTES
    }

    /// The verdict if the bytes end here.
    pub fn verdict(&self) -> Verdict {
        match (Format::of(self.head()), self.decoding) {
            (Some(format), _) => Verdict::Known(format),
            (None, Decoding::Between) => Verdict::Text,
            (None, _) => Verdict::Binary,
        }
    }

    fn head(&self) -> &[u8] {
        &self.head[..self.length.min(HEAD_BYTES as u64) as usize]
    }
}

/// A few bytes that have the same effect on a [`Detector`]'s verdict as all of `window`, wherever
/// in a blob it lies. This lets several workers go over one large blob.
pub fn condense(window: &[u8]) -> Vec<u8> {
    if window.len() < 64 {
        return window.into();
    }
    let starts_character = |at: &usize| window[*at] & 0xc0 != 0x80;
    let start = (HEAD_BYTES..HEAD_BYTES + 4).find(starts_character).unwrap_or(HEAD_BYTES + 4);
    let end = (window.len() - 4..window.len()).find(starts_character).unwrap_or(window.len() - 4);
    let middle: &[u8] =
        if matches!(Decoding::after(&window[start..end]), Decoding::Between) { b" " } else { b"\0" };
    [&window[..start], middle, &window[end..]].concat()
}
