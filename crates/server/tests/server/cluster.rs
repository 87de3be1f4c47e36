//! Sessions, pushes, topics and jobs across nodes that are all healthy.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use matssocket_server::cluster::sink_fn;
use matssocket_server::sessions::{Fate, Notice};
use matssocket_server::{Action, Backend, Context, Endpoint, Job, MemoryStore, Service};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::harness::{
    Client, Cluster, Fault, Gate, Log, Node, app, limits, millis, seconds, with_and_without_bus,
};

with_and_without_bus!(
    the_older_socket_is_closed_before_the_newer_is_welcomed,
    of_two_resumes_at_once_exactly_one_stays,
    a_session_takes_its_outcomes_and_pushes_along,
    a_handler_that_was_left_behind_has_no_effect,
    pushes_from_all_nodes_arrive_in_the_order_of_their_commits,
    a_reply_reaches_its_terminator_on_another_node,
    any_node_can_close_a_session,
    every_subscriber_sees_one_order,
    a_job_runs_on_the_node_that_has_its_service,
    a_jobs_reply_follows_the_session,
    forwarded_sends_keep_their_order_when_the_session_moves,
    a_result_never_reaches_the_client_past_its_adapter,
    a_storm_of_resumes_is_batched,
);

async fn the_older_socket_is_closed_before_the_newer_is_welcomed(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let mut older = a.connect("ann").await;
    for node in [&b, &a, &a, &b] {
        let mut newer = node.resume("ann", &older.session).await;
        assert_eq!(older.closed_already().0, 4003);
        assert_eq!(newer.resolve("Echo", 1).await, 1);
        older = newer;
    }
    older.hears_nothing().await;
    older.close(4000).await;
    a.store_empties().await;
}

async fn of_two_resumes_at_once_exactly_one_stays(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let session = a.offline_session("ann").await;
    a.store.set(Fault::Slow);
    for nodes in [[&a, &b], [&b, &a], [&a, &a]] {
        let mut clients = nodes.map(|node| Client::dial(node));
        for client in &mut clients {
            client.hello("ann", Some(&session)).await;
        }
        let closes =
            clients.iter_mut().map(|client| timeout(seconds(3), client.closed_after_all()));
        let closes = Vec::from_iter(join_all(closes).await.into_iter().map(Result::ok));
        let stays = closes.iter().position(Option::is_none).expect("both were closed");
        assert_eq!(closes[1 - stays].as_ref().expect("both stay").0, 4003);
        assert_eq!(clients[stays].resolve("Echo", 1).await, 1);
    }
}

async fn a_session_takes_its_outcomes_and_pushes_along(cluster: Cluster) {
    let named = |name: &'static str| {
        app().request("Name", move |_: Context, (): ()| async move { Ok(name) })
    };
    let (a, b) = (cluster.start(named("a")).await, cluster.start(named("b")).await);
    let mut client = a.connect("ann").await;
    let request = client.request("Name", ()).await;
    client.expect("RESOLVE").await;
    a.send(&*client.session, "Inbox", ()).await.unwrap();
    let push = client.expect("SEND").await;

    let mut client = b.resume("ann", &client.session).await;
    assert_eq!(client.pushed().await, push);
    client.write(request).await;
    assert_eq!(client.expect("RESOLVE").await["msg"], "a");
    assert_eq!(client.resolve("Name", ()).await, "b");
}

async fn a_handler_that_was_left_behind_has_no_effect(cluster: Cluster) {
    let (keys, gate) = (Log::new(), Gate::new());
    let pay = move |context: Context, (): ()| async move {
        keys.note(context.idempotency_key());
        gate.pass().await;
        Ok(context.send(context.session_id(), "Inbox", "paid")?)
    };
    let (a, b) = cluster.pair(|| app().terminator("Pay", pay)).await;
    let mut client = a.connect("ann").await;
    let send = client.send("Pay", ()).await;
    keys.reaches(1).await;

    // There and back again, so that the first node has the session but not that copy of it.
    let session = b.resume("ann", &client.cut()).await.cut();
    let mut client = a.resume("ann", &session).await;
    client.write(send).await;
    let keys = keys.reaches(2).await;
    assert_eq!(keys[0], keys[1]);

    gate.open();
    client.expect("ACK").await;
    client.pushed().await;
    client.hears_nothing().await;
}

