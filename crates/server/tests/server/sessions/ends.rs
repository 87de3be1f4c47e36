//! Sessions that are closed or expire, and the report of that.

use std::future::pending;

use matssocket_server::sessions::{Notice, RemovalCause, SessionEnd, SessionFilter};
use matssocket_server::{Builder, Context, SendError};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Log, app, brisk, eventually, in_memory_and_on_postgres, limits, millis, seconds,
};

in_memory_and_on_postgres!(
    each_end_is_reported_once_with_the_user_and_the_values,
    a_report_outlives_a_panic_and_the_node_that_was_making_it,
    only_offline_sessions_expire_and_a_sweep_reports_them,
);

fn reporting(ends: Log<SessionEnd>) -> Builder {
    app().on_session_end(move |end: Context<Notice<SessionEnd>>| async move {
        assert!(end.server().session(&end.session_id).await?.is_none());
        ends.note(SessionEnd::clone(&end));
        Ok(())
    })
}

async fn each_end_is_reported_once_with_the_user_and_the_values(cluster: Cluster) {
    let ends = Log::new();
    let (a, b) = cluster.pair(|| reporting(ends).limits(brisk(|_| ()))).await;

    let ways = [
        ("by the client", Some(4000)),
        ("from afar", Some(4000)),
        ("with its user", Some(4000)),
        ("offline, with its user", None),
        ("offline, from afar", None),
        ("by both nodes at once", Some(4000)),
    ];
    for (earlier, (way, code)) in ways.into_iter().enumerate() {
        let mut client = Some(a.connect("ann").await);
        let session = &*client.as_ref().unwrap().session.clone();
        b.set_value(session, "way", way).await.unwrap();
        b.set_blob(session, vec![0, 255]).await.unwrap();
        if way.starts_with("offline") {
            client = None;
            b.census_shows(|census| census.owned_sessions == 0).await;
        }
        match way {
            "by the client" => _ = client.take().unwrap().close(4000).await,
            "from afar" | "offline, from afar" => b.close_session(session, way).await.unwrap(),
            "by both nodes at once" => {
                tokio::try_join!(a.close_session(session, way), b.close_session(session, way))
                    .unwrap();
            }
            _ => _ = b.close_user("ann", way).await.unwrap(),
        }
        b.store_empties().await;

        let [end] = &ends.entries()[earlier..] else { panic!("{way}: {:?}", ends.entries()) };
        assert_eq!((end.session_id.as_str(), &*end.user_id), (session, "ann"));
        assert_eq!((end.cause, end.close_code.map(|code| code.0)), (RemovalCause::Close, code));
        assert_eq!(end.reason, if way == "by the client" { "" } else { way });
        assert_eq!(Vec::from_iter(end.values.keys()), ["way"]);
        assert_eq!(end.values["way"].decode::<Value>().unwrap(), json!(way));
        assert_eq!(end.blob.as_deref(), Some(&[0, 255][..]));
    }
}

async fn a_report_outlives_a_panic_and_the_node_that_was_making_it(cluster: Cluster) {
    let keys = Log::new();
    let node = || {
        let listener = move |end: Context<Notice<SessionEnd>>| async move {
            end.publish("cleaned", &end.user_id)?;
            keys.note(end.idempotency_key());
            let call = keys.entries().len();
            match call {
                1 => pending().await,
                2 => panic!("not yet"),
                _ => Ok(()),
            }
        };
        app().on_session_end(listener).limits(brisk(|limits| limits.node_lease = seconds(3)))
    };
    let a = cluster.start(node()).await;
    a.connect("ann").await.close(4000).await;
    keys.reaches(1).await;
    let b = cluster.start(node()).await;
    a.isolate().await;

    b.store_empties().await;
    assert_eq!(keys.entries(), vec![keys.entries()[0].clone(); 3]);
    let cleaned = b.history("cleaned", None, 10).await.unwrap();
    assert_eq!(cleaned.len(), 1);
}

async fn only_offline_sessions_expire_and_a_sweep_reports_them(cluster: Cluster) {
    let ends = Log::new();
    // The nodes' own sweeps are too far apart to get there first.
    let limits = limits(|limits| {
        limits.session_lifetime = millis(500);
        limits.poll_interval = seconds(100);
        limits.node_lease = seconds(300);
    });
    let (a, b) = cluster.skewed_pair(|| reporting(ends).limits(limits.clone())).await;
    let mut connected = a.connect("ann").await;
    let leaving = [a.connect("bob").await, b.connect("bob").await];
    for client in &leaving {
        b.set_value(&*client.session, "cart", [1]).await.unwrap();
    }
    let gone = leaving.map(|client| client.cut());

    let expired = SessionFilter { expired: Some(true), ..Default::default() };
    eventually("the expiry", async || b.count_sessions(&expired).await.unwrap() == 2).await;
    for node in [&a, &b] {
        assert!(node.is_expired(&*gone[0]).await.unwrap());
        assert!(node.is_expired("unknown").await.unwrap());
        assert!(!node.is_expired(&*connected.session).await.unwrap());
        assert!(matches!(node.send(&*gone[0], "Inbox", ()).await, Err(SendError::UnknownSession)));
        assert_eq!(node.refusal("bob", Some(&gone[1])).await.0, 4001);
    }

    let (by_a, by_b) = tokio::try_join!(a.sweep_expired(), b.sweep_expired()).unwrap();
    assert_eq!(by_a + by_b, 2);
    b.census_shows(|census| (census.sessions, census.jobs) == (1, 0)).await;
    let is_whole = |end: &SessionEnd| end.user_id == "bob" && end.values.contains_key("cart");
    let reported = Vec::from_iter(ends.entries().iter().map(|end| (end.cause, is_whole(end))));
    assert_eq!(reported, [(RemovalCause::Timeout, true); 2]);
    assert_eq!(connected.resolve("Echo", 1).await, 1);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_session_that_is_deleted_in_the_database_is_lost_and_not_reported() {
    let (cluster, ends) = (Cluster::on_postgres(), Log::new());
    let (a, b) = cluster.pair(|| reporting(ends)).await;
    let deleted = a.offline_session("ann").await;
    cluster.database().sql("DELETE FROM matssocket.sessions");

    assert_eq!(b.refusal("ann", Some(&deleted)).await.0, 4001);
    b.connect("bob").await.close(4000).await;
    b.store_empties().await;
    assert_eq!(Vec::from_iter(ends.entries().into_iter().map(|end| end.user_id)), ["bob"]);
}
