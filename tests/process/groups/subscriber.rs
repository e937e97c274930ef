//! A `Subscribe` stream, and what has come down it.

use std::{collections::VecDeque, net::SocketAddr};

use flotilla_proto::v1::{
    Ack, Location, Start, SubscribeRequest, SubscribeResponse, Verdict, subscribe_request::Request,
    subscribe_response::Event,
};
use futures::{FutureExt, future::select_all};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinHandle,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use crate::harness::{Grpc, promptly, values};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Received {
    pub at: Location,
    /// The record's value.
    pub number: u64,
    pub attempt: u32,
}

#[derive(Debug)]
pub struct Subscriber {
    requests: Option<mpsc::UnboundedSender<SubscribeRequest>>,
    responses: Streaming<SubscribeResponse>,
    pub member: String,
    pub assignment: Vec<u32>,
    /// Not taken by the test yet.
    pub records: VecDeque<Received>,
    pub stored: Vec<Location>,
    pub refused: Vec<Location>,
    pub missed: u64,
}

impl Subscriber {
    pub async fn join(grpc: &Grpc, start: Start) -> Self {
        Self::open(grpc, Request::Start(start)).await.unwrap()
    }

    /// Returns with the first assignment.
    pub async fn open(grpc: &Grpc, first: Request) -> Result<Self, Status> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let mut responses = grpc.groups().subscribe(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        requests.send(SubscribeRequest { request: Some(first) }).unwrap();
        let first = promptly("the first message", responses.message()).await?.and_then(|message| message.event);
        let Some(Event::Assignment(assignment)) = first else { panic!("the first message is {first:?}") };
        let (records, stored, refused) = Default::default();
        let (requests, member, assignment) = (Some(requests), assignment.member, assignment.partitions);
        Ok(Self { requests, responses, member, assignment, records, stored, refused, missed: 0 })
    }

    /// Aborting the task closes the connection without a word, as the death of a process does.
    pub async fn join_mortal(node: SocketAddr, start: Start) -> (Self, JoinHandle<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let grpc = Grpc::to(listener.local_addr().unwrap());
        let relay = tokio::spawn(async move {
            let (mut near, _) = listener.accept().await.unwrap();
            copy_bidirectional(&mut near, &mut TcpStream::connect(node).await.unwrap()).await.ok();
        });
        (Self::join(&grpc, start).await, relay)
    }

    /// Takes in one message. Returns `false` at the end of the stream.
    pub async fn receive(&mut self) -> Result<bool, Status> {
        let Some(message) = promptly("a message", self.responses.message()).await? else { return Ok(false) };
        match message.event.unwrap() {
            Event::Assignment(assignment) => self.assignment = assignment.partitions,
            Event::Confirmation(confirmation) => {
                self.stored.extend(confirmation.stored);
                self.refused.extend(confirmation.refused);
            }
            Event::Records(delivery) => {
                self.missed += delivery.missed;
                for (record, value) in delivery.records.iter().zip(values(&delivery.records)) {
                    let at = Location { partition: delivery.partition, offset: record.offset };
                    self.records.push_back(Received { at, number: value.parse().unwrap(), attempt: delivery.attempt });
                }
            }
        }
        Ok(true)
    }

    /// Takes in what has arrived, without waiting.
    pub fn catch_up(&mut self) {
        while self.receive().now_or_never().is_some_and(Result::unwrap) {}
    }

    pub async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            assert!(self.receive().await.unwrap(), "the stream ended early");
        }
    }

    pub async fn take(&mut self, count: usize) -> Vec<Received> {
        self.until(|it| it.records.len() >= count).await;
        self.records.drain(..count).collect()
    }

    pub async fn next(&mut self) -> Received {
        self.take(1).await[0]
    }

    pub fn send(&self, request: Request) {
        // If the stream has failed, its reader finds out.
        self.requests.as_ref().unwrap().send(SubscribeRequest { request: Some(request) }).ok();
    }

    pub fn settle(&self, Location { partition, offset }: Location, verdict: Verdict) {
        self.send(Request::Ack(Ack { partition, offset, verdict: verdict.into() }));
    }

    /// Acknowledges a record, and waits for the answer. Returns whether it is stored.
    pub async fn commit(&mut self, record: Received) -> bool {
        self.settle(record.at, Verdict::Done);
        self.until(|it| it.stored.contains(&record.at) || it.refused.contains(&record.at)).await;
        self.stored.contains(&record.at)
    }

    /// Acknowledges whatever comes until the stream ends, and returns the numbers, sorted.
    pub async fn drain(&mut self) -> Vec<u64> {
        let mut numbers = Vec::new();
        while !self.records.is_empty() || self.receive().await.unwrap() {
            for record in std::mem::take(&mut self.records) {
                self.settle(record.at, Verdict::Done);
                numbers.push(record.number);
            }
        }
        numbers.sort_unstable();
        numbers
    }

    /// Waits for the stream to end.
    pub async fn end(&mut self) -> Result<(), Status> {
        while self.receive().await? {}
        Ok(())
    }

    pub async fn leave(&mut self) {
        self.requests = None;
        self.end().await.unwrap();
    }
}

/// Waits until each partition has one of these members, and they have these numbers of partitions, fewest first.
pub async fn shared_out(members: &mut [Subscriber], shares: &[usize]) {
    loop {
        let mut sizes = Vec::from_iter(members.iter().map(|member| member.assignment.len()));
        let mut partitions = Vec::from_iter(members.iter().flat_map(|member| member.assignment.clone()));
        sizes.sort_unstable();
        partitions.sort_unstable();
        if sizes == shares && partitions.into_iter().eq(0..shares.iter().sum::<usize>() as u32) {
            return;
        }
        receive_any(members).await;
    }
}

pub async fn receive_any(members: &mut [Subscriber]) {
    let (received, ..) = select_all(members.iter_mut().map(|member| member.receive().boxed())).await;
    assert!(received.unwrap(), "a stream ended early");
}
