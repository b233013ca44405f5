//! Turns, runs, and a project at a glance.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{
    Brief, Tell, Wording, count, first_few, one_line, plain,
    revisions::credit_cells,
    size, word,
    words::{excerpt, grouped, one_line_of},
};
use crate::{
    engine::limits::UNSEEN_PATHS,
    snapshot::directory::Skipped,
    timeline::{
        Cause, Client, Gap, Kind, Taken,
        changes::{ChangeKind, PathChange},
        counts::Lines,
        listing::{ListedTurn, Overview, Summary},
        undo::{Aim, Conflict, Status, TakenBack},
    },
    tools::timeline::{ListedRun, ProjectStatus, RunList, TimelinePage, Undone},
};

const UNSEEN_ADVICE: &str = "What lies in another project or worktree may be undone there.";
const REWIND_CONFLICT: &str =
    "Nothing was changed. Do what the reasons above ask for, or move those files aside, and try again.";
const LISTED_PATHS: usize = 20;
/// With the headings, the most rows that a status has then fit 1,500 bytes.
const STATUS_ROW_BYTES: usize = 90;
const TASK_BYTES: usize = 170;

/// To a model, "you" would be itself.
pub fn who(wording: &Wording, kind: Kind, client: Option<Client>) -> String {
    match (kind, client) {
        (_, Some(client)) => word(&client),
        (Kind::Agent, None) => "agent".into(),
        (Kind::Undo, None) => "undo".into(),
        (Kind::Outside | Kind::Manual, None) => wording.either("person", "you").into(),
    }
}

pub fn describe_gap(Gap { moment, cause, count, .. }: &Gap) -> String {
    let timely = if *cause == Cause::Late { " in time" } else { "" };
    let repeats = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    format!("gap, no checkpoint{timely} {moment}{repeats}: {cause}")
}

fn extent(summary: &Summary) -> [String; 2] {
    let lines =
        summary.lines.map(|Lines { added, removed }| format!("+{} -{}", grouped(added), grouped(removed)));
    [count(summary.files, "file"), lines.unwrap_or_default()]
}

/// `is_ambiguous` says that its client has had another conversation.
fn turn_rows(wording: &Wording, turn: &ListedTurn, is_ambiguous: bool) -> Vec<Vec<String>> {
    let marks = [
        (turn.running, "running"),
        (turn.undone, "undone"),
        (turn.overlapping, "overlapping"),
        (turn.changed_git, "git"),
        (turn.wrote_unseen, "cannot all be undone"),
    ];
    let mut notes = Vec::from_iter(
        marks.into_iter().filter(|(is_marked, _)| *is_marked).map(|(_, mark)| mark.to_string()),
    );
    notes.extend(turn.protected.iter().map(|paths| format!("also {paths}")));
    notes.extend(turn.uncertain.map(|files| format!("{} uncertain", grouped(files as u64))));
    notes.extend(turn.passing.map(|files| format!("{} made and deleted again", count(files, "file"))));
    notes.extend(turn.gaps.iter().map(ToString::to_string));
    let author = match &turn.conversation {
        Some(conversation) if is_ambiguous => {
            format!("{}/{conversation}", who(wording, turn.kind, turn.client))
        }
        _ => who(wording, turn.kind, turn.client),
    };
    let [files, lines] = extent(&turn.summary);
    let own = [
        turn.turn.to_string(),
        wording.age(turn.at),
        author,
        one_line(&turn.label),
        files,
        lines,
        notes.join("; "),
    ];
    let steps = turn.step_list.iter().map(|step| {
        let [files, lines] = extent(&step.summary);
        let changes = step.summary.changes.iter().take(LISTED_PATHS);
        let paths = Vec::from_iter(changes.map(|change| change.path.to_string())).join(", ");
        let number = step.step.to_string().replace('@', "  ");
        let [what, remark] =
            if step.command.is_empty() { [paths, String::new()] } else { [step.command.clone(), paths] };
        [number, wording.age(step.at), step.tool.clone(), one_line(&what), files, lines, one_line(&remark)]
    });
    [own].into_iter().chain(steps).map(Vec::from).collect()
}

/// What the latest checkpoint lacks: the first few of `total` paths.
pub fn skips(wording: &Wording, skipped: &[Skipped], total: usize) -> Vec<String> {
    let lines =
        skipped.iter().map(|it| format!("Not in the latest checkpoint: {} ({})", it.path, word(&it.reason)));
    first_few(wording, lines, total)
}

