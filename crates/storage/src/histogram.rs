//! How long something takes.

use std::time::Duration;

use prometheus::{HistogramOpts, core::Metric, proto};

/// The upper bound of each bucket but the last, in seconds.
const BOUNDS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// It gets its name from whoever reports it.
#[derive(Debug)]
pub struct Histogram(prometheus::Histogram);

impl Default for Histogram {
    fn default() -> Self {
        let options = HistogramOpts::new("seconds", "How long it took.").buckets(BOUNDS.into());
        Self(prometheus::Histogram::with_opts(options).expect("the bounds rise"))
    }
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        self.0.observe(time.as_secs_f64());
    }

    pub fn snapshot(&self) -> proto::Metric {
        self.0.metric()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_takes_in_its_bound() {
        let histogram = Histogram::default();
        [100, 101, 60_000_000].into_iter().for_each(|micros| histogram.observe(Duration::from_micros(micros)));
        let snapshot = histogram.snapshot();
        let found = snapshot.get_histogram();
        let buckets = found.get_bucket().iter().map(proto::Bucket::cumulative_count);
        let counts: Vec<_> = buckets.chain([found.get_sample_count()]).collect();
        assert_eq!((&counts[..2], &counts[15..]), (&[1, 2][..], &[2, 3][..]));
        assert_eq!(Duration::from_secs_f64(found.get_sample_sum()), Duration::from_micros(60_000_201));
    }
}
