//! Protecting a tool's targets before it runs.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use super::{
    Areas, BATCH, FileState, ORIGINALS, Original, Protection, Threat,
    areas::Area,
    duplicate::{Job, duplicate},
    inspect_places, place_of,
    put_back::COPIED_FILE_BYTES,
};
use crate::{
    content::command::Act,
    engine::{
        effect::{Change, IoError, IoResult, Kind, Stat},
        limits::{MIB, PROTECTED_COPY_BYTES, PROTECTED_FILES},
        path::RelPath,
        task::Context,
    },
    git,
    project::expiry::LEAST_LIFE,
    snapshot::directory::{Count, Found, Inventory, Omit, is_git, is_in_git},
    store::{self, Writing},
    timeline::call::Target,
};

/// Up to this size, things are copied that a command is unlikely to harm: a directory that it writes into, and a file that
/// it appends to.
const SMALL_BYTES: u64 = 32 * MIB as u64;
const SMALL_FILES: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub originals: Vec<Original>,
    /// Where the tool may make new files.
    pub watched: Vec<Watched>,
    /// The directories above those that were not there.
    pub absent: BTreeSet<RelPath>,
    /// The files whose change an edit's payload does not explain.
    pub doubted: BTreeSet<RelPath>,
}

/// An area that is written to.
#[derive(Serialize, Deserialize)]
pub(super) struct Watched {
    start: RelPath,
    path: RelPath,
    glob: Option<String>,
}

impl Watched {
    pub fn area(&self) -> Area {
        Area {
            start: self.start.clone(),
            target: Target { path: self.path.clone(), glob: self.glob.clone(), act: Act::Writes },
        }
    }
}

/// What a tool names and could not be protected. Its paths start at `/`.
#[derive(Default)]
pub struct Unkept {
    pub written: Vec<RelPath>,
    /// Those of them that it is going to destroy.
    pub destroyed: Vec<RelPath>,
}

impl Unkept {
    fn add(&mut self, Area { start, target }: &Area, is_file: bool) {
        if target.act.is_named() || target.act == Act::Cleans {
            self.written.push(start.clone());
        }
        if matches!(target.act, Act::Removes | Act::Tidies | Act::Cleans)
            || target.act == Act::Writes && is_file
        {
            self.destroyed.push(start.clone());
        }
    }
}

impl Area {
    /// All that it covers now. `None` if that is over a limit. `top` is the worktree's, which has areas of its own.
    pub(super) async fn list(
        &self,
        cx: &Context,
        top: &RelPath,
        (most_bytes, most_files): (u64, usize),
    ) -> IoResult<Option<Inventory>> {
        let (Self { start, target }, mut files) = (self, 0);
        let count = |path: &RelPath, stat: &Stat| {
            let is_spared_by_git =
                target.act == Act::Cleans && is_git(path.name()) && path.parent() == target.path;
            // Git would take a lock that came back for a running command's.
            let is_passing =
                is_in_git(path) && (path.name().ends_with(b".lock") || path.name().starts_with(b"tmp_"));
            if stat.kind == Kind::Special || path == top || is_spared_by_git || is_passing {
                return Count::No;
            }
            if !target.covers(path) {
                return if target.may_reach_below(path) { Count::OnlyBelow } else { Count::No };
            }
            files += 1;
            Count::Weighs(match stat.kind {
                _ if files > most_files => u64::MAX,
                Kind::File => stat.stamp.size,
                _ => 0,
            })
        };
        let omit = if target.act == Act::Moves { Omit::Nothing } else { Omit::Caches };
        let inventory = Inventory::take(cx, start, most_bytes, omit, count).await?;
        Ok((inventory.weight <= most_bytes).then_some(inventory))
    }

    /// Whether it writes into a directory, and so may leave all that is there as it is.
    fn fills_directory(&self, present: Option<&Stat>) -> bool {
        let is_directory = present.is_some_and(|stat| stat.kind == Kind::Directory);
        self.target.act.writes() && is_directory && self.target.glob.is_none()
    }
}

