//! What holds on both SQL stores.

use matssocket_server::sessions::{Fate, Notice};
use matssocket_server::{
    Action, Context, Endpoint, Forward, Job, MemoryStore, Publish, Push, SendError, Service, Tx,
};
use serde_json::json;

use super::{PAY, Sql, bank, connect, has_no_more_pushes, payments, serve};
use crate::harness::{Client, Log, app, message, seconds};

/// Makes two tests of each `async fn<S: Sql>()`.
macro_rules! on_both {
    ($($situation:ident),+ $(,)?) => {$(
        mod $situation {
            #[tokio::test]
            async fn sqlite() {
                super::$situation::<matssocket_server::SqliteStore>().await;
            }

            #[tokio::test]
            #[ignore = "needs postgres"]
            async fn postgres() {
                super::$situation::<matssocket_server::PostgresStore>().await;
            }
        }
    )+};
}

on_both!(
    sql_and_effects_happen_once_through_resends_and_a_restart,
    a_failure_rolls_everything_back,
    sends_commit_in_order,
    a_forward_commits_with_the_sql,
    a_transactions_value_is_not_overwritten_by_an_earlier_handlers,
    a_clients_reply_is_used_up_by_its_transaction,
    what_is_emitted_in_a_transaction_happens_if_that_commits,
    another_store_than_the_one_named_is_an_error,
);

async fn sql_and_effects_happen_once_through_resends_and_a_restart<S: Sql>() {
    let (database, runs) = (S::create(), Log::new());
    let server = serve::<S>(&database, bank::<S>(runs)).await;
    let mut client = connect(&server).await;
    let request = message("REQUEST", "Pay", 0, "resolve");
    client.write_all([request.clone(), request.clone()]).await;
    assert_eq!(client.answer_to(&request).await["msg"], "paid");
    assert_eq!(payments::<S>(&server).await, 1);
    assert_eq!(client.pushed().await["msg"], "resolve");

    client.write(request.clone()).await;
    assert_eq!(client.answer_to(&request).await["msg"], "paid");
    tokio::join!(server.stop(seconds(60)), client.closed());

    let server = serve::<S>(&database, bank::<S>(runs)).await;
    let mut client = Client::dial(&server).greet("ann", Some(&client.session)).await;
    client.write(request.clone()).await;
    assert_eq!(client.answer_to(&request).await["msg"], "paid");
    has_no_more_pushes(&server, &mut client).await;
    assert_eq!((payments::<S>(&server).await, runs.entries().len()), (1, 1));
}

async fn a_failure_rolls_everything_back<S: Sql>() {
    let (database, runs) = (S::create(), Log::new());
    let server = serve::<S>(&database, bank::<S>(runs)).await;
    let mut client = connect(&server).await;

    let failures = ["error", "panic", "bad statement", "bad commit", "keep"];
    for ending in failures {
        assert_eq!(client.tell("Pay", ending).await["desc"], "the handler failed", "{ending}");
    }
    assert_eq!(runs.entries(), failures, "none is tried again");
    assert_eq!(client.call("Pay", "Error::deny").await["t"], "NACK");
    assert_eq!(client.call("Pay", "Error::reject").await["t"], "REJECT");
    assert_eq!(client.call("Pay", 404).await["t"], "NACK");
    assert_eq!(payments::<S>(&server).await, 0);

    assert_eq!(client.tell("Pay", "well").await["t"], "ACK");
    assert_eq!(client.pushed().await["msg"], "well");
    assert_eq!(payments::<S>(&server).await, 1);
}

async fn sends_commit_in_order<S: Sql>() {
    let database = S::create();
    let server = serve::<S>(&database, bank::<S>(Log::new())).await;
    let mut client = connect(&server).await;
    let sends = Vec::from_iter((0..20).map(|cmid| message("SEND", "Pay", cmid, cmid.to_string())));
    client.write_all(sends.clone()).await;

    for send in &sends {
        assert_eq!(client.conclude(send).await["t"], "ACK");
    }
    for send in &sends {
        assert_eq!(client.pushed().await["msg"], send["msg"]);
    }
    assert_eq!(payments::<S>(&server).await, 20);
}

async fn a_forward_commits_with_the_sql<S: Sql>() {
    let clerk = Service::new("clerk", async |job: Context<Job>, (): ()| {
        Ok(payments::<S>(job.server()).await)
    });
    let database = S::create();
    let server = serve::<S>(&database, bank::<S>(Log::new()).service(clerk)).await;

    assert_eq!(connect(&server).await.resolve("Pay", "forward").await, 1);
}

