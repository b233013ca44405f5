//! Filling a budget with the best of what the logs offer, and saying what lies between.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use super::choose::{Offer, Offers, Shown};

/// Beside a log with an error, one without counts for this much.
const UNTROUBLED: f32 = 0.02;

/// The lines that are shown of one log.
struct Excerpt<'a> {
    heading: &'a str,
    line_count: u64,
    lines: BTreeMap<u64, &'a Shown>,
}

fn gap(after: u64, before: u64) -> String {
    match before.saturating_sub(after + 1) {
        0 => String::new(),
        1 => "… 1 line\n".into(),
        count => format!("… {count} lines\n"),
    }
}

fn line(Shown { n, text, is_new, .. }: &Shown) -> String {
    format!("{n}{}{text}\n", if *is_new { '+' } else { ':' })
}

impl<'a> Excerpt<'a> {
    /// Returns how much longer its text has become.
    fn add(&mut self, new: &'a Shown) -> isize {
        let after = self.lines.range(..new.n).next_back().map_or(0, |(_, line)| line.last);
        let before = self.lines.range(new.n..).next().map_or(self.line_count + 1, |(n, _)| *n);
        let (gained, lost) = match self.lines.is_empty() {
            true => (self.heading.len(), 0),
            false => (0, gap(after, before).len()),
        };
        self.lines.insert(new.n, new);
        (gained + gap(after, new.n).len() + line(new).len() + gap(new.last, before).len()) as isize
            - lost as isize
    }

    /// Takes all of the offer, if there is room.
    fn consider(&mut self, offer: &'a Offer, room: &mut usize) {
        let new = Vec::from_iter(offer.lines.iter().filter(|line| !self.lines.contains_key(&line.n)));
        let growth: isize = new.iter().map(|line| self.add(line)).sum();
        match room.checked_add_signed(-growth) {
            Some(left) => *room = left,
            None => new.iter().for_each(|line| _ = self.lines.remove(&line.n)),
        }
    }

    fn text(&self) -> String {
        let (mut text, mut after) = (String::from(self.heading), 0);
        for shown in self.lines.values() {
            text.extend([gap(after, shown.n), line(shown)]);
            after = shown.last;
        }
        text + &gap(after, self.line_count + 1)
    }
}

/// Each log comes with its heading, which may be empty. Also returns how many of them are shown.
pub fn render(logs: &[(String, Offers)], budget: usize) -> (String, usize) {
    let excerpts = fill(logs.iter().map(|(heading, log)| (heading.as_str(), log)), budget);
    (excerpts.iter().map(Excerpt::text).collect(), excerpts.len())
}

/// The same lines of one log.
pub fn shown_lines(log: &Offers, budget: usize) -> Vec<&Shown> {
    fill([("", log)], budget).into_iter().flat_map(|excerpt| excerpt.lines.into_values()).collect()
}

/// The same lines, whole, with no numbers or gaps.
pub fn best_lines(logs: &[Offers], budget: usize) -> String {
    let lines = fill(logs.iter().map(|log| ("", log)), budget)
        .into_iter()
        .flat_map(|excerpt| excerpt.lines.into_values());
    lines.flat_map(|line| [&line.words, "\n"]).collect()
}

fn fill<'a>(logs: impl IntoIterator<Item = (&'a str, &'a Offers)>, budget: usize) -> Vec<Excerpt<'a>> {
    let logs = Vec::from_iter(logs);
    let mut excerpts = Vec::from_iter(logs.iter().map(|(heading, log)| Excerpt {
        heading,
        line_count: log.line_count,
        lines: BTreeMap::new(),
    }));
    let mut offers = Vec::new();
    for (index, (_, log)) in logs.iter().enumerate() {
        offers
            .extend(log.offers.iter().map(|offer| (offer.worth * (UNTROUBLED + log.trouble), index, offer)));
    }
    offers.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut room = budget;
    for (_, index, offer) in offers {
        excerpts[index].consider(offer, &mut room);
    }
    excerpts.retain(|excerpt| !excerpt.lines.is_empty());
    excerpts
}
