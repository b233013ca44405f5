//! One client's stream, or one HTTP request: what it has sent, and how replies get back to it.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use super::{
    call::{Client, Exchange},
    framing::Inbox,
    http::{Refusal, SESSION_HEADER},
    message::encode_reply,
    page::Document,
    session::Session,
};
use crate::boundary::{ConnectionId, Effect, HttpHead, HttpStatus};

pub struct Connection {
    pub id: ConnectionId,
    pub transport: Transport,
    pub inbox: Inbox,
    pub session: Session,
    pub client: Client,
    pub exchanges: BTreeMap<u64, Exchange>,
    /// Writes that the client has yet to take.
    pub unsent: usize,
    pub effects: Vec<Effect>,
}

pub enum Transport {
    Stream,
    Http(HttpHead, Response),
}

/// How far an HTTP response has come.
pub enum Response {
    /// Not begun: it will be one JSON body with this status, unless progress comes first.
    Plain(u16),
    Events,
    Complete,
}

impl Connection {
    pub fn new(id: ConnectionId, transport: Transport) -> Self {
        Self {
            id,
            transport,
            inbox: Inbox::default(),
            session: Session::New,
            client: Client::Connection(id),
            exchanges: BTreeMap::new(),
            unsent: 0,
            effects: Vec::new(),
        }
    }

    /// A request that is answered at once, with a file.
    pub fn serving(id: ConnectionId, head: HttpHead, Document { headers, body }: Document) -> Self {
        let effects =
            Vec::from([Effect::Respond(id, HttpStatus { code: 200, headers }), Effect::Send(id, body)]);
        Self { effects, ..Self::new(id, Transport::Http(head, Response::Complete)) }
    }

    /// Replies that the client has not read count too, so one that stops reading stops being read.
    pub fn in_flight(&self) -> usize {
        self.exchanges.values().map(|exchange| exchange.running).sum::<usize>() + self.unsent
    }

    pub fn is_done(&self) -> bool {
        match self.transport {
            Transport::Stream => self.inbox.is_spent() && self.in_flight() == 0,
            Transport::Http(_, ref response) => matches!(response, Response::Complete),
        }
    }

    pub fn set_status(&mut self, status: u16) {
        if let Transport::Http(_, Response::Plain(code)) = &mut self.transport {
            *code = status;
        }
    }

    pub fn notify(&mut self, text: String) {
        match &mut self.transport {
            Transport::Stream => self.send(text + "\n"),
            Transport::Http(head, response @ Response::Plain(_)) if head.accepts("text/event-stream") => {
                *response = Response::Events;
                let headers = [
                    ("content-type", "text/event-stream"),
                    ("cache-control", "no-cache"),
                    ("x-accel-buffering", "no"),
                ];
                self.respond(200, headers.map(|(name, value)| (name, value.into())).into());
                self.send(event(&text));
            }
            Transport::Http(_, Response::Events) => self.send(event(&text)),
            Transport::Http(..) => {}
        }
    }

    /// Ends an exchange, with its replies if it has any.
    pub fn reply(&mut self, text: Option<String>) {
        let response = match &mut self.transport {
            Transport::Stream => None,
            Transport::Http(_, response) => Some(core::mem::replace(response, Response::Complete)),
        };
        match (response, text) {
            (None, Some(text)) => self.send(text + "\n"),
            (Some(Response::Events), Some(text)) => self.send(event(&text)),
            (Some(Response::Plain(200)), None) => self.respond(202, Vec::new()),
            (Some(Response::Plain(status)), None) => self.respond(status, Vec::new()),
            (Some(Response::Plain(status)), Some(text)) => {
                let body = [
                    ("content-type", "application/json".into()),
                    ("content-length", format!("{}", text.len())),
                ];
                self.respond(status, body.into());
                self.send(text);
            }
            (Some(Response::Complete), _) | (None | Some(Response::Events), None) => {}
        }
    }

    pub fn refuse(&mut self, Refusal(status, failure): Refusal) {
        self.set_status(status);
        self.reply(Some(encode_reply(None, self.session.version(), Err(failure))));
    }

    fn respond(&mut self, code: u16, mut headers: Vec<(&'static str, String)>) {
        match (code, &self.client) {
            (401, _) => headers.push(("www-authenticate", "Bearer".into())),
            (405, _) => headers.push(("allow", "POST, DELETE".into())),
            (_, Client::Session(id)) => headers.push((SESSION_HEADER, id.clone())),
            (_, Client::Connection(_)) => {}
        }
        self.effects.push(Effect::Respond(self.id, HttpStatus { code, headers }));
    }

    fn send(&mut self, text: String) {
        self.unsent += 1;
        self.effects.push(Effect::Send(self.id, text.into()));
    }
}

fn event(text: &str) -> String {
    format!("event: message\ndata: {text}\n\n")
}
