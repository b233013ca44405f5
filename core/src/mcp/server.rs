//! From frames to running calls, and from their results back to connections.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    rc::Rc,
    vec::Vec,
};
use core::ops::ControlFlow;

use bytes::Bytes;

use super::{
    call::{Call, Client, Exchange, Meter},
    connection::{Connection, Response, Transport},
    framing::Frame,
    http::{self, SESSION_HEADER},
    http_sessions::Sessions,
    message::{Code, Failure, Id, Message, Packet, Request, Served},
    methods::{self, Dispatched},
    page::Page,
    session::{self, Session},
    version::Version,
};
use crate::{
    boundary::{ConnectionId, Effect, HttpHead},
    engine::{
        limits::{HTTP_SESSIONS, REQUESTS_IN_FLIGHT},
        task::{Progress, Scheduler, TaskId, Terms},
    },
    tools::Registry,
};

pub struct Server {
    registry: Registry,
    sessions: Sessions,
    page: Page,
    connections: BTreeMap<ConnectionId, Connection>,
    /// The connections that something has happened to since they last advanced.
    woken: BTreeSet<ConnectionId>,
    calls: BTreeMap<TaskId, Call>,
    /// What each client called itself in its handshake.
    client_names: BTreeMap<Client, Rc<str>>,
    exchanges_begun: u64,
    /// A process serves one stream, and ends with it.
    has_lost_stream: bool,
}

impl Server {
    pub fn new(registry: Registry, seed: [u8; 32]) -> Self {
        Self {
            registry,
            sessions: Sessions::new(seed),
            page: Page::default(),
            connections: BTreeMap::new(),
            woken: BTreeSet::new(),
            calls: BTreeMap::new(),
            client_names: BTreeMap::new(),
            exchanges_begun: 0,
            has_lost_stream: false,
        }
    }

    fn wake(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.woken.insert(id);
        self.connections.get_mut(&id)
    }

    fn insert(&mut self, connection: Connection) {
        self.woken.insert(connection.id);
        self.connections.insert(connection.id, connection);
    }

    pub fn connect(&mut self, id: ConnectionId) {
        self.insert(Connection::new(id, Transport::Stream));
    }

    pub fn open_http<T>(&mut self, id: ConnectionId, head: HttpHead, tasks: &mut Scheduler<T>) {
        let settings = tasks.settings();
        let checked =
            match settings.tuning.page.as_ref().map(|access| self.page.serve(&head, settings, access)) {
                Some(Ok(Some(document))) => return self.insert(Connection::serving(id, head, document)),
                Some(Err(refusal)) => Err(refusal),
                Some(Ok(None)) | None => http::check_head(&head, &settings.http),
            };
        let ended =
            checked.and_then(|()| (head.method == "DELETE").then(|| self.sessions.end(&head)).transpose());
        let mut connection = Connection::new(id, Transport::Http(head, Response::Plain(200)));
        match ended {
            Ok(None) => {}
            Ok(Some(session)) => {
                let client = Client::Session(session);
                self.cancel(tasks, |call| call.client == client);
                connection.set_status(204);
                connection.reply(None);
            }
            Err(refusal) => connection.refuse(refusal),
        }
        self.insert(connection);
    }

    pub fn receive(&mut self, id: ConnectionId, bytes: Bytes) {
        if let Some(connection) = self.wake(id) {
            connection.inbox.receive(bytes);
        }
    }

    pub fn end_input(&mut self, id: ConnectionId) {
        if let Some(connection) = self.wake(id) {
            connection.inbox.end();
        }
    }

    pub fn sent(&mut self, id: ConnectionId) {
        if let Some(connection) = self.wake(id) {
            connection.unsent = connection.unsent.saturating_sub(1);
        }
    }

    /// The calls of a legacy HTTP session outlive a dropped response. All others are cancelled.
    pub fn disconnect<T>(&mut self, id: ConnectionId, tasks: &mut Scheduler<T>) {
        let connection = self.connections.remove(&id);
        self.has_lost_stream |=
            connection.is_some_and(|connection| matches!(connection.transport, Transport::Stream));
        self.cancel(tasks, |call| call.client == Client::Connection(id));
    }

