//! HTTP as bytes: hyper parses it on a thread of its own, and the engine decides every answer.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
    thread,
    time::Duration,
};

use bytes::Bytes;
use cairn_core::{ConnectionId, Effect, HttpHead, HttpStatus, Input};
use http_body_util::BodyExt;
use hyper::{
    Request, Response,
    body::{Body, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    time::{Instant, sleep, timeout_at},
};
use tokio_io_timeout::TimeoutWriter;

use super::{Mailbox, event_loop::Transport};
use crate::locked;

/// Open sockets, which leaves room for the store's files under the usual limit of 1,024.
const CONNECTIONS: usize = 256;

/// How long a client may take over a head or a body, leave a socket idle, or not read.
const PATIENCE: Duration = Duration::from_secs(15);

const HEAD_BYTES: usize = 64 * 1024;

enum Order {
    Read,
    Respond(HttpStatus),
    Send(Bytes),
}

/// The requests that are open, by the number that the engine knows them by.
#[derive(Clone, Default)]
pub struct Routes(Arc<Mutex<BTreeMap<ConnectionId, mpsc::UnboundedSender<Order>>>>);

impl Transport for Routes {
    fn obey(&mut self, effect: Effect) {
        let mut routes = locked(&self.0);
        let (id, order) = match effect {
            Effect::Read(id) => (id, Order::Read),
            Effect::Respond(id, status) => (id, Order::Respond(status)),
            Effect::Send(id, bytes) => (id, Order::Send(bytes)),
            Effect::Close(id) => return drop(routes.remove(&id)),
            _ => return,
        };
        routes.get(&id).map(|route| route.send(order));
    }
}

struct Listener {
    routes: Routes,
    mailbox: Mailbox,
    requests: AtomicU64,
}

pub fn listen(socket: std::net::TcpListener, mailbox: Mailbox) -> io::Result<Routes> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    socket.set_nonblocking(true)?;
    let socket = runtime.block_on(async { TcpListener::from_std(socket) })?;
    let routes = Routes::default();
    let listener = Listener { routes: routes.clone(), mailbox, requests: AtomicU64::new(0) };
    thread::spawn(move || runtime.block_on(accept(socket, Arc::new(listener))));
    Ok(routes)
}

async fn accept(socket: TcpListener, listener: Arc<Listener>) {
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        match socket.accept().await {
            Ok((stream, _)) => {
                let served = serve(stream, listener.clone());
                tokio::spawn(async { (served.await, drop(permit)) });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve(stream: TcpStream, listener: Arc<Listener>) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(PATIENCE));
    let service = service_fn(|request| relay(request, listener.clone()));
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(HEAD_BYTES);
    if let Err(error) = server.serve_connection(TokioIo::new(Box::pin(stream)), service).await {
        tracing::debug!("a connection ended: {error}");
    }
}

async fn relay(request: Request<Incoming>, listener: Arc<Listener>) -> io::Result<Response<Exchange>> {
    let (head, mut body) = request.into_parts();
    let id = ConnectionId(listener.requests.fetch_add(1, Ordering::Relaxed));
    let (route, orders) = mpsc::unbounded_channel();
    locked(&listener.routes.0).insert(id, route);
    let text = |(name, value): (&hyper::header::HeaderName, &hyper::header::HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
    };
    let (method, path, headers) =
        (head.method.to_string(), head.uri.path().into(), head.headers.iter().map(text).collect());
    listener.mailbox.post(Input::HttpRequest(id, HttpHead { method, path, headers }));
    let (mut exchange, deadline) = (Exchange { id, orders, listener }, Instant::now() + PATIENCE);
    loop {
        match exchange.orders.recv().await {
            Some(Order::Read) => {
                let frame =
                    timeout_at(deadline, body.frame()).await?.transpose().map_err(io::Error::other)?;
                let received =
                    |frame: Frame<Bytes>| Input::Received(id, frame.into_data().unwrap_or_default());
                exchange.listener.mailbox.post(frame.map_or(Input::InputEnded(id), received));
            }
            Some(Order::Respond(HttpStatus { code, headers })) => {
                // Closing a socket that has unread bytes would reset it, and lose the response.
                tokio::spawn(timeout_at(
                    deadline,
                    async move { while let Some(Ok(_)) = body.frame().await {} },
                ));
                let mut response = Response::builder().status(code);
                for (name, value) in headers {
                    response = response.header(name, value);
                }
                return response.body(exchange).map_err(io::Error::other);
            }
            Some(Order::Send(_)) | None => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

/// One request, and then the body of its response. Dropping it early tells the engine.
struct Exchange {
    id: ConnectionId,
    orders: mpsc::UnboundedReceiver<Order>,
    listener: Arc<Listener>,
}

impl Body for Exchange {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(Order::Send(bytes)) = ready!(self.orders.poll_recv(cx)) else { return Poll::Ready(None) };
        self.listener.mailbox.post(Input::Sent(self.id));
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if locked(&self.listener.routes.0).remove(&self.id).is_some() {
            self.listener.mailbox.post(Input::Disconnected(self.id));
        }
    }
}
