//! The snippets on the manual's pages for the HTTP API and for back ends.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::manual::{blocks, page};
use crate::node::{
    API_KEYS, JWT, Node, command, connect, publication, run, subscribed, token_of, with_inbox,
};
use crate::soon;
use crate::stub::Stub;

fn json_blocks(name: &str) -> Vec<Value> {
    let page = page(name);
    let texts = blocks(&page).filter(|(language, _)| *language == "json");
    texts.map(|(_, text)| serde_json::from_str(text).unwrap()).collect()
}

fn start(app: &Stub) -> Node {
    Node::start(&format!("{JWT}\n{}\n[[topics]]\npattern = '*'", app.as_service()))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs curl"]
async fn the_calls_to_the_api_do_what_they_say() {
    let app = Stub::back_end().await;
    let node = start(&app);
    let (builder, mut inbox) = with_inbox(node.client(&token_of("alice")));
    let (alice, _) = connect(builder).await;
    let mut prices = subscribed(&alice, "public:prices").await;
    let mut news = subscribed(&alice, "public:news").await;

    let page = page("http-api");
    let (_, curl) = blocks(&page).find(|(language, _)| *language == "sh").unwrap();
    let curl = curl.replace(":8081", &format!(":{}", node.admin_port));
    let mut shell = command("sh", node.dir.path());
    run(shell.args(["-c", &curl]).env("API_KEY", API_KEYS[0])).json();
    assert_eq!(publication(&mut prices).await["tea"], 3.5);

    node.api("POST /api/batch", json_blocks("http-api").remove(0)).await;
    assert_eq!(soon(inbox.recv()).await.unwrap(), 1);
    assert_eq!(publication(&mut news).await, 2);
    assert_eq!(app.take("type", "send").await.json["payload"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_back_end_is_called_and_can_answer_as_shown() {
    let [call, answer] = json_blocks("backends").try_into().unwrap();
    let app = Stub::start(move |_| (200, answer.clone())).await;
    let node = start(&app);
    let (alice, _) = connect(node.client(&token_of("alice"))).await;
    let mut notes = subscribed(&alice, "user:alice").await;

    let reply: u64 = soon(alice.request("App.addNote", "buy tea")).await.unwrap();
    assert_eq!((reply, publication(&mut notes).await), (17, "buy tea".into()));
    let made = app.take("type", "request").await.json;
    let fields = |call: &Value| BTreeSet::from_iter(call.as_object().unwrap().keys().cloned());
    assert_eq!(fields(&made), fields(&call));
    for field in ["attempt", "endpoint", "user", "properties", "payload"] {
        assert_eq!(made[field], call[field]);
    }
}
