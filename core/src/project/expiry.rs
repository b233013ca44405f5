//! What goes when, of all that cairn keeps by itself in one project. Nothing here touches the disk.
//!
//! Things age only while the project is used: from one use to the next, at most a day passes. So neither a holiday nor
//! a wrong reading of the clock erases a history.

use alloc::{collections::BTreeSet, vec::Vec};

use jiff::{SignedDuration, Timestamp};

use crate::engine::{
    limits::{KEPT_RUNS, MIB},
    tuning::Retention,
};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(24);

/// The only copy of what a turn has destroyed stays at least so long.
pub const LEAST_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A larger protection lasts only as long as a step, since someone may have meant to free that space.
const SMALL_PROTECTION_BYTES: u64 = 64 * MIB as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Step,
    Turn,
    /// A turn that has deleted files, and so may hold their only copy.
    Deletion,
    /// What was said in a turn. It is too small to count against the quota.
    Text,
    /// What a tool has destroyed outside the checkpoints.
    Protection,
    Run,
    /// With the life that its record gives it.
    UndoStash(SignedDuration),
    /// It never expires by itself, but shows that the project was used.
    Stash,
}

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub kind: ItemKind,
    pub at: Timestamp,
    /// What it takes beyond the newer ones that share its content.
    pub bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// For each item, whether it expires.
    pub goes: Vec<bool>,
    pub erases_index: bool,
}

impl Retention {
    /// A timeline is weighed whenever it has grown by this much, and twice as much of the quota is then left free.
    pub fn margin(&self) -> u64 {
        self.quota_bytes / 16
    }

    pub fn room(&self) -> u64 {
        self.quota_bytes - 2 * self.margin()
    }

    /// So that no flood of output can push the checkpoints out.
    pub fn room_for_runs(&self) -> u64 {
        self.quota_bytes / 4
    }

    fn life(&self, item: &Item) -> SignedDuration {
        match item.kind {
            ItemKind::Step => self.step_life.min(self.turn_life),
            ItemKind::Turn | ItemKind::Deletion => self.turn_life,
            ItemKind::Protection if item.bytes <= SMALL_PROTECTION_BYTES => self.turn_life.max(LEAST_LIFE),
            ItemKind::Protection => self.step_life.max(LEAST_LIFE),
            ItemKind::Text => self.text_life,
            ItemKind::Run => self.step_life,
            ItemKind::UndoStash(life) => life,
            ItemKind::Stash => SignedDuration::MAX,
        }
    }
}

/// The times of things in the order in which they were made, mended so that they ascend. A time that is before the
/// last one, or in the future, is taken for the last one.
pub fn steady(times: impl Iterator<Item = Timestamp>, now: Timestamp) -> impl Iterator<Item = Timestamp> {
    let mut last = None;
    times.map(move |time| {
        last = last.max(Some(time).filter(|time| time.duration_since(now) < LONGEST_PAUSE));
        last.unwrap_or(now)
    })
}

/// `items` come newest first. The newest run and the newest turn stay whatever their size. Steps give way before turns.
pub fn plan(items: &[Item], index_bytes: u64, limits: Retention, now: Timestamp) -> Plan {
    let ages = ages(items, now);
    let mut goes = Vec::from_iter(items.iter().zip(&ages).map(|(item, age)| *age > limits.life(item)));
    let run_bytes = fit_runs(items, &mut goes, limits);
    let only_copies = fit_only_copies(items, &ages, &mut goes, limits);
    let staying = |kinds: &[ItemKind]| {
        Vec::from_iter((0..items.len()).filter(|at| kinds.contains(&items[*at].kind) && !goes[*at]))
    };
    let (turns, steps) = (staying(&[ItemKind::Turn, ItemKind::Deletion]), staying(&[ItemKind::Step]));
    // The newest holds the project as it is, which always counts.
    let counts = |at: &usize| !only_copies.contains(at) || turns.first() == Some(at);
    let checkpoints = Vec::from_iter(turns.iter().copied().filter(counts).chain(steps));
    let newest_turn = turns.len().min(1);
    let bytes = |some: &[usize]| run_bytes + some.iter().map(|at| items[*at].bytes).sum::<u64>();

    // The index can be made again, so it may push out old checkpoints only while it is the smaller part.
    let room = limits.room();
    let is_in_the_way = index_bytes > room / 2 || bytes(&checkpoints[..newest_turn]) + index_bytes > room;
    let erases_index = index_bytes > 0 && is_in_the_way && bytes(&checkpoints) + index_bytes > room;
    let mut used = run_bytes + if erases_index { 0 } else { index_bytes };
    for (rank, at) in checkpoints.iter().enumerate() {
        used += items[*at].bytes;
        goes[*at] = used > room && rank >= newest_turn;
    }
    Plan { goes, erases_index }
}

fn ages(items: &[Item], now: Timestamp) -> Vec<SignedDuration> {
    let (mut later, mut age) = (now, SignedDuration::ZERO);
    let age_of = |item: &Item| {
        age += later.duration_since(item.at).clamp(SignedDuration::ZERO, LONGEST_PAUSE);
        later = later.min(item.at);
        age
    };
    items.iter().map(age_of).collect()
}

