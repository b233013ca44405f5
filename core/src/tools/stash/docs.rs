use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{error::ErrorKind, task::Context},
    tools::{Hints, Operation, Reply, Tool, ToolError},
};

macro_rules! pages {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../../manual/", $path)))),*] };
}

/// In ascending order. A test holds this list to the book's.
const PAGES: &[(&str, &str)] = pages![
    "architecture.md",
    "changelog.md",
    "cli/commands.md",
    "cli/save.md",
    "cli/turns.md",
    "clients.md",
    "commits.md",
    "configuration.md",
    "contributing.md",
    "format.md",
    "getting-started.md",
    "guarantees.md",
    "limits.md",
    "maintenance.md",
    "mcp/brief.md",
    "mcp/http.md",
    "mcp/overview.md",
    "mcp/tools.md",
    "memory.md",
    "moving.md",
    "performance.md",
    "projects.md",
    "reading.md",
    "replay.md",
    "revisions.md",
    "runs.md",
    "search.md",
    "security.md",
    "sharing.md",
    "timeline.md",
    "ui.md",
];

/// Read cairn's manual: `list` its pages, or `show` one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Docs {
    pub action: DocsAction,
    /// For `show`, such as mcp/overview.
    pub page: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DocsAction {
    List,
    Show,
    Site,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Manual {
    Pages { pages: Vec<&'static str>, count: usize },
    Page { page: String, content: &'static str },
    Site { url: &'static str, local: &'static str, local_requirement: &'static str },
}

impl Reply for Manual {}

impl Tool for Docs {
    const NAME: &str = "fcheap_docs";
    const HINTS: Hints = Hints::READS;
}

impl Operation for Docs {
    type Output = Manual;

    const USES_STORE: bool = false;

    async fn run(self, _: &Context) -> Result<Manual, ToolError> {
        match self.action {
            DocsAction::List => {
                let pages = Vec::from_iter(PAGES.iter().map(|(path, _)| *path));
                Ok(Manual::Pages { count: pages.len(), pages })
            }
            DocsAction::Show => {
                let page = self.page.unwrap_or_default();
                let wanted = format!("{}.md", page.trim().trim_end_matches(".md"));
                let Some((_, content)) = PAGES.iter().find(|(path, _)| path.eq_ignore_ascii_case(&wanted))
                else {
                    let why = format!("the manual has no page {page:?}; the action `list` names them");
                    return Err(ToolError::of(ErrorKind::NotFound, why));
                };
                Ok(Manual::Page { page, content })
            }
            DocsAction::Site => Ok(Manual::Site {
                url: "http://localhost:3000",
                local: "mdbook serve docs",
                local_requirement: "mdbook, and a checkout of cairn; `list` and `show` need neither",
            }),
        }
    }
}
