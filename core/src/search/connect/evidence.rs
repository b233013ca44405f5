//! Drawing the telling parts out of a whole stash.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use regex::Regex;

use crate::{
    content::{
        Blob,
        text::{Blocks, TextBlock},
    },
    engine::{
        effect::{Compute, IoResult, Piece},
        limits::QUERY_BYTES,
        task::Context,
    },
    search::{
        Result, SearchError,
        library::{self, Source},
        passages::legible,
    },
    stash::{Record, records},
    store::pack::Seek,
};

/// Failures, and the stack frames of most languages.
const TELLING: &str = r#"(?i-u)error|exception|panic|fatal|fail|traceback|assert|segfault|cannot|undefined|\.[a-z]{1,5}(:[0-9]|", line [0-9])"#;

const LINE_BYTES: usize = 400;

/// A text of this size was most likely written by a person, and is taken whole.
const REPORT_BYTES: u64 = QUERY_BYTES as u64;

/// Text that is being gathered. Lines that differ only in their digits count as one.
#[derive(Default)]
struct Gathered {
    text: String,
    seen: BTreeSet<String>,
}

impl Gathered {
    fn is_full(&self) -> bool {
        self.text.len() >= QUERY_BYTES
    }

    fn add(&mut self, text: &str) {
        for line in text.lines() {
            if !self.is_full()
                && self.seen.insert(line.trim().replace(|character: char| character.is_ascii_digit(), ""))
            {
                self.text.extend([&line[..line.floor_char_boundary(QUERY_BYTES / 4)], "\n"]);
            }
        }
    }
}

/// Small files first, and whole while they fill half the room. Of the rest, the telling lines.
pub async fn evidence(cx: &Context, record: &Record) -> Result<String> {
    let packs = records::packs_of(cx, record).await?;
    let mut sources =
        Vec::from_iter(library::contents(&packs, record).await?.into_iter().map(|(_, source)| source));
    let size = |source: &Source| match source {
        Source::File(node) => node.size,
        Source::Derived(text) => text.len() as u64,
    };
    sources.sort_by_key(|source| size(source) > REPORT_BYTES);
    let telling = Regex::new(TELLING).expect("the pattern is valid");
    let (mut gathered, mut openings) = (Gathered::default(), Gathered::default());
    for source in &sources {
        let takes_all = size(source) <= REPORT_BYTES && gathered.text.len() < QUERY_BYTES / 2;
        let mut sift = async |block: TextBlock| {
            let sifted = cx.compute(Sift { block, telling: telling.clone(), takes_all }).await?;
            gathered.add(&sifted.lines);
            openings.add(&sifted.opening);
            IoResult::Ok(gathered.is_full())
        };
        match source {
            Source::Derived(text) => drop(sift(TextBlock::whole(text.clone())).await?),
            Source::File(node) => {
                let (mut texts, mut is_full) =
                    (library::texts_of(Blob::in_packs(&packs, node.hash).await?), false);
                while !is_full && let Some(text) = texts.next(&mut Default::default()).await? {
                    let mut blocks = Blocks::open(&text.blob, Seek::Byte(0)).await?;
                    while !is_full && let Some(block) = blocks.next().await? {
                        is_full = sift(block).await?;
                    }
                }
            }
        }
        if gathered.is_full() {
            break;
        }
    }
    [gathered.text, openings.text]
        .into_iter()
        .find(|text| !text.trim().is_empty())
        .ok_or(SearchError::NoEvidence)
}

#[derive(Debug)]
struct Sift {
    block: TextBlock,
    telling: Regex,
    takes_all: bool,
}

struct Sifted {
    lines: String,
    /// For a stash in which no line tells anything.
    opening: String,
}

impl Compute for Sift {
    type Output = Sifted;

    fn run(self, _: Vec<IoResult<Piece>>) -> Sifted {
        let text = legible(&self.block.text());
        let opening = text
            [..text.floor_char_boundary(if self.block.start.offset == 0 { QUERY_BYTES / 4 } else { 0 })]
            .into();
        if self.takes_all {
            return Sifted { lines: text, opening };
        }
        let mut gathered = Gathered::default();
        for line in text.lines() {
            if let Some(found) = self.telling.find(line) {
                let line = &line[line.floor_char_boundary(found.start().saturating_sub(LINE_BYTES / 2))..];
                gathered.add(&line[..line.floor_char_boundary(LINE_BYTES)]);
            }
        }
        Sifted { lines: gathered.text, opening }
    }
}
