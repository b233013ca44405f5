//! One project and its model, held to each other after every round.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use cairn::internal::Clock;
use cairn_core::internal::{ErrorKind, TurnKind};
use fastrand::Rng;
use serde_json::Value;

use super::{
    history::{Aim, Checkpoint, History, STEP_LIFE, Stretch, Targets, Turn, without},
    inspector::Inspector,
    job::{Commit, Job, Played, Run},
    marks::Marks,
    record::{CheckpointId, Heading, Record, record_bytes},
    undo::Expectation,
};
use crate::{
    client::Event,
    sim::{
        Check, Sabotage, Verdict,
        directory::{Directory, Editor},
        files::{Entry, Files},
        process::Failure,
        round::{CALM, Round, Weather},
        shipped::{Program, Stress},
        surroundings::{SECOND, Surroundings},
        violation::require,
        warnings::warnings_of,
    },
};

pub struct Story {
    pub around: Arc<Surroundings>,
    stress: Stress,
    random: Rng,
    project: Directory,
    /// The model for each record that was written, since a power failure may bring back an earlier one.
    versions: Vec<(Vec<u8>, History)>,
    /// That of the record on the disk.
    history: History,
    /// That of the last record which must survive a power failure.
    acknowledged: History,
    /// All that any record has named.
    checkpoints: BTreeMap<CheckpointId, Rc<Checkpoint>>,
    marks: Marks,
    /// The id of the newest tool call.
    pub(super) call: u32,
    /// Whether the last round is known to have left nothing out.
    pub(super) was_captured: bool,
}

/// A round, and what the model made of it.
struct Followed {
    played: Played,
    began: i64,
    /// The model before the round, and after each of its commits.
    histories: Vec<History>,
}

impl Default for Story {
    /// An empty git repository, where nothing fails unless a test asks for it.
    fn default() -> Self {
        Self::with(Surroundings::new(0, Sabotage::None), Stress::default(), Rng::with_seed(0))
    }
}

/// For scripted tests. Each step is held to the model, as in a random history.
impl Story {
    /// Writes a file, or with `None` removes it, some seconds after all that came before.
    pub fn put(&mut self, path: &str, text: Option<&str>) {
        self.around.pass_time(10 * SECOND, 0);
        let mut files = self.files().clone();
        match text {
            Some(text) => files.insert(path.into(), Entry::File(text.into())),
            None => files.remove(path),
        };
        self.write(files, Editor::InPlace);
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.files().get(path)?.text()
    }

    pub fn hook(&mut self, event: Event<'static>) -> Verdict {
        self.around.pass_time(10 * SECOND, 0);
        self.call += 1;
        self.play_hooks(&[Job::Hook("one", event, self.call)], &CALM)
    }

    /// Returns the result, or else the message of the error.
    pub fn undo(&mut self, aim: Aim) -> Verdict<Value> {
        let mut played = self.play_undo(aim, &[Job::Undo(aim, Program::Command)], &CALM)?;
        let reply = played.runs.swap_remove(0).reply.expect("nothing kills a process in a calm");
        Ok(reply.unwrap_or_else(|failure| failure.message.into()))
    }

    pub fn timeline(&self) -> Verdict<Value> {
        Inspector::of(&self.around).timeline()
    }

    /// Cuts the power. Each turn and step that is left must then restore to what the workload wrote.
    pub fn audit(mut self) -> Verdict {
        self.around.disk.lose_power(&mut |choices| self.random.usize(..choices));
        let (mut inspector, now) = (Inspector::of(&self.around), self.around.now());
        inspector.verify()?;
        let mut files_at =
            |name: &str| inspector.files_at(name).map_err(|error| Check::AcknowledgedLasts.fails(error));
        for (number, turn) in self.on_disk()?.turns.iter().filter(|(_, turn)| now - turn.began_at < STEP_LIFE)
        {
            let files = files_at(&format!("@{number}"))?;
            let is_true = turn.stretches.last().is_some_and(|last| last.after.may_restore_to(files.clone()));
            require!(CheckpointIsTrue, is_true, "{turn:?} restores to {files:?}");
            for step in 1..turn.heading.step_count {
                let files = files_at(&format!("@{number}.{step}"))?;
                let known = || self.checkpoints.values();
                let is_true = known().any(|one| known().any(|other| one.may_divide(other, &files)));
                require!(CheckpointIsTrue, is_true, "step {step} of {turn:?} restores to {files:?}");
            }
        }
        Ok(())
    }
}

