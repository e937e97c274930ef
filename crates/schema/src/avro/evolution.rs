//! Reading the data of one schema with another. These are Avro's rules, less those that can change a value: a `long`
//! is not read as a `double`, bytes not as a string, and a lost symbol not as its enum's default.

use std::{
    collections::{HashMap, HashSet},
    mem::discriminant,
};

use serde_json::Value;

use super::{BRANCHES_PER_ITEM, Field, Logical, Model, Names, Record, Type, TypeId, short};
use crate::{
    decimal::Decimal,
    violation::{Allowance, Checked, Violation, refuse},
};

/// How a type comes to read another. Of a union's branches, the first in this order is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Same,
    Alias,
    ShortName,
    Long,
    Double,
}

impl Model {
    pub fn check_reads(&self, earlier: &Self) -> Checked<()> {
        let mut comparison = Comparison { old: earlier, new: self, seen: HashSet::new(), allowance: Allowance::full() };
        comparison.reads(earlier.root, self.root, 0)
    }

    /// Fails if a field that `earlier` lacks has another default here than in `last`, the version before this one. The
    /// values of `earlier` read as that default, so they would change with it.
    pub fn check_keeps_defaults(&self, earlier: &Self, last: &Self) -> Checked<()> {
        for kind in &self.types {
            let Type::Record(names, new) = kind else { continue };
            let Some((old, previous)) = earlier.record_named(names).zip(last.record_named(names)) else { continue };
            for field in new.fields.iter().filter(|it| old.predecessor(it).is_none()) {
                let before = previous.predecessor(field).and_then(|it| it.default.as_ref());
                if before.zip(field.default.as_ref()).is_some_and(|(was, now)| !is_same_default(was, now)) {
                    let why = "its default has changed, and with it each value from before the field was added";
                    return Err(Violation::new(why).in_field(&field.names.name));
                }
            }
        }
        Ok(())
    }

    fn record_named(&self, names: &Names) -> Option<&Record> {
        let id = self.named.get(&names.name).or_else(|| names.aliases.iter().find_map(|it| self.named.get(it)))?;
        match &self.types[*id] {
            Type::Record(_, record) => Some(record),
            _ => None,
        }
    }

    /// The type, or the branch of it, that reads a type of the `old` model with the same meaning. That is no union.
    pub(super) fn reader_of(&self, old: &Self, written: TypeId, wanted: TypeId) -> Checked<TypeId> {
        let matches = self.branches(&wanted).iter().filter_map(|it| Some((self.match_of(old, written, *it)?, *it)));
        let best = matches.clone().min();
        let is_tied = best.is_some_and(|(best, _)| matches.filter(|(it, _)| *it == best).count() > 1);
        match best.map(|(_, reader)| reader) {
            Some(_) if is_tied => refuse(format!("several branches could read {}", old.describe(written))),
            Some(reader) if keeps_meaning(old.logical.get(&written), self.logical.get(&reader)) => Ok(reader),
            reader => refuse(format!(
                "{} cannot be read as {} with the same meaning",
                old.describe(written),
                self.describe(reader.unwrap_or(wanted))
            )),
        }
    }

    /// A union's branches, or any other type alone.
    pub(super) fn branches<'a>(&'a self, id: &'a TypeId) -> &'a [TypeId] {
        match &self.types[*id] {
            Type::Union(branches) => branches,
            _ => std::slice::from_ref(id),
        }
    }

    fn match_of(&self, old: &Self, written: TypeId, wanted: TypeId) -> Option<Match> {
        match (&old.types[written], &self.types[wanted]) {
            (Type::Record(was, _), Type::Record(now, _)) | (Type::Enum(was, _), Type::Enum(now, _)) => {
                self.match_of_names(old, was, now)
            }
            (Type::Fixed(was, old_size), Type::Fixed(now, size)) => {
                self.match_of_names(old, was, now).filter(|_| old_size == size)
            }
            (Type::Int, Type::Long) => Some(Match::Long),
            (Type::Int | Type::Float, Type::Double) => Some(Match::Double),
            (was, now) => (discriminant(was) == discriminant(now)).then_some(Match::Same),
        }
    }

