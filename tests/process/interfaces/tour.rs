//! Takes a cluster through every command that prints JSON, in states that fill every list and optional field. The same
//! cluster shows the metrics and the JSON log.

use std::fs;

use flotilla_interfaces::{check, is_recording};
use serde_json::{Deserializer, Value};

use super::{
    json::{Shapes, commands_with_json},
    monitoring::{log_facts, metric_facts},
};
use crate::{
    access::secured::{ADMIN, Secured},
    console::{console, http::get, http_flag},
    formats,
    harness::{Cluster, Running, Transactor, eventually},
};

/// The fields that their command never fills, or fills only if it wins a race, each by how it begins and ends.
const UNFILLED: &[(&str, &str)] = &[
    ("topic create $.partitions", "leader"),
    ("topic create $.partitions", "in_sync[]"),
    ("topic create $.partitions", "_offset"),
    ("topic create $.partitions", "size_bytes"),
    ("topic create $.storage", "awaiting_restart[]"),
    ("topic alter $.partitions", "_offset"),
    ("topic alter $.partitions", "size_bytes"),
    ("topic", "write.buffer.size.awaiting_restart[]"),
    ("topic", "max.write.buffer.number.awaiting_restart[]"),
    ("", "$.kept[].risks[]"),
    ("", ".storage.migration"),
    ("node scrub", "$.damaged[]"),
];

const PRICES: &str = "acme/shop/web/db.prices.json";

/// In format 1, these two settings wait for a restart.
const BUFFERS: &str = "--config min.write.buffer.number.to.merge=2 --config max.write.buffer.size.to.maintain=1MiB";

const RECORDS: &str = r#"{"key": "text", "value": "{\"n\": 1}", "headers": [{"name": "h", "value": "text"}]}
{"key": {"base64": "/w=="}, "value": "{\"n\": 2}", "headers": [{"name": "h", "value": {"base64": "/w=="}}]}
"#;
/// Its value is not JSON, so a processor fails on it.
const BINARY_RECORD: &str = r#"{"value": {"base64": "/w=="}}"#;

const PLAN: &str = r#"
[environments.test]

[tenants.acme]
storage-quota = "20 GB"

[topics."acme/shop/web/db.prices.json"]
retention = "1h"
retention-bytes = "1 MB"
expect = { messages-per-day = 1000000, average-size = "1 kB" }

[topics.large]
exclude = ["test"]
"#;

#[tokio::test]
async fn json_output_metrics_and_logs_keep_what_was_released() {
    let (mut tour, commands) = tokio::join!(Tour::start(), commands_with_json(String::new()));
    tour.tenants_and_topics().await;
    tour.records_and_groups().await;
    tour.schemas_and_users().await;
    tour.processors().await;
    tour.plans().await;
    tour.measurements().await;
    tour.transactions().await;
    let metrics = tour.scrape().await;
    tour.loss_of_a_node().await;
    tour.secured.cluster.kill_all();
    tour.settings_that_await_a_restart().await;

    assert!(!commands.is_empty(), "no command's help offers --output or --format");
    // The `--format` of `produce` is that of its input, which the tour gives it.
    for command in commands.iter().filter(|command| *command != "produce") {
        assert!(tour.shapes.has(command), "`flotilla {command}` prints JSON, so add it to the tour in {}", file!());
    }
    let is_excused = |field: &str| UNFILLED.iter().any(|(start, end)| field.starts_with(start) && field.ends_with(end));
    if is_recording() {
        let gaps = Vec::from_iter(tour.shapes.unfilled().into_iter().filter(|field| !is_excused(field)));
        assert!(gaps.is_empty(), "these have no type to record, so make the tour in {} fill them: {gaps:#?}", file!());
    }
    check("json", &tour.shapes.facts(is_excused));
    check("metrics", &metric_facts(&metrics));
    check("logs", &log_facts(&tour.secured.cluster.log(1)));
}

struct Tour {
    secured: Secured,
    shapes: Shapes,
}

