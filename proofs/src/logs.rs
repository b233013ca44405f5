//! The output of a test suite that passes, and is full of words that sound like trouble.

use std::fmt::Write;

const VERBS: [&str; 8] = ["parses", "rejects", "retries", "stores", "reports", "merges", "skips", "loads"];
const NOUNS: [&str; 12] = [
    "error",
    "failure",
    "token",
    "order",
    "timeout",
    "invoice",
    "panic",
    "header",
    "session",
    "exception",
    "coupon",
    "locale",
];

/// About `length` bytes. Two seeds give the same kinds of lines, with other times, ids and order.
pub fn passing(seed: u64, length: usize) -> String {
    let (mut log, mut random) = (String::with_capacity(length + 200), fastrand::Rng::with_seed(seed));
    while log.len() < length {
        let [noun, other] = [(); 2].map(|()| NOUNS[random.usize(..NOUNS.len())]);
        let (verb, id, took) = (VERBS[random.usize(..VERBS.len())], random.u64(..), random.u32(..5000));
        let _ = write!(log, "2027-01-31T12:{:02}:{:02}.{took:07}Z ", random.u8(..60), random.u8(..60));
        let _ = match random.u8(..100) {
            0 => writeln!(log, "ERROR pool: connection {id:x} refused, retrying in {took} ms"),
            1 => writeln!(log, "warning: the old {noun} is deprecated"),
            2 => writeln!(log, "Error: expected {noun} failure in fixture {took} (this is a test)"),
            3..20 => writeln!(log, "INFO request {id:016x} {verb} the {noun} in {took} ms"),
            _ => writeln!(log, "test {noun}::{verb}_{other}_{} ... \x1b[32mok\x1b[0m", random.u8(..)),
        };
    }
    log
}
