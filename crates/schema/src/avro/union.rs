//! Unions in JSON. A value stands bare where that tells its branch, and otherwise names it under `@type`: among a
//! record's fields, or beside a `@value`.

use std::mem;

use serde_json::{Map, Value};

use super::{BRANCHES_PER_ITEM, BYTES_PER_ITEM, Model, Record, Type, TypeId, short, writer::Writer};
use crate::{
    Extras, TYPE_KEY, VALUE_KEY, number,
    violation::{Allowance, Checked, Violation, refuse, sketch},
};

/// A branch that takes some JSON, with the bytes that the union then has.
struct Fit {
    branch: TypeId,
    bytes: Vec<u8>,
}

impl Writer<'_> {
    pub fn union(&mut self, branches: &[TypeId], json: &Value, depth: usize) -> Checked<()> {
        let model = self.model;
        self.allowance.take(branches.len() / BRANCHES_PER_ITEM)?;
        if let Some(index) = model.labelled_branch(branches, json).filter(|_| !self.in_default) {
            let inner = json.get(VALUE_KEY).filter(|_| json.as_object().is_some_and(|it| it.len() == 2));
            return self.branch(branches, index, inner.unwrap_or(json), depth);
        }
        let fits = match self.best_fits(branches, json, depth) {
            Ok(fits) => fits,
            Err(why) => {
                let (index, inner) = model.wrapped_branch(branches, json).filter(|_| !self.in_default).ok_or(why)?;
                return self.branch(branches, index, inner, depth);
            }
        };
        if let [first, second, ..] = &fits[..] {
            let [first, second] = [first, second].map(|it| model.types[it.branch].name());
            return refuse(format!(
                r#"{} fits both {first} and {second}: write {{"{TYPE_KEY}": "{first}", "{VALUE_KEY}": ...}} to choose"#,
                sketch(json)
            ));
        }
        self.out.extend(fits.into_iter().flat_map(|it| it.bytes));
        Ok(())
    }

    fn branch(&mut self, branches: &[TypeId], index: usize, json: &Value, depth: usize) -> Checked<()> {
        self.long(index as i64);
        self.write(branches[index], json, depth)
    }

    /// The branches that take the JSON and differ in what they make of it. There is at least one.
    fn best_fits(&mut self, branches: &[TypeId], json: &Value, depth: usize) -> Checked<Vec<Fit>> {
        let model = self.model;
        let is_null = |branch: &TypeId| matches!(model.types[*branch], Type::Null);
        // The one branch of an optional value is tried whatever the JSON is, since it can say best what is wrong.
        let is_optional = !json.is_null() && branches.len() == 2 && branches.iter().any(is_null);
        let (mut fits, mut fault) = (Vec::new(), None);
        for (index, branch) in branches.iter().enumerate() {
            if !(model.suits(*branch, json) || (is_optional && !is_null(branch))) {
                continue;
            }
            let outer = mem::take(&mut self.out);
            let written = self.branch(branches, index, json, depth);
            let fit = Fit { branch: *branch, bytes: mem::replace(&mut self.out, outer) };
            match written {
                Ok(()) if self.in_default => return Ok(vec![fit]),
                Ok(()) => fits.push(fit),
                Err(why) if self.allowance.is_spent() => return Err(why),
                Err(why) => fault = Some(why),
            }
        }
        if fits.is_empty() {
            return Err(
                fault.unwrap_or_else(|| Violation::new(format!("{} fits no branch of the union", sketch(json))))
            );
        }
        // A string is exactly a string. It stands for bytes or for NaN only where there is no other place for it.
        let is_text = |fit: &Fit| matches!(model.types[fit.branch], Type::String | Type::Enum(..));
        if fits.iter().any(is_text) {
            fits.retain(is_text);
        }
        // Plain numbers all mean the same, so one of them stands for the rest.
        let closest = fits.iter().filter_map(|it| Some((model.number_rank(it.branch, json)?, it.branch))).min();
        fits.retain(|it| !model.is_plain_number(it.branch) || closest.is_some_and(|(_, branch)| branch == it.branch));
        Ok(fits)
    }
}

