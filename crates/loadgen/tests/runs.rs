//! Short runs against the real server, in this process. They check counts, never speed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use matssocket_loadgen::{Error, MatsSocket, Options, Pause, Report, Workload, run, run_with};
use matssocket_server::authentication::Peer;
use matssocket_server::{
    AuthError, Authenticator, Context, DirectJson, Identity, MemoryStore, Server, async_trait,
};
use matssocket_testkit::Proxy;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

struct NumberedUsers;

#[async_trait]
impl Authenticator for NumberedUsers {
    async fn authenticate(&self, _: &mut Peer, token: &str) -> Result<Identity, AuthError> {
        let number = token.strip_prefix("user").and_then(|number| number.parse::<u8>().ok());
        number.map(|_| Identity::new(token)).ok_or_else(|| AuthError::invalid("who?"))
    }
}

struct Rig {
    addr: SocketAddr,
    echoes: Arc<AtomicU64>,
    _runtime: Runtime,
}

impl Rig {
    fn start() -> Self {
        let echoes = Arc::<AtomicU64>::default();
        let count = Arc::clone(&echoes);
        let builder = Server::builder(NumberedUsers)
            .allow_topics(|_, topic| topic == "Bench.topic")
            .request("echo", move |_: Context, json: DirectJson| {
                count.fetch_add(1, Ordering::Relaxed);
                async { Ok(json) }
            })
            .request("forget", async |_: Context, _: DirectJson| Ok(()))
            .request("shorten", async |_: Context, json: Value| {
                Ok(json!({ "number": json["number"] }))
            })
            .terminator("sink", async |_: Context, _: DirectJson| Ok(()))
            .terminator("push", async |context: Context, json: DirectJson| {
                Ok(context.send(context.session_id(), "ClientSide.terminator", json)?)
            })
            .terminator("publish", async |context: Context, json: DirectJson| {
                Ok(context.publish("Bench.topic", json)?)
            })
            .terminator("stutter", async |context: Context, json: DirectJson| {
                context.publish("Bench.topic", &json)?;
                Ok(context.publish("Bench.topic", &json)?)
            });
        let runtime = Runtime::new().unwrap();
        let addr = runtime.block_on(async {
            let server = builder.start(MemoryStore::new()).await.unwrap();
            server.listen("127.0.0.1:0").await.unwrap().addr()
        });
        Self { addr, echoes, _runtime: runtime }
    }
}

fn options(addr: SocketAddr, workload: Workload, endpoint: &str) -> Options {
    Options {
        token: "user{n}".into(),
        workload,
        endpoint: Some(endpoint.into()),
        sessions: 3,
        in_flight: 4,
        threads: 2,
        warm_up: Duration::ZERO,
        duration: Duration::from_millis(100),
        timeout: Duration::from_secs(60),
        ..Options::new(format!("ws://{addr}/matssocket"))
    }
}

/// Runs longer and longer until something is seen, since a loaded machine may get nowhere.
fn run_until(mut options: Options, seen: impl Fn(&Report) -> bool) -> Report {
    loop {
        let report = run(options.clone()).unwrap();
        if seen(&report) {
            return report;
        }
        assert!(options.duration < Duration::from_secs(10), "{report}");
        options.duration *= 2;
    }
}

#[test]
fn every_workload_completes_without_errors() {
    let rig = Rig::start();
    for (workload, endpoint) in [
        (Workload::Request, "echo"),
        (Workload::Send, "sink"),
        (Workload::Push, "push"),
        (Workload::FanOut, "publish"),
    ] {
        let report =
            run_until(options(rig.addr, workload, endpoint), |report| report.completed > 0);
        assert_eq!((report.errors.total(), report.reconnects), (0, 0), "{report}");
        let latency = report.latency_us;
        assert!([f64::MIN_POSITIVE, latency.p50, latency.p99, latency.max].is_sorted(), "{report}");
        let json = serde_json::to_string(&report).unwrap();
        assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), report);
    }
}

