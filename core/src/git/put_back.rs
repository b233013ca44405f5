//! Changing a repository from one state to another. Each part is done by itself, and can be done again after a kill.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use gix_index::entry::Flags;

use super::{
    GitFile, HEAD, Plumbing, Reference, References, Result, Staged, Stash, differing, is_of_operation,
    state::STASH,
};
use crate::engine::{
    effect::{Change, IoError},
    grants::anywhere,
    path::{RelPath, spell},
};

/// A repository at one moment, but for its objects.
#[derive(Clone, PartialEq, Eq)]
pub struct State {
    pub references: References,
    pub staged: Staged,
}

/// One change for `git update-ref`, which refuses it if the ref has moved meanwhile.
fn instruction(name: &RelPath, old: Option<&Reference>, new: Option<&String>) -> Vec<u8> {
    let (name, old) = (name.as_bytes(), old.and_then(Reference::object).map_or(&[][..], String::as_bytes));
    match new {
        Some(new) => [b"update ", name, b"\0", new.as_bytes(), b"\0", old, b"\0"].concat(),
        None => [b"delete ", name, b"\0", old, b"\0"].concat(),
    }
}

impl Plumbing {
    /// `why` goes into the reflogs. Each step may bring back a setting, so the next reads them afresh.
    pub async fn put_back(&self, now: &State, goal: &State, why: &str) -> Result<()> {
        let references = [&now.references, &goal.references];
        let git = self.for_writing().await?;
        git.write_index([&now.staged, &goal.staged]).await?;
        git.write_refs(references, why).await?;
        git.write_files(references).await?;
        if now.references.stashes == goal.references.stashes {
            return Ok(());
        }
        git.for_writing().await?.write_stashes(references.map(|it| it.stashes.as_slice())).await
    }

    /// Deletions come last, so that `HEAD` always has its branch, unless they make room for a name.
    async fn write_refs(&self, [now, goal]: [&References; 2], why: &str) -> Result<()> {
        let changed = differing(&now.refs, &goal.refs);
        let made = BTreeSet::from_iter(changed.iter().filter(|it| it.1.is_none()).map(|it| it.0));
        let [mut making_room, mut updates, mut head, mut deletions] = <[Vec<u8>; 4]>::default();
        let mut symbolic = Vec::new();
        for (name, old, new) in &changed {
            let batch = match new {
                Some(Reference::Symbolic(target)) => {
                    symbolic.push([name, &target].map(ToString::to_string));
                    continue;
                }
                // Git takes `HEAD` only apart from its branch.
                Some(_) if name.as_bytes() == HEAD => &mut head,
                Some(_) => &mut updates,
                None if made.iter().any(|other| other.overlaps(name)) => &mut making_room,
                None => &mut deletions,
            };
            batch.extend(instruction(name, *old, new.and_then(Reference::object)));
        }
        let switch = switch_message([now, goal]);
        let head_why = switch.as_deref().unwrap_or(why);
        self.update_refs(making_room, why).await?;
        if let Some([new_name, old_name]) = renamed_branch(&changed) {
            // Only so does its reflog come along.
            let _ = self.run(&["branch", "--copy", "--", &new_name, &old_name], Vec::new()).await;
        }
        self.update_refs(updates, why).await?;
        self.update_refs(head, head_why).await?;
        for [name, target] in &symbolic {
            let why = if name.as_bytes() == HEAD { head_why } else { why };
            self.run(&["symbolic-ref", "-m", why, "--", name, target], Vec::new()).await?;
        }
        self.update_refs(deletions, why).await
    }

    async fn update_refs(&self, batch: Vec<u8>, why: &str) -> Result<()> {
        if !batch.is_empty() {
            self.run(&["update-ref", "-m", why, "--no-deref", "-z", "--stdin"], batch).await?;
        }
        Ok(())
    }

    /// Each is made beside its place, under a name that git neither reads nor takes for a lock of its own.
    async fn write_files(&self, [now, goal]: [&References; 2]) -> Result<()> {
        let (mut changes, mut emptied) = (Vec::new(), BTreeSet::new());
        for (name, _, new) in differing(&now.files, &goal.files) {
            let place = anywhere(&self.cx, &self.checkout.path_of(name)).ok_or(IoError::PermissionDenied)?;
            let Some(new) = new else {
                // An empty `rebase-merge` still tells git that a rebase is under way.
                if is_of_operation(name) && !name.parent().is_empty() {
                    emptied.insert(place.parent());
                }
                changes.push(Change::Remove { place });
                continue;
            };
            let lock = place.parent().child([name.name(), b".cairn.lock"].concat());
            changes.push(Change::Remove { place: lock.clone() });
            changes.push(Change::MakeDirectory { place: place.parent(), mode: 0o777 });
            changes.push(match new {
                GitFile::Regular { mode, content } => {
                    Change::Create { place: lock.clone(), mode: *mode, bytes: content.clone().into() }
                }
                GitFile::Symlink(target) => Change::Symlink { place: lock.clone(), target: target.clone() },
            });
            if matches!(new, GitFile::Regular { .. }) {
                changes.push(Change::Sync { places: Vec::from([lock.clone()]) });
            }
            changes.push(Change::Replace { from: lock, to: place });
        }
        self.cx.apply(changes).await?;
        let emptied = emptied.into_iter().rev().map(|place| Change::RemoveDirectory { place });
        self.cx.apply_regardless(&Vec::from_iter(emptied)).await;
        Ok(())
    }

