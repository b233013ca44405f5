//! The frames of an animated GIF, PNG or WebP.

use bytes::Bytes;
use image::{
    AnimationDecoder, DynamicImage, Frames, ImageError,
    codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder},
};

use super::PictureError;
use crate::{content::detect::Format, engine::limits::COMPARED_FRAME_PIXELS};

/// `None` for a still image.
fn frames(file: &Bytes) -> Result<Option<Frames<'static>>, ImageError> {
    // The decoders take only std's readers. This one is over memory.
    extern crate std;
    let reader = std::io::Cursor::new(file.clone());
    Ok(match Format::of(file) {
        Some(Format::Gif) => Some(GifDecoder::new(reader)?.into_frames()),
        Some(Format::Png) => match PngDecoder::new(reader)? {
            png if png.is_apng()? => Some(png.apng()?.into_frames()),
            _ => None,
        },
        Some(Format::Webp) => {
            Some(WebPDecoder::new(reader)?).filter(WebPDecoder::has_animation).map(WebPDecoder::into_frames)
        }
        _ => None,
    })
}

/// The first frame after the first that differs, with its number. One that is lacking has no pixels.
pub fn first_unlike(files: &[Bytes; 2]) -> Result<Option<(usize, [DynamicImage; 2])>, PictureError> {
    let [mut old, mut new] =
        [frames(&files[0])?, frames(&files[1])?].map(|all| all.into_iter().flatten().skip(1));
    let (mut number, mut pixels) = (1, 0);
    while pixels <= COMPARED_FRAME_PIXELS {
        number += 1;
        let both =
            [old.next().transpose()?, new.next().transpose()?].map(|frame| frame.map(|it| it.into_buffer()));
        match both {
            [None, None] => return Ok(None),
            [Some(old), Some(new)] if old == new => {
                pixels += u64::from(old.width()) * u64::from(old.height())
            }
            unlike => return Ok(Some((number, unlike.map(|frame| frame.unwrap_or_default().into())))),
        }
    }
    Err(PictureError::TooManyFrames(number))
}
