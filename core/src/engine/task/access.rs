//! Which calls on one connection have to wait for each other.

/// What a call touches. A call starts once the earlier calls that conflict with it have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    reads: u8,
    adds: u8,
    changes: u8,
}

/// A part of the world that calls can disagree about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    /// Loose blobs, revisions among them.
    Blobs,
    /// Which stashes exist, and so what content the packs hold.
    Stashes,
    /// The stash that a call names by id. Its id was in a reply, so its save has ended.
    NamedStash,
    /// Tags and expiry.
    Labels,
    /// Files under the roots.
    Files,
    /// The search index.
    Index,
}

impl Access {
    /// Conflicts with nothing.
    pub const NONE: Self = Self { reads: 0, adds: 0, changes: 0 };

    pub(crate) const fn reads(self, domain: Domain) -> Self {
        Self { reads: self.reads | 1 << domain as u8, ..self }
    }

    /// Additions commute with each other, so they overlap and share their syncs.
    pub(crate) const fn adds(self, domain: Domain) -> Self {
        Self { adds: self.adds | 1 << domain as u8, ..self }
    }

    pub(crate) const fn changes(self, domain: Domain) -> Self {
        Self { changes: self.changes | 1 << domain as u8, ..self }
    }

    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        let disturbs = |a: Self, b: Self| a.changes & (b.reads | b.adds | b.changes) | a.adds & b.reads != 0;
        disturbs(self, other) || disturbs(other, self)
    }
}
