//! The things that a search covers, each as the owner of some documents.

use alloc::{collections::BTreeMap, format, rc::Rc, string::String, vec::Vec};
use core::cmp::Reverse;

use jiff::Timestamp;

use super::{Filter, Result, SearchError, turns};
use crate::{
    engine::{hash::Hash, limits::SEARCHED_BLOBS, path::RelPath, task::Context},
    kept::{Kept, KeptKind, KeptList, What},
    notes,
    project::{ProjectId, Scope},
    runs::Run,
    timeline::Turn,
};

pub struct Owner {
    pub kept: Kept,
    /// Whether it is of the caller's own project, or for a turn of its own worktree.
    pub is_own: bool,
    /// That of a run's output.
    pub size: Option<u64>,
}

impl Owner {
    pub async fn new(cx: &Context, scope: &Scope, kept: Kept) -> Result<Rc<Self>> {
        let size = match &kept.what {
            What::Run { run: Run { ending: Some(ending), .. }, .. } => Some(ending.printed_bytes),
            What::Run { file, .. } => Some(file.output(cx).await?.length),
            _ => None,
        };
        let is_own = match (&scope.home, &kept.what) {
            (Some(home), What::Turn(_, _)) => kept.top.as_ref() == Some(&home.top),
            (Some(home), _) => home.id() == Some(kept.project),
            (None, _) => {
                kept.project.is_shared()
                    && scope.directory.as_ref().is_some_and(|here| is_within(&kept, here))
            }
        };
        Ok(Rc::new(Self { kept, is_own, size }))
    }

    /// A stash that was indexed on request is always searched whole, however long that takes.
    pub fn is_promised(&self) -> bool {
        self.kept.stash().is_some_and(|record| record.is_indexed())
    }

    pub fn name(&self) -> String {
        match &self.kept.what {
            What::Stash(record) => record.id.shortened().into(),
            What::Run { .. } | What::Checkpoint { .. } => self.kept.id(),
            What::Blob { hash, .. } => format!("blob {hash:.10}"),
            What::Note { name, .. } => format!("note {name:.60}"),
            What::Turn(turn, _) => format!("turn {}", turn.number),
        }
    }

    /// Words that find all of it.
    pub fn title(&self) -> &str {
        match &self.kept.what {
            What::Run { run, .. } => &run.command,
            What::Note { name, .. } => notes::without_suffix(name).unwrap_or(name),
            What::Stash(_) | What::Blob { .. } | What::Turn(_, _) | What::Checkpoint { .. } => "",
        }
    }

    /// It changes whenever the content does.
    pub fn version(&self) -> Hash {
        let text = match &self.kept.what {
            What::Blob { hash, .. } => return *hash,
            What::Stash(record) => format!("{} {} {}", record.id, record.root, record.is_indexed()),
            What::Run { file, .. } => format!("{} {}", file.id(), self.size.unwrap_or(0)),
            What::Note { name, snapshot } => format!("{name} {snapshot}"),
            What::Checkpoint { point, checkpoint, .. } => {
                format!("{point} {} {}", checkpoint.root, checkpoint.coverage)
            }
            What::Turn(Turn { stretches, label, number, until, .. }, timeline) => {
                let is_open = timeline.conversations.iter().any(|it| it.turn == Some(*number));
                let said = if is_open { timeline.journal.waiting_entries(*number) } else { 0 };
                let ends = stretches.iter().flat_map(|stretch| [&stretch.before, &stretch.after]);
                let ends = ends.map(|end| format!("{}{}", end.root, end.coverage));
                format!("{} {number} {label} {until} {said} {}", turns::EDITION, String::from_iter(ends))
            }
        };
        Hash::of(text.as_bytes())
    }
}

/// Whether it was made in, or of, something at or below `directory`.
fn is_within(kept: &Kept, directory: &RelPath) -> bool {
    let ran_in = kept.stash().into_iter().flat_map(|record| &record.source).flat_map(|source| &source.ran_in);
    ran_in.chain(&kept.top).any(|top| top.path.starts_with(directory))
}

/// Each project has its own index, and so is searched by itself.
#[derive(Default)]
pub struct Owners {
    /// The caller's own come first, and then the newest.
    pub by_project: Vec<(ProjectId, Vec<Rc<Owner>>)>,
    /// Why some could not be listed.
    pub failure: Option<SearchError>,
}

impl Owners {
    pub async fn sought(cx: &Context, filter: Filter) -> Result<Self> {
        let (caller, now) = (Scope::of_caller(cx).await?, cx.now().await?);
        if let Some(only) = filter.only {
            let kind = if only.run().is_some() { KeptKind::Run } else { KeptKind::Stash };
            let is_sought = filter.kinds.contains(&kind) && filter.made.contains(&only.at);
            return Self::of(
                cx,
                &caller,
                KeptList { kept: Vec::from_iter(is_sought.then_some(only)), failure: None },
            )
            .await;
        }
        let scope = match &filter.project {
            Some(directory) => Rc::new(Scope::of_directory(cx, directory).await?),
            None => caller.clone(),
        };
        let most_blobs = if filter.kinds == [KeptKind::Blob] { usize::MAX } else { SEARCHED_BLOBS };
        let mut listing = KeptList::of(cx, &scope, &filter.kinds, filter.made.start, most_blobs).await?;
        listing.kept.retain(|kept| {
            let is_hidden =
                kept.stash().is_some_and(|record| record.is_expired(now) || record.may_hold_ignored());
            // The shared part has things from everywhere.
            let is_elsewhere = kept.project.is_shared()
                && filter.project.as_ref().is_some_and(|directory| !is_within(kept, directory));
            filter.made.contains(&kept.at) && !is_hidden && !is_elsewhere
        });
        Self::of(cx, &caller, listing).await
    }

    /// All that any search may index.
    pub async fn of_store(cx: &Context) -> Result<Self> {
        let scope = Scope::of_store(cx).await?;
        Self::of(cx, &scope, KeptList::of(cx, &scope, &KeptKind::ALL, Timestamp::MIN, usize::MAX).await?)
            .await
    }

    async fn of(cx: &Context, scope: &Scope, KeptList { kept, failure }: KeptList) -> Result<Self> {
        let mut by_project = BTreeMap::<_, Vec<_>>::new();
        for kept in kept {
            by_project.entry(kept.project).or_default().push(Owner::new(cx, scope, kept).await?);
        }
        let rank = |owner: &Rc<Owner>| Reverse((owner.is_own, owner.kept.at));
        let mut by_project = Vec::from_iter(by_project);
        for (_, owners) in &mut by_project {
            owners.sort_by_key(rank);
        }
        by_project.sort_by_key(|(_, owners)| owners.first().map(rank));
        Ok(Self { by_project, failure: failure.map(Into::into) })
    }
}
