//! Looking at a timeline on a copy of the disk, where nothing fails and nothing matters.

use std::{collections::BTreeSet, sync::Arc};

use cairn::internal::{InMemory, SimulatedDisk};
use cairn_core::{
    ToolError,
    effect::Base,
    internal::{Overview, RestoreStash, TakeCheckpoint, TimelineList, Verify},
};
use serde_json::{Value, json};

use crate::{
    rig::at,
    sim::{
        Check, Verdict, Violation,
        files::{Files, read_files_at},
        process::operation,
        shipped::WORK,
        surroundings::Surroundings,
        violation::require,
    },
};

pub struct Inspector {
    disk: Arc<SimulatedDisk>,
    engine: InMemory,
}

fn damage(error: ToolError) -> Violation {
    Check::NothingIsDamaged.fails(error)
}

impl Inspector {
    pub fn of(around: &Surroundings) -> Self {
        let copy = around.fork();
        Self { engine: copy.command_line(), disk: copy.disk.clone() }
    }

    fn overview(&mut self, turns: u64) -> Verdict<Overview> {
        let list = operation::<TimelineList>(json!({ "project": WORK, "limit": turns }));
        Ok(self.engine.run(list).map_err(damage)?.overview)
    }

    /// As `cairn timeline --json` has it.
    pub fn timeline(&mut self) -> Verdict<Value> {
        Ok(json!(self.overview(1000)?))
    }

    /// What the latest checkpoint says that it lacks.
    pub fn skipped(&mut self) -> Verdict<BTreeSet<String>> {
        Ok(self.overview(1)?.skipped.iter().map(|skipped| skipped.path.to_string()).collect())
    }

    pub fn last_gap_second(&mut self) -> Verdict<Option<i64>> {
        Ok(self.overview(1)?.gaps.iter().map(|gap| gap.at.as_second()).max())
    }

    /// Whether the project is as the latest checkpoint has it.
    pub fn is_captured(&mut self) -> Verdict<bool> {
        let by_hand = TakeCheckpoint::ByHand { directory: WORK.into(), message: String::new() };
        Ok(!self.engine.run(by_hand).map_err(damage)?.is_new)
    }

    pub fn files_at(&mut self, checkpoint: &str) -> Result<Files, ToolError> {
        self.restore(json!({ "stash_id": checkpoint }))
    }

    pub fn files_of_tree(&mut self, hash: &str) -> Verdict<Files> {
        self.restore(json!({ "hash": hash })).map_err(damage)
    }

    fn restore(&mut self, arguments: Value) -> Result<Files, ToolError> {
        let copy = self.engine.run(operation::<RestoreStash>(arguments))?.target;
        Ok(read_files_at(&*self.disk, &at(Base::Temp, copy.trim_start_matches("/tmp"))))
    }

    pub fn verify(&mut self) -> Verdict {
        let audit = self.engine.run(Verify::Only).map_err(damage)?;
        require!(NothingIsDamaged, audit.sound, "{audit:?}");
        Ok(())
    }
}
