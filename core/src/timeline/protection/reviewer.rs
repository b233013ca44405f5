//! Telling the newest event of a log what its calls have done to the files that no checkpoint holds.

use alloc::vec::Vec;

use super::{Aftermath, Author, Outgrown, Protection, ProtectionId, areas::Area};
use crate::{
    engine::{effect::Stat, limits::PROTECTED_FILES, path::RelPath, task::Context},
    store::{Writing, pack::Packs},
    timeline::{
        Checkpoint, Result, TimelineFile,
        call::{Call, Phase, Reach},
        error::unless_damaged,
        history::Interval,
        log::{Event, Owner, Record, What},
        model::SideEffect,
        whose::evidence,
    },
};

pub struct Reviewer<'a> {
    pub cx: &'a Context,
    pub writing: &'a Writing,
    pub file: &'a TimelineFile,
    pub top: &'a RelPath,
}

impl Reviewer<'_> {
    /// It looks at the calls that the event has moved on, and for a person's command at all that are open.
    pub async fn review(&self, record: &mut Record) -> Result<()> {
        let (timeline, mut intervals) = record.derive();
        let Some((Event { what, look: Some(look), .. }, interval)) =
            record.log.last_mut().zip(intervals.pop())
        else {
            return Ok(());
        };
        let mut writer = None;
        for (id, then) in &interval.calls {
            let Some(call) = timeline.calls.iter().find(|call| call.id == *id) else { continue };
            if call.phase != *then || matches!(what, What::Command { .. }) {
                let effect = self.protected(call, *then, &look.checkpoint).await?;
                look.protected.extend(effect.map(|effect| (Owner::Call(call.id), effect)));
            }
            if *then == Phase::Running && call.start.reach != Reach::Nothing {
                writer = Some(call);
            }
        }
        if let Some(call) = writer.filter(|_| !matches!(what, What::Undo { .. })) {
            let effect = unless_damaged(self.outgrown(call, &interval, &look.checkpoint).await)?;
            look.protected.extend(effect.map(|effect| (Owner::Call(call.id), effect)));
        }
        Ok(())
    }

    async fn protected(&self, call: &Call, then: Phase, now: &Checkpoint) -> Result<Option<SideEffect>> {
        let Some(id) = call.start.protection.clone() else { return Ok(None) };
        let mut aftermath = Aftermath::default();
        if call.from.coverage != now.coverage && then == Phase::Running {
            let found = Aftermath::of(&Packs::open(self.cx).await?, self.top, call, now).await;
            aftermath = unless_damaged(found.map(Some))?.unwrap_or_default();
        }
        let protection = Protection::new(self.cx, self.file.project, id);
        Ok(protection.review(self.writing, self.top, call, aftermath).await?)
    }

    async fn outgrown(
        &self,
        call: &Call,
        interval: &Interval,
        now: &Checkpoint,
    ) -> Result<Option<SideEffect>> {
        let Some(before) = interval.before.as_ref().filter(|before| before.coverage != now.coverage) else {
            return Ok(None);
        };
        let (packs, start) = (Packs::open(self.cx).await?, &call.start);
        let Some(outgrown) = Outgrown::between(&packs, self.top, [before, now]).await? else {
            return Ok(None);
        };
        let mut named = Vec::new();
        for target in start.targets.iter().filter(|target| target.act.writes() && target.path != *self.top) {
            let inventory = Area::of(target).list(self.cx, self.top, (u64::MAX - 1, PROTECTED_FILES)).await?;
            named.extend(inventory.unwrap_or_default().entries.into_iter().map(|found| found.path));
        }
        let is_brief = call.outcome.as_ref().is_some_and(|outcome| evidence::is_brief(call, outcome));
        let author = |path: &RelPath, stat: Option<&Stat>| match start.reach {
            _ if start.targets.iter().any(|target| target.act.is_named() && target.covers(path)) => {
                Author::Tool
            }
            // To bring back a deleted file destroys nothing.
            Reach::Anything if is_brief || stat.is_none() => Author::Tool,
            Reach::Anything => Author::Uncertain,
            _ => Author::Person,
        };
        let id = ProtectionId::new(self.cx.now().await?, &self.file.worktree, &self.cx.random_name());
        let protection = Protection::new(self.cx, self.file.project, id);
        outgrown.protect((&protection, self.writing), interval.since, named, author).await
    }
}
