//! Reading a schema's text. It takes what Java's parser takes: comments, and any text as a namespace or an alias.

use std::collections::{HashMap, HashSet};

use flotilla_base::{FeatureLevel, limits::MAX_FIELD_NAME_BYTES, quoted};
use serde_json::{Map, Value};

use super::{Field, Logical, Model, Names, Record, Type, TypeId, short};
use crate::{
    json,
    violation::{Allowance, Checked, Violation, refuse, sketch},
};

type Keys = Map<String, Value>;

impl Model {
    pub fn compile(text: &str) -> Checked<Self> {
        let plain = without_comments(text);
        let level = if plain == text.as_bytes() { FeatureLevel::V1 } else { FeatureLevel::V2 };
        let model = Self { types: Vec::new(), logical: HashMap::new(), named: HashMap::new(), root: 0, level };
        let mut parser = Parser { model, aliases: HashMap::new() };
        json::measure(&plain)?;
        // Of a key that is given twice the last counts, as it does in Java. Stored schemas may have such keys.
        let document = serde_json::from_slice::<Value>(&plain);
        let document = document.map_err(|cause| Violation::new(format!("it is not JSON: {cause}")))?;
        parser.model.root = parser.schema(&document, "")?;
        parser.model.check_defaults().map(|()| parser.model)
    }

    fn check_defaults(&self) -> Checked<()> {
        let mut allowance = Allowance::full();
        for kind in &self.types {
            let Type::Record(_, record) = kind else { continue };
            for field in &record.fields {
                if let Some(Err(why)) = self.default_of(field, &mut allowance) {
                    return refuse(format!("the default of {} is wrong: {why}", field.names.name));
                }
            }
        }
        Ok(())
    }
}

struct Parser {
    model: Model,
    /// A type may be referred to by an alias too.
    aliases: HashMap<String, TypeId>,
}