impl Story {
    pub(super) fn with(around: Arc<Surroundings>, stress: Stress, random: Rng) -> Self {
        let mut project = Directory::new(String::new());
        project.files = project.read(&around.disk);
        Self {
            around,
            stress,
            random,
            project,
            versions: vec![(Vec::new(), History::default())],
            history: History::default(),
            acknowledged: History::default(),
            checkpoints: BTreeMap::new(),
            marks: Marks::default(),
            call: 0,
            was_captured: false,
        }
    }

    pub(super) fn files(&self) -> &Files {
        &self.project.files
    }

    pub(super) fn write(&mut self, files: Files, editor: Editor) {
        self.project.write(&self.around.disk, files, editor);
    }

    pub(super) fn last_turn(&self) -> u64 {
        self.history.turns.last_key_value().map_or(0, |(number, _)| *number)
    }

    /// The first jobs are hooks that race to report one event.
    pub(super) fn play_hooks(&mut self, jobs: &[Job], weather: &Weather) -> Verdict {
        let Followed { played, began, histories } = self.play(jobs, weather)?;
        let is_unchanged = self.project.read(&self.around.disk) == *self.files();
        require!(AcknowledgedLasts, is_unchanged, "the project changed during {played:?}");
        let steps = histories[histories.len() - 1].changes - histories[0].changes;
        // One hook may skip a file that it cannot read, which the next one then takes.
        require!(
            CheckpointIsTrue,
            steps <= 1 || !played.struck().is_empty(),
            "{played:?} left {steps} steps"
        );

        let has_skips = self.history.latest.as_ref().is_some_and(|latest| !latest.skipped.is_empty());
        let is_taken = played.notes.acknowledged_commits.is_some();
        if is_taken {
            require!(CheckpointIsTrue, holds(&self.history, self.files()), "{played:?} took no checkpoint");
            let is_captured = has_skips || Inspector::of(&self.around).is_captured()?;
            require!(CheckpointIsTrue, is_captured, "{played:?} left changes out");
        } else if played.notes.has_announced && !played.has_lost_power && !holds(&self.history, self.files())
        {
            let gap = Inspector::of(&self.around).last_gap_second()?;
            require!(GapIsShown, gap >= Some(began / SECOND), "{played:?} left no gap");
        }
        self.was_captured = is_taken && !has_skips;
        Ok(())
    }

    /// The first job is the undo.
    pub(super) fn play_undo(&mut self, aim: Aim, jobs: &[Job], weather: &Weather) -> Verdict<Played> {
        let Followed { played, histories, .. } = self.play(jobs, weather)?;
        let (before, after) = (&histories[0], &histories[histories.len() - 1]);
        let is_own = |number: &u64, kind| kind == TurnKind::Undo && !before.turns.contains_key(number);
        let has_own_turn =
            |history: &History| history.turns.iter().any(|(number, turn)| is_own(number, turn.heading.kind));
        // As of the checkpoint that an undo takes first.
        let caught_up = histories.iter().rfind(|history| !has_own_turn(history)).unwrap_or(before);
        let (run, actual) = (&played.runs[0], self.project.read(&self.around.disk));
        // A number means a turn that the caller can have seen.
        let is_unseen = matches!(aim, Aim::Turn(number) if !before.turns.contains_key(&number));
        let mut targets = if is_unseen { before } else { caught_up }.targets(aim, self.around.now());
        if let Some(taken_back) = after.turns.values().last().filter(|_| has_own_turn(after)) {
            targets.narrow(taken_back.heading.takes_back())?;
        }
        self.check_undo(run, targets, caught_up, &actual)?;

        if actual != *self.files() {
            require!(UndoLosesNothing, holds(caught_up, self.files()), "no checkpoint came before {run:?}");
            if !run.has_succeeded() {
                self.acknowledged = caught_up.clone();
            }
        }
        if let Some(Ok(result)) = &run.reply
            && (result["status"] == "done" || result["status"] == "incomplete")
        {
            let is_noted = turn_of(result).is_some_and(|turn| self.history.is_undone(turn));
            require!(
                UndoIsExact,
                is_noted && holds(&self.history, &actual),
                "the timeline does not know of {run:?}"
            );
        }
        self.write(actual, Editor::InPlace);
        self.was_captured = false;
        Ok(played)
    }

