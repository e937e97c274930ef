//! The worked example of consuming, transforming and producing.

#[allow(dead_code, reason = "its `main` only connects")]
#[path = "../../../crates/client/examples/invoices.rs"]
mod example;

use std::{collections::BTreeMap, sync::mpsc, thread};

use flotilla_client::{Client, Isolation, proto::ListOffsetsRequest};
use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

use super::{address, drain, flush, numbered, producer, send_all, start, until_end};
use crate::harness::{Cluster, eventually};

const ORDERS_AT_A_TIME: u64 = 50;
const CUSTOMERS: u64 = 10;
/// How often an instance is let run for a moment before it is given more orders.
const STEPS: u32 = 50;

/// The example, on a runtime and connections of its own. Dropping it stops that runtime first, so that the cluster hears no
/// more from it than from a process that was killed.
struct Instance {
    runtime: Handle,
    _life: oneshot::Sender<()>,
}

impl Instance {
    fn start(cluster: &Cluster, name: &'static str) -> Self {
        let nodes = Vec::from_iter(cluster.up().into_iter().map(|id| address(cluster.address(id))));
        let (runtime, (life, death)) =
            (Builder::new_current_thread().enable_all().build().unwrap(), oneshot::channel());
        runtime.spawn(async move { example::run(&Client::connect(&nodes).await.unwrap(), name).await.unwrap() });
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(death));
        Self { runtime: handle, _life: life }
    }

    /// Blocks its one thread until the result is dropped.
    async fn freeze(&self) -> mpsc::Sender<()> {
        let ((thaw, thawed), (frozen, is_frozen)) = (mpsc::channel(), oneshot::channel());
        self.runtime.spawn(async move {
            frozen.send(()).unwrap();
            thawed.recv().ok();
        });
        is_frozen.await.unwrap();
        thaw
    }
}

struct Shop {
    client: Client,
    orders: u64,
}

impl Shop {
    async fn order(&mut self) {
        let (producer, numbers) = (producer(&self.client).await, self.orders..self.orders + ORDERS_AT_A_TIME);
        send_all(&producer, numbers.map(|it| numbered(it).key((it % CUSTOMERS).to_string()))).await;
        flush(&producer).await;
        self.orders += ORDERS_AT_A_TIME;
    }

    /// Each customer's invoices, in order.
    async fn invoices(&self) -> BTreeMap<u64, Vec<u64>> {
        let mut invoices = BTreeMap::<_, Vec<_>>::new();
        for consumed in drain(&mut self.client.consumer("invoices", until_end()).await.unwrap()).await {
            let value = String::from_utf8(consumed.record.value.unwrap().into()).unwrap();
            let order: u64 = value.strip_prefix("invoice for ").unwrap().parse().unwrap();
            invoices.entry(order % CUSTOMERS).or_default().push(order);
        }
        invoices
    }

    /// Whether some invoices are stored, and their transaction has not ended.
    async fn has_open_invoices(&self) -> bool {
        let ends = async |isolation: Isolation| {
            let request =
                ListOffsetsRequest { topic: "invoices".into(), isolation: isolation.into(), ..Default::default() };
            self.client.list_offsets(request).await.unwrap().iter().map(|it| it.end_offset).sum::<u64>()
        };
        ends(Isolation::Uncommitted).await > ends(Isolation::Committed).await
    }

    async fn assert_invoiced_once(&self) {
        let is_done = async || {
            let group = self.client.describe_group("invoicing").await;
            group.is_ok_and(|it| it.partitions.len() == 3 && it.partitions.iter().all(|it| it.lag == Some(0)))
                && self.client.list_transactions(false).await.unwrap().is_empty()
        };
        eventually("every order is invoiced", is_done).await;
        let expected = (0..CUSTOMERS).map(|it| (it, Vec::from_iter((it..self.orders).step_by(CUSTOMERS as usize))));
        assert_eq!(self.invoices().await, expected.collect());
    }

    /// Keeps ordering until it has frozen an instance in a transaction that has stored invoices.
    async fn catch_in_the_act(&mut self, instance: &Instance) -> mpsc::Sender<()> {
        let attempt = async || {
            let frozen = instance.freeze().await;
            self.order().await;
            drop(frozen);
            for _ in 0..STEPS {
                let frozen = instance.freeze().await;
                if self.has_open_invoices().await {
                    return Ok(frozen);
                }
            }
            Err("it was between transactions")
        };
        eventually("an instance is in a transaction", attempt).await
    }
}

#[tokio::test]
async fn every_order_gets_one_invoice_while_nodes_and_instances_are_killed() {
    let (mut cluster, client) = start(3, 3).await;
    cluster.create_topic("invoices", 3).await;
    let mut shop = Shop { client, orders: 0 };
    let first = Instance::start(&cluster, "first");
    shop.order().await;
    shop.assert_invoiced_once().await;

    let frozen = shop.catch_in_the_act(&first).await;
    drop((first, frozen));
    let first = Instance::start(&cluster, "first");
    shop.assert_invoiced_once().await;

    let frozen = shop.catch_in_the_act(&first).await;
    let described = shop.client.describe_transaction("invoicing-first").await.unwrap();
    cluster.kill(described.transaction.unwrap().coordinator);
    let _second = Instance::start(&cluster, "second");
    drop(frozen);
    for _ in 0..10 {
        shop.order().await;
    }
    shop.assert_invoiced_once().await;
}
