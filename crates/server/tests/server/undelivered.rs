//! A push is handled by its client, or the application is told.

use matssocket_server::sessions::{Fate, Notice};
use matssocket_server::{Builder, Context, Job, Service};
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Log, app, limits, seconds, start};

type Notices = Log<(String, Fate)>;

fn listening(notices: Notices) -> Builder {
    app()
        .terminator("Receive", async |_: Context, (): ()| Ok(()))
        .terminator("Notify", async |context: Context, (session, text): (String, String)| {
            Ok(context.send(session, "Inbox", text)?)
        })
        .on_undelivered(move |notice: Context<Notice>| async move {
            notices.note((notice.push.payload.decode()?, notice.fate.clone()));
            Ok(())
        })
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_session_reports_what_is_known_of_each_push() {
    let notices = Log::new();
    let node = start(listening(notices)).await;
    let mut client = node.connect("ann").await;
    let session = &*client.session.clone();
    node.send(session, "Inbox", "handled").await.unwrap();
    client.pushed().await;
    node.request(session, "Where", "acknowledged", "Receive").await.unwrap();
    let request = client.expect("REQUEST").await;
    client.acknowledge(&request).await;
    node.send(session, "Inbox", "sent").await.unwrap();
    client.expect("SEND").await;
    client.close(4002).await;
    node.send(session, "Inbox", "stored").await.unwrap();

    node.close_session(session, "").await.unwrap();
    node.store_empties().await;
    let expected = [
        ("acknowledged".into(), Fate::Unanswered),
        ("sent".into(), Fate::Unconfirmed),
        ("stored".into(), Fate::NeverSent),
    ];
    assert_eq!(notices.entries(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_clients_nack_is_reported_with_its_words() {
    let notices = Log::new();
    let node = start(listening(notices)).await;
    let mut client = node.connect("ann").await;
    node.send(&*client.session, "Missing", "unwanted").await.unwrap();
    let push = client.expect("SEND").await;
    client.write(json!({"t": "NACK", "smid": push["smid"], "desc": "no such terminator"})).await;
    client.expect("ACK2").await;

    client.close(4000).await;
    node.store_empties().await;
    let refused = Fate::Refused(Some("no such terminator".into()));
    assert_eq!(notices.entries(), [("unwanted".into(), refused)]);
}

#[tokio::test(start_paused = true)]
async fn a_handlers_push_that_finds_no_session_or_no_room_is_reported() {
    let notices = Log::new();
    let node = start(listening(notices).limits(limits(|l| l.max_outbox_messages = 1))).await;
    let offline = node.offline_session("bob").await;
    let mut client = node.connect("ann").await;

    for push in [("unknown", "stray"), (&offline, "fits"), (&offline, "excess")] {
        assert_eq!(client.tell("Notify", push).await["t"], "ACK");
    }
    let expected = [("stray".into(), Fate::NeverSent), ("excess".into(), Fate::OutboxFull)];
    assert_eq!(notices.reaches(2).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_session_that_has_ended_is_reported() {
    let notices = Log::new();
    let slow = Service::new("slow", async |_: Context<Job>, (): ()| {
        sleep(seconds(1)).await;
        Ok("too late")
    });
    let node = start(listening(notices).forward("Slow", "slow").service(slow)).await;
    let mut client = node.connect("ann").await;
    client.request("Slow", ()).await;
    client.expect("ACK").await;
    client.close(1001).await;

    node.store_empties().await;
    assert_eq!(notices.entries(), [("too late".into(), Fate::NeverSent)]);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_stays_away_expires_and_its_pushes_are_reported() {
    let notices = Log::new();
    let node = start(listening(notices).limits(limits(|l| l.session_lifetime = seconds(20)))).await;
    let session = node.offline_session("ann").await;
    let mut connected = node.connect("ann").await;
    node.send(&*session, "Inbox", "waiting").await.unwrap();
    sleep(seconds(19)).await;
    assert_eq!(notices.entries(), []);

    assert_eq!(notices.reaches(1).await, [("waiting".into(), Fate::NeverSent)]);
    assert_eq!(node.refusal("ann", Some(&session)).await.0, 4001);
    assert_eq!(connected.resolve("Echo", 1).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_fails_is_told_again_and_its_effects_happen_once() {
    let calls = Log::new();
    let builder = app().on_undelivered(move |notice: Context<Notice>| async move {
        calls.note(());
        notice.publish("lost", &notice.session)?;
        if calls.entries().len() < 3 { Err("not yet".into()) } else { Ok(()) }
    });
    let node = start(builder).await;
    let session = node.offline_session("ann").await;
    let mut watcher = node.connect("bob").await;
    watcher.subscribe("lost").await;
    node.send(&*session, "Inbox", ()).await.unwrap();
    node.close_session(&*session, "").await.unwrap();

    assert_eq!(watcher.publications(1).await, [session]);
    watcher.hears_nothing().await;
    assert_eq!(calls.entries().len(), 3);
}
