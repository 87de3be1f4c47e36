//! Jobs and replies on a real nats-server.

use std::path::Path;
use std::process::Command;

use futures_util::StreamExt;
use matssocket_backends::NatsWorker;
use matssocket_backends::async_nats::jetstream::{self, stream};
use matssocket_backends::async_nats::{Client, ConnectOptions, Subscriber};
use matssocket_server::services::ServiceState::Paused;
use matssocket_testkit::{Nats, Postgres, Process, Proxy, find_program};
use serde_json::{Value, json};

use crate::harness::{all_published, ending, eventually, given_up, millis, patiently, subscribe};
use crate::outages::{example, notes_node, ride_out};

const JOBS: &str = "matssocket_app_jobs";
const REPLIES: &str = "matssocket_app_replies";

async fn connect(url: String) -> Client {
    let options = ConnectOptions::new().reconnect_delay_callback(|_| millis(100));
    options.retry_on_initial_connect().connect(url).await.unwrap()
}

async fn worker(url: String) -> NatsWorker {
    NatsWorker::new(connect(url).await, "app").unwrap()
}

/// The back end's side, played by the test.
struct BackEnd {
    jetstream: jetstream::Context,
    /// Every publish of a job, whether or not the stream keeps it.
    jobs: Subscriber,
}

impl BackEnd {
    async fn connect(nats: &Nats) -> Self {
        let client = connect(nats.url()).await;
        let jobs = client.subscribe("matssocket.app.jobs").await.unwrap();
        let jetstream = jetstream::new(client);
        // A round trip, so that the server has the subscription.
        jetstream.get_stream("absent").await.unwrap_err();
        Self { jetstream, jobs }
    }

    async fn next_job(&mut self) -> Value {
        let job = patiently("a job", self.jobs.next()).await.unwrap();
        let call: Value = serde_json::from_slice(&job.payload).unwrap();
        assert_eq!(
            call["idempotency_key"],
            job.headers.unwrap().get("Nats-Msg-Id").unwrap().as_str()
        );
        call
    }

    async fn publish(&self, subject: &str, text: String) {
        self.jetstream.publish(subject.to_owned(), text.into()).await.unwrap().await.unwrap();
    }

    async fn holds(&self, stream: &str, messages: u64) {
        eventually(&format!("{messages} messages in {stream}"), async || {
            let stream = self.jetstream.get_stream(stream).await;
            stream.is_ok_and(|stream| stream.cached_info().state.messages == messages)
        })
        .await;
    }
}

