//! The HTTP API.

use std::cell::RefCell;

use matssocket_client::{Delivery, RequestError, SubStatus};
use matssocket_webhook::Reply;
use serde_json::Value::{self, Null};
use serde_json::json;

use crate::node::{
    API_KEYS, JWT, Node, connect, end_of, json_of, publication, status, subscribed, token_of,
    with_inbox,
};
use crate::stub::Stub;
use crate::{assert_has, manual, soon, until};

async fn start() -> (Node, Stub) {
    let app = Stub::back_end().await;
    let settings = "presence = 'room'\nlimits.max_message_bytes = '64 KiB'";
    (
        Node::start(&format!("{JWT}\n{settings}\n{}\n[[topics]]\npattern = '*'", app.as_service())),
        app,
    )
}

/// The method and the path of each operation in the OpenAPI document.
async fn routes(node: &Node) -> Vec<String> {
    let document = json_of(&node.http("GET /api/openapi.json", &[], "").await);
    let paths = document["paths"].as_object().unwrap().iter();
    let routes = paths.flat_map(|(path, item)| {
        item.as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    routes.collect()
}

#[track_caller]
fn assert_problem(reply: &Reply, status: u16, kind: &str) {
    assert_eq!(reply.status, status, "{}", reply.summary());
    assert_eq!(reply.headers["content-type"], "application/problem+json");
    assert_has(
        &json_of(reply),
        json!({ "type": format!("urn:matssocket:{kind}"), "status": status }),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_is_documented_and_needs_a_key() {
    let (node, _app) = start().await;
    let (routes, page) = (routes(&node).await, manual::page("http-api"));
    assert_eq!(
        page.lines().filter(|line| line.starts_with("| `") && line.contains(" /api/")).count(),
        routes.len()
    );
    for route in &routes {
        assert!(page.contains(&format!("| `{route}` |")), "{route} is not in the manual");
        for headers in [&[][..], &[("authorization", "Bearer not-one-of-the-keys-at-all")]] {
            assert_problem(
                &node.http(&route.replace(['{', '}'], ""), headers, "").await,
                401,
                "unauthorized",
            );
        }
    }
    for key in API_KEYS {
        let reply = node
            .http("GET /api/sessions", &[("authorization", &format!("bearer {key}"))], "")
            .await;
        assert_eq!(reply.status, 200);
    }
    assert_problem(&node.http("POST /login", &[], r#"{"password":""}"#).await, 401, "unauthorized");

    let document = node.run("openapi").json();
    assert_eq!(document, node.api("GET /api/openapi.json", Null).await);
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer} is missing");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistake_is_a_problem_of_its_own_type() {
    let (node, _app) = start().await;
    let sized = |bytes| json!({ "topic": "news", "payload": "x".repeat(bytes) }).to_string();
    let cases = [
        ("POST /api/send", "{", 400, "invalid"),
        ("POST /api/send", r#"{"terminator":"Inbox"}"#, 400, "invalid"),
        ("POST /api/send", r#"{"user":"ada","terminator":"Inbox","paylod":1}"#, 400, "invalid"),
        ("POST /api/send", r#"{"session":"gone","terminator":"Inbox"}"#, 404, "unknown-session"),
        (
            "POST /api/request",
            r#"{"user":"ada","endpoint":"Ui","reply_to":"Nowhere"}"#,
            400,
            "invalid",
        ),
        ("POST /api/publish", r#"{"topic":""}"#, 400, "invalid"),
        ("POST /api/publish", &sized(70_000), 413, "too-large"),
        ("POST /api/publish", &sized((1024 + 64) * 1024), 413, "too-large"),
        ("POST /api/settle", "{}", 400, "invalid"),
        ("POST /api/settle", r#"{"token":"none"}"#, 404, "unknown-job"),
        ("POST /api/ask", r#"{"session":"gone","endpoint":"Ui"}"#, 404, "unknown-session"),
        ("GET /api/sessions?usr=ada", "", 400, "invalid"),
        ("GET /api/sessions/gone", "", 404, "unknown-session"),
        ("GET /api/topics/news/history?after=nonsense", "", 410, "history-lost"),
        ("POST /api/users/ada/revoke?days=0", "", 400, "invalid"),
        ("POST /api/services/gone/pause", "", 404, "unknown-service"),
        ("POST /api/dead-letters/x/retry", "", 400, "invalid"),
        ("DELETE /api/dead-letters/99", "", 404, "unknown-job"),
        ("GET /api/send", "", 405, "method-not-allowed"),
        ("GET /api/nothing", "", 404, "not-found"),
    ];
    for (route, body, status, kind) in cases {
        println!("{route} {body:.80}");
        assert_problem(&node.call(route, body).await, status, kind);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retried_call_has_one_effect_even_after_a_crash_and_a_malformed_batch_has_none() {
    let (mut node, app) = start().await;
    let (builder, mut inbox) = with_inbox(node.client(&token_of("ada")));
    let (_ada, _) = connect(builder).await;
    let send = |payload: u8| json!({ "user": "ada", "terminator": "Inbox", "payload": payload });
    let publish = |payload: u8| json!({ "topic": "news", "payload": payload });
    let effects = json!([
        { "send": send(2) },
        { "send": { "session": "gone", "terminator": "Inbox" } },
        { "publish": publish(2) },
        { "job": { "service": "app", "payload": "chore" } },
    ]);
    let calls =
        [("send", send(1)), ("publish", publish(1)), ("batch", json!({ "effects": effects }))];
    let mut answers = Vec::new();
    for round in 0..3 {
        for (index, (name, body)) in calls.iter().enumerate() {
            let headers = [
                ("authorization", &*format!("Bearer {}", API_KEYS[0])),
                ("idempotency-key", *name),
            ];
            let reply = node.http(&format!("POST /api/{name}"), &headers, &body.to_string()).await;
            assert_eq!(reply.headers.contains_key("idempotent-replayed"), round > 0);
            answers.push(json_of(&reply));
            assert_eq!(answers.last(), answers.get(index));
        }
        if round == 1 {
            node.process.kill();
            node.restart("");
        }
    }
    let results = json!([{ "sessions": 1 }, { "problem": { "status": 404 } }, { "sessions": 0 }, { "sessions": 0 }]);
    assert_has(&answers[2], json!({ "results": results }));
    app.take("payload", "chore").await;

    let headers =
        [("authorization", &*format!("Bearer {}", API_KEYS[0])), ("idempotency-key", "send")];
    for (route, body) in [("POST /api/send", send(9)), ("POST /api/publish", publish(9))] {
        let reply = node.http(route, &headers, &body.to_string()).await;
        assert_has(&json_of(&reply), json!({ "status": 422, "type": "urn:matssocket:key-reused" }));
    }

    let headers = [headers[0], ("idempotency-key", "astray")];
    let astray = json!({ "session": "nobody", "terminator": "Inbox" }).to_string();
    for is_repeat in [false, true] {
        let reply = node.http("POST /api/send", &headers, &astray).await;
        assert_has(&json_of(&reply), json!({ "status": 404 }));
        assert_eq!(reply.headers.contains_key("idempotent-replayed"), is_repeat);
    }

    let malformed =
        json!({ "effects": [{ "publish": publish(9) }, { "send": { "terminator": "Inbox" } }] });
    let reply = node.call("POST /api/batch", &malformed.to_string()).await;
    assert_has(
        &json_of(&reply),
        json!({ "status": 400, "detail": "effects[1]: give either `session` or `user`" }),
    );

    node.api("POST /api/send", send(3)).await;
    for expected in 1..=3 {
        assert_eq!(soon(inbox.recv()).await.unwrap(), expected);
    }
    assert_has(
        &node.api("GET /api/topics/news/history", Null).await,
        json!([{ "payload": 1 }, { "payload": 2 }]),
    );
}

/// Notes the calls, to show that no route was left out.
struct Tour {
    node: Node,
    app: Stub,
    visited: RefCell<Vec<String>>,
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_does_what_it_says() {
    let (node, app) = start().await;
    let tour = Tour { node, app, visited: RefCell::default() };
    tour.messages().await;
    tour.topics().await;
    tour.sessions().await;
    tour.services().await;
    for route in routes(&tour.node).await {
        let fits = |call: &String| {
            let call = call.split('?').next().unwrap().split('/');
            call.clone().count() == route.split('/').count()
                && call.zip(route.split('/')).all(|(a, b)| a == b || b.starts_with('{'))
        };
        assert!(tour.visited.borrow().iter().any(fits), "{route} was not called");
    }
}

impl Tour {
    async fn call(&self, route: &str, body: Value) -> Value {
        self.visited.borrow_mut().push(route.to_owned());
        self.node.api(route, body).await
    }

    async fn expect(&self, route: &str, body: Value, expected: Value) {
        println!("{route}");
        assert_has(&self.call(route, body).await, expected);
    }

    async fn messages(&self) {
        let (builder, mut inbox) = with_inbox(self.node.client(&token_of("ada")));
        let halve =
            async |_: Delivery, n: u8| if n.is_multiple_of(2) { Ok(n / 2) } else { Err("odd") };
        let (ada, session) = connect(builder.endpoint("Ui.halve", halve)).await;
        let one = json!({ "sessions": 1, "connected": 1, "full": 0 });

        self.expect(
            "POST /api/send",
            json!({ "session": session, "terminator": "Inbox", "payload": 1 }),
            one.clone(),
        )
        .await;
        assert_eq!(soon(inbox.recv()).await.unwrap(), 1);
        let request = json!({ "user": "ada", "endpoint": "Ui.halve", "payload": 8, "reply_to": "App.halved", "correlation": "c1" });
        self.expect("POST /api/request", request, one).await;
        let reply =
            json!({ "payload": 4, "properties": { "reply": "resolve", "correlation": "c1" } });
        assert_has(&self.app.take("endpoint", "App.halved").await.json, reply);
        for (n, reply) in [
            (6, json!({ "rejected": false, "payload": 3 })),
            (7, json!({ "rejected": true, "payload": "odd" })),
        ] {
            self.expect(
                "POST /api/ask",
                json!({ "session": session, "endpoint": "Ui.halve", "payload": n }),
                reply,
            )
            .await;
        }

        let deferred = ada.request::<String>("App.defer", ());
        let token = &self.app.take("endpoint", "App.defer").await.json["token"];
        let effects = json!([{ "send": { "user": "ada", "terminator": "Inbox", "payload": 2 } }]);
        let answer = json!({ "token": token, "payload": "later", "effects": effects });
        self.call("POST /api/settle", answer.clone()).await;
        assert_eq!(soon(deferred).await.unwrap(), "later");
        assert_eq!(soon(inbox.recv()).await.unwrap(), 2);
        assert_problem(
            &self.node.call("POST /api/settle", &answer.to_string()).await,
            404,
            "unknown-job",
        );

        self.expect("POST /api/users/ada/close?reason=bye", Null, json!({ "sessions": 1 })).await;
        assert_eq!(end_of(&ada).await.reason, "bye");
    }

    async fn topics(&self) {
        let (bob, session) = connect(self.node.client(&token_of("bob"))).await;
        let (mut room, mut other) =
            (subscribed(&bob, "room/1").await, subscribed(&bob, "other").await);
        self.call("POST /api/publish", json!({ "topic": "room/1", "payload": 1 })).await;
        self.call(
            "POST /api/batch",
            json!({ "effects": [{ "publish": { "topic": "room/1", "payload": 2 } }] }),
        )
        .await;
        assert_eq!([publication(&mut room).await, publication(&mut room).await], [1, 2]);
        self.call("POST /api/topics/room%2F1/volatile", json!(3)).await;
        assert_eq!(publication(&mut room).await, 3);

        self.expect(
            "GET /api/topics?prefix=room",
            Null,
            json!([{ "name": "room/1", "published": 2, "kept": 2 }]),
        )
        .await;
        let history = self.call("GET /api/topics/room%2F1/history", Null).await;
        let after = serde_urlencoded::to_string([("after", &history[0]["id"].as_str())]).unwrap();
        self.expect(
            &format!("GET /api/topics/room%2F1/history?{after}"),
            Null,
            json!([{ "payload": 2 }]),
        )
        .await;
        let present = json!({ "count": 1, "members": [{ "user": "bob", "session": session }] });
        self.expect("GET /api/topics/room%2F1/presence", Null, present).await;

        self.call(&format!("DELETE /api/sessions/{session}/subscriptions/room%2F1"), Null).await;
        self.call("DELETE /api/users/bob/subscriptions/other", Null).await;
        assert_eq!([status(&mut room).await, status(&mut other).await], [SubStatus::NoAuth; 2]);
        self.expect("POST /api/users/bob/revoke?days=1", Null, json!({ "sessions": 1 })).await;
        end_of(&bob).await;
    }

    async fn sessions(&self) {
        let token = token_of("cat");
        let (cat, id) = connect(self.node.client(&token)).await;
        let at = |method: &str, rest: &str| format!("{method} /api/sessions/{id}{rest}");
        self.expect(
            "GET /api/sessions?user=cat&min_version=1.9",
            Null,
            json!([{ "id": id, "app_name": "Shop" }]),
        )
        .await;
        self.expect(
            "GET /api/sessions/count?user=cat&connected=false",
            Null,
            json!({ "count": 0 }),
        )
        .await;
        self.expect(&at("GET", ""), Null, json!({ "user": "cat", "expired": false })).await;

        assert_problem(
            &self.node.call(&at("PUT", "/values/cart?if_present=true"), "0").await,
            404,
            "unknown-key",
        );
        self.call(&at("PUT", "/values/cart"), json!(1)).await;
        self.expect(&at("GET", "/values/cart"), Null, json!(1)).await;
        for (route, value) in [("PUT /api/users/cat/values/cart", 2), ("PUT /api/values/cart", 3)] {
            self.expect(route, json!(value), json!({ "count": 1 })).await;
            self.expect(&at("GET", "/values"), Null, json!({ "cart": value })).await;
        }
        self.call(&at("DELETE", "/values/cart"), Null).await;
        assert_problem(&self.node.call(&at("GET", "/values/cart"), "").await, 404, "unknown-key");

        self.call(&at("GET", "/trace"), Null).await;
        soon(cat.send("App.traced", ())).await.unwrap();
        let trace = self.call(&at("GET", "/trace"), Null).await.to_string();
        assert!(trace.contains("App.traced") && !trace.contains(&token), "{trace}");

        for (route, resumes) in
            [(at("POST", "/disconnect"), 1), ("POST /api/users/cat/disconnect".into(), 2)]
        {
            self.expect(&route, Null, json!({ "connected": 1 })).await;
            until(async || {
                self.call("GET /api/nodes", Null).await[0]["stats"]["sessions_resumed"] == resumes
            })
            .await;
        }
        soon(cat.send("App.back", ())).await.unwrap();
        self.call(&at("DELETE", "?reason=done"), Null).await;
        assert_eq!(end_of(&cat).await.reason, "done");
    }

    async fn services(&self) {
        let (dan, _) = connect(self.node.client(&token_of("dan"))).await;
        let state = |state: &str| json!({ "state": state });
        self.expect("POST /api/services/app/pause", Null, state("PAUSED")).await;
        soon(dan.send("App.waiting", ())).await.unwrap();
        self.expect("POST /api/services/app/resume", Null, state("ACTIVE")).await;
        self.app.take("endpoint", "App.waiting").await;
        self.expect(
            "POST /api/services/app/status",
            json!({ "status": "RED", "title": "on fire" }),
            state("PAUSED"),
        )
        .await;
        assert!(self.call("GET /api/services", Null).await.to_string().contains("on fire"));
        self.expect("POST /api/services/app/status", json!({ "status": "GREEN" }), state("ACTIVE"))
            .await;

        assert!(matches!(
            soon(dan.request::<Value>("App.fail", 5)).await,
            Err(RequestError::Rejected(_))
        ));
        self.app.take("endpoint", "App.fail").await;
        let letters = async || self.call("GET /api/dead-letters?service=app", Null).await;
        assert_has(
            &letters().await,
            json!([{ "user": "dan", "endpoint": "App.fail", "payload": 5 }]),
        );
        self.call(&format!("POST /api/dead-letters/{}/retry", letters().await[0]["id"]), Null)
            .await;
        self.app.take("endpoint", "App.fail").await;
        until(async || letters().await[0].is_object()).await;
        self.call(&format!("DELETE /api/dead-letters/{}", letters().await[0]["id"]), Null).await;
        assert_eq!(letters().await, json!([]));
    }
}
