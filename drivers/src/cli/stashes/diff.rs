use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    path::PathBuf,
};

use cairn_core::internal::{Binaries, Compared, Diff, LeftOut, LineCounts, Point};
use clap::Args;

use crate::cli::{
    Result, Session, machine,
    terminal::{content, count, lines, table, word},
};

const BAR_WIDTH: u64 = 40;
const SHOWN_OMISSIONS: usize = 10;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn diff latest . --stat\n  cairn diff before --stash after --patch | git apply"
)]
pub struct Compare {
    /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
    id: String,
    /// The directory, or another checkpoint
    #[arg(required_unless_present = "stash")]
    dir: Option<PathBuf>,
    /// Compare with this stash instead
    #[arg(long, value_name = "ID", conflicts_with = "dir")]
    stash: Option<String>,
    /// Print a unified diff
    #[arg(long)]
    patch: bool,
    /// Print how many lines of each file have changed
    #[arg(long)]
    stat: bool,
    /// Only this file or directory (repeatable)
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
}

impl Compare {
    pub fn run(mut self, session: &mut Session) -> Result {
        let is_checkpoint = |dir: &mut PathBuf| {
            !dir.exists() && dir.to_str().is_some_and(|it| it.starts_with('@') && it.parse::<Point>().is_ok())
        };
        if let Some(checkpoint) = self.dir.take_if(is_checkpoint) {
            self.stash = Some(checkpoint.display().to_string());
        }
        let target_dir = self.dir.map(machine::argument).transpose()?.unwrap_or_default();
        let diff = Diff {
            stash_id: self.id,
            target_dir,
            other_stash_id: self.stash.unwrap_or_default(),
            patch: self.patch,
            paths: self.paths,
            cursor: String::new(),
            stat: self.stat,
            binaries: binaries(),
        };
        let compared = session.present(diff, |compared| match (&compared.stat, &compared.patch) {
            (None, None) => list(compared),
            (stat, patch) => {
                stat.as_deref().map(chart).unwrap_or_default()
                    + &content(patch.as_deref().unwrap_or_default())
            }
        })?;
        tell_omissions(session, &compared.left_out, compared.warning);
        let renamed = compared.renamed.len();
        session.remark(format!(
            "{} changed, {} added, {} deleted, {}{} unchanged.",
            compared.changed.len(),
            compared.only_in_target.len() - renamed,
            compared.only_in_stash.len() - renamed,
            if renamed > 0 { format!("{renamed} renamed, ") } else { String::new() },
            compared.unchanged
        ));
        Ok(())
    }
}

/// A patch on a terminal is for reading, and one in a pipe is for applying.
pub fn binaries() -> Binaries {
    if io::stdout().is_terminal() { Binaries::Small } else { Binaries::All }
}

pub fn tell_omissions(session: &Session, left_out: &[LeftOut], warning: Option<&str>) {
    if session.is_json {
        return;
    }
    for LeftOut { path, reason } in left_out.iter().take(SHOWN_OMISSIONS) {
        session.warn(format!("left out {path}: {}", word(reason)));
    }
    if left_out.len() > SHOWN_OMISSIONS {
        session.warn(format!("left out {} more; --json lists them", left_out.len() - SHOWN_OMISSIONS));
    }
    if let Some(warning) = warning {
        session.warn(warning);
    }
}

fn list(Compared { only_in_stash, only_in_target, changed, renamed, .. }: &Compared) -> String {
    let paired = BTreeSet::from_iter(renamed.iter().flat_map(|file| [&file.from, &file.to]));
    let mut rows =
        Vec::from_iter(renamed.iter().map(|file| (&file.to, format!("R {} -> {}", file.from, file.to))));
    for (mark, paths) in [('D', only_in_stash), ('A', only_in_target)] {
        rows.extend(
            paths.iter().filter(|path| !paired.contains(path)).map(|path| (path, format!("{mark} {path}"))),
        );
    }
    rows.extend(changed.iter().map(|file| (&file.path, format!("M {}", file.path))));
    rows.sort();
    lines(rows.into_iter().map(|(_, row)| row))
}

pub fn chart(files: &[LineCounts]) -> String {
    let most = files.iter().map(|file| file.added + file.removed).fold(BAR_WIDTH, u64::max);
    let bar = |sign: &str, lines: u64| sign.repeat((lines * BAR_WIDTH).div_ceil(most) as usize);
    let row = |LineCounts { path, from, added, removed, note }: &LineCounts| {
        let name = from.as_ref().map_or_else(|| path.to_string(), |from| format!("{from} -> {path}"));
        match note {
            Some(note) => [name, String::new(), note.clone()],
            None => [name, format!("+{added} -{removed}"), bar("+", *added) + &bar("-", *removed)],
        }
    };
    let (added, removed) =
        files.iter().fold((0, 0), |sums, file| (sums.0 + file.added, sums.1 + file.removed));
    format!("{}{}, +{added} -{removed}\n", table([""; 3], files.iter().map(row)), count(files.len(), "file"))
}