    fn check_undo(&self, run: &Run, mut targets: Targets, caught_up: &History, actual: &Files) -> Verdict {
        let skipped = caught_up.latest.as_ref().map(|latest| latest.skipped.clone()).unwrap_or_default();
        let expect = |turn: &u64| Expectation::new(&caught_up.turns[turn], self.files(), &skipped);
        let struck = run.troubles.struck_in("");
        match &run.reply {
            Some(Ok(result)) => {
                targets.narrow(Some(turn_of(result).ok_or_else(|| Check::Protocol.fails(result))?))?;
                return expect(&targets.turns[0]).check_complete(actual, &struck, result);
            }
            Some(Err(Failure { kind, message })) if !run.troubles.explain(*kind) => {
                let is_explained = match kind {
                    ErrorKind::NotFound | ErrorKind::Invalid => targets.may_find_none,
                    // It writes nothing unless it can read all that it displaces once more.
                    ErrorKind::Conflict => struck.iter().any(|path| message.contains(&format!("\"{path}"))),
                    _ => false,
                };
                require!(FailureIsExplained, is_explained, "{run:?}");
                targets.turns.clear();
            }
            _ => {}
        }
        let is_possible = actual == self.files()
            || targets.turns.iter().any(|turn| expect(turn).check_each_file_is_old_or_new(actual).is_ok());
        require!(UndoIsExact, is_possible, "{run:?} has made {actual:?} of {:?}", self.files());
        Ok(())
    }

    /// Plays a round, and brings the model up to date with the checkpoints that it took.
    fn play(&mut self, jobs: &[Job], weather: &Weather) -> Verdict<Followed> {
        let began = self.around.now();
        let played = Round::new(&self.around, self.stress, &mut self.random).play(jobs, weather)?;
        played.runs.iter().try_for_each(check_reply)?;
        self.marks.note_causes(&played);
        let mut histories = vec![self.history.clone()];
        for commit in &played.notes.commits {
            let history = self.follow(histories[histories.len() - 1].clone(), commit, &played, began)?;
            self.versions.push((commit.record.clone(), history.clone()));
            histories.push(history);
        }
        if let Some(commits) = played.notes.acknowledged_commits {
            self.acknowledged = histories[commits].clone();
        }
        self.history = self.on_disk()?.clone();
        self.marks.note_endings(&played, &self.acknowledged);
        Ok(Followed { played, began, histories })
    }

    /// The model of the record that is on the disk now.
    fn on_disk(&self) -> Verdict<&History> {
        let record = record_bytes(&*self.around.disk);
        let version = self.versions.iter().rfind(|(written, _)| *written == record);
        let (_, history) =
            version.ok_or_else(|| Check::NothingIsDamaged.fails("nobody wrote this record"))?;
        require!(
            AcknowledgedLasts,
            history.changes >= self.acknowledged.changes,
            "the timeline has gone back"
        );
        Ok(history)
    }

