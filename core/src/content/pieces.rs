//! Content that is read once, in order: a blob, or what a command is given.

use alloc::{boxed::Box, vec::Vec};

use bytes::Bytes;

use super::{Blob, Reader};
use crate::{
    engine::{
        effect::Source,
        error::{Error, Result},
        limits::MIB,
        task::{Context, Pending},
    },
    store::pack::Seek,
};

pub struct Pieces {
    /// What has been looked at, and not yet taken.
    ahead: Bytes,
    /// `None` at the end.
    rest: Option<Rest>,
}

enum Rest {
    Stored(Box<Reader>),
    /// The next piece is already asked for.
    Received(Context, Source, Pending<Bytes>),
}

impl Pieces {
    pub async fn of(blob: &Blob) -> Result<Self> {
        Ok(Self { ahead: Bytes::new(), rest: Some(Rest::Stored(blob.reader(Seek::Byte(0)).await?.into())) })
    }

    pub fn from(cx: &Context, source: Source) -> Self {
        Self { ahead: Bytes::new(), rest: Some(Rest::Received(cx.clone(), source, cx.receive(source, MIB))) }
    }

    /// At least `length` bytes if there are so many. They are still to come from [`Self::next`].
    pub async fn peek(&mut self, length: usize) -> Result<Bytes> {
        let mut ahead = Vec::new();
        while ahead.len() < length
            && let Some(piece) = self.next().await?
        {
            ahead.extend_from_slice(&piece);
        }
        self.ahead = ahead.into();
        Ok(self.ahead.clone())
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if !self.ahead.is_empty() {
            return Ok(Some(core::mem::take(&mut self.ahead)));
        }
        let (cx, source, pending) = match &mut self.rest {
            None => return Ok(None),
            Some(Rest::Stored(reader)) => return reader.next().await,
            Some(Rest::Received(cx, source, pending)) => (cx, source, pending),
        };
        let piece = (&mut *pending).await.map_err(Error::Input)?;
        if piece.is_empty() {
            self.rest = None;
            return Ok(None);
        }
        *pending = cx.receive(*source, MIB);
        Ok(Some(piece))
    }
}
