//! Whether a model may follow a topic's earlier versions. A list of versions here is oldest first.

use std::sync::Arc;

use crate::{
    Compiled, Schema,
    violation::{Checked, Violation, refuse},
};

/// Why a model cannot follow an earlier version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Conflict {
    /// It cannot read a stored value of that version with the same meaning.
    Stored(Violation),
    /// It could take the bytes of a producer that still runs on that version for another value.
    Produced(Violation),
    /// It adds JSON properties to objects that allowed others, and is otherwise safe. So it can follow that version if it
    /// accepts the values of it that are in fact stored.
    Unproven(Violation),
}

impl Schema {
    /// Fails unless this model can read every value of the version before it, with the same meaning.
    pub fn check_reads(&self, earlier: &Self) -> Checked<()> {
        self.check_reads_across(earlier, &[])
    }

    /// The kept versions that this model cannot follow, each by its place in the list, newest first.
    ///
    /// A version that the last one cannot follow either is passed over. That break has been forced already, or checked
    /// against the stored values, and would otherwise come up again with every later change.
    pub fn conflicts(&self, kept: &[Arc<Self>]) -> Vec<(usize, Conflict)> {
        let Some((last, before)) = kept.split_last() else { return Vec::new() };
        let conflict_at = |place: usize| {
            let conflict = self.check_follows(&kept[place], &kept[place + 1..]).err()?;
            let is_forced = place < before.len() && last.check_follows(&kept[place], &before[place + 1..]).is_err();
            (!is_forced).then_some((place, conflict))
        };
        (0..kept.len()).rev().filter_map(conflict_at).collect()
    }

    /// Whether the values of the first of these versions may be shown in this model's shape. The others are those that
    /// came between the two, since a forced change among them may have given a field another meaning.
    pub fn reads_since(&self, versions: &[Arc<Self>]) -> bool {
        (0..versions.len()).all(|place| self.check_reads_across(&versions[place], &versions[place + 1..]).is_ok())
    }

    fn check_follows(&self, earlier: &Self, between: &[Arc<Self>]) -> Result<(), Conflict> {
        self.check_reads_across(earlier, between).map_err(|why| match (&self.0, &earlier.0) {
            (Compiled::Json(new), Compiled::Json(old)) => match new.check_reads_apart_from_additions(old) {
                Ok(()) => Conflict::Unproven(why),
                Err(other) => Conflict::Stored(other),
            },
            _ => Conflict::Stored(why),
        })?;
        match (&self.0, &earlier.0) {
            (Compiled::Avro(new), Compiled::Avro(old)) => {
                if let Some(Compiled::Avro(last)) = between.last().map(|it| &it.0) {
                    new.check_keeps_defaults(old, last).map_err(Conflict::Stored)?;
                }
                new.check_bytes_of(old).map_err(Conflict::Produced)
            }
            // JSON and Protobuf say in each value which field is which.
            _ => Ok(()),
        }
    }

    fn check_reads_across(&self, earlier: &Self, between: &[Arc<Self>]) -> Checked<()> {
        match (&self.0, &earlier.0) {
            (Compiled::Json(new), Compiled::Json(old)) => new.check_reads(old),
            (Compiled::Avro(new), Compiled::Avro(old)) => new.check_reads(old),
            (Compiled::Protobuf(new), Compiled::Protobuf(old)) => {
                let between = between.iter().map(|it| match &it.0 {
                    Compiled::Protobuf(model) => Some(model),
                    _ => None,
                });
                new.check_reads(old, between)
            }
            _ => refuse("it is another type of schema"),
        }
    }
}
