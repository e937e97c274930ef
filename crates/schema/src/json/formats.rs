//! What each `format` asks of a value.

use jsonschema::Draft;
use serde_json::{Value, json};

use super::validator::{CONTENT, DRAFT_4_HOSTNAME};

/// The validator checks these, whichever draft the schema has.
const STANDARD: [&str; 19] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// These say how to show or use a value, and rule none out.
const HINTS: [&str; 9] =
    ["binary", "commonmark", "directory-path", "file-path", "html", "markdown", "password", "path", "textarea"];

/// Zod and pydantic write these beside a `pattern` that says what they mean.
const NAMES_OF_PATTERNS: [&str; 16] = [
    "cidrv4",
    "cidrv6",
    "cuid",
    "cuid2",
    "e164",
    "emoji",
    "ends_with",
    "hex",
    "includes",
    "ksuid",
    "lowercase",
    "nanoid",
    "starts_with",
    "ulid",
    "uppercase",
    "xid",
];

/// Each with its least and its greatest value.
pub const INTEGERS: [(&str, i64, u64); 10] = [
    ("int8", i8::MIN as i64, i8::MAX as u64),
    ("int16", i16::MIN as i64, i16::MAX as u64),
    ("int32", i32::MIN as i64, i32::MAX as u64),
    ("int64", i64::MIN, i64::MAX as u64),
    ("int", i64::MIN, i64::MAX as u64),
    ("uint8", 0, u8::MAX as u64),
    ("uint16", 0, u16::MAX as u64),
    ("uint32", 0, u32::MAX as u64),
    ("uint64", 0, u64::MAX),
    ("uint", 0, u64::MAX),
];

const DECIMAL: &str = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$";
const REAL: &str = r"^([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|NaN|-?Infinity)$";
const BASE64: &str = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";
const BASE64_URL: &str = "^([A-Za-z0-9_-]{4})*([A-Za-z0-9_-]{2}(==)?|[A-Za-z0-9_-]{3}=?)?$";
const JWT: &str = r"^[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*$";

/// The keywords of the normal form that enforce a schema's `format`, or `None` if its meaning is not known.
pub fn meaning(format: &str, schema: &Value, draft: Draft) -> Option<Value> {
    // Protobuf's JSON and .NET write numbers as strings, and their schemas say so in `type`.
    let types = &schema["type"];
    let names_string = types == "string" || types.as_array().is_some_and(|all| all.iter().any(|it| it == "string"));
    let number = |mut keywords: Value, keyword: &str, for_strings: &str| {
        if names_string {
            keywords[keyword] = for_strings.into();
        }
        keywords
    };
    if let Some(&(_, min, max)) = INTEGERS.iter().find(|it| it.0 == format) {
        return Some(number(json!({"minimum": min, "maximum": max, "multipleOf": 1}), "format", format));
    }
    let within = |max: f64| number(json!({"minimum": -max, "maximum": max}), "pattern", REAL);
    Some(match format {
        "hostname" if draft < Draft::Draft7 => json!({"format": DRAFT_4_HOSTNAME}),
        _ if STANDARD.contains(&format) => json!({"format": format}),
        _ if HINTS.contains(&format) => json!({}),
        _ if NAMES_OF_PATTERNS.contains(&format) && schema.get("pattern").is_some() => json!({}),
        "decimal" => json!({"pattern": DECIMAL}),
        // The largest float as it is printed, which is a little more than its exact value.
        "float" => within(3.402_823_5e38),
        "double" => within(f64::MAX),
        "byte" | "base64" => json!({"pattern": BASE64}),
        "base64url" => json!({"pattern": BASE64_URL}),
        "jwt" => json!({"pattern": JWT}),
        "json-string" => json!({CONTENT: {"contentMediaType": "application/json"}}),
        "url" => json!({"format": "uri"}),
        "guid" => json!({"format": "uuid"}),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => {
            json!({"format": "uuid", "pattern": format!("^.{{14}}{}", &format[4..])})
        }
        "ip" | "ipvanyaddress" => json!({"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]}),
        _ => return None,
    })
}
