//! Revoking, volatile publications, and the server's own reading of topics.

use matssocket_server::pubsub::Publication;
use matssocket_server::{Control, To};
use serde_json::Value;

use crate::harness::{Cluster, Fault, app, brisk, in_memory_and_on_postgres, patiently};

in_memory_and_on_postgres!(
    a_revoked_subscription_ends_whether_its_session_is_connected_or_not,
    a_volatile_publication_skips_the_store_and_keeps_the_subscribers_place,
    the_server_follows_and_pages_through_what_another_node_publishes,
);

async fn a_revoked_subscription_ends_whether_its_session_is_connected_or_not(cluster: Cluster) {
    let (a, b) = cluster.pair(|| app().limits(brisk(|_| ()))).await;
    let offline = a.subscriber("ann", "secrets").await.cut();
    let mut ann = a.subscriber("ann", "secrets").await;
    let mut bob = a.subscriber("bob", "secrets").await;

    assert_eq!(b.emit(Control::revoke(To::user("ann"), "secrets")).await.unwrap().sessions, 2);
    assert_eq!(ann.expect("SUB_NO_AUTH").await["eid"], "secrets");
    b.publish("secrets", 1).await.unwrap();
    assert_eq!(bob.publications(1).await, [1]);
    ann.ping().await;

    let mut returned = b.resume_from("ann", &offline, "secrets", &Value::Null).await;
    returned.expect("SUB_NO_AUTH").await;
    let mut moved = b.resume("ann", &ann.cut()).await;
    for client in [&mut returned, &mut moved] {
        client.subscribe("news").await;
    }
    let topics = b.snapshots().into_iter().flat_map(|session| session.topics);
    assert_eq!(Vec::from_iter(topics), ["news", "news"]);
}

async fn a_volatile_publication_skips_the_store_and_keeps_the_subscribers_place(cluster: Cluster) {
    let (a, b) = cluster.pair(|| app().limits(brisk(|_| ()))).await;
    let mut clients = vec![a.subscriber("ann", "ticks").await];
    if cluster.has_bus() {
        clients.push(b.subscriber("bob", "ticks").await);
    }
    a.publish("ticks", "durable").await.unwrap();
    let mut durable = Value::Null;
    for client in &mut clients {
        durable = client.expect("PUB").await;
    }

    a.store.set(Fault::HoldCommits);
    for tick in 0..3 {
        a.publish_volatile("ticks", tick).unwrap();
        for client in &mut clients {
            let volatile = client.expect("PUB").await;
            assert_eq!((&volatile["msg"], &volatile["smid"]), (&tick.into(), &durable["smid"]));
        }
    }
    a.store.set(Fault::None);

    b.publish("ticks", "next").await.unwrap();
    for client in &mut clients {
        assert_eq!(client.publications(1).await, ["next"]);
    }
    let mut client = b.resume_from("ann", &clients[0].session, "ticks", &durable).await;
    client.expect("SUB_OK").await;
    assert_eq!(client.publications(1).await, ["next"]);
}

async fn the_server_follows_and_pages_through_what_another_node_publishes(cluster: Cluster) {
    let (a, b) = cluster.pair(|| app().limits(brisk(|_| ()))).await;
    let number = |publication: &Publication| publication.payload.decode::<u64>().unwrap();
    assert!(b.history("news", None, 10).await.unwrap().is_empty());
    a.publish("news", 0).await.unwrap();
    let mut follower = b.follow("news").await.unwrap();
    let mut ids = Vec::new();
    for next in 1..=5 {
        a.publish("news", next).await.unwrap();
        let publication = patiently("a publication", follower.next()).await.unwrap();
        assert_eq!(number(&publication), next);
        ids.push(publication.id);
    }

    for (after, limit, expected) in [
        (None, 2, &[4, 5][..]),
        (None, usize::MAX, &[0, 1, 2, 3, 4, 5]),
        (Some(&*ids[0]), 2, &[2, 3]),
        (Some(&*ids[4]), 2, &[]),
    ] {
        let page = b.history("news", after, limit).await.unwrap();
        assert_eq!(Vec::from_iter(page.iter().map(number)), expected);
    }
}
