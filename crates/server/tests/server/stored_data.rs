//! What each release has stored, every later one must open and deliver from.
//!
//! `tests/stored_data` has a folder for each release, which `cargo xtask fixtures` writes. A
//! released one is never changed, so whatever [`fill`] gains, [`deliver`] must also do without.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use matssocket_server::{Builder, Context, Error, Job, Publish, Push, Service, To, open};
use matssocket_testkit::Postgres;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::harness::{Client, Log, app, brisk, has_no_more_pushes, seconds};

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored_data");

/// Stored times are the calendar's, so both the writer and the reader keep everything this long.
const CENTURIES: Duration = Duration::from_hours(500 * 365 * 24);

/// What the client had in memory when the server stopped.
#[derive(Serialize, Deserialize)]
struct Memory {
    session: String,
    last_publication: Value,
    unconfirmed_request: Value,
    forwarded_request: Value,
    unacknowledged_push: Value,
    unanswered_question: Value,
}

/// Notes each run of a handler.
fn shop(runs: Log<String>) -> Builder {
    let limits = brisk(|limits| {
        limits.session_lifetime = CENTURIES;
        limits.history_age = CENTURIES;
        limits.idempotency_lifetime = CENTURIES;
        limits.dead_job_lifetime = CENTURIES;
    });
    let pay = move |_: Context, (): ()| async move {
        runs.note("pay".into());
        Ok("paid")
    };
    let confirmed = move |context: Context, answer: String| async move {
        runs.note(format!("{answer} to {}", context.correlation().unwrap_or_default()));
        Ok(())
    };
    let broken = async |_: Context<Job>, (): ()| Err::<(), _>(Error::permanent("out of order"));
    (app().limits(limits).request("Pay", pay).terminator("Confirmed", confirmed))
        .forward("Ship", "warehouse")
        .forward("Print", "printer")
        .service(Service::new("printer", broken))
}

/// Leaves something of every kind pending in a new store.
async fn fill(url: &str) -> Memory {
    let server = shop(Log::new()).node_name("old").start(open(url).await.unwrap()).await.unwrap();
    let mut client = Client::dial(&server).greet("ann", None).await;
    let session = client.session.clone();
    client.subscribe("news").await;
    server.publish("news", "seen").await.unwrap();
    let last_publication = client.expect("PUB").await;
    assert_eq!(client.call("Print", ()).await["t"], "REJECT");
    let unconfirmed_request = client.request("Pay", ()).await;
    client.expect("RESOLVE").await;
    // No warehouse is running, so these jobs wait.
    for parcel in ["first", "second"] {
        client.tell("Ship", parcel).await;
    }
    let forwarded_request = client.request("Ship", "express").await;
    client.expect("ACK").await;
    let question = Push::request(To::user("ann"), "Confirm", "sure?", "Confirmed");
    server.emit(question.correlation("order 7")).await.unwrap();
    let unanswered_question = client.expect("REQUEST").await;
    server.send(&*session, "Inbox", "unacknowledged").await.unwrap();
    let unacknowledged_push = client.expect("SEND").await;
    client.close(4002).await;

    server.send(&*session, "Inbox", "unsent").await.unwrap();
    server.set_value(&*session, "cart", ["tea"]).await.unwrap();
    server.emit_all(vec![Publish::new("news", "missed").into()], Some("once")).await.unwrap();
    server.stop(seconds(30)).await;
    Memory {
        session,
        last_publication,
        unconfirmed_request,
        forwarded_request,
        unacknowledged_push,
        unanswered_question,
    }
}