/// Returns the turns that count against the limit for only copies, and not against the quota.
fn fit_only_copies(
    items: &[Item],
    ages: &[SignedDuration],
    goes: &mut [bool],
    limits: Retention,
) -> BTreeSet<usize> {
    let (mut used, mut turns) = (0u64, BTreeSet::new());
    for (at, item) in items.iter().enumerate() {
        let (is_young, fits) =
            (ages[at] <= LEAST_LIFE, used.saturating_add(item.bytes) <= limits.protected_bytes);
        match item.kind {
            _ if goes[at] => continue,
            ItemKind::Protection if is_young || fits => {}
            ItemKind::Protection => {
                goes[at] = true;
                continue;
            }
            ItemKind::Deletion if is_young && fits => _ = turns.insert(at),
            _ => continue,
        }
        used = used.saturating_add(item.bytes);
    }
    turns
}

/// Returns what the runs that stay count against the quota.
fn fit_runs(items: &[Item], goes: &mut [bool], limits: Retention) -> u64 {
    let (room, mut used, mut kept_bytes) = (limits.room_for_runs(), 0, 0);
    let runs = items.iter().zip(goes).filter(|(item, goes)| item.kind == ItemKind::Run && !**goes);
    for (rank, (run, goes)) in runs.enumerate() {
        // One that could never fit takes no older one with it.
        if run.bytes > room {
            *goes = rank > 0;
            continue;
        }
        used += run.bytes;
        *goes = used > room || rank >= KEPT_RUNS;
        if !*goes {
            kept_bytes = used;
        }
    }
    kept_bytes
}

#[cfg(test)]
mod tests {
    use super::{ItemKind::*, *};

    const LIMITS: Retention = Retention {
        quota_bytes: 1600,
        file_bytes: 1600,
        ignored_bytes: 1600,
        protected_bytes: 5000,
        step_life: SignedDuration::from_hours(2 * 24),
        turn_life: SignedDuration::from_hours(4 * 24),
        text_life: SignedDuration::from_hours(6 * 24),
    };

    fn day(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)
    }

    /// A character for each item, `x` if it goes, and then `!` if the index does.
    fn outcome(today: i64, index_bytes: u64, items: &[(ItemKind, i64, u64)]) -> alloc::string::String {
        let items = Vec::from_iter(items.iter().map(|&(kind, at, bytes)| Item { kind, at: day(at), bytes }));
        let Plan { goes, erases_index } = plan(&items, index_bytes, LIMITS, day(today));
        goes.iter().map(|goes| if *goes { 'x' } else { '.' }).chain(erases_index.then_some('!')).collect()
    }

    #[test]
    fn things_age_only_on_days_of_use() {
        let daily = [(Turn, 5, 0), (Step, 4, 0), (Run, 3, 0), (Step, 2, 0), (Turn, 1, 0), (Turn, 0, 0)];
        assert_eq!(outcome(5, 0, &daily), "...x.x");
        assert_eq!(outcome(95, 0, &[(Turn, 95, 0), (Turn, 5, 0), (Step, 5, 0), (Run, 4, 0)]), "....");
        let texts = Vec::from_iter((0..8).rev().map(|day| (Text, day, 0)));
        assert_eq!(outcome(7, 0, &texts), ".......x");
        assert_eq!(outcome(-85, 0, &daily), "......");
        let week = UndoStash(SignedDuration::from_hours(7 * 24));
        assert_eq!(outcome(90, 0, &[(week, 0, 0), (Stash, -900, 0)]), "..");
    }

    #[test]
    fn a_wrong_time_does_not_change_the_order() {
        let mended = steady([1, 2, -88, 3, 93, 4].map(day).into_iter(), day(4));
        assert_eq!(Vec::from_iter(mended), [1, 2, 2, 3, 3, 4].map(day));
    }

    #[test]
    fn the_quota_takes_the_oldest_and_spares_the_newest() {
        let turns = [(Turn, 0, 600), (Turn, 0, 600), (Turn, 0, 100)];
        for (index_bytes, items, expected) in [
            (0, &turns[..], "..."),
            (150, &turns, "..x"),
            (701, &turns, "...!"),
            (800, &turns[..1], "."),
            (0, &[(Turn, 0, 9000), (Step, 0, 0), (Turn, 0, 0)], ".xx"),
            (0, &[(Step, 0, 600), (Turn, 0, 600), (Step, 0, 100), (Turn, 0, 600)], "x.x."),
            (0, &[(Turn, 0, 1000), (Deletion, 0, 4000), (Turn, 0, 300), (Deletion, 0, 4000)], "...x"),
            (0, &[(Protection, 0, 4000), (Turn, 0, 0), (Protection, 0, 4000), (Deletion, 0, 2000)], "...x"),
            (
                0,
                &[(Run, 0, 9000), (Run, 0, 300), (Run, 0, 9000), (Run, 0, 100), (Run, 0, 1), (Turn, 0, 1000)],
                "..x.x.",
            ),
        ] {
            assert_eq!(outcome(0, index_bytes, items), expected, "{index_bytes} and {items:?}");
        }
    }
}
