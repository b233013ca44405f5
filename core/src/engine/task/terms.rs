//! What the edge that starts a task decides for it. An operation reads these terms, and cannot tell who called it.

use alloc::rc::Rc;
use core::time::Duration;

use crate::engine::{
    limits::{BRIEF_PAGE_BYTES, EMBEDDING_TIME, PAGE_BYTES, UI_PAGE_BYTES},
    settings::Settings,
};

#[derive(Debug)]
pub struct Terms {
    /// The name that goes on the revisions that it adds.
    pub author: Option<Rc<str>>,
    /// How much text its result may hold.
    pub page_bytes: usize,
    /// When it leaves the rest of its embedding to a later call. Clients give up on a slow one.
    pub embedding_time: Option<Duration>,
    pub subjects: Subjects,
    pub authority: Authority,
}

/// How the subjects of a project's notes are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subjects {
    /// A new one always gets the project's suffix, and a list leaves that out.
    OfProject,
    /// As in fjs. A new one gets the suffix only if another project has its name.
    OfStore,
}

/// On whose behalf a task acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    Person,
    /// A model, which may be steered by what it reads.
    Client,
}

impl Terms {
    /// The command line is not paged.
    pub fn of_command(settings: &Settings) -> Self {
        Self {
            author: settings.tuning.machine.user.as_deref().map(Rc::from),
            page_bytes: usize::MAX / 2,
            embedding_time: None,
            subjects: Subjects::OfStore,
            authority: Authority::Person,
        }
    }

    /// `client` is what the caller calls itself. The page's calls are the person's own.
    pub fn of_call(settings: &Settings, client: Option<Rc<str>>) -> Self {
        if settings.tuning.page.is_some() {
            return Self { page_bytes: UI_PAGE_BYTES, ..Self::of_command(settings) };
        }
        Self {
            author: client,
            page_bytes: if settings.brief { BRIEF_PAGE_BYTES } else { PAGE_BYTES },
            embedding_time: Some(EMBEDDING_TIME),
            subjects: if settings.brief { Subjects::OfProject } else { Subjects::OfStore },
            authority: Authority::Client,
        }
    }
}
