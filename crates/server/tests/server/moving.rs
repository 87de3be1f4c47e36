//! A deployment that moves from SQLite to another store, by way of an export.

use matssocket_server::store::archive::{export, import};
use matssocket_server::{Builder, Context, Job, Service, SqliteStore};

use crate::harness::{Client, Cluster, Log, app, has_no_more_pushes, seconds};

fn shop(runs: Log<()>) -> Builder {
    app().forward("Ship", "warehouse").request("Pay", move |_: Context, (): ()| async move {
        runs.note(());
        Ok("paid")
    })
}

async fn a_session_resumes_with_all_that_was_pending(cluster: Cluster) {
    let (directory, runs) = (tempfile::tempdir().unwrap(), Log::new());
    let path = directory.path().join("shop.db");
    let old = shop(runs).start(SqliteStore::open(&path).await.unwrap()).await.unwrap();
    let mut client = Client::dial(&old).greet("ann", None).await;
    let session = &*client.session.clone();
    client.subscribe("news").await;
    old.publish("news", "seen").await.unwrap();
    let last_seen = client.expect("PUB").await;
    let payment = client.request("Pay", ()).await;
    client.expect("RESOLVE").await;
    let shipment = client.request("Ship", ()).await;
    client.expect("ACK").await;
    old.send(session, "Inbox", "unacknowledged").await.unwrap();
    let unacknowledged = client.expect("SEND").await;
    client.close(4002).await;
    old.send(session, "Inbox", "unsent").await.unwrap();
    old.publish("news", "missed").await.unwrap();
    old.set_value(session, "cart", ["tea"]).await.unwrap();
    old.stop(seconds(30)).await;

    let mut file = Vec::new();
    export(&SqliteStore::open(&path).await.unwrap(), &mut file).await.unwrap();
    import(&*cluster.open_store().await, &file[..]).await.unwrap();

    let (a, b) = cluster.pair(|| shop(runs)).await;
    assert_eq!(b.value(session, "cart").await.unwrap(), Some(["tea".to_owned()]));
    let mut client = a.resume_from("ann", session, "news", &last_seen).await;
    assert_eq!(client.first_of("PUB").await["msg"], "missed");
    client.first_of("SUB_OK").await;
    assert_eq!(client.pushed().await, unacknowledged);
    assert_eq!(client.pushed().await["msg"], "unsent");
    client.write(payment.clone()).await;
    assert_eq!(client.conclude(&payment).await["msg"], "paid");
    assert_eq!(runs.entries().len(), 1);

    let warehouse = Service::new("warehouse", async |_: Context<Job>, (): ()| Ok("shipped"));
    let _warehouse = cluster.start(app().service(warehouse)).await;
    assert_eq!(client.conclude(&shipment).await["msg"], "shipped");
    has_no_more_pushes(&b, &mut client).await;
}

#[tokio::test]
async fn into_memory() {
    a_session_resumes_with_all_that_was_pending(Cluster::with_bus()).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn into_postgres() {
    a_session_resumes_with_all_that_was_pending(Cluster::on_postgres()).await;
}