/// A link would change with a moved file that is then written to, so that is copied if it can be in good time.
fn threat(act: Act, (bytes, files): (u64, usize)) -> Threat {
    let is_copied_move = act == Act::Moves && bytes <= PROTECTED_COPY_BYTES / 2 && files <= SMALL_FILES;
    if act.writes() || is_copied_move { Threat::Overwritten } else { Threat::Unlinked }
}

impl Protection {
    /// `takes_outside` is for the worktree where the agent works.
    pub async fn keep(
        &self,
        writing: &Writing,
        areas: &Areas<'_>,
        targets: &[Target],
        takes_outside: bool,
    ) -> IoResult<Unkept> {
        let all = areas.of(targets, takes_outside).await?;
        let mut unkept = Unkept::default();
        if all.is_empty() {
            return Ok(unkept);
        }

        let manifest = self.survey(areas.top, &all, &mut unkept).await?;
        if manifest.originals.is_empty() && manifest.watched.is_empty() {
            return Ok(unkept);
        }
        let failed = match self.fill(writing, &manifest, PROTECTED_COPY_BYTES).await {
            Err(IoError::NoSpace) => {
                self.remove().await;
                (0..manifest.originals.len()).collect()
            }
            failed => failed?,
        };
        for area in &all {
            let mut failed = failed.iter().map(|slot| &manifest.originals[*slot].path);
            if failed.any(|path| path.starts_with(&area.start) && area.target.covers(path)) {
                unkept.add(area, true);
            }
        }
        Ok(unkept)
    }

    async fn survey(&self, top: &RelPath, areas: &[Area], unkept: &mut Unkept) -> IoResult<Manifest> {
        let (cx, mut manifest, mut found) =
            (&self.cx, Manifest::default(), BTreeMap::<_, (Stat, Threat)>::new());
        let (mut room, mut is_move_unkept) = (self.room().await?, false);
        for area in areas {
            let (act, present) = (area.target.act, git::inspect(cx, &area.start).await?);
            if act == Act::Makes && present.is_some() {
                continue;
            }
            let fills_directory = area.fills_directory(present.as_ref());
            let most_files = PROTECTED_FILES.saturating_sub(found.len());
            let limits = if fills_directory || act == Act::Amends {
                (room.min(SMALL_BYTES), most_files.min(SMALL_FILES))
            } else {
                (room, most_files)
            };
            let inventory = area.list(cx, top, limits).await?;
            // It is likely to be left as it is, or to lose nothing.
            let is_only_watched = act.checks_out() || act == Act::Amends;
            let large_file = present.clone().filter(|stat| inventory.is_none() && stat.kind == Kind::File);
            if let Some(stat) = large_file.clone().filter(|_| is_only_watched) {
                found.entry(area.start.clone()).or_insert((stat, Threat::Unkept));
            }
            if inventory.as_ref().is_none_or(|it| it.has_gaps)
                && !(act == Act::Amends && large_file.is_some())
            {
                unkept.add(area, !fills_directory);
                is_move_unkept |= act == Act::Moves;
            }
            let Some(Inventory { entries, weight, has_gaps }) = inventory else { continue };
            let threat = threat(act, (weight, entries.len()));
            room -= weight;
            for Found { path, stat } in entries {
                let (_, known) = found.entry(path).or_insert((stat, threat));
                *known = threat.max(*known);
            }
            if (act.writes() || act == Act::Makes) && !has_gaps {
                manifest.watch(cx, area, present.is_none()).await?;
            }
        }
        // What it makes may then be the only copy of that.
        if is_move_unkept {
            unkept.written.extend(manifest.watched.drain(..).map(|watched| watched.start));
        }
        let original = |(path, (stat, threat))| Original {
            path,
            state: FileState::of(&stat),
            inode: stat.stamp.inode,
            threat,
        };
        manifest.originals = found.into_iter().map(original).collect();
        Ok(manifest)
    }

