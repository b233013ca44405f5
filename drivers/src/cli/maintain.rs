//! The commands that keep a store small and sound.

use std::num::NonZeroU32;

use cairn_core::internal::{
    Audit, Category, CheckpointHealth, Checkup, Cleanup, Doctor, DropRemote, ListProjects, Sweep, Vacuum,
    VacuumRemote, Verify, Which,
    brief::{describe_gap, skips},
};
use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use serde_json::json;

use super::{
    Result, Session,
    init::hook_warnings,
    succeed_if,
    terminal::{self, count, lines, size, table, word, wording},
};

#[derive(Subcommand)]
pub enum Command {
    /// Delete the stashes that have expired
    #[command(after_help = "Example: cairn sweep --apply")]
    Sweep {
        #[command(flatten)]
        deletion: Deletion,
        /// Only those with this tag
        #[arg(long, value_name = "TAG")]
        include_tag: Option<String>,
        /// Delete them from this remote, for everyone, and not from the store
        #[arg(long)]
        remote: Option<String>,
    },
    /// Suggest stashes to delete
    #[command(after_help = "Example: cairn cleanup --smart --stale-days 90")]
    Cleanup(Judgement),
    /// Give disk space back, and erase all traces of what was dropped
    #[command(after_help = "Example: cairn drop <id> --force && cairn vacuum")]
    Vacuum {
        /// Vacuum this remote, and not the store
        #[arg(long)]
        remote: Option<String>,
        /// No push is running, so do not give unfinished ones a day
        #[arg(long, requires = "remote")]
        idle: bool,
    },
    /// Read and check everything in the store
    #[command(after_help = "Example: cairn verify --repair --from s3://bucket/cairn")]
    Verify {
        /// Set damage aside, so that storing the content again heals it, and rebuild the caches
        #[arg(long)]
        repair: bool,
        /// Fetch what is damaged from this remote
        #[arg(long, value_name = "REMOTE", requires = "repair")]
        from: Option<String>,
    },
    /// List the projects that the store knows, gone ones too, with the space that each takes
    #[command(after_help = "Example: cairn projects")]
    Projects,
    /// Report on the store, this project's checkpoints, the configuration and the embedder
    #[command(after_help = "Example: cairn doctor --json")]
    Doctor,
}

#[derive(Args)]
pub struct Deletion {
    /// Really delete. Without this, only list
    #[arg(long)]
    apply: bool,
    /// Spare the stashes with this tag [default: keep]
    #[arg(long, value_name = "TAG", value_parser = NonEmptyStringValueParser::new())]
    keep_tag: Option<String>,
}

#[derive(Args)]
pub struct Judgement {
    #[command(flatten)]
    deletion: Deletion,
    /// Score only those from this tool
    #[arg(long, conflicts_with = "smart")]
    tool: Option<String>,
    /// Score only those with this tag
    #[arg(long, conflicts_with = "smart")]
    tag: Option<String>,
    /// Show only the verdict `drop`
    #[arg(long, conflicts_with = "smart")]
    drop_only: bool,
    /// Score the expired ones too
    #[arg(long, conflicts_with = "smart")]
    expired: bool,
    /// Sort into categories instead of scoring
    #[arg(long)]
    smart: bool,
    /// Only these: expired, orphaned, superseded, duplicate, branch-gone, stale, keep
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "smart", value_parser = terminal::parse_word::<Category>)]
    categories: Vec<Category>,
    /// The age at which a stash is stale
    #[arg(long, value_name = "DAYS", requires = "smart")]
    stale_days: Option<NonZeroU32>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Sweep { deletion: Deletion { apply, keep_tag }, include_tag, remote } => {
                let sweep = Sweep { apply, keep_tag, include_tag };
                let Some(remote) = remote else {
                    return session.attempt(sweep);
                };
                session.use_remote(&remote)?;
                let swept =
                    session.report(DropRemote { remote, which: Which::Expired(sweep), applies: apply })?;
                if !apply && !swept.stashes.is_empty() {
                    session.remark("--apply drops them.");
                }
                Ok(())
            }
            Self::Cleanup(judgement) => judgement.run(session),
            Self::Vacuum { remote: None, .. } => succeed_if(session.report(Vacuum {})?.warning.is_none()),
            Self::Vacuum { remote: Some(remote), idle } => {
                session.use_remote(&remote)?;
                session.report(VacuumRemote { remote, is_idle: idle }).map(drop)
            }
            Self::Verify { repair, from } => {
                from.iter().try_for_each(|remote| session.use_remote(remote))?;
                let verify = match from {
                    Some(remote) => Verify::RepairFromRemote(remote),
                    None if repair => Verify::Repair,
                    None => Verify::Only,
                };
                succeed_if(session.present(verify, |audit| findings(audit, repair))?.sound)
            }
            Self::Projects => session.report(ListProjects).map(drop),
            Self::Doctor => {
                let checkup = session.run(Doctor)?;
                let embedder = match json!(session.config.embedder()?).as_object() {
                    Some(fields) => Vec::from_iter(fields.values().map(word)).join(" "),
                    None => "none".into(),
                };
                session.show(&json!({ "store": checkup, "config": session.config }), |_| {
                    let health = health(&checkup, &session.config.store.to_string_lossy(), embedder.trim());
                    let config = terminal::content(&toml::to_string(&session.config).unwrap_or_default());
                    format!("{health}\n{config}")
                })?;
                succeed_if(checkup.embedder_error.is_none())
            }
        }
    }
}

