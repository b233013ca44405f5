//! What the page's addresses and fields name, as a person types it.

use alloc::{
    format,
    string::{String, ToString},
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{
        Blob,
        view::{Item, Opened, Text},
    },
    engine::{
        error::ErrorKind,
        hash::{Hash, Reference},
        task::Context,
    },
    evo::{Revision, Versioned},
    kept::{Ref, What, complete_hash},
    notes::{self, Annotation},
    stash::lookup,
    timeline::Point,
    tools::{ToolError, argument, cas::Target, timeline::ListedRun},
};

/// A path from the project's top, or some letters of one.
pub async fn typed_path(cx: &Context, typed: &str) -> String {
    let top =
        argument::worktree(cx, None).await.map(|worktree| worktree.top.path.absolute()).unwrap_or_default();
    let path = typed.trim().trim_matches(['"', '\'', '`']);
    let inner =
        path.strip_prefix(&top).filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(path);
    let inner = inner.trim_start_matches("./").trim_matches('/');
    if inner == "." { String::new() } else { inner.into() }
}

/// A source as a tool would take it: `12` and `turn 12` are `@12`, unless a stash has that name.
pub async fn typed_source(cx: &Context, typed: &str) -> Result<String, ToolError> {
    let typed = typed.trim();
    if whole_hash(typed).is_some() || lookup::named(cx, typed, None).await?.is_some() {
        return Ok(typed.into());
    }
    match typed.to_lowercase().trim_start_matches("turn").trim_start_matches([' ', '#']).parse::<Point>() {
        Ok(point) => Ok(point.to_string()),
        Err(_) => Ok(complete_hash(cx, typed).await?),
    }
}

pub fn whole_hash(source: &str) -> Option<Hash> {
    Reference::from_argument(source)?.hash()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Location {
    /// A stash, a checkpoint, a run, or the hash of a blob, a tree or a revision.
    pub source: String,
    pub path: String,
}

/// What a source is to a person.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Source {
    Stash {
        name: String,
        #[cfg_attr(test, schemars(with = "String"))]
        at: Timestamp,
        /// Where it was saved from.
        from: Option<String>,
    },
    Checkpoint {
        point: Point,
        #[cfg_attr(test, schemars(with = "String"))]
        at: Timestamp,
    },
    Run(ListedRun),
    Revision {
        subject: String,
        /// From 1.
        number: u64,
        #[serde(flatten)]
        credit: Option<notes::Credit>,
    },
    Blob,
}

impl Location {
    pub async fn target(&self, cx: &Context) -> Result<Target, ToolError> {
        let (source, path) = (typed_source(cx, &self.source).await?, argument::inner_path(&self.path)?);
        let Some(hash) = whole_hash(&source) else { return Target::in_stash(cx, &source, path).await };
        match Versioned::open(cx, hash).await? {
            Versioned::Tree(root) => Target::in_tree(cx, root, path).await,
            Versioned::Blob(blob) => Target::of_blob(blob).inside(&path).await,
        }
    }

    pub async fn file(&self, cx: &Context) -> Result<Item, ToolError> {
        match self.target(cx).await? {
            Target::File(file) if !file.is_directory() => Ok(*file),
            _ => Err(ToolError::invalid("this is a directory; open one of its files")),
        }
    }

    /// As it is stored.
    pub async fn bytes(&self, cx: &Context) -> Result<Blob, ToolError> {
        let content = self.file(cx).await?.content;
        Ok(content
            .map_err(|reason| ToolError::invalid(format!("this cannot be read: {reason}")))?
            .measured()
            .await?)
    }

    pub async fn text(&self, cx: &Context) -> Result<Text, ToolError> {
        match self.file(cx).await?.open().await? {
            Opened::Text(text) => Ok(*text),
            Opened::Archive(_) | Opened::Closed(_) => Err(ToolError::invalid("this is not text")),
        }
    }

    pub async fn describe_source(&self, cx: &Context) -> Result<Source, ToolError> {
        let source = typed_source(cx, &self.source).await?;
        if let Some(hash) = whole_hash(&source) {
            return describe_hash(cx, hash).await;
        }
        let reference = Ref::parse(cx, &source);
        let Some(kept) = reference.find(cx, None).await? else {
            let why =
                format!("nothing here is called {source:?}; give a turn's number, or a name from Stashes");
            return reference
                .on_remote()
                .map(|_| Source::Blob)
                .ok_or(ToolError::of(ErrorKind::NotFound, why));
        };
        Ok(match kept.what {
            What::Stash(record) => {
                let from = record.source_path.as_ref().map(|path| path.absolute());
                Source::Stash { name: record.title(), at: kept.at, from }
            }
            What::Checkpoint { point, .. } => Source::Checkpoint { point, at: kept.at },
            What::Run { file, .. } => ListedRun::of(cx, &file).await?.map_or(Source::Blob, Source::Run),
            What::Turn(..) | What::Note { .. } | What::Blob { .. } => Source::Blob,
        })
    }
}

async fn describe_hash(cx: &Context, hash: Hash) -> Result<Source, ToolError> {
    let blob = Blob::require(cx, hash).await?;
    let Some(Revision { subject, generation, .. }) = blob.inline().and_then(|bytes| Revision::parse(bytes))
    else {
        return Ok(Source::Blob);
    };
    let annotation = Annotation::of_each(cx, [hash]).await.map_err(ToolError::io)?.pop().flatten();
    let subject = notes::without_suffix(&subject).unwrap_or(&subject).into();
    Ok(Source::Revision { subject, number: generation + 1, credit: annotation.map(|it| it.credit) })
}
