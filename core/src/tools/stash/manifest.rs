//! A stash as fcheap describes one.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    content::view::PassedOver,
    engine::{
        effect::Kind,
        grants::is_granted,
        hash::Hash,
        page::Page,
        path::{RelPath, spell},
        task::Context,
    },
    snapshot::tree::Entry,
    stash::{BundleType, Record, StashId},
};

pub const COMPRESSION: &str = "zstd";

#[derive(Debug, Serialize)]
pub struct Manifest {
    schema_version: &'static str,
    pub id: StashId,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_path: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tool: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    pub file_count: u64,
    pub total_size: u64,
    pub content_hash: Hash,
    compression: &'static str,
    bundle_type: BundleType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    pub files: Vec<File>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<String, String>,
    /// What the save left out, as far as it fits. Only the first page of `info` has it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<RelPath>,
    /// An archive that could not be listed to its end.
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub passed_over: PassedOver,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub path: RelPath,
    pub size: u64,
    /// A member of an archive has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Hash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

impl From<Entry> for File {
    fn from(Entry { path, node }: Entry) -> Self {
        let link = if let Kind::Symlink(target) = &node.kind { Some(spell(target)) } else { None };
        Self { path, size: node.size, hash: Some(node.hash), link }
    }
}

impl File {
    pub(super) fn member(path: RelPath, size: u64) -> Self {
        Self { path, size, hash: None, link: None }
    }
}

/// Where a stash was saved from, if that lies in a granted root.
pub fn shown_source(cx: &Context, record: &Record) -> Option<String> {
    record.source_path.as_ref().filter(|path| is_granted(cx, path)).map(RelPath::absolute)
}

impl Manifest {
    /// It lists those of `files` that fit `page`, which follow `skipped` others.
    pub(super) fn new(cx: &Context, record: &Record, files: Vec<File>, skipped: usize, page: Page) -> Self {
        let mut manifest = Self {
            schema_version: "1.0",
            id: record.id.clone(),
            name: record.name.clone(),
            created_at: record.created_second(),
            source_path: shown_source(cx, record),
            tool: record.tool.clone(),
            tags: record.tags.clone(),
            file_count: record.file_count,
            total_size: record.total_size,
            content_hash: record.root,
            compression: COMPRESSION,
            bundle_type: record.bundle_type,
            expires_at: record.expires_at,
            files: Vec::new(),
            custom: record.custom.clone(),
            skipped: Vec::new(),
            passed_over: PassedOver::default(),
            next_cursor: None,
        };
        let (files, more) = page.beside(&manifest).fill(files);
        manifest.next_cursor = more.then(|| (skipped + files.len()).to_string());
        Self { files, ..manifest }
    }
}
