//! The tools, resources and prompts: each is declared once, in its own file, and listed here.

mod argument;
pub mod cas;
mod declaration;
mod error;
pub mod evo;
mod listed;
mod registry;
mod schema;
pub mod stash;
pub mod store;
pub mod timeline;

pub use self::{
    declaration::{Block, Body, Contents, Hints, Operation, Prompt, Reply, Resource, Tool},
    error::ToolError,
    listed::Listed,
    registry::{Registry, Rendered},
};
use crate::engine::settings::{Family, Settings};

impl Registry {
    /// All that cairn offers under `settings`.
    pub fn cairn(settings: &Settings) -> Self {
        let is_offered = |family: &Family| {
            settings.families.contains(family)
                && !(*family == Family::Timeline && settings.tuning.is_first_release)
        };
        let all = [Family::Cas, Family::Evo, Family::Stash, Family::Timeline];
        all.into_iter().filter(is_offered).fold(Self::new(settings), Self::family)
    }

    fn family(self, family: Family) -> Self {
        match family {
            Family::Cas => self
                .advice(cas::ADVICE)
                .tool::<cas::CasAdd>()
                .tool::<cas::CasGet>()
                .tool::<cas::CasList>()
                .tool::<cas::CasRead>()
                .tool::<cas::CasDiff>()
                .resource::<cas::BlobResource>(),
            Family::Evo => self
                .advice(evo::ADVICE)
                .tool::<evo::EvoList>()
                .tool::<evo::EvoHead>()
                .tool::<evo::EvoRevision>()
                .tool::<evo::EvoAdd>()
                .tool::<evo::EvoLog>()
                .tool::<evo::EvoMerge>(),
            Family::Stash => self
                .advice(stash::ADVICE)
                .tool::<stash::SaveStash>()
                .tool::<stash::List>()
                .tool::<stash::Info>()
                .tool::<stash::RestoreStash>()
                .tool::<stash::DropStash>()
                .tool::<stash::Search>()
                .tool::<stash::Analyze>()
                .tool::<stash::Diff>()
                .tool::<stash::Connect>()
                .tool::<stash::Vacuum>()
                .tool::<stash::Ttl>()
                .tool::<stash::Tag>()
                .tool::<stash::Sweep>()
                .tool::<stash::Cleanup>()
                .tool::<stash::Docs>()
                .resource::<stash::StashesResource>()
                .resource::<stash::StashResource>()
                .prompt::<stash::InvestigateStash>()
                .prompt::<stash::FindAcrossStashes>()
                .completer(stash::ID_COMPLETER),
            Family::Timeline => self
                .advice(timeline::ADVICE)
                .tool::<timeline::TimelineList>()
                .tool::<timeline::TimelineUndo>(),
        }
    }
}
