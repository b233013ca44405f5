//! What the page of `cairn ui` can call: some of the tools, and the operations of commands in the shapes that it draws.
//!
//! None of it is a promise, since the page comes with the binary.

mod changes;
mod files;
mod lines;
mod lists;
mod space;

use super::{Registry, cas, evo, stash};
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

pub fn registry(settings: &Settings) -> Registry {
    Registry::new(settings)
        .tool::<lists::PageStatus>()
        .tool::<lists::PageTurns>()
        .tool::<lists::PageRuns>()
        .tool::<lists::PageNotes>()
        .tool::<changes::PageChanges>()
        .tool::<files::PageFiles>()
        .tool::<files::PagePicture>()
        .tool::<lines::PageLines>()
        .tool::<lines::PageDigest>()
        .tool::<space::PageSpace>()
        .tool::<space::PageWeigh>()
        .tool::<space::PageDrop>()
        .tool::<cas::CasDiff>()
        .tool::<evo::EvoLog>()
        .tool::<stash::List>()
        .tool::<stash::Search>()
        .tool::<stash::Vacuum>()
        .tool::<lists::PageUndo>()
}
