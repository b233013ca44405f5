//! The tools, resources and prompts: each is declared once, in its own file, and listed here.

mod argument;
pub mod brief;
mod call;
pub mod cas;
mod declaration;
mod error;
pub mod evo;
mod listed;
mod named;
mod next;
mod operand;
mod page;
pub mod projects;
mod registry;
pub mod remote;
mod schema;
pub mod stash;
pub mod store;
pub mod timeline;

use self::named::Named;
pub use self::{
    declaration::{Arguments, Block, Body, Contents, Hints, Operation, Prompt, Reply, Resource, Tool},
    error::ToolError,
    listed::Listed,
    next::{NextAction, NextStep},
    operand::{Operand, PathKind},
    registry::{Registry, Rendered},
};
use crate::engine::settings::{Family, Settings};

impl Registry {
    /// All that cairn offers under `settings`.
    pub fn cairn(settings: &Settings) -> Self {
        if settings.tuning.page.is_some() {
            return page::registry(settings);
        }
        let is_offered = |family: &Family| settings.brief || settings.families.contains(family);
        let all = [Family::Cas, Family::Evo, Family::Stash, Family::Timeline];
        all.into_iter().filter(is_offered).fold(Self::new(settings), Self::family)
    }

    fn family(self, family: Family) -> Self {
        match family {
            Family::Cas => self
                .advice(cas::ADVICE)
                .told::<cas::CasAdd>(family)
                .told::<cas::CasGet>(family)
                .told::<cas::CasList>(family)
                .told::<cas::CasRead>(family)
                .told::<cas::CasDiff>(family)
                .resource::<cas::BlobResource>(),
            Family::Evo => self
                .advice(evo::ADVICE)
                .told::<evo::EvoList>(family)
                .told::<evo::EvoHead>(family)
                .told::<evo::EvoRevision>(family)
                .told::<evo::EvoAdd>(family)
                .told::<evo::EvoLog>(family)
                .told::<evo::EvoMerge>(family),
            Family::Stash => self
                .advice(stash::ADVICE)
                .told::<stash::SaveStash>(family)
                .told::<stash::List>(family)
                .told::<stash::Info>(family)
                .told::<stash::RestoreStash>(family)
                .told::<stash::DropStash>(family)
                .told::<stash::Search>(family)
                .told::<stash::Analyze>(family)
                .told::<stash::Diff>(family)
                .told::<stash::Connect>(family)
                .told::<stash::Vacuum>(family)
                .told::<stash::Ttl>(family)
                .told::<stash::Tag>(family)
                .told::<stash::Sweep>(family)
                .told::<stash::Cleanup>(family)
                .told::<stash::Docs>(family)
                .resource::<stash::StashesResource>()
                .resource::<stash::StashResource>()
                .prompt::<stash::InvestigateStash>()
                .prompt::<stash::FindAcrossStashes>()
                .completer(stash::ID_COMPLETER),
            Family::Timeline => self
                .advice(timeline::ADVICE)
                .told::<timeline::TimelineList>(family)
                .told::<timeline::TimelineShow>(family)
                .told::<timeline::TimelineBlame>(family)
                .told::<timeline::TimelineUndo>(family)
                .told::<timeline::TimelineStatus>(family),
        }
    }
}
