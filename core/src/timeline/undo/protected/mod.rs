//! Working out what the protected paths are to be.

mod checkpointed;
mod databases;
mod describe;
mod repositories;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use core::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;

pub use self::{
    checkpointed::OthersTimes,
    describe::{ProtectedChange, describe},
};
use super::{
    Spared,
    verdict::{Facts, Reason, Since, Subject, Verdict, decide},
};
use crate::{
    content::text::merge::merge_cleanly,
    engine::{
        effect::{IoResult, Place, Stat},
        limits::DIFF_BYTES,
        path::{RelPath, covering, spell},
        task::Context,
    },
    snapshot::{
        diff::one_sided,
        directory::{is_git, is_in_git},
        tree::Selection,
    },
    timeline::{
        Result,
        protection::{
            Change, Content, FileState, Goal, Protection, Shape, Source, inspect_paths, inspect_places,
            place_of, spell_from,
        },
    },
};

/// Its paths start at `/`.
pub struct ProtectedPlan<'a> {
    cx: &'a Context,
    top: &'a RelPath,
    paths: &'a Selection,
    /// From the turn's start to its end.
    time: Range<Timestamp>,
    /// Whether it takes back changes within a `.git`. One that was deleted comes back in any case.
    pub takes_git: bool,
    pub takes_outside: bool,
    /// Whether it takes back what may be the person's.
    pub takes_uncertain: bool,
    present: BTreeMap<RelPath, Option<Stat>>,
    goal: BTreeMap<RelPath, Option<Content>>,
    /// The earlier files that it has found unharmed so far.
    intact: Vec<Content>,
    pub spared: BTreeSet<Spared>,
    pub uncertain: BTreeSet<RelPath>,
    pub warnings: Vec<String>,
    /// The repositories, by their tops, whose history is not the one that the turn began with.
    pub replaced: BTreeSet<RelPath>,
}

fn is_object(path: &RelPath) -> bool {
    path.names().skip_while(|name| !is_git(name)).any(|name| name == b"objects")
}

impl<'a> ProtectedPlan<'a> {
    pub fn new(cx: &'a Context, top: &'a RelPath, paths: &'a Selection, time: Range<Timestamp>) -> Self {
        Self {
            cx,
            top,
            paths,
            time,
            takes_git: true,
            takes_outside: true,
            takes_uncertain: false,
            present: BTreeMap::new(),
            goal: BTreeMap::new(),
            intact: Vec::new(),
            spared: BTreeSet::new(),
            uncertain: BTreeSet::new(),
            warnings: Vec::new(),
            replaced: BTreeSet::new(),
        }
    }

    /// Those that the turn has changed within the project, and the directories above them, as a result spells them.
    pub fn inner_paths(&self) -> BTreeSet<String> {
        let inner = Vec::from_iter(self.present.keys().filter_map(|path| path.strip_prefix(self.top)));
        BTreeSet::from_iter(inner.iter().flat_map(RelPath::ancestors_and_self))
            .into_iter()
            .map(spell)
            .collect()
    }

    fn spare(&mut self, path: &RelPath, reason: Reason) {
        self.spared.insert(Spared::missed(self.spell(path), reason));
    }

    pub fn spell(&self, path: &RelPath) -> String {
        spell_from(self.top, path)
    }

    fn state(&self, path: &RelPath) -> Option<&FileState> {
        self.goal.get(path)?.as_ref().map(|content| &content.state)
    }

    async fn look_at(&mut self, paths: impl Iterator<Item = RelPath>) -> IoResult<()> {
        let unknown = Vec::from_iter(paths.filter(|path| !self.present.contains_key(path)));
        let stats = inspect_paths(self.cx, unknown.iter()).await?;
        for (path, stat) in unknown.into_iter().zip(stats) {
            // What cannot be seen cannot be written either, and that is reported.
            self.present.insert(path.clone(), stat.unwrap_or_default());
            self.goal.insert(path.clone(), self.present_content(&path));
        }
        Ok(())
    }

