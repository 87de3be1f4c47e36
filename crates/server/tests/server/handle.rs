//! Pushing and closing through the server's handle.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use matssocket_server::{
    Context, Control, Forward, MessageKind, Outgoing, Publish, Push, SendError, To, Update,
};
use serde_json::json;

use crate::harness::{Fault, Log, app, limits, seconds, start};

#[tokio::test(start_paused = true)]
async fn pushes_wait_for_an_offline_session_and_arrive_in_order_until_acknowledged() {
    let node = start(app()).await;
    let session = node.offline_session("ann").await;
    for number in 0..3 {
        node.send(&*session, "Inbox", number).await.unwrap();
    }

    let mut client = node.resume("ann", &session).await;
    assert_eq!(client.pushed().await["msg"], 0);
    let unacknowledged = client.expect("SEND").await;
    client.cut();
    node.emit(Push::send(&*session, "Inbox", 3).trace_id("mine")).await.unwrap();

    let mut client = node.resume("ann", &session).await;
    assert_eq!(client.pushed().await, unacknowledged);
    assert_eq!(client.pushed().await["msg"], 2);
    let last = client.pushed().await;
    assert_eq!([&last["eid"], &last["tid"]], ["Inbox", "mine"]);
    assert_eq!(node.census().await.pushes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_clients_reply_reaches_its_terminator_once_with_the_correlation() {
    let replies = Log::new();
    let receive = move |context: Context, payload: String| async move {
        let bytes = context.correlation_bytes().unwrap().to_vec();
        replies.note((context.kind(), payload, context.correlation().unwrap().to_owned(), bytes));
        Ok(())
    };
    let node = start(app().terminator("Receive", receive)).await;
    let mut client = node.connect("ann").await;

    let push = Push::request(&*client.session, "Where", (), "Receive");
    node.emit(push.correlation("secret").correlation_bytes(vec![1, 0, 3])).await.unwrap();
    let request = client.expect("REQUEST").await;
    assert!(!request.to_string().contains("secret"), "{request}");
    client.acknowledge(&request).await;

    let mut client = node.resume("ann", &client.close(4002).await).await;
    for _ in 0..2 {
        let reply = client.reply("RESOLVE", &request, "Oslo").await;
        assert_eq!(client.conclude(&reply).await["t"], "ACK");
    }
    node.request(&*client.session, "Where", (), "Receive").await.unwrap();
    let request = client.expect("REQUEST").await;
    let reply = client.reply("REJECT", &request, "lost").await;
    client.conclude(&reply).await;

    let expected = [
        (MessageKind::Resolve, "Oslo".into(), "secret".into(), vec![1, 0, 3]),
        (MessageKind::Reject, "lost".into(), String::new(), vec![]),
    ];
    assert_eq!(replies.entries(), expected);
    assert_eq!(node.census().await.pushes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_work_says_why_and_stores_nothing() {
    use SendError::{BadName, Payload, TooLarge, UnknownSession, UnknownTerminator};
    let node = start(app().limits(limits(|limits| limits.max_message_bytes = 1000))).await;
    let mut client = node.connect("ann").await;
    let (session, long) = (&*client.session.clone(), "x".repeat(1001));

    assert!(matches!(node.send("unknown", "Inbox", 1).await, Err(UnknownSession)));
    assert!(matches!(node.send("not an id\0", "Inbox", 1).await, Err(UnknownSession)));
    assert!(matches!(node.send(session, " ", 1).await, Err(BadName { what: "endpoint id", .. })));
    assert!(matches!(node.publish(&long, 1).await, Err(BadName { what: "topic", limit: 256 })));
    assert!(matches!(node.emit(Forward::to("", 1)).await, Err(BadName { .. })));
    assert!(matches!(node.send(session, "Inbox", &long).await, Err(TooLarge { limit: 1000, .. })));
    assert!(matches!(node.publish("news", &long).await, Err(TooLarge { .. })));
    assert!(matches!(node.emit(Forward::to("work", &long)).await, Err(TooLarge { .. })));
    let not_json = BTreeMap::from([((1, 2), 3)]);
    assert!(matches!(node.send(session, "Inbox", not_json).await, Err(Payload(_))));
    for reply_to in ["Missing", "Echo"] {
        let result = node.request(session, "Where", (), reply_to).await;
        assert!(matches!(result, Err(UnknownTerminator(name)) if name == reply_to));
    }

    client.hears_nothing().await;
    let census = node.census().await;
    assert_eq!((census.pushes, census.jobs, census.topics), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_full_outbox_refuses_pushes_until_the_client_catches_up() {
    let node = start(app().limits(limits(|limits| limits.max_outbox_messages = 2))).await;
    let mut client = node.connect("ann").await;
    let session = &*client.session.clone();
    node.send(session, "Inbox", 1).await.unwrap();
    node.send(session, "Inbox", 2).await.unwrap();

    assert!(matches!(node.send(session, "Inbox", 3).await, Err(SendError::OutboxFull)));
    client.pushed().await;
    node.send(session, "Inbox", 4).await.unwrap();
    assert_eq!(client.pushed().await["msg"], 2);
    assert_eq!(client.pushed().await["msg"], 4);
}

#[tokio::test(start_paused = true)]
async fn a_call_completes_with_its_commit_and_dropping_it_takes_nothing_back() {
    let node = start(app()).await;
    let mut client = node.connect("ann").await;
    client.subscribe("news").await;
    node.store.set(Fault::Hold);

    let call = node.emit(Publish::new("news", 1).trace_id("mine"));
    assert!(tokio::time::timeout(seconds(1), call).await.is_err());
    client.hears_nothing().await;
    node.store.set(Fault::None);
    let publication = client.expect("PUB").await;
    assert_eq!((&publication["msg"], &publication["tid"]), (&json!(1), &json!("mine")));
}

#[tokio::test(start_paused = true)]
async fn callers_wait_outside_the_queue_when_it_is_full() {
    let node = start(app().limits(limits(|limits| limits.max_submitted_bytes = 10_000))).await;
    let mut client = node.connect("ann").await;
    client.subscribe("news").await;
    node.store.set(Fault::Hold);
    for _ in 0..5 {
        assert!(node.publish("news", "x".repeat(4000)).now_or_never().is_none());
    }

    node.store.set(Fault::None);
    client.publications(2).await;
    client.hears_nothing().await;
    node.publish("news", "larger than the whole queue".repeat(1000)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn closing_a_session_ends_it_whether_it_is_connected_offline_or_gone() {
    let node = start(app()).await;
    let offline = node.offline_session("ann").await;
    let mut client = node.connect("ann").await;

    for session in [&*client.session, &offline, &offline, "unknown", "not an id"] {
        node.close_session(session, "goodbye").await.unwrap();
        assert_eq!(node.refusal("ann", Some(session)).await.0, 4001);
    }
    assert_eq!(client.closed().await, (4000, "goodbye".into()));
    assert_eq!(node.census().await.sessions, 0);
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_await_the_close_of_its_own_session_which_undoes_its_effects() {
    let returned = Log::new();
    let leave = move |context: Context, (): ()| async move {
        context.emit(Forward::to("elsewhere", ()))?;
        context.server().close_session(context.session_id(), "logged out").await?;
        returned.note(());
        Ok(())
    };
    let node = start(app().terminator("LogOut", leave)).await;
    let mut client = node.connect("ann").await;
    client.send("LogOut", ()).await;

    assert_eq!(client.closed().await, (4000, "logged out".into()));
    returned.reaches(1).await;
    tokio::time::sleep(seconds(1)).await;
    node.store_empties().await;
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_repeats_the_same_call_and_refuses_any_other() {
    let node = start(app()).await;
    let push = |user, terminator, payload| Push::send(To::user(user), terminator, payload);
    let calls = || -> [Vec<Outgoing>; _] {
        [
            vec![],
            vec![push("ann", "Inbox", 1).into()],
            vec![push("ann", "Inbox", 1).into(), push("ann", "Inbox", 1).into()],
            vec![push("ann", "Inbox", 2).into()],
            vec![push("ann", "Other", 1).into()],
            vec![push("bob", "Inbox", 1).into()],
            vec![push("ann", "Inbox", 1).expires_in(seconds(60)).into()],
            vec![Publish::new("a", 1).into()],
            vec![Publish::new("a", 2).into()],
            vec![Publish::new("b", 1).into()],
            vec![Forward::to("a", 1).into()],
            vec![Forward::to("a", 2).into()],
            vec![Forward::to("a", 1).property("tenant", "x").into()],
            vec![Update::value(To::user("ann"), "a", ()).into()],
            vec![Update::delete(To::user("ann"), "a").into()],
            vec![Control::close(To::user("ann"), "a").into()],
            vec![Control::disconnect(To::user("ann"), "a").into()],
        ]
    };
    for (first, call) in calls().into_iter().enumerate() {
        let key = first.to_string();
        assert!(!node.emit_all(call, Some(&key)).await.unwrap().repeated);
        for (later, call) in calls().into_iter().enumerate() {
            match node.emit_all(call, Some(&key)).await {
                Ok(emitted) if later == first => assert!(emitted.repeated),
                Err(SendError::KeyReused) if later != first => {}
                other => panic!("call {later} after call {first} got {other:?}"),
            }
        }
    }

    let traced_anew = vec![push("ann", "Inbox", 1).trace_id("second try").into()];
    assert!(node.emit_all(traced_anew, Some("1")).await.unwrap().repeated);
    let with_less_time_left = vec![push("ann", "Inbox", 1).expires_in(seconds(55)).into()];
    assert!(node.emit_all(with_less_time_left, Some("6")).await.unwrap().repeated);
}
