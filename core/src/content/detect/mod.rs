//! What a blob is, decided from its bytes alone.

mod detector;
mod loose_text;

pub use self::{
    detector::{Detector, Format, Verdict, condense},
    loose_text::{SAMPLE_BYTES, end_lines_at_nuls, is_legible, is_parted_by_nuls, reads_as_text},
};
