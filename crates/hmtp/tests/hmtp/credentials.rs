//! Credentials that expire, are revoked, or stop passing the authenticator.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use matssocket_hmtp::{AuthQuery, Kind, Value};
use matssocket_server::authentication::{Login, Peer};
use matssocket_server::sessions::SessionFilter;
use matssocket_server::setup::Environment;
use matssocket_server::{
    AuthError, Authenticator, Context, Identity, Message, Server, async_trait,
};
use tokio::sync::Notify;

use crate::harness::{
    Node, at, error_of, failure, identity_of, jid, next, server, soon, until, with_endpoints,
};

/// In seconds.
#[derive(Clone)]
struct Clock(Arc<AtomicU64>);

impl Environment for Clock {
    fn now(&self) -> u64 {
        self.0.load(SeqCst) * 1000
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}

#[tokio::test]
async fn an_expired_credential_lets_nothing_in_or_out_until_it_is_renewed() {
    let (clock, gate) = (Clock(Arc::new(1000.into())), Arc::new(Notify::new()));
    let opened = gate.clone();
    let slow = move |_: Message, (): ()| {
        let opened = opened.clone();
        async move {
            opened.notified().await;
            Ok("secret")
        }
    };
    let builder = (server().environment(clock.clone()).query("slow", slow))
        .request("token", async |context: Context, (): ()| Ok(context.credential().to_owned()));
    let node = Node::start(builder).await;
    let actor = node.actor("actor@test");
    let mut raw = node.raw("ada:1001").await;
    raw.send("slow@test", Kind::QueryGet(1), Value::Null).await;
    assert_eq!(raw.ask("get@test", Kind::QueryGet(2), 5).await.payload, 5.into());

    clock.0.store(1001, SeqCst);
    gate.notify_one();
    let late = raw.next().await;
    assert_eq!((&*error_of(&late), late.payload), ("auth/not-authorized", Value::Null));
    for to in ["get@test", "actor@test"] {
        for kind in [Kind::Message, Kind::QueryGet(3), Kind::QuerySet(4)] {
            assert_eq!(error_of(&raw.ask(to, kind, 1).await), "auth/not-authorized");
        }
    }
    actor.sender().message(&jid("ada@test/raw"), "mail").unwrap();
    node.server.send_to_user("ada", "news", "push").await.unwrap();
    let notice = raw.next().await;
    assert_eq!((&*error_of(&notice), notice.from), ("auth/not-authorized", None));
    assert_eq!(error_of(&raw.log_in(AuthQuery::new("ada:999")).await), "auth/not-authorized");

    assert_eq!(raw.log_in(AuthQuery::new("ada:2000")).await.kind, Kind::QueryResult(77));
    let held = [raw.next().await.payload, raw.next().await.payload];
    assert!(held.contains(&"mail".into()) && held.contains(&"push".into()), "{held:?}");
    let token = raw.ask("token@test", Kind::QuerySet(5), Value::Null).await;
    assert_eq!(token.payload, "ada:2000".into());
}

/// Waits before every answer, as one that asks another service does.
#[derive(Clone, Default)]
struct Moody {
    refuses: Arc<AtomicBool>,
    refusals: Arc<AtomicU64>,
}

#[async_trait]
impl Authenticator for Moody {
    async fn authenticate(&self, _: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        identity_of(token)
    }

    async fn reevaluate(
        &self,
        _: &mut Peer,
        token: &str,
        current: &Login,
    ) -> Result<Option<Identity>, AuthError> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        if self.refuses.load(SeqCst) {
            self.refusals.fetch_add(1, SeqCst);
            return Err(AuthError::invalid("not now"));
        }
        (token != current.credential()).then(|| identity_of(token)).transpose()
    }

