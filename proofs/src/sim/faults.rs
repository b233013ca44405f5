//! The I/O errors that are injected, and the trouble that a call has really met.

use std::{collections::BTreeSet, time::Duration};

use cairn::internal::places_of;
use cairn_core::{
    effect::{Base, Change, IoError, IoResult, Place},
    internal::ErrorKind,
};

const IO_ERROR: &str = "Input/output error";

pub fn io_error() -> IoError {
    IoError::Other(IO_ERROR.into())
}

/// One thing that a process asks of the disk.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Of a file's bytes or a directory's entries.
    Read(&'a Place),
    /// Of a status or a lock.
    Look(&'a Place),
    Change(&'a Change),
}

struct Aimed {
    hits: Box<dyn Fn(Access) -> bool + Send>,
    times_left: usize,
}

#[derive(Default)]
pub struct Faults {
    fails_next: bool,
    aimed: Vec<Aimed>,
    struck: Vec<Place>,
}

impl Faults {
    pub fn fail_next(&mut self) {
        self.fails_next = true;
    }

    /// Fails the next accesses that `hits` picks.
    pub fn fail(&mut self, times: usize, hits: impl Fn(Access) -> bool + Send + 'static) {
        self.aimed.push(Aimed { hits: Box::new(hits), times_left: times });
    }

    /// Unlike a single error, this can outlast an engine's second try.
    pub fn fail_reads(&mut self, times: usize, place: Place) {
        self.fail(times, move |access| matches!(access, Access::Read(read) if *read == place));
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) fn check(&mut self, access: Access) -> IoResult<()> {
        if let Some(aimed) = self.aimed.iter_mut().find(|aimed| aimed.times_left > 0 && (aimed.hits)(access))
        {
            aimed.times_left -= 1;
        } else if !std::mem::take(&mut self.fails_next) {
            return Ok(());
        }
        match access {
            Access::Read(place) | Access::Look(place) => self.struck.push(place.clone()),
            Access::Change(Change::Sync { places }) if places.is_empty() => return Ok(()),
            Access::Change(change) => self.struck.extend(places_of(change).into_iter().cloned()),
        }
        Err(io_error())
    }

    /// Where errors have struck since it was last asked.
    pub(super) fn take_struck(&mut self) -> Vec<Place> {
        std::mem::take(&mut self.struck)
    }
}

/// What has befallen a call's process while the call ran.
#[derive(Clone, Debug, Default)]
pub struct Troubles {
    /// Where an I/O error has struck.
    pub struck: Vec<Place>,
    pub met_full_disk: bool,
    pub was_interrupted: bool,
    /// Its user's directory was changed, by hand or by a restore.
    pub met_edits: bool,
    pub waited_for_locks: Duration,
    /// How far the clock has gone forward.
    pub time_passed: Duration,
}

impl Troubles {
    pub fn add(&mut self, other: &Self) {
        self.struck.extend_from_slice(&other.struck);
        self.met_full_disk |= other.met_full_disk;
        self.was_interrupted |= other.was_interrupted;
        self.met_edits |= other.met_edits;
        self.waited_for_locks += other.waited_for_locks;
        self.time_passed += other.time_passed;
    }

    pub fn has_fault(&self) -> bool {
        !self.struck.is_empty() || self.met_full_disk || self.was_interrupted
    }

    pub fn explain(&self, kind: ErrorKind) -> bool {
        match kind {
            ErrorKind::Io => !self.struck.is_empty(),
            ErrorKind::NoSpace => self.met_full_disk,
            ErrorKind::Cancelled => self.was_interrupted,
            _ => false,
        }
    }

    /// Whether `warning` gives one of them as its cause.
    pub fn are_named_in(&self, warning: &str) -> bool {
        let names = |error: IoError| warning.contains(&error.to_string());
        !self.struck.is_empty() && names(io_error())
            || self.met_full_disk && (names(IoError::NoSpace) || warning.contains("the disk is too full"))
            || self.was_interrupted && names(IoError::Cancelled)
    }

    /// The paths that were struck below a directory of `/work`, as seen from there.
    pub fn struck_in(&self, directory: &str) -> BTreeSet<String> {
        let top = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        let paths = self.struck.iter().filter(|place| place.base == Base::Root(0));
        let below = paths.filter_map(|place| Some(place.path.to_string().strip_prefix(&top)?.to_owned()));
        below.filter(|path| !path.is_empty()).collect()
    }
}
