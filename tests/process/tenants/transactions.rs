//! A tenant at its share of a transaction coordinator. All the ids here have the same coordinator.

use flotilla_base::limits::{
    COORDINATORS, MAX_COORDINATOR_IDS, MAX_COORDINATOR_PARTICIPANTS, MAX_COORDINATOR_TRANSACTIONS,
};
use flotilla_proto::v1::{
    InitProducerRequest, ProduceRequest, Reason, TransactionalProducer, records_client::RecordsClient,
    transactions_client::TransactionsClient,
};
use flotilla_record::partition_for_key;
use kafka_protocol::ResponseError::{
    CoordinatorLoadInProgress, InvalidProducerIdMapping, PolicyViolation, TransactionalIdNotFound,
};
use tonic::{Code, Status};

use super::run;
use crate::{
    harness::{Cluster, details, eventually, record},
    kafka::transactions::{
        client::{Answer, Client, To},
        producer::{
            HOUR_MS,
            Outcome::{Abort, Commit},
            Producer, Protocol,
        },
    },
};

const RED: &str = "red/a/b/events";
const BLUE: &str = "blue/a/b/events";

/// Both tenants have a share of 1%.
async fn red_and_blue(partitions: usize) -> Cluster {
    let cluster = Cluster::plan(1).with_faulty_disks().launch().await;
    for tenant in ["red", "blue"] {
        run(&cluster, &format!("tenant create {tenant} --share 1%")).await.success();
    }
    cluster.create_topic(RED, partitions as u32).await;
    cluster.create_topic(BLUE, 1).await;
    cluster
}

fn ids_of(tenant: &str) -> impl Iterator<Item = String> {
    let ids = (0..).map(move |number| format!("{tenant}/a/b/pod-{number}"));
    ids.filter(|id| partition_for_key(id.as_bytes(), COORDINATORS as u32) == 0)
}

async fn red_producers(cluster: &Cluster, count: usize, protocol: Protocol) -> Vec<Producer> {
    let mut producers = Vec::new();
    for id in ids_of("red").take(count) {
        producers.push(Producer::start(&Client::of(cluster), &id, protocol).await);
    }
    producers
}

async fn assert_blue_goes_on(cluster: &Cluster) {
    let mut blue = Producer::start(&Client::of(cluster), &ids_of("blue").next().unwrap(), Protocol::Version2).await;
    blue.transact(&[((BLUE, 0), "tea")], Commit).await;
    assert_eq!(run(cluster, &format!("consume {BLUE} --from-beginning --until-end")).await.success(), "tea\n");
}

/// Most of Kafka's answers have no room for a message, and gRPC's do.
async fn refusal_of_grpc_write(cluster: &Cluster, by: &Producer, partition: usize) -> Status {
    let (transactional_id, producer_id, epoch) = (by.identity.name.clone(), by.identity.id, by.identity.epoch as u32);
    let producer = Some(TransactionalProducer { transactional_id, producer_id, epoch });
    let request =
        ProduceRequest { topic: RED.into(), records: vec![record("x")], partition: Some(partition as u32), producer };
    RecordsClient::new(cluster.any().channel()).produce(request).await.unwrap_err()
}

#[track_caller]
fn assert_names_share(refusal: &Status, share: &str) {
    assert_eq!((refusal.code(), details(refusal).reason()), (Code::ResourceExhausted, Reason::Limit));
    let phrases = [&format!("tenant red may have {share}"), "flotilla tenant alter red --share"];
    assert!(phrases.iter().all(|phrase| refusal.message().contains(phrase)), "{refusal}");
}

#[tokio::test]
async fn a_tenant_with_its_share_of_ids_is_refused_only_new_ones() {
    const SHARE: usize = MAX_COORDINATOR_IDS / 100;
    let cluster = red_and_blue(1).await;
    let (client, ids) = (Client::of(&cluster), Vec::from_iter(ids_of("red").take(SHARE + 1)));
    let start = async |id: &str| Producer::with_timeout(&client, id, Protocol::Version2, HOUR_MS).await;
    for id in &ids[..SHARE] {
        start(id).await.unwrap();
    }

    assert_eq!(start(&ids[SHARE]).await.err(), Some(PolicyViolation));
    let request = InitProducerRequest { transactional_id: ids[SHARE].clone(), ..Default::default() };
    let refusal = TransactionsClient::new(cluster.any().channel()).init_producer(request).await.unwrap_err();
    assert_names_share(&refusal, "200 transactional ids");
    assert_blue_goes_on(&cluster).await;
    start(&ids[0]).await.unwrap().transact(&[((RED, 0), "restarted")], Commit).await;

    run(&cluster, "tenant alter red --share 2%").await.success();
    start(&ids[SHARE]).await.unwrap();
}

