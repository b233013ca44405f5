use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::{Blob, secrets::Scanner},
    engine::{
        grants::is_granted,
        limits::QUERY_BYTES,
        page::Page,
        task::{Access, Context, Domain},
    },
    kept::{Ignored, Ref, What},
    project::Scope,
    search::{
        Mode, Query,
        connect::{self, Evidence, Lead, Leads},
    },
    snapshot::directory::{self, Located},
    stash::StashId,
    timeline::caller::Caller,
    tools::{Hints, Named, Operation, Reply, Tool, ToolError, argument, declaration::World},
};

/// Find the files, lines and functions most likely at fault for some evidence: a bug report, a log,
/// a stack trace or on-screen text. Give a stash, a run or a blob, or paste it as `query`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    /// A stash, a run, or the hash of a blob.
    pub stash_id: Option<String>,
    /// The source code, below a granted root. Default: the project.
    pub codebase_dir: Option<String>,
    /// The evidence itself.
    pub query: Option<String>,
    /// Default: 10.
    pub limit: Option<NonZeroUsize>,
    /// Index the codebase afresh. Changed files are picked up without this.
    #[serde(default)]
    pub index: bool,
    /// Default: hybrid if an embedder is set, else keyword.
    pub mode: Option<Mode>,
    /// The evidence is the command's input.
    #[serde(skip)]
    pub reads_input: bool,
}

#[derive(Debug, Serialize)]
pub struct Connected {
    #[serde(skip_serializing_if = "Option::is_none")]
    stash_id: Option<StashId>,
    codebase: String,
    query: String,
    pub matches: Vec<Lead>,
    index_status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Reply for Connected {}

impl Tool for Connect {
    const NAME: &str = "fcheap_connect";
    const HINTS: Hints = Hints::ADDS.idempotent().reaching(World::Open);
    const ACCESS: Access = Access::NONE.reads(Domain::NamedStash).reads(Domain::Files);
}

const SHOWN_QUERY_BYTES: usize = 2000;
const NO_EVIDENCE: &str = "give the evidence as `query`, or a stash, a run or a hash as `stash_id`";

impl Connect {
    async fn named(&self, cx: &Context) -> Result<(Option<StashId>, Option<Evidence>), ToolError> {
        if self.reads_input {
            return Ok((None, Some(Evidence::Input)));
        }
        let Some(id) = self.stash_id.as_deref().filter(|id| !id.trim().is_empty()) else {
            return Ok((None, None));
        };
        let kept = Ref::parse(cx, id).find(cx, None).await?;
        Ok(match kept.map(|kept| kept.what) {
            Some(What::Run { file, .. }) => {
                (Some(file.id().to_string().try_into()?), Some(Evidence::Run(file)))
            }
            Some(What::Blob { hash, .. }) => (None, Some(Evidence::Blob(Blob::require(cx, hash).await?))),
            _ => {
                let (named, packs) = Named::open(cx, id, Ignored::None).await?;
                let record = named.as_stash()?;
                (Some(record.id.clone()), Some(Evidence::Stash(record, packs)))
            }
        })
    }

    /// The project's top may lie above what a server was granted.
    async fn codebase(&self, cx: &Context) -> Result<Located, ToolError> {
        let path = match (&self.codebase_dir, cx.home_directory()) {
            (None, Some(here)) => {
                let home = Caller::moved(cx).await?.or(Scope::of_caller(cx).await?.home.clone());
                let top = home.map_or_else(|| here.clone(), |home| home.top.path);
                if is_granted(cx, &top) { &top } else { here }.absolute()
            }
            (given, _) => argument::directory(cx, given.clone()),
        };
        Ok(directory::locate(cx, &path).await?.directory()?)
    }
}

impl Operation for Connect {
    type Output = Connected;

    async fn run(self, cx: &Context) -> Result<Connected, ToolError> {
        let ((stash_id, named), codebase) = (self.named(cx).await?, self.codebase(cx).await?);
        let pasted = self.query.as_deref().unwrap_or_default().trim();
        let evidence = match pasted {
            "" => Some(named.ok_or_else(|| ToolError::invalid_arguments(NO_EVIDENCE))?),
            long if long.len() > QUERY_BYTES => {
                Some(Evidence::Blob(Blob::held(cx, String::from(long).into())))
            }
            _ => None,
        };
        let mut text = match &evidence {
            Some(evidence) => evidence.text(cx).await?,
            None => pasted.into(),
        };
        // The codebase may take long to index, and the collector must not wait for that.
        if let Some(Evidence::Stash(_, packs)) = &evidence {
            packs.unlock();
        }
        let query = Query { text: &text, limit: argument::hits(self.limit, 10), mode: self.mode };
        let connect = connect::Connect {
            stash_id: stash_id.clone(),
            evidence: evidence.as_ref(),
            codebase: &codebase,
            rebuilds: self.index,
        };
        let Leads { leads, warning } = connect.run(cx, &query).await?;
        text = Scanner::shared(cx).mask(&text);
        text.truncate(text.floor_char_boundary(SHOWN_QUERY_BYTES));
        let codebase = codebase.given.absolute();
        let matches = Page::new(cx).beside(&(&codebase, &text, &warning)).cut(leads);
        Ok(Connected { stash_id, codebase, query: text, matches, index_status: "indexed", warning })
    }
}
