//! The files in an archive, in its own order. A PDF's are its pages.

use alloc::{
    boxed::Box,
    collections::BTreeMap,
    format,
    vec::{IntoIter, Vec},
};

use bytes::Bytes;

use super::{
    Item, Openable, PassedOver, Reason, Text,
    codec::Codec,
    pdf::{Page, extract_pages},
    tar::Tar,
    zip,
};
use crate::{
    content::Blob,
    engine::{
        effect::IoError,
        error::Result,
        limits::{DOCUMENT_BYTES, KIB, ZIP_BYTES},
        path::{RelPath, is_name, segments},
    },
};

/// What each member takes of the allowance, so that a million empty ones are a bomb too.
pub const MEMBER_BYTES: u64 = 4 * KIB as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Zip,
    Tar,
    Pdf,
}

pub struct Members {
    archive: Item,
    blob: Blob,
    rest: Rest,
    count: usize,
    /// Why the list ends early.
    pub(super) flaw: Option<Reason>,
    /// How many members have had each path.
    copies: BTreeMap<RelPath, u32>,
}

enum Rest {
    Zip(IntoIter<zip::Entry>),
    Tar(Tar),
    Pdf(IntoIter<Page>),
}

impl Members {
    fn new(archive: Item, blob: Blob, rest: Rest, flaw: Option<Reason>) -> Box<Self> {
        Self { archive, blob, rest, count: 0, flaw, copies: BTreeMap::new() }.into()
    }

    pub(super) async fn open(archive: Item, blob: Blob, kind: Kind) -> Result<Openable<Box<Self>>> {
        if kind == Kind::Tar {
            // Two small reads for each member would each fetch a whole chunk of a stored file.
            let blob =
                if blob.is_decoded() { blob } else { archive.decode(&blob, 0..u64::MAX, Codec::Copy, None) };
            return Ok(Ok(Self::new(archive, blob, Rest::Tar(Tar::default()), None)));
        }
        let most = if kind == Kind::Zip && !archive.is_member() { ZIP_BYTES } else { DOCUMENT_BYTES };
        if !blob.is_decoded() && blob.length > most as u64 {
            return Ok(Err(Reason::TooLarge));
        }
        let (file, allowed) = (blob.range(0, most + 1).await?, archive.allowance.left());
        if file.len() > most {
            return Ok(Err(Reason::TooLarge));
        }
        let held = Blob::held(blob.context(), file.clone());
        let listed = if kind == Kind::Zip {
            let listed = parse(&blob, move || zip::list(&file, (allowed / MEMBER_BYTES) as usize));
            listed.await?.map(|(entries, flaw)| (Rest::Zip(entries.into_iter()), flaw))
        } else {
            let most_bytes = allowed.min(DOCUMENT_BYTES as u64);
            parse(&blob, move || extract_pages(&file, most_bytes)).await?.map(|document| {
                archive.allowance.spend(document.spent_bytes);
                (Rest::Pdf(document.pages.into_iter()), document.flaw)
            })
        };
        Ok(match listed {
            Ok((rest, flaw)) => Ok(Self::new(archive, held, rest, flaw)),
            Err(reason) => Err(blob.flaw().unwrap_or(reason)),
        })
    }

    /// Directories and links are left out. A second member of the same name is `name~2`.
    pub async fn next(&mut self) -> Result<Option<Item>> {
        while let Some(mut member) = self.next_in_any_directory().await? {
            let copy = *self.copies.entry(member.path.clone()).and_modify(|count| *count += 1).or_insert(1);
            if copy > 1 {
                member.path =
                    member.path.parent().child([member.path.name(), format!("~{copy}").as_bytes()].concat());
                member.scope = member.path.clone();
            }
            if member.path.starts_with(&self.archive.scope) {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    async fn next_in_any_directory(&mut self) -> Result<Option<Item>> {
        let Self { archive, blob, .. } = self;
        self.count += 1;
        let member = match &mut self.rest {
            Rest::Zip(entries) => entries.next().map(|entry| {
                let decode = |(data, codec): (Bytes, _)| {
                    let whole = 0..data.len() as u64;
                    archive.decode(&Blob::held(blob.context(), data), whole, codec, Some(entry.checksum))
                };
                archive.member(&entry.name, entry.size, entry.data.map(decode))
            }),
            Rest::Tar(tar) => match tar.next_file(blob).await? {
                Ok(Some(entry)) => Some({
                    let size = entry.range.end - entry.range.start;
                    let content = archive.decode(blob, entry.range, Codec::Copy, None);
                    archive.member(
                        &entry.name,
                        size,
                        if entry.is_sparse { Err(Reason::Unsupported) } else { Ok(content) },
                    )
                }),
                end => {
                    self.flaw = blob.flaw().or(end.err());
                    None
                }
            },
            Rest::Pdf(pages) => pages.next().map(|Page { text, flaw }| {
                let (name, size) = (format!("page-{}", self.count), text.len() as u64);
                let content = if size == 0 {
                    Err(flaw.unwrap_or(Reason::BlankPage))
                } else {
                    Ok(Blob::held(blob.context(), text.into()))
                };
                Item { flaw, ..archive.member(name.as_bytes(), size, content).encoded(None) }
            }),
        };
        // Paths are remembered, so a long one costs more.
        if member.as_ref().is_some_and(|it| {
            !archive.allowance.spend(MEMBER_BYTES.max(16 * it.path.as_bytes().len() as u64))
        }) {
            self.flaw = Some(Reason::Expands);
            return Ok(None);
        }
        Ok(member)
    }

    /// For when the last member has been taken.
    pub fn note_flaw(&self, passed: &mut PassedOver) {
        if let Some(flaw) = self.flaw {
            passed.add(self.archive.path.clone(), flaw);
        }
    }

    /// Of a PDF: all its text, with a line before each page.
    pub fn as_document(&self, passed: &mut PassedOver) -> Option<Text> {
        let Rest::Pdf(pages) = &self.rest else { return None };
        let (path, mut text) = (self.archive.path.clone(), Vec::new());
        for (number, page) in (1..).zip(pages.as_slice()) {
            text.extend(format!("[page {number}]\n{}", page.text).bytes());
            if let Some(reason) = page.flaw.or(page.text.is_empty().then_some(Reason::BlankPage)) {
                passed.add(path.child(format!("page-{number}")), reason);
            }
        }
        let blob = Blob::held(self.blob.context(), text.into());
        Some(Text { path, blob, is_verbatim: false, known_flaw: self.flaw })
    }
}

impl Item {
    /// A name may hold anything, such as `..`. What remains of it only ever addresses the member.
    fn member(&self, name: &[u8], size: u64, content: Openable<Blob>) -> Self {
        let name = segments(name)
            .filter(|name| is_name(name))
            .fold(RelPath::default(), |path, name| path.child(name));
        let path = if name.is_empty() { self.path.child("unnamed") } else { self.path.join(&name) };
        Self { scope: path.clone(), path, size, content, flaw: None, depth: self.depth + 1, ..self.clone() }
    }
}

/// If a parser panics on some file, only that file is lost.
async fn parse<T>(blob: &Blob, job: impl FnOnce() -> Openable<T> + Send + 'static) -> Result<Openable<T>>
where
    T: Send + 'static,
{
    match blob.context().compute(job).await {
        Err(IoError::Other(_)) => Ok(Err(Reason::Damaged)),
        parsed => Ok(parsed?),
    }
}
