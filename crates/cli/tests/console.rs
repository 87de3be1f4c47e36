//! The console in headless Chromium. `web/test/console.js` has the cases, and plays the operator,
//! the back end and the clients.

#![cfg(unix)]

use std::process::Command;

use matssocket_testkit::{Process, find_program, free_port};
use serde_json::json;

const PASSWORD: &str = "a password for the console";
const API_KEY: &str = "a-key-for-the-http-api-of-this-test";

#[test]
#[ignore = "needs chromium"]
fn an_operator_watches_and_mends_a_server_through_the_console() {
    let (dir, back_end_port) = (tempfile::tempdir().unwrap(), free_port());
    let config = format!(
        r#"
        listen = "127.0.0.1:0"
        store = "memory:"
        node_name = "only-node"
        presence = ["room:"]
        auth.jwt.secrets = ["a secret that signs the tokens of this test"]
        endpoints = [{{ id = "App.*", service = "app" }}]
        topics = [{{ pattern = "room:*" }}]

        [admin]
        listen = "127.0.0.1:0"
        api_keys = ["{API_KEY}"]
        console_password = "{PASSWORD}"

        [services.app]
        url = "http://127.0.0.1:{back_end_port}/"
        secrets = ["whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="]
        attempts = 1
        "#
    );
    std::fs::write(dir.path().join("matssocket.toml"), config).unwrap();
    let binary = env!("CARGO_BIN_EXE_matssocket");
    let serve = || Process::spawn(Command::new(binary).current_dir(&dir).arg("serve"));
    let (server, other) = (serve(), serve());
    let url = |server: &Process, scheme| {
        server.wait_for_line(scheme).rsplit(' ').next().unwrap().to_owned()
    };

    let setting = json!({
        "executablePath": find_program("chromium"),
        "binary": binary,
        "socketUrl": url(&server, "ws://"),
        "consoleUrl": url(&server, "http://"),
        "otherConsoleUrl": url(&other, "http://"),
        "backEndPort": back_end_port,
        "password": PASSWORD,
        "apiKey": API_KEY,
    });
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/web/test/console.js");
    let mut node = Command::new(find_program("node"));
    let mut operator = Process::spawn(node.current_dir(&dir).arg(script).arg(setting.to_string()));
    assert!(operator.wait().success());
}
