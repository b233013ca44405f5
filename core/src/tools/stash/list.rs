use alloc::{
    boxed::Box,
    collections::BTreeMap,
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};
use core::{cell::Cell, num::NonZeroUsize};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::{COMPRESSION, shown_source};
use crate::{
    engine::{
        json,
        page::Page,
        settings::Settings,
        task::{Access, Context, Domain},
    },
    project::{ProjectId, Registry, Scope},
    share::{Depth, Remote},
    stash::{
        BundleType, Record, StashId,
        catalogue::{Entry, Head},
        custom,
        lookup::Query,
        records, source,
    },
    store::{layout, pack::Packs},
    tools::{
        Contents, Hints, Listed, NextAction, Operation, Resource, Tool, ToolError, argument,
        declaration::World, listed::ListItem, registry::Completer,
    },
    upkeep::usage::Usage,
};

/// List stashes, newest first. Use it to find a stash's id.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// Only those with this tag.
    pub tag: Option<String>,
    /// Only those with all of these tags.
    pub tags: Vec<String>,
    /// Only those from this tool. Undo stashes are listed only for cairn-undo.
    pub tool: Option<String>,
    /// Only those made within a duration such as 24h, or since a date.
    pub since: Option<String>,
    /// At most this many.
    pub limit: Option<NonZeroUsize>,
    pub include_expired: bool,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// List what this remote holds. Other tools read those stashes by the ids that it gives.
    pub remote: Option<String>,
    /// Only those of the project where the command runs.
    #[serde(skip)]
    pub is_here_only: bool,
    /// Only those made before a duration ago, or before a date.
    #[serde(skip)]
    pub before: Option<String>,
    #[serde(skip)]
    pub weighing: Weighing,
}

/// Whether to work out what dropping each would free, which takes reading every stash's directories.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Weighing {
    #[default]
    Never,
    IfQuick,
    Always,
}

const QUICK_PROJECTS: usize = 8;
const QUICK_STASHES: usize = 200;
const QUICK_BYTES: u64 = 1 << 30;

