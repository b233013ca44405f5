//! Whose change one file's was, from what is known of the calls that ran meanwhile.

use alloc::vec::Vec;

use jiff::{SignedDuration, Timestamp};

use super::change::{Change, Worth};
use crate::{
    content::command::{Act, GitPart},
    timeline::{
        call::{Call, Edited, Outcome, Phase, Reach, Version},
        log::Owner,
    },
};

/// A person's save is unlikely to fall within a tool call that is over so soon.
const BRIEF: SignedDuration = SignedDuration::from_millis(1500);
/// How long after a tool's end its hook is called: as a rule, and at most.
pub const USUAL_DELAY: SignedDuration = SignedDuration::from_millis(700);
pub const LONGEST_DELAY: SignedDuration = SignedDuration::from_secs(3);
/// A file's times come from a clock that moves in ticks.
pub const TICKS: SignedDuration = SignedDuration::from_millis(100);

/// A person who has refused or interrupted a command takes longer than this to change a file themselves.
pub const SOON: SignedDuration = SignedDuration::from_secs(10);

/// Why a change may be a call's, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It was running, and nothing more is known.
    None,
    /// It was too short for a person, or many files changed at once.
    Timing,
    /// Commands of its kind write such files.
    Habit,
    /// Timing, and it or its output mentions the file.
    Mention,
    /// It was to write the file, but may have been refused. That outweighs the others' guesses, and proves nothing.
    Intent,
    /// The file is its target, or it says that it wrote the file.
    Name,
    /// It names the file and was too short for anyone else, or the file is just as its payload describes.
    Proof,
    /// Its edit has been told apart from another's in the same file.
    Division,
}

/// How a change lies in the time of a call that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    /// Before it began, as while it waited for permission.
    Before,
    Brief,
    Long,
    /// Between its end and the checkpoint. It may have written the file too.
    After,
}

/// `calls` are those that were not over, each with how it stood then.
pub fn owner(calls: &[(&Call, Phase)], change: &Change) -> Owner {
    let weighed =
        Vec::from_iter(calls.iter().filter_map(|(call, then)| Some((weigh(call, *then, change)?, *call))));
    if !weighed.is_empty() && is_by_product(calls, change) { Owner::Nobody } else { likeliest(weighed) }
}

/// Whose change to one part of git's state it was. `times` are those at which git wrote that part.
pub fn owner_of_git(calls: &[(&Call, Phase)], part: GitPart, times: &[Timestamp]) -> Owner {
    let weighed = calls.iter().filter_map(|(call, then)| Some((weigh_git(call, *then, part, times)?, *call)));
    likeliest(weighed.collect())
}

fn weigh_git(call: &Call, then: Phase, part: GitPart, times: &[Timestamp]) -> Option<Evidence> {
    let outcome = match (then, &call.outcome) {
        (Phase::Silent, None) => return None,
        (Phase::Running | Phase::Silent, outcome) => outcome.as_ref(),
        _ => None,
    };
    let is_early = |at: &Timestamp| outcome.is_some_and(|outcome| outcome.lead_of(*at) > LONGEST_DELAY);
    let is_late = |at: &Timestamp| outcome.is_none() && at.duration_since(call.began_at) > SOON;
    if call.start.git_parts.contains(&part) {
        let has_company = times.iter().any(|at| is_early(at) || is_late(at));
        return Some(if has_company { Evidence::None } else { Evidence::Name });
    }
    // A dev server makes no commits.
    let could_run_git = call.start.reach == Reach::Anything && then != Phase::Background;
    if !could_run_git || part == GitPart::OtherWorktrees || !times.is_empty() && times.iter().all(is_early) {
        None
    } else if outcome.is_some_and(|outcome| is_brief(call, outcome)) {
        Some(Evidence::Timing)
    } else {
        // Editors fetch by themselves.
        (part != GitPart::Remotes).then_some(Evidence::None)
    }
}

/// Whether it is a change to an ignored file that no tool was out to make, and that no undo should take back.
fn is_by_product(calls: &[(&Call, Phase)], change: &Change) -> bool {
    let is_aimed_at = |(call, _): &(&Call, Phase)| {
        let is_cleaned = change.to == Version::Absent && call.start.has_target(Act::Cleans, &change.path);
        let is_unstashed = change.is_new()
            && call.start.has_target(Act::Unstashes, &change.path)
            && change.at.is_some_and(|at| at.duration_since(call.began_at) <= BRIEF);
        is_cleaned || is_unstashed || is_target(call, change)
    };
    let is_in_background =
        calls.iter().all(|(call, then)| *then == Phase::Background || call.start.reach < Reach::Anything);
    match change.worth {
        _ if calls.iter().any(is_aimed_at) => false,
        Worth::Source => false,
        Worth::Output => true,
        Worth::Data if calls.iter().any(|(call, _)| call.start.has_target(Act::Usually, &change.path)) => {
            true
        }
        Worth::Data => change.is_new() || is_in_background && change.to != Version::Absent,
    }
}

fn is_target(call: &Call, change: &Change) -> bool {
    let has_target = |act| call.start.has_target(act, &change.path);
    call.start.writes(&change.path)
        || change.to == Version::Absent && (has_target(Act::Removes) || has_target(Act::Moves))
        || change.to == Version::Directory && has_target(Act::Makes)
}

fn likeliest(weighed: Vec<(Evidence, &Call)>) -> Owner {
    let Some(best) = weighed.iter().map(|(evidence, _)| *evidence).max() else { return Owner::Person };
    let mut likeliest = Vec::<&Call>::new();
    // Of a turn's calls, the one that began last stands for it.
    for (_, call) in weighed.into_iter().rev().filter(|(evidence, _)| *evidence == best) {
        if !likeliest.iter().any(|other| other.turn == call.turn && other.conversation == call.conversation) {
            likeliest.push(call);
        }
    }
    match likeliest[..] {
        [only] if !matches!(best, Evidence::None | Evidence::Intent) => Owner::Call(only.id),
        _ => Owner::Uncertain(likeliest.iter().map(|call| call.id).collect()),
    }
}

