//! Whose change it was. cairn cannot see which process wrote a file, so it reasons from the calls that were running.

mod change;
pub mod edit;
pub mod evidence;
mod git;
mod split;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use jiff::Timestamp;

use self::{
    change::{Change, Worth},
    split::Parts,
};
use super::{
    Checkpoint, Result,
    call::{Call, CallId, Phase, Reach, Version},
    changes::{Compared, Comparer},
    error::unless_damaged,
    history::{Interval, attach},
    log::{Owner, Record, Share, Signal, What},
    model::{GitChange, SideEffect},
};
use crate::{
    content::command::{GitLists, Mention, Mentions},
    engine::{
        path::{RelPath, covering},
        task::Context,
    },
    snapshot::{
        directory::{
            Located,
            database::{database_of, is_shared_memory},
        },
        tree::{Difference, Node, Selection},
    },
    store::{
        Writing,
        pack::{PackWriter, Packs},
    },
};

/// Of the files that a command mentions, so many are remembered.
const MENTIONED_FILES: usize = 512;

/// What only the hook or the command of the newest event knows.
#[derive(Clone, Copy)]
pub enum Testimony<'a> {
    None,
    Output(&'a Output<'a>),
    /// The files that an undo has written.
    Undone(&'a BTreeSet<RelPath>),
}

/// A command and what it printed.
pub struct Output<'a> {
    pub texts: Vec<&'a str>,
    /// Those that its relative paths may start from.
    pub directories: Vec<String>,
    pub git_lists: GitLists,
}

pub struct Judge<'a> {
    pub cx: &'a Context,
    pub writing: &'a Writing,
    pub top: &'a Located,
    pub testimony: Testimony<'a>,
}

/// An interval in which something changed.
struct Case {
    /// Of its event, in the log.
    position: usize,
    before: Checkpoint,
    after: Checkpoint,
    since: Timestamp,
    until: Timestamp,
    calls: Vec<(CallId, Phase)>,
    git: Vec<GitChange>,
    /// The files that differ, and the directories that differ by themselves. `None` if that was not found out.
    changes: Option<Vec<Difference>>,
    /// The directories that came or went with what is in them.
    directories: Vec<Difference>,
    /// Whether git ignores all that only one of the two has looked at.
    has_only_ignored_spots: bool,
}

