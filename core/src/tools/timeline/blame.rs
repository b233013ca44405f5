use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};
use core::{
    num::NonZeroUsize,
    ops::{Not, Range},
};

use bytes::Bytes;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{
        detect::reads_as_text,
        text::{LineRange, trace},
    },
    engine::{
        effect::Kind as FileKind,
        hash::Hash,
        limits::TURN_FILE_BYTES,
        page::Page,
        path::{RelPath, covering},
        task::{Access, Authority, Context},
    },
    git::{self, Commit, GitError, Plumbing},
    project::{OutsideGit, Worktree},
    snapshot::{
        directory::{self, FileError},
        tree,
    },
    store::pack::Packs,
    timeline::{
        self, Client, Kind, Point, Timeline, TimelineError,
        authorship::{self, Origin},
        blame::{self, InGit, Unblamed},
        coverage::Coverage,
        journal::TurnText,
        listing,
    },
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, brief::excerpt},
    upkeep::due::after_checkpoint,
};

/// Find out why a line is there: which turn wrote each line of a file, and at which prompt. For one line
/// it also gives the agent's reply and the step. A line that is older than the timeline has git's commit.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimelineBlame {
    /// A file. It may end with `:12` or `:12-20`.
    pub path: String,
    /// Only this line, counted from 1.
    pub line: Option<NonZeroUsize>,
    /// With `line`, the last of a range.
    pub end_line: Option<NonZeroUsize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Blamed {
    pub path: RelPath,
    pub lines: Vec<BlamedLines>,
    /// Of the whole file.
    #[serde(skip)]
    pub line_count: usize,
    /// Those that the lines name.
    pub turns: Vec<BlamedTurn>,
    pub commits: Vec<Commit>,
    /// If one line was asked for, and an agent wrote it.
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// Consecutive lines with one origin. They have neither a turn nor a commit if no checkpoint saw who wrote them.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BlamedLines {
    pub line: usize,
    pub end_line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// Whether someone else may have written them during that turn.
    #[serde(skip_serializing_if = "Not::not")]
    pub uncertain: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Only for a person. A client's own rules say which files it may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BlamedTurn {
    pub turn: u64,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    pub label: String,
}

#[derive(Debug, Serialize)]
pub struct Reason {
    /// Without its commands.
    #[serde(flatten)]
    pub text: TurnText,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<BlamedStep>,
}

#[derive(Debug, Serialize)]
pub struct BlamedStep {
    pub step: Point,
    pub tool: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
}

impl Reply for Blamed {}

impl Tool for TimelineBlame {
    const NAME: &str = "timeline_blame";
    const HINTS: Hints = super::TimelineList::HINTS;
    const ACCESS: Access = super::TimelineList::ACCESS;
}

/// The file that is blamed.
struct Subject {
    worktree: Worktree,
    /// From the worktree's top.
    path: RelPath,
    text: Bytes,
}

impl Subject {
    /// `None` if nothing is there.
    async fn read(cx: &Context, spelling: &str) -> Result<Option<Self>, TimelineError> {
        let own = argument::workplace(cx, None).await;
        let inner = match &own {
            Ok(own) => own.inner_path(cx, spelling).await.ok().map(|path| own.top.path.join(&path)),
            Err(_) => None,
        };
        // A link, or a path outside the caller's own worktree, may lead to another.
        let real =
            match directory::resolve_path(cx, &inner.as_ref().map_or(spelling.into(), RelPath::absolute))
                .await
            {
                Ok(real) => real,
                Err(error) => inner.ok_or(error)?,
            };
        let worktree = match own.ok().filter(|own| real.starts_with(&own.top.path)) {
            Some(own) => own,
            None => Worktree::around(cx, &real.parent(), OutsideGit::NearestOrItself)
                .await?
                .ok_or_else(|| TimelineError::OutsideProject(spelling.into()))?,
        };
        let path = real.strip_prefix(&worktree.top.path).unwrap_or_default();
        let place = worktree.locate(cx).await?.place.join(&path);
        let unreadable = |error| FileError::Unusable(spelling.into(), error);
        let Some(stat) = cx.inspect(&place).await.map_err(unreadable)? else { return Ok(None) };
        let refusal = |why| TimelineError::NotBlamed(path.clone(), why);
        if stat.kind != FileKind::File {
            return Err(refusal(Unblamed::NoFile));
        }
        if stat.stamp.size > TURN_FILE_BYTES {
            return Err(refusal(Unblamed::TooLarge));
        }
        let text = cx.read(place.span(0, TURN_FILE_BYTES as usize)).await.map_err(unreadable)?.bytes;
        if !text.is_empty() && !reads_as_text(&text) {
            return Err(refusal(Unblamed::NotText));
        }
        Ok(Some(Self { worktree, path, text }))
    }