    /// A type may move to another namespace. But `users.Created` is not `orders.Created` if either version has both.
    fn match_of_names(&self, old: &Self, was: &Names, now: &Names) -> Option<Match> {
        if was.name == now.name {
            return Some(Match::Same);
        }
        if now.aliases.contains(&was.name) {
            return Some(Match::Alias);
        }
        let is_namesake = now.aliases.iter().chain([&now.name]).any(|it| short(it) == short(&was.name));
        let has_moved = || !self.named.contains_key(&was.name) && !old.named.contains_key(&now.name);
        (is_namesake && has_moved()).then_some(Match::ShortName)
    }
}

fn is_same_default(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Number(old), Value::Number(new)) => Decimal::parse(old.as_str()) == Decimal::parse(new.as_str()),
        _ => old == new,
    }
}

fn keeps_meaning(old: Option<&Logical>, new: Option<&Logical>) -> bool {
    match (old, new) {
        (Some(Logical::Decimal { precision: was, scale: old_scale }), Some(Logical::Decimal { precision, scale })) => {
            old_scale == scale && was <= precision
        }
        // The text of a UUID says what it is without the logical type.
        (Some(Logical::Other(name)), None) => name == "uuid",
        _ => old == new,
    }
}

struct Comparison<'a> {
    old: &'a Model,
    new: &'a Model,
    seen: HashSet<(TypeId, TypeId)>,
    allowance: Allowance,
}

impl Comparison<'_> {
    fn reads(&mut self, old: TypeId, new: TypeId, depth: usize) -> Checked<()> {
        let (old_model, new_model) = (self.old, self.new);
        let mut readers = HashMap::new();
        for written in old_model.branches(&old) {
            self.allowance.compare(1 + new_model.branches(&new).len() / BRANCHES_PER_ITEM, depth)?;
            let (reader, was) = (new_model.reader_of(old_model, *written, new)?, &old_model.types[*written]);
            if let Some(other) = readers.insert(reader, was.name()).filter(|_| was.names().is_some()) {
                return refuse(format!("{other} and {} could no longer be told apart", was.name()));
            }
            if self.seen.insert((*written, reader)) {
                self.parts(was, &new_model.types[reader], depth + 1)?;
            }
        }
        Ok(())
    }

    fn parts(&mut self, old: &Type, new: &Type, depth: usize) -> Checked<()> {
        match (old, new) {
            (Type::Array(old), Type::Array(new)) | (Type::Map(old), Type::Map(new)) => {
                self.reads(*old, *new, depth).map_err(|it| it.in_item(""))
            }
            (Type::Enum(_, old), Type::Enum(_, new)) => {
                let known: HashSet<_> = new.iter().collect();
                let lost = old.iter().find(|it| !known.contains(it));
                lost.map_or(Ok(()), |lost| refuse(format!("the symbol {lost} is gone")))
            }
            (Type::Record(_, old), Type::Record(_, new)) => new
                .fields
                .iter()
                .try_for_each(|field| self.field(old, new, field, depth).map_err(|it| it.in_field(&field.names.name))),
            _ => Ok(()),
        }
    }

    fn field(&mut self, old: &Record, new: &Record, field: &Field, depth: usize) -> Checked<()> {
        let Names { name, aliases } = &field.names;
        self.allowance.compare(1 + aliases.len().pow(2), depth)?;
        // An alias that the field had already is the name of a still older field.
        let is_new = |alias: &&String| old.field(name).is_none_or(|it| !it.names.aliases.contains(alias));
        let mut sources = aliases.iter().filter(is_new).chain([name]).filter_map(|name| old.field(name));
        let Some(was) = sources.next() else {
            return if field.default.is_some() { Ok(()) } else { refuse("it is new, and has no default") };
        };
        if let Some(other) = sources.find(|it| it.names.name != was.names.name) {
            return refuse(format!("it would read both {} and {}", was.names.name, other.names.name));
        }
        if let Some(other) = new.successor(was).filter(|it| it.names.name != *name) {
            return refuse(format!("both it and {} would read {}", other.names.name, was.names.name));
        }
        let is_lost = |alias: &&String| field.default.is_some() && *alias != name && !aliases.contains(alias);
        if let Some(alias) = was.names.aliases.iter().find(is_lost) {
            return Err(Violation::new(format!(
                "it needs the alias {alias}, or values that were written under that name would read as its default"
            )));
        }
        self.reads(was.of, field.of, depth)
    }
}