#[test]
fn the_count_is_what_the_server_handled_between_the_last_two_pauses() {
    let rig = Rig::start();
    let warm_up = Duration::from_millis(50);
    let options = Options { warm_up, exact: true, ..options(rig.addr, Workload::Request, "echo") };
    let mut seen = Vec::new();
    let observe = |pause| seen.push((pause, rig.echoes.load(Ordering::Relaxed)));
    let report = run_with(&MatsSocket, options, observe).unwrap();
    let [(Pause::Connected, 0), (Pause::WarmedUp, before), (Pause::Measured, after)] = seen[..]
    else {
        panic!("{seen:?}");
    };
    assert_eq!((report.completed, report.errors.total()), (after - before, 0));
}

#[test]
fn bursts_reach_every_subscriber_whole() {
    let rig = Rig::start();
    let options = Options { bursts: true, ..options(rig.addr, Workload::FanOut, "publish") };
    let report = run_until(options, |report| report.completed > 0);
    assert_eq!((report.completed % (3 * 4), report.errors.total()), (0, 0), "{report}");
}

#[test]
fn a_sweep_and_a_resume_take_each_session_once() {
    let rig = Rig::start();
    let report = run(options(rig.addr, Workload::Sweep, "echo")).unwrap();
    assert_eq!((report.completed, rig.echoes.load(Ordering::Relaxed)), (3, 3));
    let report = run(options(rig.addr, Workload::Resume, "echo")).unwrap();
    assert_eq!((report.completed, report.reconnects, report.errors.total()), (3, 3, 0));
}

#[test]
fn wrong_answers_are_errors_and_not_work() {
    let rig = Rig::start();
    let failing = |options| run_until(options, |report| report.errors.total() > 0);

    let forgetful = options(rig.addr, Workload::Request, "forget");
    let report = failing(forgetful.clone());
    assert_eq!((report.completed, report.errors.wrong), (0, report.errors.total()));
    let report = run_until(Options { unchecked: true, ..forgetful }, |report| report.completed > 0);
    assert_eq!(report.errors.total(), 0);

    let shortened = options(rig.addr, Workload::Request, "shorten");
    assert_eq!(run_until(shortened.clone(), |report| report.completed > 0).errors.total(), 0);
    let report = failing(Options { exact: true, ..shortened });
    assert_eq!((report.completed, report.errors.wrong), (0, report.errors.total()));

    let report = failing(options(rig.addr, Workload::Send, "nowhere"));
    assert_eq!((report.completed, report.errors.refused), (0, report.errors.total()));
    assert!(report.to_string().contains("first error the server refused"), "{report}");

    let report = failing(options(rig.addr, Workload::FanOut, "stutter"));
    assert_eq!(report.errors.wrong, report.errors.total());
}

#[test]
fn a_run_rides_out_cuts_and_counts_them() {
    let rig = Rig::start();
    let proxy = Proxy::start(rig.addr);
    let options = options(proxy.addr(), Workload::Request, "echo");
    let report = std::thread::scope(|scope| {
        let running = scope.spawn(|| run_until(options, |report| report.reconnects > 0));
        // Only links that carry load are cut, so that every run gets started.
        let mut echoes = 0;
        while !running.is_finished() {
            std::thread::sleep(Duration::from_millis(20));
            if std::mem::replace(&mut echoes, rig.echoes.load(Ordering::Relaxed)) < echoes {
                proxy.cut_all();
            }
        }
        running.join().unwrap()
    });
    assert_eq!(report.errors.total(), 0, "{report}");
}

#[test]
fn a_run_that_cannot_start_says_why_and_returns() {
    let rig = Rig::start();
    let valid = || options(rig.addr, Workload::FanOut, "publish");
    let silent = Proxy::start(rig.addr);
    silent.blackhole();
    let unanswered = options(silent.addr(), Workload::Request, "echo");
    for (options, why) in [
        (Options { sessions: 0, ..valid() }, "sessions"),
        (Options { unchecked: true, ..valid() }, "cannot be unchecked"),
        (Options { urls: vec!["nonsense".into()], ..valid() }, "bad URL"),
        // Only the second thread's last session, number 3, has a number beyond a byte.
        (Options { token: "user{n}00".into(), ..valid() }, "session 3 could not start: close 1008"),
        (Options { topic: "other".into(), ..valid() }, "refuses the topic other"),
        (Options { timeout: Duration::from_millis(50), ..unanswered }, "did not answer"),
    ] {
        let error: Error = run(options).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}