/// `None` if the change cannot be the call's.
fn weigh(call: &Call, then: Phase, change: &Change) -> Option<Evidence> {
    let outcome = match (then, &call.outcome) {
        (Phase::Silent, None) | (Phase::Over, _) => return None,
        (Phase::Running | Phase::Silent, outcome) => outcome.as_ref(),
        (Phase::Background | Phase::Unreported, _) => None,
    };
    let has_target = |act| call.start.has_target(act, &change.path);
    let timing = outcome.map(|outcome| timing(call, outcome, change));
    match call.start.reach {
        Reach::Nothing => None,
        Reach::Edit => weigh_edit(call, change),
        _ if is_target(call, change) => match timing {
            Some(Timing::Before) if !change.is_new() => None,
            Some(Timing::Before | Timing::After) => Some(Evidence::None),
            Some(Timing::Brief) => Some(Evidence::Proof),
            None if call.outcome.is_none() && !is_like_its_work(call, change) => Some(Evidence::Intent),
            Some(Timing::Long) | None => Some(Evidence::Name),
        },
        Reach::Targets => None,
        Reach::Anything => {
            let is_checked_out = change.is_checked_out && checks_out(call);
            let (Some(outcome), Some(timing)) = (outcome, timing) else {
                return Some(if is_checked_out && is_soon(call, change) {
                    Evidence::Habit
                } else {
                    Evidence::None
                });
            };
            // The person's own checkout also changes many files at once.
            let is_among_many = change.is_among_many
                && (!change.is_with_git || call.start.git_parts.contains(&GitPart::Index));
            let is_formatted = change.is_reformatted && has_target(Act::Reformats);
            let is_timely = timing == Timing::Brief || is_among_many;
            match timing {
                Timing::Before => None,
                Timing::After => Some(Evidence::None),
                _ if outcome.named.contains(&change.path) => Some(Evidence::Name),
                _ if is_timely && outcome.mentioned.contains(&change.path) => Some(Evidence::Mention),
                _ if is_checked_out => Some(Evidence::Habit),
                _ if has_target(Act::Usually) || is_formatted || is_fix(call, outcome, change) => {
                    Some(Evidence::Habit)
                }
                _ if is_timely => Some(Evidence::Timing),
                _ => Some(Evidence::None),
            }
        }
    }
}

fn weigh_edit(call: &Call, change: &Change) -> Option<Evidence> {
    // Another hook may have found its work before it ended, and what came after that is not its own.
    match Edited::find(&call.start.edited, &change.path).map(|expected| expected.result) {
        Some(expected) if expected == change.to => return Some(Evidence::Proof),
        Some(expected) if expected == change.from => return None,
        _ => {}
    }
    match call.edited(&change.path)? {
        Edited { result: Version::Unknown, .. } => Some(Evidence::None),
        Edited { result, .. } if *result != change.to => None,
        Edited { over, .. } => Some(if over.is_some() { Evidence::Division } else { Evidence::Proof }),
    }
}

fn checks_out(call: &Call) -> bool {
    call.start.targets.iter().any(|target| target.act.checks_out())
}

/// By its hooks, and so with any wait for permission.
pub fn is_brief(call: &Call, outcome: &Outcome) -> bool {
    outcome.at.duration_since(call.began_at) <= BRIEF
}

fn is_soon(call: &Call, change: &Change) -> bool {
    change.at.is_none_or(|at| at.duration_since(call.began_at) <= SOON)
}

/// Whether a change to a target shows that a command which has reported no end did run. It may have been refused.
fn is_like_its_work(call: &Call, change: &Change) -> bool {
    let is_named = call.start.targets.iter().any(|target| target.names(&change.path));
    // A plain command takes no time, and any other may go on writing to its log.
    let is_in_time = is_soon(call, change) || call.start.reach == Reach::Anything;
    change.to == Version::Absent || change.is_among_many || is_named && is_in_time
}

/// A linter makes no file, and one that lists the files it wrote has written no other. What changes later than that
/// takes, as during the tests in the same line, is no fix.
fn is_fix(call: &Call, outcome: &Outcome, change: &Change) -> bool {
    let is_its_kind = |path| call.start.has_target(Act::Fixes, path);
    is_its_kind(&change.path)
        && !change.is_new()
        && is_soon(call, change)
        && !outcome.named.iter().any(is_its_kind)
}

fn timing(call: &Call, outcome: &Outcome, change: &Change) -> Timing {
    let by_hooks = if is_brief(call, outcome) { Timing::Brief } else { Timing::Long };
    let Some(at) = change.at else { return by_hooks };
    if at.duration_since(outcome.at) > TICKS && outcome.task.is_none() {
        return Timing::After;
    }
    // With a checkpoint at its start, the change is no older than the call, whatever the file says. Without, it may be.
    match call.began_at.duration_since(at) {
        earlier if earlier <= TICKS => {}
        _ if !call.start.is_assumed => return by_hooks,
        earlier if earlier > LONGEST_DELAY && !change.is_new() => return Timing::Before,
        _ => return Timing::Long,
    }
    let Some(took) = outcome.took else { return by_hooks };
    match outcome.lead_of(at) {
        earlier if earlier > LONGEST_DELAY => Timing::Before,
        earlier if earlier <= USUAL_DELAY && took <= BRIEF => Timing::Brief,
        _ => by_hooks,
    }
}
