//! The newest text of a plan or a note.

use alloc::{format, string::String, vec::Vec};

use serde::Serialize;

use super::{CasRead, Excerpt, Mode, Target, View};
use crate::{
    engine::{
        error::ErrorKind,
        hash::{Hash, Reference},
        page::Page,
        task::{Access, Context, Domain},
    },
    evo::{Extent, Index, Versioned},
    notes::{self, Annotation, Credit},
    tools::{NextAction, ToolError},
};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Head {
    pub hash: Hash,
    pub snapshot: Reference,
    #[serde(flatten)]
    pub credit: Option<Credit>,
}

impl CasRead {
    pub(super) async fn read_subject(
        mut self,
        cx: &Context,
        subject: String,
        mode: Option<Mode>,
    ) -> Result<Excerpt, ToolError> {
        if self.hash.is_some() || self.stash_id.is_some() {
            return Err(ToolError::invalid_arguments("give only one of `subject`, `hash` and `stash_id`"));
        }
        cx.after_earlier(Access::NONE.reads(Domain::Blobs)).await.map_err(ToolError::io)?;
        let heads = heads(cx, &notes::resolve(cx, subject.clone()).await?).await?;
        let head = match &heads[..] {
            [only] => only.hash,
            [first, second, others @ ..] => {
                let pair = if others.is_empty() { Vec::new() } else { Vec::from([first.hash, second.hash]) };
                let purpose = if others.is_empty() { "join them" } else { "join two of them" };
                let next = Vec::from([NextAction::Merge { subject, heads: pair }.to(purpose)]);
                let (head_count, heads) = (heads.len(), Page::new(cx).beside(&next).cut(heads));
                return Ok(Excerpt::new(0, View::Fork { heads, head_count, next }, None));
            }
            [] => {
                let why = format!(
                    "there is no subject {subject:?}; evo_list shows what there is, and evo_add starts one"
                );
                return Err(ToolError::of(ErrorKind::NotFound, why));
            }
        };
        // Pages of two versions must not be joined into one text.
        let version = format!("{head:.8}/");
        if let Some(cursor) = &mut self.cursor {
            let why = "it has changed since the page before; read it again without `cursor`";
            *cursor =
                cursor.strip_prefix(&version).ok_or_else(|| ToolError::of(ErrorKind::Conflict, why))?.into();
        }
        let (target, mode) = match Versioned::open(cx, head).await? {
            // Text that is to be edited is of more use without numbers.
            Versioned::Blob(blob) if blob.reads_as_text().await? => {
                (Target::of_blob(blob), mode.or(Some(Mode::Bytes)))
            }
            Versioned::Blob(blob) => (Target::of_blob(blob), mode),
            Versioned::Tree(root) => (Target::in_tree(cx, root, self.inner_path()?).await?, mode),
        };
        let excerpt = self.read(cx, target, mode).await?;
        let next_cursor = excerpt.next_cursor.map(|cursor| version + &cursor);
        Ok(Excerpt { head: Some(head), next_cursor, ..excerpt })
    }
}

async fn heads(cx: &Context, subject: &str) -> Result<Vec<Head>, ToolError> {
    let index = Index::open(cx, Extent::Recent).await?;
    let mut heads = Vec::from_iter(index.subjects().get(subject).into_iter().flat_map(|history| {
        history.heads.iter().map(|hash| Head {
            hash: *hash,
            snapshot: history.revisions[hash].snapshot.clone(),
            credit: None,
        })
    }));
    let annotations =
        Annotation::of_each(cx, heads.iter().map(|head| head.hash)).await.map_err(ToolError::io)?;
    for (head, annotation) in heads.iter_mut().zip(annotations) {
        head.credit = annotation.map(|annotation| annotation.credit);
    }
    Ok(heads)
}
