//! The HTTP side, on loopback: the upgrade, origins, pre-connect, the out-of-band close, mounting.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use http::HeaderMap;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use matssocket_server::authentication::{HttpRequest, Peer, Route};
use matssocket_server::serving::Listener;
use matssocket_server::{
    AuthError, Authenticator, Builder, Context, Identity, Server, async_trait,
};
use serde_json::json;
use tokio::net::TcpListener;

use crate::harness::{Client, Fault, Node, app, eventually, fetch, limits, start};

const LOOPBACK: &str = "127.0.0.1:0";

async fn listen(builder: Builder) -> (Node, Listener) {
    let node = start(builder).await;
    let listener = node.listen(LOOPBACK).await.unwrap();
    (node, listener)
}

async fn connect(url: &str) -> Client {
    Client::upgrade(url, &[]).await.unwrap().0.greet("ann", None).await
}

fn with_addresses(builder: Builder) -> Builder {
    builder.request("Addresses", async |context: Context, (): ()| {
        Ok((context.remote_addr().map(|addr| addr.ip()), context.originating_addr()))
    })
}

/// Goes through all three routes of a server that is mounted at `path`.
async fn serves_every_route(addr: SocketAddr, path: &str) {
    let pre_connect = fetch(addr, &format!("GET {path}"), &[("authorization", "ann")]).await;
    assert_eq!(pre_connect.status(), 204);

    let mut client = connect(&format!("ws://{addr}{path}?preconnect=true")).await;
    assert_eq!(client.resolve("Addresses", ()).await, json!(["127.0.0.1", null]));

    let close = format!("POST {path}/close_session?session_id={}", client.session);
    assert_eq!(fetch(addr, &close, &[]).await.status(), 200);
    assert_eq!(client.closed().await.0, 4000);
}

#[tokio::test]
async fn the_server_listens_by_itself() {
    let (node, listener) = listen(with_addresses(app())).await;
    serves_every_route(listener.addr(), "/matssocket").await;
    assert_eq!(node.census().await.sessions, 0);

    assert_eq!(Client::upgrade(&format!("{}/more", listener.url()), &[]).await.err(), Some(404));
    let error = node.listen(listener.addr()).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse);
}

#[tokio::test]
async fn it_mounts_in_axum() {
    let node = start(with_addresses(app())).await;
    let router = Router::new().route("/", get("home")).nest_service("/api/ws", node.service());
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let addr = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());

    serves_every_route(addr, "/api/ws").await;
    assert_eq!(fetch(addr, "GET /", &[]).await.body(), "home");
}

#[tokio::test]
async fn it_mounts_in_plain_hyper() {
    let node = start(with_addresses(app())).await;
    let service = TowerToHyperService::new(node.service().at("/ws/"));
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let addr = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(tcp), service.clone()).with_upgrades());
        }
    });

    serves_every_route(addr, "/ws").await;
    assert_eq!(fetch(addr, "GET /", &[]).await.status(), 404);
}

#[tokio::test]
async fn an_origin_must_be_the_same_host_or_listed_on_every_route() {
    let (_node, listener) = listen(app().allow_origin("https://app.example/")).await;
    let own = format!("http://{}", listener.addr());

    for (origin, allowed) in [
        (&*own, true),
        ("https://app.example", true),
        ("https://APP.example", true),
        ("http://app.example", false),
        ("https://app.example.other.example", false),
        ("http://127.0.0.1:1", false),
        ("null", false),
    ] {
        let headers = [("origin", origin), ("authorization", "ann")];
        let refusal = Client::upgrade(&listener.url(), &headers).await.err();
        assert_eq!(refusal, (!allowed).then_some(403), "{origin}");

        let close = "POST /matssocket/close_session?session_id=unknown";
        for line in ["GET /matssocket", "OPTIONS /matssocket", close] {
            let response = fetch(listener.addr(), line, &headers).await;
            let echoed = response.headers().get("access-control-allow-origin");
            assert_eq!(response.status() != 403, allowed, "{origin} {line}");
            assert_eq!(echoed.map(|value| value.to_str().unwrap()), allowed.then_some(origin));
        }
    }
}

#[tokio::test]
async fn a_preflight_allows_credentials_and_the_authorization_header() {
    let (_node, listener) = listen(app().allow_origin("https://app.example")).await;
    let origin = [("origin", "https://app.example")];
    let response = fetch(listener.addr(), "OPTIONS /matssocket", &origin).await;

    assert_eq!(response.status(), 204);
    assert_eq!(response.headers()["access-control-allow-credentials"], "true");
    assert_eq!(response.headers()["access-control-allow-headers"], "authorization");
    assert_eq!(response.headers()["vary"], "Origin");
}