impl Parser {
    fn schema(&mut self, json: &Value, namespace: &str) -> Checked<TypeId> {
        match json {
            Value::String(name) => self.reference(name, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(keys) => {
                self.note_level(keys);
                let first_new = self.model.types.len();
                let id = self.complex(keys, namespace)?;
                // A reference cannot change the type that it names.
                if let Some(logical) = logical_type(keys, &self.model.types[id]).filter(|_| id >= first_new) {
                    self.model.logical.insert(id, logical);
                }
                Ok(id)
            }
            other => refuse(format!("{} is not a type", sketch(other))),
        }
    }

    fn reference(&mut self, name: &str, namespace: &str) -> Checked<TypeId> {
        let primitives =
            [Type::Null, Type::Boolean, Type::Int, Type::Long, Type::Float, Type::Double, Type::Bytes, Type::String];
        if let Some(primitive) = primitives.into_iter().find(|it| it.name() == name) {
            return Ok(self.add(primitive));
        }
        let full = full_name(name, namespace);
        if let Some(id) = self.model.named.get(&full) {
            return Ok(*id);
        }
        self.model.level = FeatureLevel::V2;
        let found = self.aliases.get(&full).or_else(|| self.model.named.get(name));
        found.copied().ok_or_else(|| Violation::new(format!("the type {} is not defined", quoted(&full))))
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Checked<TypeId> {
        let branches = branches.iter().map(|it| self.schema(it, namespace)).collect::<Checked<Vec<_>>>()?;
        let mut seen = HashSet::new();
        for branch in branches.iter().map(|it| &self.model.types[*it]) {
            if matches!(branch, Type::Union(_)) {
                return refuse("a union cannot be a branch of a union");
            }
            if !seen.insert((branch.names().is_some(), branch.name())) {
                return refuse(format!("a union has two branches of type {}", branch.name()));
            }
        }
        Ok(self.add(Type::Union(branches)))
    }

    fn complex(&mut self, keys: &Keys, namespace: &str) -> Checked<TypeId> {
        let kind = required(keys, "type")?;
        match kind.as_str() {
            Some("array") => self.schema(required(keys, "items")?, namespace).map(|it| self.add(Type::Array(it))),
            Some("map") => self.schema(required(keys, "values")?, namespace).map(|it| self.add(Type::Map(it))),
            Some(kind @ ("record" | "error" | "enum" | "fixed")) => self.definition(kind, keys, namespace),
            _ => self.schema(kind, namespace),
        }
    }

    fn definition(&mut self, kind: &str, keys: &Keys, enclosing: &str) -> Checked<TypeId> {
        let namespace = keys.get("namespace").filter(|it| !it.is_null()).map_or(Ok(enclosing), text)?;
        let name = full_name(text(required(keys, "name")?)?, namespace);
        let namespace = name.rsplit_once('.').map_or("", |it| it.0).to_owned();
        let aliases = Vec::from_iter(aliases(keys)?.iter().map(|alias| full_name(alias, &namespace)));
        check_name(short(&name))?;
        if kind == "error" || !aliases.iter().chain([&name]).all(|it| it.split('.').all(is_identifier)) {
            self.model.level = FeatureLevel::V2;
        }
        // Its place is taken first, so that a record can hold itself.
        let id = self.add(Type::Record(Names { name: name.clone(), aliases: Vec::new() }, Record::default()));
        self.model.named.insert(name.clone(), id);
        self.aliases.extend(aliases.iter().map(|alias| (alias.clone(), id)));
        let names = Names { name, aliases };
        self.model.types[id] = match kind {
            "enum" => Type::Enum(names, self.symbols(keys)?),
            "fixed" => {
                let size = required(keys, "size")?.as_u64().and_then(|size| usize::try_from(size).ok());
                Type::Fixed(names, size.ok_or_else(|| Violation::new("the size of a fixed must be a whole number"))?)
            }
            _ => Type::Record(names, self.record(list(required(keys, "fields")?)?, &namespace)?),
        };
        Ok(id)
    }

    fn record(&mut self, fields: &[Value], namespace: &str) -> Checked<Record> {
        let mut record = Record::default();
        for (place, field) in fields.iter().enumerate() {
            let keys = field.as_object().ok_or_else(|| Violation::new(format!("{} is not a field", sketch(field))))?;
            self.note_level(keys);
            let names = Names { name: self.member_name(required(keys, "name")?)?, aliases: aliases(keys)? };
            let of = required(keys, "type").and_then(|it| self.schema(it, namespace));
            let of = of.map_err(|it| it.in_field(&names.name))?;
            if record.places.insert(names.name.clone(), place).is_some() {
                return refuse(format!("a record has two fields named {}", names.name));
            }
            record.aliased.extend(names.aliases.iter().map(|alias| (alias.clone(), place)));
            record.required += usize::from(!keys.contains_key("default"));
            record.fields.push(Field { names, of, default: keys.get("default").cloned() });
        }
        Ok(record)
    }

    fn symbols(&mut self, keys: &Keys) -> Checked<Vec<String>> {
        let given = list(required(keys, "symbols")?)?;
        let symbols = given.iter().map(|it| self.member_name(it)).collect::<Checked<Vec<_>>>()?;
        let mut seen = HashSet::new();
        if let Some(twice) = symbols.iter().find(|it| !seen.insert(*it)) {
            return refuse(format!("an enum has the symbol {twice} twice"));
        }
        match keys.get("default").filter(|it| !given.contains(it)) {
            Some(default) => refuse(format!("an enum's default, {}, is not one of its symbols", sketch(default))),
            None => Ok(symbols),
        }
    }

    /// Release 0.1 refuses a type or a field that has, for example, `"doc": null`.
    fn note_level(&mut self, keys: &Keys) {
        let is_odd = |key: &str| keys.get(key).is_some_and(|it| !it.is_string());
        if is_odd("doc") || is_odd("logicalType") || keys.get("aliases").is_some_and(Value::is_null) {
            self.model.level = FeatureLevel::V2;
        }
    }

    /// The name of a field or a symbol.
    fn member_name(&mut self, json: &Value) -> Checked<String> {
        let name = text(json)?;
        if name.len() > MAX_FIELD_NAME_BYTES {
            return refuse(format!("a name is longer than {MAX_FIELD_NAME_BYTES} bytes"));
        }
        if !is_identifier(name) {
            self.model.level = FeatureLevel::V2;
        }
        check_name(name).map(|()| name.into())
    }

    fn add(&mut self, kind: Type) -> TypeId {
        self.model.types.push(kind);
        self.model.types.len() - 1
    }
}

/// Kafka Connect and Debezium give their own logical types, such as a time in microseconds, as `connect.name`.
fn logical_type(keys: &Keys, underlying: &Type) -> Option<Logical> {
    let connect_name = keys.get("connect.name").filter(|_| underlying.names().is_none());
    let name = keys.get("logicalType").filter(|it| it.is_string()).or(connect_name)?.as_str()?;
    // Some generators put these two numbers in quotes.
    let count = |key: &str| {
        let given = keys.get(key)?;
        given.as_str().or(given.as_number().map(|it| it.as_str()))?.parse::<u32>().ok()
    };
    let scale = if keys.contains_key("scale") { count("scale") } else { Some(0) };
    Some(match (name, underlying, count("precision"), scale) {
        (_, Type::Union(_), ..) => return None,
        ("decimal", Type::Bytes | Type::Fixed(..), Some(precision @ 1..), Some(scale)) if scale <= precision => {
            Logical::Decimal { precision: precision as usize, scale: scale.into() }
        }
        ("big-decimal", Type::Bytes, ..) => Logical::BigDecimal,
        // A decimal that is not valid is read as its underlying type, but its scale still counts between versions.
        (.., Some(scale @ 1..)) => Logical::Other(format!("{name} with scale {scale}")),
        _ => Logical::Other(name.into()),
    })
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.strip_prefix('.').unwrap_or(name).into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn check_name(name: &str) -> Checked<()> {
    if name.is_empty() || !name.chars().all(|it| it.is_alphanumeric() || "_-$".contains(it)) {
        return refuse(format!("{} is not a name: use letters, digits, _, - and $", quoted(name)));
    }
    Ok(())
}

/// Whether Avro's specification allows the name.
fn is_identifier(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit()) && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

fn aliases(keys: &Keys) -> Checked<Vec<String>> {
    let aliases = keys.get("aliases").filter(|it| !it.is_null()).map_or(Ok(&[][..]), list)?;
    aliases.iter().map(|alias| text(alias).map(str::to_owned)).collect()
}

fn required<'a>(keys: &'a Keys, key: &str) -> Checked<&'a Value> {
    keys.get(key).ok_or_else(|| Violation::new(format!("a type or field lacks its {key:?}")))
}

fn text(json: &Value) -> Checked<&str> {
    json.as_str().ok_or_else(|| Violation::new(format!("{} stands where a name must", sketch(json))))
}

fn list(json: &Value) -> Checked<&[Value]> {
    json.as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| Violation::new(format!("{} stands where a list must", sketch(json))))
}

/// Comments become spaces, so that a fault is still told with its line and column.
fn without_comments(text: &str) -> Vec<u8> {
    let (mut plain, mut at, mut in_string) = (text.as_bytes().to_vec(), 0, false);
    while at < plain.len() {
        let comment_bytes = match (&plain[at..], in_string) {
            ([b'/', b'/', ..], false) => text[at..].find('\n').or(Some(text.len() - at)),
            ([b'/', b'*', ..], false) => text[at + 2..].find("*/").map(|inner| inner + 4),
            _ => None,
        };
        if let Some(bytes) = comment_bytes {
            plain[at..at + bytes].iter_mut().filter(|it| **it != b'\n').for_each(|it| *it = b' ');
        }
        in_string ^= plain[at] == b'"';
        at += comment_bytes.unwrap_or(if in_string && plain[at] == b'\\' { 2 } else { 1 });
    }
    plain
}
