//! Whether a message reads what an earlier one wrote, with the same meaning. Fields go by number.

use std::{collections::HashSet, mem::discriminant, ptr};

use prost_reflect::{EnumDescriptor, Kind, Value};

use super::{
    Model,
    layout::{Count, Field, Layout, Message},
    scalar,
};
use crate::violation::{Allowance, Checked, Violation, refuse};

/// A message as each of the versions between the old and the new has it. A version may lack it.
type Between<'a> = [Option<(&'a Layout, &'a Message)>];

impl Model {
    /// A version in `between` is `None` if it is not Protobuf.
    pub fn check_reads<'a>(&self, earlier: &Self, between: impl Iterator<Item = Option<&'a Self>>) -> Checked<()> {
        let between = Vec::from_iter(between.map(|it| it.map(|it| &it.layout)));
        Comparison::new(earlier, self, true).models(&between)
    }

    pub fn takes_bytes_of(&self, writer: &Self) -> bool {
        Comparison::new(writer, self, false).models(&[]).is_ok()
    }
}

impl Field {
    /// Fails unless this field's type holds each value of an earlier one's. It does not look inside enums and messages.
    pub fn check_holds(&self, old: &Self) -> Checked<()> {
        let is_same = match (&old.kind, &self.kind) {
            (Kind::Int32 | Kind::Uint32, Kind::Int64) | (Kind::Uint32, Kind::Uint64) | (Kind::Sint32, Kind::Sint64) => {
                true
            }
            // Google's types mean more than their fields say: a Timestamp has the fields of a Duration.
            (Kind::Message(old), Kind::Message(new)) => {
                old.full_name() == new.full_name() || ![old, new].iter().any(|it| it.full_name().starts_with("google."))
            }
            (old, new) => discriminant(old) == discriminant(new) && scalar::is_null(old) == scalar::is_null(new),
        };
        match (old.count, self.count) {
            _ if !is_same => {
                refuse(format!("{} cannot be read as {}", scalar::name(&old.kind), scalar::name(&self.kind)))
            }
            (Count::Implicit, Count::Optional) => refuse("it has gained presence, so a zero would read as not set"),
            (Count::Optional, Count::Implicit) => refuse("it has lost presence, so not set would read as zero"),
            (old, new) if discriminant(&old) == discriminant(&new) => Ok(()),
            _ => refuse("it has changed between a single value, a list and a map"),
        }
    }
}

struct Comparison<'a> {
    old: &'a Layout,
    new: &'a Layout,
    /// Whether the two are versions of one model. Between two models, a field of another name is another field.
    are_versions: bool,
    /// The pairs of messages that have been met, with how many of the versions between had them there.
    seen: HashSet<(*const Message, *const Message, usize)>,
    allowance: Allowance,
}

impl<'a> Comparison<'a> {
    fn new(old: &'a Model, new: &'a Model, are_versions: bool) -> Self {
        Self { old: &old.layout, new: &new.layout, are_versions, seen: HashSet::new(), allowance: Allowance::full() }
    }

    fn models(&mut self, between: &[Option<&Layout>]) -> Checked<()> {
        let (old, new) = (self.old, self.new);
        self.message(
            old.root(),
            new.root(),
            &Vec::from_iter(between.iter().map(|it| it.map(|it| (it, it.root())))),
            0,
        )?;
        // An Any can hold each message of the file, by its name.
        for was in old.messages.iter().filter(|_| old.holds_any() && new.holds_any()) {
            let name = was.descriptor.full_name();
            let Some(now) = new.named(name) else { continue };
            let between = Vec::from_iter(between.iter().map(|it| it.and_then(|it| Some((it, it.named(name)?)))));
            self.message(was, now, &between, 0).map_err(|it| it.in_field(name))?;
        }
        Ok(())
    }