#[tokio::test]
async fn pre_connect_authenticates_and_sets_a_short_lived_cookie() {
    let (_node, listener) = listen(app()).await;
    let get = async |headers: &[_]| fetch(listener.addr(), "GET /matssocket", headers).await;

    let response = get(&[("authorization", "åse")]).await;
    assert_eq!(
        response.headers()["set-cookie"],
        "MatsSocketAuthCookie=w6VzZQ; Max-Age=30; HttpOnly"
    );
    assert_eq!(response.headers()["cache-control"], "no-store");
    let response = get(&[("authorization", "ann"), ("x-forwarded-proto", "https")]).await;
    assert!(response.headers()["set-cookie"].to_str().unwrap().contains("; Secure"));

    assert_eq!(get(&[]).await.status(), 400);
    for (token, status, body) in
        [("nobody", 401, "no such user"), ("ann@never", 500, "authentication failed")]
    {
        let response = get(&[("authorization", token)]).await;
        assert_eq!((response.status().as_u16(), &**response.body()), (status, body));
        assert_eq!(response.headers().get("set-cookie"), None);
    }
}

#[tokio::test]
async fn only_a_post_with_a_session_id_closes_a_session() {
    let (_node, listener) = listen(app()).await;
    let mut client = connect(&listener.url()).await;

    for (method, query, status) in [
        ("GET", &*format!("session_id={}", client.session), 405),
        ("POST", "", 400),
        ("POST", "session_id=", 200),
        ("POST", "session_id=unknown", 200),
    ] {
        let line = format!("{method} /matssocket/close_session?{query}");
        assert_eq!(fetch(listener.addr(), &line, &[]).await.status(), status, "{line}");
    }
    assert_eq!(client.resolve("Echo", 1).await, 1);
}

/// Trusts one partner's pages with sockets only, and takes the user from the pre-connect cookie.
struct Gateway;

#[async_trait]
impl Authenticator for Gateway {
    async fn authenticate(&self, peer: &mut Peer, _: &str) -> Result<Identity, AuthError> {
        Ok(Identity::new(peer.request.pre_connect_credential().unwrap()))
    }

    fn allows_origin(&self, request: &HttpRequest) -> bool {
        request.route() == Route::Upgrade && request.header("origin").unwrap() == "app://partner"
    }

    async fn check_handshake(
        &self,
        peer: &mut Peer,
        response: &mut HeaderMap,
    ) -> Result<(), AuthError> {
        assert!(!format!("{peer:?}").contains("Ym9i"), "Debug shows the cookie");
        response.insert("x-shop", peer.request.query("shop").unwrap().parse().unwrap());
        let forwarded = peer.request.header("X-Forwarded-For");
        peer.originating_addr = forwarded.ok_or(AuthError::unavailable("no proxy"))?.parse().ok();
        Ok(())
    }
}

#[tokio::test]
async fn the_origin_and_handshake_hooks_see_the_request_and_shape_the_response() {
    let builder = with_addresses(Server::builder(Gateway))
        .request("Who", async |context: Context, (): ()| Ok(context.user_id().to_owned()));
    let (_node, listener) = listen(builder).await;
    let url = format!("{}?preconnect&shop=north", listener.url());
    let headers = [
        ("origin", "app://partner"),
        ("cookie", "theme=dark; MatsSocketAuthCookie=Ym9i"),
        ("x-forwarded-for", "192.0.2.7"),
    ];

    let (client, response) = Client::upgrade(&url, &headers).await.unwrap();
    assert_eq!(response["x-shop"], "north");
    assert_eq!(response["set-cookie"], "MatsSocketAuthCookie=; Max-Age=0; HttpOnly");
    let mut client = client.greet("unused", None).await;
    assert_eq!(client.resolve("Who", ()).await, "bob");
    assert_eq!(client.resolve("Addresses", ()).await, json!(["127.0.0.1", "192.0.2.7"]));

    assert_eq!(Client::upgrade(&url, &headers[..2]).await.err(), Some(503));
    assert_eq!(Client::upgrade(&url, &[]).await.err(), Some(403), "the origin hook panics");
    assert_eq!(fetch(listener.addr(), "GET /matssocket", &headers).await.status(), 403);
}

#[tokio::test]
async fn a_node_that_is_full_or_without_its_store_refuses_the_upgrade_with_503() {
    let (node, listener) = listen(app().limits(limits(|limits| limits.max_connections = 1))).await;
    let refusal = async || Client::upgrade(&listener.url(), &[]).await.err();
    let client = connect(&listener.url()).await;
    assert_eq!(refusal().await, Some(503));
    client.close(4000).await;
    eventually("a free seat", async || refusal().await.is_none()).await;

    node.store.set(Fault::Fail);
    let refusal_text = async || {
        let upgrade = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        ];
        let response = fetch(listener.addr(), "GET /matssocket", &upgrade).await;
        (response.status() == 503).then(|| response.into_body())
    };
    let expected = Some("the server cannot reach its store");
    eventually("the refusal", async || refusal_text().await.as_deref() == expected).await;
}
