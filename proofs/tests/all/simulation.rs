use anyhow::{Context, Result};
use cairn_proofs::sim::{
    Action::{self, *},
    Check, Cluster, Sabotage, Verdict, run_seeds, simulate, simulate_any, simulate_projects, simulate_remote,
    simulate_turns, simulate_whose,
};

use crate::sample;

#[test]
fn some_seeds_pass() -> Result<()> {
    run_seeds(0..sample(100), simulate_any)
}

#[test]
fn some_histories_of_a_shared_remote_pass() -> Result<()> {
    run_seeds(0..sample(100), |seed| simulate_remote(seed, Sabotage::None))
}

#[test]
fn some_histories_of_several_projects_pass() -> Result<()> {
    run_seeds(0..sample(40), |seed| simulate_projects(seed, Sabotage::None))
}

/// Begins `action` after `prelude`.
pub fn begun(seed: u64, prelude: &[Action], action: Action) -> Verdict<Cluster> {
    let mut cluster = Cluster::new(seed, 1, Sabotage::None);
    for earlier in prelude {
        cluster.begin(0, *earlier)?;
        cluster.settle()?;
    }
    cluster.begin(0, action)?;
    assert!(!cluster.is_quiet(), "{action:?} had nothing to do");
    Ok(cluster)
}

fn crash_at_every_write(prelude: &[Action], action: Action) -> Result<()> {
    // A power failure can leave many states, so each point meets several.
    for seed in 0..=sample(3) {
        for steps in begun(seed, prelude, action)?.crash_points()? {
            let mut cluster = begun(seed, prelude, action)?;
            (0..steps).try_for_each(|_| cluster.step())?;
            cluster.kill(0);
            if seed == 0 { Ok(()) } else { cluster.lose_power() }
                .and_then(|()| cluster.audit())
                .with_context(|| format!("after {steps} steps, seed {seed}"))?;
        }
    }
    Ok(())
}

macro_rules! crash_tests {
    ($($name:ident: $prelude:expr => $action:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            crash_at_every_write(&$prelude, $action)
        }
    )*};
}

crash_tests! {
    a_crash_anywhere_in_the_first_add: [] => Add;
    a_crash_anywhere_in_a_piped_add: [Add] => Pipe;
    a_crash_anywhere_in_evo_add: [Revise, Revise] => Revise;
    a_crash_anywhere_in_a_save: [Save] => Save;
    a_crash_anywhere_in_ttl: [Save] => Ttl;
    a_crash_anywhere_in_a_drop: [Save, Save, Pin] => Drop;
    a_crash_anywhere_in_a_vacuum: [Save, Save, Save, Drop] => Vacuum;
    a_crash_anywhere_in_upkeep: [Save, Save, Save, Save, Drop] => Upkeep;
    a_crash_anywhere_in_a_restore: [Save] => Restore;
    a_crash_anywhere_in_a_push: [Save, Revise] => Push;
    a_crash_anywhere_in_a_pull: [Save, Push, Drop] => Pull;
}

/// Some history must fail `check` with the sabotage, the same way each time, and pass without it.
fn assert_caught(simulate: fn(u64, Sabotage) -> Verdict, sabotage: Sabotage, check: Check) {
    let failures = (0..3000).filter_map(|seed| Some((seed, simulate(seed, sabotage).err()?)));
    // One bug may break several promises, but the check that is meant for it must be among the first to see it.
    let caught = failures.take(12).find(|(_, violation)| violation.check == check);
    let (seed, violation) = caught.unwrap_or_else(|| panic!("{check:?} does not catch {sabotage:?}"));
    assert_eq!(simulate(seed, sabotage).unwrap_err().detail, violation.detail);
    simulate(seed, Sabotage::None).unwrap();
}

macro_rules! sabotage_tests {
    ($simulate:ident; $($name:ident: $sabotage:expr => $check:ident;)*) => {$(
        #[test]
        fn $name() {
            assert_caught($simulate, $sabotage, Check::$check);
        }
    )*};
}