    /// What is older than [`LEAST_LIFE`] gives way at the next pass of expiry.
    pub(super) async fn room(&self) -> IoResult<u64> {
        let is_young =
            |other: &Self| other.id != self.id && self.id.at().duration_since(other.id.at()) < LEAST_LIFE;
        let mut room = self.cx.tuning().retention.protected_bytes;
        for (other, bytes) in
            Self::all(&self.cx, self.project).await?.iter().filter(|(other, _)| is_young(other))
        {
            let shared = if *bytes > COPIED_FILE_BYTES { other.linked_back_bytes().await? } else { 0 };
            room = room.saturating_sub(bytes.saturating_sub(shared));
        }
        Ok(room)
    }

    /// Durably. It goes on where an earlier process has left off. Returns the slots that could not be filled.
    pub(super) async fn fill(
        &self,
        writing: &Writing,
        manifest: &Manifest,
        most_copied_bytes: u64,
    ) -> IoResult<Vec<usize>> {
        let cx = &self.cx;
        let is_resumed = cx.inspect(&self.directory()).await?.is_some();
        self.make_directory().await?;
        let files =
            manifest.originals.iter().enumerate().filter_map(|(slot, it)| Some((slot, it, it.kept_bytes()?)));
        let mut files = Vec::from_iter(files);
        self.note_bytes(files.iter().map(|(.., size)| size).sum()).await?;
        let directories = BTreeSet::from_iter(files.iter().map(|(slot, ..)| slot / BATCH));
        let directories =
            Vec::from_iter(directories.into_iter().map(|number| self.before(number * BATCH).parent()));
        cx.apply(Vec::from_iter(directories.iter().cloned().map(store::make_directory))).await?;
        if is_resumed {
            files = self.unfilled(files).await?;
        }
        let job = |(slot, original, size): &(usize, &Original, u64)| Job {
            from: place_of(cx, &original.path),
            to: self.before(*slot),
            size: *size,
            threat: original.threat,
        };
        let failed = duplicate(cx, &Vec::from_iter(files.iter().map(job)), most_copied_bytes).await?;
        // One by one, since a sync of many waits for all that the volume has to write.
        cx.apply(Vec::from_iter(
            directories.into_iter().map(|place| Change::Sync { places: Vec::from([place]) }),
        ))
        .await?;
        self.write(writing, ORIGINALS, manifest).await?;
        Ok(failed.into_iter().map(|at| files[at].0).collect())
    }

    /// It empties the slots that hold something else, such as half a copy.
    async fn unfilled<'a>(
        &self,
        files: Vec<(usize, &'a Original, u64)>,
    ) -> IoResult<Vec<(usize, &'a Original, u64)>> {
        let places = Vec::from_iter(files.iter().map(|(slot, ..)| self.before(*slot)));
        let (mut unfilled, mut wrong) = (Vec::new(), Vec::new());
        for (file, stat) in files.into_iter().zip(inspect_places(&self.cx, &places).await?) {
            match stat? {
                Some(stat) if FileState::of(&stat) == file.1.state => continue,
                Some(_) => wrong.push(Change::Remove { place: self.before(file.0) }),
                None => {}
            }
            unfilled.push(file);
        }
        self.cx.apply(wrong).await.map(|()| unfilled)
    }
}

impl Manifest {
    pub fn watches(&self, path: &RelPath) -> bool {
        self.watched.iter().any(|watched| watched.start == *path)
    }

    async fn watch(&mut self, cx: &Context, Area { start, target }: &Area, is_absent: bool) -> IoResult<()> {
        self.watched.push(Watched {
            start: start.clone(),
            path: target.path.clone(),
            glob: target.glob.clone(),
        });
        let mut above = start.parent();
        while is_absent && !above.is_empty() && git::inspect(cx, &above).await?.is_none() {
            self.absent.insert(above.clone());
            above = above.parent();
        }
        Ok(())
    }
}