    async fn write_index(&self, [now, goal]: [&Staged; 2]) -> Result<()> {
        let changed = differing(now, goal);
        let (mut removals, mut additions) = (Vec::new(), Vec::new());
        let with_path = |start: &str, path: &RelPath| [start.as_bytes(), path.as_bytes(), b"\0"].concat();
        for (path, old, new) in &changed {
            if let Some(old) = old.and_then(|stages| stages.first()) {
                removals.extend(with_path(&format!("0 {}\t", old.object), path));
            }
            for stage in new.iter().copied().flatten().filter(|stage| !stage.has(Flags::INTENT_TO_ADD)) {
                additions.extend(with_path(
                    &format!("{:o} {} {}\t", stage.mode, stage.object, stage.number),
                    path,
                ));
            }
        }
        if !changed.is_empty() {
            self.run(&["update-index", "-z", "--index-info"], [removals, additions].concat()).await?;
        }
        let flags: [(_, &[_]); 3] = [
            (Flags::INTENT_TO_ADD, &["add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul"]),
            (Flags::SKIP_WORKTREE, &["update-index", "--skip-worktree", "-z", "--stdin"]),
            (Flags::ASSUME_VALID, &["update-index", "--assume-unchanged", "-z", "--stdin"]),
        ];
        for (flag, arguments) in flags {
            let flagged =
                changed.iter().filter(|(.., new)| new.iter().copied().flatten().any(|it| it.has(flag)));
            let paths = Vec::from_iter(flagged.flat_map(|(path, ..)| with_path("", path)));
            if !paths.is_empty() {
                self.run(arguments, paths).await?;
            }
        }
        if !changed.is_empty() {
            // `git merge --abort` and the like refuse a file whose time the index does not know.
            let refresh =
                ["update-index", "-q", "--unmerged", "--ignore-missing", "--ignore-submodules", "--refresh"];
            let _ = self.run(&refresh, Vec::new()).await;
        }
        Ok(())
    }

    /// Git can only add a newest one. So those that are wanted are added before any goes, and a kill loses none.
    async fn write_stashes(&self, [now, goal]: [&[Stash]; 2]) -> Result<()> {
        let logged = Vec::from_iter(now.iter().filter(|stash| stash.message.is_some()));
        // Git logs no change that leaves a ref as it is, so one without a log must go first.
        if goal.is_empty() || logged.len() < now.len() {
            self.run(&["update-ref", "-d", STASH], Vec::new()).await?;
        }
        if goal.is_empty() {
            return Ok(());
        }
        let (mut missing, mut unwanted) = (goal.iter().peekable(), Vec::new());
        for (position, stash) in logged.iter().enumerate() {
            if missing.next_if(|wanted| wanted == stash).is_none() {
                unwanted.push(position);
            }
        }
        let count = logged.len() + missing.len();
        for Stash { commit, message } in missing {
            let text = message.as_deref().filter(|text| !text.is_empty()).map_or("stash".into(), spell);
            self.run(&["update-ref", "--create-reflog", "-m", &text, STASH, commit], Vec::new()).await?;
        }
        if let [Stash { message: None, .. }] = goal {
            return self.run(&["reflog", "expire", "--expire=all", STASH], Vec::new()).await.map(drop);
        }
        // The newest goes first, so that at any moment the list begins as it did.
        for (gone, position) in unwanted.into_iter().rev().enumerate() {
            let entry = format!("{STASH}@{{{}}}", count - gone - 1 - position);
            self.run(&["reflog", "delete", "--updateref", "--rewrite", &entry], Vec::new()).await?;
        }
        Ok(())
    }
}

/// `git status` and `git switch -` find a change of branch in the reflog by these very words.
fn switch_message(ends: [&References; 2]) -> Option<String> {
    let [from, to] = ends.map(References::head).map(|head| head.branch.or(head.commit));
    (ends[0].branch() != ends[1].branch()).then_some(format!("checkout: moving from {} to {}", from?, to?))
}

/// The present and the earlier name, if one branch is to go and one is to come with the same commit.
fn renamed_branch(changed: &[(&RelPath, Option<&Reference>, Option<&Reference>)]) -> Option<[String; 2]> {
    let short = |name: &RelPath| name.as_bytes().strip_prefix(b"refs/heads/").map(spell);
    let going =
        Vec::from_iter(changed.iter().filter(|(name, _, new)| new.is_none() && short(name).is_some()));
    let coming =
        Vec::from_iter(changed.iter().filter(|(name, old, _)| old.is_none() && short(name).is_some()));
    match (&going[..], &coming[..]) {
        ([(present, old, _)], [(earlier, _, new)]) if old == new => Some([short(present)?, short(earlier)?]),
        _ => None,
    }
}
