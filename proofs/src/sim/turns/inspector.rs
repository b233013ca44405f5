//! Looking at a timeline on a copy of the disk, where nothing fails and nothing matters.

use std::{collections::BTreeMap, sync::Arc};

use cairn::internal::{InMemory, SimulatedDisk, Stage, World};
use cairn_core::{
    State, ToolError,
    effect::Base,
    internal::{Overview, RestoreStash, TakeCheckpoint, TimelineList, TurnKind, Verify},
};

use crate::{
    rig::{Tree, at, read_tree, settings},
    sim::{Check, Verdict, Violation, surroundings::Surroundings, violation::require},
};

pub struct Inspector {
    disk: Arc<SimulatedDisk>,
    engine: InMemory,
}

pub struct Seen {
    /// The name of each step that is listed, and its time in seconds.
    pub steps: BTreeMap<String, i64>,
    pub last_gap_second: Option<i64>,
    /// Whether the latest checkpoint says that it lacks something.
    pub has_skips: bool,
}

fn damage(error: ToolError) -> Violation {
    Check::NothingIsDamaged.fails(error)
}

impl Inspector {
    pub fn of(around: &Arc<Surroundings>) -> Self {
        let disk = Arc::new(around.disk.fork());
        let world = World { clock: around.clone(), ..Arc::new(Stage::on(disk.clone())).world() };
        Self { engine: InMemory::new(State::new(settings(), [0; 32]), world), disk }
    }

    pub fn timeline(&mut self) -> Verdict<Seen> {
        let list = TimelineList {
            steps: true,
            limit: Some(std::num::NonZero::<usize>::MAX),
            ..TimelineList::default()
        };
        let Overview { turns, gaps, skipped, .. } = self.engine.run(list).map_err(damage)?.overview;
        let mut steps = BTreeMap::new();
        for turn in &turns {
            if turn.kind == TurnKind::Agent {
                steps.extend(turn.step_list.iter().map(|step| (step.step.to_string(), step.at.as_second())));
            } else {
                steps.insert(format!("@{}", turn.turn), turn.at.as_second());
            }
        }
        Ok(Seen {
            steps,
            has_skips: !skipped.is_empty(),
            last_gap_second: gaps.iter().map(|gap| gap.at.as_second()).max(),
        })
    }

    /// Whether the project is as the latest checkpoint has it.
    pub fn is_captured(&mut self) -> Verdict<bool> {
        let by_hand = TakeCheckpoint::ByHand { directory: String::new(), message: String::new() };
        Ok(!self.engine.run(by_hand).map_err(damage)?.is_new)
    }

    pub fn files_at(&mut self, checkpoint: &str) -> Result<Tree, ToolError> {
        let copy = self
            .engine
            .run(RestoreStash { stash_id: Some(checkpoint.into()), ..RestoreStash::default() })?
            .target;
        Ok(read_tree(&*self.disk, &at(Base::Temp, copy.trim_start_matches("/tmp"))))
    }

    /// Whether some turn begins or ends with just these files. It may lack those that are the same in `spared`.
    pub fn has_held(&mut self, files: &Tree, spared: &Tree) -> bool {
        let is_whole = |held: Tree| {
            held.keys().all(|path| files.contains_key(path))
                && files.iter().all(|(path, item)| held.get(path).or(spared.get(path)) == Some(item))
        };
        let mut names = (0..200).flat_map(|turn| [format!("@{turn}"), format!("@{turn}^")]);
        names.any(|name| self.files_at(&name).is_ok_and(is_whole))
    }

    pub fn verify(&mut self) -> Verdict {
        let audit = self.engine.run(Verify::Only).map_err(damage)?;
        require!(NothingIsDamaged, audit.sound, "{audit:?}");
        Ok(())
    }
}
