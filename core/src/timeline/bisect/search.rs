//! Which point to try next. Nothing here runs anything.

use alloc::collections::BTreeSet;

/// Points are numbered in order of time.
pub struct Search {
    /// The last that is known to pass.
    pub good: usize,
    /// The first that is known to fail.
    pub bad: usize,
    pub skipped: BTreeSet<usize>,
}

impl Search {
    /// `None` once only skipped points lie between the two.
    pub fn next(&self) -> Option<usize> {
        let open = (self.good + 1..self.bad).filter(|point| !self.skipped.contains(point));
        // What cannot be built tends to come in runs, so the middle of the rest is better than a neighbour.
        open.clone().nth(open.count() / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_each_first_failure_in_the_least_runs() {
        for (count, first) in (1..70_usize).flat_map(|count| (1..=count).map(move |first| (count, first))) {
            let (mut search, mut runs) = (Search { good: 0, bad: count, skipped: BTreeSet::new() }, 0);
            while let Some(point) = search.next() {
                *(if point < first { &mut search.good } else { &mut search.bad }) = point;
                runs += 1;
            }
            assert_eq!((search.good, search.bad), (first - 1, first));
            assert!(runs <= count.next_power_of_two().ilog2(), "{runs} runs for {count}");
        }
    }
}
