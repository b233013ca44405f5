//! Revisions as plans and notes: who wrote each and why, and which project it belongs to.
//!
//! Subjects belong to the store. So a project's own `plan` is kept as `plan@NAME-KEY`, and whoever then asks for `plan`
//! in that project is given it.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::cmp::Reverse;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    record::{from_checked_line, to_checked_line},
    whole_seconds,
};
use crate::{
    engine::{
        effect::{IoResult, ask},
        error::Result,
        hash::Hash,
        limits::{KIB, MESSAGE_BYTES},
        task::{Context, Subjects},
    },
    evo::{Extent, Index},
    snapshot::directory::Project,
    store::layout,
};

const KEY_LENGTH: usize = 6;
const PROJECT_NAME_BYTES: usize = 24;
/// Room for a message and a path in their longest spellings.
const ANNOTATION_BYTES: usize = 6 * MESSAGE_BYTES + 32 * KIB;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Annotation {
    #[serde(flatten)]
    pub credit: Credit,
    pub project: Option<Project>,
}

/// The part of an annotation that replies show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Credit {
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

async fn project(cx: &Context) -> IoResult<Option<Project>> {
    let Some(directory) = cx.home_directory() else { return Ok(None) };
    Project::of(cx, directory).await.map(Some)
}

impl Annotation {
    /// For a revision that the caller makes now.
    pub async fn encode_new(cx: &Context, message: String) -> IoResult<Bytes> {
        let credit = Credit {
            at: whole_seconds(cx.now().await?),
            by: cx.terms().author.as_deref().map(String::from),
            message,
        };
        Ok(Self { credit, project: project(cx).await? }.encode())
    }

    pub fn encode(&self) -> Bytes {
        to_checked_line(self).into()
    }

    /// A revision that fjs made, or that was stored in format 1, has none.
    pub async fn of_each(
        cx: &Context,
        revisions: impl IntoIterator<Item = Hash>,
    ) -> IoResult<Vec<Option<Self>>> {
        let spans = revisions.into_iter().map(|hash| layout::annotation(hash).span(0, ANNOTATION_BYTES));
        let pieces = cx.ask(ask::Read { spans: spans.collect() }).await?;
        Ok(pieces.into_iter().map(|piece| from_checked_line(&piece.ok()?.bytes)).collect())
    }
}

/// The revisions, among `blobs`, whose annotation is there and cannot be read.
pub async fn damaged_annotations(cx: &Context, blobs: &[Hash]) -> IoResult<Vec<Hash>> {
    const READ_AT_ONCE: usize = 256;
    let names = cx.names(&layout::annotations()).await?;
    let annotated = BTreeSet::from_iter(names.iter().filter_map(|name| Hash::from_canonical(name)));
    let mut damaged = Vec::new();
    for batch in
        Vec::from_iter(blobs.iter().copied().filter(|hash| annotated.contains(hash))).chunks(READ_AT_ONCE)
    {
        let read = Annotation::of_each(cx, batch.iter().copied()).await?;
        damaged.extend(
            batch.iter().zip(read).filter_map(|(hash, annotation)| annotation.is_none().then_some(*hash)),
        );
    }
    Ok(damaged)
}

/// The name without the project's, if it has one.
pub fn unscoped(subject: &str) -> Option<&str> {
    let (name, scope) = subject.rsplit_once('@')?;
    scope.rsplit_once('-').filter(|(_, key)| key.len() == KEY_LENGTH).map(|_| name)
}

fn scoped(name: &str, project: &Project) -> String {
    let letters =
        project.path.name().iter().filter(|byte| byte.is_ascii_alphanumeric()).take(PROJECT_NAME_BYTES);
    let label = String::from_iter(letters.map(|byte| char::from(*byte)));
    format!("{name}@{label}-{:.KEY_LENGTH$}", Hash::of(project.path.as_bytes()))
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Note {
    /// What it goes by in this project.
    pub name: String,
    #[serde(skip)]
    subject: String,
    pub heads: Vec<Hash>,
    #[serde(skip)]
    pub is_archived: bool,
    /// That of its newest head.
    #[serde(flatten)]
    pub credit: Option<Credit>,
}

/// The project's own, of the subjects that `is_wanted` takes, newest first. One that says nothing of its project is every project's.
async fn own(cx: &Context, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Note>> {
    let index = Index::open(cx, Extent::Recent).await?;
    let candidates = Vec::from_iter(index.subjects().iter().filter(|(subject, _)| is_wanted(subject)).map(
        |(subject, history)| {
            let (heads, is_archived) = (history.heads.iter().copied().collect(), history.is_archived());
            Note { name: subject.clone(), subject: subject.clone(), heads, is_archived, credit: None }
        },
    ));
    drop(index);
    if candidates.is_empty() {
        return Ok(candidates);
    }
    let (project, mut notes) = (project(cx).await?, Vec::new());
    let mut annotations =
        Annotation::of_each(cx, candidates.iter().flat_map(|note| note.heads.clone())).await?.into_iter();
    for mut note in candidates {
        let newest = annotations
            .by_ref()
            .take(note.heads.len())
            .flatten()
            .max_by_key(|annotation| annotation.credit.at);
        let (name, written_in) =
            (unscoped(&note.subject), newest.as_ref().and_then(|newest| newest.project.as_ref()));
        let is_own = match (&project, written_in) {
            (Some(here), _) if name.is_some_and(|name| scoped(name, here) == note.subject) => true,
            (Some(here), Some(there)) => there.has_become(cx, here).await?,
            _ => name.is_none(),
        };
        if is_own {
            (note.name, note.credit) =
                (name.unwrap_or(&note.subject).to_string(), newest.map(|newest| newest.credit));
            notes.push(note);
        }
    }
    // Of two with one name, that which was made for the project hides the other.
    notes.sort_by(|a, b| (&a.name, &b.subject).cmp(&(&b.name, &a.subject)));
    notes.dedup_by(|a, b| a.name == b.name);
    notes.sort_by_key(|note| Reverse(note.credit.as_ref().map(|credit| credit.at)));
    Ok(notes)
}

pub async fn of_project(cx: &Context) -> Result<Vec<Note>> {
    own(cx, |_| true).await
}

/// The subject that the caller means by `name`.
pub async fn resolve(cx: &Context, name: String) -> Result<String> {
    match cx.terms().subjects {
        Subjects::OfProject => in_project(cx, name).await,
        Subjects::OfStore => {
            let own = own(cx, |subject| unscoped(subject) == Some(&name)).await?.pop();
            Ok(own.map_or(name, |note| note.subject))
        }
    }
}

/// As [`resolve`], but a name that another project has taken gives a subject of this project's own.
pub async fn claim(cx: &Context, name: String) -> Result<String> {
    let subject = resolve(cx, name).await?;
    // A server with no root shares every subject, as fjs does.
    if cx.settings().roots.is_empty() || Index::open(cx, Extent::Recent).await?.heads(&subject).is_empty() {
        return Ok(subject);
    }
    in_project(cx, subject).await
}

/// The subject of the project's note of this name, or the one that such a note would get.
async fn in_project(cx: &Context, name: String) -> Result<String> {
    if unscoped(&name).is_some() {
        return Ok(name);
    }
    if let Some(note) = own(cx, |subject| unscoped(subject).unwrap_or(subject) == name).await?.pop() {
        return Ok(note.subject);
    }
    Ok(project(cx).await?.map(|project| scoped(&name, &project)).unwrap_or(name))
}
