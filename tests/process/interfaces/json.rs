//! Facts about JSON output: the path and type of each field, for each command.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_interfaces::Facts;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::flotilla;

/// The types that have been seen at each path of each command's output. In a path, `[]` stands for any item of a list.
#[derive(Default)]
pub struct Shapes(BTreeMap<(String, String), BTreeSet<&'static str>>);

impl Shapes {
    pub fn add(&mut self, command: &str, output: &Value) {
        self.add_at(command, "$", output);
    }

    fn add_at(&mut self, command: &str, path: &str, value: &Value) {
        self.types_at(command, path).extend((!value.is_null()).then(|| type_name(value)));
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| self.add_at(command, &format!("{path}.{name}"), value));
            }
            Value::Array(items) => {
                let path = format!("{path}[]");
                self.types_at(command, &path);
                items.iter().for_each(|item| self.add_at(command, &path, item));
            }
            _ => {}
        }
    }

    fn types_at(&mut self, command: &str, path: &str) -> &mut BTreeSet<&'static str> {
        self.0.entry((command.to_owned(), path.to_owned())).or_default()
    }

    pub fn has(&self, command: &str) -> bool {
        self.0.keys().any(|(seen, _)| seen == command)
    }

    /// The fields that were only ever `null`, and the items of lists that were always empty.
    pub fn unfilled(&self) -> Vec<String> {
        self.fields().filter(|(_, types)| types.is_empty()).map(|(field, _)| field).collect()
    }

    /// Of the `untyped` fields, only their presence is a fact.
    pub fn facts(&self, untyped: impl Fn(&str) -> bool) -> Facts {
        let facts = |(field, types): (String, &BTreeSet<_>)| match untyped(&field) {
            true => vec![format!("{field} is present")],
            false => types.iter().map(|name| format!("{field}: {name}")).collect(),
        };
        self.fields().flat_map(facts).collect()
    }

    fn fields(&self) -> impl Iterator<Item = (String, &BTreeSet<&'static str>)> {
        self.0.iter().map(|((command, path), types)| (format!("{command} {path}"), types))
    }
}

/// Integers are told apart from other numbers, because a program that reads one fails on `1.0`.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    }
}

/// The commands at or below `command` whose help offers `--output` or `--format`.
pub async fn commands_with_json(command: String) -> Vec<String> {
    let help = flotilla(&format!("{command} --help")).run().await.success();
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    // A line that is indented further goes on with the description above it.
    let names = listing.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let subcommands = names.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}"));
    let mut found = join_all(subcommands.map(|it| Box::pin(commands_with_json(it)))).await.concat();
    if help.contains("--output <") || help.contains("--format <") {
        found.push(command.trim().to_owned());
    }
    found
}

#[test]
fn a_shape_gathers_the_types_of_all_samples_and_knows_its_gaps() {
    let mut shapes = Shapes::default();
    shapes.add("list", &json!([{"lag": null, "members": [], "rate": 1.0}]));
    assert_eq!(shapes.unfilled(), ["list $[].lag", "list $[].members[]"]);

    shapes.add("list", &json!([{"lag": 3}]));
    let facts = shapes.facts(|field| field.ends_with("members[]"));
    let expected = [
        "list $: list",
        "list $[].lag: integer",
        "list $[].members: list",
        "list $[].members[] is present",
        "list $[].rate: number",
        "list $[]: object",
    ];
    assert_eq!(Vec::from_iter(facts), expected);
}
