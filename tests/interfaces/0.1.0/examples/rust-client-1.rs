use flotilla_client::{Client, ConsumerOptions, Event, Message, ProducerOptions, proto::CreateTopicRequest};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::connect(&["127.0.0.1:9092".parse()?, "127.0.0.1:9093".parse()?]).await?;
    client.create_topic(CreateTopicRequest { name: "orders".into(), partitions: Some(3), ..Default::default() }).await?;

    let producer = client.producer("orders", ProducerOptions::default()).await?;
    // The first await queues the record, and the second waits for its acknowledgement.
    let stored = producer.send(Message::new("placed").key("order-0")).await?.await?;
    println!("stored in partition {} at offset {}", stored.partition, stored.offset);
    // For throughput, queue many and wait once.
    for order in 1..1000 {
        producer.send(Message::new("placed").key(format!("order-{order}"))).await?;
    }
    producer.flush().await?;

    let mut consumer = client.consumer("orders", ConsumerOptions { until_end: true, ..Default::default() }).await?;
    while let Some(event) = consumer.next().await? {
        match event {
            Event::Record(consumed) => println!("{}: {:?}", consumed.offset, consumed.record.value),
            Event::Missed { partition, records } => eprintln!("partition {partition}: missed {records} records"),
        }
    }
    Ok(())
}
