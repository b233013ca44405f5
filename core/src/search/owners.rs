//! Listing the stashes, runs, blobs, notes and turns that a search covers.

use alloc::{
    collections::BTreeSet,
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};
use core::cmp::Reverse;

use jiff::Timestamp;

use super::{
    Result, SearchError,
    filter::{Filter, Only, Sought},
};
use crate::{
    engine::{
        effect::ask,
        error::ErrorKind,
        hash::{Hash, Reference},
        limits::SEARCHED_BLOBS,
        path::RelPath,
        task::Context,
    },
    evo,
    snapshot::directory::{Project, is_granted},
    stash::{
        Record, StashError,
        holds::Holding,
        notes::{self, Annotation},
        project::Here,
        records,
    },
    store::{layout, listing::LooseCursor, pack::Packs},
    timeline::{Site, Timeline, TimelineError, Turn, runs},
};

/// Something that is kept, and has documents.
pub struct Owner {
    pub body: Body,
    pub at: Timestamp,
    pub project: Option<RelPath>,
    /// Whether it is of the caller's project.
    pub is_own: bool,
}

pub enum Body {
    Stash(Rc<Record>),
    Run { run: runs::Kept, command: String, size: u64 },
    Blob { hash: Hash, size: u64 },
    Note { subject: String, snapshot: Reference },
    Turn(Turn),
}

impl Owner {
    pub fn of_stash(record: Rc<Record>) -> Rc<Self> {
        Rc::new(Self { at: record.created_at, project: None, is_own: false, body: Body::Stash(record) })
    }

    /// A stash that was indexed on request is always searched whole, however long that takes.
    pub fn is_promised(&self) -> bool {
        matches!(&self.body, Body::Stash(record) if record.is_indexed())
    }

    pub fn name(&self) -> String {
        match &self.body {
            Body::Stash(record) => record.id.shortened().into(),
            Body::Run { run, .. } => run.id().to_string(),
            Body::Blob { hash, .. } => format!("blob {hash:.10}"),
            Body::Note { subject, .. } => format!("note {subject:.60}"),
            Body::Turn(turn) => format!("turn {}", turn.number),
        }
    }

    /// Words that find all of it.
    pub fn title(&self) -> &str {
        match &self.body {
            Body::Run { command, .. } => command,
            Body::Note { subject, .. } => notes::unscoped(subject).unwrap_or(subject),
            Body::Stash(_) | Body::Blob { .. } | Body::Turn(_) => "",
        }
    }

    /// It changes whenever the content does.
    pub fn version(&self) -> Hash {
        let text = match &self.body {
            Body::Blob { hash, .. } => return *hash,
            Body::Stash(record) => format!("{} {} {}", record.id, record.root, record.is_indexed()),
            Body::Run { run, size, .. } => format!("{} {size}", run.id()),
            Body::Note { subject, snapshot } => format!("{subject} {snapshot}"),
            Body::Turn(Turn { stretches, label, number, .. }) => {
                let ends =
                    stretches.iter().map(|stretch| format!("{}{}", stretch.before.root, stretch.after.root));
                format!("{number} {label} {}", String::from_iter(ends))
            }
        };
        Hash::of(text.as_bytes())
    }
}

#[derive(Default)]
pub struct Owners {
    /// The caller's project first, and then the newest.
    pub listed: Vec<Rc<Owner>>,
    /// Why some could not be listed.
    pub failure: Option<SearchError>,
}

/// With `Sight::Store` they include the turns of projects that the caller may not look at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    Caller,
    Store,
}

struct Lister<'a> {
    cx: &'a Context,
    filter: &'a Filter,
    sight: Sight,
    here: Option<Territory>,
    only: Option<Territory>,
    owners: Vec<Owner>,
}

