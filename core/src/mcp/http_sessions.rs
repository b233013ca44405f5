//! The sessions of the revisions before 2026-07-28, over HTTP.
//!
//! The protocol says that a client which gets 404 starts anew, but the TypeScript SDK's does not. So an id holds all
//! that there is to a session, and stays good through any pause, and a restart of the server, until its client ends it.

use alloc::{collections::VecDeque, format, string::String};

use super::{
    http::{Refusal, SESSION_HEADER, refuse},
    session::Session,
    version::Version,
};
use crate::{
    boundary::HttpHead,
    engine::{hash::Hash, limits::HTTP_SESSIONS},
};

pub struct Sessions {
    key: [u8; 32],
    opened: u64,
    /// The last ones that their clients ended.
    ended: VecDeque<String>,
}

/// The check only tells an id from a typing mistake. It is the token that lets a client in.
fn id_of(version: Version, random: &str) -> String {
    let start = format!("{}.{random}", version.date());
    format!("{start}.{:.8}", Hash::of(start.as_bytes()))
}

fn version_in(id: &str) -> Option<Version> {
    let mut parts = id.split('.');
    let version = Version::parse(parts.next()?).filter(|version| version.is_legacy())?;
    (id_of(version, parts.next()?) == id).then_some(version)
}

impl Sessions {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { key: blake3::derive_key("cairn session ids", &seed), opened: 0, ended: VecDeque::new() }
    }

    pub fn open(&mut self, version: Version) -> String {
        self.opened += 1;
        id_of(
            version,
            &format!("{:.32}", Hash::from(blake3::keyed_hash(&self.key, &self.opened.to_le_bytes()))),
        )
    }

    /// The session that `head` names, if it names one.
    pub fn resume(&self, head: &HttpHead) -> Result<Session, Refusal> {
        let Some(id) = head.header(SESSION_HEADER) else { return Ok(Session::New) };
        let version = version_in(id).filter(|_| !self.ended.iter().any(|ended| ended == id));
        version
            .map(Session::Open)
            .ok_or_else(|| refuse(404, "Session not found: it has ended; send `initialize` again"))
    }

    /// Returns the id of the session that ended.
    pub fn end(&mut self, head: &HttpHead) -> Result<String, Refusal> {
        self.resume(head)?;
        let id = head
            .header(SESSION_HEADER)
            .ok_or_else(|| refuse(400, "Bad request: DELETE needs `Mcp-Session-Id`"))?;
        if self.ended.len() == HTTP_SESSIONS {
            self.ended.pop_front();
        }
        self.ended.push_back(id.into());
        Ok(id.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_outlasts_other_sessions_and_a_restart_but_not_its_end() {
        let mut sessions = Sessions::new([1; 32]);
        let headers = [(SESSION_HEADER.into(), sessions.open(Version::June2025))].into();
        let head = HttpHead { headers, ..HttpHead::default() };
        for _ in 0..2 * HTTP_SESSIONS {
            sessions.open(Version::March2025);
        }
        for server in [&sessions, &Sessions::new([2; 32])] {
            assert_eq!(server.resume(&head).ok(), Some(Session::Open(Version::June2025)));
        }
        assert!(sessions.end(&head).is_ok());
        assert!(matches!(sessions.resume(&head), Err(Refusal(404, _))));
    }
}
