//! Where new entries wait under temporary names, and how they are taken back.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use super::{
    Action, Mismatch, RestoreError, Result,
    commit::{Failed, apply_unless_refused, removal},
    plan::{Plan, Step},
};
use crate::{
    engine::{
        effect::{Base, Change, IoError, IoResult, Kind, Place},
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::{Located, Rules, Walk},
        tree::Entry,
    },
};

/// What the name of a waiting entry begins with. Then come 24 hex digits.
const WAITING_PREFIX: &str = ".cairn-";
const WAITING_DIGITS: usize = 24;

/// The name under which something waits beside its place. `digits` are those of [`Context::random_name`], or a hash's.
pub fn waiting_name(digits: &str) -> String {
    format!("{WAITING_PREFIX}{digits:.WAITING_DIGITS$}")
}

/// The names of waiting entries, as an ignore rule.
pub fn waiting_pattern() -> String {
    format!("{WAITING_PREFIX}{}*", "[0-9a-f]".repeat(WAITING_DIGITS))
}

pub fn is_waiting(name: &[u8]) -> bool {
    let digits = name.strip_prefix(WAITING_PREFIX.as_bytes()).and_then(|rest| rest.get(..WAITING_DIGITS));
    digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

const OWNER_ONLY: u16 = 0o700;

fn bars_owner(mode: u16) -> bool {
    mode & OWNER_ONLY != OWNER_ONLY
}

pub struct Staging<'a> {
    pub cx: &'a Context,
    target: &'a Located,
    random: String,
    /// Where what each step writes waits, and its kind. What lies in a new directory keeps its own name there.
    pub waiting: BTreeMap<RelPath, (Place, Kind)>,
    /// The target and those above it, as far as they had to be made.
    pub made: Vec<Place>,
    /// Read-only directories of the target that were opened for writing, and their modes.
    pub opened: BTreeMap<RelPath, u16>,
    /// The same for those in new directories.
    pub still_open: BTreeMap<RelPath, u16>,
}

impl<'a> Staging<'a> {
    pub fn new(cx: &'a Context, target: &'a Located) -> Self {
        let (waiting, made, opened, still_open) = Default::default();
        Self { cx, target, random: cx.random_name(), waiting, made, opened, still_open }
    }

    pub fn at(&self, path: &RelPath) -> Place {
        self.target.place.join(path)
    }

    /// Where the new entry for `path` waits.
    pub fn place(&self, path: &RelPath) -> Place {
        let waiting = path.ancestors_and_self().find_map(|top| self.waiting.get_key_value(top));
        waiting
            .and_then(|(top, (place, _))| Some(place.child(path.below(top)?)))
            .expect("each new entry has a place")
    }

    /// Makes the target, and opens the directories in it that are to change.
    pub async fn prepare(&mut self, plan: &Plan) -> Result<()> {
        self.make_target().await.map_err(|error| RestoreError::Unwritable(RelPath::default(), error))?;
        let mut changes = Vec::new();
        let alters_parent =
            |step: &Step| step.action != Action::Chmod || step.displaces() || step.saved_name.is_some();
        for (number, step) in plan.steps.iter().enumerate().filter(|(_, step)| alters_parent(step)) {
            let parent = step.path.parent();
            let stat =
                if parent.is_empty() { self.target.stat.as_ref() } else { plan.directories.get(&parent) };
            if let Some(mode) = stat.map(|stat| stat.mode).filter(|mode| bars_owner(*mode))
                && self.opened.insert(parent.clone(), mode).is_none()
            {
                changes.push((
                    step.path.clone(),
                    Change::SetMode { place: self.at(&parent), mode: mode | OWNER_ONLY },
                ));
            }
            if let Some(node) = step.written() {
                let place = self.at(&parent).child(format!("{}-{number}", waiting_name(&self.random)));
                self.waiting.insert(step.path.clone(), (place, node.kind.clone()));
            }
        }
        let mut closed = Vec::new();
        let outcome = apply_unless_refused(self.cx, changes, &mut closed).await;
        // Each change in a directory that stays closed is refused by itself.
        for Mismatch { path, .. } in closed {
            self.opened.remove(&path.parent());
        }
        outcome.map_err(unwritable)
    }

