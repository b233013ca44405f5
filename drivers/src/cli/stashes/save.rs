use std::{
    io,
    path::{Path, PathBuf},
};

use cairn_core::internal::{SaveInput, SaveStash};
use clap::Args;

use crate::cli::{Failure, Result, Session, machine};
use crate::driver::Patient;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn save . --gitignore --name before\n  cairn save ci-logs --tag ci --ttl 30d"
)]
pub struct Save {
    /// The file or directory, or - for standard input
    path: PathBuf,
    /// A name to find it by
    #[arg(long)]
    name: Option<String>,
    /// Labels to filter by. `keep` protects it from sweep and cleanup
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// The tool that made the files
    #[arg(long)]
    tool: Option<String>,
    /// Where they came from, such as a URL
    #[arg(long)]
    source: Option<String>,
    /// When it expires: a duration such as 7d, a date, or never [default: from the config]
    #[arg(long, allow_hyphen_values = true)]
    ttl: Option<String>,
    /// Index it now, and embed it if an embedder is set
    #[arg(long)]
    index: bool,
    /// Save only what git would list: no .git, and nothing ignored unless it is tracked
    #[arg(long)]
    gitignore: bool,
    /// Leave out what this matches, as in .gitignore (repeatable)
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Store nothing if the scan finds credentials
    #[arg(long)]
    fail_on_secrets: bool,
    /// Do not scan for credentials
    #[arg(long, conflicts_with = "fail_on_secrets")]
    no_scan: bool,
    /// Read every file again, even one whose size and times have not changed
    #[arg(long)]
    rehash: bool,
}

impl Save {
    pub fn run(self, session: &mut Session) -> Result {
        let is_input = self.path == Path::new("-");
        if is_input && (self.gitignore || !self.exclude.is_empty()) {
            return Err(
                "standard input is one file, so --gitignore and --exclude have nothing to leave out".into()
            );
        }
        let save = SaveStash {
            path: machine::argument(if is_input { ".".into() } else { self.path })?,
            name: self.name,
            tags: self.tags,
            ttl: self.ttl.or_else(|| Some(session.config.ttl_for(self.tool.as_deref().unwrap_or_default()))),
            tool: self.tool,
            source: self.source.filter(|source| !source.is_empty()),
            index: self.index,
            gitignore: self.gitignore,
            exclude: self.exclude,
            fail_on_secrets: self.fail_on_secrets,
            skips_scan: self.no_scan,
            rehash: self.rehash,
            omits_files: false,
        };
        let saved = if is_input {
            session.driver()?.executor().set_input(Patient(io::stdin()));
            session.report(SaveInput(save))?
        } else {
            session.report(save)?
        };
        if saved.failed_count == 0 { Ok(()) } else { Err(Failure::Incomplete) }
    }
}
