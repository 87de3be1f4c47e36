//! A session's values, from outside, from handlers and from workers.

use matssocket_server::handlers::Subject;
use matssocket_server::{Context, Error, Job, SendError, Service, To, Update};
use serde_json::json;

use crate::harness::{Cluster, Fault, app, brisk, in_memory_and_on_postgres, message};

in_memory_and_on_postgres!(
    any_node_reads_and_writes_values_of_one_session_of_a_user_or_of_all,
    ordered_sends_lose_no_update_and_repeat_none_when_the_session_moves,
    what_cannot_be_stored_or_sent_gives_a_typed_error,
);

async fn any_node_reads_and_writes_values_of_one_session_of_a_user_or_of_all(cluster: Cluster) {
    let (a, b) = cluster.pair(app).await;
    let offline = a.offline_session("ann").await;
    let clients = [a.connect("ann").await, b.connect("ann").await, b.connect("bob").await];
    let [tab, bare, bobs] = clients.each_ref().map(|client| &*client.session);
    let themes = async || {
        let mut themes = Vec::new();
        for session in [tab, &offline, bare, bobs] {
            themes.push(a.value::<String>(session, "theme").await.unwrap());
        }
        json!(themes)
    };

    for session in [tab, &offline, bobs] {
        b.set_value(session, "theme", "set").await.unwrap();
    }
    assert!(b.update_value(tab, "theme", "own").await.unwrap());
    assert!(!a.update_value(bare, "theme", "own").await.unwrap());
    assert_eq!(themes().await, json!(["own", "set", null, "set"]));
    assert_eq!(b.update_user_value("ann", "theme", "ann's").await.unwrap(), 2);
    assert_eq!(themes().await, json!(["ann's", "ann's", null, "set"]));
    assert_eq!(b.update_value_everywhere("theme", "all").await.unwrap(), 3);
    assert!(b.delete_value(bobs, "theme").await.unwrap());
    assert!(!a.delete_value(bobs, "theme").await.unwrap());
    assert_eq!(themes().await, json!(["all", "all", null, null]));

    b.set_blob(tab, vec![0, 255]).await.unwrap();
    assert_eq!(a.blob(tab).await.unwrap().as_deref(), Some(&[0, 255][..]));
    assert_eq!(a.blob(bare).await.unwrap(), None);
    assert_eq!(Vec::from_iter(a.values(tab).await.unwrap().into_keys()), ["theme"]);
    assert_eq!(b.emit(Update::delete(To::user("ann"), "theme")).await.unwrap().sessions, 2);
}

/// Adds a number to the list under `key`. Every fifth is then refused.
async fn append(context: Context<impl Subject>, key: &str, number: u64) -> Result<(), Error> {
    let mut list: Vec<u64> = context.value(key).await?.unwrap_or_default();
    list.push(number);
    if !context.update_value(key, &list).await? {
        context.set_value(key, &list).await?;
    }
    assert_eq!(context.value(key).await?, Some(list));
    if number % 5 == 4 { Err(Error::deny()) } else { Ok(()) }
}

async fn ordered_sends_lose_no_update_and_repeat_none_when_the_session_moves(cluster: Cluster) {
    let node = || {
        let work = |job: Context<Job>, number: u64| append(job, "Worker", number);
        app()
            .terminator("Handler", |context: Context, number: u64| {
                append(context, "Handler", number)
            })
            .forward("Worker", "worker")
            .service(Service::new("worker", work))
            .limits(brisk(|_| ()))
    };
    let (a, b) = cluster.pair(node).await;
    let session = a.offline_session("ann").await;
    a.store.set(Fault::Slow);

    for endpoint in ["Handler", "Worker"] {
        // The second node is also sent all that the first has had.
        for (node, count) in [(&a, 10), (&b, 20)] {
            let mut client = node.resume("ann", &session).await;
            let sends = Vec::from_iter((0..count).map(|n| message("SEND", endpoint, n, n)));
            client.write_all(sends.clone()).await;
            for send in &sends {
                client.answer_to(send).await;
            }
        }
        a.census_shows(|census| census.jobs == 0).await;
        let expected = Vec::from_iter((0..20_u64).filter(|number| number % 5 != 4));
        assert_eq!(a.value(&*session, endpoint).await.unwrap(), Some(expected), "{endpoint}");
    }
}

async fn what_cannot_be_stored_or_sent_gives_a_typed_error(cluster: Cluster) {
    use SendError::{BadName, OutboxFull, Payload, TooLarge, TooManyValues, UnknownSession};
    let limits = brisk(|limits| {
        limits.max_values = 2;
        limits.max_value_bytes = 10;
        limits.max_blob_bytes = 20;
        limits.max_outbox_messages = 1;
    });
    let set = async |context: Context, (key, value): (String, String)| {
        Ok(format!("{:?}", context.set_value(&key, value).await))
    };
    let (a, b) = cluster.pair(|| app().request("Set", set).limits(limits.clone())).await;
    let mut client = a.connect("ann").await;
    let (own, long) = (&*client.session.clone(), &*"é".repeat(257));
    macro_rules! refused {
        ($error:pat, $($call:expr),+) => {$(
            let result = $call.await;
            assert!(matches!(result, Err($error)), "{}: {result:?}", stringify!($call));
        )+};
    }

    for unknown in ["unknown", "", "nul\0"] {
        refused!(UnknownSession, b.value::<u8>(unknown, "k"), b.values(unknown), b.blob(unknown));
        refused!(UnknownSession, b.set_value(unknown, "k", 1), b.update_value(unknown, "k", 1));
        refused!(UnknownSession, b.delete_value(unknown, "k"), b.send(unknown, "Inbox", 1));
    }
    for name in [long, "", " "] {
        refused!(BadName { what: "key", .. }, b.value::<u8>(own, name), b.set_value(own, name, 1));
        refused!(BadName { .. }, b.delete_value(own, name), b.update_value_everywhere(name, 1));
        refused!(BadName { what: "topic", .. }, b.publish(name, 1), b.history(name, None, 1));
        refused!(BadName { .. }, b.follow(name), b.presence(name, None, 1), b.count_presence(name));
        refused!(BadName { .. }, async { b.publish_volatile(name, 1) });
    }
    refused!(
        TooLarge { limit: 10, .. },
        b.set_value(own, "k", long),
        b.update_value(own, "k", long)
    );
    refused!(TooLarge { bytes: 21, limit: 20 }, b.set_blob(own, vec![0; 21]));

    b.set_value(own, &long[2..], "12345678").await.unwrap();
    for (key, value, expected) in [
        ("second", "", "Ok"),
        ("second", long, "Err(TooLarge"),
        (long, "", "Err(BadName"),
        ("third", "", "Err(TooManyValues"),
    ] {
        let result = client.resolve("Set", (key, value)).await;
        assert!(result.as_str().unwrap().starts_with(expected), "{result}");
    }
    refused!(TooManyValues { limit: 2 }, b.set_value(own, "third", 1));
    refused!(Payload(_), b.value::<u8>(own, "second"));
    b.delete_value(own, "second").await.unwrap();
    assert_eq!(client.resolve("Set", ("third", "")).await, "Ok(())");

    b.send(own, "Inbox", 1).await.unwrap();
    refused!(OutboxFull, a.send(own, "Inbox", 2), b.send(own, "Inbox", 2));
    assert_eq!(b.send_to_user("ann", "Inbox", 2).await.unwrap().full, 1);
}