fn start_node_worker(nats: &Nats, dir: &Path) -> Process {
    let mut node = Command::new(find_program("node"));
    node.arg(example("nats-worker/worker.js")).args([&nats.url(), "app"]);
    let process = Process::spawn(node.arg(dir.join("notes.jsonl")));
    process.wait_for_line("taking jobs");
    process
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats, node and postgres"]
async fn nats_is_killed_and_restarted_under_load() {
    let (mut nats, database) = (Nats::start(), Postgres::shared().create_database());
    let node = async || notes_node(&database.url(), worker(nats.url()).await).await;
    let (nodes, dir) = ([node().await, node().await], tempfile::tempdir().unwrap());
    let _worker = start_node_worker(&nats, dir.path());
    ride_out(&nodes, |running| if running { nats.restart() } else { nats.stop() }).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats and node"]
async fn the_node_worker_does_a_repeated_job_once_even_after_a_crash() {
    let (nats, dir) = (Nats::start(), tempfile::tempdir().unwrap());
    let mut back_end = BackEnd::connect(&nats).await;
    let node = notes_node("memory:", worker(nats.url()).await).await;
    let mut process = start_node_worker(&nats, dir.path());
    let client = node.client("ann");
    assert_eq!(client.request::<u64>("App.addNote", "tea").await.unwrap(), 1);

    process.kill();
    let job = back_end.next_job().await;
    back_end.publish("matssocket.app.jobs", job.to_string()).await;
    let _process = start_node_worker(&nats, dir.path());
    assert_eq!(client.request::<Vec<String>>("App.listNotes", ()).await.unwrap(), ["tea"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats and postgres"]
async fn a_reply_waits_for_any_node_and_counts_once() {
    let (nats, database) = (Nats::start(), Postgres::shared().create_database());
    let mut back_end = BackEnd::connect(&nats).await;
    let node = async || notes_node(&database.url(), worker(nats.url()).await).await;
    let (first, port) = (node().await, matssocket_testkit::free_port());
    let client = first.client_builder("ann").url(format!("ws://127.0.0.1:{port}/matssocket"));
    let client = client.reconnect_delay(millis(50), millis(50)).build().unwrap();
    let reply = client.request("App.work", 1);
    let job = back_end.next_job().await;
    first.stop(millis(5000)).await;

    let effects = json!([{"publish": {"topic": "news", "payload": "done"}}]);
    let answer = json!({"token": job["token"], "payload": 2, "effects": effects});
    let unknown = json!({"token": "1-0"});
    for text in ["<html>".into(), unknown.to_string(), answer.to_string(), answer.to_string()] {
        back_end.publish(job["reply_subject"].as_str().unwrap(), text).await;
    }
    let second = node().await;
    second.listen(("127.0.0.1", port)).await.unwrap();
    assert_eq!(ending(reply.await), json!(["resolve", 2]));
    back_end.holds(REPLIES, 0).await;
    assert_eq!(second.stats().publications, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats"]
async fn a_job_waits_for_nats_and_is_stored_once_though_its_acknowledgement_is_lost() {
    let mut nats = Nats::start();
    let proxy = Proxy::start(nats.addr());
    nats.stop();
    let node = notes_node("memory:", worker(nats.url_via(proxy.addr())).await).await;
    assert_eq!(node.info("app").state, Paused);
    node.pause_service("app").await.unwrap();
    let client = node.client("ann");
    let mut news = subscribe(&client, "news").await;
    let reply = client.request("App.work", "tea");

    nats.restart();
    let mut back_end = BackEnd::connect(&nats).await;
    let _lost = proxy.cut_after(br#""payload":"tea"}"#);
    node.resume_service("app").await.unwrap();
    let job = back_end.next_job().await;
    assert_eq!(back_end.next_job().await["idempotency_key"], job["idempotency_key"]);
    let effects = json!([{"publish": {"topic": "news", "payload": "no tea"}}]);
    let answer = json!({"token": job["token"], "reject": true, "effects": effects});
    back_end.publish("matssocket.app.replies", answer.to_string()).await;
    assert_eq!(ending(reply.await), json!(["reject", null, null]));
    assert_eq!(all_published(&node, &mut news).await, ["no tea"]);
    back_end.holds(JOBS, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats"]
async fn a_job_that_is_too_large_or_never_answered_is_a_dead_letter() {
    let nats = Nats::start_with("max_payload: 4096");
    let jobs = stream::Config {
        name: JOBS.into(),
        subjects: vec!["matssocket.app.jobs".into()],
        max_message_size: 1024,
        ..Default::default()
    };
    BackEnd::connect(&nats).await.jetstream.create_stream(jobs).await.unwrap();
    let worker = worker(nats.url()).await.settle_within(millis(50));
    let node = notes_node("memory:", worker).await;
    let client = node.client("ann");
    let table = [(5000, "max payload"), (2000, "exceeds maximum"), (1, "not settled in time")];
    for (size, cause) in table {
        assert_eq!(ending(client.request("App.work", "x".repeat(size)).await), given_up());
        let letter = node.dead().await.pop().unwrap();
        assert!(letter.cause.contains(cause), "{}", letter.cause);
    }
    assert!(NatsWorker::new(connect(nats.url()).await, "a.b").is_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats"]
async fn an_answer_that_cannot_be_used_is_a_dead_letter_that_says_why() {
    let nats = Nats::start();
    let mut back_end = BackEnd::connect(&nats).await;
    let node = notes_node("memory:", worker(nats.url()).await).await;
    let client = node.client("ann");
    let unaddressed = json!({"effects": [{"send": {"terminator": "Inbox"}}]});
    for (mut answer, cause) in [(json!({"paylod": 1}), "paylod"), (unaddressed, "give either")] {
        let reply = client.request("App.work", 1);
        answer["token"] = back_end.next_job().await["token"].take();
        back_end.publish("matssocket.app.replies", answer.to_string()).await;
        assert_eq!(ending(reply.await), given_up());
        let letter = node.dead().await.pop().unwrap();
        assert!(letter.cause.contains(cause), "{}", letter.cause);
    }
    back_end.holds(REPLIES, 0).await;
}