async fn pushes_from_all_nodes_arrive_in_the_order_of_their_commits(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let mut client = a.connect("ann").await;
    for (number, node) in [&b, &a, &b, &b, &a, &b].into_iter().enumerate() {
        node.send(&*client.session, "Inbox", number).await.unwrap();
    }

    for number in 0..6 {
        assert_eq!(client.pushed().await["msg"], number);
    }
    client.hears_nothing().await;
}

async fn a_reply_reaches_its_terminator_on_another_node(cluster: Cluster) {
    let replies = Log::new();
    let receive = move |context: Context, (): ()| async move {
        replies.note(context.server().node_name().to_owned());
        Ok(())
    };
    let a = cluster.start(app().terminator("Receive", receive).node_name("a")).await;
    let b = cluster.start(app().terminator("Receive", receive).node_name("b")).await;
    let mut client = a.connect("ann").await;
    a.request(&*client.session, "Where", (), "Receive").await.unwrap();
    let request = client.expect("REQUEST").await;
    client.acknowledge(&request).await;

    let mut client = b.resume("ann", &client.session).await;
    client.reply("RESOLVE", &request, ()).await;
    client.expect("ACK").await;
    assert_eq!(replies.entries(), ["b"]);
}

async fn any_node_can_close_a_session(cluster: Cluster) {
    let fates = Log::new();
    let listener = move |notice: Context<Notice>| async move {
        fates.note(notice.fate.clone());
        Ok(())
    };
    let (a, b) = cluster.pair(|| app().on_undelivered(listener)).await;
    let mut client = a.connect("ann").await;
    a.send(&*client.session, "Inbox", ()).await.unwrap();
    client.expect("SEND").await;

    b.close_session(&*client.session, "from afar").await.unwrap();
    assert_eq!(b.census().await.sessions, 0);
    assert_eq!(client.closed().await, (4000, "from afar".into()));
    a.store_empties().await;
    assert_eq!(fates.entries(), [Fate::Unconfirmed]);

    let session = a.offline_session("ann").await;
    tokio::try_join!(a.close_session(&*session, ""), b.close_session(&*session, "")).unwrap();
    assert_eq!(a.census().await.sessions, 0);
}

async fn every_subscriber_sees_one_order(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let c = cluster.start(app()).await;
    let mut subscribers = [a.connect("ann").await, b.connect("bob").await, c.connect("cy").await];
    for subscriber in &mut subscribers {
        subscriber.subscribe("news").await;
    }
    b.store.set(Fault::Slow);
    let publish = async |node: &Node, first: u64| {
        for number in first..first + 100 {
            node.publish("news", number).await.unwrap();
            sleep(millis(number % 20)).await;
        }
    };
    tokio::join!(publish(&a, 0), publish(&b, 100));

    let order = subscribers[0].publications(200).await;
    assert_eq!(BTreeSet::from_iter(order.iter().map(Value::as_u64)).len(), 200);
    for subscriber in &mut subscribers[1..] {
        assert_eq!(subscriber.publications(200).await, order);
        subscriber.hears_nothing().await;
    }
}

fn doubler() -> Service {
    Service::new("doubler", async |_: Context<Job>, number: u64| Ok(number * 2))
}

async fn a_job_runs_on_the_node_that_has_its_service(cluster: Cluster) {
    let front = cluster.start(app().forward("Double", "doubler")).await;
    let mut client = front.connect("ann").await;
    let early = client.request("Double", 1).await;
    client.expect("ACK").await;
    client.hears_nothing().await;

    let _back = cluster.start(app().service(doubler())).await;
    assert_eq!(client.conclude(&early).await["msg"], 2);
    assert_eq!(client.resolve("Double", 2).await, 4);
}

async fn a_jobs_reply_follows_the_session(cluster: Cluster) {
    let (runs, gate) = (Log::new(), Gate::new());
    let work = move |_: Context<Job>, (): ()| async move {
        runs.note(());
        gate.pass().await;
        Ok("done")
    };
    let (a, b) =
        cluster.pair(|| app().forward("Work", "work").service(Service::new("work", work))).await;
    let mut client = a.connect("ann").await;
    let request = client.request("Work", ()).await;
    runs.reaches(1).await;

    let mut client = b.resume("ann", &client.cut()).await;
    client.write(request.clone()).await;
    client.expect("ACK").await;
    gate.open();
    assert_eq!(client.conclude(&request).await["msg"], "done");
    client.hears_nothing().await;
    assert_eq!(runs.entries().len(), 1);
}