    /// The model after one more commit.
    fn follow(
        &mut self,
        mut history: History,
        commit: &Commit,
        played: &Played,
        at: i64,
    ) -> Verdict<History> {
        let Record { latest, latest_turn, turns } = Record::parse(&commit.record)?;
        let Some(id) = latest else {
            self.marks.note_emptied();
            return Ok(History { latest: None, ..history });
        };
        let ends_undo = turns
            .recent
            .iter()
            .any(|it| it.kind == TurnKind::Undo && !history.turns.contains_key(&it.number));
        let after = match &history.latest {
            Some(latest) if latest.id == id => latest.clone(),
            _ => {
                // A checkpoint that looks only at one file keeps what the one before skipped.
                let mut unread: BTreeSet<_> = played.struck();
                unread.extend(history.latest.iter().flat_map(|latest| latest.skipped.clone()));
                let skipped = commit.skipped.clone();
                require!(WarningIsExplained, skipped.is_subset(&unread), "{played:?} skipped {skipped:?}");
                // What an undo has written is held to the model once the round is over.
                let files =
                    if ends_undo { self.project.read(&self.around.disk) } else { self.files().clone() };
                Rc::new(Checkpoint::of(&files, id, skipped, played.named_file()))
            }
        };
        self.checkpoints.insert(after.id.clone(), after.clone());
        // The end of a tool may show that what seemed a turn of the person's was none.
        let first = turns.recent.first().map_or(u64::MAX, |first| first.number);
        history
            .turns
            .retain(|number, _| *number < first || turns.recent.iter().any(|it| it.number == *number));
        for heading in turns.recent {
            self.marks.check_marks(&heading)?;
            let is_redo = matches!(played.runs[0].job, Job::Undo(Aim::Redo, _));
            let (began_at, can_be_redone) = match history.turns.get(&heading.number) {
                Some(known) => (known.began_at, known.can_be_redone),
                None => (at, heading.kind == TurnKind::Undo && !is_redo),
            };
            let stretches = self.stretches_of(&heading, commit)?;
            history.turns.insert(heading.number, Turn { heading, stretches, began_at, can_be_redone });
        }
        let before = history.latest.replace(after.clone());
        if before.as_ref().is_some_and(|before| before.id.root != after.id.root) {
            self.marks.check_step(played, &history.turns[&latest_turn].heading)?;
        }
        history.changes += usize::from(before.is_none_or(|before| before.id.root != after.id.root));
        Ok(history)
    }

    fn stretches_of(&mut self, heading: &Heading, commit: &Commit) -> Verdict<Vec<Stretch>> {
        // An undo takes back those that follow on from each other as one.
        let (mut joined, mut stretches) = (heading.stretches.clone(), Vec::new());
        joined.dedup_by(|next, last| {
            let goes_on = last.after.root == next.before.root && last.is_uncertain == next.is_uncertain;
            if goes_on {
                last.after = next.after.clone();
            }
            goes_on
        });
        for ids in &joined {
            let (before, after) =
                (self.checkpoint(&ids.before, commit)?, self.checkpoint(&ids.after, commit)?);
            stretches.push(Stretch { before, after });
        }
        Ok(stretches)
    }

    fn checkpoint(&mut self, id: &CheckpointId, commit: &Commit) -> Verdict<Rc<Checkpoint>> {
        if !self.checkpoints.contains_key(id) {
            let alike = self.checkpoints.values().find(|known| known.id.coverage == id.coverage);
            let alike = alike.ok_or_else(|| Check::CheckpointIsTrue.fails(format!("nobody took {id:?}")))?;
            let files = Inspector::of(&commit.around).files_of_tree(&id.root)?;
            let between = Checkpoint::in_between(files, id.clone(), alike.skipped.clone());
            self.checkpoints.insert(id.clone(), Rc::new(between));
        }
        Ok(self.checkpoints[id].clone())
    }
}

/// Whether the latest checkpoint has these files, but for what it could not read.
fn holds(history: &History, files: &Files) -> bool {
    history.latest.as_ref().is_some_and(|latest| latest.files == without(files, &latest.skipped))
}

/// The one that an undo says it has taken back.
fn turn_of(result: &Value) -> Option<u64> {
    result["of"].as_str()?.strip_prefix('@')?.parse().ok()
}

/// An undo has reasons of its own to fail or warn, which its model knows. No other job has any.
fn check_reply(run: &Run) -> Verdict {
    let is_undo = matches!(run.job, Job::Undo(..));
    match &run.reply {
        Some(Err(Failure { kind, .. })) => {
            require!(NothingIsDamaged, *kind != ErrorKind::Damaged, "{run:?}");
            require!(FailureIsExplained, is_undo || run.troubles.explain(*kind), "{run:?}");
        }
        Some(Ok(result)) if !is_undo => {
            let are_explained = warnings_of(result).iter().all(|warning| run.troubles.are_named_in(warning));
            require!(WarningIsExplained, are_explained, "{run:?}");
        }
        _ => {}
    }
    Ok(())
}
