use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        hash::{Hash, Reference},
        page::Page,
        task::{Access, Context, Domain},
    },
    evo::{Entry, Extent, Index},
    notes::{self, Annotation, Credit},
    tools::{Hints, Operation, Reply, Tool, ToolError, argument},
};

/// Show a subject's history, newest first, with each revision's parents and snapshot. Use it to
/// find an earlier version to read, diff or restore.
#[derive(Deserialize, JsonSchema)]
pub struct EvoLog {
    /// The subject, exactly.
    pub subject: String,
    /// At most this many revisions.
    pub limit: Option<NonZeroUsize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Log {
    pub heads: Vec<Hash>,
    pub revisions: Vec<Logged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Logged {
    pub hash: Hash,
    pub parents: Vec<Reference>,
    pub snapshot: Reference,
    pub generation: u64,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub archived: bool,
    #[serde(flatten)]
    pub credit: Option<Credit>,
}

impl Reply for Log {}

impl Tool for EvoLog {
    const NAME: &str = "evo_log";
    const HINTS: Hints = Hints::READS;
    const ACCESS: Access = Access::NONE.reads(Domain::Blobs);
}

impl Operation for EvoLog {
    type Output = Log;

    async fn run(mut self, cx: &Context) -> Result<Log, ToolError> {
        let start = argument::cursor(&self.cursor, |cursor| Hash::from_canonical(cursor.as_bytes()))?;
        self.subject = notes::resolve(cx, self.subject).await?;
        let recent = self.page(cx, &Index::open(cx, Extent::Recent).await?, start);
        let mut log = match recent {
            Some(log) => log,
            None => self.page(cx, &Index::open(cx, Extent::Whole).await?, start).unwrap_or_default(),
        };
        let annotations = Annotation::of_each(cx, log.revisions.iter().map(|revision| revision.hash)).await;
        for (revision, annotation) in log.revisions.iter_mut().zip(annotations.map_err(ToolError::io)?) {
            revision.credit = annotation.map(|annotation| annotation.credit);
        }
        let mut page = Page::new(cx).beside(&log.heads);
        if let Some(over) = log.revisions.iter().position(|revision| !page.admits(revision)) {
            log.next_cursor = Some(log.revisions[over].hash.to_string());
            log.revisions.truncate(over);
        }
        Ok(log)
    }
}

impl EvoLog {
    /// `None` if the history is too abridged to fill it.
    fn page(&self, cx: &Context, index: &Index, start: Option<Hash>) -> Option<Log> {
        let subjects = index.subjects();
        let Some(history) = subjects.get(&self.subject) else { return Some(Log::default()) };
        let heads = Page::new(cx).share(4).cut(history.heads.iter().copied());
        let (mut page, limit) =
            (Page::new(cx).beside(&heads), self.limit.map_or(usize::MAX, NonZeroUsize::get));
        let mut log = Log { heads, ..Log::default() };
        for (hash, entry) in history.log().skip_while(|(hash, _)| start.is_some_and(|start| start != *hash)) {
            let Entry { parents, snapshot, generation, archived } = entry.clone();
            let logged = Logged { hash, parents, snapshot, generation, archived, credit: None };
            if log.revisions.len() == limit || !page.admits(&logged) {
                log.next_cursor = Some(hash.to_string());
                break;
            }
            log.revisions.push(logged);
        }
        (log.next_cursor.is_some() || !history.is_abridged).then_some(log)
    }
}
