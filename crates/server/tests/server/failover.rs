//! Nodes that freeze, die or lose their store, and the others that take over.

use std::future::pending;

use matssocket_server::sessions::{Fate, Notice};
use matssocket_server::{Context, Job, Service};
use tokio::time::{Instant, sleep};

use crate::harness::{
    Client, Cluster, Fault, Gate, Log, app, limits, millis, seconds, start, with_and_without_bus,
};

with_and_without_bus!(
    a_frozen_owner_delays_a_resume_briefly_and_cannot_write_afterwards,
    what_a_dead_owner_committed_is_not_done_again,
    a_dead_nodes_sessions_are_let_go_and_expire,
    a_dead_nodes_jobs_are_taken_over_in_order,
    a_node_that_was_taken_for_dead_sends_its_clients_to_reconnect,
    a_job_that_ran_on_two_nodes_takes_effect_once,
    a_subscriber_on_a_node_that_was_cut_off_misses_nothing_silently,
    a_close_that_loses_a_race_with_a_resume_still_ends_the_session,
    after_an_outage_nodes_give_each_other_time_to_return,
    a_session_that_one_node_cannot_read_is_left_intact_for_another,
    a_resume_that_was_given_up_does_not_send_its_client_away,
);

async fn a_frozen_owner_delays_a_resume_briefly_and_cannot_write_afterwards(cluster: Cluster) {
    let pay = async |context: Context, (): ()| {
        Ok(context.send(context.session_id(), "Inbox", context.server().node_name())?)
    };
    let a = cluster.start(app().terminator("Pay", pay).node_name("a")).await;
    let b = cluster.start(app().terminator("Pay", pay).node_name("b")).await;
    let mut older = a.connect("ann").await;
    a.isolate().await;
    let send = older.send("Pay", ()).await;

    let began = Instant::now();
    let mut newer = b.resume("ann", &older.session).await;
    assert!(began.elapsed() <= b.limits().takeover_timeout + millis(1));
    newer.write(send).await;
    newer.expect("ACK").await;
    assert_eq!(newer.pushed().await["msg"], "b");

    a.store.set(Fault::None);
    assert_eq!(older.closed().await.0, 4003);
    newer.hears_nothing().await;
    newer.close(4000).await;
    a.store_empties().await;
}

async fn what_a_dead_owner_committed_is_not_done_again(cluster: Cluster) {
    let runs = Log::new();
    let pay = move |context: Context, (): ()| async move {
        runs.note(());
        Ok(context.send(context.session_id(), "Inbox", "paid")?)
    };
    let (a, b) = cluster.pair(|| app().terminator("Pay", pay)).await;
    let mut client = a.connect("ann").await;
    sleep(millis(10)).await;
    a.store.set(Fault::ApplyThenFail);
    let send = client.send("Pay", ()).await;
    client.hears_nothing().await;
    a.isolate().await;

    let mut client = b.resume("ann", &client.session).await;
    client.write(send.clone()).await;
    assert_eq!(client.answer_to(&send).await["t"], "ACK");
    assert_eq!(client.pushed().await["msg"], "paid");
    client.hears_nothing().await;
    assert_eq!(runs.entries().len(), 1);
}

async fn a_dead_nodes_sessions_are_let_go_and_expire(cluster: Cluster) {
    let fates = Log::new();
    let listener = move |notice: Context<Notice>| async move {
        fates.note(notice.fate.clone());
        Ok(())
    };
    let short_lived = || limits(|limits| limits.session_lifetime = seconds(20));
    let (a, b) = cluster.pair(|| app().on_undelivered(listener).limits(short_lived())).await;
    let (mut gone, back) = (a.connect("ann").await, a.connect("bob").await);
    a.send(&*gone.session, "Inbox", ()).await.unwrap();
    gone.expect("SEND").await;
    a.isolate().await;
    b.send(&*back.session, "Inbox", "kept").await.unwrap();

    b.census_shows(|census| (census.sessions, census.owned_sessions) == (2, 0)).await;
    let began = Instant::now();
    let mut back = b.resume("bob", &back.session).await;
    assert_eq!(began.elapsed(), millis(0), "there is no owner to wait for");
    assert_eq!(back.pushed().await["msg"], "kept");
    back.close(4000).await;

    b.store_empties().await;
    assert_eq!(fates.entries(), [Fate::Unconfirmed]);
}

async fn a_dead_nodes_jobs_are_taken_over_in_order(cluster: Cluster) {
    let runs = Log::new();
    let node = |is_stuck: bool| {
        let work = move |job: Context<Job>, number: u64| async move {
            runs.note((number, job.idempotency_key()));
            if is_stuck { pending().await } else { Ok(()) }
        };
        app().forward("Work", "work").service(Service::new("work", work))
    };
    let (a, b) = (cluster.start(node(true)).await, cluster.start(node(false)).await);
    let mut client = a.connect("ann").await;
    client.tell("Work", 0).await;
    client.tell("Work", 1).await;
    client.hears_nothing_for(seconds(30)).await;
    assert_eq!(runs.entries().len(), 1, "a node that is alive keeps its jobs");
    a.isolate().await;

    let mut client = b.resume("ann", &client.session).await;
    client.tell("Work", 2).await;
    let runs = runs.reaches(4).await;
    assert_eq!(Vec::from_iter(runs.iter().map(|(number, _)| *number)), [0, 0, 1, 2]);
    assert_eq!(runs[0], runs[1]);
    client.close(4000).await;
    b.store_empties().await;
}

