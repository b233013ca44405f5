//! `cairn cas …`.

use std::{
    fs::{self, File, Permissions},
    io,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use cairn_core::internal::{AddInput, CasDiff, CasGet, CasList, CasRead, RemoveBlob, WriteBlob};
use clap::{Args, Subcommand};

use super::{Failure, Result, Session, about, stashes::diff::binaries};
use crate::driver::{Patient, is_abandoned};

#[derive(Subcommand)]
pub enum Command {
    /// Store a file of any size, and print its hash
    #[command(after_help = "Example: make test 2>&1 | cairn cas add -")]
    Add {
        /// The file, or - for standard input
        path: PathBuf,
    },
    /// Write a blob, a stashed file or a run out, or show its length and type
    #[command(after_help = "Example: cairn cas get <hash> - | less")]
    Get {
        hash: String,
        /// A new file, or - for standard output
        path: Option<PathBuf>,
        /// Overwrite the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// List the hashes of the loose blobs
    #[command(after_help = "Example: cairn cas list --limit 10")]
    List {
        /// At most this many
        #[arg(long)]
        limit: Option<NonZeroUsize>,
    },
    /// Remove a loose blob that no revision names
    #[command(after_help = "Example: cairn cas rm <hash>")]
    Rm { hash: String },
    /// Show part of a blob, a stashed file or a run
    #[command(after_help = "Example: cairn cas read --stash latest --grep 'error|FAILED' --context 3")]
    Read(Box<Read>),
    /// Show how two blobs, trees or revisions differ
    #[command(after_help = "Example: cairn cas diff <old> <new> | git apply")]
    Diff {
        from: String,
        to: String,
        /// Unchanged lines around each change [default: 3]
        #[arg(long)]
        context: Option<u32>,
        /// The file name to give two blobs [default: blob]
        #[arg(long)]
        path: Option<String>,
    },
}

#[derive(Args)]
pub struct Read {
    /// A hash, or a run
    #[arg(required_unless_present_any = ["stash", "subject"])]
    hash: Option<String>,
    /// Read from this stash, which may be REMOTE:STASH
    #[arg(long, value_name = "ID", conflicts_with = "hash")]
    stash: Option<String>,
    /// Read the newest text of this plan or note
    #[arg(long, conflicts_with_all = ["hash", "stash"])]
    subject: Option<String>,
    /// A file in the stash or the archive, such as logs.zip/build.txt, or for --grep a directory
    #[arg(long)]
    path: Option<String>,
    /// The first line, counted from 1
    #[arg(long, value_name = "N")]
    start_line: Option<NonZeroU64>,
    /// [default: 200]
    #[arg(long, value_name = "N")]
    line_count: Option<NonZeroU64>,
    /// The last N lines
    #[arg(long, value_name = "N")]
    tail: Option<NonZeroU64>,
    /// The lines that match a regular expression
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Match letters in either case
    #[arg(long, requires = "grep")]
    ignore_case: bool,
    /// Lines around each match
    #[arg(long, value_name = "N", requires = "grep")]
    context: Option<u64>,
    /// Stop after N matches
    #[arg(long, value_name = "N", requires = "grep")]
    max_matches: Option<NonZeroUsize>,
    /// Only the last N matches
    #[arg(long, value_name = "N", requires = "grep", conflicts_with = "max_matches", alias = "last")]
    last_matches: Option<NonZeroUsize>,
    /// Only count the matching lines
    #[arg(long, requires = "grep")]
    count: bool,
    /// Show in brief what went wrong, as `cairn digest` does
    #[arg(long)]
    digest: bool,
    /// For --digest: a passing run, or its stash or hash
    #[arg(long, value_name = "ID")]
    against: Option<String>,
    /// The most bytes to print
    #[arg(long, value_name = "N", value_parser = super::digest::budget)]
    budget: Option<usize>,
    /// Leave out the time at the start of each line
    #[arg(long)]
    no_timestamps: bool,
    /// The first byte
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// How many bytes. Binary ones are printed in base64
    #[arg(long, value_name = "N")]
    byte_count: Option<NonZeroUsize>,
    /// The size that an image would be scaled to
    #[arg(long, value_name = "PIXELS")]
    max_edge: Option<NonZeroU32>,
    /// Keep colour codes, and what carriage returns draw over
    #[arg(long)]
    raw: bool,
    /// Read all text that has no byte order mark as this, such as gbk or latin1
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Go on where the same command stopped
    #[arg(long)]
    cursor: Option<String>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Add { path } => {
                let executor = session.driver()?.executor();
                match path.to_str() {
                    Some("-") => executor.set_input(Patient(io::stdin())),
                    _ if path.is_dir() => {
                        return Err(about(path)("it is a directory; `cairn save` stores those"));
                    }
                    _ => executor.set_input(File::open(&path).map_err(about(&path))?),
                }
                session.report(AddInput).map(drop)
            }
            Self::Get { hash, path: None, .. } => session.report(CasGet { hash, content: false }).map(drop),
            Self::Get { hash, path: Some(path), force } => write_out(session, hash, &path, force),
            Self::List { limit } => {
                let mut hashes = session.run(CasList { limit, cursor: None })?;
                hashes.next_cursor = None;
                session.tell_as(&hashes.result, &hashes)
            }
            Self::Rm { hash } => session.present(RemoveBlob { hash }, |_| String::new()).map(drop),
            Self::Read(read) => read.run(session),
            Self::Diff { from, to, context, path } => session
                .report(CasDiff { from, to, context, path, cursor: None, binaries: binaries() })
                .map(drop),
        }
    }
}

