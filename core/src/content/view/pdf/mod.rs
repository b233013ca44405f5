//! The text of a PDF's pages, in the order in which it is drawn.
//!
//! lopdf parses the file and maps character codes. Its own extraction runs lines and words together, because a PDF
//! marks neither: they show only in where the characters are put, which `pen` follows.

mod font;
mod pen;

use alloc::{collections::BTreeMap, rc::Rc, string::String, vec::Vec};

use lopdf::{Dictionary, Document, LoadOptions, Object, ObjectId, content::Content};

use self::{font::Font, pen::Pen};
use super::{Openable, Reason, members::MEMBER_BYTES};
use crate::engine::limits::MIB;

const STREAM_BYTES: usize = 16 * MIB;

/// Of forms that draw forms, and of pages that inherit from their parents.
const DEPTH: usize = 16;

pub struct Page {
    pub text: String,
    pub flaw: Option<Reason>,
}

pub struct Extracted {
    pub pages: Vec<Page>,
    /// Why later pages are missing.
    pub flaw: Option<Reason>,
    pub spent_bytes: u64,
}

fn reason_for(error: lopdf::Error) -> Reason {
    match error {
        lopdf::Error::Decompress(lopdf::DecompressError::MemoryLimitExceeded { .. }) => Reason::Expands,
        lopdf::Error::Decryption(_) | lopdf::Error::InvalidPassword => Reason::Encrypted,
        _ => Reason::Damaged,
    }
}

/// `most_bytes` is for instructions and text together.
pub fn extract_pages(file: &[u8], most_bytes: u64) -> Openable<Extracted> {
    let options = LoadOptions::with_max_decompressed_size(STREAM_BYTES);
    let document = Document::load_mem_with_options(file, options).map_err(reason_for)?;
    if document.is_encrypted() {
        return Err(Reason::Encrypted);
    }
    let mut reader = Reader { document: &document, fonts: BTreeMap::new(), left_bytes: most_bytes };
    let (mut pages, mut flaw) = (Vec::new(), None);
    for id in document.page_iter() {
        flaw = reader.spend(MEMBER_BYTES as usize).err();
        if flaw.is_some() {
            break;
        }
        let mut pen = Pen::default();
        let flaw = reader.draw_page(id, &mut pen).err();
        pages.push(Page {
            flaw: flaw.or(pen.has_lost_text.then_some(Reason::Unsupported)),
            text: pen.finish(),
        });
    }
    if pages.is_empty() {
        return Err(flaw.unwrap_or(Reason::Damaged));
    }
    Ok(Extracted { pages, flaw, spent_bytes: most_bytes - reader.left_bytes })
}

struct Reader<'a> {
    document: &'a Document,
    /// By the address of their dictionaries.
    fonts: BTreeMap<usize, Rc<Font<'a>>>,
    left_bytes: u64,
}

impl<'a> Reader<'a> {
    fn spend(&mut self, bytes: usize) -> Openable<()> {
        let left = self.left_bytes.checked_sub(bytes as u64);
        self.left_bytes = left.unwrap_or(0);
        left.map(drop).ok_or(Reason::Expands)
    }

    fn dictionary(&self, within: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
        within.get_deref(key, self.document).and_then(Object::as_dict).ok()
    }

    fn resource(&self, resources: Option<&'a Dictionary>, kind: &[u8], name: &[u8]) -> Option<&'a Object> {
        self.dictionary(resources?, kind)?.get_deref(name, self.document).ok()
    }

    /// A stream that is refused as too large has cost as much as the largest.
    fn pay_for(&mut self, content: lopdf::Result<Vec<u8>>) -> Openable<Vec<u8>> {
        let content = content.map_err(reason_for);
        self.spend(match &content {
            Ok(content) => content.len(),
            Err(Reason::Expands) => STREAM_BYTES,
            Err(_) => 0,
        })?;
        content
    }

    fn draw_page(&mut self, id: ObjectId, pen: &mut Pen<'a>) -> Openable<()> {
        let page = self.document.get_dictionary(id).map_err(reason_for)?;
        let lineage = core::iter::successors(Some(page), |page| self.dictionary(page, b"Parent"));
        let resources = lineage.take(DEPTH).find_map(|page| self.dictionary(page, b"Resources"));
        let content = self.pay_for(self.document.get_page_content_with_limit(id, STREAM_BYTES))?;
        self.draw(&content, resources, pen, 0)
    }

    fn draw(
        &mut self,
        content: &[u8],
        resources: Option<&'a Dictionary>,
        pen: &mut Pen<'a>,
        depth: usize,
    ) -> Openable<()> {
        for operation in Content::decode_iter(content) {
            let (operation, length) = (operation.map_err(reason_for)?, pen.length());
            match (operation.operator.as_str(), operation.operands.as_slice()) {
                ("Tf", [Object::Name(name), size]) => {
                    pen.set_font(self.font(resources, name)?, size.as_float().unwrap_or(1.0))
                }
                ("Do", [Object::Name(name)]) => self.draw_form(resources, name, pen, depth + 1)?,
                (operator, operands) => pen.obey(operator, operands),
            }
            self.spend(pen.length().saturating_sub(length))?;
        }
        Ok(())
    }

    fn draw_form(
        &mut self,
        resources: Option<&'a Dictionary>,
        name: &[u8],
        pen: &mut Pen<'a>,
        depth: usize,
    ) -> Openable<()> {
        let Some(Object::Stream(form)) = self.resource(resources, b"XObject", name) else { return Ok(()) };
        if form.dict.get(b"Subtype").and_then(Object::as_name).ok() != Some(b"Form") {
            return Ok(());
        }
        if depth > DEPTH {
            return Err(Reason::TooDeep);
        }
        self.spend(256)?;
        let content = self.pay_for(form.get_plain_content_with_limit(STREAM_BYTES))?;
        pen.obey("q", &[]);
        if let Ok(matrix) = form.dict.get(b"Matrix").and_then(Object::as_array) {
            pen.obey("cm", matrix);
        }
        self.draw(&content, self.dictionary(&form.dict, b"Resources").or(resources), pen, depth)?;
        pen.obey("Q", &[]);
        Ok(())
    }

    fn font(&mut self, resources: Option<&'a Dictionary>, name: &[u8]) -> Openable<Option<Rc<Font<'a>>>> {
        let Some(Object::Dictionary(font)) = self.resource(resources, b"Font", name) else { return Ok(None) };
        let address = core::ptr::from_ref(font).addr();
        if !self.fonts.contains_key(&address) {
            self.spend(4 * MEMBER_BYTES as usize)?;
            self.fonts.insert(address, Font::new(self.document, font).into());
        }
        Ok(self.fonts.get(&address).cloned())
    }
}
