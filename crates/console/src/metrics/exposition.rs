//! Prometheus's text format, with a bound on the series that carry users' names.

use std::{cmp::Reverse, fmt::Display};

use flotilla_broker::Histogram;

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
        self.declare(name, "counter", help);
        self.sample(name, &[], value);
    }

    pub fn counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        self.declare(name, "counter", help);
        rows.into_iter().for_each(|(text, value)| self.sample(name, &[(label, text)], value));
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.declare(name, "gauge", help);
        self.sample(name, &[], value);
    }

    pub fn info(&mut self, name: &str, help: &str, labels: &[(&str, String)]) {
        self.declare(name, "gauge", help);
        self.sample(name, &Vec::from_iter(labels.iter().map(|(label, value)| (*label, value.as_str()))), 1);
    }

    pub fn gauges<'a>(&mut self, name: &str, help: &str, label: &str, rows: impl IntoIterator<Item = (&'a str, u64)>) {
        self.declare(name, "gauge", help);
        rows.into_iter().for_each(|(text, value)| self.sample(name, &[(label, text)], value));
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
        self.gauges(name, help, label, rows);
        if !rest.is_empty() {
            self.sample(name, &[], rest.iter().fold(0u64, |sum, (_, value)| sum.saturating_add(*value)));
        }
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
            self.declare(name, "counter", help);
            rows.for_each(|(text, value)| self.sample(name, &[(label, text)], value));
        }
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.declare(name, "histogram", help);
        let buckets = histogram.cumulative();
        for (bound, count) in &buckets {
            let bound = bound.map_or("+Inf".to_owned(), |bound| bound.as_secs_f64().to_string());
            self.sample(&format!("{name}_bucket"), &[("le", &bound)], count);
        }
        self.sample(&format!("{name}_sum"), &[], histogram.total().as_secs_f64());
        self.sample(&format!("{name}_count"), &[], buckets.last().map_or(0, |(_, count)| *count));
    }

    fn declare(&mut self, name: &str, kind: &str, help: &str) {
        self.text += &format!("# HELP flotilla_{name} {help}\n# TYPE flotilla_{name} {kind}\n");
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("flotilla_{name}{labels} {value}\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(shows_names: bool, names: &[String]) -> Vec<String> {
        let mut out = Exposition::new(shows_names);
        out.named_gauges("lag", "", "group", names.iter().map(String::as_str).zip(1..));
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