    fn message(&mut self, old: &Message, new: &Message, between: &Between<'_>, depth: usize) -> Checked<()> {
        if !self.seen.insert((ptr::from_ref(old), ptr::from_ref(new), between.iter().flatten().count())) {
            return Ok(());
        }
        self.allowance.compare(1 + old.fields.len() + new.fields.len(), depth)?;
        let (old_name, new_name) = (old.descriptor.full_name(), new.descriptor.full_name());
        let is_namesake = old.descriptor.name() == new.descriptor.name();
        let is_other = old_name != new_name && self.old.named(new_name).is_some() && !new.descriptor.is_map_entry();
        let lacks_fields = || old.fields.iter().any(|it| new.numbered(it.number).is_none());
        if is_other || (!is_namesake && !self.are_versions && lacks_fields()) {
            return refuse(format!("{old_name} cannot be read as {new_name}"));
        }
        for field in &new.fields {
            // A number that has been out of use has not been renamed: it has been given to another field.
            let was_kept = || between.iter().all(|it| it.is_some_and(|(_, it)| it.numbered(field.number).is_some()));
            let checked = match (old.numbered(field.number), old.named(&field.name)) {
                (_, Some(named)) if named.number != field.number => {
                    refuse(format!("its number was {}, and is now {}", named.number, field.number))
                }
                (Some(was), None) if !(self.are_versions && is_namesake && was_kept()) => {
                    refuse(format!("its number {} belongs to the field {}", was.number, was.name))
                }
                (was, _) if field.is_required && !was.is_some_and(|it| it.is_required) => {
                    refuse("it is newly required")
                }
                (Some(was), _) => self.field(was, field, between, depth),
                (None, _) if old.descriptor.reserved_ranges().any(|it| it.contains(&field.number)) => {
                    refuse(format!("its number {} is reserved", field.number))
                }
                (None, _) => Ok(()),
            };
            checked.map_err(|it| it.in_field(&field.name))?;
        }
        for oneof in new.descriptor.oneofs() {
            let homes = Vec::from_iter(oneof.fields().filter_map(|it| Some(old.numbered(it.number())?.oneof)));
            if homes.windows(2).any(|pair| pair[0].is_none() || pair[0] != pair[1]) {
                return Err(Violation::new("it joins fields that could be set together").in_field(oneof.name()));
            }
        }
        Ok(())
    }

    fn field(&mut self, old: &Field, new: &Field, between: &Between<'_>, depth: usize) -> Checked<()> {
        new.check_holds(old)?;
        if let (Kind::Enum(old), Kind::Enum(new)) = (&old.kind, &new.kind) {
            check_enum(old, new)?;
        }
        if old.default.as_ref().zip(new.default.as_ref()).is_some_and(|(old, new)| spelled(old) != spelled(new)) {
            return refuse("its default has changed, and with it each value that does not send it");
        }
        let (old_layout, new_layout) = (self.old, self.new);
        let Some((was, now)) = old_layout.held_by(old).zip(new_layout.held_by(new)) else { return Ok(()) };
        let inner = between.iter().map(|it| {
            let (layout, message) = (*it)?;
            Some((layout, layout.held_by(message.numbered(new.number)?)?))
        });
        self.message(was, now, &Vec::from_iter(inner), depth + 1)
    }
}

/// A value is shown by its name, so each name must keep its number.
fn check_enum(old: &EnumDescriptor, new: &EnumDescriptor) -> Checked<()> {
    old.values().try_for_each(|was| match (new.get_value_by_name(was.name()), new.get_value(was.number())) {
        (Some(now), _) if now.number() == was.number() => Ok(()),
        (_, Some(now)) => refuse(format!("the value {} would be read as {}", was.name(), now.name())),
        (_, None) => refuse(format!("the value {} is gone", was.name())),
    })
}

/// A default as text, which is the same for an integer that has been widened, and for two NaNs.
fn spelled(default: &Value) -> String {
    match default {
        Value::I32(it) => it.to_string(),
        Value::I64(it) => it.to_string(),
        Value::U32(it) => it.to_string(),
        Value::U64(it) => it.to_string(),
        other => format!("{other:?}"),
    }
}