    fn present_content(&self, path: &RelPath) -> Option<Content> {
        let stat = self.present[path].as_ref()?;
        Some(Content { state: FileState::of(stat), source: Source::File(place_of(self.cx, path)) })
    }

    fn is_changing(&self, path: &RelPath) -> bool {
        self.present[path].as_ref().map(FileState::of).as_ref() != self.state(path)
    }

    /// Notes a change that may be the person's.
    fn may_take_uncertain(&mut self, path: &RelPath, verdict: Verdict) -> bool {
        if verdict != Verdict::Pass {
            self.uncertain.insert(path.clone());
        }
        self.takes_uncertain
    }

    async fn read(&self, source: &Source) -> Option<Bytes> {
        match source {
            Source::Bytes(bytes) => Some(bytes.clone()),
            Source::File(place) | Source::Shared(place) => self.cx.read_file(place, usize::MAX).await.ok()?,
        }
    }

    /// It changes when any of the paths does.
    pub fn describe_present(&self) -> String {
        format!("{:?}", Vec::from_iter(self.present.values().map(|stat| stat.as_ref().map(FileState::of))))
    }

    /// Takes back one call's changes. Later calls come first.
    pub async fn revert(
        &mut self,
        protection: &Protection,
        files: usize,
        others: &OthersTimes,
    ) -> Result<()> {
        let Some(changes) = protection.changes().await? else {
            self.spared.insert(Spared::missed(
                format!("{files} of the files that no checkpoint holds"),
                Reason::Lost,
            ));
            return Ok(());
        };
        let is_deleted_git = |change: &&Change| is_git(change.path.name()) && change.after.is_none();
        let deleted =
            BTreeSet::from_iter(changes.iter().filter(is_deleted_git).map(|change| change.path.clone()));
        let is_chosen = |path: &RelPath| {
            let is_selected = match path.strip_prefix(self.top) {
                Some(inner) => self.paths.touches(&inner),
                None => self.takes_outside && self.paths.is_everything(),
            };
            is_selected && (self.takes_git || !is_in_git(path) || covering(&deleted, path).is_some())
        };
        let mut changes =
            Vec::from_iter(changes.into_iter().enumerate().filter(|(_, change)| is_chosen(&change.path)));
        self.look_at(changes.iter().map(|(_, change)| change.path.clone())).await?;
        let gits =
            Vec::from_iter(changes.iter().map(|(_, it)| it).filter(|it| is_git(it.path.name())).cloned());
        for Change { path: git, before, after, .. } in gits {
            match (before, after) {
                (Some((state, _)), None) if state.is_directory() => {
                    self.make_room_for(&git, &mut changes).await?
                }
                (None, Some(state)) if state.is_directory() => {
                    self.remove_repository(&git, &mut changes).await?
                }
                _ => {}
            }
        }
        let kept = changes
            .iter()
            .filter_map(|(_, change)| change.before.as_ref().filter(|(state, _)| state.size().is_some()));
        let (slots, places): (Vec<_>, Vec<_>) =
            kept.map(|(_, slot)| (*slot, protection.before(*slot))).unzip();
        let kept = slots.into_iter().zip(inspect_places(self.cx, &places).await?);
        let kept =
            BTreeMap::from_iter(kept.filter_map(|(slot, stat)| Some((slot, FileState::of(&stat.ok()??)))));
        for (position, change) in changes {
            let kept = change.before.as_ref().and_then(|(_, slot)| kept.get(slot));
            let since = self.since(&change, others).await?;
            self.revert_one((protection, position), &change, kept, since).await?;
        }
        Ok(())
    }

    async fn since(
        &self,
        Change { path, before, after, .. }: &Change,
        others: &OthersTimes,
    ) -> Result<Since> {
        let since = Since::of(before.as_ref().map(|(state, _)| state), after.as_ref(), self.state(path));
        Ok(match path.strip_prefix(self.top) {
            Some(inner) if since == Since::Changed && others.have_spared(&inner).await? => Since::Untouched,
            _ => since,
        })
    }

