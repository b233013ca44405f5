//! Loose blobs on a remote: their content is in its packs, and lists give their names.

use serde::{Deserialize, Serialize};

use crate::{
    engine::hash::{Hash, HashFunction},
    stash::notes::Annotation,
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

impl Listed {
    pub fn function(&self) -> HashFunction {
        if self.name == self.content { HashFunction::Blake3 } else { HashFunction::Sha256 }
    }
}
