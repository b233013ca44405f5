//! One test binary, since linking is most of what a test costs here.

mod awkward_trees;
mod checkpoints;
mod collection;
mod damage;
mod diffs;
mod disk_contract;
mod import;
mod layers;
mod local_model;
mod macos;
mod manual;
mod path_rules;
mod projects;
mod properties;
mod races;
mod reading;
mod rollback;
mod search;
mod serving;
mod sharing;
mod simulation;
mod snapshots;
mod transcripts;
mod upkeep;

use std::path::{Path, PathBuf};

use anyhow::Result;
use cairn_proofs::client::Home;

fn home() -> Result<Home> {
    Home::new(env!("CARGO_BIN_EXE_cairn-under-test"))
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Checks a property on values from fixed seeds, so that a failure comes back.
fn for_all<A: quickcheck::Arbitrary + std::fmt::Debug>(cases: u64, size: usize, property: fn(A) -> bool) {
    quickcheck::QuickCheck::new()
        .rng(quickcheck::Gen::from_size_and_seed(size, 1))
        .tests(cases)
        .quickcheck(property);
}

#[track_caller]
fn assert_holds(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
