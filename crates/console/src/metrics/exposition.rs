//! The page of metrics, with a bound on the series that carry users' names.
//!
//! There is no registry, because gauges are worked out when they are scraped and a node keeps nothing in statics.

use std::cmp::Reverse;

use flotilla_broker::Histogram;
use prometheus::{
    TextEncoder,
    proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType},
};

/// For each metric. Counters are bounded by the number of topics.
const MAX_NAMED_GAUGES: usize = 1_000;

pub struct Exposition {
    text: String,
    shows_names: bool,
}

impl Exposition {
    pub fn new(shows_names: bool) -> Self {
        Self { text: String::new(), shows_names }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, help, MetricType::COUNTER, vec![sample(&[], value)]);
    }

    pub fn counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        self.family(name, help, MetricType::COUNTER, labelled(label, rows));
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, help, MetricType::GAUGE, vec![sample(&[], value)]);
    }

    pub fn info(&mut self, name: &str, help: &str, labels: &[(&str, String)]) {
        let labels = Vec::from_iter(labels.iter().map(|(label, value)| (*label, value.as_str())));
        self.family(name, help, MetricType::GAUGE, vec![sample(&labels, 1)]);
    }

    pub fn gauges<'a>(&mut self, name: &str, help: &str, label: &str, rows: impl IntoIterator<Item = (&'a str, u64)>) {
        self.family(name, help, MetricType::GAUGE, labelled(label, rows));
    }

    /// The largest get a series each, if names are shown. The others are added up in one with no label.
    pub fn named_gauges<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl Iterator<Item = (&'a str, u64)>,
    ) {
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|(text, value)| (Reverse(*value), *text));
        let rest = rows.split_off(if self.shows_names { rows.len().min(MAX_NAMED_GAUGES) } else { 0 });
        let mut samples = labelled(label, rows);
        samples
            .extend(rest.into_iter().map(|(_, value)| value).reduce(u64::saturating_add).map(|sum| sample(&[], sum)));
        self.family(name, help, MetricType::GAUGE, samples);
    }

    /// There are none unless names are shown, because their sum would fall when one is deleted.
    pub fn named_counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl Iterator<Item = (&'a str, u64)>,
    ) {
        if self.shows_names {
            self.counters(name, help, label, rows);
        }
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.family(name, help, MetricType::HISTOGRAM, vec![histogram.snapshot()]);
    }

    fn family(&mut self, name: &str, help: &str, kind: MetricType, samples: Vec<Metric>) {
        let name = format!("flotilla_{name}");
        if samples.is_empty() {
            // The encoder refuses a metric that has no series, and the page is also the list of what can be graphed.
            self.text += &format!("# HELP {name} {help}\n# TYPE {name} {}\n", format!("{kind:?}").to_lowercase());
            return;
        }
        let mut family = MetricFamily::default();
        family.set_name(name);
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        family.set_metric(samples);
        TextEncoder::new().encode_utf8(&[family], &mut self.text).expect("it has a name and a series");
    }
}

fn labelled<'a>(label: &str, rows: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<Metric> {
    rows.into_iter().map(|(text, value)| sample(&[(label, text)], value)).collect()
}

/// It serves as a counter or as a gauge, whichever its family is.
fn sample(labels: &[(&str, &str)], value: u64) -> Metric {
    let pair = |&(name, text): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(text.to_owned());
        pair
    };
    let (mut sample, mut counter, mut gauge) = (Metric::default(), Counter::default(), Gauge::default());
    counter.set_value(value as f64);
    gauge.set_value(value as f64);
    sample.set_label(labels.iter().map(pair).collect());
    sample.set_counter(counter);
    sample.set_gauge(gauge);
    sample
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(shows_names: bool, names: &[String]) -> Vec<String> {
        let mut out = Exposition::new(shows_names);
        out.named_gauges("lag", "Lag.", "group", names.iter().map(String::as_str).zip(1..));
        out.finish().lines().skip(2).map(str::to_owned).collect()
    }

    #[test]
    fn names_are_bounded_and_the_sum_is_kept() {
        let names: Vec<_> = (1..=1003).map(|number| format!("\"{number}\\")).collect();
        let named = samples(true, &names);
        assert_eq!(named[0], r#"flotilla_lag{group="\"1003\\"} 1003"#);
        assert_eq!(named[MAX_NAMED_GAUGES..], ["flotilla_lag 6"]);
        assert_eq!(samples(false, &names), ["flotilla_lag 503506"]);
    }
}
