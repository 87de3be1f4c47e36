//! Pushes and requests that are given up: for their age, their attempts or their timeout.

use matssocket_server::sessions::{Fate, Notice};
use matssocket_server::{AskError, Builder, Context, Push, SendError};
use serde_json::json;

use crate::harness::{
    Cluster, Log, PATIENCE, app, brisk, has_no_more_pushes, in_memory_and_on_postgres, millis,
    seconds,
};

in_memory_and_on_postgres!(
    a_push_is_given_up_when_its_time_has_run_out_on_the_stores_clock,
    a_push_that_is_never_acknowledged_is_set_aside_and_holds_up_no_other,
    a_reply_that_comes_after_the_timeout_reaches_no_terminator,
    asking_gives_the_reply_from_any_node_or_says_why_there_is_none,
);

type Notices = Log<(String, Fate)>;

fn listening(notices: Notices) -> Builder {
    let listener = move |notice: Context<Notice>| async move {
        notices.note((notice.push.payload.decode()?, notice.fate.clone()));
        Ok(())
    };
    app().on_undelivered(listener).limits(brisk(|limits| limits.max_delivery_attempts = 3))
}

async fn a_push_is_given_up_when_its_time_has_run_out_on_the_stores_clock(cluster: Cluster) {
    let notices = Log::new();
    let (a, b) = cluster.skewed_pair(|| listening(notices)).await;
    let offline = a.offline_session("ann").await;
    let mut client = b.connect("bob").await;

    for (node, session, text, lifetime) in [
        (&a, &offline, "lasting", seconds(3600)),
        (&b, &offline, "stale", millis(100)),
        (&a, &client.session, "ignored", seconds(2)),
    ] {
        node.emit(Push::send(&**session, "Inbox", text).expires_in(lifetime)).await.unwrap();
    }
    client.expect("SEND").await;
    let mut found = notices.reaches(2).await;
    found.sort_by_key(|(text, _)| text.clone());
    let expected = [
        ("ignored".into(), Fate::Expired { sent: true }),
        ("stale".into(), Fate::Expired { sent: false }),
    ];
    assert_eq!(found, expected);

    let mut returned = b.resume("ann", &offline).await;
    assert_eq!(returned.pushed().await["msg"], "lasting");
    has_no_more_pushes(&a, &mut returned).await;
    has_no_more_pushes(&b, &mut a.resume("bob", &client.cut()).await).await;
    assert_eq!(notices.entries().len(), 2);
}

async fn a_push_that_is_never_acknowledged_is_set_aside_and_holds_up_no_other(cluster: Cluster) {
    let notices = Log::new();
    let (a, b) = cluster.pair(|| listening(notices)).await;
    let session = a.offline_session("ann").await;
    b.send(&*session, "Missing", "ignored").await.unwrap();

    for node in [&a, &b, &a] {
        let mut client = node.resume("ann", &session).await;
        assert_eq!(client.expect("SEND").await["msg"], "ignored");
        has_no_more_pushes(&b, &mut client).await;
        assert_eq!(notices.entries(), []);
        client.close(4002).await;
        node.census_shows(|census| census.owned_sessions == 0).await;
    }
    assert_eq!(notices.reaches(1).await, [("ignored".into(), Fate::TooManyAttempts)]);
    has_no_more_pushes(&a, &mut b.resume("ann", &session).await).await;
}

async fn a_reply_that_comes_after_the_timeout_reaches_no_terminator(cluster: Cluster) {
    let (notices, replies) = (Log::new(), Log::new());
    let receive = move |_: Context, reply: String| async move {
        replies.note(reply);
        Ok(())
    };
    let (a, b) = cluster.pair(|| listening(notices).terminator("Receive", receive)).await;
    let mut client = a.connect("ann").await;
    let mut requests = Vec::new();
    for (text, timeout) in [("late", seconds(2)), ("in time", seconds(3600))] {
        let request = Push::request(&*client.session, "Where", text, "Receive");
        b.emit(request.expires_in(timeout)).await.unwrap();
        let request = client.expect("REQUEST").await;
        client.acknowledge(&request).await;
        requests.push(request);
    }
    let session = client.cut();
    assert_eq!(notices.reaches(1).await, [("late".into(), Fate::Expired { sent: true })]);

    let mut client = b.resume("ann", &session).await;
    for request in &requests {
        let reply = client.reply("RESOLVE", request, &request["msg"]).await;
        client.conclude(&reply).await;
    }
    assert_eq!(replies.entries(), ["in time"]);
    a.census_shows(|census| census.pushes == 0).await;
}

async fn asking_gives_the_reply_from_any_node_or_says_why_there_is_none(cluster: Cluster) {
    let (a, b) = cluster.pair(|| listening(Log::new())).await;
    let mut client = a.connect("ann").await;
    let session = &*client.session.clone();

    for way in ["resolve", "move", "reject", "wrong type", "nack", "close"] {
        let (answer, ()) = tokio::join!(a.ask::<u64>(session, "Count", way, PATIENCE), async {
            let request = client.expect("REQUEST").await;
            if way == "move" {
                client.acknowledge(&request).await;
                client = b.resume("ann", session).await;
            }
            let reply = match way {
                "nack" => {
                    client.write(json!({"t": "NACK", "smid": request["smid"]})).await;
                    return drop(client.expect("ACK2").await);
                }
                "close" => {
                    client.acknowledge(&request).await;
                    return a.close_session(session, "").await.unwrap();
                }
                "reject" => client.reply("REJECT", &request, 8).await,
                "wrong type" => client.reply("RESOLVE", &request, "seven").await,
                _ => client.reply("RESOLVE", &request, 7).await,
            };
            client.conclude(&reply).await;
        });
        match (way, answer) {
            ("reject", Err(AskError::Rejected(why))) => assert_eq!(why.decode::<u8>().unwrap(), 8),
            ("resolve" | "move", Ok(7))
            | ("wrong type", Err(AskError::Send(SendError::Payload(_))))
            | ("nack", Err(AskError::Unanswered(Fate::Refused(None))))
            | ("close", Err(AskError::Unanswered(Fate::Unanswered))) => {}
            unexpected => panic!("{unexpected:?}"),
        }
    }

    let unknown = b.ask::<u64>(session, "Count", "unknown", PATIENCE).await;
    assert!(matches!(unknown, Err(AskError::Send(SendError::UnknownSession))), "{unknown:?}");
    let silent = a.connect("bob").await;
    let unanswered = b.ask::<u64>(&*silent.session, "Count", "silence", millis(200)).await;
    assert!(matches!(unanswered, Err(AskError::TimedOut)), "{unanswered:?}");
    a.census_shows(|census| census.pushes == 0).await;
}
