//! What is at one path of a stash, a run, a blob or a revision: a directory's entries, or the kind of a file.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    location::{Location, Source},
    page_tool,
};
use crate::{
    content::{
        detect::{Format, SAMPLE_BYTES},
        text::{paint::Genre, without_timestamp},
        view::{Item, Members, Opened, PassedOver, Reason},
    },
    engine::{
        effect::Kind,
        hash::Hash,
        limits::MIB,
        path::{RelPath, spell},
        task::Context,
    },
    snapshot::tree,
    tools::{Operation, ToolError, argument, cas::Target},
};

const ENTRIES_AT_ONCE: usize = 300;
const BYTES_AT_ONCE: usize = 4 * MIB;

#[derive(Deserialize, JsonSchema)]
pub struct PageFiles {
    at: Location,
    #[serde(default)]
    first_entry: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Described {
    source: Source,
    #[serde(flatten)]
    what: What,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
enum What {
    /// Or an archive.
    Directory {
        entries: Vec<Entry>,
        entry_count: usize,
        /// Then it is a file too.
        is_archive: bool,
        passed_over: PassedOver,
    },
    Text {
        genre: Genre,
        #[serde(flatten)]
        file: File,
    },
    Image(File),
    Closed {
        reason: Reason,
        #[serde(flatten)]
        file: File,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct File {
    size: u64,
    /// A member of an archive has none, nor has a run.
    hash: Option<Hash>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Entry {
    name: String,
    is_directory: bool,
    size: u64,
    link: Option<String>,
}

page_tool!(PageFiles => Described, "page_files", READS);

impl Operation for PageFiles {
    type Output = Described;

    async fn run(self, cx: &Context) -> Result<Described, ToolError> {
        let source = self.at.describe_source(cx).await?;
        let what = match self.at.target(cx).await? {
            Target::File(item) => self.of_file(*item, matches!(source, Source::Run(_))).await?,
            Target::Directory(packs, snapshot, path) => {
                let tree =
                    tree::find(&packs, snapshot.root, &path).await?.map_or(snapshot.root, |node| node.hash);
                let entry = |tree::Entry { path, node }| Entry {
                    name: spell(path.name()),
                    is_directory: node.is_directory(),
                    size: node.size,
                    link: if let Kind::Symlink(target) = &node.kind { Some(spell(target)) } else { None },
                };
                let entries = tree::read_tree(&packs, &path, tree).await?;
                self.page_of(entries.into_iter().map(entry).collect(), PassedOver::default(), false)
            }
        };
        Ok(Described { source, what })
    }
}

impl PageFiles {
    fn page_of(&self, mut entries: Vec<Entry>, passed_over: PassedOver, is_archive: bool) -> What {
        entries.sort_by_key(|entry| !entry.is_directory);
        let entry_count = entries.len();
        let entries = entries.into_iter().skip(self.first_entry).take(ENTRIES_AT_ONCE).collect();
        What::Directory { entries, entry_count, is_archive, passed_over }
    }

    async fn of_file(&self, item: Item, is_run: bool) -> Result<What, ToolError> {
        let blob = item.content.as_ref().ok();
        let hash = blob.filter(|_| !item.is_member() && !is_run).map(|blob| blob.hash);
        let file = File { size: item.size, hash };
        if let Some(blob) = blob
            && Format::of(&blob.range(0, SAMPLE_BYTES).await?).is_some_and(Format::is_image)
        {
            return Ok(What::Image(file));
        }
        Ok(match item.open().await? {
            Opened::Text(_) if is_run => What::Text { genre: Genre::Log, file },
            Opened::Text(text) => {
                What::Text { genre: genre_of(&item.path, &text.blob.range(0, SAMPLE_BYTES).await?), file }
            }
            Opened::Closed(reason) => What::Closed { reason, file },
            Opened::Archive(members) => self.of_archive(*members, &item).await?,
        })
    }

    /// An archive has only files, each with its whole path.
    async fn of_archive(&self, mut members: Members, archive: &Item) -> Result<What, ToolError> {
        let (depth, mut entries) = (argument::inner_path(&self.at.path)?.names().count(), BTreeMap::new());
        while let Some(Item { path, size, .. }) = members.next().await? {
            let mut names = path.names().skip(depth);
            let Some(name) = names.next().map(spell) else { continue };
            entries
                .insert(name.clone(), Entry { name, is_directory: names.next().is_some(), size, link: None });
        }
        let mut passed = PassedOver::default();
        members.note_flaw(&mut passed);
        Ok(self.page_of(entries.into_values().collect(), passed, !archive.is_directory()))
    }
}

fn genre_of(path: &RelPath, sample: &[u8]) -> Genre {
    let is_log_word =
        |word: &str| matches!(word, "log" | "logs" | "out" | "output" | "err" | "stdout" | "stderr");
    let (name, whole) = (spell(path.name()).to_lowercase(), spell(path.as_bytes()).to_lowercase());
    // Neither `log.rs` nor `err.go` is a log, but `out` and `app.log.1` are.
    let is_named_so = name.split('.').skip(usize::from(name.contains('.'))).any(is_log_word);
    // A `.txt` may be a licence, so it takes another sign.
    let has_signs = || {
        whole.split(|letter: char| !letter.is_alphabetic()).any(is_log_word)
            || sample.contains(&0x1b)
            || without_timestamp(sample).len() < sample.len()
    };
    if is_named_so || name.split('.').any(|part| part == "txt") && has_signs() {
        Genre::Log
    } else {
        Genre::Other
    }
}

/// A piece of a file, for a download.
#[derive(Deserialize, JsonSchema)]
pub struct PageBytes {
    at: Location,
    offset: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Piece {
    base64: String,
    next_offset: Option<u64>,
}

page_tool!(PageBytes => Piece, "page_bytes", READS);

impl Operation for PageBytes {
    type Output = Piece;

    async fn run(self, cx: &Context) -> Result<Piece, ToolError> {
        let blob = self.at.bytes(cx).await?;
        let bytes = blob.range(self.offset, BYTES_AT_ONCE).await?;
        let next_offset = Some(self.offset + bytes.len() as u64).filter(|next| *next < blob.length);
        Ok(Piece { base64: BASE64_STANDARD.encode(bytes), next_offset })
    }
}
