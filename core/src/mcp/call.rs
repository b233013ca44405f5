//! Requests in flight, and the replies that wait for each other.

use alloc::{format, string::String, vec::Vec};

use serde_json::{Value, json};

use super::{
    message::{Id, Served, encode_reply, reply_too_large},
    version::Version,
};
use crate::{
    boundary::ConnectionId,
    engine::{
        json,
        limits::{MIB, REPLY_BYTES},
        task::Progress,
    },
};

/// Who may cancel a call: request ids are unique only within one of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    Connection(ConnectionId),
    Session(String),
}

/// A request whose task is running.
pub struct Call {
    pub client: Client,
    pub connection: ConnectionId,
    pub exchange: u64,
    pub id: Id,
    pub version: Version,
    pub meter: Option<Meter>,
    /// A cancelled call is not answered.
    pub is_cancelled: bool,
}

/// One line or body, and the replies that go back together.
#[derive(Default)]
pub struct Exchange {
    pub is_batch: bool,
    pub running: usize,
    replies: Vec<String>,
}

impl Exchange {
    pub fn add(&mut self, id: Option<&Id>, version: Version, served: Served) {
        let reply = encode_reply(id, version, served);
        let fits = self.replies.is_empty()
            || self.replies.iter().chain([&reply]).map(String::len).sum::<usize>() < REPLY_BYTES;
        self.replies.push(if fits { reply } else { encode_reply(id, version, Err(reply_too_large())) });
    }

    /// `None` if it held only notifications and cancelled requests.
    pub fn into_text(mut self) -> Option<String> {
        if self.is_batch && !self.replies.is_empty() {
            Some(format!("[{}]", self.replies.join(",")))
        } else {
            self.replies.pop()
        }
    }
}

/// Turns a task's reports into notifications that always rise and are few.
pub struct Meter {
    token: Value,
    stage: &'static str,
    /// What the earlier stages amounted to.
    base: u64,
    sent: Option<u64>,
}

impl Meter {
    pub fn new(token: Id) -> Self {
        Self { token: token.0, stage: "", base: 0, sent: None }
    }

    pub fn notification(
        &mut self,
        Progress { stage, done, total, .. }: Progress,
        version: Version,
    ) -> Option<String> {
        let is_new_stage = core::mem::replace(&mut self.stage, stage) != stage;
        if is_new_stage {
            self.base = self.sent.map_or(0, |sent| sent + 1);
        }
        let stride = if total == 0 { 16 * MIB as u64 } else { (total / 100).max(1) };
        let progress = self.base + done;
        if !is_new_stage && self.sent.is_some_and(|sent| progress < sent + stride) {
            return None;
        }
        self.sent = Some(progress);
        let mut params = json!({ "progressToken": self.token, "progress": progress });
        if total > 0 {
            params["total"] = (self.base + total.max(done)).into();
        }
        if version.has_annotations() {
            params["message"] = stage.into();
        }
        Some(json::to_string(
            &json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }),
        ))
    }
}