impl Tell for TimelinePage {
    /// Each gap comes between the turns where it happened.
    fn tell(&self, wording: &Wording) -> Brief {
        let Overview { turns, gaps, first, has_checkpoints, skipped, .. } = &self.overview;
        let (mut rows, mut gaps) = (Vec::new(), gaps.iter().peekable());
        let gap_row = |gap: &Gap| Vec::from([format!("!  {}: {}", wording.age(gap.at), describe_gap(gap))]);
        for turn in turns {
            while let Some(gap) = gaps.next_if(|gap| gap.at >= turn.at) {
                rows.push(gap_row(gap));
            }
            let is_ambiguous = turns
                .iter()
                .any(|other| other.client == turn.client && other.conversation != turn.conversation);
            rows.extend(turn_rows(wording, turn, is_ambiguous));
        }
        rows.extend(gaps.map(gap_row));
        let state = match &self.next_cursor {
            _ if !has_checkpoints => Some(
                "This project has no checkpoints in this store, or they have expired. `cairn init` sets them up.",
            ),
            Some(_) => wording.either(None, Some("There are earlier turns; --all lists them.")),
            None if turns.is_empty() && self.is_filtered => Some("No turn has changed that yet."),
            None => turns.is_empty().then_some("No turn has changed anything yet."),
        };
        let first = first.as_ref().filter(|first| turns.is_empty() || !first.label.is_empty()).map(|first| {
            let (age, label) = (wording.age(first.at), one_line(&first.label));
            format!("The first checkpoint is @{}, from {age}. {label}", first.turn).trim_end().to_string()
        });
        Brief::default()
            .table(&[], rows)
            .remarks(state)
            .remarks(first)
            .remarks(skips(wording, skipped, self.skipped_count.unwrap_or(0)))
            .more(&self.next_cursor.clone().filter(|_| wording.is_for_model()))
    }
}

impl Tell for Taken {
    fn tell(&self, wording: &Wording) -> Brief {
        Brief::default()
            .lines([self.checkpoint])
            .remarks((!self.is_new).then_some(
                "Nothing has changed since that checkpoint, so no new one was stored, and no message.",
            ))
            .remarks(skips(wording, &self.skipped, self.skipped.len()))
    }
}

pub fn change_line(PathChange { path, change, from }: &PathChange) -> String {
    match from {
        Some(from) => format!("R {from} -> {path}"),
        None => format!("{} {path}", letter(*change)),
    }
}

fn letter(change: ChangeKind) -> char {
    match change {
        ChangeKind::Added => 'A',
        ChangeKind::Deleted => 'D',
        ChangeKind::Modified | ChangeKind::Renamed => 'M',
    }
}

pub fn describe_conflict(Conflict { path, reason, lines, turns }: &Conflict) -> String {
    const LISTED: usize = 5;
    fn listed(before: &str, items: impl ExactSizeIterator<Item = String>) -> String {
        let more = if items.len() > LISTED { " and more" } else { "" };
        let items = Vec::from_iter(items.take(LISTED));
        if items.is_empty() { String::new() } else { format!("{before}{}{more}", items.join(", ")) }
    }
    let lines = listed(":", lines.iter().map(ToString::to_string));
    format!("{path}{lines}: {}{}", word(reason), listed(", in ", turns.iter().map(|turn| format!("@{turn}"))))
}

impl Tell for Undone {
    fn tell(&self, wording: &Wording) -> Brief {
        let TakenBack {
            status,
            changes,
            protected,
            git,
            conflicts,
            marked,
            left_alone,
            uncertain,
            uncertain_count,
            unseen,
            lasting,
            failed,
            warnings,
            ..
        } = &self.outcome;
        let brief = match status {
            Status::Conflict => Brief::default()
                .lines(conflicts.iter().map(|it| format!("conflict  {}", describe_conflict(it)))),
            _ => Brief::default()
                .lines(changes.iter().map(change_line))
                .lines(protected.iter().map(|it| format!("{} {}", letter(it.change), it.path)))
                .lines(git.iter().map(|line| format!("git {line}"))),
        };
        let whose = wording.either("the person's", "yours");
        let uncertain = uncertain
            .iter()
            .map(|path| format!("not taken back: {path}, whose change may be {whose} or another agent's"));
        let spared = left_alone.iter().map(|it| format!("Left {} alone: {}.", it.path, word(&it.reason)));
        brief
            .remarks(first_few(wording, spared, left_alone.len()))
            .warnings(first_few(wording, uncertain, uncertain_count.unwrap_or(0)))
            .warnings(unseen.iter().map(|path| format!("not taken back: {path}, which cairn could not keep")))
            .warnings((unseen.len() >= UNSEEN_PATHS).then_some("there may be more than these"))
            .remarks((!unseen.is_empty()).then_some(UNSEEN_ADVICE))
            .warnings(marked.iter().map(|it| format!("conflict markers for {}", describe_conflict(it))))
            .warnings(warnings)
            .warnings(lasting.iter().chain(failed).map(|what| format!("not taken back: {what}")))
            .remarks([conclusion(self)])
            .next(wording, &self.next)
    }
}

