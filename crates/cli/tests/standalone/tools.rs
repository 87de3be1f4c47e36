//! The command-line tools: their output and their exit codes.

use std::fs;

use matssocket_testkit::{Postgres, Process, free_port};
use serde_json::{Value, json};

use crate::node::{BINARY, JWT, Node, command, connect, matssocket, run, token_of, with_inbox};
use crate::stub::Stub;
use crate::{assert_has, soon};

#[tokio::test(flavor = "multi_thread")]
async fn the_client_tools_print_json_and_tell_failures_apart() {
    let app = Stub::back_end().await;
    let node = Node::start(&format!(
        "{JWT}\n{}\n[[topics]]\npattern = 'news'\nclaims.level = 3",
        app.as_service()
    ));
    let minted = node.run("token ada --json --ttl 5m --claim level=3").json();
    assert_eq!(minted["expires_in"], 300);
    let token = minted["token"].as_str().unwrap();

    assert_eq!(node.run("request App.echo [1] --user ada").text(), "[1]");
    assert_eq!(
        node.run("request App.echo [1] --user ada --json").json(),
        json!({ "rejected": false, "payload": [1] })
    );
    assert_eq!(node.run("send App.note --user ada --json").json(), json!({ "acknowledged": true }));
    let rejected = node.run("request App.reject --user ada --json");
    assert_eq!((rejected.code, &*rejected.stdout), (3, "{\"rejected\":true,\"payload\":\"no\"}\n"));

    let closed = format!("127.0.0.1:{}", free_port());
    let failures = [
        ("request App.echo", 2, "--token"),
        ("request App.echo text --user ada", 2, "not JSON"),
        ("request App.echo --user ada --url ftp://127.0.0.1", 2, "bad URL"),
        ("request App.echo --token nonsense", 3, "not a signed JWT"),
        ("send Unknown --user ada", 3, "refused the message"),
        ("subscribe news --user ada", 3, "may not subscribe"),
        ("sessions --api-key wrong", 3, "401"),
        (
            &format!("send App.note --user ada --timeout 1s --url ws://{closed}"),
            4,
            "Connection refused",
        ),
        (&format!("sessions --api http://{closed}"), 4, "cannot connect"),
    ];
    for (arguments, code, cause) in failures {
        let ran = node.run(arguments);
        ran.assert_fails(code, cause);
        assert_eq!(ran.stdout, "", "{arguments}");
    }

    let listen = |arguments: &str| {
        let process = Process::spawn(&mut matssocket(node.dir.path(), arguments));
        process.wait_for_stderr_line("Listening.");
        process
    };
    let mut ada =
        listen(&format!("subscribe news --terminator Inbox --count 2 --json --token {token}"));
    let mut bob = listen("subscribe --terminator Inbox --user bob");
    assert_eq!(node.run("sessions --count --connected --json").json(), json!({ "count": 2 }));
    assert_has(
        &node.run("sessions --user bob --json").json(),
        json!({ "user": "bob", "app_name": "matssocket" }),
    );
    assert_eq!(node.run("sessions --connected").text().lines().count(), 3);

    node.api("POST /api/publish", json!({ "topic": "news", "payload": 1 })).await;
    assert_eq!(ada.wait_for_line("news"), r#"{"topic":"news","payload":1}"#);
    node.api("POST /api/send", json!({ "user": "ada", "terminator": "Inbox", "payload": 2 })).await;
    assert_eq!(ada.wait_for_line("Inbox"), r#"{"terminator":"Inbox","payload":2}"#);
    assert!(ada.wait().success());
    node.api("POST /api/users/bob/close", Value::Null).await;
    assert_eq!(bob.wait().code(), Some(3));
}

/// Leaves a session with a push in the default store, moves that to `target`, and resumes there.
async fn move_a_session(target: &str) -> Node {
    let mut node = Node::start(JWT);
    let (ada, session) = connect(node.client(&token_of("ada"))).await;
    ada.leave().await;
    node.api(
        "POST /api/send",
        json!({ "session": session, "terminator": "Inbox", "payload": "kept" }),
    )
    .await;
    assert!(node.process.terminate().success());

    let exported = node.run("store export all.jsonl --json").json();
    assert_eq!(exported["sessions"], 1);
    assert_eq!(
        node.run(&format!("store migrate --json --store {target}")).json(),
        json!({ "migrated": true })
    );
    let export = fs::read_to_string(node.dir.path().join("all.jsonl")).unwrap();
    fs::write(node.dir.path().join("cut.jsonl"), export.trim_end().rsplit_once('\n').unwrap().0)
        .unwrap();
    assert_eq!(node.run(&format!("store import cut.jsonl --store {target}")).code, 1);
    let pipe = r#""$0" store export - | "$0" store import - --json --store "$1""#;
    assert_eq!(
        run(command("sh", node.dir.path()).args(["-c", pipe, BINARY, target])).json(),
        exported
    );
    node.run(&format!("store import all.jsonl --store {target}")).assert_fails(1, "empty");

    node.restart(&format!("--store {target}"));
    let (builder, mut inbox) = with_inbox(node.client(&token_of("ada")).resume(session));
    let _ada = connect(builder).await;
    assert_eq!(soon(inbox.recv()).await.unwrap(), "kept");
    node
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_moves_to_another_file_and_mistakes_lose_nothing() {
    let node = move_a_session("sqlite://moved.db").await;
    node.run("store export all.jsonl").assert_fails(1, "cannot create all.jsonl");
    node.run("store export other.jsonl --store sqlite://typo.db")
        .assert_fails(2, "no store at typo.db");
    node.run("store import all.jsonl --store memory:").assert_fails(2, "memory:");
    assert!(node.run("store migrate --print").text().contains("CREATE TABLE"));

    let mut damaged = fs::read(node.dir.path().join("matssocket.db")).unwrap();
    while let Some(at) = damaged.windows(4).position(|bytes| bytes == b"kept") {
        damaged[at] = 0xFF;
    }
    fs::write(node.dir.path().join("damaged.db"), damaged).unwrap();
    node.run("store export half.jsonl --store sqlite://damaged.db")
        .assert_fails(1, "stored data is damaged");
    assert!(!node.dir.path().join("half.jsonl").exists());

    let below = node.dir.path().join("below");
    fs::create_dir(&below).unwrap();
    run(&mut matssocket(&below, "store export copy.jsonl -c ../matssocket.toml")).text();
    run(&mut matssocket(
        &below,
        "store import copy.jsonl -c ../matssocket.toml --store sqlite://here.db",
    ))
    .text();
    assert!(below.join("here.db").is_file(), "a flag's path starts where the command runs");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres"]
async fn a_store_moves_from_sqlite_to_postgres() {
    let [database, unused] = [(); 2].map(|()| Postgres::shared().create_database());
    let node = move_a_session(&database.url()).await;
    node.run(&format!("store export - --store {}", unused.url()))
        .assert_fails(1, "cannot open the store");
}
