//! The manual's snippets that are not Rust.

use std::collections::HashMap;

use matssocket_server::testing::{Clock, TestClient};
use matssocket_server::{Context, Job, MemoryStore, Service, open};
use matssocket_testkit::Postgres;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Client, Log, app, seconds};

/// The text of each of a page's blocks in this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let path = format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(path).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let blocks = blocks.filter(|(found, _)| *found == language).map(|(_, text)| text.to_owned());
    let blocks = Vec::from_iter(blocks);
    assert!(!blocks.is_empty());
    blocks
}

#[tokio::test(start_paused = true)]
async fn the_conversation_on_the_wire_goes_as_written() {
    let cart = Log::new();
    let till = Service::new("till", async |_: Context<Job>, (): ()| {
        sleep(seconds(1)).await;
        Ok("paid")
    });
    let builder = app()
        .environment(Clock::start())
        .terminator("Cart.add", move |_: Context, item: String| async move {
            cart.note(item);
            Ok(())
        })
        .request("Cart.count", move |_: Context, (): ()| async move { Ok(cart.entries().len()) })
        .forward("Cart.pay", "till")
        .service(till)
        .terminator("Rated", async |_: Context, _: u8| Ok(()));
    let server = builder.start(MemoryStore::new()).await.unwrap();

    let mut client = Client::dial(&server);
    let mut ids = HashMap::<String, String>::new();
    for line in blocks("wire-protocol", "wire").concat().lines() {
        // What the application does, just before the page shows it.
        if line.contains("Ui.rate") {
            server.request(&*ids["<session>"], "Ui.rate", "How was it?", "Rated").await.unwrap();
        } else if line.ends_with(":450}]") {
            server.publish("prices", 450).await.unwrap();
        }
        let line = ids.iter().fold(line.to_owned(), |line, (name, id)| line.replace(name, id));
        match line.split_at(2) {
            ("> ", frame) => client.write_text(frame).await,
            ("< ", frame) => {
                let [mut expected]: [Value; 1] = serde_json::from_str(frame).unwrap();
                let found = client.next().await.unwrap();
                for (field, value) in expected.as_object_mut().unwrap() {
                    if let Some(name) = value.as_str().filter(|text| text.starts_with('<')) {
                        ids.insert(name.to_owned(), found[field].as_str().unwrap().to_owned());
                        *value = found[field].clone();
                    }
                }
                assert_eq!(found, expected);
            }
            _ => {
                assert_eq!(line, "(a new socket)");
                client.cut();
                server.publish("prices", 460).await.unwrap();
                client = Client::dial(&server);
            }
        }
    }
    client.hears_nothing().await;
    assert_eq!(cart.entries(), ["tea", "milk"]);
}

#[tokio::test(start_paused = true)]
async fn a_join_is_published_as_written() {
    let server = app().presence("room:").start(MemoryStore::new()).await.unwrap();
    let alice = TestClient::connect(&server, "alice").await.unwrap();
    let mut presence = alice.subscribe("presence:room:1").await.unwrap();
    let _room = alice.subscribe("room:1").await.unwrap();

    let mut found: Value = presence.next().await;
    let written: Value = serde_json::from_str(&blocks("topics", "json")[0]).unwrap();
    assert_eq!(found["member"].to_string().len(), written["member"].to_string().len());
    found["member"] = written["member"].clone();
    assert_eq!(found, written);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn the_sql_functions_work_as_written() {
    let database = Postgres::shared().create_database();
    let server = app().start(open(&database.url()).await.unwrap()).await.unwrap();
    let alice = TestClient::connect(&server, "alice").await.unwrap();
    let mut orders = alice.subscribe("orders").await.unwrap();

    database.sql("CREATE TABLE orders AS SELECT 7 AS id, 'placed' AS state");
    database.sql(&blocks("postgres", "sql")[0].replace("4fT9…", alice.session().as_str()));
    assert_eq!(alice.pushed::<Value>("Orders.changed").await, json!({"id": 7}));
    assert_eq!(orders.next::<Value>().await, json!({"id": 7, "state": "shipped"}));
}

#[tokio::test]
async fn the_export_file_loads_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.jsonl");
    std::fs::write(&path, &blocks("stores", "json")[0]).unwrap();
    let store = MemoryStore::load(&path).await.unwrap();
    store.save(&path).await.unwrap();
    assert!(std::fs::read_to_string(path).unwrap().contains(r#""payload":"[1.5]""#));
}
