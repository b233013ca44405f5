//! A deterministic simulator: several processes on one simulated disk, with every effect a chance to fail.
//!
//! One seed decides the workload, the order in which effects complete, and each fault.

mod audit;
mod brief;
mod checks;
mod cluster;
mod directory;
mod failures;
mod faults;
mod files;
mod in_flight;
mod layout;
mod model;
mod process;
mod projects;
mod remote;
mod restores;
mod round;
mod sabotage;
mod shipped;
mod space;
mod surroundings;
mod turns;
mod violation;
mod warnings;
mod watchers;
mod whose;
mod workload;

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use anyhow::{Result, anyhow, bail};

pub use self::{
    cluster::Cluster,
    faults::Access,
    projects::simulate_projects,
    remote::{Ending, RemoteAction, interrupt_at_every_request, simulate_remote},
    sabotage::Sabotage,
    surroundings::Surroundings,
    turns::{Aim, Story, simulate_turns},
    violation::{Check, Verdict, Violation},
    whose::simulate_whose,
    workload::Action,
};

/// The odds, as one in so many, of each thing that can happen between two effects.
struct Weather {
    cancel: u32,
    edit: u32,
    io_error: u32,
    spoilt_path: u32,
    full_disk: u32,
    clock_jump: u32,
    kill: u32,
    power_failure: u32,
    /// A new call, while others run.
    overlap: u32,
}

pub fn simulate(seed: u64, sabotage: Sabotage) -> Verdict {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut odds = |least| round::odds(&mut random, least);
    let weather = Weather {
        cancel: odds(40),
        edit: odds(3),
        io_error: odds(30),
        spoilt_path: odds(30),
        full_disk: odds(150),
        clock_jump: odds(50),
        kill: odds(100),
        power_failure: odds(100),
        // Calls that overlap find races. Calls that do not can build on each other.
        overlap: if seed.is_multiple_of(3) { 250 } else { 25 },
    };
    let (users, mut calls) = (random.usize(2..=4), random.usize(10..40));
    let actions = Action::mix(&mut random);
    let mut cluster = Cluster::new(seed, users, sabotage);
    for action in Action::opening(&mut random) {
        cluster.begin(0, *action)?;
        cluster.settle()?;
    }
    while calls > 0 || !cluster.is_quiet() {
        let user = random.usize(..users);
        let mut strikes = |odds| calls > 0 && random.u32(..odds) == 0;
        let new_call = if cluster.is_quiet() || cluster.is_stalled() { 2 } else { weather.overlap };
        if strikes(weather.edit) {
            cluster.edit_during_save(user);
        }
        if strikes(weather.cancel) {
            cluster.cancel_one(user)?;
        } else if strikes(weather.io_error) {
            cluster.fail_next_effect();
        } else if strikes(weather.spoilt_path) {
            cluster.spoil_a_path(user);
        } else if strikes(weather.full_disk) {
            cluster.fill_disk();
        } else if strikes(weather.clock_jump) {
            cluster.jump_clock();
        } else if strikes(weather.kill) {
            cluster.kill(user);
        } else if strikes(weather.power_failure) {
            cluster.lose_power()?;
        } else if strikes(new_call) {
            calls -= 1;
            cluster.begin(user, actions[random.usize(..actions.len())])?;
        } else {
            cluster.step()?;
        }
    }
    if random.bool() {
        cluster.lose_power()?;
    }
    cluster.audit()
}

/// Every fifth seed also has a history of hooks and undos, every tenth one of writers at once, and every twentieth
/// one of several projects.
pub fn simulate_any(seed: u64) -> Verdict {
    simulate(seed, Sabotage::None)?;
    match seed % 20 {
        0 | 5 | 10 | 15 => simulate_turns(seed / 5, Sabotage::None),
        9 | 14 => simulate_whose(seed / 5, Sabotage::None),
        19 => simulate_projects(seed / 20, Sabotage::None),
        _ => Ok(()),
    }
}

pub fn run_seeds(seeds: Range<u64>, history: fn(u64) -> Verdict) -> Result<()> {
    let threads = thread::available_parallelism()?.get();
    let run = |seed| {
        let outcome =
            catch_unwind(AssertUnwindSafe(|| Ok(history(seed)?))).unwrap_or_else(|_| Err(anyhow!("a panic")));
        outcome.inspect_err(|error| eprintln!("seed {seed}: {error:#}")).is_err()
    };
    let failures: usize = thread::scope(|scope| {
        let start = |first| {
            scope.spawn({
                let seeds = seeds.clone();
                move || seeds.skip(first).step_by(threads).filter(|seed| run(*seed)).take(10).count()
            })
        };
        Vec::from_iter((0..threads).map(start)).into_iter().map(|thread| thread.join().unwrap_or(1)).sum()
    });
    if failures > 0 {
        bail!("{failures} seeds failed; the same command with `--first SEED --count 1` runs one again");
    }
    println!("seeds {seeds:?} passed");
    Ok(())
}
