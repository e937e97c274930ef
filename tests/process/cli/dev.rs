//! `flotilla dev`.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::shell;
use crate::harness::{Cli, Running, eventually, flotilla};

/// A folder, and six ports of 127.0.0.1 in a row. Holding the port after them keeps other tests away.
struct Sandbox {
    folder: TempDir,
    port: u16,
    _claim: TcpListener,
}

impl Sandbox {
    fn new() -> Self {
        let attempt = |_| {
            let port = 10 * rand::random_range(2200..3200);
            let _claim = bind(port + 6)?;
            all_free(port).then(|| Self { folder: TempDir::new().unwrap(), port, _claim })
        };
        (0..100).find_map(attempt).unwrap()
    }

    fn dev(&self) -> Cli {
        flotilla(&format!("dev --port {} --data-dir", self.port)).arg("my data").current_dir(&self.folder)
    }

    /// Returns once the cluster is ready, with what it printed.
    async fn start(&self) -> (Running, String) {
        // The nodes must not take this up, or they would all be in one another's way.
        let mut dev = Running::start(self.dev().env("FLOTILLA_CONFIG", "absent.toml"));
        let welcome = dev.prints("flotilla consume").await;
        (dev, welcome)
    }

    fn shell(&self, script: &str) -> Cli {
        shell(&format!("127.0.0.1:{}", self.port), script).current_dir(&self.folder)
    }
}

fn bind(port: u16) -> Option<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()
}

fn all_free(first: u16) -> bool {
    (first..first + 6).all(|port| bind(port).is_some())
}

fn node_pids(welcome: &str) -> [Pid; 3] {
    let rows = welcome.lines().filter(|line| line.ends_with(".log"));
    let pids: Vec<_> = rows.map(|row| Pid::from_raw(row.split_whitespace().nth(2).unwrap().parse().unwrap())).collect();
    pids.try_into().unwrap()
}

/// An orphan that has exited stays listed, without a command line, until the init process collects it.
fn is_running(pid: Pid) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty())
}

#[tokio::test]
async fn its_suggestions_work_and_its_data_outlasts_it() {
    let sandbox = Sandbox::new();
    let (dev, welcome) = sandbox.start().await;
    let suggestions: Vec<_> = welcome.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert!(sandbox.shell(&suggestions.join(" && ")).run().await.success().ends_with("\nhello\n"));
    let console = sandbox.shell("flotilla console").run().await.success();
    assert!(console.starts_with("http://127.0.0.1:") && welcome.contains(&format!("is at {console}")), "{welcome}");
    dev.signal(Signal::SIGINT);
    dev.finish().await.success();
    assert_eq!(node_pids(&welcome).map(is_running), [false; 3]);

    let (dev, welcome) = sandbox.start().await;
    assert_eq!(sandbox.shell("flotilla consume greetings --until-end").run().await.success(), "hello\n");
    let first_use =
        "echo hi | kcat -P -b $FLOTILLA_BOOTSTRAP_SERVER -t unasked && flotilla consume unasked --until-end";
    assert_eq!(sandbox.shell(first_use).run().await.success(), "hi\n");
    dev.signal(Signal::SIGTERM);
    dev.finish().await.success();
    assert_eq!(node_pids(&welcome).map(is_running), [false; 3]);
}

#[tokio::test]
async fn nodes_do_not_outlive_a_killed_parent() {
    let sandbox = Sandbox::new();
    let (dev, welcome) = sandbox.start().await;
    assert_eq!(node_pids(&welcome).map(is_running), [true; 3]);
    dev.signal(Signal::SIGKILL);
    eventually("the nodes stop", async || node_pids(&welcome).map(is_running) == [false; 3]).await;
}

#[tokio::test]
async fn a_dead_node_is_reported_with_the_way_to_bring_it_back() {
    let sandbox = Sandbox::new();
    let (mut dev, welcome) = sandbox.start().await;
    sandbox.shell("flotilla topic create t").run().await.success();
    kill(node_pids(&welcome)[1], Signal::SIGKILL).unwrap();
    let report = dev.says("flotilla serve").await;
    assert!(report.contains("node 2 has stopped") && report.contains("SIGKILL"), "{report}");
    let round_trip = sandbox.shell("echo on | flotilla produce t && flotilla consume t --until-end");
    assert_eq!(round_trip.run().await.success(), "on\n");

    let _revived = Running::start(sandbox.shell(&format!("exec {}", report.lines().last().unwrap())));
    sandbox.shell("flotilla cluster status --wait 60s").run().await.success();
    dev.signal(Signal::SIGTERM);
    dev.finish().await.success();
}

#[tokio::test]
async fn a_port_in_use_is_named_and_creates_nothing() {
    let sandbox = Sandbox::new();
    let _holder = bind(sandbox.port + 4).unwrap();
    sandbox.dev().run().await.failure(1, &[&format!("127.0.0.1:{}", sandbox.port + 4), "in use", "--port"]);
    assert_eq!(fs::read_dir(&sandbox.folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_node_that_cannot_start_stops_the_others() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.folder.path().join("my data")).unwrap();
    fs::write(sandbox.folder.path().join("my data/node-2"), "not a folder").unwrap();
    sandbox.dev().run().await.failure(1, &["did not start", "node 2", "my data/node-2.log"]);
    assert!(all_free(sandbox.port));
}
