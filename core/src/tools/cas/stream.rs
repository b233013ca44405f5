//! What only the command line does with blobs: any size in and out, and removal.

use alloc::string::String;

use super::Added;
use crate::{
    content::Blob,
    engine::{
        effect::{IoError, Source},
        error::Error,
        task::{Context, Window},
    },
    evo, project,
    store::pack::Seek,
    tools::{Operation, ToolError, argument},
};

/// Stores the command's input.
pub struct AddInput;

impl Operation for AddInput {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        Ok(Added {
            hash: evo::add_stream(cx, &project::claimants(cx).await?, Source::Input, u64::MAX).await?,
        })
    }
}

/// Writes a blob, or a run's output, to the command's output.
pub struct WriteBlob {
    pub hash: String,
}

impl Operation for WriteBlob {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let run = argument::run(cx, &self.hash).await?;
        // The output may be a pager that nobody scrolls, so the store is locked only until the first piece is read.
        let open_at = async |offset| {
            let blob = match &run {
                Some(run) => run.output(cx).await?,
                None => {
                    let blob = Blob::open(cx, argument::hash(cx, &self.hash).await?).await?;
                    blob.ok_or_else(|| Error::NoSuchHash(self.hash.clone()))?
                }
            };
            let reader = blob.reader(Seek::Byte(offset)).await?;
            blob.unlock();
            Ok::<_, ToolError>((blob.hash, blob.length, reader))
        };
        let ((hash, length, mut reader), mut writing, mut done) = (open_at(0).await?, Window::of_width(1), 0);
        loop {
            match reader.next().await {
                Ok(Some(bytes)) => {
                    done += bytes.len() as u64;
                    cx.progress("writing", done, length);
                    writing.finish().await.map_err(Error::Output)?;
                    writing.push((), cx.emit(bytes));
                }
                Ok(None) => break,
                Err(Error::Unreadable(_, IoError::NotFound) | Error::ContentMissing(_)) => {
                    reader = open_at(done).await?.2
                }
                Err(error) => return Err(error.into()),
            }
        }
        writing.finish().await.map_err(Error::Output)?;
        Ok(Added { hash })
    }
}

/// Removes a loose blob that no revision names.
pub struct RemoveBlob {
    pub hash: String,
}

impl Operation for RemoveBlob {
    type Output = Added;

    async fn run(self, cx: &Context) -> Result<Added, ToolError> {
        let hash = argument::hash(cx, &self.hash).await?;
        evo::remove_blob(cx, hash).await?;
        Ok(Added { hash })
    }
}