impl Weighing {
    async fn is_due(self, cx: &Context) -> Result<bool, ToolError> {
        if self != Self::IfQuick {
            return Ok(self == Self::Always);
        }
        let parts = Registry::load(cx)
            .await?
            .projects
            .iter()
            .map(|project| project.id)
            .chain([ProjectId::SHARED])
            .collect::<Vec<_>>();
        if parts.len() > QUICK_PROJECTS {
            return Ok(false);
        }
        let mut stashes = 0;
        for part in parts {
            stashes +=
                Head::current(cx, part).await.map_err(ToolError::io)?.map_or(0, |head| head.backlog.stashes);
        }
        Ok(stashes <= QUICK_STASHES && Packs::open(cx).await?.stored_bytes() <= QUICK_BYTES)
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Summary {
    pub id: StashId,
    pub name: String,
    pub tool: String,
    pub tags: Vec<String>,
    pub file_count: u64,
    pub total_size: u64,
    #[cfg_attr(test, schemars(with = "String"))]
    pub created_at: Timestamp,
    bundle_type: BundleType,
    compression: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets_found: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    custom: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    video: Option<String>,
    /// Only if it lies in a granted root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_path: Option<String>,
    /// About what dropping it alone would free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frees: Option<u64>,
}

/// Less than any takes, so a page never has room for all that are read for it.
const SHORTEST_SUMMARY_BYTES: usize = 140;

impl ListItem for Summary {}

impl Summary {
    pub(crate) fn new(cx: &Context, record: &Record, frees: Option<u64>) -> Self {
        let measure = |(key, unit)| Some(format!("{}{unit}", record.custom.get(key)?));
        let measures = Vec::from_iter(
            [(custom::DURATION_SECONDS, "s"), (custom::FRAME_RATE, "fps")].into_iter().filter_map(measure),
        );
        let video = |video: &String| {
            if measures.is_empty() { video.clone() } else { format!("{video} ({})", measures.join(", ")) }
        };
        Self {
            id: record.id.clone(),
            name: record.name.clone(),
            tool: record.tool.clone(),
            tags: record.tags.clone(),
            file_count: record.file_count,
            total_size: record.total_size,
            created_at: record.created_second(),
            bundle_type: record.bundle_type,
            compression: COMPRESSION,
            secrets_found: record.custom.get(custom::SECRETS_FOUND).cloned(),
            custom: record.custom.clone(),
            expires_at: record.expires_at,
            video: record.custom.get(custom::SOURCE_VIDEO).map(video),
            source_path: shown_source(cx, record),
            frees,
        }
    }
}

impl Tool for List {
    const NAME: &str = "fcheap_list";
    const HINTS: Hints = Hints::READS.reaching(World::OpenWithRemote);
    const ACCESS: Access = Access::NONE.reads(Domain::Stashes).reads(Domain::Labels);

    fn adjust_schema(schema: &mut Value, settings: &Settings) {
        let names = Vec::from_iter(settings.tuning.remotes.iter().map(|remote| remote.name.as_str()));
        match schema["properties"].as_object_mut() {
            Some(properties) if names.is_empty() => _ = properties.shift_remove("remote"),
            _ => schema["properties"]["remote"]["enum"] = names.into(),
        }
    }
}

impl Operation for List {
    type Output = Listed<Summary>;

    async fn run(self, cx: &Context) -> Result<Listed<Summary>, ToolError> {
        match self.remote.clone() {
            None => self.choose(cx, None).await,
            Some(name) => {
                self.choose(cx, Some(&Remote::open_sound(cx, name.trim(), Depth::Stashes).await?)).await
            }
        }
    }
}

/// Newest first.
pub(crate) struct Matching {
    pub records: Vec<Rc<Record>>,
    /// Whether undo stashes match too.
    has_hidden: bool,
}

impl List {
    /// Among the records of a remote, or else among those that the caller sees.
    pub(crate) async fn matching(
        &self,
        cx: &Context,
        remote: Option<&Remote>,
    ) -> Result<Matching, ToolError> {
        let now = cx.now().await.map_err(ToolError::io)?;
        let period = argument::period(&self.since, &self.before, now)?;
        let hides_undo = self.tool.is_none();
        let has_hidden = Cell::new(false);
        let last = argument::cursor(&self.cursor, |cursor| {
            let (time, id) = cursor.split_once('/')?;
            Some((time.parse::<Timestamp>().ok()?, StashId::from_argument(id).ok()?))
        })?;
        let scope = Scope::of_caller(cx).await?;
        let parts = if self.is_here_only { Vec::from_iter(scope.own()) } else { scope.parts.clone() };
        // The shared part and a remote have things from everywhere.
        let here = if self.is_here_only && (scope.home.is_none() || remote.is_some()) {
            source::here(cx).await?
        } else {
            None
        };
        let is_candidate = &|entry: &Entry| {
            entry.is_since(period.start)
                && here.as_ref().is_none_or(|here| entry.may_be_saved_in(here))
                && last.as_ref().is_none_or(|(time, id)| entry.is_before(*time, id))
        };
        let is_match = |record: &Record| {
            period.contains(&record.created_at)
                && here.as_ref().is_none_or(|here| record.was_saved_in(here))
                && last.as_ref().is_none_or(|(time, id)| (record.created_at, &record.id) < (*time, id))
                && self.tags.iter().chain(&self.tag).all(|tag| tag.is_empty() || record.has_tag(tag))
                && self.tool.iter().all(|tool| record.tool == *tool)
                && (self.include_expired || !record.is_expired(now))
        };
        let is_wanted = &|record: &Record| {
            let (is_match, is_hidden) = (is_match(record), hides_undo && record.is_undo());
            has_hidden.update(|has_hidden| has_hidden || is_match && is_hidden);
            is_match && !is_hidden
        };
        let most =
            self.limit.map_or(usize::MAX, NonZeroUsize::get).min(cx.page_bytes() / SHORTEST_SUMMARY_BYTES);
        let query = Query { is_candidate, is_wanted, most };
        let records = match remote {
            Some(remote) => remote.records(is_wanted, most)?,
            // The catalogue has no labels, and a server remembers the records that it has read.
            None if self.tag.is_none() && self.tags.is_empty() && self.tool.is_none() => {
                query.run(cx, &parts).await?
            }
            None => query.among(&records::of_parts(cx, &parts).await?.valid),
        };
        Ok(Matching { records, has_hidden: has_hidden.get() })
    }

    async fn choose(self, cx: &Context, remote: Option<&Remote>) -> Result<Listed<Summary>, ToolError> {
        let Matching { records, has_hidden } = self.matching(cx, remote).await?;
        let mut frees = BTreeMap::new();
        if remote.is_none() && !records.is_empty() && self.weighing.is_due(cx).await? {
            frees = Usage::open(cx).await?.freed_by(records.iter().map(Rc::as_ref)).await?.each;
        }
        let summaries = records.iter().map(|record| Summary {
            id: remote.map_or(record.id.clone(), |remote| remote.qualify(&record.id)),
            ..Summary::new(cx, record, frees.get(&record.id).copied())
        });
        let (page, has_more) = Page::new(cx).fill(summaries);
        let last = page.len().checked_sub(1).map(|at| &records[at]).filter(|_| has_more);
        let next_cursor = last.map(|last| format!("{}/{}", last.created_at, last.id));
        let hidden = NextAction::ListUndoStashes { remote: self.remote }
            .to("list the undo stashes, which are not shown");
        let next = if has_hidden { Vec::from([hidden]) } else { Vec::new() };
        let elsewhere = match remote {
            None if !self.is_here_only => {
                Scope::of_caller(cx).await?.elsewhere(cx, layout::stashes, 0).await.map_err(ToolError::io)?
            }
            _ => None,
        };
        Ok(Listed { result: page, next_cursor, next, elsewhere })
    }
}

pub struct StashesResource;

impl Resource for StashesResource {
    const URI: &str = "fcheap://stashes";
    const NAME: &str = "stashes";
    const DESCRIPTION: &str =
        "The newest stashes that have not expired. fcheap_list pages through all of them.";
    const MIME_TYPE: Option<&str> = Some("application/json");
    const ACCESS: Access = List::ACCESS;

    async fn read(_: String, cx: &Context) -> Result<Option<Contents>, ToolError> {
        Ok(Some(Contents::text("application/json", json::to_string(&List::default().run(cx).await?.result))))
    }
}

pub(in crate::tools) const ID_COMPLETER: Completer = Completer {
    arguments: &["id", "stash_id"],
    access: List::ACCESS,
    suggest: |prefix| Box::new(|cx| Box::pin(async move { ids_beginning(&cx, &prefix).await })),
};

async fn ids_beginning(cx: &Context, prefix: &str) -> Result<Vec<String>, ToolError> {
    let records = records::in_scope(cx).await?;
    Ok(records.valid.iter().map(|record| record.id.to_string()).filter(|id| id.starts_with(prefix)).collect())
}