    fn allows_user_change(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn the_authenticator_is_asked_again_in_both_directions() {
    let moody = Moody::default();
    let node = Node::start(with_endpoints(Server::builder(moody.clone()))).await;
    let actor = node.actor("actor@test");
    let (client, mut mailbox) = node.client("ada", "desk").await;
    for round in 0..20 {
        node.server.send_to_user("ada", "news", round).await.unwrap();
        actor.sender().message(client.jid(), round).unwrap();
        let asked = [client.query_set(&at("set"), round), client.query_set(&at("get"), round)];
        assert_eq!(soon(client.query_get(&at("get"), round)).await, Ok(round.into()));
        for query in asked {
            assert_eq!(soon(query).await, Ok(round.into()));
            assert_eq!(next(&mut mailbox).await.payload, round.into());
        }
    }

    moody.refuses.store(true, SeqCst);
    assert_eq!(failure(client.query_get(&at("get"), 1)).await, "auth/not-authorized");
    actor.sender().message(client.jid(), "held").unwrap();
    assert_eq!(error_of(&next(&mut mailbox).await), "auth/not-authorized");
    node.server.send_to_user("ada", "news", "held").await.unwrap();
    until(async || moody.refusals.load(SeqCst) == 3).await;
    moody.refuses.store(false, SeqCst);
    soon(client.renew("ada")).await.unwrap();
    for _ in 0..2 {
        assert_eq!(next(&mut mailbox).await.payload, "held".into());
    }

    // Its address names Ada, whatever the authenticator allows.
    assert!(soon(client.renew("bo")).await.is_err());
    assert_eq!(soon(client.closed()).await.code, 1008);
}

#[tokio::test]
async fn endless_mail_behind_a_slow_authenticator_does_not_hide_a_revocation() {
    let node = Node::start(Server::builder(Moody::default())).await;
    let (actor, (client, _)) = (node.actor("actor@test"), node.client("ada", "desk").await);
    let flood = async {
        loop {
            while actor.sender().message(client.jid(), 1).is_ok() {}
            tokio::task::yield_now().await;
        }
    };
    let revocation = async {
        node.server.revoke_user("ada", Duration::from_secs(60)).await.unwrap();
        soon(client.closed()).await.code
    };
    assert_eq!(tokio::select! { biased; code = flood => code, code = revocation => code }, 4000);
}

#[tokio::test]
async fn revoking_or_disconnecting_a_user_ends_their_links_and_sessions() {
    let node = Node::start(server()).await;
    let [(ada, _), (bo, _)] = [node.client("ada", "a").await, node.client("bo", "b").await];
    node.server.revoke_user("ada", Duration::from_secs(60)).await.unwrap();
    assert_eq!(soon(ada.closed()).await.code, 4000);
    let refusal = node.socket().await.log_in(AuthQuery::new("ada")).await;
    assert_eq!(error_of(&refusal), "auth/not-authorized");

    assert_eq!(soon(bo.query_get(&at("get"), 1)).await, Ok(1.into()));
    node.server.disconnect_user("bo", "again").await.unwrap();
    assert_eq!(soon(bo.closed()).await.code, 4002);
    until(async || node.server.count_sessions(&SessionFilter::default()).await.unwrap() == 0).await;
}

#[tokio::test]
async fn queries_that_were_waiting_neither_run_nor_answer_once_the_credential_is_refused() {
    let (moody, gate, runs) =
        (Moody::default(), Arc::new(Notify::new()), Arc::new(AtomicU64::new(0)));
    let shared = (gate.clone(), runs.clone());
    let slow = move |_: Message, _: i32| {
        let (gate, runs) = shared.clone();
        async move {
            runs.fetch_add(1, SeqCst);
            gate.notified().await;
            Ok("secret")
        }
    };
    let mut limits = matssocket_server::Limits::default();
    limits.max_running_handlers = 1;
    let builder = with_endpoints(Server::builder(moody.clone())).limits(limits);
    let mut raw = Node::start(builder.query("slow", slow)).await.raw("ada").await;
    for id in 0..2 {
        raw.send("slow@test", Kind::QueryGet(id), 1).await;
    }
    assert_eq!(raw.ask("set@test", Kind::QuerySet(2), 1).await.kind, Kind::QueryResult(2));

    moody.refuses.store(true, SeqCst);
    assert_eq!(error_of(&raw.ask("get@test", Kind::QueryGet(3), 1).await), "auth/not-authorized");
    gate.notify_one();
    for _ in 0..2 {
        assert_eq!(error_of(&raw.next().await), "auth/not-authorized");
    }
    assert_eq!(runs.load(SeqCst), 1);
}
