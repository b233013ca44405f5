use anyhow::{Context, Result};
use cairn_proofs::sim::{
    Action::{self, *},
    Check, Cluster, Sabotage, Verdict, run_seeds, simulate, simulate_any, simulate_remote, simulate_turns,
};

#[test]
fn some_seeds_pass() -> Result<()> {
    run_seeds(0..100, simulate_any)
}

#[test]
fn some_histories_of_a_shared_remote_pass() -> Result<()> {
    run_seeds(0..100, |seed| simulate_remote(seed, Sabotage::None))
}

/// A drop or a vacuum comes while a stash of the first format is being opened.
#[test]
fn a_read_in_place_finds_a_stash_and_its_packs_in_one_look() -> Result<()> {
    Ok([1712, 5277, 18517, 18522].into_iter().try_for_each(|seed| simulate_remote(seed, Sabotage::None))?)
}

/// A vacuum deletes a pack before the record that needs it arrives, and that push then fails.
#[test]
fn a_late_record_of_the_first_format_is_listed_only_if_it_is_whole() -> Result<()> {
    Ok(simulate_remote(10352, Sabotage::None)?)
}

#[test]
fn a_failed_hook_that_is_noted_twice_hides_no_later_gap() -> Result<()> {
    Ok(simulate_turns(3939, Sabotage::None)?)
}

/// A writer dies before its sync, another process indexes its revision, and then the power fails.
#[test]
fn the_index_never_vouches_for_an_unsynced_revision() -> Result<()> {
    for effects in 0..60 {
        for seed in 0..4 {
            let mut cluster = Cluster::new(seed, 1, Sabotage::None);
            cluster.begin(0, Add)?;
            cluster.settle()?;
            cluster.begin(0, Revise)?;
            (0..effects).try_for_each(|_| cluster.step())?;
            cluster.kill(0);
            cluster.begin(0, Heads)?;
            cluster.settle()?;
            cluster.lose_power()?;
            cluster.audit()?;
        }
    }
    Ok(())
}

/// Runs `action` after `prelude`, and crashes after each of its effects in turn.
fn crash_at_every_effect(prelude: &[Action], action: Action) -> Result<()> {
    for effects in 0.. {
        let mut is_over = true;
        // A power failure can leave many states, so each point meets several.
        for seed in 0..4 {
            let mut cluster = Cluster::new(seed, 1, Sabotage::None);
            prelude
                .iter()
                .try_for_each(|action| cluster.begin(0, *action).and_then(|()| cluster.settle()))?;
            cluster.begin(0, action)?;
            assert!(!cluster.is_quiet(), "{action:?} had nothing to do");
            (0..effects).try_for_each(|_| cluster.step())?;
            is_over &= cluster.is_quiet();
            cluster.kill(0);
            if seed == 0 { Ok(()) } else { cluster.lose_power() }
                .and_then(|()| cluster.audit())
                .with_context(|| format!("after {effects} effects, seed {seed}"))?;
        }
        if is_over {
            break;
        }
    }
    Ok(())
}

macro_rules! crash_tests {
    ($($name:ident: $prelude:expr => $action:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            crash_at_every_effect(&$prelude, $action)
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
    a_stale_stat_cache_is_caught: Sabotage::IgnoreTimes => SaveIsTrue;
    a_lock_that_is_kept_is_caught: Sabotage::KeepLock => CollectorIsNotHeldOff;
}

sabotage_tests! {
    simulate_turns;
    an_unsynced_timeline_is_caught: Sabotage::DropSyncs("_cairn/timelines") => AcknowledgedLasts;
    a_collector_that_forgets_the_timelines_is_caught: Sabotage::HideTimelines => NothingIsDamaged;
    a_failed_hook_that_leaves_no_gap_is_caught: Sabotage::ForgetAttempts => GapIsShown;
    a_checkpoint_that_misses_a_change_is_caught: Sabotage::IgnoreTimes => CheckpointIsTrue;
    a_redo_that_removes_too_little_is_caught: Sabotage::RemoveNothing => UndoLosesNothing;
}

sabotage_tests! {
    simulate_remote;
    a_push_that_does_not_look_again_is_caught: Sabotage::BlindPush => AcknowledgedLasts;
    a_vacuum_that_does_not_look_again_is_caught: Sabotage::BlindVacuum => AcknowledgedLasts;
    a_remote_that_is_never_freed_is_caught: Sabotage::KeepRemotePacks => SpaceIsFreed;
}
