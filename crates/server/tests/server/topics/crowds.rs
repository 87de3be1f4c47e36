//! Fan-out to many subscribers, and of large publications, which skip the connections' own tasks
//! and buffers.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll};

use futures_util::future::join_all;
use matssocket_server::Context;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, DuplexStream, WriteHalf};
use tokio::time::{sleep, timeout};

use crate::harness::{Client, Node, app, limits, millis, seconds, start};

async fn subscriber(node: &Node, token: &str) -> Client {
    let mut client = node.connect(token).await;
    client.subscribe("news").await;
    client
}

fn filled(number: usize, bytes: usize) -> Value {
    json!([number, "x".repeat(bytes)])
}

#[tokio::test(start_paused = true)]
async fn each_of_a_crowd_gets_every_publication_once_and_in_order() {
    let node = start(app()).await;
    let mut crowd = Vec::new();
    for user in 0..300 {
        crowd.push(subscriber(&node, &format!("user{user}")).await);
    }
    let sent = Vec::from_iter([10, 20_000, 10, 70_000, 10].into_iter().zip(0..));
    let sent = Vec::from_iter(sent.into_iter().map(|(bytes, number)| filled(number, bytes)));
    for payload in &sent {
        node.publish("news", payload).await.unwrap();
        crowd.swap_remove(7).cut();
    }
    for client in &mut crowd {
        assert!(client.publications(sent.len()).await == sent);
        client.ping().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_does_not_read_holds_nobody_up_and_misses_nothing() {
    let node = start(app()).await;
    let (mut stalled, mut brisk) = (subscriber(&node, "ann").await, subscriber(&node, "bob").await);
    let sent = Vec::from_iter((0..60).map(|number| filled(number, [100, 90_000][number % 2])));
    for payload in &sent {
        node.publish("news", payload).await.unwrap();
        assert!(brisk.publications(1).await[0] == *payload);
    }
    assert!(stalled.publications(sent.len()).await == sent);
    stalled.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_push_does_not_wait_for_all_the_large_publications_ahead_of_it() {
    let node = start(app()).await;
    let mut client = subscriber(&node, "ann").await;
    join_all((0..18).map(|number| node.publish("news", filled(number, 50_000)))).await;
    node.send(&*client.session, "Inbox", ()).await.unwrap();

    let mut ahead = 0;
    while client.next().await.unwrap()["t"] == "PUB" {
        ahead += 1;
    }
    assert!(ahead < 12, "{ahead} publications came first");
}

#[tokio::test(start_paused = true)]
async fn a_large_publication_waits_for_a_valid_credential() {
    let node = start(app()).await;
    let mut client = subscriber(&node, &node.expiring_token("ann", seconds(1))).await;
    client.hears_nothing_for(millis(1500)).await;
    node.publish("news", filled(0, 30_000)).await.unwrap();

    client.expect("REAUTH").await;
    client.hears_nothing().await;
    client.write(json!({"t": "AUTH", "auth": "ann"})).await;
    assert!(client.publications(1).await == [filled(0, 30_000)]);
}

#[tokio::test(start_paused = true)]
async fn the_answer_to_a_publications_reauth_is_read_although_reading_had_paused() {
    let limits = limits(|limits| (limits.max_running_handlers, limits.max_held_bytes) = (1, 1000));
    let builder = app().limits(limits).request("Slow", async |_: Context, _: Value| {
        sleep(seconds(20)).await;
        Ok(())
    });
    let node = start(builder).await;
    let mut client = subscriber(&node, &node.expiring_token("ann", seconds(1))).await;
    client.request("Slow", ()).await;
    client.request("Slow", filled(0, 2000)).await;
    client.hears_nothing_for(millis(1500)).await;
    node.publish("news", 1).await.unwrap();

    client.expect("REAUTH").await;
    client.write(json!({"t": "AUTH", "auth": "ann"})).await;
    assert_eq!(timeout(seconds(1), client.publications(1)).await.unwrap(), [1]);
}

struct Fragile(WriteHalf<DuplexStream>, Arc<AtomicBool>);

impl AsyncWrite for Fragile {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        assert!(!self.1.load(Ordering::Relaxed), "the stream is broken");
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_panics_costs_only_its_own_connection() {
    let node = start(app()).await;
    let ((near, far), broken) = (tokio::io::duplex(4096), Arc::new(AtomicBool::new(false)));
    let (reader, writer) = tokio::io::split(far);
    let far = tokio::io::join(reader, Fragile(writer, broken.clone()));
    assert!(node.accept(far, &http::Request::new(())));
    let mut fragile = Client::over(near).greet("ann", None).await;
    fragile.subscribe("news").await;
    let mut sound = subscriber(&node, "bob").await;

    broken.store(true, Ordering::Relaxed);
    for number in 0..2 {
        node.publish("news", number).await.unwrap();
        assert_eq!(timeout(seconds(1), sound.publications(1)).await.unwrap(), [number]);
    }
    fragile.closed().await;
    node.resume("ann", &fragile.session).await;
}
