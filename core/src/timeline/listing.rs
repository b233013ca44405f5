//! A timeline as people and models read it.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};
use core::ops::{Not, RangeInclusive};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Client, Flaw, Gap, Kind, Point, Result, Timeline, TimelineError, Turn, TurnRange, attempts,
    changes::{Comparer, PathChange, by_path},
    counts::{Counter, Counts, Lines},
    model::{Step, Stretch, describe_protected, has_changed_git},
    paged::NewestFirst,
};
use crate::{
    engine::{task::Context, time::whole_seconds},
    project::Worktree,
    snapshot::{directory::Skipped, tree::Selection},
    store::pack::Packs,
};

const CONVERSATION_LETTERS: usize = 4;

/// The turns, newest first, and whether each has been taken back.
pub struct Turns {
    turns: NewestFirst<Turn>,
    taken_back: Vec<RangeInclusive<u64>>,
}

impl Turns {
    pub fn of(timeline: &Timeline, packs: &Packs) -> Self {
        Self { turns: timeline.turns.newest_first(packs), taken_back: Vec::new() }
    }

    pub async fn next(&mut self) -> Result<Option<(Turn, bool)>> {
        let Some(turn) = self.turns.next().await? else { return Ok(None) };
        self.taken_back.retain(|turns| *turns.start() <= turn.number);
        let is_undone = self.taken_back.iter().any(|turns| turns.contains(&turn.number));
        // An undo that has been taken back itself no longer counts.
        if !is_undone {
            self.taken_back.extend(turn.reversal.as_ref().and_then(|reversal| reversal.turns.clone()));
        }
        Ok(Some((turn, is_undone)))
    }
}

/// Each stretch that changes files, with its turn, in the order in which they happened.
pub fn in_order(turns: &[Turn]) -> Vec<(&Turn, &Stretch)> {
    let stretches = turns.iter().flat_map(|turn| turn.stretches.iter().map(move |stretch| (turn, stretch)));
    let mut all = Vec::from_iter(stretches.filter(|(_, stretch)| !stretch.is_empty()));
    all.sort_by_key(|(turn, stretch)| (stretch.position.map(|position| position.end), turn.number));
    // An uncertain change is in the turn of each who may have made it.
    all.dedup_by_key(|(_, stretch)| (stretch.before.root, stretch.after.root));
    all
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Summary {
    pub changes: Vec<PathChange>,
    /// A reply may have room for only some of the changes.
    pub files: usize,
    /// `None` if there was too much to count.
    #[serde(flatten)]
    pub lines: Option<Lines>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListedTurn {
    pub turn: u64,
    pub kind: Kind,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    /// A few letters that tell it from the client's other conversations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    pub label: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub steps: u64,
    pub undone: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub running: bool,
    /// How many of its files may have been changed by someone else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncertain: Option<usize>,
    /// How many files it made and deleted again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passing: Option<usize>,
    /// Whether it changed git's refs, index or settings.
    #[serde(skip_serializing_if = "Not::not")]
    pub changed_git: bool,
    /// The first of the files that it changed outside the checkpoints, and whether there are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected: Option<String>,
    /// Whether it wrote something that cairn could not keep, or did something else that no undo takes back.
    #[serde(skip_serializing_if = "Not::not")]
    pub wrote_unseen: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub overlapping: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Flaw>,
    /// Those that are still kept, if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub step_list: Vec<ListedStep>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListedStep {
    pub step: Point,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    /// With the parts of a second.
    #[serde(skip)]
    pub exactly_at: Timestamp,
    pub tool: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,

    #[serde(flatten)]
    pub summary: Summary,
}

/// The oldest checkpoint, which is no change.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct First {
    pub turn: u64,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    pub label: String,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Overview {
    pub turns: Vec<ListedTurn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first: Option<First>,
    /// Newest first, as far back as the turns go.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// What the latest checkpoint lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    #[serde(skip)]
    pub has_more: bool,
    #[serde(skip)]
    pub has_checkpoints: bool,
    /// Those whose hooks have ever been called.
    #[serde(skip)]
    pub clients: BTreeSet<Client>,
    #[serde(skip)]
    pub spared_bytes: i64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged)]
pub enum Author {
    Agent(Client),
    Other(Kind),
}

impl Author {
    fn made(self, turn: &Turn) -> bool {
        match self {
            Self::Agent(client) => turn.client == Some(client),
            Self::Other(kind) => turn.kind == kind,
        }
    }
}

/// Which turns are meant, whatever they have changed.
#[derive(Default)]
pub struct Choice {
    pub author: Option<Author>,
    pub range: Option<TurnRange>,
    pub since: Option<Timestamp>,
    pub conversation: Option<String>,
}

impl Choice {
    fn holds(&self, turn: &Turn) -> bool {
        self.author.is_none_or(|author| author.made(turn))
            && self.range.as_ref().is_none_or(|range| range.0.contains(&turn.number))
            && self.since.is_none_or(|since| turn.until >= since)
            && self.conversation.as_ref().is_none_or(|id| turn.is_of(id))
    }

    pub fn is_narrow(&self) -> bool {
        self.range.is_some() || self.since.is_some() || self.conversation.is_some()
    }
}

fn letters_of(conversation: &str) -> String {
    format!("{:.CONVERSATION_LETTERS$}", attempts::mark_of(conversation))
}

/// The conversation with these letters, as in `claude/4k2p`, or else that of the turn with this number.
pub async fn conversation_named(timeline: &Timeline, packs: &Packs, name: &str) -> Result<String> {
    let own = name.trim().rsplit('/').next().unwrap_or_default().to_lowercase();
    let (mut turns, mut by_number) = (timeline.turns.newest_first(packs), None);
    while let Some(turn) = turns.next().await? {
        match turn.conversation.filter(|_| turn.kind == Kind::Agent) {
            Some(id) if letters_of(&id) == own || id == name => return Ok(id),
            Some(id) if own.parse().is_ok_and(|point: Point| point.turn() == turn.number) => {
                by_number = Some(id)
            }
            _ => {}
        }
    }
    by_number.ok_or_else(|| TimelineError::NoSuchConversation(name.into()))
}

pub struct Filter {
    pub choice: Choice,
    /// Only the turns that changed something here.
    pub paths: Selection,
    /// Or whose paths have these letters in them. They are in lower case.
    pub part: Option<String>,
    /// Only those with a lower number.
    pub below: Option<u64>,
    pub most: usize,
    pub lists_steps: bool,
    pub detail: Detail,
}

/// How much is told of each turn's change.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    /// The number of its files, for which none is read.
    Files,
    /// And of its lines.
    Lines,
    #[default]
    Paths,
}

