//! Jobs for a worker in the server's own process.

use std::future::pending;
use std::sync::Arc;

use futures_util::future::try_join_all;
use matssocket_client::MessageOptions;
use matssocket_server::services::{JobId, Status};
use matssocket_server::{Context, Endpoint, Error, Forward, Job, SendError, Service};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::harness::{
    Log, Node, all_published, app, app_with, ending, eventually, given_up, millis, subscribe,
};

fn recorder(name: &str, done: Log<Value>) -> Service {
    Service::new(name, move |_: Context<Job>, payload: Value| async move {
        done.note(payload.clone());
        Ok(payload)
    })
}

#[tokio::test]
async fn a_service_runs_as_many_jobs_at_once_as_it_allows() {
    let (started, gate) = (Log::new(), Arc::new(Semaphore::new(0)));
    let passes = gate.clone();
    let narrow = Service::new("narrow", move |_: Context<Job>, number: u32| {
        started.note(number);
        let passes = passes.clone();
        async move { Ok(passes.acquire().await.map(|pass| pass.forget()).map(|()| number)?) }
    });
    let node = Node::start(app().forward("Work", "narrow").service(narrow.concurrency(3))).await;
    let client = node.client("ann");
    let replies = try_join_all((0..100).map(|number| client.request::<u32>("Work", number)));

    eventually("all jobs", async || node.info("narrow").queued_jobs == 100).await;
    for running_or_done in 3..6 {
        started.reaches(running_or_done).await;
        sleep(millis(20)).await;
        let seen = (started.entries().len(), node.info("narrow").running_jobs);
        assert_eq!(seen, (running_or_done, 3));
        gate.add_permits(1);
    }
    gate.add_permits(100);
    assert_eq!(replies.await.unwrap(), Vec::from_iter(0..100));
}

#[tokio::test]
async fn of_several_attempts_only_the_one_that_completes_has_effects() {
    let (keys, pushes, further) = (Log::new(), Log::new(), Log::new());
    let stubborn = Service::new("stubborn", move |job: Context<Job>, (): ()| async move {
        keys.note(job.idempotency_key());
        job.send(job.session_id().unwrap(), "Inbox", job.attempt())?;
        job.publish("news", job.attempt())?;
        job.emit(Forward::to("further", job.attempt()))?;
        match job.attempt() {
            1 => Err("not yet".into()),
            2 => panic!("not yet"),
            3 => pending().await,
            attempt => Ok(attempt),
        }
    });
    let stubborn = stubborn.timeout(millis(50)).backoff(millis(1), millis(5));
    let builder = app().forward("Try", "stubborn").service(stubborn);
    let node = Node::start(builder.service(recorder("further", further))).await;
    let inbox = move |_, attempt: u32| async move { pushes.note(attempt) };
    let client = node.client_builder("ann").terminator("Inbox", inbox).build().unwrap();
    let mut news = subscribe(&client, "news").await;

    assert_eq!(client.request::<u32>("Try", ()).await.unwrap(), 4);
    assert_eq!(all_published(&node, &mut news).await, [4]);
    assert_eq!((pushes.reaches(1).await, further.reaches(1).await), (vec![4], vec![json!(4)]));
    assert_eq!(keys.entries(), vec![keys.entries().remove(0); 4]);
}

#[tokio::test]
async fn a_handlers_jobs_all_start_or_none_does() {
    let done = Log::new();
    let builder = app().terminator("Order", async |context: Context, valid: bool| {
        for step in ["bill", "ship"] {
            context.emit(Forward::to("steps", (step, valid)))?;
        }
        if valid { Ok(()) } else { Err(Error::deny()) }
    });
    let node = Node::start(builder.service(recorder("steps", done).concurrency(1))).await;
    let client = node.client("ann");
    client.send("Order", false).await.unwrap_err();
    client.send("Order", true).await.unwrap();
    assert_eq!(done.reaches(2).await, [json!(["bill", true]), json!(["ship", true])]);
}

#[tokio::test]
async fn a_send_that_is_retried_holds_those_behind_it_and_a_pause_costs_no_attempt() {
    let tries = Log::new();
    let worker = Service::new("work", move |job: Context<Job>, number: u32| async move {
        tries.note((number, job.attempt()));
        match (number, tries.entries().len()) {
            (0, 2) => _ = job.service().unwrap().report_status(Status::Red, "", "").await?,
            (0, 1) | (1, _) => {}
            _ => return Ok(()),
        }
        Err("no".into())
    });
    let worker = worker.attempts(2).backoff(millis(20), millis(20));
    let node = Node::start(app().forward("Work", "work").service(worker)).await;
    let client = node.client("ann");
    try_join_all((0..3).map(|number| client.send("Work", number))).await.unwrap();

    tries.reaches(2).await;
    eventually("the attempt to end", async || node.info("work").running_jobs == 0).await;
    node.state_handler("work").unwrap().report_status(Status::Green, "", "").await.unwrap();
    assert_eq!(tries.reaches(6).await, [(0, 1), (0, 2), (0, 2), (1, 1), (1, 2), (2, 1)]);
}

