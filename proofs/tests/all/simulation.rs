use anyhow::{Context, Result};
use cairn_proofs::sim::{
    Action::{self, *},
    Cluster, Sabotage, run_seeds, simulate,
};

#[test]
fn some_seeds_pass() -> Result<()> {
    run_seeds(0..100)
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
            cluster.kill(0)?;
            cluster.begin(0, Heads)?;
            cluster.settle()?;
            cluster.lose_power()?;
            cluster.audit()?;
        }
    }
    [2874, 4006, 13007, 21045].into_iter().try_for_each(|seed| simulate(seed, Sabotage::None))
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
            if seed == 0 { cluster.kill(0) } else { cluster.lose_power() }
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
    a_crash_anywhere_in_evo_add: [Revise, Revise] => Revise;
    a_crash_anywhere_in_a_save: [Save] => Save;
    a_crash_anywhere_in_ttl: [Save] => Ttl;
    a_crash_anywhere_in_a_drop: [Save, Save, Pin] => Drop;
    a_crash_anywhere_in_a_vacuum: [Save, Save, Save, Drop] => Vacuum;
    a_crash_anywhere_in_a_restore: [Save] => Restore;
    a_crash_anywhere_in_a_push: [Save, Revise] => Push;
    a_crash_anywhere_in_a_pull: [Save, Push, Drop] => Pull;
}

/// The seed that catches it, and what it says.
fn catch(sabotage: Sabotage) -> (u64, String) {
    (0..3000)
        .find_map(|seed| Some((seed, format!("{:#}", simulate(seed, sabotage).err()?))))
        .expect("no seed caught it")
}

#[test]
fn a_missing_sync_is_caught() {
    for below in ["_stage", "_cairn/packs", "_cairn/stashes"] {
        let (seed, why) = catch(Sabotage::DropSyncs(below));
        assert!(simulate(seed, Sabotage::None).is_ok(), "{why}");
    }
}

#[test]
fn a_rename_before_its_sync_is_caught_and_the_seed_repeats_it() {
    let (seed, why) = catch(Sabotage::RenameBeforeSync);
    assert!(simulate(seed, Sabotage::None).is_ok(), "{why}");
    assert_eq!(format!("{:#}", simulate(seed, Sabotage::RenameBeforeSync).unwrap_err()), why);
}

#[test]
fn a_collector_that_skips_its_recheck_is_caught() {
    let (seed, why) = catch(Sabotage::SkipRecheck);
    assert!(simulate(seed, Sabotage::None).is_ok(), "{why}");
}
