//! Which conversation is calling cairn. The hook before its tool, or its shell command, has told.

use alloc::{boxed::Box, string::String, vec::Vec};

use jiff::SignedDuration;

use super::{
    Result, TimelineFile,
    call::{Phase, Request},
};
use crate::{
    engine::{
        path::RelPath,
        task::{Authority, Context},
    },
    project::{OutsideGit, Scope, Worktree},
};

/// A call that is older has waited for permission, or has been refused.
const JUST_NOW: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

pub enum Caller {
    /// No hook has announced such a call.
    Unannounced,
    Agent {
        conversation: String,
        worktree: Box<Worktree>,
        has_waited: bool,
    },
    OneOfSeveral,
}

/// A call of cairn that a hook has announced, and that has not ended.
struct Announced {
    conversation: String,
    /// Of its worktree, unless that is where cairn runs.
    top: Option<RelPath>,
    age: SignedDuration,
}

impl Caller {
    /// Who is asking for an undo in the project that `own` is a worktree of.
    pub async fn of_undo(cx: &Context, own: &Worktree) -> Result<Self> {
        let is_command = cx.terms().authority == Authority::Person;
        Self::find(cx, own, if is_command { Request::UndoCommand } else { Request::UndoTool }).await
    }

    /// The worktree where the agent that calls any other tool works, if it may have left the server's `own`.
    pub async fn moved_from(cx: &Context, own: &Worktree) -> Result<Option<Worktree>> {
        if own.project.linked.is_empty() || cx.terms().authority == Authority::Person {
            return Ok(None);
        }
        Ok(if let Self::Agent { worktree, .. } = Self::find(cx, own, Request::OtherTool).await? {
            Some(*worktree)
        } else {
            None
        })
    }

    /// The same, from the server's own project.
    pub async fn moved(cx: &Context) -> Result<Option<Worktree>> {
        match &Scope::of_caller(cx).await?.home {
            Some(own) => Self::moved_from(cx, own).await,
            None => Ok(None),
        }
    }

    async fn find(cx: &Context, own: &Worktree, request: Request) -> Result<Self> {
        let mut calls = announced(cx, own, request).await?;
        let has_waited = calls.iter().all(|call| call.age > JUST_NOW);
        calls.retain(|call| has_waited || call.age <= JUST_NOW);
        let Some(Announced { conversation, top, .. }) = calls.pop() else { return Ok(Self::Unannounced) };
        if calls.iter().any(|other| other.conversation != conversation || other.top != top) {
            return Ok(Self::OneOfSeveral);
        }
        let worktree = match top {
            Some(top) => {
                Worktree::around(cx, &top, OutsideGit::Nearest).await?.filter(|it| it.id() == own.id())
            }
            None => Some(own.clone()),
        };
        Ok(worktree.map_or(Self::OneOfSeveral, |worktree| Self::Agent {
            conversation,
            worktree: Box::new(worktree),
            has_waited,
        }))
    }
}

async fn announced(cx: &Context, own: &Worktree, request: Request) -> Result<Vec<Announced>> {
    let (now, mut announced) = (cx.now().await?, Vec::new());
    for file in TimelineFile::current(cx, &own.project).await? {
        // A command has said where it is by running there.
        let is_own = file.worktree == own.name;
        if !is_own && request == Request::UndoCommand {
            continue;
        }
        let Ok(Some(timeline)) = file.read(cx).await else { continue };
        for call in timeline.calls {
            let age = now.duration_since(call.began_at);
            if call.phase == Phase::Running && call.start.request == Some(request) && age < LONGEST_WAIT {
                let top = (!is_own).then(|| timeline.top.path.clone());
                announced.push(Announced { conversation: call.conversation, top, age });
            }
        }
    }
    Ok(announced)
}
