//! Services on several nodes, and on a node that loses its store.

use matssocket_server::services::PauseReason;
use matssocket_server::services::ServiceState::{Active, Initial, Paused, Stopped};
use matssocket_server::services::Status::{Amber, Green, Red};
use matssocket_server::{Context, Job, SendError, Service};
use matssocket_testkit::{Postgres, Proxy};

use crate::harness::{Log, Node, all_published, app, app_with, eventually, millis, subscribe};
use crate::witness::Witness;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres"]
async fn no_status_lifts_the_pause_of_a_node_without_its_store() {
    let database = Postgres::shared().create_database();
    let (proxy, witness) = (Proxy::start(database.addr()), Witness::new(&[]));
    let builder = app_with(|limits| limits.node_lease = millis(3000));
    let builder = builder.service(Service::streaming("feed", witness.clone()));
    let node = Node::join(&database.url_via(proxy.addr()), builder).await;

    proxy.blackhole();
    assert_eq!(witness.calls.reaches(2).await, ["start", "pause Disconnected"]);
    for status in [Green, Red, Amber, Red, Green] {
        assert_eq!(witness.handler().report_status(status, "", "").await.unwrap(), Paused);
        let reasons = node.info("feed").reasons;
        assert_eq!(reasons.contains(&PauseReason::ApplicationError), status == Red);
        assert_eq!(reasons.last(), Some(&PauseReason::Disconnected));
    }
    proxy.restore();
    assert_eq!(witness.calls.reaches(3).await[2], "resume Reconnected");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres"]
async fn a_singleton_moves_when_its_node_is_cut_off_and_when_it_stops() {
    let database = Postgres::shared().create_database();
    let proxy = Proxy::start(database.addr());
    let (on_first, on_second) = (Witness::new(&[]), Witness::new(&[]));
    let with = |witness: &Witness| {
        let feed = Service::streaming("feed", witness.clone()).singleton();
        app_with(|limits| limits.node_lease = millis(3000)).service(feed)
    };
    let first = Node::join(&database.url_via(proxy.addr()), with(&on_first)).await;
    first.becomes("feed", Active).await;
    let second = Node::join(&database.url(), with(&on_second)).await;
    let mut news = subscribe(&second.client("ann"), "news").await;
    let deposed = on_first.handler();
    deposed.publish("news", "first").await.unwrap();
    assert_eq!((second.info("feed").state, on_second.handlers.entries().len()), (Initial, 0));

    proxy.blackhole();
    // Its own write is in flight, so only the store can refuse it.
    let late = deposed.clone();
    let late = tokio::spawn(async move { late.publish("news", "too late").await });
    second.becomes("feed", Active).await;
    on_second.handler().publish("news", "second").await.unwrap();
    proxy.restore();
    let late = late.await.unwrap();
    assert!(matches!(late, Err(SendError::ServiceStopped | SendError::ServicePaused)), "{late:?}");
    eventually("the first to be deposed", async || deposed.state() == Stopped).await;
    assert_eq!(all_published(&second, &mut news).await, ["first", "second"]);

    second.stop(millis(2000)).await;
    first.becomes("feed", Active).await;
    on_first.handler().publish("news", "first again").await.unwrap();
    assert!(matches!(deposed.publish("news", "stale").await, Err(SendError::ServiceStopped)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs postgres"]
async fn jobs_go_in_order_to_a_node_where_their_service_is_active() {
    let (database, done) = (Postgres::shared().create_database(), Log::new());
    let join = async |name: &'static str| {
        let worker = Service::new("work", move |_: Context<Job>, number: u32| async move {
            done.note((name, number));
            Ok(name)
        });
        Node::join(&database.url(), app().forward("Work", "work").service(worker)).await
    };
    let (sick, well) = (join("sick").await, join("well").await);
    sick.state_handler("work").unwrap().report_status(Red, "", "").await.unwrap();
    let client = sick.client("ann");
    assert_eq!(client.request::<String>("Work", 0).await.unwrap(), "well");

    // An operator's pause reaches every node, also one that starts later.
    sick.pause_service("work").await.unwrap();
    well.becomes("work", Paused).await;
    for number in 1..50 {
        client.send("Work", number).await.unwrap();
    }
    well.stop(millis(2000)).await;
    let late = join("well").await;
    assert_eq!((late.info("work").state, done.entries().len()), (Paused, 1));
    sick.resume_service("work").await.unwrap();
    assert_eq!(done.reaches(50).await, Vec::from_iter((0..50).map(|number| ("well", number))));
}
