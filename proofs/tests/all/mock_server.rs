//! An HTTP server on loopback that answers as a test tells it to, and remembers what it was asked.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::SystemTime,
};

use anyhow::Result;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub authorization: Option<String>,
    pub body: Value,
    pub time: SystemTime,
}

pub struct Response {
    pub status: u16,
    pub header: Option<String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, header: None, body: body.into() }
    }

    pub fn with(self, header: String) -> Self {
        Self { header: Some(header), ..self }
    }
}

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl MockServer {
    pub fn start(mut answer: impl FnMut(&Request) -> Response + Send + 'static) -> Result<Self> {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(Mutex::new(Vec::new())));
        let server = Self { url: format!("http://{}", listener.local_addr()?), requests: requests.clone() };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = receive(&stream) else { continue };
                let Response { status, header, body } = answer(&request);
                requests.lock().unwrap().push(request);
                let header = header.map(|header| header + "\r\n").unwrap_or_default();
                let head = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\n{header}Content-Length: {}",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), b"\r\n\r\n", &body].concat());
            }
        });
        Ok(server)
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// `None` if the client left before it asked.
fn receive(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head =
        Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let length = header("content-length: ").map_or(0, |length| length.parse().unwrap());
    Some(Request {
        target: head.first()?.split(' ').nth(1)?.into(),
        authorization: header("authorization: ").map(String::from),
        body: serde_json::from_reader(reader.take(length)).unwrap_or_default(),
        time: SystemTime::now(),
    })
}
