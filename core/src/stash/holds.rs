//! What the timelines and the runs keep alive. Each record says so in a form that the collector and `verify` can read without
//! knowing what either is.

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
        Self::read_in(cx, layout::timelines(), |name| Hash::from_canonical(name).is_some()).await
    }

    async fn read_in(
        cx: &Context,
        directory: Place,
        is_record: fn(&[u8]) -> bool,
    ) -> IoResult<Vec<(Place, Option<Self>)>> {
        let mut all = Vec::new();
        for name in cx.names(&directory).await?.iter().filter(|name| is_record(name)) {
            let file = directory.child(name);
            if let Some(record) = cx.read_file(&file, RECORD_BYTES).await? {
                all.push((file, Self::decode(&record)));
            }
        }
        Ok(all)
    }
}

/// All that a report needs of a timeline or a run.
#[derive(Deserialize)]
pub struct Holder {
    pub project: Project,
}

impl Holder {
    /// The records of both kinds, with `None` for one that is damaged.
    pub async fn all(cx: &Context) -> IoResult<Vec<(Place, Option<Holding<Self>>)>> {
        let runs =
            Holding::read_in(cx, layout::runs(), |name| name.first().is_some_and(u8::is_ascii_digit)).await?;
        Ok(Holding::read_all(cx).await?.into_iter().chain(runs).collect())
    }
}
