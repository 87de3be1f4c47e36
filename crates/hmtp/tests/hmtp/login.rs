use std::time::Duration;

use matssocket_hmtp::{AuthQuery, AuthResult, Client, ConnectError, Kind, Value};
use matssocket_server::Limits;
use matssocket_server::sessions::SessionFilter;
use tokio_tungstenite::connect_async;
use tokio_tungstenite::tungstenite::Error::Http;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::harness::{Node, error_of, jid, server, soon, until};

#[tokio::test]
async fn the_address_names_whom_the_authenticator_found() {
    let node = Node::start(server()).await;
    let login = AuthQuery { uid: Some("root".into()), ..AuthQuery::new("ada").resource("desk") };
    let answer = node.socket().await.log_in(login).await;
    assert_eq!(answer.kind, Kind::QueryResult(77));
    assert_eq!(answer.payload, AuthResult(jid("ada@test/desk")).into());

    let connect = || Client::connect(&node.url, AuthQuery::new("bo@example.com"));
    let [(one, _), (two, _)] = [soon(connect()).await.unwrap(), soon(connect()).await.unwrap()];
    assert_eq!([one.jid().bare(), two.jid().bare()], [0, 1].map(|_| jid("bo@example.com")));
    assert_ne!(one.jid(), two.jid());
}

#[tokio::test]
async fn nothing_is_routed_before_a_login_which_may_be_tried_again() {
    let node = Node::start(server()).await;
    let mut raw = node.socket().await;
    for kind in [Kind::Message, Kind::QueryGet(1), Kind::QuerySet(2)] {
        assert_eq!(error_of(&raw.ask("get@test", kind, 1).await), "auth/not-authorized");
    }
    let refusal = raw.log_in(AuthQuery::new("ada:secret")).await;
    assert_eq!(error_of(&refusal), "auth/not-authorized");
    assert_eq!(refusal.payload.field("_credentials"), Some(&Value::Null));
    let refusal = raw.log_in(AuthQuery::new("ada").resource("a\nb")).await;
    assert_eq!(error_of(&refusal), "modify/address-malformed");
    assert_eq!(raw.log_in(AuthQuery::new("ada")).await.kind, Kind::QueryResult(77));
    assert_eq!(raw.ask("get@test", Kind::QueryGet(1), 5).await.payload, 5.into());
}

#[tokio::test]
async fn a_link_that_does_not_log_in_is_closed() {
    let node = Node::start(server()).await;
    let mut guesser = node.socket().await;
    for login in [AuthQuery::new("ada:1"), AuthQuery::new("ada:x"), AuthQuery::default()] {
        assert_eq!(error_of(&guesser.log_in(login).await), "auth/not-authorized");
    }
    assert_eq!(guesser.try_next().await, Err(1008));

    let mut uploader = node.socket().await;
    uploader.send("get@test", Kind::Message, "a".repeat(40_000)).await;
    assert_eq!(uploader.try_next().await, Err(1009));

    let mut limits = Limits::default();
    limits.hello_timeout = Duration::from_millis(50);
    let node = Node::start(server().limits(limits)).await;
    assert_eq!(node.socket().await.try_next().await, Err(1001));
}

#[tokio::test]
async fn an_address_in_use_is_refused_until_it_is_free() {
    let node = Node::start(server()).await;
    let (first, _) = node.client("ada", "desk").await;
    let _actor = node.actor("game@test/1");
    let mut second = node.socket().await;
    for login in [AuthQuery::new("ada").resource("desk"), AuthQuery::new("game")] {
        assert_eq!(error_of(&second.log_in(login).await), "cancel/conflict");
    }
    assert!(node.broker.register(jid("ada@test")).is_err());
    assert_eq!(soon(first.close()).await.code, 1000);
    assert_eq!(second.log_in(AuthQuery::new("ada").resource("desk")).await.kind.error(), None);

    drop(second);
    let all = SessionFilter::default();
    until(async || node.server.count_sessions(&all).await.unwrap() == 0).await;
    until(async || node.server.stats().connections == 0).await;
}

#[tokio::test]
async fn foreign_pages_and_sockets_past_the_limit_are_refused_the_upgrade() {
    let mut limits = Limits::default();
    limits.max_connections = 1;
    let node = Node::start(server().limits(limits).allow_origin("https://app.example")).await;
    let from = |origin: &str| {
        let mut request = node.url.as_str().into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        soon(connect_async(request))
    };
    assert!(matches!(from("https://other.example").await, Err(Http(it)) if it.status() == 403));
    let _first = from("https://app.example").await.unwrap();
    let second = soon(Client::connect(&node.url, AuthQuery::new("ada"))).await;
    assert!(matches!(second, Err(ConnectError::Status(503))), "{second:?}");
}
