//! A relay on loopback that holds back each request, and counts what passes.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

const DELAY: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Counts {
    requests: AtomicUsize,
    fetched_bytes: AtomicUsize,
}

pub struct SlowLink {
    pub url: String,
    counts: Arc<Counts>,
}

impl SlowLink {
    pub fn to(endpoint: &str) -> Result<Self> {
        let (listener, server) =
            (TcpListener::bind("127.0.0.1:0")?, endpoint.trim_start_matches("http://").to_owned());
        let link = Self { url: format!("http://{}", listener.local_addr()?), counts: Arc::default() };
        let counts = link.counts.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = TcpStream::connect(&server).and_then(|server| relay(client, server, counts.clone()));
            }
        });
        Ok(link)
    }

    /// The requests, and the bytes that came back, since the last call.
    pub fn take(&self) -> (usize, usize) {
        (self.counts.requests.swap(0, Relaxed), self.counts.fetched_bytes.swap(0, Relaxed))
    }
}

fn relay(client: TcpStream, server: TcpStream, counts: Arc<Counts>) -> std::io::Result<()> {
    let (sent, fetched) = (counts.clone(), counts);
    pipe(client.try_clone()?, server.try_clone()?, DELAY, move |bytes| {
        let is_request = ["GET /", "PUT /", "HEAD /", "POST /", "DELETE /"]
            .iter()
            .any(|start| bytes.starts_with(start.as_bytes()));
        sent.requests.fetch_add(is_request.into(), Relaxed);
    });
    pipe(server, client, Duration::ZERO, move |bytes| {
        _ = fetched.fetched_bytes.fetch_add(bytes.len(), Relaxed)
    });
    Ok(())
}

/// It goes on reading while bytes wait, so the delay does not limit the rate.
fn pipe(mut from: TcpStream, mut to: TcpStream, delay: Duration, count: impl Fn(&[u8]) + Send + 'static) {
    let (queue, waiting) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            count(&buffer[..length]);
            let _ = queue.send((Instant::now() + delay, buffer[..length].into()));
        }
    });
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        for (due, bytes) in waiting {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        to.shutdown(Shutdown::Write)
    });
}
