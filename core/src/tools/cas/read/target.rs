//! What a read is of.

use alloc::{boxed::Box, format};

use crate::{
    content::{
        Blob,
        detect::SAMPLE_BYTES,
        view::{Item, Purpose, Shape},
    },
    engine::{
        effect::Kind,
        error::ErrorKind,
        hash::{Hash, Reference},
        path::{RelPath, spell},
        task::Context,
    },
    kept::{Ignored, complete_hash},
    snapshot::{
        Snapshot,
        tree::{self, Entry, TreeError},
    },
    store::pack::Packs,
    tools::{Named, ToolError, argument},
};

pub enum Target {
    /// Also a member of an archive, or a directory in one.
    File(Box<Item>),
    Directory(Packs, Box<Snapshot>, RelPath),
}

impl Target {
    pub fn of_blob(blob: Blob) -> Self {
        Self::File(Item::new(blob, RelPath::default(), Purpose::Read).into())
    }

    /// A run's id is as good as a hash.
    pub async fn of_hash(cx: &Context, hash: &str) -> Result<Self, ToolError> {
        Ok(Self::of_blob(match argument::run(cx, hash).await? {
            Some(run) => run.output(cx).await?,
            None => Blob::require(cx, argument::hash(cx, hash).await?).await?,
        }))
    }

    /// A member, if this is an archive. An empty `path` leaves it as it is.
    pub async fn inside(self, path: &RelPath) -> Result<Self, ToolError> {
        match self {
            Self::File(archive) if !path.is_empty() => {
                let shape = match &archive.content {
                    Ok(blob) => Shape::of_blob(blob, &blob.range(0, SAMPLE_BYTES).await?, None).await?,
                    Err(_) => Shape::Binary,
                };
                if !shape.needs_opening() {
                    return Err(ToolError::invalid_arguments(
                        "`path` is for a file in a stash or an archive, and this is neither",
                    ));
                }
                let member = archive.clone().find(path).await?;
                member.map(|member| Self::File(member.into())).map_err(|flaw| {
                    let why = match flaw {
                        Some(reason) => {
                            format!("{path:?} is not in what can be read of the archive: {reason}")
                        }
                        None => format!(
                            "the archive has no {path:?}; read the archive itself for a list of its members"
                        ),
                    };
                    ToolError::of(ErrorKind::NotFound, why)
                })
            }
            other => Ok(other),
        }
    }

    pub async fn in_stash(cx: &Context, stash: &str, path: RelPath) -> Result<Self, ToolError> {
        if path.is_empty()
            && let Some(run) = argument::run(cx, stash).await?
        {
            return Ok(Self::of_blob(run.output(cx).await?));
        }
        let (named, packs) = Named::open(cx, stash, Ignored::Asked(core::slice::from_ref(&path))).await?;
        Self::at(packs, named.snapshot.into(), path).await
    }

    pub async fn in_tree(cx: &Context, root: Hash, path: RelPath) -> Result<Self, ToolError> {
        let packs = Packs::open(cx).await?;
        let snapshot = Snapshot::counted(&packs, root).await?;
        Self::at(packs, snapshot.into(), path).await
    }

    /// A hash, a run, or all of a stash.
    pub async fn of_any(cx: &Context, argument: &str) -> Result<Self, ToolError> {
        let whole = complete_hash(cx, argument).await?;
        if Reference::from_argument(&whole).is_some_and(|reference| reference.hash().is_some()) {
            return Self::of_hash(cx, &whole).await;
        }
        Self::in_stash(cx, argument, RelPath::default()).await?.narrowed().await
    }

    /// The only file, in place of a stash that has no other.
    pub async fn narrowed(self) -> Result<Self, ToolError> {
        match self {
            Self::Directory(packs, snapshot, top) if top.is_empty() && snapshot.entry_count() == 1 => {
                let only = tree::read_tree(&packs, &top, snapshot.root).await?.pop();
                Self::at(packs, snapshot, only.map_or(top, |entry| entry.path)).await
            }
            other => Ok(other),
        }
    }

    async fn at(packs: Packs, snapshot: Box<Snapshot>, path: RelPath) -> Result<Self, ToolError> {
        let missing = || TreeError::NoSuchPath(path.clone());
        let (Entry { path, node }, rest) =
            tree::find_as_typed(&packs, snapshot.root, &path).await?.ok_or_else(missing)?;
        match node.kind {
            Kind::Directory => Ok(Self::Directory(packs, snapshot, path)),
            Kind::Symlink(target) => Err(ToolError::invalid(format!(
                "{path:?} is a symlink to {:?}; give the path of a file",
                spell(&target)
            ))),
            Kind::File | Kind::Special => {
                let file = Item::new(Blob::in_packs(&packs, node.hash).await?, path, Purpose::Read);
                match Self::File(file.into()).inside(&rest).await {
                    Err(error) if error.kind() == ErrorKind::Invalid => Err(missing().into()),
                    inside => inside,
                }
            }
        }
    }
}