/// The timeline, with the gaps of the hooks that it does not know of yet.
pub async fn read(cx: &Context, worktree: &Worktree) -> Result<Timeline> {
    let mut timeline = match worktree.timeline(cx).await? {
        Some(timeline) => timeline,
        None => Timeline::new(worktree.top.clone(), Timestamp::UNIX_EPOCH),
    };
    for attempt in attempts::of(cx, &worktree.top.path).await? {
        timeline.add_gap(attempt.gap());
    }
    Ok(timeline)
}

pub async fn overview(cx: &Context, worktree: &Worktree, filter: &Filter) -> Result<Overview> {
    let (timeline, packs) = Packs::after(cx, read(cx, worktree)).await?;
    let (mut turns, mut comparer) = (Turns::of(&timeline, &packs), Comparer::new(packs));
    let (now, mut counter) = (cx.now().await?, Counter::default());
    let mut overview = Overview {
        has_checkpoints: timeline.latest.is_some(),
        clients: timeline.clients.clone(),
        spared_bytes: timeline.spared_bytes,
        ..Overview::default()
    };
    let mut paths = filter.paths.clone();
    while let Some((turn, is_undone)) = turns.next().await? {
        let is_about = is_about(&mut comparer, &turn, &mut paths).await?
            || has_part(&mut comparer, &turn, filter.part.as_deref()).await?;
        if !filter.choice.holds(&turn) || filter.below.is_some_and(|below| turn.number >= below) {
            continue;
        }
        if turn.is_first {
            overview.first = Some(First { turn: turn.number, at: whole_seconds(turn.at), label: turn.label });
        } else if turn.is_idle() && turn.flaws.is_empty() {
            continue;
        } else if overview.turns.len() == filter.most {
            overview.has_more = true;
            break;
        } else if is_about {
            let running = timeline.is_running(turn.number, now) && !is_undone;
            let listed = ListedTurn {
                running,
                ..describe(&mut comparer, &mut counter, turn, is_undone, filter.detail).await?
            };
            if listed.summary.files > 0
                || listed.passing.is_some()
                || listed.changed_git
                || listed.protected.is_some()
                || listed.wrote_unseen
                || !listed.gaps.is_empty()
            {
                overview.turns.push(listed);
            }
        }
    }
    if filter.lists_steps {
        add_steps(&mut comparer, &mut counter, &timeline, &mut overview.turns).await?;
    }
    counter.store(cx).await;
    if let Some(latest) = &timeline.latest {
        overview.skipped = comparer.coverage(latest).await?.list_skipped();
    }
    let since = overview.turns.last().filter(|_| overview.has_more).map(|turn| turn.at);
    let gaps = timeline.gaps.into_iter().rev().filter(|gap| Some(gap.at) >= since);
    overview.gaps = gaps.map(|gap| Gap { at: whole_seconds(gap.at), ..gap }).collect();
    Ok(overview)
}

