//! Finding out what a tool has made of the paths that were protected.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use jiff::Timestamp;

use super::{
    AFTER, Aftermath, Author, CHANGES, Change, FileState, ORIGINALS, Original, Protection, Threat,
    areas::Area,
    duplicate::{Job, duplicate},
    inspect_paths,
    keep::Manifest,
    place_of, spell_from,
};
use crate::{
    content::command::Act,
    engine::{
        effect::{self, IoResult, Kind, Stat},
        limits::{DIFF_BYTES, HOOK_TEXT_BYTES, PROTECTED_FILES},
        path::{RelPath, covering},
    },
    snapshot::{
        directory::{Found, is_git, is_in_git},
        restore::remove_whole,
    },
    store::{self, Writing},
    timeline::{
        call::{Call, Phase, Reach},
        model::{ProtectedFiles, SideEffect},
        whose::{
            edit::Division,
            evidence::{LONGEST_DELAY, SOON, TICKS, USUAL_DELAY, is_brief},
        },
    },
};

impl Protection {
    /// It can be done again until the call is over, and then lets go of what has survived. Returns what has changed.
    pub async fn review(
        &self,
        writing: &Writing,
        top: &RelPath,
        call: &Call,
        spots: Aftermath,
    ) -> IoResult<Option<SideEffect>> {
        let manifest = self.read::<Manifest>(ORIGINALS).await?;
        let exists = manifest.is_some();
        if !exists && spots.created.is_empty() {
            return Ok(None);
        }
        let manifest = manifest.unwrap_or_default();
        let mut found = self.changed(&manifest.originals).await?;
        for Found { path, stat } in self.created(top, &manifest, spots).await? {
            found.entry(path).or_insert((None, Some(stat)));
        }
        let changes = Vec::from_iter(found.into_iter().filter_map(|(path, (slot, stat))| {
            let author = match &stat {
                _ if manifest.doubted.contains(&path) => Author::Uncertain,
                Some(stat) => author(call, stat),
                None => Author::Tool,
            };
            let before = slot.map(|slot| (manifest.originals[slot].state.clone(), slot));
            let (after, is_uncertain) = (stat.as_ref().map(FileState::of), author == Author::Uncertain);
            (author != Author::Person).then_some(Change { path, before, after, is_uncertain })
        }));
        if changes.is_empty() && !call.has_changed_protected {
            if call.phase == Phase::Over {
                self.remove().await;
            }
            return Ok(None);
        }
        self.conclude(writing, &changes).await?;
        if call.phase == Phase::Over {
            self.let_go(&manifest.originals, &changes).await?;
        }
        Ok(self.side_effect(top, &changes))
    }

    /// What the person has saved while an edit waited becomes part of the original. `divide` is given the file's texts
    /// before and after.
    pub async fn divide_edit(
        &self,
        writing: &Writing,
        path: &RelPath,
        divide: impl Fn(&str, &str) -> Division,
    ) -> IoResult<()> {
        let Some(mut manifest) = self.read::<Manifest>(ORIGINALS).await? else { return Ok(()) };
        let slot = manifest.originals.binary_search_by(|it| it.path.cmp(path)).ok();
        let text = async |place| {
            let bytes = self.cx.read_file(&place, HOOK_TEXT_BYTES + 1).await.ok()??;
            String::from_utf8(bytes.into()).ok().filter(|text| text.len() <= HOOK_TEXT_BYTES)
        };
        let before = match slot {
            Some(slot) => text(self.before(slot)).await,
            None => manifest.watches(path).then(String::new),
        };
        let Some((before, after)) = before.zip(text(place_of(&self.cx, path)).await) else { return Ok(()) };
        match (divide(&before, &after), slot) {
            (Division::AllTheTools, _) => return Ok(()),
            (Division::Over(text), Some(slot)) => {
                let (place, state) = (self.before(slot), &mut manifest.originals[slot].state);
                store::replace_file(&self.cx, writing, place.clone(), text).await?;
                self.cx.apply([effect::Change::SetMode { place: place.clone(), mode: state.mode }]).await?;
                if let Some(stat) = self.cx.inspect(&place).await? {
                    *state = FileState::of(&stat);
                }
            }
            (Division::Over(_) | Division::Uncertain, _) => _ = manifest.doubted.insert(path.clone()),
        }
        self.write(writing, ORIGINALS, &manifest).await
    }

    /// The originals that are not as they were, each with its slot and its status now.
    async fn changed(
        &self,
        originals: &[Original],
    ) -> IoResult<BTreeMap<RelPath, (Option<usize>, Option<Stat>)>> {
        let stats = inspect_paths(&self.cx, originals.iter().map(|original| &original.path)).await?;
        let mut changed = BTreeMap::new();
        for (slot, (original, stat)) in originals.iter().zip(stats).enumerate() {
            let Ok(stat) = stat else { continue };
            let is_same = |stat: &Stat| {
                // A change in place is no removal's doing, and the link has changed with it.
                let is_linked = original.threat == Threat::Unlinked && stat.kind == Kind::File;
                FileState::of(stat) == original.state
                    || is_linked && stat.stamp.inode == original.inode && !is_in_git(&original.path)
            };
            if !stat.as_ref().is_some_and(is_same) {
                changed.insert(original.path.clone(), (Some(slot), stat));
            }
        }
        // A repository counts as deleted even if another has taken its place. Otherwise git's own writes are no concern.
        let is_replaced =
            |git: &RelPath| ["HEAD", "config"].iter().all(|name| changed.contains_key(&git.child(name)));
        let gits = originals.iter().filter(|it| is_git(it.path.name()) && it.state.is_directory());
        let replaced = BTreeSet::from_iter(gits.map(|it| it.path.clone()).filter(is_replaced));
        for (slot, Original { path, threat, .. }) in originals.iter().enumerate() {
            if covering(&replaced, path).is_some() {
                changed.insert(path.clone(), (Some(slot), None));
            } else if *threat == Threat::Unlinked
                && is_in_git(path)
                && changed.get(path).is_some_and(|it| it.1.is_some())
            {
                changed.remove(path);
            }
        }
        Ok(changed)
    }

