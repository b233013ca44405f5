//! What is at one path of a stash, a run, a blob or a revision: a directory's entries, or the kind of a file.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    content::{
        detect::{Format, SAMPLE_BYTES},
        text::paint::Genre,
        view::{Item, Members, Opened, PassedOver, Reason},
    },
    engine::{
        effect::Kind,
        hash::{Hash, Reference},
        path::{RelPath, spell},
        task::Context,
    },
    evo::Versioned,
    snapshot::tree,
    tools::{
        Operation, ToolError, argument,
        cas::{CasRead, Excerpt, Target},
    },
};

const ENTRIES_AT_ONCE: usize = 300;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Location {
    /// A stash, a checkpoint, a run, or the hash of a blob, a tree or a revision.
    pub source: String,
    pub path: String,
}

impl Location {
    pub async fn target(&self, cx: &Context) -> Result<Target, ToolError> {
        let Some(hash) = Reference::from_argument(&self.source).and_then(|reference| reference.hash()) else {
            return Target::in_stash(cx, &self.source, argument::inner_path(&self.path)?).await;
        };
        match (Versioned::open(cx, hash).await?, argument::inner_path(&self.path)?) {
            (Versioned::Tree(root), path) => Target::in_tree(cx, root, path).await,
            (Versioned::Blob(blob), path) => Target::of_blob(blob).inside(&path).await,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageFiles {
    at: Location,
    #[serde(default)]
    first_entry: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Described {
    /// The command, if it is a run.
    command: Option<String>,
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
        let run = match argument::run(cx, &self.at.source).await? {
            Some(run) => run.read(cx).await?,
            None => None,
        };
        let what = match self.at.target(cx).await? {
            Target::File(item) => self.of_file(*item, run.is_some()).await?,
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
                self.page_of(entries.into_iter().map(entry).collect(), PassedOver::default())
            }
        };
        Ok(Described { command: run.map(|run| run.command), what })
    }
}

impl PageFiles {
    fn page_of(&self, mut entries: Vec<Entry>, passed_over: PassedOver) -> What {
        entries.sort_by_key(|entry| !entry.is_directory);
        let entry_count = entries.len();
        let entries = entries.into_iter().skip(self.first_entry).take(ENTRIES_AT_ONCE).collect();
        What::Directory { entries, entry_count, passed_over }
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
            Opened::Text(_) => {
                What::Text { genre: if is_run { Genre::Log } else { genre_of(&item.path) }, file }
            }
            Opened::Closed(reason) => What::Closed { reason, file },
            Opened::Archive(members) => self.of_archive(*members).await?,
        })
    }

    /// An archive has only files, each with its whole path.
    async fn of_archive(&self, mut members: Members) -> Result<What, ToolError> {
        let (depth, mut entries) = (argument::inner_path(&self.at.path)?.names().count(), BTreeMap::new());
        while let Some(Item { path, size, .. }) = members.next().await? {
            let mut names = path.names().skip(depth);
            let Some(name) = names.next().map(spell) else { continue };
            entries
                .insert(name.clone(), Entry { name, is_directory: names.next().is_some(), size, link: None });
        }
        let mut passed = PassedOver::default();
        members.note_flaw(&mut passed);
        Ok(self.page_of(entries.into_values().collect(), passed))
    }
}

fn genre_of(path: &RelPath) -> Genre {
    let name = spell(path.name()).to_lowercase();
    // Neither `log.rs` nor `err.go` is a log, but `out` and `app.log.1` are.
    let mut endings = name.split('.').skip(usize::from(name.contains('.')));
    let is_log =
        endings.any(|part| matches!(part, "log" | "out" | "output" | "err" | "stdout" | "stderr" | "txt"));
    if is_log { Genre::Log } else { Genre::Other }
}

/// An image, scaled to fit a reply.
#[derive(Deserialize, JsonSchema)]
pub struct PagePicture {
    at: Location,
}

page_tool!(PagePicture, "page_picture", READS);

impl Operation for PagePicture {
    type Output = Excerpt;

    async fn run(self, cx: &Context) -> Result<Excerpt, ToolError> {
        const SCREEN_PIXELS: u32 = 3840;
        CasRead { max_edge: NonZeroU32::new(SCREEN_PIXELS), ..CasRead::default() }
            .read_target(cx, self.at.target(cx).await?)
            .await
    }
}