impl Judge<'_> {
    /// Divides what the newest event has found. If that ends a call, it goes again over all that was found meanwhile.
    pub async fn divide(&self, record: &mut Record) -> Result<()> {
        let (mut timeline, intervals) = record.derive();
        let mut cases = open_cases(record, intervals);
        if cases.is_empty() {
            return Ok(());
        }
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        for case in &mut cases {
            unless_damaged(case.examine(&mut comparer).await.map(Some))?;
        }
        if let Testimony::Output(output) = self.testimony {
            self.note_mentions(record, &cases, output);
            timeline = record.timeline();
        }
        for case in cases {
            let find =
                |(id, then): &(CallId, Phase)| Some((timeline.calls.iter().find(|it| it.id == *id)?, *then));
            let calls = Vec::from_iter(case.calls.iter().filter_map(find));
            let (mut git_times, mut git_shares) = (Vec::new(), Vec::new());
            for change in &case.git {
                if matches!(self.testimony, Testimony::Undone(_)) {
                    git_shares.push((Owner::Undo, change.clone()));
                } else if !calls.is_empty() {
                    let writes = self.git_writes(&case, change).await?;
                    let divided = self.divide_git(&comparer.packs, change, &writes, &calls).await;
                    git_shares.extend(unless_damaged(divided.map(Some))?.unwrap_or_default());
                    // The reflog has only whole seconds.
                    let exact = writes.into_iter().filter(|(name, _)| name.as_bytes() != b"logs/HEAD");
                    git_times.extend(exact.map(|(_, time)| time));
                }
            }
            let (mut shares, stored_bytes) = self.shares(&mut comparer, &case, &calls, &git_times).await?;
            for share in &mut shares {
                share.found_files = case.changes.as_ref().map_or(0, |changes| changes.len() as u64);
            }
            for (owner, change) in git_shares.into_iter().filter(|(owner, _)| *owner != Owner::Person) {
                attach(&mut shares, owner, SideEffect::Git(change), &case.after);
            }
            record.settled.added_bytes += stored_bytes;
            if let Some(look) = &mut record.log[case.position].look {
                look.shares = shares;
            }
        }
        Ok(())
    }

    fn note_mentions(&self, record: &mut Record, cases: &[Case], output: &Output) {
        let Some(What::Hook(_, Signal::ToolEnd(_, outcome))) =
            record.log.last_mut().map(|event| &mut event.what)
        else {
            return;
        };
        let mentions = Mentions::of(&output.texts, output.git_lists);
        let find = |path: &RelPath| mentions.find(&self.top.real.join(path).absolute(), &output.directories);
        // As in "generated files under typings/". A directory that was there before may also hold a person's new file.
        let is_made = |it: &&Difference| it.old.is_none() && find(&it.path) == Some(Mention::AsWritten);
        let made = cases.iter().flat_map(|case| &case.directories).filter(is_made);
        let made = BTreeSet::from_iter(made.map(|directory| directory.path.clone()));
        for change in cases.iter().flat_map(|case| case.changes.iter().flatten()) {
            let path = self.top.real.join(&change.path);
            let paths = match find(&change.path) {
                _ if covering(&made, &change.path).is_some() => &mut outcome.named,
                Some(Mention::AsWritten) => &mut outcome.named,
                Some(Mention::InPassing) => &mut outcome.mentioned,
                None => continue,
            };
            if paths.len() < MENTIONED_FILES {
                paths.insert(path);
            }
        }
    }

    /// Also returns what they have added to the store.
    async fn shares(
        &self,
        comparer: &mut Comparer,
        case: &Case,
        calls: &[(&Call, Phase)],
        git_times: &[Timestamp],
    ) -> Result<(Vec<Share>, u64)> {
        if case.before.root == case.after.root {
            return Ok((Vec::new(), 0));
        }
        let whole = |owner, deletes| {
            Ok((Vec::from([split::share(owner, case.before.clone(), case.after.clone(), deletes)]), 0))
        };
        let Some(changes) = case.changes.as_ref().filter(|changes| !changes.is_empty()) else {
            // Ignored data has been given room, or has lost it.
            if case.changes.is_some() && case.has_only_ignored_spots {
                return whole(self.or_undo(Owner::Nobody), false);
            }
            let writers = calls
                .iter()
                .filter(|(call, then)| *then != Phase::Silent && call.start.reach != Reach::Nothing);
            let writers = Vec::from_iter(writers.map(|(call, _)| call.id));
            return whole(
                self.or_undo(if writers.is_empty() { Owner::Person } else { Owner::Uncertain(writers) }),
                false,
            );
        };
        let coverages = [comparer.coverage(&case.before).await?, comparer.coverage(&case.after).await?];
        let coverages = [&*coverages[0], &*coverages[1]];
        let described =
            change::describe(&comparer.packs, self.top, (changes, coverages), (case.until, git_times), calls)
                .await?;
        let (mut parts, owners) = (Parts::new(), self.owners(changes, &described, calls));
        for ((difference, change), owner) in changes.iter().zip(described).zip(owners) {
            let editor = calls.iter().find(|(call, _)| owner == Owner::Call(call.id));
            let edited =
                editor.and_then(|(call, _)| call.edited(&change.path)).filter(|it| it.result == change.to);
            if let Some((size, hash)) = edited.and_then(|edited| edited.over)
                && let Some(new) = &difference.new
            {
                let saved = Node::file(new.mode, size, hash);
                let others =
                    Vec::from_iter(calls.iter().copied().filter(|(call, _)| owner != Owner::Call(call.id)));
                // Its share must come before the edit's, and only an uncertain one does.
                let earlier = match evidence::owner(&others, &Change { to: Version::Content(hash), ..change })
                {
                    Owner::Call(id) => Owner::Uncertain(Vec::from([id])),
                    other => other,
                };
                parts.entry(earlier).or_default().push((difference.path.clone(), Some(saved)));
            }
            parts.entry(owner).or_default().push((difference.path.clone(), difference.new.clone()));
        }
        if parts.len() == 1
            && let Some((owner, part)) = parts.pop_first()
        {
            return whole(owner, split::deletes(&part));
        }
        let packs = comparer.packs.clone();
        let written = PackWriter::run(&packs, self.writing, async |writer| {
            split::split(writer, comparer, [&case.before, &case.after], parts, &case.directories).await
        });
        let written = written.await?;
        Ok((written.value, written.stored_bytes))
    }

    /// A database and its journals have one owner, since they are sound only together.
    fn owners(&self, differences: &[Difference], changes: &[Change], calls: &[(&Call, Phase)]) -> Vec<Owner> {
        let is_of_directory = |change: &Change| [change.from, change.to].contains(&Version::Directory);
        let owner = |difference: &Difference, change: &Change| match self.testimony {
            Testimony::Undone(paths) if paths.contains(&difference.path) || is_of_directory(change) => {
                Owner::Undo
            }
            _ => self.or_undo(evidence::owner(calls, change)),
        };
        let mut owners =
            Vec::from_iter(differences.iter().zip(changes).map(|(it, change)| owner(it, change)));
        share_among_links(changes, &mut owners);
        let mut databases = BTreeMap::<_, Vec<usize>>::new();
        for (at, difference) in
            differences.iter().enumerate().filter(|(at, _)| changes[*at].worth != Worth::Source)
        {
            if let Some(database) = database_of(&difference.path) {
                databases.entry(database).or_default().push(at);
            }
        }
        for (database, journals) in databases {
            let holds_transactions = |at: &&usize| {
                let Difference { path, new, .. } = &differences[**at];
                !is_shared_memory(path) && new.as_ref().is_some_and(|node| node.size > 0)
            };
            let shared = match (
                differences.binary_search_by(|it| it.path.cmp(&database)),
                journals.iter().find(holds_transactions),
            ) {
                (Ok(at), _) => owners[at].clone(),
                // A new journal is a change to the database beside it.
                (Err(_), Some(at)) => {
                    let change = Change {
                        path: self.top.real.join(&database),
                        from: Version::Unknown,
                        ..changes[*at]
                    };
                    owner(&differences[*at], &change)
                }
                (Err(_), None) if matches!(self.testimony, Testimony::Undone(_)) => continue,
                (Err(_), None) => Owner::Nobody,
            };
            for at in journals {
                owners[at] = shared.clone();
            }
        }
        owners
    }

    /// What nobody else accounts for while an undo writes is its own, such as a directory that it has emptied.
    fn or_undo(&self, owner: Owner) -> Owner {
        match (owner, self.testimony) {
            (Owner::Person | Owner::Nobody | Owner::Uncertain(_), Testimony::Undone(_)) => Owner::Undo,
            (owner, _) => owner,
        }
    }
}

