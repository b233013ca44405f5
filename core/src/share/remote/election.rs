//! How clients that make one remote at the same moment agree on its marker.
//!
//! Not every server refuses to replace an object, and a marker that replaced another would take the salt of all that was
//! pushed under it. So no marker is written until it is the only one that any client can write. In each round a client
//!
//! 1. announces its marker, under a name that depends on it;
//! 2. takes the round's proposal, or makes its own the proposal if there is none;
//! 3. wins if no other marker has been announced, and otherwise goes into the next round with the proposal.
//!
//! Whoever announces after a winner's last step finds the winner's proposal, so later rounds have no other marker. This is
//! Aspnes's adopt-commit protocol. One that dies holds up no client that wants the same kind of remote.

use alloc::{format, vec::Vec};

use super::marker::{self, Marker};
use crate::{
    engine::{
        effect::{Base, Change, IoResult, Place},
        hash::Hash,
        json,
        task::Context,
    },
    share::{Result, ShareError},
};

/// Each round but the last has had clients within a few requests of each other.
const ROUNDS: usize = 32;
const PREFIX: &str = "making.";

/// Makes sure that the remote has a marker, which is `own` unless another client's has won.
pub async fn elect(cx: &Context, base: Base, mut own: Marker) -> Result<()> {
    let (top, is_encrypted) = (Place::at(base), own.encryption.is_some());
    for round in 0..ROUNDS {
        let announcements = format!("{PREFIX}{round}.announced.");
        let announcement = format!("{announcements}{:.20}", Hash::of(json::to_string(&own).as_bytes()));
        own.put(cx, top.child(&announcement)).await?;
        let proposal = top.child(format!("{PREFIX}{round}.proposed"));
        match Marker::parse(Marker::request(cx, &proposal).await)? {
            Some(proposed) => own = proposed,
            None => own.put(cx, proposal).await?,
        }
        let names = cx.names(&top).await.map_err(ShareError::Remote)?;
        let is_rival =
            |name: &Vec<u8>| name.starts_with(announcements.as_bytes()) && name != announcement.as_bytes();
        // The files of an election go only once there is a marker. So if there is none now, the listing was whole.
        if Marker::parse(Marker::request(cx, &marker::place(base)).await)?.is_none() {
            if names.iter().any(is_rival) {
                continue;
            }
            let suits = match own.encryption {
                Some(encryption) => is_encrypted && encryption.unlock(cx, base).await.is_ok(),
                None => !is_encrypted,
            };
            if !suits {
                return Err(ShareError::OtherMaker);
            }
            own.create(cx, base).await?;
        }
        // They do no harm, and a client that only pushes may have no right to delete.
        let _ = clear(cx, &top).await;
        return Ok(());
    }
    Err(ShareError::Busy)
}

async fn clear(cx: &Context, top: &Place) -> IoResult<()> {
    let names = cx.names(top).await?.into_iter().filter(|name| name.starts_with(PREFIX.as_bytes()));
    cx.apply(Vec::from_iter(names.map(|name| Change::Remove { place: top.child(name) }))).await
}
