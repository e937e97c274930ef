use flotilla_client::{Client, ClientOptions, Credentials};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (nodes, credentials) = (["localhost:9092".parse()?], Credentials::load("checkout")?);
    let client = Client::connect_as(&nodes, Some(credentials), ClientOptions::default()).await?;
    for topic in client.catalog(None).await?.topics {
        println!("{}: {}", topic.name, topic.description);
    }
    Ok(())
}
