//! A stash's record: a line of JSON, and a line with its hash.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Result, StashError, StashId, source::Source};
use crate::{
    engine::{
        effect::Place,
        hash::Hash,
        json,
        limits::{CUSTOM_BYTES, LABEL_BYTES},
        path::RelPath,
        time::whole_seconds,
    },
    project::ProjectId,
    snapshot::{
        Snapshot, TreeKind,
        directory::Rules,
        save::Secrets,
        tree::{Built, Cursor, Selection, Totals},
    },
    store::{
        pack::Packs,
        sealed::{from_checked_line, to_checked_line},
    },
};

/// Unless a call names another, the tag that protects a stash from being dropped in bulk.
pub const KEEP_TAG: &str = "keep";

/// The `tool` of a stash that was made of a checkpoint.
pub const CHECKPOINT_TOOL: &str = "cairn-checkpoint";

/// The keys of `custom` that cairn writes.
pub mod custom {
    pub const SOURCE: &str = "source";
    pub const SECRETS_FOUND: &str = "secrets_found";
    pub const SECRETS_RULES: &str = "secrets_rules";
    pub const INDEXED: &str = "indexed";
    pub const INDEXED_FILES: &str = "indexed_files";
    pub const SOURCE_VIDEO: &str = "source_video";
    pub const DURATION_SECONDS: &str = "duration_seconds";
    pub const FRAME_RATE: &str = "frame_rate";
    /// How many files of a checkpoint it lacks because git ignores them.
    pub const IGNORED_LEFT_OUT: &str = "ignored_left_out";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub id: StashId,
    pub name: String,
    /// To the nanosecond, which orders the saves of one second.
    pub created_at: Timestamp,
    pub source_path: Option<RelPath>,
    pub tool: String,
    pub tags: Vec<String>,
    pub expires_at: Option<Timestamp>,
    pub custom: BTreeMap<String, String>,
    pub root: Hash,
    pub file_count: u64,
    pub directory_count: u64,
    pub total_size: u64,
    pub bundle_type: BundleType,
    #[serde(rename = "scope")]
    pub kind: TreeKind,
    pub rules: Rules,
    /// What the source held and the stash does not, so that no restore deletes it.
    pub skipped: Vec<RelPath>,
    /// Of an undo stash: the files that a checkpoint's ignored ones replaced. Format 2 did not note them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored: Option<BTreeSet<RelPath>>,
    /// Whether the secret scan ran.
    pub scanned: bool,
    /// When each tag was last added or removed, to settle edits made in two stores.
    pub tags_edited: BTreeMap<String, Timestamp>,
    pub expiry_edited: Option<Timestamp>,
    /// `None` if it was imported, or saved in format 1.
    #[serde(default, rename = "home", skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The part of the store whose directory holds this record.
    #[serde(skip)]
    pub project: ProjectId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum BundleType {
    Generic,
    Vidtrace,
}

impl Record {
    /// The record of a stored tree, with no labels yet.
    pub fn new(id: StashId, created_at: Timestamp, &Built { root, totals, .. }: &Built) -> Self {
        Self {
            id,
            name: String::new(),
            created_at,
            source_path: None,
            tool: String::new(),
            tags: Vec::new(),
            expires_at: None,
            custom: BTreeMap::new(),
            root,
            file_count: totals.files,
            directory_count: totals.directories,
            total_size: totals.bytes,
            bundle_type: BundleType::Generic,
            kind: TreeKind::Directory,
            rules: Rules::default(),
            skipped: Vec::new(),
            ignored: None,
            scanned: false,
            tags_edited: BTreeMap::new(),
            expiry_edited: None,
            source: None,
            project: ProjectId::SHARED,
        }
    }

    pub fn file(&self) -> Place {
        self.id.record_file(self.project)
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            root: self.root,
            totals: self.totals(),
            kind: Some(self.kind),
            rules: self.rules.clone(),
            skipped: self.skipped.iter().cloned().collect(),
            ignored: self.ignored.clone().unwrap_or_default(),
            saved_at: Some(self.created_at),
        }
    }

    /// Whether it may have files that git ignores, which nobody chose to search or share.
    pub fn may_hold_ignored(&self) -> bool {
        self.has_unlisted_ignored()
            || self.ignored.as_ref().map_or(self.is_undo(), |ignored| !ignored.is_empty())
    }

    /// Format 2 kept a checkpoint with its ignored files.
    pub fn has_unlisted_ignored(&self) -> bool {
        self.tool == CHECKPOINT_TOOL && !self.custom.contains_key(custom::IGNORED_LEFT_OUT)
    }

    pub fn encode(&self) -> String {
        to_checked_line(self)
    }

    pub fn decode(id: &StashId, bytes: &[u8]) -> Option<Self> {
        from_checked_line::<Self>(bytes).filter(|record| record.id == *id)
    }

    pub fn note_scan(&mut self, secrets: &Secrets) {
        if secrets.count() > 0 {
            self.custom.insert(custom::SECRETS_FOUND.into(), secrets.count().to_string());
            self.custom.insert(custom::SECRETS_RULES.into(), secrets.rules().join(","));
        }
        self.scanned = true;
    }

    /// The time that replies show.
    pub fn created_second(&self) -> Timestamp {
        whole_seconds(self.created_at)
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expiry| now > expiry)
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.kind, TreeKind::Undo { .. })
    }

    /// Its name, or else that of what was saved.
    pub fn title(&self) -> String {
        match &self.source_path {
            _ if !self.name.is_empty() => self.name.clone(),
            Some(path) => crate::engine::path::spell(path.name()),
            None => self.id.to_string(),
        }
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    pub fn has_secrets(&self) -> bool {
        self.custom.get(custom::SECRETS_FOUND).is_some_and(|count| !matches!(count.as_str(), "" | "0"))
    }

    pub fn is_indexed(&self) -> bool {
        self.custom.get(custom::INDEXED).is_some_and(|value| value == "true")
    }

    pub fn cursor(&self, packs: &Packs, selection: Selection) -> Cursor {
        Cursor::new(packs, self.root, selection, self.entry_count())
    }

    pub fn totals(&self) -> Totals {
        Totals { files: self.file_count, directories: self.directory_count, bytes: self.total_size }
    }

    /// For a record that was made elsewhere: its summary must fit a page.
    pub fn check_size(&self) -> Result<()> {
        check_labels(&(&self.name, &self.tool, &self.tags))?;
        let fits = json::to_string(&(&self.custom, &self.source_path)).len() <= CUSTOM_BYTES;
        if fits { Ok(()) } else { Err(StashError::CustomTooLong) }
    }

    pub fn entry_count(&self) -> u64 {
        self.file_count.saturating_add(self.directory_count)
    }
}

pub fn check_labels(labels: &impl Serialize) -> Result<()> {
    if json::to_string(labels).len() <= LABEL_BYTES { Ok(()) } else { Err(StashError::LabelsTooLong) }
}
