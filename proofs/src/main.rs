//! The proofs that take too long, or need too much, for `cargo test`.

use std::path::PathBuf;

use anyhow::Result;
use cairn_proofs::{
    agree, bench::Bench, conformance, eval::Eval, kills, mishaps, remote_kills, repositories, reverts, sim,
};
use clap::{Args, Parser, ValueEnum};

#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Run cairn beside its peers, and print the ratios
    Bench(Bench),
    /// Score search on public collections
    Eval(Eval),
    /// Run the simulator on a range of seeds
    Simulate {
        #[arg(long, default_value_t = 0)]
        first: u64,
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// Histories of stores that share one remote
        #[arg(long)]
        remote: bool,
        /// Histories of several projects in one store
        #[arg(long, conflicts_with = "remote")]
        projects: bool,
    },
    /// Kill real pushes and vacuums of a remote, beside live ones
    KillRemote {
        #[arg(long, default_value = "target/release/cairn")]
        cairn: PathBuf,
        #[arg(long, default_value_t = 100)]
        count: usize,
        /// A new prefix, as s3://bucket/prefix [default: a directory]
        #[arg(long)]
        remote: Option<String>,
    },
    /// Kill real processes in mid-save and mid-vacuum, beside a live one
    Kill {
        #[arg(long, default_value = "target/release/cairn")]
        cairn: PathBuf,
        #[arg(long, default_value_t = 50)]
        count: usize,
    },
    /// Save, diff and roll back generated repositories, and hold the results to what git says
    Repositories(Campaign),
    /// Undo the turns of generated histories in any order, and hold the results to `git revert`
    Reverts(Campaign),
    /// Undo and redo an agent's git and shell commands, and hold the results to what git said before and after them
    Mishaps(Campaign),
    /// Make 500 changes for each seed under a real watcher, and hold its checkpoints to those of walks
    #[cfg(target_os = "linux")]
    Watched(Campaign),
    /// Serve the conformance suite's fixtures over HTTP, on loopback
    Conformance { port: u16 },
    /// Compare the local embedder's vectors with Ollama's
    Agree { folder: String, url: String, model: String },
}

/// Runs of the real binary, one for each seed.
#[derive(Args)]
struct Campaign {
    #[arg(long, default_value = "target/release/cairn")]
    cairn: PathBuf,
    #[arg(long, default_value_t = 0)]
    first: u64,
    #[arg(long, default_value_t = 200)]
    count: u64,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Agree { folder, url, model } => agree::run(folder, url, model),
        Command::Bench(bench) => bench.run(),
        Command::Eval(eval) => eval.run(),
        Command::Simulate { first, count, projects: true, .. } => {
            sim::run_seeds(first..first + count, |seed| sim::simulate_projects(seed, sim::Sabotage::None))
        }
        Command::Simulate { first, count, remote: false, .. } => {
            sim::run_seeds(first..first + count, sim::simulate_any)
        }
        Command::Simulate { first, count, remote: true, .. } => {
            sim::run_seeds(first..first + count, |seed| sim::simulate_remote(seed, sim::Sabotage::None))
        }
        Command::KillRemote { cairn, count, remote } => {
            remote_kills::run(&cairn, count, remote.as_deref().unwrap_or("../remote"))
        }
        Command::Kill { cairn, count } => kills::run(&cairn, count),
        Command::Repositories(Campaign { cairn, first, count }) => {
            repositories::run(&cairn, first..first + count)
        }
        Command::Reverts(Campaign { cairn, first, count }) => {
            reverts::run(&cairn, first..first + count).map(|tally| println!("{tally}"))
        }
        Command::Mishaps(Campaign { cairn, first, count }) => {
            mishaps::run(&cairn, mishaps::Format::value_variants(), first..first + count)
        }
        #[cfg(target_os = "linux")]
        Command::Watched(Campaign { cairn, first, count }) => {
            cairn_proofs::watched::run(&cairn, first..first + count, 500).map(|tally| println!("{tally}"))
        }
        Command::Conformance { port } => conformance::serve(port),
    }
}
