//! A stock Kafka client, by way of `tests/python/kafka_chaos.py`.

use std::path::Path;

use flotilla_checker::{
    kafka::{KafkaClient, Outcome, Report, Role},
    record::{Id, TOPIC},
};
use futures::{FutureExt, future::LocalBoxFuture};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::harness::python;

/// Dropping it is `kill -9`.
pub struct Driver {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Driver {
    pub fn start(log: &Path, bootstrap: &str, role: Role) -> Self {
        let driver = python().arg("tests/python/kafka_chaos.py").arg(log).args([bootstrap, TOPIC]);
        let mut process = match role {
            Role::Producer => driver.arg("produce").spawn(),
            Role::Member(group) => driver.args(["consume", group]).spawn(),
        };
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }
}

impl KafkaClient for Driver {
    fn send(&mut self, id: Id) -> LocalBoxFuture<'_, ()> {
        let (input, line) = (self.process.stdin.as_mut().unwrap(), format!("{} {}\n", id.partition, id.value()));
        // If it has ended, `next` says why.
        async move { _ = input.write_all(line.as_bytes()).await }.boxed_local()
    }

    fn next(&mut self) -> LocalBoxFuture<'_, Report> {
        let ended = "a Kafka client has ended: see kafka-clients.log";
        self.lines.next_line().map(|line| parse(&line.unwrap().expect(ended))).boxed_local()
    }
}

fn parse(line: &str) -> Report {
    let [event, partition, offset, value] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("a Kafka client says: {line}")
    };
    let outcome = match event {
        "stored" => Outcome::Stored(Id::of(value.as_bytes()).unwrap()),
        "read" => Outcome::Read(Id::of(value.as_bytes())),
        "committed" => Outcome::Committed,
        "doubtful" => Outcome::Doubtful,
        _ => panic!("a Kafka client says: {line}"),
    };
    Report { outcome, partition: partition.parse().unwrap(), offset: offset.parse().unwrap() }
}
