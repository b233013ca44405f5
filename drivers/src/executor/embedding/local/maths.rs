//! What a model does to each number, with no branch or call, so that the compiler takes several at once.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// Code that is built for size gets vector instructions only in loops of a fixed length.
const LANES: usize = 16;

#[inline(always)]
pub fn map(numbers: &mut [f32], function: impl Fn(f32) -> f32) {
    let (chunks, rest) = numbers.as_chunks_mut::<LANES>();
    for chunk in chunks {
        for number in chunk {
            *number = function(*number);
        }
    }
    for number in rest {
        *number = function(*number);
    }
}

/// Changes each of `numbers` by the one of `others` at the same place.
#[inline(always)]
pub fn combine(numbers: &mut [f32], others: &[f32], function: impl Fn(f32, f32) -> f32) {
    let ((chunks, rest), (other_chunks, other_rest)) =
        (numbers.as_chunks_mut::<LANES>(), others.as_chunks::<LANES>());
    for (chunk, others) in chunks.iter_mut().zip(other_chunks) {
        let others = *others;
        for lane in 0..LANES {
            chunk[lane] = function(chunk[lane], others[lane]);
        }
    }
    for (number, other) in rest.iter_mut().zip(other_rest) {
        *number = function(*number, *other);
    }
}

/// Folds each lane from `start`, then joins the lanes.
#[inline(always)]
fn reduce(numbers: &[f32], start: f32, term: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((chunks, rest), mut lanes) = (numbers.as_chunks::<LANES>(), [start; LANES]);
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(chunk[lane]));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|number| term(*number))).fold(start, join)
}

/// Unlike `f32::max` it has no rule for NaN, and is one instruction.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

pub fn softmax(row: &mut [f32]) {
    let most = reduce(row, f32::MIN, |x| x, larger);
    map(row, |x| exp(x - most));
    let scale = reduce(row, 0.0, |x| x, |a, b| a + b).recip();
    map(row, |x| x * scale);
}

/// Gives it a mean of 0 and a variance of 1.
pub fn standardise(row: &mut [f32], epsilon: f32) {
    let count = row.len() as f32;
    let mean = reduce(row, 0.0, |x| x, |a, b| a + b) / count;
    let variance = reduce(row, 0.0, |x| (x - mean) * (x - mean), |a, b| a + b) / count;
    let scale = (variance + epsilon).sqrt().recip();
    map(row, |x| (x - mean) * scale);
}

/// For `x` up to 0, to five digits. It never gets so small that a product with it would be a slow subnormal number.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// A sum with this is rounded to a whole number, which its last bits then hold.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let x = larger(x, -40.0);
    let rounded = x * LOG2_E + ROUNDER;
    let power_of_two = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    let r = x - (rounded - ROUNDER) * LN_2;
    power_of_two * (1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0))))))
}

/// With the error function of Abramowitz and Stegun, 7.1.26.
#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    let z = x.abs() * FRAC_1_SQRT_2;
    let t = 1.0 / (1.0 + 0.327_591_1 * z);
    let series =
        t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
    0.5 * (x + x.abs() * (1.0 - series * exp(-z * z)))
}

#[inline(always)]
pub fn gelu_by_tanh(x: f32) -> f32 {
    let falling = exp(-2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x).abs());
    0.5 * (x + x.abs() * (1.0 - falling) / (1.0 + falling))
}
