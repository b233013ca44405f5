//! fcheap's manifest, and its rules for a valid one.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Deserialize;

use super::{ImportError, Result};
use crate::{
    engine::{
        effect::Place,
        hash::{Hash, HashFunction},
        path::RelPath,
        task::Context,
    },
    snapshot::{
        TreeKind,
        tree::{Built, Entry},
    },
    stash::{Record, StashId},
    store::sealed::RECORD_BYTES,
};

#[derive(Deserialize)]
pub struct Manifest {
    schema_version: Option<String>,
    id: String,
    name: Option<String>,
    created_at: Timestamp,
    source_path: Option<String>,
    tool: Option<String>,
    tags: Option<Vec<String>>,
    #[serde(default)]
    file_count: u64,
    #[serde(default)]
    total_size: u64,
    content_hash: Option<String>,
    expires_at: Option<String>,
    files: Option<Vec<File>>,
    custom: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct File {
    path: String,
    #[serde(default)]
    size: u64,
    hash: Option<String>,
}

fn hex(hash: &Hash) -> String {
    hash.0.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn agrees(claimed: Option<&String>, actual: &Hash) -> bool {
    claimed.is_none_or(|claimed| claimed.is_empty() || claimed.eq_ignore_ascii_case(&hex(actual)))
}

fn invalid(why: impl ToString) -> ImportError {
    ImportError::Manifest(why.to_string())
}

impl Manifest {
    /// `None` for a directory that has none, which is a leftover.
    pub async fn read(cx: &Context, directory: &Place, name: &str) -> Result<Option<Self>> {
        let Some(bytes) =
            cx.read_file(&directory.child("manifest.json"), RECORD_BYTES).await.map_err(invalid)?
        else {
            return Ok(None);
        };
        let manifest: Self =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
                .map_err(invalid)?;
        match manifest.schema_version.as_deref() {
            None | Some("" | "1.0") if manifest.id == name => Ok(Some(manifest)),
            None | Some("" | "1.0") => Err(invalid("`id` is not the name of its directory")),
            Some(other) => Err(invalid(format_args!("its version is {other:?}, and only 1.0 is known"))),
        }
    }

    /// `hashes` has the SHA-256 of each of `files`.
    pub fn check(&self, files: &[Entry], hashes: &BTreeMap<RelPath, Hash>) -> Result<()> {
        // Go writes each byte of a name that is not UTF-8 as U+FFFD.
        let as_written = |path: &RelPath| {
            path.as_bytes()
                .utf8_chunks()
                .map(|chunk| chunk.valid().to_string() + &"\u{fffd}".repeat(chunk.invalid().len()))
                .collect::<String>()
        };
        let found = BTreeMap::from_iter(
            files.iter().map(|file| (as_written(&file.path), (file.node.size, hashes[&file.path]))),
        );
        let mut listed = BTreeSet::new();
        for File { path, size, hash } in self.files.iter().flatten() {
            let normal = RelPath::new(path.as_bytes())
                .filter(|normal| normal.as_bytes() == path.as_bytes() && listed.insert(path));
            let normal = normal.ok_or_else(|| {
                invalid(format_args!("the path {path:?} is repeated, is not normalised or leads outside"))
            })?;
            if !found.get(path).is_some_and(|actual| actual.0 == *size && agrees(hash.as_ref(), &actual.1)) {
                return Err(ImportError::Mismatch(normal));
            }
        }
        let mut walk = Vec::from_iter(hashes);
        walk.sort_by(|a, b| a.0.names().cmp(b.0.names()));
        let mut content = HashFunction::Sha256.hasher();
        walk.into_iter()
            .for_each(|(path, hash)| content.update(&[path.as_bytes(), hex(hash).as_bytes()].concat()));
        let counts = (hashes.len() as u64, files.iter().map(|file| file.node.size).sum());
        let is_whole = self.files.is_none() || listed.len() == hashes.len();
        let is_sound = is_whole
            && counts == (self.file_count, self.total_size)
            && agrees(self.content_hash.as_ref(), &content.finish());
        if is_sound { Ok(()) } else { Err(ImportError::WrongContent) }
    }

    /// Where it was saved from, if the manifest says.
    pub fn source_directory(&self) -> Option<RelPath> {
        self.source_path
            .as_deref()
            .filter(|path| path.starts_with('/'))
            .and_then(|path| RelPath::new(path.as_bytes()))
    }

    pub fn into_record(self, id: StashId, tree: &Built) -> Result<Record> {
        let source_path = self
            .source_path
            .filter(|path| path.starts_with('/'))
            .and_then(|path| RelPath::new(path.as_bytes()));
        // fcheap does not say whether it saved one file, so a restore must not delete beside what may be one.
        let is_file = matches!(&tree.top[..], [only] if tree.totals.files + tree.totals.directories == 1 && source_path.as_ref().is_none_or(|source| source.name() == only.path.name()));
        let record = Record {
            name: self.name.unwrap_or_default(),
            source_path,
            tool: self.tool.unwrap_or_default(),
            tags: self.tags.unwrap_or_default(),
            expires_at: self
                .expires_at
                .filter(|time| !time.is_empty())
                .map(|time| time.parse())
                .transpose()
                .map_err(invalid)?,
            custom: self.custom.unwrap_or_default(),
            kind: if is_file { TreeKind::File } else { TreeKind::Directory },
            ..Record::new(id, self.created_at, tree)
        };
        record.check_size()?;
        Ok(record)
    }
}