    /// The timeline, after a checkpoint if the last one has another version of the file.
    async fn timeline(&self, cx: &Context) -> Result<(Timeline, Packs), ToolError> {
        let (timeline, packs) = Packs::after(cx, listing::read(cx, &self.worktree)).await?;
        let Some(latest) = timeline.latest.as_ref().filter(|_| !cx.settings().read_only) else {
            return Ok((timeline, packs));
        };
        let known = tree::find(&packs, latest.root, &self.path).await.map_err(TimelineError::from)?;
        if known.is_some_and(|known| known.hash == Hash::of(&self.text)) {
            return Ok((timeline, packs));
        }
        drop(packs);
        // In a sandbox this fails, and the new lines are then nobody's.
        if let Ok(Some((_, growth))) = timeline::after_command(cx, &self.worktree).await {
            after_checkpoint(cx, growth).await;
        }
        Ok(Packs::after(cx, listing::read(cx, &self.worktree)).await?)
    }
}

impl TimelineBlame {
    /// With it come the first and the last line that are asked for. A file whose name ends like a line comes first.
    async fn subject(&self, cx: &Context) -> Result<(Subject, Option<(usize, usize)>), ToolError> {
        let (mut subject, mut file, mut lines) =
            (Subject::read(cx, &self.path).await?, self.path.as_str(), None);
        if subject.is_none()
            && let Some((name, LineRange { first, last })) = LineRange::split_off(&self.path)
        {
            (subject, file, lines) = (Subject::read(cx, name).await?, name, Some((first, last)));
        }
        if let Some(end) = self.end_line.or(self.line) {
            lines = Some((self.line.map_or(1, NonZeroUsize::get), end.get()));
        }
        if lines.is_some_and(|(first, last)| first == 0 || last < first) {
            return Err(ToolError::invalid_arguments(
                "lines count from 1, and a range ascends, as in FILE:12-20",
            ));
        }
        match subject {
            Some(subject) => Ok((subject, lines)),
            None => Err(directory::locate(cx, file)
                .await?
                .existing()
                .err()
                .unwrap_or(FileError::Malformed(file.into()))
                .into()),
        }
    }
}

impl Operation for TimelineBlame {
    type Output = Blamed;

    async fn run(self, cx: &Context) -> Result<Blamed, ToolError> {
        let (subject, asked) = self.subject(cx).await?;
        let (Subject { worktree, path, text }, top) = (&subject, &subject.worktree.top.path);
        let lines = trace::split(text);
        if asked.is_some_and(|(first, _)| first > lines.len().max(1)) {
            return Err(TimelineError::NotBlamed(path.clone(), Unblamed::TooShort(lines.len())).into());
        }
        let (first, last) = asked.unwrap_or((1, lines.len()));
        let first =
            argument::cursor(&self.cursor, |cursor| cursor.parse::<usize>().ok())?.unwrap_or(0).max(first);
        let range = first - 1..last.min(lines.len());

        let (timeline, packs) = subject.timeline(cx).await?;
        let repository = git::find_top(cx, &top.join(path).parent()).await.map_err(ToolError::io)?;
        let prefix = repository.as_ref().and_then(|(inner, ..)| inner.strip_prefix(top)).unwrap_or_default();
        match &timeline.latest {
            Some(latest) if prefix.is_empty() => {
                let coverage = Coverage::read(&packs, latest.coverage).await?;
                if coverage.is_ignored(path) || covering(&coverage.omitted, path).is_some() {
                    return Err(TimelineError::NotBlamed(path.clone(), Unblamed::Ignored).into());
                }
            }
            None if repository.is_none() && timeline.authorship.root.is_none() => {
                return Err(TimelineError::NoCheckpoints.into());
            }
            _ => {}
        }
        let origins = authorship::origins_of(&timeline, &packs, top, path, text.clone()).await?;
        let (mut commits, mut warning) = (BTreeMap::new(), None);
        if let Some((inner, _, checkout)) = &repository {
            let in_git = InGit { git: &Plumbing::new(cx, inner, checkout), prefix: &prefix, path, text };
            match in_git.commits(&origins, range.clone()).await {
                Ok(found) => commits = found,
                // Git's own words may name what a client is not granted.
                Err(GitError::Failed(_)) if cx.terms().authority == Authority::Client => {
                    warning = Some("the older lines have no commits, because `git blame` failed".into());
                }
                Err(error) => warning = Some(format!("the older lines have no commits, because {error}")),
            }
        }
        let shown = if cx.terms().authority == Authority::Person { &lines[..] } else { &[] };
        let mut blamed = Blamed {
            warning,
            ..Blamed::of(cx, &timeline, &packs, path, Lines { origins: &origins, commits, shown, range })
                .await?
        };
        if let (Some((first, last)), [turn]) = (asked, &blamed.turns[..])
            && first == last
            && turn.kind == Kind::Agent
        {
            blamed.reason = Some(Reason::of(&timeline, &packs, turn.turn, path, lines[first - 1]).await?);
        }
        drop(packs);
        if timeline.is_authorship_due(cx) && !cx.settings().read_only {
            if cx.tuning().has_upkeep {
                cx.request_upkeep();
            } else {
                let _ = authorship::update(cx, &worktree.timeline_file()).await;
            }
        }
        Ok(blamed)
    }
}