async fn forwarded_sends_keep_their_order_when_the_session_moves(cluster: Cluster) {
    let done = Log::new();
    let work = move |_: Context<Job>, number: u64| async move {
        sleep(millis(2000 / (number + 1))).await;
        done.note(number);
        Ok(())
    };
    let (a, b) =
        cluster.pair(|| app().forward("Work", "work").service(Service::new("work", work))).await;
    let session = a.offline_session("ann").await;
    for (first, node) in [(0, &a), (3, &b), (6, &a), (9, &b)] {
        let mut client = node.resume("ann", &session).await;
        for number in first..first + 3 {
            client.tell("Work", number).await;
        }
    }

    assert_eq!(done.reaches(12).await, Vec::from_iter(0..12));
}

async fn a_result_never_reaches_the_client_past_its_adapter(cluster: Cluster) {
    let censored = Endpoint::forward("Double", "doubler")
        .adapt_reply(|_: &Job, _: u64| Ok(Action::resolve("censored")));
    let front = cluster.start(app().endpoint(censored)).await;
    let _back_with_no_adapter = cluster.start(app().service(doubler())).await;

    let reply = front.connect("ann").await.call("Double", 1).await;
    assert!(reply["t"] == "REJECT" && reply["msg"].is_null(), "{reply}");
}

async fn a_storm_of_resumes_is_batched(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let users = Vec::from_iter((0..300).map(|number| format!("user-{number}")));
    let older = join_all(users.iter().map(|user| a.connect(user))).await;

    b.store.set(Fault::Slow);
    join_all(users.iter().zip(&older).map(|(user, older)| b.resume(user, &older.session))).await;
    let with_claims = b.store.claims.entries().into_iter().filter(|claims| *claims > 0);
    assert!(with_claims.count() <= 3, "{:?}", b.store.claims.entries());
}

#[tokio::test(start_paused = true)]
async fn upgrades_are_refused_while_too_many_sessions_wait_for_the_store() {
    let builder = app().limits(limits(|limits| limits.max_pending_sessions = 3));
    let node = Cluster::without_bus().start(builder).await;
    node.store.set(Fault::Hold);
    let mut admitted = Vec::new();
    while node.is_accepting() {
        assert!(admitted.len() <= 3, "one is being committed, and three may wait");
        let mut client = Client::dial(&node);
        client.hello("ann", None).await;
        admitted.push(client);
        sleep(millis(1)).await;
    }

    node.store.set(Fault::None);
    for client in &mut admitted {
        client.welcomed().await;
    }
    assert!(node.is_accepting());
}

#[tokio::test(start_paused = true)]
async fn with_a_bus_nothing_waits_for_a_poll() {
    let cluster = Cluster::with_bus();
    let front = cluster.start(app().forward("Double", "doubler")).await;
    let back = cluster.start(app().service(doubler())).await;
    let older = back.connect("ann").await;
    sleep(millis(10)).await;
    let began = Instant::now();

    let mut client = front.resume("ann", &older.session).await;
    assert_eq!(client.resolve("Double", 1).await, 2);
    client.subscribe("news").await;
    back.publish("news", ()).await.unwrap();
    client.expect("PUB").await;
    back.send(&*client.session, "Inbox", ()).await.unwrap();
    client.pushed().await;
    back.close_session(&*client.session, "").await.unwrap();
    client.closed().await;
    assert_eq!(began.elapsed(), millis(0));
}

#[tokio::test(start_paused = true)]
async fn the_bus_carries_the_applications_own_events() {
    let (a, b) = Cluster::with_bus().pair(app).await;
    let events = Log::new();
    let _attachment = b.bus().attach(sink_fn(move |event| async move {
        events.note((event.kind, event.payload));
        Ok(())
    }));

    a.bus().publish("prices", "EUR".into()).await.unwrap();
    assert_eq!(events.reaches(1).await, [("prices".into(), "EUR".into())]);
}

#[tokio::test(start_paused = true)]
async fn nodes_that_share_a_bare_memory_store_share_topics() {
    let store = Arc::new(MemoryStore::new());
    let a = app().start(Backend::new(store.clone())).await.unwrap();
    let b = app().start(Backend::new(store)).await.unwrap();
    let mut client = Client::dial(&a).greet("ann", None).await;
    client.subscribe("news").await;
    sleep(millis(10)).await;

    b.publish("news", 1).await.unwrap();
    assert_eq!(client.publications(1).await, [1]);
}
