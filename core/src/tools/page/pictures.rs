//! An image, and where two differ.

use alloc::{format, string::String};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{location::Location, page_tool};
use crate::{
    content::{
        detect::Format,
        picture::{self, Comparison, Encoded, PictureError},
    },
    engine::{limits::IMAGE_FILE_BYTES, task::Context},
    tools::{Operation, ToolError},
};

const SCREEN_PIXELS: u32 = 3840;

/// Only PNG, JPEG, GIF and WebP are images here, so none can hold a script.
async fn image_at(cx: &Context, at: &Location) -> Result<(Format, Bytes), ToolError> {
    let blob = at.bytes(cx).await?;
    if blob.length > IMAGE_FILE_BYTES as u64 {
        return Err(PictureError::FileTooLarge(blob.length).into());
    }
    let file = blob.range(0, IMAGE_FILE_BYTES).await?;
    let format = Format::of(&file).filter(|format| format.is_image());
    Ok((format.ok_or_else(|| ToolError::invalid("this is no picture"))?, file))
}

fn address_of(Encoded { format, file, .. }: &Encoded) -> String {
    format!("data:{};base64,{}", format.mime_type(), BASE64_STANDARD.encode(file))
}

/// An image, scaled to fit a reply.
#[derive(Deserialize, JsonSchema)]
pub struct PagePicture {
    at: Location,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Picture {
    address: String,
    /// That of the original.
    size: (u32, u32),
    is_scaled: bool,
}

page_tool!(PagePicture => Picture, "page_picture", READS);

impl Operation for PagePicture {
    type Output = Picture;

    async fn run(self, cx: &Context) -> Result<Picture, ToolError> {
        let (format, file) = image_at(cx, &self.at).await?;
        let fitting = cx.compute(move || picture::fit(format, file, SCREEN_PIXELS, None));
        let picture::Picture { size, encoded, .. } = fitting.await.map_err(ToolError::io)??;
        Ok(Picture { address: address_of(&encoded), size, is_scaled: encoded.is_scaled })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageDifference {
    from: Location,
    to: Location,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Marked {
    /// `None` if no pixel differs.
    address: Option<String>,
    #[serde(flatten)]
    comparison: Comparison,
}

page_tool!(PageDifference => Marked, "page_difference", READS);

impl Operation for PageDifference {
    type Output = Marked;

    async fn run(self, cx: &Context) -> Result<Marked, ToolError> {
        let files = [image_at(cx, &self.from).await?.1, image_at(cx, &self.to).await?.1];
        let comparing = cx.compute(move || picture::compare(&files, SCREEN_PIXELS));
        let comparison = comparing.await.map_err(ToolError::io)??;
        Ok(Marked { address: comparison.marked.as_ref().map(address_of), comparison })
    }
}
