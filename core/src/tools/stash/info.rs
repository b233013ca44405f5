use alloc::{rc::Rc, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Manifest, manifest::File};
use crate::{
    content::{
        Blob,
        view::{Item, Opened, PassedOver, Purpose, Reason},
    },
    engine::{
        effect::Kind,
        hash::Hash,
        json,
        page::Page,
        path::{RelPath, segments, unspell},
        task::{Access, Context, Domain},
    },
    kept::{Ignored, Ref, What},
    snapshot::tree::{self, Selection},
    stash::{Record, StashError},
    store::{Writing, pack::Packs},
    tools::{
        Contents, Hints, Named, Operation, Reply, Resource, Tool, ToolError, argument, declaration::World,
    },
};

/// Show a stash's metadata and its files, each with a hash that cas_read takes, a page at a time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Info {
    pub stash_id: String,
    /// List only the paths that begin so.
    pub prefix: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Reply for Manifest {}

impl Tool for Info {
    const NAME: &str = "fcheap_info";
    const HINTS: Hints = Hints::READS.reaching(World::OpenWithRemote);
    const ACCESS: Access = Access::NONE.reads(Domain::NamedStash).reads(Domain::Labels);
}

impl Operation for Info {
    type Output = Manifest;

    async fn run(self, cx: &Context) -> Result<Manifest, ToolError> {
        let skipped = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(0);
        let (named, packs) = Named::open(cx, &self.stash_id, Ignored::None).await?;
        if !named.snapshot.ignored.is_empty()
            && !cx.settings().read_only
            && let Ok(writing) = Writing::begin(cx).await
        {
            // The reply's `content_hash` may be handed on. A store that takes no writes can still describe it.
            let _ = named.kept.store_tree(cx, &writing, &packs).await;
        }
        let record = named.as_stash()?;
        let prefix = unspell(self.prefix.unwrap_or_default().trim_start_matches("./"));
        Ok(describe(record, &packs, &prefix, skipped).await?)
    }
}

async fn describe(
    record: Rc<Record>,
    packs: &Packs,
    prefix: &[u8],
    skipped: usize,
) -> Result<Manifest, StashError> {
    let cx = &packs.cx;
    let directory = memchr::memrchr(b'/', prefix).and_then(|slash| RelPath::new(&prefix[..slash]));
    let mut passed = PassedOver::default();
    if let Some(members) = in_archive(packs, record.root, prefix, skipped, &mut passed).await? {
        let passed = passed.within(Page::new(cx).share(16).room());
        let mut manifest = Manifest::new(cx, &record, members, skipped, Page::new(cx).beside(&passed));
        manifest.passed_over = passed;
        return Ok(manifest);
    }
    let mut cursor = record.cursor(packs, Selection(Vec::from_iter(directory)));
    let (mut files, mut to_skip) = (Vec::new(), skipped);
    while files.len() < cx.page_items()
        && let Some(entry) = cursor.next().await?
    {
        let path = entry.path.as_bytes();
        if path > prefix && !path.starts_with(prefix) {
            break;
        }
        if path.starts_with(prefix) && !entry.node.is_directory() {
            match to_skip.checked_sub(1) {
                Some(fewer) => to_skip = fewer,
                None => files.push(entry.into()),
            }
        }
    }
    let left_out = Page::new(cx).share(8).cut(record.skipped.iter().filter(|_| skipped == 0).cloned());
    let mut manifest = Manifest::new(cx, &record, files, skipped, Page::new(cx).beside(&left_out));
    manifest.skipped = left_out;
    Ok(manifest)
}

/// A page of members, if `prefix` leads into an archive.
async fn in_archive(
    packs: &Packs,
    root: Hash,
    prefix: &[u8],
    mut to_skip: usize,
    passed: &mut PassedOver,
) -> Result<Option<Vec<File>>, StashError> {
    let Some(slash) = memchr::memrchr(b'/', prefix) else { return Ok(None) };
    let found = tree::find_as_typed(packs, root, &RelPath::new(&prefix[..slash]).unwrap_or_default()).await?;
    let Some((file, rest)) = found.filter(|(entry, _)| entry.node.kind == Kind::File) else {
        return Ok(None);
    };
    let item = Item::new(Blob::in_packs(packs, file.node.hash).await?, file.path.clone(), Purpose::Read);
    let opened = match item.find(&rest).await? {
        Ok(archive) => archive.open().await?,
        Err(flaw) => Opened::Closed(flaw.unwrap_or(Reason::NotText)),
    };
    let mut members = match opened {
        Opened::Archive(members) => members,
        Opened::Text(_) | Opened::Closed(Reason::NotText) => return Ok(None),
        Opened::Closed(reason) => {
            passed.add(file.path.join(&rest), reason);
            return Ok(Some(Vec::new()));
        }
    };
    let (depth, start_of_name, mut files) =
        (segments(&prefix[..slash]).count(), &prefix[slash + 1..], Vec::new());
    while files.len() < packs.cx.page_items()
        && let Some(Item { path, size, .. }) = members.next().await?
    {
        if path.names().nth(depth).is_some_and(|name| name.starts_with(start_of_name)) {
            match to_skip.checked_sub(1) {
                Some(fewer) => to_skip = fewer,
                None => files.push(File::member(path, size)),
            }
        }
    }
    members.note_flaw(passed);
    Ok(Some(files))
}

pub struct StashResource;

impl Resource for StashResource {
    const URI: &str = "fcheap://stash/{id}";
    const NAME: &str = "stash";
    const DESCRIPTION: &str = "A stash's manifest, with the first page of its files.";
    const MIME_TYPE: Option<&str> = Some("application/json");
    const ACCESS: Access = Info::ACCESS;

    async fn read(id: String, cx: &Context) -> Result<Option<Contents>, ToolError> {
        // A resource reads nothing of a remote.
        let reference = Ref::parse(cx, &id);
        if reference.find(cx, None).await?.is_none_or(|kept| matches!(kept.what, What::Blob { .. })) {
            return Ok(None);
        }
        let (named, packs) = Named::open(cx, &id, Ignored::None).await?;
        let record = named.as_stash()?;
        let manifest = describe(record, &packs, &[], 0).await?;
        Ok(Some(Contents::text("application/json", json::to_string(&manifest))))
    }
}
