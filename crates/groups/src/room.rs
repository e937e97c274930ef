//! How much a coordinator may hold, and how much of that each tenant may.

use std::{collections::BTreeMap, fmt};

use flotilla_base::{ErrorKind, GroupName, Result, limits::MAX_COORDINATOR_BYTES};
use flotilla_metadata::Metadata;

/// From here on a person is told.
const CROWDED_PERCENT: u64 = 70;
/// A tenant that holds less than this is let into the reserve, so that a few large tenants cannot shut it out.
const LITTLE_BYTES: usize = MAX_COORDINATOR_BYTES / 100;
const RESERVE_BYTES: usize = MAX_COORDINATOR_BYTES / 8;

/// Each has a limit of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Offsets,
    Members,
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Offsets, Self::Members];

    pub fn name(self) -> &'static str {
        match self {
            Self::Offsets => "positions",
            Self::Members => "members",
        }
    }

    /// Members that are in may go on where newcomers are refused, so that a full coordinator does not break its groups.
    fn limit_for(self, applicant: Applicant, limit: usize) -> usize {
        match (applicant, self) {
            (Applicant::Newcomer, _) => limit,
            (Applicant::Member, Self::Offsets) => limit + limit / 8,
            (Applicant::Member, Self::Members) => 2 * limit,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Applicant {
    Newcomer,
    Member,
}

/// How full one table of one coordinator is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub table: Table,
    /// Whose share this is about. `None` for the whole table.
    pub tenant: Option<String>,
    pub percent: u64,
}

impl Usage {
    pub fn is_crowded(&self) -> bool {
        self.percent >= CROWDED_PERCENT
    }

    pub fn is_full(&self) -> bool {
        self.percent >= 100
    }
}

/// A sentence that says what to do.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, percent) = (self.table.name(), self.percent);
        match &self.tenant {
            Some(tenant) => write!(f, "tenant {tenant} uses {percent}% of its share of a group coordinator's {table}")?,
            None => write!(f, "a group coordinator's {table} take {percent}% of its limit")?,
        }
        let (refused, remedy) = match self.table {
            Table::Offsets => ("groups", "delete groups that are no longer used"),
            Table::Members => ("members", "stop consumers that are not needed"),
        };
        let when = if self.is_full() { "so" } else { "and at 100%" };
        write!(f, ", {when} new {refused} are refused: {remedy}")?;
        self.tenant.iter().try_for_each(|it| write!(f, ", or run `flotilla tenant alter {it} --share PERCENT`"))
    }
}

/// The bytes of memory that each tenant's groups take in one table.
#[derive(Debug, Default, PartialEq)]
pub struct Weights(BTreeMap<String, usize>);

impl Weights {
    pub fn add(&mut self, group: &GroupName, bytes: usize) {
        match self.0.get_mut(group.tenant()) {
            Some(held) => *held += bytes,
            None => self.0.extend((bytes > 0).then(|| (group.tenant().to_owned(), bytes))),
        }
    }

    pub fn subtract(&mut self, group: &GroupName, bytes: usize) {
        if let Some(held) = self.0.get_mut(group.tenant()) {
            *held -= bytes;
            if *held == 0 {
                self.0.remove(group.tenant());
            }
        }
    }

    pub fn of(&self, tenant: &str) -> usize {
        self.0.get(tenant).copied().unwrap_or(0)
    }

    /// What a tenant holds beyond its share is not counted against the others.
    fn total(&self, metadata: &Metadata) -> usize {
        self.0.iter().map(|(tenant, held)| share(metadata, tenant).min(*held)).sum()
    }

    /// Of the whole table, and of each tenant that may not use all of it.
    pub fn usage(&self, table: Table, metadata: &Metadata) -> Vec<Usage> {
        let shares = self.0.iter().map(|(tenant, held)| (tenant, *held, share(metadata, tenant)));
        let limited = shares.filter(|(_, _, share)| *share < MAX_COORDINATOR_BYTES);
        let tenants = limited.map(|(tenant, held, share)| usage(table, Some(tenant.as_str()), held, share));
        tenants.chain([usage(table, None, self.total(metadata), MAX_COORDINATOR_BYTES)]).collect()
    }

    pub fn check_room(&self, table: Table, tenant: &str, applicant: Applicant, metadata: &Metadata) -> Result<()> {
        let (held, share, total) = (self.of(tenant), share(metadata, tenant), self.total(metadata));
        let reserve = if held < LITTLE_BYTES { RESERVE_BYTES } else { 0 };
        let full = if held >= table.limit_for(applicant, share) {
            usage(table, (share < MAX_COORDINATOR_BYTES).then_some(tenant), held, share)
        } else if total >= table.limit_for(applicant, MAX_COORDINATOR_BYTES) + reserve {
            usage(table, None, total, MAX_COORDINATOR_BYTES)
        } else {
            return Ok(());
        };
        Err(ErrorKind::Limit.with(full.to_string()))
    }
}

fn share(metadata: &Metadata, tenant: &str) -> usize {
    metadata.share_of(tenant, MAX_COORDINATOR_BYTES)
}

fn usage(table: Table, tenant: Option<&str>, held: usize, limit: usize) -> Usage {
    Usage { table, tenant: tenant.map(Into::into), percent: 100 * held as u64 / limit.max(1) as u64 }
}

#[cfg(test)]
mod tests {
    use flotilla_base::{ClusterId, FeatureLevel, Home};

    use super::*;

    #[test]
    fn tenants_that_have_used_their_shares_leave_room_for_one_that_holds_little() {
        let mut metadata = Metadata::found(ClusterId(1), &[1.into()]);
        metadata.level = FeatureLevel::V2;
        let (mut weights, share) = (Weights::default(), share(&metadata, "a"));
        let group = |tenant: &str| GroupName::parse(&format!("{tenant}/x/y/g"), &Home::default()).unwrap();
        let has_room = |weights: &Weights, tenant: &str, who: Applicant| {
            weights.check_room(Table::Offsets, tenant, who, &metadata).is_ok()
        };

        weights.add(&group("a"), 10 * share);
        weights.add(&group("b"), share);
        assert!(!has_room(&weights, "a", Applicant::Member) && has_room(&weights, "c", Applicant::Newcomer));
        assert!(!has_room(&weights, "b", Applicant::Newcomer) && has_room(&weights, "b", Applicant::Member));

        ["c", "d"].iter().for_each(|tenant| weights.add(&group(tenant), share));
        assert!(has_room(&weights, "e", Applicant::Newcomer));
        weights.add(&group("e"), LITTLE_BYTES);
        assert!(!has_room(&weights, "e", Applicant::Newcomer));
    }
}
