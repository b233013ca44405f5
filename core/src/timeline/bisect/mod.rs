//! Finding the step after which a command fails.
//!
//! Both ends are tried first, to show that the place where it runs behaves as the project does. The step that is
//! found is then tried again, since a search ends somewhere even if the command fails at random.

mod copy;
mod search;
mod states;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use displaydoc::Display;
use serde::Serialize;

use self::{copy::ScratchCopy, search::Search, states::State};
use super::{
    Growth, Kind, Point, Result, TimelineError, by_hand,
    coverage::Coverage,
    present::Present,
    undo::{Status, TakeBack},
};
use crate::{
    content::{
        Pieces,
        digest::{Digester, render},
    },
    engine::{
        effect::{Exit, IoError, Program, Source, ask},
        hash::Hash,
        limits::DIGEST_BYTES,
        path::{RelPath, spell},
        task::Context,
    },
    project::Worktree,
    snapshot::{
        directory::{GITIGNORE, Located},
        tree::{Diff, Selection},
    },
    store::pack::Packs,
};

/// As in git.
const SKIPPING_STATUS: i32 = 125;
/// Beyond the logarithm of the steps. After both ends and the search, that leaves one or two for trying again.
const EXTRA_RUNS: usize = 4;

pub struct Bisection {
    pub worktree: Worktree,
    pub words: Vec<Vec<u8>>,
    /// Where it runs, from the worktree's top.
    pub directory: RelPath,
    pub good: Option<Point>,
    /// What kept runs of the command have shown, by the tree that each had.
    pub known: BTreeMap<Hash, Outcome>,
    pub site: Site,
    /// How often the two points around the step are tried again. By default, as far as [`EXTRA_RUNS`] allows.
    pub repeats: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    Copy,
    InPlace,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[displaydoc("passes")]
    Passes,
    #[displaydoc("fails")]
    Fails,
    #[displaydoc("is skipped")]
    Skipped,
}

impl Outcome {
    pub fn of(exit: Exit) -> Self {
        match exit {
            Exit::Status(0) => Self::Passes,
            Exit::Status(SKIPPING_STATUS) => Self::Skipped,
            _ => Self::Fails,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    Found {
        step: Point,
    },
    /// It is one of these, but all except the last were skipped.
    AmongSkipped {
        among: Vec<Point>,
    },
    /// It has both passed and failed there.
    Flaky {
        at: Point,
    },
    /// There it was to fail. `is_known` says that a kept run did.
    DoesNotFail {
        at: Point,
        is_known: bool,
    },
    /// There it was to pass.
    DoesNotPass {
        at: Point,
        is_known: bool,
    },
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub site: Site,
    /// How many steps lay between the two ends.
    pub steps: usize,
    pub runs: Vec<Trial>,
    /// Of the failure that the verdict is about.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub at: Point,
    pub outcome: Outcome,
    /// What it took to get there.
    pub move_microseconds: i64,
}

struct Runner<'a> {
    cx: &'a Context,
    request: &'a Bisection,
    top: Located,
    states: Vec<State>,
    /// Of the present.
    coverage: Coverage,
    /// `None` in place.
    copy: Option<ScratchCopy>,
    runs: Vec<Trial>,
    /// Of the last run at each point that did not pass.
    digests: BTreeMap<usize, String>,
}

impl Bisection {
    pub async fn run(self, cx: &Context) -> Result<(Finding, Growth)> {
        let (present, growth) = Present::catch_up(cx, &self.worktree).await?;
        let Present { timeline, packs, root, coverage } = Present::read(cx, &self.worktree).await?;
        let states = states::all(&timeline, &packs).await?;
        let good = match self.good {
            Some(point) => Some(states::find(&states, &timeline, &packs, point).await?),
            None => None,
        };
        drop(packs);
        let search = self.bounds(&states, good)?;
        let (top, steps) = (self.worktree.locate(cx).await?, search.bad - search.good);
        let copy = match self.site {
            Site::Copy => Some(ScratchCopy::new(cx, &top).await?),
            Site::InPlace => {
                let notice = format!(
                    "If this is killed, `cairn rewind {}` brings back the present.\n",
                    present.checkpoint
                );
                cx.emit(notice.into()).await?;
                None
            }
        };
        let mut runner = Runner {
            cx,
            request: &self,
            top,
            states,
            coverage,
            copy,
            runs: Vec::new(),
            digests: BTreeMap::new(),
        };
        let judged = runner.judge(search).await;
        let cx = &cx.shielded();
        cx.ask(ask::EndProcess {}).await?;
        match runner.copy.take() {
            Some(copy) => copy.remove().await,
            None => runner
                .rewind(cx, State { root, point: present.checkpoint })
                .await
                .map_err(|cause| TimelineError::NotBack(present.checkpoint, cause.to_string()))?,
        }
        let (verdict, at) = judged?;
        let digest = runner.digests.remove(&at).unwrap_or_default();
        Ok((Finding { verdict, site: self.site, steps, runs: runner.runs, digest }, growth))
    }

