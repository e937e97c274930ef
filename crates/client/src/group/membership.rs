//! What a transaction needs of the stream whose records it processes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use flotilla_proto::v1::{Ack, Start, SubscribeRequest, Verdict, subscribe_request::Request};
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};

#[derive(Debug)]
pub struct Membership {
    pub topic: String,
    pub group: String,
    /// The stream's id in the group. The first assignment tells it.
    pub member: String,
    /// Weak, so that a transaction does not keep a consumer from leaving.
    requests: WeakUnboundedSender<SubscribeRequest>,
    is_rewound: AtomicBool,
}

impl Membership {
    pub(super) fn new(start: &Start, requests: &UnboundedSender<SubscribeRequest>) -> Self {
        let (topic, group) = (start.topic.clone(), start.group.clone());
        Self { topic, group, member: String::new(), requests: requests.downgrade(), is_rewound: AtomicBool::new(false) }
    }

    /// The group has passed the records up to this one, so the stream has room for more. It does no harm if this is lost.
    pub fn release(&self, partition: u32, offset: u64) {
        self.send(Some(Request::Ack(Ack { partition, offset, verdict: Verdict::Done.into() })));
    }

    /// Makes the consumer subscribe again, and so start from its group's positions. An empty request ends the stream, which
    /// wakes a consumer that is waiting on it.
    pub fn rewind(&self) {
        self.is_rewound.store(true, SeqCst);
        self.send(None);
    }

    pub(super) fn is_rewound(&self) -> bool {
        self.is_rewound.load(SeqCst)
    }

    fn send(&self, request: Option<Request>) {
        if let Some(requests) = self.requests.upgrade() {
            let _ = requests.send(SubscribeRequest { request });
        }
    }
}
