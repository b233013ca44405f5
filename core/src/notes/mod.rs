//! Revisions as plans and notes, and which project each belongs to.
//!
//! Subjects belong to the store. So a project's own `plan` may be kept as `plan@NAME-KEY`, and whoever then asks for
//! `plan` in that project is given it. A subject is the project's that claims its heads.

mod annotation;
pub mod merge;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};
use core::{cell::Cell, cmp::Reverse};

use serde::Serialize;

pub use self::annotation::{Annotation, Credit, clear_orphans, damaged_annotations};
use crate::{
    engine::{
        error::Result,
        hash::Hash,
        task::{Context, Subjects},
    },
    evo::{Extent, History, Index, Revision},
    project::{self, Project, ProjectId, Scope, Worktree},
    store::claims::Claims,
};

/// The name without the project's suffix, if it has one.
pub fn without_suffix(subject: &str) -> Option<&str> {
    subject.rsplit_once('@').filter(|(_, suffix)| Project::is_suffix(suffix)).map(|(name, _)| name)
}

fn with_suffix(name: &str, scope: &Scope) -> String {
    match &scope.home {
        Some(home) => format!("{name}@{}", home.project.suffix),
        None => {
            let directory = scope.directory.clone().unwrap_or_default();
            format!("{name}@{}", Project::suffix_by_path(&directory))
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Note {
    /// What the caller can ask for it by.
    pub name: String,
    #[serde(skip)]
    pub subject: String,
    pub heads: Vec<Hash>,
    #[serde(skip)]
    pub is_archived: bool,
    /// Of all its heads.
    #[serde(skip)]
    pub claims: Claims,
    /// That of its newest head.
    #[serde(flatten)]
    pub credit: Option<Credit>,
}

/// The subjects that `is_wanted` takes, whoever's they are, in ascending order.
async fn all(cx: &Context, scope: &Scope, is_wanted: impl Fn(&str, &History) -> bool) -> Result<Vec<Note>> {
    let index = Index::open(cx, Extent::Recent).await?;
    let note = |(subject, history): (&String, &History)| Note {
        name: subject.clone(),
        subject: subject.clone(),
        heads: history.heads.iter().copied().collect(),
        is_archived: history.is_archived(),
        claims: Claims::default(),
        credit: None,
    };
    let mut notes = Vec::from_iter(
        index.subjects().iter().filter(|(subject, history)| is_wanted(subject, history)).map(note),
    );
    drop(index);
    if scope.registry.projects.is_empty() && scope.home.is_none() && scope.sees_all_blobs() {
        return Ok(notes);
    }
    let heads = Vec::from_iter(notes.iter().flat_map(|note| note.heads.clone()));
    let mut claims = Claims::of_each(cx, &heads).await?.into_iter();
    for note in &mut notes {
        let claimants = claims.by_ref().take(note.heads.len()).flat_map(|Claims(claimants)| claimants);
        note.claims = Claims(BTreeSet::from_iter(claimants).into_iter().collect());
    }
    Ok(notes)
}

/// Those of them that the caller sees, and how many others there are.
async fn seen(cx: &Context, scope: &Scope, is_wanted: impl Fn(&str) -> bool) -> Result<(Vec<Note>, usize)> {
    let (candidates, count) = (scope.candidates(cx).await?, Cell::new(0));
    let may_be_seen = |subject: &str, History { heads, .. }: &History| {
        count.update(|count| count + usize::from(is_wanted(subject)));
        is_wanted(subject)
            && candidates.as_ref().is_none_or(|candidates| heads.iter().any(|head| candidates.contains(head)))
    };
    let mut notes = all(cx, scope, may_be_seen).await?;
    notes.retain(|note| scope.sees_blob(&note.claims));
    let hidden = count.get() - notes.len();
    Ok((notes, hidden))
}

/// Gives the caller's own notes their names without the suffix, where no other has a better right to that.
fn name(notes: &mut [Note], scope: &Scope) {
    let is_own = |note: &Note| scope.home.is_some() && scope.part_of(&note.claims) == scope.own();
    // Format 2 gave each linked worktree a suffix of its own.
    let linked =
        scope.home.iter().find(|home| home.is_linked()).map(|home| Project::suffix_by_path(&home.top.path));
    let right = |note: &Note| match without_suffix(&note.subject) {
        Some(_) if linked.as_ref().is_some_and(|suffix| note.subject.ends_with(suffix)) => Some(-1),
        Some(name) if with_suffix(name, scope) == note.subject => Some(0),
        None if is_own(note) => Some(1),
        Some(_) if is_own(note) => Some(2),
        None => Some(3),
        Some(_) => None,
    };
    let mut best = BTreeMap::new();
    for (at, note) in notes.iter().enumerate() {
        if let Some(right) = right(note) {
            let name = String::from(without_suffix(&note.subject).unwrap_or(&note.subject));
            let right = (!is_private(scope, &note.claims), right);
            let known = best.entry(name).or_insert((right, at));
            *known = (right, at).min(*known);
        }
    }
    for (name, (_, at)) in best {
        notes[at].name = name;
    }
}

/// Those that the caller sees, in ascending order of subject, and how many others there are.
pub async fn in_scope(cx: &Context, scope: &Scope) -> Result<(Vec<Note>, usize)> {
    let (mut notes, hidden) = seen(cx, scope, |_| true).await?;
    name(&mut notes, scope);
    Ok((notes, hidden))
}

/// Those that the caller sees and can tell apart by name, newest first, with their credits.
pub async fn newest_first(cx: &Context, scope: &Scope) -> Result<Vec<Note>> {
    let (mut notes, _) = in_scope(cx, scope).await?;
    notes.sort_by(|a, b| (&a.name, &b.subject).cmp(&(&b.name, &a.subject)));
    notes.dedup_by(|a, b| a.name == b.name);
    let mut annotations =
        Annotation::of_each(cx, notes.iter().flat_map(|note| note.heads.clone())).await?.into_iter();
    for note in &mut notes {
        let credits =
            annotations.by_ref().take(note.heads.len()).flatten().map(|annotation| annotation.credit);
        note.credit = credits.max_by_key(|credit| credit.at);
    }
    notes.sort_by_key(|note| Reverse(note.credit.as_ref().map(|credit| credit.at)));
    Ok(notes)
}

/// The subject that the caller means by `text`, or the one that a new note of that name would get.
pub async fn resolve(cx: &Context, text: String) -> Result<String> {
    resolve_among(cx, text, Scope::sees_blob).await
}

/// The same for a next version. A project starts a note of its own rather than write in one that others can read.
pub async fn resolve_own(cx: &Context, text: String) -> Result<String> {
    resolve_among(cx, text, is_private).await
}

/// The same for one who names the heads to build on, and so may write in a history that was pulled into others too.
pub async fn resolve_claimed(cx: &Context, text: String) -> Result<String> {
    resolve_among(cx, text, Scope::owns_blob).await
}

fn is_private(scope: &Scope, claims: &Claims) -> bool {
    scope.owns_blob(claims) && (scope.home.is_none() || claims.0.iter().all(|project| scope.sees(*project)))
}

async fn resolve_among(cx: &Context, text: String, is_meant: fn(&Scope, &Claims) -> bool) -> Result<String> {
    let (scope, prefers_suffix) = (Scope::of_caller(cx).await?, cx.terms().subjects == Subjects::OfProject);
    if scope.home.is_none() && scope.sees_all_blobs() && !prefers_suffix {
        return Ok(text);
    }
    // This comes first, or a note that the caller's own project makes meanwhile would seem to be another's.
    let (index, suffixed) = (Index::open(cx, Extent::Recent).await?, with_suffix(&text, &scope));
    let [is_taken, is_suffixed_taken] = [&text, &suffixed].map(|subject| !index.heads(subject).is_empty());
    drop(index);
    let (mut notes, _) =
        seen(cx, &scope, |subject| subject == text || without_suffix(subject) == Some(&text)).await?;
    notes.retain(|note| is_meant(&scope, &note.claims));
    name(&mut notes, &scope);
    // Of two with that name, the one with the suffix hides the other.
    if let Some(note) = notes.into_iter().rfind(|note| note.name == text || note.subject == text) {
        return Ok(note.subject);
    }
    if !is_taken && (!prefers_suffix || without_suffix(&text).is_some()) {
        return Ok(text);
    }
    Ok(match &scope.home {
        // A copy that stood in for the project may have written there.
        Some(Worktree { project, .. }) if is_suffixed_taken => {
            format!("{text}@{}", Project::suffix_by_id(project.path(), project.id))
        }
        _ => suffixed,
    })
}

/// Who claims the next revision of `subject`: those whose history it is, or else the caller's project.
pub async fn claimants(cx: &Context, subject: &str) -> Result<Vec<ProjectId>> {
    let own = project::claimants(cx).await?;
    if own.is_empty() {
        return Ok(own);
    }
    let scope = Scope::of_caller(cx).await?;
    let Some(Note { claims, .. }) = all(cx, &scope, |other, _| other == subject).await?.pop() else {
        return Ok(own);
    };
    if let Some(owner) = claims.0.first().filter(|_| !scope.sees_blob(&claims)) {
        scope.check_change(cx, *owner, "that history")?;
    }
    Ok(if claims.is_public() { Vec::from([ProjectId::SHARED]) } else { claims.0 })
}

/// Whatever reads as a revision is one, however it arrives.
pub async fn claimants_of_blob(cx: &Context, bytes: &[u8]) -> Result<Vec<ProjectId>> {
    match Revision::parse(bytes) {
        Some(revision) => claimants(cx, &revision.subject).await,
        None => project::claimants(cx).await,
    }
}
