//! How much a coordinator may hold, and how much of that each tenant may.

use std::{collections::BTreeMap, fmt};

use flotilla_base::{
    ErrorKind, Result,
    limits::{MAX_COORDINATOR_IDS, MAX_COORDINATOR_PARTICIPANTS, MAX_COORDINATOR_TRANSACTIONS},
};
use flotilla_metadata::Metadata;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Ids,
    Transactions,
    Participants,
}

/// A number for each [`Limit`], in the order of [`Limit::ALL`].
pub type Load = [usize; 3];

impl Limit {
    pub const ALL: [Self; 3] = [Self::Ids, Self::Transactions, Self::Participants];

    /// The name that programs see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ids => "transactional_ids",
            Self::Transactions => "open_transactions",
            Self::Participants => "transaction_participants",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Ids => "transactional ids",
            Self::Transactions => "open transactions",
            Self::Participants => "partitions and groups in open transactions",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::Ids => "reuse ids, or wait until some have been idle for an hour",
            Self::Transactions | Self::Participants => "end some transactions",
        }
    }
}

/// How full one coordinator is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub limit: Limit,
    /// Whose share this is about. `None` for the whole coordinator.
    pub tenant: Option<String>,
    pub percent: u64,
}

/// A sentence that says what to do.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (percent, noun, remedy) = (self.percent, self.limit.noun(), self.limit.remedy());
        match &self.tenant {
            Some(tenant) => write!(f, "tenant {tenant} uses {percent}% of its share of a coordinator's {noun}")?,
            None => write!(f, "a coordinator's {noun} take {percent}% of its limit")?,
        }
        write!(f, ", and more than 100% are refused: {remedy}")
    }
}

/// The limits that hold for one request. They are in its entry, so that replicas of different releases agree.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Room {
    pub share: Load,
    pub whole: Load,
}

impl Room {
    const WHOLE: Load = [MAX_COORDINATOR_IDS, MAX_COORDINATOR_TRANSACTIONS, MAX_COORDINATOR_PARTICIPANTS];

    pub fn of(tenant: &str, metadata: &Metadata) -> Self {
        Self { share: Self::WHOLE.map(|limit| metadata.share_of(tenant, limit)), whole: Self::WHOLE }
    }
}

/// What each tenant holds in one coordinator.
#[derive(Debug, Default, PartialEq)]
pub struct Loads {
    by_tenant: BTreeMap<String, Load>,
    total: Load,
}

impl Loads {
    /// One of a tenant's ids has gone from one load to another.
    pub fn replace(&mut self, tenant: &str, before: Load, after: Load) {
        let moved = |load: Load| std::array::from_fn(|limit| load[limit] + after[limit] - before[limit]);
        self.total = moved(self.total);
        match moved(self.of(tenant)) {
            [0, 0, 0] => self.by_tenant.remove(tenant),
            load => self.by_tenant.insert(tenant.to_owned(), load),
        };
    }

    fn of(&self, tenant: &str) -> Load {
        self.by_tenant.get(tenant).copied().unwrap_or_default()
    }

    /// Refuses to let a tenant hold this much more. Even at a limit, what adds nothing to it goes on.
    ///
    /// The shares add up to more than the whole. So a tenant that holds next to nothing is let into a reserve, which keeps
    /// a few large ones from shutting it out.
    pub fn check(&self, tenant: &str, more: Load, Room { share, whole }: Room) -> Result<()> {
        for (index, limit) in Limit::ALL.into_iter().enumerate().filter(|(index, _)| more[*index] > 0) {
            let (held, total) = (self.of(tenant)[index] + more[index], self.total[index] + more[index]);
            let reserve = if held <= whole[index] / 100 { whole[index] / 8 } else { 0 };
            let (noun, remedy) = (limit.noun(), limit.remedy());
            if held > share[index] && share[index] < whole[index] {
                return Err(ErrorKind::Limit.with(format!(
                    "tenant {tenant} may have {} {noun} in one coordinator: {remedy}, or run `flotilla tenant alter \
                     {tenant} --share PERCENT`",
                    share[index]
                )));
            }
            if total > whole[index] + reserve {
                return Err(ErrorKind::Limit.with(format!("a coordinator may have {} {noun}: {remedy}", whole[index])));
            }
        }
        Ok(())
    }

    /// Of the whole coordinator, and of each tenant that may not use all of it.
    pub fn usage(&self, metadata: &Metadata) -> Vec<Usage> {
        let usage = |tenant: Option<&String>, load: Load, limits: Load| {
            let percent = |index: usize| (100 * load[index] / limits[index].max(1)) as u64;
            Limit::ALL.map(|limit| Usage { limit, tenant: tenant.cloned(), percent: percent(limit as usize) })
        };
        let shares = self.by_tenant.iter().map(|(tenant, load)| (tenant, *load, Room::of(tenant, metadata).share));
        let limited = shares.filter(|(_, _, share)| *share != Room::WHOLE);
        let tenants = limited.flat_map(|(tenant, load, share)| usage(Some(tenant), load, share));
        tenants.chain(usage(None, self.total, Room::WHOLE)).collect()
    }
}
