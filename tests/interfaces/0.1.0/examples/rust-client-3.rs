use flotilla_client::{Client, GroupEvent, GroupOptions};

async fn bill(client: &Client) -> flotilla_client::Result<()> {
    let options = GroupOptions { until_end: true, ..Default::default() };
    let mut consumer = client.subscribe("orders", "billing", options).await?;
    while let Some(event) = consumer.next().await? {
        if let GroupEvent::Record { consumed, receipt, .. } = event {
            println!("{:?}", consumed.record.value);
            consumer.acknowledge(receipt);
        }
    }
    consumer.close().await
}