/// It adds the name that a file had before this turn to `paths`.
async fn is_about(comparer: &mut Comparer, turn: &Turn, paths: &mut Selection) -> Result<bool> {
    if paths.is_everything() {
        return Ok(true);
    }
    let differences = comparer.differences(&turn.stretches, paths).await?;
    if differences.iter().any(|file| file.old.is_none() && paths.0.contains(&file.path)) {
        for file in comparer.files(&turn.stretches).await?.files {
            let [from, to] = file.paths();
            if paths.0.contains(to) && !paths.holds(from) {
                paths.0.push(from.clone());
            }
        }
    }
    Ok(!differences.is_empty()
        || comparer.passing(&turn.stretches).await?.iter().any(|file| paths.holds(&file.path)))
}

async fn has_part(comparer: &mut Comparer, turn: &Turn, part: Option<&str>) -> Result<bool> {
    let Some(part) = part else { return Ok(false) };
    let files = comparer.differences(&turn.stretches, &Selection::default()).await?;
    Ok(files.iter().any(|file| format!("{}", file.path).to_lowercase().contains(part)))
}

/// The cache may spare it from reading any of the turn.
async fn count(
    comparer: &mut Comparer,
    counter: &mut Counter,
    turn: &Turn,
    detail: Detail,
) -> Result<(Counts, Vec<PathChange>)> {
    let known = counter.recall(&comparer.packs.cx, turn).await?;
    match (known, detail) {
        (Some(counts), Detail::Files) => return Ok((Counts { lines: None, ..counts }, Vec::new())),
        (Some(counts), Detail::Lines) => return Ok((counts, Vec::new())),
        _ => {}
    }
    let files = comparer.files(&turn.stretches).await?.files;
    let counts = match known {
        Some(counts) => counts,
        None if detail == Detail::Files => Counts::of_files(comparer, &turn.stretches, &files).await?,
        None => counter.count(comparer, &turn.stretches, &files, turn.found_files).await?,
    };
    Ok((counts, if detail == Detail::Paths { by_path(&files) } else { Vec::new() }))
}

async fn describe(
    comparer: &mut Comparer,
    counter: &mut Counter,
    turn: Turn,
    undone: bool,
    detail: Detail,
) -> Result<ListedTurn> {
    let (Counts { files, lines, uncertain, passing }, changes) =
        count(comparer, counter, &turn, detail).await?;
    let if_any = |count: usize| (count > 0).then_some(count);
    let wrote_unseen = turn.has_gone_out_of_reach();
    Ok(ListedTurn {
        turn: turn.number,
        kind: turn.kind,
        at: whole_seconds(turn.at),
        client: turn.client,
        summary: Summary { changes, files, lines },
        label: turn.label,
        steps: turn.step_count,
        undone,
        running: false,
        uncertain: if_any(uncertain),
        passing: if_any(passing),
        changed_git: has_changed_git(&turn.stretches),
        protected: describe_protected(&turn.stretches),
        wrote_unseen,
        conversation: turn.conversation.filter(|_| turn.kind == Kind::Agent).map(|id| letters_of(&id)),
        overlapping: turn.overlaps,
        gaps: turn.flaws.into_iter().collect(),
        step_list: Vec::new(),
    })
}

async fn add_steps(
    comparer: &mut Comparer,
    counter: &mut Counter,
    timeline: &Timeline,
    turns: &mut [ListedTurn],
) -> Result<()> {
    let mut unfound: u64 = turns.iter().filter(|turn| turn.kind == Kind::Agent).map(|turn| turn.steps).sum();
    let (mut steps, mut later) = (timeline.steps.newest_first(&comparer.packs), BTreeMap::<_, Vec<_>>::new());
    while unfound > 0
        && let Some(Step { turn, number, at, tool, command, stretch, continues }) = steps.next().await?
    {
        let Ok(position) = turns.binary_search_by(|listed| turn.cmp(&listed.turn)) else { continue };
        let stretches = later.entry((turn, number)).or_default();
        stretches.insert(0, stretch);
        if !continues {
            let (step, summary) = (Point::Step(turn, number), summarise(comparer, counter, stretches).await?);
            turns[position].step_list.push(ListedStep {
                step,
                at: whole_seconds(at),
                exactly_at: at,
                tool,
                command,
                summary,
            });
            unfound -= 1;
        }
    }
    turns.iter_mut().for_each(|turn| turn.step_list.reverse());
    Ok(())
}

async fn summarise(comparer: &mut Comparer, counter: &mut Counter, stretches: &[Stretch]) -> Result<Summary> {
    let files = comparer.files(stretches).await?.files;
    let counts = counter.count(comparer, stretches, &files, files.len() as u64).await?;
    Ok(Summary { changes: by_path(&files), files: counts.files, lines: counts.lines })
}