    pub fn hang_up(&mut self) {
        self.connections.clear();
    }

    fn cancel<T>(&mut self, tasks: &mut Scheduler<T>, chosen: impl Fn(&Call) -> bool) {
        for (task, call) in self.calls.iter_mut().filter(|(_, call)| chosen(call)) {
            call.is_cancelled = true;
            tasks.cancel(*task);
        }
    }

    pub fn serves(&self, task: TaskId) -> bool {
        self.calls.contains_key(&task)
    }

    pub fn report(&mut self, task: TaskId, progress: Progress) {
        let Some(call) = self.calls.get_mut(&task).filter(|call| !call.is_cancelled) else { return };
        let (id, version) = (call.connection, call.version);
        if let Some(text) = call.meter.as_mut().and_then(|meter| meter.notification(progress, version))
            && let Some(connection) =
                self.wake(id).filter(|connection| connection.unsent < REQUESTS_IN_FLIGHT)
        {
            connection.notify(text);
        }
    }

    pub fn finish(&mut self, task: TaskId, served: Served) {
        let Some(call) = self.calls.remove(&task) else { return };
        let Some(connection) = self.wake(call.connection) else { return };
        let Some(mut exchange) = connection.exchanges.remove(&call.exchange) else { return };
        exchange.running -= 1;
        if !call.is_cancelled {
            exchange.add(Some(&call.id), call.version, served);
        }
        conclude(connection, call.exchange, exchange);
    }

