//! The authenticator's hooks on an open socket, and what happens without them.

use std::future::pending;

use matssocket_server::authentication::{Login, Peer};
use matssocket_server::{
    AuthError, Authenticator, Builder, Context, Identity, Server, async_trait,
};
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{
    Client, Log, app, authenticate, limits, message, millis, seconds, start, with_echo,
};

/// Lets everyone in but those whose token names a way to fail.
async fn troubled(token: String) -> Result<Identity, AuthError> {
    match &*token {
        "unavailable" => Err(AuthError::unavailable("secret")),
        "hang" => pending().await,
        "failed" => Err(AuthError::failed("secret")),
        "panic" => panic!("secret"),
        "blank user" => Ok(Identity::new(" ")),
        _ => Ok(Identity::new("ann")),
    }
}

const TROUBLES: [(&str, u16); 5] = [
    ("unavailable", 1013),
    ("hang", 1013),
    ("failed", 1008),
    ("panic", 1008),
    ("blank user", 1008),
];

fn with_whoami(builder: Builder) -> Builder {
    builder.request("Who", async |context: Context, (): ()| {
        Ok([context.user_id(), context.credential()].map(str::to_owned))
    })
}

#[tokio::test(start_paused = true)]
async fn an_invalid_or_expired_credential_gets_no_session() {
    let node = start(app()).await;

    assert_eq!(node.refusal("nobody", None).await, (1008, "no such user".into()));
    assert_eq!(node.refusal("ann@1", None).await, (1008, "the credential has expired".into()));
    assert_eq!(node.census().await.sessions, 0);
}

