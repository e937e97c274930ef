//! The stage of a run with real processes: its history goes to a file, and its Kafka clients are stock ones.

use std::{
    cell::RefCell,
    fmt,
    fs::File,
    io::{BufWriter, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use flotilla_checker::{
    kafka::{KafkaClient, Role},
    stage::{Setup, Stage, Surroundings},
    stored::Stored,
};
use flotilla_storage::Storage;

use super::kafka::Driver;

struct Real {
    history: RefCell<BufWriter<File>>,
    kafka_log: PathBuf,
    bootstrap: String,
}

/// The `folder` takes the logs.
pub async fn set_stage(addresses: Vec<SocketAddr>, folder: &Path) -> Stage {
    let surroundings = Box::new(Real {
        history: BufWriter::new(File::create(folder.join("history.log")).unwrap()).into(),
        kafka_log: folder.join("kafka-clients.log"),
        bootstrap: Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(","),
    });
    let nodes = addresses.len() as u32;
    Stage::new(Setup { addresses, min_nodes: nodes, slowdown: 1, surroundings }, (1..=nodes).collect()).await
}

/// Like the start of a node, this rewrites some of the folder's files.
pub fn open_stored(folder: &Path, stage: &Stage) -> Stored {
    Stored::new(Storage::open(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display())), stage.topic)
}

impl Surroundings for Real {
    fn remark(&self, text: fmt::Arguments) {
        writeln!(self.history.borrow_mut(), "{} {text}", time_of_day()).unwrap();
    }

    fn say(&self, text: &str) {
        self.remark(format_args!("{text}"));
        eprintln!("{} {text}", time_of_day());
    }

    fn start_kafka_client(&self, role: Role) -> Box<dyn KafkaClient> {
        Box::new(Driver::start(&self.kafka_log, &self.bootstrap, role))
    }
}

/// In UTC, as in the nodes' logs.
fn time_of_day() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let seconds = now.as_secs();
    format!("{:02}:{:02}:{:02}.{:03}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, now.subsec_millis())
}