/// The stops. Each builds on those before it.
impl Tour {
    async fn tenants_and_topics(&mut self) {
        self.see("tenant create", "acme --storage-quota 10GB --naming-convention standard").await;
        self.see("tenant alter", "acme --description Shop").await;
        self.see("topic defaults", "--tenant acme --retention 1d").await;
        self.see("topic create", &format!("{PRICES} --retention-bytes 100MB --config cleanup.policy=compact")).await;
        self.run("topic create orders --partitions 2").await;
        self.run("topic create large").await;
        self.see_until("topic describe", PRICES, "/partitions/0/size_bytes").await;

        self.see_until("topic alter", &format!("{PRICES} {BUFFERS}"), "/partitions/0/leader").await;
        self.see("topic list", "").await;
        self.see("tenant list", "").await;
        self.see_until("tenant list", "acme", "/0/used_bytes").await;
        self.see_until("tenant describe", "acme", "/used_bytes").await;
    }

    async fn records_and_groups(&mut self) {
        for partition in [0, 1] {
            self.produce(&format!("orders --format json --partition {partition}"), &[RECORDS, BINARY_RECORD].concat())
                .await;
        }
        self.add("consume", &self.run("consume orders --until-end --format json").await);
        let trial = self.secured.offline("processor test --format json").stdin(RECORDS);
        self.add("processor test", &trial.run().await.success());

        // Only a group's second reset has a previous position.
        for group in ["billing", "billing", "unused"] {
            self.see("group reset", &format!("{group} --topic orders --to earliest")).await;
        }
        self.see("group delete", "unused").await;
        self.see("topic shrink", "orders --partitions 1 --timeout 100ms --force").await;

        let _member = Running::start(self.secured.cli(ADMIN, "consume orders --group billing"));
        self.see_until("group describe", "billing", "/partitions/0/member").await;
        self.see("group list", "").await;
    }

    async fn schemas_and_users(&mut self) {
        self.write("price.proto", r#"syntax = "proto3"; message Price { uint32 cents = 1; }"#);
        self.see("schema set", &format!("{PRICES} --type protobuf --file price.proto")).await;
        self.see("schema show", PRICES).await;

        self.secured.add_user("web", "acme/shop/web", &["read --topic acme/shop/web/*"]).await;
        self.see("user list", "").await;
        self.see("acl list", "").await;
        // A topic that is only compacted has no retention time to show.
        self.run(&format!("topic alter {PRICES} --config cleanup.policy=delete --yes")).await;
        self.see_until("catalog", "--user web", "/topics/0/retention_ms").await;
    }

    async fn processors(&mut self) {
        let route = "--from orders --to large --filter value.n>0 --map value --key value.n";
        self.run(&format!("processor create blocked {route}")).await;
        self.see_until("processor describe", "blocked", "/partitions/0/paused").await;
        self.see_until("processor describe", "blocked", "/last_error").await;
        self.see("processor list", "").await;

        // A processor is stopped, with a reason, once one of its topics is gone.
        self.run("topic create failed").await;
        self.run("processor update blocked --dead-letter failed").await;
        self.run("topic delete failed --yes").await;
        self.see_until("processor describe", "blocked", "/reason").await;
        self.see_until("processor list", "", "/0/reason").await;
    }

    async fn plans(&mut self) {
        self.write("plan.toml", PLAN);
        self.see("plan", "plan.toml --environment test").await;
        self.see("apply", "plan.toml --environment test --yes").await;
    }

    async fn measurements(&mut self) {
        self.see("capacity", "--messages-per-day 1000 --average-size 1kB").await;
        self.see("bench disk", "--size 1kB").await;
        self.see("bench produce", "--topic large --records 10").await;
        self.see("bench consume", "--topic large").await;
        self.see("bench latency", "--topic large --duration 100ms").await;
        self.see("topic trim", "large --before 1").await;
    }

    /// One is left open, for the forced recovery to come upon.
    async fn transactions(&mut self) {
        self.run("topic create ledger").await;
        for id in ["aborted", "open"] {
            let producer = Transactor::start(self.secured.channel(ADMIN, 1), id).await;
            producer.write("ledger", 0, &["1"]).await;
            producer.move_group("audit", "ledger", 0).await;
        }
        self.see("transaction describe", "open").await;
        self.see("transaction abort", "aborted --yes").await;
        self.see("transaction list", "--all").await;
    }

    async fn loss_of_a_node(&mut self) {
        self.see("node scrub", "1").await;
        self.see_until("cluster status", "", "/nodes/0/storage/last_scrub_ms").await;
        self.see_until("node list", "", "/0/storage/last_scrub_ms").await;
        self.see_until("cluster status", "", "/nodes/0/disk").await;
        self.see_until("node list", "", "/0/disk").await;

        // Without node 3 this topic has no majority, so a processor waits for it until it is recovered by force.
        self.run("kafka-topics --create --topic stranded --replica-assignment 3:1").await;
        self.run("kafka-topics --create --topic source --replica-assignment 1").await;
        self.produce("stranded", "1").await;
        self.run("processor create waiting --from source --to stranded").await;
        self.secured.cluster.kill(3);
        self.produce("source", "1").await;
        self.see_until("processor describe", "waiting", "/partitions/0/waiting").await;

        self.run("node remove 3 --lost --yes --no-wait").await;
        self.see_until("node recoveries", "", "/0/topic").await;
        self.see_until("node recoveries --transactions", "", "/0/time").await;
    }

    /// Only a topic in format 1 has any, so this stop takes a cluster of its own, at feature level 1.
    async fn settings_that_await_a_restart(&mut self) {
        let cluster = formats::first_release(Cluster::plan(3)).await;
        cluster.create_topic("buffered", 1).await;
        for (command, flags) in [("topic alter", BUFFERS), ("topic describe", "")] {
            let condition = format!("`flotilla {command}` names a node that must restart");
            let output = eventually(&condition, async || {
                let text = cluster.cli(&format!("{command} buffered {flags} --output json")).run().await.success();
                let output: Value = serde_json::from_str(&text).expect(&text);
                let waiting = &output["storage"]["min.write.buffer.number.to.merge"]["awaiting_restart"];
                if waiting[0].is_u64() { Ok(output) } else { Err(output) }
            });
            self.shapes.add(command, &output.await);
        }
    }
}

impl Tour {
    /// With TLS and `--metrics-names`, a node has every metric.
    async fn start() -> Self {
        let secured = Secured::plan(Cluster::plan(3)).await;
        let flags = format!("{} --metrics-names --log-format json --rack a", http_flag(&secured.cluster));
        Self { secured: secured.with_flags(&flags).launch().await, shapes: Shapes::default() }
    }

