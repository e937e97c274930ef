//! What brokers ask of each other. The node that a client called has checked the request; its peer only carries it out.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{ErrorKind, GroupName, LogId, NodeId, Offset, Result, TopicId};
use flotilla_metadata::{Command, access::Principal, processor::ProcessorId};
use flotilla_replication::CallHandler;
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use serde::{Deserialize, Serialize};

use crate::{
    Broker, Fetched, Hold, Visitor,
    codec::{self, Pinned},
    groups::{Request, Survey},
    memory::{self, Reader},
    partition::{Latch, Position, Prepared, Retention},
    telemetry::Question,
};

/// How long a read for a peer waits for memory. The peer holds room of its own meanwhile, and its client may be gone.
const PEER_READ_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// A node that cannot see the controller's leader asks a peer to pass the command on.
    Command {
        command: Command,
        relay: bool,
    },
    /// How many entries the controller has acknowledged.
    ReadIndex,
    AwaitReconciled {
        entries: u64,
    },
    /// What the node's replicas of these logs hold, once it has acted on this many of the controller's entries.
    Survey {
        entries: u64,
        logs: Vec<LogId>,
    },
    SurveyController,
    Observe(Question),
    /// A link to the node's console, if it has one.
    LoginLink(Principal, Visitor),
    /// Which of the topic's settings the node takes only when it starts again. Only a topic in format 1 has any.
    AwaitingRestart {
        topic: TopicId,
    },
    /// How the node's latest scrub stands, after it has begun one if `start` is set. Release 0.1.0 does not know it.
    Scrub {
        start: bool,
    },
    Append {
        log: LogId,
        batch: Prepared,
    },
    Fetch {
        log: LogId,
        offset: Offset,
        max_bytes: usize,
        /// The largest first batch that the caller has memory for. Release 0.1.0 ignores it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        room: Option<usize>,
    },
    AwaitRecords {
        log: LogId,
        offset: Offset,
        max_wait: Duration,
    },
    Locate {
        log: LogId,
        position: Position,
    },
    Trim {
        log: LogId,
        before: Position,
    },
    /// Where the log would start under these limits. It needs feature level 2.
    RetentionCut {
        log: LogId,
        retention: Retention,
    },
    Latch {
        log: LogId,
        latch: Latch,
    },
    Standing {
        log: LogId,
        processor: ProcessorId,
    },
    Mark {
        log: LogId,
        processor: ProcessorId,
        source: LogId,
    },
    ModelSpans {
        log: LogId,
    },
    Laggards {
        log: LogId,
        survey: Survey,
    },
    Group {
        log: LogId,
        name: GroupName,
        request: Request,
    },
    ListGroups {
        log: LogId,
    },
}

impl Call {
    fn is_write(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Append { .. } | Self::Trim { .. })
    }
}

impl Broker {
    /// Sends a call, and returns what waits for its answer. A peer takes calls in the order in which they were sent.
    pub(crate) async fn send<T: Pinned>(
        &self,
        node: NodeId,
        call: Call,
    ) -> Result<impl Future<Output = Result<T>> + use<T>> {
        let lost = move |kind: ErrorKind, cause| kind.with(format!("node {node} did not answer: {cause}"));
        let unanswered = if call.is_write() { ErrorKind::OutcomeUnknown } else { ErrorKind::Unavailable };
        let answer = self.node.call(node, codec::encode(&call)).await;
        Ok(answer.map_err(|cause| lost(ErrorKind::Unavailable, cause))?.map(move |answer| {
            let answer = answer.map_err(|cause| lost(unanswered, cause))?;
            codec::decode(&answer)
                .map_err(|cause| ErrorKind::Internal.with(format!("node {node}'s answer: {cause}")))?
        }))
    }

    pub(crate) async fn call<T: Pinned>(&self, node: NodeId, call: Call) -> Result<T> {
        self.send(node, call).await?.await
    }

