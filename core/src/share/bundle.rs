//! Loose blobs on a remote: their content is in its packs, and lists give their names.

use alloc::{collections::BTreeMap, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{
    engine::hash::{Hash, HashFunction},
    notes::Annotation,
    stash::{self, Marks, Provenance},
    store::pack::Packs,
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// By the function of the store that it came from. It keeps this name, as revisions refer to it.
    pub name: Hash,
    /// Its BLAKE3 hash.
    pub content: Hash,
    /// The hash of its subject, if it is a revision.
    pub subject: Option<Hash>,
}

/// As a remote's lists have it.
#[derive(Serialize, Deserialize)]
pub struct Annotated {
    #[serde(flatten)]
    pub listed: Listed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation: Option<Annotation>,
}

/// How a tree that a revision names was taken.
#[derive(Serialize, Deserialize)]
pub struct TreeRules {
    pub root: Hash,
    pub rules: Provenance,
}

/// The loose blobs of one push.
#[derive(Default, Serialize, Deserialize)]
pub struct Bundle {
    pub blobs: Vec<Annotated>,
    pub rules: Vec<TreeRules>,
    /// The trees and stashed files that the blobs name.
    pub named: Vec<Hash>,
}

impl Bundle {
    pub async fn mark(&self, packs: &Packs, marks: &mut Marks) -> stash::Result<()> {
        marks.mark_files(packs, self.blobs.iter().map(|blob| blob.listed.content).collect()).await?;
        for hash in &self.named {
            marks.mark_unknown(packs, *hash).await?;
        }
        Ok(())
    }
}

/// All the loose blobs of some bundles.
#[derive(Default)]
pub struct Blobs {
    pub listed: BTreeMap<Hash, Listed>,
    pub annotations: BTreeMap<Hash, Annotation>,
    pub rules: BTreeMap<Hash, Provenance>,
}

impl Blobs {
    pub fn add(&mut self, bundle: Bundle) {
        for Annotated { listed, annotation } in bundle.blobs {
            self.listed.insert(listed.name, listed);
            self.annotations.extend(annotation.map(|annotation| (listed.name, annotation)));
        }
        for TreeRules { root, rules } in bundle.rules {
            let united = self.rules.remove(&root).into_iter().fold(rules, Provenance::united);
            self.rules.insert(root, united);
        }
    }
}

impl Listed {
    pub fn function(&self) -> HashFunction {
        if self.name == self.content { HashFunction::Blake3 } else { HashFunction::Sha256 }
    }
}
