//! Making an image small enough for a model to look at.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use displaydoc::Display;
use image::{
    DynamicImage, ImageError,
    codecs::{jpeg::JpegEncoder, png::PngEncoder},
};

use super::detect::Format;
use crate::engine::{
    effect::{Compute, IoResult, Piece},
    error::ErrorKind,
    limits::{IMAGE_FILE_BYTES, IMAGE_PIXELS, IMAGE_REPLY_BYTES},
};

const AS_BYTES: &str = "`offset` and `byte_count` read its bytes";

#[derive(Debug, Display)]
pub enum PictureError {
    #[displaydoc(
        "the image has {0} bytes, over the limit of {IMAGE_FILE_BYTES}; scale it down first, or {AS_BYTES}"
    )]
    FileTooLarge(u64),
    #[displaydoc(
        "the image claims {0}x{1} pixels, over the limit of {IMAGE_PIXELS}; scale it down first, or {AS_BYTES}"
    )]
    TooManyPixels(usize, usize),
    #[displaydoc("the image is broken: {0}; {AS_BYTES}")]
    Broken(String),
}

impl PictureError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::FileTooLarge(_) | Self::TooManyPixels(..) | Self::Broken(_) => ErrorKind::Invalid,
        }
    }
}

impl From<ImageError> for PictureError {
    fn from(error: ImageError) -> Self {
        Self::Broken(error.to_string())
    }
}

#[derive(Debug)]
pub struct Fit {
    pub format: Format,
    pub file: Bytes,
    pub max_edge: u32,
}

#[derive(Debug)]
pub struct Picture {
    /// Those of the original.
    pub size: (u32, u32),
    pub is_scaled: bool,
    pub format: Format,
    pub file: Bytes,
}

/// The limit holds for the image in base64.
const FILE_BYTES: usize = IMAGE_REPLY_BYTES / 4 * 3;
const JPEG_QUALITY: u8 = 85;

impl Compute for Fit {
    type Output = Result<Picture, PictureError>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Self::Output {
        let Self { format, file, max_edge } = self;
        let claimed = imagesize::blob_size(&file).map_err(|error| PictureError::Broken(error.to_string()))?;
        if (claimed.width as u64).saturating_mul(claimed.height as u64) > IMAGE_PIXELS {
            return Err(PictureError::TooManyPixels(claimed.width, claimed.height));
        }
        let original = image::load_from_memory(&file)?;
        let (size, longest) =
            ((original.width(), original.height()), original.width().max(original.height()));
        if longest <= max_edge && file.len() <= FILE_BYTES {
            return Ok(Picture { size, is_scaled: false, format, file });
        }
        let mut edge = max_edge.min(longest);
        loop {
            if let Some((format, file)) = encode(&original.thumbnail(edge, edge), format)? {
                return Ok(Picture { size, is_scaled: edge < longest, format, file: file.into() });
            }
            edge = edge * 3 / 4;
        }
    }
}

/// PNG keeps the text of a screenshot sharp, so JPEG is for photographs and for what PNG cannot fit.
fn encode(image: &DynamicImage, original: Format) -> Result<Option<(Format, Vec<u8>)>, ImageError> {
    let mut file = Vec::new();
    if original != Format::Jpeg {
        image.write_with_encoder(PngEncoder::new(&mut file))?;
        if file.len() <= FILE_BYTES {
            return Ok(Some((Format::Png, file)));
        }
        file.clear();
    }
    image.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))?;
    Ok((file.len() <= FILE_BYTES).then_some((Format::Jpeg, file)))
}
