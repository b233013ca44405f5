//! `cairn digest`.

use std::path::{Path, PathBuf};

use cairn_core::internal::{self, BUDGET_BYTES, DIGEST_BYTES, LearnBaseline, PathKind};
use clap::Args;

use super::{
    Result, Session,
    operand::{explain, open_log},
};

#[derive(Args)]
#[command(after_help = "Examples:
  cairn digest build.log
  gh run view --log-failed | cairn digest - --budget 8192
  cairn digest logs.zip
  cairn digest failed.log --against passed.log")]
pub struct Digest {
    /// A file, - for standard input, a run, a stash, REMOTE:STASH or a hash
    #[arg(value_name = "FILE|-|ID")]
    log: PathBuf,
    /// The most bytes to print
    #[arg(long, value_name = "N", default_value_t = DIGEST_BYTES, value_parser = budget)]
    budget: usize,
    /// The log of a passing run. What that lacks comes first
    #[arg(long, value_name = "FILE|ID")]
    against: Option<PathBuf>,
    /// A file or directory in the stash or the archive
    #[arg(long)]
    path: Option<String>,
    /// Read all text that has no byte order mark as this, such as gbk or latin1
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

pub fn budget(text: &str) -> std::result::Result<usize, String> {
    let bytes =
        parse_size::Config::new().with_binary().parse_size(text.trim()).ok().map(|bytes| bytes as usize);
    let (least, most) = BUDGET_BYTES.into_inner();
    bytes
        .filter(|bytes| BUDGET_BYTES.contains(bytes))
        .ok_or(format!("give a number of bytes from {least} to {most}"))
}

impl Digest {
    pub fn run(self, session: &mut Session) -> Result {
        if self.log == Path::new("-") && self.against.as_ref() == Some(&self.log) {
            return Err("only one of the two logs can come from standard input".into());
        }
        let (mut baseline, encoding) = (None, self.encoding);
        if let Some(against) = &self.against {
            let log = open_log(session, against)?;
            let learn = LearnBaseline { log, encoding: encoding.clone() };
            baseline = Some(session.run(learn).map_err(explain(against, PathKind::File))?);
        }
        let log = open_log(session, &self.log)?;
        let digest = internal::Digest { log, path: self.path, encoding, baseline, budget: self.budget };
        let excerpt = session.run(digest).map_err(explain(&self.log, PathKind::File))?;
        session.tell(&excerpt)?;
        if excerpt.length == 0 {
            session.remark("The log is empty.");
        }
        Ok(())
    }
}
