//! What the page of `cairn ui` can call: some of the tools, and the operations of commands in the shapes that it draws.
//!
//! None of it is a promise, since the page comes with the binary.

mod changes;
mod files;
mod lines;
mod lists;
mod space;
#[cfg(test)]
mod types;

use super::{Registry, cas, evo, stash, timeline};
use crate::engine::settings::Settings;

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
    lists::PageStatus,
    lists::PageTurns,
    timeline::ListRuns,
    lists::PageNotes,
    changes::PageChanges,
    files::PageFiles,
    files::PagePicture,
    lines::PageLines,
    lines::PageDigest,
    space::PageSpace,
    space::PageWeigh,
    space::PageDrop,
    cas::CasDiff,
    evo::EvoLog,
    stash::List,
    stash::Search,
    stash::Vacuum,
    lists::PageUndo,
];
