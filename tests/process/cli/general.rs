//! The rules that hold for every command.

use super::{node_with_topic, shell};
use crate::harness::{Addresses, Cluster, Running, flotilla};

#[tokio::test]
async fn the_version_is_a_result() {
    assert_eq!(flotilla("--version").run().await.success(), format!("flotilla {}\n", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn a_usage_error_exits_with_2_before_connecting() {
    let nowhere = Addresses::claim();
    for (arguments, phrase) in [
        ("", "Usage"),
        ("prodcue t", "produce"),
        ("topic create", "<NAME>"),
        ("topic create t --partitions many", "--partitions"),
        ("topic create t --retention 7", "give a number and a unit"),
        ("topic create t --retention-bytes lots", "like 500MB"),
        ("topic create t --config retention.ms", "NAME=VALUE"),
        ("topic create t --retention 1h --config retention.ms=5", "set twice"),
        ("topic alter t", "nothing to change"),
        ("topic alter t --retention 1h --reset retention.ms", "both set and reset"),
        ("topic delete t", "--yes"),
        ("topic trim t --before 01/02/2026", "2026-03-01"),
        ("topic list --output xml", "json"),
        ("topic list --bootstrap-server broker", "HOST:PORT"),
        ("produce t --format json --key-separator :", "--key-separator"),
        ("consume t --from-beginning --offset 3", "cannot be used with"),
        ("consume t --type shared", "--group"),
        ("consume t --ephemeral", "--group"),
        ("consume t --group g --partition 1", "cannot be used with"),
        ("consume t --group g --dead-letter d", "--type shared"),
        ("consume t --group g --type shared --max-attempts 2", "--dead-letter"),
        ("consume t --group g --type shared --ack-timeout 0s", "1ms"),
        ("group reset g --topic t", "--to"),
        ("group reset g --topic t --to start", "earliest"),
        ("kafka-topics --topic t", "--create"),
        ("kafka-topics --create --list --topic t", "cannot be used with"),
        ("kafka-topics --delete", "--topic"),
        ("kafka-topics --alter --topic t", "--partitions"),
        ("kafka-topics --list --topic *", "not a regular expression"),
        ("kafka-topics --list --unavailable-partitions", "cannot be used with"),
    ] {
        let command = flotilla(arguments).env("FLOTILLA_BOOTSTRAP_SERVER", nowhere.client(1).to_string());
        let output = command.run().await;
        output.failure(2, &[phrase]);
        assert!(output.stdout.is_empty(), "{arguments}");
    }
}

#[tokio::test]
async fn an_unreachable_cluster_is_named() {
    let nowhere = Addresses::claim();
    let address = nowhere.client(1).to_string();
    let commands = ["cluster status", "topic list", "topic create t", "kafka-topics --list", "produce t", "consume t"];
    let runs = commands.map(|command| flotilla(command).args(["--bootstrap-server", &address]).stdin("a\n").run());
    for output in futures::future::join_all(runs).await {
        output.failure(1, &[&address, "refused", "--bootstrap-server"]);
    }
}

#[tokio::test]
async fn one_live_bootstrap_server_is_enough_and_the_flag_beats_the_variable() {
    let cluster = node_with_topic(1).await;
    let (dead, live) = (cluster.addresses().client(9).to_string(), cluster.address(1));
    let by_variable = flotilla("kafka-topics --list").env("FLOTILLA_BOOTSTRAP_SERVER", format!("{dead}, {live}"));
    assert_eq!(by_variable.run().await.success(), "t\n");
    let by_flag = flotilla(&format!("kafka-topics --list --bootstrap-server {live}"));
    assert_eq!(by_flag.env("FLOTILLA_BOOTSTRAP_SERVER", dead).run().await.success(), "t\n");
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let cluster = node_with_topic(1).await;
    for arguments in ["topic describe t", "topic list --output json", "cluster status", "kafka-topics --describe"] {
        // `read` holds the command back until the pipe is closed.
        let mut command = Running::start(shell(&cluster.bootstrap(), &format!("read; exec flotilla {arguments}")));
        command.close_stdout();
        command.feed("\n").await;
        let output = command.finish().await;
        assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""), "{arguments}");
    }
}

#[tokio::test]
async fn a_full_disk_is_a_failure() {
    let cluster = Cluster::start(1).await;
    let output = shell(&cluster.bootstrap(), "flotilla cluster status >/dev/full").run().await;
    output.failure(1, &["cannot write to standard output", "No space left"]);
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = r#"
        source <(flotilla completions bash)
        complete_line() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _flotilla flotilla "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"; }
        complete_line flotilla consu
        complete_line flotilla topic create --repl
    "#;
    assert_eq!(shell("", script).run().await.success(), "consume\n--replication-factor\n");
    for other in ["zsh", "fish"] {
        assert!(flotilla("completions").arg(other).run().await.success().contains("from-beginning"));
    }
}