    /// `kept` is the earlier file as it is in the store.
    async fn revert_one(
        &mut self,
        (protection, position): (&Protection, usize),
        Change { path, before, after, is_uncertain }: &Change,
        kept: Option<&FileState>,
        since: Since,
    ) -> IoResult<()> {
        let (earlier, now) = (before.as_ref().map(|(state, _)| state), self.state(path));
        let are_directories = [earlier, after.as_ref()].iter().flatten().all(|state| state.is_directory());
        let stays_directory = are_directories && now.is_some_and(FileState::is_directory);
        let verdict = decide(Facts {
            subject: if is_object(path) { Subject::Object } else { Subject::File },
            since,
            is_new: before.is_none(),
            is_absent: now.is_none(),
            is_lost: earlier.is_some_and(|state| state.size().is_some()) && kept.is_none(),
            ..Facts::default()
        });
        if *is_uncertain && !self.may_take_uncertain(path, verdict) {
            return Ok(());
        }
        let wanted = before.as_ref().map(|(state, slot)| Content {
            state: state.clone(),
            source: Source::File(protection.before(*slot)),
        });
        match verdict {
            Verdict::PutBack => {
                let wanted = wanted.map(|wanted| self.best_copy(path, wanted, kept));
                self.goal.insert(path.clone(), wanted);
            }
            // What is in it has verdicts of its own.
            _ if stays_directory => {}
            Verdict::Merge => match self.merge(path, protection.after(position), wanted).await? {
                Some(merged) => _ = self.goal.insert(path.clone(), Some(merged)),
                None => self.spare(path, Reason::ChangedSince),
            },
            Verdict::Leave(reason) => self.spare(path, reason),
            Verdict::Pass => {}
        }
        Ok(())
    }

    /// A link changes when its file is written to under another name. A later step may have copied it before that.
    fn best_copy(&mut self, path: &RelPath, wanted: Content, kept: Option<&FileState>) -> Content {
        let Some(kept) = kept else { return wanted };
        if *kept == wanted.state {
            self.intact.push(wanted.clone());
            return wanted;
        }
        if let Some(intact) = self.intact.iter().find(|intact| intact.state == wanted.state) {
            return intact.clone();
        }
        if !is_in_git(path) {
            self.spare(path, Reason::Spoiled);
        }
        let Source::File(place) = wanted.source else { return wanted };
        Content { state: kept.clone(), source: Source::Shared(place) }
    }

    async fn merge(&self, path: &RelPath, base: Place, wanted: Option<Content>) -> IoResult<Option<Content>> {
        let Some((present, wanted)) = self.goal[path].clone().zip(wanted) else { return Ok(None) };
        if ![&present, &wanted].iter().all(|it| it.state.size().is_some_and(|size| size <= DIFF_BYTES as u64))
        {
            return Ok(None);
        }
        let mut texts = <[Bytes; 3]>::default();
        for (text, source) in texts.iter_mut().zip([&Source::File(base), &present.source, &wanted.source]) {
            let Some(read) = self.read(source).await else { return Ok(None) };
            *text = read;
        }
        let merged = match one_sided(texts.clone()) {
            Some(text) => Some(text),
            None => {
                self.cx
                    .compute({
                        let texts = texts.clone();
                        move || merge_cleanly(texts)
                    })
                    .await?
            }
        };
        Ok(merged.map(|text| match text {
            _ if text == texts[1] => present,
            _ => Content {
                state: FileState {
                    shape: Shape::File { size: text.len() as u64, modified: 0 },
                    ..present.state
                },
                source: Source::Bytes(text),
            },
        }))
    }

    pub fn into_goal(self) -> Goal {
        let differs = |(_, (old, new)): &(RelPath, (Option<Stat>, Option<Content>))| {
            old.as_ref().map(FileState::of).as_ref() != new.as_ref().map(|new| &new.state)
        };
        self.present
            .into_iter()
            .zip(self.goal.into_values())
            .map(|((path, old), new)| (path, (old, new)))
            .filter(differs)
            .collect()
    }
}
