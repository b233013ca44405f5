//! What the timelines keep alive. Each record says so in a form that the collector and `verify` can read without
//! knowing what a timeline is.

use alloc::vec::Vec;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{record::from_checked_line, records::RECORD_BYTES};
use crate::{
    engine::{
        effect::{IoResult, Place},
        error::{Error, Result},
        hash::Hash,
        task::Context,
    },
    snapshot::directory::Project,
    store::{layout, pack::Packs},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holds {
    pub trees: Vec<Hash>,
    pub files: Vec<Hash>,
    /// Each is a [`Holding`] in the packs, with no pages of its own.
    pub pages: Vec<Hash>,
}

#[derive(Serialize, Deserialize)]
pub struct Holding<T> {
    pub holds: Holds,
    pub value: T,
}

impl<T: DeserializeOwned> Holding<T> {
    pub async fn read_page(packs: &Packs, page: Hash) -> Result<Self> {
        serde_json::from_slice(&packs.read_all(page, RECORD_BYTES as u64).await?)
            .map_err(|_| Error::Damaged(page))
    }

    /// `None` if it is damaged.
    pub fn decode(record: &Bytes) -> Option<Self> {
        from_checked_line(record)
    }

    /// Every timeline's record, with `None` for one that is damaged.
    pub async fn read_all(cx: &Context) -> IoResult<Vec<(Place, Option<Self>)>> {
        let mut all = Vec::new();
        for name in
            cx.names(&layout::timelines()).await?.iter().filter(|name| Hash::from_canonical(name).is_some())
        {
            let file = layout::timelines().child(name);
            if let Some(record) = cx.read_file(&file, RECORD_BYTES).await? {
                all.push((file, Self::decode(&record)));
            }
        }
        Ok(all)
    }
}

/// All that a report needs of a timeline.
#[derive(Deserialize)]
pub struct Holder {
    pub project: Project,
}