    /// Returns the encoded answer, which keeps its room until it has been sent.
    async fn fetch_for_peer(&self, log: LogId, offset: Offset, max_bytes: usize, max_batch_bytes: usize) -> Bytes {
        let reader =
            Reader { pool: &self.memory.forwarded, account: None, patience: PEER_READ_PATIENCE, max_batch_bytes };
        let fetch = |max_bytes, room| async move { self.replica(log)?.fetch_within(offset, max_bytes, room).await };
        match reader.fetch(max_bytes, fetch).await.and_then(|found| found.ok_or_else(memory::no_room)) {
            Ok((fetched, hold)) => Hold::keeping(&Arc::new(hold), codec::encode(&Result::Ok(fetched))),
            Err(error) => codec::encode(&Result::<Fetched>::Err(error)),
        }
    }
}

pub fn handler(broker: Weak<Broker>) -> CallHandler {
    Box::new(move |call| match (broker.upgrade(), codec::decode(&call)) {
        (Some(broker), Ok(call)) => answer(broker, call),
        (None, _) => reply(future::err::<(), _>(ErrorKind::Unavailable.with("the node is stopping"))),
        (_, Err(cause)) => reply(future::err::<(), _>(ErrorKind::Internal.with(format!("a forwarded call: {cause}")))),
    })
}

fn answer(broker: Arc<Broker>, call: Call) -> BoxFuture<'static, Bytes> {
    match call {
        Call::Command { command, relay: false } => reply(async move { broker.commit_here(&command).await }),
        Call::Command { command, relay: true } => reply(async move { broker.commit_once(command, false).await }),
        Call::ReadIndex => reply(async move { broker.read_index_here().await }),
        Call::AwaitReconciled { entries } => reply(async move { broker.await_reconciled(entries).await }),
        Call::Survey { entries, logs } => reply(async move { broker.survey_here(entries, logs).await }),
        Call::Observe(question) => async move { broker.observe(question).await }.boxed(),
        Call::LoginLink(principal, visitor) => reply(future::ok(broker.console.link_for(&principal, visitor))),
        Call::SurveyController => reply(async move { broker.survey_controller().await }),
        Call::AwaitingRestart { topic } => reply(future::ok(broker.storage.awaiting_restart(topic))),
        Call::Scrub { start } => reply(async move { broker.scrub_here(start).await }),
        Call::Append { log, batch } => {
            // Queued now, and not when the future is polled, which keeps a producer's batches in order.
            let queued = broker.replica(log).and_then(|replica| replica.append(batch, None));
            reply(async { queued?.await })
        }
        Call::Fetch { log, offset, max_bytes, room } => {
            async move { broker.fetch_for_peer(log, offset, max_bytes, room.unwrap_or(usize::MAX)).await }.boxed()
        }
        Call::AwaitRecords { log, offset, max_wait } => {
            reply(async move { broker.replica(log)?.await_records(offset, max_wait).await })
        }
        Call::Locate { log, position } => reply(async move { broker.replica(log)?.locate(position, &broker).await }),
        Call::RetentionCut { log, retention } => {
            reply(async move { broker.replica(log)?.retention_cut(retention).await })
        }
        Call::Latch { log, latch } => reply(async move { broker.replica(log)?.set_latch(latch).await }),
        Call::Standing { log, processor } => reply(future::ready(broker.standing(processor, log))),
        Call::Mark { log, processor, source } => {
            reply(async move { broker.replica(log)?.mark(processor, source).await })
        }
        Call::ModelSpans { log } => reply(async move { broker.replica(log)?.model_spans() }),
        Call::Laggards { log, survey } => {
            reply(async move { broker.coordinator(log)?.laggards(&broker, &survey).await })
        }
        Call::Group { log, name, request } => async move { broker.coordinate(log, &name, request).await }.boxed(),
        Call::ListGroups { log } => reply(async move { broker.coordinator(log)?.list(&broker) }),
        Call::Trim { log, before } => reply(async move { broker.replica(log)?.trim(before, &broker).await }),
    }
}

fn reply<T: Pinned>(answer: impl Future<Output = Result<T>> + Send + 'static) -> BoxFuture<'static, Bytes> {
    answer.map(|answer| codec::encode(&answer)).boxed()
}