    /// Makes the directories among `entries`. Returns those that are refused.
    pub async fn make_directories(&mut self, entries: &[Entry]) -> Result<Vec<Mismatch>> {
        let mut changes = Vec::new();
        for Entry { path, node } in entries.iter().filter(|entry| entry.node.is_directory()) {
            let place = self.place(path);
            if self.waiting.contains_key(path) {
                changes.push((path.clone(), Change::MakeDirectory { place, mode: OWNER_ONLY }));
                continue;
            }
            // Making a directory succeeds if one is there, which would merge `a` into `A` on a volume that ignores
            // case. A rename fails.
            let spare = self.spare_beside(path);
            let made = [
                Change::MakeDirectory { place: spare.clone(), mode: OWNER_ONLY },
                Change::Rename { from: spare, to: place },
            ];
            changes.extend(made.map(|change| (path.clone(), change)));
            if bars_owner(node.mode) {
                self.still_open.insert(path.clone(), node.mode);
            }
        }
        let mut refused = Vec::new();
        apply_unless_refused(self.cx, changes, &mut refused).await.map_err(unwritable)?;
        let nested = refused.iter().filter(|refusal| !self.waiting.contains_key(&refusal.path));
        let spares =
            nested.map(|refusal| Change::RemoveDirectory { place: self.spare_beside(&refusal.path) });
        let spares = Vec::from_iter(spares);
        if !spares.is_empty() {
            self.cx.apply(spares).await?;
        }
        Ok(refused)
    }

    /// For a new directory that has all its entries. Set earlier, the mode would end the inheritance of a setgid
    /// directory's group.
    pub fn closing_mode(&self, Entry { path, node }: &Entry) -> Change {
        let mode = if self.waiting.contains_key(path) { OWNER_ONLY } else { node.mode | OWNER_ONLY };
        Change::SetMode { place: self.place(path), mode }
    }

    /// Where a directory is made before it is renamed to the waiting place of `path`.
    fn spare_beside(&self, path: &RelPath) -> Place {
        self.place(path).parent().child(waiting_name(&self.random))
    }

    async fn make_target(&mut self) -> IoResult<()> {
        let mut place = self.target.place.clone();
        while !place.path.is_empty() && self.cx.inspect(&place).await?.is_none() {
            self.made.push(place.clone());
            place = place.parent();
        }
        let mode = if place.base == Base::Temp { OWNER_ONLY } else { 0o777 };
        let made = self.made.iter().rev().map(|place| Change::MakeDirectory { place: place.clone(), mode });
        self.cx.apply(Vec::from_iter(made)).await
    }

    /// Takes back all that was prepared.
    pub async fn abandon(&self) {
        self.cx.settle().await;
        self.remove_waiting().await;
        let closed = self
            .opened
            .iter()
            .rev()
            .map(|(path, mode)| Change::SetMode { place: self.at(path), mode: *mode });
        let unmade = self.made.iter().map(|place| Change::RemoveDirectory { place: place.clone() });
        self.cx.apply_regardless(&Vec::from_iter(closed.chain(unmade))).await;
    }

    /// Removes what has not taken its place, as far as it can.
    pub async fn remove_waiting(&self) {
        remove_whole(&self.cx.shielded(), self.waiting.values().cloned()).await;
    }
}

/// Removes files, and directories with all that is in them, as far as it can.
pub async fn remove_whole(cx: &Context, entries: impl IntoIterator<Item = (Place, Kind)>) {
    let mut removals = Vec::new();
    for (place, kind) in entries {
        if kind == Kind::Directory {
            empty(cx, &place).await;
        }
        removals.push(removal(place, &kind));
    }
    cx.apply_regardless(&removals).await;
}

async fn empty(cx: &Context, top: &Place) {
    let (mut walk, mut directories) = (Walk::new(cx, top.clone(), &Rules::default()), Vec::new());
    while let Ok(Some(batch)) = walk.next_batch().await {
        let mut files = Vec::new();
        for (seen, stat) in batch.iter().filter_map(|seen| Some((seen, seen.stat()?))) {
            let removals = if stat.kind == Kind::Directory { &mut directories } else { &mut files };
            removals.push(removal(top.join(&seen.path), &stat.kind));
        }
        cx.apply_regardless(&files).await;
    }
    directories.reverse();
    cx.apply_regardless(&directories).await;
}

fn unwritable(Failed { path, cause }: Failed) -> RestoreError {
    if cause == IoError::Cancelled { cause.into() } else { RestoreError::Unwritable(path, cause) }
}