async fn a_node_that_was_taken_for_dead_sends_its_clients_to_reconnect(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let mut client = a.connect("ann").await;
    a.isolate().await;
    b.census_shows(|census| census.owned_sessions == 0).await;

    a.store.set(Fault::None);
    assert_eq!(client.closed().await.0, 4002);
    assert_eq!(a.resume("ann", &client.session).await.resolve("Echo", 1).await, 1);
}

async fn a_job_that_ran_on_two_nodes_takes_effect_once(cluster: Cluster) {
    let (runs, gate) = (Log::new(), Gate::new());
    let work = move |_: Context<Job>, (): ()| async move {
        runs.note(());
        let run = runs.entries().len();
        gate.pass().await;
        Ok(run)
    };
    let (a, b) =
        cluster.pair(|| app().forward("Work", "work").service(Service::new("work", work))).await;
    let mut client = a.connect("ann").await;
    let request = client.request("Work", ()).await;
    client.expect("ACK").await;
    a.isolate().await;
    let mut client = b.resume("ann", &client.session).await;
    runs.reaches(2).await;

    gate.open();
    a.store.set(Fault::None);
    assert_eq!(client.conclude(&request).await["msg"], 2);
    client.hears_nothing().await;
    assert_eq!(a.connect("bob").await.resolve("Work", ()).await, 3, "the first node works again");
}

async fn a_subscriber_on_a_node_that_was_cut_off_misses_nothing_silently(cluster: Cluster) {
    let forgetful = || limits(|limits| limits.history_age = seconds(3));
    let (a, b) = cluster.pair(|| app().limits(forgetful())).await;
    let mut client = a.connect("ann").await;
    client.subscribe("news").await;

    for (outage, expected) in [(1, "PUB"), (6, "SUB_LOST"), (1, "PUB")] {
        a.store.set(Fault::Fail);
        b.publish("news", ()).await.unwrap();
        client.hears_nothing_for(seconds(outage)).await;
        a.store.set(Fault::None);
        client.expect(expected).await;
    }
}

async fn a_close_that_loses_a_race_with_a_resume_still_ends_the_session(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let session = a.offline_session("ann").await;
    a.store.set(Fault::Slow);

    let (closed, close) = tokio::join!(a.close_session(&*session, ""), async {
        sleep(millis(5)).await;
        let mut client = Client::dial(&b);
        client.hello("ann", Some(&session)).await;
        client.closed_after_all().await.0
    });
    closed.unwrap();
    assert_eq!(close, 4000);
    assert_eq!(a.census().await.sessions, 0);
}

async fn after_an_outage_nodes_give_each_other_time_to_return(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let mut client = b.connect("ann").await;
    for fault in [Fault::Fail, Fault::Hold] {
        client.hears_nothing_for(millis(15_100)).await;
        a.store.set(fault);
        b.store.set(fault);
        client.hears_nothing_for(seconds(20)).await;

        a.store.set(Fault::None);
        client.hears_nothing_for(seconds(5)).await;
        b.store.set(Fault::None);
        client.hears_nothing_for(seconds(20)).await;
        assert_eq!(client.resolve("Echo", 1).await, 1);
    }
}

async fn a_session_that_one_node_cannot_read_is_left_intact_for_another(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let session = b.offline_session("ann").await;
    b.send(&*session, "Inbox", "kept").await.unwrap();
    a.store.set(Fault::GarbleJournals);

    assert_eq!(a.refusal("ann", Some(&session)).await.0, 1013);
    assert_eq!(b.resume("ann", &session).await.pushed().await["msg"], "kept");
}

async fn a_resume_that_was_given_up_does_not_send_its_client_away(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let session = a.offline_session("ann").await;
    let mut abandoned = Client::dial(&a);
    a.store.set(Fault::Fail);
    abandoned.hello("ann", Some(&session)).await;
    sleep(seconds(2)).await;
    abandoned.cut();
    let mut client = b.resume("ann", &session).await;

    a.store.set(Fault::None);
    client.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_cannot_be_read_is_let_go_and_can_be_closed() {
    let node = start(app()).await;
    let session = node.offline_session("ann").await;
    node.store.set(Fault::GarbleJournals);

    assert_eq!(node.refusal("ann", Some(&session)).await.0, 1013);
    node.census_shows(|census| census.owned_sessions == 0).await;
    node.close_session(&*session, "").await.unwrap();
    assert_eq!(node.census().await.sessions, 0);
}

#[tokio::test(start_paused = true)]
async fn an_older_socket_cannot_end_a_session_that_has_moved() {
    let (a, b) = Cluster::without_bus().pair(app).await;
    let older = a.connect("ann").await;
    a.isolate().await;
    let mut newer = b.resume("ann", &older.session).await;
    sleep(seconds(5)).await;
    older.close(1001).await;

    a.store.set(Fault::None);
    newer.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_lost_its_store_lets_its_clients_go() {
    let (a, b) = Cluster::without_bus().pair(app).await;
    let mut client = a.connect("ann").await;
    let began = Instant::now();
    a.store.set(Fault::Fail);
    b.census_shows(|census| census.owned_sessions == 0).await;

    assert_eq!(client.closed().await.0, 1013);
    assert_eq!(began.elapsed().as_secs() / a.limits().node_lease.as_secs(), 3);
}