fn conclusion(Undone { outcome, aim, .. }: &Undone) -> String {
    let TakenBack { status, of, label, files, git, turn, .. } = outcome;
    let what = if label.is_empty() { of.to_string() } else { format!("{of} ({})", one_line(label)) };
    let [done, doing] = match aim {
        Aim::Rewind(_) => ["Went back to", "Going back to"],
        Aim::Undo(_) | Aim::Redo | Aim::Discard => ["Took back", "Taking back"],
    };
    let (has_effect, extent) = match (*files, git.is_empty()) {
        (0, false) => (true, "git".into()),
        (_, false) => (true, format!("{} and git", count(*files, "file"))),
        (_, true) => (*files > 0, count(*files, "file")),
    };
    match (status, aim) {
        (Status::Conflict, Aim::Rewind(_)) => REWIND_CONFLICT.into(),
        (Status::Conflict, _) => {
            format!("Nothing was changed: taking back {what} conflicts with later edits.")
        }
        (Status::DryRun, _) => format!("Dry run. {doing} {what} would change {extent}."),
        (Status::Incomplete, _) if !outcome.marked.is_empty() => {
            format!("{done} {what}, in {extent}. Sort out the conflicts between <<<<<<< and >>>>>>>.")
        }
        (Status::Incomplete, _) if has_effect => format!("{done} a part of {what}, in {extent}."),
        _ if has_effect => format!("{done} {what}, in {extent}."),
        _ if turn.is_some() => format!("{doing} {what} changed no file. It now counts as taken back."),
        _ => format!("{doing} {what} changed no file."),
    }
}

pub fn run_row(wording: &Wording, run: &ListedRun) -> Vec<String> {
    let ending = match (run.exit, run.is_running) {
        (Some(exit), _) => exit.to_string(),
        (None, true) => "running".into(),
        (None, false) if run.ended_at.is_some() => "ended".into(),
        (None, false) => "cut off".into(),
    };
    let printed = run.printed_bytes.map(size).unwrap_or_default();
    let step = String::from_iter(run.step.map(|step| step.to_string()));
    [run.id.to_string(), wording.age(run.started_at), step, ending, printed, one_line(&run.command)].into()
}

impl Tell for RunList {
    fn tell(&self, wording: &Wording) -> Brief {
        let state = match self.total {
            0 => Some("This project has no runs. An agent's commands leave them, and so does `cairn run -- COMMAND`.".into()),
            total => (total > self.runs.len()).then(|| format!("There are {total}; -n lists more.")),
        };
        Brief::default()
            .table(&[], self.runs.iter().map(|run| run_row(wording, run)))
            .remarks(state)
            .elsewhere(self.elsewhere, "run")
    }
}

/// One line, whose end gives way. So the last cell is the one of any length.
fn status_row(cells: impl IntoIterator<Item = String>) -> String {
    let mut row = plain(Vec::from_iter(cells.into_iter().filter(|cell| !cell.is_empty())).join("  "));
    if row.len() > STATUS_ROW_BYTES {
        row.replace_range(row.floor_char_boundary(STATUS_ROW_BYTES - '…'.len_utf8()).., "…");
    }
    format!(" {row}")
}

impl Tell for ProjectStatus {
    fn tell(&self, wording: &Wording) -> Brief {
        // An id is of use only whole, and a short one leaves room for the rest.
        let short = &Wording { now: wording.now, reader: super::Reader::Model };
        let turns = self.turns.iter().map(|turn| {
            let [files, _] = extent(&turn.summary);
            let state = if turn.undone {
                "undone"
            } else if turn.running {
                "running"
            } else {
                ""
            };
            status_row([
                format!("@{}", turn.turn),
                wording.age(turn.at),
                who(wording, turn.kind, turn.client),
                files,
                state.into(),
                one_line(&turn.label),
            ])
        });
        let turns =
            Vec::from_iter(turns.chain(self.turns_problem.clone().map(|problem| status_row([problem]))));
        let runs = self.runs.iter().map(|run| status_row(run_row(wording, run)));
        let stashes = self.stashes.iter().map(|it| {
            let files = count(it.file_count, "file");
            status_row([short.id(&it.id), wording.age(it.created_at), files, it.tags.join(",")])
        });
        let notes = self.notes.iter().map(|note| {
            let forked = if note.heads.len() > 1 { "forked".into() } else { String::new() };
            status_row([note.name.clone(), forked].into_iter().chain(credit_cells(wording, &note.credit)))
        });
        let spared = self
            .spared_bytes
            .map(|bytes| format!("Digests have spared the agents {} of output.", size(bytes)));
        let unlisted = self.note_count - self.notes.len();
        let more = (unlisted > 0).then(|| format!(" and {unlisted} more"));
        let sections = [
            ("turns", turns),
            ("runs", runs.collect()),
            ("stashes", stashes.collect()),
            ("notes", notes.chain(more).collect()),
        ];
        let section = |(title, rows): (&str, Vec<String>)| {
            [format!("{title}:{}", if rows.is_empty() { " none" } else { "" })].into_iter().chain(rows)
        };
        let task = self.task.iter().map(|task| excerpt(&plain(one_line_of(task, usize::MAX)), TASK_BYTES));
        Brief::default()
            .lines(task.map(|task| format!("task: > {task}")))
            .lines(sections.into_iter().flat_map(section))
            .lines(spared.filter(|_| !wording.is_for_model()))
            .lines(skips(wording, &self.skipped, self.skipped_count))
            .next(wording, &self.next)
    }
}
