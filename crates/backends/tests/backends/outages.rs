//! The example workers, while they or their broker are killed and restarted under load.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use futures_util::future::try_join_all;
use matssocket_backends::{HttpWorker, Secret, Webhook};
use matssocket_server::Service;
use matssocket_server::services::ServiceState::Paused;
use matssocket_server::services::Worker;
use matssocket_testkit::{Postgres, Process, Proxy, find_program, free_port};
use serde_json::Value;

use crate::harness::{
    Node, all_published, app, ending, eventually, given_up, published, subscribe,
};

const USERS: usize = 4;
const BURST: u64 = 25;

pub(crate) fn example(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/examples").join(file)
}

pub(crate) async fn notes_node(store_url: &str, worker: impl Worker) -> Node {
    // So few attempts that an outage would use them up, if it counted.
    let service = Service::worker("app", worker).concurrency(16).attempts(3);
    Node::join(store_url, app().forward("App.*", "app").service(service)).await
}

/// Sends and requests through two outages. `set_running` kills or restarts whatever is to fail.
pub(crate) async fn ride_out(nodes: &[Node], mut set_running: impl FnMut(bool)) {
    let client = |role, n: usize| nodes[n % nodes.len()].client(&format!("{role}{n}"));
    let senders = Vec::from_iter((0..USERS).map(|n| client("sender", n)));
    let askers = Vec::from_iter((0..USERS).map(|n| client("asker", n)));
    let mut changes = subscribe(&askers[0], "user:asker0").await;
    let (mut sends, mut requests, mut seen, mut count) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut burst = || {
        for note in count..count + BURST {
            sends.extend(senders.iter().map(|client| client.send("App.addNote", note)));
            requests.extend(askers.iter().map(|client| client.request::<u64>("App.addNote", note)));
        }
        count += BURST;
        count
    };
    for _ in 0..2 {
        // The kill comes when the earlier bursts are through, and this one has only begun.
        let earlier = burst() - BURST;
        while seen.len() as u64 <= earlier {
            seen.push(published(&mut changes).await);
        }
        set_running(false);
        burst();
        for node in nodes {
            node.becomes("app", Paused).await;
        }
        set_running(true);
    }

    let all = Vec::from_iter(0..count);
    let sorted = |mut notes: Vec<u64>| {
        notes.sort_unstable();
        notes
    };
    try_join_all(sends).await.unwrap();
    let ids = try_join_all(requests).await.unwrap();
    let replies: u64 = nodes.iter().map(|node| node.stats().pushes).sum();
    assert!(replies <= ids.len() as u64, "{replies} replies were committed");
    seen.extend(all_published(&nodes[0], &mut changes).await);
    assert_eq!(sorted(seen.iter().filter_map(Value::as_u64).collect()), all);
    for (n, (sender, asker)) in senders.iter().zip(&askers).enumerate() {
        assert_eq!(BTreeSet::from_iter(ids.iter().skip(n).step_by(USERS)).len(), all.len());
        assert_eq!(sorted(asker.request("App.listNotes", ()).await.unwrap()), all);
        let notes = async || sender.request::<Vec<u64>>("App.listNotes", ()).await.unwrap();
        eventually("the last note", async || notes().await.contains(&(count - 1))).await;
        assert_eq!(notes().await, all);
    }
    assert!(nodes[0].dead().await.is_empty());
}

struct Python {
    port: u16,
    dir: tempfile::TempDir,
}

impl Python {
    fn new() -> Self {
        Self { port: free_port(), dir: tempfile::tempdir().unwrap() }
    }

    fn start(&self) -> Process {
        let mut python = Command::new(find_program("python3"));
        python.arg(example("http-worker/worker.py")).arg(self.port.to_string());
        python.arg(self.dir.path().join("notes.db")).env("SIGNING_SECRET", Secret::encode([1; 32]));
        let process = Process::spawn(&mut python);
        process.wait_for_line("listening");
        process
    }
}

fn signed_calls(port: u16, secrets: &[u8]) -> HttpWorker {
    let webhook = Webhook::new(&format!("http://127.0.0.1:{port}/")).unwrap();
    let secrets = secrets.iter().map(|byte| Secret::encode([*byte; 32]).parse().unwrap());
    HttpWorker::new(secrets.fold(webhook, Webhook::secret))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs python and postgres"]
async fn the_python_worker_is_killed_and_restarted_under_load() {
    let (python, database) = (Python::new(), Postgres::shared().create_database());
    let node = async || notes_node(&database.url(), signed_calls(python.port, &[1])).await;
    let mut process = python.start();
    ride_out(&[node().await, node().await], |running| match running {
        true => process = python.start(),
        false => process.kill(),
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs python"]
async fn the_python_worker_checks_signatures_and_does_a_repeated_call_once() {
    let python = Python::new();
    let _process = python.start();
    for wrong in [&[][..], &[2]] {
        let node = notes_node("memory:", signed_calls(python.port, wrong)).await;
        assert_eq!(ending(node.client("ann").request("App.addNote", "forged").await), given_up());
        assert!(node.dead().await[0].cause.contains("401 Unauthorized"));
    }

    let proxy = Proxy::start(([127, 0, 0, 1], python.port).into());
    let node = notes_node("memory:", signed_calls(proxy.addr().port(), &[2, 1])).await;
    let (client, lost_answer) = (node.client("ann"), proxy.cut_after(br#""payload":"tea"}"#));
    assert_eq!(client.request::<u64>("App.addNote", "tea").await.unwrap(), 1);
    assert!(lost_answer.has_fired());
    assert_eq!(client.request::<Vec<String>>("App.listNotes", ()).await.unwrap(), ["tea"]);
}
