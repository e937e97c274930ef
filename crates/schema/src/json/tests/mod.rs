mod changes;
mod keywords;
mod properties;
mod values;

use serde_json::{Value, json};

use super::*;

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFT_2019: &str = "https://json-schema.org/draft/2019-09/schema";

/// A schema as a new version, which must be enforced in full.
fn vetted(schema: impl ToString) -> Checked<Model> {
    let model = Model::compile(&schema.to_string())?;
    model.check_enforced().map(|()| model)
}

#[track_caller]
fn model(schema: impl ToString) -> Model {
    let text = schema.to_string();
    vetted(&text).unwrap_or_else(|why| panic!("{text}: {why}"))
}

#[track_caller]
fn assert_verdicts(schema: impl ToString, good: &[&str], bad: &[&str]) {
    let (text, model) = (schema.to_string(), model(schema));
    for value in good {
        assert_eq!(model.check(value.as_bytes()), Ok(()), "{value} under {text}");
    }
    for value in bad {
        assert!(model.check(value.as_bytes()).is_err(), "{value} passed {text}");
    }
}

#[track_caller]
fn assert_says<T>(result: Checked<T>, phrase: &str) {
    let said = result.err().map(|why| why.to_string()).unwrap_or_default();
    assert!(said.contains(phrase) && said.is_empty() == phrase.is_empty(), "expected {phrase:?}, got {said:?}");
}
