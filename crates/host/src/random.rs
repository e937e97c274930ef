//! Random values, from a generator that is fit for secrets.

use rand::distr::{
    Distribution, StandardUniform,
    uniform::{SampleRange, SampleUniform},
};

pub fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    rand::random()
}

/// Panics if the range is empty.
pub fn random_range<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    rand::random_range(range)
}