#[tokio::test]
async fn dead_letters_are_rejected_listed_retried_and_discarded() {
    let (mended, done) = (Log::<()>::new(), Log::new());
    let worker = Service::new("work", move |job: Context<Job>, how: String| async move {
        done.note((job.idempotency_key(), job.expects_reply()));
        match &*how {
            _ if !mended.entries().is_empty() => Ok(()),
            "fail" => Err("the disk is full".into()),
            "permanent" => Err(Error::permanent("no such account")),
            _ => pending().await,
        }
    });
    let worker = worker.attempts(2).timeout(millis(20)).backoff(millis(1), millis(1));
    let node = Node::start(app().forward("Work", "work").service(worker)).await;
    let client = node.client("ann");
    let table = [
        ("fail", "the disk is full", 2),
        ("permanent", "no such account", 1),
        ("hang", "it did not finish within 20ms", 2),
    ];
    for (how, cause, attempts) in table {
        assert_eq!(ending(client.request("Work", how).await), given_up());
        let letter = node.dead().await.pop().unwrap();
        assert_eq!((&*letter.service, &*letter.cause, letter.attempts), ("work", cause, attempts));
        assert_eq!(letter.user_id.as_deref(), Some("ann"));
        assert_eq!(letter.payload.unwrap().decode::<String>().unwrap(), how);
    }
    let ids: Vec<JobId> = node.dead().await.iter().map(|letter| letter.id).collect();
    let page = node.dead_letters(Some("work"), Some(ids[0]), 1).await.unwrap();
    assert_eq!((page.len(), page[0].id), (1, ids[1]));
    assert!(node.dead_letters(Some("other"), None, 10).await.unwrap().is_empty());

    mended.note(());
    let (key, _) = done.take().remove(0);
    node.discard_dead_letter(ids[1]).await.unwrap();
    node.retry_dead_letter(ids[0]).await.unwrap();
    assert_eq!(done.reaches(1).await, [(key, false)]);
    assert_eq!(Vec::from_iter(node.dead().await.iter().map(|letter| letter.id)), [ids[2]]);
    for id in [ids[0], ids[1]] {
        assert!(matches!(node.retry_dead_letter(id).await, Err(SendError::UnknownJob)));
        assert!(matches!(node.discard_dead_letter(id).await, Err(SendError::UnknownJob)));
    }
}

#[tokio::test]
async fn only_forwards_that_may_expire_do_and_so_do_dead_letters() {
    let done = Log::new();
    let endpoint = Endpoint::new("Work", async |_: Context, kind: String| {
        let forward = Forward::to("work", &kind);
        Ok(match &*kind {
            "impatient" | "patient" => forward.non_essential().into(),
            "short-lived" => forward.expires_in(millis(30_000)).into(),
            _ => forward.into(),
        })
    });
    let broken = async |_: Context<Job>, (): ()| Err::<(), _>(Error::permanent("broken"));
    let builder = app_with(|limits| {
        (limits.node_lease, limits.dead_job_lifetime) = (millis(600_000), millis(30_000));
    });
    let builder = builder.endpoint(endpoint).service(Service::new("broken", broken));
    let node = Node::start(builder.service(recorder("work", done).concurrency(1))).await;
    node.pause_service("work").await.unwrap();
    node.emit(Forward::to("broken", ())).await.unwrap();
    eventually("a dead letter", async || node.dead().await.len() == 1).await;

    let client = node.client("ann");
    let table = [("impatient", 40), ("short-lived", 90), ("patient", 58), ("essential", 40)];
    let _waiting = table.map(|(kind, seconds)| {
        let options = MessageOptions::new().timeout(millis(seconds * 1000));
        client.request_with::<Value>("Work", kind, options)
    });
    eventually("all jobs", async || node.info("work").queued_jobs == 4).await;
    tokio::time::pause();
    tokio::time::advance(millis(60_000)).await;
    tokio::time::resume();

    eventually("the dead letter to expire", async || node.dead().await.is_empty()).await;
    node.resume_service("work").await.unwrap();
    assert_eq!(done.reaches(2).await, ["patient", "essential"]);
}

#[tokio::test]
async fn a_full_queue_holds_back_only_those_who_add_to_it() {
    let done = Log::new();
    let builder =
        app_with(|limits| (limits.max_queued_jobs, limits.store_timeout) = (5, millis(200)));
    let builder = builder.forward("Full", "full").service(recorder("full", done));
    let builder = builder.forward("Free", "free").service(recorder("free", Log::new()));
    let node = Node::start(builder).await;
    node.pause_service("full").await.unwrap();
    let client = node.client("ann");
    for number in 0..5 {
        client.send("Full", number).await.unwrap();
    }

    // More than a session may have running, which must not keep its other messages out.
    let mut held = client.send("Full", 5);
    let behind = try_join_all((6..300).map(|number| client.send("Full", number)));
    for client in [&client, &node.client("bob")] {
        assert_eq!(client.request::<u32>("Free", 7).await.unwrap(), 7);
    }
    assert!(matches!(node.emit(Forward::to("full", 0)).await, Err(SendError::QueueFull)));
    assert!(timeout(millis(50), &mut held).await.is_err(), "a full queue took a job");

    node.resume_service("full").await.unwrap();
    tokio::try_join!(held, behind).unwrap();
    assert_eq!(done.reaches(300).await, Vec::from_iter(0..300));
}
