//! The types that are stored, or sent between nodes, as a whole MessagePack value. Every other type is a part of these.

use std::{
    any::{TypeId, type_name},
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use flotilla_base::{GroupName, LogId, NodeId, Offset, Result};
use flotilla_groups::{
    GroupDescription, GroupSummary, MemberId, Progress,
    classic::{Joined, Synced},
    consumer::Assignment,
    format::{Entry, Members, OffsetStore},
    requests::StableOffsets,
    share::Acquired,
};
use flotilla_memory::Memory;
use flotilla_metadata::{Command, LaggingGroup, Metadata, data_model::Spans, nodes::Survivor};
use flotilla_partition::{
    Appended, Extent, Fetched, Located, OpenTransaction, PartitionState, TransactionKey,
    checkpoints::{self, OutputSequence},
};
use flotilla_processors::Standing;
use flotilla_replication::rpc::{self, Call, Registry, Variant};
use flotilla_transactions::{Description, format::Fate};
use serde::Deserialize;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Reencode, Root, messagepack, sampler};
use crate::{Authenticator, Broker, Concern, Config, LoginLink, Refusal, Report, ScrubReport, StorageFigures};

macro_rules! roots {
    ($($name:literal => $root:ty,)*) => {
        /// Every answer to a call is a `Result`, which is pinned once.
        pub fn all() -> Vec<Root> {
            vec![$(messagepack::root::<$root>($name),)* messagepack::root::<Result<()>>("answer"), calls()]
        }

        /// The names of the types that calls are answered with, and that have no row below.
        pub fn unlisted_answers() -> Vec<String> {
            let listed = [$(TypeId::of::<$root>(),)*];
            CALLS.answers.iter().filter(|(id, _)| !listed.contains(id)).map(|(_, name)| name.to_string()).collect()
        }
    };
}

// The pin files know a root by the name on the left, so that name stays when the type is renamed or moved.
roots! {
    "controller.state" => Arc<Metadata>,
    "controller.entry" => Command,
    "partition.state" => PartitionState,
    "partition.entry.flow.order" => checkpoints::Order,
    "coordinator.state" => OffsetStore,
    "coordinator.entry" => Entry,
    "coordinator.members" => Members,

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
    "answer.mark" => Option<OutputSequence>,
    "answer.model-spans" => (Spans, Offset),
    "answer.laggards" => Vec<LaggingGroup>,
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
    "answer.group.positions" => BTreeMap<LogId, Progress>,
    "answer.group.lease" => Acquired,
    "answer.group.stable-offsets" => StableOffsets,
    "answer.open-transactions" => Vec<OpenTransaction>,
    "answer.transaction" => flotilla_transactions::format::Standing,
    "answer.transaction.describe" => Description,
    "answer.transaction.list" => Vec<Description>,
    "answer.transaction.inquire" => Vec<Fate>,
    "answer.transaction.find-commits" => Vec<(LogId, Vec<TransactionKey>)>,
    "answer.group.describe" => GroupDescription,
}

/// What is known of the calls that a node serves.
#[derive(Default)]
struct Calls {
    samples: Vec<Vec<u8>>,
    reencoders: Vec<Reencode>,
    answers: Vec<(TypeId, &'static str)>,
}

impl Registry for Calls {
    fn add<C: Call>(&mut self, _: &Arc<C::Part>) {
        let samples =
            sampler::samples("call", |sampler| Ok(rpc::encode_call(Variant::<C>::deserialize(sampler)?.0).into()));
        self.samples.extend(samples);
        self.reencoders
            .push(|bytes| Ok(rpc::encode_call(rpc::decode_call::<C>(bytes).map_err(|cause| cause.0)?).into()));
        self.answers.push((TypeId::of::<C::Answer>(), type_name::<C::Answer>()));
    }
}

/// They are taken from a real node, so that none can be served without being pinned.
static CALLS: LazyLock<Calls> = LazyLock::new(|| {
    let (folder, mut calls) = (TempDir::new().unwrap(), Calls::default());
    let config = Config {
        node: NodeId(1),
        listeners: Vec::new(),
        peers: BTreeMap::new(),
        peer_listener: None,
        move_rate: 1,
        rack: None,
        tls: None,
        memory: Memory::new(1 << 20, 1 << 20),
        console_url: None,
    };
    Runtime::new().unwrap().block_on(async {
        let claimed = Broker::claim(folder.path(), Default::default()).unwrap();
        let broker = Broker::start(claimed, config, &Authenticator::default()).await.unwrap();
        broker.parts.list_calls(&mut calls);
        broker.stop().await;
    });
    calls
});

/// On the wire, all calls are the variants of one enum.
fn calls() -> Root {
    let reencode = |bytes: &[u8]| {
        let mut attempts = CALLS.reencoders.iter().map(|reencode| reencode(bytes));
        attempts.find(Result::is_ok).unwrap_or_else(|| Err(format!("no call reads {}", bytes.escape_ascii())))
    };
    Root { name: "call", samples: CALLS.samples.clone(), reencode, facts: messagepack::facts }
}