/// A file appears only once all of it has been checked.
fn write_out(session: &mut Session, hash: String, path: &Path, overwrites: bool) -> Result {
    let is_stream = fs::metadata(path).is_ok_and(|stat| !stat.is_file() && !stat.is_dir());
    if is_stream || path == Path::new("-") {
        let executor = session.driver()?.executor();
        if is_stream {
            executor.set_output(File::options().write(true).open(path).map_err(about(path))?);
        } else {
            executor.set_output(Patient(io::stdout()));
        }
        return match session.run(WriteBlob { hash }) {
            Err(_) if is_abandoned(io::stdout()) => Err(Failure::OutputClosed),
            written => written.map(drop),
        };
    }
    if path.symlink_metadata().is_ok() && !overwrites {
        return Err(about(path)("it exists; --force overwrites it"));
    }
    let directory = super::config::absolute(path)?.with_file_name("");
    let new = tempfile::Builder::new()
        .prefix(".cairn-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory);
    let new = new.map_err(|error| about(path)(error.kind()))?;
    session.driver()?.executor().set_output(new.as_file().try_clone()?);
    let written = session.run(WriteBlob { hash })?;
    new.as_file().sync_all().map_err(about(path))?;
    if overwrites { new.persist(path) } else { new.persist_noclobber(path) }.map_err(about(path))?;
    session.show(&written, |_| String::new())
}

impl Read {
    fn run(self, session: &mut Session) -> Result {
        let call = CasRead {
            region: None,
            hash: self.hash,
            stash_id: self.stash,
            subject: self.subject,
            path: self.path,
            start_line: self.start_line,
            line_count: self.line_count,
            tail: self.tail,
            grep: self.grep,
            ignore_case: self.ignore_case,
            context: self.context.unwrap_or(0),
            max_matches: self.max_matches,
            last_matches: self.last_matches,
            count: self.count,
            digest: self.digest,
            against: self.against,
            budget: self.budget.and_then(NonZeroUsize::new),
            no_timestamps: self.no_timestamps,
            offset: self.offset,
            byte_count: self.byte_count,
            max_edge: self.max_edge,
            raw: self.raw,
            encoding: self.encoding,
            keeps_colours: false,
            // A loop over the pages starts with an empty one.
            cursor: self.cursor.filter(|cursor| !cursor.is_empty()),
        };
        session.report(call).map(drop)
    }
}
