//! `cairn timeline`.

use std::path::PathBuf;

use cairn_core::internal::{
    Cause, ChangeSummary, ClearTimeline, Client, Gap, Lines, ListedTurn, Overview, TimelineList, TurnKind,
};
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::tell_skipped;
use crate::cli::{
    Result, Session, machine,
    terminal::{count, lines, table, word},
};

const LABEL_WIDTH: usize = 50;

#[derive(Args)]
#[command(after_help = "Examples:\n  cairn timeline\n  cairn timeline src/main.rs --steps")]
pub struct List {
    /// Only the turns that changed this file or directory
    path: Option<PathBuf>,
    /// Also list each turn's tool calls
    #[arg(long)]
    steps: bool,
    /// At most this many turns
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(i64).range(1..))]
    limit: i64,
    /// Every turn that is kept
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Forget all of this project's checkpoints, for good. `cairn vacuum` then erases their content
    #[arg(long, requires = "force", conflicts_with_all = ["path", "steps", "limit", "all"])]
    clear: bool,
    /// Confirm --clear
    #[arg(long, requires = "clear")]
    force: bool,
}

impl List {
    pub fn run(self, session: &mut Session, project: String) -> Result {
        if self.clear {
            session.run(ClearTimeline(project))?;
            return session
                .show(&json!({ "cleared": true }), |_| "Forgot this project's checkpoints.\n".into());
        }
        let (path, limit) =
            (self.path.map(machine::argument).transpose()?, if self.all { i64::MAX } else { self.limit });
        let is_filtered = path.is_some();
        let list = TimelineList {
            project,
            path: path.unwrap_or_default(),
            steps: self.steps,
            limit,
            cursor: String::new(),
        };
        let page = session.present(list, |page| rows(&page.overview))?;
        let Overview { turns, first, has_checkpoints, skipped, .. } = &page.overview;
        if !has_checkpoints {
            session.remark("This project has no checkpoints in this store, or they have expired. `cairn init` sets them up.");
        } else if page.next_cursor.is_some() {
            session.remark("There are earlier turns; --all lists them.");
        } else if turns.is_empty() {
            session.remark(format!(
                "No turn has changed {} yet.",
                if is_filtered { "that" } else { "anything" }
            ));
        }
        if let Some(first) = first.as_ref().filter(|first| turns.is_empty() || !first.label.is_empty()) {
            session.remark(
                format!(
                    "The first checkpoint is @{}, from {}. {}",
                    first.turn,
                    age(first.at),
                    one_line(&first.label)
                )
                .trim_end(),
            );
        }
        tell_skipped(session, skipped);
        Ok(())
    }
}

/// Each gap comes between the turns where it happened.
fn rows(Overview { turns, gaps, .. }: &Overview) -> String {
    let table = table([""; 7], turns.iter().flat_map(turn_rows));
    let (mut table, mut gaps, mut text) = (table.lines(), gaps.iter().peekable(), String::new());
    let gap_line = |gap: &Gap| lines([format!("!  {}: {}", age(gap.at), describe_gap(gap))]);
    for turn in turns {
        while let Some(gap) = gaps.next_if(|gap| gap.at >= turn.at) {
            text += &gap_line(gap);
        }
        text.extend(table.by_ref().take(1 + turn.step_list.len()).flat_map(|row| [row, "\n"]));
    }
    text + &gaps.map(gap_line).collect::<String>()
}

fn turn_rows(turn: &ListedTurn) -> Vec<[String; 7]> {
    let marks = [(turn.undone, "undone"), (turn.overlapping, "overlapping")];
    let marks = marks.into_iter().filter(|(is_marked, _)| *is_marked).map(|(_, mark)| mark.to_string());
    let notes = Vec::from_iter(marks.chain(turn.gaps.iter().map(ToString::to_string))).join("; ");
    let [files, lines] = extent(&turn.summary);
    let own = [
        turn.turn.to_string(),
        age(turn.at),
        who(turn.kind, turn.client),
        one_line(&turn.label),
        files,
        lines,
        notes,
    ];
    let steps = turn.step_list.iter().map(|step| {
        let [files, lines] = extent(&step.summary);
        let paths = Vec::from_iter(
            step.summary.changes.iter().take(LABEL_WIDTH).map(|change| change.path.to_string()),
        );
        let number = step.step.to_string().replace('@', "  ");
        [number, age(step.at), step.tool.clone(), one_line(&paths.join(", ")), files, lines, String::new()]
    });
    [own].into_iter().chain(steps).collect()
}

fn extent(summary: &ChangeSummary) -> [String; 2] {
    let number = |lines| indicatif::HumanCount(lines);
    let lines =
        summary.lines.map(|Lines { added, removed }| format!("+{} -{}", number(added), number(removed)));
    [count(summary.files, "file"), lines.unwrap_or_default()]
}

pub fn who(kind: TurnKind, client: Option<Client>) -> String {
    match (kind, client) {
        (_, Some(client)) => word(&client),
        (TurnKind::Agent, None) => "agent".into(),
        (TurnKind::Undo, None) => "undo".into(),
        (TurnKind::Outside | TurnKind::Manual, None) => "you".into(),
    }
}

pub fn one_line(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.chars().nth(LABEL_WIDTH) {
        Some(_) => line.chars().take(LABEL_WIDTH - 1).chain(['…']).collect(),
        None => line,
    }
}

pub fn age(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

pub fn describe_gap(Gap { moment, cause, count, .. }: &Gap) -> String {
    let timely = if *cause == Cause::Late { " in time" } else { "" };
    let repeats = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    format!("gap, no checkpoint{timely} {moment}{repeats}: {cause}")
}
