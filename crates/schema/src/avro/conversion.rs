//! Whether the JSON of one model's values means the same to another model.
//!
//! JSON shows a time as a bare number and bytes as a string. So 1000 milliseconds would be encoded as 1000 microseconds,
//! and the text `test` as the three bytes that it spells in base64.

use std::collections::HashSet;

use super::{BRANCHES_PER_ITEM, Logical, Model, Type, TypeId, short};
use crate::violation::{Allowance, Checked, refuse};

/// What a type's JSON stands for, where the JSON itself does not say.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Text,
    Base64,
    Time { unit: &'static str, is_timestamp: bool, is_local: bool },
}

impl Meaning {
    fn is_number(self) -> bool {
        matches!(self, Self::Time { .. })
    }
}

impl Model {
    pub fn check_converts(&self, source: &Self) -> Checked<()> {
        let mut conversion = Conversion { source, target: self, seen: HashSet::new(), allowance: Allowance::full() };
        conversion.types(source.root, self.root, 0)
    }

    fn meaning(&self, id: TypeId) -> Option<Meaning> {
        match (&self.types[id], self.logical.get(&id)) {
            (Type::String, _) => Some(Meaning::Text),
            (Type::Bytes | Type::Fixed(..), None | Some(Logical::Other(_))) => Some(Meaning::Base64),
            // Avro's `timestamp-micros` and Debezium's `io.debezium.time.MicroTimestamp` are the same.
            (Type::Int | Type::Long, Some(Logical::Other(name))) => {
                let name = short(name).to_ascii_lowercase();
                let unit = ["nano", "micro", "time", "date"].into_iter().find(|word| name.contains(*word))?;
                Some(Meaning::Time { unit, is_timestamp: name.contains("timestamp"), is_local: name.contains("local") })
            }
            _ => None,
        }
    }
}

struct Conversion<'a> {
    source: &'a Model,
    target: &'a Model,
    seen: HashSet<(TypeId, TypeId)>,
    allowance: Allowance,
}

impl Conversion<'_> {
    fn types(&mut self, from: TypeId, to: TypeId, depth: usize) -> Checked<()> {
        if !self.seen.insert((from, to)) {
            return Ok(());
        }
        let (source, target) = (self.source, self.target);
        let places = target.branches(&to);
        for &given in source.branches(&from) {
            self.allowance.compare(1 + places.len() / BRANCHES_PER_ITEM, depth)?;
            // Of a union's branches, one of the same name takes the value.
            let namesake = places.iter().find(|it| target.types[**it].name() == source.types[given].name());
            for &place in namesake.map_or(places, std::slice::from_ref) {
                self.pair(given, place, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Neither type is a union.
    fn pair(&mut self, given: TypeId, place: TypeId, depth: usize) -> Checked<()> {
        let (source, target) = (self.source, self.target);
        match (&source.types[given], &target.types[place]) {
            (Type::Array(from), Type::Array(to)) | (Type::Map(from), Type::Map(to)) => {
                self.types(*from, *to, depth).map_err(|it| it.in_item(""))
            }
            (Type::Record(_, from), Type::Record(_, to)) => {
                self.allowance.compare(from.fields.len(), depth)?;
                for field in &from.fields {
                    let Some(namesake) = to.field(&field.names.name) else { continue };
                    self.types(field.of, namesake.of, depth).map_err(|it| it.in_field(&field.names.name))?;
                }
                Ok(())
            }
            _ => match source.meaning(given).zip(target.meaning(place)) {
                Some((was, now)) if was != now && was.is_number() == now.is_number() => {
                    refuse(format!("{} would be taken for {}", source.describe(given), target.describe(place)))
                }
                _ => Ok(()),
            },
        }
    }
}