/// Whoever has written a file has written it under each of its names.
fn share_among_links(changes: &[Change], owners: &mut [Owner]) {
    let file = |change: &Change| change.inode.zip(change.at).filter(|_| !change.is_new());
    let written = changes.iter().zip(&*owners).filter(|(_, owner)| matches!(owner, Owner::Call(_)));
    let written =
        BTreeMap::from_iter(written.filter_map(|(change, owner)| Some((file(change)?, owner.clone()))));
    for (change, owner) in changes.iter().zip(owners) {
        if let Some(writer) = file(change).and_then(|file| written.get(&file)) {
            *owner = writer.clone();
        }
    }
}

fn open_cases(record: &Record, intervals: Vec<Interval>) -> Vec<Case> {
    let ended = match record.log.last().map(|event| &event.what) {
        Some(What::Hook(_, Signal::ToolEnd(id, _))) => Some(*id),
        _ => None,
    };
    // What an undo has acted on stays as it was judged then.
    let undone = record.log.iter().rposition(|event| matches!(event.what, What::Undo { .. }));
    let mut cases = Vec::new();
    for (position, (event, Interval { before, since, calls })) in record.log.iter().zip(intervals).enumerate()
    {
        let (Some(before), Some(look)) = (before, &event.look) else { continue };
        let is_reopened = calls.iter().any(|(id, _)| Some(*id) == ended) && Some(position) > undone;
        let has_changed = before.root != look.checkpoint.root || !look.git.is_empty();
        if has_changed && (position + 1 == record.log.len() || is_reopened) {
            let (after, until) = (look.checkpoint.clone(), look.at);
            cases.push(Case {
                position,
                before,
                after,
                since,
                until,
                calls,
                git: look.git.clone(),
                has_only_ignored_spots: false,
                changes: None,
                directories: Vec::new(),
            });
        }
    }
    cases
}

impl Case {
    async fn examine(&mut self, comparer: &mut Comparer) -> Result<()> {
        if self.calls.is_empty() {
            return Ok(());
        }
        let Compared { differences, blind_spots } =
            comparer.compare(&self.before, &self.after, &Selection::default()).await?;
        let coverages = [comparer.coverage(&self.before).await?, comparer.coverage(&self.after).await?];
        self.has_only_ignored_spots =
            blind_spots.iter().all(|spot| coverages.iter().any(|it| it.is_ignored(spot)));
        let parents = BTreeSet::from_iter(differences.iter().map(|difference| difference.path.parent()));
        let mode =
            |node: &Option<Node>| node.as_ref().filter(|node| node.is_directory()).map(|node| node.mode);
        let mut changes = Vec::new();
        for difference in differences {
            let (old, new) = (mode(&difference.old), mode(&difference.new));
            let is_file = |node: &Option<Node>| node.is_some() && mode(node).is_none();
            if is_file(&difference.old) || is_file(&difference.new) {
                changes.push(difference);
            } else if old.is_some() != new.is_some() && parents.contains(&difference.path) {
                self.directories.push(difference);
            } else if old != new {
                changes.push(difference);
            }
        }
        self.changes = Some(changes);
        Ok(())
    }
}