impl Owners {
    pub async fn list(cx: &Context, filter: &Filter, sight: Sight) -> Result<Self> {
        let here = cx.home_directory().filter(|_| sight == Sight::Caller);
        let (here, only) =
            (Territory::around(cx, here).await?, Territory::around(cx, filter.project.as_ref()).await?);
        let (mut lister, mut failure) = (Lister { cx, filter, sight, here, only, owners: Vec::new() }, None);
        if filter.wants(Sought::Stash) {
            lister.stashes().await?;
        }
        for outcome in [lister.runs().await, lister.notes_and_blobs().await, lister.turns().await] {
            match outcome {
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                outcome => failure = failure.or(outcome.err()),
            }
        }
        let mut owners = lister.owners;
        owners.retain(|owner| filter.made.contains(&owner.at));
        owners.sort_by_key(|owner| Reverse((owner.is_own, owner.at)));
        Ok(Self { listed: owners.into_iter().map(Rc::new).collect(), failure })
    }
}

pub async fn project_around(cx: &Context, directory: &RelPath) -> Result<Project> {
    match Site::around(cx, directory).await {
        Err(TimelineError::TooWide) => Ok(Project::alone(cx, directory.clone()).await?),
        site => Ok(site?.project),
    }
}

/// Tells what belongs to one project.
struct Territory {
    project: Project,
    stashes: Here,
}

impl Territory {
    async fn around(cx: &Context, directory: Option<&RelPath>) -> Result<Option<Self>> {
        let Some(directory) = directory else { return Ok(None) };
        let project = project_around(cx, directory).await?;
        Ok(Some(Self { stashes: project.clone().into(), project }))
    }

    fn is(&self, project: &Project) -> bool {
        project.is_same_directory(&self.project) || project.path == self.project.path
    }

    /// Outside git, each directory that something was done in counts as a project, so those below count too. Not so
    /// for turns and notes, whose numbers and names mean something else there.
    fn holds(&self, body: &Body, project: Option<&Project>) -> bool {
        let is_below = |project: &Project| !project.is_git && project.path.starts_with(&self.project.path);
        project.is_some_and(|project| self.is(project))
            || match body {
                Body::Stash(record) => {
                    self.stashes.holds_or_inherits(record) || project.is_some_and(is_below)
                }
                Body::Run { .. } => project.is_some_and(is_below),
                Body::Blob { .. } | Body::Note { .. } | Body::Turn(_) => false,
            }
    }
}

