use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::{
    content::{Pieces, view::PassedOver},
    engine::{
        effect::{Place, Source},
        error::Error,
        page::Page,
        task::{Access, Context, Domain},
    },
    search::{self, Indexed},
    snapshot::{
        TreeKind,
        directory::{self, Ignore, Rules, Skipped},
        save::Finding,
    },
    stash::{
        When,
        save::{Labels, OnSecrets, Save, Saved},
    },
    store::{self, layout, spool::Spool},
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
    upkeep::{self, due::after_indexing},
};

/// Snapshot a file or directory of any size as a stash. Content that is already stored costs
/// nothing, so use it freely: for a checkpoint before a risky edit, or to keep logs, screenshots
/// and other evidence.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SaveStash {
    /// The file or directory, below a granted root.
    pub path: String,
    pub name: Option<String>,
    /// Labels to filter by. `keep` protects it from sweep and cleanup.
    #[serde(default)]
    pub tags: Vec<String>,
    /// The tool that made the files.
    pub tool: Option<String>,
    /// Where they came from, such as a URL.
    pub source: Option<String>,
    /// When it expires: a duration such as 7d, or a date. Default: never.
    pub ttl: Option<String>,
    /// Index it for fcheap_search.
    #[serde(default)]
    pub index: bool,
    /// Leave out .git, and what .gitignore files name.
    #[serde(default)]
    pub gitignore: bool,
    /// Patterns to leave out, as in .gitignore.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Store nothing if the scan finds credentials.
    #[serde(default)]
    pub fail_on_secrets: bool,
    /// Only a person can turn the scan off.
    #[serde(skip)]
    pub skips_scan: bool,
    /// Read every file again.
    #[serde(skip)]
    pub rehash: bool,
    #[serde(skip)]
    pub omits_files: bool,
}

#[derive(Debug, Serialize)]
pub struct SaveResult {
    pub manifest: Manifest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets_warning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Finding>,
    /// They are saved all the same.
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub not_scanned: PassedOver,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indexed: Option<Indexed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_error: Option<String>,
    pub stored_bytes: u64,
    #[serde(skip)]
    pub secret_count: u64,
    pub skipped: Vec<Skipped>,
    pub skipped_count: usize,
    /// Of those, the ones that could not be read or kept changing.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

const SOURCE_IGNORED: &str = "git ignores this directory, so only the files that it tracks there were saved; to have them all, save it without `gitignore`";

impl Reply for SaveResult {}

impl Tool for SaveStash {
    const NAME: &str = "fcheap_save";
    const HINTS: Hints = Hints::ADDS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.adds(Domain::Stashes).reads(Domain::Files);
}

impl Operation for SaveStash {
    type Output = SaveResult;

    async fn run(self, cx: &Context) -> Result<SaveResult, ToolError> {
        self.save(cx, None).await
    }

    fn abridged(self) -> Self {
        Self { omits_files: true, ..self }
    }
}

/// Saves the command's input as a stash of one file. `path` is where the command runs.
pub struct SaveInput(pub SaveStash);

impl Operation for SaveInput {
    type Output = SaveResult;

    async fn run(self, cx: &Context) -> Result<SaveResult, ToolError> {
        // An input cannot be read again, so a mistyped argument must show before it is taken.
        let (Self(save), now) = (self, cx.now().await.map_err(ToolError::io)?);
        if let Some(ttl) = &save.ttl {
            When::expiry(ttl, now, now)?;
        }
        store::prepare(cx).await?;
        let spool = Spool(layout::spools().child(format!("input.{}", cx.random_name())));
        let saving = async {
            let mut writer = spool.create(cx, "stdin").await.map_err(Error::Store)?;
            let mut pieces = Pieces::from(cx, Source::Input);
            while let Some(piece) = pieces.next().await? {
                writer.append(piece).await.map_err(Error::Store)?;
            }
            writer.flush().await.map_err(Error::Store)?;
            save.save(cx, Some(writer.file.clone())).await
        };
        let saved = saving.await;
        cx.settle().await;
        let _ = spool.remove(&cx.shielded()).await;
        saved
    }

    fn abridged(self) -> Self {
        Self(self.0.abridged())
    }
}

impl SaveStash {
    async fn save(self, cx: &Context, stream: Option<Place>) -> Result<SaveResult, ToolError> {
        let source = directory::locate(cx, &self.path).await?;
        let exclude = argument::few(self.exclude)?;
        let rules = if self.gitignore {
            Rules::of_git(cx, &source, exclude).await?
        } else {
            Rules::excluding(exclude)
        };
        let on_secrets = match (self.fail_on_secrets, self.skips_scan) {
            (true, _) => OnSecrets::Fail,
            (false, true) => OnSecrets::DoNotLook,
            (false, false) => OnSecrets::Warn,
        };
        let labels = Labels {
            name: self.name.unwrap_or_default(),
            tags: self.tags,
            tool: self.tool.unwrap_or_default(),
            source: self.source,
        };
        let listed_files = if self.omits_files { 0 } else { cx.page_items() };
        let save = Save {
            source,
            stream,
            rules,
            on_secrets,
            rehashes: self.rehash,
            labels,
            ttl: self.ttl,
            listed_files,
        };
        let Saved { record, snapshot, stored_bytes } = save.run(cx).await?;
        let indexed = if self.index { Some(search::analyze(cx, &record).await) } else { None };
        upkeep::request_if_due(cx, record.project).await;
        if self.index {
            after_indexing(cx, record.project).await;
        }
        let index_error = indexed.as_ref().and_then(|indexed| Some(indexed.as_ref().err()?.to_string()));
        let indexed = indexed.and_then(Result::ok);

        let (page, found) = (Page::new(cx), snapshot.secrets.count());
        let (failed, others): (Vec<_>, Vec<_>) =
            snapshot.skipped.iter().partition(|it| it.reason.is_failure());
        let failed_count = failed.len();
        let secrets = page.share(4).cut(snapshot.secrets.listed());
        let skipped = page.share(8).cut(failed.into_iter().chain(others).cloned());
        let is_ignored = record.kind == TreeKind::Directory && Ignore::new(&record.rules).leaves_out_top();
        let not_scanned = snapshot.secrets.not_scanned.within(page.share(16).room());
        let rest = page.beside(&(&secrets, &not_scanned, &skipped, &indexed, &index_error));
        let files = snapshot.first_files.into_iter().map(Into::into).collect();
        Ok(SaveResult {
            manifest: Manifest::new(cx, &record, files, 0, rest),
            secrets_warning: (found > 0)
                .then(|| format!("{found} possible secret(s) in this stash; check them before it is shared")),
            secrets,
            not_scanned,
            indexed,
            index_error,
            stored_bytes,
            secret_count: found,
            skipped,
            skipped_count: snapshot.skipped.len(),
            failed_count,
            warning: is_ignored.then_some(SOURCE_IGNORED),
        })
    }
}
