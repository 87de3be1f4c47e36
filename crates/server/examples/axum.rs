//! The server inside an axum application, whose own route publishes to the sockets.
//!
//! Subscribe to `news` at `ws://127.0.0.1:8080/matssocket`, and then run
//! `curl -d 'Hello' http://127.0.0.1:8080/news`.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use matssocket_server::{Identity, MemoryStore, Server};
use tokio::net::TcpListener;

async fn announce(State(server): State<Server>, text: String) -> StatusCode {
    match server.publish("news", text).await {
        Ok(()) => StatusCode::NO_CONTENT,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This takes any token as a user id. A real server verifies the token here.
    let server = Server::builder(async |token: String| Ok(Identity::new(token)))
        .allow_topics(|_login, topic| topic == "news")
        .start(MemoryStore::new())
        .await?;
    let router = Router::new()
        .route("/news", post(announce))
        .nest_service("/matssocket", server.service())
        .with_state(server.clone());

    let stopped = server.stop_on_signal()?;
    let listener = TcpListener::bind("127.0.0.1:8080").await?;
    Ok(axum::serve(listener, router).with_graceful_shutdown(stopped).await?)
}