impl Lister<'_> {
    fn add(&mut self, body: Body, at: Timestamp, project: Option<&Project>) {
        if self.only.as_ref().is_none_or(|only| only.holds(&body, project)) {
            let is_own = self.here.as_ref().is_some_and(|here| here.holds(&body, project));
            self.owners.push(Owner {
                body,
                at,
                project: project.map(|project| project.path.clone()),
                is_own,
            });
        }
    }

    async fn stashes(&mut self) -> Result<()> {
        let (cx, now) = (self.cx, self.cx.now().await?);
        let covered = match &self.filter.only {
            Some(Only::Stash(record)) => Vec::from([record.clone()]),
            _ => {
                let is_covered = |record: &&Rc<Record>| self.sight == Sight::Store || !record.is_expired(now);
                records::all(cx).await?.valid.iter().filter(is_covered).cloned().collect()
            }
        };
        for record in covered {
            self.add(
                Body::Stash(record.clone()),
                record.created_at,
                record.home.as_ref().map(|home| &home.project),
            );
        }
        Ok(())
    }

    async fn runs(&mut self) -> Result<()> {
        if !self.filter.wants(Sought::Run) {
            return Ok(());
        }
        for kept in runs::all(self.cx).await? {
            if matches!(self.filter.only, Some(Only::Run(id)) if id != kept.id()) {
                continue;
            }
            let Some(run) = kept.read(self.cx).await? else { continue };
            let size = match run.ending {
                Some(ending) => ending.printed_bytes,
                None => kept.output(self.cx).await?.length,
            };
            self.add(Body::Run { run: kept, command: run.command, size }, run.started_at, Some(&run.project));
        }
        Ok(())
    }

    /// A blob that is a revision, or some version of a note, is not searched as a blob.
    async fn notes_and_blobs(&mut self) -> Result<()> {
        let wants_blobs = self.filter.wants(Sought::Blob) && self.filter.project.is_none();
        if !wants_blobs && !self.filter.wants(Sought::Note) {
            return Ok(());
        }
        let extent = if wants_blobs { evo::Extent::Whole } else { evo::Extent::Recent };
        let (index, mut heads, mut versions) =
            (evo::Index::open(self.cx, extent).await?, Vec::new(), BTreeSet::new());
        for (subject, history) in index.subjects().iter() {
            for (hash, entry) in &history.revisions {
                versions.extend([*hash].into_iter().chain(entry.snapshot.hash()));
                if history.heads.contains(hash) {
                    heads.push((*hash, subject.clone(), entry.snapshot.clone()));
                }
            }
        }
        drop(index);
        if self.filter.wants(Sought::Note) {
            self.notes(heads).await?;
        }
        if wants_blobs { self.blobs(&versions).await } else { Ok(()) }
    }

    async fn notes(&mut self, heads: Vec<(Hash, String, Reference)>) -> Result<()> {
        let hashes = Vec::from_iter(heads.iter().map(|(hash, ..)| *hash));
        let annotations = Annotation::of_each(self.cx, hashes.iter().copied()).await?;
        let known = annotations.into_iter().zip(self.written(&hashes).await?);
        for ((_, subject, snapshot), (annotation, written)) in heads.into_iter().zip(known) {
            let at = annotation.as_ref().map(|annotation| annotation.credit.at).or(written.map(|(at, _)| at));
            let project = annotation.and_then(|annotation| annotation.project);
            self.add(Body::Note { subject, snapshot }, at.unwrap_or_default(), project.as_ref());
        }
        Ok(())
    }

    async fn blobs(&mut self, versions: &BTreeSet<Hash>) -> Result<()> {
        let (mut cursor, mut count) = (LooseCursor::after(self.cx, None).await?, 0);
        while let Some(mut hashes) = cursor.next().await? {
            if count >= SEARCHED_BLOBS && self.sight == Sight::Caller && self.filter.kinds != [Sought::Blob] {
                return Err(SearchError::ManyBlobs);
            }
            count += hashes.len();
            hashes.retain(|hash| !versions.contains(hash));
            for (written, hash) in self.written(&hashes).await?.into_iter().zip(hashes) {
                if let Some((at, size)) = written {
                    self.add(Body::Blob { hash, size }, at, None);
                }
            }
        }
        Ok(())
    }

    /// When each loose blob was, and its size.
    async fn written(&self, hashes: &[Hash]) -> Result<Vec<Option<(Timestamp, u64)>>> {
        let stats =
            self.cx.ask(ask::Inspect { places: hashes.iter().copied().map(layout::blob).collect() }).await?;
        let stamps = stats.into_iter().map(|stat| Some(stat.ok()?.stamp));
        Ok(stamps
            .map(|stamp| Some((Timestamp::from_nanosecond(stamp?.modified.into()).ok()?, stamp?.size)))
            .collect())
    }

    async fn turns(&mut self) -> Result<()> {
        if !self.filter.wants(Sought::Turn) {
            return Ok(());
        }
        let records = async { Ok::<_, SearchError>(Holding::<Timeline>::read_all(self.cx).await?) };
        let (timelines, packs) = Packs::after(self.cx, records).await?;
        let is_whole = timelines.iter().all(|(_, record)| record.is_some());
        for timeline in timelines.into_iter().filter_map(|(_, record)| Some(record?.value)) {
            let project = &timeline.project;
            if self.sight == Sight::Caller && !is_granted(self.cx, &project.path) {
                continue;
            }
            let mut turns = timeline.turns.newest_first(&packs);
            while let Some(turn) = turns.next().await?.filter(|turn| turn.until >= self.filter.made.start) {
                let until = turn.until;
                self.add(Body::Turn(turn), until, Some(project));
            }
        }
        if is_whole { Ok(()) } else { Err(StashError::DamagedTimeline.into()) }
    }
}
