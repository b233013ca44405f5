use alloc::{collections::BTreeMap, rc::Rc, string::String, vec::Vec};
use core::{cmp::Reverse, num::NonZeroU32};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DropStash, sweep::Removal};
use crate::{
    engine::{
        page::Page,
        task::{Access, Context},
    },
    stash::{
        Record, StashId,
        cleanup::{Category, Judge, Score, Verdict},
        records,
    },
    tools::{Hints, NextAction, Operation, Reply, Tool, ToolError, argument},
    upkeep::usage::Usage,
};

/// Suggest stashes to delete, by score or with `smart` by category. `apply` deletes only those that
/// have expired or that their tool can rebuild.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cleanup {
    /// Really delete them.
    pub apply: bool,
    /// Spare those with this tag. Default: keep.
    pub keep_tag: Option<String>,
    /// Score only those from this tool.
    pub tool: Option<String>,
    /// Score only those with this tag.
    pub tag: Option<String>,
    /// Show only the verdict `drop`.
    pub drop_only: bool,
    /// Score the expired ones too.
    pub expired: bool,
    /// Sort into categories instead of scoring.
    pub smart: bool,
    /// With `smart`: only these.
    pub categories: Vec<Category>,
    /// With `smart`: the age in days at which a stash is stale.
    pub stale_days: Option<NonZeroU32>,
}

#[derive(Debug, Serialize)]
pub struct Cleaned {
    #[serde(flatten)]
    pub judged: Judged,
    skipped_count: usize,
    #[serde(flatten)]
    pub removal: Removal,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Judged {
    Scored { candidates: Vec<Candidate>, candidate_count: usize, skipped: Vec<StashId> },
    Smart { analysis: Analysis, skipped: Vec<Spared> },
}

#[derive(Debug, Serialize)]
pub struct Candidate {
    pub stash_id: StashId,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    pub score: i32,
    pub verdict: Verdict,
    pub reasons: Vec<&'static str>,
    pub size: u64,
    /// About what dropping it alone would free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frees: Option<u64>,
    created_at: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct Analysis {
    total: usize,
    pub recommendations: Vec<Recommendation>,
    pub by_category: BTreeMap<Category, usize>,
    reclaimable: u64,
}

#[derive(Debug, Serialize)]
pub struct Recommendation {
    pub id: StashId,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool: String,
    pub category: Category,
    pub reason: String,
    pub size: u64,
    /// About what dropping it alone would free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frees: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Spared {
    id: StashId,
    reason: &'static str,
}

impl Reply for Cleaned {
    fn is_error(&self) -> bool {
        !self.removal.failed.is_empty()
    }
}

impl Tool for Cleanup {
    const NAME: &str = "fcheap_cleanup";
    const HINTS: Hints = Hints::DESTROYS.idempotent();
    const ACCESS: Access = DropStash::ACCESS;
}

impl Operation for Cleanup {
    type Output = Cleaned;

    async fn run(self, cx: &Context) -> Result<Cleaned, ToolError> {
        let now = cx.now().await.map_err(ToolError::io)?;
        let judge = Judge { cx, now, keep_tag: argument::keep_tag(&self.keep_tag) };
        let records = &records::in_scope(cx).await?.valid;
        let frees = Usage::open(cx).await?.freed_by(records.iter().map(Rc::as_ref)).await?.each;
        Ok(if self.smart {
            self.classify(&judge, records, &frees).await
        } else {
            self.score(&judge, records, &frees).await
        })
    }
}

/// What dropping each stash alone would free.
type Frees = BTreeMap<StashId, u64>;

const OFFERED_DROPS: usize = 20;

impl Cleanup {
    async fn score(&self, judge: &Judge<'_>, records: &[Rc<Record>], frees: &Frees) -> Cleaned {
        let is_wanted = |record: &&Rc<Record>| {
            self.tool.iter().all(|tool| record.tool == *tool)
                && self.tag.iter().all(|tag| record.has_tag(tag))
                && (self.expired || !record.is_expired(judge.now))
        };
        let records = Vec::from_iter(records.iter().filter(is_wanted).cloned());
        let mut scored =
            Vec::from_iter(records.iter().map(|record| &**record).zip(judge.score(&records).await));
        scored.retain(|(_, score)| !self.drop_only || score.verdict == Verdict::Drop);
        scored.sort_by_key(|(record, score)| (Reverse(score.score), &record.id));
        let condemned =
            scored.iter().filter(|(_, score)| score.verdict == Verdict::Drop).map(|(record, _)| *record);
        let (removal, spared) = self.remove(judge, condemned).await;
        let candidate = |(record, Score { score, verdict, reasons }): (&Record, Score)| {
            let Record { id, name, tool, tags, total_size, .. } = record.clone();
            Candidate {
                stash_id: id,
                name,
                tool,
                tags,
                score,
                verdict,
                reasons,
                size: total_size,
                frees: frees.get(&record.id).copied(),
                created_at: record.created_second(),
            }
        };
        let page = Page::new(judge.cx);
        let judged = Judged::Scored {
            candidate_count: scored.len(),
            skipped: page.share(6).cut(spared.iter().map(|record| record.id.clone())),
            candidates: page.share(2).cut(scored.into_iter().map(candidate)),
        };
        Cleaned { judged, skipped_count: spared.len(), removal }
    }