impl Judgement {
    fn run(self, session: &mut Session) -> Result {
        let Self { deletion, tool, tag, drop_only, expired, smart, categories, stale_days } = self;
        let Deletion { apply, keep_tag } = deletion;
        let cleanup =
            Cleanup { apply, keep_tag, tool, tag, drop_only, expired, smart, categories, stale_days };
        session.attempt(cleanup)
    }
}

fn findings(Audit { sound, state, repaired, fetched }: &Audit, has_tried_repair: bool) -> String {
    let mut report = Vec::from_iter(state.damaged_packs.iter().cloned());
    report.extend(state.damaged_blobs.iter().map(|hash| format!("blob {hash} is damaged")));
    report.extend(state.damaged_records.iter().map(|id| format!("the record of stash {id} is damaged")));
    for touched in &state.damaged_stashes {
        report.push(format!("stash {} has lost:", touched.stash_id));
        report.extend(touched.paths.iter().map(|path| {
            if path.as_bytes().is_empty() { "  everything".into() } else { format!("  {path}") }
        }));
    }
    for snapshot in &state.damaged_snapshots {
        report.push(format!("revision {} has lost part of {}", snapshot.revision, snapshot.hash));
    }
    report.extend(state.damaged_timelines.iter().map(|project| match project {
        Some(project) => format!("the checkpoints or runs of {project} have lost something; runs expire, and `cairn timeline --clear --force` there forgets the checkpoints"),
        None => "the record of a timeline or a run is damaged".into(),
    }));
    for project in &state.damaged_projects {
        report.push(format!("the registration of project {project} is damaged"));
    }
    for revision in &state.damaged_annotations {
        report.push(format!("the time, author and message of revision {revision} are lost"));
    }
    for failure in fetched.iter().flat_map(|fetched| &fetched.failed) {
        report.push(format!("not fetched: {}: {}", failure.what, failure.error));
    }
    let verdict = match (sound, repaired, has_tried_repair) {
        (true, false, _) => "All is sound.",
        (true, true, _) => "The damage is repaired, and all is sound.",
        (false, _, false) => {
            "There is damage. Run `cairn verify --repair`, with `--from REMOTE` if a remote has the content."
        }
        (false, _, true) => "What is listed is still lost. Saving or adding the same content again heals it.",
    };
    report.push(format!(
        "Checked {}, {} and {}. {verdict}",
        count(state.blobs, "blob"),
        count(state.packs, "pack"),
        count(state.stashes, "stash")
    ));
    lines(report)
}

fn health(
    Checkup { census, embedder_dimensions, embedder_error, checkpoints, space }: &Checkup,
    store: &str,
    embedder: &str,
) -> String {
    let shares = [
        ("blobs", census.blobs),
        ("packs", census.packs),
        ("stashes", census.records),
        ("caches", census.caches),
        ("spooled runs", census.spooled),
        ("leftovers", census.leftovers),
    ];
    let function = census.hash.as_ref().map_or("not written yet".into(), word);
    let mut rows = vec![["store".into(), format!("{store} ({function})")]];
    rows.extend(shares.map(|(kind, share)| {
        [kind.into(), format!("{} in {}", size(share.bytes), count(share.files, "file"))]
    }));
    let ratio = census.stashed_bytes as f64 / census.packs.bytes.max(1) as f64;
    let held = size(census.stashed_bytes);
    rows.push(["deduplication".into(), format!("the stashes hold {held}, {ratio:.1} times the packs")]);
    rows.push(["expired".into(), count(census.expired_stashes, "stash")]);
    rows.push(["set aside".into(), count(census.blocks_set_aside, "damaged block")]);
    let answer = embedder_dimensions
        .map(|length| format!("answers with {length} dimensions"))
        .or(embedder_error.clone());
    rows.push(["embedder".into(), answer.map_or(embedder.into(), |answer| format!("{embedder}: {answer}"))]);
    rows.extend(checkpoints.iter().flat_map(checkpoint_rows));
    let portions =
        space.iter().map(|it| [size(it.bytes), word(&it.kind), it.project.clone().unwrap_or_default()]);
    [table(&[], rows), table(&["IN THE PACKS", "KIND", "PROJECT"], portions)].join("\n")
}

fn checkpoint_rows(
    CheckpointHealth { project, problem, turns, changed_at, hooks, gaps, skipped, unnoticed }: &CheckpointHealth,
) -> Vec<[String; 2]> {
    let state = match (project, changed_at) {
        (Some(project), Some(at)) => {
            format!("{project}: {}, last changed {}", count(*turns, "turn"), wording().age(*at))
        }
        _ => format!("none here: {}", problem.as_deref().unwrap_or_default()),
    };
    let mut rows = vec![["checkpoints".into(), state]];
    rows.extend(hook_warnings(hooks).into_iter().map(|warning| ["hooks".into(), warning]));
    for gap in gaps.iter().rev() {
        rows.push([String::new(), format!("{}: {}", wording().age(gap.at), describe_gap(gap))]);
    }
    for file in unnoticed.iter().rev() {
        rows.push([
            "watcher".into(),
            format!("missed a change to {file}, which each checkpoint now looks at"),
        ]);
    }
    rows.extend(skips(&wording(), skipped, skipped.len()).into_iter().map(|line| [String::new(), line]));
    rows
}
