//! Where two images differ.

use alloc::{collections::BTreeMap, vec::Vec};
use core::cmp::Reverse;

use bytes::Bytes;
use image::{DynamicImage, GenericImageView, Pixel, Rgb, RgbImage};
use serde::Serialize;

use super::{
    DEFAULT_EDGE, Encoded, PictureError, Region, check_pixels, decode, frames::first_unlike, on_white,
    orientation, shrink,
};
use crate::{content::detect::Format, engine::limits::COMPARED_PIXELS};

/// Changes in cells of this size that touch make one region.
const CELL: u32 = 16;
const LISTED_REGIONS: usize = 20;
/// What encoding a JPEG anew does to a channel.
const JPEG_NOISE: u8 = 24;
/// So that the eye can tell a faint shape from that noise.
const FAINT_GAIN: u8 = 20;
const RED: Rgb<u8> = Rgb([255, 0, 0]);
/// Between a region and its frame.
const MARGIN: u32 = 4;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    pub from_size: [u32; 2],
    pub to_size: [u32; 2],
    pub changed_pixels: u64,
    /// Those of a JPEG that differ so little that encoding it anew may be the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faint_pixels: Option<u64>,
    /// Of animations that begin alike, the first that differs, counted from 1. That one is compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<usize>,
    /// The largest first.
    pub regions: Vec<Region>,
    pub region_count: usize,
    /// The new image in pale grey, with what has changed in red, and what is faint in blue.
    #[serde(skip)]
    pub marked: Option<Encoded>,
}

/// Compares the old file with the new. The marked image has at most `max_edge` pixels a side.
pub fn compare(files: &[Bytes; 2], max_edge: u32) -> Result<Comparison, PictureError> {
    let upright = |file: &Bytes| decode(file, orientation(file), COMPARED_PIXELS);
    let firsts = [upright(&files[0])?, upright(&files[1])?];
    let first = compare_images(files, firsts, max_edge)?;
    if first.marked.is_some() {
        return Ok(first);
    }
    let Some((frame, images)) = first_unlike(files)? else { return Ok(first) };
    let Comparison { from_size, to_size, .. } = first;
    Ok(Comparison { frame: Some(frame), from_size, to_size, ..compare_images(files, images, max_edge)? })
}

fn compare_images(
    files: &[Bytes; 2],
    [old, new]: [DynamicImage; 2],
    max_edge: u32,
) -> Result<Comparison, PictureError> {
    let (width, height) = (old.width().max(new.width()), old.height().max(new.height()));
    check_pixels(width as usize, height as usize, COMPARED_PIXELS)?;
    let is_lossy = files.iter().any(|file| Format::of(file) == Some(Format::Jpeg));
    let (noise, mut changes, mut faint) = (if is_lossy { JPEG_NOISE } else { 0 }, Changes::default(), 0);
    let mut marked = RgbImage::from_fn(width, height, |x, y| {
        let (distance, new) = match [&old, &new].map(|image| pixel(image, x, y)) {
            [Some(old), Some(new)] => {
                (old.iter().zip(new).fold(0, |most, (a, b)| a.abs_diff(b).max(most)), new)
            }
            [None, None] => return Rgb([u8::MAX; 3]),
            _ => (u8::MAX, [0; 4]),
        };
        if distance > noise {
            changes.add(x, y);
            return RED;
        }
        faint += u64::from(distance > 0);
        let grey = 160 + Rgb([new[0], new[1], new[2]]).to_luma()[0] / 3;
        let rest = grey.saturating_sub(distance.saturating_mul(FAINT_GAIN));
        Rgb([rest, rest.midpoint(grey), grey])
    });
    let (changed_pixels, mut regions) = (changes.pixels, changes.into_regions());
    let region_count = regions.len();
    regions.sort_by_key(|region| Reverse(u64::from(region.width) * u64::from(region.height)));
    regions.truncate(LISTED_REGIONS);
    regions.iter().for_each(|region| frame(&mut marked, region));
    let marked =
        (changed_pixels + faint > 0).then(|| shrink(&marked.into(), Format::Png, max_edge)).transpose()?;
    let [from_size, to_size] = [old, new].map(|image| image.dimensions().into());
    let faint_pixels = (faint > 0).then_some(faint);
    Ok(Comparison {
        from_size,
        to_size,
        changed_pixels,
        faint_pixels,
        frame: None,
        regions,
        region_count,
        marked,
    })
}

/// As it looks, and how opaque it is.
fn pixel(image: &DynamicImage, x: u32, y: u32) -> Option<[u8; 4]> {
    let pixel = image.in_bounds(x, y).then(|| image.get_pixel(x, y))?;
    let [red, green, blue] = on_white(pixel);
    Some([red, green, blue, pixel[3]])
}

/// So that a small change still shows when the image is scaled.
fn frame(image: &mut RgbImage, region: &Region) {
    let thickness = 2 * image.width().max(image.height()).div_ceil(DEFAULT_EDGE);
    let span = |start: u32, length: u32, end: u32, margin: u32| {
        start.saturating_sub(margin)..end.min(start + length + margin)
    };
    let spans = |margin| {
        (
            span(region.x, region.width, image.width(), margin),
            span(region.y, region.height, image.height(), margin),
        )
    };
    let (inner, outer) = (spans(MARGIN), spans(MARGIN + thickness));
    for y in outer.1 {
        for x in outer.0.clone().filter(|x| !(inner.0.contains(x) && inner.1.contains(&y))) {
            image.put_pixel(x, y, RED);
        }
    }
}

#[derive(Default)]
struct Changes {
    pixels: u64,
    /// By row and column, what each cell's changed pixels span.
    cells: BTreeMap<(u32, u32), Region>,
}

impl Changes {
    fn add(&mut self, x: u32, y: u32) {
        let pixel = Region { x, y, width: 1, height: 1 };
        self.pixels += 1;
        self.cells
            .entry((y / CELL, x / CELL))
            .and_modify(|span| *span = around(*span, pixel))
            .or_insert(pixel);
    }

    fn into_regions(mut self) -> Vec<Region> {
        let mut regions = Vec::new();
        while let Some((cell, mut region)) = self.cells.pop_first() {
            let mut unvisited = Vec::from([cell]);
            while let Some((row, column)) = unvisited.pop() {
                let beside = |at: u32| at.saturating_sub(1)..=at + 1;
                for neighbour in beside(row).flat_map(|row| beside(column).map(move |column| (row, column))) {
                    if let Some(span) = self.cells.remove(&neighbour) {
                        region = around(region, span);
                        unvisited.push(neighbour);
                    }
                }
            }
            regions.push(region);
        }
        regions
    }
}

fn around(a: Region, b: Region) -> Region {
    let (x, y) = (a.x.min(b.x), a.y.min(b.y));
    Region {
        x,
        y,
        width: (a.x + a.width).max(b.x + b.width) - x,
        height: (a.y + a.height).max(b.y + b.height) - y,
    }
}
