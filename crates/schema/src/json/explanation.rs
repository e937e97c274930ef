//! The validator's errors, as violations that name the field at fault.

use std::ptr;

use flotilla_base::quoted;
use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;

use super::validator::{LOOK_AHEAD, PATTERN_BYTES};
use crate::violation::Violation;

/// A longer value would crowd out the reason.
const MAX_QUOTED_BYTES: usize = 60;

pub fn bad_value(error: &ValidationError<'_>, root: &Value) -> Violation {
    if let Some(cause) = in_only_likely_branch(error) {
        return bad_value(cause, root);
    }
    let violation = match error.kind() {
        ValidationErrorKind::Required { property: Value::String(name) } => {
            Violation::new("it is required, and missing").in_field(name)
        }
        ValidationErrorKind::AdditionalProperties { unexpected } if unexpected.len() == 1 => {
            Violation::new("the schema has no such property").in_field(&unexpected[0])
        }
        _ => Violation::new(reason(error)),
    };
    at_pointer(violation, root, error.instance_path().as_str())
}

/// `defined` has the parts of the schema's text that the normal form has under `$defs`. The first is the whole.
pub fn bad_schema(error: &ValidationError<'_>, defined: &[&Value]) -> Violation {
    let violation = Violation::new(match error.kind() {
        ValidationErrorKind::Format { format } if format == "regex" => format!(
            "the pattern {} cannot be used: it must be valid, compile to at most {} KiB, and have no back-reference, \
             and no look-around but look-aheads straight after an opening ^",
            quoted(error.instance().as_str().unwrap_or_default()),
            PATTERN_BYTES >> 10
        ),
        _ => reason(error),
    });
    let place = error.instance_path().as_str().strip_prefix("/$defs/").and_then(|path| {
        let (number, pointer) = path.split_at(path.find('/').unwrap_or(path.len()));
        Some((*defined.get(number.parse::<usize>().ok()?)?, pointer.replace(LOOK_AHEAD, "pattern")))
    });
    match place {
        Some((part, pointer)) => at_part(at_pointer(violation, part, &pointer), defined[0], part),
        None => violation,
    }
}

/// Gives a violation the path to one part of a document, which is known by its address.
pub fn at_part(violation: Violation, root: &Value, part: &Value) -> Violation {
    fn find(violation: &Violation, value: &Value, part: &Value) -> Option<Violation> {
        match value {
            _ if ptr::eq(value, part) => Some(violation.clone()),
            Value::Array(items) => {
                items.iter().zip(0..).find_map(|(it, n)| Some(find(violation, it, part)?.in_item(n)))
            }
            Value::Object(members) => {
                members.iter().find_map(|(name, it)| Some(find(violation, it, part)?.in_field(name)))
            }
            _ => None,
        }
    }
    find(&violation, root, part).unwrap_or(violation)
}

fn at_pointer(mut violation: Violation, root: &Value, mut pointer: &str) -> Violation {
    while let Some((parent, step)) = pointer.rsplit_once('/') {
        violation = match root.pointer(parent) {
            Some(Value::Array(_)) => violation.in_item(step),
            _ => violation.in_field(&step.replace("~1", "/").replace("~0", "~")),
        };
        pointer = parent;
    }
    violation
}

fn reason(error: &ValidationError<'_>) -> String {
    let value = Some(error.instance().to_string()).filter(|value| value.len() <= MAX_QUOTED_BYTES);
    match (error.kind(), value) {
        (ValidationErrorKind::Custom { message, .. }, value) => {
            format!("{} {message}", value.unwrap_or("value".into()))
        }
        (_, Some(_)) => error.to_string(),
        (_, None) => error.masked().to_string(),
    }
}

/// Generators write an optional field as a choice between its schema and `null`. If all branches but one are for other
/// types, the fault is in that one.
fn in_only_likely_branch<'e>(error: &'e ValidationError<'_>) -> Option<&'e ValidationError<'static>> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) = error.kind() else {
        return None;
    };
    let is_for_another_type = |cause: &ValidationError<'_>| {
        matches!(cause.kind(), ValidationErrorKind::Type { .. }) && cause.instance_path() == error.instance_path()
    };
    let mut likely = context.iter().filter(|branch| !branch.iter().any(is_for_another_type));
    likely.next().filter(|_| likely.next().is_none())?.first()
}
