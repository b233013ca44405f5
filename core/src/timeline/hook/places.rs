//! Which worktrees a hook is about, and whether checkpoints are turned on there.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Hook, News, Report, recording::Role, targets::Targets};
use crate::{
    engine::{effect::IoResult, path::RelPath, task::Context},
    project::{Client, OutsideGit, Project, Switch, Worktree},
    store::layout,
    timeline::{Result, TimelineError, conversation::State},
};

/// The paths of one call are looked up in at most so many directories.
const LOOKED_UP: usize = 8;

/// Where a hook takes checkpoints. That depends on how it was registered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// In the projects that have a timeline.
    Projects,
    /// In those, and in every git repository.
    Repositories,
    /// Wherever it is called.
    #[default]
    Anywhere,
}

impl Extent {
    async fn covers(self, cx: &Context, worktree: &Worktree, client: Option<Client>) -> Result<bool> {
        Ok(match self {
            _ if switch(&worktree.project, client) == Some(Switch::Off) => false,
            Self::Anywhere => true,
            Self::Repositories if worktree.top.is_git => true,
            _ => worktree.id().is_some() && is_on(cx, &worktree.project, client).await?,
        })
    }
}

fn switch(project: &Project, client: Option<Client>) -> Option<Switch> {
    project.hooks.get(&client?).copied()
}

/// A project that has a timeline is on, also one that has it in a store of its own, until `init` turns it off.
pub async fn is_on(cx: &Context, project: &Project, client: Option<Client>) -> IoResult<bool> {
    match switch(project, client) {
        Some(switch) => Ok(switch == Switch::On),
        None => Ok(project.store.is_some() || !cx.names(&layout::timelines(project.id)).await?.is_empty()),
    }
}

impl Hook {
    /// The worktrees where the agent works, if they get checkpoints. Cursor may have several open. An agent that works
    /// in none may still write in some.
    pub(crate) async fn workplaces(&self, cx: &Context, report: &Report) -> Result<Vec<(Worktree, Role)>> {
        let directories = match report.directories.as_slice() {
            [] => core::slice::from_ref(&self.working_directory),
            named => named,
        };
        let mut worktrees = Vec::<(Worktree, Role)>::new();
        for directory in directories {
            match self.workplace(cx, directory, report).await {
                Ok(Some(found)) if worktrees.iter().all(|(known, _)| known.top != found.0.top) => {
                    worktrees.push(found)
                }
                Err(error) if worktrees.is_empty() && directories.last() == Some(directory) => {
                    return Err(error);
                }
                Ok(_) | Err(_) => {}
            }
        }
        if worktrees.is_empty() {
            let mut visited = Targets::of(cx, report.tool()).await.visited(cx).await;
            visited.retain(|directory| !directories.contains(&directory.absolute()));
            let others = self.others(cx, None, visited, report.speaker.client).await;
            worktrees.extend(others.into_iter().map(|other| (other, Role::OtherProject)));
        }
        Ok(worktrees)
    }

    /// The first of them, unless it is another project's than the agent's.
    pub(crate) async fn own_workplace(&self, cx: &Context, report: &Report) -> Option<Worktree> {
        let (worktree, role) = self.workplaces(cx, report).await.ok()?.into_iter().next()?;
        (role == Role::Workplace).then_some(worktree)
    }

    async fn workplace(
        &self,
        cx: &Context,
        directory: &str,
        report: &Report,
    ) -> Result<Option<(Worktree, Role)>> {
        let current = match Worktree::of_argument(cx, directory, OutsideGit::NearestOrItself).await {
            Err(TimelineError::TooWide) => None,
            current => Some(current?),
        };
        let mut start = self.starting_place(cx, report).await;
        let is_foreign = |worktree: &Worktree, start: &Option<Worktree>| {
            start.as_ref().is_some_and(|start| start.top.is_git && start.id() != worktree.id())
        };
        // An agent that has moved to a worktree of its project works there. Anywhere else it may be merely looking around.
        if current.as_ref().is_some_and(|current| current.is_linked() && !is_foreign(current, &start)) {
            start = None;
        }
        for worktree in start.clone().into_iter().chain(current) {
            let role = if is_foreign(&worktree, &start) { Role::OtherProject } else { Role::Workplace };
            let worktree = heir_if_made_by_turn(cx, worktree, report).await;
            if self.extent.covers(cx, &worktree, report.speaker.client).await? {
                return Ok(Some((worktree, role)));
            }
        }
        Ok(None)
    }

    /// Where Claude Code was started.
    pub(super) async fn starting_place(&self, cx: &Context, report: &Report) -> Option<Worktree> {
        let project =
            self.project_directory.as_ref().filter(|_| report.speaker.client == Some(Client::Claude))?;
        Worktree::of_argument(cx, project, OutsideGit::NearestOrItself).await.ok()
    }

    /// The worktrees other than `own` that hold one of these directories, and get checkpoints in this store.
    pub(super) async fn others(
        &self,
        cx: &Context,
        own: Option<&Worktree>,
        directories: BTreeSet<RelPath>,
        client: Option<Client>,
    ) -> Vec<Worktree> {
        let (mut others, own_top) = (Vec::<Worktree>::new(), own.map(|own| &own.top.path));
        for directory in directories.iter().filter(|directory| Some(*directory) != own_top).take(LOOKED_UP) {
            let Ok(Some(other)) = Worktree::around(cx, directory, OutsideGit::Nearest).await else {
                continue;
            };
            // A submodule's files are in the checkpoints of the repository around it, so it needs no timeline.
            let is_inside = own_top.is_some_and(|top| other.top.path.starts_with(top)) && !other.is_linked();
            // Nor does a hook that is registered for one project start timelines in others.
            let extent =
                if is_inside || self.extent == Extent::Anywhere { Extent::Projects } else { self.extent };
            let is_known =
                Some(&other.top.path) == own_top || others.iter().any(|known| known.top == other.top);
            if !is_known
                && own.or(others.first()).is_none_or(|first| other.project.store == first.project.store)
                && extent.covers(cx, &other, client).await.unwrap_or(false)
            {
                others.push(other);
            }
        }
        others
    }
}

/// A turn that has put another repository in its project's place must still be one that can be undone. So must the
/// turns of a conversation that goes on in a plain directory there.
async fn heir_if_made_by_turn(cx: &Context, worktree: Worktree, report: &Report) -> Worktree {
    let Some(heir) = worktree.as_heir() else { return worktree };
    let timeline = heir.timeline(cx).await.ok().flatten();
    let known = timeline.as_ref().and_then(|timeline| timeline.conversation_of(&report.speaker));
    let is_in_turn = (report.tool().is_some() || matches!(report.news, News::TurnEnd(_)))
        && known.is_some_and(|it| it.state != State::Idle);
    if is_in_turn || known.is_some() && !worktree.top.is_git { heir } else { worktree }
}