    /// The last point that is known to pass, and the first after it that is known to fail.
    fn bounds(&self, states: &[State], good: Option<usize>) -> Result<Search> {
        let (start, last) = (good.unwrap_or(0), states.len() - 1);
        if start == last {
            return Err(TimelineError::NothingSince(states[start].point));
        }
        let is_known = |at: &usize, outcome| self.known.get(&states[*at].root) == Some(&outcome);
        let good = (start..last)
            .rfind(|at| is_known(at, Outcome::Passes) && states[*at].root != states[last].root)
            .unwrap_or(start);
        let bad = (good + 1..last).find(|at| is_known(at, Outcome::Fails)).unwrap_or(last);
        Ok(Search { good, bad, skipped: BTreeSet::new() })
    }
}

impl Runner<'_> {
    /// With it comes the point that it is about.
    async fn judge(&mut self, mut search: Search) -> Result<(Verdict, usize)> {
        let most_runs = (search.bad - search.good).ilog2() as usize + EXTRA_RUNS;
        for (at, expected) in [(search.bad, Outcome::Fails), (search.good, Outcome::Passes)] {
            if self.try_at(at).await? != expected {
                let State { root, point } = self.states[at];
                let is_known = self.request.known.get(&root) == Some(&expected);
                return Ok(match expected {
                    _ if self.try_at(at).await? == expected => (Verdict::Flaky { at: point }, at),
                    Outcome::Fails => (Verdict::DoesNotFail { at: point, is_known }, at),
                    _ => (Verdict::DoesNotPass { at: point, is_known }, at),
                });
            }
        }
        while let Some(at) = search.next() {
            match self.try_at(at).await? {
                Outcome::Passes => search.good = at,
                Outcome::Fails => search.bad = at,
                Outcome::Skipped => _ = search.skipped.insert(at),
            }
        }
        let mut sides = [(search.bad, Outcome::Fails), (search.good, Outcome::Passes)];
        // A command that fails every other time is caught only by expecting one outcome twice in a row.
        let has_alternated = self.runs.windows(2).all(|pair| pair[0].outcome != pair[1].outcome);
        if has_alternated && self.runs.last().is_some_and(|run| run.outcome == Outcome::Passes) {
            sides.reverse();
        }
        let spare_runs = most_runs.saturating_sub(self.runs.len()).clamp(1, sides.len());
        for (at, expected) in sides
            .into_iter()
            .cycle()
            .take(self.request.repeats.map_or(spare_runs, |repeats| repeats * sides.len()))
        {
            if self.try_at(at).await? != expected {
                return Ok((Verdict::Flaky { at: self.states[at].point }, at));
            }
        }
        let mut steps =
            Vec::from_iter(self.states[search.good + 1..=search.bad].iter().map(|state| state.point));
        steps.dedup();
        Ok((
            if let [step] = steps[..] {
                Verdict::Found { step }
            } else {
                Verdict::AmongSkipped { among: steps }
            },
            search.bad,
        ))
    }

    /// What the present leaves out or ignores is not touched, and neither are the rules that make it so.
    async fn rewind(&self, cx: &Context, State { root, point }: State) -> Result<()> {
        let worktree = &self.request.worktree;
        by_hand(cx, worktree, Kind::Outside, "").await?;
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let now = timeline.and_then(|it| it.latest).ok_or(TimelineError::NoCheckpoints)?.root;
        let (mut diff, mut paths) =
            (Diff::new(&packs, Some(now), root, Selection::default(), u64::MAX), Selection::default());
        while let Some(difference) = diff.next().await? {
            let is_spared = |path: &RelPath| {
                path.name() == GITIGNORE
                    || self.coverage.is_ignored(path)
                    || self.coverage.blind_spot(path).is_some()
            };
            paths.0.extend(difference.in_files().map(|file| file.path).filter(|path| !is_spared(path)));
        }
        drop((diff, packs));
        if paths.0.is_empty() {
            return Ok(());
        }
        match TakeBack::rewind(worktree.clone(), point, paths, false).run(cx).await?.0.status {
            Status::Conflict | Status::DoneInPart => Err(TimelineError::NotRewound(point)),
            Status::Done | Status::Incomplete | Status::DryRun => Ok(()),
        }
    }

    async fn try_at(&mut self, at: usize) -> Result<Outcome> {
        let (cx, State { root, point }) = (self.cx, self.states[at]);
        let began = cx.now().await?;
        let top = match &mut self.copy {
            Some(copy) => {
                copy.move_to(root).await?;
                copy.link_dependencies(&self.top, &self.coverage).await?;
                copy.path()
            }
            None => self.rewind(cx, self.states[at]).await.map(|()| self.top.real.clone())?,
        };
        let move_microseconds = cx.now().await?.duration_since(began).as_micros() as i64;
        // Python takes a file for unchanged if it has the same size and the same second.
        let variables = Vec::from([("PYTHONDONTWRITEBYTECODE".into(), b"1".into())]);
        let program = Program {
            words: self.request.words.clone(),
            directory: top.join(&self.request.directory),
            variables,
        };
        let (outcome, digest) = match cx.ask(ask::Start { program }).await? {
            Ok(()) => self.listen().await?,
            // The script, or its directory, may be younger than this point.
            Err(IoError::NotFound) if !self.runs.is_empty() => {
                (Outcome::Skipped, "the command was not found there\n".into())
            }
            Err(error) => return Err(TimelineError::NotStarted(spell(&self.request.words[0]), error)),
        };
        if outcome != Outcome::Passes {
            self.digests.insert(at, digest.replace(&top.absolute(), &self.top.real.absolute()));
        }
        self.runs.push(Trial { at: point, outcome, move_microseconds });
        cx.emit(format!("{point} {outcome}\n").into()).await?;
        Ok(outcome)
    }

    async fn listen(&self) -> Result<(Outcome, String)> {
        let (mut pieces, mut digester) =
            (Pieces::from(self.cx, Source::Process), Digester::new(self.cx, None));
        while let Some(piece) = pieces.next().await? {
            digester.add(piece).await?;
        }
        let outcome = Outcome::of(self.cx.ask(ask::AwaitExit {}).await??);
        // A server that it has left running would serve this point's code to the next run.
        self.cx.ask(ask::EndProcess {}).await?;
        let room = if digester.is_text() { DIGEST_BYTES } else { 0 };
        Ok((outcome, render(&[(String::new(), digester.finish(DIGEST_BYTES).await?)], room).0))
    }
}
