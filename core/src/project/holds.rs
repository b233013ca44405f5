//! What the timelines and the runs keep alive. Each record says so in a form that the collector and `verify` can read without
//! knowing what either is.

use alloc::vec::Vec;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Fingerprint, ProjectId};
use crate::{
    engine::{
        effect::{IoResult, Place},
        error::{Error, Result},
        hash::Hash,
        task::Context,
    },
    store::{
        layout,
        pack::Packs,
        sealed::{RECORD_BYTES, from_checked_line},
    },
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holds {
    pub trees: Vec<Hash>,
    pub files: Vec<Hash>,
    /// Each is a [`Holding`] in the packs, with no pages of its own.
    pub pages: Vec<Hash>,
}

impl Holds {
    pub fn add(&mut self, more: Self) {
        for (own, more) in [(&mut self.trees, more.trees), (&mut self.files, more.files)] {
            own.extend(more);
            own.sort_unstable();
            own.dedup();
        }
        self.pages.extend(more.pages);
    }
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

    /// Each of a project's timelines, with `None` for one that is damaged.
    pub async fn of_timelines(cx: &Context, project: ProjectId) -> IoResult<Vec<(Place, Option<Self>)>> {
        Self::read_in(cx, layout::timelines(project), |name| {
            name.first().is_some_and(u8::is_ascii_alphanumeric)
        })
        .await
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
pub struct Whose {
    #[serde(rename = "project")]
    pub top: Fingerprint,
}

impl Whose {
    /// The records of both kinds, with `None` for one that is damaged.
    pub async fn all(cx: &Context, project: ProjectId) -> IoResult<Vec<(Place, Option<Holding<Self>>)>> {
        let runs =
            Holding::read_in(cx, layout::runs(project), |name| name.first().is_some_and(u8::is_ascii_digit))
                .await?;
        Ok(Holding::of_timelines(cx, project).await?.into_iter().chain(runs).collect())
    }
}
