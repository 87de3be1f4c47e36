//! Forwarding to services: replies, adapters, retries and dead jobs.

use std::collections::BTreeSet;
use std::future::pending;

use matssocket_server::services::{Lifecycle, Worker};
use matssocket_server::{
    Action, Context, DirectJson, Endpoint, Error, Forward, Job, Service, async_trait,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::harness::{Gate, Log, app, limits, message, millis, seconds, start};

fn doubler() -> Service {
    Service::new("doubler", async |_: Context<Job>, number: u64| Ok(number * 2))
}

#[tokio::test(start_paused = true)]
async fn a_slow_reply_follows_an_ack_and_is_redelivered_until_acknowledged() {
    let slow = Service::new("slow", async |_: Context<Job>, (): ()| {
        sleep(seconds(1)).await;
        Ok("done")
    });
    let node = start(app().forward("Slow", "slow").service(slow)).await;
    let mut client = node.connect("ann").await;
    client.request("Slow", ()).await;
    client.expect("ACK").await;
    let session = client.cut();
    node.census_shows(|census| census.pushes == 1).await;

    let reply = node.resume("ann", &session).await.expect("RESOLVE").await;
    assert_eq!([&reply["cmid"], &reply["tid"], &reply["msg"]], ["0", "trace-0", "done"]);
    let mut client = node.resume("ann", &session).await;
    assert_eq!(client.expect("RESOLVE").await, reply);
    client.acknowledge(&reply).await;

    let mut client = node.resume("ann", &session).await;
    client.hears_nothing().await;
    client.close(4000).await;
    node.store_empties().await;
}

#[tokio::test(start_paused = true)]
async fn a_deferral_keeps_its_effects_whether_or_not_its_answer_overtakes_it() {
    let tokens = Log::new();
    let deferring = Service::new("later", move |job: Context<Job>, overtaken: bool| async move {
        job.publish("progress", overtaken)?;
        job.defer(seconds(60));
        if overtaken {
            job.server().settle(&job.token(), Action::resolve("done")).await?;
        }
        tokens.note(job.token());
        Ok(())
    });
    let node = start(app().forward("Later", "later").service(deferring)).await;
    let mut watcher = node.subscriber("bob", "progress").await;
    let mut client = node.connect("ann").await;
    assert_eq!(client.resolve("Later", true).await, "done");
    client.request("Later", false).await;
    client.expect("ACK").await;
    node.settle(&tokens.reaches(2).await[1], Action::resolve("done")).await.unwrap();
    assert_eq!(watcher.publications(2).await, [true, false]);
    watcher.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_knows_what_its_job_stems_from() {
    struct Describe(Log<serde_json::Value>);

    impl Lifecycle for Describe {}

    #[async_trait]
    impl Worker for Describe {
        async fn run(&self, job: Context<Job>, payload: DirectJson) -> Result<DirectJson, Error> {
            let sender = json!([job.session_id(), job.user_id(), job.endpoint()]);
            self.0.note(json!([sender, job.trace_id(), job.expects_reply(), job.attempt()]));
            Ok(payload)
        }
    }

    let jobs = Log::new();
    let service = Service::worker("describe", Describe(jobs));
    let node = start(app().forward("Work", "describe").service(service)).await;
    let mut client = node.connect("ann").await;
    client.call("Work", ()).await;
    client.tell("Work", ()).await;
    node.emit(Forward::to("describe", ())).await.unwrap();

    let sender = json!([client.session, "ann", "Work"]);
    let expected = [
        json!([sender, "trace-0", true, 1]),
        json!([sender, "trace-1", false, 1]),
        json!([[null, null, null], "server", false, 1]),
    ];
    assert_eq!(jobs.reaches(3).await, expected);
    client.hears_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn trace_properties_reach_the_worker_and_the_adapter_but_not_the_client() {
    let endpoint = Endpoint::new("Tagged", async |_: Context, (): ()| {
        let forward = Forward::to("lister", ()).property("shop", "old").property("till", "secret");
        Ok(forward.property("shop", "new").into())
    })
    .adapt_reply(|job: &Job, names: String| Ok(Action::resolve((names, job.property("shop")))));
    let lister = Service::new("lister", async |job: Context<Job>, (): ()| {
        Ok(job.properties().map(|(name, _)| name).collect::<Vec<_>>().join(" "))
    });
    let node = start(app().endpoint(endpoint).service(lister)).await;

    let reply = node.connect("ann").await.call("Tagged", ()).await;
    assert_eq!(reply["msg"], json!(["shop till shop", "new"]));
    assert!(!reply.to_string().contains("secret"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn an_adapter_that_does_not_reply_gives_an_empty_reject() {
    let adapter = |_: &Job, ending: String| match &*ending {
        "resolve" => Ok(Action::resolve("yes")),
        "reject" => Ok(Action::reject("no")),
        "Error::reject" => Err(Error::reject("no")),
        "none" => Ok(Action::none()),
        "deny" => Ok(Action::deny()),
        "forward" => Ok(Action::forward("mirror", "secret")),
        "error" => Err("secret".into()),
        _ => panic!("secret"),
    };
    let runs = Log::new();
    let mirror = Service::new("mirror", move |_: Context<Job>, payload: DirectJson| async move {
        runs.note(());
        Ok(payload)
    });
    let endpoint = Endpoint::forward("Adapted", "mirror").adapt_reply(adapter);
    let node = start(app().endpoint(endpoint).service(mirror)).await;
    let mut client = node.connect("ann").await;

    let replied = [
        ("resolve", "RESOLVE", "yes"),
        ("reject", "REJECT", "no"),
        ("Error::reject", "REJECT", "no"),
    ];
    for (ending, kind, payload) in replied {
        let reply = client.call("Adapted", ending).await;
        assert_eq!([&reply["t"], &reply["msg"]], [kind, payload]);
    }
    let unfit = json!({"secret": true});
    let failures = ["none", "deny", "forward", "error", "panic"].map(Into::into);
    for ending in failures.into_iter().chain([unfit]) {
        let reply = client.call("Adapted", ending).await;
        assert_eq!((&reply["t"], &reply["msg"]), (&json!("REJECT"), &json!(null)));
        assert!(!reply.to_string().contains("secret"), "{reply}");
    }
    assert_eq!(runs.entries().len(), 9, "an adapter's failure ran a job again");
}

#[tokio::test(start_paused = true)]
async fn only_the_attempt_that_succeeds_has_effects() {
    let attempts = Log::new();
    let stubborn = Service::new("stubborn", move |job: Context<Job>, (): ()| async move {
        attempts.note(job.idempotency_key());
        job.send(job.session_id().unwrap(), "Inbox", job.attempt())?;
        match job.attempt() {
            1 => Err("not yet".into()),
            2 => panic!("not yet"),
            3 => pending().await,
            attempt => Ok(attempt),
        }
    });
    let node = start(app().forward("Try", "stubborn").service(stubborn.timeout(seconds(2)))).await;
    let mut client = node.connect("ann").await;

    assert_eq!(client.resolve("Try", ()).await, 4);
    let push = client.pushed().await;
    assert_eq!((&push["msg"], &push["tid"]), (&json!(4), &json!("trace-0")));
    client.hears_nothing().await;
    assert_eq!(attempts.entries(), vec![attempts.entries()[0].clone(); 4]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_keeps_failing_is_kept_as_dead_for_a_while_and_its_request_rejected() {
    let attempts = Log::new();
    let broken = Service::new("broken", move |_: Context<Job>, (): ()| async move {
        attempts.note(Instant::now());
        Err::<(), _>("secret".into())
    });
    let builder = app()
        .forward("Try", "broken")
        .service(broken.attempts(5).backoff(seconds(1), seconds(4)))
        .limits(limits(|limits| limits.dead_job_lifetime = seconds(30)));
    let node = start(builder).await;
    let mut client = node.connect("ann").await;

    let reply = client.call("Try", ()).await;
    assert_eq!([&reply["t"], &reply["desc"]], ["REJECT", "the request failed"]);
    let attempts = attempts.entries();
    assert_eq!(attempts.len(), 5);
    for (pair, full) in attempts.windows(2).zip([1, 2, 4, 4].map(seconds)) {
        assert!((full / 2..=full + millis(1)).contains(&(pair[1] - pair[0])), "{attempts:?}");
    }
    assert_eq!(node.census().await.dead_jobs, 1);
    client.close(4000).await;
    node.store_empties().await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_an_unfit_payload_is_not_tried_again() {
    let attempts = Log::new();
    let picky = Service::new("picky", move |job: Context<Job>, deny: bool| async move {
        attempts.note(job.attempt());
        job.send(job.session_id().unwrap(), "Inbox", ())?;
        Err::<(), _>(if deny { Error::deny() } else { Error::reject("sold out") })
    });
    let node = start(app().forward("Buy", "picky").service(picky)).await;
    let mut client = node.connect("ann").await;

    let reply = client.call("Buy", false).await;
    assert_eq!([&reply["t"], &reply["msg"]], ["REJECT", "sold out"]);
    assert_eq!(client.call("Buy", true).await["desc"], "denied");
    assert_eq!(node.census().await.dead_jobs, 0);
    assert_eq!(client.call("Buy", "what").await["desc"], "the payload does not fit the service");
    client.hears_nothing().await;
    assert_eq!(attempts.entries(), [1, 1]);
    assert_eq!(node.census().await.dead_jobs, 1);
}

#[tokio::test(start_paused = true)]
async fn each_message_and_each_emitted_job_has_its_own_idempotency_key() {
    let keys = Log::new();
    let builder = app()
        .terminator("Pay", move |context: Context, (): ()| async move {
            keys.note(context.idempotency_key());
            context.emit(Forward::to("bank", ()))?;
            Ok(context.emit(Forward::to("bank", ()))?)
        })
        .service(Service::new("bank", move |job: Context<Job>, (): ()| async move {
            keys.note(job.idempotency_key());
            Ok(())
        }));
    let node = start(builder).await;
    for _ in 0..2 {
        let mut client = node.connect("ann").await;
        client.tell("Pay", ()).await;
        client.tell("Pay", ()).await;
        node.emit(Forward::to("bank", ())).await.unwrap();
    }

    assert_eq!(BTreeSet::from_iter(keys.reaches(14).await).len(), 14);
}

#[tokio::test(start_paused = true)]
async fn a_service_runs_no_more_jobs_at_once_than_it_allows_and_holds_up_no_other() {
    let (started, gate) = (Log::new(), Gate::new());
    let narrow = Service::new("narrow", move |_: Context<Job>, number: u64| async move {
        started.note(number);
        gate.pass().await;
        Ok(())
    });
    let builder = app().forward("Double", "doubler").service(doubler());
    let node = start(builder.service(narrow.concurrency(3))).await;
    for number in 0..200 {
        node.emit(Forward::to("narrow", number)).await.unwrap();
    }
    assert_eq!(node.connect("ann").await.resolve("Double", 4).await, 8);
    assert_eq!(started.entries(), [0, 1, 2]);

    // More than the node leases ahead, so the rest has to be found in the store, with no poll.
    let opened = Instant::now();
    gate.open();
    assert_eq!(started.reaches(200).await, Vec::from_iter(0..200));
    assert_eq!(opened.elapsed(), millis(0));
    node.census_shows(|census| census.jobs == 0).await;
}

#[tokio::test(start_paused = true)]
async fn jobs_down_a_chain_have_their_own_idempotency_keys() {
    let keys = Log::new();
    let builder = app()
        .endpoint(Endpoint::new("Order", async |context: Context, (): ()| {
            context.emit(Forward::to("bank", ()))?;
            Ok(Action::forward("shop", ()))
        }))
        .service(Service::new("shop", async |job: Context<Job>, (): ()| {
            Ok(job.emit(Forward::to("bank", ()))?)
        }))
        .service(Service::new("bank", move |job: Context<Job>, (): ()| async move {
            keys.note(job.idempotency_key());
            Ok(())
        }));
    let node = start(builder).await;
    node.connect("ann").await.tell("Order", ()).await;

    assert_eq!(BTreeSet::from_iter(keys.reaches(2).await).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_for_a_retry_hold_up_no_other_session() {
    let work = Service::new(
        "work",
        async |_: Context<Job>, fail: bool| {
            if fail { Err("failed".into()) } else { Ok(()) }
        },
    );
    let node = start(app().forward("Work", "work").service(work)).await;
    let (mut ann, mut bob) = (node.connect("ann").await, node.connect("bob").await);
    ann.write_all((0..256).map(|cmid| message("REQUEST", "Work", cmid, true))).await;
    ann.expect("ACK").await;

    let began = Instant::now();
    bob.resolve("Work", false).await;
    assert!(began.elapsed() < seconds(1), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_job_that_waits_for_a_retry_does_not_delay_a_stop() {
    let work = Service::new("work", async |_: Context<Job>, (): ()| Err::<(), _>("failed".into()));
    let node = start(app().service(work.backoff(seconds(60), seconds(60)))).await;
    node.emit(Forward::to("work", ())).await.unwrap();
    sleep(millis(10)).await;

    let began = Instant::now();
    node.stop(seconds(8)).await;
    assert!(began.elapsed() < seconds(1), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn one_sessions_waiting_jobs_hold_up_no_other_session() {
    let work = Service::new("work", async |job: Context<Job>, _: DirectJson| {
        if job.user_id() == Some("ann") { std::future::pending().await } else { Ok(()) }
    });
    let builder = app().forward("Work", "work").service(work).endpoint(Endpoint::new(
        "Large",
        async |_: Context, (): ()| {
            Ok(Action::forward("work", DirectJson::parse(format!("\"{}\"", "x".repeat(14 << 20)))?))
        },
    ));
    let node = start(builder).await;
    let (mut ann, mut bob) = (node.connect("ann").await, node.connect("bob").await);
    for _ in 0..5 {
        ann.send("Large", ()).await;
    }
    sleep(seconds(1)).await;

    bob.resolve("Work", ()).await;
}
