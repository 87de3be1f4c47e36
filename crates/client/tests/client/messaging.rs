use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use matssocket_client::{
    DebugBits, Delivery, DirectJson, JsonError, MessageOptions, RequestError, SendError,
};
use matssocket_server::Context;
use matssocket_server::sessions::{Fate, Notice};

use crate::rig::{Rig, hear, inbox, soon, with_terminator};

#[tokio::test]
async fn requests_end_in_each_of_their_ways() {
    let rig = Rig::start().await;
    let client = rig.client().build().unwrap();

    assert_eq!(soon(client.request("echo", [1, 2])).await, Ok(vec![1, 2]));
    let exact = DirectJson::parse("[1.50,  1e999]").unwrap();
    assert_eq!(soon(client.request("forward", &exact)).await, Ok(exact));

    let Err(RequestError::Rejected(reply)) = soon(client.request::<()>("reject", "why")).await
    else {
        panic!("not rejected");
    };
    assert_eq!(reply.payload.decode(), Ok("why".to_owned()));
    let misfit = soon(client.request::<u8>("echo", "text")).await;
    assert!(matches!(misfit, Err(RequestError::BadReply(JsonError::Decode(_)))));
    let unknown = soon(client.request::<()>("nowhere", ())).await;
    assert!(matches!(unknown, Err(RequestError::Failed(SendError::Refused { .. }))));
    let no_json = soon(client.send("record", HashMap::from([([1], 2)]))).await;
    assert!(matches!(no_json, Err(SendError::Json(_))));
    let brief = MessageOptions::new().timeout(Duration::from_millis(20));
    let hung = soon(client.request_with::<()>("hang", (), brief)).await;
    assert_eq!(hung, Err(SendError::TimedOut.into()));
}

#[tokio::test]
async fn a_reply_has_the_trace_id_and_debug_information_asked_for() {
    let rig = Rig::start().await;
    let client = rig.client().build().unwrap();
    let options = MessageOptions::new().trace_id("a \"trace\"").debug(DebugBits::NODES);
    let reply = soon(client.request_with::<u8>("echo", 1, options).with_details()).await.unwrap();
    assert_eq!(reply.trace_id, "a \"trace\"");
    assert_eq!(reply.debug.unwrap().sent.unwrap().node, rig.server.node_name());
}

#[tokio::test]
async fn messages_go_in_call_order_however_they_are_awaited_and_dropped_ones_stay() {
    let rig = Rig::start().await;
    let client = rig.client().max_in_flight(4, usize::MAX).build().unwrap();
    let mut sends: Vec<_> = (0..100).map(|number| client.send("record", number)).collect();
    sends.truncate(50);
    for sending in sends.into_iter().rev() {
        soon(sending).await.unwrap();
    }
    soon(client.send("record", 50)).await.unwrap();
    assert_eq!(*rig.recorded.lock(), Vec::from_iter(0..=50));
}

#[tokio::test]
async fn a_bad_push_is_refused_and_costs_no_other() {
    let (notify, mut notices) = inbox();
    let rig = Rig::with(|builder| {
        builder.on_undelivered(move |notice: Context<Notice>| {
            notify(notice.fate.clone());
            async { Ok(()) }
        })
    })
    .await;
    let (put, mut handled) = inbox();
    let terminator = move |delivery: Delivery, number: u8| {
        assert_ne!(number, 1, "a panic before the future");
        let put = put.clone();
        async move {
            assert_ne!(number, 2, "a panic in the future");
            put(delivery.client.request::<u8>("forward", number).await);
        }
    };
    let client = rig.client().terminator("picky", terminator).build().unwrap();
    let session = soon(client.connected()).await.unwrap();

    for (target, payload, why) in [
        ("missing", 0, "no such terminator"),
        ("picky", 300, "cannot decode"),
        ("picky", 1, "panicked"),
        ("picky", 2, "panicked"),
    ] {
        rig.server.send(&session, target, payload).await.unwrap();
        let fate = notices.next().await;
        assert!(matches!(&fate, Fate::Refused(Some(text)) if text.contains(why)), "{fate:?}");
    }
    rig.server.send(&session, "picky", 3).await.unwrap();
    assert_eq!(handled.next().await, Ok(3));
}

#[tokio::test]
async fn an_endpoint_resolves_rejects_or_panics() {
    async fn halve(_: Delivery, number: u8) -> Result<u8, &'static str> {
        assert_ne!(number, 0);
        if number.is_multiple_of(2) { Ok(number / 2) } else { Err("odd") }
    }

    let rig = Rig::start().await;
    let (builder, mut answers) = with_terminator::<(bool, String, String)>(rig.client(), "answer");
    let client = builder.endpoint("halve", halve).build().unwrap();
    let session = soon(client.connected()).await.unwrap();
    for (number, expected) in [(0, (false, "null")), (3, (false, "\"odd\"")), (8, (true, "4"))] {
        rig.server.request(&session, "halve", number, "answered").await.unwrap();
        let (resolved, payload, _) = answers.next().await;
        assert_eq!((resolved, &*payload), expected);
    }
}

#[tokio::test]
async fn a_small_backlog_still_gets_every_push_once_and_in_order() {
    let rig = Rig::start().await;
    let (builder, mut pushed) = with_terminator::<u32>(rig.client(), "pushed");
    let client = builder.max_backlog(10, usize::MAX).build().unwrap();
    let session = soon(client.connected()).await.unwrap();
    soon(join_all((0..200).map(|number| client.send("record", number)))).await;
    rig.server.send(&session, "pushed", 200).await.unwrap();
    for number in 0..=200 {
        assert_eq!(pushed.next().await, number);
    }
}

#[tokio::test]
async fn subscriptions_are_answered_and_shared() {
    let rig = Rig::start().await;
    let client = rig.client().build().unwrap();
    let [mut first, mut second, mut secret] =
        ["news", "news", "secret"].map(|t| client.subscribe(t));
    soon(client.send("record", 7)).await.unwrap();
    assert_eq!(hear(&mut secret).await, "NoAuth");
    for listener in [&mut first, &mut second] {
        assert_eq!([hear(listener).await, hear(listener).await], ["Ok", "7"]);
    }

    drop((first, second));
    soon(client.send("record", 8)).await.unwrap();
    let mut again = client.subscribe("news");
    soon(client.send("record", 9)).await.unwrap();
    assert_eq!([hear(&mut again).await, hear(&mut again).await], ["Ok", "9"]);
}

#[tokio::test]
async fn only_messages_over_the_servers_size_limit_fail() {
    let rig = Rig::with_limits(|limits| limits.max_message_bytes = 20_000).await;
    let client = rig.client().build().unwrap();
    let sizes = [10, 15_000, 15_000, 25_000, 15_000, 3_000_000, 10];
    let requests = sizes.map(|size| client.request::<String>("echo", "x".repeat(size)));
    for (size, outcome) in sizes.into_iter().zip(soon(join_all(requests)).await) {
        let expected = if size > 20_000 { Err(SendError::TooLarge.into()) } else { Ok(size) };
        assert_eq!(outcome.map(|text| text.len()), expected);
    }
}

#[tokio::test]
async fn megabytes_flow_both_ways_at_once() {
    let rig = Rig::start().await;
    let client = rig.client().build().unwrap();
    let large = DirectJson::encode(&"é".repeat(1 << 20)).unwrap();
    let requests = (0..4).map(|_| client.request::<DirectJson>("echo", &large));
    for reply in soon(join_all(requests)).await {
        assert!(reply.unwrap() == large);
    }
}
