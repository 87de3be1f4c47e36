//! What an HTTP back end is sent, and what comes of each answer.

use std::time::{Instant, SystemTime};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use matssocket_backends::{Answer, HttpWorker, InvalidEffect, Secret, Webhook};
use matssocket_client::{DirectJson, MessageOptions};
use matssocket_server::services::ServiceState::{Active, Paused};
use matssocket_server::services::Status;
use matssocket_server::{Context, Endpoint, Forward, SendError, Service};
use serde_json::{Value, json};

use crate::harness::{
    Log, Node, all_published, app, ending, eventually, given_up, millis, published, subscribe,
};

#[derive(Clone)]
struct Call {
    at: Instant,
    headers: HeaderMap,
    body: Bytes,
    json: Value,
}

fn secret() -> Secret {
    Secret::encode([7; 32]).parse().unwrap()
}

/// A node whose endpoint `Call` leads to a back end that does as the payload says: a list with
/// `[status, body, Retry-After]` for each try, the last of which repeats. Status 0 never answers.
struct Rig {
    node: Node,
    calls: Log<Call>,
    /// The back end's `/health` fails while this has entries.
    illness: Log<()>,
}

impl Rig {
    async fn start(adjust: impl FnOnce(Webhook, Webhook) -> HttpWorker) -> Self {
        let (calls, illness) = (Log::<Call>::new(), Log::new());
        let obey = move |headers: HeaderMap, body: Bytes| async move {
            let json: Value = serde_json::from_slice(&body).unwrap();
            let is_same = |call: &&Call| call.json["idempotency_key"] == json["idempotency_key"];
            let earlier = calls.entries().iter().filter(is_same).count();
            let script = json["payload"].as_array().unwrap();
            let step = script[earlier.min(script.len() - 1)].clone();
            calls.note(Call { at: Instant::now(), headers, body, json });
            let Ok(status) = StatusCode::from_u16(step[0].as_u64().unwrap() as u16) else {
                return std::future::pending().await;
            };
            let body = step[1].as_str().map_or_else(|| step[1].to_string(), Into::into);
            (status, [("retry-after", step[2].to_string())], body)
        };
        let health = move || async move {
            if illness.entries().is_empty() { StatusCode::OK } else { StatusCode::NOT_FOUND }
        };
        let routes = Router::new().route("/", post(obey)).route("/health", get(health));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });

        let webhook = Webhook::new(&url).unwrap().secret(secret()).max_reply_bytes(1000);
        let worker = adjust(webhook, Webhook::new(&format!("{url}health")).unwrap());
        let service = Service::worker("app", worker).attempts(2).backoff(millis(1), millis(1));
        let endpoint = Endpoint::new("Call", async |_: Context, payload: DirectJson| {
            Ok(Forward::to("app", payload).property("shop", "north").into())
        });
        Self { node: Node::start(app().endpoint(endpoint).service(service)).await, calls, illness }
    }

    async fn plain() -> Self {
        Self::start(|webhook, _| HttpWorker::new(webhook)).await
    }

    async fn settle(&self, answer: Value) -> Result<(), InvalidEffect> {
        serde_json::from_str::<Answer>(&answer.to_string()).unwrap().settle(&self.node).await
    }
}

