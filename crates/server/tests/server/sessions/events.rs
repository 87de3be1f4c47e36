//! Listeners for a node's connections and envelopes.

use std::future::pending;

use matssocket_server::Server;
use matssocket_server::sessions::SessionEvent;

use crate::harness::{Cluster, Gate, Log, app, limits, start, with_and_without_bus};

with_and_without_bus!(
    each_node_reports_its_own_comings_and_goings_whatever_other_listeners_do,
    a_dead_nodes_connections_are_reported_gone_by_the_node_that_takes_over,
);

/// Notes each event as text, behind the name of its node.
async fn note(events: Log<String>, server: Server, event: SessionEvent) {
    let text = match event {
        SessionEvent::New(session) => format!("new {}", session.user_id),
        SessionEvent::Reconnect(session) => format!("back {}", session.user_id),
        SessionEvent::Deregister { user_id, close_code, .. } => {
            format!("gone {user_id} {:?}", close_code.map(|code| code.0))
        }
        other => unreachable!("{other:?}"),
    };
    events.note(format!("{}: {text}", server.node_name()));
}

async fn each_node_reports_its_own_comings_and_goings_whatever_other_listeners_do(
    cluster: Cluster,
) {
    let (events, envelopes) = (Log::new(), Log::new());
    let welcome = async |server: Server, event| {
        if let SessionEvent::New(session) | SessionEvent::Reconnect(session) = event {
            assert!(server.live_session(&session.id).unwrap().snapshot().is_some());
            server.send(&session.id, "Inbox", server.node_name()).await.unwrap();
        }
    };
    let listening = || {
        app()
            .on_session(|_, _| pending())
            .on_session(move |server, event| async move {
                note(events, server, event).await;
                panic!("after every event");
            })
            .on_session(welcome)
            .on_envelope(|_, _, _| pending())
            .on_envelope(move |server: Server, session, record| async move {
                server.session(session).await.unwrap();
                envelopes.note(format!("{}: {}", server.node_name(), record.kind));
                panic!("after every envelope");
            })
    };
    let (a, b) = cluster.pair(listening).await;
    let mut older = a.connect("ann").await;
    assert_eq!(older.pushed().await["msg"], "a");
    let mut newer = b.resume("ann", &older.session).await;
    assert_eq!(newer.pushed().await["msg"], "b");
    assert_eq!(newer.resolve("Echo", 1).await, 1);
    newer.close(4002).await;

    let expected =
        ["a: new ann", "b: back ann", "a: gone ann Some(4003)", "b: gone ann Some(4002)"];
    assert_eq!(events.reaches(4).await, expected);
    let greeting = ["HELLO", "WELCOME", "SEND", "ACK", "ACK2"];
    let on_b = greeting.into_iter().chain(["REQUEST", "RESOLVE", "ACK2"]);
    let expected = greeting.map(|kind| format!("a: {kind}")).into_iter();
    let expected = Vec::from_iter(expected.chain(on_b.map(|kind| format!("b: {kind}"))));
    assert_eq!(envelopes.reaches(13).await, expected);
}

async fn a_dead_nodes_connections_are_reported_gone_by_the_node_that_takes_over(cluster: Cluster) {
    let events = Log::new();
    let a = cluster.start(app()).await;
    let listening = app().on_session(move |server, event| note(events, server, event));
    let _b = cluster.start(listening.node_name("b")).await;
    let _client = a.connect("ann").await;
    a.isolate().await;

    assert_eq!(events.reaches(1).await, ["b: gone ann None"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_listener_misses_by_falling_behind_is_counted() {
    let (heard, gate) = (Log::new(), Gate::new());
    let builder = app().on_session(move |_, _| async move {
        heard.note(());
        gate.pass().await;
    });
    let node = start(builder.limits(limits(|limits| limits.max_queued_events = 2))).await;
    let mut clients = Vec::new();
    for _ in 0..10 {
        clients.push(node.connect("ann").await);
    }

    gate.open();
    clients[0].hears_nothing().await;
    assert_eq!((heard.entries().len(), node.stats().events_dropped), (3, 7));
}
