//! What only the command line does with blobs: any size in and out, and removal.

use alloc::string::String;

use super::Added;
use crate::{
    cas::Blob,
    effect::Source,
    error::Error,
    evo,
    pack::Seek,
    task::{Context, Window},
    tools::{Operation, ToolError, argument},
};

/// Stores the command's input.
pub struct AddInput;

impl Operation for AddInput {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        Ok(Added { hash: evo::add_stream(cx, Source::Input, u64::MAX).await? })
    }
}

/// Writes a blob to the command's output.
pub struct WriteBlob {
    pub hash: String,
}

impl Operation for WriteBlob {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let blob = Blob::open(cx, argument::hash(&self.hash)?).await?.ok_or(Error::NoSuchHash(self.hash))?;
        let (mut reader, mut writing, mut done) = (blob.reader(Seek::Byte(0)).await?, Window::of_width(1), 0);
        while let Some(bytes) = reader.next().await? {
            done += bytes.len() as u64;
            cx.progress("writing", done, blob.length);
            writing.finish().await.map_err(Error::Output)?;
            writing.push((), cx.emit(bytes));
        }
        writing.finish().await.map_err(Error::Output)?;
        Ok(Added { hash: blob.hash })
    }
}

/// Removes a loose blob that no revision names.
pub struct RemoveBlob {
    pub hash: String,
}

impl Operation for RemoveBlob {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let hash = argument::hash(&self.hash)?;
        evo::remove_blob(cx, hash).await?;
        Ok(Added { hash })
    }
}
