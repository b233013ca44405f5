//! Reading an index.

use std::{cmp::Reverse, collections::BinaryHeap};

use cairn_core::effect::{Extent, Scores};
use tantivy::{
    DocId, Result, Searcher, SegmentReader, Term,
    columnar::Column,
    query::{BooleanQuery, BoostQuery, EnableScoring, Query, TermQuery},
    schema::IndexRecordOption,
};

use super::schema::{NUMBERS, TERMS};

struct Columns(Vec<Column<u64>>);

impl Columns {
    fn of(segment: &SegmentReader) -> Result<Self> {
        NUMBERS.iter().map(|name| segment.fast_fields().u64(name)).collect::<Result<_>>().map(Self)
    }

    fn extent(&self, passage: DocId) -> Extent {
        let [key, offset, length, line] =
            [0, 1, 2, 3].map(|column| self.0[column].first(passage).unwrap_or_default());
        Extent { key, offset, length, line }
    }
}

pub fn extents(searcher: &Searcher) -> Result<Vec<Extent>> {
    let mut extents = Vec::new();
    for segment in searcher.segment_readers() {
        let columns = Columns::of(segment)?;
        extents.extend(segment.doc_ids_alive().map(|passage| columns.extent(passage)));
    }
    Ok(extents)
}

pub fn score(searcher: &Searcher, terms: &[(String, f32)], among: &[u64], limit: usize) -> Result<Scores> {
    let (mut clauses, mut frequencies) = (Vec::<Box<dyn Query>>::new(), Vec::new());
    for (text, weight) in terms {
        let term = Term::from_field_text(TERMS, text);
        frequencies.push(searcher.doc_freq(&term)?);
        clauses.push(Box::new(BoostQuery::new(
            Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)),
            *weight,
        )));
    }
    let weight = BooleanQuery::union(clauses).weight(EnableScoring::enabled_from_searcher(searcher))?;
    // Scores are positive, so their bits sort as they do. The worst kept is on top.
    let (mut best, mut threshold) = (BinaryHeap::new(), 0.0);
    for segment in searcher.segment_readers() {
        let columns = Columns::of(segment)?;
        weight.for_each_pruning(threshold, segment, &mut |passage, score| {
            let extent = columns.extent(passage);
            if !segment.is_deleted(passage) && among.binary_search(&extent.key).is_ok() {
                best.push((Reverse(score.to_bits()), extent));
                if best.len() > limit
                    && let Some((Reverse(bits), _)) = best.pop()
                {
                    threshold = f32::from_bits(bits);
                }
            }
            threshold
        })?;
    }
    Ok(Scores {
        passages: best.into_iter().map(|(Reverse(bits), extent)| (extent, f32::from_bits(bits))).collect(),
        frequencies,
    })
}