#[tokio::test]
async fn a_call_is_signed_and_says_who_asks_for_what_and_until_when() {
    let Rig { node, calls, .. } = Rig::plain().await;
    let (client, payload) = (node.client("ann\r\n"), r#"[ [200, "", 1e2] ]"#);
    let options = || MessageOptions::new().trace_id("trace").timeout(millis(600_000));
    let verbatim = || DirectJson::parse(payload).unwrap();
    client.request_with::<()>("Call", verbatim(), options()).await.unwrap();
    client.send_with("Call", verbatim(), options()).await.unwrap();

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (call, kind) in calls.reaches(2).await.into_iter().zip(["request", "send"]) {
        let header = |name| call.headers[name].to_str().unwrap();
        let (id, at) = (header("webhook-id"), header("webhook-timestamp").parse().unwrap());
        assert_eq!(header("webhook-signature"), secret().sign(id, at, &call.body));
        assert!(now.abs_diff(at) < 100);
        assert!(call.body.ends_with(format!(r#""payload":{payload}}}"#).as_bytes()));

        let mut expected = json!({
            "type": kind, "idempotency_key": id, "attempt": 1, "endpoint": "Call",
            "user": "ann\r\n", "session": client.session_id(), "trace_id": "trace",
            "properties": {"shop": "north"}, "payload": call.json["payload"],
        });
        if kind == "request" {
            let deadline = call.json["deadline"].as_u64().unwrap();
            assert!((deadline / 1000).abs_diff(now + 600) < 100);
            expected["deadline"] = deadline.into();
            expected["token"] = call.json["token"].as_str().unwrap().into();
        }
        assert_eq!(call.json, expected);
    }
}

#[tokio::test]
async fn each_status_resolves_rejects_or_is_tried_again() {
    let Rig { node, calls, .. } = Rig::plain().await;
    let client = node.client("ann");
    let (yes, resolved) = (json!({"payload": 1}), json!(["resolve", 1]));
    let rejected = json!(["reject", 1, null]);
    let mut table = vec![
        (json!([[200, yes]]), resolved.clone(), 1),
        (json!([[201, yes]]), resolved.clone(), 1),
        (json!([[204, ""]]), json!(["resolve", null]), 1),
        (json!([[200, {"reject": true, "payload": 1}]]), rejected.clone(), 1),
        (json!([[400, {"reject": true}]]), json!(["reject", null, null]), 1),
        // A 503 pauses the service, so it uses up no attempt.
        (json!([[503, ""], [503, ""], [200, yes]]), resolved.clone(), 3),
    ];
    for status in [400, 403, 409, 422] {
        table.push((json!([[status, yes]]), rejected.clone(), 1));
        table.push((json!([[status, "<html>"], [200, yes]]), resolved.clone(), 2));
        table.push((json!([[status, ""]]), given_up(), 2));
    }
    for status in [301, 307, 401, 404, 408, 410, 429, 500, 502, 504] {
        table.push((json!([[status, yes]]), given_up(), 2));
    }
    for (script, expected, tries) in table {
        let reply = ending(client.request("Call", &script).await);
        assert_eq!((reply, calls.take().len()), (expected, tries), "{script}");
    }
}

#[tokio::test]
async fn a_bad_reply_has_a_cause_for_operators_and_no_effect() {
    let Rig { node, .. } = Rig::plain().await;
    let client = node.client("ann");
    let mut news = subscribe(&client, "news").await;
    let after_a_good_one = |effect| json!({"effects": [{"publish": {"topic": "news"}}, effect]});
    let table = [
        (500, json!("Traceback"), r#"answered 500 Internal Server Error: "Traceback""#),
        (200, json!("<html>"), "not an answer (expected value"),
        (200, json!({"total": 3}), "unknown field `total`"),
        (200, json!({"payload": "x".repeat(1000)}), "larger than 1000 bytes"),
        (200, after_a_good_one(json!({"launch": {}})), "unknown variant `launch`"),
        (200, after_a_good_one(json!({"send": {"terminator": "T"}})), "`session` or `user`"),
        (200, after_a_good_one(json!({"publish": {"topic": " "}})), "the topic must have"),
    ];
    for (status, body, cause) in table {
        assert_eq!(ending(client.request("Call", json!([[status, body]])).await), given_up());
        let letter = node.dead().await.pop().unwrap();
        assert!(letter.cause.contains(cause) && letter.attempts == 2, "{letter:?}");
    }
    assert!(all_published(&node, &mut news).await.is_empty());

    let impatient = |url: Webhook, _| HttpWorker::new(url.timeout(millis(50)));
    let Rig { node, .. } = Rig::start(impatient).await;
    assert_eq!(ending(node.client("ann").request("Call", [[0]]).await), given_up());
    assert_eq!(node.dead().await[0].cause, "no reply came within 50ms");
}

#[tokio::test]
async fn retry_after_puts_off_the_job_or_with_503_the_service() {
    let Rig { node, calls, .. } = Rig::plain().await;
    let client = node.client("ann");
    for status in [429, 503] {
        client.request::<()>("Call", json!([[status, "", 1], [200, ""]])).await.unwrap();
        let calls = calls.take();
        assert!(calls[1].at - calls[0].at >= millis(1000), "{status}");
        assert_eq!(calls[1].json["attempt"], if status == 429 { 2 } else { 1 });
    }
}

#[tokio::test]
async fn a_gateway_error_pauses_the_service_for_as_long_as_its_health_url_fails() {
    let Rig { node, calls, illness } =
        Rig::start(|webhook, health| HttpWorker::new(webhook).health_url(health)).await;
    illness.note(());
    let reply = node.client("ann").request::<()>("Call", json!([[502, ""], [200, ""]]));
    node.becomes("app", Paused).await;
    tokio::time::sleep(millis(500)).await;
    let report = node.info("app").status.unwrap();
    assert_eq!((report.status, calls.entries().len()), (Status::Red, 1));
    assert_eq!(report.description, "the probe was answered 404 Not Found");

    illness.take();
    reply.await.unwrap();
    let info = node.info("app");
    assert_eq!((info.state, info.status.unwrap().status), (Active, Status::Green));
}

#[tokio::test]
async fn every_kind_of_effect_commits_with_an_answer() {
    let (Rig { node, calls, .. }, pushes) = (Rig::plain().await, Log::new());
    let client = (node.client_builder("ann"))
        .terminator("Inbox", move |_, text: String| async move { pushes.note(text) })
        .endpoint("Ask", async |_, (): ()| Ok::<_, ()>(json!([[200, ""]])))
        .build()
        .unwrap();
    let mut news = subscribe(&client, "news").await;
    let effects = json!([
        {"send": {"session": client.session_id(), "terminator": "Inbox", "payload": "tab"}},
        {"send": {"user": "ann", "terminator": "Inbox", "payload": "all", "ttl_ms": 600_000}},
        {"publish": {"topic": "news", "payload": 1}},
        {"job": {"service": "app", "payload": [[204, ""]]}},
        {"request": {"user": "ann", "endpoint": "Ask", "reply_to": "Call", "correlation": "c7"}},
    ]);
    let script = json!([[409, {"payload": "sold out", "effects": effects}]]);

    assert_eq!(ending(client.request("Call", script).await), json!(["reject", "sold out", null]));
    assert_eq!(pushes.reaches(2).await, ["tab", "all"]);
    assert_eq!(all_published(&node, &mut news).await, [1]);
    let mut further = calls.reaches(3).await.split_off(1);
    further.sort_by_key(|call| call.json["payload"][0][0].as_u64());
    let properties = json!({"shop": "north", "reply": "resolve", "correlation": "c7"});
    assert_eq!(further[0].json["properties"], properties);
    assert_eq!(further[1].json["payload"], json!([[204, ""]]));
}

#[tokio::test]
async fn a_202_is_settled_once_later_or_becomes_a_dead_letter() {
    let rig = Rig::plain().await;
    let client = rig.node.client("ann");
    let mut news = subscribe(&client, "news").await;
    let publish = |text| json!([{"publish": {"topic": "news", "payload": text}}]);
    let is_unknown = |result| matches!(result, Err(InvalidEffect::Refused(SendError::UnknownJob)));
    for (reject, expected) in [(false, json!(["resolve", 1])), (true, json!(["reject", 1, null]))] {
        let reply = client.request("Call", json!([[202, {"effects": publish("taken")}]]));
        assert_eq!(published(&mut news).await, "taken");
        let token = rig.calls.take()[0].json["token"].as_str().unwrap().to_owned();
        let forged = format!("{}-{:032}", token.split_once('-').unwrap().0, 0);
        assert!(is_unknown(rig.settle(json!({"token": forged})).await));
        assert!(matches!(rig.settle(json!({})).await, Err(InvalidEffect::NoToken)));

        let answer =
            json!({"token": token, "reject": reject, "payload": 1, "effects": publish("done")});
        let (first, second) = tokio::join!(rig.settle(answer.clone()), rig.settle(answer));
        assert!(first.is_ok() && is_unknown(second));
        assert_eq!(ending(reply.await), expected);
        assert_eq!(all_published(&rig.node, &mut news).await, ["done"]);
    }

    let reply = client.request("Call", [[0]]);
    let token = rig.calls.reaches(1).await[0].json["token"].clone();
    rig.settle(json!({"token": token, "payload": "early"})).await.unwrap();
    assert_eq!(ending(reply.await), json!(["resolve", "early"]));

    let rig = Rig::start(|webhook, _| HttpWorker::new(webhook).settle_within(millis(50))).await;
    let reply = rig.node.client("ann").request("Call", json!([[202, ""]]));
    eventually("a dead letter", async || rig.node.dead().await.len() == 1).await;
    assert_eq!((ending(reply.await), rig.calls.entries().len()), (given_up(), 1));
    assert!(rig.node.dead().await[0].cause.contains("not settled in time"));
}