async fn a_transactions_value_is_not_overwritten_by_an_earlier_handlers<S: Sql>() {
    let set = async |context: Context, mut tx: Tx<S>, number: u64| {
        S::execute(&mut tx, PAY).await?;
        context.set_value("number", number).await?;
        Ok(Action::none())
    };
    let builder = bank::<S>(Log::new())
        .endpoint(Endpoint::transactional("Second", set))
        .terminator("First", async |context: Context, number: u64| {
            Ok(context.set_value("number", number).await?)
        });
    let database = S::create();
    let server = serve::<S>(&database, builder).await;
    let mut client = connect(&server).await;
    client.tell("First", 0).await;

    for number in [10, 20, 30, 40, 50] {
        let sends = [("First", number), ("Second", number + 1)]
            .map(|(endpoint, number)| message("SEND", endpoint, number, number));
        client.write_all(sends.clone()).await;
        for send in &sends {
            assert_eq!(client.answer_to(send).await["t"], "ACK");
        }
        assert_eq!(server.value(&*client.session, "number").await.unwrap(), Some(number + 1));
    }
}

async fn a_clients_reply_is_used_up_by_its_transaction<S: Sql>() {
    let database = S::create();
    let server = serve::<S>(&database, bank::<S>(Log::new())).await;
    let mut client = connect(&server).await;
    server.request(&*client.session, "Confirm", (), "Pay").await.unwrap();
    let request = client.expect("REQUEST").await;
    for _ in 0..2 {
        let reply = client.reply("RESOLVE", &request, "confirmed").await;
        assert_eq!(client.conclude(&reply).await["t"], "ACK");
    }
    assert_eq!(client.pushed().await["msg"], "confirmed");

    let mut client = Client::dial(&server).greet("ann", Some(&client.close(4002).await)).await;
    has_no_more_pushes(&server, &mut client).await;
    assert_eq!(payments::<S>(&server).await, 1);
    assert_eq!(server.store::<S>().unwrap().census().await.unwrap().pushes, 0);
}

async fn what_is_emitted_in_a_transaction_happens_if_that_commits<S: Sql>() {
    let (jobs, notices) = (Log::new(), Log::new());
    let builder = app()
        .service(Service::new("clerk", move |_: Context<Job>, commits: bool| async move {
            jobs.note(commits);
            Ok(())
        }))
        .on_undelivered(move |notice: Context<Notice>| async move {
            notices.note((notice.push.payload.decode::<bool>()?, notice.fate.clone()));
            Ok(())
        });
    let database = S::create();
    let server = serve::<S>(&database, builder).await;
    let (mut addressee, mut subscriber) = (connect(&server).await, connect(&server).await);
    subscriber.subscribe("news").await;

    let store = server.store::<S>().unwrap();
    for commits in [false, true] {
        let mut tx = store.begin().await.unwrap();
        S::execute(&mut tx, PAY).await.unwrap();
        for session in [&*addressee.session, "unknown"] {
            server.emit_in::<S>(&mut tx, Push::send(session, "Inbox", commits)).await.unwrap();
        }
        server.emit_in::<S>(&mut tx, Publish::new("news", commits)).await.unwrap();
        server.emit_in::<S>(&mut tx, Forward::to("clerk", commits)).await.unwrap();
        if commits {
            addressee.hears_nothing_for(server.limits().poll_interval * 2).await;
            store.commit_transaction(tx).await.unwrap();
        }
    }

    assert_eq!(addressee.pushed().await["msg"], true);
    assert_eq!(subscriber.publications(1).await, [json!(true)]);
    assert_eq!(jobs.reaches(1).await, [true]);
    assert_eq!(notices.reaches(1).await, [(true, Fate::NeverSent)]);
    assert_eq!(payments::<S>(&server).await, 1);
}

async fn another_store_than_the_one_named_is_an_error<S: Sql>() {
    let error = bank::<S>(Log::new()).start(MemoryStore::new()).await.unwrap_err().to_string();
    assert!(error.contains(&format!(r#""Pay" needs a {}"#, std::any::type_name::<S>())), "{error}");

    let database = S::create();
    let store = S::open(&database).await;
    let server = app().start(MemoryStore::new()).await.unwrap();
    let mut tx = store.begin().await.unwrap();
    let result = server.emit_in::<S>(&mut tx, Publish::new("news", ())).await;
    assert!(matches!(result, Err(SendError::WrongStore(_))), "{result:?}");
}
