//! A `matssocket serve` in a directory of its own, and ways to talk to it.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use matssocket_auth::sign_token;
use matssocket_client::{
    Client, ClientBuilder, Close, Delivery, State, SubStatus, Subscription, TopicEvent,
};
use matssocket_testkit::{Process, free_port};
use matssocket_webhook::{HeaderMap, Reply, Webhook};
use serde_json::Value;
use tempfile::{TempDir, tempdir};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{soon, until};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_matssocket");
pub(crate) const API_KEYS: [&str; 2] = ["the-first-key-of-the-api", "the-second-key-of-the-api"];
pub(crate) const JWT_SECRET: &str = "a secret of more than thirty-two bytes";
pub(crate) const JWT: &str = "auth.jwt.secrets = 'a secret of more than thirty-two bytes'";

pub(crate) struct Node {
    pub(crate) process: Process,
    pub(crate) dir: TempDir,
    pub(crate) port: u16,
    pub(crate) admin_port: u16,
}

impl Node {
    /// `config` follows the keys for the listeners and the API.
    pub(crate) fn start(config: &str) -> Self {
        Self::start_in(tempdir().unwrap(), config)
    }

    pub(crate) fn start_in(dir: TempDir, config: &str) -> Self {
        let (port, admin_port) = (free_port(), free_port());
        let config = format!(
            "listen = '127.0.0.1:{port}'\nadmin.listen = '127.0.0.1:{admin_port}'\nadmin.api_keys = {API_KEYS:?}\n{config}"
        );
        std::fs::write(dir.path().join("matssocket.toml"), config).unwrap();
        Self { process: serve(dir.path(), ""), dir, port, admin_port }
    }

    pub(crate) fn restart(&mut self, flags: &str) {
        self.process = serve(self.dir.path(), flags);
    }

    pub(crate) fn run(&self, arguments: &str) -> Ran {
        run(&mut matssocket(self.dir.path(), arguments))
    }

    pub(crate) fn url(&self) -> String {
        format!("ws://127.0.0.1:{}/matssocket", self.port)
    }

    pub(crate) fn client(&self, token: &str) -> ClientBuilder {
        let pause = Duration::from_millis(50);
        Client::builder("Shop", "1.10")
            .url(self.url())
            .token(token.to_owned())
            .reconnect_delay(pause, pause * 4)
    }

    /// `route` is a method and a path.
    pub(crate) async fn http(
        &self,
        route: &str,
        headers: &[(&'static str, &str)],
        body: &str,
    ) -> Reply {
        http(self.admin_port, route, headers, body).await
    }

    pub(crate) async fn call(&self, route: &str, body: &str) -> Reply {
        self.http(route, &[("authorization", &format!("Bearer {}", API_KEYS[0]))], body).await
    }

    /// A call that must succeed. A null body is none.
    pub(crate) async fn api(&self, route: &str, body: Value) -> Value {
        let reply =
            self.call(route, &if body.is_null() { String::new() } else { body.to_string() }).await;
        assert!(reply.status.is_success(), "{route}: {}", reply.summary());
        json_of(&reply)
    }
}

fn serve(dir: &Path, flags: &str) -> Process {
    let process = Process::spawn(&mut matssocket(dir, &format!("serve {flags}")));
    process.wait_for_line("The API and the console");
    process
}

pub(crate) async fn http(
    port: u16,
    route: &str,
    headers: &[(&'static str, &str)],
    body: &str,
) -> Reply {
    let (method, path) = route.split_once(' ').unwrap();
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let url = Webhook::new(&format!("http://127.0.0.1:{port}{path}")).unwrap();
    url.call(method.parse().unwrap(), headers, body.to_owned().into()).await.unwrap()
}

pub(crate) fn json_of(reply: &Reply) -> Value {
    if reply.body.is_empty() { Value::Null } else { serde_json::from_slice(&reply.body).unwrap() }
}

/// A program that none of the developer's own settings reach.
pub(crate) fn command(program: impl AsRef<OsStr>, dir: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["MATSSOCKET_", "RUST_LOG", "OTEL_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(dir).env("no_proxy", "*");
    command
}

/// The binary, with arguments that hold no spaces.
pub(crate) fn matssocket(dir: &Path, arguments: &str) -> Command {
    let mut command = command(BINARY, dir);
    command.args(arguments.split_whitespace());
    command
}

#[derive(Debug, PartialEq)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Ran {
    let mut process = Process::spawn(command);
    Ran { code: process.wait().code().unwrap(), stdout: process.stdout(), stderr: process.stderr() }
}

impl Ran {
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout.trim_end()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, code: i32, cause: &str) {
        assert!(
            self.code == code && self.stderr.contains(cause),
            "expected {code} and {cause:?}: {self:?}"
        );
    }
}

pub(crate) fn token(claims: Value) -> String {
    sign_token(
        JWT_SECRET.as_bytes(),
        serde_json::from_value(claims).unwrap(),
        Duration::from_hours(1),
    )
    .unwrap()
}

pub(crate) fn token_of(user: &str) -> String {
    token(serde_json::json!({ "sub": user }))
}

/// The client, and its session's id.
pub(crate) async fn connect(builder: ClientBuilder) -> (Client, String) {
    let client = builder.build().unwrap();
    let session = soon(client.connected()).await.unwrap().to_string();
    (client, session)
}

/// Why the server turns this client away.
pub(crate) async fn refusal(builder: ClientBuilder) -> String {
    soon(builder.build().unwrap().connected()).await.unwrap_err().to_string()
}

pub(crate) async fn end_of(client: &Client) -> Close {
    until(async || matches!(client.state(), State::Ended(_))).await;
    client.connected().await.unwrap_err()
}

/// Adds the terminator `Inbox`.
pub(crate) fn with_inbox(builder: ClientBuilder) -> (ClientBuilder, UnboundedReceiver<Value>) {
    let (pushed, inbox) = unbounded_channel();
    let builder = builder.terminator("Inbox", move |_: Delivery, payload: Value| {
        _ = pushed.send(payload);
        async {}
    });
    (builder, inbox)
}

pub(crate) async fn status(subscription: &mut Subscription) -> SubStatus {
    match soon(subscription.recv()).await {
        Some(TopicEvent::Status(status)) => status,
        other => panic!("expected a status: {other:?}"),
    }
}

pub(crate) async fn subscribed(client: &Client, topic: &'static str) -> Subscription {
    let mut subscription = client.subscribe(topic);
    assert_eq!(status(&mut subscription).await, SubStatus::Ok);
    subscription
}

pub(crate) async fn publication(subscription: &mut Subscription) -> Value {
    match soon(subscription.recv()).await {
        Some(TopicEvent::Publication(publication)) => publication.payload.decode().unwrap(),
        other => panic!("expected a publication: {other:?}"),
    }
}
