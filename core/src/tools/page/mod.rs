//! What the page of `cairn ui` can call: some of the tools, and the operations of commands in the shapes that it draws.
//!
//! None of it is a promise, since the page comes with the binary.

mod blame;
mod changes;
mod commit;
mod files;
mod folders;
mod lines;
mod lists;
mod location;
mod matches;
mod pictures;
mod projects;
mod review;
mod search;
mod space;
mod syntax;
mod turns;
#[cfg(test)]
mod types;
mod undo;

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{
    Registry, ToolError, evo,
    registry::{Rendered, Work},
    stash, timeline,
};
use crate::engine::{settings::Settings, task::Context};

/// Does a call's work in the project that the person has picked, if they have.
pub async fn attend(
    cx: Context,
    project: Option<String>,
    work: Work<Rendered>,
) -> Result<Rendered, ToolError> {
    let outcome = async { work(projects::enter(cx, project).await?).await };
    outcome.await.map_err(|error| ToolError::of(error.kind(), reworded(&error.to_string())))
}

/// A message without the advice that names a tool, an argument or a flag, since the page has none of those.
fn reworded(message: &str) -> String {
    let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let is_command = |quoted: &str| quoted.starts_with("cairn ") || quoted.starts_with("git ");
    let fits = |advice: &&str| {
        !["fcheap_", "cas_", "evo_", "timeline_"].iter().any(|family| advice.contains(family))
            && advice.split('`').skip(1).step_by(2).all(is_command)
    };
    let mut clauses = first.trim_start_matches("invalid arguments: ").split("; ");
    let kept = Vec::from_iter(clauses.next().into_iter().chain(clauses.filter(fits)));
    format!("{}{rest}", kept.join("; "))
}

/// Makes an operation one that the page can call. It reads only the structured result.
macro_rules! page_tool {
    ($operation:ty => $output:ty, $name:literal, $hints:ident) => {
        page_tool!($operation, $name, $hints);

        impl $crate::tools::Reply for $output {
            fn content(&self) -> alloc::vec::Vec<$crate::tools::Block> {
                alloc::vec::Vec::new()
            }
        }
    };
    ($operation:ty, $name:literal, $hints:ident) => {
        impl $crate::tools::Tool for $operation {
            const NAME: &str = $name;
            const HINTS: $crate::tools::Hints = $crate::tools::Hints::$hints;
        }
    };
}

use page_tool;

/// One list gives both what is offered and the page's types.
macro_rules! page_tools {
    ($($tool:ty),* $(,)?) => {
        pub fn registry(settings: &Settings) -> Registry {
            Registry::new(settings)$(.tool::<$tool>())*
        }

        #[cfg(test)]
        fn declarations() -> types::Declarations {
            types::Declarations::new()$(.tool::<$tool>())*
        }
    };
}

page_tools![
    projects::PageStatus,
    projects::PageProjects,
    turns::PageTurns,
    turns::PageTurn,
    changes::PageChanges,
    review::PageReview,
    blame::PageBlame,
    undo::PageUndo,
    undo::PageRedo,
    undo::PageDiscard,
    commit::PageCommit,
    timeline::ListRuns,
    lists::PageStashes,
    lists::PageNotes,
    evo::EvoLog,
    search::PageSearch,
    files::PageFiles,
    files::PageBytes,
    lines::PageLines,
    lines::PageDigest,
    matches::PageMatches,
    matches::PageTally,
    syntax::PageSyntax,
    pictures::PagePicture,
    pictures::PageDifference,
    space::PageSpace,
    space::PageWeigh,
    space::PageDrop,
    stash::Vacuum,
];
