//! Making an image small enough for a model to look at.

mod compare;
mod frames;

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use displaydoc::Display;
use image::{
    DynamicImage, GenericImageView, ImageError, RgbImage, Rgba,
    codecs::{jpeg::JpegEncoder, png::PngEncoder},
    metadata::Orientation,
};
use img_parts::{DynImage, ImageEXIF};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::compare::{Comparison, compare};
use super::detect::Format;
use crate::engine::{
    error::ErrorKind,
    limits::{IMAGE_EDGE, IMAGE_FILE_BYTES, IMAGE_PIXELS, IMAGE_REPLY_BYTES},
};

pub const DEFAULT_EDGE: u32 = 1568;
const AS_BYTES: &str = "`offset` and `byte_count` read its bytes";

#[derive(Debug, Display)]
pub enum PictureError {
    #[displaydoc(
        "the image has {0} bytes, over the limit of {IMAGE_FILE_BYTES}; scale it down first, or {AS_BYTES}"
    )]
    FileTooLarge(u64),
    #[displaydoc(
        "the image claims {0}x{1} pixels, over the limit of {2}; scale it down first, or {AS_BYTES}"
    )]
    TooManyPixels(usize, usize, u64),
    #[displaydoc("the image is too large to decode; scale it down first, or {AS_BYTES}")]
    TooDeep,
    #[displaydoc("cairn cannot decode this kind of image: {0}; convert it to PNG, or {AS_BYTES}")]
    Unsupported(String),
    #[displaydoc("the image is broken: {0}; {AS_BYTES}")]
    Broken(String),
    #[displaydoc("the first {0} frames are alike, and the rest are over the limit of what is compared")]
    TooManyFrames(usize),
    #[displaydoc("`region` holds no pixel of the image, which has {0}x{1}")]
    Outside(u32, u32),
}

impl PictureError {
    pub fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }
}

impl From<ImageError> for PictureError {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Limits(_) => Self::TooDeep,
            ImageError::Unsupported(error) => Self::Unsupported(error.to_string()),
            error => Self::Broken(error.to_string()),
        }
    }
}

// In pixels from the top left of the upright image. Without a width or a height, it reaches to the edge.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Region {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

impl Region {
    fn within(self, (width, height): (u32, u32)) -> Result<Self, PictureError> {
        let clip = |start: u32, length: u32, end: u32| {
            let room = end
                .checked_sub(start)
                .filter(|room| *room > 0)
                .ok_or(PictureError::Outside(width, height))?;
            Ok::<_, PictureError>(if length == 0 { room } else { length.min(room) })
        };
        Ok(Self {
            width: clip(self.x, self.width, width)?,
            height: clip(self.y, self.height, height)?,
            ..self
        })
    }
}

#[derive(Debug)]
pub struct Picture {
    /// That of the original, upright.
    pub size: (u32, u32),
    pub region: Option<Region>,
    pub encoded: Encoded,
}

#[derive(Debug)]
pub struct Encoded {
    pub is_scaled: bool,
    pub format: Format,
    pub file: Bytes,
}

/// The limit holds for the image in base64.
const FILE_BYTES: usize = IMAGE_REPLY_BYTES / 4 * 3;
const JPEG_QUALITY: u8 = 85;

/// The image, or a region of it, upright and small enough for a reply.
pub fn fit(
    format: Format,
    file: Bytes,
    max_edge: u32,
    region: Option<Region>,
) -> Result<Picture, PictureError> {
    let (max_edge, turn) = (max_edge.min(IMAGE_EDGE), orientation(&file));
    let image = decode(&file, turn, IMAGE_PIXELS)?;
    let size = image.dimensions();
    let region = region.map(|region| region.within(size)).transpose()?;
    // Models do not read EXIF.
    let is_fit =
        turn == Orientation::NoTransforms && size.0.max(size.1) <= max_edge && file.len() <= FILE_BYTES;
    let encoded = match region {
        Some(Region { x, y, width, height }) => {
            shrink(&image.crop_imm(x, y, width, height), format, max_edge)?
        }
        None if is_fit => Encoded { is_scaled: false, format, file },
        None => shrink(&image, format, max_edge)?,
    };
    Ok(Picture { size, region, encoded })
}

fn orientation(file: &Bytes) -> Orientation {
    let exif = DynImage::from_bytes(file.clone()).ok().flatten().and_then(|parts| parts.exif());
    exif.and_then(|exif| Orientation::from_exif_chunk(&exif)).unwrap_or(Orientation::NoTransforms)
}

fn check_pixels(width: usize, height: usize, most: u64) -> Result<(), PictureError> {
    let is_within = (width as u64).saturating_mul(height as u64) <= most;
    if is_within { Ok(()) } else { Err(PictureError::TooManyPixels(width, height, most)) }
}

fn decode(file: &[u8], turn: Orientation, most_pixels: u64) -> Result<DynamicImage, PictureError> {
    let claimed = imagesize::blob_size(file).map_err(|error| PictureError::Broken(error.to_string()))?;
    check_pixels(claimed.width, claimed.height, most_pixels)?;
    let mut image = image::load_from_memory(file)?;
    image.apply_orientation(turn);
    Ok(image)
}

fn shrink(image: &DynamicImage, original: Format, max_edge: u32) -> Result<Encoded, ImageError> {
    let longest = image.width().max(image.height());
    let mut edge = max_edge.min(longest);
    loop {
        let smaller = (edge < longest).then(|| image.thumbnail(edge, edge));
        if let Some((format, file)) = encode(smaller.as_ref().unwrap_or(image), original)? {
            return Ok(Encoded { is_scaled: smaller.is_some(), format, file: file.into() });
        }
        edge = edge * 3 / 4;
    }
}

/// What a transparent pixel hides is usually black.
fn on_white(Rgba([red, green, blue, alpha]): Rgba<u8>) -> [u8; 3] {
    [red, green, blue].map(|channel| u8::MAX - (u16::from(u8::MAX - channel) * u16::from(alpha) / 255) as u8)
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
    let opaque =
        RgbImage::from_fn(image.width(), image.height(), |x, y| on_white(image.get_pixel(x, y)).into());
    opaque.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))?;
    Ok((file.len() <= FILE_BYTES).then_some((Format::Jpeg, file)))
}
