//! cairn beside its peers and the machine's floors, in one run.
//!
//! Contenders alternate, the page cache is warm and nothing is waiting to be written when each
//! starts, and each figure is a median.

mod bisect;
mod calls;
mod checkpoints;
mod git;
mod growth;
mod large;
mod memory;
mod outage;
mod page;
mod projects;
mod recovery;
mod remote;
mod report;
mod runs;
mod saves;
mod search;
mod shapes;
mod share;
mod slow_link;
mod tree;
#[cfg(target_os = "linux")]
mod watcher;
mod wide;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

pub use self::calls::HttpServer;
use self::report::Report;
use crate::client::{Home, files_below, output_of};

const GIT: &str = "git --git-dir=../git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false";

#[derive(Args)]
pub struct Bench {
    #[arg(long, default_value = "target/release/cairn")]
    cairn: PathBuf,
    /// A large source tree, such as Linux's. It is copied, and never changed
    #[arg(long)]
    source: PathBuf,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// A bucket to push to, as s3://bucket, for the parts `share`, `remote` and `outage`. The AWS_* variables say where it is
    #[arg(long)]
    bucket: Option<String>,
    /// A directory of real logs, which the part `runs` also digests
    #[arg(long)]
    logs: Option<PathBuf>,
    /// Write a chart of the part `tree` to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    #[arg(value_enum, default_values = ["tree", "checkout", "hooks", "idle", "timeline", "blame", "bisect", "text", "wide", "show", "zip", "junk", "deletions", "ignored", "database", "diffs", "large", "log", "runs", "calls", "busy", "http", "reads", "search", "connect", "growth", "projects", "saves", "versions", "vacuum", "huge", "shapes"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Tree,
    Checkout,
    Hooks,
    Idle,
    #[cfg(target_os = "linux")]
    Watcher,
    #[cfg(target_os = "linux")]
    Giant,
    Wide,
    Show,
    Zip,
    Timeline,
    Blame,
    Bisect,
    Text,
    Junk,
    Deletions,
    Ignored,
    Database,
    Diffs,
    Large,
    Log,
    Runs,
    Calls,
    Busy,
    Http,
    Search,
    Connect,
    Reads,
    Growth,
    Projects,
    Saves,
    Versions,
    Vacuum,
    Huge,
    Shapes,
    Share,
    Remote,
    Outage,
    Page,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut report = Report::start();
        for part in &self.parts {
            let home = Home::new(&self.cairn)?;
            let run = match part {
                Part::Tree => tree::run,
                Part::Checkout => git::checkout,
                Part::Hooks => checkpoints::large,
                Part::Idle => checkpoints::outside_projects,
                #[cfg(target_os = "linux")]
                Part::Watcher => watcher::beside_watchman,
                #[cfg(target_os = "linux")]
                Part::Giant => watcher::giant,
                Part::Wide => wide::turns,
                Part::Show => wide::show,
                Part::Zip => wide::zip,
                Part::Outage => outage::run,
                Part::Timeline => checkpoints::many,
                Part::Blame => memory::blame,
                Part::Bisect => bisect::moves,
                Part::Text => memory::text,
                Part::Junk => checkpoints::junk,
                Part::Deletions => recovery::deletions,
                Part::Ignored => recovery::ignored,
                Part::Database => recovery::database,
                Part::Diffs => git::diffs,
                Part::Large => large::run,
                Part::Log => large::log,
                Part::Runs => runs::run,
                Part::Calls => calls::small,
                Part::Busy => calls::busy,
                Part::Http => calls::http,
                Part::Search => search::run,
                Part::Connect => search::connect,
                Part::Growth => growth::run,
                Part::Projects => projects::run,
                Part::Reads => calls::pipelined_reads,
                Part::Saves => saves::many,
                Part::Versions => saves::versions,
                Part::Vacuum => saves::vacuum,
                Part::Huge => shapes::huge,
                Part::Shapes => shapes::deep_and_wide,
                Part::Share => share::run,
                Part::Remote => remote::run,
                Part::Page => page::run,
            };
            run(&self, &home, &mut report)?;
        }
        Ok(())
    }

    /// Copies the source to `tree` in the home's work directory.
    fn copy_source(&self, home: &Home) -> Result<()> {
        output_of(Command::new("cp").arg("-a").arg(&self.source).arg(home.work().join("tree")))?;
        // A file that was changed just now is not trusted by any stat cache.
        std::thread::sleep(std::time::Duration::from_secs(3));
        Ok(())
    }

    fn contest<const N: usize>(&self, round: impl FnMut() -> Result<[Run; N]>) -> Result<[Run; N]> {
        medians(self.rounds, round)
    }
}

/// The median of each contender, over rounds in which they take turns.
fn medians<const N: usize>(rounds: usize, mut round: impl FnMut() -> Result<[Run; N]>) -> Result<[Run; N]> {
    let rounds: Vec<_> = (0..rounds).map(|_| round()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|at| Run {
        seconds: median(rounds.iter().map(|round| round[at].seconds).collect()),
        mebibytes: rounds.iter().map(|round| round[at].mebibytes).fold(0.0, f64::max),
    }))
}

#[derive(Clone, Copy, Default)]
struct Run {
    seconds: f64,
    /// Peak memory.
    mebibytes: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Run> {
    let began = Instant::now();
    work()?;
    Ok(Run { seconds: began.elapsed().as_secs_f64(), mebibytes: 0.0 })
}

/// The median time of `times` calls.
fn typical<T>(times: usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<Run> {
    let seconds = (0..times).map(|number| Ok(timed(|| work(number))?.seconds)).collect::<Result<_>>()?;
    Ok(Run { seconds: median(seconds), mebibytes: 0.0 })
}

/// Times a line of shell in the home's work directory, where `cairn` is the binary under test.
fn shell(home: &Home, line: &str) -> Result<Run> {
    rustix::fs::sync();
    let cairn = home.command([""; 0]);
    let folder = Path::new(cairn.get_program()).parent().context("a program has a directory")?;
    let mut command = Command::new("time");
    command
        .args(["-f", "%M", "-o"])
        .arg(home.path("memory"))
        .args(["sh", "-ec", line])
        .current_dir(home.work())
        .stdout(Stdio::null());
    command
        .envs(cairn.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("RESTIC_PASSWORD", "benchmark");
    command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH")?));
    let run = timed(|| output_of(&mut command))?;
    Ok(Run { mebibytes: fs::read_to_string(home.path("memory"))?.trim().parse::<f64>()? / 1024.0, ..run })
}

/// Reads `warm` first, so that it is in the page cache.
fn warmed(home: &Home, warm: &str, line: &str) -> Result<Run> {
    shell(home, &format!("tar cf - {warm} | cat"))?;
    shell(home, line)
}

fn megabytes(directory: &Path) -> Result<f64> {
    let bytes =
        files_below(directory)?.iter().map(|file| Ok(file.symlink_metadata()?.len())).sum::<Result<u64>>()?;
    ensure!(bytes > 0, "{} is empty", directory.display());
    Ok(bytes as f64 / 1e6)
}
