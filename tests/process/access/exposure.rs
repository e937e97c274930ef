//! What a node leaves open to the network, and to other accounts of its machine.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use super::secured::Secured;
use crate::harness::{Cli, Cluster, Running, binary, repository};

/// Starts a node, and returns what it has logged by the time that it serves.
async fn log_of(serve: Cli) -> String {
    let mut node = Running::start(serve);
    let log = node.says("opened replicas").await;
    node.signal(nix::sys::signal::Signal::SIGKILL);
    node.exits().await;
    log
}

#[tokio::test]
async fn a_port_beyond_loopback_needs_tls_or_insecure() {
    let secured = Secured::without_files(Cluster::plan(1));
    let shipped = repository().join("deploy/flotilla.toml");
    for (flags, named) in [
        ("--listen 0.0.0.0:0", "--listen 0.0.0.0:0"),
        ("--listen a://127.0.0.1:0,b://[::]:0 --insecure=false", "--listen [::]:0"),
        ("--listen 127.0.0.1:0 --peer-listen 0.0.0.0:0", "--peer-listen"),
        ("--listen 127.0.0.1:0 --http-listen 0.0.0.0:0", "--http-listen"),
        (&format!("--config {} --data-dir flotilla-data", shipped.display()), "--listen 0.0.0.0:9092"),
    ] {
        secured.offline(&format!("serve {flags}")).run().await.failure(2, &[named, "--tls-dir", "add --insecure"]);
    }
    assert!(!secured.path("flotilla-data").exists());
}

#[tokio::test]
async fn an_insecure_node_warns_of_each_port_beyond_loopback() {
    let secured = Secured::plan(Cluster::plan(1)).await;
    for (flags, variable, warnings) in [
        ("--listen 0.0.0.0:0 --peer-listen 0.0.0.0:0 --insecure", "", 2),
        ("--listen 0.0.0.0:0", "1", 1),
        ("--listen localhost:0 --peer-listen 127.0.0.1:0", "", 0),
        ("--listen 0.0.0.0:0 --tls-dir tls/node", "", 0),
    ] {
        let log = log_of(secured.offline(&format!("serve {flags}")).env("FLOTILLA_INSECURE", variable)).await;
        assert_eq!(log.matches("TLS IS OFF").count(), warnings, "{log}");
    }
}

#[tokio::test]
async fn the_data_folder_is_closed_to_other_accounts_whatever_the_umask() {
    let secured = Secured::without_files(Cluster::plan(1));
    let serve = |folder: &str| {
        let script = format!("umask 022 && exec \"$0\" serve --listen 127.0.0.1:0 --data-dir {folder}");
        secured.tool("bash", "-c").arg(script).arg(binary())
    };
    let mode = |folder: &str| secured.path(folder).metadata().unwrap().permissions().mode() & 0o7777;
    let open = |folder: &str, mode| fs::set_permissions(secured.path(folder), Permissions::from_mode(mode)).unwrap();

    log_of(serve("data")).await;
    assert_eq!(mode("data"), 0o700);
    open("data", 0o755);
    log_of(serve("data")).await;
    assert_eq!(mode("data"), 0o700);

    // Release 0.1.0 took a shared folder too. It has to stay open, so what holds records in it is closed.
    fs::create_dir(secured.path("data/outdated-1")).unwrap();
    for (folder, mode) in [("data", 0o1777), ("data/rocksdb", 0o755), ("data/outdated-1", 0o755)] {
        open(folder, mode);
    }
    log_of(serve("data")).await;
    assert_eq!(["data", "data/rocksdb", "data/outdated-1"].map(&mode), [0o1777, 0o700, 0o700]);

    fs::create_dir_all(secured.path("tmp/other")).unwrap();
    open("tmp", 0o1777);
    serve("tmp").run().await.failure(1, &["shared with other accounts", "a folder inside it"]);
    assert_eq!(mode("tmp"), 0o1777);
}
