//! Reading one file as what it is: text, an archive, an image, or only bytes.

use alloc::{format, string::ToString, vec::Vec};

use serde::Serialize;

use super::{CasRead, Excerpt, Mode, Target, View};
use crate::{
    content::{
        Blob,
        detect::{Format, SAMPLE_BYTES},
        picture::{DEFAULT_EDGE, Picture, PictureError, fit},
        view::{Item, Members, Opened, PassedOver, Reason, Shape, Text},
    },
    engine::{limits::IMAGE_FILE_BYTES, page::Page, path::RelPath, task::Context},
    tools::{Block, ToolError, argument},
};

const NOT_TEXT: &str = "this is not text, so it has no lines; read it with `offset` and `byte_count`, or with no other argument if it is an image";
const OFFSET_IN_TEXT: &str = "`offset` counts the bytes of the decoded text; to read on from there, give `encoding` too, such as utf-8";

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Member {
    pub path: RelPath,
    pub size: u64,
}

fn closed(reason: Reason) -> ToolError {
    match reason {
        Reason::NotText => ToolError::invalid(NOT_TEXT),
        _ => ToolError::invalid(format!(
            "this cannot be read as text: {reason}. `cairn restore` or `cairn cas get` writes the file out"
        )),
    }
}

impl CasRead {
    pub(super) async fn read_file(
        &self,
        cx: &Context,
        file: Item,
        mode: Option<Mode>,
    ) -> Result<Excerpt, ToolError> {
        let blob = file.content.clone().map_err(closed)?;
        let head = blob.range(0, SAMPLE_BYTES).await?;
        let is_binary =
            Shape::of_blob(&blob, &head, argument::encoding(&self.encoding)?).await? == Shape::Binary;
        match (mode, Format::of(&head).filter(|format| format.is_image())) {
            (None, Some(format)) => self.look(cx, &blob.measured().await?, format).await,
            (_, None) if self.region.is_some() => {
                Err(ToolError::invalid("`region` is for a PNG, JPEG, GIF or WebP image, and this is none"))
            }
            (Some(Mode::Bytes), _) if self.encoding.is_none() && !file.is_directory() => {
                self.read_bytes(&blob, self.page(cx)?).await
            }
            (None | Some(Mode::Bytes), _) if is_binary => self.read_bytes(&blob, self.page(cx)?).await,
            (Some(_), _) if is_binary => Err(closed(Reason::NotText)),
            (Some(Mode::Grep), _) => self.grep(cx, &Target::File(file.into())).await,
            _ => self.read_opened(&file, mode, self.page(cx)?).await,
        }
    }

    async fn read_opened(&self, file: &Item, mode: Option<Mode>, page: Page) -> Result<Excerpt, ToolError> {
        let mut passed = PassedOver::default();
        let room = page.share(16).room();
        let excerpt = match file.open().await? {
            Opened::Closed(reason) => return Err(closed(reason)),
            Opened::Text(text) => self.read_text(*text, mode, page, &mut passed).await?,
            Opened::Archive(members) => match members.as_document(&mut passed) {
                Some(text) => self.read_text(text, mode, Page::of(page.room() - room), &mut passed).await?,
                None if mode.is_none() => {
                    self.list_members(file, *members, Page::of(page.room() - room), &mut passed).await?
                }
                None => {
                    return Err(ToolError::invalid(
                        "this is an archive; give a member's `path`, `grep` or `digest`. With no other argument, it is listed",
                    ));
                }
            },
        };
        Ok(Excerpt { passed_over: passed.within(room), ..excerpt })
    }

    async fn read_text(
        &self,
        text: Text,
        mode: Option<Mode>,
        page: Page,
        passed: &mut PassedOver,
    ) -> Result<Excerpt, ToolError> {
        let blob = text.blob.measured().await?;
        if mode == Some(Mode::Bytes) {
            return self.read_bytes(&blob, page).await;
        }
        if let Some(flaw) = text.flaw() {
            passed.add(text.path, flaw);
        }
        let excerpt = self.read_lines(&blob, page, mode.is_none()).await?;
        let has_offset = matches!(&excerpt.view, View::Lines { lines, .. } if lines.iter().any(|line| line.offset.is_some()));
        Ok(Excerpt { warning: (has_offset && !text.is_verbatim).then(|| OFFSET_IN_TEXT.into()), ..excerpt })
    }

    async fn list_members(
        &self,
        archive: &Item,
        mut rest: Members,
        mut page: Page,
        passed: &mut PassedOver,
    ) -> Result<Excerpt, ToolError> {
        let skipped: usize = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(0);
        let (mut members, mut count, mut next) = (Vec::new(), 0, None);
        while let Some(Item { path, size, .. }) = rest.next().await? {
            let member = Member { path, size };
            if count >= skipped {
                if !page.admits(&member) {
                    next = Some(count.to_string());
                    break;
                }
                members.push(member);
            }
            count += 1;
        }
        rest.note_flaw(passed);
        Ok(Excerpt::new(archive.size, View::Members { members }, next))
    }

    async fn look(&self, cx: &Context, blob: &Blob, format: Format) -> Result<Excerpt, ToolError> {
        if blob.length > IMAGE_FILE_BYTES as u64 {
            return Err(PictureError::FileTooLarge(blob.length).into());
        }
        let max_edge = self.max_edge.map_or(DEFAULT_EDGE, u32::from);
        let (file, region) = (blob.range(0, IMAGE_FILE_BYTES).await?, self.region);
        let Picture { size: (width, height), region, encoded } =
            cx.compute(move || fit(format, file, max_edge, region)).await.map_err(ToolError::io)??;
        let (image, scaled) = (Block::image(encoded.format.mime_type(), &encoded.file), encoded.is_scaled);
        let view = View::Image { mime_type: format.mime_type(), width, height, scaled, region, image };
        Ok(Excerpt::new(blob.length, view, None))
    }
}
