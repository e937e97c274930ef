//! `flotilla serve`: where its options come from, and what it refuses.

use std::{fs, net::TcpListener};

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{json, shell};
use crate::harness::{Addresses, Cli, Cluster, Running, flotilla};

/// An empty working folder, and addresses to go with it.
struct Machine {
    folder: TempDir,
    addresses: Addresses,
}

impl Machine {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), addresses: Addresses::claim() }
    }

    fn address(&self) -> String {
        self.addresses.client(1).to_string()
    }

    /// `serve`, kept off the default port by the variable.
    fn serve(&self, flags: &str) -> Cli {
        flotilla(&format!("serve {flags}")).env("FLOTILLA_LISTEN", self.address()).current_dir(&self.folder)
    }

    fn write_config(&self, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join("node.toml"), contents).unwrap();
    }

    fn has(&self, path: &str) -> bool {
        self.folder.path().join(path).exists()
    }

    /// The node as a client sees it, once it is up.
    async fn node(&self) -> Value {
        node_at(&self.address()).await
    }
}

async fn node_at(address: &str) -> Value {
    json(flotilla("cluster status --wait 60s --output json --bootstrap-server").arg(address)).await["nodes"][0].take()
}

#[tokio::test]
async fn a_single_node_needs_no_flags_and_logs_plainly_to_stderr() {
    let machine = Machine::new();
    let serve = Running::start(machine.serve("").env("FLOTILLA_PEERS", ""));
    assert_eq!(machine.node().await["id"], 1);
    assert!(machine.has("flotilla-data"));

    serve.signal(Signal::SIGINT);
    let output = serve.finish().await;
    assert_eq!(output.success(), "");
    assert!(output.stderr.contains("INFO") && !output.stderr.contains('\u{1b}'), "{}", output.stderr);
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let machine = Machine::new();
    machine.write_config("node-id = 5\nrack = 'file'\ndata-dir = 'file-data'\n");
    let variables = [("FLOTILLA_CONFIG", "node.toml"), ("FLOTILLA_NODE_ID", "6"), ("FLOTILLA_RACK", "variable")];
    let serve = variables.into_iter().fold(machine.serve("--node-id 7"), |serve, (name, value)| serve.env(name, value));
    let _serve = Running::start(serve);

    let node = machine.node().await;
    assert_eq!((&node["id"], &node["rack"]), (&7.into(), &"variable".into()));
    assert!(machine.has("file-data"));
}

#[tokio::test]
async fn a_config_file_from_windows_reads_like_a_clean_one() {
    let machine = Machine::new();
    let text = "\u{feff}Node_ID = \"4\"\r\nRACK = 'Zürich'\r\n";
    machine.write_config(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let _serve = Running::start(machine.serve("--config node.toml"));

    let node = machine.node().await;
    assert_eq!((&node["id"], &node["rack"]), (&4.into(), &"Zürich".into()));
}

#[tokio::test]
async fn each_listener_advertises_its_own_address() {
    let machine = Machine::new();
    let (inside, outside) = (machine.address(), machine.addresses.client(2).to_string());
    let advertised = machine.addresses.client(3).to_string();
    let serve = machine.serve(&format!("--advertise OUTSIDE://{advertised}"));
    let _serve = Running::start(serve.env("FLOTILLA_LISTEN", format!("inside://{inside}, outside://{outside}")));

    assert_eq!(node_at(&inside).await["address"], inside);
    assert_eq!(node_at(&outside).await["address"], advertised);
}

#[tokio::test]
async fn a_bad_option_is_named_with_its_source_and_creates_nothing() {
    let machine = Machine::new();
    for (config, phrases) in [
        (&b"rack = 'a'\nlisen = 'a:1'"[..], ["node.toml, line 2", "did you mean listen?"]),
        (b"\n\npeer-listen = 'broker'", ["node.toml, line 3", "the port is missing"]),
        (b"rack = ['a', 'b']", ["line 1", "takes one value"]),
        (b"rack = east", ["line 1", "not valid TOML"]),
        (b"rack = 'Z\xfcrich'", ["line 1", "save the file as UTF-8"]),
    ] {
        machine.write_config(config);
        machine.serve("--config node.toml").run().await.failure(2, &phrases);
    }
    machine.serve("--config absent.toml").run().await.failure(2, &["absent.toml", "No such file"]);
    machine.serve("").env("FLOTILLA_NODE_ID", "one").run().await.failure(2, &["FLOTILLA_NODE_ID", "not a node id"]);
    machine.serve("").env("FLOTILLA_LOG", "a=loud").run().await.failure(2, &["FLOTILLA_LOG"]);
    machine.serve("--advertise 0.0.0.0:1").run().await.failure(2, &["--advertise", "wildcard"]);
    let stranger = machine.serve(&format!("--peers 2={}", machine.addresses.peer(2)));
    stranger.run().await.failure(2, &["node 1 is not in --peers", "--peer-listen"]);
    assert!(!machine.has("flotilla-data"));
}

#[tokio::test]
async fn a_port_in_use_is_named_and_creates_nothing() {
    let machine = Machine::new();
    for taken in [machine.addresses.client(1), machine.addresses.peer(1)] {
        let _holder = TcpListener::bind(taken).unwrap();
        let output = machine.serve(&format!("--peers 1={}", machine.addresses.peer(1))).run().await;
        output.failure(1, &[&taken.to_string(), "in use"]);
        assert!(!machine.has("flotilla-data"));
    }
}

#[tokio::test]
async fn a_second_process_on_a_data_folder_is_refused() {
    let (cluster, machine) = (Cluster::start(1).await, Machine::new());
    let output = machine.serve("--data-dir").arg(cluster.data_dir(1)).run().await;
    output.failure(1, &[cluster.data_dir(1).to_str().unwrap(), "another"]);
    cluster.create_topic("unharmed", 1).await;
}

#[tokio::test]
async fn the_limit_on_open_files_is_raised() {
    let machine = Machine::new();
    let script = format!("ulimit -Sn 128; exec flotilla serve --listen {}", machine.address());
    let serve = Running::start(shell("", &script).current_dir(&machine.folder));
    machine.node().await;

    let limits = fs::read_to_string(format!("/proc/{}/limits", serve.pid())).unwrap();
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let soft_and_hard: Vec<_> = files.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
}
