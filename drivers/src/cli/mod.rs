//! The command line. It parses arguments, runs the engine's operations and prints their results.

mod blobs;
mod config;
mod digest;
mod files;
mod help;
mod hook;
mod init;
mod machine;
mod maintain;
mod operand;
mod pager;
mod remotes;
mod revisions;
mod run;
mod search;
mod serve;
mod session;
mod setup;
mod share;
mod stashes;
mod terminal;
mod timeline;
mod ui;

use std::{
    fmt,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use cairn_core::internal::Upkeep;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{config::Config, session::Session};

const EXAMPLES: &str = "Examples:
  cairn init                        keep a checkpoint of every turn in this project
  cairn timeline                    see what each turn changed
  cairn undo                        take back the last turn of an agent
  cairn ui                          see it all in a browser
  cairn run -- make test            keep a long output, and show what matters of it
  cairn save logs --name outage     keep a directory
  cairn docs show getting-started   read the manual";

/// The memory and the undo of coding agents
#[derive(Parser)]
#[command(name = "cairn", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The store [default: the project's own if `init` gave it one, or ~/.cas]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Let lists, searches and names reach every project of the store
    #[arg(long, global = true)]
    all_projects: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print only what was asked for: no progress and no remarks
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Use no colour (also NO_COLOR)
    #[arg(long, global = true)]
    no_color: bool,
    /// off, error, warn, info or debug [default: warn]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Set up checkpoints and the MCP server in this project's agents
    Init(init::Init),
    #[command(flatten)]
    Timeline(timeline::Command),
    /// See in a browser what the agents did
    Ui(ui::Ui),
    /// Run a command, keep all its output, and print only what matters of it
    Run(run::Run),
    /// List the runs that are kept of this project
    Runs(run::List),
    /// Show in brief what went wrong in a long log
    Digest(digest::Digest),
    /// Take a checkpoint for an agent's hook. It always exits with 0
    Hook(hook::Usage),
    /// Serve MCP, on standard input and output or over HTTP
    #[command(alias = "m")]
    Mcp(serve::Serve),
    /// Print how to register only the server, where `init` does not reach
    Setup(setup::Setup),
    #[command(flatten)]
    Stash(stashes::Command),
    #[command(flatten)]
    Search(search::Command),
    /// Store and read blobs by hash
    #[command(subcommand, alias = "s")]
    Cas(blobs::Command),
    /// Keep revision histories
    #[command(subcommand)]
    Evo(revisions::Command),
    #[command(flatten)]
    Share(share::Command),
    #[command(flatten)]
    Maintain(maintain::Command),
    /// Show or change the configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Check transcripts that `cairn mcp --record` wrote
    Replay(serve::Replay),
    /// Print a shell's completion script
    #[command(after_help = "Example: source <(cairn completion bash)")]
    Completion { shell: clap_complete::Shell },
    /// Merge packs and clear what has expired. Other commands start it when it is due
    #[command(hide = true)]
    Upkeep,
    /// Tell checkpoints what has changed in a project. A hook starts it, and it ends when it is idle
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Watch { top: PathBuf },
}

/// Why a command ends with a status other than 0.
enum Failure {
    Error(String),
    /// What an argument names is not there.
    NotFound(String),
    /// The result has been printed, and says what failed.
    Partial,
    /// A save or an undo was made, and its result names the files that it left out.
    Incomplete,
    /// By a signal. The engine has cleaned up.
    Interrupted,
    /// Whoever read the output has gone, as `head` does.
    OutputClosed,
    /// That of a command that was run.
    Status(u8),
}

type Result<T = ()> = std::result::Result<T, Failure>;

impl<E: fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Error(error.to_string())
    }
}

/// Names the file that an error is about.
fn about<E: fmt::Display>(path: impl AsRef<std::path::Path>) -> impl FnOnce(E) -> Failure {
    move |error| Failure::Error(format!("{}: {error}", path.as_ref().display()))
}

fn succeed_if(has_succeeded: bool) -> Result {
    if has_succeeded { Ok(()) } else { Err(Failure::Partial) }
}

pub fn main() -> ExitCode {
    // glibc keeps freed buffers for reuse only up to the largest size that it has seen freed. Without
    // this, each megabyte that passes through is mapped, zeroed and unmapped again.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(24 << 20)));
    hook::run_if_asked();
    // The groups are worked out only if there is help or an error to print.
    let cli = Cli::try_parse().or_else(|_| Cli::from_arg_matches(&Cli::command_with_groups().get_matches()));
    match cli.unwrap_or_else(|error| error.exit()).run() {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(Failure::Status(status)) => status.into(),
        Err(Failure::Partial) => ExitCode::FAILURE,
        Err(Failure::Incomplete) => ExitCode::from(3),
        Err(Failure::Interrupted) => {
            let _ = writeln!(io::stderr(), "interrupted");
            ExitCode::FAILURE
        }
        Err(Failure::Error(message) | Failure::NotFound(message)) => {
            let _ = writeln!(io::stderr(), "error: {}", terminal::plain_lines(&message));
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(self) -> Result {
        let Self { command, global } = self;
        // The process ends with the command, so freeing what its engine remembers would only take time.
        let session =
            || Config::load(&global).map(|config| std::mem::ManuallyDrop::new(Session::new(config, &global)));
        match command {
            Command::Init(init) => init.run(&global, &mut *session()?),
            Command::Timeline(command) => command.run(&mut *session()?),
            Command::Ui(ui) => ui.run(&global),
            Command::Run(run) => run.run(&global),
            Command::Runs(list) => list.run(&mut *session()?),
            Command::Digest(digest) => digest.run(&mut *session()?),
            Command::Hook(_) => Ok(()),
            Command::Mcp(serve) => serve.run(Config::load(&global)?),
            Command::Setup(setup) => setup.run(&global),
            Command::Stash(command) => command.run(&mut *session()?),
            Command::Search(command) => command.run(&mut *session()?),
            Command::Cas(command) => command.run(&mut *session()?),
            Command::Evo(command) => command.run(&mut *session()?),
            Command::Share(command) => command.run(&mut *session()?),
            Command::Maintain(command) => command.run(&mut *session()?),
            Command::Config(command) => command.run(&global),
            Command::Replay(replay) => replay.run(&global),
            Command::Upkeep => session()?.run(Upkeep),
            #[cfg(target_os = "linux")]
            Command::Watch { top } => Ok(crate::executor::serve_as_watcher(top)?),
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "cairn", &mut script);
                terminal::print(&String::from_utf8_lossy(&script))
            }
        }
    }
}
