//! The grammar of `ttl` and `since`.

use alloc::string::String;

use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};

use super::{Result, StashError};
use crate::engine::time::whole_seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    At(Timestamp),
    Span(SignedDuration),
}

const SECOND: i128 = 1_000_000_000;

const UNITS: [(&[&str], i128); 8] = [
    (&["ns"], 1),
    (&["us", "µs", "μs"], 1_000),
    (&["ms"], 1_000_000),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    (&["h", "hr", "hrs", "hour", "hours"], 3600 * SECOND),
    (&["d", "day", "days"], 24 * 3600 * SECOND),
    (&["w", "week", "weeks"], 7 * 24 * 3600 * SECOND),
];

impl When {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let at = text
            .parse()
            .ok()
            .or_else(|| date(text)?.to_zoned_datetime(TimeZone::UTC).ok().map(|day| day.timestamp()));
        at.map(Self::At)
            .or_else(|| duration(&text.to_lowercase()).filter(|_| !is_ambiguous(text)).map(Self::Span))
    }

    /// When a stash made at `created` expires. A blank `ttl` and `never` mean that it does not.
    pub fn expiry(ttl: &str, created: Timestamp, now: Timestamp) -> Result<Option<Timestamp>> {
        if ttl.trim().is_empty() || ttl.trim().eq_ignore_ascii_case("never") {
            return Ok(None);
        }
        let at = match Self::parse(ttl) {
            Some(Self::At(at)) if at <= now => return Err(StashError::PastDate(ttl.trim().into())),
            Some(Self::At(at)) => Some(at),
            Some(Self::Span(span)) => {
                whole_seconds(created).checked_add(span).ok().filter(|at| at.as_second() >= 0)
            }
            None => None,
        };
        at.map(whole_seconds).map(Some).ok_or_else(|| refusal(ttl))
    }

    /// The earliest time that `since` lets pass.
    pub fn cutoff(since: &str, now: Timestamp) -> Result<Timestamp> {
        let at = match Self::parse(since) {
            Some(Self::At(at)) => Some(at),
            Some(Self::Span(span)) => now.checked_sub(span).ok(),
            None => None,
        };
        at.ok_or_else(|| refusal(since))
    }
}

/// Many programs take `1M` for a month. After hours, as in `1H30M`, it can only be minutes.
fn is_ambiguous(text: &str) -> bool {
    let mut units = text.split(|character: char| !character.is_alphabetic()).filter(|unit| !unit.is_empty());
    units.find(|unit| unit.starts_with(['h', 'H']) || *unit == "M") == Some("M")
}

fn refusal(text: &str) -> StashError {
    if is_ambiguous(text) {
        StashError::AmbiguousTime(text.into())
    } else {
        StashError::InvalidTime(text.into())
    }
}

/// Only spellings that cannot be read two ways: the year first, or the month by name.
fn date(text: &str) -> Option<Date> {
    let spelled: String = text.replace(['/', '.'], "-").replace(',', "");
    let formats = ["%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"];
    formats.iter().find_map(|format| Date::strptime(format, &spelled).ok()).filter(|date| date.year() >= 1000)
}

fn duration(text: &str) -> Option<SignedDuration> {
    let (sign, mut rest) =
        text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let mut total = 0i128;
    while rest != "0" || total != 0 {
        let (number, after) =
            rest.split_at(rest.find(|character: char| !character.is_ascii_digit() && character != '.')?);
        let after = after.trim_start();
        let (unit, after) =
            after.split_at(after.find(|character: char| !character.is_alphabetic()).unwrap_or(after.len()));
        let (_, scale) = UNITS.iter().find(|(names, _)| names.contains(&unit))?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        total = total.checked_add(
            digits.checked_mul(*scale)? / 10i128.checked_pow(fraction.len().try_into().ok()?)?,
        )?;
        rest = after.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    Some(SignedDuration::from_nanos(i64::try_from(sign * total).ok()?))
}