impl Model {
    /// The JSON of a union's value, which names its branch if encoding it would otherwise not find that branch.
    pub(super) fn label(
        &self,
        (branches, branch): (&[TypeId], TypeId),
        mut json: Value,
        extras: Extras,
        allowance: &mut Allowance,
    ) -> Checked<Value> {
        allowance.take(branches.len() / BRANCHES_PER_ITEM)?;
        let has_rival = branches.iter().any(|it| *it != branch && self.suits(*it, &json));
        if !has_rival && self.labelled_branch(branches, &json).is_none() {
            return Ok(json);
        }
        let name = self.types[branch].name();
        if !json.is_object() {
            // Trying a few branches is not counted, so that each value that passes the check can be read.
            let mut uncounted = Allowance::full();
            let trial = if branches.len() <= BRANCHES_PER_ITEM { &mut uncounted } else { &mut *allowance };
            let mut writer = Writer { model: self, out: Vec::new(), allowance: trial, in_default: false };
            let is_same = |other| other == branch || (self.is_plain_number(other) && self.is_plain_number(branch));
            match (&writer.best_fits(branches, &json, 0).unwrap_or_default()[..], extras) {
                ([fit], _) if is_same(fit.branch) => return Ok(json),
                // Encoding refuses the bare value, so it cannot turn into another.
                ([_, _, ..], Extras::Drop) => return Ok(json),
                ([_, _, ..], Extras::Refuse) => {
                    return refuse(format!("plain JSON does not show that {} is of type {name}", sketch(&json)));
                }
                _ => {}
            }
        }
        allowance.take(1 + name.len() / BYTES_PER_ITEM)?;
        if !matches!(self.types[branch], Type::Record(..)) {
            json = Value::from_iter([(VALUE_KEY, json)]);
        }
        json[TYPE_KEY] = name.into();
        Ok(json)
    }

    /// Whether a branch may take the JSON, as far as a glance can tell.
    fn suits(&self, branch: TypeId, json: &Value) -> bool {
        match (&self.types[branch], json) {
            (Type::Record(_, record), Value::Object(given)) => record.has_keys_of(given),
            (Type::Null, Value::Null) | (Type::Map(_), Value::Object(_)) | (Type::Array(_), Value::Array(_)) => true,
            (Type::Null | Type::Record(..) | Type::Map(_) | Type::Array(_), _) => false,
            (_, json) => json.is_string() || json.is_number() || json.is_boolean(),
        }
    }

    /// The index of the branch that an object names under `@type`.
    fn labelled_branch(&self, branches: &[TypeId], json: &Value) -> Option<usize> {
        self.branch_named(branches, json.get(TYPE_KEY)?.as_str()?)
    }

    /// The branch and value of Avro's own JSON form, such as `{"double": 1.5}`. That form does not write bytes in
    /// base64, so it is not taken for them.
    fn wrapped_branch<'a>(&self, branches: &[TypeId], json: &'a Value) -> Option<(usize, &'a Value)> {
        let (name, inner) = json.as_object().filter(|it| it.len() == 1)?.iter().next()?;
        let index = self.branch_named(branches, name)?;
        (!matches!(self.types[branches[index]], Type::Bytes | Type::Fixed(..))).then_some((index, inner))
    }

    /// A name without its namespace will do, if only one branch has it.
    fn branch_named(&self, branches: &[TypeId], name: &str) -> Option<usize> {
        let names = || branches.iter().map(|it| self.types[*it].name());
        let mut namesakes = names().enumerate().filter(|(_, full)| short(full) == name).map(|(index, _)| index);
        names().position(|full| full == name).or_else(|| namesakes.next().filter(|_| namesakes.next().is_none()))
    }

    fn is_plain_number(&self, id: TypeId) -> bool {
        matches!(self.types[id], Type::Int | Type::Long | Type::Float | Type::Double) && !self.logical.contains_key(&id)
    }

    /// Which of the plain numbers that hold the JSON is taken: the lowest. 2 is an integer and 2.0 is not, and 0.1 is
    /// closer to a double than to a float.
    fn number_rank(&self, id: TypeId, json: &Value) -> Option<u8> {
        let text = number::real_text(json).filter(|_| self.is_plain_number(id))?;
        let as_fraction = if json.is_i64() && text != "-0" { 0 } else { 5 };
        let is_float = || text.parse::<f64>().is_ok_and(|it| f64::from(it as f32) == it || it.is_nan());
        Some(match self.types[id] {
            Type::Int => as_fraction,
            Type::Long => as_fraction + 1,
            Type::Float if is_float() => 2,
            Type::Double => 3,
            _ => 4,
        })
    }
}

impl Record {
    /// Whether every key is a field, and every field that has no default is a key.
    fn has_keys_of(&self, given: &Map<String, Value>) -> bool {
        let required = given.keys().map(|key| self.field(key).map(|it| usize::from(it.default.is_none())));
        required.sum::<Option<usize>>() == Some(self.required)
    }
}
