//! Editions, which the compiler does not know. A file of an edition is rewritten as proto2, which can say nearly all
//! that an edition can, and its `features` are then applied to the parsed fields.

use prost_reflect::prost_types::{FieldDescriptorProto, UninterpretedOption, field_descriptor_proto::Label};

use super::tokens::{is_in_word, tokens};
use crate::violation::{Checked, refuse};

const EDITIONS: [&str; 2] = ["2023", "2024"];
/// What a statement in a message begins with, unless it is a field that has no label.
const KEYWORDS: [&str; 10] =
    ["message", "enum", "oneof", "option", "reserved", "extensions", "extend", "repeated", "optional", "required"];

/// The same text as proto2, line for line, or `None` if it is not of an edition.
pub fn as_proto2(text: &str) -> Checked<Option<String>> {
    let tokens = Vec::from_iter(tokens(text));
    let [(_, "edition"), (_, "="), (_, edition), ..] = tokens[..] else { return Ok(None) };
    if !EDITIONS.contains(&edition.trim_matches(['"', '\''])) {
        return refuse(format!("the edition {edition} is not supported, only {}", EDITIONS.join(" and ")));
    }
    let (mut out, mut copied) = (String::new(), 0);
    // The first word of the statement, and of each block around it.
    let (mut statement, mut blocks) = (None::<&str>, Vec::<Option<&str>>::new());
    for (index, &(at, token)) in tokens.iter().enumerate() {
        let ahead = |steps: usize| tokens.get(index + steps).map_or("", |it| it.1);
        let is_word = token.starts_with(is_in_word);
        let is_visibility = matches!((token, ahead(1)), ("export" | "local", "message" | "enum")) && ahead(3) == "{";
        let in_message = !blocks.is_empty() && blocks.iter().all(|it| matches!(it, Some("message" | "extend")));
        let is_field = in_message && is_word && !KEYWORDS.contains(&token) && (token, ahead(1)) != ("map", "<");
        let replacement: String = match (index, statement) {
            (0, _) => "syntax".into(),
            (2, _) => r#""proto2""#.into(),
            (_, None) if is_visibility => String::new(),
            (_, None) if is_field => format!("optional {token}"),
            (_, Some("import")) if token == "option" => String::new(),
            (_, Some("reserved")) if is_word && is_reserved_name(token, tokens[index - 1].1) => format!("{token:?}"),
            _ => token.into(),
        };
        out += &text[copied..at];
        out += &replacement;
        copied = at + token.len();
        match token {
            "{" => blocks.push(statement.take()),
            // An option's value may be a block too, and then its statement goes on.
            "}" => statement = blocks.pop().flatten().filter(|_| matches!(ahead(1), "," | "]")),
            ";" => statement = None,
            _ if is_visibility => {}
            _ => _ = statement.get_or_insert(token),
        }
    }
    Ok(Some(out))
}

fn is_reserved_name(word: &str, before: &str) -> bool {
    matches!(before, "reserved" | ",") && !word.starts_with(|it: char| it.is_ascii_digit())
}

/// The features that decide a field's bytes or its JSON. The default is that of every edition so far.
#[derive(Clone, Copy, Default)]
pub struct Features {
    is_implicit: bool,
    is_required: bool,
    is_expanded: bool,
    is_delimited: bool,
}

impl Features {
    /// These, as the options of a file or a field change them.
    pub fn with(mut self, options: &[UninterpretedOption]) -> Self {
        // No two of these features have a value of the same name.
        let values =
            options.iter().filter(|it| is_feature(it)).flat_map(|it| [it.identifier_value(), it.aggregate_value()]);
        for value in values.flat_map(|text| text.split(|it| !is_in_word(it))) {
            match value {
                "EXPLICIT" | "IMPLICIT" | "LEGACY_REQUIRED" => {
                    (self.is_implicit, self.is_required) = (value == "IMPLICIT", value == "LEGACY_REQUIRED");
                }
                "PACKED" | "EXPANDED" => self.is_expanded = value == "EXPANDED",
                "LENGTH_PREFIXED" | "DELIMITED" => self.is_delimited = value == "DELIMITED",
                _ => {}
            }
        }
        self
    }

    pub fn apply(self, field: &mut FieldDescriptorProto) -> Checked<()> {
        if self.is_delimited && field.type_name.is_some() {
            return refuse(format!(
                "the field {} has message_encoding = DELIMITED, which is not supported",
                field.name()
            ));
        }
        if field.label() == Label::Repeated {
            field.options.get_or_insert_default().packed = Some(!self.is_expanded);
        } else if self.is_required {
            field.set_label(Label::Required);
        } else if self.is_implicit && field.oneof_index.is_none() {
            field.proto3_optional = Some(false);
        }
        Ok(())
    }
}

pub fn is_feature(option: &UninterpretedOption) -> bool {
    option.name.first().is_some_and(|it| it.name_part == "features")
}

/// Proto2 cannot say that a field has no presence. So [`Features::apply`] marks one with a value that the parser never
/// gives to `proto3_optional`.
pub fn is_implicit(field: &FieldDescriptorProto) -> bool {
    field.proto3_optional == Some(false)
}
