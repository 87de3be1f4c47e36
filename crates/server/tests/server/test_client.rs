//! The client that applications test with.

use std::sync::Arc;

use matssocket_server::sessions::CloseCode;
use matssocket_server::testing::client::{Client, RequestError, SendError, SubStatus, TopicEvent};
use matssocket_server::testing::{Clock, TestClient};
use matssocket_server::{AskError, Backend, Builder, Context, Control, MemoryStore, Push, Server};
use tokio::time::{sleep, timeout};

use crate::harness::{Log, app, authenticate, seconds};

async fn start(builder: Builder) -> (Server, TestClient) {
    let server = builder.environment(Clock::start()).start(MemoryStore::new()).await.unwrap();
    let client = TestClient::connect(&server, "ann").await.unwrap();
    (server, client)
}

#[tokio::test(start_paused = true)]
async fn it_meets_the_authenticator_and_the_endpoints() {
    let who = async |context: Context, (): ()| {
        Ok(format!("{} {}", context.user_id(), context.app_name()))
    };
    let (server, ann) = start(app().request("Who", who)).await;
    assert_eq!(ann.request::<String>("Who", ()).await.unwrap(), "ann test");
    let unknown = ann.request::<()>("Nowhere", ()).await;
    assert!(matches!(unknown, Err(RequestError::Failed(SendError::Refused { .. }))), "{unknown:?}");

    let refusal = TestClient::connect(&server, "nobody").await.unwrap_err();
    assert_eq!((refusal.code, &*refusal.reason), (CloseCode::VIOLATED_POLICY, "no such user"));

    let own = Client::builder("Shop", "2").token("bo");
    let bo = TestClient::connect_with(&server, own).await.unwrap();
    assert_eq!(bo.request::<String>("Who", ()).await.unwrap(), "bo Shop");
}

#[tokio::test(start_paused = true)]
async fn pushes_are_kept_by_terminator_and_a_handler_of_ones_own_comes_first() {
    let (server, own) = (app().start(MemoryStore::new()).await.unwrap(), Log::new());
    let builder = Client::builder("Shop", "2").token("ann");
    let builder = builder.terminator("Own", move |_, number: u8| async move { own.note(number) });
    let ann = TestClient::connect_with(&server, builder).await.unwrap();
    for (terminator, number) in [("A", 1), ("Own", 2), ("A", 3), ("B", 4)] {
        server.send(ann.session(), terminator, number).await.unwrap();
    }

    assert_eq!(ann.pushed::<u8>("B").await, 4);
    assert_eq!(ann.unread::<u8>("A"), [1, 3]);
    assert!(ann.unread::<u8>("A").is_empty() && ann.unread::<u8>("Own").is_empty());
    assert_eq!(own.entries(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_question_is_resolved_rejected_or_left() {
    let (server, ann) = start(app()).await;
    let ask = |number: u8| server.ask::<u8>(ann.session(), "Double", number, seconds(5));

    let (doubled, ()) = tokio::join!(ask(2), async {
        let question = ann.asked::<u8>("Double").await;
        let doubled = question.payload * 2;
        question.resolve(doubled);
    });
    assert_eq!(doubled.unwrap(), 4);
    let (rejected, ()) =
        tokio::join!(ask(3), async { ann.asked::<u8>("Double").await.reject("odd") });
    assert!(matches!(rejected, Err(AskError::Rejected(why)) if why.as_str() == r#""odd""#));
    let (left, ()) = tokio::join!(ask(4), async { drop(ann.asked::<u8>("Double").await) });
    assert!(matches!(left, Err(AskError::TimedOut)), "{left:?}");
}

#[tokio::test(start_paused = true)]
async fn it_stays_away_until_it_resumes_on_another_node_and_misses_nothing() {
    let store = Arc::new(MemoryStore::new());
    let here = app().node_name("here").start(Backend::new(store.clone())).await.unwrap();
    let there = app().node_name("there").start(Backend::new(store)).await.unwrap();
    let ann = TestClient::connect(&here, "ann").await.unwrap();
    let mut news = ann.subscribe("news").await.unwrap();

    ann.disconnect().await;
    let reach = here.send_to_user("ann", "Inbox", 1).await.unwrap();
    assert_eq!((reach.sessions, reach.connected), (1, 0));
    here.publish("news", 2).await.unwrap();
    let mut echo = ann.request::<u8>("Echo", 3);
    assert!(timeout(seconds(25), &mut echo).await.is_err(), "it came back by itself");

    ann.resume(&there).await.unwrap();
    assert_eq!(here.session(ann.session()).await.unwrap().unwrap().node.unwrap(), "there");
    assert_eq!(ann.pushed::<u8>("Inbox").await, 1);
    assert_eq!((news.next::<u8>().await, echo.await.unwrap()), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_has_ended_cannot_be_resumed() {
    let (server, ann) = start(app()).await;
    ann.disconnect().await;
    server.close_session(ann.session(), "enough").await.unwrap();
    assert_eq!(ann.resume(&server).await.unwrap_err().code, CloseCode::SESSION_LOST);
}

#[tokio::test(start_paused = true)]
async fn a_push_expires_on_paused_time() {
    let (server, ann) = start(app()).await;
    ann.disconnect().await;
    for minutes in [1, 3] {
        let push = Push::send(ann.session(), "Inbox", minutes);
        server.emit(push.expires_in(seconds(60 * minutes))).await.unwrap();
    }
    sleep(seconds(120)).await;
    ann.resume(&server).await.unwrap();
    assert_eq!(ann.pushed::<u64>("Inbox").await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_topic_can_be_refused_or_taken_away() {
    let (server, ann) = start(Server::builder(authenticate).allow_topics(|_, t| t == "open")).await;
    assert_eq!(ann.subscribe("closed").await.unwrap_err(), SubStatus::NoAuth);
    let mut open = ann.subscribe("open").await.unwrap();
    server.emit(Control::revoke(ann.session(), "open")).await.unwrap();
    assert_eq!(open.event().await, TopicEvent::Status(SubStatus::NoAuth));
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = r#"in vain for a push to "Inbox"; unread: ["Inbx"]"#)]
async fn a_wait_in_vain_says_what_came_instead() {
    let (server, ann) = start(app()).await;
    server.send(ann.session(), "Inbx", 1).await.unwrap();
    ann.pushed::<u8>("Inbox").await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = r#""Inbox" got "one", which does not fit"#)]
async fn a_payload_that_does_not_fit_is_shown() {
    let (server, ann) = start(app()).await;
    server.send(ann.session(), "Inbox", "one").await.unwrap();
    ann.pushed::<u8>("Inbox").await;
}
