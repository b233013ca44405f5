use alloc::{format, string::String, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::view::PassedOver,
    engine::{
        json,
        limits::{MIB, ON_DEMAND_BYTES},
        page::Page,
        task::{Access, Context, Domain},
    },
    search::{
        self, Filter, Hit, Mode, Only, PathFilter, Patience, Query, SearchResult, Shortfall, Sought,
        Unsearched,
    },
    snapshot::directory,
    stash::When,
    timeline::{runs, stand_in},
    tools::{Block, Hints, Operation, Reply, Tool, ToolError, argument, declaration::World, listed::go_on},
};

/// Find where something appears, in stashes, runs, blobs, notes and turns. The query is plain words: an
/// error message, an identifier, a path or a question. Nothing needs indexing first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
    /// Default: 20.
    #[serde(default)]
    pub limit: i64,
    /// Default: hybrid if an embedder is set, else keyword.
    pub mode: Option<Mode>,
    /// Only this stash.
    #[serde(default)]
    pub stash_id: String,
    /// The `next_cursor` of the page before.
    #[serde(default)]
    pub cursor: String,
    /// Default: all. A turn is its prompt and the lines that it changed.
    #[serde(default)]
    pub kinds: Vec<Sought>,
    /// Only the project that holds this directory, such as ".".
    #[serde(default)]
    pub project: String,
    /// Only what was made within a duration such as 24h, or since a date.
    #[serde(default)]
    pub since: String,
    /// Only what was made before a duration ago, or before a date.
    #[serde(default)]
    pub before: String,
    /// Only files whose path has this name, directory or glob in it.
    #[serde(default)]
    pub path: String,
    /// Index everything first, however long that takes.
    #[serde(skip)]
    pub waits: bool,
}

#[derive(Debug, Serialize)]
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
}

impl Search {
    async fn only(&self, cx: &Context) -> Result<Only, ToolError> {
        if let Some(run) = runs::named(cx, &self.stash_id).await? {
            return Ok(Only::Run(run.id()));
        }
        Ok(Only::Stash(stand_in::named(cx, &self.stash_id).await?.into()))
    }

    /// Stored paths are relative, so an absolute one counts from the project's top.
    async fn path_filter(&self, cx: &Context) -> Result<PathFilter, ToolError> {
        let Some(here) = cx.home_directory().filter(|_| self.path.starts_with('/')) else {
            return Ok(PathFilter::new(&self.path));
        };
        let top = search::project_around(cx, here).await?.path.absolute() + "/";
        Ok(PathFilter::new(self.path.strip_prefix(&top).unwrap_or(&self.path)))
    }

    async fn filter(&self, cx: &Context) -> Result<Filter, ToolError> {
        let (mut filter, now) = (Filter::everything(), cx.now().await.map_err(ToolError::io)?);
        if !self.kinds.is_empty() {
            filter.kinds = self.kinds.clone();
        }
        if !self.stash_id.is_empty() {
            filter.only = Some(self.only(cx).await?);
        }
        if !self.project.is_empty() {
            filter.project = Some(directory::locate(cx, &self.project).await?.directory()?.real);
        }
        let before =
            if self.before.trim().is_empty() { Timestamp::MAX } else { When::cutoff(&self.before, now)? };
        Ok(Filter {
            made: When::cutoff(&self.since, now)?..before,
            path: self.path_filter(cx).await?,
            ..filter
        })
    }
}

fn explain(Unsearched { reason, count, names }: &Unsearched) -> String {
    let more =
        if *count > names.len() { format!(" and {} more", count - names.len()) } else { String::new() };
    let (names, most) = (names.join(", ") + &more, ON_DEMAND_BYTES / MIB as u64);
    match reason {
        Shortfall::NotIndexedYet => {
            format!(
                "Not all searched yet: {names}. The next search indexes more, and `cairn search --wait` all."
            )
        }
        Shortfall::TooLarge => format!(
            "Not searched, for being over {most} MiB in one piece: some of {names}. Grep it, or index it with `cairn search --wait`."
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
        let SearchResult { hits, mut warnings, unsearched, passed_over } =
            search::find(cx, &query, &filter, patience).await?;
        warnings.extend(unsearched.iter().map(explain));
        let warning = argument::given(warnings.join(" "));
        let passed_over = passed_over.within(Page::new(cx).share(16).room());
        let mut page = Page::new(cx).beside(&(&warning, &unsearched, &passed_over));
        let (result, more) = page.fill(hits.into_iter().skip(skipped));
        let next_cursor = more.then(|| format!("{}", skipped + result.len()));
        Ok(Hits { result, next_cursor, warning, unsearched, passed_over })
    }
}
