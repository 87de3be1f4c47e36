//! A user of `matssocket-server`, with its default features.

use matssocket_client::Client;
use matssocket_server::serving::{ServeOptions, bind, serve};
use matssocket_server::{Context, Error, Identity, Server, open};

async fn greet(context: Context, greeting: String) -> Result<String, Error> {
    Ok(format!("{greeting}, {}!", context.user_id()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = Server::builder(async |token: String| Ok(Identity::new(token)));
    let server = builder.request("Greet", greet).start(open("sqlite://app.db").await?).await?;
    let listener = bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/matssocket", listener.local_addr()?);
    tokio::spawn(serve(
        listener,
        server.service(),
        ServeOptions::default(),
        std::future::pending(),
    ));

    let client = Client::builder("Outside", "1").url(url).token("ada").build()?;
    assert_eq!(client.request::<String>("Greet", "Hello").await?, "Hello, ada!");
    Ok(client.close().await?)
}