    async fn run(&self, arguments: &str) -> String {
        self.secured.admin(arguments).await
    }

    async fn produce(&self, arguments: &str, lines: &str) {
        self.secured.cli(ADMIN, &format!("produce {arguments}")).stdin(lines).run().await.success();
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.secured.path(file), text).unwrap();
    }

    /// Runs a command with `--output json`, and notes the shape of what it prints.
    async fn see(&mut self, command: &str, arguments: &str) {
        self.add(command, &self.run(&format!("{command} {arguments} --output json")).await);
    }

    /// The same, once the output has something other than `null` at a JSON pointer.
    async fn see_until(&mut self, command: &str, arguments: &str, pointer: &str) {
        let condition = format!("`flotilla {command}` fills {pointer}, a released field that must not be renamed");
        let output = eventually(&condition, async || {
            let text = self.run(&format!("{command} {arguments} --output json")).await;
            let output: Value = serde_json::from_str(&text).expect(&text);
            if output.pointer(pointer).is_some_and(|field| !field.is_null()) { Ok(output) } else { Err(output) }
        });
        let output = output.await;
        self.shapes.add(command, &output);
    }

    fn add(&mut self, command: &str, printed: &str) {
        for output in Deserializer::from_str(printed).into_iter::<Value>() {
            self.shapes.add(command, &output.expect(printed));
        }
    }

    /// The metrics of all nodes, since only a group's coordinator reports its lag.
    async fn scrape(&self) -> String {
        let mut metrics = String::new();
        for node in self.secured.cluster.ids() {
            let url = console(&self.secured.cluster, node).await.replace("https", "http");
            metrics += &get(&format!("{url}/metrics")).expect(200).await;
        }
        metrics
    }
}
