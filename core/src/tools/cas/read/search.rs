//! Going over the texts of a target that may have a match.

use alloc::{format, string::String, vec::Vec};

use super::Target;
use crate::{
    content::{
        Blob,
        text::{grep::Searcher, sift},
        view::{Encoding, Item, PassedOver, Purpose, Text, Texts},
    },
    engine::{limits::GREP_SECONDS, path::RelPath, task::Window},
    snapshot::tree::Selection,
    store::pack::{Batch, Position},
    tools::ToolError,
};

/// A place among all the lines of a target. Each number but the line's counts from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    pub file: usize,
    /// An archive has many.
    pub text: usize,
    pub line: u64,
}

impl Spot {
    pub fn parse(cursor: &str) -> Option<Self> {
        let (file, rest) = cursor.split_once(':')?;
        let (line, text) = rest.split_once(':').unwrap_or((rest, "0"));
        Some(Self { file: file.parse().ok()?, text: text.parse().ok()?, line: line.parse().ok()? })
    }

    pub fn spell(self) -> String {
        let Self { file, text, line } = self;
        if text == 0 { format!("{file}:{line}") } else { format!("{file}:{line}:{text}") }
    }

    pub fn is_in_text_of(self, other: Self) -> bool {
        (self.file, self.text) == (other.file, other.text)
    }
}

pub trait Visitor {
    /// `path` is `None` if the text is all that was asked for. Returns whether it wants more.
    async fn visit(&mut self, start: Spot, path: Option<&RelPath>, text: &Text) -> Result<bool, ToolError>;
}

pub struct Search<'a> {
    pub searcher: Searcher,
    pub target: &'a Target,
    pub encoding: Option<&'static Encoding>,
}

#[derive(Default)]
pub struct Searched {
    /// Of all the stored files.
    pub length: u64,
    pub passed: PassedOver,
    /// How far it got, if the time ran out.
    pub warning: Option<String>,
}

impl Search<'_> {
    /// Workers sift out the small files that have no match.
    pub async fn each_text(&self, start: Spot, visitor: &mut impl Visitor) -> Result<Searched, ToolError> {
        let (Searcher { cx, pattern, .. }, mut searched) = (&self.searcher, Searched::default());
        let (packs, snapshot, path) = match self.target {
            Target::File(file) => {
                self.each_in_file(0, (**file).clone(), start, visitor, &mut searched).await?;
                return Ok(Searched { length: file.size, ..searched });
            }
            Target::Directory(packs, snapshot, path) => (packs, snapshot, path),
        };
        let mut cursor = snapshot.cursor(packs, Selection(Vec::from([path.clone()])));
        let (mut passed, mut wants_more) = (0, true);
        while let Some(files) = cursor.next_files().await? {
            let wanted = (passed..).zip(&files).filter(|(index, _)| *index >= start.file);
            let wanted = wanted.map(|(index, file)| file.node.wanted((index, &file.path)));
            let (mut batches, mut sifting) = (packs.batches(wanted), Window::new(cx));
            while wants_more {
                while sifting.has_room()
                    && let Some(batch) = batches.next().await?
                {
                    let files = batch.whole_contents();
                    let bytes = files.iter().map(|file| file.len() as u64).sum();
                    let (pattern, encoding) = (pattern.clone(), self.encoding);
                    sifting.push((batch, bytes), cx.compute(move || sift(&pattern, encoding, &files)));
                }
                let Some((Batch(files), need_look)) =
                    self.searcher.wait(&mut sifting).await.map_err(ToolError::io)?
                else {
                    break;
                };
                for (((index, path), hash, content), needs_look) in files.into_iter().zip(need_look) {
                    if wants_more && (needs_look || content.is_chunked() || self.searcher.is_out_of_time()) {
                        let file = Item::new(Blob::packed(packs, hash, content), path.clone(), Purpose::Read);
                        wants_more = self
                            .each_in_file(index, file.encoded(self.encoding), start, visitor, &mut searched)
                            .await?;
                    }
                }
            }
            passed += files.len();
            searched.length =
                files.iter().map(|file| file.node.size).fold(searched.length, u64::saturating_add);
        }
        Ok(searched)
    }

    /// Returns whether to go on.
    async fn each_in_file(
        &self,
        index: usize,
        file: Item,
        start: Spot,
        visitor: &mut impl Visitor,
        searched: &mut Searched,
    ) -> Result<bool, ToolError> {
        let (mut at, mut texts) = (Spot { file: index, text: 0, line: 1 }, Texts::of(file));
        if index == start.file && start.line > 0 {
            // The page before has reported all up to its last text.
            while at.text < start.text && texts.next(&mut PassedOver::default()).await?.is_some() {
                at.text += 1;
            }
            at.line = start.line;
        }
        while let Some(text) = texts.next(&mut searched.passed).await? {
            let is_all = matches!(self.target, Target::File(file) if file.path == text.path);
            let wants_more = visitor.visit(at, Some(&text.path).filter(|_| !is_all), &text).await?;
            if let Some(stop) = self.searcher.stopped_at.take().filter(|_| wants_more) {
                searched.warning = Some(too_slow(stop, Some(&text.path).filter(|_| !is_all)));
            }
            if !wants_more || searched.warning.is_some() {
                return Ok(false);
            }
            at = Spot { text: at.text + 1, line: 1, ..at };
        }
        Ok(true)
    }
}

fn too_slow(Position { offset, newlines }: Position, path: Option<&RelPath>) -> String {
    let of = path.map(|path| format!(" of {path}")).unwrap_or_default();
    format!(
        "the pattern is too slow, so the search stopped after its budget of {GREP_SECONDS} seconds, at line {} (byte {offset}){of}. \
         The rest was not searched; try a pattern with smaller repeats",
        newlines + 1
    )
}
