//! Which turns go into which commit, and what each commit has. Nothing here touches the disk.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{
    CommitTurns, Grouping, Message, Refusal,
    file::{Authored, File},
    history::Uncommitted,
    weave::Edit,
};
use crate::{
    engine::{hash::Hash, path::RelPath},
    git::Versions,
    timeline::{Kind, Turn, label, undo::MARKER_NAMES},
};

/// Of a commit's first line, as git's tools expect it.
const SUBJECT_CHARACTERS: usize = 72;

type Turns<'a> = BTreeMap<u64, &'a Turn>;

#[derive(Default)]
pub struct Planned {
    pub turns: Vec<u64>,
    pub message: String,
    pub files: Versions,
    /// What the index is to have of the files in which the person has staged something.
    pub staged: Versions,
    pub authored: BTreeMap<RelPath, Authored>,
}

impl Planned {
    /// Of all but the messages.
    pub fn mark(plans: &[Self], head: Option<&str>) -> Hash {
        let mut text = format!("{head:?}");
        for Self { turns, files, .. } in plans {
            let files = files
                .iter()
                .map(|(path, version)| (path, version.as_ref().map(|it| (it.mode, Hash::of(&it.bytes)))));
            text += &format!("{turns:?}{:?}", Vec::from_iter(files));
        }
        Hash::of(text.as_bytes())
    }
}

fn edits_of(file: &File, turns: &BTreeSet<u64>) -> BTreeSet<Edit> {
    file.uncommitted().filter(|edit| turns.contains(&file.weave.turn_of(*edit))).collect()
}

fn is_agents(turns: &Turns, number: u64) -> bool {
    turns.get(&number).is_some_and(|turn| turn.kind == Kind::Agent)
}

impl CommitTurns {
    /// Also returns warnings.
    pub(super) fn plan(
        &self,
        all: &mut Uncommitted,
        turns: &Turns,
    ) -> Result<(Vec<Planned>, Vec<String>), Refusal> {
        let open =
            all.files.values().flat_map(|file| file.uncommitted().map(|edit| file.weave.turn_of(edit)));
        let chosen = BTreeSet::from_iter(open.filter(|number| self.has(turns, *number)));
        self.check_needs(all, turns, &chosen)?;
        let groups = match self.grouping {
            Grouping::Together => Vec::from([chosen.clone()]),
            Grouping::Each => groups(all, &chosen),
        };
        let doubted = all.doubts.keys().filter(|(turn, path)| {
            chosen.contains(turn)
                && all.files.get(path).is_some_and(|file| !edits_of(file, &[*turn].into()).is_empty())
        });
        let mut warnings = Vec::from_iter(
            doubted.map(|(turn, path)| format!("the change to {path} in @{turn} may be yours")),
        );
        for (path, file) in &all.files {
            let removers = file.weave.removers(&edits_of(file, &chosen));
            if let Some(own) =
                removers.iter().find(|turn| !chosen.contains(turn) && !is_agents(turns, **turn))
            {
                warnings.push(format!(
                    "{path} is committed with lines that you have changed or removed since, in @{own}"
                ));
            }
        }
        warnings.extend(all.left_out.iter().map(|path| {
            format!("left out {path}, which is too large or another repository; commit it with git")
        }));
        let mut plans = Vec::new();
        for group in groups {
            let mut plan = Planned { turns: group.iter().copied().collect(), ..Planned::default() };
            for (path, file) in &mut all.files {
                self.add_file(&mut plan, path, file, &group, &mut warnings)?;
            }
            if !plan.files.is_empty() {
                plans.push(Planned { message: self.message(turns, &group), ..plan });
            }
        }
        match &self.turns[..] {
            _ if !plans.is_empty() => Ok((plans, warnings)),
            [] => Err(Refusal::NothingLeft),
            _ => Err(Refusal::NothingChosen),
        }
    }

    /// A person's turn is taken only if it is named by itself.
    fn has(&self, turns: &Turns, number: u64) -> bool {
        let is_within = self.turns.is_empty() || self.turns.iter().any(|range| range.0.contains(&number));
        is_within && is_agents(turns, number) || self.turns.iter().any(|range| range.0 == (number..=number))
    }

