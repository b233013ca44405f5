//! Copying objects from the remote's packs into the store's.

use alloc::vec::Vec;

use super::Pull;
use crate::{
    content::Blob,
    engine::{error::Error, limits::MIB},
    share::Result,
    stash::Marks,
    store::pack::{BlobWriter, Form, PackWriter, Packs, Role, Seek, Sink, Wanted},
};

/// Content is committed this often, so that an interrupted pull need not start again.
const INSTALMENT_BYTES: u64 = 256 * MIB as u64;

impl Pull<'_> {
    /// Content first and the trees last, so that no tree is here without what it lists.
    pub(super) async fn objects(&mut self, marks: &Marks) -> Result<()> {
        let mut here = Packs::open(self.cx).await?;
        let live = Vec::from_iter(marks.live());
        let are_held = here.hold(&live).await?;
        let missing = Vec::from_iter(
            live.into_iter().zip(are_held).filter(|(_, is_held)| !is_held).map(|(hash, _)| hash),
        );
        let estimate = self.there.estimate(&missing).await?;
        let Some(writing) = &self.writing else {
            self.bytes += estimate.stored_bytes;
            return Ok(());
        };
        let (mut done, total) = (0, estimate.plain_bytes);
        for role in [Role::Content, Role::Structure] {
            let hashes = missing.iter().copied().filter(|hash| marks.role(*hash) == role);
            // A large file's recipe is then read here, and its chunks are too.
            let both = here.backed_by(&self.there);
            let (mut objects, mut is_done) = (both.stream_unordered(hashes.map(Wanted::from)), false);
            while !is_done {
                let limit = if role == Role::Content { done + INSTALMENT_BYTES } else { u64::MAX };
                let instalment = PackWriter::run(&here, writing, async |writer| {
                    while done < limit {
                        let Some((hash, fetched)) = objects.next().await? else { return Ok(true) };
                        let object = fetched.map_err(|fault| fault.about(hash))?;
                        done += object.bytes.len() as u64;
                        self.cx.progress("pulling", done, total);
                        match object.form {
                            Form::Whole => writer.copy(role, hash, object).await?,
                            Form::Recipe => {
                                remake_recipe(writer, &Blob::in_packs(&both, hash).await?).await?
                            }
                        }
                    }
                    Result::Ok(false)
                });
                let written = instalment.await?;
                is_done = written.value;
                self.bytes += written.stored_bytes;
                here = Packs::open(self.cx).await?;
            }
        }
        Ok(())
    }
}

async fn remake_recipe(writer: &mut PackWriter<'_>, blob: &Blob) -> Result<()> {
    let (mut reader, mut content) = (blob.reader(Seek::Byte(0)).await?, BlobWriter::default());
    while let Some(piece) = reader.next().await? {
        content.add(writer, piece).await?;
    }
    if content.finish(writer, Role::Content).await? == blob.hash {
        Ok(())
    } else {
        Err(Error::Damaged(blob.hash).into())
    }
}