/// What is known of a file's lines, counted from 0.
struct Lines<'a> {
    origins: &'a [Arc<Origin>],
    commits: BTreeMap<usize, Commit>,
    /// Their text, unless that is left out.
    shown: &'a [&'a [u8]],
    /// Those that are asked for.
    range: Range<usize>,
}

impl Blamed {
    async fn of(
        cx: &Context,
        timeline: &Timeline,
        packs: &Packs,
        path: &RelPath,
        lines: Lines<'_>,
    ) -> Result<Self, ToolError> {
        let turn = |line: usize| match *lines.origins[line] {
            Origin::Turn { number, is_uncertain, .. } => Some((number, is_uncertain)),
            Origin::Git { .. } => None,
        };
        let commit = |line: usize| lines.commits.get(&line).map(|commit| &commit.commit);
        let numbers = lines.range.clone().filter_map(|line| Some(turn(line)?.0)).collect();
        let mut labels = timeline.labels(packs, numbers).await?;
        let mut blamed = Self {
            path: path.clone(),
            lines: Vec::new(),
            line_count: lines.origins.len(),
            turns: Vec::new(),
            commits: Vec::new(),
            reason: None,
            warning: None,
            next_cursor: None,
        };
        let (mut page, mut named) = (Page::new(cx), BTreeSet::new());
        for run in Vec::from_iter(lines.range.clone())
            .chunk_by(|a, b| (turn(*a), commit(*a)) == (turn(*b), commit(*b)))
        {
            let (first, is_first) =
                (run[0], named.insert((turn(run[0]).map(|(number, _)| number), commit(run[0]))));
            let text = run.iter().filter_map(|line| lines.shown.get(*line));
            let own = BlamedLines {
                line: first + 1,
                end_line: first + run.len(),
                turn: turn(first).map(|(number, _)| number),
                uncertain: turn(first).is_some_and(|(_, is_uncertain)| is_uncertain),
                commit: commit(first).cloned(),
                text: text
                    .map(|line| String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']).into())
                    .collect(),
            };
            let new_turn = match *lines.origins[first] {
                Origin::Turn { number, second, kind, client, .. } if is_first => {
                    let (at, label) = (
                        Timestamp::from_second(second).unwrap_or_default(),
                        labels.remove(&number).unwrap_or_default(),
                    );
                    Some(BlamedTurn { turn: number, kind, client, at, label })
                }
                _ => None,
            };
            let new_commit = lines.commits.get(&first).filter(|_| is_first);
            if !page.admits(&(&own, &new_turn, new_commit)) {
                blamed.next_cursor = Some(own.line.to_string());
                break;
            }
            blamed.lines.push(own);
            blamed.turns.extend(new_turn);
            blamed.commits.extend(new_commit.cloned());
        }
        Ok(blamed)
    }
}

impl Reason {
    async fn of(
        timeline: &Timeline,
        packs: &Packs,
        turn: u64,
        path: &RelPath,
        line: &[u8],
    ) -> Result<Self, ToolError> {
        let answers =
            timeline.look_up(packs, [turn].into(), |turn| turn.answers).await?.remove(&turn).flatten();
        let text = timeline.journal.open(packs).await?.text_with_answered(turn, answers).await?;
        let room = Page::new(&packs.cx).share(3).room();
        let text = TurnText {
            prompt: excerpt(&text.prompt, room),
            reply: excerpt(&text.reply, room),
            commands: Vec::new(),
            ..text
        };
        let step = blame::step_of(timeline, packs, turn, path, line).await?;
        let step = step.map(|step| BlamedStep {
            step: Point::Step(turn, step.number),
            tool: step.tool,
            command: step.command,
        });
        Ok(Self { text, step })
    }
}
