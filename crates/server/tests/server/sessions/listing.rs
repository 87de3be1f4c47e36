//! Stored sessions, this node's live ones, and what went in and out of them.

use matssocket_server::monitoring::{Direction, EndpointKind, Resolution};
use matssocket_server::sessions::{SessionFilter, SessionSnapshot};
use matssocket_server::{Context, Job, Service};
use serde_json::json;

use crate::harness::{
    Client, Cluster, Node, app, eventually, in_memory_and_on_postgres, seconds, start,
    with_and_without_bus,
};

in_memory_and_on_postgres!(every_node_lists_and_counts_the_sessions_that_match);
with_and_without_bus!(
    snapshots_and_live_views_show_a_nodes_own_sessions_without_credentials,
    only_the_session_that_is_recorded_keeps_its_latest_envelopes,
);

async fn every_node_lists_and_counts_the_sessions_that_match(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let connect = async |node: &Node, user, app| {
        let mut client = Client::dial(node);
        client.app = app;
        client.greet(user, None).await
    };
    let offline = connect(&a, "bob", ("Shop", "1.10.0-rc1")).await.cut();
    a.census_shows(|census| census.owned_sessions == 0).await;
    b.send(&*offline, "Inbox", ()).await.unwrap();
    let clients = [
        connect(&a, "ann", ("Shop", "1.9")).await,
        connect(&b, "ann", ("Shop", "1.10")).await,
        connect(&b, "bob", ("Till", "2")).await,
    ];
    let [old, new, till] = clients.each_ref().map(|client| &*client.session);

    for (filter, mut expected) in [
        (json!({}), vec![old, new, till, &offline]),
        (json!({"connected": true}), vec![old, new, till]),
        (json!({"connected": false}), vec![&offline]),
        (json!({"user_id": "bob"}), vec![till, &offline]),
        (json!({"user_id": "an"}), vec![]),
        (json!({"app_name": "Shop"}), vec![old, new, &offline]),
        (json!({"min_app_version": "1.10"}), vec![new, till]),
        (json!({"min_app_version": "1.9.1", "app_name": "Shop"}), vec![new, &offline]),
        (json!({"user_id": "bob", "connected": true, "expired": false}), vec![till]),
        (json!({"expired": true}), vec![]),
    ] {
        let filter: SessionFilter = serde_json::from_value(filter).unwrap();
        let mut listed = Vec::new();
        for node in [&a, &b].into_iter().cycle() {
            let page = node.sessions(&filter, listed.last(), 2).await.unwrap();
            assert!(page.len() <= 2);
            if page.is_empty() {
                break;
            }
            listed.extend(page.into_iter().map(|session| session.id));
        }
        expected.sort_unstable();
        assert_eq!(Vec::from_iter(listed.iter().map(|id| id.as_str())), expected, "{filter:?}");
        assert_eq!(b.count_sessions(&filter).await.unwrap(), expected.len() as u64, "{filter:?}");
    }

    for (id, expected) in [
        (old, json!(["ann", "1.9", "a", 0])),
        (till, json!(["bob", "2", "b", 0])),
        (&offline, json!(["bob", "1.10.0-rc1", null, 1])),
    ] {
        let found = b.session(id).await.unwrap().unwrap();
        let found = json!([found.user_id, found.app_version, found.node, found.pending_pushes]);
        assert_eq!(found, expected);
    }
    assert_eq!(a.session("unknown").await.unwrap(), None);
}

async fn snapshots_and_live_views_show_a_nodes_own_sessions_without_credentials(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let token = a.expiring_token("ann", seconds(1000));
    let mut client = a.connect(&token).await;
    let view = a.live_session(&*client.session).unwrap();
    assert!(b.live_session(&*client.session).is_none() && b.snapshots().is_empty());
    assert_eq!(view.snapshot().unwrap().last_ping_at, None);

    client.subscribe("news").await;
    client.ping().await;
    b.send(&*client.session, "Inbox", ()).await.unwrap();
    client.expect("SEND").await;
    let text = serde_json::to_string(&a.snapshots()).unwrap();
    assert!(!text.contains(&token) && !format!("{view:?}").contains(&token), "{text}");
    let [snapshot]: [SessionSnapshot; 1] = serde_json::from_str(&text).unwrap();
    assert_eq!(
        json!([snapshot.id, snapshot.user_id, snapshot.node, snapshot.topics]),
        json!([client.session, "ann", "a", ["news"]])
    );
    assert!(snapshot.pending_pushes == 1 && view.snapshot().unwrap().last_ping_at.is_some());

    let _moved = b.resume(&token, &client.session).await;
    eventually("the view to follow", async || !view.is_connected()).await;
    assert!(view.snapshot().is_none() && a.live_sessions().is_empty());
    assert_eq!(b.live_sessions()[0].identity().unwrap().user_id(), "ann");
}

async fn only_the_session_that_is_recorded_keeps_its_latest_envelopes(cluster: Cluster) {
    let slow = async |_: Context<Job>, (): ()| {
        tokio::time::sleep(seconds(2)).await;
        Ok("done")
    };
    let (a, b) =
        cluster.pair(|| app().forward("Slow", "slow").service(Service::new("slow", slow))).await;
    let (mut ann, mut bob) = (a.connect("ann").await, a.connect("bob").await);
    let [watched, other] = [&ann, &bob].map(|client| a.live_session(&*client.session).unwrap());
    watched.set_recording(true);

    let token = a.expiring_token("ann", seconds(1000));
    ann.write(json!({"t": "AUTH", "auth": token})).await;
    let request = ann.request("Slow", ()).await;
    ann.answer_to(&request).await;
    b.send(&*ann.session, "Inbox", "x".repeat(10_000)).await.unwrap();
    ann.expect("SEND").await;
    bob.resolve("Echo", 1).await;

    let recorded = watched.recorded();
    let kinds = Vec::from_iter(recorded.iter().map(|record| (record.direction, &*record.kind)));
    let expected = [
        (Direction::In, "AUTH"),
        (Direction::In, "REQUEST"),
        (Direction::Out, "ACK"),
        (Direction::Out, "RESOLVE"),
        (Direction::Out, "SEND"),
    ];
    assert_eq!(kinds, expected);
    let (reply, push) = (&recorded[3], &recorded[4]);
    assert_eq!(reply.resolution, Some(Resolution::Forwarded("slow".into())));
    assert_eq!((reply.handling_ms, reply.round_trip_ms), (Some(0), Some(2000)));
    assert_eq!(push.created_on.as_deref(), Some("b"));
    assert_eq!(push.payload.as_ref().unwrap().len(), 4096);
    assert!(!format!("{recorded:?}").contains(&token) && other.recorded().is_empty());

    for _ in 0..150 {
        ann.ping().await;
    }
    assert_eq!(watched.recorded().len(), 200);
    watched.set_recording(false);
    ann.ping().await;
    assert!(watched.recorded().is_empty());
}

#[tokio::test(start_paused = true)]
async fn endpoints_are_listed_with_their_kinds_and_types() {
    let node = start(app().request("Count", async |_: Context, _: bool| Ok(1_u8))).await;

    let first = &node.endpoints()[0];
    assert_eq!((&*first.id, first.kind), ("Count", EndpointKind::Request));
    assert_eq!((first.input_type, first.reply_type), ("bool", Some("u8")));
}
