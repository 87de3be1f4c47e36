//! A user of `matssocket-cluster` alone.

use matssocket_cluster::{EventBus, LocalNetwork, sink_fn};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let network = LocalNetwork::new();
    let (here, there) = (network.join(), network.join());
    let (sender, mut received) = tokio::sync::mpsc::channel(1);
    let _attachment = there.attach(sink_fn(move |event| {
        let sender = sender.clone();
        async move { Ok(sender.send(event).await?) }
    }));
    here.publish("price", "3.5".into()).await?;
    let event = tokio::time::timeout(std::time::Duration::from_mins(1), received.recv()).await?;
    assert_eq!(event.ok_or("the sink was dropped")?.payload, "3.5");
    Ok(())
}