#[tokio::test(start_paused = true)]
async fn trouble_with_a_hello_gives_nothing_away_and_leaves_the_session_it_names_alone() {
    let node = start(with_echo(Server::builder(troubled))).await;
    let mut owner = node.connect("good").await;

    for (token, expected) in TROUBLES {
        let (code, reason) = node.refusal(token, Some(&owner.session)).await;
        assert_eq!(code, expected, "{token}");
        assert!(reason.starts_with("authentication") && !reason.contains("secret"), "{reason}");
        assert_eq!(owner.resolve("Echo", 1).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn only_passing_trouble_with_a_later_credential_spares_the_session() {
    let node = start(Server::builder(troubled)).await;
    for (token, expected) in TROUBLES {
        let mut client = node.connect("good").await;
        client.write(json!({"t": "AUTH", "auth": token})).await;
        assert_eq!(client.closed().await.0, expected, "{token}");

        if expected == 1013 {
            node.resume("good", &client.session).await;
        } else {
            assert_eq!(node.refusal("good", Some(&client.session)).await.0, 4001);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_credential_holds_messages_until_it_is_renewed() {
    let node = start(with_whoami(app())).await;
    let mut client = node.connect(&node.expiring_token("ann", seconds(5))).await;
    assert_eq!(client.resolve("Echo", 1).await, 1);
    sleep(seconds(5)).await;

    let held = client.request("Who", ()).await;
    client.expect("REAUTH").await;
    client.write(json!({"t": "AUTH", "auth": "nobody"})).await;
    client.ping().await;
    client.hears_nothing().await;

    let renewed = node.expiring_token("ann", seconds(5));
    client.write(json!({"t": "AUTH", "auth": renewed})).await;
    assert_eq!(client.answer_to(&held).await["msg"], json!(["ann", renewed]));
}

#[tokio::test(start_paused = true)]
async fn no_payload_leaves_on_an_expired_credential() {
    let builder = app().request("Slow", async |_: Context, (): ()| {
        sleep(seconds(2)).await;
        Ok(())
    });
    let node = start(builder).await;
    for kind in ["SEND", "PUB", "RESOLVE"] {
        let mut client = node.connect(&node.expiring_token("ann", seconds(1))).await;
        client.subscribe(kind).await;
        if kind == "RESOLVE" {
            client.request("Slow", ()).await;
        }
        client.hears_nothing_for(millis(1500)).await;
        match kind {
            "SEND" => node.send(&*client.session, "Inbox", ()).await.unwrap(),
            "PUB" => node.publish(kind, ()).await.unwrap(),
            _ => {}
        }

        client.expect("REAUTH").await;
        client.hears_nothing().await;
        client.write(json!({"t": "AUTH", "auth": "ann"})).await;
        client.expect(kind).await;
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_the_current_credential_is_not_authenticated_again() {
    let calls = Log::new();
    let counting = move |token: String| async move {
        calls.note(token);
        Ok(Identity::new("ann"))
    };
    let node = start(with_echo(Server::builder(counting))).await;
    let mut client = node.connect("first").await;
    for token in ["first", "second", "second"] {
        client.write(json!({"t": "AUTH", "auth": token})).await;
        client.resolve("Echo", ()).await;
        node.send(&*client.session, "Inbox", ()).await.unwrap();
        client.pushed().await;
    }

    assert_eq!(calls.entries(), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_connection_cannot_change_its_user() {
    let node = start(app()).await;
    let mut client = node.connect("ann").await;
    let mut request = message("REQUEST", "Echo", 0, ());
    request["auth"] = "bob".into();
    client.write(request).await;

    let (code, reason) = client.closed().await;
    assert_eq!(code, 1008);
    assert!(reason.contains("does not match"), "{reason}");
}

#[tokio::test(start_paused = true)]
async fn by_default_no_topic_and_no_debug_field_is_allowed() {
    let node = start(with_echo(Server::builder(authenticate))).await;
    let mut client = node.connect("ann").await;
    client.write(json!({"t": "SUB", "eid": "news"})).await;
    client.expect("SUB_NO_AUTH").await;
    assert_eq!(node.census().await.topics, 0);
    node.publish("news", ()).await.unwrap();

    let mut request = message("REQUEST", "Echo", 0, ());
    request["rd"] = 255.into();
    client.write(request).await;
    assert_eq!(client.expect("RESOLVE").await.get("debug"), None);
    client.hears_nothing().await;
}

/// Uses every hook. Each takes a while, and logs when it begins and ends.
#[derive(Clone, Copy)]
struct Thorough {
    calls: Log<&'static str>,
    /// Credentials and topics that are no longer allowed.
    revoked: Log<&'static str>,
}

impl Thorough {
    fn new() -> Self {
        Self { calls: Log::new(), revoked: Log::new() }
    }

    async fn check(&self, hook: &'static str, subject: &str) -> Result<(), AuthError> {
        self.calls.note(hook);
        sleep(millis(10)).await;
        self.calls.note("done");
        match self.revoked.entries().contains(&subject) {
            true => Err(AuthError::invalid("revoked")),
            false => Ok(()),
        }
    }
}

#[async_trait]
impl Authenticator for Thorough {
    async fn on_open(&self, peer: &mut Peer) -> Result<(), AuthError> {
        peer.max_hello_bytes = 500;
        peer.extensions.insert("kept");
        self.check("open", "everyone").await
    }

    async fn authenticate(&self, peer: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        assert_eq!(peer.hello.as_ref().unwrap().app_name, "Shop");
        peer.max_message_bytes = 2000;
        peer.idle_timeout = seconds(10);
        self.check("authenticate", token).await.map(|()| Identity::new(token))
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        token: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        assert!(peer.session_id.is_some() && peer.extensions.get() == Some(&"kept"));
        self.check("reevaluate", token).await?;
        Ok((token != current.credential()).then(|| Identity::new(token)))
    }

    async fn allows_topic(&self, _: &mut Peer, _: &Login, topic: &str) -> Result<bool, AuthError> {
        self.check("topic", topic).await.map(|()| topic.starts_with("public"))
    }

    fn allows_user_change(&self) -> bool {
        true
    }
}

#[tokio::test(start_paused = true)]
async fn the_hooks_of_one_connection_never_overlap() {
    let hooks = Thorough::new();
    let node = start(with_echo(Server::builder(hooks))).await;
    let mut client = node.connect("ann").await;
    client.write(json!({"t": "SUB", "eid": "public"})).await;
    hooks.calls.reaches(7).await;
    node.send(&*client.session, "Inbox", ()).await.unwrap();
    let request = client.request("Echo", ()).await;
    client.answer_to(&request).await;

    let expected = ["open", "authenticate", "reevaluate", "topic", "reevaluate", "reevaluate"];
    assert_eq!(hooks.calls.reaches(12).await, expected.map(|hook| [hook, "done"]).concat());
}

#[tokio::test(start_paused = true)]
async fn the_open_hook_can_refuse_a_socket() {
    let hooks = Thorough::new();
    let node = start(Server::builder(hooks)).await;
    hooks.revoked.note("everyone");

    assert_eq!(Client::dial(&node).closed().await, (1008, "revoked".into()));
}

#[tokio::test(start_paused = true)]
async fn hooks_can_set_a_connections_own_limits() {
    let node = start(with_echo(Server::builder(Thorough::new()))).await;
    assert_eq!(node.refusal(&"x".repeat(500), None).await.0, 1009);

    let mut client = node.connect("ann").await;
    client.resolve("Echo", "x".repeat(1500)).await;
    client.request("Echo", "x".repeat(2000)).await;
    assert_eq!(client.closed().await.0, 1009);

    let mut client = node.connect("ann").await;
    client.hears_nothing_for(seconds(30)).await;
    sleep(seconds(11)).await;
    assert_eq!(node.census().await.owned_sessions, 0);
}

#[tokio::test(start_paused = true)]
async fn a_revoked_credential_holds_pushes_and_a_new_one_may_change_the_user_by_consent() {
    let hooks = Thorough::new();
    let node = start(with_whoami(Server::builder(hooks))).await;
    let mut client = node.connect("ann").await;
    hooks.revoked.note("ann");
    node.send(&*client.session, "Inbox", ()).await.unwrap();
    client.expect("REAUTH").await;
    client.hears_nothing().await;

    client.write(json!({"t": "AUTH", "auth": "bob"})).await;
    client.pushed().await;
    assert_eq!(client.resolve("Who", ()).await, json!(["bob", "bob"]));
    assert_eq!(node.refusal("bob", Some(&client.session)).await.0, 1008, "it is still Ann's");
}

#[tokio::test(start_paused = true)]
async fn a_topic_needs_a_rule_or_the_hook_also_on_resume() {
    let hooks = Thorough::new();
    let own = |login: &Login, topic: &str| topic.strip_prefix("user.") == Some(login.user_id());
    let node = start(Server::builder(hooks).allow_topics(own)).await;
    let mut client = node.connect("ann").await;
    let topics = ["user.ann", "user.bob", "public", "private"];
    client.write_all(topics.map(|topic| json!({"t": "SUB", "eid": topic}))).await;
    for (topic, status) in topics.into_iter().zip(["SUB_OK", "SUB_NO_AUTH"].repeat(2)) {
        assert_eq!(client.expect(status).await["eid"], topic);
    }

    hooks.revoked.note("public");
    let mut client = node.resume("ann", &client.cut()).await;
    assert_eq!(client.expect("SUB_NO_AUTH").await["eid"], "public");
    for topic in topics {
        node.publish(topic, topic).await.unwrap();
    }
    assert_eq!(client.publications(1).await, ["user.ann"]);
    client.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn the_caps_per_user_count_connected_sessions_and_drop_the_oldest_offline_ones() {
    let limits = limits(|limits| {
        limits.max_connected_per_user = 1;
        limits.max_sessions_per_user = 2;
    });
    let node = start(app().limits(limits)).await;
    let (oldest, newer) = (node.offline_session("ann").await, node.offline_session("ann").await);
    let _connected = node.connect("ann").await;

    let (code, reason) = node.refusal("ann", None).await;
    assert_eq!(code, 1008);
    assert!(reason.contains("too many sessions"), "{reason}");
    assert_eq!(node.refusal("ann", Some(&oldest)).await.0, 4001);
    node.resume("ann", &newer).await;
    node.connect("bob").await;
}

#[tokio::test(start_paused = true)]
async fn a_credential_that_ran_out_while_the_node_stood_still_ends_no_session() {
    let node = start(app()).await;
    let session = node.connect("ann").await.session;
    for (standstill, code) in [(seconds(1), 1008), (seconds(30), 1013)] {
        let mut client = Client::dial(&node);
        sleep(millis(1)).await;
        client.hello("ann@1", Some(&session)).await;
        tokio::time::advance(standstill).await;
        assert_eq!(client.closed().await.0, code);
    }
}
