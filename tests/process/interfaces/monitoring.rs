//! Facts about metrics and JSON logs.

use flotilla_interfaces::Facts;
use serde_json::{Map, Value};

use super::json::type_name;

/// The labels whose values are Flotilla's own words, which alert rules select by.
const FIXED_LABELS: &[&str] = &["keeping", "state"];

/// The type of each metric, and the labels of each series, in Prometheus's text format.
pub fn metric_facts(exposition: &str) -> Facts {
    let mut facts = Facts::new();
    for line in exposition.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            facts.insert(format!("{name} is a {kind}"));
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            for (label, rest) in labels.split("\",").filter_map(|pair| pair.split_once("=\"")) {
                facts.insert(format!("{name} has the label {label}"));
                if let Some(value) = rest.split('"').next().filter(|_| FIXED_LABELS.contains(&label)) {
                    facts.insert(format!("{name} has a series with {label}={value}"));
                }
            }
        }
    }
    facts
}

/// The fields that every line has. An event's own fields are not promised.
pub fn log_facts(log: &str) -> Facts {
    let fields = |line: &str| {
        let event: Map<String, Value> = serde_json::from_str(line).expect(line);
        Facts::from_iter(event.iter().map(|(name, value)| format!("{name}: {}", type_name(value))))
    };
    log.lines().map(fields).reduce(|common, fields| &common & &fields).unwrap_or_default()
}

#[test]
fn a_metric_has_its_type_and_labels_but_no_users_names() {
    let facts = metric_facts("# HELP m A {b=\"c\"}.\n# TYPE m gauge\nm{topic=\"orders\",state=\"up\"} 1\n");
    let expected = ["m has a series with state=up", "m has the label state", "m has the label topic", "m is a gauge"];
    assert_eq!(Vec::from_iter(facts), expected);
}
