//! Situations in the official client suites that servers tend to get wrong.

use matssocket_server::authentication::{Login, Peer};
use matssocket_server::monitoring::DebugBits;
use matssocket_server::{
    Action, AuthError, Authenticator, Builder, Context, Endpoint, Identity, Job, Server, Service,
    async_trait,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{
    Client, Cluster, fetch, message, millis, start, with_and_without_bus, with_echo,
};

/// The token is the user, and some users fail a check on cue.
struct OnCue;

fn unless(credential: &str, cue: &str) -> Result<(), AuthError> {
    if credential == cue { Err(AuthError::invalid(cue)) } else { Ok(()) }
}

#[async_trait]
impl Authenticator for OnCue {
    async fn authenticate(&self, _: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        Ok(Identity::new(token).allow_debug(DebugBits::ALL))
    }

    async fn reevaluate(
        &self,
        peer: &mut Peer,
        token: &str,
        _: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        unless(token, "fail-incoming")?;
        self.authenticate(peer, token).await.map(Some)
    }

    async fn reevaluate_outgoing(&self, _: &mut Peer, current: &Login) -> Result<(), AuthError> {
        unless(current.credential(), "fail-outgoing")
    }

    fn allows_user_change(&self) -> bool {
        true
    }

    async fn check_pre_connect(&self, _: &mut Peer, token: &str) -> Result<(), AuthError> {
        unless(token, "fail-pre-connect")
    }

    async fn check_handshake(
        &self,
        peer: &mut Peer,
        _: &mut http::HeaderMap,
    ) -> Result<(), AuthError> {
        unless(&peer.request.pre_connect_credential().unwrap_or_default(), "fail-handshake")
    }
}

/// Milliseconds in the handler, and in the service.
#[derive(Serialize, Deserialize)]
struct Delays(u64, u64);

fn app() -> Builder {
    with_echo(Server::builder(OnCue))
        .endpoint(Endpoint::new("Slow", async |_: Context, delays: Delays| {
            sleep(millis(delays.0)).await;
            Ok(Action::forward("sleeper", delays.1))
        }))
        .service(Service::new("sleeper", async |_: Context<Job>, delay: u64| {
            sleep(millis(delay)).await;
            Ok("slept")
        }))
        .terminator("PushBack", async |context: Context, (): ()| {
            Ok(context.send(context.session_id(), "Inbox", ())?)
        })
        .terminator("CloseSoon", async |context: Context, (): ()| {
            tokio::spawn(async move {
                sleep(millis(250)).await;
                context.server().close_session(context.session_id(), "as asked").await
            });
            Ok(())
        })
}

with_and_without_bus!(a_second_client_takes_over_and_reuses_an_id);

async fn a_second_client_takes_over_and_reuses_an_id(cluster: Cluster) {
    let (here, there) = cluster.pair(app).await;
    for second_node in [&here, &there] {
        let mut first = here.connect("ann").await;
        assert_eq!(first.tell("Slow", Delays(0, 0)).await["cmid"], "0");
        sleep(millis(50)).await;

        let mut second = Client::dial(second_node);
        second.hello("ann", Some(&first.session)).await;
        let request = message("REQUEST", "Slow", 0, Delays(0, 0));
        second.write(request.clone()).await;
        second.welcomed().await;
        assert_eq!(second.answer_to(&request).await["msg"], "slept");

        let (code, reason) = first.closed_already();
        assert_eq!(code, 4003);
        assert!(reason.contains("same MatsSocketSessionId"), "{reason}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reconnects_on_welcome_gets_its_reply() {
    let node = start(app()).await;
    for (endpoint, expected) in [("Slow", json!("slept")), ("Echo", json!([0, 50]))] {
        let mut client = Client::dial(&node);
        client.hello("ann", None).await;
        let request = client.request(endpoint, Delays(0, 50)).await;
        client.welcomed().await;
        let session = client.close(4002).await;

        let mut client = node.resume("ann", &session).await;
        client.write(request.clone()).await;
        assert_eq!(client.conclude(&request).await["msg"], expected);
        client.hears_nothing().await;
    }
}

#[tokio::test(start_paused = true)]
async fn resuming_as_another_user_closes_only_the_intruder() {
    let node = start(app()).await;
    let mut owner = node.connect("ann").await;

    let (code, reason) = node.refusal("bob", Some(&owner.session)).await;
    assert_eq!(code, 1008);
    assert!(reason.contains("does not match"), "{reason}");
    assert_eq!(owner.resolve("Echo", 1).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_re_evaluation_draws_exactly_one_reauth() {
    let node = start(app()).await;
    for token in ["fail-incoming", "fail-outgoing"] {
        let mut client = Client::dial(&node);
        client.hello(token, None).await;
        let request = client.request("Slow", Delays(0, 0)).await;
        client.welcomed().await;
        client.expect("REAUTH").await;
        client.hears_nothing().await;

        client.write(json!({"t": "AUTH", "auth": "standard"})).await;
        assert_eq!(client.conclude(&request).await["msg"], "slept");
        client.hears_nothing().await;
    }
}

#[tokio::test(start_paused = true)]
async fn messages_are_acknowledged_before_the_server_closes_the_session() {
    let node = start(app()).await;
    let mut client = node.connect("ann").await;
    let slow = message("REQUEST", "Slow", 1, Delays(0, 500));
    client.write_all([message("SEND", "CloseSoon", 0, ()), slow]).await;

    assert_eq!(client.expect("ACK").await["cmid"], "0");
    assert_eq!(client.expect("ACK").await["cmid"], "1");
    assert_eq!(client.closed().await, (4000, "as asked".into()));
    node.store_empties().await;
}

#[tokio::test(start_paused = true)]
async fn no_ack_leaves_while_the_handler_runs() {
    let node = start(app()).await;
    let mut client = node.connect("ann").await;
    client.request("Slow", Delays(150, 500)).await;

    client.hears_nothing_for(millis(149)).await;
    client.expect("ACK").await;
    client.expect("RESOLVE").await;
}

#[tokio::test(start_paused = true)]
async fn a_quick_forwarded_reply_replaces_its_ack() {
    let node = start(app()).await;
    let mut client = node.connect("ann").await;
    client.request("Slow", Delays(0, 50)).await;

    assert!(client.expect("RESOLVE").await["smid"].is_string());
    client.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_push_has_the_debug_bits_that_were_asked_for_last() {
    let node = start(app().node_name("north")).await;
    let mut client = node.connect("ann").await;
    let with_debug = |endpoint, cmid, bits: u8| {
        let mut send = message("SEND", endpoint, cmid, ());
        send["rd"] = bits.into();
        send
    };

    client.write(with_debug("PushBack", 0, 3)).await;
    client.expect("ACK").await;
    let debug = &client.pushed().await["debug"];
    assert_eq!(debug["resd"], 3);
    assert_eq!(debug["smcnn"], "north");
    assert!(debug["smcts"].as_u64().unwrap() <= debug["mscts"].as_u64().unwrap());

    client.write_all([with_debug("PushBack", 1, 255), with_debug("PushBack", 2, 0)]).await;
    client.expect("ACK").await;
    client.expect("ACK").await;
    assert_eq!(client.pushed().await.get("debug"), None);
    assert_eq!(client.pushed().await.get("debug"), None);
}

#[tokio::test]
async fn refused_connects_fail_before_a_socket_is_open() {
    let node = start(app()).await;
    let listener = node.listen("127.0.0.1:0").await.unwrap();
    let pre_connect =
        async |token| fetch(listener.addr(), "GET /matssocket", &[("authorization", token)]).await;
    assert_eq!(pre_connect("fail-pre-connect").await.status(), 401);

    let response = pre_connect("fail-handshake").await;
    let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let url = format!("{}?preconnect=true", listener.url());
    assert_eq!(Client::upgrade(&url, &[("cookie", cookie)]).await.err(), Some(401));
}
