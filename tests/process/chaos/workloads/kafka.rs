//! A stock Kafka client, by way of `tests/python/kafka_chaos.py`.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::{
    chaos::{record::TOPIC, stage::Stage},
    harness::python,
};

/// Dropping it is `kill -9`.
pub struct Driver {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

pub struct Report {
    pub event: String,
    pub partition: u32,
    pub offset: u64,
    pub value: String,
}

impl Driver {
    pub fn start(stage: &Stage, arguments: &[&str]) -> Self {
        let driver = python().arg("tests/python/kafka_chaos.py").arg(stage.folder.join("kafka-clients.log"));
        let mut process = driver.args([&stage.bootstrap(), TOPIC]).args(arguments).spawn();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub async fn tell(&mut self, line: &str) {
        // If it has ended, `next` says why.
        let _ = self.process.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await;
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> Report {
        let line = self.lines.next_line().await.unwrap().expect("a Kafka client has ended: see kafka-clients.log");
        let [event, partition, offset, value] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            panic!("a Kafka client says: {line}")
        };
        assert_ne!(event, "failed", "a Kafka client says: {line}");
        let (partition, offset) = (partition.parse().unwrap(), offset.parse().unwrap());
        Report { event: event.into(), partition, offset, value: value.into() }
    }
}
