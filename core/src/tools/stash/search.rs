use alloc::{format, string::String, vec::Vec};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    content::view::PassedOver,
    engine::{
        json,
        limits::{MIB, ON_DEMAND_BYTES},
        page::Page,
        settings::Settings,
        task::{Access, Context, Domain},
    },
    kept::{KeptKind, Ref},
    project::{Elsewhere, Scope},
    search::{self, Filter, Hit, Mode, PathFilter, Patience, Query, SearchResult, Shortfall, Unsearched},
    snapshot::directory,
    tools::{
        Arguments, Block, Hints, Operation, Reply, Tool, ToolError, argument, declaration::World,
        listed::go_on,
    },
    upkeep::due::after_indexing,
};

/// Find where something appears: in any stash, and with `kinds` also in runs, blobs, notes and
/// turns. The query is plain words: an error message, an identifier, a path or a question. Nothing
/// needs indexing first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
    /// Default: 20.
    pub limit: Option<NonZeroUsize>,
    /// Default: hybrid if an embedder is set, else keyword.
    pub mode: Option<Mode>,
    /// Only this stash.
    pub stash_id: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Default: stash. A turn is its prompt, commands and reply, and the lines that it changed.
    #[serde(default)]
    pub kinds: Vec<KeptKind>,
    /// Only the project that holds this directory, such as ".".
    pub project: Option<String>,
    /// Only what was made within a duration such as 24h, or since a date.
    pub since: Option<String>,
    /// Only what was made before a duration ago, or before a date.
    pub before: Option<String>,
    /// Only files whose path has this name, directory or glob in it.
    pub path: Option<String>,
    /// Index everything first, however long that takes.
    #[serde(skip)]
    pub waits: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Hits {
    pub result: Vec<Hit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// Why the search was less than what was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsearched: Vec<Unsearched>,
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub passed_over: PassedOver,
    #[serde(skip)]
    pub elsewhere: Option<Elsewhere>,
}

impl Reply for Hits {
    fn content(&self) -> Vec<Block> {
        let texts = [
            Some(json::to_string(&self.result)),
            self.next_cursor.as_deref().map(go_on),
            self.warning.clone(),
            (!self.passed_over.is_empty()).then(|| format!("Passed over: {}", self.passed_over.describe(3))),
        ];
        texts.into_iter().flatten().map(Block::text).collect()
    }
}

impl Tool for Search {
    const NAME: &str = "fcheap_search";
    const HINTS: Hints = Hints::READS.reaching(World::OpenWithEmbedder);
    const ACCESS: Access =
        Access::NONE.reads(Domain::Stashes).reads(Domain::Labels).reads(Domain::Index).reads(Domain::Blobs);

    /// In fcheap's JSON, every hit has a `stash_id`.
    fn adapt_call(arguments: &mut Arguments, settings: &Settings) -> Result<(), ToolError> {
        let is_blank =
            |name: &str| arguments.get(name).is_none_or(|value| *value == "" || *value == json!([]));
        if !settings.brief && is_blank("kinds") && is_blank("stash_id") {
            arguments.insert("kinds".into(), json!(["stash"]));
        }
        Ok(())
    }
}

impl Search {
    /// Stored paths are relative, so an absolute one counts from the project's top.
    async fn path_filter(cx: &Context, path: &str) -> Result<PathFilter, ToolError> {
        let Some(here) = cx.home_directory().filter(|_| path.starts_with('/')) else {
            return Ok(PathFilter::new(path));
        };
        let top =
            Scope::of_caller(cx).await?.home.as_ref().map_or(here, |home| &home.top.path).absolute() + "/";
        Ok(PathFilter::new(path.strip_prefix(&top).unwrap_or(path)))
    }

    async fn filter(&self, cx: &Context) -> Result<Filter, ToolError> {
        let mut filter = Filter {
            kinds: if self.kinds.is_empty() { KeptKind::ALL.into() } else { self.kinds.clone() },
            only: None,
            project: None,
            made: argument::period(&self.since, &self.before, cx.now().await.map_err(ToolError::io)?)?,
            path: Self::path_filter(cx, self.path.as_deref().unwrap_or_default()).await?,
        };
        if let Some(id) = &self.stash_id {
            filter.only = Some(Ref::parse(cx, id).resolve(cx, None).await?);
        }
        if let Some(project) = &self.project {
            filter.project = Some(directory::locate(cx, project).await?.directory()?.real);
        }
        Ok(filter)
    }
}

fn explain(cx: &Context, Unsearched { reason, count, names }: &Unsearched) -> String {
    let more =
        if *count > names.len() { format!(" and {} more", count - names.len()) } else { String::new() };
    let (names, most) = (names.join(", ") + &more, ON_DEMAND_BYTES / MIB as u64);
    match reason {
        Shortfall::NotIndexedYet if cx.settings().read_only => format!("Not all searched: {names}."),
        Shortfall::NotIndexedYet => {
            format!(
                "Not all searched yet: {names}. The next search indexes more, and `cairn search --wait WORDS` all."
            )
        }
        Shortfall::TooLarge => format!(
            "Not searched, for being over {most} MiB in one piece or too slow to unpack: some of {names}. Grep it, or index it with `cairn search --wait WORDS`."
        ),
        Shortfall::TooMany => {
            format!("Not searched, for lack of time to list their files: {names}. Filters narrow a search.")
        }
    }
}

impl Operation for Search {
    type Output = Hits;

    async fn run(self, cx: &Context) -> Result<Hits, ToolError> {
        let skipped: usize = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(0);
        let filter = self.filter(cx).await?;
        let query = Query {
            text: argument::query(&self.query)?,
            limit: argument::hits(self.limit, 20),
            mode: self.mode,
        };
        let patience = if self.waits { Patience::Endless } else { Patience::Brief };
        let SearchResult { hits, mut warnings, unsearched, passed_over, indexed } =
            search::find(cx, &query, filter, patience).await?;
        for project in indexed {
            after_indexing(cx, project).await;
        }
        let scope = Scope::of_caller(cx).await?;
        let others = scope.others().iter().filter(|part| !part.is_shared()).count();
        let is_wide = self.stash_id.is_none() && self.project.is_none();
        let elsewhere = (is_wide && hits.is_empty() && scope.for_person(others).is_some())
            .then_some(Elsewhere::Projects(others));
        warnings.extend(unsearched.iter().map(|it| explain(cx, it)));
        let warning = (!warnings.is_empty()).then(|| warnings.join(" "));
        let passed_over = passed_over.within(Page::new(cx).share(16).room());
        let mut page = Page::new(cx).beside(&(&warning, &unsearched, &passed_over));
        let (result, more) = page.fill(hits.into_iter().skip(skipped));
        let next_cursor = more.then(|| format!("{}", skipped + result.len()));
        Ok(Hits { result, next_cursor, warning, unsearched, passed_over, elsewhere })
    }
}
