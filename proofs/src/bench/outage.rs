//! A push over a link of 1 Mbit/s, which is down for a minute on the way. It takes about eight minutes.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    ops::Range,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{Bench, Report, report::Amount, shell};
use crate::client::{Home, assert_same, noise};

const BYTES_A_SECOND: f64 = 125_000.0;
/// Three packs, each of which then takes over five minutes.
const PUSHED_BYTES: usize = 48_000_000;
/// From the start of the push. Connections are cut, and new ones too.
const OUTAGE: Range<Duration> = Duration::from_secs(20)..Duration::from_secs(80);

/// All connections share it.
struct Link {
    began: Instant,
    busy_until: Mutex<Instant>,
}

impl Link {
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let mut buffer = [0; 8192];
        while let length @ 1.. = from.read(&mut buffer)?
            && !OUTAGE.contains(&self.began.elapsed())
        {
            let mut busy_until = self.busy_until.lock().unwrap();
            *busy_until =
                Instant::now().max(*busy_until) + Duration::from_secs_f64(length as f64 / BYTES_A_SECOND);
            let wait = busy_until.saturating_duration_since(Instant::now());
            drop(busy_until);
            thread::sleep(wait);
            to.write_all(&buffer[..length])?;
        }
        Ok(())
    }

    fn relay(self: &Arc<Self>, client: TcpStream, server: TcpStream) {
        let ends = Arc::new([client, server]);
        for (from, to) in [(0, 1), (1, 0)] {
            let (link, ends) = (self.clone(), ends.clone());
            thread::spawn(move || {
                let _ = link.carry(&ends[from], &ends[to]);
                ends.iter().try_for_each(|end| end.shutdown(Shutdown::Both))
            });
        }
    }
}

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let server = std::env::var("AWS_ENDPOINT").context("set AWS_ENDPOINT")?.replace("http://", "");
    let remote = format!("{}/{}", bench.bucket.as_ref().context("give --bucket")?, fastrand::u64(..));
    home.write("tree/large", noise(1, PUSHED_BYTES))?;
    home.run("save tree")?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let push = format!("AWS_ENDPOINT=http://{} cairn push {remote}", listener.local_addr()?);
    let link = Arc::new(Link { began: Instant::now(), busy_until: Instant::now().into() });
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let _ = TcpStream::connect(&server).map(|server| link.relay(client, server));
        }
    });
    let pushed = shell(home, &push)?;
    shell(
        home,
        &format!("export CAIRN_STORE=$PWD/../other; cairn pull {remote}; cairn restore latest --to copy"),
    )?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))?;
    let least = Amount::Seconds(PUSHED_BYTES as f64 / BYTES_A_SECOND + OUTAGE.end.as_secs_f64());
    report.ratio(
        "a push of 48 MB at 1 Mbit/s, with an outage",
        pushed,
        "the outage's end and the link's own time",
        least,
        Some(1.2),
    );
    Ok(())
}
