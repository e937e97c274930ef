//! Making, trying and managing processors.

use std::{env, fs, time::Duration};

use flotilla_proto::v1::ProcessorState;

use super::*;
use crate::{
    harness::{Cli, binary, flotilla, repository, throughout},
    models::{AVRO, PROTOBUF, set_schema},
};

#[tokio::test]
async fn the_worked_example_prints_what_the_manual_says() {
    let manual = fs::read_to_string(repository().join("docs/processors.md")).unwrap();
    let example = manual.split_once("## A worked example").unwrap().1;
    let block = |kind: &str| example.split_once(&format!("```{kind}\n")).unwrap().1.split_once("```").unwrap().0;
    let (cluster, folder) = (Cluster::start(1).await, tempfile::tempdir().unwrap());
    let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
    let shell = Cli::new("bash").args(["-euo", "pipefail", "-c", block("sh")]).current_dir(&folder).env("PATH", path);
    let printed = shell.env("FLOTILLA_BOOTSTRAP_SERVER", cluster.bootstrap()).run().await.success();
    assert!(printed.ends_with(block("text")), "{printed}");
}

#[tokio::test]
async fn expressions_can_be_tried_with_no_cluster() {
    let test = |flags: &str| flotilla(&format!("processor test {flags}")).args(["--filter", "value.total > 100"]);
    let lines = "\u{feff}{\"id\": 1, \"total\": 5}\r\n{\"id\": 2, \"total\": 500}\r\n";
    assert_eq!(test("--map [value.id]").stdin(lines).run().await.success(), "[2]\n");
    let keyed = test("--key-separator = --key key+'!' --map value.total").stdin(r#"k={"total": 101}"#).run().await;
    assert_eq!(keyed.success(), "k!=101\n");
    let mixed = test("").stdin("plain\n{}\n{\"total\":101}\n").run().await;
    mixed.failure(1, &["line 1: the value is not JSON", r#"line 2: filter: there is no field "total""#, "2 records"]);
    assert_eq!(mixed.stdout, b"{\"total\":101}\n");
    test("--map value.id+").run().await.failure(1, &["the map is not valid at line 1, column 10"]);
}

#[tokio::test]
async fn a_processor_is_checked_paused_updated_and_deleted() {
    let cluster = Cluster::start(1).await;
    for topic in ["a", "b", "c"] {
        cluster.create_topic(topic, 1).await;
    }
    let run = async |arguments: &str| processor(&cluster, arguments, &[]).await;
    cluster.any().produce("a", numbered(0..4)).await.unwrap();
    run("create p --from a --to b --filter value.n%2==0").await.success();
    run("create q --from b --to c").await.success();
    for (arguments, why) in [
        ("p --from a --to c", "already exists"),
        ("r --from a --to c --key vaule.n", "the key is not valid at line 1, column 1: there is no vaule"),
        ("r --from a --to missing", "topic missing does not exist"),
        ("r --from a --to a", "cycle"),
        ("r --from c --to a", "cycle"),
        ("r --from b --to c --dead-letter a", "cycle"),
        ("r/s --from a --to c", "illegal processor name"),
    ] {
        run(&format!("create {arguments}")).await.failure(1, &[why]);
    }
    run("update q --to a").await.failure(1, &["cycle"]);
    run("update q --from a").await.failure(1, &["cannot change"]);
    drained(&cluster, "p").await;

    run("pause p").await.success();
    cluster.any().produce("a", numbered(4..7)).await.unwrap();
    throughout(Duration::from_millis(500), async || assert_eq!(read_numbers(&cluster, "b", 0).await, [0, 2])).await;
    let listed = run("list").await.success();
    assert_eq!(Vec::from_iter(listed.lines().nth(1).unwrap().split_whitespace()), ["p", "paused", "a", "b", "3"]);
    processor(&cluster, "update p --map {'n':value.n*10} --filter", &[""]).await.success();
    run("resume p").await.success();
    drained(&cluster, "p").await;
    drained(&cluster, "q").await;
    assert_eq!(read_numbers(&cluster, "c", 0).await, [0, 2, 40, 50, 60]);
    assert!(run("describe p").await.success().contains("7 read: 5 written, 2 filtered out"));

    run("delete p").await.success();
    run("describe p").await.failure(1, &["does not exist"]);
    run("create p --from a --to b --filter value.n<1").await.success();
    drained(&cluster, "p").await;
    assert_eq!(read_numbers(&cluster, "b", 0).await, [0, 2, 40, 50, 60, 0], "a namesake starts at the beginning");

    cluster.cli("topic delete b --yes").run().await.success();
    assert!(
        once(&cluster, "p", |it| it.state() == ProcessorState::Stopped).await.reason().contains("b does not exist")
    );
    cluster.any().produce("a", numbered(0..1)).await.unwrap();
    cluster.create_topic("b", 1).await;
    drained(&cluster, "p").await;
    assert_eq!(read_numbers(&cluster, "b", 0).await, [0]);
}

#[tokio::test]
async fn values_go_through_the_models_of_both_topics() {
    let cluster = Cluster::start(1).await;
    for topic in ["avro", "protobuf", "plain"] {
        cluster.create_topic(topic, 1).await;
    }
    set_schema(&cluster, "avro --type avro", AVRO).await.success();
    set_schema(&cluster, "protobuf --type protobuf", PROTOBUF).await.success();
    cluster.any().append("avro", &b"\x0e\x04ab"[..]).await.unwrap();
    let longer = AVRO.replace("]}", r#", {"name": "tag", "type": "string", "default": "-old"}]}"#);
    set_schema(&cluster, "avro --type avro", longer).await.success();
    cluster.any().append("avro", &b"\x10\x02c\x02!"[..]).await.unwrap();

    let map = "{'id': value.id, 'name': value.name + value.tag}";
    processor(&cluster, "create p --from avro --to protobuf --map", &[map]).await.success();
    processor(&cluster, "create q --from protobuf --to plain --map value", &[]).await.success();
    drained(&cluster, "p").await;
    drained(&cluster, "q").await;
    assert_eq!(cluster.any().read_values("protobuf").await, ["\x08\x07\x12\x06ab-old", "\x08\x08\x12\x02c!"]);
    assert_eq!(
        read_json(&cluster, "plain", 0).await,
        [json!({"id": 7, "name": "ab-old"}), json!({"id": 8, "name": "c!"})]
    );
}

#[tokio::test]
async fn a_plan_declares_processors() {
    let (cluster, folder) = (Cluster::start(1).await, tempfile::tempdir().unwrap());
    let run = async |command: &str, keys: &str| {
        let text = format!("[environments.test]\n[topics.a]\n[topics.b]\n[processors.p]\nfrom = 'a'\n{keys}");
        fs::write(folder.path().join("plan.toml"), text).unwrap();
        cluster.cli(&format!("{command} plan.toml -e test")).current_dir(&folder).run().await
    };
    run("apply", "to = 'b'\nfilter = 'value.n >'").await.failure(1, &["line 4", "column 10"]);
    run("apply", "to = 'a'").await.failure(1, &["line 4", "cycle", "nothing was changed"]);
    let declared = "to = 'default/default/default/b'\nfilter = 'value.n > 0'";
    assert!(run("apply", declared).await.success().contains("+ create processor"));
    run("plan --exit-code", declared).await.success();
    cluster.any().produce("a", numbered(0..2)).await.unwrap();
    drained(&cluster, "p").await;
    assert_eq!(read_numbers(&cluster, "b", 0).await, [1]);

    assert!(run("apply", "to = 'b'").await.success().contains("~ alter processor"));
    assert_eq!(once(&cluster, "p", |it| it.revision == 2).await.spec.unwrap().filter, None);
    run("apply --prune", "to = 'b'\nexclude = ['test']").await.success();
    processor(&cluster, "describe p", &[]).await.failure(1, &["does not exist"]);
}