    async fn classify(&self, judge: &Judge<'_>, records: &[Rc<Record>], frees: &Frees) -> Cleaned {
        let categories = judge.classify(records, self.stale_days.map(|days| days.get().into())).await;
        let mut classified = Vec::from_iter(records.iter().map(Rc::as_ref).zip(categories));
        classified
            .retain(|(_, (category, _))| self.categories.is_empty() || self.categories.contains(category));
        classified.sort_by_key(|(record, (category, _))| (*category, Reverse(record.total_size), &record.id));
        let mut by_category = BTreeMap::new();
        classified.iter().for_each(|(_, (category, _))| *by_category.entry(*category).or_default() += 1);
        let condemned = classified
            .iter()
            .filter(|(_, (category, _))| *category != Category::Keep)
            .map(|(record, _)| *record);
        let reclaimable = condemned.clone().map(|record| record.total_size).fold(0, u64::saturating_add);
        let (removal, spared) = self.remove(judge, condemned).await;
        let why = |record: &Record| {
            if record.has_tag(judge.keep_tag) {
                "has the keep tag"
            } else {
                "neither expired nor rebuildable"
            }
        };
        let recommend = |(record, (category, reason)): (&Record, _)| Recommendation {
            id: record.id.clone(),
            name: record.name.clone(),
            tool: record.tool.clone(),
            category,
            reason,
            size: record.total_size,
            frees: frees.get(&record.id).copied(),
        };
        let page = Page::new(judge.cx);
        let recommendations = page.share(2).cut(classified.into_iter().map(recommend));
        let analysis = Analysis { total: records.len(), recommendations, by_category, reclaimable };
        let skipped =
            page.share(6).cut(spared.iter().map(|it| Spared { id: it.id.clone(), reason: why(it) }));
        Cleaned { judged: Judged::Smart { analysis, skipped }, skipped_count: spared.len(), removal }
    }

    /// With `apply`, drops the deletable ones and returns the others.
    async fn remove<'a>(
        &self,
        judge: &Judge<'_>,
        condemned: impl Iterator<Item = &'a Record>,
    ) -> (Removal, Vec<&'a Record>) {
        let (deletable, mut spared): (Vec<_>, Vec<_>) =
            condemned.partition(|record| judge.is_deletable(record));
        spared.sort_by_key(|record| &record.id);
        let mut removal =
            Removal::make(judge.cx, self.apply, &deletable, |record| judge.is_deletable(record)).await;
        let unneeded = spared.iter().filter(|record| !record.has_tag(judge.keep_tag));
        removal.spared_count = unneeded.clone().count();
        let ids = Vec::from_iter(unneeded.take(OFFERED_DROPS).map(|record| record.id.clone()));
        if !ids.is_empty() {
            let purpose = if ids.len() < removal.spared_count { "drop some of them" } else { "drop them" };
            removal.next.push(NextAction::Drop { ids }.to(purpose));
        }
        (removal, if self.apply { spared } else { Vec::new() })
    }
}
