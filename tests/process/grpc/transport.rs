//! The transport settings, as a gRPC client meets them.

use std::time::Duration;

use flotilla_proto::v1::{ConsumeRequest, Reason};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tonic::Code;

use super::assert_refused;
use crate::harness::{Cluster, Grpc, promptly, throughout, values};

#[tokio::test]
async fn an_idle_connection_is_closed_but_not_while_a_consumer_waits_on_it() {
    let cluster = Cluster::plan(1).with_flags("--idle-timeout 1s").launch().await;
    cluster.create_topic("events", 1).await;
    // A channel connects again without a word, so its one connection goes through here, where its end shows.
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (grpc, node) = (Grpc::to(relay.local_addr().unwrap()), cluster.address(1));
    let relaying = tokio::spawn(async move {
        let (mut client, _) = relay.accept().await.unwrap();
        drop(relay);
        copy_bidirectional(&mut client, &mut TcpStream::connect(node).await.unwrap()).await.ok();
    });

    let request = ConsumeRequest { topic: "events".into(), ..Default::default() };
    let mut consumer = grpc.records().consume(request).await.unwrap().into_inner();
    throughout(Duration::from_millis(2500), async || assert!(!relaying.is_finished())).await;
    grpc.append("events", "late").await.unwrap();
    assert_eq!(values(&promptly("the record", consumer.message()).await.unwrap().unwrap().records), ["late"]);

    drop(consumer);
    promptly("the end of the connection", relaying).await.unwrap();
}

#[tokio::test]
async fn a_request_above_the_largest_size_is_refused_and_the_connection_goes_on() {
    let cluster = Cluster::plan(1).with_flags("--max-request-size 100kB").launch().await;
    cluster.create_topic("events", 1).await;
    let grpc = cluster.grpc(1);
    let answer = grpc.append("events", vec![0; 100_000]).await;
    assert_refused(answer, Code::InvalidArgument, Reason::TooLarge, "takes up to 100000");
    assert_eq!(grpc.append("events", vec![0; 99_000]).await.unwrap(), 0);
}
