//! What becomes of bytes that were written for one schema, when they are taken as they are for another.
//!
//! A bare value does not say which schema wrote it. So a producer that has not moved to a new version is safe only if
//! each of its values either means the same in that version, or is refused by it.

use std::collections::HashSet;

use super::{Model, Record, Type, TypeId};
use crate::violation::{Allowance, Checked, Violation, refuse};

impl Model {
    /// Fails unless each value of `earlier` is sure to keep its meaning here, or else to fail the check.
    pub fn check_bytes_of(&self, earlier: &Self) -> Checked<()> {
        Layouts::new(earlier, self).agree(earlier.root, self.root, true, 0)
    }

    pub fn takes_bytes_of(&self, writer: &Self) -> bool {
        Layouts::new(writer, self).agree(writer.root, self.root, false, 0).is_ok()
    }

    /// Adds the parts that a type's bytes consist of. A record is only its fields, and each part takes a byte or more.
    fn flatten(&self, id: TypeId, parts: &mut Vec<TypeId>, allowance: &mut Allowance, depth: usize) -> Checked<()> {
        allowance.compare(1, depth)?;
        match &self.types[id] {
            Type::Null | Type::Fixed(_, 0) => {}
            Type::Record(_, record) => {
                record.fields.iter().try_for_each(|field| self.flatten(field.of, parts, allowance, depth + 1))?;
            }
            _ => parts.push(id),
        }
        Ok(())
    }
}

struct Layouts<'a> {
    old: &'a Model,
    new: &'a Model,
    seen: HashSet<(TypeId, TypeId, bool)>,
    allowance: Allowance,
}

impl<'a> Layouts<'a> {
    fn new(old: &'a Model, new: &'a Model) -> Self {
        Self { old, new, seen: HashSet::new(), allowance: Allowance::full() }
    }

    /// With `is_last`, nothing follows these types in the value. Bytes that are too few or too many for the new one
    /// are then refused, where they would otherwise shift the fields that follow.
    fn agree(&mut self, old: TypeId, new: TypeId, is_last: bool, depth: usize) -> Checked<()> {
        if !self.seen.insert((old, new, is_last)) {
            return Ok(());
        }
        self.allowance.compare(1, depth)?;
        if is_last && self.differ_in_length(old, new, depth)? {
            return Ok(());
        }
        let (old_model, new_model, depth) = (self.old, self.new, depth + 1);
        let misread = || refuse(format!("{} would be taken for {}", old_model.describe(old), new_model.describe(new)));
        match (&old_model.types[old], &new_model.types[new]) {
            (Type::Union(was), Type::Union(now)) if was.len() <= now.len() => {
                was.iter().zip(now).try_for_each(|(was, now)| self.agree(*was, *now, is_last, depth))
            }
            (Type::Union(_), _) | (_, Type::Union(_)) | (Type::Int | Type::Float, Type::Double) => misread(),
            _ if new_model.reader_of(old_model, old, new).is_err() => misread(),
            (Type::Array(was), Type::Array(now)) | (Type::Map(was), Type::Map(now)) => {
                self.agree(*was, *now, false, depth).map_err(|it| it.in_item(""))
            }
            (Type::Enum(_, was), Type::Enum(_, now)) => match was.iter().zip(now).find(|(was, now)| was != now) {
                Some((was, now)) => refuse(format!("the symbol {was} would be taken for {now}")),
                None if was.len() > now.len() => misread(),
                None => Ok(()),
            },
            (Type::Record(_, was), Type::Record(_, now)) => self.fields(was, now, is_last, depth),
            _ => Ok(()),
        }
    }

    fn fields(&mut self, old: &Record, new: &Record, is_last: bool, depth: usize) -> Checked<()> {
        let count = old.fields.len().max(new.fields.len());
        for (place, (was, now)) in old.fields.iter().zip(&new.fields).enumerate() {
            let agreed = match new.successor(was) {
                Some(it) if it.names.name == now.names.name => {
                    self.agree(was.of, now.of, is_last && place + 1 == count, depth)
                }
                _ => refuse(format!("it has the place that {} had", was.names.name)),
            };
            agreed.map_err(|it| it.in_field(&now.names.name))?;
        }
        match (old.fields.get(new.fields.len()), new.fields.get(old.fields.len())) {
            (Some(gone), _) => {
                Err(Violation::new("its bytes would be taken for what follows it").in_field(&gone.names.name))
            }
            (_, Some(added)) => {
                Err(Violation::new("it would take the bytes that follow it").in_field(&added.names.name))
            }
            (None, None) => Ok(()),
        }
    }

    /// Whether one type's bytes are cut up as the other's are, and then go on. No bytes are then a value of both.
    fn differ_in_length(&mut self, old: TypeId, new: TypeId, depth: usize) -> Checked<bool> {
        let (was, now) = self.parts(old, new, depth)?;
        Ok(was.len() != now.len() && self.are_cut_alike(&was, &now, &mut HashSet::new(), depth)?)
    }

    /// Whether each pair of parts ends at the same byte, wherever both can be read.
    fn are_cut_alike(
        &mut self,
        old: &[TypeId],
        new: &[TypeId],
        seen: &mut HashSet<(TypeId, TypeId)>,
        depth: usize,
    ) -> Checked<bool> {
        for (old, new) in old.iter().zip(new) {
            let inner = match (&self.old.types[*old], &self.new.types[*new]) {
                _ if !seen.insert((*old, *new)) => continue,
                (Type::Int | Type::Long | Type::Enum(..), Type::Int | Type::Long | Type::Enum(..))
                | (Type::String | Type::Bytes, Type::String | Type::Bytes)
                | (Type::Boolean, Type::Boolean)
                | (Type::Float, Type::Float)
                | (Type::Double, Type::Double) => continue,
                (Type::Fixed(_, was), Type::Fixed(_, now)) if was == now => continue,
                (Type::Array(was), Type::Array(now)) | (Type::Map(was), Type::Map(now)) => vec![(*was, *now)],
                (Type::Union(was), Type::Union(now)) => was.iter().copied().zip(now.iter().copied()).collect(),
                _ => return Ok(false),
            };
            for (old, new) in inner {
                let (was, now) = self.parts(old, new, depth)?;
                if was.len() != now.len() || !self.are_cut_alike(&was, &now, seen, depth + 1)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn parts(&mut self, old: TypeId, new: TypeId, depth: usize) -> Checked<(Vec<TypeId>, Vec<TypeId>)> {
        let (mut was, mut now) = (Vec::new(), Vec::new());
        self.old.flatten(old, &mut was, &mut self.allowance, depth)?;
        self.new.flatten(new, &mut now, &mut self.allowance, depth)?;
        Ok((was, now))
    }
}