async fn deliver(url: &str, memory: Memory) {
    let (runs, shipped, session) = (Log::new(), Log::new(), &*memory.session);
    let warehouse = move |job: Context<Job>, parcel: String| async move {
        shipped.note(format!("{parcel} for {}", job.user_id().unwrap_or_default()));
        Ok("shipped")
    };
    let builder = shop(runs).service(Service::new("warehouse", warehouse));
    let server = builder.start(open(url).await.unwrap()).await.unwrap();
    // Whatever has outlived its time is gone before the client returns.
    server.sweep_expired().await.unwrap();

    let mut jobs = shipped.reaches(3).await;
    jobs.retain(|job| job != "express for ann");
    assert_eq!(jobs, ["first for ann", "second for ann"]);
    let dead = server.dead_letters(None, None, 10).await.unwrap();
    assert!(matches!(&dead[..], [job] if job.cause.contains("out of order")), "{dead:?}");
    assert_eq!(server.value(session, "cart").await.unwrap(), Some(["tea".to_owned()]));
    let again = server.emit_all(vec![Publish::new("news", "missed").into()], Some("once")).await;
    assert!(again.unwrap().repeated);

    let mut client = Client::dial(&server);
    let sub = json!({"t": "SUB", "eid": "news", "smid": memory.last_publication["smid"]});
    client.hello_with("ann", Some(session), [sub]).await;
    client.welcomed().await;
    client.first_of("SUB_OK").await;
    assert_eq!(client.first_of("PUB").await["msg"], "missed");
    assert_eq!(client.conclude(&memory.forwarded_request).await["msg"], "shipped");
    let question = client.expect("REQUEST").await;
    assert_eq!(question, memory.unanswered_question);
    assert_eq!(client.pushed().await, memory.unacknowledged_push);
    assert_eq!(client.pushed().await["msg"], "unsent");

    client.write(memory.unconfirmed_request.clone()).await;
    assert_eq!(client.conclude(&memory.unconfirmed_request).await["msg"], "paid");
    let answer = client.reply("RESOLVE", &question, "yes").await;
    client.conclude(&answer).await;
    assert_eq!(runs.entries(), ["yes to order 7"]);

    server.publish("news", "new").await.unwrap();
    assert_eq!(client.publications(1).await, ["new"]);
    has_no_more_pushes(&server, &mut client).await;
    drop(client);
    server.stop(seconds(30)).await;
}

fn sqlite_url(directory: &TempDir) -> (PathBuf, String) {
    let path = directory.path().join("shop.db");
    let url = format!("sqlite://{}", path.display());
    (path, url)
}

async fn deliver_from_sqlite(folder: &Path) {
    let directory = tempdir().unwrap();
    let (path, url) = sqlite_url(&directory);
    fs::copy(folder.join("sqlite.sqlite3"), path).unwrap();
    deliver(&url, recall(&folder.join("sqlite.json"))).await;
}

async fn deliver_from_postgres(folder: &Path) {
    let database = Postgres::shared().create_database();
    database.restore(&folder.join("postgres.sql"));
    deliver(&database.url(), recall(&folder.join("postgres.json"))).await;
}

fn recall(file: &Path) -> Memory {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn keep(memory: &Memory, file: &Path) {
    fs::write(file, serde_json::to_string_pretty(memory).unwrap() + "\n").unwrap();
}

fn releases() -> Vec<PathBuf> {
    let folders = Vec::from_iter(fs::read_dir(RELEASES).unwrap().map(|it| it.unwrap().path()));
    assert!(!folders.is_empty());
    folders
}

/// Where this version's data goes: into the repository only for `cargo xtask fixtures`.
fn destination(scratch: &TempDir) -> PathBuf {
    let folder = match env::var_os("MATSSOCKET_KEEP_FIXTURES") {
        Some(_) => Path::new(RELEASES).join(env!("CARGO_PKG_VERSION")),
        None => scratch.path().to_owned(),
    };
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[tokio::test]
async fn every_release_on_sqlite() {
    for folder in releases() {
        println!("{}", folder.display());
        deliver_from_sqlite(&folder).await;
    }
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn every_release_on_postgres() {
    for folder in releases() {
        println!("{}", folder.display());
        deliver_from_postgres(&folder).await;
    }
}

#[tokio::test]
async fn this_version_on_sqlite() {
    let scratch = tempdir().unwrap();
    let (folder, (path, url)) = (destination(&scratch), sqlite_url(&scratch));
    keep(&fill(&url).await, &folder.join("sqlite.json"));
    fs::copy(path, folder.join("sqlite.sqlite3")).unwrap();
    deliver_from_sqlite(&folder).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn this_version_on_postgres() {
    let scratch = tempdir().unwrap();
    let (folder, database) = (destination(&scratch), Postgres::shared().create_database());
    keep(&fill(&database.url()).await, &folder.join("postgres.json"));
    fs::write(folder.join("postgres.sql"), database.dump()).unwrap();
    deliver_from_postgres(&folder).await;
}
