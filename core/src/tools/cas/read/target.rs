//! What a read is of.

use alloc::{boxed::Box, format, string::ToString, vec::Vec};

use jiff::Timestamp;

use crate::{
    content::Blob,
    engine::{
        effect::Kind,
        error::ErrorKind,
        hash::{Hash, Reference},
        path::{RelPath, spell},
        task::{Caller, Context},
    },
    snapshot::tree::{self, Built, Cursor, Selection, TreeError},
    stash::Record,
    store::{pack::Packs, prefix},
    timeline::{
        runs::{self, RunId},
        stand_in,
    },
    tools::{ToolError, argument},
};

const WHAT_IS_KEPT: &str = "`cairn runs` and `cairn list` show what is kept";

pub enum Target {
    File(Blob),
    Directory(Packs, Box<Record>, RelPath),
}

impl Target {
    /// A run's id is as good as a hash.
    pub async fn of_hash(cx: &Context, hash: &str) -> Result<Self, ToolError> {
        Ok(Self::File(match runs::named(cx, hash).await? {
            Some(run) => run.output(cx).await?,
            None => Blob::require(cx, argument::hash(cx, hash).await?).await?,
        }))
    }

    pub async fn in_stash(cx: &Context, stash: &str, path: &str) -> Result<Self, ToolError> {
        if path.is_empty()
            && let Some(run) = runs::named(cx, stash).await?
        {
            return Ok(Self::File(run.output(cx).await?));
        }
        let (record, packs) = Packs::after(cx, stand_in::named(cx, stash)).await?;
        Self::at(packs, record.into(), argument::inner_path(path)?).await
    }

    pub async fn in_tree(cx: &Context, root: Hash, path: RelPath) -> Result<Self, ToolError> {
        let packs = Packs::open(cx).await?;
        let totals = Cursor::new(&packs, root, Selection::default(), u64::MAX).count().await?;
        let record = Record::new(
            root.to_string().try_into()?,
            Timestamp::UNIX_EPOCH,
            &Built { root, top: Vec::new(), totals },
        );
        Self::at(packs, record.into(), path).await
    }

    /// A hash, a run, or all of a stash.
    pub async fn of_any(cx: &Context, argument: &str) -> Result<Self, ToolError> {
        let whole = prefix::complete(cx, argument).await?;
        if Reference::from_argument(&whole).is_some_and(|reference| reference.hash().is_some()) {
            return Self::of_hash(cx, &whole).await;
        }
        match Self::in_stash(cx, argument, "").await {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && cx.caller() == Caller::Person
                    && RunId::parse(argument).is_none() =>
            {
                Err(ToolError::of(
                    ErrorKind::NotFound,
                    format!("no run or stash is called {argument:?}; {WHAT_IS_KEPT}"),
                ))
            }
            target => target?.narrowed().await,
        }
    }

    /// The only file, in place of a stash that has no other.
    pub async fn narrowed(self) -> Result<Self, ToolError> {
        match self {
            Self::Directory(packs, record, top) if top.is_empty() && record.entry_count() == 1 => {
                let only = tree::read_tree(&packs, &top, record.root).await?.pop();
                Self::at(packs, record, only.map_or(top, |entry| entry.path)).await
            }
            other => Ok(other),
        }
    }

    async fn at(packs: Packs, record: Box<Record>, path: RelPath) -> Result<Self, ToolError> {
        let node = tree::find(&packs, record.root, &path)
            .await?
            .ok_or_else(|| TreeError::NoSuchPath(path.clone()))?;
        match node.kind {
            Kind::Directory => Ok(Self::Directory(packs, record, path)),
            Kind::Symlink(target) => Err(ToolError::invalid(format!(
                "{path:?} is a symlink to {:?}; give the path of a file",
                spell(&target)
            ))),
            Kind::File | Kind::Special => Ok(Self::File(Blob::in_packs(&packs, node.hash).await?)),
        }
    }
}