    fn check_needs(&self, all: &Uncommitted, turns: &Turns, chosen: &BTreeSet<u64>) -> Result<(), Refusal> {
        let Some(([turn, needed], path)) = needs(all, chosen).next() else { return Ok(()) };
        let added = &closure(all, chosen.clone()) - chosen;

        let mut words = Vec::from_iter(
            added.iter().map(ToString::to_string).chain(self.turns.iter().map(ToString::to_string)),
        );
        if self.turns.is_empty() {
            words.extend(chosen.first().map(|first| format!("{first}..")));
        }
        let whose = if is_agents(turns, needed) { "" } else { "your " };
        let each = if self.grouping == Grouping::Each { " --each" } else { "" };
        Err(Refusal::Needs {
            why: format!("@{turn} builds on {whose}@{needed} in {path:?}, which is not committed"),
            command: format!("cairn commit {}{each}", words.join(" ")),
            turns: added,
        })
    }

    fn add_file(
        &self,
        plan: &mut Planned,
        path: &RelPath,
        file: &mut File,
        group: &BTreeSet<u64>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let edits = edits_of(file, group);
        if edits.is_empty() {
            return Ok(());
        }
        if file.weave.has_written(format!("<<<<<<< {}\n", MARKER_NAMES[0]).as_bytes()) {
            return Err(Refusal::Marked(path.clone()));
        }
        let head = file.head.with(&file.weave, &edits).ok_or_else(|| Refusal::Foreign(path.clone()))?;
        if core::mem::replace(&mut file.head, head).version != file.head.version {
            plan.files.insert(path.clone(), file.head.version.clone());
        }
        if self.adds_notes {
            plan.authored.insert(path.clone(), file.authored(&edits));
        }
        match file.staged.as_ref().map(|staged| staged.with(&file.weave, &edits)) {
            Some(Some(staged)) => {
                plan.staged.insert(path.clone(), staged.version.clone());
                file.staged = Some(staged);
            }
            Some(None) => {
                warnings.push(format!(
                    "what you have staged of {path} lacks the committed change; stage it again"
                ));
                file.staged = None;
            }
            None => {}
        }
        Ok(())
    }

    fn message(&self, turns: &Turns, group: &BTreeSet<u64>) -> String {
        if let Message::Given(text) = &self.message {
            return text.clone();
        }
        let labels = group.iter().filter_map(|number| turns.get(number)).map(|turn| {
            let (own, answered) = label::split(&turn.label);
            answered.unwrap_or(own).trim_start_matches(['#', ' ', '\n'])
        });
        let mut labels = Vec::from_iter(labels.filter(|label| !label.is_empty()));
        labels.dedup();
        let Some(first) = labels.first() else {
            return format!(
                "Changes of turn {}",
                Vec::from_iter(group.iter().map(ToString::to_string)).join(", ")
            );
        };
        match (subject(first), &labels[..]) {
            (subject, [only]) if subject == *only => subject,
            (subject, [only]) => format!("{subject}\n\n{only}"),
            (first, all) => format!(
                "{first}\n\n{}",
                String::from_iter(all.iter().map(|label| format!("- {}\n", subject(label))))
            ),
        }
    }
}

/// The first line or sentence, cut after a word if it is long.
fn subject(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default().trim();
    let Some((end, _)) = line.char_indices().nth(SUBJECT_CHARACTERS) else { return line.into() };
    let start = &line[..end];
    start.split_once(". ").or(start.rsplit_once(' ')).map_or(start, |(start, _)| start).into()
}

/// Pairs of one of these turns and another that it needs, each with the file.
fn needs<'a>(
    all: &'a Uncommitted,
    turns: &'a BTreeSet<u64>,
) -> impl Iterator<Item = ([u64; 2], &'a RelPath)> {
    all.files
        .iter()
        .flat_map(|(path, file)| Vec::from_iter(file.needs(&edits_of(file, turns)).map(|pair| (pair, path))))
}

/// These turns, and all that they need.
fn closure(all: &Uncommitted, mut turns: BTreeSet<u64>) -> BTreeSet<u64> {
    loop {
        let needed = BTreeSet::from_iter(needs(all, &turns).map(|([_, needed], _)| needed));
        if needed.is_subset(&turns) {
            return turns;
        }
        turns.extend(needed);
    }
}

/// One for each turn, but turns that ran at once and build on each other share one.
fn groups(all: &Uncommitted, chosen: &BTreeSet<u64>) -> Vec<BTreeSet<u64>> {
    let (mut done, mut groups) = (BTreeSet::new(), Vec::new());
    for turn in chosen {
        if done.insert(*turn) {
            let earlier = groups.iter().flatten().copied().collect();
            done = closure(all, done);
            groups.push(&done - &earlier);
        }
    }
    groups
}
