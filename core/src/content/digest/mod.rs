//! A long log in brief: what went wrong first, how it ended, and where the rest lies.
//!
//! All but this file is pure. A log is read once, in blocks. `log` keeps its end whole and has `sift` thin out the
//! rest. Each line that is left is cleaned, judged alone by `signals`, and then weighed among the others. `failures` finds
//! the tests that have failed alike. `choose` offers the lines in pieces that belong together,
//! and `render` fills the budget with the best.

mod choose;
mod clean;
mod entry;
mod failures;
mod log;
mod render;
mod sift;
mod signals;
mod structure;
mod template;
mod weigh;

use alloc::vec::Vec;

use bytes::Bytes;

pub use self::{
    choose::Offers,
    entry::ends_well,
    render::{best_lines, render, shown_lines},
    template::Baseline,
};
use self::{
    log::{Log, judge_all},
    sift::{Sifted, Stretch, sift, templates},
};
use super::{
    Pieces,
    detect::{SAMPLE_BYTES, end_lines_at_nuls, is_legible, is_parted_by_nuls},
    text::{BlockCutter, TextBlock},
};
use crate::{
    engine::{
        effect::IoResult,
        error::Result,
        task::{Context, Window},
    },
    store::pack::Position,
};

/// More would hold more blocks in memory than the reading can keep busy.
const BLOCKS_AT_ONCE: usize = 6;

/// Takes in a log piece by piece, in bounded memory.
pub struct Digester {
    cx: Context,
    baseline: Option<Baseline>,
    cutter: BlockCutter,
    log: Log,
    sifting: Window<(), Sifted>,
    /// The start, which is held back until it shows how lines end.
    sample: Vec<u8>,
    /// `None` until then.
    ends_lines_at_nuls: Option<bool>,
    pub length: u64,
    /// Whether part of the log has been let go, so that it must be read again for another baseline.
    pub has_sifted: bool,
}

impl Digester {
    pub fn new(cx: &Context, baseline: Option<Baseline>) -> Self {
        Self {
            cx: cx.clone(),
            baseline,
            cutter: BlockCutter::at(Position::default()),
            log: Log::default(),
            sifting: Window::of_width(BLOCKS_AT_ONCE),
            sample: Vec::new(),
            ends_lines_at_nuls: None,
            length: 0,
            has_sifted: false,
        }
    }

    /// It stops early if the content is not text.
    pub async fn read(cx: &Context, mut pieces: Pieces, baseline: Option<Baseline>) -> Result<Self> {
        let mut digester = Self::new(cx, baseline);
        while let Some(piece) = pieces.next().await? {
            digester.add(piece).await?;
            if !digester.is_text() {
                break;
            }
        }
        Ok(digester)
    }

    pub fn is_text(&self) -> bool {
        is_legible(&self.sample) || is_parted_by_nuls(&self.sample)
    }

    pub fn compare_with(&mut self, baseline: Baseline) {
        self.baseline = Some(baseline);
    }

    pub async fn add(&mut self, mut piece: Bytes) -> IoResult<()> {
        self.length += piece.len() as u64;
        self.sample.extend(piece.split_to(piece.len().min(SAMPLE_BYTES - self.sample.len())));
        if !piece.is_empty() {
            self.release_sample().await?;
            self.cut(piece).await?;
        }
        Ok(())
    }

    async fn release_sample(&mut self) -> IoResult<()> {
        if self.ends_lines_at_nuls.is_none() {
            self.ends_lines_at_nuls = Some(is_parted_by_nuls(&self.sample));
            self.cut(self.sample.clone().into()).await?;
        }
        Ok(())
    }

    async fn cut(&mut self, mut piece: Bytes) -> IoResult<()> {
        if self.ends_lines_at_nuls == Some(true) {
            let mut lines = Vec::from(piece);
            end_lines_at_nuls(&mut lines);
            piece = lines.into();
        }
        match self.cutter.push(piece) {
            Some(block) => self.add_block(block).await,
            None => Ok(()),
        }
    }

    async fn add_block(&mut self, block: TextBlock) -> IoResult<()> {
        let is_unfinished = block.pieces.iter().rev().find_map(|piece| piece.last()) != Some(&b'\n');
        for block in self.log.push(stretch(&block), self.cutter.newlines() + u64::from(is_unfinished)) {
            self.has_sifted = true;
            let (known, baseline) = (self.log.known.clone(), self.baseline.clone());
            let job = self.cx.compute(move || sift(&block, &known, baseline.as_ref()));
            if let Some(((), sifted)) = self.sifting.admit((), job).await? {
                self.log.add_sifted(sifted);
            }
        }
        Ok(())
    }

    pub async fn finish(mut self, budget: usize) -> IoResult<Offers> {
        self.release_sample().await?;
        if let Some(block) = self.cutter.finish() {
            self.add_block(block).await?;
        }
        let judge = |part: Stretch| {
            let baseline = self.baseline.clone();
            self.cx.compute(move || judge_all(&part, baseline.as_ref()))
        };
        let (judging, mut judged) =
            (Vec::from_iter(self.log.end_in_parts().into_iter().map(judge)), Vec::new());
        while let Some(((), sifted)) = self.sifting.next().await? {
            self.log.add_sifted(sifted);
        }
        for part in judging {
            judged.push(part.await?);
        }
        self.cx.compute(move || self.log.into_offers(judged, self.baseline.as_ref(), budget)).await
    }
}

impl Baseline {
    /// Adds the lines of a passing run's log.
    pub async fn learn(&mut self, cx: &Context, mut pieces: Pieces) -> Result<()> {
        let learn = |block: TextBlock| cx.compute(move || templates(&stretch(&block)));
        let (mut cutter, mut window) =
            (BlockCutter::at(Position::default()), Window::of_width(BLOCKS_AT_ONCE));
        while let Some(piece) = pieces.next().await? {
            if let Some(block) = cutter.push(piece)
                && let Some(((), learned)) = window.admit((), learn(block)).await?
            {
                self.extend(learned);
            }
        }
        if let Some(block) = cutter.finish() {
            window.push((), learn(block));
        }
        while let Some(((), learned)) = window.next().await? {
            self.extend(learned);
        }
        Ok(())
    }
}

fn stretch(block: &TextBlock) -> Stretch {
    Stretch { first_line: block.start.newlines + 1, text: block.text() }
}
