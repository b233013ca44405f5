//! Finding the lines that match a pattern, on all cores.

use alloc::collections::VecDeque;
use core::cell::Cell;

use jiff::SignedDuration;

use super::{
    Blocks, Line, Lines, Pattern,
    pattern::{Detail, Match},
};
use crate::{
    content::Blob,
    engine::{
        effect::IoResult,
        error::Result,
        limits::{GREP_BYTES_A_SECOND, GREP_SECONDS},
        task::{Context, Window},
    },
    store::pack::{Position, Seek},
};

/// A pattern, and the time that it may still take.
pub struct Searcher {
    pub cx: Context,
    pub pattern: Pattern,
    time_left: Cell<SignedDuration>,
    /// How far it had come in the last text when the time ran out.
    pub stopped_at: Cell<Option<Position>>,
}

impl Searcher {
    pub fn new(cx: &Context, pattern: Pattern) -> Self {
        let time_left = SignedDuration::from_secs(GREP_SECONDS).into();
        Self { cx: cx.clone(), pattern, time_left, stopped_at: None.into() }
    }

    /// The oldest answer. Only this wait counts against the pattern, since reading and unpacking are not its fault.
    pub async fn wait<N, T>(&self, jobs: &mut Window<(N, u64), T>) -> IoResult<Option<(N, T)>> {
        let began = self.cx.now().await?;
        let Some(((note, bytes), answer)) = jobs.next().await? else { return Ok(None) };
        let earned = SignedDuration::from_secs_f64(bytes as f64 / GREP_BYTES_A_SECOND as f64);
        self.time_left.set(self.time_left.get() + earned - self.cx.now().await?.duration_since(began));
        Ok(Some((note, answer)))
    }

    pub fn is_out_of_time(&self) -> bool {
        self.time_left.get().is_negative()
    }

    /// Shows `visit` each line that matches, in order, for as long as it wants more. A very long line may come again.
    async fn each(
        &self,
        blob: &Blob,
        from: Seek,
        limit: usize,
        detail: Detail,
        mut visit: impl FnMut(Match) -> bool,
    ) -> Result<()> {
        let mut blocks = Blocks::open(blob, from).await?.of_size(self.pattern.block_bytes());
        let (mut window, mut starts) = (Window::new(&self.cx), VecDeque::new());
        loop {
            while window.has_room()
                && let Some(block) = blocks.next().await?
            {
                starts.push_back(block.start);
                let bytes = block.length() as u64;
                if self.is_out_of_time() {
                    break;
                }
                let pattern = self.pattern.clone();
                window.push(((), bytes), self.cx.compute(move || pattern.search(&block, limit, detail)));
            }
            let Some(start) = starts.pop_front() else { return Ok(()) };
            if self.is_out_of_time() {
                self.stopped_at.set(Some(start));
                return Ok(());
            }
            let Some(((), matches)) = self.wait(&mut window).await? else { return Ok(()) };
            if !matches.into_iter().all(&mut visit) {
                return Ok(());
            }
        }
    }

    /// Shows `visit` the number of each line that matches, in order.
    pub async fn each_line(&self, blob: &Blob, mut visit: impl FnMut(u64)) -> Result<()> {
        let mut last = 0;
        let note = |Match { n, .. }| {
            if core::mem::replace(&mut last, n) < n {
                visit(n);
            }
            true
        };
        self.each(blob, Seek::Byte(0), usize::MAX, Detail::LineNumbers, note).await
    }
}

/// The matching lines of one blob and the lines around them, in order and each once.
pub struct Grep<'a> {
    lines: Lines<'a>,
    context: u64,
    /// Those not yet shown.
    matches: VecDeque<Match>,
    /// The next line that may be shown.
    next: u64,
    /// The last line that is context of a match already shown.
    trailing: u64,
}

impl<'a> Grep<'a> {
    /// Shows the lines from `first` on, for at most `limit` matches.
    pub async fn new(
        searcher: &Searcher,
        blob: &'a Blob,
        first: u64,
        context: u64,
        limit: usize,
    ) -> Result<Self> {
        // A match just before `first` may still be owed some of its context.
        let from = Seek::AfterNewlines(first.saturating_sub(context + 1));
        let (mut matches, wanted) = (VecDeque::<Match>::new(), limit.saturating_add(context as usize));
        let keep = |found: Match| {
            match matches.back_mut() {
                Some(last) if last.n == found.n => last.absorb(found),
                _ => matches.push_back(found),
            }
            matches.len() < wanted
        };
        searcher.each(blob, from, wanted, Detail::Excerpts, keep).await?;
        let shown = matches.partition_point(|found| found.n < first);
        let trailing = matches.drain(..shown).next_back().map_or(0, |found| found.n + context);
        matches.truncate(limit);
        Ok(Self { lines: Lines::new(blob, searcher.pattern.style), context, matches, next: first, trailing })
    }

    pub async fn next(&mut self) -> Result<Option<Line>> {
        if self.next > self.trailing {
            let Some(found) = self.matches.front() else { return Ok(None) };
            self.next = self.next.max(found.n.saturating_sub(self.context));
        }
        let Some(mut line) = self.lines.get(self.next).await? else { return Ok(None) };
        self.next += 1;
        if let Some(found) = self.matches.pop_front_if(|found| found.n == line.n) {
            (line.is_match, self.trailing) = (true, line.n + self.context);
            line.text = found.excerpt.unwrap_or(line.text);
            line.match_count = Some(found.count).filter(|count| *count > 1);
        }
        Ok(Some(line))
    }

    /// Whether the line just shown was context of a match before it.
    pub fn is_trailing(&self) -> bool {
        self.next <= self.trailing + 1
    }
}
