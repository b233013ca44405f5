//! The commands that carry stashes between stores.

use std::path::PathBuf;

use cairn_core::internal::{Choice, Import, Pull, Push, Secrecy, Transfer, brief::Carried};
use clap::{Args, Subcommand};
use yaml_rust2::YamlLoader;

use super::{Result, Session, about, config::absolute, files, machine, succeed_if, terminal::lines};

#[derive(Subcommand)]
pub enum Command {
    /// Send stashes and histories to a remote
    #[command(after_help = "Example: cairn push s3://bucket/cairn --tag ci")]
    Push {
        #[command(flatten)]
        contents: Contents,
        /// Also send what the secret scan has flagged
        #[arg(long)]
        allow_secrets: bool,
        /// Read and check all that the remote holds, and send again what is damaged or missing
        #[arg(long)]
        repair: bool,
        /// Make a new remote an encrypted one, with the key in CAIRN_REMOTE_KEY, and refuse one that is not
        #[arg(long)]
        encrypt: bool,
        /// Make a new remote a plain one, although a key is set
        #[arg(long, conflicts_with = "encrypt")]
        no_encrypt: bool,
    },
    /// Fetch stashes and histories from a remote
    #[command(after_help = "Example: cairn pull s3://bucket/cairn --stash latest")]
    Pull(Contents),
    /// Copy the stashes of an fcheap vault into the store
    #[command(after_help = "Example: cairn import ~/.local/share/fcheap")]
    Import {
        /// [default: where fcheap keeps it]
        vault: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Contents {
    /// s3://bucket/prefix, a directory, or a name from the config
    remote: String,
    /// This stash (repeatable) [default: everything]
    #[arg(long = "stash", value_name = "ID")]
    stashes: Vec<String>,
    /// The stashes with any of these tags
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// This subject's history (repeatable)
    #[arg(long = "subject", value_name = "SUBJECT")]
    subjects: Vec<String>,
    /// Only list what would travel
    #[arg(long)]
    dry_run: bool,
}

impl Contents {
    fn choose(self, session: &mut Session) -> Result<Choice> {
        session.use_remote(&self.remote)?;
        let Self { remote, stashes, tags, subjects, dry_run } = self;
        Ok(Choice { remote, stashes, tags, subjects, is_dry_run: dry_run })
    }
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Push { contents, allow_secrets, repair, encrypt, no_encrypt } => {
                let push = Push {
                    choice: contents.choose(session)?,
                    allows_secrets: allow_secrets,
                    repairs: repair,
                    secrecy: match (encrypt, no_encrypt) {
                        (true, _) => Secrecy::Required,
                        (_, true) => Secrecy::Declined,
                        _ => Secrecy::Unstated,
                    },
                };
                session.run(push).and_then(|transfer| report(session, "Pushed", &transfer))
            }
            Self::Pull(contents) => {
                let pull = Pull(contents.choose(session)?);
                session.run(pull).and_then(|transfer| report(session, "Pulled", &transfer))
            }
            Self::Import { vault } => {
                let vault = vault.map_or_else(fcheap_vault, Ok)?;
                let report = session
                    .present(Import { vault: machine::argument(vault)? }, |report| lines(&report.imported))?;
                for failure in &report.failed {
                    session.warn(format!("{}: {}", failure.id, failure.error));
                }
                session.remark(format!(
                    "{} imported, {} imported before, {} failed.",
                    report.imported.len(),
                    report.present.len(),
                    report.failed.len()
                ));
                succeed_if(report.failed.is_empty())
            }
        }
    }
}

/// Where fcheap would look: its variable, `stash_dir` in its configuration, and then its default.
fn fcheap_vault() -> Result<PathBuf> {
    let settings =
        absolute(machine::variable("XDG_CONFIG_HOME").unwrap_or("~/.config".into()))?.join("fcheap");
    if let Some(vault) = machine::variable("FCHEAP_STASH_DIR") {
        return Ok(vault);
    }
    let file = settings.join("config.yaml");
    let text = files::read(&file)?.unwrap_or_default();
    let documents = YamlLoader::load_from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| about(&file)(format!("{error}; mend that, or name the vault")))?;
    Ok(match documents.first().and_then(|config| config["stash_dir"].as_str()).unwrap_or_default() {
        "" => machine::variable("XDG_DATA_HOME").unwrap_or("~/.local/share".into()).join("fcheap"),
        home if home.starts_with('~') => home.into(),
        path => settings.join(path),
    })
}

fn report(session: &Session, verb: &'static str, transfer: &Transfer) -> Result {
    session.tell_as(transfer, &Carried { verb, transfer })?;
    succeed_if(transfer.failed.is_empty())
}