sabotage_tests! {
    simulate;
    an_unsynced_file_is_caught: Sabotage::DropSyncs("_stage") => NothingIsDamaged;
    an_unsynced_pack_is_caught: Sabotage::DropSyncs("_cairn/packs") => NothingIsDamaged;
    an_unsynced_record_is_caught: Sabotage::DropSyncs("_cairn/stashes") => AcknowledgedLasts;
    a_rename_before_its_sync_is_caught: Sabotage::RenameBeforeSync => NothingIsDamaged;
    a_collector_that_skips_its_recheck_is_caught: Sabotage::SkipRecheck => NothingIsDamaged;
    a_failure_with_no_cause_is_caught: Sabotage::FailForNoReason => FailureIsExplained;
    a_search_that_finds_nothing_is_caught: Sabotage::FindNothing => SearchFinds;
    a_vacuum_that_frees_nothing_is_caught: Sabotage::KeepPacks => SpaceIsFreed;
    a_restore_that_removes_too_much_is_caught: Sabotage::RemoveSpared => RestoreSpares;
    a_restore_that_removes_too_little_is_caught: Sabotage::RemoveNothing => RestoreIsExact;
    a_restore_that_leaves_a_file_out_and_says_so_is_caught: Sabotage::LeaveFileOut => RestoreIsExact;
    a_restore_that_deletes_nothing_and_says_so_is_caught: Sabotage::PleadIgnorance => RestoreIsExact;
    a_search_that_warns_for_no_reason_is_caught: Sabotage::WarnForNoReason => WarningIsExplained;
    a_stale_stat_cache_is_caught: Sabotage::IgnoreTimes => SaveIsTrue;
    a_lock_that_is_kept_is_caught: Sabotage::KeepLock => CollectorIsNotHeldOff;
}

sabotage_tests! {
    simulate_turns;
    an_unsynced_timeline_is_caught: Sabotage::DropSyncs("_cairn/timelines") => AcknowledgedLasts;
    a_collector_that_forgets_the_timelines_is_caught: Sabotage::HideTimelines => NothingIsDamaged;
    a_failed_hook_that_leaves_no_gap_is_caught: Sabotage::ForgetAttempts => GapIsShown;
    a_watcher_that_loses_events_in_silence_is_caught: Sabotage::LoseEvents => CheckpointIsTrue;
    a_checkpoint_that_misses_a_change_is_caught: Sabotage::IgnoreTimes => CheckpointIsTrue;
    an_undo_that_does_nothing_is_caught: Sabotage::UndoNothing => UndoIsExact;
    an_undo_that_removes_too_little_is_caught: Sabotage::RemoveNothing => UndoIsExact;
    an_undo_that_leaves_a_file_out_and_says_so_is_caught: Sabotage::LeaveFileOut => WarningIsExplained;
    an_undo_that_warns_for_no_reason_is_caught: Sabotage::WarnForNoReason => WarningIsExplained;
}

sabotage_tests! {
    simulate_whose;
    an_undo_of_what_may_be_the_persons_is_caught: Sabotage::UndoUncertain => ChangeIsWhoseItWas;
    an_undo_that_leaves_something_in_silence_is_caught: Sabotage::HideUncertain => ChangeIsWhoseItWas;
}

sabotage_tests! {
    simulate_projects;
    a_caller_that_sees_all_projects_is_caught: Sabotage::SeeAllProjects => ProjectsAreApart;
    a_blob_that_no_project_claims_is_caught: Sabotage::HideClaims => ProjectsAreApart;
    an_ignored_file_that_is_shown_is_caught: Sabotage::ForgetIgnoreRules => IgnoredStaysHidden;
    a_project_that_finds_nothing_of_its_own_is_caught: Sabotage::FindNothing => OwnIsFound;
}

sabotage_tests! {
    simulate_remote;
    a_push_that_does_not_look_again_is_caught: Sabotage::BlindPush => AcknowledgedLasts;
    a_vacuum_that_does_not_look_again_is_caught: Sabotage::BlindVacuum => AcknowledgedLasts;
    a_remote_that_is_never_freed_is_caught: Sabotage::KeepRemotePacks => SpaceIsFreed;
}
