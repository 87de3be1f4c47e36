//! Session events and undelivered pushes, as webhooks.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::assert_has;
use crate::node::{JWT, Node, connect, token_of};
use crate::stub::{SIGNING_SECRET, Stub};

#[tokio::test(flavor = "multi_thread")]
async fn a_sessions_life_arrives_signed_and_a_failed_call_is_repeated() {
    let failed = AtomicBool::new(false);
    let receiver = Stub::start(move |_| {
        (if failed.swap(true, Ordering::Relaxed) { 200 } else { 500 }, Value::Null)
    })
    .await;
    let node = Node::start(&format!(
        "{JWT}\ntrusted_proxies = '127.0.0.1'\n[webhooks]\nurl = '{}'\nsecrets = '{SIGNING_SECRET}'\n\
         events = ['session.connected', 'session.disconnected', 'session.ended', 'push.undelivered']",
        receiver.url
    ));
    let expect = async |kind: &str, data: Value| {
        let call = receiver.take("type", kind).await;
        call.assert_signed();
        assert_has(&call.json["data"], data);
        call.header("webhook-id").to_owned()
    };

    let (ada, session) =
        connect(node.client(&token_of("ada")).header("x-forwarded-for", "192.0.2.7")).await;
    let connected =
        json!({ "session": session, "user": "ada", "address": "192.0.2.7", "resumed": false });
    assert_eq!(
        expect("session.connected", connected.clone()).await,
        expect("session.connected", connected).await
    );

    let push = json!({ "session": session, "terminator": "Missing", "payload": [1] });
    node.api("POST /api/send", push.clone()).await;
    expect("push.undelivered", json!({ "fate": "refused", "endpoint": "Missing", "payload": [1] }))
        .await;
    ada.leave().await;
    expect("session.disconnected", json!({ "session": session })).await;

    node.api("POST /api/send", push).await;
    node.api(&format!("PUT /api/sessions/{session}/values/cart"), json!(["tea"])).await;
    node.api(&format!("DELETE /api/sessions/{session}?reason=bye"), Value::Null).await;
    expect(
        "session.ended",
        json!({ "user": "ada", "cause": "close", "reason": "bye", "values": { "cart": ["tea"] } }),
    )
    .await;
    expect("push.undelivered", json!({ "session": session, "kind": "send" })).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_would_be_too_large_arrives_without_its_bulk() {
    let receiver = Stub::start(|_| (200, Value::Null)).await;
    let node = Node::start(&format!(
        "{JWT}\nlimits.max_message_bytes = 10000\n[webhooks]\nurl = '{}'\n\
         secrets = '{SIGNING_SECRET}'\nevents = ['session.ended', 'push.undelivered']",
        receiver.url
    ));
    let (ada, session) = connect(node.client(&token_of("ada"))).await;
    ada.leave().await;
    let bulk = "x".repeat(9850);
    for key in ["a", "b"] {
        node.api(&format!("PUT /api/sessions/{session}/values/{key}"), json!(bulk)).await;
    }
    let push = json!({ "session": session, "terminator": "Inbox", "payload": bulk });
    node.api("POST /api/send", push).await;
    node.api(&format!("DELETE /api/sessions/{session}"), Value::Null).await;

    for (kind, left_out) in [("session.ended", "values"), ("push.undelivered", "payload")] {
        let data = &receiver.take("type", kind).await.json["data"];
        assert_has(data, json!({ "session": session }));
        assert_eq!(data.get(left_out), None);
    }
}
