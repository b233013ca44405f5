//! What a store remembers of an encrypted remote, so that it notices one that was swapped or turned back.

use alloc::{string::ToString, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        effect::{IoResult, Place},
        error::Result,
        hash::Hash,
        json,
        task::Context,
        tuning::RemoteAccess,
    },
    store::{self, Writing, layout, make_directory},
};

const NOTE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// From the remote's marker.
    pub check: Hash,
    pub write: Option<u64>,
}

pub fn name(remote: &RemoteAccess) -> Hash {
    Hash::of(remote.address.as_bytes())
}

fn file(remote: &RemoteAccess) -> Place {
    layout::remotes().child(name(remote).to_string())
}

impl Seen {
    pub async fn read(cx: &Context, remote: &RemoteAccess) -> IoResult<Option<Self>> {
        let bytes = cx.read_file(&file(remote), NOTE_BYTES).await?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub async fn note(self, cx: &Context, remote: &RemoteAccess) -> Result<()> {
        let writing = Writing::begin(cx).await?;
        cx.apply(Vec::from([make_directory(layout::remotes())])).await?;
        Ok(store::replace_file(cx, &writing, file(remote), json::to_string(&self).into()).await?)
    }
}
