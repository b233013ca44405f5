//! What a blob is, decided from its bytes alone.

mod detector;
mod loose_text;

pub use self::{
    detector::{Detector, Format, Verdict, condense},
    loose_text::{SAMPLE_BYTES, is_legible, reads_as_text},
};