    async fn created(&self, top: &RelPath, manifest: &Manifest, spots: Aftermath) -> IoResult<Vec<Found>> {
        let whole = |start| Area::whole(start, Act::Writes);
        let mut created = Vec::new();
        for area in
            manifest.watched.iter().map(|watched| watched.area()).chain(spots.created.into_iter().map(whole))
        {
            let inventory = area.list(&self.cx, top, (u64::MAX - 1, PROTECTED_FILES)).await?;
            created.extend(inventory.unwrap_or_default().entries);
        }
        created.retain(|found| manifest.originals.binary_search_by(|it| it.path.cmp(&found.path)).is_err());
        let above = Vec::from_iter(manifest.absent.iter().chain(&spots.directories));
        let stats = inspect_paths(&self.cx, above.iter().copied()).await?;
        for (path, stat) in above.into_iter().zip(stats) {
            let directory = stat.ok().flatten().filter(|stat| stat.kind == Kind::Directory);
            created.extend(directory.map(|stat| Found { path: path.clone(), stat }));
        }
        Ok(created)
    }

    /// Stores the changes, durably, with the new versions of the small files that were overwritten.
    pub(super) async fn conclude(&self, writing: &Writing, changes: &[Change]) -> IoResult<()> {
        let (cx, directory) = (&self.cx, self.directory().child(AFTER));
        self.make_directory().await?;
        remove_whole(cx, [(directory.clone(), Kind::Directory)]).await;
        let job = |(position, change): (usize, &Change)| {
            let sizes = [change.before.as_ref()?.0.size()?, change.after.as_ref()?.size()?];
            let (from, to) = (place_of(cx, &change.path), self.after(position));
            sizes.iter().all(|size| *size <= DIFF_BYTES as u64).then_some(Job {
                from,
                to,
                size: sizes[1],
                threat: Threat::Overwritten,
            })
        };
        let jobs = Vec::from_iter(changes.iter().enumerate().filter_map(job));
        if !jobs.is_empty() {
            cx.apply([store::make_directory(directory)]).await?;
            // Without one, an undo merely cannot merge.
            duplicate(cx, &jobs, 2 * DIFF_BYTES as u64).await?;
        }
        self.write(writing, CHANGES, &changes).await
    }

    async fn let_go(&self, originals: &[Original], changes: &[Change]) -> IoResult<()> {
        let needed = BTreeSet::from_iter(changes.iter().filter_map(|change| Some(change.before.as_ref()?.1)));
        let files =
            originals.iter().enumerate().filter_map(|(slot, original)| Some((slot, original.kept_bytes()?)));
        let (kept, survivors): (Vec<_>, Vec<_>) = files.partition(|(slot, _)| needed.contains(slot));
        let removals =
            survivors.into_iter().map(|(slot, _)| effect::Change::Remove { place: self.before(slot) });
        self.cx.apply_regardless(&Vec::from_iter(removals)).await;
        self.note_bytes(kept.into_iter().map(|(_, size)| size).sum()).await
    }
}

/// It goes by when the file was written. One that was moved into place has an older time.
fn author(call: &Call, stat: &Stat) -> Author {
    let at = |nanoseconds: i64| Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default();
    let (modified, changed) = (at(stat.stamp.modified), at(stat.stamp.changed));
    let Some(outcome) = call.outcome.as_ref().filter(|outcome| outcome.task.is_none()) else {
        return match call.start.reach {
            _ if changed.duration_since(call.began_at) <= SOON => Author::Tool,
            // An edit takes no time.
            Reach::Edit => Author::Person,
            _ => Author::Uncertain,
        };
    };
    match outcome.lead_of(modified) {
        _ if is_brief(call, outcome) || modified.duration_since(call.began_at) < -TICKS => Author::Tool,
        lead if lead > LONGEST_DELAY => Author::Person,
        lead if lead > USUAL_DELAY => Author::Uncertain,
        _ => Author::Tool,
    }
}

impl Protection {
    /// A repository counts as one file, and directories only if nothing else has changed.
    pub(super) fn side_effect(&self, top: &RelPath, changes: &[Change]) -> Option<SideEffect> {
        let is_file = |change: &&Change| {
            let state = change.after.as_ref().or(change.before.as_ref().map(|(state, _)| state));
            is_git(change.path.name())
                || !is_in_git(&change.path) && !state.is_some_and(FileState::is_directory)
        };
        let files = changes.iter().filter(is_file);
        let first = spell_from(top, &files.clone().next().or(changes.first())?.path);
        Some(SideEffect::Protected(ProtectedFiles {
            id: self.id.clone(),
            count: files.count().max(1),
            first,
        }))
    }
}