    /// Serves what the connections have room for. Breaks when the process's stream has ended.
    pub fn advance<T: From<Served>>(
        &mut self,
        tasks: &mut Scheduler<T>,
        effects: &mut Vec<Effect>,
    ) -> ControlFlow<()> {
        while let Some(id) = self.woken.pop_first() {
            let Some(mut connection) = self.connections.remove(&id) else { continue };
            while !connection.is_done() && connection.in_flight() < tasks.settings().concurrent_requests {
                let frame = match connection.transport {
                    Transport::Stream => connection.inbox.line(),
                    Transport::Http(..) => connection.inbox.body(),
                };
                let Some(frame) = frame else {
                    connection.effects.extend(connection.inbox.start_reading().then_some(Effect::Read(id)));
                    break;
                };
                self.serve(&mut connection, &frame, tasks);
            }
            effects.append(&mut connection.effects);
            if connection.is_done() {
                effects.push(Effect::Close(id));
                self.has_lost_stream |= matches!(connection.transport, Transport::Stream);
            } else {
                self.connections.insert(id, connection);
            }
        }
        if core::mem::take(&mut self.has_lost_stream) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn serve<T: From<Served>>(
        &mut self,
        connection: &mut Connection,
        frame: &Frame,
        tasks: &mut Scheduler<T>,
    ) {
        let packet = Packet::parse(frame);
        if let Transport::Http(head, _) = &connection.transport
            && !head.claims_modern()
            && !matches!(&packet, Packet::Single(Message::Request(_, request)) if session::is_modern(request))
        {
            match self.sessions.resume(head) {
                Ok(session) => connection.session = session,
                Err(refusal) => return connection.refuse(refusal),
            }
            if let Some(id) = head.header(SESSION_HEADER) {
                connection.client = Client::Session(id.into());
            }
        }
        self.exchanges_begun += 1;
        let mut exchange = Exchange::default();
        for message in unpack(packet, connection, &mut exchange) {
            match message {
                Message::Request(id, request) => self.start(connection, &mut exchange, id, request, tasks),
                Message::Notification(note) if note.method == "notifications/cancelled" => {
                    let id = note.params.get("requestId");
                    self.cancel(tasks, |call| call.client == connection.client && Some(&call.id.0) == id);
                }
                Message::Notification(_) | Message::Ignored => {}
                Message::Invalid(id, failure) => {
                    if !exchange.is_batch {
                        connection.set_status(if matches!(frame, Frame::Oversized { .. }) {
                            413
                        } else {
                            400
                        });
                    }
                    exchange.add(id.as_ref(), connection.session.version(), Err(failure));
                }
            }
        }
        conclude(connection, self.exchanges_begun, exchange);
    }

    fn start<T: From<Served>>(
        &mut self,
        connection: &mut Connection,
        exchange: &mut Exchange,
        id: Id,
        request: Request,
        tasks: &mut Scheduler<T>,
    ) {
        let version = match self.admit(connection, &request) {
            Ok(version) => version,
            Err(failure) => {
                connection.set_status(400);
                return exchange.add(Some(&id), connection.session.version(), Err(failure));
            }
        };
        let meter = request.meta("progressToken").cloned().and_then(Id::new).map(Meter::new);
        let name = self.client_name(&connection.client, &request);
        match methods::dispatch(&self.registry, version, request) {
            Ok(Dispatched::Now(result)) => exchange.add(Some(&id), version, Ok(result)),
            Ok(Dispatched::Later(access, work)) => {
                let terms = Terms::of_call(tasks.settings(), name);
                let task = tasks.spawn(connection.id.0, access, terms, async |cx| work(cx).await.into());
                let (client, connection) = (connection.client.clone(), connection.id);
                let call = Call {
                    client,
                    connection,
                    exchange: self.exchanges_begun,
                    id,
                    version,
                    meter,
                    is_cancelled: false,
                };
                self.calls.insert(task, call);
                exchange.running += 1;
            }
            Err(failure) => {
                if failure.code == Code::MethodNotFound && !version.is_legacy() {
                    connection.set_status(404);
                }
                exchange.add(Some(&id), version, Err(failure));
            }
        }
    }

    fn client_name(&mut self, client: &Client, request: &Request) -> Option<Rc<str>> {
        let stated = session::client_name(request).map(Rc::from);
        if let Some(name) = stated.clone().filter(|_| request.method == "initialize") {
            // Clients leave without a word, so the names are bounded here.
            if self.client_names.len() >= 2 * HTTP_SESSIONS {
                self.client_names.pop_first();
            }
            self.client_names.insert(client.clone(), name);
        }
        stated.or_else(|| self.client_names.get(client).cloned())
    }

    fn admit(&mut self, connection: &mut Connection, request: &Request) -> Result<Version, Failure> {
        let Transport::Http(head, _) = &connection.transport else {
            return connection.session.admit(request);
        };
        if head.claims_modern() || session::is_modern(request) {
            http::check_modern(head, request)?;
        }
        let was_new = connection.session == Session::New;
        let version = connection.session.admit(request)?;
        if was_new && connection.session != Session::New {
            connection.client = Client::Session(self.sessions.open(version));
        }
        Ok(version)
    }
}

/// The messages of a packet, or the one error that stands for them.
fn unpack(packet: Packet, connection: &Connection, exchange: &mut Exchange) -> Vec<Message> {
    let invalid = |code: Code, why| Vec::from([Message::Invalid(None, code.because(why))]);
    match packet {
        Packet::Blank if matches!(connection.transport, Transport::Stream) => Vec::new(),
        Packet::Blank => invalid(Code::Parse, "Parse error: the body is empty".into()),
        Packet::Single(message) => Vec::from([message]),
        Packet::Batch(_) if !connection.session.version().has_batches() => invalid(
            Code::InvalidRequest,
            "Invalid Request: only 2025-03-26 has batches; send one message at a time".into(),
        ),
        Packet::Batch(messages) if !(1..=REQUESTS_IN_FLIGHT).contains(&messages.len()) => invalid(
            Code::InvalidRequest,
            format!("Invalid Request: a batch holds 1 to {REQUESTS_IN_FLIGHT} messages"),
        ),
        Packet::Batch(messages) => {
            exchange.is_batch = true;
            messages
        }
    }
}

fn conclude(connection: &mut Connection, number: u64, exchange: Exchange) {
    if exchange.running == 0 {
        connection.reply(exchange.into_text());
    } else {
        connection.exchanges.insert(number, exchange);
    }
}
