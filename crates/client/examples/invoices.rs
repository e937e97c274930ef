//! Turns each record of the topic `orders` into exactly one of `invoices`, whichever nodes or instances fail.
//!
//! ```sh
//! flotilla topic create orders --partitions 3
//! flotilla topic create invoices --partitions 3
//! cargo run -p flotilla-client --example invoices -- 127.0.0.1:9092 first
//! ```
//!
//! Instances with different names share the orders. One that is started under the name of another takes its place.

use flotilla_client::{
    Client, Error, GroupConsumer, GroupEvent, GroupOptions, Message, Record, Result, TransactionOptions,
    TransactionalProducer,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [address, instance] = &arguments[..] else { return Err("usage: invoices ADDRESS INSTANCE".into()) };
    let client = Client::connect(&[address.parse()?]).await?;
    Ok(run(&client, instance).await?)
}

pub async fn run(client: &Client, instance: &str) -> Result<()> {
    // This aborts whatever an earlier instance of this name left open, and fences it if it still runs.
    let id = format!("invoicing-{instance}");
    let mut producer = client.transactional_producer(&id, TransactionOptions::default()).await?;
    let options = GroupOptions { consumer_id: Some(instance.into()), ..GroupOptions::default() };
    let mut orders = client.subscribe("orders", "invoicing", options).await?;
    loop {
        match invoice_some(&mut producer, &mut orders).await {
            Ok(()) => {}
            // The orders come again unless they were committed, so there is nothing to do but go on.
            Err(error) if error.is_retriable() || matches!(error, Error::CommitInDoubt { .. }) => eprintln!("{error}"),
            Err(error) => return Err(error),
        }
    }
}

/// Waits for orders, and invoices all that are at hand in one transaction.
async fn invoice_some(producer: &mut TransactionalProducer, orders: &mut GroupConsumer) -> Result<()> {
    let mut transaction = producer.begin().await?;
    let mut next = orders.next().await?;
    while let Some(event) = next {
        if let GroupEvent::Record { consumed, receipt, .. } = event {
            transaction.acknowledge(orders, receipt);
            transaction.send("invoices", invoice(consumed.record)).await?;
        }
        next = orders.try_next();
    }
    transaction.commit().await
}

fn invoice(order: Record) -> Message {
    let goods = String::from_utf8_lossy(order.value.as_deref().unwrap_or_default());
    Message { key: order.key, ..Message::new(format!("invoice for {goods}")) }
}
