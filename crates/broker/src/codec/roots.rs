//! The types that are stored, or sent between nodes, as a whole MessagePack value. Every other type is a part of these.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{GroupName, LogId, Offset, Result};
use flotilla_metadata::{Command, Laggard, Metadata, data_model::Spans, nodes::Survivor};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Appended, Concern, Extent, Fetched, Located, LoginLink, Refusal, Report, ScrubReport, StorageFigures,
    calls::Call,
    groups::{
        self, GroupDescription, GroupSummary, Leased, Ledger, MemberId, Members,
        assigned::Assignment,
        classic::{Joined, Synced},
    },
    partition::PartitionState,
    processing::{self, Mark, Standing},
};

/// A type whose encoding the tests pin. Only the table below implements it.
#[diagnostic::on_unimplemented(
    message = "the encoding of `{Self}` is not pinned",
    note = "add it to the table in codec/roots.rs, and run `UPDATE_PINS=1 scripts/test pins`"
)]
pub trait Pinned: Serialize + DeserializeOwned + sealed::Listed {}

mod sealed {
    pub trait Listed {}
}

/// Every answer to a call is a `Result`.
impl<T: Pinned> Pinned for Result<T> {}
impl<T: Pinned> sealed::Listed for Result<T> {}

macro_rules! roots {
    ($($name:literal => $root:ty,)*) => {
        $(
            impl Pinned for $root {}
            impl sealed::Listed for $root {}
        )*

        #[cfg(test)]
        pub fn all() -> Vec<super::pins::Root> {
            use super::pins::messagepack::root;
            vec![$(root::<$root>($name),)* root::<Result<()>>("answer")]
        }
    };
}

// The pin files know a root by the name on the left, so that name stays when the type is renamed or moved.
roots! {
    "controller.state" => Arc<Metadata>,
    "controller.entry" => Command,
    "partition.state" => PartitionState,
    "partition.entry.flow.order" => processing::Order,
    "coordinator.state" => Ledger,
    "coordinator.entry" => groups::Entry,
    "coordinator.members" => Members,

    "call" => Call,
    "answer.nothing" => (),
    "answer.number" => u64,
    "answer.offset" => Offset,
    "answer.survey" => BTreeMap<LogId, Survivor>,
    "answer.survey-controller" => (Survivor, u32),
    "answer.login-link" => Option<LoginLink>,
    "answer.awaiting-restart" => Vec<String>,
    "answer.scrub" => Option<ScrubReport>,
    "answer.append" => Appended,
    "answer.fetch" => Fetched,
    "answer.await-records" => Extent,
    "answer.locate" => Located,
    "answer.standing" => Standing,
    "answer.mark" => Option<Mark>,
    "answer.model-spans" => (Spans, Offset),
    "answer.laggards" => Vec<Laggard>,
    "answer.list-groups" => Vec<GroupSummary>,

    "answer.observe.extents" => Vec<(LogId, Extent)>,
    "answer.observe.lags" => Vec<(GroupName, u64)>,
    "answer.observe.lag-history" => Vec<(i64, u64)>,
    "answer.observe.report" => Report,
    "answer.observe.concerns" => Vec<Concern>,
    "answer.observe.refusals" => Vec<Refusal>,
    "answer.observe.storage" => StorageFigures,

    "answer.group.mint-member-id" => MemberId,
    "answer.group.join" => Joined,
    "answer.group.sync" => Synced,
    "answer.group.heartbeat" => Assignment,
    "answer.group.commit" => Vec<Result<()>>,
    "answer.group.positions" => BTreeMap<LogId, groups::Progress>,
    "answer.group.lease" => Leased,
    "answer.group.describe" => GroupDescription,
}