#[tokio::test]
async fn a_tenant_that_is_short_of_ids_loses_those_that_have_been_idle_for_an_hour() {
    let mut cluster = red_and_blue(1).await;
    let mut red = red_producers(&cluster, MAX_COORDINATOR_IDS / 100 * 4 / 5, Protocol::Version2).await.remove(0);
    let mut blue = Producer::start(&Client::of(&cluster), &ids_of("blue").next().unwrap(), Protocol::Version2).await;

    cluster.kill(1);
    cluster.set_clock_ahead(1, 2 * 3600);
    cluster.restart(1).await;

    eventually("red's ids are forgotten", async || red.describe().await == Err(TransactionalIdNotFound)).await;
    assert_eq!(blue.state().await, "Empty");
}

#[tokio::test]
async fn an_id_of_the_same_coordinator_does_not_let_its_user_write_in_anothers_transaction() {
    let cluster = red_and_blue(1).await;
    for protocol in Protocol::BOTH {
        let mut producers = red_producers(&cluster, 2, protocol).await;
        producers[0].write((RED, 0), "own").await.unwrap();
        let mut intruder = producers[0].clone();
        intruder.identity.name = producers[1].identity.name.clone();

        assert_eq!(intruder.produce((RED, 0), "forged").await, Err(InvalidProducerIdMapping));
        producers[0].end(Commit).await.unwrap();
    }
    assert_eq!(Client::of(&cluster).read((RED, 0)).await, ["own"; 2]);
}

#[tokio::test]
async fn a_tenant_with_its_share_of_open_transactions_must_end_one_to_open_another() {
    const SHARE: usize = MAX_COORDINATOR_TRANSACTIONS / 100;
    let cluster = red_and_blue(2).await;
    let mut producers = red_producers(&cluster, SHARE + 1, Protocol::Version2).await;
    let mut last = producers.pop().unwrap();
    for producer in &mut producers {
        producer.write((RED, 0), "first").await.unwrap();
    }

    assert_eq!(last.write((RED, 0), "refused").await, Err(PolicyViolation));
    assert_eq!(last.add((RED, 0)).await, Err(PolicyViolation));
    assert_names_share(&refusal_of_grpc_write(&cluster, &last, 0).await, "20 open transactions");
    assert_eq!(last.state().await, "Empty");
    assert_blue_goes_on(&cluster).await;

    producers[0].transact(&[((RED, 1), "second")], Commit).await;
    assert_eq!(
        last.write((RED, 0), "accepted").await,
        Ok(SHARE as i64 + 1),
        "it follows the first writes and a marker"
    );
}

#[tokio::test]
async fn a_tenant_with_its_share_of_partitions_in_transactions_adds_no_more() {
    const SHARE: usize = MAX_COORDINATOR_PARTICIPANTS / 100;
    const PARTITIONS: usize = 60;
    const LEFT: usize = SHARE % PARTITIONS;
    async fn add_first(producer: &mut Producer, count: usize) -> Answer {
        let places = Vec::from_iter((0..count as i32).map(|number| (RED, number)));
        producer.ask(&producer.identity.add_partitions(&places), 3).await.map(drop)
    }
    let cluster = red_and_blue(PARTITIONS).await;
    let mut producers = red_producers(&cluster, SHARE / PARTITIONS + 1, Protocol::Old).await;
    let mut last = producers.pop().unwrap();
    for producer in &mut producers {
        add_first(producer, PARTITIONS).await.unwrap();
    }

    assert_eq!(add_first(&mut last, LEFT + 1).await, Err(PolicyViolation));
    assert_eq!(last.state().await, "Empty");
    add_first(&mut last, LEFT).await.unwrap();
    let adding_group = last.identity.add_offsets();
    let refusal = last.client.ask_once(To::Coordinator(&last.identity.name), &adding_group, 4).await.err();
    assert_eq!(refusal, Some(CoordinatorLoadInProgress));
    assert_names_share(&refusal_of_grpc_write(&cluster, &last, LEFT).await, "1000 partitions and groups");
    last.write((RED, 0), "added before").await.unwrap();
    assert_blue_goes_on(&cluster).await;

    producers[0].end(Abort).await.unwrap();
    add_first(&mut last, PARTITIONS).await.unwrap();
    last.ask(&adding_group, 4).await.unwrap();
}
